PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lab

demo: .venv/.installed
	$(BIN)/earmark demo

test: lint
	$(BIN)/python -m pytest $(PYTEST_ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: .venv/.installed
	$(BIN)/python -m pip install -e ".[lab]"
	$(BIN)/jupyter lab notebooks

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
