"""Run logs in the database.

`RunStore` starts, reads and leases them, and `RunWriter` appends under a lease. `RunWatcher` notices what other
processes do to them, with one query for all the runs that this process advances or follows.

"""

import asyncio
import logging
import secrets
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import sqlalchemy as sa

from wellread.agent.state import FINAL, State, ThreadHistory, fold
from wellread.blocking import is_own_loop
from wellread.errors import RunError, StoreError, UsageError
from wellread.llm.messages import Json
from wellread.redaction import redacted
from wellread.store import runs
from wellread.store.database import Busy, Database, Lock
from wellread.store.runs import Event, Head, RunRow

LEASE_PATIENCE = 3.0  # seconds: enough for a holder that is just stopping, so that no wake-up is lost
STATES_KEPT = 32
Transaction = Callable[[], AbstractContextManager[sa.Connection]]
log = logging.getLogger(__name__)
WATCH_SECONDS = 0.2
FOLLOW_SECONDS = 0.05
SECONDS_A_WATCH = 0.001  # of pause, so that a long queue of runs does not keep the database busy
Callback = Callable[[], object]  # called on another thread, and repeatedly for as long as there is news


class StaleStep(BaseException):
    """A person's event changed the run, so the step is decided anew. No hook should catch this."""


class LeaseLost(RunError):
    """Another process advances the run now, or it was deleted."""


@dataclass(frozen=True)
class ClientOptions:
    """What a chat client asks of one run. Each field that is set goes into the payload of the run's first event."""

    instructions: str | None = None  # its system message, with no secrets
    schema: Json | None = None  # that the answer must fit
    response: Json | None = None  # what the server needs to give the reply again


@dataclass(frozen=True)
class ClientHistory:
    """A conversation that a client keeps, and sends again with each message."""

    after: int | None  # the run that gave the last reply that is known here
    unseen: Sequence[tuple[str, str]]  # the roles and texts since
    message: str | None  # the task's id in memory, which a regenerated turn shares; None keeps it out of memory
    on_start: Callable[[sa.Connection, RunRow], None]  # in the same transaction
    is_lone: bool = False  # the client sent the task alone, with no history
    options: ClientOptions = ClientOptions()


class RunStore:
    """The runs of one home."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.watcher = RunWatcher(database)
        # By run and lease, which erasure moves on. Taken out while in use, and brought up to date by sequence number.
        self._states = _RecentStates()

    def start(
        self,
        name: str | None,
        agent: str,
        user: str,
        thread: str | None,
        started: Event,
        history: ClientHistory | None = None,
    ) -> RunRow:
        """A caller's own id makes this idempotent: the same id gives the same run."""
        with self.database.writing(f"new runs of {user}" if name is None else None) as connection:
            if name is not None and (row := runs.find(connection, name)):
                payload = runs.events(connection, row.id, through=1)[0].payload
                if (row.agent, row.user, payload) != (agent, user, started.payload) or thread not in (None, row.thread):
                    raise UsageError(f"The id {name} belongs to a run with another task, agent or user. Pick a new id.")
                return row
            if history:
                previous = runs.by_id(connection, history.after) if history.after else None
                started = replace(started, envelope=started.envelope | {"is_lone": history.is_lone})
            else:
                previous = next(iter(runs.newest(connection, 1, user=user, thread=thread)), None) if thread else None
            if previous:  # pinned, so that resuming that run later does not change this one's past
                started = replace(started, envelope=started.envelope | {"previous_seq": previous.last_seq})
            first = replace(started, seq=1, at=time.time())
            row = self.create(connection, name, agent, user, thread, previous.id if previous else None, [first])
            if history:
                history.on_start(connection, row)
            return row

    def start_subagent(self, parent: RunRow, name: str, agent: str, started: Event) -> RunRow:
        """A subagent's run, in a thread of its own. A repeated call finds the one that it began."""
        with self.database.writing() as connection:
            if row := runs.find(connection, name):
                return row
            now = runs.by_id(connection, parent.id)
            if not now or now.status in FINAL:  # in this transaction, so that a cancellation misses no child
                raise RunError(f"Run {parent.name} has ended.")
            row = self.create(
                connection, name, agent, parent.user, None, None, [replace(started, seq=1, at=time.time())]
            )
            runs.set_parent(connection, row.id, parent.id)
            return self.row(connection, name)

    def root_of(self, name: str) -> RunRow:
        """The run that a person started, which alone can be resumed."""
        with self.database.reading() as connection:
            row = self.row(connection, name)
            while row.parent_id and (parent := runs.by_id(connection, row.parent_id)):
                row = parent
            return row

    def create(
        self,
        connection: sa.Connection,
        name: str | None,
        agent: str,
        user: str,
        thread: str | None,
        previous_id: int | None,
        events: Sequence[Event],
    ) -> RunRow:
        name = name or secrets.token_hex(6)
        runs.append(
            connection,
            runs.create(connection, name, agent, user, thread or secrets.token_hex(6), previous_id),
            events,
            fold(events).status,
        )
        return self.row(connection, name)

    def row(self, connection: sa.Connection, name: str) -> RunRow:
        if row := runs.find(connection, checked_name("The run's id", name)):
            return row
        raise RunError(f"There is no run {name} in {self.database.place}. `wellread runs list` shows those there are.")

    def read(self, name: str) -> tuple[RunRow, State]:
        """Without the thread's past, which only the model needs."""
        with self.database.reading() as connection:
            row = self.row(connection, name)
            return row, fold(runs.events(connection, row.id))

    def header(self, name: str) -> tuple[RunRow, Event]:
        with self.database.reading() as connection:
            row = self.row(connection, name)
            return row, runs.events(connection, row.id, through=1)[0]

    @contextmanager
    def amending(self, name: str) -> Iterator[tuple[RunRow, State, Callable[[Event], None]]]:
        """For a person's events. They need no lease: the state is read and the events written in one transaction."""
        with self.database.writing() as connection:
            yield self.opened(connection, name)

    def opened(self, connection: sa.Connection, name: str) -> tuple[RunRow, State, Callable[[Event], None]]:
        """As `amending`, within the caller's transaction."""
        row = self.row(connection, name)
        state = fold(runs.events(connection, row.id))

        def append(event: Event) -> None:
            event = replace(event, seq=state.seq + 1, at=time.time())
            state.apply(event)
            runs.append(connection, row.id, [event], state.status)

        return row, state, append

    def interrupt(self, name: str, reason: str, **envelope: str) -> None:
        """Stop a run as `Runs.cancel` does, but so that it can be resumed."""
        with self.amending(name) as (_, state, append):
            if state.status == "running":
                append(Event("ended", {"status": "failed", **envelope}, {"reason": reason}))

    def lock(self, row: RunRow) -> Lock:
        """Its holder is alive, and advances the run. A dead process holds none, so a restart takes over at once."""
        return self.database.lock(f"run-{row.id}")

    @asynccontextmanager
    async def leased(self, row: RunRow, on_event: Callable[[Event], None]) -> AsyncIterator["RunWriter | None"]:
        """None if another process keeps the run."""
        lock, deadline = self.lock(row), time.monotonic() + LEASE_PATIENCE
        while time.monotonic() < deadline:
            with lock.attempted(0) as acquired:
                if acquired:
                    lease, state = await asyncio.to_thread(self._take, row)
                    writer = RunWriter(self.database, row, lease, state, on_event)
                    try:
                        yield writer
                    finally:
                        is_true = writer.close()
                        if is_true:
                            self._states.put((row.id, lease), state)
                    break
            await asyncio.sleep(0.02)
        else:
            yield None
            return
        if is_true and state.status in FINAL:
            lock.discard()

    def _take(self, row: RunRow) -> tuple[int, State]:
        with self.database.writing(f"run {row.id}") as connection:
            lease = runs.take_lease(connection, row.id)
        if lease is None:
            raise RunError(f"Run {row.name} has been pruned.")
        with self.database.reading() as connection:
            state = self._states.take((row.id, lease - 1)) or State(self.past(connection, row))
            for event in runs.events(connection, row.id, state.seq):
                state.apply(event)
        return lease, state

    def past(self, connection: sa.Connection, row: RunRow) -> ThreadHistory:
        """Runs refer to the one before and copy nothing, which keeps a thread's storage linear."""
        logs, past = [], ThreadHistory()
        if not row.previous_id:
            return past
        started = runs.events(connection, row.id, through=1)[0]
        while row.previous_id and (previous := runs.by_id(connection, row.previous_id)):
            row, through = previous, started.envelope["previous_seq"]
            if (known := self._states.take((row.id, row.lease))) and known.seq == through:
                past = known.as_history()
                break
            logs.append(runs.events(connection, row.id, through=through))
            started = logs[-1][0]
        for events in reversed(logs):
            past = fold(events, past).as_history()
        return past


class RunWriter:
    """One holder's access to one run. People append without a lease, so each append first folds what they wrote."""

    def __init__(
        self, database: Database, row: RunRow, lease: int, state: State, on_event: Callable[[Event], None]
    ) -> None:
        self.database, self.row, self.state = database, row, state
        self._lease, self._on_event = lease, on_event
        self._writing = threading.Lock()
        self._own_rows = partial(database.writing, f"run {row.id}")
        self._clock = time.monotonic()
        self._is_open = True
        self._lost: LeaseLost | None = None
        self.stamp: dict[str, bool] = {}  # added to each event's envelope

    async def append(self, event: Event, only_if: Callable[[State], bool] | None = None) -> None:
        """Commit the event. What has happened is always recorded; what is about to happen takes `only_if`."""
        allowed = None
        # Waking a thread costs about as much as the commit, which may hold up a loop of our own for that long.
        if is_own_loop() and not self._writing.locked():
            with suppress(Busy):
                allowed = self._append(self.database.writing_at_once, event, only_if)
                await asyncio.sleep(0)  # so that listeners hear of it before the next step
        if allowed is None:
            allowed = await asyncio.to_thread(self._append, self._own_rows, event, only_if, tries_without=True)
        if not allowed:
            raise StaleStep

    async def refresh(self) -> None:
        await asyncio.to_thread(self._append, self.database.reading, None, None)

    async def was_cancelled(self) -> bool:
        def look() -> bool:
            with self.database.reading() as connection:
                row = runs.by_id(connection, self.row.id)
            is_news = row is not None and row.last_seq > self.state.seq
            return row is not None and (row.status == "cancelled" or (row.status == "failed" and is_news))

        return await asyncio.to_thread(look)

    def close(self) -> bool:
        """Wait for an append that is under way, allow no other, and tell whether the state is true to the log."""
        with self._writing:
            was_open, self._is_open = self._is_open, False
        return was_open

    def _append(
        self,
        transaction: Transaction,
        event: Event | None,
        only_if: Callable[[State], bool] | None,
        *,
        tries_without: bool = False,
    ) -> bool:
        """`tries_without` first tries a single statement, which costs a server a third of a transaction."""

        def is_allowed() -> bool:
            return only_if is None or only_if(self.state)

        with self._writing:
            if not self._is_open:
                unsaved = f"Run {self.row.name} could not be saved. Resume it when the cause is mended."
                raise self._lost or StoreError(unsaved)
            tried = None
            if event and tries_without and self.database.is_shared and self.state.keeps_running_after(event):
                tried = self._stamped(event) if is_allowed() else None
            if tried and runs.try_to_append(self.database, self.row.id, self._lease, tried):
                self._apply_own(tried)
                self._on_event(tried)
                return True
            with transaction() as connection:
                self._is_open = False  # and stays so if the commit fails, which leaves the state ahead of the log
                # Mostly no one else has written, and then one statement both checks that and makes room.
                is_next = event and is_allowed() and runs.advance(connection, self.row.id, self._lease, self.state.seq)
                news = [] if is_next else self._fold_news(connection)
                # The connection may have broken between that statement's commit and its reply.
                is_written = bool(tried and news and (news[0].seq, news[0].at) == (tried.seq, tried.at))
                allowed = bool(is_next) or is_written or is_allowed()
                if event and allowed and not is_written:
                    if not is_next:
                        runs.advance(connection, self.row.id, self._lease, self.state.seq)
                    status = self.state.status
                    news.append(self._stamped(event))
                    self._apply_own(news[-1])
                    runs.insert(connection, self.row.id, news[-1:])
                    if self.state.status != status:
                        runs.set_status(connection, self.row.id, self.state.status)
            self._is_open = True
            for each in news:
                self._on_event(each)
            return allowed

    def _fold_news(self, connection: sa.Connection) -> list[Event]:
        row = runs.by_id(connection, self.row.id)
        if row is None or row.lease != self._lease:
            self._lost = LeaseLost(f"Run {self.row.name} was taken over by another process, erased or deleted.")
            raise self._lost
        news = runs.events(connection, row.id, self.state.seq)
        for each in news:
            self.state.apply(each)
        return news

    def _apply_own(self, event: Event) -> None:
        self._clock += event.envelope["seconds"]
        self.state.apply(event)

    def _stamped(self, event: Event) -> Event:
        seconds = round(time.monotonic() - self._clock, 4)  # so time spent waiting or dead is not counted
        return replace(
            event, envelope=event.envelope | self.stamp | {"seconds": seconds}, seq=self.state.seq + 1, at=time.time()
        )


class _RecentStates:
    def __init__(self) -> None:
        self._kept: dict[object, State] = {}
        self._lock = threading.Lock()

    def put(self, key: object, value: State) -> None:
        with self._lock:
            self._kept[key] = value
            if len(self._kept) > STATES_KEPT:
                del self._kept[next(iter(self._kept))]

    def take(self, key: object) -> State | None:
        with self._lock:
            return self._kept.pop(key, None)


def checked_name(role: str, name: object) -> str:
    if isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200:
        return name
    raise UsageError(f"{role} is {name!r:.80}. Use a text of 1 to 200 printable characters.")


def checked_text(role: str, text: object) -> str:
    """A person's words, as they may be stored."""
    if isinstance(text, str) and text.strip():
        return redacted(text)
    raise UsageError(f"{role} is empty, or is not text. Give some words.")


@dataclass(frozen=True, eq=False)
class _Watch:
    ids: Collection[int]
    is_news: Callable[[Head | None], bool]  # None for a run that has been deleted
    callback: Callback
    seconds: float


class RunWatcher:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._watches: set[_Watch] = set()
        self._thread: threading.Thread | None = None

    def watching(self, run_id: int, callback: Callback) -> AbstractContextManager[None]:
        """Call back once the run has been cancelled or interrupted."""
        return self._registered(
            _Watch([run_id], lambda row: bool(row and row.status in ("cancelled", "failed")), callback, WATCH_SECONDS)
        )

    def following(
        self, seen: Mapping[int, int], callback: Callback, *, each_event: bool
    ) -> AbstractContextManager[None]:
        """Call back for each new event, or only when a run stops. The caller keeps each run's last event in `seen`."""

        def is_news(row: Head | None) -> bool:
            return not row or (row.last_seq > seen[row.id] and (each_event or row.status != "running"))

        return self._registered(_Watch(seen, is_news, callback, FOLLOW_SECONDS))

    @contextmanager
    def _registered(self, watch: _Watch) -> Iterator[None]:
        with self._lock:
            self._watches.add(watch)
            if not (self._thread and self._thread.is_alive()):  # a fork has none of its parent's threads
                self._thread = threading.Thread(target=self._watch, name="wellread-run-watcher", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._watches.remove(watch)

    def _watch(self) -> None:
        seconds = FOLLOW_SECONDS
        while True:
            time.sleep(seconds)
            with self._lock:
                if not (watched := {each: list(each.ids) for each in self._watches}):
                    self._thread = None
                    return
            rows = self._rows([id_ for ids in watched.values() for id_ in ids])
            with self._lock:
                for each in self._watches & watched.keys():
                    if rows is None or any(each.is_news(rows.get(id_)) for id_ in watched[each]):
                        each.callback()
            seconds = max(min(each.seconds for each in watched), SECONDS_A_WATCH * len(watched))

    def _rows(self, ids: list[int]) -> dict[int, Head] | None:
        try:
            with self._database.reading() as connection:
                return runs.heads(connection, ids)
        except StoreError as error:
            log.debug("Each run looks for itself, and reports this: %s", error)
            return None
