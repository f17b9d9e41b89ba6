"""Extraction: a model reads queued messages for facts on a background thread, and its replies are checked."""

from __future__ import annotations

import asyncio
import json
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from wellread.agent.state import fitting_length
from wellread.agent.usage import UsageTracker
from wellread.blocking import blocking
from wellread.dispatch import Dispatcher, TemporalError, open_dispatcher
from wellread.errors import BudgetError, LocalOnlyError, ProviderError, WellreadError
from wellread.llm.loose_json import unfenced
from wellread.llm.messages import Json, LanguageModel, Message, Reply, Request, why_cut
from wellread.memory import facts, recall
from wellread.memory.erased_words import Tombstones
from wellread.memory.intake import Findings, IntakeResult, ParsedMessage
from wellread.memory.language.instructions import INSTRUCTED, Instruction, is_directive, worded_as_rule
from wellread.memory.language.speech import Sentence, own_words, sentences
from wellread.memory.language.statements import FactClaim, claims_of
from wellread.memory.language.wording import gist, is_denial, specifics, stands_in
from wellread.memory.results import ExtractionReport
from wellread.memory.store import MemoryStore
from wellread.redaction import MARK
from wellread.store import jobs, proposals, spaces
from wellread.store.database import Lock
from wellread.store.jobs import MemoryJob
from wellread.store.memories import MemoryFilter, MemoryRow, MemoryRows
from wellread.store.spaces import Space
from wellread.telemetry import observed

INSTRUCTIONS = """Read the user's message, and list what is worth remembering about them. Reply as JSON.
facts: lasting things that the user states about themselves, their people, work, belongings or tastes. For each, give
- quote: the exact words of the message that say it
- fact: one short first-person sentence that stands alone, in the message's language
- replaces: the number of a known fact that it makes untrue, else 0
instructions: the exact words of any order on how the assistant must behave from now on.
Leave out questions, guesses, moods and other people's words. Empty lists are fine."""
KNOWN = 5  # facts that the model is shown
KNOWN_TOKENS = 40  # of each
PORTION_TOKENS = 400  # a longer message takes several calls
REPLY_TOKENS = (500, 2000, 8000)  # at the first reading, the second and the third
_OF_ONESELF = re.compile(r"(?i)\b(?:i|my|me|mine|we|our|us|user)\b")
_WISHES = re.compile(r"(?i)\b(?:your?|want|need|prefer|expect|remember|\w+d like)\b")
# Words that say whose it is, or that it is over or hearsay. A fact that drops one says something else.
_QUALIFIES = re.compile(r"(?i)\b(?:used to|formerly|once|says|said|thinks|claims)\b|^my (\w+)(?!.*\b(?:i|we|me)\b)")
_ENGLISH = re.compile(r"(?i)\b(?:the|is|are|was|has|to|with|of)\b")
log = logging.getLogger(__name__)
FIRST_PAUSE = 60  # seconds after a bad reply, doubled after each
LONGEST_PAUSE = 7 * 86_400
UNTIL_ASKED = 100 * 365 * 86_400  # a pause that only `drain` ends
GRACE_SECONDS = 0.75  # at an exit, for messages other than this process's own
RELATED = 0.3  # the cosine from which a known fact is shown, and so may be replaced


_TEXT = {"type": "string"}


def extractor_for(store: MemoryStore, model: str | LanguageModel | None) -> Extractor | None:
    @cache
    def made() -> LanguageModel:
        from wellread.llm.model import from_settings

        # With no retries: the queue does that.
        found = from_settings(replace(store.settings, retries=0), model) if isinstance(model, str) else model
        assert found
        return found

    has_workers = store.settings.temporal_address and isinstance(model, str) and not store.settings.has_own_model
    dispatcher = open_dispatcher(store.database, store.settings) if has_workers else None
    return Extractor(store, made, dispatcher) if model else None


class Extractor:
    """Works through the queue of messages on a background thread, or leaves that to Temporal's workers."""

    def __init__(
        self, store: MemoryStore, model: Callable[[], LanguageModel], dispatcher: Dispatcher | None = None
    ) -> None:
        self._store, self._model, self.dispatcher = store, model, dispatcher
        self._changed = threading.Condition()
        self._own_runs: list[str] = []  # runs of this process, whose messages go first
        self._users: list[str] = []  # whose older messages follow
        self._answering = 0
        self._is_working = self._is_closed = False

    @contextmanager
    def yielding(self) -> Iterator[None]:
        """While a question is answered, postpone calls to a local model, since they would make it wait."""
        with self._changed:
            self._answering += 1
        try:
            yield
        finally:
            with self._changed:
                self._answering -= 1
                self._changed.notify_all()

    def wake(self, user: str, run: str | None) -> None:
        """Start on this user's queued messages, first on that of `run`."""
        with self._store.database.reading() as connection:
            own = jobs.next_to_extract(connection, 0, user, run=run) if run else None
            if not own and not jobs.next_to_extract(connection, time.time(), user):
                return
        if self.dispatcher:
            self._wake_workers(self.dispatcher, user, own)
            return
        with self._changed:
            if run and own:
                self._own_runs.append(run)
            if user not in self._users:
                self._users.append(user)
            if not self._is_working and not self._is_closed:
                self._is_working = True
                threading.Thread(target=self._work, name="wellread-extraction", daemon=True).start()

    def _wake_workers(self, dispatcher: Dispatcher, user: str, own: MemoryJob | None) -> None:
        if not (space := self._store.find(user)):
            return
        if own and not own.progress:  # it was put off only so that this process would be the one to read it
            with self._store.writing(space) as memories:
                jobs.postpone(memories.connection, own, 0, 0)
        try:
            blocking(dispatcher.wake_extraction)(space.id)
        except TemporalError as error:
            log.warning("A message waits to be read for memory. %s", error)

    def read_next(self, space_id: int) -> bool:
        """For a worker, whose workflow keeps others from this user's messages. False if none is due."""
        with self._store.database.reading() as connection:
            space = spaces.by_id(connection, space_id)
            job = jobs.next_to_extract(connection, time.time(), space.user) if space else None
        report = ExtractionReport()
        try:
            if job:
                self._extract(job, report)
        except _Postponed:
            with self._changed:
                self._changed.wait_for(lambda: not self._answering, GRACE_SECONDS)
        for problem in report.problems:
            log.warning(problem)
        return job is not None

    def close(self) -> None:
        """Wait briefly for this process's own messages. What is not done by then stays in the queue."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._own_runs, self._store.settings.extraction_wait):
                log.info("The model is slow to read the message for memory. That is caught up later.")
            else:
                self._changed.wait_for(lambda: not self._is_working, GRACE_SECONDS)
            self._is_closed = True
            self._changed.notify_all()

    def drain(self, user: str | None) -> ExtractionReport:
        """Every message in the queue, due or not, and each once."""
        report, tried = ExtractionReport(), list[int]()
        with self._lock().held("Another process is extracting. Waiting for its current message."):
            while True:
                with self._store.database.reading() as connection:
                    job = jobs.next_to_extract(connection, float("inf"), user, skipping=tried)
                try:
                    if not job:
                        break
                    if not self._extract(job, report):
                        tried.append(job.id)
                except _Postponed:
                    with self._changed:
                        self._changed.wait_for(lambda: not self._answering)
                    if self._is_closed:
                        break
                except ProviderError as error:
                    report.problems.append(str(error))
                    break
        with self._store.database.reading() as connection:
            report.waiting = jobs.waiting(connection, user)
        report.problems = list(dict.fromkeys(report.problems))
        return report

    def _lock(self) -> Lock:
        return self._store.database.lock("extraction")

    def _work(self) -> None:
        try:
            while self._next():
                pass
        except Exception as error:  # the queue keeps the message, and no caller is there to raise to
            detail = str(error) if isinstance(error, WellreadError) else f"{type(error).__name__}: {error}"
            if not self._is_closed:
                log.warning(
                    "A message waits to be read for memory. %s", detail, exc_info=not isinstance(error, WellreadError)
                )
            with self._changed:
                self._own_runs, self._users, self._is_working = [], [], False
                self._changed.notify_all()

    def _next(self) -> bool:
        is_local = getattr(self._model(), "local", False)
        with self._changed:
            self._changed.wait_for(lambda: not (self._answering and is_local) or self._is_closed)
            if self._is_closed or not (self._own_runs or self._users):
                self._is_working = False
                self._changed.notify_all()
                return False
            run, user = (self._own_runs[0], None) if self._own_runs else (None, self._users[0])
        with self._lock().attempted(GRACE_SECONDS) as acquired:
            with self._store.database.reading() as connection:
                job = jobs.next_to_extract(connection, time.time(), user, run=run) if acquired else None
            report = ExtractionReport()
            try:
                if job:
                    self._extract(job, report)
            except _Postponed:
                return True
        for problem in report.problems:
            log.warning(problem)
        with self._changed:
            if run:
                self._own_runs.remove(run)
            elif user:
                self._users.remove(user)
                if job:  # users take turns, so that no import holds up the others
                    self._users.append(user)
            self._changed.notify_all()
        return True

    @observed("update_memory")
    def _extract(self, job: MemoryJob, report: ExtractionReport) -> bool:
        """False if the message stays in the queue. An outage is raised."""
        store, space = self._store, self._store.find(job.user)
        if not space:
            return True
        with store.reading(space) as memories:
            message = memories.with_ids([job.memory_id]).get(job.memory_id)
        if not message:
            return True
        known, model = self._related_facts(space, message), self._model()
        try:
            requests = requests_for(message, known, job.progress)
            replies = [blocking(self._reply)(model, each, job.user) for each in requests]
            reading, dropped = reading_of(message, known, replies)
        except (BadReply, BudgetError, LocalOnlyError) as error:
            pause, awaited = (
                min(FIRST_PAUSE * 2.0 ** min(job.progress, 30), LONGEST_PAUSE),
                "another reading by the model",
            )
            if isinstance(error, CutReply) and job.progress + 1 >= len(REPLY_TOKENS):  # no higher limit is left to try
                pause, awaited = UNTIL_ASKED, "`wellread memory extract`"
            report.problems.append(f"Message {message.name} waits for {awaited}: {error}")
            with store.writing(space) as memories:
                jobs.postpone(memories.connection, job, time.time() + pause, job.progress + 1)
            return False
        if self._is_closed:
            return False
        findings, taken = Findings(store, space, [reading]), IntakeResult()
        with store.writing(space) as memories:
            if jobs.finish(memories.connection, job) and not _is_withdrawn(memories, message):
                findings.save(memories, _what_is_new(memories, reading), taken)
        for outcome in taken.outcomes:
            log.info(outcome.told)
        report.read += 1
        report.dropped += dropped
        report.facts += taken.new_facts
        report.proposals += taken.new_proposals
        return True

    async def _reply(self, model: LanguageModel, request: Request, user: str) -> Reply:
        call = asyncio.ensure_future(
            UsageTracker(self._store.database, self._store.settings).reply(model, request, user)
        )
        try:
            while not (await asyncio.wait([call], timeout=0.1))[0]:
                if self._is_closed or (self._answering and getattr(model, "local", False)):
                    raise _Postponed
            return call.result()
        finally:
            call.cancel()

    def _related_facts(self, space: Space, message: MemoryRow) -> list[MemoryRow]:
        memory_filter = MemoryFilter(time.time(), forms=("fact",))
        found = recall.search(self._store, space, message.text[:2000], 3 * KNOWN, "dense", memory_filter)
        related = (each.row for each in found if each.cosine >= RELATED and isinstance(each.row, MemoryRow))
        is_local = getattr(self._model(), "local", False)
        usable = (each for each in related if each.subject == message.subject and (is_local or not each.local_only))
        return [each for each in usable if each.said != message.said][:KNOWN]


class _Postponed(Exception):
    """The call was dropped, and its message stays in the queue."""


def _is_withdrawn(memories: MemoryRows, message: MemoryRow) -> bool:
    """It may have been edited away while the model read it."""
    return any(facts.WITHDRAWN in each.details for each in memories.with_ids([message.id]).values())


def _what_is_new(memories: MemoryRows, reading: ParsedMessage) -> ParsedMessage:
    """The rules have read the message already, and words may have been forgotten since it was said."""
    of, tombstones = reading.message, Tombstones(memories.connection, memories.space.user)
    resting = memories.resting_on(of.key)
    slots = {each.slot for each in resting}
    quoted = [
        each.quote
        for own in memories.evidence(each.id for each in resting).values()
        for each in own
        if each.message == of.key
    ]
    proposed = [
        each.quote
        for proposal in proposals.of_space(memories.connection, memories.space)
        for each in proposals.evidence_of(memories.connection, proposal)
        if each.message == of.key
    ]

    def overlaps(quote: str, others: list[str]) -> bool:
        return any(stands_in(quote, other) or stands_in(other, quote) for other in others)

    claims = [
        each
        for each in reading.claims
        if facts.slot_of(each, of.subject) not in slots and not overlaps(each.quote, proposed)
        if not any(stands_in(each.quote, other) for other in quoted)
        if not tombstones.cover([each.text], "", of.said)
    ]
    instructions = [each for each in reading.instructions if not overlaps(each.quote, proposed + quoted)]
    return replace(reading, claims=claims, instructions=instructions)


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


SCHEMA = _object(
    facts={"type": "array", "items": _object(quote=_TEXT, fact=_TEXT, replaces={"type": "integer"})},
    instructions={"type": "array", "items": _TEXT},
)


def requests_for(message: MemoryRow, known: Sequence[MemoryRow], failures: int = 0) -> Iterator[Request]:
    """One request for each portion of the message. Questions, suppositions and pasted text are not sent."""
    listed = "".join(
        f"{n}. {each.text[: fitting_length(each.text, KNOWN_TOKENS)]}\n" for n, each in enumerate(known, 1)
    )
    lead = f"Known facts:\n{listed}\n" if known else ""
    unread = " ".join(
        each.text for each in sentences(message.text) if each.mood in ("statement", "fragment", "request")
    )
    while unread:
        size = fitting_length(unread, PORTION_TOKENS) or 1
        if size < len(unread) and (stop := unread.rfind(". ", size // 2, size)) > 0:
            size = stop + 2
        yield Request(
            instructions=INSTRUCTIONS,
            messages=[Message("user", f"{lead}Message:\n{unread[:size]}")],
            schema=SCHEMA,
            effort="none",
            max_tokens=REPLY_TOKENS[min(failures, len(REPLY_TOKENS) - 1)],
            local_only=message.local_only or any(each.local_only for each in known),
            purpose="extraction",
        )
        unread = unread[size:]


class BadReply(Exception):
    """The model's reply is not what was asked for."""


class CutReply(BadReply):
    """The model's reply ended at its length limit."""


def reading_of(message: MemoryRow, known: Sequence[MemoryRow], replies: Sequence[Reply]) -> tuple[ParsedMessage, int]:
    """The facts and instructions in the replies that the message supports, and how many others were dropped."""
    parsed, reading, offered = sentences(message.text), ParsedMessage(message), 0
    bodies = [_parsed(reply) for reply in replies]
    for quote in (each for body in bodies for each in body["instructions"]):
        offered += 1
        own = _sentences_with(quote, message.text, parsed)
        if own and all(each.mood in ("request", "fragment", "statement") for each in own) and _may_instruct(own):
            words = message.text[own[0].start : own[-1].end]
            reading.instructions.append(
                Instruction(worded_as_rule(words), words, INSTRUCTED, own[0].start, own[-1].end)
            )
    for entry in (each for body in bodies for each in body["facts"]):
        offered += 1
        own = _sentences_with(entry["quote"], message.text, parsed)
        is_instructing = any(rule.start <= each.start < rule.end for rule in reading.instructions for each in own)
        if own and not is_instructing and (fact := _supported_fact(entry, own)):
            quote = entry["quote"] if entry["quote"] in message.text else message.text[own[0].start : own[-1].end]
            reading.claims += [
                _in_its_slot(replace(each, quote=quote), entry, known) for each in claims_of(fact, message.said)
            ]
    return reading, max(offered - len(reading.claims) - len(reading.instructions), 0)


def _parsed(reply: Reply) -> Json:
    try:
        given = json.loads(unfenced(reply.text))
        body = {"facts": given["facts"], "instructions": given.get("instructions") or []}
        texts = [*body["instructions"], *(each[name] for each in body["facts"] for name in ("quote", "fact"))]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        if reply.finish == "length":
            raise CutReply(why_cut(reply)) from error
        raise BadReply("it is not the JSON that was asked for") from error
    if not all(isinstance(each, list) for each in body.values()) or not all(isinstance(text, str) for text in texts):
        raise BadReply("it is not the JSON that was asked for")
    return body


def _sentences_with(quote: str, text: str, parsed: Sequence[Sentence]) -> list[Sentence]:
    """The fewest neighbouring sentences that hold the quotation."""
    for length in (1, 2, 3):
        for first in range(len(parsed) - length + 1):
            if stands_in(quote, text[parsed[first].start : parsed[first + length - 1].end]):
                return list(parsed[first : first + length])
    return []


def _may_instruct(own: Sequence[Sentence]) -> bool:
    """Small models list plain statements as instructions too, which would hide them from recall."""
    return any(each.mood != "statement" or not each.core.isascii() or _WISHES.search(each.core) for each in own)


def _supported_fact(entry: Json, own: Sequence[Sentence]) -> str | None:
    """Small models add to a fact as they reword it. A whole sentence about the user, if quoted, is kept instead."""
    if _is_supported(entry["fact"], own):
        return str(entry["fact"])
    sentence = own[0].text
    is_whole = len(own) == 1 and stands_in(sentence, entry["quote"])
    return sentence if is_whole and _OF_ONESELF.search(sentence) and _is_supported(sentence, own) else None


def _is_supported(fact: str, own: Sequence[Sentence]) -> bool:
    """A true quotation does not make a true fact: its names, figures and most of its words must be there too."""
    source = own_words(" ".join(each.text for each in own))
    if fact.isascii() and not _OF_ONESELF.search(fact) and _ENGLISH.search(fact):
        return False  # "Marie Curie moved to Paris" may be true, but is not about the user
    if any(each.mood not in ("statement", "fragment") for each in own) or MARK in source or is_directive(fact):
        return False
    if not all({*gist(found[1] or found[0])} <= {*gist(fact)} for found in _QUALIFIES.finditer(source)):
        return False
    words, said = gist(fact), set(gist(source))
    is_grounded = bool(words) and 2 * len(said.intersection(words)) >= len(words)
    # In a sentence that says more than the fact does, a negation may belong to the rest.
    keeps_sense = is_denial(fact) == is_denial(source) or (is_denial(source) and len(said.difference(words)) > 1)
    return is_grounded and keeps_sense and all(stands_in(each, source) for each in specifics(fact))


def _in_its_slot(claim: FactClaim, entry: Json, known: Sequence[MemoryRow]) -> FactClaim:
    """Put the claim in the slot of the fact that the model says it replaces, unless the rules know its slot."""
    number = entry.get("replaces")
    if isinstance(number, int) and 1 <= number <= len(known) and claim.slot.startswith("said:"):
        old = known[number - 1]
        if gist(old.text) != gist(claim.text):
            return replace(claim, slot=(old.slot or "").rpartition("|")[2], value=claim.text, denies=False)
    return claim
