PYTHON ?= python3
ifeq ($(OS),Windows_NT)
BIN := .venv/Scripts
else
BIN := .venv/bin
endif

.PHONY: setup demo test test-live lint

setup: .venv/ready

.venv/ready: pyproject.toml scripts/setup_venv.py
	$(PYTHON) scripts/setup_venv.py

demo: setup
	@$(BIN)/python examples/demo.py

test: setup
	$(BIN)/python -m pytest

test-live: setup
	$(BIN)/python scripts/live_model.py $(BIN)/python -m pytest tests/live

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
