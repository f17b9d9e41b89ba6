"""The queue of messages that a model reads for facts, worked through on a background thread."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from wellread.agent.usage import UsageTracker
from wellread.blocking import blocking
from wellread.dispatch import Dispatcher, TemporalError, open_dispatcher
from wellread.errors import BudgetError, LocalOnlyError, ProviderError, WellreadError
from wellread.llm.messages import LanguageModel, Reply, Request, Usage
from wellread.memory import model_reading
from wellread.memory.extraction_prompt import (
    REPLY_TOKENS,
    BadReply,
    CutReply,
    MessageInContext,
    requests_for,
)
from wellread.memory.intake import IntakeResult
from wellread.memory.results import ExtractionReport
from wellread.memory.store import MemoryStore
from wellread.store import jobs, spaces
from wellread.store.database import Lock
from wellread.store.jobs import MemoryJob
from wellread.telemetry import observed

log = logging.getLogger(__name__)
FIRST_PAUSE = 60  # seconds after a bad reply, doubled after each
LONGEST_PAUSE = 7 * 86_400
UNTIL_ASKED = 100 * 365 * 86_400  # a pause that only `drain` ends
GRACE_SECONDS = 0.75  # at an exit, for messages other than this process's own
USUAL_CONTEXT_TOKENS = 120  # of the turns and known facts in a request, for an estimate
USUAL_REPLY_TOKENS = 60


@dataclass(frozen=True)
class ExtractionCost:
    """An estimate. Each fact that may end another takes one more call, which cannot be foreseen."""

    messages: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # US dollars; None if the model's price is unknown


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
            self._changed.wait_for(lambda: not self._is_working, GRACE_SECONDS)  # a dropped call records what it cost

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

    def estimate_unread(self, user: str) -> ExtractionCost:
        """What `queue_unread` and then `drain` would cost. Nothing is sent or changed."""
        messages, model = [], self._model()
        if space := self._store.find(user):
            with self._store.reading(space) as memories:
                waiting = memories.with_ids(jobs.queued(memories.connection, space)).values()
                messages = [*model_reading.unread(memories, is_local=self._is_local()), *waiting]
        sizes = [each.tokens for message in messages for each in requests_for(MessageInContext(message))]
        calls = [Usage(input_tokens=size + USUAL_CONTEXT_TOKENS, output_tokens=USUAL_REPLY_TOKENS) for size in sizes]
        # Call by call, since some models have a higher price for a long prompt.
        costs = [model.cost_of(each) for each in calls] if hasattr(model, "cost_of") else [None]
        return ExtractionCost(
            len(messages),
            len(calls),
            sum(each.input_tokens for each in calls),
            sum(each.output_tokens for each in calls),
            None if None in costs else float(sum(filter(None, costs))),
        )

    def queue_unread(self, user: str) -> int:
        """Queue the stored messages that no model has read, and give their number. `drain` then reads them."""
        if not (space := self._store.find(user)):
            return 0
        is_local = self._is_local()
        with self._store.writing(space) as memories:
            unread = model_reading.unread(memories, is_local=is_local)
            jobs.add(memories.connection, space, "extract", unread)
        return len(unread)

    def _is_local(self) -> bool:
        return bool(getattr(self._model(), "local", False))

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
        is_local = self._is_local()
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
        model, taken = self._model(), IntakeResult()

        def ask(request: Request) -> Reply:
            return blocking(self._reply)(model, request, job.user)

        try:
            reading = model_reading.read(store, space, message, ask, job.progress, is_local=self._is_local())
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
        if not model_reading.save(store, space, job, reading, taken):
            return True  # it is done, gone, or to be read again in what is left of its context
        for outcome in taken.outcomes:
            log.info(outcome.told)
        report.read += 1
        report.dropped += reading.dropped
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
            await asyncio.wait([call])


class _Postponed(Exception):
    """The call was dropped, and its message stays in the queue."""
