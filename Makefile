PYTHON ?= python3
ifeq ($(OS),Windows_NT)
BIN := .venv/Scripts
else
BIN := .venv/bin
endif

PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: setup demo test test-servers test-live bench lint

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
	$(BIN)/python -m pytest $(PARALLEL)

# All that meets the record runs again on PostgreSQL. SUITES=… names fewer.
SUITES ?= tests/servers tests/store tests/agent tests/memory tests/assistant/test_*.py tests/cli tests/evaluation \
	tests/ingest/test_sync.py tests/ingest/test_removal_and_reindex.py tests/toolkits tests/retrieval/test_search.py \
	tests/retrieval/test_qdrant.py tests/server tests/admin tests/test_library.py
test-servers: setup
	$(BIN)/python -m wellread fetch
	$(BIN)/python scripts/servers.py $(BIN)/python -m pytest $(PARALLEL) $(SUITES)

test-live: setup
	$(BIN)/python scripts/live_model.py $(BIN)/python -m pytest tests/live

.venv-peers/ready: benchmarks/peers/requirements.txt scripts/setup_venv.py
	$(PYTHON) scripts/setup_venv.py peers

# KIT holds the public sets and the scorer, as docs/benchmarks.md describes.
KIT ?= ../shared
bench: setup .venv-peers/ready
	$(BIN)/python -m wellread fetch
	.venv-peers/bin/python benchmarks/peers/compare.py "$(KIT)" $(BIN)/wellread
	$(BIN)/python benchmarks/scale.py "$(KIT)" --chunks 1000000 --lancedb .venv-peers/bin/python

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
