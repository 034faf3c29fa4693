# Every target fetches the tools that it needs: see scripts/tools.sh.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
export PATH := $(CURDIR)/.cache/bin:$(PATH)

# The end-to-end tests mostly wait, so more of them run at once than there are cores.
export RUST_TEST_THREADS ?= 6

TOOLS := @scripts/tools.sh
CONTROL_PLANE := etcd etcdctl kube-apiserver kube-controller-manager kube-scheduler kubectl
REAL_NODES := $(CONTROL_PLANE) kubelet kube-proxy
GO_MODULES := proto/go proto/go/example
# The schema as it is promised.
SCHEMA := proto/promised.binpb
CARGO_FUZZ := cargo-fuzz@0.13.1
CARGO_MUTANTS := cargo-mutants@27.1.0
GHZ := github.com/bojand/ghz/cmd/ghz@v0.121.0

# Always the whole workspace: another choice of packages changes features and rebuilds the dependencies.
WORKSPACE := --locked --workspace
# Naming a test gives the dependencies the features that they have in `make test`, for the same reason.
BUILD := cargo build $(WORKSPACE) --bins --test nodes
IN_ISOLATION := --config "target.'cfg(unix)'.runner = ['$(CURDIR)/scripts/isolate.sh']"
TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: help demo test lint generate test-rust test-go test-nodes test-crowd test-dist test-pilot test-gauge test-peers test-upgrade agreement parity differential simulate fuzz mutants
.PHONY: bench bench-growth bench-reviews bench-creations bench-isolation bench-terminate bench-core bench-drain bench-gauge load dist tools test-programs release rust

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: rust ## Show Sluice on a throwaway control plane; STAY=1 keeps it up
	$(TOOLS) etcd kube-apiserver kube-controller-manager kubectl
	$(BUILD)
	@$(TARGET)/debug/sluice-demo $(if $(STAY),--stay)

test: lint test-rust test-go ## Lint, then run the unit and end-to-end tests

lint: rust ## Check format, lints, licences, imports and the core's dependencies
	$(TOOLS) buf go gofmt shellcheck cargo-deny python3
	cargo fmt --all --check
	buf lint
	buf breaking --against $(SCHEMA)
	shellcheck .ci/run $$(git ls-files '*.sh')
	gofmt -l proto/go tests/bench/load | (! grep .)
	for module in $(GO_MODULES) tests/bench/load/upstream; do go -C $$module vet ./...; done
	proto/go/check-stubs.sh
	proto/python/run.sh -m mypy --strict proto/python/example.py scripts/*.py
	python3 scripts/test_check_imports.py --quiet
	python3 scripts/check_imports.py
	scripts/check-core-is-pure.sh
	scripts/version.sh --check
	cargo-deny --locked check --hide-inclusion-graph licenses bans sources
	cargo clippy $(WORKSPACE) --all-targets --features sluice-fuzz/targets -- -D warnings
	cargo clippy $(WORKSPACE) --test nodes --test dist --test pilot --test gauge --test peers --test upgrade --features sluice-fuzz/targets -- -D warnings

generate: ## After a change to the schema or the version: promise the schema, and rewrite the Go stubs and the manifests
	$(TOOLS) buf go
	scripts/version.sh
	buf breaking --against $(SCHEMA)
	buf build --exclude-source-info --output $(SCHEMA)
	cd proto/go && buf generate

test-rust: tools test-programs ## Run the Rust tests; ARGS go to `cargo test`
	cargo test $(WORKSPACE) --no-fail-fast $(ARGS)

test-go: ## Run the Go tests
	$(TOOLS) go
	for module in $(GO_MODULES); do go -C $$module test ./...; done

test-nodes: rust ## Drain real nodes under real traffic (Linux, root)
	$(TOOLS) $(REAL_NODES) traefik helm go
	go -C proto/go/example build -buildvcs=false -o $(CURDIR)/.cache/bin/maintenance ./maintenance
	$(BUILD)
	cargo test $(WORKSPACE) $(IN_ISOLATION) --test nodes -- --test-threads 1 $(ARGS)

test-crowd: rust ## Drain 500 pods at once while the API server takes 25 pod writes a second
	$(TOOLS) $(CONTROL_PLANE)
	cargo build $(WORKSPACE) --bins --test e2e
	SLUICE_PODS=500 cargo test $(WORKSPACE) --test e2e evictions::crowd -- --nocapture

test-dist: dist ## Install what `make dist` builds on real nodes, and use it as a new user would (Linux, root)
	$(TOOLS) $(REAL_NODES) kubectl-krew
	$(BUILD)
	cargo test $(WORKSPACE) $(IN_ISOLATION) --test dist

test-pilot: rust ## Follow the README's path to adoption on real nodes, and print what its user sees (Linux, root)
	$(TOOLS) $(REAL_NODES) helm
	$(BUILD)
	cargo test $(WORKSPACE) $(IN_ISOLATION) --test pilot -- --nocapture

test-gauge: rust ## Drain real nodes behind late and slow clients, without the gauge and with it (Linux, root)
	$(TOOLS) $(REAL_NODES) helm
	$(BUILD)
	cargo test $(WORKSPACE) $(IN_ISOLATION) --test gauge -- --nocapture

test-peers: rust ## Run the real descheduler and Argo Rollouts, without Sluice and with it (Linux, root)
	$(TOOLS) $(CONTROL_PLANE) go
	scripts/peers.sh
	$(BUILD)
	cargo test $(WORKSPACE) $(IN_ISOLATION) --test peers -- --nocapture

test-upgrade: rust ## Upgrade from each released commit's programs and chart, in the middle of drains (Linux, root)
	$(TOOLS) $(REAL_NODES) helm go
	scripts/released.sh
	$(BUILD)
	cargo test $(WORKSPACE) --test upgrade -- --skip chart::
	cargo test $(WORKSPACE) $(IN_ISOLATION) --test upgrade -- --nocapture chart::

differential: rust ## Compare callers with Sluice and without, over many random workloads; SEEDS sets how many
	$(TOOLS) $(CONTROL_PLANE)
	cargo build $(WORKSPACE) --bins --test e2e
	SLUICE_SEEDS=$(or $(SEEDS),200) cargo test $(WORKSPACE) --test e2e differential::

agreement: rust ## Compare check's verdicts with recorded outcomes, over many random workloads; SEEDS sets how many
	$(TOOLS) $(CONTROL_PLANE)
	cargo build $(WORKSPACE) --bins --test e2e
	SLUICE_SEEDS=$(or $(SEEDS),100) cargo test $(WORKSPACE) --test e2e pilot::agreement -- --nocapture

parity: rust ## Compare with kube-controller-manager over many random histories; SEEDS sets how many
	$(TOOLS) $(CONTROL_PLANE)
	cargo build $(WORKSPACE) --bins --test e2e
	SLUICE_SEEDS=$(or $(SEEDS),100) cargo test $(WORKSPACE) --test e2e parity::

simulate: rust ## Run the simulation over many more histories; SEEDS is a range
	SLUICE_SIM_SEEDS=$(or $(SEEDS),1000..20000) cargo test $(WORKSPACE) --profile simulation --test model simulation::every_history -- --nocapture

fuzz: rust ## Fuzz each parser; TIME is the seconds for each (needs a C++ compiler)
	command -v cargo-fuzz >/dev/null || cargo install --root .cache $(CARGO_FUZZ)
	scripts/fuzz.sh $(or $(TIME),60)

mutants: rust ## List the changes to the safety rules that no unit test notices
	command -v cargo-mutants >/dev/null || cargo install --root .cache $(CARGO_MUTANTS)
	cargo mutants --package sluice-plan --output target $(ARGS)

bench: release ## Measure Sluice beside kube-controller-manager at 10,000 pods (Linux)
	$(TOOLS) etcd kube-apiserver kube-controller-manager
	cargo bench $(WORKSPACE) --bench cost -- compare $(ARGS)

bench-growth: release ## Measure Sluice at 15,000 and 150,000 pods, or at the two sizes in ARGS (Linux)
	$(TOOLS) etcd kube-apiserver
	cargo bench $(WORKSPACE) --bench cost -- growth $(ARGS)

bench-reviews: release ## Time the eviction webhook with 150,000 pods indexed (Linux)
	$(TOOLS) etcd kube-apiserver
	cargo bench $(WORKSPACE) --bench cost -- reviews

bench-creations: release ## Time a pod's creation with Sluice healthy, frozen, dead and firewalled (Linux)
	$(TOOLS) etcd kube-apiserver
	cargo bench $(WORKSPACE) --bench cost -- creations

bench-isolation: release ## Time one tenant's work with and without each fault of another's (Linux)
	$(TOOLS) etcd kube-apiserver kube-controller-manager
	cargo bench $(WORKSPACE) --bench cost -- isolation

bench-terminate: release ## Terminate the same nodes with kubectl drain, Karpenter and Sluice (Linux, root)
	$(TOOLS) $(CONTROL_PLANE) go
	scripts/karpenter.sh
	cargo bench $(WORKSPACE) $(IN_ISOLATION) --bench cost -- terminate $(ARGS)

bench-core: rust ## Time the planning rules alone
	cargo bench $(WORKSPACE) --bench slices --bench termination

bench-drain: rust ## Count the requests lost on each route and by each drainer, with Sluice and without; ARGS=--help picks rows (Linux, root)
	$(TOOLS) $(REAL_NODES) traefik go
	scripts/karpenter.sh
	$(BUILD)
	scripts/isolate.sh $(TARGET)/debug/sluice-bench-drain $(ARGS)

bench-gauge: rust ## Measure what a gauge costs (Linux, root)
	$(BUILD)
	cargo build --locked --release --package sluice-gauge
	SLUICE_BIN_DIR=$(abspath $(TARGET))/release scripts/isolate.sh $(TARGET)/debug/sluice-bench-gauge

load: release ## Load the planner with ghz, and compare it with upstream's Go library (Linux)
	$(TOOLS) go
	command -v ghz >/dev/null || GOBIN=$(CURDIR)/.cache/bin go install $(GHZ)
	cargo bench $(WORKSPACE) --bench load -- $(ARGS)

dist: rust ## Build the images, the chart, the manifests and the plugin's archive into dist/ (Linux)
	$(TOOLS) helm umoci
	scripts/dist.sh

tools: ## Fetch what `cargo test` needs
	$(TOOLS) $(CONTROL_PLANE) buf grpcurl kustomize helm prometheus promtool go python3

test-programs: rust
	cargo build $(WORKSPACE) --bins --examples --tests

# Naming a benchmark gives the binaries the benchmarks' features, so the dependencies are built once.
release: rust
	cargo build --release $(WORKSPACE) --bin sluice-planner --bin sluice-actuator --bench cost

rust:
	@command -v cargo >/dev/null || { echo "Rust is missing: install it from https://rustup.rs" >&2; exit 1; }
	@command -v cc >/dev/null || { echo "A C compiler (cc) is missing: install gcc or clang" >&2; exit 1; }
