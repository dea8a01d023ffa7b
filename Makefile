PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test lint format docs demo bench stress hosts

test: .venv/ready
	$(BIN)/pytest --numprocesses auto --quiet

lint: .venv/ready build/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/installed $(BIN)/lint-imports --no-cache

format: .venv/ready
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/ready
	$(BIN)/python -m tests.command_reference > docs/commands.md

demo: .venv/ready
	PATH="$(CURDIR)/$(BIN):$$PATH" bash demo/run.sh

# Benchmarks time an ordinary install, since an editable one starts more slowly.
# So does one by an old pip, whose launcher imports `re`.
bench:
	$(PYTHON) -m venv build/bench
	rm -rf build/lib
	build/bench/bin/python $(INSTALL) --upgrade pip
	build/bench/bin/python $(INSTALL) ".[postgres]" oacp-cli proof-of-done signet-auth
	build/bench/bin/python -m bench $(ONLY)

stress: .venv/ready
	STRESS=full $(BIN)/pytest --numprocesses auto --quiet tests/stress tests/commands/workflows/review/test_walks.py

hosts: .venv/ready build/hosts/ready
	$(BIN)/python -m tests.hosts build/hosts $(ONLY)

build/hosts/ready: tests/hosts/package.json
	mkdir -p $(@D)
	cp $< $(@D)
	npm install --prefix $(@D) --no-audit --no-fund --no-package-lock
	touch $@

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable ".[dev,mcp,postgres]"
	touch $@

# The source under its installed names, which is how mypy and import-linter must see it.
build/installed:
	mkdir -p $@/loop_ledger
	ln -s ../../../commands ../../../projections ../../../queries $@/loop_ledger/
