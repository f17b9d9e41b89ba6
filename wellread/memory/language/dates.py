"""Memory reads periods as the search of documents does."""

from wellread.retrieval.periods import period_in

__all__ = ["period_in"]
