"""Delimited text to records. The csv module lets one stray quote swallow the lines after it without a word."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_QUOTED = re.compile(r' *+"((?:[^"]++|"")*+)"')


class Record(NamedTuple):
    first: int
    last: int
    fields: list[str]
    written: str
    has_stray_quote: bool = False


def records(text: str, delimiter: str, width: int = 0, line: int = 1) -> Iterator[Record]:
    """Empty lines give none. `width`, the usual number of fields, tells a stray quote from a quoted line break."""
    at = 0
    while at < len(text):
        end = _line_end(text, at)
        written = text[at:end]
        if '"' in written and not written.startswith("# "):
            fields, end, has_stray_quote = _fields(text, at, delimiter, width)
            written = text[at:end]
            yield Record(line, line := line + written.count("\n"), fields, written, has_stray_quote)
        elif written.strip():
            yield Record(line, line, written.split(delimiter), written)
        at, line = end + 1, line + 1


def _line_end(text: str, at: int) -> int:
    return end if (end := text.find("\n", at)) >= 0 else len(text)


@cache
def _patterns(delimiter: str) -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """A field's end; a plain field; and a quoted one whose inner quotes have a backslash or nothing to mark them."""
    mark = re.escape(delimiter)
    edge = rf"(?:(?!{mark}) )*+(?={mark}|\n|\Z)"
    loose = rf' *+"((?:\\"|(?!{mark}")[^\n])*?)"{edge}'
    return re.compile(edge), re.compile(rf"[^{mark}\n]*"), re.compile(loose)


def _fields(text: str, at: int, delimiter: str, width: int) -> tuple[list[str], int, bool]:
    edge, plain, loose = _patterns(delimiter)
    fields, has_stray_quote = list[str](), False
    while True:
        quoted = None if text.startswith(delimiter, at) else _QUOTED.match(text, at)
        closed = quoted and edge.match(text, quoted.end())
        if quoted and closed and not _swallows_rows(text, quoted, delimiter, width, len(fields)):
            value, at = quoted[1].replace('""', '"'), closed.end()
        elif quoted and not has_stray_quote and not closed and (mended := loose.match(text, at)):
            value, at = mended[1].replace('\\"', '"'), mended.end()
        else:
            bare = plain.match(text, at)
            assert bare
            value, at = bare[0], bare.end()
            has_stray_quote |= value.lstrip().startswith('"') and value.count('"') % 2 == 1
        fields.append(value)
        if not text.startswith(delimiter, at):
            return fields, at, has_stray_quote
        at += 1


def _swallows_rows(text: str, quoted: re.Match[str], delimiter: str, width: int, before: int) -> bool:
    """Whether each line between the quotes would be a whole record without them."""
    if width < 2 or "\n" not in quoted[1]:
        return False
    first, *others = text[quoted.start() : _line_end(text, quoted.end())].split("\n")
    counts = [before + first.count(delimiter), *(line.count(delimiter) for line in others if line)]
    # In an address, a comma is followed by a space.
    return all(count == width - 1 for count in counts) and f"{delimiter} " not in quoted[1]
