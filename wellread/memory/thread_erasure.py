"""Erasing a conversation. What was learned there goes too, or stays with no more than its own words.

Its messages are deleted, and not forgotten: forgetting would take the same question from other conversations.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from wellread.agent.erasure import Erased
from wellread.memory import correcting, episodes, facts, forgetting, remainders, run_erasure, scrubbing
from wellread.memory.erased_words import ErasedWords
from wellread.memory.intake import statements_of
from wellread.memory.language.wording import stands_in
from wellread.memory.store import MemoryStore
from wellread.results import Receipt
from wellread.store import evaluation, proposals, runs, spaces, threads, traces
from wellread.store.memories import MemoryFilter, MemoryRow, MemoryRows
from wellread.store.proposals import Proposal
from wellread.telemetry import observed


@dataclass
class Learned:
    """What memory has from one conversation alone. A statement is a sentence of a message that no fact tells."""

    facts: list[MemoryRow] = field(default_factory=list)
    statements: list[tuple[MemoryRow, str]] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)
    withdrawn: list[MemoryRow] = field(default_factory=list)  # facts of questions that were edited away

    @property
    def texts(self) -> list[str]:
        rows: list[MemoryRow | Proposal] = [*self.facts, *self.proposals]
        return [*(each.text for each in rows), *(words for _, words in self.statements)]


def learned_in(store: MemoryStore, user: str, thread: str) -> Learned:
    if not (space := store.find(user)):
        return Learned()
    with store.reading(space) as memories:
        return _learned(store, memories, memories.every(), thread)


@observed("delete_memory")
def erase_thread(store: MemoryStore, user: str, thread: str, *, keeps_learned: bool) -> Receipt:
    """In one transaction, and then the files are scrubbed."""
    receipt = Receipt()
    if space := store.find(user):
        episodes.settle(store, space)
        store.embedder(space)  # it is loaded before the write lock is taken
    with store.database.writing() as connection:
        _erase(store, connection, user, thread, keeps_learned, receipt)
    scrubbing.scrub(store, receipt, even_if_clean=True)
    return receipt


def erase_again(
    store: MemoryStore, backup: sa.Connection, user: str, tombstones: Collection[str], receipt: Receipt
) -> None:
    """From a backup, the conversations that have been deleted since."""
    for each in threads.heads(backup, user) if tombstones else ():
        if ways := [keeps for keeps in (False, True) if _tombstone(user, each.name, keeps) in tombstones]:
            _erase(store, backup, user, each.name, ways[0], receipt)


def _tombstone(user: str, thread: str, keeps_learned: bool) -> str:
    return traces.digest(user, "", "thread", thread, str(keeps_learned))


def _erase(
    store: MemoryStore, connection: sa.Connection, user: str, thread: str, keeps_learned: bool, receipt: Receipt
) -> None:
    roots = runs.newest(connection, None, user=user, thread=thread)
    rows = [each for root in roots for each in (root, *runs.descendants(connection, root.id))]
    names = {row.name for row in rows}
    space = spaces.find(connection, user)
    memories = MemoryRows(connection, space) if space else None
    every = memories.every() if memories else []
    own = [
        each
        for each in every
        if each.form != "fact" and (each.run in names or thread in (each.thread, each.details.get("thread")))
    ]
    names |= {each.run for each in own if each.run}  # which may have been pruned
    receipt.cached_replies += sum(runs.drop_cached_replies(connection, row.id) for row in rows)
    receipt.runs += [row.name for row in rows]
    receipt.cases += evaluation.drop(connection, user, lambda case: case.name in names)
    runs.delete(connection, [row.id for row in rows])
    threads.delete(connection, user, thread)
    traces.drop_uses(connection, "run", names)
    traces.add_tombstones(connection, user, {_tombstone(user, thread, keeps_learned): time.time()})
    if not memories:
        return
    learned = _learned(store, memories, every, thread)
    stated = [_as_a_fact(store, memories, message, words) for message, words in learned.statements]
    _cut_loose(memories, own)
    _take_from_other_runs(memories, own, Erased(runs=rows), receipt)
    memories.delete([each.id for each in own])
    receipt.messages += [each.name for each in own if each.form == "message" and each.name not in receipt.messages]
    traces.drop_uses(connection, "memory", (each.name for each in own))
    spaces.count_unscrubbed(connection, memories.space, 1)
    going: list[MemoryRow | Proposal] = [*learned.withdrawn]
    going += [] if keeps_learned else [*learned.facts, *stated, *learned.proposals]
    if going:
        forgetting.forget(store, memories, {each.name for each in going}, user, receipt)


def _learned(store: MemoryStore, memories: MemoryRows, every: Sequence[MemoryRow], thread: str) -> Learned:
    messages = {each.key: each for each in every if each.form == "message" and each.thread == thread}
    learned, told = Learned(), list[str]()
    resting = {each.id: each for key in messages for each in memories.resting_on(key)}
    for id_, evidence in memories.evidence(resting).items():
        told += [each.quote for each in evidence if stands_in(each.quote, resting[id_].text)] + [resting[id_].text]
        if all(each.message in messages for each in evidence):
            is_withdrawn = all(facts.WITHDRAWN in messages[each.message or ""].details for each in evidence)
            (learned.withdrawn if is_withdrawn else learned.facts).append(resting[id_])
    for proposal in proposals.of_space(memories.connection, memories.space):
        grounds = proposals.evidence_of(memories.connection, proposal)
        if grounds and all(each.message in messages for each in grounds):
            learned.proposals.append(proposal)
    told += [each.text for each in learned.proposals]
    elsewhere = [each for each in every if each.role == "user" and each.citable and each.key not in messages]
    for message, words in _statements(store, memories, list(messages.values())):
        if not remainders.is_told(words, told) and not any(words in each.text for each in elsewhere):
            learned.statements.append((message, words))
            told.append(words)
    return learned


def _statements(
    store: MemoryStore, memories: MemoryRows, messages: Sequence[MemoryRow]
) -> Iterator[tuple[MemoryRow, str]]:
    """Those that still hold, which are all that memory would recall."""
    citable = (each for each in messages if each.role == "user" and each.citable)
    for message in remainders.current_rows(memories, citable, MemoryFilter(time.time())).values():
        for sentence in statements_of(message, store.interpreter(memories.space)):
            yield message, " ".join(sentence.text.split())


def _as_a_fact(store: MemoryStore, memories: MemoryRows, message: MemoryRow, words: str) -> MemoryRow:
    """The runs that were given the message count as given the fact, so that forgetting it reaches them."""
    (pieces,) = store.pieces(memories.space, [correcting.as_a_fact(message, words)])
    fact = correcting.add_statement(memories, message, words, pieces)
    for run in traces.uses_of(memories.connection, [message.name]):
        traces.record_uses(memories.connection, run, [fact.name])
    return fact


def _cut_loose(memories: MemoryRows, own: Sequence[MemoryRow]) -> None:
    """Facts and proposals no longer quote these messages, or depend on them."""
    connection, keys = memories.connection, {each.key for each in own if each.form == "message"}
    resting = {each.id: each for key in keys for each in memories.resting_on(key)}
    for id_, evidence in memories.evidence(resting).items():
        fact = resting[id_]
        for ground in (each for each in evidence if each.message in keys):
            memories.requote(fact, ground, fact.text)
        memories.update(fact, details={name: each for name, each in fact.details.items() if name != facts.CONTEXT})
    for proposal in proposals.of_space(connection, memories.space):
        for ground in proposals.evidence_of(connection, proposal):
            if ground.message in keys and not proposal.slot:  # with a slot, it is drawn from an episode
                proposals.drop_evidence(connection, proposal, ground)


def _take_from_other_runs(memories: MemoryRows, own: Sequence[MemoryRow], gone: Erased, receipt: Receipt) -> None:
    """Erase the replies and episodes, and take those episodes from the prompts that recalled them."""
    connection, user = memories.connection, memories.space.user
    recipes = [each.name for each in own if each.form == "episode"]
    if recallers := traces.uses_of(connection, recipes):
        nothing = ErasedWords((), ())
        run_erasure.erase_words(
            connection, user, nothing, whole=(), readers=recallers, sources=(), recallers=recallers, erased=gone
        )
    forgetting.erase_what_runs_left(connection, gone, [(memories, own)], lambda _: True, user, receipt, recipes)
