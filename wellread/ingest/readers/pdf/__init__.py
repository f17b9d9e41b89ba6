"""PDF: each page's paragraphs and tables in reading order, under their headings.

`pages` loads a page, `text` groups its glyphs into words and rows, and `headers_footers` sets aside what pages repeat.
`layout` puts the rest in reading order, with the tables that `tables` and `ruled_tables` find. `assemble`, below, puts
it all under its `headings`. Only a few pages' words are held at a time.
"""

from __future__ import annotations

import ctypes
import pickle
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from wellread.decoding import clean
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.boxes import has_an_empty_box
from wellread.ingest.readers.containers import add_part
from wellread.ingest.readers.pdf.headers_footers import without_headers_footers
from wellread.ingest.readers.pdf.headings import (
    CAPTION,
    Bookmark,
    Heading,
    HeadingNesting,
    body_style,
    is_note,
    rank_of,
    with_bookmarks,
)
from wellread.ingest.readers.pdf.layout import lay_out, text_of
from wellread.ingest.readers.pdf.model import (
    SPLIT,
    Box,
    FontStyle,
    Item,
    PdfParagraph,
    PdfTable,
    letters,
    unshaped,
)
from wellread.ingest.readers.pdf.pages import Page, PageOcr, load_page, named_pages
from wellread.ingest.readers.pdf.tables import carry_header
from wellread.ingest.readers.pdf.text import ends_in_a_hyphen, joined, runs_over_the_page
from wellread.ingest.readers.source import Source
from wellread.ingest.struck import in_force

_pdfium_in_use = threading.Lock()  # the library is not thread-safe
_PAGES_PER_OPENING = 200  # pdfium keeps all that it has parsed until the file is closed
_PREVIEWED_AT = {8 << n for n in range(16)}  # pages; each preview starts from the first, which has its headings
_AGAIN = "download or export it again"
_DAMAGED = f"it is damaged, cut short, or not a PDF; {_AGAIN}"


def read(source: Source) -> Document:
    page_ocr = PageOcr(source)
    damaged: list[int] = []
    with _pdfium_in_use:
        with closing(_open(source.data)) as pdf:
            source.count_pages(count := len(pdf))
            bookmarks = _bookmarks(pdf)
            attachments = _attachments(pdf, source)
            warnings = _warnings(pdf, source.data)
            title = " ".join(clean(pdf.get_metadata_value("Title")).split())
        laid_out: list[LaidOutPage] = []
        for page in without_headers_footers(_pages(source, count, page_ocr, damaged), count):
            laid_out.append(LaidOutPage(page.number, page.turns, lay_out(page)))
            if page.number in _PREVIEWED_AT and count > 1.25 * page.number:
                # A copy, since assembling changes the pages. It takes a tenth of the time of `deepcopy`.
                source.preview(lambda: assemble(pickle.loads(pickle.dumps(laid_out)), bookmarks, title))
    has_text = any(page.items for page in laid_out)
    document = assemble(laid_out, bookmarks, title) if has_text else Document([])
    document.warnings += [*warnings, *page_ocr.warnings()]
    if damaged:
        document.warnings.append(f"{named_pages(damaged)} could not be read; {_AGAIN}")
    for name, data in attachments:
        add_part(document, source, name, data)
    if not document.blocks:
        raise UnreadableError(_DAMAGED) if damaged or _is_cut_short(source.data) else page_ocr.refusal()
    return document


def _open(data: bytes) -> pypdfium2.PdfDocument:
    if not data:
        raise UnreadableError(f"it is empty; {_AGAIN}")
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise UnreadableError("it is password-protected; save a copy without the password") from error
        raise UnreadableError(_DAMAGED) from error


def _pages(source: Source, count: int, page_ocr: PageOcr, damaged: list[int]) -> Iterator[Page]:
    for first in range(1, count + 1, _PAGES_PER_OPENING):
        with closing(_open(source.data)) as pdf:
            if pdf.get_formtype() != pdfium.FORMTYPE_NONE:
                pdf.init_forms()
            for number in range(first, min(first + _PAGES_PER_OPENING, count + 1)):
                try:
                    page = load_page(pdf, number, page_ocr)
                except pypdfium2.PdfiumError:
                    damaged.append(number)
                    page = Page(number)
                source.progress()
                yield page


def _is_cut_short(data: bytes) -> bool:
    return b"%%EOF" not in data[-65_536:].rstrip(b"\0 \r\n")[-2048:]


def _warnings(pdf: pypdfium2.PdfDocument, data: bytes) -> list[str]:
    warnings = [f"its end is missing, so some text may be too; {_AGAIN}"] if _is_cut_short(data) else []
    if pdf.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
        warnings.append("it is an XFA form, whose fields were not read; print it to a new PDF from Adobe Reader")
    return warnings


def _bookmarks(pdf: pypdfium2.PdfDocument) -> dict[int, list[Bookmark]]:
    by_page = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (destination := bookmark.get_dest()) and (index := destination.get_index()) is not None:
            mode, at = destination.get_view()
            is_point = mode == pdfium.PDFDEST_VIEW_XYZ and len(at) > 1 and at[1]
            place = Box(at[0], -at[1], at[0], -at[1]) if is_point else None
            by_page[index + 1].append(Bookmark(bookmark.level + 1, clean(bookmark.get_title()), place))
    return by_page


def _attachments(pdf: pypdfium2.PdfDocument, source: Source) -> list[tuple[str, bytes]]:
    """A portfolio's documents, or an invoice's XML. Files of other kinds are a producer's settings."""
    found = []
    for attachment in map(pdf.get_attachment, range(pdf.count_attachments())):
        size = ctypes.c_ulong()
        name = attachment.get_name()
        if source.readers.has_reader(name) and pdfium.FPDFAttachment_GetFile(attachment, None, 0, size):
            source.count_unpacked(size.value)
            found.append((name, bytes(attachment.get_data()) if size.value else b""))
    return found


# --- Pages to blocks: the headings that each item stands under, and what goes on over a page's end.

_BY_TYPE, _OF_A_TABLE = 100, 1000  # levels, below those of all bookmarks
_LONGEST_CAPTION = 200
_ACCENTS = dict(zip("¨´ˆ˜ˇ˘˚", "\u0308\u0301\u0302\u0303\u030c\u0306\u030a", strict=True))
_LOOSE_ACCENT = re.compile("(?i)([¨´ˆ˚](?=[aeiouı])|˜(?=[ano])|ˇ(?=[cenrsz])|˘(?=[ag]))(.)")  # as old TeX prints them
_UNREADABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\uf8e5-\uf8fe]|(?<!\S)\ufffd(?!\S)")
_SENTENCE_START = re.compile(r"(?<=[a-z)][.!?])\s+(?=[A-Z])")


class LaidOutPage(NamedTuple):
    number: int
    turns: int
    items: list[Item]


def assemble(pages: Sequence[LaidOutPage], bookmarks: Mapping[int, list[Bookmark]], stated_title: str) -> Document:
    continued = set()
    for earlier, later in pairwise(pages):
        _clear_the_break(earlier.items, later.items)
        _join_split_word(earlier.items, later.items)
        last, first = _content(earlier.items)[-1:], _content(later.items)[:1]
        for one, other in zip(last, first, strict=False):
            if isinstance(one, PdfTable) and isinstance(other, PdfTable) and carry_header(one, other):
                continued.add(id(other))
    items = [item for page in pages for item in page.items]
    body = body_style(items)
    marked = [list(_marked(page, bookmarks.get(page.number, []), body)) for page in pages]
    placed = ((n, e.rank) for n, page in enumerate(marked, 1) for e in page if isinstance(e, Heading) and e.rank)
    writer = _BlockWriter(
        Dehyphenator(map(text_of, items)), HeadingNesting(placed, body.size if body else 0), continued
    )
    for page, entries in zip(pages, marked, strict=True):
        writer.add_page(page.number, entries)
    title = _stated(stated_title, pages) or _largest(marked[0] if marked else [], body)
    return Document(writer.outline.blocks, in_force(writer.tidy(title or "")) or None)


def _content(items: list[Item]) -> list[Item]:
    return [item for item in items if isinstance(item, PdfTable) or not item.is_header_or_footer]


def _clear_the_break(earlier: list[Item], later: list[Item]) -> None:
    """Where a sentence runs over a page's end, footers and footnotes move above it, and headers below it."""
    first = next(iter(_content(later)), None)
    if not isinstance(first, PdfParagraph) or not first.style:
        return

    def is_aside(item: Item, size: float = first.style.size) -> bool:
        return isinstance(item, PdfParagraph) and (item.is_header_or_footer or (item.style or (size,))[0] < size - 0.5)

    at = next((at for at in reversed(range(len(earlier))) if not is_aside(earlier[at])), None)
    if at is not None and isinstance(last := earlier[at], PdfParagraph) and runs_over_the_page(last, first):
        earlier.append(earlier.pop(at))
        later.insert(0, later.pop(later.index(first)))


def _join_split_word(earlier: list[Item], later: list[Item]) -> None:
    """A word that is hyphenated over a page's end is made whole on the page where it begins."""
    ends = [item for item in earlier[-4:] if isinstance(item, PdfParagraph) and ends_in_a_hyphen(item.text)]
    starts = [item for item in _content(later)[:3] if isinstance(item, PdfParagraph) and item.text[:1].islower()]
    if ends and starts:
        word, *rest = starts[0].text.split(maxsplit=1)
        ends[-1].text, starts[0].text = joined((ends[-1].text, word)), "".join(rest)


def _marked(page: LaidOutPage, bookmarks: list[Bookmark], body: FontStyle | None) -> Iterator[Item | Heading]:
    entries = with_bookmarks(page.items, bookmarks, page.turns)
    ranks = [rank_of(entry, body) if isinstance(entry, PdfParagraph) else None for entry in entries]
    start = 0
    for end in range(len(entries) + 1):
        if end == len(entries) or not ranks[end]:
            if end - start > 4:  # so many in a row are a list, or the labels of a drawing
                greatest = max(filter(None, ranks[start:end]))
                is_alone = ranks[start:end].count(greatest) == 1
                ranks[start : end - 1] = [r if r == greatest and is_alone else None for r in ranks[start : end - 1]]
            start = end + 1
    for entry, rank in zip(entries, ranks, strict=True):
        yield Heading(entry.text, rank=rank) if rank and isinstance(entry, PdfParagraph) else entry


def _stated(title: str, pages: Sequence[LaidOutPage]) -> str | None:
    """The stated title, if the first pages print it: many files carry a template's or a file's name there."""
    opening = "".join(letters(in_force(text_of(item))) for page in pages[:3] for item in page.items)
    return title if letters(title) and letters(title) in opening else None


def _largest(first_page: Sequence[Item | Heading], body: FontStyle | None) -> str | None:
    sized = sorted((e.rank.size, e.text) for e in first_page if isinstance(e, Heading) and e.rank)
    if not sized or not body or sized[-1][0] < 1.25 * body.size or (len(sized) > 1 and sized[-2][0] == sized[-1][0]):
        return None
    return None if re.match(r"[\d.]{1,3} ", sized[-1][1]) else " ".join(sized[-1][1].split())


class _BlockWriter:
    def __init__(self, dehyphenator: Dehyphenator, nesting: HeadingNesting, continued: set[int]) -> None:
        self.outline = Outline()
        self._dehyphenator, self._nesting, self._continued = dehyphenator, nesting, continued
        self._caption = ""  # of the last table

    def tidy(self, text: str) -> str:
        text = _LOOSE_ACCENT.sub(lambda pair: pair[2].replace("ı", "i") + _ACCENTS[pair[1]], text)
        return clean(_UNREADABLE.sub("", unshaped(self._dehyphenator.mended(text))))

    def add_page(self, page: int, entries: list[Item | Heading]) -> None:
        captions = _take_captions(entries)
        previous = None
        for entry in entries:
            if isinstance(entry, Heading):
                self._add_heading(page, entry, previous)
            elif isinstance(entry, PdfTable):
                self._add_table(page, entry, captions.get(id(entry), ""))
            else:
                self.outline.add("text", self.tidy(entry.text), page=page)
            previous = previous if isinstance(entry, PdfParagraph) and entry.is_header_or_footer else entry

    def _add_heading(self, page: int, heading: Heading, previous: Item | Heading | None) -> None:
        level = heading.level
        if heading.rank:
            follows = previous.rank if isinstance(previous, Heading) else None
            depth = self._nesting.depth_of(heading.text, heading.rank, page, opens_page=not previous, follows=follows)
            level = _BY_TYPE + depth
        else:
            self._nesting.close_all()
        self.outline.heading(level, self.tidy(heading.text), page=page)

    def _add_table(self, page: int, table: PdfTable, caption: str) -> None:
        self._caption = self._caption if id(table) in self._continued else caption
        self.outline.heading(_OF_A_TABLE, self.tidy(self._caption), page=page)
        rows = [table.header or [""] * len(table.columns), *table.rows]
        self.outline.table([[self.tidy(cell) for cell in row] for row in rows], page=page)
        self.outline.close_headings(_OF_A_TABLE)


def _take_captions(entries: list[Item | Heading]) -> dict[int, str]:
    """The words that introduce each table, by its id. They become its heading, so that each of its chunks has them."""
    captions = {}
    for index, table in enumerate(entries):
        if not isinstance(table, PdfTable):
            continue
        before = entries[max(index - 2, 0) : index]
        if before and isinstance(note := before[-1], PdfParagraph) and table.header and is_note(note.text):
            table.header[0], note.text = f"{note.text} {table.header[0]}".strip(), ""
            before.pop()
        if before and isinstance(lead := before[-1], PdfParagraph) and (caption := _caption(lead)):
            captions[id(table)] = caption
            lead.text = "" if caption == lead.text else lead.text
        elif isinstance(below := next(iter(entries[index + 1 : index + 2]), None), PdfParagraph):
            is_of_the_next = any(isinstance(entry, PdfTable) for entry in entries[index + 2 : index + 3])
            captions[id(table)] = _caption(below) if CAPTION.match(below.text) and not is_of_the_next else ""
    return captions


def _caption(paragraph: PdfParagraph) -> str:
    text = paragraph.text
    if paragraph.is_header_or_footer or not paragraph.style or not letters(text) or has_an_empty_box(text):
        return ""
    sentences = _SENTENCE_START.split(text)
    if CAPTION.match(text):
        caption = text if len(text) <= _LONGEST_CAPTION else sentences[0]
    elif text[-1] == ":":
        caption = sentences[-1]
    else:
        is_label = paragraph.lines == 1 and len(text) < 70 and text[-1] != "."
        caption = text if is_label else ""
    return caption if len(caption) <= _LONGEST_CAPTION else ""


# --- Hyphenation. The document's other words tell whether a hyphen at a line's end belongs to its word.

_WORD = re.compile(rf"[^\W\d_]+(?:[-{SPLIT}][^\W\d_]+)*")
_AFTER_A_LOOSE_HYPHEN = {"and", "or", "und", "oder", "bzw", "och", "og"}  # as in "pre- and post-war"


class Dehyphenator:
    def __init__(self, texts: Iterable[str]) -> None:
        self._known: set[str] = set()
        for text in texts:
            self._known.update(_WORD.findall(text.lower()))
        split = [word for word in self._known if SPLIT in word]
        closed = sum(word.replace(SPLIT, "") in self._known for word in split)
        hyphenated = sum(word.replace(SPLIT, "-") in self._known for word in split)
        # Browsers and word processors mostly break a line only at a hyphen that was there.
        self._splits_words = closed >= hyphenated or hyphenated < 3

    def mended(self, text: str) -> str:
        if SPLIT in text:
            text = _WORD.sub(lambda word: self._mended(word[0]), text).replace(SPLIT, "-")
        return text.replace("\xad", "")

    def _mended(self, word: str) -> str:
        if SPLIT not in word:
            return word
        closed, hyphenated = word.replace(SPLIT, ""), word.replace(SPLIT, "-")
        if closed.lower() in self._known:
            return closed
        if hyphenated.lower() in self._known:
            return hyphenated
        head, _, tail = word.lower().rpartition(SPLIT)
        if tail in _AFTER_A_LOOSE_HYPHEN and (tail != "or" or head in self._known or head == "pre"):
            return word.replace(SPLIT, "- ")
        before, after = head.rpartition("-")[2], tail.partition("-")[0]
        if before + after in self._known:
            return closed
        is_compound = "-" in word and (after in self._known or head.count("-") > 1)
        return closed if self._splits_words and not is_compound and not word.isupper() else hyphenated
