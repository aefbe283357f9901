# Each target sets up its own environment first. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
VENV ?= .venv
SLOW ?=# narrows `make test-slow`, as pytest's -k does
MODELS ?=# narrows `make test-models` to some folders
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --quiet --numprocesses=2 --dist=worksteal

.PHONY: test test-core test-models test-slow test-saving demo lint docs package bench

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

.PRECIOUS: $(VENV)/.%

test: $(VENV)/.test
	$(PYTEST) -m "not slow"

test-core: $(VENV)/.test
	$(PYTEST) -m "not slow" -p tests.without_models tests

test-models: $(VENV)/.test
	$(PYTEST) -m "not slow" -p tests.with_models $(MODELS)

test-slow: $(VENV)/.test
	$(PYTEST) -m slow -k "$(SLOW)"

test-saving: $(VENV)/.test
	$(PYTEST) -m "not slow" -p tests.with_models -p tests.round_trip

demo: $(VENV)/.base
	$(BIN)/python examples/map_vs_bayes.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.dev $(VENV)/.test
	$(BIN)/mkdocs build --strict

package: $(VENV)/.dev
	$(BIN)/python .ci/check_package.py

bench: $(VENV)/.test
	for script in speed questions fitting forecasts responses dependent_rows memory risk sorting plans cliffs scaling tables shipping; do $(BIN)/python benchmarks/$$script.py || exit 1; done
