"""A large ingest in batches, which workers read and then embed. They must see the files under the same paths."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import astuple, dataclass, field
from functools import partial

import sqlalchemy as sa

from wellread.dispatch import open_dispatcher
from wellread.ingest.backfill import embedding_tasks, fill_in
from wellread.ingest.ingester import EmbeddedFile, Ingester, Task, save_all, still_wanted
from wellread.ingest.prepare import Prepared
from wellread.ingest.scan import ScannedFile, stamp_of
from wellread.results import Progress
from wellread.store import batches, chunks, collections, documents
from wellread.store.batches import Json
from wellread.store.collections import Collection
from wellread.store.database import slices
from wellread.store.documents import DocumentRow

log = logging.getLogger(__name__)
MOST_FILES, MOST_BYTES = 50, 20_000_000  # of one batch
MOST_CHUNKS = 200  # of a batch to embed
MOST_EMBEDDED_HERE = 25_000  # chunks, or about 20 MB, where no worker has read them in this ingest
POLL_SECONDS, QUIET_SECONDS = 0.2, 10


@dataclass
class DistributedIngest:
    """What workers have saved. Each `Prepared` has only what a report needs."""

    saved: list[Prepared] = field(default_factory=list)
    embedded: int = 0


class _Cancelled(Exception):
    """The ingest was cancelled, or this worker is stopping."""


def in_batches(files: Sequence[ScannedFile]) -> Iterator[list[ScannedFile]]:
    batch, size = list[ScannedFile](), 0
    for each in files:
        if len(batch) == MOST_FILES or (batch and size + each.size > MOST_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(each)
        size += each.size
    if batch:
        yield batch


def run_on_workers(
    ingester: Ingester,
    collection: Collection,
    parts: Sequence[list[ScannedFile]],
    progress: Callable[[Progress], None] | None,
) -> DistributedIngest:
    """Hand the batches to workers and wait. Call it under the ingest's lock, and read any file that is not `saved`."""
    contents = [{"files": [astuple(each) for each in part]} for part in parts]
    outcomes = _run(ingester, collection, contents, sum(map(len, parts)), progress)
    result = DistributedIngest()
    for each in outcomes:
        result.embedded += each.get("embedded", 0)
        for path, (problem, has_text, skipped, is_withdrawn) in each.get("saved", {}).items():
            document = DocumentRow(path, problem=problem)
            result.saved.append(Prepared(document, [] if has_text else None, None, skipped, is_withdrawn))
    return result


def embed_on_workers(
    ingester: Ingester, collection: Collection, progress: Callable[[Progress], None] | None, *, have_read: bool
) -> int:
    """Have them embed a long queue. Gives how many texts they embedded. What they leave stays in the queue."""
    with ingester.database.reading() as connection:
        queued = chunks.queued(connection, collection)
    if len(queued) <= (MOST_CHUNKS if have_read else MOST_EMBEDDED_HERE):
        return 0
    contents = [{"chunks": some} for some in slices(queued, MOST_CHUNKS)]
    return sum(each.get("embedded", 0) for each in _run(ingester, collection, contents, len(queued), progress))


def _run(
    ingester: Ingester,
    collection: Collection,
    contents: Sequence[Json],
    total: int,
    progress: Callable[[Progress], None] | None,
) -> list[Json]:
    with ingester.database.writing() as connection:
        batches.add(connection, collection.id, contents)
    try:
        _wait(ingester, collection, len(contents), total, progress)
    finally:
        with ingester.database.writing() as connection:
            outcomes = batches.outcomes(connection, collection.id)
            batches.cancel(connection, collection.id)
    return outcomes


def _wait(
    ingester: Ingester, collection: Collection, count: int, total: int, progress: Callable[[Progress], None] | None
) -> None:
    dispatcher = open_dispatcher(ingester.database, ingester.settings)
    assert dispatcher
    is_over = threading.Event()

    async def follow() -> None:
        ended = asyncio.ensure_future(dispatcher.run_ingest(collection.id))
        while not (is_over.is_set() or ended.done()):
            await asyncio.wait([ended], timeout=POLL_SECONDS)
        if not ended.cancel():
            ended.result()

    with ThreadPoolExecutor(1, "wellread-ingest") as pool:  # this thread may have an event loop of its own
        workflow = pool.submit(asyncio.run, follow())
        warn_at = time.monotonic() + QUIET_SECONDS
        try:
            while not wait([workflow], POLL_SECONDS).done:
                with ingester.database.reading() as connection:
                    if not (left := len(batches.undone(connection, collection.id))):
                        return
                if left == count and time.monotonic() > warn_at:
                    log.warning("No batch has been read yet. If no worker is running, start one: wellread worker")
                    warn_at = float("inf")
                if progress:
                    progress(Progress(done=total * (count - left) // count, total=total, fraction=1 - left / count))
                ingester.index_sync.after_write(collection)  # here, so that no worker waits for its turn at the index
            workflow.result()
        finally:
            is_over.set()


def read_batch(ingester: Ingester, id_: int, stop: threading.Event) -> bool:
    """On a worker. It goes on where an earlier attempt ended. False if `stop` cut it short."""
    with ingester.database.reading() as connection:
        if not (row := batches.find(connection, id_)) or row.is_done:
            return True
        collection = next(each for each in collections.every(connection) if each.id == row.collection_id)
        files = [
            each
            for each in (ScannedFile(*each) for each in row.content.get("files", []))
            if each.path not in row.outcome.get("saved", {})
        ]
        stored = {each.path: documents.find(connection, collection, each.path) for each in files}
    preparer, pipeline = ingester.pipeline_for(collection)
    tasks = [
        Task(partial(preparer.prepare_file, each, stored[each.path]), each.cost) for each in files if _is_here(each)
    ]
    tasks += embedding_tasks(preparer, row.content.get("chunks", []))
    counted, reads = 0, "files" in row.content
    # No two batches share a file, but they may share a text to embed.
    own_rows = partial(ingester.database.writing, f"batch {id_}" if reads else f"collection {collection.id}")

    def note(connection: sa.Connection, saved: Sequence[EmbeddedFile], *, is_done: bool = False) -> None:
        outcome = now.outcome if (now := batches.find(connection, id_)) else {}
        for each in (finished.prepared for finished in saved):
            flags = [each.document.problem, each.drafts is not None, each.skipped, each.is_withdrawn]
            outcome.setdefault("saved", {})[each.document.path] = flags
        outcome["embedded"] = outcome.get("embedded", 0) + pipeline.embedded - counted
        if not batches.note(connection, id_, outcome, is_done=is_done):
            raise _Cancelled

    def stop_if_told(progress: Progress) -> None:
        if stop.is_set():
            raise _Cancelled

    with suppress(_Cancelled), closing(pipeline.run(tasks, stop_if_told, queues=reads)) as finished_batches:
        for batch in finished_batches:
            with own_rows() as connection:
                if reads:
                    note(connection, wanted := still_wanted(connection, collection, batch))
                    save_all(connection, collection, wanted)
                else:
                    note(connection, [])
                    fill_in(connection, collection, batch)
            counted = pipeline.embedded
        with own_rows() as connection:
            note(connection, [], is_done=True)
        return True
    return not stop.is_set()


def give_up(ingester: Ingester, id_: int) -> None:
    """Mark a batch as done, so that it is not handed out again. The ingest's own process reads its unsaved files."""
    with ingester.database.writing(f"batch {id_}") as connection:
        if row := batches.find(connection, id_):
            batches.note(connection, id_, row.outcome, is_done=True)


def _is_here(found: ScannedFile) -> bool:
    """Whether this machine sees the same file. One that it lacks or may not read must not be recorded as lost."""
    try:
        return stamp_of(os.stat(found.path)) == found.stamp and os.access(found.path, os.R_OK)
    except OSError:
        return False
