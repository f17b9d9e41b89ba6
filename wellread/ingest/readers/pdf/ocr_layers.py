"""Judging the text that another program's OCR left behind a scan. No language's words are known here."""

import unicodedata
from collections import Counter

import regex

FEWEST_WORDS = 8
LEAST_SHARED = 0.85
_MOST_MISSHAPEN, _MOST_SPECKLED = 0.12, 0.02
_PUNCTUATION = regex.compile(r"^[\p{P}\p{Sc}]+|[\p{P}\p{Sc}]+$")
_CASED = regex.compile(r"\p{Ll}|\p{Lu}")
_ADDRESS = regex.compile(r"://|www\.|@[\w-]+\.\w")
# Look-alikes leave a digit or a capital among a word's small letters. So do some names and codes.
_MISSHAPEN = regex.compile(
    r"""(?x) \p{Ll}\d+\p{Ll} | ^[015]\p{Ll}{3} | \p{Ll}{3}[015]$ | (?<!^Ma?|^Ma?\p{Ll})\p{Ll}\p{Lu}(?!\p{Ll}{3})
    | \p{Lu}{2}[015]\p{Lu}{2}"""
)
# Broken letters and dirt come out as marks, which hardly any real word has inside it.
_SPECKLED = regex.compile(r"""\p{L}[!;|~^\\<>{}"«»£§%$#*¬■•]+\p{L}|\p{L}&\p{Ll}|[~^¬■]\p{Ll}{2}|\p{Ll}{2}[~^¬■]""")


def is_misshapen(text: str) -> bool:
    """Whether many words have a shape that no word has, or have fallen apart into letters."""
    words = [_PUNCTUATION.sub("", word) for word in text.split() if _CASED.search(word) and not _ADDRESS.search(word)]
    if len(words) < FEWEST_WORDS:
        return False
    speckled = sum(bool(_SPECKLED.search(word)) for word in words)
    odd = speckled + sum(bool(_MISSHAPEN.search(word)) for word in words)
    is_apart = sum(len(word) == 1 for word in words) > 0.6 * len(words)
    return is_apart or speckled >= max(3, _MOST_SPECKLED * len(words)) or odd >= max(3, _MOST_MISSHAPEN * len(words))


def shared(layer: str, reading: str) -> float:
    """The share of a fresh reading's words that the layer has. Accents do not count: its language may be missing."""
    fresh = _words(reading)
    return (fresh & _words(layer)).total() / fresh.total() if fresh.total() >= FEWEST_WORDS else 1


def _words(text: str) -> Counter[str]:
    plain = regex.sub(r"\p{M}|[-\u00ad]\s*", "", unicodedata.normalize("NFKD", text.casefold()))
    return Counter(regex.findall(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w{2,}", plain))
