"""XLS from Excel 2 to 2003, through xlrd, and the XML of Excel 2003, which many programs export as .xls."""

import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import xlrd

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office.model import PASSWORD
from wellread.ingest.readers.office.xml import Element, attributes, name_of, release_element, stream_elements
from wellread.ingest.readers.sheets.number_formats import (
    ISO_DAY,
    ISO_MINUTE,
    LOCAL_FORMATS,
    built_in_format,
    format_iso_date,
    format_number,
    format_text,
)
from wellread.ingest.readers.sheets.worksheet import CellRange, CellStyle, Worksheet
from wellread.ingest.readers.source import ReadLimitError, Source
from wellread.ingest.struck import struck

_NAMED_FORMATS = {
    "General Number": "General",
    "General Date": ISO_MINUTE,
    "Long Date": ISO_DAY,
    "Medium Date": "dd-mmm-yy",
    "Short Date": ISO_DAY,
    "Long Time": "h:mm:ss AM/PM",
    "Medium Time": "h:mm AM/PM",
    "Short Time": "h:mm",
    "Currency": "#,##0.00",  # in the viewer's currency, which the file does not name
    "Euro Currency": "€#,##0.00",
    "Fixed": "0.00",
    "Standard": "#,##0.00",
    "Percent": "0.00%",
    "Scientific": "0.00E+00",
    "Yes/No": '"Yes";"Yes";"No"',
    "True/False": '"True";"True";"False"',
    "On/Off": '"On";"On";"Off"',
}
_NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")


def binary_sheets(source: Source) -> Iterator[Worksheet]:
    try:
        book = xlrd.open_workbook(
            file_contents=source.data,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,  # it means overlapping sectors, which some libraries write
            logfile=io.StringIO(),
        )
        styles = {number: _style(book, each) for number, each in enumerate(book.xf_list)}
        for number in range(book.nsheets):
            yield _sheet(source, book.sheet_by_index(number), styles, from_1904=bool(book.datemode))
            book.unload_sheet(number)
    except (ReadLimitError, MemoryError):
        raise
    except Exception as error:  # xlrd fails in many ways on a damaged file
        raise UnreadableError(PASSWORD if "encrypted" in str(error) else DAMAGED) from error


def _style(book: Any, style: Any) -> CellStyle:
    number, fonts = style.format_key, book.font_list
    written = book.format_map[number].format_str if number in book.format_map else None
    is_local = book.biff_version >= 50 and number in LOCAL_FORMATS
    bold = style.font_index < len(fonts) and fonts[style.font_index].weight >= 700
    # xlrd fills in the American form of each format that the file leaves to the viewer.
    is_filled_in = written is xlrd.formatting.std_format_strings.get(number)
    code = built_in_format(number) if is_local or is_filled_in or not written else written
    return CellStyle(code, bold, _is_struck(book, style.font_index))


def _is_struck(book: Any, font: int) -> bool:
    return font < len(book.font_list) and bool(book.font_list[font].struck_out)


def _sheet(source: Source, grid: Any, styles: dict[int, CellStyle], *, from_1904: bool) -> Worksheet:
    sheet = Worksheet(source, grid.name, hidden=bool(grid.visibility))
    for row in range(grid.nrows):
        for column, (kind, value) in enumerate(zip(grid.row_types(row), grid.row_values(row), strict=True)):
            if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                style = styles.get(grid.cell_xf_index(row, column), CellStyle())
                if kind == xlrd.XL_CELL_TEXT and (runs := grid.rich_text_runlist_map.get((row, column))):
                    edges = pairwise([0, *(start for start, _ in runs), len(value)])
                    flags = [style.is_struck, *(_is_struck(grid.book, font) for _, font in runs)]
                    parts = zip((value[start:end] for start, end in edges), flags, strict=True)
                    value = "".join(struck(part) if is_struck else part for part, is_struck in parts)
                    style = style._replace(is_struck=False)
                text = _cell_text(kind, value, style.code, from_1904)
                sheet.put(row + 1, column, text, bold=style.bold, is_struck=style.is_struck)
    sheet.merged += (CellRange(top + 1, left, bottom, right - 1) for top, bottom, left, right in grid.merged_cells)
    for (row, column), note in grid.cell_note_map.items():
        sheet.comment(row + 1, column, note.text)
    return sheet


def _cell_text(kind: int, value: Any, code: str, from_1904: bool) -> str:
    if kind == xlrd.XL_CELL_TEXT:
        return format_text(value, code)
    if kind == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if value else "FALSE"
    return (
        xlrd.error_text_from_code.get(value, "#N/A")
        if kind == xlrd.XL_CELL_ERROR
        else format_number(value, code, from_1904)
    )


def xml_sheets(source: Source) -> Iterator[Worksheet]:
    styles: dict[str | None, CellStyle] = {}
    column_styles: dict[int, str | None] = {}
    sheet, row, column = None, 0, 0
    for element in stream_elements(io.BytesIO(source.data.lstrip()), "Style", "Column", "Row", "Worksheet"):
        name, given = name_of(element), attributes(element)
        if name == "Style":
            styles[given.get("ID")] = _xml_style(element, styles.get(given.get("Parent"), CellStyle()))
        elif name == "Column":
            first = int(given.get("Index", column + 1))
            column = first + int(given.get("Span", 0))
            column_styles |= dict.fromkeys(range(max(first - 1, 0), min(column, 16_384)), given.get("StyleID"))
        elif name == "Row" and (worksheet := next(element.iterancestors("{*}Worksheet"), None)) is not None:
            sheet = sheet or Worksheet(source, attributes(worksheet).get("Name", ""))
            row = int(given.get("Index", row + 1))
            _add_xml_row(sheet, row, element, styles, column_styles)
            row += int(given.get("Span", 0))
        elif name == "Worksheet":
            if sheet:
                sheet.hidden = "Hidden" in element.findtext("{*}WorksheetOptions/{*}Visible", "")
                yield sheet
            sheet, row, column, column_styles = None, 0, 0, {}
        release_element(element)


def _xml_style(element: Element, parent: CellStyle) -> CellStyle:
    given = {name: value for child in element for name, value in attributes(child).items()}
    code = given.get("Format", parent.code)
    bold = given["Bold"] == "1" if "Bold" in given else parent.bold
    is_struck = given["StrikeThrough"] == "1" if "StrikeThrough" in given else parent.is_struck
    return CellStyle(_NAMED_FORMATS.get(code, code), bold, is_struck)


def _add_xml_row(
    sheet: Worksheet,
    row: int,
    cells: Element,
    styles: dict[str | None, CellStyle],
    column_styles: dict[int, str | None],
) -> None:
    column, row_style = -1, attributes(cells).get("StyleID")
    for cell in cells.iterfind("{*}Cell"):
        given = attributes(cell)
        column = int(given.get("Index", column + 2)) - 1
        style = styles.get(given.get("StyleID") or row_style or column_styles.get(column), CellStyle())
        if (data := cell.find("{*}Data")) is not None:
            sheet.put(row, column, _xml_cell_text(data, style.code), bold=style.bold, is_struck=style.is_struck)
        elif "Formula" in given:
            sheet.put_formula(row, column, given["Formula"])
        for comment in cell.iterfind("{*}Comment"):
            sheet.comment(row, column, "".join(comment.itertext()))
        down, across = (max(int(given.get(name, 0)), 0) for name in ("MergeDown", "MergeAcross"))
        if down or across:
            sheet.merged.append(CellRange(row, column, row + down, column + across))
        column += across


def _xml_cell_text(data: Element, code: str) -> str:
    kind, value = attributes(data).get("Type"), "".join(data.itertext())
    if kind == "Number" and _NUMBER.fullmatch(value):
        return format_number(float(value), code)
    if kind == "Boolean":
        return "TRUE" if value.strip() == "1" else "FALSE"
    return format_iso_date(value, code) if kind == "DateTime" else format_text(value, code)
