"""What a page draws besides text: the straight lines that may rule a table, and its pictures."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from wellread.ingest.readers.pdf.shapes import Box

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
