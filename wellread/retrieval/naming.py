"""Queries that name a long file, as "Acme's revenue in 2023" names acme_2023_report.pdf.

Those words choose the file. Within it they only favour the passages that repeat them, so it is searched without them.
"""

from collections import Counter
from collections.abc import Iterable

from wellread.retrieval import analyzer
from wellread.retrieval.context import name_of
from wellread.retrieval.stopwords import STOP_WORDS
from wellread.store.chunks import StoredChunk

FEWEST_CANDIDATES = 8  # a file with fewer is short, or the name fits by chance
LEAST_OF_A_NAME = 0.5  # the share of its words that the query must have


def named_files(text: str, terms: Iterable[str], candidates: Iterable[StoredChunk]) -> tuple[set[int], str] | None:
    """The documents whose names fit best, and the rest of the query."""
    stored, asked = list(candidates), set(terms)
    counts, paths = (
        Counter(each.document.id for each in stored),
        {each.document.id: each.document.path for each in stored},
    )
    fitting = {
        id_: words
        for id_, path in paths.items()
        if counts[id_] >= FEWEST_CANDIDATES and (words := _shared(path, asked))
    }
    best = max(map(len, fitting.values()), default=0)
    named = {id_ for id_, words in fitting.items() if len(words) == best}
    used = {term for id_ in named for word in fitting[id_] for term in word}
    rest = " ".join(word for word in text.split() if used.isdisjoint(analyzer.terms(word)))
    return (named, rest) if named and any(map(_is_telling, rest.split())) else None


def _shared(path: str, asked: set[str]) -> list[set[str]]:
    """The terms of each word of its name that the query has."""
    words = [set(analyzer.terms(word)) for word in name_of(path).replace("-", " ").split() if _is_telling(word)]
    shared = [word for word in words if word & asked]
    return shared if len(shared) >= LEAST_OF_A_NAME * len(words) else []


def _is_telling(word: str) -> bool:
    return any(each not in STOP_WORDS for each in analyzer.surface(word).split())
