# One setting everywhere: the binaries are static, and every build shares one cache.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --match 'v*' 2>/dev/null || echo v0.0.0-dev)
LDFLAGS := -s -w -X github.com/kubectl-grove/grove/internal/version.release=$(VERSION)
# gRPC's trace pages use html/template, which keeps the linker from dropping 9 MiB of unused methods.
TAGS    := grpcnotrace
BINDIR  ?= $(or $(shell go env GOBIN),$(shell go env GOPATH)/bin)

# Tools live outside the checkout, one folder for each version.
TOOLS          := $(or $(GROVE_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/grove)/tools
CONTROLLER_GEN := $(TOOLS)/v0.23.0/controller-gen
GOLANGCI_LINT  := $(TOOLS)/v2.15.0/golangci-lint
RCLONE         := $(TOOLS)/rclone-1.73.3/bin/rclone
HELM           := $(TOOLS)/kubernetes-helm-4.2.0/bin/helm
SANDBOX        := go run -C hack/sandbox .
KUBERNETES     ?= 1.37
# The packages whose tests start a sandbox. The long ones come first, so that none is left to run alone.
# So does the fault suite, which has time limits: the machine is busiest once the first suite turns to its parallel tests.
SUITES         := $(addprefix ./test/,integration faults queues differential openstack manual ...) ./plugins/cliques/takeover
# The tests of what differs on the oldest Kubernetes: admission policies, native PodGroups, the
# validation of CRDs, device claims, the scheduler's filters and the Job controller.
OLDEST_FILES   := $(wildcard test/differential/*_test.go test/faults/main_test.go \
	$(patsubst %,test/integration/%_test.go,adopt_* devices kueue schema) \
	$(patsubst %,test/queues/%_test.go,api default_queue samples time_limit))
OLDEST_TESTS   := TestInstallation|TestHelmInstalls.*|TestNativeBackend.*
OLDEST_SKIPS   := TestInstallation/(left_alone|keeps_the_jobs)
# Never cached: go test cannot see that the binaries or the cluster have changed. Vetting is left to make lint.
SUITE           = $(BATCH) go test -vet=off -count=1 -timeout 70m
# On Linux, a process that is woken then waits for its turn. Servers that interrupt each other for every message take more CPU time.
BATCH           = $(shell chrt --batch 0 true 2>/dev/null && echo chrt --batch 0)
APIS           := $(wildcard plugins/*/api plugins/training/*/api)

.PHONY: help build install demo test test-units test-suites test-oldest lint generate reference verify-generated sandbox-up sandbox-down

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Write bin/kubectl-grove, bin/agent and bin/agent-wait
	go build -tags $(TAGS) -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

install: ## Put kubectl-grove and its completion in BINDIR, by default Go's
	go build -tags $(TAGS) -ldflags '$(LDFLAGS)' -o '$(BINDIR)/' ./cmd/kubectl-grove
	ln -sf kubectl-grove '$(BINDIR)/kubectl_complete-grove'

demo: build ## Start the sandbox, install Grove and run some jobs
	@hack/demo.sh "$$($(SANDBOX) up)"

# The compiler, the linker and the tests spend much of their time collecting garbage, and have memory to spare.
test test-units generate reference: export GOGC ?= 300

# The property tests draw the same cases in every run; RAPID_SEED=0 draws new ones.
test test-units: export RAPID_SEED ?= 1

# The unit tests keep all cores busy, and would starve a cluster. The suites often wait for theirs, so they run side by side.
test: ## Run all tests on each version in KUBERNETES; with OLDEST=1.34, also those that differ there
	@for version in $(KUBERNETES) $(OLDEST); do $(SANDBOX) build --kubernetes $$version || exit; done
	@$(MAKE) --no-print-directory -k test-units test-suites

test-units: ## Run the tests of the packages that start no cluster
	@go test -vet=off $(filter-out $(shell go list $(SUITES)),$(shell go list ./...))
	go test -C hack/sandbox -vet=off .
	go test -C hack/image -vet=off ./...

test-suites:
	@go list -export -test $(SUITES) >/dev/null # compiled once, rather than for each version
	@$(MAKE) --no-print-directory -j -k $(KUBERNETES:%=test-on-%) $(if $(OLDEST),test-oldest)

test-on-%:
	GROVE_KUBERNETES=$* $(SUITE) -p 3 $(SUITES)

test-oldest:
	GROVE_KUBERNETES=$(OLDEST) $(SUITE) -p 1 $(addprefix ./,$(sort $(dir $(OLDEST_FILES)))) -skip '$(OLDEST_SKIPS)' \
		-run "^($(OLDEST_TESTS)|$$(sed -n 's/^func \(Test[A-Za-z0-9_]*\)(t .*/\1/p' $(OLDEST_FILES) | paste -s -d '|' -))$$"

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	go vet -tags e2e ./...
	go vet -C hack/sandbox . ./controlplane
	go vet -C hack/image ./...
	'$(GOLANGCI_LINT)' run ./...
	cd hack/sandbox && '$(GOLANGCI_LINT)' run --config ../../.golangci.yaml ./...
	cd hack/image && '$(GOLANGCI_LINT)' run --config ../../.golangci.yaml ./...
	cd hack/protogen && '$(GOLANGCI_LINT)' run --config ../../.golangci.yaml ./...

generate: $(CONTROLLER_GEN) ## Regenerate CRDs, deep copies, gRPC code and the command reference
	@for api in $(APIS); do \
		'$(CONTROLLER_GEN)' object crd:generateEmbeddedObjectMeta=true,allowDangerousTypes=true \
			paths=./$$api/... output:crd:dir=$$api/crds || exit; \
	done
	'$(CONTROLLER_GEN)' object paths=./plugins/adopt/kinds/...
	go run ./hack/trimcrds $(APIS:=/crds/*.yaml)
	go run -C hack/protogen . '$(CURDIR)/plugins/storage/cmi/cmiv1/cmi.proto'
ifeq ($(origin APIS),file)
	@$(MAKE) --no-print-directory reference
endif

# Built as test/harness builds them, so that the suites need not link them again.
reference: ## Regenerate only docs/reference/commands.md
	@go build -buildvcs=false -tags $(TAGS) -ldflags '-s -w' -o bin/test/ ./cmd/...
	@go run ./hack/reference bin/test >bin/commands.md && mv bin/commands.md docs/reference/commands.md

verify-generated: ## Fail if make generate changes anything
	@sums() { cksum $(APIS:=/crds/*) $$(find plugins -name "zz_*" | sort) plugins/storage/cmi/cmiv1/*.go docs/reference/commands.md; }; before=$$(sums); \
	$(MAKE) --no-print-directory generate && [ "$$before" = "$$(sums)" ] || \
		{ echo 'generated files were out of date; commit what make generate wrote' >&2; exit 1; }

sandbox-up: ## Start the local cluster; size it with SANDBOX_FLAGS
	@$(SANDBOX) up $(SANDBOX_FLAGS)

sandbox-down: ## Stop the local cluster and delete its data
	@$(SANDBOX) down

.PHONY: faults
faults: ## Run the fault suite at length; set SEED, SEEDS, LENGTH, and RACE=1 for the race detector
	@$(SANDBOX) build
	go test -v -count=1 -timeout 0 ./test/faults -run TestFaults -long $(if $(filter 1,$(RACE)),-race-detector) \
		-seed $(or $(SEED),$$(date +%s)) -seeds $(or $(SEEDS),10) -length $(or $(LENGTH),2)

.PHONY: differential
differential: ## Check admission against kube-scheduler on 2,000 random clusters; set SEED, SEEDS and KUBERNETES
	@$(SANDBOX) build --kubernetes $(KUBERNETES)
	GROVE_KUBERNETES=$(KUBERNETES) go test -v -count=1 -timeout 0 ./test/differential -seed $(or $(SEED),1) -seeds $(or $(SEEDS),2000)

.PHONY: bench
bench: build ## Measure speed and memory against their targets; choose with BENCH_FLAGS='-rows start,stop'
	@go run ./test/bench $(BENCH_FLAGS)

.PHONY: s3-server
s3-server: $(RCLONE) ## Install the S3 server of the backup tests, and print its path
	@echo '$(RCLONE)'

.PHONY: helm
helm: $(HELM) ## Install the Helm that the chart is tested with, and print its path
	@echo '$(HELM)'

include hack/release.mk

$(CONTROLLER_GEN):
	GOBIN='$(@D)' go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(notdir $(@D))

$(GOLANGCI_LINT):
	GOBIN='$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(notdir $(@D))

$(RCLONE):
	micromamba create -q -y -p '$(@:/bin/rclone=)' -c conda-forge '$(subst -,=,$(notdir $(@:/bin/rclone=)))' >&2

$(HELM):
	micromamba create -q -y -p '$(@:/bin/helm=)' -c conda-forge '$(subst helm-,helm=,$(notdir $(@:/bin/helm=)))' >&2
