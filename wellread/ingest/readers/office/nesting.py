"""Tables from formats that only mark where cells and rows end."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from wellread.ingest.readers.office.content import Cell, Item, Table

_DEEPEST = 20


@dataclass
class CellShape:
    right: int = 0
    continues_left: bool = False
    continues_above: bool = False


@dataclass
class _Open:
    rows: list[list[Cell]] = field(default_factory=list)
    cells: list[list[Item]] = field(default_factory=list)
    content: list[Item] = field(default_factory=list)


class Nesting:
    """`depth` is the number of tables around a place."""

    def __init__(self) -> None:
        self._open = [_Open()]

    def add(self, items: list[Item], depth: int) -> None:
        self._reach(depth).content += items

    def end_cell(self, items: list[Item], depth: int) -> None:
        table = self._reach(max(depth, 1))
        table.cells.append(table.content + items)
        table.content = []

    def end_row(self, depth: int, left: int, shapes: Sequence[CellShape]) -> None:
        _end_row(self._reach(max(depth, 1)), left, shapes)

    def finish(self) -> list[Item]:
        return self._reach(0).content

    def _reach(self, depth: int) -> _Open:
        depth = min(max(depth, 0), _DEEPEST)
        while len(self._open) > depth + 1:
            _end_row(table := self._open.pop(), 0, ())
            self._open[-1].content += [Table(table.rows), *table.content]
        self._open += [_Open() for _ in range(depth + 1 - len(self._open))]
        return self._open[-1]


def _end_row(table: _Open, left: int, shapes: Sequence[CellShape]) -> None:
    row: list[Cell] = []
    for number, content in enumerate(table.cells):
        shape = shapes[number] if number < len(shapes) else CellShape()
        right = max(shape.right, left + 1)
        if row and shape.continues_left and not content:
            row[-1].right = right
        else:
            row.append(Cell(content, left, right, shape.continues_above))
        left = right
    table.rows.append(row)
    table.cells = []
