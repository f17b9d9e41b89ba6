"""The rules by which a Word file numbers its lists."""

import struct

from wellread.ingest.readers.doc.structure import Entry, WordFile
from wellread.ingest.readers.office.compound import number
from wellread.ingest.readers.office.numbering import BULLET, Counters, Level

_STYLES = {1: "I", 2: "i", 3: "A", 4: "a", 22: "01", 23: BULLET, 255: ""}
_PLACES = {depth: f"%{depth + 1}" for depth in range(9)}
_RULE_SIZE = _LEVEL_SIZE = 28
_USE_SIZE = 16


class Lists:
    """A paragraph names a use of a rule. Uses of one rule count on from one another, unless they restart."""

    def __init__(self, file: WordFile) -> None:
        self._counters = Counters()
        self._uses: dict[int, tuple[int, dict[int, Level]]] = {}
        self._restarts: dict[tuple[int, int], int] = {}
        if file.entry(Entry.LISTS) and (uses := file.entry(Entry.LIST_USES)):
            self._read_uses(uses, _rules(file.table, file.offset_of(Entry.LISTS)))

    def next_label(self, use: int, depth: int) -> str:
        if use not in self._uses:
            return ""
        rule, levels = self._uses[use]
        if (start := self._restarts.pop((use, depth), None)) is not None:
            self._counters.restart(rule, depth, start)
        return self._counters.next_label(rule, levels, depth)

    def _read_uses(self, uses: bytes, rules: dict[int, dict[int, Level]]) -> None:
        count = number("I", uses)
        at = 4 + _USE_SIZE * count
        for index in range(count):
            rule, overrides = struct.unpack_from("<I8xB", uses, 4 + _USE_SIZE * index)
            levels, at = dict(rules.get(rule, {})), at + 4
            for _ in range(overrides):
                start, flags = struct.unpack_from("<iI", uses, at)
                depth, at = flags & 0xF, at + 8
                if flags & 0x20:
                    levels[depth], at = _level(uses, at)
                    start = levels[depth].start
                if flags & 0x10:
                    self._restarts[index + 1, depth] = start
            self._uses[index + 1] = rule, levels


def _rules(table: bytes, start: int) -> dict[int, dict[int, Level]]:
    """The levels of all rules follow the list of rules."""
    count = number("H", table, start)
    rules, at = dict[int, dict[int, Level]](), start + 2 + _RULE_SIZE * count
    for index in range(count):
        identifier, flags = struct.unpack_from("<I22xB", table, start + 2 + _RULE_SIZE * index)
        levels = rules[identifier] = {}
        for depth in range(1 if flags & 1 else 9):
            levels[depth], at = _level(table, at)
    return rules


def _level(data: bytes, at: int) -> tuple[Level, int]:
    start, style, flags, *formatting_sizes = struct.unpack_from("<iBB18xBB", data, at)
    at += _LEVEL_SIZE + sum(formatting_sizes)
    end = at + 2 + 2 * number("H", data, at)
    pattern = data[at + 2 : end].decode("utf-16-le", "replace").translate(_PLACES)
    return Level(_STYLES.get(style, "1"), pattern, start, bool(flags & 4)), end
