"""Works off the queue of messages that a model has yet to read, on a thread that no one waits for long."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from wellread.agent.blocking import blocking
from wellread.agent.ledger import Ledger
from wellread.dispatch import Dispatcher, TemporalError
from wellread.errors import BudgetError, LocalOnlyError, ProviderError, WellreadError
from wellread.llm.messages import LanguageModel, Reply, Request
from wellread.memory import extraction, facts, recall
from wellread.memory.bench import Bench
from wellread.memory.intake import Findings, Reading, Taken
from wellread.memory.language.wording import stands_in
from wellread.memory.results import ExtractionReport
from wellread.memory.tombstones import Tombstones
from wellread.observing import observed
from wellread.store.locks import Lock
from wellread.store.memory import chores, proposals, spaces
from wellread.store.memory.chores import Chore
from wellread.store.memory.items import Item, Items, Sieve
from wellread.store.memory.spaces import Space

log = logging.getLogger(__name__)
FIRST_PAUSE = 60  # seconds after a bad reply, doubled after each
LONGEST_PAUSE = 7 * 86_400
GRACE_SECONDS = 0.75  # at an exit, for messages other than this process's own
RELATED = 0.3  # the cosine from which a known fact is shown, and so may be replaced


class _PutOff(Exception):
    """The call was dropped, and its message stays in the queue."""


class Extractor:
    def __init__(self, bench: Bench, model: Callable[[], LanguageModel], dispatcher: Dispatcher | None = None) -> None:
        self._bench, self._model, self.dispatcher = bench, model, dispatcher
        self._changed = threading.Condition()
        self._own: list[str] = []  # runs of this process, whose messages go first
        self._users: list[str] = []  # whose older messages follow
        self._answering = 0
        self._is_working = self._is_closed = False

    @contextmanager
    def yielding(self) -> Iterator[None]:
        """Calls to a local server, which would make the question wait, are put off meanwhile."""
        with self._changed:
            self._answering += 1
        try:
            yield
        finally:
            with self._changed:
                self._answering -= 1
                self._changed.notify_all()

    def wake(self, user: str, run: str | None) -> None:
        with self._bench.database.reading() as connection:
            own = chores.next_to_extract(connection, 0, user, run=run) if run else None
            if not own and not chores.next_to_extract(connection, time.time(), user):
                return
        if self.dispatcher:
            self._wake_workers(self.dispatcher, user, own)
            return
        with self._changed:
            self._own += [run] if run and own else []
            self._users += [] if user in self._users else [user]
            if not self._is_working and not self._is_closed:
                self._is_working = True
                threading.Thread(target=self._work, name="wellread-extraction", daemon=True).start()

    def _wake_workers(self, dispatcher: Dispatcher, user: str, own: Chore | None) -> None:
        if not (space := self._bench.find(user)):
            return
        if own and not own.progress:  # it was put off only so that this process would be the one to read it
            with self._bench.writing(space) as items:
                chores.postpone(items.connection, own, 0, 0)
        try:
            blocking(dispatcher.wake_extraction)(space.id)
        except TemporalError as error:
            log.warning("A message waits to be read for memory. %s", error)

    def read_next(self, space_id: int) -> bool:
        """For a worker, whose workflow keeps others from this user's messages. False if none is due."""
        with self._bench.database.reading() as connection:
            space = spaces.by_id(connection, space_id)
            chore = chores.next_to_extract(connection, time.time(), space.user) if space else None
        report = ExtractionReport()
        try:
            if chore:
                self._perform(chore, report)
        except _PutOff:
            with self._changed:
                self._changed.wait_for(lambda: not self._answering, GRACE_SECONDS)
        for problem in report.problems:
            log.warning(problem)
        return chore is not None

    def close(self) -> None:
        """What is not done by then stays in the queue."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._own, self._bench.settings.extraction_wait):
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
                with self._bench.database.reading() as connection:
                    chore = chores.next_to_extract(connection, float("inf"), user, skipping=tried)
                try:
                    if not chore:
                        break
                    tried += [] if self._perform(chore, report) else [chore.id]
                except _PutOff:
                    with self._changed:
                        self._changed.wait_for(lambda: not self._answering)
                    if self._is_closed:
                        break
                except ProviderError as error:
                    report.problems.append(str(error))
                    break
        with self._bench.database.reading() as connection:
            report.waiting = chores.waiting(connection, user)
        report.problems = list(dict.fromkeys(report.problems))
        return report

    def _lock(self) -> Lock:
        return self._bench.database.lock("extraction")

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
                self._own, self._users, self._is_working = [], [], False
                self._changed.notify_all()

    def _next(self) -> bool:
        is_local = getattr(self._model(), "local", False)
        with self._changed:
            self._changed.wait_for(lambda: not (self._answering and is_local) or self._is_closed)
            if self._is_closed or not (self._own or self._users):
                self._is_working = False
                self._changed.notify_all()
                return False
            run, user = (self._own[0], None) if self._own else (None, self._users[0])
        with self._lock().attempted(GRACE_SECONDS) as acquired:
            with self._bench.database.reading() as connection:
                chore = chores.next_to_extract(connection, time.time(), user, run=run) if acquired else None
            report = ExtractionReport()
            try:
                if chore:
                    self._perform(chore, report)
            except _PutOff:
                return True
        for problem in report.problems:
            log.warning(problem)
        with self._changed:
            if run:
                self._own.remove(run)
            elif user:
                self._users.remove(user)
                self._users += [user] if chore else []  # users take turns, so that no import holds up the others
            self._changed.notify_all()
        return True

    @observed("update_memory")
    def _perform(self, chore: Chore, report: ExtractionReport) -> bool:
        """False if the message stays in the queue. An outage is raised."""
        bench, space = self._bench, self._bench.find(chore.user)
        if not space:
            return True
        with bench.reading(space) as items:
            message = items.with_ids([chore.memory_id]).get(chore.memory_id)
        if not message:
            return True
        known, model = self._known(space, message), self._model()
        try:
            replies = [
                blocking(self._reply)(model, each, chore.user) for each in extraction.requests_for(message, known)
            ]
            reading, dropped = extraction.reading_of(message, known, replies)
        except (extraction.BadReply, BudgetError, LocalOnlyError) as error:
            report.problems.append(f"Message {message.name} waits for another reading by the model: {error}")
            pause = min(FIRST_PAUSE * 2.0 ** min(chore.progress, 30), LONGEST_PAUSE)
            with bench.writing(space) as items:
                chores.postpone(items.connection, chore, time.time() + pause, chore.progress + 1)
            return False
        if self._is_closed:
            return False
        findings, taken = Findings(bench, space, [reading]), Taken()
        with bench.writing(space) as items:
            if chores.finish(items.connection, chore) and not _is_withdrawn(items, message):
                findings.save(items, _what_is_new(items, reading), taken)
        for outcome in taken.outcomes:
            log.info(outcome.told)
        report.read, report.dropped = report.read + 1, report.dropped + dropped
        report.facts, report.proposals = report.facts + taken.new_facts, report.proposals + taken.new_proposals
        return True

    async def _reply(self, model: LanguageModel, request: Request, user: str) -> Reply:
        call = asyncio.ensure_future(Ledger(self._bench.database, self._bench.settings).reply(model, request, user))
        try:
            while not (await asyncio.wait([call], timeout=0.1))[0]:
                if self._is_closed or (self._answering and getattr(model, "local", False)):
                    raise _PutOff
            return call.result()
        finally:
            call.cancel()

    def _known(self, space: Space, message: Item) -> list[Item]:
        sieve = Sieve(time.time(), forms=("fact",))
        found = recall.search(self._bench, space, message.text[:2000], 3 * extraction.KNOWN, "dense", sieve)
        related = (each.row for each in found if each.cosine >= RELATED and isinstance(each.row, Item))
        is_local = getattr(self._model(), "local", False)
        usable = (each for each in related if each.subject == message.subject and (is_local or not each.local_only))
        return [each for each in usable if each.said != message.said][: extraction.KNOWN]


def extractor_for(bench: Bench, model: str | LanguageModel | None) -> Extractor | None:
    @cache
    def made() -> LanguageModel:
        from wellread.llm.model import from_settings

        # With no retries: the queue does that.
        found = from_settings(replace(bench.settings, retries=0), model) if isinstance(model, str) else model
        assert found
        return found

    has_workers = bench.settings.temporal_address and isinstance(model, str) and not bench.settings.has_own_model
    return (
        Extractor(bench, made, Dispatcher(bench.database, bench.settings) if has_workers else None) if model else None
    )


def _is_withdrawn(items: Items, message: Item) -> bool:
    """It may have been edited away while the model read it."""
    return any(facts.WITHDRAWN in each.details for each in items.with_ids([message.id]).values())


def _what_is_new(items: Items, reading: Reading) -> Reading:
    """The rules have read the message already, and words may have been forgotten since it was said."""
    of, tombstones = reading.message, Tombstones(items.connection, items.space.user)
    resting = items.resting_on(of.key)
    slots = {each.slot for each in resting}
    quoted = [
        each.quote
        for own in items.evidence(each.id for each in resting).values()
        for each in own
        if each.message == of.key
    ]
    proposed = [
        each.quote
        for proposal in proposals.of_space(items.connection, items.space)
        for each in proposals.evidence_of(items.connection, proposal)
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
