"""A light stemmer for languages that inflect by endings, Polish and Ukrainian above all.

It works on folded words, so text typed without diacritics gets the same stems. It needs no language to be
named, which matters because a one-word query has none to detect.
"""

import re

SHORTEST_STEM = 3
LONGEST_STEM = 6  # cutting here absorbs the endings that no list holds, in any language


def _endings(listed: str) -> re.Pattern[str]:
    # The stem is lazy, so the longest ending wins.
    return re.compile(rf"(.{{{SHORTEST_STEM},}}?)(?:{'|'.join(listed.split())})?")


_LATIN = _endings(
    "iami iach iego iemu owie ami ach ego emu ych ich ymi imi owi iem iom iej om em ej ym im ie ia iu ii a e i o u y"
)
_CYRILLIC = _endings(
    "ього ьому ами ями ові еві єві ого ому ему его ими іми ыми ать ять ити ати ах ях ам ям ом ем єм ою ею єю ів "
    "ов ев еи ои іи ии ыи их іх ых им ім ым ая яя ое ее ые ие ую ія ію іі ия ию ью а я о е є у ю і и ы ь"
)
# Sounds that alternate between the forms of one word, each brought to one spelling.
_LATIN_ALTERNATIONS = (
    (re.compile(r"(?<=..[^aeiouy])ce$"), "ka"),  # spółce, spółka
    (re.compile(r"(?<=..)rze$"), "ra"),  # fakturze, faktura
    (re.compile(r"(?<=..)dze$"), "ga"),  # usłudze, usługa
    (re.compile(r"(?<=..)dzie$"), "da"),  # zakładzie, zakład
    (re.compile(r"(?<=..)cie$"), "ta"),  # opłacie, opłata
    (re.compile(r"(?<=..)i?e([kc])$"), r"\1"),  # spółek, spółka
)
_CYRILLIC_ALTERNATIONS = (
    (re.compile(r"(?<=..)ці$"), "ка"),  # книжці, книжка
    (re.compile(r"(?<=..)[ое]([кц])ь?$"), r"\1"),  # будинок, будинку
)
_CYRILLIC_STEM_ALTERNATIONS = (
    (re.compile(r"і(?=[^аеєиіоуюя]+$)"), "о"),  # рік, року
    (re.compile(r"ц$"), "к"),  # праці and праця must still meet
    (re.compile(r"з$"), "г"),  # книзі, книга
)


def light_stem(word: str) -> str:
    cyrillic = "\u0400" <= word[0] <= "\u04ff"
    word = _respell(word, _CYRILLIC_ALTERNATIONS if cyrillic else _LATIN_ALTERNATIONS)
    parts = (_CYRILLIC if cyrillic else _LATIN).fullmatch(word)
    stem = parts[1] if parts else word
    return _respell(stem, _CYRILLIC_STEM_ALTERNATIONS if cyrillic else ())[:LONGEST_STEM]


def _respell(word: str, rules: tuple[tuple[re.Pattern[str], str], ...]) -> str:
    for pattern, replacement in rules:
        word = pattern.sub(replacement, word)
    return word
