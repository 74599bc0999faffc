PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
DATA ?= $(or $(EARMARK_TEST_DATA),../shared/data)

.PHONY: demo test lint bench lab

demo: .venv/.installed
	$(BIN)/earmark demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	@test -d "$(DATA)" || { echo "make bench DATA=FOLDER; see docs/benchmarks.md"; exit 1; }
	$(BIN)/python -m pip install -q -e ".[bench]"
	$(BIN)/python benchmarks/speed.py "$(DATA)"
	$(BIN)/python benchmarks/sizes.py "$(DATA)"

lab: .venv/.installed
	$(BIN)/python -m pip install -e ".[lab]"
	$(BIN)/jupyter lab notebooks

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
