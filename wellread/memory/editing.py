"""Adding and pinning memories by hand, and moving a user's to other models."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, replace

from wellread.errors import IndexOutageError, ModelError, UsageError, WellreadError
from wellread.memory import facts, procedures, remainders, scrubbing
from wellread.memory.language.instructions import instructions_in, is_directive
from wellread.memory.language.speech import REMEMBER, sentences
from wellread.memory.language.statements import FactClaim, claims_of
from wellread.memory.store import USER, MemoryStore
from wellread.retrieval.languages import (
    MOST_SAMPLES,
    SAMPLE_CHARACTERS,
    fetch_models,
    is_foreign,
    may_be_foreign,
    missing_models,
)
from wellread.retrieval.presets import (
    chosen_models,
    follows_language,
    has_english_models,
    keep_choice,
    on_this_machine,
    usual_models,
)
from wellread.store import spaces, traces
from wellread.store.collections import Models
from wellread.store.memories import Evidence, MemoryRow
from wellread.store.proposals import Proposal
from wellread.store.spaces import Space

log = logging.getLogger(__name__)
BY_HAND = "It was added by hand."
IS_AN_INSTRUCTION = (
    "That tells the assistant how to behave, which takes a reviewer. Propose it as a rule: its kind is procedural."
)


def add_fact(store: MemoryStore, space: Space, text: str, expires: float | None) -> MemoryRow:
    """A text that states several things gives a fact for each, and the first is returned."""
    now = time.time()
    claims = [replace(each, expires=expires or each.expires) for each in claims_by_hand(text, now)]
    drafts = [facts.draft_of(each, USER, now) for each in claims]
    pieces = store.pieces(space, drafts)
    with store.writing(space) as memories:
        placed = []
        for claim, draft, parts in zip(claims, drafts, pieces, strict=True):
            evidence = Evidence(None, claim.quote, now)
            fact = facts.place(memories, draft, parts, evidence)[0]
            apart = replace(draft, slot=f"{draft.slot}-{traces.digest(claim.value)}")  # it denies what no fact says
            placed.append(fact or facts.place(memories, apart, parts, evidence)[0])
    assert placed[0]
    return placed[0]


def add_episode(store: MemoryStore, space: Space, text: str, expires: float | None) -> MemoryRow:
    if instructions_in(text, sentences(text), store.interpreter(space).means_a_rule):
        raise UsageError(IS_AN_INSTRUCTION)
    now = time.time()
    draft = MemoryRow("episode", "", text, USER, now, now, now, expires=expires, citable=not is_directive(text))
    (pieces,) = store.pieces(space, [draft])
    with store.writing(space) as memories:
        return memories.add([(draft, pieces)])[0]


def add_proposal(store: MemoryStore, space: Space, text: str, *, is_team_fact: bool) -> Proposal:
    slot = facts.slot_of(claims_of(text, time.time())[0], procedures.TEAM) if is_team_fact else None
    (vector,) = store.embed(space, [text])
    with store.writing(space) as memories:
        draft = procedures.draft_of(text, vector, memories, BY_HAND, team_slot=slot)
        outcome = procedures.propose(memories, draft, [Evidence(None, text, draft.recorded)])
    return outcome.proposal


def expire(store: MemoryStore, space: Space, name: str, expires: float | None) -> MemoryRow:
    with store.writing(space) as memories:
        return facts.set_expiry(memories, _current_fact(memories.named(name), name), expires)


def pin(store: MemoryStore, space: Space, name: str, *, is_pinned: bool) -> MemoryRow:
    with store.writing(space) as memories:
        row = memories.named(name)
        if not row or not row.citable:
            raise UsageError(f"{name} is no fact or statement of a user, and only those stand in the profile.")
        if row.form == "fact":
            _current_fact(row, name)
        # Or its message would bring the same words back.
        keys = (each.message for each in memories.evidence([row.id])[row.id] if each.message and not is_pinned)
        for message in memories.keyed("message", keys).values():
            if message not in remainders.without_repeats(memories, [row, message]):
                memories.update(message, details=message.details | {facts.PINNED: False})
        return memories.update(row, details=row.details | {facts.PINNED: is_pinned})


def open_for(store: MemoryStore, user: str, statements: Sequence[str], question: str = "") -> Space:
    """The user's space, with the multilingual models if their latest words, with these, are not in English."""
    space = store.open(user)
    # A question may show that older memories need those models, but it is not kept waiting for a download.
    is_prompted = any(map(may_be_foreign, statements)) or (may_be_foreign(question) and not missing_models())
    if not (is_prompted and follows_language(store.database, store.settings, space)):
        return space
    with store.reading(space) as memories:
        earlier = memories.latest_statements(MOST_SAMPLES)
    if not is_foreign(list(dict.fromkeys(each[:SAMPLE_CHARACTERS] for each in (*earlier, *statements)))):
        return space
    try:
        fetch_models(store.settings, "These memories are not all in English")
        with scrubbing.rebuilding(store.database, space).held():
            if (latest := store.find(user)) and has_english_models(latest):
                _rebuild(store, latest, usual_models("multilingual"))
    except (ModelError, IndexOutageError) as error:
        log.warning("%s", error)
    return store.open(user)


def reindex(store: MemoryStore, space: Space) -> int:
    """Embed everything with the models that the settings name, if they differ, and build the index anew."""
    models = on_this_machine(chosen_models(store.settings, space))
    keep_choice(store.database, store.settings, replace(space, **asdict(models)))
    with scrubbing.rebuilding(store.database, space).held():
        return _rebuild(store, space, models)


def _rebuild(store: MemoryStore, space: Space, models: Models) -> int:
    successor = replace(space, **asdict(models), generation=space.generation + 1)
    with store.reading(space) as memories:
        every = memories.every() if models.embedder != space.embedder else []
    embedded = dict(zip((each.id for each in every), store.pieces(successor, every), strict=True))
    with store.writing(space) as memories:
        now = memories.every() if models.embedder != space.embedder else []
        memories.set_pieces({each.id: embedded.get(each.id) or store.pieces(successor, [each])[0] for each in now})
        spaces.update(memories.connection, space, **asdict(models), generation=successor.generation)
    store.index_sync.catch_up(successor)
    store.index_sync.drop_outdated(successor)
    return len(now)


def claims_by_hand(text: str, now: float) -> list[FactClaim]:
    if is_directive(text):
        raise UsageError(IS_AN_INSTRUCTION)
    asked = REMEMBER.match(text)
    return claims_of(text[asked.end() :] if asked and text[asked.end() :] else text, now)


def _current_fact(row: MemoryRow | None, name: str) -> MemoryRow:
    if not row or row.form != "fact":
        raise UsageError(f"{name} is not a user's fact. A rule or a team fact is changed with `wellread review edit`.")
    if row.until is not None:
        raise WellreadError(f"{name} has been superseded. `wellread memory why {name}` shows by what.")
    return row
