"""The formatting that changes what text says: headings, the numbers of lists, and symbol fonts."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

TITLE = 0  # the level above a first-level heading

# Word saves built-in styles under their English names in every language. Other programs do not.
_HEADING = re.compile(
    r"(?i)(?:heading|überschrift|titre|t[ií]tulo|titolo|kop|rubrik|overskrift|otsikko|nagłówek|nadpis|заголовок"
    r"|标题|標題|見出し|제목) ?([1-9])"
)
_TITLE = re.compile("(?i)title|titel|titre|t[ií]tulo|titolo|tytuł|название|标题|表題")
_LONGEST_CHAIN = 20  # of styles based on one another; a damaged file's may be a loop
_Key = TypeVar("_Key")
BULLET = "-"
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_PLACE = re.compile("%([1-9])")
_PRIVATE = 0xF000  # Office moves the codes of symbol fonts up here, but not always
_ORNAMENT = re.compile("[\uf020-\uf0ff]")


@dataclass(frozen=True)
class TextStyle:
    is_hidden: bool = False
    is_raised: bool = False
    is_struck: bool = False
    font: str = ""
    is_deleted: bool = False  # as a tracked change


PLAIN = TextStyle()


def style_chain(style: _Key | None, parent_of: Callable[[_Key], _Key | None]) -> list[_Key]:
    """A style and those that it is based on, the furthest first."""
    chain: list[_Key] = []
    while style is not None and len(chain) < _LONGEST_CHAIN:
        chain.insert(0, style)
        style = parent_of(style)
    return chain


def level_of_style(name: str, outline_level: int | None, inherited: int | None = None) -> int | None:
    """`outline_level` is the style's own, from 1 to 9, or anything else for body text."""
    if _TITLE.fullmatch(name):
        return TITLE
    if heading := _HEADING.fullmatch(name):
        return int(heading[1])
    if outline_level is not None:
        return outline_level if 1 <= outline_level <= 9 else None
    return None if inherited == TITLE else inherited  # a subtitle is often based on the title


def level_of_paragraph(outline_level: int | None, of_style: int | None) -> int | None:
    return of_style if outline_level is None or of_style == TITLE else level_of_style("", outline_level)


@dataclass(frozen=True)
class ListLevel:
    """One level of a list. `style` is how 1 is written: "1", "01", "a", "A", "i", "I", "" (no number) or `BULLET`.

    In `pattern`, %1 stands for the count of the outermost level, %2 for the next, and so on.
    """

    style: str = BULLET
    pattern: str = ""
    start: int = 1
    is_legal: bool = False  # all counts are written in digits


class ListCounters:
    """Numbers list items and headings. Files keep only the rule, but people cite "clause 4.2"."""

    def __init__(self) -> None:
        self._lists: dict[Hashable, dict[int, int]] = {}

    def restart(self, list_: Hashable, depth: int, start: int) -> None:
        self._lists.setdefault(list_, {})[depth] = start - 1

    def next_label(self, list_: Hashable, levels: Mapping[int, ListLevel], depth: int) -> str:
        level = levels.get(depth, ListLevel())
        counts = {above: count for above, count in self._lists.get(list_, {}).items() if above <= depth}
        counts[depth] = counts.get(depth, level.start - 1) + 1
        self._lists[list_] = counts

        def count_at(place: re.Match[str]) -> str:
            shown = levels.get(at := int(place[1]) - 1, ListLevel())
            return counter_text(counts.setdefault(at, shown.start), "1" if level.is_legal else shown.style)

        return BULLET if level.style == BULLET else _PLACE.sub(count_at, level.pattern[:100]).strip()


def counter_text(number: int, style: str) -> str:
    """A number in one of the styles of `ListLevel`."""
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


def _font_table(*stretches: tuple[int | str, str]) -> dict[int, str]:
    table: dict[int, str] = {}
    for start, characters in stretches:
        for code, character in enumerate(characters, start if isinstance(start, int) else ord(start)):
            table[code] = table[code + _PRIVATE] = character
    return table


_SYMBOL = _font_table(
    (" ", " !∀#∃%&∋()∗+,-./0123456789:;<=>?≅"),
    ("A", "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"),
    ("a", "αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"),
    (0xA1, "ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…"),
    (0xC4, "⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑"),
    (0xF2, "∫"),
)
_WINGDINGS = _font_table((0x6F, "☐☐☐☐"), (0x78, "☒"), (0xA8, "☐"), (0xDF, "←→↑↓"), (0xE7, "←→"), (0xFB, "✗✓☒☑"))
_WINGDINGS_2 = _font_table((0x4F, "✗✓☒☑☒☒"), (0xA3, "☐"))
_FONTS = {"symbol": _SYMBOL, "wingdings": _WINGDINGS, "wingdings 2": _WINGDINGS_2}


def in_unicode(text: str, font: str) -> str:
    """Symbol fonts draw other characters than their codes say: "mg" is a microgram. An ornament becomes a space."""
    table = _FONTS.get(font.lower())
    return _ORNAMENT.sub(" ", text.translate(table) if table else text)
