"""The sources, parted into the statements that can back a claim: sentences, table rows and blocks of code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import regex

from wellread import splitting
from wellread.assistant.checking.lexicon import grammar, measures
from wellread.assistant.checking.verdicts import SentenceSource
from wellread.assistant.checking.words import (
    STAND_INS,
    ContentWord,
    content,
    keys_in,
    keys_of,
    language_of,
    parts_of,
    read,
)
from wellread.ingest.blocks import TABLE_HEADER_LINES, table_cells
from wellread.retrieval.analyzer import fold, surface
from wellread.splitting import sentence_spans, trimmed

LIST_MARK = regex.compile(r"\s*+(?:(?:[-*+•◦▪>]|#{1,6}|\d{1,3}[.)])\s++)++")
_CODE_BLOCK = regex.compile(r"(?s)\S.*?(?=\n\s*\n\S|\Z)")
_SCALE_NOTE = regex.compile(r"(?i)(?:\bin |\(|[$€£] ?)(thousand|million|billion|mln|tys)s?\b")
_UNIT_NAME = regex.compile(r"°?\p{L}{2,}|°[cf]|[%$€£]|(?<=\()\p{L}(?=\))")
_ABSENT = frozenset({"no", "none", "false", "nie", "nein", "✗"})
SUBJECT_WORDS = 3


@dataclass(eq=False)
class Statement:
    passage: "EvidencePassage"
    start: int
    end: int
    words: list[ContentWord]
    leans_on: "Statement | None" = None  # the sentence that its pronoun points to, or the lead-in of its list
    cells: list[list[ContentWord]] = field(default_factory=list)  # of a row; each starts with its column's name

    @property
    def text(self) -> str:
        return self.passage.source.text[self.start : self.end]

    @cached_property
    def keys(self) -> set[str]:
        return keys_of(self.words)

    @cached_property
    def figures(self) -> list[ContentWord]:
        return [word for word in self.words if word.figure]

    @cached_property
    def setting(self) -> list[ContentWord]:
        """What it takes for granted: its headings, and the sentences that it refers back to."""
        found, earlier = list(self.passage.context), self.leans_on
        for _ in range(3):
            if earlier:
                found, earlier = found + content(earlier.words), earlier.leans_on
        return found

    @cached_property
    def setting_keys(self) -> set[str]:
        return keys_of(self.setting)

    @cached_property
    def subject(self) -> list[ContentWord]:
        return subject_of(self.words)

    def has(self, word: ContentWord) -> bool:
        if not word.figure:
            return not word.keys.isdisjoint(self.keys)
        is_one = word.figure.values == (1,) and any(each.plain == word.figure.unit for each in self.words)  # "an hour"
        return is_one or any(map(word.matches, self.figures))

    def implies(self, word: ContentWord) -> bool:
        return any(map(word.matches, self.setting)) if word.figure else not word.keys.isdisjoint(self.setting_keys)


class EvidencePassage:
    """Read only when a sentence comes near it, since a whole file may be hundreds of passages."""

    def __init__(self, source: SentenceSource) -> None:
        self.source = source

    @cached_property
    def keys(self) -> set[str]:
        return keys_in(f"{self.source.context}\n{self.source.text}")

    @cached_property
    def surface(self) -> str:
        return surface(self.source.text)

    @cached_property
    def language(self) -> str:
        return "en" if self.source.kind == "code" else language_of(self.source.text)

    @cached_property
    def context(self) -> list[ContentWord]:
        return content(read(self.source.context, self.language))

    @cached_property
    def statements(self) -> list[Statement]:
        found = list({"table": self._rows, "code": self._blocks}.get(self.source.kind, self._sentences)())
        names = {word.plain for statement in found for word in statement.words if word.is_name}
        for word in (word for statement in found for word in statement.words[:1]):
            word.is_name = word.plain in names  # its capital alone says nothing
        note = _SCALE_NOTE.search(f"{self.source.context}\n{self.source.text}")
        for word in (word for statement in found for word in statement.figures):
            if (figure := word.figure) and figure.is_quantity and figure.unit != "percent":
                if note:  # a report "in millions"
                    scaled = (value * measures.SCALES[note[1].lower()] for value in figure.values)
                    word.figure = replace(figure, values=(*figure.values, *scaled))
                elif not figure.unit and self.source.kind == "code" and 0 < figure.values[0] < 1:
                    word.figure = replace(figure, values=(*figure.values, 100 * figure.values[0]))
        return found

    def has(self, word: ContentWord) -> bool:
        if word.figure:
            return any(statement.has(word) or statement.implies(word) for statement in self.statements)
        return not word.keys.isdisjoint(self.keys)

    def _sentences(self) -> Iterator[Statement]:
        previous = lead_in = None
        for start, end in sentence_spans(self.source.text):
            text = self.source.text[start:end]
            mark = LIST_MARK.match(text)
            words = read(text[mark.end() if mark else 0 :], self.language)
            lead_in = previous if previous and previous.text.endswith((":", "：")) else lead_in if mark else None
            previous = Statement(self, start, end, words, lead_in or (previous if refers_back(words) else None))
            yield previous

    def _blocks(self) -> Iterator[Statement]:
        for block in _CODE_BLOCK.finditer(self.source.text):
            words = read(block[0].replace("\n", ";").replace("_", " "), self.language)
            for word in words:
                word.is_denied = word.is_name = False
            yield Statement(self, *block.span(), words)

    def _rows(self) -> Iterator[Statement]:
        text = self.source.text
        names = table_cells(text.partition("\n")[0])
        for span in splitting.lines(text)[TABLE_HEADER_LINES:]:
            start, end = trimmed(text, *span)
            values = table_cells(text[start:end])
            cells = [self._cell(*pair) for pair in zip([*names, *[""] * len(values)], values, strict=False)]
            for column, cell in enumerate(cells):
                for word in cell:
                    word.part = column
            yield Statement(self, start, end, [word for cell in cells for word in cell], cells=cells)

    def _cell(self, name: str, value: str) -> list[ContentWord]:
        heading, words = read(name, self.language), read(value, self.language)
        unit = next(filter(None, map(measures.UNITS.get, _UNIT_NAME.findall(fold(name)))), "")
        for word in heading:
            word.is_denied, word.is_name, word.follows = fold(value) in _ABSENT and word is heading[0], False, "heading"
        for word in words:
            if word.figure and not word.figure.unit and not (word.figure.is_year and unit == "year"):
                word.figure = replace(word.figure, unit=unit, is_year=word.figure.is_year and not unit)
        return heading + words


def subject_of(words: Sequence[ContentWord]) -> list[ContentWord]:
    """The first run of content words, past an opening phrase such as "In 2019,"."""
    if words and words[0].plain in grammar.PREPOSITIONS:
        words = [word for word in words if word.part != words[0].part] or words
    run: list[ContentWord] = []
    for word in words:
        if word.is_content and not word.figure and word.follows != "heading":
            run.append(word)
        elif (run and word.plain not in grammar.JOINERS) or word.plain in grammar.AUXILIARIES:
            break
    return run[:SUBJECT_WORDS]


def refers_back(words: Sequence[ContentWord]) -> bool:
    opening = [
        word
        for part in parts_of(words)[: 1 + (bool(words) and words[0].plain in grammar.PREPOSITIONS)]
        for word in part
    ]
    has_pronoun = any(word.plain in grammar.PRONOUNS and (word.plain != "that" or not word.follows) for word in opening)
    return has_pronoun or any(word.stems & STAND_INS for word in subject_of(words)[:1])
