"""Which paragraphs are headings: those that a bookmark names, and those that their type sets apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wellread.ingest.boxes import has_an_empty_box
from wellread.ingest.readers.pdf.model import Box, FontStyle, Item, PdfParagraph, letters
from wellread.ingest.readers.pdf.text import BULLETS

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


def body_style(items: Sequence[Item]) -> FontStyle | None:
    styles = Counter[FontStyle]()
    for item in items:
        if isinstance(item, PdfParagraph) and item.style:
            styles[item.style] += len(item.text)
    return styles.most_common(1)[0][0] if styles else None


def is_note(text: str) -> bool:
    """Of a table, as "(unaudited)" and "$ in millions, except per share amounts" are."""
    return len(text) < 120 and (text[:1] + text[-1:] == "()" or bool(_UNITS.match(text)))


def rank_of(paragraph: PdfParagraph, body: FontStyle | None) -> Rank | None:
    """None if it does not look like a heading."""
    text, style = paragraph.text, paragraph.style
    if not style or not body or paragraph.is_plain or len(text) > _LONGEST or paragraph.lines > 3:
        return None
    spelt = letters(text)
    if len(spelt) < max(3 if spelt.isascii() else 2, 0.4 * len(text)) or text[0] in f"(*†‡{BULLETS}" or "=" in text:
        return None
    if CAPTION.match(text) or _FIGURE.match(text) or "://" in text or is_note(text) or has_an_empty_box(text):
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


def _printed(items: Sequence[Item | Heading], title: str, start: int) -> tuple[int, list[str | PdfParagraph]] | None:
    """The paragraph that prints it, and that paragraph in pieces: the heading, and any text before and after."""
    if not (wanted := letters(title)):
        return None
    for index, item in enumerate(items[start:], start):
        if not isinstance(item, PdfParagraph) or item.is_header_or_footer or wanted not in letters(item.text):
            continue
        if len(item.text) < len(title) + 16 and letters(item.text).endswith(wanted):  # as after "Chapter 2"
            return index, [item.text]
        lines = item.text.split("\n")
        for number, line in enumerate(lines):
            if letters(line) == wanted:
                before, after = ("\n".join(part) for part in (lines[:number], lines[number + 1 :]))
                pieces: list[str | PdfParagraph] = [PdfParagraph(before, item.box), line, PdfParagraph(after, item.box)]
                return index, [piece for piece in pieces if isinstance(piece, str) or piece.text]
    return None


# --- Nesting: the levels of headings that only their font sets apart.

_LABEL = re.compile(
    r"(?i)(part|chapter|section|article|item|note|appendix|annex|teil|kapitel|chapitre|capítulo) ([\dIVX]+|[A-Z]\b)"
    r"|(\d{1,2}(?:\.\d{1,2})*)\.? "
)
_WITHOUT_PARTS = {"abstract", "contents", "tableofcontents", "index"}  # whatever their type
_CLEARLY_LARGER = 1.25  # times the size of the body's type
_REACH = 3  # pages
_DEEPEST = 7


class _OpenHeading(NamedTuple):
    rank: Rank
    page: int
    series: str  # "item" for "Item 7"
    number: str  # "2.1" for "2.1 Methods"
    is_firm: bool
    has_parts: bool


class HeadingNesting:
    """A wrong heading misleads more than a missing one. So one that is merely bold, or whose type occurs only once,
    stands above others only nearby: a cover's or a chart's title would otherwise stand above all that follows."""

    def __init__(self, placed: Iterable[tuple[int, Rank]], body_size: float) -> None:
        pages = defaultdict(set)
        for page, rank in placed:
            pages[rank.size].add(page)
        cover = {1, 2} if any(max(each) > _REACH for each in pages.values()) else set()
        recurring = (size for size, each in pages.items() if len(each) > 1 and each != cover)
        self._firm_sizes = {size for size in recurring if size >= _CLEARLY_LARGER * body_size}
        self._open: list[_OpenHeading] = []

    def close_all(self) -> None:
        self._open = []

    def depth_of(self, text: str, rank: Rank, page: int, *, opens_page: bool, follows: Rank | None) -> int:
        """Opens the heading. `follows` is that of a heading straight before it."""
        label = _LABEL.match(text)
        series, number = ((label[1] or "").lower(), label[3] or "") if label else ("", "")
        new = _OpenHeading(
            rank,
            page,
            series,
            number,
            bool(label) or rank.size in self._firm_sizes,
            letters(text) not in _WITHOUT_PARTS,
        )
        # Straight under its like it is a second line, as a statement's name is under the company's.
        is_second_line = follows == rank and not label
        kept = 0
        while kept < min(len(self._open), _DEEPEST) and _may_hold(self._open[kept], new, is_second_line):
            kept += 1
        del self._open[kept:]
        reach = 0 if opens_page or new.is_firm else _REACH
        while self._open and not self._open[-1].is_firm and page - self._open[-1].page > reach:
            self._open.pop()
        self._open.append(new)
        return len(self._open)


def _may_hold(outer: _OpenHeading, inner: _OpenHeading, is_second_line: bool) -> bool:
    if not outer.has_parts or (outer.series and outer.series == inner.series):
        return False
    if outer.number and "." in inner.number:
        return inner.number.startswith(f"{outer.number}.")
    return outer.rank > inner.rank or (is_second_line and outer.rank == inner.rank)
