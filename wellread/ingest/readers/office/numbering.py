"""The numbers of list items and headings. Files keep only the rule, but people cite "clause 4.2"."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

BULLET = "-"
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_PLACE = re.compile("%([1-9])")


@dataclass(frozen=True)
class Level:
    """`style` is how one is written: "1", "01", "a", "A", "i", "I", or "" for no number; or else `BULLET`.

    In `pattern`, %1 stands for the count of the outermost level, %2 for the next, and so on.
    """

    style: str = BULLET
    pattern: str = ""
    start: int = 1
    is_legal: bool = False  # all counts are written in digits


class Counters:
    def __init__(self) -> None:
        self._lists: dict[Hashable, dict[int, int]] = {}

    def restart(self, list_: Hashable, depth: int, start: int) -> None:
        self._lists.setdefault(list_, {})[depth] = start - 1

    def next_label(self, list_: Hashable, levels: Mapping[int, Level], depth: int) -> str:
        level = levels.get(depth, Level())
        counts = {above: count for above, count in self._lists.get(list_, {}).items() if above <= depth}
        counts[depth] = counts.get(depth, level.start - 1) + 1
        self._lists[list_] = counts

        def count_at(place: re.Match[str]) -> str:
            shown = levels.get(at := int(place[1]) - 1, Level())
            return written(counts.setdefault(at, shown.start), "1" if level.is_legal else shown.style)

        return BULLET if level.style == BULLET else _PLACE.sub(count_at, level.pattern[:100]).strip()


def written(number: int, style: str) -> str:
    if style in ("", BULLET):
        return ""
    if style in ("a", "A") and 0 < number < 200:
        return chr(ord(style) + (number - 1) % 26) * ((number + 25) // 26)
    if style in ("i", "I") and 0 < number < 4000:
        letters = ""
        for letter, value in _ROMAN.items():
            times, number = divmod(number, value)
            letters += letter * times
        return letters if style == "i" else letters.upper()
    return f"{number:02}" if style == "01" else str(number)
