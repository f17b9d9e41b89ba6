"""How unlike writing a text is. A detector's statistics need more letters than a short file has."""

import re
import unicodedata
from collections import Counter
from functools import cache

# The letters beyond ASCII of each language, after what it costs to suppose that language and not a commoner one.
_ALPHABETS = (
    *((0.0, letters) for letters in ("äöüßé", "àâæçéèêëîïôœùûü", "áéíñóúüºª", "áàâãçéêíóôõúºª", "àèéìòù", "åäöé")),
    *((0.0, letters) for letters in ("æøåé", "ąćęłńóśźż", "áčďéěíňóřšťúůýž", "çğıİöşüâî", "áéíóöőúüű", "čćđšž")),
    *((0.1, letters) for letters in ("áäčďéíĺľňóôŕšťúýž", "ăâîşţ", "àçéèíïòóúü", "éèëïóöü", "ąčęėįšųūž")),
    *((0.2, letters) for letters in ("āčēģīķļņšūž", "äöõüšž")),
    (0.4, "áðéíóúýþæö"),
)
# Where each national standard keeps its everyday characters.
_EVERYDAY = {
    "gb2312": (b"\xa1\xa1", b"\xd7\xfe"),
    "big5": (b"\xa1\x40", b"\xc6\x7e"),
    "euc_jp": (b"\xa1\xa1", b"\xcf\xfe"),
    "euc_kr": (b"\xa1\xa1", b"\xc8\xfe"),
}
_STANDARDS = {"gb18030": "gb2312", "cp950": "big5", "cp932": "euc_jp", "euc_jp": "euc_jp", "cp949": "euc_kr"}
# A character's class is one letter: a and A for ASCII, l and L for other Latin, o and O for other alphabets, k for
# East Asian, m for a mark, p for punctuation that may touch a word, s for other symbols, and x for what nobody types.
_ODD_NEIGHBOURS = (
    (3.0, re.compile("x")),
    (2.0, re.compile("[aAlL][oO]|[oO][aAlL]|[aAlLoO]s+[aAlLoO]")),
    (1.5, re.compile("[alo][LO]|[lo]A|[AL]L[al]|OOo|(?<![aAlLoOm])m")),
    (1.0, re.compile("(?<!k)k[aA]|[aA]k(?!k)|[aAlLoO]s|s[aAlLoOs]|[lL](?=[lL]{2})|[aAlLoO]p+[aAlLoO]|[oO]k|k[oO]")),
    (0.3, re.compile("(?<![oOm])[oO](?![oOm])|(?<![aAlL])[lL]{2}(?![aAlL])|s")),
)
_TYPOGRAPHY = re.compile(r"[£€¥±§]\s?\d|\d\s?[€°½]|\d\s?(?:m[²³]|µ[a-z])|[a-z]’[a-z]| [–—] |© ")
_KANA = re.compile("[ぁ-ヺ]")  # the Chinese and Korean standards have them too
_ODD_SPELLING = re.compile(
    r"[ςךםןףץةى][^\W\d]|σ\b|\b[ыьъЫЬЪ]|[йЙ][ыьъйЫЬЪЙ]|[аеиоуыэюя][ыьъ]|[АЕИОУЫЭЮЯ][ЫЬЪ]"  # letters out of their place
    r"|\w[¿¡]|[²³£][a-z]|[\uff61-\uff9f]|[ЂЃЉЊЌЋЏђѓљњќћџЎўЅѕ]\b"
)


def oddness(text: str, encoding: str) -> float:
    """About one for each thing that a writer would hardly do, less one for each sign in its usual place."""
    counts = Counter(text)
    classes = text.translate({ord(character): _class_of(character) for character in counts})
    standard = _STANDARDS.get(encoding)
    rare = sum(
        count
        for character, count in counts.items()
        if (standard and not character.isascii() and not _is_in(standard, character))
        or (encoding.startswith("utf") and not is_everyday(character))
    )
    latin = [character for character in counts if _class_of(character) in "lL"]
    foreign = min(
        cost + sum(each not in letters and each.lower() not in letters for each in latin)
        for cost, letters in _ALPHABETS
    )
    neighbours = sum(cost * len(pattern.findall(classes)) for cost, pattern in _ODD_NEIGHBOURS)
    rare += len(_KANA.findall(text)) if standard not in (None, "euc_jp") else 0
    spelling = len(_ODD_SPELLING.findall(text)) - len(_TYPOGRAPHY.findall(text))
    return neighbours + 1.5 * rare + foreign + spelling


@cache
def is_everyday(character: str) -> bool:
    """True of most characters in any text, and of few 16-bit numbers taken at random."""
    code = ord(character)
    if code < 0x180 or 0x370 <= code < 0x500 or 0x5D0 <= code < 0x6D5 or 0x900 <= code < 0xE80:
        return character.isprintable() or character in "\t\n\r\xa0"
    return 0x1EA0 <= code < 0x1EFA or code in (0x20AC, 0x2013) or any(_is_in(each, character) for each in _EVERYDAY)


def _is_in(standard: str, character: str) -> bool:
    first, last = _EVERYDAY[standard]
    return first <= character.encode(standard, "ignore") <= last


@cache
def _class_of(character: str) -> str:
    category, code = unicodedata.category(character), ord(character)
    if character.isspace() or character in "’–—…´·\xad\u200c\u200e\u200f״׳":
        return " "
    if category[0] == "C" or 0x2500 <= code < 0x25A0 or character in "\ufffd¤¦¨¯¸ˇ˘˙˛˝ˆ˜ƒ":
        return " " if character == "\x1b" else "x"
    if character.isascii():
        return "A" if character.isupper() else "a" if character.islower() else " "
    if code >= 0x2E80:
        return "k"
    if category[0] == "L" and character not in "µºª":
        letter = "l" if code < 0x370 else "o"
        return letter.upper() if character.isupper() else letter
    return "m" if category[0] == "M" else "p" if character in "‘“”„«»¿¡°²³®™©€£µºª،؛؟№•" else "s"
