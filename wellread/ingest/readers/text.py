"""Plain text: paragraphs between blank lines, under any underlined headings."""

import re
from collections.abc import Iterator, Sequence

from wellread.ingest.blocks import Document, Outline

_UNDERLINE = re.compile(r"([=\-~^])\1{2,}\s*")


def with_headings(text: str, warnings: list[str]) -> Document:
    outline, levels = Outline(), dict[str, int]()
    for number, lines in paragraphs(text.split("\n")):
        if len(lines) > 1 and _is_underlined(*lines[:2]):
            outline.heading(levels.setdefault(lines[1][0], len(levels) + 1), lines[0], line=number)
            number, lines = number + 2, lines[2:]
        outline.add("text", "\n".join(lines), line=number)
    return Document(outline.blocks, outline.title, warnings=warnings)


def as_plain_text(text: str, warnings: list[str]) -> Document:
    """For a file that is not in the format that its name promises."""
    outline = Outline()
    for number, lines in paragraphs(text.split("\n")):
        outline.add("text", "\n".join(lines), line=number)
    return Document(outline.blocks, warnings=warnings)


def _is_underlined(line: str, below: str) -> bool:
    is_rule = _UNDERLINE.fullmatch(below) is not None
    return is_rule and any(map(str.isalnum, line)) and abs(len(line.strip()) - len(below.strip())) <= 3


def paragraphs(lines: Sequence[str], first_number: int = 1) -> Iterator[tuple[int, Sequence[str]]]:
    """Each run of lines that are not blank, with the number of its first."""
    start = 0
    for index, line in enumerate([*lines, ""]):
        if not line.strip():
            if index > start:
                yield first_number + start, lines[start:index]
            start = index + 1
