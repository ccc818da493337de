TOOLS := $(shell .ci/tools where)
FUZZTIME ?= 30s

.DEFAULT_GOAL := help
.PHONY: help build servers lint test fuzz bench

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build ./txgate
	CGO_ENABLED=0 go build -trimpath -o txgate ./cmd/txgate

servers: ## Install the servers and clients that tests run, where missing (Debian)
	@.ci/tools servers

lint: ## Check format, likely faults and the direction of imports
	@.ci/tools linter
	"$(TOOLS)/bin/golangci-lint" run ./...

# Installing and many tests mostly wait, so more of them run at once than there are cores.
test: ## Lint, then run every test with the race detector, skipping none
	@$(MAKE) --no-print-directory -j2 servers lint
	dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && \
	go build -race -o "$$dir/txgate" ./cmd/txgate && \
	TXGATE_TEST_ALL=1 TXGATE_TEST_BINARY="$$dir/txgate" go test -race -count=1 -p 4 -timeout 15m ./...

fuzz: ## Run each fuzz target for FUZZTIME (30s)
	@grep -rE --include='*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ target; do \
		echo "$$target in $$(dirname "$$file")"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 0 "$$(dirname "$$file")" || exit; \
	done

bench: servers ## Measure txgate beside its peers; ARGS=-h lists the options
	go run ./cmd/txbench $(ARGS)

include $(wildcard .ci/*.mk)
