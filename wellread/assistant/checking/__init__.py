"""Checking a model's sentences against the passages that they cite."""
