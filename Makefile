TOOLS := $(shell .ci/tools where)
FUZZTIME ?= 30s

.DEFAULT_GOAL := help
.PHONY: help build tools lint test fuzz bench

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build ./txgate
	CGO_ENABLED=0 go build -trimpath -o txgate ./cmd/txgate

tools: ## Install the linter and the servers that tests run, where missing (Debian)
	@.ci/tools linter servers

lint: ## Check format, likely faults and the direction of imports
	@.ci/tools linter
	"$(TOOLS)/bin/golangci-lint" run ./...

test: tools lint ## Lint, then run every test with the race detector, skipping none
	dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && \
	go build -race -o "$$dir/txgate" ./cmd/txgate && \
	TXGATE_TEST_ALL=1 TXGATE_TEST_BINARY="$$dir/txgate" go test -race -count=1 -timeout 15m ./...

fuzz: ## Run each fuzz target for FUZZTIME (30s)
	@grep -rE --include='*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ target; do \
		echo "$$target in $$(dirname "$$file")"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 0 "$$(dirname "$$file")" || exit; \
	done

bench: ## Measure txgate beside its peers; ARGS=-h lists the options
	@.ci/tools servers
	go run ./cmd/txbench $(ARGS)

include $(wildcard .ci/*.mk)
