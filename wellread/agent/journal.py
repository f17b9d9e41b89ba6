"""The lease on a run, and the appends that it allows."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from wellread.agent.blocking import is_own_loop
from wellread.agent.state import State
from wellread.errors import RunError, StoreError
from wellread.store import runs
from wellread.store.database import Busy, Database
from wellread.store.runs import Event, RunRow

Transaction = Callable[[], AbstractContextManager[sa.Connection]]


class Overtaken(BaseException):
    """A person's event changed the run, so the step is decided anew. No hook should catch this."""


class LeaseLost(RunError):
    """Another process advances the run now, or it was deleted."""


class Journal:
    """One holder's access to one run. People append without a lease, so each append first folds what they wrote."""

    def __init__(
        self, database: Database, row: RunRow, lease: int, state: State, on_event: Callable[[Event], None]
    ) -> None:
        self.database, self.row, self.state = database, row, state
        self._lease, self._on_event = lease, on_event
        self._writing, self._own_rows = threading.Lock(), partial(database.writing, f"run {row.id}")
        self._clock = time.monotonic()
        self._is_open = True
        self.stamp: dict[str, bool] = {}  # for each envelope

    async def append(self, event: Event, only_if: Callable[[State], bool] | None = None) -> None:
        """Commit the event. What has happened is always recorded; what is about to happen takes `only_if`."""
        allowed = None
        # Waking a thread costs about as much as the commit, which may hold up a loop of our own for that long.
        if is_own_loop() and not self._writing.locked():
            with suppress(Busy):
                allowed = self._append(self.database.writing_at_once, event, only_if)
                await asyncio.sleep(0)  # so that listeners hear of it before the next step
        if allowed is None:
            allowed = await asyncio.to_thread(self._append, self._own_rows, event, only_if)
        if not allowed:
            raise Overtaken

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

    def _append(self, transaction: Transaction, event: Event | None, only_if: Callable[[State], bool] | None) -> bool:
        def is_allowed() -> bool:
            return only_if is None or only_if(self.state)

        with self._writing:
            if not self._is_open:
                raise StoreError(f"Run {self.row.name} could not be saved. Resume it when the cause is mended.")
            with transaction() as connection:
                self._is_open = False  # and stays so if the commit fails, which leaves the state ahead of the log
                # Mostly no one else has written, and then one statement both checks that and makes room.
                is_next = event and is_allowed() and runs.advance(connection, self.row.id, self._lease, self.state.seq)
                news = [] if is_next else self._fold_news(connection)
                allowed = bool(is_next) or is_allowed()
                if event and allowed:
                    if not is_next:
                        runs.advance(connection, self.row.id, self._lease, self.state.seq)
                    status = self.state.status
                    news.append(self._stamped(event))
                    self.state.apply(news[-1])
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
            raise LeaseLost(f"Run {self.row.name} was taken over by another process, erased or deleted.")
        news = runs.events(connection, row.id, self.state.seq)
        for each in news:
            self.state.apply(each)
        return news

    def _stamped(self, event: Event) -> Event:
        now = time.monotonic()
        seconds, self._clock = round(now - self._clock, 4), now  # so time spent waiting or dead is not counted
        return replace(
            event, envelope=event.envelope | self.stamp | {"seconds": seconds}, seq=self.state.seq + 1, at=time.time()
        )
