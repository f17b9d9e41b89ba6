"""Quotations and code, which must stand in a source as they are written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from wellread.assistant.checking.evidence import EvidencePassage, Statement
from wellread.assistant.checking.markers import CODE, QUOTATION
from wellread.ingest.blocks import labelled_cells
from wellread.retrieval.analyzer import surface

_VERBATIM = regex.compile(rf"(?P<code>{CODE})|{QUOTATION}|(?<!\w)(?:‘[^‘’]{{12,400}}’|'[^'\n]{{12,400}}')(?!\w)")
_OMISSION = regex.compile(r"\[?(?:\. ?\. ?\.|…)\]?|\[[^\]\d]{1,30}\]")
_FENCE_LINE = regex.compile(r"(?m)^\s*(?:```|~~~).*$")


@dataclass(frozen=True)
class QuotedSpan:
    start: int
    end: int
    text: str
    is_code: bool

    @property
    def fragments(self) -> list[str]:
        if self.is_code:
            lines = (_squeezed(line).removesuffix("()") for line in self.text.split("\n"))
            return [part for line in lines for part in line.split("...") if part]
        return [words for words in map(surface, _OMISSION.split(self.text)) if words.strip()]

    def is_in(self, text: str) -> bool:
        held, at = _squeezed(text) if self.is_code else surface(text), 0
        for fragment in self.fragments:
            if (at := held.find(fragment, at)) < 0:
                return False
            at += len(fragment) - 1
        return True

    def statements(self, passage: EvidencePassage) -> list[Statement]:
        """The shortest run of the passage's statements that holds it."""
        source, run = passage.source, passage.statements
        if source.kind == "table":  # a row may be quoted with the names of its columns
            header = source.text.partition("\n")[0]
            if rows := [row for row in run if self.is_in(labelled_cells(header, row.text))]:
                return rows[:1]
        if not self.is_in(source.text):
            return []
        while len(run) > 1 and self.is_in(source.text[run[0].start : run[-2].end]):
            run = run[:-1]
        while len(run) > 1 and self.is_in(source.text[run[1].start : run[-1].end]):
            run = run[1:]
        return run


def quotations_in(text: str) -> Iterator[QuotedSpan]:
    for found in _VERBATIM.finditer(text):
        inner = _FENCE_LINE.sub("", found[0]) if "\n" in found[0] and found["code"] else found[0]
        quotation = QuotedSpan(*found.span(), inner.strip("`") if found["code"] else inner[1:-1], bool(found["code"]))
        if quotation.fragments:
            yield quotation


def located(quotation: QuotedSpan, passages: Sequence[EvidencePassage]) -> list[Statement]:
    return next(filter(None, map(quotation.statements, passages)), [])


def _squeezed(code: str) -> str:
    return "".join(code.split()).replace("'", '"')
