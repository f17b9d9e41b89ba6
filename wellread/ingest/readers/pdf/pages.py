"""Loading one page from pdfium: its text, lines and form fields, and OCR where its text is missing or poor."""

from __future__ import annotations

import ctypes
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import pypdfium2
import pypdfium2.raw as pdfium
import regex

from wellread.errors import UnreadableError
from wellread.ingest.boxes import TICKED, UNCHOSEN, UNTICKED
from wellread.ingest.readers.pdf.model import SPLIT, Box, PdfParagraph, PdfWord, Row, Span
from wellread.ingest.readers.pdf.strikes import struck_glyphs, with_strikes
from wellread.ingest.readers.pdf.text import SLANTED, TextLayer, rows_of, runs_downwards, span_of, whole
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.table_heads import Rows

if TYPE_CHECKING:
    from PIL.Image import Image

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
    entries: list[PdfParagraph] = field(default_factory=list)  # of form fields and notes
    recognised: list[str | Rows] = field(default_factory=list)
    headers_footers: list[Span] = field(default_factory=list)
    repeated: list[Span] = field(default_factory=list)  # a header or footer, on the first page that has it


def load_page(pdf: pypdfium2.PdfDocument, number: int, page_ocr: PageOcr) -> Page:
    with closing(pdf[number - 1]) as source, closing(source.get_textpage()) as text_page:
        layer, page = TextLayer(text_page), Page(number)
        is_garbled = page_ocr.is_garbled(layer)
        drawings = drawings_of(source) if len(layer.text) < LITTLE_TEXT else None
        if is_garbled or (drawings and page_ocr.is_scan(source, layer, drawings)):
            page.recognised = page_ocr.recognise(source, number, layer.text, is_garbled=is_garbled)
        elif again := page_ocr.recognise_again(source, number, layer):
            page.recognised, is_garbled = again, True
        elif drawings:
            page.recognised = page_ocr.recognise_pasted(source, text_page, number, drawings.largest_picture)
        all_drawn = None
        if not is_garbled or not (page.recognised or page_ocr.is_beyond_use(layer)):
            all_drawn = drawings or drawings_of(source)
            _add_text(page, layer, all_drawn.rules, _struck_areas(source))
        if not is_garbled:
            page_ocr.note_unnamed_letters(number, layer.text)
        left, bottom, right, top = source.get_bbox()
        page.box = Box(left, -top, right, -bottom).turned(page.turns)
        may_have_a_table = sum(len(row) > 1 for row in page.rows) > 1
        if not drawings and (may_have_a_table or pdfium.FPDFPage_CountObjects(source.raw) < _FEW_OBJECTS):
            drawings = all_drawn or drawings_of(source)
        page.rules = [rule.turned(page.turns) for rule in drawings.rules] if drawings else []
        page.entries, boxes = entries_of(pdf, source, page.rows, page.turns)
        if boxes:
            page.rows = rows_of(_with_boxes(page.rows, boxes))
            page.text = "\n".join(whole(row).text for rows in (page.rows, *page.turned.values()) for row in rows)
        return page


def _add_text(page: Page, layer: TextLayer, rules: Sequence[Box], marks: Sequence[Box]) -> None:
    page.text, page.is_hidden, words = layer.text, layer.is_hidden(), layer.words()
    page.slanted = " ".join(word.text for word in words.pop(SLANTED, []))
    if not words:
        return
    struck = set[int]()
    for turns, own in words.items() if rules or marks else ():
        struck |= struck_glyphs(layer, own, turns, *([box.turned(turns) for box in each] for each in (rules, marks)))
    if struck:
        page.text = layer.marked(struck)
        words = {turns: list(with_strikes(layer, own, turns, struck)) for turns, own in words.items()}
    page.turns = max(words, key=lambda turns: sum(len(word.text) for word in words[turns]))
    page.usual_size = Counter(word.style.size for word in words[page.turns]).most_common(1)[0][0]
    if runs_downwards(words[page.turns]):
        page.slanted = re.sub(r"(?<=[^\x00-\x7f])\s+(?=[^\x00-\x7f])", "", page.text)
        return
    page.rows = rows_of(words.pop(page.turns))
    page.turned = {turns - page.turns: rows_of(others) for turns, others in words.items()}


# --- Drawings: the straight lines that may rule a table, and its pictures.

Point = tuple[float, float]
_THICKEST_RULE = 3
_MOST_RULES = 20_000  # more make a map or a plot
_DEEPEST_FORM = 8


@dataclass
class Drawings:
    rules: list[Box] = field(default_factory=list)
    picture_area: float = 0
    largest_picture: Box = field(default=Box(0, 0, 0, 0))
    segments: int = 0  # letters that were turned into outlines have many


def drawings_of(page: pypdfium2.PdfPage) -> Drawings:
    found, raw = Drawings(), page.raw
    objects = (pdfium.FPDFPage_GetObject(raw, index) for index in range(pdfium.FPDFPage_CountObjects(raw)))
    _collect(found, objects, pypdfium2.PdfMatrix(), 0)
    return found


def _collect(found: Drawings, objects: Iterator[Any], outer: pypdfium2.PdfMatrix, depth: int) -> None:
    edges = [ctypes.c_float() for _ in range(4)]
    fills, strokes = ctypes.c_int(), ctypes.c_int()
    for each in objects:
        kind = pdfium.FPDFPageObj_GetType(each)
        if kind == pdfium.FPDF_PAGEOBJ_FORM and depth < _DEEPEST_FORM:
            inner = (pdfium.FPDFFormObj_GetObject(each, n) for n in range(pdfium.FPDFFormObj_CountObjects(each)))
            _collect(found, inner, _matrix(each).multiply(outer), depth + 1)
        if kind not in (pdfium.FPDF_PAGEOBJ_PATH, pdfium.FPDF_PAGEOBJ_IMAGE):
            continue
        pdfium.FPDFPageObj_GetBounds(each, *edges)
        bounds = edges[0].value, edges[1].value, edges[2].value, edges[3].value
        left, bottom, right, top = outer.on_rect(*bounds) if depth else bounds
        if kind == pdfium.FPDF_PAGEOBJ_IMAGE:
            found.picture_area += (right - left) * (top - bottom)
            found.largest_picture = max(found.largest_picture, Box(left, -top, right, -bottom), key=Box.area)
            continue
        found.segments += (segments := pdfium.FPDFPath_CountSegments(each))
        if found.segments > 5 * _MOST_RULES:
            continue
        if _is_rule(box := Box(left, -top, right, -bottom)):
            found.rules.append(box)
        elif pdfium.FPDFPath_GetDrawMode(each, fills, strokes) and (strokes.value or segments > 5):
            for points in _straight_parts(each, segments, _matrix(each).multiply(outer)):
                boxes = map(_around, pairwise(points)) if strokes.value else iter([_around(tuple(points))])
                found.rules += filter(_is_rule, boxes)


def _is_rule(box: Box) -> bool:
    width, height = box.right - box.left, box.bottom - box.top
    return min(width, height) <= _THICKEST_RULE < max(width, height)


def _around(points: tuple[Point, ...]) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), -max(ys), max(xs), -min(ys))


def _straight_parts(path: Any, segments: int, matrix: pypdfium2.PdfMatrix) -> list[list[Point]]:
    parts: list[list[Point]] = []
    x, y = ctypes.c_float(), ctypes.c_float()
    for index in range(segments):
        segment = pdfium.FPDFPath_GetPathSegment(path, index)
        kind = pdfium.FPDFPathSegment_GetType(segment)
        if kind == pdfium.FPDF_SEGMENT_BEZIERTO:
            return []
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        if kind == pdfium.FPDF_SEGMENT_MOVETO or not parts:
            parts.append([])
        parts[-1].append(matrix.on_point(x.value, y.value))
    return parts


def _matrix(page_object: Any) -> pypdfium2.PdfMatrix:
    raw = pdfium.FS_MATRIX()
    pdfium.FPDFPageObj_GetMatrix(page_object, raw)
    return pypdfium2.PdfMatrix.from_raw(raw)


# --- Form fields and notes, which are not part of the page's text.

_BOXES = (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (pdfium.FPDF_FORMFIELD_COMBOBOX, pdfium.FPDF_FORMFIELD_LISTBOX)
_UNSEEN = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD_FLAG = 1 << 13
_FURTHEST_LABEL = {"left": 250, "right": 25, "above": 14}


def _annotations(page: pypdfium2.PdfPage) -> Iterator[tuple[Any, int, Box]]:
    """Each that is shown, with its kind and its place on the unrotated page."""
    for index in range(pdfium.FPDFPage_GetAnnotCount(page.raw)):
        annotation = pdfium.FPDFPage_GetAnnot(page.raw, index)
        try:
            if not pdfium.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
                pdfium.FPDFAnnot_GetRect(annotation, place := pdfium.FS_RECTF())
                corners = (place.left, place.bottom), (place.right, place.top)
                yield annotation, pdfium.FPDFAnnot_GetSubtype(annotation), _around(corners)
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)


def _struck_areas(page: pypdfium2.PdfPage) -> list[Box]:
    areas, quad, start, end = [], pdfium.FS_QUADPOINTSF(), pdfium.FS_POINTF(), pdfium.FS_POINTF()
    for annotation, kind, box in _annotations(page):
        if kind == pdfium.FPDF_ANNOT_STRIKEOUT:
            count = pdfium.FPDFAnnot_CountAttachmentPoints(annotation)
            areas += [] if count else [box]
            for index in range(count):
                pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
                areas.append(_around(((quad.x1, quad.y1), (quad.x2, quad.y2), (quad.x3, quad.y3), (quad.x4, quad.y4))))
        elif kind == pdfium.FPDF_ANNOT_LINE and pdfium.FPDFAnnot_GetLine(annotation, start, end):
            line = _around(((start.x, start.y - 2), (end.x, start.y + 2)))
            areas += [line] if abs(start.y - end.y) <= _THICKEST_RULE else []
    return areas


def entries_of(
    pdf: pypdfium2.PdfDocument, page: pypdfium2.PdfPage, rows: Sequence[Row], turns: int
) -> tuple[list[PdfParagraph], list[tuple[str, Box]]]:
    """The entries from the top, each as "label: value". Then the tick boxes that stand in a line of printed text."""
    entries, boxes = [], []
    for annotation, kind, place in _annotations(page):
        box = place.turned(turns)
        if kind == pdfium.FPDF_ANNOT_WIDGET:
            sign = _sign(pdf.formenv, annotation)
            entries.append(PdfParagraph(_field(pdf.formenv, annotation, box, rows, sign), box))
            boxes += [(sign, box)] if sign and _printed_label(box, rows, "right", "left") else []
        elif kind in (pdfium.FPDF_ANNOT_FREETEXT, pdfium.FPDF_ANNOT_TEXT):
            entries.append(PdfParagraph(_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents"), box))
    return sorted((each for each in entries if each.text), key=lambda each: (each.box.top // 6, each.box.left)), boxes


def _sign(form: Any, widget: Any) -> str:
    """The character for a tick box or a radio button. Other fields have none."""
    kind = pdfium.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind < 0 and (state := _string(pdfium.FPDFAnnot_GetStringValue, widget, b"AS")):
        return UNTICKED if state == "Off" else TICKED
    if kind not in _BOXES:
        return ""
    if pdfium.FPDFAnnot_IsChecked(form, widget):
        return TICKED
    return UNTICKED if kind == pdfium.FPDF_FORMFIELD_CHECKBOX else UNCHOSEN


def _with_boxes(rows: Sequence[Row], boxes: Sequence[tuple[str, Box]]) -> list[PdfWord]:
    """The page's words, with each box as one more, so that its label is never read without it."""
    words = sorted((word for row in rows for span in row for word in span.words), key=lambda word: word.order)
    for sign, box in boxes:
        beside = [word for word in words if box.top < word.baseline - 0.3 * word.style.size < box.bottom]
        under = [word for word in beside if box.left < (word.left + word.right) / 2 < box.right]
        printed = {id(word) for word in under if not any(map(str.isalnum, word.text))}  # the form's own empty square
        beside, words = ([word for word in each if id(word) not in printed] for each in (beside, words))
        if not beside:
            continue
        label = min(beside, key=lambda word: max(word.left - box.right, box.left - word.right))
        size, is_after = label.style.size, label.left + label.right > box.left + box.right
        left, right = box.left + 0.1 * size, box.right - 0.1 * size
        if max(label.left - box.right, box.left - label.right) < _FURTHEST_LABEL["right"]:
            left, right = (left, label.left - 0.3 * size) if is_after else (label.right + 0.3 * size, right)
        own = PdfWord(sign, left, max(right, left), label.baseline, label.style, label.order)
        words.insert(words.index(label) + (not is_after), own)
    return words


def _field(form: Any, widget: Any, box: Box, rows: Sequence[Row], sign: str) -> str:
    kind = pdfium.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind < 0:  # tools that merge files often lose the list of fields, and keep the fields
        value, name = (_string(pdfium.FPDFAnnot_GetStringValue, widget, key) for key in (b"V", b"T"))
        if sign:
            return "" if _printed_label(box, rows, "right", "left") else f"{sign} {name}"
        return f"{_printed_label(box, rows, 'left', 'above') or name}: {value}" if value else ""
    described = _string(pdfium.FPDFAnnot_GetFormFieldAlternateName, form, widget).rstrip(": ")
    name = re.sub(r"\[\d+\]", "", _string(pdfium.FPDFAnnot_GetFormFieldName, form, widget)).rpartition(".")[2]
    if kind in _BOXES:
        printed = _printed_label(box, rows, "right", "left")
        if kind == pdfium.FPDF_FORMFIELD_CHECKBOX:
            return "" if printed else f"{sign} {described or name}"
        if sign != TICKED or (printed and not described):
            return ""
        own = _printed_label(box, rows, "right") or _string(pdfium.FPDFAnnot_GetFormFieldExportValue, form, widget)
        return f"{described or name}: {own}"
    value = _string(pdfium.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind in _CHOICES:
        options = range(pdfium.FPDFAnnot_GetOptionCount(form, widget))
        selected = [index for index in options if pdfium.FPDFAnnot_IsOptionSelected(form, widget, index)]
        value = ", ".join(_string(pdfium.FPDFAnnot_GetOptionLabel, form, widget, index) for index in selected) or value
    elif kind != pdfium.FPDF_FORMFIELD_TEXTFIELD or pdfium.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD_FLAG:
        return ""
    return f"{described or _printed_label(box, rows, 'left', 'above') or name}: {value}" if value else ""


def _printed_label(box: Box, rows: Sequence[Row], *sides: str) -> str:
    """The nearest text on the first of these sides that has any."""
    found: dict[str, list[tuple[float, str]]] = {side: [] for side in _FURTHEST_LABEL}
    for span in (span for row in rows for span in row):
        if box.top < span.baseline - 0.3 * span.style.size < box.bottom:
            if before := [word for word in span.words if word.right < box.left + 3]:
                found["left"].append((box.left - before[-1].right, span_of(before).text))
            if after := [word for word in span.words if word.left > box.right - 3]:
                found["right"].append((after[0].left - box.right, span_of(after).text))
        elif span.baseline < box.top + 3 and span.left < box.right and box.left < span.right:
            found["above"].append((box.top - span.baseline, span.text))
    near = {side: [each for each in found[side] if each[0] < _FURTHEST_LABEL[side]] for side in sides}
    if near.get("above") and near.get("left") and min(near["left"])[0] > 40 and min(near["left"])[1][-1] != ":":
        del near["left"]  # that is another field's label
    return next((min(labels)[1].rstrip(":_ ") for labels in near.values() if labels), "")


def _string(getter: Callable[..., int], *arguments: object) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size + 2)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[: max(size - 2, 0)].decode("utf-16-le", "replace").split())


# --- OCR, for pages whose text layer is missing, garbled or the work of a poor earlier OCR.

_PAGE_NUMBER, _STAMP, LITTLE_TEXT = 20, 80, 600  # characters; the last is as long as an archive's notice in the margin
_DPI, _MOST_PIXELS, _LONGEST_SIDE = 300, 20_000_000, 20_000
_CHECKED_EVERY = 25  # of the pages with an OCR layer that looks sound
_PASTED = 0.3  # of the page
_OUTLINED_TEXT = 300  # segments of paths, which is a few words
_NO_LETTER = re.compile("[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]")
_UNNAMED_IN_A_WORD = re.compile("[a-z]\ufffd[a-z]{2}")
_WRONG_CODE_PAGE = re.compile("[\xc0-\xff]{4,}")  # as Cyrillic looks through a Latin font
_SPOKEN_WORD = re.compile(r"\W*[A-Z]?[a-z]*[aeiouy][a-z]*\W*")


class PageOcr:
    """Decides which pages need OCR, reads them, and collects the warnings about them."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._warnings = defaultdict[str, list[int]](list)  # each has "{}" for its pages
        self._obstacle: str | None = None
        self._trusted_pages = 0  # how many more OCR layers pass unchecked

    @staticmethod
    def is_garbled(layer: TextLayer) -> bool:
        return _garbled_share(layer) > 0.25

    @staticmethod
    def is_beyond_use(layer: TextLayer) -> bool:
        return _garbled_share(layer) > 0.6

    @staticmethod
    def is_scan(page: pypdfium2.PdfPage, layer: TextLayer, drawings: Drawings) -> bool:
        characters, covered = (
            len("".join(layer.text.split())),
            drawings.picture_area / (math.prod(page.get_size()) or 1),
        )
        if not characters:
            return covered > 0.002 or drawings.segments > _OUTLINED_TEXT
        if characters < _PAGE_NUMBER:
            return covered > 0.3
        return covered > 0.6 and (layer.is_only_in_the_margins() or (characters < _STAMP and not layer.is_hidden()))

    def recognise(self, page: pypdfium2.PdfPage, number: int, text: str, *, is_garbled: bool) -> list[str | Rows]:
        if not is_garbled and _is_blank(page):
            return []
        fault = "the text on {} is garbled" if is_garbled else "no text on {}"
        fault = "only a picture and a few words on {}" if text.strip() and not is_garbled else fault
        return self._read(page, number, fault, is_needed=is_garbled or not text.strip())

    def recognise_again(self, page: pypdfium2.PdfPage, number: int, layer: TextLayer) -> list[str | Rows]:
        """A reading to replace a poor OCR layer. Errors such as "rn" for "m" show only beside a second reading."""
        is_poor = is_misshapen(layer.text)
        if not (is_poor or layer.is_hidden()) or len(layer.text.split()) < _FEWEST_WORDS:
            return []
        if self._trusted_pages and not is_poor:
            self._trusted_pages -= 1
            return []
        if drawings_of(page).picture_area < 0.6 * math.prod(page.get_size()):
            return []
        from wellread.ingest.readers import ocr

        poor = "the text that an earlier OCR left on {} is full of errors"
        if obstacle := ocr.unavailable_reason(self._source):
            if is_poor:
                self._warnings[f"{poor}; {obstacle}"].append(number)
            return []
        found = ocr.recognise(self._source, *_for_ocr(page))
        cells = (
            [each] if isinstance(each, str) else [cell for row in each for cell in row] for each in found.paragraphs
        )
        reading = " ".join(text for each in cells for text in each)
        is_whole = 2 * len("".join(reading.split())) > len("".join(layer.text.split()))
        shared = _shared_words(layer.text, reading)
        # An unsure reading that shares next to nothing is of a script that Tesseract lacks.
        differs = is_whole and shared < _LEAST_SHARED and (shared > 0.2 or not found.is_doubtful)
        is_better = differs and (not found.is_doubtful or (is_poor and not is_misshapen(reading)))
        self._trusted_pages = 0 if differs else _CHECKED_EVERY - 1
        remedy = "check the text, scan it again more sharply, or install its language for Tesseract"
        if is_better and found.is_doubtful:
            self._warnings[f"{poor}, and a new OCR was unsure too, so both readings are kept; {remedy}"].append(number)
            return [*found.paragraphs, " ".join(layer.text.replace(SPLIT, "").split())]  # each errs in other words
        if is_poor and not is_better and (found.is_doubtful or not is_whole):
            self._warnings[f"{poor}, and a new OCR did no better; {remedy}"].append(number)
        elif differs and not is_better:
            self._warnings[f"a new OCR did not confirm the text that an earlier one left on {{}}; {remedy}"].append(
                number
            )
        return found.paragraphs if is_better else []

    def recognise_pasted(
        self, page: pypdfium2.PdfPage, text_page: pypdfium2.PdfTextPage, number: int, box: Box
    ) -> list[str | Rows]:
        """A scan between a heading and a caption. A picture with text over it is a background, or was read before."""
        from wellread.ingest.readers.image import looks_written

        left, bottom, right, top = page.get_bbox()
        box = Box(max(box.left, left), max(box.top, -top), min(box.right, right), min(box.bottom, -bottom))
        if min(box.right - box.left, box.bottom - box.top) < 72 or box.area() < _PASTED * math.prod(page.get_size()):
            return []
        is_overprinted = text_page.get_text_bounded(box.left + 3, -box.bottom + 3, box.right - 3, -box.top - 3).strip()
        if is_overprinted or not looks_written(_picture(page, 1200 / max(*page.get_size(), 1), box)):
            return []
        return self._read(page, number, "a picture on {} may hold text", box=box)

    def _read(
        self, page: pypdfium2.PdfPage, number: int, fault: str, *, is_needed: bool = False, box: Box | None = None
    ) -> list[str | Rows]:
        from wellread.ingest.readers import ocr

        if obstacle := ocr.unavailable_reason(self._source):
            self._obstacle = obstacle
            self._warnings[f"{fault}; {obstacle}"].append(number)
            return []
        found = ocr.recognise(self._source, *_for_ocr(page, box))
        if found.paragraphs and found.is_doubtful:
            self._warnings["OCR was unsure of {}; check the text, or scan it again more sharply"].append(number)
        elif found.is_doubtful:
            remedy = "scan it again more sharply, or install its language for Tesseract"
            self._warnings[f"OCR could not read the writing on {{}}; {remedy}"].append(number)
        elif not found.paragraphs and is_needed:
            self._warnings[f"{fault}, and OCR found nothing to read there"].append(number)
        return found.paragraphs

    def note_unnamed_letters(self, number: int, text: str) -> None:
        if _UNNAMED_IN_A_WORD.search(text):
            self._warnings["a font on {} does not name some letters, which were read as \ufffd"].append(number)

    def warnings(self) -> list[str]:
        return [warning.replace("{}", named_pages(numbers), 1) for warning, numbers in self._warnings.items()]

    def refusal(self) -> UnreadableError:
        """For a file in which nothing was read."""
        if self._obstacle:
            return UnreadableError(f"no page has any text that can be read; {self._obstacle}")
        cause = "no page has any text, even to OCR" if self._warnings else "no page has any text"
        return UnreadableError(f"{cause}; if it should have some, export or scan it again")


def _garbled_share(layer: TextLayer) -> float:
    words = layer.text.split()
    if not (length := sum(map(len, words))):
        return 0
    if length > 20 and layer.unmapped_share() > 0.5:
        # Old TeX fonts name no letters either, but their codes are ASCII, and so make words.
        longer = [word for word in words if len(word) > 2 and not re.fullmatch(r"[\d.,]+", word)]
        if sum(bool(_SPOKEN_WORD.fullmatch(word[:40])) for word in longer) < 0.3 * len(longer):
            return 1
    # A symbol that stands alone is a bullet or a tick.
    text = " ".join(word for word in words if len(word) > 1) if any(map(str.isalpha, layer.text)) else layer.text
    return (len(_NO_LETTER.findall(text)) + sum(map(len, _WRONG_CODE_PAGE.findall(text)))) / length


def _for_ocr(page: pypdfium2.PdfPage, box: Box | None = None) -> tuple[Image, int]:
    """The picture, and its dots an inch."""
    width, height = page.get_size()
    scale = min(_DPI / 72, math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
    return _picture(page, scale, box), max(round(72 * scale), 1)


def _picture(page: pypdfium2.PdfPage, scale: float, box: Box | None = None) -> Image:
    with closing(page.render(scale=scale, grayscale=True, may_draw_forms=False)) as bitmap:
        picture: Image = bitmap.to_pil().copy()
        if not box:
            return picture
        place = bitmap.get_posconv(page).to_bitmap
        xs, ys = zip(place(box.left, -box.top), place(box.right, -box.bottom), strict=True)
    return picture.crop((max(min(xs), 0), max(min(ys), 0), min(max(xs), picture.width), min(max(ys), picture.height)))


def _is_blank(page: pypdfium2.PdfPage) -> bool:
    """As the back of a sheet is, in a scan of both sides."""
    shades = _picture(page, 600 / max(*page.get_size(), 1)).histogram()
    paper = shades.index(max(shades))
    return sum(count for shade, count in enumerate(shades) if abs(shade - paper) > 40) < 8


def named_pages(numbers: Sequence[int]) -> str:
    """As in "pages 2, 5-9"."""
    present = set(numbers)
    runs = zip((n for n in numbers if n - 1 not in present), (n for n in numbers if n + 1 not in present), strict=True)
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"page {listed}" if len(numbers) == 1 else f"pages {listed}"


# --- Judging the text that another program's OCR left behind a scan. No language's words are known here.

_FEWEST_WORDS = 8
_LEAST_SHARED = 0.85
_MOST_MISSHAPEN, _MOST_SPECKLED = 0.12, 0.02
_PUNCTUATION = regex.compile(r"^[\p{P}\p{Sc}]+|[\p{P}\p{Sc}]+$")
_CASED = regex.compile(r"\p{Ll}|\p{Lu}")
_ADDRESS = regex.compile(r"://|www\.|@[\w-]+\.\w")
# Look-alikes leave a digit or a capital among a word's small letters. So do some names and codes.
_MISSHAPEN = regex.compile(
    r"""(?x) \p{Ll}\d+\p{Ll} | ^[015]\p{Ll}{3} | \p{Ll}{3}[015]$ | (?<!^Ma?|^Ma?\p{Ll})\p{Ll}\p{Lu}(?!\p{Ll}{3})
    | \p{Lu}{2}[015]\p{Lu}{2}"""
)
# Broken letters and dirt come out as marks, which hardly any real word has inside it.
_SPECKLED = regex.compile(r"""\p{L}[!;|~^\\<>{}"«»£§%$#*¬■•]+\p{L}|\p{L}&\p{Ll}|[~^¬■]\p{Ll}{2}|\p{Ll}{2}[~^¬■]""")


def is_misshapen(text: str) -> bool:
    """Whether many words have a shape that no word has, or have fallen apart into letters."""
    words = [_PUNCTUATION.sub("", word) for word in text.split() if _CASED.search(word) and not _ADDRESS.search(word)]
    if len(words) < _FEWEST_WORDS:
        return False
    speckled = sum(bool(_SPECKLED.search(word)) for word in words)
    odd = speckled + sum(bool(_MISSHAPEN.search(word)) for word in words)
    is_apart = sum(len(word) == 1 for word in words) > 0.6 * len(words)
    return is_apart or speckled >= max(3, _MOST_SPECKLED * len(words)) or odd >= max(3, _MOST_MISSHAPEN * len(words))


def _shared_words(layer: str, reading: str) -> float:
    """The share of a fresh reading's words that the layer has. Accents do not count: its language may be missing."""
    fresh = _words(reading)
    return (fresh & _words(layer)).total() / fresh.total() if fresh.total() >= _FEWEST_WORDS else 1


def _words(text: str) -> Counter[str]:
    plain = regex.sub(r"\p{M}|[-\u00ad]\s*", "", unicodedata.normalize("NFKD", text.casefold()))
    return Counter(regex.findall(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w{2,}", plain))
