"""Keeps indexes in step with the record. Each replays the change feed of its collection or its user."""

import hashlib
import logging
import secrets
import threading
import time
from abc import ABC, abstractmethod
from typing import Generic, Protocol, TypeVar

import numpy as np
import sqlalchemy as sa

from wellread.errors import IndexOutageError, StoreError
from wellread.retrieval import analyzer
from wellread.retrieval.context import name_of, trail
from wellread.retrieval.indexes import Entry, Index, Indexes
from wellread.retrieval.indexes.embedded import EmbeddedIndexes
from wellread.settings import Settings
from wellread.store import chunks, collections, feed, keys
from wellread.store.chunks import VECTOR_TYPE, StoredChunk
from wellread.store.collections import Collection
from wellread.store.database import Database, HomeLock, Lock, explained

log = logging.getLogger(__name__)
PATIENCE_SECONDS = 5
MOST_OPEN = 32  # each holds its vectors in memory
REST_SECONDS = 30  # after an outage, so that each write does not wait for its own timeout
ERASED = "erased from "  # with a key: a server value that changes at each erasure
DOCUMENTS_PER_STEP = 50


class Partition(Protocol):
    """A collection, or a user's memories."""

    @property
    def id(self) -> int: ...
    @property
    def key(self) -> str: ...
    @property
    def generation(self) -> int: ...
    @property
    def last_change(self) -> int: ...


P = TypeVar("P", bound=Partition)


class IndexSync(ABC, Generic[P]):
    _lock_prefix: str
    _has_many_small_parts = False

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._indexes = database, _indexes(settings, self._has_many_small_parts)
        self.is_embedded, self._outage = not settings.qdrant_url, (0.0, "")
        self._open: dict[str, tuple[str, Index]] = {}
        self._opening = threading.Lock()

    @abstractmethod
    def _last_change(self, connection: sa.Connection, part: P) -> int: ...

    @abstractmethod
    def _changes(self, connection: sa.Connection, part: P, cursor: int) -> tuple[int, dict[int, list[Entry]]]:
        """Some of the groups that changed after the cursor, and the number of the last of those changes."""

    def index(self, part: P) -> Index:
        name = _index_name(part)
        with self._opening:
            # One that is let go is not closed here, because another thread may be searching it.
            opened = self._open.pop(part.key, None)
            self._open[part.key] = opened if opened and opened[0] == name else (name, self._indexes.open(name))
            if len(self._open) > MOST_OPEN:
                del self._open[next(iter(self._open))]
            return self._open[part.key][1]

    def catch_up(self, part: P) -> None:
        with self._lock(part).held():
            self._replay(self.index(part), part)

    def follow(self, part: P, *, tidies: bool = False) -> str | None:
        """For writes, which stand without it. Says why the index is behind, if its server fails.

        `tidies` is `drop_outdated` too.
        """
        if self.is_resting:
            return self._outage[1]
        try:
            self.catch_up(part)
            if tidies:
                self.drop_outdated(part)
        except IndexOutageError as error:
            self.rest(error)
            return self._outage[1]
        return None

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._outage[0]

    def rest(self, error: IndexOutageError) -> None:
        self._outage = time.monotonic() + REST_SECONDS, f"The change is saved, but not yet in search. {error}"

    def ping(self) -> None:
        self._indexes.names("none")

    def lag(self, part: P) -> int:
        """In changes, of which some may have been overtaken by later ones."""
        if self.is_embedded and _index_name(part) not in self._indexes.names(part.key):
            return part.last_change
        return max(part.last_change - self.index(part).cursor(), 0)

    def try_to_catch_up(self, part: P) -> str | None:
        """For searches, which go on without it. Says why the index is still behind, if it is."""
        index = self.index(part)
        if index.cursor() == part.last_change:
            return None
        try:
            with self._lock(part).attempted(PATIENCE_SECONDS) as acquired:
                if acquired:
                    self._replay(index, part)
        except StoreError as error:
            return f"The index lacks the latest changes: {error}"
        return None if acquired else "The index is still being brought up to date, so results may be incomplete."

    def audit(self, part: P) -> int | None:
        """Compare the whole index with the record. Gives the number of entries, or None if they differ."""
        index = self.index(part)
        with self._lock(part).held():
            while True:
                seen = self._replay(index, part)
                with self._database.reading() as connection:
                    if self._last_change(connection, part) != seen:
                        continue
                    cursor, size = 0, 0
                    while (step := self._changes(connection, part, cursor))[1]:
                        cursor, groups = step
                        size += sum(map(len, groups.values()))
                        if not index.holds(groups):
                            return None
                    return size if size == index.audited_size() else None

    def drop_all(self, part: P) -> None:
        """For a partition that the record no longer has."""
        for name in self._indexes.names(part.key):
            self._indexes.drop(name)

    def make_way(self, successor: P) -> None:
        """An interrupted attempt, or an earlier record, may have left an index under its name."""
        self._indexes.drop(_index_name(successor))

    def build(self, successor: P) -> None:
        """Fill the index of a generation that no search uses yet."""
        self.make_way(successor)
        index = self._indexes.open(_index_name(successor))
        try:
            self._replay(index, successor)
        finally:
            index.close()

    def drop_outdated(self, part: P) -> None:
        """Call this only while no successor is being built."""
        self.index(part)  # lets go of its predecessor
        self._indexes.promote(_index_name(part))
        for name in self._other_names(part):
            try:
                self._indexes.drop(name)
            except StoreError as error:  # Windows keeps a file that another process has open
                log.warning("An old index remains until the next ingest: %s", error)

    def scrub(self, part: P) -> None:
        """Leave no trace of what was deleted. Call this only while no successor is being built."""
        erasure = secrets.token_hex(8)
        if self._database.is_shared:
            with self._database.writing() as connection:
                keys.set_value(connection, ERASED + part.key, erasure)
        self.follow_erasure(part, erasure)
        for name in self._other_names(part):
            self._indexes.drop(name)

    def follow_erasure(self, part: P, erasure: str) -> None:
        """Each machine has embedded indexes of its own, and scrubs them once for each erasure that it learns of."""
        seen = self._database.home / "indexes" / f"{part.key}.erased"
        with explained(seen):
            if seen.exists() and seen.read_text() == erasure:
                return
        self.catch_up(part)
        self.index(part).scrub()
        if self.is_embedded and self._database.is_shared:
            with explained(seen):
                seen.write_text(erasure)

    def _other_names(self, part: P) -> list[str]:
        return [name for name in self._indexes.names(part.key) if name != _index_name(part)]

    def _replay(self, index: Index, part: P) -> int:
        """Gives the last change that the record had at the end."""
        cursor = index.cursor()
        while True:
            with self._database.reading() as connection:
                last = self._last_change(connection, part)
                if cursor > last:
                    index.clear()  # the record was restored from a backup older than the index
                    cursor = 0
                if cursor == last:
                    return last
                cursor, groups = self._changes(connection, part, cursor)
            if not groups:
                return last
            index.apply(groups, cursor)

    def _lock(self, part: P) -> Lock:
        name = f"{self._lock_prefix}-{part.id}"
        return HomeLock(self._database.home, name) if self.is_embedded else self._database.lock(name)

    def close(self) -> None:
        with self._opening:
            for _, index in self._open.values():
                index.close()
            self._open.clear()
        self._indexes.close()


def _index_name(part: Partition) -> str:
    return f"{part.key}-{part.generation}-{hashlib.sha256(analyzer.VERSION.encode()).hexdigest()[:6]}"


def _indexes(settings: Settings, as_tenants: bool) -> Indexes:
    if not settings.qdrant_url:
        return EmbeddedIndexes(settings.home)
    from wellread.retrieval.indexes.qdrant import QdrantIndexes  # takes a second to import

    return QdrantIndexes(settings, as_tenants=as_tenants)


class DocumentIndexSync(IndexSync[Collection]):
    _lock_prefix = "index"

    def _last_change(self, connection: sa.Connection, part: Collection) -> int:
        return collections.current(connection, part).last_change

    def _changes(self, connection: sa.Connection, part: Collection, cursor: int) -> tuple[int, dict[int, list[Entry]]]:
        changed = feed.after(connection, part, cursor, DOCUMENTS_PER_STEP)
        groups: dict[int, list[Entry]] = {document_id: [] for document_id in changed.values()}
        for stored in chunks.of_documents(connection, list(groups), part.embedder):
            groups[stored.document.id].append(_entry(stored))
        return max(changed, default=cursor), groups


def _entry(stored: StoredChunk) -> Entry:
    document, chunk = stored.document, stored.chunk
    words = "\n".join([name_of(document.path), *document.tags, *trail(document.title, chunk.heading), chunk.text])
    return Entry(stored.id, analyzer.terms(words), np.frombuffer(stored.vector, VECTOR_TYPE))
