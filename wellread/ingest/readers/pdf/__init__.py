"""PDF: each page's paragraphs and tables in reading order, under their headings.

A page goes from pdfium's glyphs to words, rows, columns and then items. Only a few pages' words are held at a time.
"""

import ctypes
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

import pypdfium2
import pypdfium2.raw as pdfium

from wellread.decoding import clean
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers import reader_for_name
from wellread.ingest.readers.parts import add_part
from wellread.ingest.readers.pdf.assembly import LaidOut, assemble
from wellread.ingest.readers.pdf.furniture import without_furniture
from wellread.ingest.readers.pdf.headings import Bookmark
from wellread.ingest.readers.pdf.layout import lay_out
from wellread.ingest.readers.pdf.pages import Page, load_page
from wellread.ingest.readers.pdf.scans import Scanner, named_pages
from wellread.ingest.readers.pdf.shapes import Box
from wellread.ingest.readers.source import Source

_pdfium_in_use = threading.Lock()  # the library is not thread-safe
_PAGES_PER_OPENING = 200  # pdfium keeps all that it has parsed until the file is closed
_AGAIN = "download or export it again"
_DAMAGED = f"it is damaged, cut short, or not a PDF; {_AGAIN}"


def read(source: Source) -> Document:
    scanner, damaged = Scanner(source), list[int]()
    with _pdfium_in_use:
        with closing(_open(source.data)) as pdf:
            source.count_pages(count := len(pdf))
            bookmarks, attachments, doubts = _bookmarks(pdf), _attachments(pdf, source), _doubts(pdf, source.data)
            title = " ".join(clean(pdf.get_metadata_value("Title")).split())
        pages = without_furniture(_pages(source, count, scanner, damaged), count)
        laid_out = [LaidOut(page.number, page.turns, lay_out(page)) for page in pages]
    has_text = any(page.items for page in laid_out)
    document = assemble(laid_out, bookmarks, title) if has_text else Document([])
    document.warnings += [*doubts, *scanner.warnings()]
    document.warnings += [f"{named_pages(damaged)} could not be read; {_AGAIN}"] if damaged else []
    for name, data in attachments:
        add_part(document, source, name, data)
    if not document.blocks:
        raise UnreadableError(_DAMAGED) if damaged or _is_cut_short(source.data) else scanner.refusal()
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


def _pages(source: Source, count: int, scanner: Scanner, damaged: list[int]) -> Iterator[Page]:
    for first in range(1, count + 1, _PAGES_PER_OPENING):
        with closing(_open(source.data)) as pdf:
            if pdf.get_formtype() != pdfium.FORMTYPE_NONE:
                pdf.init_forms()
            for number in range(first, min(first + _PAGES_PER_OPENING, count + 1)):
                try:
                    page = load_page(pdf, number, scanner)
                except pypdfium2.PdfiumError:
                    damaged.append(number)
                    page = Page(number)
                source.progress()
                yield page


def _is_cut_short(data: bytes) -> bool:
    return b"%%EOF" not in data[-65_536:].rstrip(b"\0 \r\n")[-2048:]


def _doubts(pdf: pypdfium2.PdfDocument, data: bytes) -> list[str]:
    doubts = [f"its end is missing, so some text may be too; {_AGAIN}"] if _is_cut_short(data) else []
    if pdf.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
        doubts.append("it is an XFA form, whose fields were not read; print it to a new PDF from Adobe Reader")
    return doubts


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
        if reader_for_name(name := attachment.get_name()) and pdfium.FPDFAttachment_GetFile(attachment, None, 0, size):
            source.count_unpacked(size.value)
            found.append((name, bytes(attachment.get_data()) if size.value else b""))
    return found
