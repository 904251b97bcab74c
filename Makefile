PYTHON ?= python3.15
PYTHONS ?= $(PYTHON)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable
# The Agent Client Protocol agent of the tests. Its makers publish it only on npm.
OPENCODE_VERSION := 1.19.6
OPENCODE := .venv/opencode/.installed-$(OPENCODE_VERSION)

.PHONY: demo test lint docs bench crashes mutations installs lock

demo: .venv/.installed
	$(BIN)/crwctl demo

# Without npm, the tests that need opencode are skipped.
test: lint $(if $(shell command -v npm),$(OPENCODE))
	$(BIN)/pytest --quiet --numprocesses 4 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.installed
	$(BIN)/python docs/generate_tables.py

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks

crashes: .venv/.installed-dev
	$(BIN)/python -m benchmarks.crashes

# MUTATE selects modules by path, directory or glob pattern, such as MUTATE=crwd/policy/tiers.py.
mutations: .venv/.installed-mutations
	$(BIN)/python -m benchmarks.mutations $(foreach pattern,$(MUTATE),'$(pattern)')

# Installs the committed tree in each way, on each of PYTHONS, with the newest dependencies. Needs the network.
installs: .venv/.installed-dev
	$(BIN)/python -m benchmarks.installs $(PYTHONS)

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.15 --upgrade --all-extras --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/.installed

.venv/.installed-mutations: .venv/.installed-dev
	$(INSTALL) '.[mutations]'
	touch $@

$(OPENCODE): | $(BIN)/pip
	npm install --prefix $(@D) --no-audit --no-fund --ignore-scripts opencode-ai@$(OPENCODE_VERSION)
	@# This picks the build for the machine by running it, so it gets no home or variables of yours.
	env -i PATH="$$PATH" HOME="$(abspath $(@D))" node $(@D)/node_modules/opencode-ai/postinstall.mjs
	touch $@
