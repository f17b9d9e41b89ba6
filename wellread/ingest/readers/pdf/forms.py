"""What was typed onto a page, and so is not in its text: the values of form fields, and notes."""

import ctypes
import re
from collections.abc import Callable, Sequence
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from wellread.ingest.readers.pdf.lines import span_of
from wellread.ingest.readers.pdf.shapes import Box, Paragraph, Row

_BOXES = (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (pdfium.FPDF_FORMFIELD_COMBOBOX, pdfium.FPDF_FORMFIELD_LISTBOX)
_UNSEEN = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD_FLAG = 1 << 13
_FURTHEST_LABEL = {"left": 250, "right": 25, "above": 14}


def entries_of(pdf: pypdfium2.PdfDocument, page: pypdfium2.PdfPage, rows: Sequence[Row], turns: int) -> list[Paragraph]:
    """From the top, each as "label: value"."""
    entries = []
    for index in range(pdfium.FPDFPage_GetAnnotCount(page.raw)):
        annotation = pdfium.FPDFPage_GetAnnot(page.raw, index)
        try:
            if pdfium.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
                continue
            place, kind = pdfium.FS_RECTF(), pdfium.FPDFAnnot_GetSubtype(annotation)
            pdfium.FPDFAnnot_GetRect(annotation, place)
            (left, right), (bottom, top) = sorted((place.left, place.right)), sorted((place.bottom, place.top))
            box = Box(left, -top, right, -bottom).turned(turns)
            if kind == pdfium.FPDF_ANNOT_WIDGET:
                entries.append(Paragraph(_field(pdf.formenv, annotation, box, rows), box))
            elif kind in (pdfium.FPDF_ANNOT_FREETEXT, pdfium.FPDF_ANNOT_TEXT):
                entries.append(Paragraph(_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents"), box))
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)
    return sorted((entry for entry in entries if entry.text), key=lambda entry: (entry.box.top // 6, entry.box.left))


def _field(form: Any, widget: Any, box: Box, rows: Sequence[Row]) -> str:
    kind = pdfium.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind < 0:  # tools that merge files often lose the list of fields, and keep the fields
        value, name = (_string(pdfium.FPDFAnnot_GetStringValue, widget, key) for key in (b"V", b"T"))
        return f"{_printed_label(box, rows, 'left', 'above') or name}: {value}" if value else ""
    described = _string(pdfium.FPDFAnnot_GetFormFieldAlternateName, form, widget).rstrip(": ")
    name = re.sub(r"\[\d+\]", "", _string(pdfium.FPDFAnnot_GetFormFieldName, form, widget)).rpartition(".")[2]
    if kind in _BOXES:
        is_checked, printed = pdfium.FPDFAnnot_IsChecked(form, widget), _printed_label(box, rows, "right", "left")
        if kind == pdfium.FPDF_FORMFIELD_CHECKBOX:
            return f"{described or printed or name}: {'checked' if is_checked else 'not checked'}"
        chosen = printed or _string(pdfium.FPDFAnnot_GetFormFieldExportValue, form, widget)
        return f"{described or name}: {chosen}" if is_checked else ""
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
