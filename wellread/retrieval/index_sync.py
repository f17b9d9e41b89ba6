"""Keeps indexes in step with the record. Each replays the change feed of its collection or its user."""

import hashlib
import logging
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

import sqlalchemy as sa

from wellread.errors import IndexOutageError, StoreError
from wellread.retrieval import analyzer
from wellread.retrieval.context import name_of, page_term, trail
from wellread.retrieval.dates import dates_in
from wellread.retrieval.indexes import Entry, Groups, Index, Indexes
from wellread.retrieval.indexes.embedded import EmbeddedIndexes
from wellread.settings import Settings
from wellread.store import chunks, collections, feed, keys, relative_paths
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection
from wellread.store.database import Database, HomeLock, Lock, explained

log = logging.getLogger(__name__)
PATIENCE_SECONDS = 5
MOST_OPEN = 32
BACK_OFF_SECONDS = 30  # after an outage, so that each write does not wait for its own timeout
ERASED = "erased from "  # with a key: a server value that changes at each erasure
DOCUMENTS_PER_STEP = 50
ENTRIES_PER_COMMIT = 10_000
WORTH_TELLING = 2_000  # changes, which take some seconds to replay
ENTRY_VERSION = 3  # of what an entry holds; part of each index's name, so that a change rebuilds it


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
    """Replays a partition's change feed into its index. A subclass says how to read that feed."""

    lock_prefix: str
    has_many_small_parts = False

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._indexes = _indexes(settings, self.has_many_small_parts)
        self.is_embedded = not settings.qdrant_url
        self._outage = (0.0, "")  # until when writes back off, and the notice that they give
        self._open: dict[str, tuple[str, Index]] = {}
        self._opening = threading.Lock()

    @abstractmethod
    def current(self, connection: sa.Connection, part: P) -> P: ...

    @abstractmethod
    def changes_after(self, connection: sa.Connection, part: P, cursor: int) -> dict[int, int]:
        """Some of the groups that changed after the cursor, by the change's number."""

    @abstractmethod
    def entries_of(self, connection: sa.Connection, part: P, groups: Sequence[int]) -> Groups: ...

    def _batch_after(self, connection: sa.Connection, part: P, cursor: int) -> tuple[int, Groups]:
        """As many changes as one commit takes, and the number of the last."""
        groups, size = dict[int, Sequence[Entry]](), 0
        while size < ENTRIES_PER_COMMIT and (changed := self.changes_after(connection, part, cursor)):
            groups |= (more := self.entries_of(connection, part, list(changed.values())))
            cursor, size = max(changed), size + sum(max(len(each), 1) for each in more.values())
        return cursor, groups

    def index(self, part: P) -> Index:
        name = _index_name(part)
        with self._opening:
            # An evicted index is not closed here, because another thread may be searching it.
            opened = self._open.pop(part.key, None)
            self._open[part.key] = opened if opened and opened[0] == name else (name, self._indexes.open(name))
            if len(self._open) > MOST_OPEN:
                del self._open[next(iter(self._open))]
            return self._open[part.key][1]

    def catch_up(self, part: P) -> None:
        with self._lock(part).held():
            self._replay(self.index(part), part)

    def after_write(self, part: P, *, drops_outdated: bool = False) -> str | None:
        """Catch up. The write stands even if the index's server is down, and then this gives a notice for the user."""
        if self.is_backing_off:
            return self._outage[1]
        try:
            self.catch_up(part)
            if drops_outdated:
                self.drop_outdated(part)
        except IndexOutageError as error:
            self.back_off(error)
            return self._outage[1]
        return None

    @property
    def is_backing_off(self) -> bool:
        return time.monotonic() < self._outage[0]

    def back_off(self, error: IndexOutageError) -> None:
        self._outage = time.monotonic() + BACK_OFF_SECONDS, f"The change is saved, but not yet in search. {error}"

    def ping(self) -> None:
        self._indexes.names("none")

    def lag(self, part: P) -> int:
        """How many changes the index is behind, counting those that later ones have replaced."""
        return max(part.last_change - self.index(part).cursor(), 0)

    def try_to_catch_up(self, part: P) -> str | None:
        """Catch up before a search, waiting only briefly. Gives a notice if the index is still behind."""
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
                    if self.current(connection, part).last_change != seen:
                        continue
                    cursor, size = 0, 0
                    while (step := self._batch_after(connection, part, cursor))[1]:
                        cursor, groups = step
                        size += sum(map(len, groups.values()))
                        if not index.holds(groups):
                            return None
                    return size if size == index.audited_size() else None

    def drop_all(self, part: P) -> None:
        """For a partition that the record no longer has."""
        for name in self._indexes.names(part.key):
            self._indexes.drop(name)

    def drop_leftover(self, successor: P) -> None:
        """Drop any index that an interrupted attempt, or an earlier record, left under the successor's name."""
        self._indexes.drop(_index_name(successor))

    def build(self, successor: P) -> None:
        """Fill the index of a generation that no search uses yet."""
        self.drop_leftover(successor)
        index = self._indexes.open(_index_name(successor))
        try:
            self._replay(index, successor)
        finally:
            index.close()

    def drop_outdated(self, part: P) -> None:
        """Call this only while no successor is being built."""
        self.index(part)  # evicts its predecessor
        self._indexes.promote(_index_name(part))
        for name in self._other_names(part):
            try:
                self._indexes.drop(name)
            except StoreError as error:  # Windows keeps a file that another process has open
                log.warning("An old index remains until the next ingest: %s", error)

    def scrub(self, part: P) -> None:
        """Leave no trace of what was deleted. Call this only while no successor is being built."""
        self.scrub_current(part)
        for name in self._other_names(part):
            self._indexes.drop(name)

    def scrub_current(self, part: P) -> None:
        """Only the index that is in use, so it need not wait for a reindex."""
        erasure = secrets.token_hex(8)
        if self._database.is_shared:
            with self._database.writing() as connection:
                keys.set_value(connection, ERASED + part.key, erasure)
        self.follow_erasure(part, erasure)

    def follow_erasure(self, part: P, erasure: str) -> None:
        """Each machine has embedded indexes of its own, and scrubs them once for each erasure that it learns of."""
        seen = self._database.home / "indexes" / f"{part.key}.erased"
        with explained(seen):
            if seen.exists() and seen.read_text() == erasure:
                return

        def read(groups: Sequence[int]) -> Groups:
            with self._database.reading() as connection:
                return self.entries_of(connection, part, groups)

        with self._lock(part).held():
            self._replay(self.index(part), part)
            self.index(part).scrub(read)
            self._drop_earlier_forms(part)
        if self.is_embedded and self._database.is_shared:
            with explained(seen):
                seen.parent.mkdir(exist_ok=True)
                seen.write_text(erasure)

    def _other_names(self, part: P) -> list[str]:
        return [name for name in self._indexes.names(part.key) if name != _index_name(part)]

    def _replay(self, index: Index, part: P) -> int:
        """Gives the last change that the record had at the end."""
        cursor = index.cursor()
        is_new = not cursor
        with _progress(part.last_change - cursor) as advance:
            while True:
                with self._database.reading() as connection:
                    latest = self.current(connection, part)
                    if latest.generation > part.generation:
                        return latest.last_change  # a reindex has replaced this index, which must not be built again
                    if cursor > latest.last_change:
                        index.clear()  # the record was restored from a backup older than the index
                        cursor = 0
                    reached, groups = self._batch_after(connection, part, cursor)
                if not groups:
                    break
                index.apply(groups, reached)
                advance(reached - cursor)
                cursor = reached
        if is_new:
            self._drop_earlier_forms(part)
        return latest.last_change

    def _drop_earlier_forms(self, part: P) -> None:
        """This generation's index, as an earlier release had it on this machine."""
        for name in self._other_names(part) if self.is_embedded else ():
            if name.startswith(f"{part.key}-{part.generation}-"):
                self._indexes.drop(name)

    def _lock(self, part: P) -> Lock:
        name = f"{self.lock_prefix}-{part.id}"
        return HomeLock(self._database.home, name) if self.is_embedded else self._database.lock(name)

    def close(self) -> None:
        with self._opening:
            for _, index in self._open.values():
                index.close()
            self._open.clear()
        self._indexes.close()


class DocumentIndexSync(IndexSync[Collection]):
    """A collection's index has a group for each document, and an entry for each chunk."""

    lock_prefix = "index"

    def current(self, connection: sa.Connection, part: Collection) -> Collection:
        return collections.current(connection, part)

    def changes_after(self, connection: sa.Connection, part: Collection, cursor: int) -> dict[int, int]:
        return feed.after(connection, part, cursor, DOCUMENTS_PER_STEP)

    def entries_of(self, connection: sa.Connection, part: Collection, groups: Sequence[int]) -> Groups:
        entries: dict[int, list[Entry]] = {document_id: [] for document_id in groups}
        paths, places = relative_paths.of_collection(connection, part.id), dict[int, list[str]]()
        for stored in chunks.of_documents(connection, groups, part.embedder):
            if (document := stored.document).id not in places:
                places[document.id] = _terms_of_place(paths.folders_below_root(document.path), document.path)
            entries[document.id].append(_entry(stored, places[document.id]))
        return entries


@contextmanager
def _progress(changes: int) -> Iterator[Callable[[int], object]]:
    """Any command may meet an index that is far behind, as after an upgrade, so no caller passes a display."""
    if changes < WORTH_TELLING:
        yield lambda _: None
        return
    from tqdm import tqdm

    log.info("The index is being brought up to date. Nothing is embedded again.")
    with tqdm(desc="Indexing", total=changes, unit=" changes", disable=None, leave=False) as bar:
        yield bar.update


def _terms_of_place(folders: Sequence[str], path: str) -> list[str]:
    place = "/".join([*folders, name_of(path)])
    own = analyzer.terms(place)
    spelled = analyzer.terms(" ".join(each.spelled() for each in dates_in(place.replace(" ", "_")) if each.month))
    return own + [term for term in spelled if term not in own]


def _entry(stored: StoredChunk, place: list[str]) -> Entry:
    document, chunk = stored.document, stored.chunk
    words = "\n".join([*document.tags, *trail(document.title, [chunk.sheet or "", *chunk.heading]), chunk.text])
    page = [page_term(chunk.page)] if chunk.page else []
    return Entry(stored.id, place + page + analyzer.terms(words), stored.vector)


def _index_name(part: Partition) -> str:
    version = hashlib.sha256(f"{analyzer.VERSION} {ENTRY_VERSION}".encode()).hexdigest()[:6]
    return f"{part.key}-{part.generation}-{version}"


def _indexes(settings: Settings, as_tenants: bool) -> Indexes:
    if not settings.qdrant_url:
        return EmbeddedIndexes(settings.home)
    from wellread.retrieval.indexes.qdrant import QdrantIndexes  # takes a second to import

    return QdrantIndexes(settings, as_tenants=as_tenants)
