"""Turns the items of a document or of slides into blocks."""

import binascii
import hashlib
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from wellread.decoding import clean
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.boxes import has_an_empty_box
from wellread.ingest.readers.containers import ZIP_FAILURES, add_part, summarised
from wellread.ingest.readers.office.model import (
    NOTE_MARK,
    PAGE_NUMBER,
    EmbeddedObject,
    Item,
    OfficeCell,
    OfficeParagraph,
    OfficeTable,
    Picture,
    leaves,
    visible_text,
)
from wellread.ingest.readers.office.styles import TITLE, counter_text
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.table_heads import headed
from wellread.ingest.struck import in_force

_LONGEST_HEADING = 250  # characters; people give whole paragraphs a heading's style
_MOST_NESTED_CELLS = 12  # a larger table inside a cell follows the outer table
_BYTES_PER_PLACE = 16  # what a place in a table's grid counts towards the limit on unpacked size
_PICTURES = {b"\x89PNG": "png", b"\xff\xd8": "jpg", b"II*\0": "tif", b"MM\0*": "tif", b"GIF8": "gif", b"BM": "bmp"}
_PAGE_OF_PAGES = re.compile(
    rf"(?i)(\b(page|p[aá]gina|p[aá]g|seite|strona|strana|sida|side|slide|страница|стр|p|s)\.?:? ?)?"
    rf"{PAGE_NUMBER}( ?\S{{0,5}} ?{PAGE_NUMBER})?"
)
_NO_DESCRIPTION = re.compile(  # a file's name, or Office's own guess
    r"(?is).*(\.(png|jpe?g|gif|bmp|tiff?|[ew]mf|svg)\s*$|automatically generated|AI-generated content may)|https?://\S*$"
)
_LONGEST_REPEATED = 120  # characters; a longer merged cell is given once
Box = tuple[float, float, float, float]  # left, top, right, bottom
_MOST_ARRANGED = 300  # shapes; more are a drawing, and are read from the top down
_OVERLAP = 0.1  # of a shape's size; frames are larger than their text, so neighbours often touch
_MOST_NAMED = 12  # slides in a warning


@dataclass
class SlideShape:
    content: list[Item]
    box: Box | None = None


@dataclass
class Slide:
    title: str = ""
    shapes: list[SlideShape] = field(default_factory=list)
    notes: list[Item] = field(default_factory=list)
    footers: list[Item] = field(default_factory=list)
    is_hidden: bool = False

    def add_title(self, shape: SlideShape) -> None:
        """A second title is an ordinary shape."""
        if self.title or not all(isinstance(item, OfficeParagraph) for item in shape.content):
            self.shapes.append(shape)
        else:
            self.title = " ".join(item.text for item in shape.content if isinstance(item, OfficeParagraph))


def render_document(source: Source, body: Sequence[Item], margins: Iterable[Item] = ()) -> Document:
    """A word processor's document. `margins` is the content of its headers and footers."""
    renderer = _BlockRenderer(source)
    body = _without_contents(body)
    renderer.reads_scans = _has_text(body)
    renderer.write(body)
    if not renderer.reads_scans and (pictures := _pictures_of(body)):
        outcome = "read by OCR" if renderer.recognise(pictures) else "and no text was read from them"
        renderer.document.warnings.append(f"it holds only pictures, {outcome}")
    renderer.close_headings()
    renderer.write_margins(margins, " ".join(block.text for block in renderer.document.blocks))
    return renderer.finish()


def render_slides(source: Source, slides: Iterable[Slide]) -> Document:
    renderer = _BlockRenderer(source)
    recognised: list[int] = []
    unread: list[int] = []
    title = None
    for number, slide in enumerate(slides, 1):
        renderer.page = number
        renderer.close_headings()
        content = [OfficeParagraph(slide.title, TITLE), *in_reading_order(slide.shapes)]
        renderer.reads_scans = _has_text(content)
        renderer.write(content[:1])
        if number == 1 and renderer.document.blocks and renderer.document.blocks[0].kind == "heading":
            title = renderer.document.blocks[0].text or None
        if slide.is_hidden and _has_text(content[1:]):
            renderer.write([OfficeParagraph("(Hidden slide)")])
        renderer.write(content[1:])
        if not renderer.reads_scans and (pictures := _pictures_of(content)):
            (recognised if renderer.recognise(pictures) else unread).append(number)
        renderer.write_margins(slide.footers, slide.title)
        if _has_text(slide.notes):
            renderer.write([OfficeParagraph("Speaker notes:"), *slide.notes])
    document = renderer.finish()
    document.title = title
    for numbers, outcome in ((recognised, "read by OCR"), (unread, "and no text was read from them")):
        if numbers:
            named = ", ".join(map(str, numbers[:_MOST_NAMED])) + (" and more" if numbers[_MOST_NAMED:] else "")
            subject = f"slides {named} hold" if numbers[1:] else f"slide {named} holds"
            document.warnings.append(f"{subject} only pictures, {outcome}")
    return document


def _may_head(text: str) -> bool:
    return len(in_force(text)) <= _LONGEST_HEADING and not has_an_empty_box(text)


def _has_text(items: Iterable[Item]) -> bool:
    return any(
        (isinstance(item, OfficeParagraph) and _tidy(item.text)) or (isinstance(item, EmbeddedObject) and item.data)
        for item in leaves(items)
    )


def _pictures_of(items: Iterable[Item]) -> list[Picture]:
    return [item for item in leaves(items) if isinstance(item, Picture)]


def _without_contents(body: Sequence[Item]) -> list[Item]:
    """A table of contents matches every search for a heading, and answers none."""
    headings = {_words(item.text) for item in body if isinstance(item, OfficeParagraph) and item.level is not None}

    def is_entry(item: Item) -> bool:
        if not isinstance(item, OfficeParagraph) or item.level is not None or item.notes:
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


class _BlockRenderer:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._outline = Outline()
        self.document = Document(self._outline.blocks)
        self.page: int | None = None
        self.reads_scans = True  # False where there is no text, since `recognise` then reads every picture
        self._seen_pictures: set[str | bytes] = set()
        self._first_heading: str | None = None
        self._above: tuple[str, ...] = ()
        self._notes: Counter[bool] = Counter()
        self._said_once: set[str] = set()
        self._unread_objects = self._pictures = 0

    def write(self, items: Iterable[Item]) -> None:
        for item in items:
            following: list[Item] = []
            if isinstance(item, OfficeTable):
                self._table(item, following)
            elif isinstance(item, Picture) and not item.description:
                self._scan(item)
            elif isinstance(item, EmbeddedObject) and item.data:
                self._part(item.name, item.data)
            elif isinstance(item, OfficeParagraph) and item.level is not None and _may_head(item.text):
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
            text = (
                _PAGE_OF_PAGES.sub("\t", item.text.replace(NOTE_MARK, "")) if isinstance(item, OfficeParagraph) else ""
            )
            for line in re.split("[\t\n]", text):
                line = _tidy(line).strip(" -–—|/·•")
                if _words(line) and not line.isdecimal() and line not in self._said_once and line not in body:
                    self._outline.add("text", line, page=self.page)
                self._said_once.add(line)

    def recognise(self, pictures: Iterable[Picture]) -> bool:
        """Read pictures by OCR, and say whether they held text."""
        before = len(self.document.blocks)
        known: set[str | bytes] = set()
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
        """The picture's bytes. Empty for a vector drawing, or one that is `known` already."""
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
            return "" if _NO_DESCRIPTION.match(item.description) else _tidy(visible_text(item.description))
        if isinstance(item, OfficeParagraph):
            return self._with_notes(item, following)
        if isinstance(item, OfficeTable) and sum(map(len, item.rows)) <= _MOST_NESTED_CELLS:
            rows = (", ".join(filter(None, (self._cell(cell, following) for cell in row))) for row in item.rows)
            return "; ".join(filter(None, rows))
        if isinstance(item, OfficeTable) or item.data:
            following.append(item)
        else:
            self._unread_objects += 1
        return ""

    def _with_notes(self, paragraph: OfficeParagraph, following: list[Item]) -> str:
        """A note follows the paragraph that cites it, so that they share a heading and mostly a chunk."""
        first, *rest = paragraph.text.split(NOTE_MARK)
        pieces = [first]
        for note, after in zip(paragraph.notes, rest, strict=True):
            self._notes[note.is_endnote] += 1
            mark = f"[^{counter_text(self._notes[note.is_endnote], 'i' if note.is_endnote else '1')}]"
            inner: list[Item] = []
            text = "\n".join(self._text(item, inner) for item in note.content)
            following += [OfficeParagraph(f"{mark}: {text.strip()}"), *inner]
            pieces += [mark, after]
        return _tidy("".join(pieces))

    def _cell(self, cell: OfficeCell, following: list[Item]) -> str:
        return " ".join(filter(None, (self._text(item, following) for item in cell.content)))

    def _table(self, table: OfficeTable, following: list[Item]) -> None:
        rows = [row for row in table.rows if row]
        self._source.count_rows(len(rows))
        if _is_layout(rows):
            following += [item for row in rows for cell in row for item in cell.content]
            return
        self._source.count_unpacked(len(rows) * max(map(len, rows)) * _BYTES_PER_PLACE)
        titles, grid = _table_rows(rows, lambda cell: self._cell(cell, following))
        for title in titles:
            self._outline.add("text", title, page=self.page)
        if len(grid) > 1 and len(grid[0]) > 1:
            self._outline.table(grid, page=self.page)
        else:
            self._outline.add("text", "\n".join(" | ".join(row) for row in grid), page=self.page)


@dataclass(frozen=True, eq=False)
class _PlacedCell:
    """A cell in a grid. A merged cell is the same object in each place that it covers."""

    text: str


def _is_layout(rows: Sequence[Sequence[OfficeCell]]) -> bool:
    """Whether the table only arranges the page."""
    if all(len(row) < 2 for row in rows):
        return True
    opens_a_section = (
        isinstance(item, OfficeParagraph) and item.level is not None and _is_plain_text(following)
        for row in rows
        for cell in row
        for item, following in zip(cell.content, cell.content[1:], strict=False)
    )
    return any(opens_a_section) or (len(rows) == 1 and any(len(cell.content) > 1 for cell in rows[0]))


def _is_plain_text(item: object) -> bool:
    return isinstance(item, OfficeParagraph) and item.level is None


def _table_rows(
    rows: Sequence[Sequence[OfficeCell]], text_of: Callable[[OfficeCell], str]
) -> tuple[list[str], list[list[str]]]:
    """The titles that run across the top, and the rows below them, of which the first is the header."""
    middles = sorted((cell.left + cell.right) / 2 for cell in max(rows, key=len))
    placed: list[list[_PlacedCell]] = []
    for row in rows:
        placed.append(_place(row, middles, placed[-1] if placed else [], text_of))
    placed = [row for row in placed if any(box.text for box in row)]
    first = next((number for number, row in enumerate(placed) if not _is_one_cell(row)), len(placed))
    titles = [box.text for box in dict.fromkeys(row[0] for row in placed[:first])]
    texts = _texts(placed := placed[first:])
    if len(placed) > 2 and _heads_subcolumns(placed[0], placed[1]):
        texts[:2] = [[" ".join(filter(None, dict.fromkeys(pair))) for pair in zip(*texts[:2], strict=True)]]
    used = [column for column in range(len(middles)) if any(row[column] for row in texts)]
    typed, texts = headed([[row[column] for column in used] for row in texts])
    return titles + typed, texts


def _place(
    row: Sequence[OfficeCell], middles: list[float], above: list[_PlacedCell], text_of: Callable[[OfficeCell], str]
) -> list[_PlacedCell]:
    """The fullest row sets the columns. Edges seldom line up exactly, so a cell takes those whose middles it covers."""
    places, width, free = [_PlacedCell("") for _ in middles], len(middles), 0
    for number, cell in enumerate(row):
        last_possible = width - (len(row) - number)
        first = min(max(bisect_left(middles, cell.left), free), last_possible)
        free = min(max(bisect_left(middles, cell.right), first + 1), last_possible + 1)
        text = text_of(cell)
        places[first:free] = (
            above[first:free] if cell.continues_above and above and not text else [_PlacedCell(text)] * (free - first)
        )
    return places


def _is_one_cell(row: list[_PlacedCell]) -> bool:
    return len(row) > 1 and row[0] is row[-1]


def _texts(placed: list[list[_PlacedCell]]) -> list[list[str]]:
    given: set[_PlacedCell] = set()
    rows = []
    for row in placed:
        texts = []
        for box in row:
            may_repeat = len(box.text) <= _LONGEST_REPEATED and not _is_one_cell(row)
            texts.append(box.text if may_repeat or box not in given else "")
            given.add(box)
        rows.append(texts)
    return rows


def _heads_subcolumns(top: list[_PlacedCell], second: list[_PlacedCell]) -> bool:
    """A header of two rows: a cell above several others, beside one that is as tall as both rows or an empty corner."""
    spans = any(top[at] is top[at + 1] and second[at] is not second[at + 1] for at in range(len(top) - 1))
    return spans and (not top[0].text or any(upper is lower for upper, lower in zip(top, second, strict=True)))


def in_reading_order(shapes: Sequence[SlideShape]) -> list[Item]:
    """Files list shapes from back to front. Splitting them at the widest gap, repeatedly, keeps columns together."""
    pending = [[(shape.box, shape.content) for shape in shapes if shape.box and _has_text(shape.content)]]
    ordered: list[Item] = []
    while pending:
        group = sorted(pending.pop(), key=lambda placed: (placed[0][1], placed[0][0]))
        cuts = [_widest_gap(group, axis) for axis in (1, 0)] if 1 < len(group) <= _MOST_ARRANGED else []
        gap, arranged, at = max(cuts, key=lambda cut: cut[0], default=(0, group, 0))
        if gap > 0:
            pending += [arranged[at:], arranged[:at]]
        else:
            ordered += [item for _, content in group for item in content]
    return ordered + [
        item for shape in shapes if not (shape.box and _has_text(shape.content)) for item in shape.content
    ]


def _widest_gap(group: list[tuple[Box, list[Item]]], axis: int) -> tuple[float, list[tuple[Box, list[Item]]], int]:
    """The gap's width, the shapes in order along the axis, and how many of them lie before the gap."""

    def extent(box: Box) -> tuple[float, float]:
        margin = (box[axis + 2] - box[axis]) * _OVERLAP
        return box[axis] + margin, box[axis + 2] - margin

    arranged = sorted(group, key=lambda placed: extent(placed[0]))
    widest, at, reach = 0.0, 0, extent(arranged[0][0])[1]
    for number, (box, _) in enumerate(arranged[1:], 1):
        start, end = extent(box)
        if start - reach > widest:
            widest, at = start - reach, number
        reach = max(reach, end)
    return widest, arranged, at


def grouped(shapes: Sequence[SlideShape], box: Box | None = None) -> SlideShape:
    """A group is read as one. Give `box` if its shapes have a scale of their own."""
    boxes = [shape.box for shape in shapes if shape.box]
    if boxes and not box:
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        box = min(lefts), min(tops), max(rights), max(bottoms)
    return SlideShape(in_reading_order(shapes), box)
