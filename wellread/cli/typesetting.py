"""Lines for a terminal."""

import textwrap
from collections.abc import Iterable

from rich.cells import chop_cells
from rich.console import Console
from rich.text import Text

from wellread.cli.streams import printable

WIDEST = 100
INDENT = "    "


def display(lines: Iterable[Text]) -> None:
    console = Console(highlight=False, soft_wrap=True)  # paths are never broken, so they stay clickable
    for line in lines:
        console.print(line)


def styled(*parts: str | tuple[str, str]) -> Text:
    """All text passes through here: never as markup, and without control characters."""
    return Text.assemble(
        *(printable(part) if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts)
    )


def wrapped(text: str, indent: str = "") -> str:
    console = Console()
    width = max(min(console.width, WIDEST) - len(indent), 20) if console.is_terminal or indent else 10**6
    lines = (
        part
        for line in printable(text).split("\n")
        for part in textwrap.wrap(line, width, break_on_hyphens=False) or [""]
    )
    return "\n".join(indent + piece for line in lines for piece in chop_cells(line, width) or [""])


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
