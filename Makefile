PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
UV := $(shell command -v uv)

ifdef UV
CREATE := $(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
INSTALL := $(UV) pip install --python $(BIN)/python --compile-bytecode -c constraints.txt
else
CREATE := $(PYTHON) -m venv .venv
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt
endif

.PHONY: install demo test quick lint bench constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing into .venv. The first time takes a few minutes."
	$(CREATE)
	$(INSTALL) -e '.[dev,dask]'
	@touch $@

demo: install
	$(BIN)/churn demo

# Three workers keep two cores busy, since the tests of serving mostly wait.
test: install
	$(PYTEST) -n 3

quick: install
	$(PYTEST) -n 2 -m "not server and not default_network"

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(INSTALL) -e '.[bench]'
	$(BIN)/python benchmarks/nightly.py
	$(BIN)/python benchmarks/nightly.py --rows 5000000 --rounds 1 --databases PostgreSQL \
		--rivals expert usual
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/paths.py

# Needs uv. The file holds versions only, for every platform.
constraints:
	uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-header \
		--no-annotate pyproject.toml -o constraints.txt
