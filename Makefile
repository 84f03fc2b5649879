# Every target installs what it needs into $(VENV), so Python 3.14 or later is all that must be there.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS)

# The demo and the tests start many processes, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := help
# Two installs into one environment must not overlap.
.NOTPARALLEL:
.PHONY: help demo test test-oldest grpc-js lint format protos bench soak clean \
	check-protos check-package check-libraries check-kubernetes check-lessons check-compose \
	check-cluster check-registries check-multicast

help: ## List the targets. ARGS="..." passes arguments to the program behind one
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' Makefile

demo: $(VENV)/.has-product ## Run plain grpcio beside the steady channel through the short scenarios
	@$(BIN)/grpc-lab demo $(ARGS)

test: $(VENV)/.has-test ## Run the test suite
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=worksteal $(ARGS)

# Most tests wait on sockets and timers, so more workers than cores finish sooner.
WORKERS ?= 4

test-oldest: ## Run the suite on the oldest grpcio and protobuf that are allowed
	$(MAKE) test VENV=.venv-oldest PINS="--constraint checks/oldest.txt"

grpc-js: ## Install the Node server that some tests run against, and skip without (needs npm)
	npm install --silent --ignore-scripts --prefix tests/tools/probe/grpc_js

lint: $(VENV)/.has-test $(VENV)/.has-lint ## Check style, imports and types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

format: $(VENV)/.has-lint ## Format the code, and mend what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

protos: ## Generate the stubs from protos/
	$(PYTHON) protos/generate.py

bench: $(VENV)/.has-bench ## Measure costs against raw grpcio (5 minutes). One case: ARGS=call/sync/unary/10B
	@$(BIN)/python -m benchmarks $(ARGS)

soak: $(VENV)/.has-bench ## Call through kills, freezes and DNS faults for 20 minutes, or ARGS="--duration 2m"
	@$(BIN)/python -m benchmarks.soak $(ARGS)

check-protos: ## Fail if the committed stubs are stale
	$(PYTHON) protos/generate.py --check

check-package: $(VENV)/.has-checks ## Install from a wheel and from git, elsewhere, and run the commands
	$(BIN)/pytest checks/test_package.py $(ARGS)

check-libraries: ## Run real client libraries unchanged under `grpc-steady run` (needs Linux and etcd)
	$(MAKE) .venv-libraries/.has-libraries VENV=.venv-libraries
	.venv-libraries/bin/pytest checks/libraries $(ARGS)

check-kubernetes: $(VENV)/.has-checks ## Validate deploy/ against the Kubernetes schema, offline
	$(BIN)/pytest checks/test_kubernetes.py $(ARGS)

check-lessons: $(VENV)/.has-checks ## Run the lesson on discovery, in network namespaces (needs Linux and ip)
	$(BIN)/pytest checks/test_lessons.py $(ARGS)

check-cluster: $(VENV)/.has-checks ## Watch a real Kubernetes API server (needs a throwaway cluster: see the file)
	$(BIN)/pytest checks/test_cluster.py $(ARGS)

check-registries: $(VENV)/.has-checks ## Find backends through SRV records and a watch (needs dnsmasq and etcd)
	$(BIN)/pytest checks/test_registries.py $(ARGS)

check-multicast: $(VENV)/.has-checks ## Find servers by mDNS, across network namespaces (needs root and ip)
	$(BIN)/pytest checks/test_multicast.py $(ARGS)

check-compose: $(VENV)/.has-checks ## Run the compose demo and check what it shows (needs Docker and grpcurl)
	$(BIN)/pytest checks/test_compose.py $(ARGS)

clean: ## Remove the environments and caches
	rm -rf .venv .venv-* .hypothesis .mypy_cache .pytest_cache .ruff_cache build dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-product: pyproject.toml | $(BIN)/pip
	@echo "Installing grpc-steady into $(VENV)" >&2
	@$(INSTALL) --editable . >&2
	@touch $@

# The stem is a dependency group of pyproject.toml.
$(VENV)/.has-%: $(VENV)/.has-product
	@echo "Installing the $* tools into $(VENV)" >&2
	@$(INSTALL) "pip>=25.1" >&2
	@$(INSTALL) --group $* $(EXTRAS) >&2
	@touch $@

$(VENV)/.has-test: EXTRAS := --editable ".[mdns,otel,report,testing]"
$(VENV)/.has-checks: EXTRAS := --editable ".[mdns,testing]"
