"""OpenDocument spreadsheets, zipped or flat. Each cell is saved with the text that it shows."""

import io
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import IO

from wellread.ingest.readers.grids import RoundedCell
from wellread.ingest.readers.office.xml import (
    Element,
    ZipPackage,
    attributes,
    name_of,
    release_element,
    stream_elements,
)
from wellread.ingest.readers.sheets.number_formats import format_iso_date, with_full_number
from wellread.ingest.readers.sheets.worksheet import CELL_BYTES, CellRange, Worksheet, filled_rows
from wellread.ingest.readers.source import Source
from wellread.ingest.struck import START, struck

_WIDEST = 16_384
_VALUES = ("string-value", "date-value", "time-value", "boolean-value", "value")
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_DAY_IN_DIGITS = re.compile(r"\d+([-/.]) ?\d+\1 ?\d+")


def zipped_sheets(source: Source, package: ZipPackage) -> Iterator[Worksheet]:
    package.refuse_encrypted_odf()
    book = _OdsWorkbook(source)
    for path in ("styles.xml", "content.xml"):
        if path in package:
            with package.open(path) as file:
                _expect_rows(source, file, package.size_of(path))
                yield from book.sheets(file)


def flat_sheets(source: Source) -> Iterator[Worksheet]:
    _expect_rows(source, file := io.BytesIO(source.data.lstrip()), len(source.data))
    return _OdsWorkbook(source).sheets(file)


def _expect_rows(source: Source, file: IO[bytes], size: int) -> None:
    end = b"</table:table-row>"
    source.expect_rows(size // (4 * len(end)), filled_rows(file, end, (b"</text:p>", b"office:value=")))
    file.seek(0)


class _OdsWorkbook:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._styles: dict[str | None, dict[str, str]] = {}
        self._local_dates: set[str | None] = set()  # formats that order day and month as the viewer does
        self._column_styles: list[str | None] = []

    def sheets(self, file: IO[bytes]) -> Iterator[Worksheet]:
        sheet, row = None, 1
        for element in stream_elements(file, "style", "date-style", "table-column", "table-row", "table"):
            name, given = name_of(element), attributes(element)
            if name in ("style", "date-style"):
                self._add_style(element, given)
                continue
            tables = list(element.iterancestors("{*}table"))
            table, *outer = tables if tables and name != "table" else [element, *tables]
            if outer or (body := table.getparent()) is None or name_of(body) != "spreadsheet":
                continue  # a chart's data, or the cache of a link
            sheet = sheet or self._sheet(attributes(table))
            if name == "table-column":
                count = min(_count(given, "number-columns-repeated"), _WIDEST - len(self._column_styles))
                self._column_styles += [given.get("default-cell-style-name")] * count
            elif name == "table-row":
                repeats = _count(given, "number-rows-repeated")
                self._add_rows(sheet, range(row, row + repeats), element)
                row += repeats
            else:
                for shapes in element.iterfind("{*}shapes"):
                    sheet.text_boxes += _text_boxes(shapes)
                yield sheet
                sheet, row, self._column_styles = None, 1, []
            release_element(element)

    def _add_style(self, element: Element, given: dict[str, str]) -> None:
        if given.get("automatic-order") == "true" or given.get("format-source") == "language":
            self._local_dates.add(given.get("name"))
        properties = {name: value for child in element for name, value in attributes(child).items()}
        if given.get("family") in ("table", "table-cell", "text"):
            self._styles[given.get("name")] = self._styles.get(given.get("parent-style-name"), {}) | properties | given

    def _sheet(self, given: dict[str, str]) -> Worksheet:
        hidden = self._styles.get(given.get("style-name"), {}).get("display") == "false"
        return Worksheet(self._source, given.get("name", ""), hidden=hidden)

    def _add_rows(self, sheet: Worksheet, rows: range, cells: Element) -> None:
        end = 0
        for cell in cells:
            given = attributes(cell)
            columns = range(end, end + _count(given, "number-columns-repeated"))
            end = columns.stop
            if name_of(cell) != "table-cell" or not (len(cell) or "value-type" in given or "formula" in given):
                continue
            inherited = self._column_styles[columns.start] if columns.start < len(self._column_styles) else None
            style = self._styles.get(given.get("style-name", inherited), {})
            if text := self._cell_text(cell, given, style):
                self._put(sheet, rows, columns, text, bold=style.get("font-weight") in ("bold", "700"))
            elif "formula" in given and "value-type" not in given and cell.find("{*}p") is None:
                sheet.put_formula(rows.start, columns.start, given["formula"].removeprefix("of:"))
            down, across = _count(given, "number-rows-spanned"), _count(given, "number-columns-spanned")
            if down > 1 or across > 1:
                sheet.merged.append(
                    CellRange(rows.start, columns.start, rows.start + down - 1, columns.start + across - 1)
                )
            for child in cell:
                if name_of(child) == "annotation":
                    sheet.comment(rows.start, columns.start, " ".join(map(_text, child.iter("{*}p"))))
                elif name_of(child) not in ("p", "h"):
                    sheet.text_boxes += _text_boxes([child])

    def _put(self, sheet: Worksheet, rows: range, columns: range, text: str, *, bold: bool) -> None:
        if len(rows) * len(columns) > 1000:  # counted ahead, so that a refusal is quick
            self._source.count_unpacked(len(rows) * len(columns) * (len(text) + CELL_BYTES))
        for row in rows:
            for column in columns:
                sheet.put(row, column, text, bold=bold)

    def _cell_text(self, cell: Element, given: dict[str, str], style: dict[str, str]) -> str:
        is_struck = _is_struck(style, inherited=False)
        paragraphs = [_text(each, self._styles, is_struck=is_struck) for each in cell.iterchildren("{*}p", "{*}h")]
        if any(START in each for each in paragraphs):
            return "\n".join(paragraphs)
        text, data_style = "\n".join(paragraphs).strip(), style.get("data-style-name")
        is_local = data_style is None or data_style in self._local_dates
        if "date-value" in given and is_local and (not text or _DAY_IN_DIGITS.match(text)):
            return format_iso_date(given["date-value"], "General")
        if paragraphs and text != "###":
            if _NUMBER.fullmatch(value := given.get("value", "")):
                return with_full_number(text, Decimal(f"{float(value):.15g}").scaleb(2 * ("%" in text)))
            return RoundedCell(text, format_iso_date(given["date-value"], "General")) if "date-value" in given else text
        return next((given[name] for name in _VALUES if name in given), text)


def _is_struck(style: dict[str, str], *, inherited: bool) -> bool:
    line = style.get("text-line-through-style") or style.get("text-line-through-type")
    return line != "none" if line else inherited


def _count(given: dict[str, str], name: str) -> int:
    written = given.get(name, "")
    return min(max(int(written[:12]), 1), 2**31) if written.isdecimal() else 1


def _text(element: Element, styles: dict[str | None, dict[str, str]] | None = None, *, is_struck: bool = False) -> str:
    if styles and name_of(element) == "span":
        is_struck = _is_struck(styles.get(attributes(element).get("style-name"), {}), inherited=is_struck)
    spacing, mark = {"s": " ", "tab": " ", "line-break": "\n"}, struck if is_struck else str
    inner = (spacing.get(name_of(child)) or _text(child, styles, is_struck=is_struck) for child in element)
    tails = (mark(child.tail or "") for child in element)
    return mark(element.text or "") + "".join(text + tail for text, tail in zip(inner, tails, strict=True))


def _text_boxes(shapes: Iterable[Element]) -> Iterator[str]:
    for shape in shapes:
        if shape.find(".//{*}object") is None:
            yield "\n".join(map(_text, shape.iter("{*}p")))
