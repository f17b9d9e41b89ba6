"""Text that a document takes back. Readers mark it with `struck`, and `DocumentBlock` keeps it out of its text."""

import re

START, END = "\ufdd2", "\ufdd3"  # noncharacters, so that a literal "~~" stays text
_PIECE = re.compile(r"(?:\\\||[^\s|])(?:(?:\\\||[^\n\t|])*(?:\\\||[^\s|]))?")
_MARKED = re.compile(f"{START}([^{END}\n]*){END}?")
_GAP = re.compile(f"[ {START}]+")
_NEIGHBOURS = re.compile(f"{END}( *){START}")
_OPENS_INSIDE = re.compile(f"[^{START}\n]*{END}")
_LABEL = re.compile(rf"\W*(?:\(?\w{{1,4}}[.)]|\d+(?:\.\d+)+\.?|\[[ xX]\]|\[\^\w+\]:)?[ \t]*{START}[\W_]*")


def struck(text: str) -> str:
    """Each line and each cell has marks of its own, since they may be parted later."""
    return _PIECE.sub(lambda piece: START + piece[0] + END, unmarked(text))


def unmarked(text: str) -> str:
    """All of it, as if nothing were struck."""
    return text.replace(START, "").replace(END, "")


def in_force(text: str) -> str:
    """Without what is struck. It keeps its number of lines."""
    if START not in text and END not in text:
        return text
    return "\n".join(_line_in_force(line) if START in line else unmarked(line) for line in text.split("\n"))


def _line_in_force(line: str) -> str:
    line = _MARKED.sub(START, line).replace(END, "")
    if _LABEL.fullmatch(line):  # a bullet or a clause's number alone says nothing
        return ""

    def closed(gap: re.Match[str]) -> str:
        if START not in gap[0] or not gap.start():
            return gap[0].partition(START)[0]
        return " " if " " in gap[0] and line[gap.end() : gap.end() + 2].rstrip() not in ("", *".,;:!?)") else ""

    return _GAP.sub(closed, line)


def with_tildes(text: str) -> str:
    """As Markdown shows it. `text` may begin or end inside a struck part."""
    text = _NEIGHBOURS.sub(r"\1", START + text if _OPENS_INSIDE.match(text) else text)
    return _MARKED.sub(lambda part: part[1].replace(inner := part[1].strip(), f"~~{inner}~~" * bool(inner), 1), text)
