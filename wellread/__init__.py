"""Ask questions of your own documents and get answers with citations.

The names in `__all__` are the public API. They load on first use, which keeps start-up short.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Answer",
    "Citation",
    "Filter",
    "Hit",
    "IngestReport",
    "Library",
    "MassDeletionError",
    "Passage",
    "SearchResult",
    "UsageError",
    "WellreadError",
]

if TYPE_CHECKING:
    from wellread.errors import MassDeletionError, UsageError, WellreadError
    from wellread.library import Library
    from wellread.results import Answer, Citation, Hit, IngestReport, Passage, SearchResult
    from wellread.retrieval.filters import Filter
else:
    _MODULES = {"Library": "library", "Filter": "retrieval.filters"}

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'wellread' has no attribute {name!r}")
        module = "errors" if name.endswith("Error") else _MODULES.get(name, "results")
        return getattr(import_module(f"wellread.{module}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
