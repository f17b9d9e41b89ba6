"""Measuring retrieval and agents on a user's own cases. docs/guides/evaluation.md describes the formats and the statistics."""
