"""Workbooks: every sheet, with its values as they are shown. A block's lines are its rows."""

import re
from collections.abc import Iterator

from wellread.decoding import clean
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers.grids import add_sections, find_sections
from wellread.ingest.readers.office.xml import ODF_MANIFEST, open_package
from wellread.ingest.readers.sheets import ods, xls, xlsx
from wellread.ingest.readers.sheets.worksheet import Worksheet, cell_address
from wellread.ingest.readers.source import Source

_DEFAULT_NAME = re.compile(
    "(?i)(sheet|worksheet|table|tabelle|feuil|feuille|hoja|foglio|planilha|plan|folha|blad|ark|taul|arkusz|list|hárok"
    r"|munka|sayfa|foaie|лист|аркуш|φύλλο|גיליון|ورقة|工作表|シート|시트)[ _]?\d*( \(\d+\))?"
)


def read(source: Source) -> Document:
    outline, uncomputed = Outline(), []
    for sheet in _sheets(source):
        _add_sheet(outline, sheet)
        uncomputed += [f"{sheet.name}!{cell_address(*place)}" for place in sheet.uncomputed]
        source.progress()
    return Document(outline.blocks, warnings=[_no_results(uncomputed)] if uncomputed else [])


def _sheets(source: Source) -> Iterator[Worksheet]:
    if source.data.startswith(b"PK"):
        with open_package(source) as package:
            is_odf = "[Content_Types].xml" not in package and ("content.xml" in package or ODF_MANIFEST in package)
            yield from ods.zipped_sheets(source, package) if is_odf else xlsx.sheets(source, package)
    elif b"urn:oasis:names:tc:opendocument" in source.data[:8192]:
        yield from ods.flat_sheets(source)
    elif b"schemas-microsoft-com:office:spreadsheet" in source.data[:8192].replace(b"\0", b""):
        yield from xls.xml_sheets(source)
    else:
        yield from xls.binary_sheets(source)


def _add_sheet(outline: Outline, sheet: Worksheet) -> None:
    rows, name = sheet.rows(), sheet.name
    if not (rows or sheet.comments or sheet.text_boxes):
        return
    outline.close_headings()
    if sheet.hidden or not _DEFAULT_NAME.fullmatch(name):
        outline.heading(1, f"{name} (hidden sheet)" if sheet.hidden else name, sheet=name)
    add_sections(outline, find_sections(rows), name)
    outline.close_headings(2)
    for row, column, comment in sheet.comments_on_empty_cells():
        outline.add("text", f"Comment on {cell_address(row, column)}: {comment}", sheet=name, lines=(row, row))
    for text in sheet.text_boxes:
        outline.add("text", clean(text), sheet=name)


def _no_results(cells: list[str]) -> str:
    listed = ", ".join(cells[:3]) + (f" and {len(cells) - 3:,} more" if len(cells) > 3 else "")
    return f"formulas have no saved result ({listed}), and were read as written; open it in a spreadsheet and save it"
