"""What stands before a chunk's text when it is indexed or scored."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from wellread.decoding import clean
from wellread.paths import TEXT_PREFIX
from wellread.retrieval import analyzer
from wellread.store.chunks import StoredChunk

_SERIAL_NUMBER = re.compile(r"\d+|[\da-f ]{16,}")


@lru_cache(maxsize=2048)
def name_of(path: str) -> str:
    """A file's name as words. It is never embedded, so renaming a file embeds nothing."""
    return clean(os.path.splitext(os.path.basename(path.removeprefix(TEXT_PREFIX)))[0]).replace("_", " ")


def trail(title: str | None, heading: Sequence[str]) -> list[str]:
    """The title and the headings, outermost first, each once."""
    return list(dict.fromkeys(part for part in (title, *heading) if part))


def with_context(parts: Sequence[str], text: str) -> str:
    return f"{' > '.join(parts)}\n{text}" if parts else text


def share_of_heading(stored: StoredChunk, terms: set[str]) -> float:
    """How many of the words of its innermost heading are among the terms."""
    heading = next((each for each in reversed(stored.chunk.heading) if each != stored.document.title), "")
    return len(terms & _stems(heading)) / len(_stems(heading)) if _stems(heading) else 0


@lru_cache(maxsize=2048)
def _stems(heading: str) -> frozenset[str]:
    return frozenset(filter(str.isalpha, analyzer.parse_query(heading).terms))


def page_term(page: int) -> str:
    """An index term that no word has."""
    return f"#{page}"


def source_of(stored: StoredChunk) -> str:
    """Its folders and its file's name."""
    return "/".join([*stored.folders, name_of(stored.document.path)])


def in_context(stored: StoredChunk, text: str) -> str:
    """What the reranker reads. Many a note says what it is about only in its file's name, or its folder's."""
    parts, source = trail(stored.document.title, stored.chunk.heading), source_of(stored)
    adds_nothing = _SERIAL_NUMBER.fullmatch(source) or analyzer.surface(source) in analyzer.surface(" ".join(parts))
    return with_context(parts if adds_nothing else [source, *parts], text)
