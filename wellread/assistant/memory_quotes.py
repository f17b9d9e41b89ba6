"""Which memories answer a question outright, so that they can be quoted with no language model."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from wellread.assistant.quoting import NEUTRAL_COSINE
from wellread.llm.messages import Json
from wellread.memory.bench import Bench, worded
from wellread.memory.language.dates import period_in
from wellread.memory.language.speech import sentences
from wellread.memory.language.wording import gist, specifics, stands_in
from wellread.memory.prompting import Recollection
from wellread.retrieval.presets import PRESETS
from wellread.store.memory.items import Item
from wellread.store.memory.spaces import Space

WEIGHED = 8  # of the recalled memories
MOST = 4
MOST_IN_A_LIST = 10
MARGIN = 3.0  # logits behind the best
ABOUT_ONESELF = 3.0  # logits that memory gains over the documents when the question says "I" or "my"
IN_PERIOD = 3.0
CERTAIN = 100.0
_ALL_ABOUT_ME = re.compile(
    r"(?i)\W*(?:what (?:do|can) you (?:know|remember|recall|tell me)(?: about me)?|tell me about myself)\W*"
)
_FIRST_PERSON = re.compile(r"(?i)\b(?:i|me|my|mine|we|our)\b")
_TALK = re.compile(r"(?i)\b(?:sa(?:y|id)|t(?:ell|old)|mention\w*|talk\w*|discuss\w*|happened|do|up to)\b")
_OWNED = re.compile(r"(?i)\b(?:my|our) ((?:\w+ ){0,2}\w+)")
_GENERAL = set(gist("current new old own usual main called named again now right remind know remember name"))


@dataclass(frozen=True)
class MemoryQuote:
    source: Recollection
    words: str
    confidence: float

    def as_json(self) -> Json:
        about = {"memory": self.source.name, "text": self.source.text, "label": self.source.label}
        return about | {"quote": self.words, "confidence": self.confidence}


def choose(bench: Bench, space: Space, question: str, recalled: Sequence[Recollection]) -> list[MemoryQuote]:
    if _ALL_ABOUT_ME.fullmatch(question):
        return [MemoryQuote(each, each.text, CERTAIN) for each in recalled if not each.is_message][:MOST_IN_A_LIST]
    if period := period_in(question, time.time()):
        undated = f"{question[: period.start]} {question[period.end :]}"
        if (_TALK.search(undated) and _FIRST_PERSON.search(undated)) or not gist(_TALK.sub("", undated)):
            recalled = [each for each in recalled if each.found.is_in_period]
            if not gist(_TALK.sub("", undated)):  # "What did I say last week?"
                return [MemoryQuote(each, each.text, CERTAIN) for each in recalled][:MOST_IN_A_LIST]
        question = undated
    offered = [
        (each, words) for each in recalled[:WEIGHED] for words in _parts(each) if _may_answer(question, each, words)
    ]
    if not offered:
        return []
    preset, gain = PRESETS[space.preset], ABOUT_ONESELF * bool(_FIRST_PERSON.search(question))
    logits = bench.rerank(space, question, [_in_context(each, words) for each, words in offered])
    scored = [
        (
            logit + preset.cosine_weight * (each.found.cosine - NEUTRAL_COSINE) + IN_PERIOD * each.found.is_in_period,
            each,
            words,
        )
        for (each, words), logit in zip(offered, logits, strict=True)
    ]
    floor = max(max(score for score, _, _ in scored) - MARGIN, preset.answer_threshold)
    quotes: dict[str, MemoryQuote] = {}
    for score, each, words in sorted(scored, key=lambda triple: -triple[0]):
        if score >= floor and not any(words == other.words for other in quotes.values()):
            quotes.setdefault(each.name, MemoryQuote(each, words, score + gain))
    return list(quotes.values())[:MOST]


def _parts(recalled: Recollection) -> list[str]:
    return [each.text for each in sentences(recalled.text)] if recalled.is_message else [recalled.text]


def _in_context(recalled: Recollection, words: str) -> str:
    return worded(row, words) if isinstance(row := recalled.found.row, Item) else words


def _may_answer(question: str, recalled: Recollection, words: str) -> bool:
    """The reranker judges the subject, and would take "I live in Oslo" for where my sister lives."""
    context, asked = _in_context(recalled, words), set(gist(question))
    known = set(gist(context))
    if recalled.is_message and known <= asked:
        return False  # it only says the question again
    owned = (set(gist(each)[:1]) - _GENERAL for each in _OWNED.findall(question))
    is_open = question.lower().lstrip().startswith(("wh", "how"))
    names = specifics(question) if is_open else set()
    return all(each <= known for each in owned) and (not names or any(stands_in(name, context) for name in names))
