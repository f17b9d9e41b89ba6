"""XLS, from Excel 2 to Excel 2003."""

import io
from collections.abc import Iterator
from typing import Any

import xlrd

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.sheets.formats import LOCAL_FORMATS, built_in, shown, shown_text
from wellread.ingest.readers.sheets.sheet import ERRORS, PROTECTED, Area, Sheet, Style
from wellread.ingest.readers.source import OverLimit, Source


def sheets(source: Source) -> Iterator[Sheet]:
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
    except (OverLimit, MemoryError):
        raise
    except Exception as error:  # xlrd fails in many ways on a damaged file
        raise UnreadableError(PROTECTED if "encrypted" in str(error) else DAMAGED) from error


def _style(book: Any, style: Any) -> Style:
    number, fonts = style.format_key, book.font_list
    written = book.format_map[number].format_str if number in book.format_map else None
    is_local = book.biff_version >= 50 and number in LOCAL_FORMATS
    bold = style.font_index < len(fonts) and fonts[style.font_index].weight >= 700
    # xlrd fills in the American form of each format that the file leaves to the viewer.
    is_filled_in = written is xlrd.formatting.std_format_strings.get(number)
    return Style(built_in(number) if is_local or is_filled_in or not written else written, bold)


def _sheet(source: Source, grid: Any, styles: dict[int, Style], *, from_1904: bool) -> Sheet:
    sheet = Sheet(source, grid.name, hidden=bool(grid.visibility))
    for row in range(grid.nrows):
        for column, (kind, value) in enumerate(zip(grid.row_types(row), grid.row_values(row), strict=True)):
            if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                style = styles.get(grid.cell_xf_index(row, column), Style())
                sheet.put(row + 1, column, _shown(kind, value, style.code, from_1904), bold=style.bold)
    sheet.merged += (Area(top + 1, left, bottom, right - 1) for top, bottom, left, right in grid.merged_cells)
    for (row, column), note in grid.cell_note_map.items():
        sheet.comment(row + 1, column, note.text)
    return sheet


def _shown(kind: int, value: Any, code: str, from_1904: bool) -> str:
    if kind == xlrd.XL_CELL_TEXT:
        return shown_text(value, code)
    if kind == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if value else "FALSE"
    return ERRORS.get(value, "#N/A") if kind == xlrd.XL_CELL_ERROR else shown(value, code, from_1904)
