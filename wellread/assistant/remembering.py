"""Memory, as the assistant uses it: as quotations that need no model, and as passages that a model can cite."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from wellread.agent.hooks import RunContext
from wellread.assistant.notes import (
    CITED,
    CLAIMS,
    MEMORY_QUOTES,
    OUTDATED,
    PASSAGES,
    PIECES,
    QUOTED,
    REMARKS,
    NumberedPassage,
    QuotedMemory,
    citations_of,
    place_of_memory,
)
from wellread.assistant.searching import FOR_REMOTE_READER, LONGEST_FOLLOW_UP, content_words, format_passages
from wellread.llm.messages import Request
from wellread.memory import prompting
from wellread.memory.episodes import QUIET
from wellread.memory.language.speech import sentences
from wellread.memory.language.wording import specifics, stands_in
from wellread.memory.matching import POSSIBLE, SURE, MemoryMatch, MemoryMatcher
from wellread.memory.middleware import LONGEST_QUERY, NOTHING_REMEMBERED, MemoryMiddleware, RunMemory, StoredTask
from wellread.memory.prompting import RecalledMemory
from wellread.retrieval.periods import period_in

BY_AN_AGENT = "by_an_agent"  # in a run's context: the task is not the user's own words
OWN_WORDS = "What the user said last holds. Tell them the answer in your own words"
MOST_PASSAGES = 6
ROOM_FOR_SEARCHES = 2000  # tokens
WORTH_SHOWING = 0.06  # the probability from which a model that is asked about the user is shown a memory
TURNS_BACK, MOST_BORROWED = 2, 12  # that a follow-up may borrow from, and words from each
ABOUT_ONESELF = 3.0  # logits that memory gains over the documents when the question says "I" or "my"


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

    async def before_model(self, run: RunContext[Any], request: Request) -> Request:
        has_room = run.prompt_budget() >= ROOM_FOR_SEARCHES
        if not (has_room and await asyncio.to_thread(self.for_run(run).has_statements)):  # it would only cost tokens
            request = replace(request, tools=[each for each in request.tools if each.name != search_memory.__name__])
        return await super().before_model(run, request)

    def after_agent(self, run: RunContext[Any], answer: str) -> str:
        citations = citations_of({key.name: run.notes(key.name) for key in (CITED, PASSAGES, QUOTED)})
        has_claims = any(piece.kind in CLAIMS for piece in PIECES.of(run))
        if not has_claims or (citations and all(each.memory for each in citations)):
            run.note(QUIET, True)  # a reply that only repeats memory would feed on itself
        return super().after_agent(run, answer)


def memory_of(run: RunContext[Any]) -> RunMemory | None:
    return next((each.for_run(run) for each in run.agent.middleware_of_type(AssistantMemory)), None)


@dataclass(frozen=True)
class MemoryFindings:
    """`matches` answer the question, the latest first. `related` are others that a model may find use for."""

    query: str = ""
    matches: Sequence[MemoryMatch] = ()
    related: Sequence[RecalledMemory] = ()
    is_personal: bool = False

    @property
    def is_sure(self) -> bool:
        return bool(self.matches) and self.matches[0].probability >= SURE


def find_memories(memory: RunMemory, task: StoredTask, question: str, earlier: Sequence[str] = ()) -> MemoryFindings:
    """The question may follow up one of the `earlier` turns, so it is first tried with the words of those."""
    store, space, own_key = memory.store, task.space, task.parsed.message.key
    if all(store.interpreter(space).act_of(each) == "chat" for each in sentences(question[:LONGEST_QUERY])[:3]):
        return MemoryFindings(question)
    # In "I'm going to Rome. What's the hotel limit?" the first sentence would find itself, or its like.
    asking = " ".join(each.text for each in sentences(question[:LONGEST_QUERY]) if each.mood == "question")
    question = asking if content_words(asking) else question[:LONGEST_QUERY]
    found = MemoryFindings()
    for query in dict.fromkeys([*(_with_words_of(question, turn) for turn in earlier[:TURNS_BACK]), question]):
        recalled = prompting.statements(store, space, query, None, own_key, mode="hybrid")
        is_past, undated, recalled = _at_the_time(memory, task, query, recalled)
        if not recalled:
            found = MemoryFindings(query)
            continue
        matcher = MemoryMatcher(store, space, undated, question if query != question else "")
        scored = matcher.scored(memory.allowed(recalled))
        if is_past:  # what came later does not change what held then
            matches = [each for each in scored[:2] if each.probability >= max(POSSIBLE, scored[0].probability / 2)]
        else:
            matches = matcher.answer(scored, memory.allowed, own_key)
            matches += _versions_before(memory, task, question, matches)
        is_personal = store.interpreter(space).speech_of(query).is_personal
        related = [each.source for each in scored if each.probability >= (WORTH_SHOWING if is_personal else POSSIBLE)]
        found = MemoryFindings(query, matches, related, is_personal)
        if found.is_sure:
            break
    return found


def _with_words_of(question: str, turn: str) -> str:
    own = content_words(question)
    borrowed = [word for word in dict.fromkeys(content_words(turn)) if word not in own][:MOST_BORROWED]
    return f"{question} ({' '.join(borrowed)})" if borrowed and len(own) <= LONGEST_FOLLOW_UP else question


def _at_the_time(
    memory: RunMemory, task: StoredTask, query: str, recalled: list[RecalledMemory]
) -> tuple[bool, str, list[RecalledMemory]]:
    """For "Where did I live in 2024?": the facts that held then, and what was said then or names that time.

    Also gives whether the question names a past time, and the question without it.
    """
    now = time.time()
    if not (period := period_in(query, now)) or period.intervals[0][1] > now:
        return False, query, recalled
    named = query[period.start : period.end].split()[-1]
    then = [each for each in recalled if each.found.is_in_period]
    naming = [each for each in recalled if stands_in(named, each.text)]
    if len(period.intervals) > 1 and not then:  # "in May" may as well be the next one
        return False, query, naming
    facts = prompting.facts_as_of(memory.store, task.space, query, period.intervals[0][1])
    undated = f"{query[: period.start].rstrip()}{query[period.end :]}"
    return True, undated, list({each.name: each for each in (*then, *naming, *facts)}.values())


def _versions_before(
    memory: RunMemory, task: StoredTask, question: str, matches: Sequence[MemoryMatch]
) -> list[MemoryMatch]:
    """A question that names the present value, as "Who was my manager before Tom?", may be after the one before."""
    for match in matches[:1]:
        if earlier := memory.allowed(prompting.superseded_by(memory.store, task.space, match.source, question)):
            return [replace(match, source=each, words=each.quote) for each in earlier]
    return []


def record_memories(memory: RunMemory, task: StoredTask, found: MemoryFindings) -> str:
    """Note what could be quoted. For a model, number it as the first passages, and give the text on similar tasks."""
    run, shown = memory.run, [each.source for each in found.matches]
    recipes: list[RecalledMemory] = []
    if run.model:
        chosen = list({each.name: each for each in (*shown, *found.related)}.values())[: max(MOST_PASSAGES, len(shown))]
        recipes = memory.allowed(prompting.recipes(memory.store, task.space, found.query, run.agent.name))
        shown = prompting.within([*chosen, *recipes], memory.token_budget())
    shown = memory.use(shown)
    for match in (each for each in found.matches if each.source in shown):
        odds = min(match.probability, 0.999) / (1 - min(match.probability, 0.999))
        confidence = max(2 * math.log(odds), match.logit) + ABOUT_ONESELF * found.is_personal
        source = match.source
        text = source.text if match.words in source.text else match.words
        MEMORY_QUOTES.add(run, QuotedMemory(source.name, text, source.label, match.words, confidence, found.is_sure))
    if run.model:
        numbers = {
            each.place["memory"]: each.n for each in _number(run, [each for each in shown if each not in recipes])
        }
        matches = [each for each in found.matches if each.source.name in numbers]
        # A question that names what came later, as "before Priya" does, asks for the past.
        if len(matches) > 1 and not any(stands_in(name, matches[0].words) for name in specifics(found.query) - {"i"}):
            for each in matches[1:] if any(each.is_update for each in matches) else ():
                OUTDATED.add(run, (numbers[each.source.name], numbers[matches[0].source.name]))
        if numbers:
            # Told to say "you", a small model gives the user their wife's job.
            is_of_another = memory.store.interpreter(task.space).speech_of(found.query).people - {"boss"}
            REMARKS.add(run, f'{OWN_WORDS}, with "{"your" if is_of_another else "you"}".')
    return prompting.block_of([each for each in shown if each in recipes])


def _number(run: RunContext[Any], recalled: Sequence[RecalledMemory]) -> list[NumberedPassage]:
    """In the order in which they were said, since a small model goes by the last that it reads."""
    numbered = {each.place.get("memory"): each for each in PASSAGES.of(run)}
    ordered = sorted(recalled, key=lambda each: each.order)
    for each in ordered:
        if each.name not in numbered:
            n, place = len(PASSAGES.of(run)) + 1, place_of_memory(each.name, each.text)
            numbered[each.name] = NumberedPassage(n, -n, 0, "text", each.label, place, [])
            PASSAGES.add(run, numbered[each.name])
    return [numbered[each.name] for each in ordered]


def search_memory(run: RunContext[Any], query: str, since: str = "", until: str = "") -> str:
    """Search what the user said before. Dates: 2026-05-31."""
    memory = memory_of(run)
    assert memory
    return format_passages(_number(run, memory.search(query, since, until))) or NOTHING_REMEMBERED
