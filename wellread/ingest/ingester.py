"""`Ingester`: prepares and embeds files on a few threads, and saves them in batches."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import sqlalchemy as sa

from wellread.errors import ModelError, UsageError
from wellread.ingest.parser_pool import ParserPool
from wellread.ingest.prepare import Prepared, Preparer
from wellread.ingest.screening import SecretScreen
from wellread.paths import Subtrees
from wellread.results import Progress
from wellread.retrieval.encoders import Embedder, give_way
from wellread.retrieval.encoders.cache import ensure_converted
from wellread.retrieval.encoders.scheduler import mark_background
from wellread.retrieval.index_sync import DocumentIndexSync
from wellread.retrieval.presets import (
    chosen_models,
    embedder_conflict,
    embedder_of,
    keep_choice,
    refuse_if_remote,
    try_out,
)
from wellread.settings import ASSISTANT_NAME, Settings
from wellread.store import chunks, collections, documents, feed
from wellread.store.chunks import NO_VECTOR, Vector
from wellread.store.collections import Collection
from wellread.store.database import Database, Lock, slices

SAVE_SECONDS = 0.5  # the most work that a crash loses, beside the files in progress
POLL_SECONDS = 0.05
SLOW_SECONDS = 0.5  # to read a file; beside a quicker one, embedding would only delay its words
CHUNKS_PER_TASK = 4  # at least, since each task that ends wakes the thread that hands them out
TASKS_AHEAD_PER_JOB = 16
FILES_AHEAD_PER_JOB = 4
FILES_PER_TURN = 6  # that are read before questions get their turn; at each file, reading would all but stop
REMEMBERED_VECTORS = 10_000
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ingester:
    """The parts that writing to a collection needs. `sync`, `add_text`, `remove` and `reindex` all work through it."""

    database: Database
    index_sync: DocumentIndexSync
    settings: Settings
    parsers: ParserPool

    @cached_property
    def screen(self) -> SecretScreen:
        return SecretScreen(self.database)

    def ingest_lock(self, name: str) -> Lock:
        return collections.ingest_lock(self.database, name)

    def open_for_writing(self, name: str, local_only: bool | None = None) -> Collection:
        """The collection, made if it is new, with its index up to date."""
        with self.database.reading() as connection:
            collection = collections.find(connection, name)
        if not collection:
            if name == ASSISTANT_NAME:  # a server lists both as models
                raise UsageError(f"{name} is the assistant's name, so a collection cannot have it. Choose another.")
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
        keep_choice(self.database, self.settings, collection)
        self.index_sync.after_write(collection)
        return collection

    def pipeline_for(
        self, collection: Collection, *, holds_foreign: bool = False
    ) -> tuple[Preparer, EmbeddingPipeline]:
        """What turns files into chunks, and what runs that on threads and embeds the chunks."""
        embedder = cache(partial(embedder_of, collection, self.settings, self.database))  # loaded at the first change
        preparer = Preparer(self.database, collection, embedder, self.settings, self.parsers, holds_foreign)
        return preparer, EmbeddingPipeline(
            self.database, collection.embedder, embedder, self.settings.jobs, preparer.stop
        )

    def parser(self) -> Preparer:
        """It reads files and holds them, so it needs no collection and no embedder."""
        return Preparer(self.database, None, _no_embedder, self.settings, self.parsers)

    def save(
        self,
        collection: Collection,
        batch: Sequence[EmbeddedFile],
        first: Callable[[sa.Connection], None] | None = None,
    ) -> list[EmbeddedFile]:
        """In one transaction, so that each document is wholly old or wholly new. Gives those saved.

        `first` runs in that transaction, and can raise to prevent it.
        """
        with self.database.writing(None if first else f"collection {collection.id}") as connection:
            if first:
                first(connection)
            saved = still_wanted(connection, collection, batch)
            save_all(connection, collection, saved)
        self.index_sync.after_write(collection)
        return saved


def _no_embedder() -> Embedder:
    raise AssertionError("A document that is held is not cut into chunks.")


@dataclass(frozen=True)
class Task:
    """`cost` weighs the file in progress reports."""

    prepare: Callable[[], Prepared]
    cost: float


@dataclass(frozen=True)
class EmbeddedFile:
    prepared: Prepared
    vectors: list[Vector | None]  # None where one is to come later
    is_spare: bool = False  # no file, but some chunks that an idle thread has embedded


class EmbeddingPipeline:
    """Prepares and embeds files on `jobs` threads. The calling thread only hands out the work and saves it."""

    def __init__(
        self, database: Database, embedder_name: str, embedder: Callable[[], Embedder], jobs: int, stop: threading.Event
    ) -> None:
        """`stop` is set when the work is given up, so that no reading under way delays the end."""
        self._stop = stop
        self._database, self._embedder_name, self._embedder, self._jobs = database, embedder_name, embedder, jobs
        # Vectors that the record does not show: those not saved yet, and those of text just replaced,
        # which may turn up in a later file.
        self._recent: dict[str, Future[dict[str, Vector]]] = {}
        self._has_probed = False
        self.embedded = 0

    def run(
        self,
        tasks: Sequence[Task],
        progress: Callable[[Progress], None] | None,
        *,
        queues: bool = False,
        spare: Iterator[Task | None] | None = None,
    ) -> Generator[list[EmbeddedFile], None, None]:
        """Yields the finished files in batches, about every `SAVE_SECONDS`. With `queues`, new texts get no vector.

        While the last few files are slow to read, the other threads embed what `spare` has at the time.
        """
        waiting, in_progress, finished = deque(tasks), deque[_InProgress](), list[EmbeddedFile]()
        total_cost, done_cost = sum(task.cost for task in tasks), 0.0
        saved_at = time.monotonic()
        pool = ThreadPoolExecutor(self._jobs, "wellread-ingest", initializer=mark_background)
        try:
            while waiting or in_progress:
                while waiting and self._has_room(in_progress):
                    task = waiting.popleft()
                    in_progress.append(_InProgress(task.cost, pool.submit(self._prepare, task, len(waiting))))
                while spare and self._is_idle(in_progress) and (extra := next(spare)):
                    in_progress.append(_InProgress(0, pool.submit(extra.prepare), is_spare=True))
                wait([file.next_step() for file in in_progress], POLL_SECONDS, FIRST_COMPLETED)
                for file in in_progress:
                    self._advance(file, pool, queues and not file.is_spare)
                # Files finish in any order, so that one slow OCR holds up no other file.
                for file in [file for file in in_progress if file.awaited is not None and not file.awaited]:
                    in_progress.remove(file)
                    prepared = file.reading.result()
                    done_cost += file.cost
                    vectors = [
                        file.vectors.get(draft.chunk.digest) if draft.needs_vector else NO_VECTOR
                        for draft in prepared.drafts or []
                    ]
                    finished.append(EmbeddedFile(prepared, vectors, file.is_spare))
                if finished and (time.monotonic() - saved_at > SAVE_SECONDS or not (waiting or in_progress)):
                    yield finished
                    finished, saved_at = [], time.monotonic()
                if progress:
                    begun = sum(
                        file.cost * (1 - len(file.awaited or ()) / file.batches) for file in in_progress if file.batches
                    )
                    done = len(tasks) - len(waiting) - sum(not file.is_spare for file in in_progress)
                    progress(Progress(done=done, total=len(tasks), fraction=min((done_cost + begun) / total_cost, 1)))
        except BaseException:
            self._stop.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _prepare(self, task: Task, left: int) -> Prepared:
        if left % FILES_PER_TURN == FILES_PER_TURN - 1:
            give_way(self._jobs)
        return task.prepare()

    def _has_room(self, in_progress: Sequence[_InProgress]) -> bool:
        """Enough work ahead to keep every thread busy while a batch is saved, and little enough to bound memory."""
        unread = sum(file.awaited is None for file in in_progress)
        queued = sum(len(file.awaited or ()) or 1 for file in in_progress)
        return unread < FILES_AHEAD_PER_JOB * self._jobs and queued < TASKS_AHEAD_PER_JOB * self._jobs

    def _is_idle(self, in_progress: Sequence[_InProgress]) -> bool:
        unread = (file for file in in_progress if file.awaited is None and not file.is_spare)
        return len(in_progress) < self._jobs and any(time.monotonic() - file.since >= SLOW_SECONDS for file in unread)

    def _advance(self, file: _InProgress, pool: ThreadPoolExecutor, queues: bool) -> None:
        if file.awaited is None and file.reading.done():
            file.awaited = self._start_embedding(file, pool, queues)
            file.batches = len(file.awaited)
        while file.awaited and file.awaited[0].done():
            file.vectors |= file.awaited.popleft().result()

    def _start_embedding(
        self, file: _InProgress, pool: ThreadPoolExecutor, queues: bool
    ) -> deque[Future[dict[str, Vector]]]:
        """Reuse the vectors of known texts, and submit the other chunks. Gives the batches that the file waits for."""
        prepared = file.reading.result()
        if not prepared.drafts:
            return deque()
        texts = {draft.chunk.digest: draft.embedded_text for draft in prepared.drafts if draft.needs_vector}
        with self._database.reading() as connection:
            file.vectors = chunks.known_vectors(connection, list(texts), self._embedder_name)
            former = (
                chunks.of_documents(connection, [prepared.document.id], self._embedder_name)
                if prepared.document.id
                else []
            )
        replaced = Future[dict[str, Vector]]()
        kept = (old for old in former if len(old.vector))
        replaced.set_result({old.chunk.digest: old.vector for old in kept if old.chunk.digest not in texts})
        self._recent |= dict.fromkeys(replaced.result(), replaced)
        lacking = [digest for digest in texts if digest not in file.vectors]
        new = [digest for digest in lacking if digest not in self._recent]
        if not queues:
            for batch in slices(new, max(self._embedder().batch_size, CHUNKS_PER_TASK)):
                self._recent |= dict.fromkeys(batch, pool.submit(self._embed, {each: texts[each] for each in batch}))
            self.embedded += len(new)
        elif new and not self._has_probed:  # one text shows that the embedder works, and tells an index its width
            file.vectors |= self._embed({new[0]: texts[new[0]]})
            self._has_probed, self.embedded = True, self.embedded + 1
        awaited = deque(dict.fromkeys(self._recent[digest] for digest in lacking if digest in self._recent))
        if len(self._recent) > 2 * REMEMBERED_VECTORS:
            self._recent = dict(list(self._recent.items())[-REMEMBERED_VECTORS:])
        return awaited

    def _embed(self, texts: dict[str, str]) -> dict[str, Vector]:
        return dict(zip(texts, self._embedder().embed_passages(list(texts.values())), strict=True))


@dataclass(eq=False)
class _InProgress:
    cost: float
    reading: Future[Prepared]
    vectors: dict[str, Vector] = field(default_factory=dict)  # by digest
    awaited: deque[Future[dict[str, Vector]]] | None = None  # None until the file has been read
    batches: int = 0
    is_spare: bool = False
    since: float = field(default_factory=time.monotonic)

    def next_step(self) -> Future[Any]:
        return self.awaited[0] if self.awaited else self.reading


def still_wanted(
    connection: sa.Connection, collection: Collection, batch: Sequence[EmbeddedFile]
) -> list[EmbeddedFile]:
    """Leaves out files that were removed meanwhile, since `remove` does not wait for an ingest."""
    collections.check_embedder(connection, collection)
    removed = Subtrees(collections.removals_of(connection, collection))
    return [finished for finished in batch if finished.prepared.document.path not in removed]


def save_all(connection: sa.Connection, collection: Collection, batch: Sequence[EmbeddedFile]) -> None:
    """Commit right after this, because it locks the collection's change feed against other writers."""
    changed = [
        id_ for finished in batch if not finished.prepared.skipped and (id_ := _save(connection, collection, finished))
    ]
    skipped = (finished.prepared.document.id for finished in batch if finished.prepared.skipped)
    documents.delete(connection, collection, list(filter(None, skipped)))
    feed.announce(connection, collection, changed)


def _save(connection: sa.Connection, collection: Collection, finished: EmbeddedFile) -> int | None:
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
