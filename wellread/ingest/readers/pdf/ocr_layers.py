"""Judging the text that another program's OCR left behind a scan. No language's words are known here."""

import unicodedata
from collections import Counter

import regex

FEWEST_WORDS = 8
_MOST_MISSHAPEN, _LEAST_SHARED = 0.12, 0.85
_PUNCTUATION = regex.compile(r"^[\p{P}\p{Sc}]+|[\p{P}\p{Sc}]+$")
_CASED = regex.compile(r"\p{Ll}|\p{Lu}")
_ADDRESS = regex.compile(r"://|www\.|@[\w-]+\.\w")
# Look-alikes leave a digit, a capital or a mark among a word's small letters.
_MISSHAPEN = regex.compile(
    r"""(?x) \p{Ll}\d+\p{Ll} | ^[015]\p{Ll}{3} | \p{Ll}{3}[015]$ | (?<!^Ma?|^Ma?\p{Ll})\p{Ll}\p{Lu}(?!\p{Ll}{3})
    | \p{Lu}{2}[015]\p{Lu}{2} | \p{L}[!;|~^\\<>{}\[\]"«»£§%$#*]+\p{L} | [~^|¬■]\p{L} | \p{L}[~^|¬■]"""
)


def is_misshapen(text: str) -> bool:
    """Whether many words have a shape that no word has, or have fallen apart into letters."""
    words = [_PUNCTUATION.sub("", word) for word in text.split() if _CASED.search(word) and not _ADDRESS.search(word)]
    if len(words) < FEWEST_WORDS:
        return False
    odd = sum(bool(_MISSHAPEN.search(word)) for word in words)
    return odd >= max(3, _MOST_MISSHAPEN * len(words)) or sum(len(word) == 1 for word in words) > 0.6 * len(words)


def lacks_words(layer: str, reading: str) -> bool:
    """Whether the layer lacks many words of a fresh reading. Accents do not count: its language may be missing."""
    fresh = _words(reading)
    return fresh.total() >= FEWEST_WORDS and (fresh & _words(layer)).total() < _LEAST_SHARED * fresh.total()


def _words(text: str) -> Counter[str]:
    plain = regex.sub(r"\p{M}|[-\u00ad]\s*", "", unicodedata.normalize("NFKD", text.casefold()))
    return Counter(regex.findall(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w{2,}", plain))
