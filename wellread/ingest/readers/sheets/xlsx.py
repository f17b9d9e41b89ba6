"""XLSX and XLSM, transitional or strict.

openpyxl streams a sheet only without its merged cells and comments, and cannot tell an empty cell from a formula
that has no result.
"""

import re
from collections.abc import Iterator

from lxml.etree import _Element

from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.sheets.formats import built_in, shown, shown_moment, shown_text
from wellread.ingest.readers.sheets.package import Package
from wellread.ingest.readers.sheets.sheet import Sheet, Style, area, place
from wellread.ingest.readers.sheets.streaming import attributes, name_of, release, rows_with
from wellread.ingest.readers.source import Source

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_TRUE, _PLAIN = ("1", "true"), Style()


def sheets(source: Source, package: Package) -> Iterator[Sheet]:
    parts = package.related(package.workbook, "worksheet")
    rows = (row for part in parts for row in rows_with(package.open(part), b"</row>", (b"</v>", b"</is>")))
    source.expect_rows(source.tally.unpacked // len("<row><c><v>1</v></c></row>"), rows)
    book, relations = _Book(source, package), package.relations(package.workbook)
    for entry in [attributes(each) for each in package.elements(package.workbook, "sheet")]:
        if not entry.get("id"):
            continue  # a module of macros
        if entry["id"] not in relations:
            raise UnreadableError(DAMAGED)
        sheet = Sheet(source, _unescaped(entry.get("name", "")), hidden=entry.get("state", "visible") != "visible")
        book.fill(sheet, relations[entry["id"]][1])
        yield sheet


class _Book:
    def __init__(self, source: Source, package: Package) -> None:
        self._package, self._strings = package, list[str]()
        properties = package.elements(package.workbook, "workbookPr")
        self._from_1904 = any(each.get("date1904") in _TRUE for each in properties)
        # Libraries that cannot compute save 0 as each result, and ask for the workbook to be computed when it opens.
        self._is_stale = any(
            each.get("fullCalcOnLoad") in _TRUE for each in package.elements(package.workbook, "calcPr")
        )
        self._styles = {
            str(number): style
            for part in package.related(package.workbook, "styles")
            for listing in package.elements(part, "styleSheet")
            for number, style in enumerate(_styles(listing))
        }
        for part in package.related(package.workbook, "sharedStrings"):
            for item in package.elements(part, "si"):
                self._strings.append(_rich_text(item))
                release(item)
                source.progress()

    def fill(self, sheet: Sheet, part: str) -> None:
        package, row = self._package, 0
        zeros: list[tuple[int, int, str]] | None = [] if self._is_stale else None
        for element in package.elements(part, "row", "mergeCell", "autoFilter"):
            if name_of(element) == "row":
                row = int(element.get("r") or row + 1)
                zeros = self._add_row(sheet, row, element, zeros)
            elif covered := area(element.get("ref", "")):
                if name_of(element) == "mergeCell":
                    sheet.merged.append(covered)
                else:
                    sheet.header_rows.add(covered.top)
            release(element)
        for formula in zeros or ():
            sheet.put_formula(*formula)
        for path in package.related(part, "table"):
            for table in package.elements(path, "table"):
                if table.get("headerRowCount") != "0" and (covered := area(table.get("ref", ""))):
                    sheet.header_rows.add(covered.top)
        for path in package.related(part, "comments"):
            for comment in package.elements(path, "comment"):
                sheet.comment(*place(comment.get("ref", "")), _rich_text(comment))
        package.add_threads(sheet, part)
        package.add_text_boxes(sheet, part)

    def _add_row(
        self, sheet: Sheet, row: int, cells: _Element, zeros: list[tuple[int, int, str]] | None
    ) -> list[tuple[int, int, str]] | None:
        """`zeros` collects the formulas whose result is 0, until another result shows that they were computed."""
        column = -1
        for cell in cells:
            column = place(reference)[1] if (reference := cell.get("r")) else column + 1
            kind, value, formula = cell.get("t", "n"), "", None
            for child in cell:
                if (name := name_of(child)) == "v":
                    value = child.text or ""
                elif name == "f":
                    formula = child.text or ""
                elif name == "is":
                    kind, value = "inlineStr", _rich_text(child)
            if value:
                style = self._styles.get(cell.get("s", "0"), _PLAIN)
                sheet.put(row, column, self._shown(kind, value, style.code), bold=style.bold)
                if formula is not None and zeros is not None:
                    zeros.append((row, column, formula))
                    zeros = zeros if value == "0" else None
            elif formula is not None and kind != "str":
                sheet.put_formula(row, column, formula)
        return zeros

    def _shown(self, kind: str, value: str, code: str) -> str:
        if kind == "n":
            try:
                return shown(float(value), code, self._from_1904)
            except ValueError:
                return value  # text that its writer did not mark as text
        if kind == "s":
            if not value.strip().isdecimal() or int(value) >= len(self._strings):
                raise UnreadableError(DAMAGED)
            return shown_text(self._strings[int(value)], code)
        if kind == "b":
            return "TRUE" if value in _TRUE else "FALSE"
        if kind == "d":
            return shown_moment(value, code)
        return value if kind == "e" else shown_text(_unescaped(value) if kind == "str" else value, code)


def _styles(listing: _Element) -> Iterator[Style]:
    codes = {each.get("numFmtId"): each.get("formatCode") for each in listing.iterfind("{*}numFmts/{*}numFmt")}
    fonts = enumerate(listing.iterfind("{*}fonts//{*}font"))
    bold = {str(at) for at, font in fonts if any(each.get("val", "1") in _TRUE for each in font.iterfind("{*}b"))}
    for style in listing.iterfind("{*}cellXfs/{*}xf"):
        number = style.get("numFmtId", "0")
        yield Style(codes.get(number) or built_in(int(number)), style.get("fontId") in bold)


def _rich_text(item: _Element) -> str:
    """Without the phonetic guides of Japanese text."""
    runs = (run for run in item.iter("{*}t") if (parent := run.getparent()) is None or name_of(parent) != "rPh")
    return _unescaped("".join(run.text or "" for run in runs))


def _unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    units = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
