PYTHON ?= python3
BIN := .venv/bin
WORKFLOW := Snakefile rules

.PHONY: install demo test test-all lint format drill

install: .venv/installed

.venv/installed: pyproject.toml envs/constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint envs/constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/mood demo

# The quick tests, which download nothing.
test: install
	HF_HUB_OFFLINE=1 $(BIN)/pytest -m "not slow"

test-all: test
	$(BIN)/pytest -m slow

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
