"""Rebuilding a collection's index, with other models if asked. No file is read."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial

from wellread.errors import IndexOutageError, ModelError
from wellread.ingest import chunker
from wellread.ingest.backfill import backfill
from wellread.ingest.ingester import EmbeddedFile, Ingester, Task
from wellread.paths import ATTACHED
from wellread.results import Progress, ReindexReport
from wellread.retrieval.encoders import Reranker
from wellread.retrieval.languages import fetch_models
from wellread.retrieval.presets import chosen_models, keep_choice, refuse_if_remote, try_out, usual_models
from wellread.store import chunks, collections, documents, feed
from wellread.store.collections import Collection, Models
from wellread.store.documents import DocumentRow

log = logging.getLogger(__name__)


def reindex(ingester: Ingester, collection: Collection, progress: Callable[[Progress], None] | None) -> ReindexReport:
    waiting = f"Waiting for an ingest of collection {collection.name} to finish."
    with ingester.ingest_lock(collection.name).held(waiting):
        with ingester.database.reading() as connection:
            collection = collections.current(connection, collection)
        models = chosen_models(ingester.settings, collection)
        keep_choice(ingester.database, ingester.settings, replace(collection, **asdict(models)))
        report = _rebuild(ingester, collection, models, progress)
        with ingester.database.reading() as connection:
            collection = collections.current(connection, collection)
        return replace(report, embedded=report.embedded + backfill(ingester, collection, progress))


def switch_to_multilingual(
    ingester: Ingester, collection: Collection, progress: Callable[[Progress], None] | None
) -> tuple[Collection, int, str]:
    """Call it under the ingest's lock. Gives the collection, the chunks embedded and a notice, also if it failed."""
    reason, embedded = f"Collection {collection.name} has text that is not in English", 0
    notice = f"{reason}, so it now uses the multilingual models."
    try:
        fetch_models(ingester.settings, reason)
        if collection.last_change:
            log.info("%s, so its documents are being embedded again. Searches go on meanwhile.", reason)
        embedded = _rebuild(ingester, collection, usual_models("multilingual"), progress).embedded
    except ModelError as error:
        notice = str(error)
    except IndexOutageError as error:
        notice = f"{reason}, and the next ingest finishes its switch to the multilingual models. {error}"
    with ingester.database.reading() as connection:
        return collections.current(connection, collection), embedded, notice


def _rebuild(
    ingester: Ingester, collection: Collection, models: Models, progress: Callable[[Progress], None] | None
) -> ReindexReport:
    """The new chunks and index grow beside the old, which serve searches until one transaction switches."""
    successor = replace(collection, generation=collection.generation + 1, **asdict(models))
    if models != collections.models_of(collection):
        successor = replace(successor, weights=None)  # they were tuned for the other models
    if successor.local_only:
        refuse_if_remote(successor.embedder, ingester.settings)
    if successor.embedder != collection.embedder:
        try_out(successor.embedder, ingester.settings)
    if successor.reranker != collection.reranker:
        Reranker(successor.reranker, ingester.settings.device)
    preparer, pipeline = ingester.pipeline_for(successor)
    blank: set[tuple[int, str | None]] = set()
    while True:  # `add_text` does not wait for us, so look again before switching
        with ingester.database.reading() as connection:
            seen = collections.current(connection, collection).last_change
            readable = [document for document in documents.every(connection, collection, ATTACHED) if document.digest]
            counts = chunks.counts(connection, collection, successor.embedder)
        if behind := [each for each in readable if _is_behind(each, counts) and (each.id, each.digest) not in blank]:
            tasks = [Task(partial(preparer.rechunk, each), 1 + (each.size or 0)) for each in behind]
            for batch in pipeline.run(tasks, progress):
                _save(ingester, successor, batch)
                blank |= {(x.prepared.document.id, x.prepared.document.digest) for x in batch if not x.vectors}
            continue
        ingester.index_sync.build(successor)
        with ingester.database.writing() as connection:
            same_chunks = successor.embedder == collection.embedder
            if same_chunks or collections.current(connection, collection).last_change == seen:
                collections.switch(connection, successor)
                chunks.delete_for_other_embedders(connection, successor)
                break
    ingester.index_sync.drop_outdated(successor)
    return ReindexReport(
        collection=successor.name,
        embedder=successor.embedder,
        documents=len(readable),
        chunks=sum(counts.values()),
        embedded=pipeline.embedded,
    )


def _is_behind(document: DocumentRow, counts: dict[int, int]) -> bool:
    return document.id not in counts or document.chunker_version != chunker.VERSION


def _save(ingester: Ingester, successor: Collection, batch: Sequence[EmbeddedFile]) -> None:
    with ingester.database.writing() as connection:
        latest = documents.by_id(connection, [finished.prepared.document.id for finished in batch])
        for finished in batch:
            document, drafts = finished.prepared.document, finished.prepared.drafts or []
            if document.id in latest and latest[document.id].digest == document.digest:  # not replaced or removed since
                documents.save(connection, successor, replace(latest[document.id], chunker_version=chunker.VERSION))
                chunks.delete(connection, document.id, successor.embedder)
                chunks.add(connection, document.id, successor.embedder, [d.chunk for d in drafts], finished.vectors)
        feed.announce(connection, successor, list(latest))
