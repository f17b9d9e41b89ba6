"""A light stemmer for languages that inflect by endings, Polish and Ukrainian above all.

It works on folded words, so text typed without diacritics gets the same stems. It needs no language to be
named, which matters because a one-word query has none to detect.
"""

import re
from dataclasses import dataclass

LONGEST_STEM = 6  # cutting here absorbs the endings that no list holds, in any language


@dataclass(frozen=True)
class _Rules:
    split: re.Pattern[str]
    # Sounds that alternate between a word's forms, each brought to one spelling. They see "stem-ending".
    alternations: list[tuple[re.Pattern[str], str]]


def _rules(shortest_stem: int, endings: str, *alternations: tuple[str, str]) -> _Rules:
    any_ending = "|".join(endings.split())
    split = rf"^(.{{1,{shortest_stem}}}+.*?)({any_ending})?$"  # the stem is lazy, so the longest ending wins
    return _Rules(re.compile(split), [(re.compile(pattern), spelling) for pattern, spelling in alternations])


_LATIN = _rules(
    3,
    "iami iach iego iemu owie ami ach ego emu ych ich ymi imi owi iem iom iej om em ej ym im ie ia iu ii a e i o u y",
    (r"(?<=...)ow-", "-"),  # domów, dom
    (r"dzien-|^dni-", "dn-"),  # grudzień, grudnia
    (r"cien-", "tn-"),  # kwiecień, kwietnia
    (r"(?<=..)i?e([kcn])-", r"\1-"),  # spółek, spółka
    (r"(?<=s)c-|c-(?=i.)", "t-"),  # opłacie, opłata
    (r"c-", "k-"),  # spółce, spółka
    (r"rz-", "r-"),  # fakturze, faktura
    (r"dz-(?=i.)", "d-"),  # zakładzie, zakład
    (r"dz-", "g-"),  # usłudze, usługa
)
_CYRILLIC = _rules(
    2,
    "ього ьому ами ями ові еві єві ого ому ему его ими іми ыми ать ять ити ати ах ях ам ям ом ем єм ою ею єю ів "
    "еи ои іи ии ыи их іх ых им ім ым ая яя ое ее ые ие ую ія ію іі ия ию ью а я о е є у ю і и ы ь",
    (r"(?<=..)[оеє]в-", "-"),  # Львова, Львів
    (r"(?<=..)[ое]([кц])-|(?<=..)е(н)-|(?<=^д)е(н)-", r"\1\2\3-"),  # будинок, будинку; день, дня
    (r"і(?=[^аеєиіоуюя-]+-)", "о"),  # рік, року
    (r"ц-", "к-"),  # книжці, книжка
    (r"з-", "г-"),  # книзі, книга
)


def light_stem(word: str) -> str:
    rules = _CYRILLIC if "\u0400" <= word[0] <= "\u04ff" else _LATIN
    marked = rules.split.sub(r"\1-\2", word, count=1)
    for pattern, spelling in rules.alternations:
        marked = pattern.sub(spelling, marked)
    return marked.partition("-")[0][:LONGEST_STEM]
