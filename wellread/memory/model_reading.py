"""A model's reading of one message: what it is shown from the record, and how what it finds is saved."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from wellread.llm.messages import Reply, Request
from wellread.memory import facts, recall
from wellread.memory.erased_words import Tombstones
from wellread.memory.extraction_checks import CheckedFact, checked_facts, checked_instructions, worth_extracting
from wellread.memory.extraction_prompt import (
    MessageInContext,
    OfferedFact,
    comparison_request,
    is_outdated,
    offered_in,
    requests_for,
    shown_turn,
    stated_in,
)
from wellread.memory.intake import Findings, IntakeResult, ParsedMessage
from wellread.memory.language.instructions import Instruction
from wellread.memory.language.speech import LONGEST_PERSONAL, core_of, sentences
from wellread.memory.language.statements import claims_in
from wellread.memory.language.wording import gist, specifics, stands_in
from wellread.memory.remainders import current_rows
from wellread.memory.store import MemoryStore, collections_drawn_on
from wellread.memory.understanding import ONE_AT_A_TIME, Interpreter
from wellread.store import jobs, runs
from wellread.store.jobs import MemoryJob
from wellread.store.memories import Evidence, MemoryFilter, MemoryPiece, MemoryRow, MemoryRows
from wellread.store.spaces import Space

TURNS = 3  # before the message, that the model is shown
KNOWN = 5  # facts that it is shown
RELATED = 0.25  # the cosine from which a known fact is shown, and so may be replaced
ALIKE = 0.4  # the cosine from which a fact of an old message is compared with a newer fact, unasked
MOST_SENT_AGAIN = 2  # sentences of a message
SHORT_WORDS = 8  # a message of fewer is searched for together with the turn before it


@dataclass
class Reading:
    message: MemoryRow  # as it was stored when it was read
    turns: Sequence[MemoryRow] = ()  # likewise
    facts: list[CheckedFact] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    dropped: int = 0


def unread(memories: MemoryRows, *, is_local: bool) -> list[MemoryRow]:
    """The messages that no model has read, that are not queued, and that this model may see. Oldest first."""
    queued = jobs.queued(memories.connection, memories.space)
    return [
        each
        for each in memories.every()
        if each.form == "message" and each.id not in queued and not {facts.READ, facts.WITHDRAWN} & each.details.keys()
        if (is_local or not each.local_only) and worth_extracting(each) and _what_holds(memories, each)
    ]


def read(
    store: MemoryStore,
    space: Space,
    message: MemoryRow,
    ask: Callable[[Request], Reply],
    failures: int,
    *,
    is_local: bool,
) -> Reading:
    with store.reading(space) as memories:
        holding = _what_holds(memories, message)
        earlier = memories.with_ids(other for _, step, other in memories.neighbours([message.id], TURNS) if step < 0)
        turns = sorted(earlier.values(), key=lambda each: each.position or 0)
        current = [_what_holds(memories, each) for each in turns if not (each.untrusted or each.withheld)]
        before = [shown_turn(each) for each in _allowed(memories, current, is_local) if each.text.strip()]
    if not holding or not _says_something(holding, before):
        return Reading(message)
    shown = MessageInContext(holding, before, _known(store, space, holding, before, is_local))
    replies = [offered_in(ask(each)) for each in requests_for(shown, failures)]
    for sentence in _overlooked(store.interpreter(space), holding, [each for own, _ in replies for each in own]):
        alone = replace(shown, message=replace(holding, text=sentence))
        replies += [(offered_in(ask(each))[0], []) for each in requests_for(alone, failures)]
    offered, quotes = [each for own, _ in replies for each in own], [each for _, own in replies for each in own]
    # A few words in reply to a question answer it, and give no order.
    is_answer = _follows_a_question(before) and all(each.mood == "fragment" for each in sentences(holding.text))
    instructions = checked_instructions(holding, () if is_answer else quotes)
    found = [
        _compared(store, space, shown, each, ask, failures, is_local)
        for each in checked_facts(shown, offered, instructions)
    ]
    return Reading(
        message, turns, found, instructions, max(len(offered) + len(quotes) - len(found) - len(instructions), 0)
    )


def _overlooked(interpreter: Interpreter, message: MemoryRow, offered: Sequence[OfferedFact]) -> list[str]:
    """Small models often stop after one fact. So a statement with a name or a topic that none quotes is sent alone."""
    parsed = sentences(message.text)
    parts = [part for each in parsed for part in re.split(r"(?<=[.!])\s+", stated_in(each)) if part]
    if not 1 < len(parts) <= LONGEST_PERSONAL:
        return []
    quotes = [*(each.quote for each in offered), *(each.quote for each in claims_in(parsed, message.said))]
    quoted = {stem for each in quotes for stem in gist(each)}
    unread = (each for each in parts if 2 * len(quoted.intersection(gist(each))) < len(gist(each)))
    telling = (each for each in unread if interpreter.act_of(sentences(each)[0]) == "statement")
    return [each for each in telling if specifics(each) or interpreter.main_topic(each)][:MOST_SENT_AGAIN]


def _what_holds(memories: MemoryRows, message: MemoryRow) -> MemoryRow | None:
    """Without what has been corrected since, which a late reading must not bring back."""
    return current_rows(memories, [replace(message, withheld=False)], MemoryFilter(time.time())).get(message.id)


def _says_something(message: MemoryRow, before: Sequence[MemoryRow]) -> bool:
    """A short message needs the turns before it, and a bare "yes" or "thanks" needs a question."""
    if worth_extracting(replace(message, position=None)):
        return True
    has_words = bool(core_of(f"{message.text}."))
    return (bool(before) and has_words) or _follows_a_question(before)


def _follows_a_question(before: Sequence[MemoryRow]) -> bool:
    return any(each.mood == "question" for turn in before[-1:] for each in sentences(turn.text))


def _allowed(memories: MemoryRows, rows: Sequence[MemoryRow | None], is_local: bool) -> list[MemoryRow]:
    """A collection may have been marked local-only since a reply drew on it."""
    marked = [
        replace(each, local_only=True) if runs.any_local_only(memories.connection, collections_drawn_on(each)) else each
        for each in filter(None, rows)
    ]
    return [each for each in marked if is_local or not each.local_only]


def _known(
    store: MemoryStore, space: Space, message: MemoryRow, before: Sequence[MemoryRow], is_local: bool
) -> list[MemoryRow]:
    """The related facts. Those of the turns before come first, since a correction may share no word with them."""
    holding = MemoryFilter(time.time(), forms=("fact",))
    lead = before[-1].text if before and len(message.text.split()) < SHORT_WORDS else ""
    hits = recall.search(store, space, f"{lead} {message.text[:2000]}".strip(), 3 * KNOWN, "dense", holding)
    related = [each.row for each in hits if each.cosine >= RELATED and isinstance(each.row, MemoryRow)]
    with store.reading(space) as memories:
        recent = [each for turn in reversed(before) for each in memories.resting_on(turn.key)][: KNOWN // 2]
        own = {each.id for each in memories.resting_on(message.key)}
        rows = {each.id: each for each in (*recent, *related) if each.id not in own and not holding.has_ended(each)}
        return _allowed(memories, [each for each in rows.values() if each.subject == message.subject], is_local)[:KNOWN]


def _compared(
    store: MemoryStore,
    space: Space,
    shown: MessageInContext,
    found: CheckedFact,
    ask: Callable[[Request], Reply],
    failures: int,
    is_local: bool,
) -> CheckedFact:
    """Small models retire too much, so each retirement is put to the model again as a question of its own."""
    message, text = shown.message, found.claim.text
    hits = recall.search(store, space, text, KNOWN, "dense", MemoryFilter(time.time(), forms=("fact",)))
    interpreter = store.interpreter(space)
    topic, people = interpreter.main_topic(text), interpreter.speech_of(text).people - {"boss"}

    def competes(other: MemoryRow) -> bool:
        """The model seldom sees by itself that a new employer ends the old one."""
        is_of_the_same = interpreter.speech_of(other.text).people - {"boss"} == people
        return topic in ONE_AT_A_TIME and interpreter.main_topic(other.text) == topic and is_of_the_same

    stored = [(each.row, each.cosine) for each in hits if isinstance(each.row, MemoryRow)]
    rows = [row for row, cosine in stored if cosine >= ALIKE or competes(row)]
    with store.reading(space) as memories:
        close = _allowed(memories, [each for each in rows if each.subject == message.subject], is_local)
        newer = [
            each for each in (*shown.known, *close) if facts.last_said(memories, each) > (message.said, message.id)
        ]
        own = {each.id for each in memories.resting_on(message.key)}
    alike = [each for each in close if each in newer or (each.id not in own and competes(each))]
    shown = replace(shown, known=[*shown.known, *alike])  # so that a request has their marks
    replaces = []
    for other in {each.id: each for each in (*found.replaces, *alike) if each.text != text}.values():
        earlier, later = (text, other.text) if other in newer else (other.text, text)
        if is_outdated(ask(comparison_request(shown, earlier, later, failures))):
            replaces.append(other)
    found, draft = replace(found, replaces=replaces), facts.draft_of(found.claim, message.subject, message.said)
    # Its slot alone would end a fact, so the user's own words must do so too: "Dev moved to Lisbon" is no new home.
    rival = next((each for each in shown.known if each.slot == draft.slot and each not in (*newer, *replaces)), None)
    if rival and not facts.agree(rival, draft):
        words = text if any(each.form == "message" for each in found.context) else found.source
        if not is_outdated(ask(comparison_request(shown, rival.text, words, failures))):
            return replace(found, claim=replace(found.claim, text=words, slot=f"said:{words}", value=""))
    return found


def save(store: MemoryStore, space: Space, job: MemoryJob, reading: Reading, taken: IntakeResult) -> bool:
    """False if nothing is saved: the job is gone, or a turn that the model saw has been erased meanwhile."""
    drafts = [_draft(reading.message, each) for each in reading.facts]
    pieces = store.pieces(space, drafts)
    rules = Findings(store, space, [ParsedMessage(reading.message, instructions=reading.instructions)])
    with store.writing(space) as memories:
        now = memories.with_ids(each.id for each in (reading.message, *reading.turns))
        if any(each.id not in now or now[each.id].text != each.text for each in reading.turns):
            return False
        if not jobs.finish(memories.connection, job):
            return False
        message = now[reading.message.id]
        if facts.WITHDRAWN in message.details:  # it was edited away while the model read it
            return True
        message = memories.update(message, details=message.details | {facts.READ: True})
        holding, resting = _what_holds(memories, message), _resting_on(memories, message)
        proposed, tombstones = memories.proposed_from(message.key), Tombstones(memories.connection, space.user)
        for found, draft, parts in zip(reading.facts, drafts, pieces, strict=True):
            claim = found.claim
            is_gone = not (holding and stands_in(claim.quote, holding.text)) or _overlaps(claim.quote, proposed)
            if not is_gone and not tombstones.cover([claim.text, found.undated, claim.quote], "", message.said):
                _save_fact(memories, message, found, (draft, parts), resting, taken)
        quoted = [*proposed, *(quote for _, quote in resting)]
        instructions = [each for each in reading.instructions if not _overlaps(each.quote, quoted)]
        rules.save(memories, ParsedMessage(message, instructions=instructions), taken)
    return True


def _draft(message: MemoryRow, found: CheckedFact) -> MemoryRow:
    """It has the marks of all that it takes words from."""
    is_local_only = any(each.local_only for each in (message, *found.context))
    draft = facts.draft_of(found.claim, message.subject, message.said, local_only=is_local_only)
    more = {
        "by_model": True,
        "core": found.core,
        facts.CONTEXT: [each.key for each in found.context if each.form == "message"],
        "collections": sorted({name for each in found.context for name in collections_drawn_on(each)}),
    }
    return replace(draft, details=draft.details | {name: each for name, each in more.items() if each})


def _resting_on(memories: MemoryRows, message: MemoryRow) -> list[tuple[MemoryRow, str]]:
    """The facts that the message has given already, each with its quotation."""
    resting = memories.resting_on(message.key)
    evidence = memories.evidence(each.id for each in resting)
    return [(fact, each.quote) for fact in resting for each in evidence[fact.id] if each.message == message.key]


def _save_fact(
    memories: MemoryRows,
    message: MemoryRow,
    found: CheckedFact,
    embedded: tuple[MemoryRow, Sequence[MemoryPiece]],
    resting: Sequence[tuple[MemoryRow, str]],
    taken: IntakeResult,
) -> None:
    draft, quote = embedded[0], found.claim.quote
    fact = next((each for each, words in resting if _overlaps(quote, [words]) and _repeats(draft, each)), None)
    if not fact:
        fact, is_new = facts.place(memories, *embedded, Evidence(message.key, quote, message.said))
        taken.new_facts += is_new
    if not fact:
        return
    if found.core:
        memories.update(fact, details=memories.with_ids([fact.id])[fact.id].details | {"core": True})
    # Only a fact that this message began may end another, so that taking the message back undoes that too.
    for other in found.replaces if fact.said == message.said else ():
        rows = memories.with_ids([fact.id, other.id])
        if other.id in rows and fact.slot != other.slot:
            facts.put_in_order(memories, rows[fact.id], rows[other.id])


def _repeats(draft: MemoryRow, fact: MemoryRow) -> bool:
    """Whether it says again, with no new name or figure, what was found in the same words before."""
    words, value = set(gist(draft.text)), fact.details.get("value") or ""
    is_alike = stands_in(value, draft.text) or 2 * len(words.intersection(gist(fact.text))) >= len(words)
    return draft.slot == fact.slot or (is_alike and all(stands_in(each, fact.text) for each in specifics(draft.text)))


def _overlaps(quote: str, others: Sequence[str]) -> bool:
    return any(stands_in(quote, other) or stands_in(other, quote) for other in others)
