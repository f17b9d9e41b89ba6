"""Storing messages, with the facts and proposals that the rules find in them, in one transaction."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from wellread.memory import facts, procedures
from wellread.memory.erased_words import Tombstones
from wellread.memory.extraction_checks import worth_extracting
from wellread.memory.language.instructions import Instruction, instructions_in, is_directive, recurs
from wellread.memory.language.speech import LONGEST_PERSONAL, Sentence, sentences
from wellread.memory.language.statements import FactClaim, claims_in
from wellread.memory.procedures import ProposalOutcome
from wellread.memory.store import ASSISTANT, USER, MemoryStore
from wellread.memory.understanding import OTHER, Interpreter
from wellread.store import jobs, proposals
from wellread.store.memories import Evidence, MemoryPiece, MemoryRow, MemoryRows
from wellread.store.spaces import Space
from wellread.telemetry import observed

_TASKS = ("question", "request", "pasted")
FOR_THE_TEAM = "The user asked for the team to remember it."


@dataclass
class ParsedMessage:
    """What was found in one message."""

    message: MemoryRow
    claims: list[FactClaim] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)


@dataclass
class IntakeResult:
    messages: list[MemoryRow] = field(default_factory=list)
    facts: list[MemoryRow] = field(default_factory=list)  # those that the messages support, old ones too
    new_facts: int = 0
    outcomes: list[ProposalOutcome] = field(default_factory=list)
    forgotten: int = 0
    queued: int = 0

    @property
    def new_proposals(self) -> int:
        return sum(each.how == "new" for each in self.outcomes)


def message(
    key: str, thread: str, role: str, text: str, said: float, user: str, speaker: str | None = None
) -> MemoryRow:
    subject = USER if role == "user" else ASSISTANT
    if speaker and speaker.casefold() != user.casefold():
        subject = speaker
    return MemoryRow("message", key, text, subject, said, time.time(), said, role=role, thread=thread)


def statements_of(row: MemoryRow, interpreter: Interpreter, start: int = 0, stop: int | None = None) -> list[Sentence]:
    """The sentences that may be quoted. A fragment counts in an imported history, but at a prompt it may be a query."""
    parsed = sentences(row.text)
    within = (each for each in parsed if each.core and each.end > start and (stop is None or each.start < stop))
    plain, is_read = ("statement",) if row.run else ("statement", "fragment"), len(parsed) <= LONGEST_PERSONAL
    if row.subject != USER or not is_read:
        return [each for each in within if each.mood in plain]
    stated = [each for each in parsed if (each.mood in plain and not row.run) or interpreter.is_stated(each)]
    # Beside a statement, a fragment is no search.
    return [
        each
        for each in within
        if each in stated or (stated and each.mood == "fragment" and interpreter.act_of(each) == OTHER)
    ]


def parse_message(draft: MemoryRow, interpreter: Interpreter, *, finds_facts: bool = True) -> ParsedMessage:
    """Find a message's facts and instructions with no language model. Nothing is stored."""
    if draft.role != "user":
        return ParsedMessage(replace(draft, citable=False))
    parsed = sentences(draft.text)
    # In talk between people, "never give up" is not meant for the assistant. Beside a task, "be brief" is for that.
    is_read = finds_facts and draft.subject == USER and len(parsed) <= LONGEST_PERSONAL
    may_instruct = [each for each in parsed if is_read and (each.mood != "statement" or not each.text.isascii())]
    acts = {each: interpreter.act_of(each) for each in may_instruct}
    has_a_task = any(acts.get(each, OTHER) == OTHER and each.mood in _TASKS for each in parsed)
    instructions = instructions_in(
        draft.text, parsed, lambda each: acts.get(each) == "rule" and (not has_a_task or recurs(each))
    )
    own = [each for each in parsed if not any(rule.start <= each.start < rule.end for rule in instructions)]
    found = claims_in(own, draft.said) if finds_facts else []
    claims = [each for each in found if each.for_team or not is_directive(each.text)]
    flags = {
        "withheld": draft.withheld or bool(instructions) or any(each.for_team for each in claims),
        "citable": bool(statements_of(draft, interpreter)),
    }
    return ParsedMessage(replace(draft, **flags), claims, instructions if finds_facts else [])  # type: ignore[arg-type]


class Findings:
    """The facts and rules of some parsed messages, embedded before the transaction that saves them begins."""

    def __init__(self, store: MemoryStore, space: Space, readings: Sequence[ParsedMessage]) -> None:
        claimed = [(each.message, claim) for each in readings for claim in each.claims if not claim.for_team]
        drafts = [facts.draft_of(claim, of.subject, of.said, local_only=of.local_only) for of, claim in claimed]
        keys = [(of.key, claim) for of, claim in claimed]
        self._facts: dict[tuple[str, FactClaim], tuple[MemoryRow, list[MemoryPiece]]] = dict(
            zip(keys, zip(drafts, store.pieces(space, drafts), strict=True), strict=True)
        )
        texts = [rule.rule for each in readings for rule in each.instructions]
        texts += [claim.text for each in readings for claim in each.claims if claim.for_team]
        self._vectors = dict(zip(texts, store.embed(space, texts), strict=True))

    def save(self, memories: MemoryRows, reading: ParsedMessage, taken: IntakeResult) -> None:
        of = reading.message
        for claim in reading.claims:
            evidence = Evidence(of.key, claim.quote, of.said)
            if claim.for_team:
                self._propose(
                    memories, of, claim.text, FOR_THE_TEAM, evidence, taken, facts.slot_of(claim, procedures.TEAM)
                )
                continue
            draft, pieces = self._facts[of.key, claim]
            if not claim.only_updates or memories.in_slot(draft.slot or ""):
                fact, is_new = facts.place(memories, draft, pieces, evidence)
                if fact:
                    taken.facts.append(fact)
                taken.new_facts += is_new
        for each in reading.instructions:
            self._propose(memories, of, each.rule, each.reason, Evidence(of.key, each.quote, of.said), taken)
        if reading.instructions:
            withhold(memories, of)

    def _propose(
        self,
        memories: MemoryRows,
        of: MemoryRow,
        text: str,
        reason: str,
        evidence: Evidence,
        taken: IntakeResult,
        slot: str | None = None,
    ) -> None:
        draft = procedures.draft_of(text, self._vectors[text], memories, reason, team_slot=slot)
        taken.outcomes.append(procedures.propose(memories, replace(draft, local_only=of.local_only), [evidence]))


def withhold(memories: MemoryRows, instructing: MemoryRow) -> None:
    """Keep an instruction out of recall: its message, the reply that may repeat it, and its episode."""
    replies = memories.replies_to([instructing.id])
    for each in (instructing, *replies, *memories.keyed("episode", [instructing.key]).values()):
        memories.update(each, withheld=True)


@observed("update_memory")
def store_messages(
    store: MemoryStore,
    space: Space,
    readings: Sequence[ParsedMessage],
    *,
    extracts: bool | Collection[str],
    is_new_speech: bool = False,
) -> IntakeResult:
    """Messages that are stored already are passed over, and so are forgotten ones, unless they are being said anew.

    `extracts` says whether a model is to read them, or names those that it is to read.
    """
    with store.reading(space) as memories:
        known = memories.keyed("message", (each.message.key for each in readings))
    readings = [each for each in readings if each.message.key not in known]
    taken = IntakeResult()
    if not readings:
        return taken
    pieces, findings = store.pieces(space, [each.message for each in readings]), Findings(store, space, readings)
    with store.writing(space) as memories:
        known = memories.keyed("message", (each.message.key for each in readings))
        fresh = [pair for pair in zip(readings, pieces, strict=True) if pair[0].message.key not in known]
        if not is_new_speech:
            tombstones, offered = Tombstones(memories.connection, space.user), len(fresh)
            fresh = [pair for pair in fresh if not _was_forgotten(pair[0], tombstones)]
            taken.forgotten = offered - len(fresh)
        taken.messages = append(memories, [(reading.message, parts) for reading, parts in fresh])
        for (reading, _), saved in zip(fresh, taken.messages, strict=True):
            findings.save(memories, replace(reading, message=saved), taken)
        wanted = (each for each in taken.messages if extracts is True or (extracts and each.key in extracts))
        queued = list(filter(worth_extracting, wanted))
        jobs.add(memories.connection, space, "extract", queued)
        jobs.add(memories.connection, space, "settle", (each for each in taken.messages if each.details.get("is_task")))
        taken.queued = len(queued)
    return taken


def taken_before(store: MemoryStore, space: Space, key: str) -> IntakeResult:
    """What came of a message that is stored already."""
    with store.reading(space) as memories:
        outcomes = [
            ProposalOutcome(each, "active" if each.status == "active" else "rejected" if each.closed else "new")
            for each in proposals.of_space(memories.connection, space)
            if any(ground.message == key for ground in proposals.evidence_of(memories.connection, each))
        ]
        return IntakeResult(facts=memories.resting_on(key), outcomes=outcomes)


def append(memories: MemoryRows, drafts: Sequence[tuple[MemoryRow, Sequence[MemoryPiece]]]) -> list[MemoryRow]:
    """Put messages at the ends of their threads, or where their dates say."""
    ends = {thread: memories.end_of_thread(thread) for thread in {draft.thread or "" for draft, _ in drafts}}
    placed, disordered = [], set()
    for draft, pieces in drafts:
        thread = draft.thread or ""
        position, said, was_withheld = ends[thread]
        if draft.said < said:
            disordered.add(thread)
        withheld = draft.withheld or (was_withheld and draft.role == "assistant")
        ends[thread] = position + 1, draft.said, withheld
        placed.append((replace(draft, position=position + 1, withheld=withheld), pieces))
    saved = memories.add(placed)
    for thread in disordered:
        memories.sort_thread(thread)
    return saved


def _was_forgotten(reading: ParsedMessage, tombstones: Tombstones) -> bool:
    of = reading.message

    def texts() -> Iterator[str]:
        yield of.text
        yield from (text for claim in reading.claims for text in (claim.text, claim.quote))
        for each in sentences(of.text) if of.role == "user" else ():
            yield from filter(None, (each.text, each.core))

    return tombstones.cover(texts(), of.key, None if of.details.get("undated") else of.said)
