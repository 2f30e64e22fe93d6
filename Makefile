# "make help" lists the targets.

GO ?= go
GOLANGCI_LINT ?= golangci-lint
FUZZTIME ?= 10s
FUZZJOBS ?= 1
SEED ?= 1
SEEDS ?= 50000
SOAK_TIME ?= 30m

# Every package but those that only drive other processes: the race detector
# cannot see into a child. The simulator runs each seed on one goroutine.
RACE_PACKAGES = $(shell $(GO) list ./... | grep -v -e /tools/ -e '/bench$$' -e '/simulator$$')
# These property tests also use one goroutine, and take two minutes under the detector.
RACE_SKIP = TestRandomHistoriesKeepMemory|TestTheSameEventsHaveTheSameEffects|TestNoPartitionHasTwoOwners|TestMetadataStaysWellFormed

.DEFAULT_GOAL := help
.PHONY: help build dist run cluster test race lint bpf interop conformance simulate simulate-planted chaos chaos-planted power-cuts soak soak-planted test-dist fuzz bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Write bin/penstock
	CGO_ENABLED=0 $(GO) build -o bin/penstock ./cmd/penstock

dist: ## Write archives, .deb and .rpm packages for amd64 and arm64 to bin/dist (VERSION)
	rm -rf bin/dist
	$(GO) run ./tools/dist -version '$(VERSION)'

run: build ## Start a broker on 127.0.0.1:9092 with its data in ./data (RUN_FLAGS)
	bin/penstock serve $(RUN_FLAGS)

cluster: build ## Start three brokers on 127.0.0.1:9092-9094 with their data in ./data-cluster (RUN_FLAGS)
	@exec tools/cluster.sh bin/penstock data-cluster $(RUN_FLAGS)

# -count=1: Go's test cache does not know that some tests run the built binary.
test: ## Run the tests that need only Go (TEST_FLAGS)
	CGO_ENABLED=0 $(GO) test -count=1 $(TEST_FLAGS) ./...

race: ## Run the in-process tests under the race detector; needs a C compiler (TEST_FLAGS)
	CGO_ENABLED=1 $(GO) test -race -skip '$(RACE_SKIP)' $(TEST_FLAGS) $(RACE_PACKAGES)

lint: ## Lint all code; needs golangci-lint v2, shellcheck, clang, Maven, Python and Node.js
	$(GOLANGCI_LINT) run ./...
	shellcheck .ci/run tools/*.sh tools/dist/files/*.sh
	GO=$(GO) tools/bpf.sh check
	$(MAKE) -C tools/interop lint

bpf: ## Compile the profiler's eBPF programs; needs clang, clang-format and llvm-strip
	GO=$(GO) tools/bpf.sh build

interop: ## Run real Kafka clients against the broker; needs kcat, a JDK, Maven, Python and Node.js (TEST_FLAGS)
	CGO_ENABLED=0 $(GO) test -count=1 -tags interop -timeout 15m $(TEST_FLAGS) ./tools/interop/...

# The package comes first, since go test passes on the flags after it that it does not know.
conformance: ## Compare Penstock's answers with Apache Kafka's; needs a JDK and Maven (TEST_FLAGS)
	CGO_ENABLED=0 $(GO) test ./tools/conformance -count=1 -tags conformance -timeout 1h -run Conformance $(TEST_FLAGS)

simulate: ## Simulate SEEDS clusters under faults, from the seed SEED; SEEDS=1 tells one run's story
	CGO_ENABLED=0 PENSTOCK_TEST_SIMULATOR_SEED=$(SEED) PENSTOCK_TEST_SIMULATOR_SEEDS=$(SEEDS) \
		$(GO) test -count=1 -timeout 0 -v -run '^TestSeeds$$' ./internal/simulator

simulate-planted: ## Check that the simulator catches every bug planted in the controller and the replicas (TEST_FLAGS)
	CGO_ENABLED=0 PENSTOCK_TEST_SIMULATOR_MUTANTS=all $(GO) test -count=1 -timeout 1h -v -run Planted $(TEST_FLAGS) ./internal/simulator

chaos: ## Kill, pause, cut off and wipe three brokers under load; needs root, iproute2 and nftables (TEST_FLAGS)
	CGO_ENABLED=0 $(GO) test ./tools/chaos -count=1 -tags chaos -timeout 2h $(TEST_FLAGS)

chaos-planted: ## Check that the chaos test catches bugs planted in the broker; needs the same (TEST_FLAGS)
	$(MAKE) chaos TEST_FLAGS='-v -run Planted -planted $(TEST_FLAGS)'

power-cuts: ## Cut a real file system's power 150 times under load; needs root and loop devices (TEST_FLAGS)
	CGO_ENABLED=0 PENSTOCK_TEST_REQUIRE_ROOT=1 $(GO) test ./tools/faults -count=1 -timeout 1h -v -run PowerCut -all-power-cuts $(TEST_FLAGS)

soak: ## Churn clients, topics and groups for SOAK_TIME, and fail if the broker keeps growing (TEST_FLAGS)
	CGO_ENABLED=0 $(GO) test ./tools/soak -count=1 -tags soak -timeout 0 -v -run '^TestSoak$$' -duration $(SOAK_TIME) $(TEST_FLAGS)

soak-planted: ## Check that the soak test catches leaks planted in the broker (TEST_FLAGS)
	$(MAKE) soak SOAK_TIME=3m TEST_FLAGS='-run Planted $(TEST_FLAGS)'

test-dist: ## Install what "make dist" builds under systemd, in a throwaway Debian; needs root, debootstrap and systemd-container (TEST_FLAGS)
	CGO_ENABLED=0 $(GO) test ./tools/dist -count=1 -tags dist -timeout 1h $(TEST_FLAGS)

fuzz: ## Run every fuzz target for FUZZTIME each, FUZZJOBS at a time
	GO=$(GO) tools/fuzz.sh $(FUZZTIME) $(FUZZJOBS)

bench: ## Measure Penstock beside Apache Kafka and the bare server (BENCH_FLAGS)
	$(GO) run ./bench $(BENCH_FLAGS)
