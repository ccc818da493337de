.PHONY: dist

dist: ## Build archives, .debs and checksums in dist/; TARGETS=linux/arm64 picks some
	.ci/dist dist $(TARGETS)
