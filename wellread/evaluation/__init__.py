"""Measuring retrieval and agents on a user's own cases. docs/evaluation.md describes the formats and the statistics."""
