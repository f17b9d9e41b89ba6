"""Runs, subagents, extraction and ingest as Temporal workflows. `driver` hands work over, and `worker` does it."""
