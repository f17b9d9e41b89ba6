"""What a page is made of, and how right-to-left text is held. Lengths are in points, with y downwards."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wellread.ingest.struck import unmarked

SPLIT = "\x02"  # stands for a hyphen at a line's end, until the whole document can say whether it stays
CURRENCIES = "$€£¥₹₩"
_FIGURE = re.compile(
    rf"[-+−–—~<>≈({CURRENCIES} ]*(?:[.,]?\d[\d.,'’ ^]*|[-−–—]+)[ %)*x×{CURRENCIES}]*(?:\(\w\)|pts?|bps)?"
)


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def turned(self, quarters: int) -> "Box":
        """As a reader sees it whose text runs this many quarter turns further anticlockwise."""
        left, top, right, bottom = self
        for _ in range(quarters % 4):
            left, top, right, bottom = -bottom, left, -top, right
        return Box(left, top, right, bottom)


class FontStyle(NamedTuple):
    size: float
    is_bold: bool = False
    is_italic: bool = False


@dataclass(slots=True)
class PdfWord:
    """Right-to-left text is held as it is seen, from the left, until a line is put together."""

    text: str
    left: float
    right: float
    baseline: float
    style: FontStyle
    order: int  # its place in the content stream
    follows_space: bool = True
    is_stretched: bool = False  # the space before it, to justify the line
    is_struck: bool = False
    is_on_a_leftward_page: bool = False


@dataclass(slots=True)
class PdfTable:
    rows: list[list[str]]
    box: Box
    columns: list[tuple[float, float]]
    header: list[str] | None = None
    is_header_sure: bool = False  # if not, it is only the first row, and may go on from the page before


@dataclass(slots=True)
class Span:
    """Words on one line with no wide gap between them: a cell, or a line of one column. Or a whole ruled table."""

    words: list[PdfWord]
    text: str
    left: float
    right: float
    baseline: float
    style: FontStyle
    order: int
    table: PdfTable | None = None

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2

    @property
    def box(self) -> Box:
        size = self.style.size
        return Box(self.left, self.baseline - 0.8 * size, self.right, self.baseline + 0.2 * size)


Row = list[Span]  # side by side, from the left


@dataclass(slots=True)
class PdfParagraph:
    text: str
    box: Box = field(default=Box(0, 0, 0, 0))
    style: FontStyle | None = None  # None if the type is not known, as in a scan
    lines: int = 1
    is_centred: bool = False
    is_header_or_footer: bool = False
    is_plain: bool = False  # its type says nothing, as in the text that OCR has hidden behind a scan


Item = PdfParagraph | PdfTable


def is_figure(text: str) -> bool:
    """An amount as a table prints it, or the dash that stands for none."""
    return len(text) < 40 and bool(_FIGURE.fullmatch(text if text.isascii() else unmarked(text)))


def letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))


# --- Right-to-left text. A PDF holds it as it is seen, and search needs it as it is typed.

_SCRIPTS = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdcf\ufdf0-\ufdff\ufe70-\ufefc"  # without their digits
RIGHT_TO_LEFT = re.compile(f"[{_SCRIPTS}]")
_RUN = re.compile(f"[{_SCRIPTS}]+|.", re.DOTALL)
_LATIN = rf"[^\W\d_{_SCRIPTS}]"
_LEFT_TO_RIGHT_RUN = re.compile(rf"{_LATIN}(?:[^{_SCRIPTS}]*[^\W_{_SCRIPTS}])?|\d+(?:[.,:/٫٬-]\d+)*%?")
_RIGHT_TO_LEFT_RUN = re.compile(rf"[{_SCRIPTS}](?:(?:(?!{_LATIN}).)*[{_SCRIPTS}])?")
_SHAPED = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")
_BEFORE_A_WORD, _AFTER_A_WORD = re.compile(r"(?<!\S)[)\]](?=\w)"), re.compile(r"(?<=\S)[(\[](?!\w)")
_CLOSES_NOTHING = re.compile(r"^([^(]*? )\) (?=[^()]*\))")
_TO_OPENING, _TO_CLOSING = str.maketrans(")]", "(["), str.maketrans("([", ")]")
_LAM = "\u0644"


def as_seen(text: str, boxes: Sequence[Box]) -> str:
    """A word's characters from the left. pdfium reorders some runs and not others, so their places decide."""
    pieces: list[tuple[float, str]] = []
    bases = [box for character, box in zip(text, boxes, strict=False) if not unicodedata.combining(character)]
    for run in _RUN.finditer(text):
        characters, places = list(run[0]), list(boxes[run.start() : run.end()])
        if places[0].right >= places[-1].right:
            characters, places = _with_ligatures_mended(characters, places)[::-1], places[::-1]
        for character, place in zip(characters, places, strict=True):
            middle = (place.left + place.right) / 2
            if unicodedata.combining(character) and RIGHT_TO_LEFT.match(character):  # a vowel follows its letter
                middle = next(((b.left + b.right) / 2 - 0.01 for b in bases if b.left <= middle < b.right), middle)
            pieces.append((middle, character))
    return "".join(piece for _, piece in sorted(pieces, key=lambda piece: piece[0]))


def _with_ligatures_mended(characters: list[str], places: Sequence[Box]) -> list[str]:
    """pdfium also reverses the letters inside one glyph. Those of the usual ligatures begin with lam."""
    start = 0
    for end in range(1, len(characters) + 1):
        if end == len(characters) or places[end] != places[start]:
            if characters[end - 1] == _LAM:
                characters[start:end] = characters[start:end][::-1]
            start = end
    return characters


def runs_leftwards(text: str) -> bool:
    return 2 * len(RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text)) if RIGHT_TO_LEFT.search(text) else False


def as_typed(seen: str, *, is_on_a_leftward_page: bool = False) -> str:
    if not RIGHT_TO_LEFT.search(seen):
        return seen
    spelt = letters(seen) or seen  # one long address may outweigh the line's own words, so its ends count too
    ends = sum(bool(RIGHT_TO_LEFT.match(end)) for end in (spelt[0], spelt[-1]))
    if not runs_leftwards(seen) and ends + is_on_a_leftward_page < 2:
        return _RIGHT_TO_LEFT_RUN.sub(lambda run: _reversed(run[0]), seen)
    return _reversed(seen)


def _reversed(seen: str) -> str:
    typed = _LEFT_TO_RIGHT_RUN.sub(lambda run: run[0][::-1], seen)[::-1]
    # Some producers name a mirrored bracket by its look and others by its meaning, so the spaces beside it decide.
    typed = _BEFORE_A_WORD.sub(lambda bracket: bracket[0].translate(_TO_OPENING), typed)
    typed = _AFTER_A_WORD.sub(lambda bracket: bracket[0].translate(_TO_CLOSING), typed)
    return _CLOSES_NOTHING.sub(r"\1(", typed)


def unshaped(text: str) -> str:
    """Plain letters for ligatures, and for the forms that Arabic letters take in a word."""
    return _SHAPED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
