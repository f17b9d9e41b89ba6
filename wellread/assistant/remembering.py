"""Memory, as the assistant uses it: as passages that a model can cite, and as quotations that need no model."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from wellread.agent.hooks import RunContext
from wellread.assistant.notes import (
    CITED,
    CLAIMS,
    IS_STATEMENT,
    MEMORY_QUOTES,
    PASSAGES,
    PIECES,
    QUOTED,
    NumberedPassage,
    QuotedMemory,
    citations_of,
    place_of_memory,
)
from wellread.assistant.quoting import NEUTRAL_COSINE
from wellread.assistant.searching import FOR_REMOTE_READER, LONGEST_FOLLOW_UP, content_words
from wellread.memory import prompting
from wellread.memory.episodes import QUIET
from wellread.memory.intake import IntakeResult, ParsedMessage
from wellread.memory.language.speech import sentences
from wellread.memory.language.wording import gist, specifics, stands_in
from wellread.memory.middleware import LONGEST_QUERY, RELEVANT, MemoryMiddleware, RunMemory, StoredTask
from wellread.memory.prompting import RecalledMemory
from wellread.memory.store import MemoryStore, indexed_text, vector_of
from wellread.retrieval.analyzer import STOP_WORDS, surface
from wellread.retrieval.periods import period_in
from wellread.retrieval.presets import PRESETS
from wellread.store.memories import MemoryRow
from wellread.store.spaces import Space

BY_AN_AGENT = "by_an_agent"  # in a run's context: the task is not the user's own words
MOST_PASSAGES = 6
LIKELY_MEANT = 0.5  # a cosine
_ABOUT_THE_PAST = re.compile(r"(?i)\b(?:did|was|were|had|happened)\b")
_FORGET = re.compile(
    r"(?i)(?:please |can you |could you )*forget (?:that |about )?(?P<what>(?:i|my|where i|what i)\b.*)"
)
TURNS_BACK, MOST_BORROWED = 2, 12  # that a follow-up may borrow from, and words from each
WEIGHED = 8  # of the recalled memories
MOST_QUOTES = 4
MOST_IN_A_LIST = 10
QUOTE_MARGIN = 3.0  # logits behind the best
ABOUT_ONESELF = 3.0  # logits that memory gains over the documents when the question says "I" or "my"
IN_PERIOD = 3.0
LENIENCE = 2.75  # logits below the documents' threshold: a memory is short, and its words have been checked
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


class AssistantMemory(MemoryMiddleware):
    async def before_agent(self, run: RunContext[Any], prompt: str) -> str:
        return prompt  # the pipeline stores the task and recalls, between its other stages

    def for_run(self, run: RunContext[Any]) -> RunMemory:
        return replace(
            super().for_run(run),
            collections=[*self.collections, run.context["collection"]],
            stores_task=not run.context.get(BY_AN_AGENT),
            for_remote_reader=bool(run.context.get(FOR_REMOTE_READER)),  # a local model would repeat what it was given
        )

    def after_agent(self, run: RunContext[Any], answer: str) -> str:
        citations = citations_of({key.name: run.notes(key.name) for key in (CITED, PASSAGES, QUOTED)})
        has_claims = any(piece.kind in CLAIMS for piece in PIECES.of(run))
        if not has_claims or (citations and all(each.memory for each in citations)):
            run.note(QUIET, True)  # a reply that only repeats memory would feed on itself
        return super().after_agent(run, answer)


@dataclass(frozen=True)
class MemoryFindings:
    quotes: Sequence[QuotedMemory] = ()
    recipes: str = ""  # how similar tasks went, as text for the prompt


def direct_reply(memory: RunMemory, task: StoredTask) -> str | None:
    """A message that only tells, instructs or asks to forget needs no search, and no model."""
    if wish := _FORGET.match(task.parsed.message.text):
        return _how_to_forget(memory.store, task.space, wish["what"], task.parsed.message.key)
    return _acknowledgement(task.parsed, task.result)


def recall_memories(memory: RunMemory, task: StoredTask, question: str, earlier: Sequence[str] = ()) -> MemoryFindings:
    """The memories that answer the question. For a model, those and related ones become the first passages.

    The question may follow up one of the `earlier` turns, so it is first tried with the words of those.
    """
    run, store, space = memory.run, memory.store, task.space
    is_statement = all(each.mood == "statement" for each in sentences(task.parsed.message.text))
    if is_statement:
        IS_STATEMENT.add(run, True)
    question = question[:LONGEST_QUERY]
    for query in dict.fromkeys([*(_with_words_of(question, turn) for turn in earlier[:TURNS_BACK]), question]):
        stated = prompting.statements(store, space, query, None, task.parsed.message.key)
        recalled = memory.allowed(_at_the_time(store, space, query, stated))
        if quotes := [] if is_statement else choose_memory_quotes(store, space, query, recalled, question):
            break
    shown = [each.source for each in quotes]
    recipes: list[RecalledMemory] = []
    if run.model:
        related = [each for each in recalled if each.found.cosine >= RELEVANT or each.found.is_in_period]
        chosen = list({each.name: each for each in (*shown, *related)}.values())[: max(MOST_PASSAGES, len(shown))]
        recipes = memory.allowed(prompting.recipes(store, space, query, run.agent.name))
        shown = prompting.within([*chosen, *recipes], memory.token_budget())
    shown = memory.use(shown)
    for quote in (each for each in quotes if each.source in shown):
        source = quote.source
        MEMORY_QUOTES.add(run, QuotedMemory(source.name, source.text, source.label, quote.words, quote.confidence))
    if run.model:
        for n, each in enumerate((each for each in shown if each not in recipes), 1):
            PASSAGES.add(run, NumberedPassage(n, -n, 0, "text", each.label, place_of_memory(each.name, each.text), []))
    return MemoryFindings(MEMORY_QUOTES.of(run), prompting.block_of([each for each in shown if each in recipes]))


def _with_words_of(question: str, turn: str) -> str:
    own = content_words(question)
    borrowed = [word for word in dict.fromkeys(content_words(turn)) if word not in own][:MOST_BORROWED]
    return f"{question} ({' '.join(borrowed)})" if borrowed and len(own) <= LONGEST_FOLLOW_UP else question


def _at_the_time(store: MemoryStore, space: Space, query: str, recalled: list[RecalledMemory]) -> list[RecalledMemory]:
    """For "Where did I live in 2024?": the facts that held then, and what was said then or names that time."""
    period = period_in(query, time.time())
    if not period or not _ABOUT_THE_PAST.search(query):
        return recalled
    end, named = min(period.intervals[0][1], time.time()), query[period.start : period.end].split()[-1]
    then = [each for each in recalled if each.found.is_in_period or stands_in(named, each.text)]
    return list({each.name: each for each in (*then, *prompting.facts_as_of(store, space, query, end))}.values())


def _how_to_forget(store: MemoryStore, space: Space, text: str, own_key: str) -> str:
    """Erasure cannot be undone, so a message does not bring it about."""
    names = [
        each.name
        for each in prompting.statements(store, space, text, None, own_key)
        if each.found.cosine >= LIKELY_MEANT
    ]
    command = f"wellread memory forget {' '.join(names[:3]) or 'ID'}"
    return f"A message cannot erase a memory. Check it with `wellread memory why`, then run `{command}`"


def _acknowledgement(reading: ParsedMessage, taken: IntakeResult) -> str | None:
    parsed = sentences(reading.message.text)
    others = (each for each in parsed if not any(rule.start <= each.start < rule.end for rule in reading.instructions))
    asks = any(
        each.mood != "statement" and len(each.core.split()) > (2 if each.mood == "fragment" else 0) for each in others
    )
    if asks or not (taken.facts or taken.outcomes):
        return None
    facts = " ".join(f"“{text}”" for text in dict.fromkeys(each.text for each in taken.facts))
    return f"I will remember: {facts}" if facts else "Noted."


@dataclass(frozen=True)
class MemoryQuote:
    source: RecalledMemory
    words: str
    confidence: float


def choose_memory_quotes(
    store: MemoryStore, space: Space, question: str, recalled: Sequence[RecalledMemory], last_turn: str
) -> list[MemoryQuote]:
    """`question` may have more words than `last_turn`. Those cannot make up for the turn's own."""
    is_follow_up = question != last_turn
    if _ALL_ABOUT_ME.fullmatch(question):
        return [MemoryQuote(each, each.text, CERTAIN) for each in recalled if not each.is_message][:MOST_IN_A_LIST]
    if period := period_in(question, time.time()):
        if is_follow_up and not period_in(last_turn, time.time()):
            return []  # all that was said in an earlier turn's period would pass for an answer
        undated = f"{question[: period.start]} {question[period.end :]}"
        if (_TALK.search(undated) and _FIRST_PERSON.search(undated)) or not gist(_TALK.sub("", undated)):
            recalled = [each for each in recalled if each.found.is_in_period]
            if not gist(_TALK.sub("", undated)):  # "What did I say last week?"
                return [MemoryQuote(each, each.text, CERTAIN) for each in recalled][:MOST_IN_A_LIST]
        question = undated
    offered = [(each, words) for each in recalled[:WEIGHED] for words in _parts(each)]
    for asked in [question, last_turn] if is_follow_up else [question]:
        coverage = _Coverage(store, space, asked, [_in_context(*part) for part in offered])
        offered = [part for part in offered if coverage.holds(_in_context(*part), is_message=part[0].is_message)]
    if not offered:
        return []
    preset = PRESETS[space.preset]
    gain = ABOUT_ONESELF if _FIRST_PERSON.search(question) else 0
    logits = store.rerank(space, question, [_in_context(*part) for part in offered])
    scores = [
        logit + preset.cosine_weight * (each.found.cosine - NEUTRAL_COSINE) + IN_PERIOD * each.found.is_in_period
        for (each, _), logit in zip(offered, logits, strict=True)
    ]
    floor = max(max(scores) - QUOTE_MARGIN, preset.answer_threshold - LENIENCE)
    passed = [MemoryQuote(*part, score + gain) for part, score in zip(offered, scores, strict=True) if score >= floor]
    quotes: dict[str, MemoryQuote] = {}
    for quote in sorted(passed, key=lambda each: (each.source.is_message, -each.confidence)):
        if not any({*gist(other.words)} <= {*gist(quote.words)} for other in quotes.values()):
            quotes.setdefault(quote.source.name, quote)
    best = sorted(quotes.values(), key=lambda each: -each.confidence)[:MOST_QUOTES]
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
    return indexed_text(row, words) if isinstance(row := recalled.found.row, MemoryRow) else words


class _Coverage:
    """The reranker judges the subject, and would take "I live in Oslo" for where my sister lives.

    So each word that the question turns on must stand in the memory, or be close in meaning to one that does.
    """

    def __init__(self, store: MemoryStore, space: Space, question: str, texts: Sequence[str]) -> None:
        self._asked = [word for word in _content_words(question) if not {*gist(word)} <= _GENERAL][:MOST_WORDS]
        # People seldom ask with the verb that they told it with.
        self._asked = [word for word in self._asked if word not in _VERB.findall(question.lower())] or self._asked
        self._people = {*gist(" ".join(_RELATIVE.findall(question)))}
        self._is_about_oneself = (
            bool(_FIRST_PERSON.search(question))
            and not specifics(question)
            and not re.search(r"(?i)\b(?:who|child|kid|famil|sibling|parent|partner|spouse)", question)
        )
        self._stems = {*gist(question)}
        self._sought = {word for found in _SOUGHT.findall(question) for word in _content_words(found)}
        self._is_open = bool(_OPEN.search(question))
        self._is_english = question.isascii()
        words = (
            list({word for text in texts for word in _content_words(text)[:MOST_WORDS]} | {*self._asked})
            if texts
            else []
        )
        self._vectors = dict(zip(words, map(vector_of, store.embed(space, words)), strict=True))

    def holds(self, text: str, *, is_message: bool) -> bool:
        stems, words = {*gist(text)}, _content_words(text)[:MOST_WORDS]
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


def _content_words(text: str) -> list[str]:
    return [word for word in surface(text).split() if gist(word) and word not in STOP_WORDS]
