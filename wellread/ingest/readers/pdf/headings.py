"""Which paragraphs are headings: those that a bookmark names, and those that their type sets apart."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wellread.ingest.readers.pdf.paragraphs import BULLETS
from wellread.ingest.readers.pdf.shapes import Box, Item, Paragraph, Style, letters

CAPTION = re.compile(r"(?i)(?:table|tab\.|tabelle|tableau|tabla|tabella|tabela|таблица|表|표) ?[A-Z]?[\dIVX]+\b")
_FIGURE = re.compile(r"(?i)(?:figure|fig\.|abbildung|abb\.|figura|рис\.|图|図|그림) ?\d")
_UNITS = re.compile(r"(?i)(?:\S+ ){0,3}in (?:thousands|millions|billions)\b")
_CODE = re.compile(r"[_<{]|\w\(\w\w")
_NUMBERED = re.compile(r"(\d{1,2}(?:\.\d{1,2})*)\.? +\w")
_LARGER = 1.12  # times the size of the body's type
_LONGEST = 160


class Bookmark(NamedTuple):
    level: int
    title: str
    place: Box | None  # on the unrotated page


class Rank(NamedTuple):
    """The greater stands above the lesser."""

    size: int
    depth: int  # of its number, negated
    is_centred: bool
    is_upper_case: bool
    is_bold: bool
    is_upright: bool


@dataclass
class Heading:
    text: str
    level: int = 0  # of its bookmark
    rank: Rank | None = None


def body_style(items: Sequence[Item]) -> Style | None:
    styles = Counter[Style]()
    for item in items:
        if isinstance(item, Paragraph) and item.style:
            styles[item.style] += len(item.text)
    return styles.most_common(1)[0][0] if styles else None


def is_note(text: str) -> bool:
    """Of a table, as "(unaudited)" and "$ in millions, except per share amounts" are."""
    return len(text) < 120 and (text[:1] + text[-1:] == "()" or bool(_UNITS.match(text)))


def rank_of(paragraph: Paragraph, body: Style | None) -> Rank | None:
    """None if it does not look like a heading."""
    text, style = paragraph.text, paragraph.style
    if not style or not body or paragraph.is_plain or len(text) > _LONGEST or paragraph.lines > 3:
        return None
    spelt = letters(text)
    if len(spelt) < max(3 if spelt.isascii() else 2, 0.4 * len(text)) or text[0] in f"(*†‡{BULLETS}" or "=" in text:
        return None
    if CAPTION.match(text) or _FIGURE.match(text) or "://" in text or is_note(text):
        return None
    is_larger = style.size >= _LARGER * body.size
    is_sentence = text[-1] in ",;" or len(text.split()) > {".": 8, ":": 5}.get(text[-1], _LONGEST)
    if is_sentence or (not is_larger and (text[0].islower() or style.size < 0.82 * body.size)):
        return None
    if not is_larger and _CODE.search(text):
        return None
    is_short = paragraph.lines == 1 and len(text) < 70 and text[-1] != "."
    is_marked = (style.is_bold and not body.is_bold) or (is_short and style.is_italic and not body.is_italic)
    if not (is_larger or is_marked or (paragraph.is_centred and text.isupper() and len(spelt) > 7)):
        return None
    depth = number[1].count(".") if (number := _NUMBERED.match(text)) else 0
    size = round(max(style.size, body.size))
    return Rank(size, -depth, paragraph.is_centred, text.isupper(), style.is_bold, not style.is_italic)


def with_bookmarks(items: Sequence[Item], bookmarks: Sequence[Bookmark], turns: int) -> list[Item | Heading]:
    """A page's items, with a heading in place of the text that prints each bookmark's title."""
    found: list[Item | Heading] = list(items)
    done = 0
    for level, title, place in bookmarks:
        if printed := _printed(found, title, done) or _printed(found, title, 0):
            done, pieces = printed
            found[done : done + 1] = [Heading(piece, level) if isinstance(piece, str) else piece for piece in pieces]
            done += 1 + (not isinstance(pieces[0], str))
            continue
        if place:
            top = place.turned(turns).top
            above = [i for i, item in enumerate(found, 1) if not isinstance(item, Heading) and item.box.bottom < top]
            done = max(done, len(above))
        found.insert(done, Heading(title, level))
        done += 1
    return found


def _printed(items: Sequence[Item | Heading], title: str, start: int) -> tuple[int, list[str | Paragraph]] | None:
    """The paragraph that prints it, and that paragraph in pieces: the heading, and any text before and after."""
    if not (wanted := letters(title)):
        return None
    for index, item in enumerate(items[start:], start):
        if not isinstance(item, Paragraph) or item.is_furniture or wanted not in letters(item.text):
            continue
        if len(item.text) < len(title) + 16 and letters(item.text).endswith(wanted):  # as after "Chapter 2"
            return index, [item.text]
        lines = item.text.split("\n")
        for number, line in enumerate(lines):
            if letters(line) == wanted:
                before, after = ("\n".join(part) for part in (lines[:number], lines[number + 1 :]))
                pieces: list[str | Paragraph] = [Paragraph(before, item.box), line, Paragraph(after, item.box)]
                return index, [piece for piece in pieces if isinstance(piece, str) or piece.text]
    return None
