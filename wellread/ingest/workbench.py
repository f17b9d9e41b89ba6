"""What every change to a collection works with, and how finished documents are saved."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import sqlalchemy as sa

from wellread.errors import ModelError, UsageError
from wellread.ingest.pipeline import Finished, Pipeline
from wellread.ingest.prepare import Preparer
from wellread.ingest.screening import Screen
from wellread.ingest.workers import Workers
from wellread.paths import Subtrees
from wellread.retrieval.embedding import embedder_of, refuse_if_remote, try_out
from wellread.retrieval.encoders.cache import ensure_converted
from wellread.retrieval.follower import Follower
from wellread.retrieval.presets import chosen_models, embedder_conflict
from wellread.settings import Settings
from wellread.store import chunks, collections, documents, feed
from wellread.store.collections import Collection
from wellread.store.database import Database
from wellread.store.locks import Lock

log = logging.getLogger(__name__)


def ingest_lock(database: Database, name: str) -> Lock:
    """Held for a whole ingest or reindex of one collection."""
    return database.lock(f"ingest-{name}")


@dataclass(frozen=True)
class Workbench:
    database: Database
    follower: Follower
    settings: Settings
    workers: Workers

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.database)

    def ingest_lock(self, name: str) -> Lock:
        return ingest_lock(self.database, name)

    def open_for_writing(self, name: str, local_only: bool | None = None) -> Collection:
        """The collection, made if it is new, with its index up to date."""
        with self.database.reading() as connection:
            collection = collections.find(connection, name)
        if not collection:
            models = chosen_models(self.settings)
            if local_only:
                refuse_if_remote(models.embedder, self.settings)
            try_out(models.embedder, self.settings)
            try:
                ensure_converted(models.reranker, "reranker")  # now, so that the first question needs no network
            except ModelError as error:
                log.warning("%s\nThe ingest goes on, but `ask` and the default search need this model.", error)
            with self.database.writing() as connection:
                collection = collections.find_or_create(connection, name, models)
        if local_only is not None:  # before any text is stored
            if local_only:
                refuse_if_remote(collection.embedder, self.settings)
            with self.database.writing() as connection:
                collections.mark(connection, collection, local_only=bool(local_only))
                collection = collections.current(connection, collection)
        if conflict := embedder_conflict(self.settings, collection):
            raise UsageError(conflict)
        self.follower.follow(collection)
        return collection

    def tools(self, collection: Collection) -> tuple[Preparer, Pipeline]:
        embedder = cache(partial(embedder_of, collection, self.settings, self.database))  # loaded at the first change
        preparer = Preparer(self.database, collection, embedder, self.settings, self.workers)
        return preparer, Pipeline(self.database, collection.embedder, embedder, self.settings.jobs, preparer.stop)

    def save(self, collection: Collection, batch: Sequence[Finished]) -> list[Finished]:
        """In one transaction, so that each document is wholly old or wholly new. Gives those saved."""
        with self.database.writing(f"collection {collection.id}") as connection:
            saved = still_wanted(connection, collection, batch)
            save_all(connection, collection, saved)
        self.follower.follow(collection)
        return saved


def still_wanted(connection: sa.Connection, collection: Collection, batch: Sequence[Finished]) -> list[Finished]:
    """`remove` does not wait for an ingest."""
    collections.check_embedder(connection, collection)
    removed = Subtrees(collections.removals_of(connection, collection))
    return [finished for finished in batch if finished.prepared.document.path not in removed]


def save_all(connection: sa.Connection, collection: Collection, batch: Sequence[Finished]) -> None:
    """Commit right after it: from its last statements on, the collection's other writers wait for the feed."""
    changed = [
        id_ for finished in batch if not finished.prepared.skipped and (id_ := _save(connection, collection, finished))
    ]
    skipped = (finished.prepared.document.id for finished in batch if finished.prepared.skipped)
    documents.delete(connection, collection, list(filter(None, skipped)))
    feed.announce(connection, collection, changed)


def _save(connection: sa.Connection, collection: Collection, finished: Finished) -> int | None:
    """Gives the document's id if an index must look at it again."""
    prepared = finished.prepared
    id_ = documents.save(connection, collection, prepared.document)
    if prepared.blocks is not None or prepared.is_withdrawn:
        documents.save_blocks(connection, id_, [block.stored() for block in prepared.blocks or []])
    if prepared.drafts is None and not prepared.is_withdrawn:
        return None
    chunks.delete(connection, id_)
    chunks.add(connection, id_, collection.embedder, [draft.chunk for draft in prepared.drafts or []], finished.vectors)
    return id_
