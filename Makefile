PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test traces

demo: .venv/.runs
	$(BIN)/npusim run examples/linx/matmul.elf --timing

test: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

traces: .venv/.runs
	$(BIN)/python traces/refresh.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	$(BIN)/python -m compileall -q npusim
	touch $@

.venv/.tests: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[cluster,dev]'
	$(BIN)/python -m compileall -q npusim
	touch $@
