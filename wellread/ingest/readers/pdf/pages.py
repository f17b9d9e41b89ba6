"""All that is needed of one page, taken from pdfium so that the page can be closed."""

import re
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

import pypdfium2
import pypdfium2.raw as pdfium

from wellread.ingest.readers.pdf import forms
from wellread.ingest.readers.pdf.drawings import drawings_of
from wellread.ingest.readers.pdf.lines import rows_of, runs_downwards
from wellread.ingest.readers.pdf.scans import LITTLE_TEXT, Scanner
from wellread.ingest.readers.pdf.shapes import Box, Paragraph, Row, Span
from wellread.ingest.readers.pdf.words import SLANTED, TextLayer
from wellread.ingest.readers.table_heads import Rows

_FEW_OBJECTS = 400


@dataclass
class Page:
    """Places are as a reader sees them who holds the page so that most of its text is upright."""

    number: int
    box: Box = field(default=Box(0, 0, 0, 0))
    turns: int = 0
    text: str = ""  # as pdfium reads it
    rows: list[Row] = field(default_factory=list)
    turned: dict[int, list[Row]] = field(default_factory=dict)  # by its further quarter turns, in places of its own
    slanted: str = ""  # or written downwards, so that only the stream has its order
    usual_size: float = 0
    is_hidden: bool = False  # behind a scan
    rules: list[Box] = field(default_factory=list)
    entries: list[Paragraph] = field(default_factory=list)  # of form fields and notes
    recognised: list[str | Rows] = field(default_factory=list)
    furniture: list[Span] = field(default_factory=list)
    repeated: list[Span] = field(default_factory=list)  # furniture where it first appears


def load_page(pdf: pypdfium2.PdfDocument, number: int, scanner: Scanner) -> Page:
    with closing(pdf[number - 1]) as source, closing(source.get_textpage()) as text_page:
        layer, page = TextLayer(text_page), Page(number)
        is_garbled = scanner.is_garbled(layer)
        drawings = drawings_of(source) if len(layer.text) < LITTLE_TEXT else None
        if is_garbled or (drawings and scanner.is_scan(source, layer, drawings)):
            page.recognised = scanner.recognise(source, number, layer.text, is_garbled=is_garbled)
        elif again := scanner.recognise_again(source, number, layer):
            page.recognised, is_garbled = again, True
        elif drawings:
            page.recognised = scanner.recognise_pasted(source, text_page, number, drawings.largest_picture)
        if not is_garbled or not (page.recognised or scanner.is_beyond_use(layer)):
            _add_text(page, layer)
        if not is_garbled:
            scanner.note_unnamed_letters(number, layer.text)
        left, bottom, right, top = source.get_bbox()
        page.box = Box(left, -top, right, -bottom).turned(page.turns)
        may_have_a_table = sum(len(row) > 1 for row in page.rows) > 1
        if not drawings and (may_have_a_table or pdfium.FPDFPage_CountObjects(source.raw) < _FEW_OBJECTS):
            drawings = drawings_of(source)
        page.rules = [rule.turned(page.turns) for rule in drawings.rules] if drawings else []
        page.entries = forms.entries_of(pdf, source, page.rows, page.turns)
        return page


def _add_text(page: Page, layer: TextLayer) -> None:
    page.text, page.is_hidden, words = layer.text, layer.is_hidden(), layer.words()
    page.slanted = " ".join(word.text for word in words.pop(SLANTED, []))
    if not words:
        return
    page.turns = max(words, key=lambda turns: sum(len(word.text) for word in words[turns]))
    page.usual_size = Counter(word.style.size for word in words[page.turns]).most_common(1)[0][0]
    if runs_downwards(words[page.turns]):
        page.slanted = re.sub(r"(?<=[^\x00-\x7f])\s+(?=[^\x00-\x7f])", "", layer.text)
        return
    page.rows = rows_of(words.pop(page.turns))
    page.turned = {turns - page.turns: rows_of(others) for turns, others in words.items()}
