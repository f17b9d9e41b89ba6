"""Embedding the chunks that an ingest has saved without their vectors, so that their words were found at once."""

from collections.abc import Callable
from functools import partial

from wellread.ingest.ingester import Ingester, Task
from wellread.results import Progress
from wellread.store import chunks, collections, feed
from wellread.store.collections import Collection
from wellread.store.database import slices

CHUNKS_PER_TASK = 8


def backfill(ingester: Ingester, collection: Collection, progress: Callable[[Progress], None] | None) -> int:
    """Call it under the ingest's lock. Gives how many texts it embedded. Progress counts chunks."""
    with ingester.database.reading() as connection:
        queued = chunks.queued(connection, collection)
    preparer, pipeline = ingester.pipeline_for(collection)
    tasks = [Task(partial(preparer.redraft, some), len(some)) for some in slices(queued, CHUNKS_PER_TASK)]

    def tell(now: Progress) -> None:
        if progress:
            progress(Progress(done=round(now.fraction * len(queued)), total=len(queued), fraction=now.fraction))

    for batch in pipeline.run(tasks, tell):
        vectors = {
            draft.chunk.digest: vector
            for each in batch
            for draft, vector in zip(each.prepared.drafts or [], each.vectors, strict=True)
            if vector is not None
        }
        with ingester.database.writing(f"collection {collection.id}") as connection:
            collections.check_embedder(connection, collection)
            feed.announce(connection, collection, chunks.fill_in(connection, collection, vectors))
        ingester.index_sync.after_write(collection)
    return pipeline.embedded
