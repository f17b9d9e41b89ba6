"""Keeps each collection's index in step with the record."""

import hashlib
import logging
import threading

import numpy as np

from wellread.errors import StoreError
from wellread.retrieval import analyzer
from wellread.retrieval.context import name_of, trail
from wellread.retrieval.indexes import Entry, Index, Indexes
from wellread.retrieval.indexes.embedded import EmbeddedIndexes
from wellread.settings import Settings
from wellread.store import chunks, collections, feed
from wellread.store.chunks import VECTOR_TYPE, StoredChunk
from wellread.store.collections import Collection
from wellread.store.database import Database
from wellread.store.locks import Lock

log = logging.getLogger(__name__)
DOCUMENTS_PER_STEP = 50
PATIENCE_SECONDS = 5


class Follower:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._indexes = database, _indexes(settings)
        self._open: dict[int, tuple[str, Index]] = {}
        self._opening = threading.Lock()

    def index(self, collection: Collection) -> Index:
        name = _index_name(collection)
        with self._opening:
            if collection.id not in self._open or self._open[collection.id][0] != name:
                # A predecessor is not closed here, because another thread may be searching it.
                self._open[collection.id] = name, self._indexes.open(name)
            return self._open[collection.id][1]

    def catch_up(self, collection: Collection) -> None:
        with self._lock(collection).held():
            self._replay(self.index(collection), collection)

    def try_to_catch_up(self, collection: Collection) -> str | None:
        """For searches, which go on without it. Says why the index is still behind, if it is."""
        index = self.index(collection)
        if index.cursor() == collection.last_change:
            return None
        try:
            with self._lock(collection).attempted(PATIENCE_SECONDS) as acquired:
                if acquired:
                    self._replay(index, collection)
        except StoreError as error:
            return f"The index lacks the latest changes: {error}"
        return None if acquired else "The index is still being brought up to date, so results may be incomplete."

    def build(self, successor: Collection) -> None:
        """Fill the index of a generation that no search uses yet."""
        self._indexes.drop(_index_name(successor))  # an interrupted attempt may have had another embedder
        index = self._indexes.open(_index_name(successor))
        try:
            self._replay(index, successor)
        finally:
            index.close()

    def drop_outdated(self, collection: Collection) -> None:
        """Call this with the collection's ingest lock held, so that no successor is being built."""
        self.index(collection)  # lets go of its predecessor
        for name in self._indexes.names():
            if name.startswith(collection.key) and name != _index_name(collection):
                try:
                    self._indexes.drop(name)
                except StoreError as error:  # Windows keeps a file that another process has open
                    log.warning("An old index remains until the next ingest: %s", error)

    def _replay(self, index: Index, collection: Collection) -> None:
        cursor = index.cursor()
        while True:
            with self._database.reading() as connection:
                if cursor > collections.current(connection, collection).last_change:
                    index.clear()  # the record was restored from a backup older than the index
                    cursor = 0
                changed = feed.after(connection, collection, cursor, DOCUMENTS_PER_STEP)
                content = chunks.of_documents(connection, list(changed.values()), collection.embedder)
            if not changed:
                return
            groups: dict[int, list[Entry]] = {document_id: [] for document_id in changed.values()}
            for stored in content:
                groups[stored.document.id].append(_entry(stored))
            cursor = max(changed)
            index.apply(groups, cursor)

    def _lock(self, collection: Collection) -> Lock:
        return Lock(self._database.home, f"index-{collection.id}")

    def close(self) -> None:
        with self._opening:
            for _, index in self._open.values():
                index.close()
            self._open.clear()
        self._indexes.close()


def _entry(stored: StoredChunk) -> Entry:
    document, chunk = stored.document, stored.chunk
    words = "\n".join([name_of(document.path), *document.tags, *trail(document.title, chunk.heading), chunk.text])
    return Entry(stored.id, analyzer.terms(words), np.frombuffer(stored.vector, VECTOR_TYPE))


def _index_name(collection: Collection) -> str:
    return f"{collection.key}-{collection.generation}-{hashlib.sha256(analyzer.VERSION.encode()).hexdigest()[:6]}"


def _indexes(settings: Settings) -> Indexes:
    if not settings.qdrant_url:
        return EmbeddedIndexes(settings.home)
    from wellread.retrieval.indexes.qdrant import QdrantIndexes  # takes a second to import

    return QdrantIndexes(settings.qdrant_url, settings.qdrant_api_key)
