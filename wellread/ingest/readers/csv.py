"""CSV, TSV and other delimited text, as tables whose rows know their lines in the file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from wellread.decoding import decode
from wellread.ingest.blocks import Document, Outline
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
    rows: list[Row] = []
    widths: dict[int, int] = {}  # the number of fields, by a record's first line
    strays: list[int] = []  # lines with a quote that is not closed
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
            if record.has_stray_quote and not is_note:
                strays.append(record.first)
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


def _is_note(record: CsvRecord, delimiter: str, width: int, *, is_above_table: bool) -> bool:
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
    return f"lines {listed}" if len(numbers) > 1 else f"line {listed}"


# --- Delimited text to records. The csv module lets one stray quote swallow the lines after it silently.

_QUOTED = re.compile(r' *+"((?:[^"]++|"")*+)"')


class CsvRecord(NamedTuple):
    first: int
    last: int
    fields: list[str]
    written: str
    has_stray_quote: bool = False


def records(text: str, delimiter: str, width: int = 0, line: int = 1) -> Iterator[CsvRecord]:
    """Empty lines give none. `width`, the usual number of fields, tells a stray quote from a quoted line break."""
    at = 0
    while at < len(text):
        end = _line_end(text, at)
        written = text[at:end]
        if '"' in written and not written.startswith("# "):
            fields, end, has_stray_quote = _fields(text, at, delimiter, width)
            written = text[at:end]
            yield CsvRecord(line, line := line + written.count("\n"), fields, written, has_stray_quote)
        elif written.strip():
            yield CsvRecord(line, line, written.split(delimiter), written)
        at, line = end + 1, line + 1


def _line_end(text: str, at: int) -> int:
    return end if (end := text.find("\n", at)) >= 0 else len(text)


@cache
def _patterns(delimiter: str) -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """A field's end; a plain field; and a quoted one whose inner quotes have a backslash or nothing to mark them."""
    mark = re.escape(delimiter)
    edge = rf"(?:(?!{mark}) )*+(?={mark}|\n|\Z)"
    loose = rf' *+"((?:\\"|(?!{mark}")[^\n])*?)"{edge}'
    return re.compile(edge), re.compile(rf"[^{mark}\n]*"), re.compile(loose)


def _fields(text: str, at: int, delimiter: str, width: int) -> tuple[list[str], int, bool]:
    edge, plain, loose = _patterns(delimiter)
    fields, has_stray_quote = list[str](), False
    while True:
        quoted = None if text.startswith(delimiter, at) else _QUOTED.match(text, at)
        closed = quoted and edge.match(text, quoted.end())
        if quoted and closed and not _swallows_rows(text, quoted, delimiter, width, len(fields)):
            value, at = quoted[1].replace('""', '"'), closed.end()
        elif quoted and not has_stray_quote and not closed and (mended := loose.match(text, at)):
            value, at = mended[1].replace('\\"', '"'), mended.end()
        else:
            bare = plain.match(text, at)
            assert bare
            value, at = bare[0], bare.end()
            has_stray_quote |= value.lstrip().startswith('"') and value.count('"') % 2 == 1
        fields.append(value)
        if not text.startswith(delimiter, at):
            return fields, at, has_stray_quote
        at += 1


def _swallows_rows(text: str, quoted: re.Match[str], delimiter: str, width: int, before: int) -> bool:
    """Whether each line between the quotes would be a whole record without them."""
    if width < 2 or "\n" not in quoted[1]:
        return False
    first, *others = text[quoted.start() : _line_end(text, quoted.end())].split("\n")
    counts = [before + first.count(delimiter), *(line.count(delimiter) for line in others if line)]
    # In an address, a comma is followed by a space.
    return all(count == width - 1 for count in counts) and f"{delimiter} " not in quoted[1]


# --- Finding the delimiter. csv.Sniffer fails on titles, decimal commas and single columns.

DELIMITERS = "\t;|,"  # on a tie the earlier wins, since it is the less likely to be part of a value
NO_DELIMITER = "\0"  # decoded text holds none
SAMPLE_CHARACTERS, SAMPLE_RECORDS = 1_000_000, 300
_NUMBER_WITH_COMMAS = re.compile(r"[-+$€£ ]*(\d[\d. ]*,\d+|\d{1,3}(,\d{3})+(\.\d+)?)[ %€]*")


def find_delimiter(text: str) -> str:
    scores = {delimiter: _score(_sample(text, delimiter), delimiter) for delimiter in DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > 0 else NO_DELIMITER


def usual_width(text: str, delimiter: str) -> int:
    return _width(_sample(text, delimiter))


def _sample(text: str, delimiter: str) -> list[CsvRecord]:
    sample = list(islice(records(text[:SAMPLE_CHARACTERS], delimiter), SAMPLE_RECORDS))
    return [record for record in sample if not record.written.startswith("#")] or sample


def _width(sample: list[CsvRecord]) -> int:
    widths = Counter(len(record.fields) for record in sample if len(record.fields) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _score(sample: list[CsvRecord], delimiter: str) -> float:
    """How many records the delimiter splits cleanly. Those of the usual width count most."""
    width = _width(sample)
    split = [record for record in sample if len(record.fields) > 1]
    if not split or _is_one_column(sample, split, delimiter):
        return 0
    return sum(
        (1 if len(record.fields) == width else 0.6) * (0.3 if any(map(_is_cut, record.fields)) else 1)
        for record in split
    ) * (0.9 if all(_is_prose(record, delimiter) for record in split) else 1)


def _is_cut(field: str) -> bool:
    return field.count('"') % 2 == 1 or any(f'"{each}' in field or f'{each}"' in field for each in "\t;|")


def _is_prose(record: CsvRecord, delimiter: str) -> bool:
    return delimiter in ",;" and record.written.count(delimiter) == record.written.count(f"{delimiter} ")


def _is_one_column(sample: list[CsvRecord], split: list[CsvRecord], delimiter: str) -> bool:
    """Under a single name, commas belong to the values: "Smith, John" or "1,5"."""
    if len(sample[0].fields) > 1:
        return False
    if all(_NUMBER_WITH_COMMAS.fullmatch(record.written) for record in split):
        return True
    is_irregular = len(split) < len(sample) - 1 or len({len(record.fields) for record in split}) > 1
    has_figures = any(field.strip()[:1].isdigit() for record in split for field in record.fields[1:])
    return (is_irregular or not has_figures) and all(_is_prose(record, delimiter) for record in split)
