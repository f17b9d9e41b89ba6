"""Imported once, by the process that tests/forking.py forks: the libraries, and the English models."""

import gc
from importlib import import_module

from tests import shortcuts
from wellread.retrieval.encoders import Embedder, Entailer, Reranker
from wellread.retrieval.presets import PRESETS
from wellread.store import schema

for name in (
    "library",
    "ingest.sync",
    "server.serving",
    "server.mcp",
    "llm.protocols",
    "assistant.writing",
    "temporal.worker",
):
    import_module(f"wellread.{name}")
for name in ("openai", "psycopg", "sqlalchemy.dialects.postgresql"):
    import_module(name)
english = PRESETS["english"]
Embedder(english.embedder), Reranker(english.reranker), Entailer(english.entailer).load()  # none starts a thread
shortcuts.statements()
shortcuts.remember_encoder_outputs()
schema.upgrade = shortcuts.upgrade
gc.freeze()
