"""Embedding the chunks that an ingest has saved without their vectors, so that their words were found at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import sqlalchemy as sa

from wellread.ingest.ingester import EmbeddedFile, Ingester, Task
from wellread.ingest.prepare import Prepared, Preparer
from wellread.results import Progress
from wellread.store import chunks, collections, feed
from wellread.store.collections import Collection
from wellread.store.database import slices
from wellread.store.documents import DocumentRow

CHUNKS_PER_TASK = 8


def backfill(ingester: Ingester, collection: Collection, progress: Callable[[Progress], None] | None) -> int:
    """Call it under the ingest's lock. Gives how many texts it embedded. Progress counts chunks."""
    with ingester.database.reading() as connection:
        queued = chunks.queued(connection, collection)
    preparer, pipeline = ingester.pipeline_for(collection)

    def tell(now: Progress) -> None:
        if progress:
            progress(Progress(done=round(now.fraction * len(queued)), total=len(queued), fraction=now.fraction))

    for batch in pipeline.run(embedding_tasks(preparer, queued), tell):
        save_vectors(ingester, collection, batch)
    return pipeline.embedded


def spare_tasks(ingester: Ingester, collection: Collection, preparer: Preparer) -> Iterator[Task | None]:
    """Embedding for threads with no file left to read: the queue, and then the previews. None while there is none."""
    last = 0
    while True:
        with ingester.database.reading() as connection:
            queued = [id_ for id_ in chunks.queued(connection, collection) if id_ > last]
        last = max(queued, default=last)
        yield from embedding_tasks(preparer, queued)
        drafts = [preparer.previewed.popleft() for _ in range(min(CHUNKS_PER_TASK, len(preparer.previewed)))]
        yield Task(partial(Prepared, DocumentRow(""), drafts), 0) if drafts else None


def embedding_tasks(preparer: Preparer, ids: Sequence[int]) -> list[Task]:
    return [Task(partial(preparer.redraft, some), len(some)) for some in slices(ids, CHUNKS_PER_TASK)]


def save_vectors(ingester: Ingester, collection: Collection, batch: Sequence[EmbeddedFile]) -> None:
    with ingester.database.writing(f"collection {collection.id}") as connection:
        fill_in(connection, collection, batch)
    ingester.index_sync.after_write(collection)


def fill_in(connection: sa.Connection, collection: Collection, batch: Sequence[EmbeddedFile]) -> None:
    vectors = {
        draft.chunk.digest: vector
        for each in batch
        for draft, vector in zip(each.prepared.drafts or [], each.vectors, strict=True)
        if vector is not None and len(vector)
    }
    collections.check_embedder(connection, collection)
    feed.announce(connection, collection, chunks.fill_in(connection, collection, vectors))
