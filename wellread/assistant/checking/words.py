"""Text as a row of words, each knowing what it may match, which clause it is in, and whether it is denied."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

import regex

from wellread.assistant.checking.figures import Figure, figures_in
from wellread.assistant.checking.lexicon import grammar, meanings
from wellread.retrieval.analyzer import fold, terms

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_TOKEN = regex.compile(
    rf"(?V1)(?i:not (?:only|just))|[{_UNSPACED}]|(?P<denial>(?i:can['’]t|won['’]t|n['’]t))\b"
    rf"|\p{{Lu}}?\p{{Ll}}++(?<!n)(?=\p{{Lu}}\p{{Ll}})|(?:(?!n['’]t\b)[[\p{{L}}\p{{M}}\d]--[{_UNSPACED}]])++"
    r"|(?P<pause>[,;:()|—，；：、（）]|\s[-–]\s)"
)
_HAN, _CYRILLIC = regex.compile(rf"[{_UNSPACED}]"), regex.compile(r"\p{Cyrillic}")
_BY_THE_CLOCK = ("", "at", "by", "before", "after", "until", "from", "to", "o", "um", "о")
LONGEST_ITEM = 2  # content words; a longer part of a sentence is a clause and no item of a list


@dataclass(slots=True, eq=False)
class ContentWord:
    text: str
    start: int
    plain: str
    stems: frozenset[str] = frozenset()
    keys: frozenset[str] = frozenset()  # its stems and senses
    figure: Figure | None = None
    is_content: bool = True
    is_name: bool = False
    is_denied: bool = False
    part: int = 0  # which stretch between commas and conjunctions
    follows: str = ""  # the word or mark before it

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def matches(self, source: "ContentWord") -> bool:
        if self.figure or source.figure:
            if (
                source.figure
                and source.figure.unit == "clock"
                and self.text.isdigit()
                and self.follows not in _BY_THE_CLOCK
            ):
                return False
            return bool(self.figure and source.figure and self.figure.restates(source.figure))
        return not self.keys.isdisjoint(source.keys) if self.is_content else self.plain == source.plain


def _stem(word: str) -> str:
    return next(iter(terms(meanings.IRREGULAR.get(word, word))), word)


def stems_of(listed: Iterable[str]) -> frozenset[str]:
    return frozenset(map(_stem, listed))


_SENSES: dict[str, set[str]] = {}
for _place, _group in enumerate([*meanings.SYNONYMS, *(side for sides in meanings.OPPOSITES for side in sides)]):
    for _each in stems_of(_group):
        _SENSES.setdefault(_each, set()).add(f"={_place}")
GENERAL, DENYING, STAND_INS = map(stems_of, (meanings.GENERAL, grammar.DENYING, meanings.STAND_INS))


@lru_cache(maxsize=50_000)
def _stems_and_keys(plain: str) -> tuple[frozenset[str], frozenset[str]]:
    stems = frozenset({plain} if any(map(str.isdigit, plain)) else {_stem(plain), *terms(plain)})
    return stems, stems | _SENSES.get(_stem(plain), set())


def keys_in(text: str) -> set[str]:
    """What the words of a text may match, at a fraction of the cost of reading it."""
    return {key for token in {found[0] for found in _TOKEN.finditer(text)} for key in _stems_and_keys(fold(token))[1]}


def keys_of(words: Iterable[ContentWord]) -> set[str]:
    return {key for word in words if word.is_content for key in word.keys}


def content(words: Iterable[ContentWord]) -> list[ContentWord]:
    return [word for word in words if word.is_content]


def is_verb(word: ContentWord, words: Sequence[ContentWord]) -> bool:
    """A guess from English endings and neighbours, since no tagger is at hand."""
    at = words.index(word)
    if word.figure or word.is_name or word.follows in grammar.ARTICLES | grammar.PREPOSITIONS:
        return False
    before = [other for other in words[:at] if other.part == word.part]
    after = next((other.plain for other in words[at + 1 : at + 2] if other.part == word.part), "")
    if after in grammar.ARTICLES or word.follows in grammar.BEFORE_A_VERB or (at and _is_past(word)):
        return True
    if not before or not before[-1].is_content or before[-1].figure or after in grammar.AUXILIARIES | {"", "of"}:
        return False
    has_verb = any(other.plain in grammar.AUXILIARIES or _is_past(other) for other in before[1:])
    agrees = before[-1].plain.endswith("s") != word.plain.endswith("s")
    return agrees and not has_verb and not is_verb(before[-1], words)


def _is_past(word: ContentWord) -> bool:
    return word.plain.endswith("ed") or word.plain in meanings.IRREGULAR


def wording_of(words: Iterable[ContentWord]) -> str:
    return " ".join(word.text for word in words)


def parts_of(words: Sequence[ContentWord]) -> list[list[ContentWord]]:
    return [list(part) for _, part in groupby(words, key=lambda word: word.part)]


def language_of(text: str, otherwise: str = "en") -> str:
    sample = text[:1000]
    letters = sum(map(str.isalpha, sample))
    if len(_HAN.findall(sample)) > letters / 5:
        return "han"
    if len(_CYRILLIC.findall(sample)) > letters / 3:
        return "cyrillic"
    tokens = regex.findall(r"\p{L}+", fold(sample))
    votes = {name: sum(map(listed.__contains__, tokens)) for name, listed in grammar.FUNCTION_WORDS.items()}
    for name, telling in () if sample.isascii() else grammar.TELLING_LETTERS.items():
        votes[name] += sum(word[0].islower() and any(each in word for each in telling) for word in sample.split())
    return max(votes, key=lambda name: (votes[name], name == otherwise, name == "en"))


def read(text: str, language: str) -> list[ContentWord]:
    figures = figures_in(text)
    words: list[ContentWord] = []
    part, follows, done = 0, "", 0
    for figure in [*figures, None]:
        for found in _TOKEN.finditer(text, done, max(done, figure.start) if figure else len(text)):
            plain = "not" if found["denial"] else fold(found[0]).strip()
            part += bool(found["pause"]) or plain in grammar.JOINERS or plain in grammar.CLAUSE_OPENERS
            if not found["pause"]:
                word = ContentWord(found[0], found.start(), plain, *_stems_and_keys(plain), part=part, follows=follows)
                word.is_content = not _is_grammar(word, language, is_first=not words)
                is_capital = word.text[0].isupper() and language != "de" and bool(words) and follows not in ":|-"
                word.is_name = word.is_content and (is_capital or _is_code(word.text))
                words.append(word)
            follows = plain
        if figure:
            written = text[figure.start : figure.end]
            words.append(ContentWord(written, figure.start, fold(written), figure=figure, part=part, follows=follows))
            follows, done = "#", figure.end
    _mark_denials(words)
    return words


def _is_code(text: str) -> bool:
    return (len(text) > 1 and text.isupper()) or any(map(str.isdigit, text))


def _is_grammar(word: ContentWord, language: str, is_first: bool) -> bool:
    if word.text.isupper() and not is_first and word.text not in ("I", "NOT", "S"):
        return False  # IT, WHO, plan A
    lists = grammar.FUNCTION_WORDS[language], grammar.NEGATORS, grammar.JOINERS, grammar.CLAUSE_OPENERS
    return " " in word.plain or any(word.plain in listed for listed in lists)


def _mark_denials(words: list[ContentWord]) -> None:
    is_denied = False
    for part in parts_of(words):
        opener = part[0]
        is_item = len(content(part)) <= LONGEST_ITEM and not any(word.plain in grammar.AUXILIARIES for word in part)
        is_listed = opener.follows == "," or opener.plain in grammar.JOINERS
        goes_on = opener.plain == "or" or (is_item and opener.plain not in grammar.PREPOSITIONS)
        is_denied = is_denied and is_listed and goes_on and opener.plain not in grammar.CLAUSE_OPENERS
        for place, word in enumerate(part):
            if word.plain in grammar.NEGATORS and not word.is_content:
                is_denied = not (is_denied and word.plain == "except")
                if not content(part[place:]):  # "pets are not", "Steam: no"
                    for earlier in part[:place]:
                        earlier.is_denied = True
            elif word.plain in grammar.CONDITIONS:
                is_denied = False
            word.is_denied = is_denied != (word.follows == "non")
        for word in part:
            if word.figure and word.figure.bound and word.is_denied:  # "do not take more than 5" sets a limit
                word.figure, is_denied = replace(word.figure, bound=-word.figure.bound), False
                for other in part:
                    other.is_denied = False
