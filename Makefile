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
	$(BIN)/python -m compileall -q wellread

demo: setup
	@$(BIN)/python examples/demo.py

# Tests start many processes, and where PYTHONDONTWRITEBYTECODE is set each would compile the package again.
test: setup
	$(BIN)/python -m compileall -q wellread
	$(BIN)/python -m wellread fetch
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-live: setup
	$(BIN)/python scripts/live_model.py $(BIN)/python -m pytest tests/live
	$(BIN)/python scripts/live_model.py $(BIN)/python benchmarks/memory.py extraction --set heldout

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
