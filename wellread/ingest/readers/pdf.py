"""PDF: each page's paragraphs, under the headings of the file's bookmarks."""

import ctypes
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import pypdfium2
import pypdfium2.raw as pdfium

from wellread.decoding import clean
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers.source import Source

Bookmark = tuple[int, str]  # level and title

_pdfium_in_use = threading.Lock()  # the library is not thread-safe
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "ﬆ": "st"})
_LINE_END_HYPHEN = re.compile("[\x02\ufffe](.?)")  # pdfium's marks for a word split over two lines
_DOT_LEADER = re.compile(r"(?:\. ?){5,}")  # each dot would cost a token
_GARBLED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_PARAGRAPH_GAP = 1.3  # times the page's usual distance between lines
_OCR = "run it through OCR (ocrmypdf does this)"


@dataclass(frozen=True)
class _Line:
    text: str
    first_baseline: float
    last_baseline: float  # lower than the first where pdfium joined a hyphenated word's lines


def read(source: Source) -> Document:
    outline, textless, garbled = Outline(), list[int](), list[int]()
    with _pdfium_in_use, closing(_open(source.data)) as pdf:
        bookmarks = _bookmarks(pdf)
        for number in range(1, len(pdf) + 1):
            lines = _page_lines(pdf, number - 1)
            text = "".join(line.text for line in lines)
            if not text:
                textless.append(number)
            elif len(_GARBLED.findall(text)) > len(text) / 4:
                garbled.append(number)
            _add_page(outline, number, lines, bookmarks[number - 1])
        if len(textless) == len(pdf):
            raise UnreadableError(f"no page has any text ({_pages(textless)}); if it is a scan, {_OCR}")
        title = _title(pdf, outline)
    warnings = [f"no text on {_pages(textless)}; if scanned and not blank, {_OCR}"] if textless else []
    warnings += [f"the text on {_pages(garbled)} is garbled; {_OCR}"] if garbled else []
    return Document(outline.blocks, title, warnings=warnings)


def _open(data: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise UnreadableError("it is password-protected; save a copy without the password") from error
        raise UnreadableError("it is damaged, cut short, or not a PDF; download or export it again") from error


def _bookmarks(pdf: pypdfium2.PdfDocument) -> defaultdict[int, list[Bookmark]]:
    by_page = defaultdict(list)
    for bookmark in pdf.get_toc():
        if destination := bookmark.get_dest():
            by_page[destination.get_index()].append((bookmark.level + 1, clean(bookmark.get_title())))
    return by_page


def _page_lines(pdf: pypdfium2.PdfDocument, index: int) -> list[_Line]:
    try:
        with closing(pdf[index]) as page, closing(page.get_textpage()) as layer:
            lines, offset = [], 0
            for raw in layer.get_text_range(errors="replace").split("\r\n"):
                length = len(raw.encode("utf-16-le")) // 2  # pdfium counts in UTF-16 units
                if text := _tidy(raw):
                    last = offset + length - 1 - (len(raw) - len(raw.rstrip()))
                    lines.append(_Line(text, _baseline(layer, offset), _baseline(layer, last)))
                offset += length + 2
            return lines
    except pypdfium2.PdfiumError as error:
        raise UnreadableError(f"page {index + 1} is damaged; download or export the file again") from error


def _tidy(line: str) -> str:
    # Only a lower-case letter can go on with a word: "COVID-19" and "Lucene-BM25" keep their hyphens.
    line = _LINE_END_HYPHEN.sub(lambda mark: mark[1] if mark[1].islower() else f"-{mark[1]}", line)
    return _DOT_LEADER.sub("… ", clean(line).translate(_LIGATURES)).strip()


def _baseline(layer: pypdfium2.PdfTextPage, text_index: int) -> float:
    x, y = ctypes.c_double(), ctypes.c_double()
    pdfium.FPDFText_GetCharOrigin(layer, pdfium.FPDFText_GetCharIndexFromTextIndex(layer, text_index), x, y)
    return float(y.value)


def _add_page(outline: Outline, page: int, lines: Sequence[_Line], bookmarks: Sequence[Bookmark]) -> None:
    drops = [above.last_baseline - below.first_baseline for above, below in pairwise(lines)]
    usual = median([drop for drop in drops if drop > 1] or [0])
    gaps = [index for index, drop in enumerate(drops, 1) if drop > usual * _PARAGRAPH_GAP]
    breaks = {index for index in gaps if not lines[index].text[0].islower() or lines[index - 1].text[-1] in ".!?"}
    done = 0
    for level, title in bookmarks:
        start, end = _find_heading(lines, title, done)
        for paragraph in _paragraphs(lines, breaks, done, start):
            outline.add("text", paragraph, page=page)
        outline.heading(level, " ".join(line.text for line in lines[start:end]) or title, page=page)
        done = end
    for paragraph in _paragraphs(lines, breaks, done, len(lines)):
        outline.add("text", paragraph, page=page)


def _paragraphs(lines: Sequence[_Line], breaks: set[int], start: int, end: int) -> Iterator[str]:
    for stop in sorted({end, *(index for index in breaks if start < index < end)}):
        yield "\n".join(line.text for line in lines[start:stop])
        start = stop


def _find_heading(lines: Sequence[_Line], title: str, first: int) -> tuple[int, int]:
    """The lines that print a bookmark's title. If none do, it starts where the last one ended."""
    wanted = _letters(title)
    for start in range(first, len(lines)):
        for end in range(start + 1, min(start + 3, len(lines)) + 1):
            if wanted and _letters(lines[start].text) and _letters("".join(x.text for x in lines[start:end])) == wanted:
                return start, end
    return first, first


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))


def _title(pdf: pypdfium2.PdfDocument, outline: Outline) -> str | None:
    """The stated title, if the first pages print it: many files carry a template's or a file's name there."""
    stated = " ".join(clean(pdf.get_metadata_value("Title")).split())
    opening = "".join(_letters(block.text) for block in outline.blocks if (block.page or 0) <= 3)
    return stated if _letters(stated) and _letters(stated) in opening else None


def _pages(numbers: Sequence[int]) -> str:
    """As in "pages 2, 5-9"."""
    present = set(numbers)
    runs = zip((n for n in numbers if n - 1 not in present), (n for n in numbers if n + 1 not in present), strict=True)
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"page {listed}" if len(numbers) == 1 else f"pages {listed}"
