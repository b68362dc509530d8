BIN := .venv/bin
PYTHON ?= python3
# uv trusts what the machine trusts, as pip does.
export UV_SYSTEM_CERTS := 1

.PHONY: install lint test test-quick test-interop test-cluster generate cluster cluster-down demo demo-local bench conformance

install: .venv/installed

.venv/installed: requirements-dev.txt pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirements requirements-dev.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m hack.generate --check

test: test-quick test-interop test-cluster

test-quick: install
	$(BIN)/pytest --numprocesses 3 --ignore tests/cluster --ignore tests/interop

test-interop: install
	$(BIN)/pytest tests/interop

test-cluster: cluster
	. .cluster/env && $(BIN)/pytest --durations 15 tests/cluster

generate: install
	$(BIN)/python -m hack.generate
	$(BIN)/python -m toolfleet_cli.commands > cli/toolfleet_cli/help.txt

cluster: install
	hack/cluster up

cluster-down:
	hack/cluster down

demo: install
	hack/demo

demo-local: install
	hack/demo --local

conformance: install
	hack/conformance

# DATA is the directory that bench/search.py describes.
bench: cluster
	$(BIN)/python -m bench.relay
	$(BIN)/python -m bench.relay soak
	$(BIN)/python -m bench.agent
	$(if $(DATA),$(BIN)/python -m bench.search $(DATA),@echo "Without DATA=, tool search is not measured.")
	. .cluster/env && $(BIN)/python -m bench.routes && $(BIN)/python -m bench.fleet
