# PKGS narrows a run and ARGS adds flags: make test PKGS=./redis ARGS='-count=20'
# LOCK_TEST_SERVERS=official|debian|local chooses the servers; see internal/testserver.

GOLANGCI_VERSION := v2.15.0
GOLANGCI := bin/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
WITH_SERVERS := $(CURDIR)/scripts/with-servers.sh

# Passed on untouched, so that the $ in -run 'TestLock$' survives make.
FLAGS = $(value ARGS)
unexport ARGS

.PHONY: test build lint servers faults bench check-install dist matrix cover

test:
	@$(WITH_SERVERS) scripts/test.sh . $(or $(PKGS),./...) $(FLAGS)
ifeq ($(PKGS),)
	@$(WITH_SERVERS) scripts/test.sh examples/schedulers ./... $(FLAGS)
	@$(WITH_SERVERS) scripts/test.sh bench ./... $(FLAGS)
endif

build:
	@scripts/each-module.sh go build -o /dev/null ./...
	@scripts/each-module.sh go vet ./...

lint: $(GOLANGCI)
	@scripts/each-module.sh $(CURDIR)/$(GOLANGCI) run --allow-parallel-runners

$(GOLANGCI):
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

# Pulls, builds or installs the servers without running a test.
servers:
	@$(WITH_SERVERS) true

faults:
	@$(WITH_SERVERS) go test -C faults -count=1 -timeout=15m $(or $(PKGS),./...) $(FLAGS)

# BENCH picks the benchmarks: make bench BENCH=Peers/Redis ARGS='-rounds=3'
bench:
	@$(WITH_SERVERS) go test -C bench -run='^$$' -bench='$(or $(BENCH),.)' -benchtime=1x -timeout=1h $(FLAGS)

check-install:
	@scripts/check-install.sh

dist:
	@scripts/dist.sh

matrix:
	@scripts/matrix.sh $(FLAGS)

cover:
	@scripts/cover.sh
