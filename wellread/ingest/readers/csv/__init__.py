"""CSV, TSV and their kin, as tables whose rows know their lines."""

import re

from wellread.decoding import decode
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers.csv.dialect import find_delimiter, usual_width
from wellread.ingest.readers.csv.records import Record, records
from wellread.ingest.readers.grids import Row, Section, add_sections, find_sections
from wellread.ingest.readers.source import Source

_DECLARED = re.compile(r'(?i)"?sep=([^\n"])"?[,;\t ]*(\n|\Z)')
_RECORD = re.compile(r'(?=\S)(?:[^"\n]++|"[^"]*+"?)++')
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')  # how exports stop Excel from dropping leading zeros
_FENCE = re.compile(r"```\w*")  # pasted from a chat
_COMMENT = re.compile(r"#(?![\d,;|\t]|[A-Z/0]+[!?]|N/A)")


def read(source: Source) -> Document:
    text, warnings = decode(source.data)
    declared = _DECLARED.match(text)
    text = text[declared.end() if declared else 0 :].rstrip("\x1a")
    source.expect_rows(text.count("\n") + 1, _RECORD.finditer(text))
    delimiter = declared[1] if declared else find_delimiter(text)
    width = usual_width(text, delimiter)
    rows, widths, strays = list[Row](), dict[int, int](), list[int]()
    is_above_table = True
    for record in records(text, delimiter, width, line=2 if declared else 1):
        source.count_rows(1)
        if _FENCE.fullmatch(record.written):
            continue
        is_note = _is_note(record, delimiter, width, is_above_table=is_above_table)
        is_above_table &= is_note or len(record.fields) != width
        fields = [record.written.rstrip(delimiter)] if is_note else record.fields
        if cells := {column: value for column, field in enumerate(fields) if (value := _value(field))}:
            rows.append(Row(record.first, record.last, cells))
            widths[record.first] = len(fields)
            strays += [record.first] * (record.has_stray_quote and not is_note)
    outline, sections = Outline(), find_sections(rows)
    add_sections(outline, sections)
    if strays:
        warnings.append(f"a quote is not closed on {_lines(strays)}, and was read as text; close it or remove it")
    if long := _longer_than_their_header(sections, widths):
        warnings.append(
            f"there are more values than column names on {_lines(long)}, so some may stand under the wrong name; "
            f"put quotes around values that hold {delimiter!r}"
        )
    if sections and not text.endswith("\n") and _is_cut_short(sections[-1], rows[-1], widths):
        warnings.append(f"its last row, on line {rows[-1].first}, is incomplete; check that the file was not cut short")
    return Document(outline.blocks, warnings=warnings)


def _is_note(record: Record, delimiter: str, width: int, *, is_above_table: bool) -> bool:
    """A comment, or a title whose commas are only punctuation."""
    written = record.written
    if _COMMENT.match(written) and len(record.fields) != width:
        return True
    is_punctuated = delimiter in ",;" and 0 < written.count(delimiter) == written.count(f"{delimiter} ")
    if not is_punctuated or written.startswith('"'):
        return False
    return written.startswith("# ") or (is_above_table and len(record.fields) != width)


def _value(field: str) -> str:
    field = field.strip()
    return kept[1].strip() if field.startswith('="') and (kept := _KEPT_AS_TEXT.fullmatch(field)) else field


def _longer_than_their_header(sections: list[Section], widths: dict[int, int]) -> list[int]:
    named = ((each.body, max(widths[row.first] for row in each.header)) for each in sections if each.header)
    return sorted({row.first for body, width in named for row in body if max(row.cells) >= width})


def _is_cut_short(section: Section, last: Row, widths: dict[int, int]) -> bool:
    above = [*section.header, *section.body[-20:-1]]
    is_in_table = bool(above and section.body) and section.body[-1].first == last.first
    return is_in_table and all(widths[row.first] > widths[last.first] for row in above)


def _lines(numbers: list[int]) -> str:
    listed = ", ".join(map(str, numbers[:5])) + (f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else "")
    return f"line{'s' * (len(numbers) > 1)} {listed}"
