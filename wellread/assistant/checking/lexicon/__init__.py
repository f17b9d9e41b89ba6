"""The word lists and phrasings that the checker's rules read. No logic lives here."""

import regex

from wellread.retrieval.analyzer import fold


def words(listed: str) -> frozenset[str]:
    return frozenset(fold(listed).split())


def entries(listed: str) -> list[str]:
    """Entries are parted by semicolons or line breaks."""
    return [entry.strip() for entry in regex.split(r"[;\n]", listed) if entry.strip()]


def either(listed: str) -> str:
    return f"(?:{'|'.join(entries(listed))})"
