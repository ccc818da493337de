KILLS ?= 1000
SEED ?= 0
SOAK ?= 20m
# STORE=embedded or STORE=postgres runs only that one.
STORE ?=

.PHONY: torture soak

torture: ## Kill gateways under load KILLS (1000) times on each store, and check the history
	go test -count=1 -v -timeout 0 ./cmd/txgate/e2e/torture -run 'TestTorture/$(STORE)' -kills $(KILLS) -seed $(SEED)

soak: ## Run steady traffic for SOAK (20m) on each store, and check that nothing grows
	go test -count=1 -v -timeout 0 -parallel 2 ./cmd/txgate/e2e/torture -run 'TestSoak/$(STORE)' -soak $(SOAK) -seed $(SEED)
