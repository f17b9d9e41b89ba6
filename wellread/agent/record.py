"""The runs of one home: starting them, reading their state, and leasing them."""

import asyncio
import secrets
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import sqlalchemy as sa

from wellread.agent.journal import Journal
from wellread.agent.lookout import Lookout
from wellread.agent.state import FINAL, Past, State, fold
from wellread.errors import RunError, UsageError
from wellread.redaction import redacted
from wellread.store import runs
from wellread.store.database import Database, Lock
from wellread.store.runs import Event, RunRow

T = TypeVar("T")
LEASE_PATIENCE = 3.0  # seconds: enough for a holder that is just stopping, so that no wake-up is lost
STATES_KEPT = 32


@dataclass(frozen=True)
class Resent:
    """A conversation that a client keeps, and sends again with each message."""

    after: int | None  # the run that gave the last reply that is known here
    unseen: Sequence[tuple[str, str]]  # the roles and texts since
    message: str | None  # the task's id in memory, which a regenerated turn shares; None keeps it out of memory
    on_start: Callable[[sa.Connection, RunRow], None]  # in the same transaction
    is_lone: bool = False  # the client sent the task alone, with no history


class _Recent(Generic[T]):
    def __init__(self) -> None:
        self._kept: dict[object, T] = {}
        self._lock = threading.Lock()

    def put(self, key: object, value: T) -> None:
        with self._lock:
            self._kept[key] = value
            if len(self._kept) > STATES_KEPT:
                del self._kept[next(iter(self._kept))]

    def take(self, key: object) -> T | None:
        with self._lock:
            return self._kept.pop(key, None)


class Record:
    def __init__(self, database: Database) -> None:
        self.database, self.lookout = database, Lookout(database)
        # By run and lease, which erasure moves on. Taken out while in use, and brought up to date by sequence number.
        self._states: _Recent[State] = _Recent()

    def start(
        self, name: str | None, agent: str, user: str, thread: str | None, started: Event, resent: Resent | None = None
    ) -> RunRow:
        """A caller's own id makes this idempotent: the same id gives the same run."""
        with self.database.writing(f"new runs of {user}" if name is None else None) as connection:
            if name is not None and (row := runs.find(connection, name)):
                payload = runs.events(connection, row.id, through=1)[0].payload
                if (row.agent, row.user, payload) != (agent, user, started.payload) or thread not in (None, row.thread):
                    raise UsageError(f"The id {name} belongs to a run with another task, agent or user. Pick a new id.")
                return row
            if resent:
                previous = runs.by_id(connection, resent.after) if resent.after else None
                started = replace(started, envelope=started.envelope | {"is_lone": resent.is_lone})
            else:
                previous = next(iter(runs.newest(connection, 1, user=user, thread=thread)), None) if thread else None
            if previous:  # pinned, so that resuming that run later does not change this one's past
                started = replace(started, envelope=started.envelope | {"previous_seq": previous.last_seq})
            first = replace(started, seq=1, at=time.time())
            row = self.create(connection, name, agent, user, thread, previous.id if previous else None, [first])
            if resent:
                resent.on_start(connection, row)
            return row

    def start_below(self, parent: RunRow, name: str, agent: str, started: Event) -> RunRow:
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

    def lock(self, row: RunRow) -> Lock:
        """Its holder is alive, and advances the run. A dead process holds none, so a restart takes over at once."""
        return self.database.lock(f"run-{row.id}")

    @asynccontextmanager
    async def leased(self, row: RunRow, on_event: Callable[[Event], None]) -> AsyncIterator[Journal | None]:
        """None if another process keeps the run."""
        lock, deadline = self.lock(row), time.monotonic() + LEASE_PATIENCE
        while time.monotonic() < deadline:
            with lock.attempted(0) as acquired:
                if acquired:
                    lease, state = await asyncio.to_thread(self._take, row)
                    journal = Journal(self.database, row, lease, state, on_event)
                    try:
                        yield journal
                    finally:
                        is_true = journal.close()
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

    def past(self, connection: sa.Connection, row: RunRow) -> Past:
        """Runs refer to the one before and copy nothing, which keeps a thread's storage linear."""
        logs, past = [], Past()
        started = runs.events(connection, row.id, through=1)[0]
        while row.previous_id and (previous := runs.by_id(connection, row.previous_id)):
            row, through = previous, started.envelope["previous_seq"]
            if (known := self._states.take((row.id, row.lease))) and known.seq == through:
                past = known.handover()
                break
            logs.append(runs.events(connection, row.id, through=through))
            started = logs[-1][0]
        for events in reversed(logs):
            past = fold(events, past).handover()
        return past


def checked_name(role: str, name: object) -> str:
    if isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200:
        return name
    raise UsageError(f"{role} is {name!r:.80}. Use a text of 1 to 200 printable characters.")


def checked_text(role: str, text: object) -> str:
    """A person's words, as they may be stored."""
    if isinstance(text, str) and text.strip():
        return redacted(text)
    raise UsageError(f"{role} is empty, or is not text. Give some words.")
