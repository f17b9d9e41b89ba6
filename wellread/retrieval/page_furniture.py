"""Passages that only point to others: contents pages, running headers and footers, and bare headings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from wellread.retrieval.context import trail
from wellread.store.chunks import StoredChunk

LONGEST_MARGIN = 120  # characters
FEWEST_ENTRIES = 3  # of a table of contents
FEWEST_PLAIN_ENTRIES = 6  # with no dots before their numbers, since a short price list looks the same

_ENTRY = re.compile(r"(?P<words>.*[^\d\s|.,$€£(-])(?P<dots>[ .·…_]{4,})?[\s|]*+(?<=[\s|.·…_])(?P<page>\d{1,3})")
_AFTER_DOTS = re.compile(r"((?:[.·…] ?){4}\s?\d{1,3}) ")
_NUMBER = re.compile(r"\d{1,9}")
_WORD = re.compile(r"\w+")
_LETTER = re.compile(r"[^\W\d]")


def furniture_among(candidates: Iterable[StoredChunk]) -> set[int]:
    by_document = defaultdict(list)
    for each in candidates:
        by_document[each.document.id].append(each)
    return {id_ for own in by_document.values() if len(own) > 1 for id_ in _of_a_document(own)}


def _of_a_document(own: list[StoredChunk]) -> Iterator[int]:
    titles = {part for each in own for part in trail(each.document.title, each.chunk.heading)}
    headings, margins = set(map(_words, titles)) - {""}, defaultdict[object, dict[int, int]](dict)
    starts = (each.chunk.text.partition("\n")[0] for each in own if each.chunk.kind == "text")
    targets = headings | {_words(each) for each in starts if len(each) <= LONGEST_MARGIN}  # some are in plain type
    for stored in (each for each in own if each.chunk.kind != "code"):
        text, page = stored.chunk.text, stored.chunk.page
        if (len(text) <= LONGEST_MARGIN and _words(text) in headings) or _is_contents(text, page, targets):
            yield stored.id
        elif len(text) <= LONGEST_MARGIN and page:
            numbers = [int(each) for each in _NUMBER.findall(text)]
            for at in (None, *range(len(numbers))):  # one number may count the pages
                counted = tuple((n - page if place == at else n) for place, n in enumerate(numbers))
                margins[_NUMBER.sub("", text), at, counted][stored.id] = page
    yield from (id_ for pages in margins.values() if len(set(pages.values())) > 1 for id_ in pages)


def _is_contents(text: str, page: int | None, headings: set[str]) -> bool:
    """Its lines end in rising numbers, or are the document's headings."""
    text = _AFTER_DOTS.sub("\\1\n", text) if any(dots in text for dots in ("....", ". . .", "…", "··")) else text
    lines = [line.strip("| ") for line in text.split("\n") if _LETTER.search(line)]
    if len(lines) < FEWEST_ENTRIES:
        return False
    numbered = (line for line in lines if len(line) <= 2 * LONGEST_MARGIN and line[-1].isdigit())
    entries = list(filter(None, map(_ENTRY.fullmatch, numbered)))
    pages = [int(each["page"]) for each in entries]
    if len(entries) >= max(FEWEST_ENTRIES, 0.6 * len(lines)) and all(a <= b for a, b in pairwise(pages)):
        has_dots = sum(bool(each["dots"]) for each in entries) >= FEWEST_ENTRIES
        if pages[0] < pages[-1] and (has_dots or (page and len(entries) >= FEWEST_PLAIN_ENTRIES)):
            return True
        lines = [each["words"] for each in entries]
    listed = sum(_words(line) in headings for line in lines if len(line) <= LONGEST_MARGIN)
    return listed >= max(FEWEST_ENTRIES, len(lines) / 2)


def _words(line: str) -> str:
    """Without the number before a heading."""
    return " ".join(_WORD.findall(line.lower())).lstrip("0123456789 ")
