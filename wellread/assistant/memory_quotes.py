"""Which memories answer a question outright, so that they can be quoted with no language model."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from wellread.assistant.quoting import NEUTRAL_COSINE
from wellread.llm.messages import Json
from wellread.memory.language.dates import period_in
from wellread.memory.language.speech import sentences
from wellread.memory.language.wording import gist, specifics
from wellread.memory.prompting import RecalledMemory
from wellread.memory.store import MemoryStore, vector_of, worded
from wellread.retrieval.analyzer import STOP_WORDS, surface
from wellread.retrieval.presets import PRESETS
from wellread.store.memories import MemoryRow
from wellread.store.spaces import Space

WEIGHED = 8  # of the recalled memories
MOST = 4
MOST_IN_A_LIST = 10
MARGIN = 3.0  # logits behind the best
ABOUT_ONESELF = 3.0  # logits that memory gains over the documents when the question says "I" or "my"
IN_PERIOD = 3.0
LENIENCE = 3.0  # logits below the documents' threshold: a memory is short, and its words have been checked
SAME_AS, KIND_OF = 0.6, 0.4  # cosines between two words
MOST_WORDS = 30
CERTAIN = 100.0
_ALL_ABOUT_ME = re.compile(
    r"(?i)\W*(?:what (?:do|can) you (?:know|remember|recall|tell me)(?: about me)?|tell me about myself)\W*"
)
_FIRST_PERSON = re.compile(r"(?i)\b(?:i|me|my|mine|we|our)\b")
_TALK = re.compile(r"(?i)\b(?:sa(?:y|id)|t(?:ell|old)|mention\w*|talk\w*|discuss\w*|happened|do|up to)\b")
_OPEN = re.compile(r"(?i)\b(?:wh(?:at|ere|en|o|om|ich|y)|how)\b")
_SOUGHT = re.compile(
    r"(?i)\b(?:what|which|any) (?:(?:kind|sort|type) of )?(\w+)"
)  # the sort of thing that is asked for
_VERB = re.compile(r"\b(?:i|we|to) (?:most |really |usually )?(\w+)")
_RELATIVE = re.compile(
    r"(?i)\b((?:grand)?(?:mother|father|son|daughter)|mum|mom|dad|brother|sister|wife|husband|aunt|uncle|niece|nephew)\b"
)
_CHANGE = re.compile(r"(?i)\b(?:now|switched|changed|replaced|stopped|quit|sold|no longer|these days|pushed back)\b")
_GENERAL = {
    *gist("current new old own usual main called named name again now right remind know remember tell told say said"),
    *gist("use have need get got go went keep put take make much many kind sort type thing ago last these days still"),
    *gist("up out supposed myself best most recently lately usually exactly"),
}


@dataclass(frozen=True)
class MemoryQuote:
    source: RecalledMemory
    words: str
    confidence: float

    def as_json(self) -> Json:
        about = {"memory": self.source.name, "text": self.source.text, "label": self.source.label}
        return about | {"quote": self.words, "confidence": self.confidence}


def choose(store: MemoryStore, space: Space, question: str, recalled: Sequence[RecalledMemory]) -> list[MemoryQuote]:
    if _ALL_ABOUT_ME.fullmatch(question):
        return [MemoryQuote(each, each.text, CERTAIN) for each in recalled if not each.is_message][:MOST_IN_A_LIST]
    if period := period_in(question, time.time()):
        undated = f"{question[: period.start]} {question[period.end :]}"
        if (_TALK.search(undated) and _FIRST_PERSON.search(undated)) or not gist(_TALK.sub("", undated)):
            recalled = [each for each in recalled if each.found.is_in_period]
            if not gist(_TALK.sub("", undated)):  # "What did I say last week?"
                return [MemoryQuote(each, each.text, CERTAIN) for each in recalled][:MOST_IN_A_LIST]
        question = undated
    parts = [(each, words) for each in recalled[:WEIGHED] for words in _parts(each)]
    coverage = _Coverage(store, space, question, [_in_context(*part) for part in parts])
    offered = [part for part in parts if coverage.holds(_in_context(*part), is_message=part[0].is_message)]
    if not offered:
        return []
    preset, gain = PRESETS[space.preset], ABOUT_ONESELF * bool(_FIRST_PERSON.search(question))
    logits = store.rerank(space, question, [_in_context(*part) for part in offered])
    scores = [
        logit + preset.cosine_weight * (each.found.cosine - NEUTRAL_COSINE) + IN_PERIOD * each.found.is_in_period
        for (each, _), logit in zip(offered, logits, strict=True)
    ]
    floor = max(max(scores) - MARGIN, preset.answer_threshold - LENIENCE)
    passed = [MemoryQuote(*part, score + gain) for part, score in zip(offered, scores, strict=True) if score >= floor]
    quotes: dict[str, MemoryQuote] = {}
    for quote in sorted(passed, key=lambda each: (each.source.is_message, -each.confidence)):
        if not any({*gist(other.words)} <= {*gist(quote.words)} for other in quotes.values()):
            quotes.setdefault(quote.source.name, quote)
    best = sorted(quotes.values(), key=lambda each: -each.confidence)[:MOST]
    return [*_updates_of(best, recalled), *best]


def _updates_of(quotes: Sequence[MemoryQuote], recalled: Sequence[RecalledMemory]) -> list[MemoryQuote]:
    """Later word of a change, in wording that the rules could not match to the old statement."""

    def follows(later: RecalledMemory, quote: MemoryQuote) -> bool:
        new, old = later.found.row, quote.source.found.row
        is_later = (
            isinstance(new, MemoryRow)
            and isinstance(old, MemoryRow)
            and new.said > old.said
            and new.subject == old.subject
        )
        return is_later and 2 * len({*gist(later.text)} & {*gist(quote.words)}) >= max(len(gist(quote.words)) - 1, 1)

    changes = (each for each in recalled if _CHANGE.search(each.text) and all(each != quote.source for quote in quotes))
    updates = (each for each in changes if any(follows(each, quote) for quote in quotes))
    return [MemoryQuote(each, each.text, quotes[0].confidence) for each in updates][:1]


def _parts(recalled: RecalledMemory) -> list[str]:
    return [each.text for each in sentences(recalled.text)] if recalled.is_message else [recalled.text]


def _in_context(recalled: RecalledMemory, words: str) -> str:
    return worded(row, words) if isinstance(row := recalled.found.row, MemoryRow) else words


class _Coverage:
    """The reranker judges the subject, and would take "I live in Oslo" for where my sister lives.

    So each word that the question turns on must stand in the memory, or be close in meaning to one that does.
    """

    def __init__(self, store: MemoryStore, space: Space, question: str, texts: Sequence[str]) -> None:
        self._asked = [word for word in _telling(question) if not {*gist(word)} <= _GENERAL][:MOST_WORDS]
        # People seldom ask with the verb that they told it with.
        self._asked = [word for word in self._asked if word not in _VERB.findall(question.lower())] or self._asked
        self._people = {*gist(" ".join(_RELATIVE.findall(question)))}
        self._is_about_oneself = (
            bool(_FIRST_PERSON.search(question))
            and not specifics(question)
            and not re.search(r"(?i)\b(?:who|child|kid|famil|sibling|parent|partner|spouse)", question)
        )
        self._stems = {*gist(question)}
        self._sought = {word for found in _SOUGHT.findall(question) for word in _telling(found)}
        self._is_open = bool(_OPEN.search(question))
        self._is_english = question.isascii()
        words = list({word for text in texts for word in _telling(text)[:MOST_WORDS]} | {*self._asked}) if texts else []
        self._vectors = dict(zip(words, map(vector_of, store.embed(space, words)), strict=True))

    def holds(self, text: str, *, is_message: bool) -> bool:
        stems, words = {*gist(text)}, _telling(text)[:MOST_WORDS]
        if is_message and stems <= self._stems:
            return False  # it only says the question again
        if not self._people <= stems:
            return False  # to the embedder a brother is nearly a sister
        whose = _RELATIVE.match(text.removeprefix("My ").removeprefix("Our "))
        if whose and self._is_about_oneself and not self._people:
            return False  # "my birthday" is not my daughter's
        missing = [
            word
            for word in self._asked
            if not {*gist(word)} & stems
            if max((self._vectors[word] @ self._vectors[other] for other in words), default=0)
            < (KIND_OF if word in self._sought else SAME_AS)
        ]
        # A yes-or-no question may name the wrong value, and of other languages' small words we know few.
        allowed = len(self._asked) // 4 if self._is_open and self._is_english else len(self._asked) // 2
        return len(missing) <= allowed


def _telling(text: str) -> list[str]:
    return [word for word in surface(text).split() if gist(word) and word not in STOP_WORDS]
