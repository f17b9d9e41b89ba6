"""Pages to blocks: the headings that each item stands under, and what goes on over a page's end."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from wellread.decoding import clean
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers.pdf import bidi, cells, headings
from wellread.ingest.readers.pdf.headings import Bookmark, Heading
from wellread.ingest.readers.pdf.hyphens import Speller
from wellread.ingest.readers.pdf.layout import text_of
from wellread.ingest.readers.pdf.nesting import Nesting
from wellread.ingest.readers.pdf.paragraphs import ends_in_a_hyphen, joined
from wellread.ingest.readers.pdf.shapes import Item, Paragraph, Style, Table, letters

_BY_TYPE, _OF_A_TABLE = 100, 1000  # levels, below those of all bookmarks
_LONGEST_CAPTION = 200
_ACCENTS = dict(zip("¨´ˆ˜ˇ˘˚", "\u0308\u0301\u0302\u0303\u030c\u0306\u030a", strict=True))
_LOOSE_ACCENT = re.compile("(?i)([¨´ˆ˚](?=[aeiouı])|˜(?=[ano])|ˇ(?=[cenrsz])|˘(?=[ag]))(.)")  # as old TeX prints them
_UNREADABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\uf8e5-\uf8fe]|(?<!\S)\ufffd(?!\S)")
_SENTENCE_START = re.compile(r"(?<=[a-z)][.!?])\s+(?=[A-Z])")


class LaidOut(NamedTuple):
    number: int
    turns: int
    items: list[Item]


def assemble(pages: Sequence[LaidOut], bookmarks: Mapping[int, list[Bookmark]], stated_title: str) -> Document:
    continued = set()
    for earlier, later in pairwise(pages):
        _join_split_word(earlier.items, later.items)
        last, first = _content(earlier.items)[-1:], _content(later.items)[:1]
        for one, other in zip(last, first, strict=False):
            if isinstance(one, Table) and isinstance(other, Table) and cells.carry_header(one, other):
                continued.add(id(other))
    items = [item for page in pages for item in page.items]
    body = headings.body_style(items)
    marked = [list(_marked(page, bookmarks.get(page.number, []), body)) for page in pages]
    placed = ((n, e.rank) for n, page in enumerate(marked, 1) for e in page if isinstance(e, Heading) and e.rank)
    writer = _Writer(Speller(map(text_of, items)), Nesting(placed, body.size if body else 0), continued)
    for page, entries in zip(pages, marked, strict=True):
        writer.add_page(page.number, entries)
    title = _stated(stated_title, pages) or _largest(marked[0] if marked else [], body)
    return Document(writer.outline.blocks, title and writer.tidy(title))


def _content(items: list[Item]) -> list[Item]:
    return [item for item in items if isinstance(item, Table) or not item.is_furniture]


def _join_split_word(earlier: list[Item], later: list[Item]) -> None:
    """It is whole on the page where it begins."""
    ends = [item for item in earlier[-4:] if isinstance(item, Paragraph) and ends_in_a_hyphen(item.text)]
    starts = [item for item in _content(later)[:3] if isinstance(item, Paragraph) and item.text[:1].islower()]
    if ends and starts:
        word, *rest = starts[0].text.split(maxsplit=1)
        ends[-1].text, starts[0].text = joined((ends[-1].text, word)), "".join(rest)


def _marked(page: LaidOut, bookmarks: list[Bookmark], body: Style | None) -> Iterator[Item | Heading]:
    entries = headings.with_bookmarks(page.items, bookmarks, page.turns)
    ranks = [headings.rank_of(entry, body) if isinstance(entry, Paragraph) else None for entry in entries]
    start = 0
    for end in range(len(entries) + 1):
        if end == len(entries) or not ranks[end]:
            if end - start > 4:  # so many in a row are a list, or the labels of a drawing
                greatest = max(filter(None, ranks[start:end]))
                is_alone = ranks[start:end].count(greatest) == 1
                ranks[start : end - 1] = [r if r == greatest and is_alone else None for r in ranks[start : end - 1]]
            start = end + 1
    for entry, rank in zip(entries, ranks, strict=True):
        yield Heading(entry.text, rank=rank) if rank and isinstance(entry, Paragraph) else entry


def _stated(title: str, pages: Sequence[LaidOut]) -> str | None:
    """The stated title, if the first pages print it: many files carry a template's or a file's name there."""
    opening = "".join(letters(text_of(item)) for page in pages[:3] for item in page.items)
    return title if letters(title) and letters(title) in opening else None


def _largest(first_page: Sequence[Item | Heading], body: Style | None) -> str | None:
    sized = sorted((e.rank.size, e.text) for e in first_page if isinstance(e, Heading) and e.rank)
    if not sized or not body or sized[-1][0] < 1.25 * body.size or (len(sized) > 1 and sized[-2][0] == sized[-1][0]):
        return None
    return None if re.match(r"[\d.]{1,3} ", sized[-1][1]) else " ".join(sized[-1][1].split())


class _Writer:
    def __init__(self, speller: Speller, nesting: Nesting, continued: set[int]) -> None:
        self.outline = Outline()
        self._speller, self._nesting, self._continued = speller, nesting, continued
        self._caption = ""  # of the last table

    def tidy(self, text: str) -> str:
        text = _LOOSE_ACCENT.sub(lambda pair: pair[2].replace("ı", "i") + _ACCENTS[pair[1]], text)
        return clean(_UNREADABLE.sub("", bidi.unshaped(self._speller.mended(text))))

    def add_page(self, page: int, entries: list[Item | Heading]) -> None:
        captions = _take_captions(entries)
        previous = None
        for entry in entries:
            if isinstance(entry, Heading):
                self._add_heading(page, entry, previous)
            elif isinstance(entry, Table):
                self._add_table(page, entry, captions.get(id(entry), ""))
            else:
                self.outline.add("text", self.tidy(entry.text), page=page)
            previous = previous if isinstance(entry, Paragraph) and entry.is_furniture else entry

    def _add_heading(self, page: int, heading: Heading, previous: Item | Heading | None) -> None:
        level = heading.level
        if heading.rank:
            follows = previous.rank if isinstance(previous, Heading) else None
            depth = self._nesting.depth_of(heading.text, heading.rank, page, opens_page=not previous, follows=follows)
            level = _BY_TYPE + depth
        else:
            self._nesting.close_all()
        self.outline.heading(level, self.tidy(heading.text), page=page)

    def _add_table(self, page: int, table: Table, caption: str) -> None:
        self._caption = self._caption if id(table) in self._continued else caption
        self.outline.heading(_OF_A_TABLE, self.tidy(self._caption), page=page)
        rows = [table.header or [""] * len(table.columns), *table.rows]
        self.outline.table([[self.tidy(cell) for cell in row] for row in rows], page=page)
        self.outline.close_headings(_OF_A_TABLE)


def _take_captions(entries: list[Item | Heading]) -> dict[int, str]:
    """The words that introduce each table, by its id. They become its heading, so that each of its chunks has them."""
    captions = {}
    for index, table in enumerate(entries):
        if not isinstance(table, Table):
            continue
        before = entries[max(index - 2, 0) : index]
        if before and isinstance(note := before[-1], Paragraph) and table.header and headings.is_note(note.text):
            table.header[0], note.text = f"{note.text} {table.header[0]}".strip(), ""
            before.pop()
        if before and isinstance(lead := before[-1], Paragraph) and (caption := _caption(lead)):
            captions[id(table)] = caption
            lead.text = "" if caption == lead.text else lead.text
        elif isinstance(below := next(iter(entries[index + 1 : index + 2]), None), Paragraph):
            is_of_the_next = any(isinstance(entry, Table) for entry in entries[index + 2 : index + 3])
            captions[id(table)] = _caption(below) if headings.CAPTION.match(below.text) and not is_of_the_next else ""
    return captions


def _caption(paragraph: Paragraph) -> str:
    text = paragraph.text
    if paragraph.is_furniture or not paragraph.style or not letters(text):
        return ""
    sentences = _SENTENCE_START.split(text)
    if headings.CAPTION.match(text):
        caption = text if len(text) <= _LONGEST_CAPTION else sentences[0]
    else:
        is_label = paragraph.lines == 1 and len(text) < 70 and text[-1] != "."
        caption = sentences[-1] if text[-1] == ":" else text if is_label else ""
    return caption if len(caption) <= _LONGEST_CAPTION else ""
