PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test notebooks docs lint install

demo: install
	$(BIN)/python -m experiments.trpo_sweep

test: install
	$(BIN)/python -m pytest -q -n 2
	$(BIN)/python -m pytest -q -n 2 --optimized tests/core/test_backend.py tests/tabular/test_q_learning.py

notebooks: install
	$(BIN)/python -m pytest -q -n 2 --optimized notebooks

docs: install
	$(BIN)/zensical build --strict

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
