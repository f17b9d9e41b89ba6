"""The XML spreadsheets of Excel 2003, which many programs still export under the name .xls."""

import io
import re
from collections.abc import Iterator

from lxml.etree import _Element

from wellread.ingest.readers.sheets.formats import ISO_DAY, ISO_MINUTE, shown, shown_moment, shown_text
from wellread.ingest.readers.sheets.sheet import Area, Sheet, Style
from wellread.ingest.readers.sheets.streaming import attributes, elements, name_of, release
from wellread.ingest.readers.source import Source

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


def sheets(source: Source) -> Iterator[Sheet]:
    styles: dict[str | None, Style] = {}
    column_styles: dict[int, str | None] = {}
    sheet, row, column = None, 0, 0
    for element in elements(io.BytesIO(source.data.lstrip()), "Style", "Column", "Row", "Worksheet"):
        name, given = name_of(element), attributes(element)
        if name == "Style":
            styles[given.get("ID")] = _style(element, styles.get(given.get("Parent"), Style()))
        elif name == "Column":
            first = int(given.get("Index", column + 1))
            column = first + int(given.get("Span", 0))
            column_styles |= dict.fromkeys(range(max(first - 1, 0), min(column, 16_384)), given.get("StyleID"))
        elif name == "Row" and (worksheet := next(element.iterancestors("{*}Worksheet"), None)) is not None:
            sheet = sheet or Sheet(source, attributes(worksheet).get("Name", ""))
            row = int(given.get("Index", row + 1))
            _add_row(sheet, row, element, styles, column_styles)
            row += int(given.get("Span", 0))
        elif name == "Worksheet":
            if sheet:
                sheet.hidden = "Hidden" in element.findtext("{*}WorksheetOptions/{*}Visible", "")
                yield sheet
            sheet, row, column, column_styles = None, 0, 0, {}
        release(element)


def _style(element: _Element, parent: Style) -> Style:
    given = {name: value for child in element for name, value in attributes(child).items()}
    code = given.get("Format", parent.code)
    return Style(_NAMED_FORMATS.get(code, code), given["Bold"] == "1" if "Bold" in given else parent.bold)


def _add_row(
    sheet: Sheet, row: int, cells: _Element, styles: dict[str | None, Style], column_styles: dict[int, str | None]
) -> None:
    column, row_style = -1, attributes(cells).get("StyleID")
    for cell in cells.iterfind("{*}Cell"):
        given = attributes(cell)
        column = int(given.get("Index", column + 2)) - 1
        style = styles.get(given.get("StyleID") or row_style or column_styles.get(column), Style())
        if (data := cell.find("{*}Data")) is not None:
            sheet.put(row, column, _shown(data, style.code), bold=style.bold)
        elif "Formula" in given:
            sheet.put_formula(row, column, given["Formula"])
        for comment in cell.iterfind("{*}Comment"):
            sheet.comment(row, column, "".join(comment.itertext()))
        down, across = (max(int(given.get(name, 0)), 0) for name in ("MergeDown", "MergeAcross"))
        if down or across:
            sheet.merged.append(Area(row, column, row + down, column + across))
        column += across


def _shown(data: _Element, code: str) -> str:
    kind, value = attributes(data).get("Type"), "".join(data.itertext())
    if kind == "Number" and _NUMBER.fullmatch(value):
        return shown(float(value), code)
    if kind == "Boolean":
        return "TRUE" if value.strip() == "1" else "FALSE"
    return shown_moment(value, code) if kind == "DateTime" else shown_text(value, code)
