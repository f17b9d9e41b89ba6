"""reStructuredText. Blocks keep the file's own text, and no directive is run.

Docutils would drop the content of Sphinx's directives, and tells the lines of few things.
"""

import re
import unicodedata
from collections.abc import Sequence

from wellread.decoding import decode
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers import rst_tables
from wellread.ingest.readers.source import Source

_ADORNMENT = re.compile(r"([!-/:-@\[-`{-~])\1+")
_DIRECTIVE = re.compile(r" *\.\. +([\w:.+-]+?) ?::(?: +(.*))?")
_OPTION = re.compile(r" +:[\w-]+:( .*)?")
_LABEL = re.compile(r" *\.\. +_[^:]+:")
_INLINE = re.compile(r"``(.+?)``|(?::[\w:.-]{1,40}:)?`~?([^`<]+?)(?: <[^<>`]*>)?`_{0,2}|\*\*?(\w[^*]*)\*\*?")
_CODE = {"code", "code-block", "sourcecode", "doctest", "testcode", "ipython", "parsed-literal", "math"}


def read(source: Source) -> Document:
    text, warnings = decode(source.data)
    reader, at = _Reader([line.rstrip() for line in text.split("\n")]), 0
    while at < len(reader.lines):
        at = reader.take(at) if reader.lines[at] else at + 1
    return Document(reader.outline.blocks, reader.outline.title, warnings=warnings)


class _Reader:
    """Each method that takes something starts at a line, and gives the line after it."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines, self.outline = lines, Outline()
        self._levels: dict[tuple[str, bool], int] = {}

    def take(self, at: int) -> int:
        return self._section(at) or self._table(at) or self._directive(at) or self._paragraph(at)

    def _section(self, at: int) -> int | None:
        first, second, third = [*self.lines[at : at + 3], "", ""][:3]
        has_overline = bool(_ADORNMENT.fullmatch(first) and second and third[:2] == first[:2])
        title, rule = (second, third) if has_overline else (first, second)
        if not _ADORNMENT.fullmatch(rule) or _ADORNMENT.fullmatch(title) or first[0].isspace():
            return None
        if len(rule) < min(4, sum(not unicodedata.combining(letter) for letter in title.strip())):
            return None
        level = self._levels.setdefault((rule[0], has_overline), len(self._levels) + 1)
        plain = _INLINE.sub(lambda found: found[1] or found[2] or found[3], title) if len(title) < 500 else title
        self.outline.heading(level, plain, line=at + 1 + has_overline)
        return at + 2 + has_overline

    def _table(self, at: int) -> int | None:
        if not (table := rst_tables.drawn(self.lines, at)):
            return None
        self.outline.table(table.rows, lines=table.lines)
        return table.end

    def _directive(self, at: int) -> int | None:
        if _LABEL.fullmatch(self.lines[at]):
            return at + 1
        directive = _DIRECTIVE.fullmatch(self.lines[at])
        if not directive or (directive[1] not in _CODE and directive[1] not in ("list-table", "csv-table")):
            return None  # its content is read as any other text
        end, body = self._indented_end(at + 1, _indent(self.lines[at])), at + 1
        if directive[1] in _CODE:
            self.outline.add("code", "\n".join(self.lines[at:end]), line=at + 1)
            return end
        while body < end and _OPTION.fullmatch(self.lines[body]):
            body += 1
        parse = rst_tables.listed if directive[1] == "list-table" else rst_tables.separated
        if not (table := parse(self.lines, at, body, end)):
            return None
        self.outline.add("text", directive[2] or "", line=at + 1)
        self.outline.table(table.rows, lines=table.lines)
        return end

    def _paragraph(self, at: int) -> int:
        end = at + 1
        while end < len(self.lines) and self.lines[end] and not _DIRECTIVE.fullmatch(self.lines[end]):
            end += 1
        text, last = "\n".join(self.lines[at:end]), self.lines[end - 1]
        if not _ADORNMENT.fullmatch(text.strip()):
            self.outline.add("code" if text.lstrip().startswith(">>>") else "text", text, line=at + 1)
        if not last.endswith("::") or _DIRECTIVE.fullmatch(last):
            return end
        marker = re.match(r" *(?:(?:[-*+]|[\d#]+\.) +)?", last)
        stop = self._indented_end(end, marker.end() if marker else 0)
        start = next((number for number in range(end, stop) if self.lines[number]), stop)
        self.outline.add("code", "\n".join(self.lines[start:stop]), line=start + 1)
        return stop

    def _indented_end(self, at: int, margin: int) -> int:
        while at < len(self.lines) and (not self.lines[at] or _indent(self.lines[at]) > margin):
            at += 1
        return at


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs())
