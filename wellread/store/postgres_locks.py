"""Locks across machines: PostgreSQL's advisory locks, all held by one session of each process.

The server ends that session, and so frees its locks, when the process dies or has been silent for SILENCE_SECONDS.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from wellread.store.locks import Lock
from wellread.store.postgres_link import Link, patiently

log = logging.getLogger(__name__)
SILENCE_SECONDS = 12
PULSE_SECONDS = 1.0
POLL_SECONDS = 0.05


class LockSession:
    def __init__(self, link: Link) -> None:
        self._link, self._using = link, threading.Lock()
        self._connection: psycopg.Connection[Any] | None = None
        self._held: set[int] = set()  # a session may take its own lock again, so this keeps threads apart
        self._pulse: threading.Thread | None = None

    def take(self, key: int, patience: float | None) -> bool:
        def attempt() -> bool:
            with self._using:
                if key in self._held or not self._ask("pg_try_advisory_lock", key):
                    return False
                self._held.add(key)
                if not self._pulse:
                    self._pulse = threading.Thread(target=self._keep_alive, name="wellread-locks", daemon=True)
                    self._pulse.start()
                return True

        with self._link.explained():
            return patiently(attempt, patience)

    def release(self, key: int) -> None:
        with self._using:
            self._held.discard(key)
            try:
                if self._connection:
                    self._ask("pg_advisory_unlock", key)
            except psycopg.Error as error:
                log.debug("The lock went with its session: %s", error)

    def _ask(self, function: str, key: int) -> bool:
        try:
            if not self._connection:
                self._connection = self._link.connect()
                self._connection.execute(f"SET idle_session_timeout = '{SILENCE_SECONDS}s'")
                for each in self._held:  # one that another has taken meanwhile is lost; a run's lease shuts us out
                    self._connection.execute("SELECT pg_try_advisory_lock(%s)", [each])
            return bool(next(self._connection.execute(f"SELECT {function}(%s)", [key]))[0])
        except BaseException:
            self._hang_up()
            raise

    def _keep_alive(self) -> None:
        while True:
            time.sleep(PULSE_SECONDS)
            with self._using:
                try:
                    if not self._held:
                        self._pulse = None
                        self._hang_up()
                        return
                    self._ask("abs", 0)
                except psycopg.Error as error:
                    log.debug("The locks are taken again once PostgreSQL answers: %s", error)

    def _hang_up(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def close(self) -> None:
        with self._using:
            self._held.clear()
            self._hang_up()


class AdvisoryLock(Lock):
    def __init__(self, session: LockSession, key: int) -> None:
        self._session, self._key = session, key

    @contextmanager
    def attempted(self, seconds: float) -> Iterator[bool]:
        deadline, patience = time.monotonic() + seconds, None if seconds else 0  # an event loop may be the caller
        while not (acquired := self._session.take(self._key, patience)) and (
            seconds < 0 or time.monotonic() < deadline
        ):
            time.sleep(POLL_SECONDS)
        try:
            yield acquired
        finally:
            if acquired:
                self._session.release(self._key)
