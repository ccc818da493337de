KILLS ?= 1000
SEED ?= 0
SOAK ?= 20m
FORMAT ?= 1
# STORE=embedded or STORE=postgres runs only that one.
STORE ?=

.PHONY: torture soak sample-stores

torture: ## Kill gateways under load KILLS (1000) times on each store, and check the history
	go test -count=1 -v -timeout 0 ./cmd/txgate/e2e/torture -run 'TestTorture/$(STORE)' -kills $(KILLS) -seed $(SEED)

soak: ## Run steady traffic for SOAK (20m) on each store, and check that nothing grows
	go test -count=1 -v -timeout 0 -parallel 2 ./cmd/txgate/e2e/torture -run 'TestSoak/$(STORE)' -soak $(SOAK) -seed $(SEED)

sample-stores: ## Write the sample stores of a FORMAT (1) that has not been released
	go test -count=1 ./cmd/txgate/e2e/storage -run TestKeepSampleStores -keep format-$(FORMAT)
	go test -count=1 ./cmd/txgate/e2e/storage -run TestKeptStoresStillOpen
