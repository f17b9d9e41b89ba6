"""Measuring retrieval and agents on a user's own cases. docs/guides/evaluation.md explains how."""
