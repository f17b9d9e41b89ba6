"""`wellread worker`: runs, subagents, extraction and ingest as Temporal workflows."""
