"""Errors, split by who must act. Each message names the cause and the remedy."""


class WellreadError(Exception):
    """The base of every error that Wellread raises on purpose."""


class UsageError(WellreadError, ValueError):
    """An argument or a setting is wrong."""


class MassDeletionError(WellreadError):
    """Most files of a folder have vanished, so the ingest stopped before it changed anything."""


class ModelError(WellreadError):
    """An embedder or a reranker cannot be fetched or loaded."""


class StoreError(WellreadError):
    """The record or an index cannot be read or written."""


class UnreadableError(WellreadError):
    """One file cannot be read. An ingest reports it and goes on."""
