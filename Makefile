BIN := .venv/bin
PYTHON ?= python3
# uv trusts what the machine trusts, as pip does.
export UV_SYSTEM_CERTS := 1

.PHONY: install lint test test-quick test-cluster generate cluster cluster-down demo demo-local bench conformance

install: .venv/installed

.venv/installed: requirements-dev.txt pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirements requirements-dev.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: test-quick test-cluster

test-quick: install
	$(BIN)/pytest --numprocesses 3 --ignore tests/cluster --ignore tests/interop
