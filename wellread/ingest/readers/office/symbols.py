"""Fonts that draw other characters than their codes say. In Symbol, "mg" is a microgram."""

import re

_PRIVATE = 0xF000  # Office moves such fonts' codes up here, but not always


def _table(*stretches: tuple[int | str, str]) -> dict[int, str]:
    table: dict[int, str] = {}
    for start, characters in stretches:
        for code, character in enumerate(characters, start if isinstance(start, int) else ord(start)):
            table[code] = table[code + _PRIVATE] = character
    return table


_SYMBOL = _table(
    (" ", " !∀#∃%&∋()∗+,-./0123456789:;<=>?≅"),
    ("A", "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"),
    ("a", "αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"),
    (0xA1, "ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…"),
    (0xC4, "⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑"),
    (0xF2, "∫"),
)
_WINGDINGS = _table((0x6F, "☐☐☐☐"), (0x78, "☒"), (0xA8, "☐"), (0xDF, "←→↑↓"), (0xE7, "←→"), (0xFB, "✗✓☒☑"))
_WINGDINGS_2 = _table((0x4F, "✗✓☒☑☒☒"), (0xA3, "☐"))
_FONTS = {"symbol": _SYMBOL, "wingdings": _WINGDINGS, "wingdings 2": _WINGDINGS_2}
_ORNAMENT = re.compile("[\uf020-\uf0ff]")


def in_unicode(text: str, font: str) -> str:
    """What has no meaning as text, such as a pointing hand, becomes a space."""
    table = _FONTS.get(font.lower())
    return _ORNAMENT.sub(" ", text.translate(table) if table else text)
