"""Finds the tables, titles and notes in a grid of cells, from a sheet or a delimited file.

`find_sections` splits the rows into tables and finds each one's header. `add_sections` turns the result into blocks.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median_high
from typing import Literal

from wellread.ingest.blocks import Lines, Outline, labelled_cells, table_text
from wellread.ingest.struck import unmarked

CellType = Literal["label", "year", "date", "value", "blank"]
_LONGEST_TITLE = 160  # characters
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"(?i)(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|(?:19|20)\d\d-[01]\d|\d{{4}}年\d\d?月(?:\d\d?日)?"
    rf"|(?:\d\d?[-. ]+)?{_MONTH}[- ](?:\d\d?, )?\d{{2,4}})(?:[ T]\d\d?:[\d:.+Z-]+(?: [AP]M)?)?"
)
_UNIT = r"(?:[A-Z]{0,2}[$€£¥￥₹₩₽₺%‰]|[A-Z]{3}(?= |$)|kr\.?|zł|Kč)"
_VALUE = re.compile(
    rf"[-+−(\s]*{_UNIT}?[-+−(\s]*[.,]?\d[\d\s.,:/'’()-]*(?:[eE][-+]?\d+| ?[AP]M)?\s*{_UNIT}?\)?"
    r"|(?i:true|false)|[^@\s]+@[^@\s]+\.\w+|https?://\S+"
)
_UNIT_ALONE = re.compile(r"[$€£¥%](?: ?(?:'?000s?|k|m|bn))?|\[[^\]]{1,12}\]|\([^\d()]{1,12}\)")
_YEAR = re.compile(r"(?:19|20)\d\d")
_BLANK = re.compile(r"(?i)[-–—?.*\s$€£]+|n/?a|n\.a\.|nan|null|none|tb[acd]|#[A-Z/0]+[!?]?|=.+")
_SENTENCE = re.compile(r"(?s)(?:\S+\s+){4}.*[.!?]|.{12,}。|[#*].*")
_SAMPLE = 12  # rows that show what a column holds
_LONGEST_PREAMBLE = 40
_DEEPEST = 4  # rows in one header
_WIDEST_ROW_OF_TABLES = 16
_TITLE_LINES = 4  # more would crowd the nearest ones out of a chunk's context
_SPARSEST = 20  # a table with more empty cells than this for each filled one is written without them


class RoundedCell(str):
    """A cell as its sheet shows it, such as "$10" or "5 Mar". Totals need it in full: "$10.4" or "2026-03-05"."""

    in_full: str

    def __new__(cls, shown: str, in_full: str) -> "RoundedCell":
        cell = super().__new__(cls, shown)
        cell.in_full = in_full
        return cell


@dataclass(slots=True, eq=False)
class Row:
    """Only the filled cells, by their column from 0. `first` and `last` are a file's lines, or a sheet's row twice."""

    first: int
    last: int
    cells: dict[int, str]
    stressed: bool = False  # bold, or declared to be a header
    spans: dict[int, int] | None = None  # the last column of each cell that is merged sideways
    comments: dict[int, str] | None = None
    after_gap: bool = False

    @property
    def lines(self) -> Lines:
        return self.first, self.last

    @property
    def is_lone(self) -> bool:
        return len(self.cells) == 1

    @property
    def start(self) -> int:
        return next(iter(self.cells))

    @property
    def text(self) -> str:
        *leading, last = map(self.commented, self.cells)
        return "".join(f"{cell} " if cell.endswith((":", "：")) else f"{cell} | " for cell in leading) + last

    def commented(self, column: int) -> str:
        if self.comments and column in self.comments and column in self.cells:
            return f"{self.cells[column]} [comment: {self.comments[column]}]"
        return self.cells.get(column, "")


@dataclass
class Section:
    """A table with its titles and notes. Any part may be empty, and each filled cell is in exactly one."""

    above: list[Row] = field(default_factory=list)
    header: list[Row] = field(default_factory=list)
    body: list[Row] = field(default_factory=list)
    below: list[Row] = field(default_factory=list)


def find_sections(rows: list[Row]) -> list[Section]:
    """`rows` are in order, and none is empty."""
    _mark_gaps(rows)
    return [
        _section(table)
        for side in _side_by_side(rows)
        for stacked in _stacked(side)
        for table in _side_by_side(stacked)
    ]


def add_sections(outline: Outline, sections: Iterable[Section], sheet: str | None = None) -> None:
    """Titles begin at level 2, below a sheet's name. Those that stand apart at the top hold for later tables too."""
    shared = first_titles = 0
    for number, section in enumerate(sections):
        titles = [row for row in section.above if _is_title(row)][:_TITLE_LINES]
        level = 2 + min(shared, max(first_titles - len(titles), 0))
        if section.header or titles:
            outline.close_headings(level)
        if number == 0:
            apart = max((at for at, row in enumerate(titles) if row.after_gap), default=0)
            shared, first_titles = (apart, len(titles)) if section.header else (len(titles), 2 * _TITLE_LINES)
        for row in section.above:
            if row in titles:
                outline.heading(level + titles.index(row), row.text, sheet=sheet, line=row.first)
            else:
                outline.add("text", row.text, sheet=sheet, lines=row.lines)
        if section.body:
            _add_table(outline, section, sheet)
        for row in section.header:  # in the header itself, a comment would fill every chunk
            for column in sorted((row.comments or {}).keys() & row.cells.keys()):
                outline.add("text", row.commented(column), sheet=sheet, lines=row.lines)
        for row in section.below:
            outline.add("text", row.text, sheet=sheet, lines=row.lines)


def _add_table(outline: Outline, section: Section, sheet: str | None) -> None:
    header, body = section.header, section.body
    names = _column_names(header)
    columns = sorted(set(names).union(*(row.cells for row in body)))
    if len(columns) * len(body) > _SPARSEST * sum(len(row.cells) for row in body) + 100_000:
        _add_sparse(outline, section, names, sheet)
        return
    top = (header[0].first, header[-1].last) if header else body[0].lines
    cells = [[names.get(column, "") for column in columns]]
    cells += ([row.commented(column) for column in columns] for row in body)
    places = {column: place for place, column in enumerate(columns)}
    unrounded = tuple(
        (at, places[column], cell.in_full)
        for at, row in enumerate(body)
        for column, cell in row.cells.items()
        if isinstance(cell, RoundedCell)
    )
    outline.table(cells, sheet=sheet, lines=[top, *(row.lines for row in body)], unrounded=unrounded)


def _add_sparse(outline: Outline, section: Section, names: dict[int, str], sheet: str | None) -> None:
    for row in section.header:
        outline.add("text", row.text, sheet=sheet, lines=row.lines)
    for row in section.body:
        outline.add("text", _labelled(row, names), sheet=sheet, lines=row.lines)


def _labelled(row: Row, names: dict[int, str]) -> str:
    pair = [[names.get(column, "") for column in row.cells], [*map(row.commented, row.cells)]]
    header, _, values = table_text(pair).split("\n")
    return labelled_cells(header, values)


def _mark_gaps(rows: Sequence[Row]) -> None:
    """Some exports leave an empty line after every row, which is then no gap between tables."""
    usual = min((row.first - above.last for above, row in pairwise(rows)), default=1) if len(rows) > 2 else 1
    for above, row in pairwise(rows):
        row.after_gap = row.first - above.last > min(usual, 2)


def _side_by_side(rows: list[Row]) -> Iterator[list[Row]]:
    columns = sorted(set[int]().union(*(row.cells for row in rows)))
    edges = [column for before, column in pairwise(columns) if column > before + 1]
    for edge, following in pairwise([*edges, max(columns, default=0) + 1][: _WIDEST_ROW_OF_TABLES + 1]):
        left, right = _between(rows, 0, edge), _between(rows, edge, following)
        if _are_apart(left, right):
            yield left
            rows = _between(rows, edge, columns[-1] + 1)
    if rows:
        yield rows


def _between(rows: Sequence[Row], start: int, end: int) -> list[Row]:
    parts = ((row, {column: cell for column, cell in row.cells.items() if start <= column < end}) for row in rows)
    kept = [replace(row, cells=cells, after_gap=False) for row, cells in parts if cells]
    _mark_gaps(kept)
    return kept


def _are_apart(left: list[Row], right: list[Row]) -> bool:
    """An empty column may only be a spacer. A table of its own has a header, and its own labels or its own length."""
    are_titled = all(side and side[0].is_lone and _is_title(side[0]) for side in (left, right))
    left, right = ([row for row in side if not row.is_lone] for side in (left, right))
    if len(left) < 2 or len(right) < 2 or not _is_header(right[0], right[1:]):
        return False
    if _column_types(right[1:]).get(right[0].start, "label") == "value" or any(row.after_gap for row in right[1:3]):
        return False
    repeats_a_name = left[0].cells[left[0].start] == right[0].cells[right[0].start]
    differ = left[0].first != right[0].first or abs(left[-1].first - right[-1].first) > 1
    return repeats_a_name or are_titled or (differ and not any(row.after_gap for row in right[1:]))


def _stacked(rows: list[Row]) -> Iterator[list[Row]]:
    """Empty rows and lone cells also occur inside a table, so a new one needs more evidence than that."""
    start, previous = 0, None  # of the table so far: its first row, and its latest with several cells
    current: _TableTop | None = None
    for at, row in enumerate(rows):
        if row.is_lone:
            continue
        if previous is not None and (row.after_gap or at > previous + 1):
            if current is None or current.rows < 2 * _SAMPLE:
                current = _TableTop(rows[start : min(previous + 1, start + 200)])
            between = range(previous + 1, at + 1)
            cut = _cut(rows, between)
            if current.is_ended_by(rows[cut:at], row, rows[at + 1 : at + 1 + _SAMPLE], has_gap=rows[cut].after_gap):
                yield rows[start:cut]
                start, current = cut, None
        previous = at
    yield rows[start:]


def _cut(rows: Sequence[Row], between: range) -> int:
    """Notes stay with the table above, and titles go with the one below."""
    gaps = [at for at in between if rows[at].after_gap]
    titled = (at for at in gaps or between if at == between[-1] or _is_title(rows[at]))
    return next(titled, gaps[-1] if gaps else between[-1])


class _TableTop:
    """The top of the table that is being read."""

    def __init__(self, rows: Sequence[Row]) -> None:
        start, end = _find_header(rows)
        self.rows = len(rows)
        self._header = rows[start:end]
        self._body = rows[end:]
        self._has_title = any(map(_is_title, rows[:start]))
        self._columns = set[int]().union(*(row.cells for row in rows[start:]))
        self._types = _column_types(self._body)

    def is_ended_by(self, titles: Sequence[Row], row: Row, following: Sequence[Row], *, has_gap: bool) -> bool:
        following = _until_gap(following)
        if any(row.cells == each.cells for each in self._header):
            return True
        if self._columns.isdisjoint(row.cells):
            return True
        if not following or not _is_header(row, following):
            return False
        naming, alike = _contrast(row, _column_types(following))
        is_wider = len(row.cells) > len(self._columns)
        if not self._body:  # so far there is one row, which may be a header that stands apart from its body
            return is_wider and has_gap and not alike and len(row.cells) > len(self._columns) + 1
        if alike:
            return False
        labels = [column for column, cell in row.cells.items() if _cell_type(cell) == "label"]
        if naming > 1 or _stands_out(row, following) or (naming and (row.stressed or len(labels) == len(row.cells))):
            return True
        if not has_gap or len(labels) < len(row.cells):
            return False
        if is_wider or any(self._types.get(column, "label") != "label" for column in labels):
            return True
        has_parts = any(each.is_lone for each in self._body)
        return bool(titles) and not has_parts and (self._has_title or set(row.cells) != self._columns)


def _until_gap(rows: Sequence[Row]) -> Sequence[Row]:
    """A header may stand apart from its body, so the first gaps do not count."""
    return rows[: next((at for at in range(2, len(rows)) if rows[at].after_gap), len(rows))]


def _section(rows: list[Row]) -> Section:
    if all(row.is_lone for row in rows):
        return _single_column(rows)
    start, end = _find_header(rows)
    last = 1 + max(at for at, row in enumerate(rows) if not row.is_lone)
    columns = set[int]().union(*(row.cells for row in rows[start:last]))
    while last < len(rows) and _is_a_record(rows[last], columns):
        last += 1
    table = rows[start:last]
    if end >= last or len(table) == 1 or (start == end and all(_is_field(row) or row.is_lone for row in table)):
        return Section(rows[:start], below=rows[start:])
    return Section(rows[:start], rows[start:end], rows[end:last], rows[last:])


def _is_a_record(lone: Row, columns: set[int]) -> bool:
    """For a lone cell at a table's end, which may also be a note."""
    is_figure = _cell_type(lone.cells[lone.start]) != "label"
    return lone.start in columns and (is_figure or not (lone.after_gap or _is_sentence(lone.text)))


def _single_column(rows: list[Row]) -> Section:
    """A list under its name, or else running text."""
    start = next((at for at in range(1, min(len(rows) - 2, 5)) if rows[at].after_gap and _is_title(rows[at - 1])), 0)
    while start < len(rows) - 1 and rows[start].text.startswith("#"):
        start += 1
    name, *entries = rows[start:]
    is_list = len(entries) > 1 and all(row.start == name.start for row in entries)
    if not is_list or sum(_is_sentence(row.text) for row in entries) * 2 > len(entries):
        titled = start + (_is_title(name) and bool(entries))
        return Section(rows[:titled], below=rows[titled:])
    if _is_title(name) and _cell_type(name.text) == "label":
        return Section(rows[:start], [name], entries)
    return Section(rows[:start], body=rows[start:])


def _cell_type(cell: str) -> CellType:
    """By its look, since delimited text has no types and sheets often hold numbers as text."""
    if len(cell := unmarked(cell)) > 100:
        return "label"
    if _YEAR.fullmatch(cell):
        return "year"
    if _DATE.fullmatch(cell):
        return "date"
    if _VALUE.fullmatch(cell):
        return "value"
    return "blank" if _BLANK.fullmatch(cell) else "label"


def _is_unit(cell: str) -> bool:
    return bool(_UNIT_ALONE.fullmatch(cell))


def _is_sentence(text: str) -> bool:
    return len(text) > _LONGEST_TITLE or bool(_SENTENCE.fullmatch(text))


def _is_field(row: Row) -> bool:
    """Whether it is a label and its value, as in "Printed on: 3 May"."""
    return row.cells[row.start].endswith((":", "：")) and not row.is_lone


def _is_title(row: Row) -> bool:
    kinds = [_cell_type(cell) for cell in row.cells.values()]
    is_caption = len(kinds) == 2 and max(row.cells) - row.start > 1 and not _is_field(row)
    return (row.is_lone or is_caption) and kinds[0] in ("label", "year", "date") and not _is_sentence(row.text)


def _column_types(rows: Sequence[Row]) -> dict[int, CellType]:
    seen: dict[int, Counter[CellType]] = {}
    for row in rows[:_SAMPLE]:
        for column, cell in row.cells.items():
            if not row.is_lone and (kind := _cell_type(cell)) != "blank":
                seen.setdefault(column, Counter())[kind] += 1
    # On a tie the later sort wins, since the first rows may still belong to the header.
    return {column: max(reversed(counts), key=counts.__getitem__) for column, counts in seen.items()}


def _contrast(row: Row, columns: dict[int, CellType]) -> tuple[int, int]:
    """Of a row's cells in columns of figures or dates: how many look like names, and how many like values."""
    naming = alike = 0
    for column, cell in row.cells.items():
        kind, held = _cell_type(cell), columns.get(column, "label")
        if kind == "blank":
            continue
        if kind == "label" or (kind in ("year", "date") and kind != held):
            naming += held != "label"
        else:
            alike += held != "label"
    return naming, alike


def _counts_up(row: Row) -> bool:
    """Whether its cells number the columns: 1, 2, 3, 4."""
    numbers = [int(cell) for cell in row.cells.values() if len(cell) < 5 and cell.isdecimal()]
    return len(numbers) > 3 and all(after == before + 1 for before, after in pairwise(numbers))


def _stands_out(row: Row, following: Sequence[Row]) -> bool:
    return row.stressed and not all(each.stressed for each in following[:3] if not each.is_lone)


def _is_header(row: Row, following: Sequence[Row]) -> bool:
    """For a table's first row, which is its header unless it looks like the rest."""
    if _is_field(row) and following and _is_field(following[0]):
        return False
    naming, alike = _contrast(row, _column_types(following))
    alike += len(row.cells) == 2 and _cell_type(row.cells[max(row.cells)]) == "value"  # a name and its value
    has_corner = row.start > min((each.start for each in following[:1]), default=row.start)
    is_numbered = _counts_up(row) and not any(map(_counts_up, following[:1]))
    return naming >= alike or has_corner or is_numbered or _stands_out(row, following)


def _find_header(rows: Sequence[Row]) -> tuple[int, int]:
    """Where the header starts and ends. It is empty if there is none; what stands before it is a preamble."""
    top = rows[: _LONGEST_PREAMBLE + _SAMPLE]
    usual = median_high([len(row.cells) for row in rows[:200] if not row.is_lone] or [1])
    main = next((at for at in range(min(len(top), _LONGEST_PREAMBLE)) if _is_main(top, at, usual)), 0)
    start, end = main, main + _is_header(top[main], top[main + 1 :])
    while start and end - start < _DEEPEST and _sits_above(top[start - 1], top[start], has_names=end > start):
        start -= 1
    while start < end < len(top) - 1 and end - start < _DEEPEST and _sits_below(top[end - 1], top[end], top[end + 1 :]):
        end += 1
    return start, end


def _is_main(rows: Sequence[Row], at: int, usual: int) -> bool:
    row = rows[at]
    if row.is_lone and usual > 1:
        return False
    if len(row.cells) >= 0.75 * usual:
        wider = (each for each in rows[at + 1 : at + _SAMPLE] if len(each.cells) > len(row.cells))
        return not _is_field(row) or not any(wider)
    # Sparse records are narrower than the rest too, so a narrow row is a preamble only if a header follows it.
    wide = next((later for later in range(at, len(rows)) if len(rows[later].cells) >= 0.75 * usual), None)
    return wide is None or not _is_header(rows[wide], rows[wide + 1 :])


def _sits_above(row: Row, below: Row, *, has_names: bool) -> bool:
    """Whether it names groups of the columns below, or the few that the row below leaves out."""
    if below.after_gap or _is_field(row) or any(_cell_type(cell) == "value" for cell in row.cells.values()):
        return False
    if row.is_lone:
        return has_names and row.start > below.start and bool(row.spans)
    return not has_names or bool(row.spans) or row.start > below.start or _repeats(below)


def _sits_below(above: Row, row: Row, following: Sequence[Row]) -> bool:
    """Whether it divides the columns above, or gives their units."""
    columns = _column_types(following)
    naming, alike = _contrast(row, columns)
    if not row.after_gap and all(map(_is_unit, row.cells.values())) and not alike:
        return True
    if alike or row.after_gap or (row.is_lone and row.start <= following[0].start):
        return False
    if any(last in row.cells and first in row.cells for first, last in (above.spans or {}).items()):
        return bool(naming) or row.stressed or row.cells.get(above.start) in (None, above.cells[above.start])
    figures = sum(held != "label" for column, held in columns.items() if column in row.cells)
    is_apart = row.start > following[0].start or (row.stressed and not following[0].stressed)
    divides = _repeats(above) or not row.cells.keys() <= above.cells.keys()
    return naming == figures > 0 and (is_apart or (naming > 1 and (divides or naming == len(row.cells))))


def _repeats(row: Row) -> bool:
    return len(set(row.cells.values())) < len(row.cells)


def _names_groups(row: Row, lowest: Row) -> bool:
    """Whether a header row with no merged cells names groups of columns, as in an export to CSV."""
    return row is not lowest and not row.spans and (_repeats(lowest) or not row.cells.keys() <= lowest.cells.keys())


def _column_names(header: Sequence[Row]) -> dict[int, str]:
    """Each column's names from top to bottom, as in "2024 Sales"."""
    columns = sorted({column for row in header for column in row.cells})
    names: dict[int, dict[str, None]] = {column: {} for column in columns}
    for row in header:
        name, reach, has_groups = "", -1, _names_groups(row, header[-1])
        for column in columns:
            if column in row.cells:
                name, reach = row.cells[column], (row.spans or {}).get(column, column)
                reach = columns[-1] if column in header[-1].cells and has_groups else reach
            if column <= reach:
                names[column][name] = None
    return {column: " ".join(parts) for column, parts in names.items()}
