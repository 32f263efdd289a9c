PYTHON ?= python3
BIN := .venv/bin
WORKFLOW := Snakefile rules

.PHONY: install demo test lint format drill

install: .venv/installed

.venv/installed: pyproject.toml envs/constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint envs/constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/mood demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/snakefmt --check $(WORKFLOW)
	$(BIN)/mypy

format: install
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/snakefmt $(WORKFLOW)

# Every fault of docs/cluster.md. Needs root and SLURM's packages.
drill: install
	$(BIN)/pytest tests/test_faults.py tests/test_cluster.py --drill --durations=0
