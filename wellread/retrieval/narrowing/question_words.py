"""Which words of a question are names or identifiers, by how they are written."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property, lru_cache

import regex

from wellread.retrieval.analyzer import ENGLISH, STOP_WORDS, Phrase, fold
from wellread.retrieval.narrowing.document_names import WORD
from wellread.splitting import Span

LIKENESS_OF_A_TYPO = 0.82  # "Marit" is not "Maria"

_ONLY_ENGLISH = {word for word in ENGLISH if len(word) > 2} - {"also", "can", "for", "her", "was", "will"}
_GERMAN = regex.compile(
    r"(?i)\b(?:der|das|dem|und|ist|sind|wie|wer|wann|wo|welche\w?|ich|für|nicht|zum|zur|eine\w?|gab)\b"
)
_OPENS_A_SENTENCE = regex.compile(r"(?r)(?:^|[.!?:;。！？\n|•¿¡]|\s[-–—*])[\W_]*$")
_SENTENCE = regex.compile(r"(?:[^.!?\n]|[.!?](?!\s)|(?<=\b\d\d?|\b\p{Lu}\p{Ll}?)\.)+[.!?]*")  # "4. Mai", "Dr. Ash"
_ASIDE = regex.compile(r"\([^()]*\)")
_POSSESSIVE = regex.compile(r"['’]s\b")
_YEAR = regex.compile(r"(?i:[FC]Y)\W?\d.*|(?:\p{L}*\p{Ll}\W|[QH]\d\W?)(?:FY)?(?:19|20)\d\d\S{0,3}")  # FY24, mid-2024
_RUN = regex.compile(r"\p{L}+|\d+")
_CODE = regex.compile(
    r"(?<![\p{Latin}\d_./-])\p{Latin}{1,8}(?:[-_/#]?(?:\d+|\p{Latin}{1,8})){1,6}+(?![\p{Latin}\d]|[.,]\d)"
)
_NUMBERED = regex.compile(r"(?<!\p{L})(?P<label>\p{L}{2,})\.?:? #?(?P<number>\d{3,12})(?![\w%]|[-./,]\d)")


@dataclass(frozen=True)
class QuestionWord:
    text: str
    span: Span
    is_capitalised: bool  # where that shows a name: not first in a sentence, in a headline, or in German
    is_possessive: bool
    is_stop_word: bool


def is_english(text: str) -> bool:
    return not _ONLY_ENGLISH.isdisjoint(WORD.findall(text.lower())) and not is_german(text)


def is_german(text: str) -> bool:
    """It gives every noun a capital."""
    return len(_GERMAN.findall(text)) > sum(word in _ONLY_ENGLISH for word in WORD.findall(text.lower()))


def words_in(question: str) -> list[QuestionWord]:
    found = [each for each in WORD.finditer(question) if not _POSSESSIVE.match(question, max(each.start() - 1, 0))]
    inner = [each for each in found if not _OPENS_A_SENTENCE.match(question, endpos=each.start())]
    is_headline = not any(each[0].islower() and each[0] not in STOP_WORDS for each in found) and any(
        each[0][0].isupper() and len(each[0]) > 1 and fold(each[0]) in STOP_WORDS for each in inner
    )
    is_headline |= len(found) > 2 and not any(each[0].islower() for each in found)
    telling = set() if is_headline or is_german(question) else {each.start() for each in inner}
    words = []
    for each in found:
        text, is_possessive = each[0], bool(_POSSESSIVE.match(question, each.end()))
        is_letter = len(text) == 1 and text != "I" and text.isupper() and (each.start() in telling or is_possessive)
        is_stop_word = (fold(text) in STOP_WORDS or (len(text) == 1 and text.isalpha())) and not is_letter
        is_capitalised = is_letter or (each.start() in telling and text[0].isupper() and not is_stop_word)
        words.append(QuestionWord(text, each.span(), is_capitalised, is_possessive, is_stop_word))
    return words


def capitalised_runs(question: str, words: Sequence[QuestionWord]) -> list[list[QuestionWord]]:
    runs: list[list[QuestionWord]] = []
    for word in (each for each in words if each.is_capitalised):
        if runs and question[runs[-1][-1].span[1] : word.span[0]] in (" ", "-"):
            runs[-1].append(word)
        else:
            runs.append([word])
    return runs


def is_asked_about(question: str, place: int) -> bool:
    """Not in brackets, nor in a sentence that only leads up to the question."""
    if any(each.start() < place < each.end() for each in _ASIDE.finditer(question)):
        return False
    sentences = list(_SENTENCE.finditer(question))
    asking = [each for each in sentences if "?" in each[0]] or sentences[-1:]
    return any(each.start() <= place < each.end() for each in asking)


def usual_case(words: str, text: str) -> str | None:
    """How a text writes these words inside a sentence: as a "name", as a "word", or None if it does not."""
    found = re.finditer(rf"(?i) ({re.escape(words)})(?![\w@]|\.\w)", text)
    firsts = [
        each[1][0].isupper()
        for each in found
        if text[max(each.start() - 2, 0) : each.start()].rstrip(",")[-1:].islower()
    ]
    return None if not firsts else "name" if sum(firsts) >= 0.9 * len(firsts) else "word"


def meant_by(word: str, known: Iterable[str]) -> str | None:
    """The known word of which it may be a mistyping."""
    word = fold(word)
    for each in known if len(word) > 3 else ():
        is_near = abs(len(each) - len(word)) <= 2 and (each[0].lower() == word[0] or each[-1] == word[-1])
        if is_near and (sorted(plain := fold(each)) == sorted(word) or _likeness(word, plain) > LIKENESS_OF_A_TYPO):
            return each
    return None


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio() if len(set(one) ^ set(other)) <= 4 else 0


def is_mentioned(words: str, text: str) -> bool:
    """In any inflection. A letter, as in "client A", counts only as a capital inside a sentence."""
    if len(words) == 1:
        return usual_case(words, text) == "name"
    start = fold(words)[:2]
    is_unlikely = text.isascii() and start.isalpha() and start not in text.lower()
    return not is_unlikely and bool(_phrase(words).count_in(text))


_phrase = lru_cache(maxsize=256)(Phrase)


def is_spelled_out(abbreviation: str, text: str) -> bool:
    between = r"\p{L}*[ -](?:\p{Ll}{1,3} ){0,2}"
    return bool(regex.search(rf"\b{between.join(abbreviation)}", text))


@dataclass(frozen=True)
class Identifier:
    """Such as INV-1187, or the number in "ticket 5512"."""

    text: str
    span: Span
    label: str = ""  # the word before a bare number

    @property
    def numbers(self) -> list[str]:
        return regex.findall(r"\d+", self.text)

    @property
    def is_long(self) -> bool:
        """A short one, such as B2, often is a term and not the name of one thing."""
        return max(map(len, self.numbers)) >= 3

    @cached_property
    def itself(self) -> regex.Pattern[str]:
        runs = (f"0*{each.lstrip('0')}" if each.strip("0").isdigit() else each for each in _RUN.findall(self.text))
        before = r"(?<!\d[.,]?)" if self.label else r"(?<![\p{Latin}\d])"
        return regex.compile(rf"(?i){before}{'[-_/# ]?'.join(runs)}(?![.,]?\d)")

    @cached_property
    def its_kind(self) -> regex.Pattern[str]:
        if self.label:
            between = r"\W{1,3}(?:\p{L}{1,8}\W{0,2})??"
            return regex.compile(rf"(?i)\b{self.label}{between}(?<!\d)\d{{{len(self.text)}}}(?![.,]?\d)")
        runs = (r"\d+" if each.isdigit() else each for each in _RUN.findall(self.text))
        return regex.compile(rf"(?i)(?<![\p{{Latin}}\d]){'[-_/#]?'.join(runs)}")


def identifiers_in(question: str) -> Iterator[Identifier]:
    for each in _CODE.finditer(question):
        if any(map(str.isdigit, each[0])) and not _YEAR.fullmatch(each[0]):
            yield Identifier(each[0], each.span())
    for each in _NUMBERED.finditer(question):
        is_a_year_or_an_amount = regex.fullmatch(r"(?:19|20)\d\d|\d+00", each["number"])
        if not is_a_year_or_an_amount and fold(each["label"]) not in STOP_WORDS:
            yield Identifier(each["number"], each.span("number"), each["label"])
