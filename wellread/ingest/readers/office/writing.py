"""Content to blocks."""

import binascii
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from wellread.decoding import clean
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers.containers import ZIP_FAILURES
from wellread.ingest.readers.office import tables
from wellread.ingest.readers.office.content import (
    NOTE_MARK,
    PAGE_NUMBER,
    Cell,
    Embedded,
    Item,
    Paragraph,
    Picture,
    Table,
    leaves,
    seen,
)
from wellread.ingest.readers.office.numbering import written
from wellread.ingest.readers.parts import add_part, summarised
from wellread.ingest.readers.source import Source

LONGEST_HEADING = 250  # characters; people give whole paragraphs a heading's style
_MOST_NESTED_CELLS = 12  # a larger table inside a cell follows the outer table
_BYTES_PER_PLACE = 16
_PICTURES = {b"\x89PNG": "png", b"\xff\xd8": "jpg", b"II*\0": "tif", b"MM\0*": "tif", b"GIF8": "gif", b"BM": "bmp"}
_PAGE_OF_PAGES = re.compile(
    rf"(?i)(\b(page|p[aá]gina|p[aá]g|seite|strona|strana|sida|side|slide|страница|стр|p|s)\.?:? ?)?"
    rf"{PAGE_NUMBER}( ?\S{{0,5}} ?{PAGE_NUMBER})?"
)
_NO_DESCRIPTION = re.compile(  # a file's name, or Office's own guess
    r"(?is).*(\.(png|jpe?g|gif|bmp|tiff?|[ew]mf|svg)\s*$|automatically generated|AI-generated content may)|https?://\S*$"
)


def flowing_document(source: Source, body: Sequence[Item], margins: Iterable[Item] = ()) -> Document:
    """A word processor's document. `margins` is the content of its headers and footers."""
    writer = Writer(source)
    body = _without_contents(body)
    writer.reads_scans = has_text(body)
    writer.write(body)
    if not writer.reads_scans and (pictures := pictures_of(body)):
        outcome = "read by OCR" if writer.recognise(pictures) else "and no text was read from them"
        writer.document.warnings.append(f"it holds only pictures, {outcome}")
    writer.close_headings()
    writer.write_margins(margins, " ".join(block.text for block in writer.document.blocks))
    return writer.finish()


def has_text(items: Iterable[Item]) -> bool:
    return any(
        (isinstance(item, Paragraph) and _tidy(item.text)) or (isinstance(item, Embedded) and item.data)
        for item in leaves(items)
    )


def pictures_of(items: Iterable[Item]) -> list[Picture]:
    return [item for item in leaves(items) if isinstance(item, Picture)]


def _without_contents(body: Sequence[Item]) -> list[Item]:
    """A table of contents matches every search for a heading, and answers none."""
    headings = {_words(item.text) for item in body if isinstance(item, Paragraph) and item.level is not None}

    def is_entry(item: Item) -> bool:
        if not isinstance(item, Paragraph) or item.level is not None or item.notes:
            return False
        name, tab, page = item.text.rpartition("\t")
        return bool(tab) and page.strip().isdecimal() and _words(name) in headings

    entries = [False, *map(is_entry, body), False]
    return [item for at, item in enumerate(body, 1) if not (entries[at] and (entries[at - 1] or entries[at + 1]))]


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _tidy(text: str) -> str:
    lines = (" ".join(line.split()) for line in clean(text).replace(PAGE_NUMBER, "").split("\n"))
    return "\n".join(filter(None, lines))


class Writer:
    def __init__(self, source: Source) -> None:
        self._source, self._outline = source, Outline()
        self.document = Document(self._outline.blocks)
        self.page: int | None = None
        self.reads_scans = True  # among text; where there is none, `recognise` reads every picture
        self._seen_pictures: set[str | bytes] = set()
        self._first_heading: str | None = None
        self._above: tuple[str, ...] = ()
        self._notes: Counter[bool] = Counter()
        self._said_once: set[str] = set()
        self._unread_objects = self._pictures = 0

    def write(self, items: Iterable[Item]) -> None:
        for item in items:
            following: list[Item] = []
            if isinstance(item, Table):
                self._table(item, following)
            elif isinstance(item, Picture) and not item.description:
                self._scan(item)
            elif isinstance(item, Embedded) and item.data:
                self._part(item.name, item.data)
            elif isinstance(item, Paragraph) and item.level is not None and len(item.text) <= LONGEST_HEADING:
                self._text(item, following)
                self._heading(item.level, _tidy(item.text.replace(NOTE_MARK, "")))
            else:
                self._outline.add("text", self._text(item, following), page=self.page)
            if following:
                self.write(following)
            self._source.progress()

    def close_headings(self) -> None:
        self._outline.close_headings()
        self._above = ()

    def write_margins(self, items: Iterable[Item], body: str) -> None:
        """Each line of a header or footer once, without page numbers, unless the body says it too."""
        for item in leaves(items):
            text = _PAGE_OF_PAGES.sub("\t", item.text.replace(NOTE_MARK, "")) if isinstance(item, Paragraph) else ""
            for line in re.split("[\t\n]", text):
                line = _tidy(line).strip(" -–—|/·•")
                if _words(line) and not line.isdecimal() and line not in self._said_once and line not in body:
                    self._outline.add("text", line, page=self.page)
                self._said_once.add(line)

    def recognise(self, pictures: Iterable[Picture]) -> bool:
        """Read pictures by OCR, and say whether they held text."""
        before, known = len(self.document.blocks), set[str | bytes]()
        for picture in pictures:
            if data := self._new_picture(picture, known):
                self._picture(data)
        return len(self.document.blocks) > before

    def finish(self) -> Document:
        first = self._first_heading
        self.document.title = self._outline.title or (first if first and self._above_all(first) else None)
        self.document.warnings = summarised(self.document.warnings)
        if count := self._unread_objects:
            what = "1 object of another program was" if count == 1 else f"{count} objects of other programs were"
            self.document.warnings.append(f"{what} not read, such as a formula or a drawing; export it as PDF")
        return self.document

    def _above_all(self, heading: str) -> bool:
        """The first of several chapters is not the title."""
        return all(block.heading[:1] in ((), (heading,)) for block in self.document.blocks)

    def _new_picture(self, picture: Picture, known: set[str | bytes]) -> bytes:
        """Its data, unless it is a drawing or among those `known`."""
        if picture.path and picture.path in known:
            return b""
        known.add(picture.path)
        try:
            data = picture.load()
        except (*ZIP_FAILURES, binascii.Error):
            self.document.warnings.append("a picture in it is damaged, and was not read; download the file again")
            return b""
        if not data.startswith(tuple(_PICTURES)) or (digest := hashlib.sha256(data).digest()) in known:
            return b""
        known.add(digest)
        return data

    def _scan(self, picture: Picture) -> None:
        if self.reads_scans and (data := self._new_picture(picture, self._seen_pictures)):
            from wellread.ingest.readers.image import may_be_a_page  # most documents need no Pillow

            if may_be_a_page(self._source, data):
                self._picture(data)

    def _picture(self, data: bytes) -> None:
        self._pictures += 1
        kind = next(kind for start, kind in _PICTURES.items() if data.startswith(start))
        self._part(f"picture {self._pictures}.{kind}", data)

    def _heading(self, level: int, text: str) -> None:
        if text:
            self._outline.heading(level + 1, text, page=self.page)
            self._above = self.document.blocks[-1].heading
            if len(self.document.blocks) == 1:
                self._first_heading = self.document.blocks[0].text

    def _part(self, name: str, data: bytes) -> None:
        blocks, start = self.document.blocks, len(self.document.blocks)
        add_part(self.document, self._source, name, data, self._above)
        blocks[start:] = [replace(each, page=self.page, sheet=None, line=None, origins=()) for each in blocks[start:]]

    def _text(self, item: Item, following: list[Item]) -> str:
        """An item as text. Its notes, and whatever else cannot stand in a line, are added to `following`."""
        if isinstance(item, Picture):
            following.append(replace(item, description=""))
            return "" if _NO_DESCRIPTION.match(item.description) else _tidy(seen(item.description))
        if isinstance(item, Paragraph):
            return self._with_notes(item, following)
        if isinstance(item, Table) and sum(map(len, item.rows)) <= _MOST_NESTED_CELLS:
            rows = (", ".join(filter(None, (self._cell(cell, following) for cell in row))) for row in item.rows)
            return "; ".join(filter(None, rows))
        if isinstance(item, Table) or item.data:
            following.append(item)
        else:
            self._unread_objects += 1
        return ""

    def _with_notes(self, paragraph: Paragraph, following: list[Item]) -> str:
        """A note follows the paragraph that cites it, so that they share a heading and mostly a chunk."""
        first, *rest = paragraph.text.split(NOTE_MARK)
        pieces = [first]
        for note, after in zip(paragraph.notes, rest, strict=True):
            self._notes[note.is_endnote] += 1
            mark = f"[^{written(self._notes[note.is_endnote], 'i' if note.is_endnote else '1')}]"
            inner: list[Item] = []
            text = "\n".join(self._text(item, inner) for item in note.content)
            following += [Paragraph(f"{mark}: {text.strip()}"), *inner]
            pieces += [mark, after]
        return _tidy("".join(pieces))

    def _cell(self, cell: Cell, following: list[Item]) -> str:
        return " ".join(filter(None, (self._text(item, following) for item in cell.content)))

    def _table(self, table: Table, following: list[Item]) -> None:
        rows = [row for row in table.rows if row]
        self._source.count_rows(len(rows))
        if tables.is_layout(rows):
            following += [item for row in rows for cell in row for item in cell.content]
            return
        self._source.count_unpacked(len(rows) * max(map(len, rows)) * _BYTES_PER_PLACE)
        titles, grid = tables.grid(rows, lambda cell: self._cell(cell, following))
        for title in titles:
            self._outline.add("text", title, page=self.page)
        if len(grid) > 1 and len(grid[0]) > 1:
            self._outline.table(grid, page=self.page)
        else:
            self._outline.add("text", "\n".join(" | ".join(row) for row in grid), page=self.page)
