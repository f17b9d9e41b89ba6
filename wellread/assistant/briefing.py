"""Retrieve first: what the model is given before it says anything."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

from wellread.agent.context import RunContext, step_of
from wellread.agent.middleware.budget import room_of
from wellread.assistant import follow_ups, named_files, passages, prompts
from wellread.assistant.checking.intents import intent_in
from wellread.assistant.outcome import note_search
from wellread.assistant.passages import Numbered
from wellread.assistant.scope import Scope
from wellread.llm.messages import Json
from wellread.llm.tokens import estimate
from wellread.retrieval.filters import Filter
from wellread.retrieval.retriever import Retrieval, checked_query
from wellread.retrieval.versions import Related
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow

MOST_PASSAGES = 6
FEWEST_PASSAGES = 2
MARGIN = 8.0  # logits behind the best passage, beyond which one only costs tokens
FIRST_SHARE = 0.45  # of the prompt's room, which leaves some for the thread and for more searches
PART_SHARE = 0.7  # for one part of a file, which is read with nothing else
WHOLE_FILE_TOKENS = 6000  # a named file up to this size is given whole for any question
SUMMARY_SENTENCES = 12  # over all the parts of a file


def brief(run: RunContext[Json]) -> str:
    """The first prompt."""
    question, scope, exchanges = checked_query(run.task), Scope.of(run), step_of(run).state.past.exchanges
    wish = intent_in(exchanges, question)
    remembered = passages.known(run)
    if wish == "social" or (wish == "conversation" and not remembered):
        return question
    collection, _ = scope.retriever.to_search(scope.name)
    files = _named(scope, collection, question, is_summary=wish == "summary") if collection else []
    tokens = FIRST_SHARE * room_of(run) - estimate(question)
    if collection and files:
        whole = [stored for file in files for stored in scope.retriever.whole(collection, file.id)]
        if wish == "summary" and whole:
            note_search(run, Retrieval(question, collection, [], False, _several(files)))
            return _plan_parts(run, passages.add(run, collection, whole))
        if whole and sum(estimate(stored.chunk.text) + 20 for stored in whole) <= min(tokens, WHOLE_FILE_TOKENS):
            given = passages.add(run, collection, whole)
            others = _retrieved(run, scope, [question], None, tokens - estimate(passages.written_out(given)))
            return _asking(run, [*remembered, *given, *(each for each in others if each not in given)], question)
    queries = [follow_ups.standalone(question, exchanges), question, follow_ups.with_subject(question, exchanges)]
    within = Filter(path=[file.path for file in files]) if files else None
    found = _retrieved(run, scope, list(dict.fromkeys(queries)), within, tokens)
    return _asking(run, [*remembered, *found], question)


def _asking(run: RunContext[Json], given: Sequence[Numbered], question: str) -> str:
    return "".join(run.notes("recipes")) + prompts.question(passages.written_out(given), question)


def worth_reading(found: Retrieval) -> list[StoredChunk]:
    """Copies count once. An older version follows the newer, since the question may be what has changed."""
    floor = max((each.logit for each in found.ranked if each.logit is not None), default=0) - MARGIN
    distinct: dict[str, StoredChunk] = {}
    for each in found.ranked:
        if len(distinct) < FEWEST_PASSAGES or (each.logit is not None and each.logit >= floor):
            distinct.setdefault(each.stored.chunk.digest, each.stored)
            for older in each.stored.older[:1] if isinstance(each.stored, Related) else ():
                distinct.setdefault(older.chunk.digest, older)
    return list(distinct.values())[:MOST_PASSAGES]


def part_prompt(run: RunContext[Json], number: int) -> str:
    parts = run.notes("parts")
    first, last = parts[number - 1]
    text = passages.written_out(passages.known(run)[first - 1 : last])
    return prompts.part(text, run.task, number, len(parts), max(SUMMARY_SENTENCES // len(parts), 2))


def _retrieved(
    run: RunContext[Json], scope: Scope, queries: Sequence[str], within: Filter | None, tokens: float
) -> list[Numbered]:
    searches = [scope.find(query, within) for query in queries]
    note_search(run, searches[0])
    in_turn = filter(None, chain.from_iterable(zip_longest(*map(worth_reading, searches))))
    best = list({stored.id: stored for stored in in_turn}.values())[:MOST_PASSAGES]
    return passages.add(run, searches[0].collection, best, tokens) if searches[0].collection else []


def _named(scope: Scope, collection: Collection, question: str, *, is_summary: bool) -> list[DocumentRow]:
    if not is_summary and "." not in question.rstrip(".?! "):
        return []  # which spares most questions a list of every file
    documents = scope.retriever.documents(collection, scope.where)
    exact = named_files.named_exactly(question, documents)
    if exact or not is_summary:
        return exact
    loose = documents if len(documents) == 1 else named_files.named_loosely(question, documents)
    return loose if len(loose) == 1 else []


def _several(files: Sequence[DocumentRow]) -> list[str]:
    listed = ", ".join(file.path for file in files)
    return [f"Several files fit, and all were read: {listed}. To choose, name a folder too."] if len(files) > 1 else []


def _plan_parts(run: RunContext[Json], whole: Sequence[Numbered]) -> str:
    """A file that outgrows the window is summarised part by part, so that none of it goes unread."""
    for part in _parts(whole, PART_SHARE * room_of(run) - estimate(run.task)):
        run.note("parts", [part[0].n, part[-1].n])
    return run.task


def _parts(whole: Sequence[Numbered], tokens: float) -> Iterator[list[Numbered]]:
    part: list[Numbered] = []
    used = 0
    for passage in whole:
        size = estimate(str(passage))
        if part and used + size > tokens:
            yield part
            part, used = [], 0
        part.append(passage)
        used += size
    yield part
