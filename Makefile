# Run `make help` for the list of targets.

SHELL := bash
.DEFAULT_GOAL := build

export PATH := $(shell hack/tools.sh --bin):$(PATH)

# Each set of Go flags compiles client-go anew, so there are two: the image's, and the race
# detector's for tests.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath

# The linter's cache holds absolute paths, so one shared between checkouts fails once another is deleted.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.local/lint-cache

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PACKAGES ?= ./...
FAULTS ?= 300
OPERATIONS ?= 1000000
SEED ?= 0
IMAGE ?= localhost/zklease
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: help build tools demo up down test soak e2e bench dist distcheck lint generate

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / { printf "%-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/.
	go build -ldflags '-X github.com/zklease/zklease/internal/version.Version=$(VERSION)' -o bin/ ./cmd/...

tools: ## Fetch what the tests and linters need.
	@hack/tools.sh test lint

demo: build ## Show the main job on a stack of its own, and check the results.
	@hack/tools.sh stack
	@go run ./hack/stack run hack/demo.sh

up: build ## Start the local stack in the background, and write .local/env.
	@hack/tools.sh stack helm
	@go build -o .local/stack ./hack/stack
	@.local/stack up

down: ## Stop the local stack.
	@if [ -x .local/stack ]; then .local/stack down; else echo 'The local stack is not running.'; fi

test: ## Run unit, integration and fault tests with the race detector (PACKAGES).
	@hack/tools.sh test
	CGO_ENABLED=1 go test -race -timeout 20m $(PACKAGES)

soak: ## Run random faults under load (FAULTS, OPERATIONS, SEED).
	@hack/tools.sh test
	go test ./test/robustness -count 1 -timeout 0 -v -run '^TestRandomFaults$$' \
		-faults $(FAULTS) -operations $(OPERATIONS) -seed $(SEED)

e2e: ## Test the chart with real pods.
	hack/e2e.sh

dist: ## Build a release into dist/ (VERSION, IMAGE, PLATFORMS).
	@hack/tools.sh dist
	VERSION='$(VERSION)' IMAGE='$(IMAGE)' PLATFORMS='$(PLATFORMS)' hack/dist.sh dist

distcheck: ## Run the main job from a release for this machine, and from go install.
	@hack/tools.sh stack dist
	go test -tags e2e -count 1 ./test/dist

bench: ## Time zklease beside its peers, and write .local/bench.svg (ARGS, such as -h).
	@hack/tools.sh bench
	@mkdir -p .local
	@go -C bench build -o ../.local/bench .
	@.local/bench -chart .local/bench.svg $(ARGS)

lint: ## Run go vet, golangci-lint, shellcheck and actionlint (PACKAGES).
	@hack/tools.sh lint
	go vet -tags e2e $(PACKAGES)
	golangci-lint run $(PACKAGES)
	$(if $(filter ./...,$(PACKAGES)),cd bench && golangci-lint run ./...)
	git ls-files --cached --others --exclude-standard '*.sh' .ci/run | xargs shellcheck -x
	actionlint

generate: ## Rewrite the generated files.
	"$$(go -C hack/tools tool -n controller-gen)" object crd rbac:roleName=zklease-operator \
		paths='{./api/...,./controllers/...}' output:crd:dir=config/crd output:rbac:dir=config/rbac
	@hack/tools.sh helm
	hack/manifests.sh
