"""Answering questions from what was found."""
