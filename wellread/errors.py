"""Errors, split by who must act. Each message names the cause and the remedy."""

import logging
from functools import cache

log = logging.getLogger(__name__)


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


class ProviderError(WellreadError):
    """A language model's provider refused a request, as for a wrong key or model name. Trying again will not help."""


class OutageError(ProviderError):
    """No language model could be reached, after the retries and the fallbacks. A later try may work."""


class LocalOnlyError(ProviderError):
    """A request holds local-only text, and every model is remote. Nothing was sent."""


class WindowError(ProviderError):
    """A prompt does not fit. `window` is the size, in estimated tokens, that a server showed it can take."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class RunError(WellreadError):
    """A run does not exist, or is not in a state that allows what was asked."""


class NotFoundError(WellreadError):
    """There is no such thing, or it is someone else's."""


class BudgetError(WellreadError):
    """A monthly budget is spent, so no model was called."""


class IndexOutageError(StoreError):
    """The index's server fails. The record is unharmed, and the index catches up later."""


def missing_extra(extra: str, feature: str) -> UsageError:
    """The error for a feature whose optional packages are not installed."""
    # The command names a folder, because the name "wellread" on PyPI is not ours.
    return UsageError(
        f"{feature} needs the {extra} extra, which is not installed. "
        f'In the folder with Wellread\'s source, run: pip install ".[{extra}]"'
    )


@cache  # once, though such a file is read again and again
def warn_once(file: str, warning: str) -> None:
    log.warning("Warning: %s: %s", file, warning)
