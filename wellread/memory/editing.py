"""Adding and correcting memories by hand, and moving a user's to other models."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, replace

from wellread.errors import IndexOutageError, ModelError, UsageError, WellreadError
from wellread.memory import facts, procedures, scrubbing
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
    claims = [replace(each, expires=expires or each.expires) for each in _claims(text, now)]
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
    if instructions_in(text, sentences(text)):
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


def correct(store: MemoryStore, space: Space, name: str, text: str) -> MemoryRow:
    """The old fact stays as history. What else the text states becomes facts of its own."""
    now = time.time()
    with store.reading(space) as memories:
        old = _current_fact(memories.named(name), name)
    first, *others = sorted(_claims(text, now), key=lambda each: facts.slot_of(each, old.subject) != old.slot)
    apart = [each for each in others if each.quote != first.quote]
    claim = replace(first, text=first.quote, quote=first.quote) if len(others) > len(apart) else first
    besides = [facts.draft_of(each, old.subject, now) for each in apart]
    draft = facts.draft_of(claim, old.subject, now)
    draft = (
        replace(draft, slot=old.slot, details=draft.details | {"value": claim.quote})
        if claim.slot.startswith("said:")
        else draft
    )
    pieces, *more = store.pieces(space, [draft, *besides])
    with store.writing(space) as memories:
        old = facts.supersede(memories, _current_fact(memories.named(name), name), now, None)
        evidence = Evidence(None, claim.quote if apart else text, now)
        fact = facts.place(memories, replace(draft, said=max(now, old.said)), pieces, evidence)[0]
        if not fact:
            raise UsageError("That denies something other than what is known. Correct the fact that says it.")
        facts.supersede(memories, old, now, fact.name)
        for other, beside, parts in zip(apart, besides, more, strict=True):
            facts.place(memories, beside, parts, Evidence(None, other.quote, now))
        return fact


def expire(store: MemoryStore, space: Space, name: str, expires: float | None) -> MemoryRow:
    with store.writing(space) as memories:
        return facts.set_expiry(memories, _current_fact(memories.named(name), name), expires)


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


def _claims(text: str, now: float) -> list[FactClaim]:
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
