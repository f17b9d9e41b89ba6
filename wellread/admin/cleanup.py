"""Clearing erased text out of a home: purging documents, and following what other machines have erased."""

import os
import re
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

import sqlalchemy as sa

from wellread.agent.erasure import Erased, erase_runs
from wellread.ingest import removal
from wellread.ingest.blocks import DocumentBlock
from wellread.ingest.ingester import Ingester
from wellread.memory import forgetting, scrubbing
from wellread.memory.store import MemoryIndexSync, MemoryStore
from wellread.paths import ATTACHED, Subtrees, ancestry
from wellread.results import Receipt, RemoveReport
from wellread.retrieval.analyzer import surface
from wellread.retrieval.index_sync import ERASED, DocumentIndexSync
from wellread.retrieval.indexes.embedded import EmbeddedIndexes
from wellread.splitting import sentence_spans
from wellread.store import batches, chunks, collections, documents, files, keys, spaces, traces, uploads
from wellread.store.collections import Collection
from wellread.store.database import Database

FEWEST_WORDS = 6
TIDY_SECONDS = 45


def purge(ingester: Ingester, memory: MemoryStore, collection: Collection, paths: Sequence[str]) -> RemoveReport:
    """Remove documents, and erase their words from run logs, memory, caches and the home's files."""
    receipt, asked = Receipt(), Subtrees(paths)
    with ingester.ingest_lock(collection.name).held("Waiting for an ingest to finish."):
        with ingester.database.reading() as connection:
            held = documents.every(connection, collection, ATTACHED)
            before = {each.id: each.path for each in held}
            contents = [(top, each.digest) for each in held if each.size for top in asked.covering(each.path)]
            said = _sentences_of(connection, collection, [id_ for id_, path in before.items() if path in asked])
        report = removal.remove(ingester, collection, paths)
        with ingester.database.writing() as connection:
            gone = {id_ for path, id_ in documents.former(connection, collection) if path in asked} | before.keys()
            gone -= {each.id for each in documents.every(connection, collection, ATTACHED)}
            _erase_copies(connection, paths, gone, said, receipt)
            left = [path for path, _ in documents.former(connection, collection) if path in asked]
            uploads.erase(connection, collection, list(dict.fromkeys(left)))
            marks = dict.fromkeys(map(traces.digest_of_document, [*paths, *gone, *contents]), time.time())
            traces.add_tombstones(connection, traces.owner_of_documents(collection.key), marks)
            removed = Subtrees(collections.removals_of(connection, collection))
            for other in collections.every(connection):
                if any(each.path in asked for each in documents.every(connection, other)):
                    receipt.notices.append(f"Collection {other.name} has it too. Purge it there with --collection.")
            collection = collections.current(connection, collection)
            batches.cancel(connection, collection.id)  # an ingest that was cut short may have left some
        try:
            ingester.index_sync.scrub(collection)
        finally:
            scrubbing.scrub(memory, receipt, even_if_clean=True)
    receipt.places.append(f"the index of collection {collection.name}")
    # A path that no document has is still right if one had it, or if runs named it.
    known = {top for path in left for top in asked.covering(path)} | set(
        paths if receipt.runs and not paths[1:] else ()
    )
    problems = [each for each in report.problems if each.path not in removed and each.path not in known]
    return replace(report, problems=problems, purged=receipt)


def purge_again(connection: sa.Connection, collection: Collection, marks: Container[str], receipt: Receipt) -> int:
    """In a backup's record, whatever has one of these tombstones. Counts the documents."""
    present = {each.id: each.path for each in documents.every(connection, collection, ATTACHED)}
    places = [*documents.former(connection, collection), *((path, id_) for id_, path in present.items())]
    marked = [
        (path, id_)
        for path, id_ in places
        if any(each in marks for each in map(traces.digest_of_document, [id_, *ancestry(path)]))
    ]
    ids = {id_ for _, id_ in marked}
    # Others may have their own copy of an attachment, and keep the runs that quote that.
    shared = [id_ for id_ in ids & present.keys() if not present[id_].startswith(ATTACHED)]
    said = _sentences_of(connection, collection, shared)
    for id_ in (ids & present.keys()) - {*shared}:  # an attachment's name goes too
        uploads.erase_attached(connection, collection, present[id_])
    documents.delete(connection, collection, list(ids & present.keys()))
    uploads.erase(connection, collection, [path for path, _ in marked])
    if marked:
        _erase_copies(connection, [path for path, _ in marked], ids, said, receipt)
    return len(ids & present.keys())


def _erase_copies(
    connection: sa.Connection, paths: Sequence[str], ids: Iterable[int], said: set[str], receipt: Receipt
) -> None:
    """Runs are found by the document's id, by its path and by its sentences, so that a rename hides none."""
    names = re.compile("|".join(rf"{re.escape(path.rstrip(os.sep))}(?![\w-]|\.\w)" for path in paths))
    sources, erased = {f"document:{id_}" for id_ in ids}, Erased()

    def holds(text: str) -> bool:
        return bool(paths and names.search(text)) or (bool(said) and not said.isdisjoint(_sentences(text)))

    erase_runs(connection, None, sources=sources, holds=holds, erased=erased)
    forgetting.erase_what_runs_left(
        connection,
        erased,
        forgetting.run_memories(connection),
        lambda each: forgetting.drew_on(each, sources) or holds(each.text),
        "a purge",
        receipt,
    )


def _sentences_of(connection: sa.Connection, collection: Collection, ids: Sequence[int]) -> set[str]:
    own = chunks.of_documents(connection, ids, collection.embedder)
    blocks = (DocumentBlock.from_stored(each) for id_ in ids for each in documents.blocks_of(connection, id_))
    texts = [*(stored.chunk.text for stored in own), *(block.full_text for block in blocks if block.marked)]
    return {sentence for text in texts for sentence in _sentences(text)}


def _sentences(text: str) -> Iterator[str]:
    """The text's sentences, except short ones, which any document may have."""
    each = (surface(text[start:end]) for start, end in sentence_spans(text))
    return (words for words in each if len(words.split()) >= FEWEST_WORDS)


def tidy(database: Database, of_documents: DocumentIndexSync, of_memory: MemoryIndexSync) -> None:
    """With a shared record, drop or scrub this machine's indexes after another machine has erased or reindexed."""
    if not database.is_shared:
        return
    if any((database.home / "workspaces").glob("*")):
        files.sweep(database)
    own = EmbeddedIndexes(database.home)
    names = own.names("")  # before the record, where a new one is named first
    if not names:
        return
    with database.reading() as connection:
        every, users = collections.every(connection), spaces.every(connection)
        erasures = keys.values_under(connection, ERASED)
    generations = {each.key: each.generation for each in every} | {each.key: each.generation for each in users}
    kept = set()
    for name in names:
        key, _, rest = name.partition("-")
        generation = rest.partition("-")[0]
        is_outdated = generation.isdecimal() and int(generation) < generations.get(key, 0)
        if key not in generations or is_outdated or not of_documents.is_embedded:
            own.drop(name)
        else:
            kept.add(key)
    for collection in (each for each in every if each.key in erasures and each.key in kept):
        of_documents.follow_erasure(collection, erasures[collection.key])
    for space in (each for each in users if each.key in erasures and each.key in kept):
        of_memory.follow_erasure(space, erasures[space.key])
