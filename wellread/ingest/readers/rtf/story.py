"""One flow of text in an RTF file, and the settings that each group inherits."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from wellread.ingest.readers.office.content import Item, Runs
from wellread.ingest.readers.office.nesting import CellShape, Nesting
from wellread.ingest.readers.office.numbering import BULLET

if TYPE_CHECKING:
    from wellread.ingest.readers.office.elements import Element


@dataclass
class _Row:
    left: int = 0
    shapes: list[CellShape] = field(default_factory=list)
    next: CellShape = field(default_factory=CellShape)


class Story:
    """The body, a note, a header or a text box."""

    ROW_WORDS = frozenset({"trowd", "trleft", "cellx", "clmrg", "clvmrg"})

    def __init__(self) -> None:
        self.runs, self.is_endnote = Runs(), False
        self._nesting, self._label = Nesting(), ""
        self._rows = {False: _Row(), True: _Row()}  # how a row of the outermost table is cut, and of a nested one

    def set_label(self, text: str) -> None:
        label = text.strip()
        is_number = re.search(r"\w", label) and (len(label) > 1 or label.isdecimal() or label.isupper())
        self._label = label if is_number else BULLET if text.strip("\t") else ""

    def end_paragraph(self, level: int | None, depth: int) -> None:
        self._nesting.add(self._paragraph(level), depth)

    def end_cell(self, level: int | None, depth: int) -> None:
        self._nesting.end_cell(self._paragraph(level), depth)

    def end_row(self, depth: int) -> None:
        row = self._rows[depth > 1]
        self._nesting.end_row(depth, row.left, row.shapes)

    def shape_row(self, word: str, number: int, *, is_nested: bool) -> None:
        row = self._rows[is_nested]
        if word == "trowd":
            self._rows[is_nested] = _Row()
        elif word == "trleft":
            row.left = number
        elif word == "cellx":
            row.shapes.append(CellShape(number, row.next.continues_left, row.next.continues_above))
            row.next = CellShape()
        else:
            row.next.continues_left |= word == "clmrg"
            row.next.continues_above |= word == "clvmrg"

    def finish(self) -> list[Item]:
        self.end_paragraph(None, 0)
        return self._nesting.finish()

    def _paragraph(self, level: int | None) -> list[Item]:
        label, self._label = self._label, ""
        return self.runs.finish(level, label)


@dataclass
class Field:
    instruction: list[str] = field(default_factory=list)
    settings: dict[str, int] = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)

    def form_value(self) -> str:
        """Check boxes and drop-down lists keep their value in the field, and have no result."""
        chosen = self.settings.get("ffres", 25)
        chosen = self.settings.get("ffdefres", 0) if chosen == 25 else chosen  # 25 stands for "not set"
        if "FORMCHECKBOX" in "".join(self.instruction):
            return "☒" if chosen else "☐"
        return self.choices[chosen] if 0 <= chosen < len(self.choices) else ""


@dataclass
class Group:
    """What holds between a pair of braces. An inner group starts with a copy."""

    story: Story
    destination: str = ""
    take_text: Callable[[str], object] | None = None  # where text goes, if it is not the story's
    on_close: Callable[[], object] | None = None
    field: Field | None = None
    equation: "Element | None" = None
    fallback_length: int = 1  # of what follows a Unicode character, for programs that know none
    font: int | None = None
    east_asian_font: int | None = None
    is_double_byte: bool = False
    is_hidden: bool = False
    is_deleted: bool = False
    is_raised: bool = False
    is_struck: bool = False
    style: int = 0
    outline_level: int | None = None
    depth: int = 0  # in tables

    def inner(self) -> "Group":
        return replace(self, on_close=None)

    def format(self, word: str, number: int | None) -> None:
        is_on = number != 0
        match word:
            case "plain":
                self.font = self.east_asian_font = None
                self.is_double_byte = self.is_hidden = self.is_deleted = self.is_raised = self.is_struck = False
            case "pard":
                self.style, self.outline_level, self.depth = 0, None, 0
            case "f" | "af":
                self.font = number if word == "f" else self.font
                self.east_asian_font = number if self.is_double_byte else self.east_asian_font
            case "dbch" | "loch" | "hich" | "rtlch":
                self.is_double_byte = word == "dbch"
            case "v":
                self.is_hidden = is_on
            case "deleted" | "mvf":
                self.is_deleted = is_on
            case "super" | "up" | "sub" | "nosupersub":
                self.is_raised = is_on and word in ("super", "up")
            case "strike" | "striked":
                self.is_struck = is_on
            case "s":
                self.style = number or 0
            case "outlinelevel":
                self.outline_level = (number or 0) + 1
            case "intbl":
                self.depth = max(self.depth, 1)
            case "itap":
                self.depth = number or 0
            case "uc":
                self.fallback_length = max(number or 0, 0)


FORMAT_WORDS = frozenset(
    """plain pard f af dbch loch hich rtlch v deleted mvf super up sub nosupersub s outlinelevel intbl itap
    uc strike striked""".split()  # noqa: SIM905
)
