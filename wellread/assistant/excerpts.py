"""The parts of a passage that can be quoted on their own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from wellread import splitting
from wellread.ingest.blocks import TABLE_HEADER_LINES, labelled_cells
from wellread.splitting import Span, sentence_spans, trimmed
from wellread.store.chunks import Chunk

_FENCE = re.compile(r"(?ms)^ *(```|~~~).*?(?:^ *\1[`~]* *$|\Z)")
_LIST_MARK = re.compile(r"(?:[-*+•◦▪>] +)+")
_ITEM = re.compile(r"(?:[-*+•◦▪]|\d{1,3}[.)]) ")
_WHOLE_ITEM = rf"{_ITEM.pattern}.*+(?:\n++[ \t]++\S.*+)*+"  # with its indented lines
_LIST = re.compile(rf"(?m)^{_WHOLE_ITEM}(?:\n\n?{_WHOLE_ITEM})+")
LONGEST_LIST = 500  # characters; a longer list is quoted only by its items


@dataclass(frozen=True)
class Excerpt:
    start: int
    end: int
    wording: str  # as an answer shows it

    def holds(self, other: "Excerpt") -> bool:
        return self.start <= other.start and other.end <= self.end


def excerpts_of(chunk: Chunk) -> list[Excerpt]:
    """Sentences and short lists of prose, rows of a table, or a piece of code whole."""
    text = chunk.text
    if chunk.kind == "code":
        return [Excerpt(0, len(text), text)]
    if chunk.kind == "table":
        header = text.partition("\n")[0]
        rows = [trimmed(text, *span) for span in splitting.lines(text)[TABLE_HEADER_LINES:]]
        return [Excerpt(start, end, labelled_cells(header, text[start:end])) for start, end in rows]
    lists = [found.span() for found in _LIST.finditer(text) if len(found[0]) <= LONGEST_LIST]
    return [excerpt for span in [*_with_what_they_introduce(text), *lists] if (excerpt := _excerpt(text, *span))]


def joined(chunk: Chunk, first: Excerpt, last: Excerpt) -> Excerpt:
    return _excerpt(chunk.text, first.start, max(first.end, last.end)) or first


def lines_of(text: str, lines: Span | None, start: int, end: int) -> Span | None:
    """The lines of a part of a passage, counted from the end: a table's repeated header is above its first line."""
    return (lines[1] - text.count("\n", start), lines[1] - text.count("\n", end)) if lines else None


def _spans(text: str) -> Iterator[Span]:
    done = 0
    for fence in [*_FENCE.finditer(text), None]:
        prose_end = fence.start() if fence else len(text)
        yield from ((done + start, done + end) for start, end in sentence_spans(text[done:prose_end]))
        if fence:
            yield trimmed(text, *fence.span())
            done = fence.end()


def _with_what_they_introduce(text: str) -> Iterator[Span]:
    """A sentence that ends in a colon says nothing without what follows it."""
    spans = list(_spans(text))
    for index, (start, end) in enumerate(spans):
        if text[end - 1] in ":：":
            for taken, (next_start, next_end) in enumerate(spans[index + 1 :]):
                continues = _ITEM.match(text, next_start) or "\n" not in text[end:next_start]
                if taken and not (continues and next_end - start <= LONGEST_LIST):
                    break
                end = next_end
        yield start, end


def _excerpt(text: str, start: int, end: int) -> Excerpt | None:
    lines = text[start:end].split("\n")
    if _FENCE.search(text[start:end]) or any(_ITEM.match(line.lstrip()) for line in lines[1:]):
        return Excerpt(start, end, text[start:end].replace("\n\n- ", "\n- "))
    if mark := _LIST_MARK.match(text, start, end):
        start = mark.end()
    return Excerpt(start, end, " ".join(text[start:end].split())) if any(map(str.isalnum, text[start:end])) else None
