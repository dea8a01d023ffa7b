PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
INSTALL := $(PIP) --constraint constraints.txt
PYTEST := -m pytest --numprocesses auto --quiet
TESTED_EXTRAS := dev,slow,mcp,postgres
# Tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-slow test-lowest coverage lint format docs demo bench stress hosts

test: .venv/ready
	$(BIN)/python $(PYTEST) -m "not slow" $(ONLY)

test-slow: .venv/complete
	$(BIN)/python $(PYTEST) -m slow $(ONLY)

test-lowest: build/lowest/ready
	build/lowest/bin/python $(PYTEST) $(ONLY)

coverage: .venv/complete
	$(BIN)/coverage erase
	$(BIN)/coverage run $(PYTEST) $(ONLY)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage html --quiet
	$(BIN)/coverage report

lint: .venv/complete
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/complete
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/ready
	$(BIN)/python -m tests.references

demo: .venv/ready
	PATH="$(CURDIR)/$(BIN):$$PATH" bash demo/run.sh

# Benchmarks time an ordinary install, since an editable one starts more slowly.
# So does one by an old pip, whose launcher imports `re`.
# The peer that imports are timed against stays outside the repository.
VIEWER ?= $(HOME)/.cache/loop-ledger/agentsview

bench:
	$(PYTHON) -m venv build/bench
	rm -rf build/lib
	build/bench/bin/python $(INSTALL) --upgrade pip
	build/bench/bin/python $(INSTALL) ".[postgres]" oacp-cli proof-of-done pytest signet-auth
	$(PYTHON) -m venv $(VIEWER)
	$(VIEWER)/bin/python $(PIP) agentsview==0.46.1
	BENCH_AGENTSVIEW=$(VIEWER)/bin/agentsview build/bench/bin/python -m bench $(ONLY)

stress: .venv/complete
	STRESS=full $(BIN)/python $(PYTEST) tests/stress tests/commands/workflows/review/test_walks.py

hosts: .venv/ready build/hosts/ready
	$(BIN)/python -m tests.hosts build/hosts $(ONLY)

build/hosts/ready: tests/hosts/package.json
	mkdir -p $(@D)
	cp $< $(@D)
	npm install --prefix $(@D) --no-audit --no-fund --no-package-lock
	touch $@

# Enough for `make test`. An editable install works by an import hook, which editors and linters
# do not run, so a .pth file shows them the links in build/installed.
.venv/ready: pyproject.toml constraints.txt | build/installed
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable ".[dev]"
	for site in .venv/lib/python*/site-packages; do \
	  echo "$(CURDIR)/build/installed" > "$$site/loop_ledger_links.pth"; \
	done
	touch $@

.venv/complete: .venv/ready
	$(BIN)/python $(INSTALL) --editable ".[$(TESTED_EXTRAS),lint]"
	touch $@

build/lowest/ready: pyproject.toml constraints.txt tests/lowest_versions.py
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) tests/lowest_versions.py > $(@D)/constraints.txt
	$(@D)/bin/python $(PIP) --constraint $(@D)/constraints.txt --editable ".[$(TESTED_EXTRAS)]"
	touch $@

# The source under its installed names.
build/installed:
	mkdir -p $@/loop_ledger
	ln -s ../../../commands ../../../projections ../../../queries $@/loop_ledger/
