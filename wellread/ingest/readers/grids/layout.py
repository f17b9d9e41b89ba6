"""Where a grid's tables are, and what stands around each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from wellread.ingest.readers.grids.headers import SAMPLE, column_sorts, contrast, find_header, is_header, stands_out
from wellread.ingest.readers.grids.rows import Row, is_field, is_sentence, is_title, sort_of

WIDEST_ROW_OF_TABLES = 16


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


def _mark_gaps(rows: Sequence[Row]) -> None:
    """Some exports leave an empty line after every row, and that parts nothing."""
    usual = min((row.first - above.last for above, row in pairwise(rows)), default=1) if len(rows) > 2 else 1
    for above, row in pairwise(rows):
        row.after_gap = row.first - above.last > min(usual, 2)


def _side_by_side(rows: list[Row]) -> Iterator[list[Row]]:
    columns = sorted(set[int]().union(*(row.cells for row in rows)))
    edges = [column for before, column in pairwise(columns) if column > before + 1]
    for edge, following in zip(
        edges[:WIDEST_ROW_OF_TABLES], [*edges[1:], columns[-1] + 1] if edges else [], strict=False
    ):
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
    are_titled = all(side and side[0].is_lone and is_title(side[0]) for side in (left, right))
    left, right = ([row for row in side if not row.is_lone] for side in (left, right))
    if len(left) < 2 or len(right) < 2 or not is_header(right[0], right[1:]):
        return False
    if column_sorts(right[1:]).get(right[0].start, "label") == "value" or any(row.after_gap for row in right[1:3]):
        return False
    repeats_a_name = left[0].cells[left[0].start] == right[0].cells[right[0].start]
    differ = left[0].first != right[0].first or abs(left[-1].first - right[-1].first) > 1
    return repeats_a_name or are_titled or (differ and not any(row.after_gap for row in right[1:]))


def _stacked(rows: list[Row]) -> Iterator[list[Row]]:
    """Empty rows and lone cells also occur inside a table, so a new one needs more evidence than that."""
    start, previous = 0, None  # of the table so far: its first row, and its latest with several cells
    current: _Table | None = None
    for at, row in enumerate(rows):
        if row.is_lone:
            continue
        if previous is not None and (row.after_gap or at > previous + 1):
            if current is None or current.rows < 2 * SAMPLE:
                current = _Table(rows[start : min(previous + 1, start + 200)])
            between = range(previous + 1, at + 1)
            cut = _cut(rows, between)
            if current.is_ended_by(rows[cut:at], row, rows[at + 1 : at + 1 + SAMPLE], has_gap=rows[cut].after_gap):
                yield rows[start:cut]
                start, current = cut, None
        previous = at
    yield rows[start:]


def _cut(rows: Sequence[Row], between: range) -> int:
    """Notes stay with the table above, and titles go with the one below."""
    gaps = [at for at in between if rows[at].after_gap]
    titled = (at for at in gaps or between if at == between[-1] or is_title(rows[at]))
    return next(titled, gaps[-1] if gaps else between[-1])


class _Table:
    """The top of the table that is being read."""

    def __init__(self, rows: Sequence[Row]) -> None:
        start, end = find_header(rows)
        self.rows, self._header, self._body = len(rows), rows[start:end], rows[end:]
        self._has_title = any(map(is_title, rows[:start]))
        self._columns = set[int]().union(*(row.cells for row in rows[start:]))
        self._sorts = column_sorts(self._body)

    def is_ended_by(self, titles: Sequence[Row], row: Row, following: Sequence[Row], *, has_gap: bool) -> bool:
        following = _until_gap(following)
        if any(row.cells == each.cells for each in self._header):
            return True
        if self._columns.isdisjoint(row.cells):
            return True
        if not following or not is_header(row, following):
            return False
        naming, alike = contrast(row, column_sorts(following))
        is_wider = len(row.cells) > len(self._columns)
        if not self._body:  # so far there is one row, which may be a header that stands apart from its body
            return is_wider and has_gap and not alike and len(row.cells) > len(self._columns) + 1
        if alike:
            return False
        labels = [column for column, cell in row.cells.items() if sort_of(cell) == "label"]
        if naming > 1 or stands_out(row, following) or (naming and (row.stressed or len(labels) == len(row.cells))):
            return True
        if not has_gap or len(labels) < len(row.cells):
            return False
        if is_wider or any(self._sorts.get(column, "label") != "label" for column in labels):
            return True
        has_parts = any(each.is_lone for each in self._body)
        return bool(titles) and not has_parts and (self._has_title or set(row.cells) != self._columns)


def _until_gap(rows: Sequence[Row]) -> Sequence[Row]:
    """A header may stand apart from its body, so the first gaps do not count."""
    return rows[: next((at for at in range(2, len(rows)) if rows[at].after_gap), len(rows))]


def _section(rows: list[Row]) -> Section:
    if all(row.is_lone for row in rows):
        return _single_column(rows)
    start, end = find_header(rows)
    last = 1 + max(at for at, row in enumerate(rows) if not row.is_lone)
    columns = set[int]().union(*(row.cells for row in rows[start:last]))
    while last < len(rows) and _is_a_record(rows[last], columns):
        last += 1
    table = rows[start:last]
    if end >= last or len(table) == 1 or (start == end and all(is_field(row) or row.is_lone for row in table)):
        return Section(rows[:start], below=rows[start:])
    return Section(rows[:start], rows[start:end], rows[end:last], rows[last:])


def _is_a_record(lone: Row, columns: set[int]) -> bool:
    """For a lone cell at a table's end, which may also be a note."""
    is_figure = sort_of(lone.cells[lone.start]) != "label"
    return lone.start in columns and (is_figure or not (lone.after_gap or is_sentence(lone.text)))


def _single_column(rows: list[Row]) -> Section:
    """A list under its name, or else running text."""
    start = next((at for at in range(1, min(len(rows) - 2, 5)) if rows[at].after_gap and is_title(rows[at - 1])), 0)
    while start < len(rows) - 1 and rows[start].text.startswith("#"):
        start += 1
    name, *entries = rows[start:]
    is_list = len(entries) > 1 and all(row.start == name.start for row in entries)
    if not is_list or sum(is_sentence(row.text) for row in entries) * 2 > len(entries):
        titled = start + (is_title(name) and bool(entries))
        return Section(rows[:titled], below=rows[titled:])
    if is_title(name) and sort_of(name.text) == "label":
        return Section(rows[:start], [name], entries)
    return Section(rows[:start], body=rows[start:])
