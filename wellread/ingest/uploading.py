"""Uploaded files: naming and saving them with their bytes, reading them again, and erasing attachments."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import sqlalchemy as sa

from wellread.errors import UsageError, WellreadError
from wellread.ingest import removal, screening, texts
from wellread.ingest.ingester import Ingester, Task
from wellread.ingest.prepare import Loaded, Prepared, Staleness, digest_of
from wellread.paths import ATTACHED, Subtrees
from wellread.results import Progress, RemoveReport
from wellread.store import collections, documents, threads, traces, uploads
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow

REPLACED = "it replaced your earlier upload of that name"
KEPT_BOTH = "you have another upload of that name, so this one is {}"
NOT_KEPT = "the file itself is not kept, since a part of it holds secrets"


class StoppedError(WellreadError):
    """Someone stopped the work before it was saved."""


class NoTextError(UsageError):
    """A file with no text was to replace a document that has some."""


class _Overtaken(Exception):
    """Another writer changed the document at this path after it was looked up."""


@dataclass(frozen=True)
class AddedFile:
    collection: Collection
    path: str
    has_text: bool
    warnings: list[str]


def add_file(
    ingester: Ingester,
    collection_name: str,
    path: str,
    data: bytes,
    *,
    overwrites: bool = True,
    replaces: int | None = None,
    keeps_text: bool = False,
    uploaded: float | None = None,
    stop: threading.Event | None = None,
    on_parsed: Callable[[], None] | None = None,
    on_saving: Callable[[sa.Connection, AddedFile], None] | None = None,
) -> AddedFile:
    """Read a file, and save it with its bytes. Unless it `overwrites` another at its path, it gets a number.

    The document whose id is `replaces` is removed in the same transaction, in which `on_saving` runs too.
    That and `on_parsed`, which runs before anything is written, can raise to prevent the saving.
    With `keeps_text`, a file that has no text replaces nothing.
    """
    texts.check_file(path, data)
    loaded = Loaded(data, digest_of(data), uploaded or time.time(), stamp=None)
    parsed = texts.parse(ingester, path, loaded, stop=stop)
    if on_parsed:
        on_parsed()
    is_kept = parsed.document.relied_on.get(screening.VERDICT) != screening.PARTS_LEFT_OUT
    added = list[AddedFile]()

    def place(connection: sa.Connection) -> tuple[str, DocumentRow | None]:
        """The path to save it at, and the document that is there now."""
        collection = collections.find(connection, collection_name)
        for free in _numbered(path):
            there = collection and documents.find(connection, collection, free)
            if not there or overwrites or there.id == replaces or there.digest == loaded.digest:
                break
        return free, there or None

    def first(document: DocumentRow, connection: sa.Connection, collection: Collection) -> None:
        free, there = place(connection)
        if free != document.path:
            raise _Overtaken
        old = documents.by_id(connection, [replaces]).get(replaces) if replaces else None
        if keeps_text and not parsed.blocks:
            for each in filter(None, (old, there)):
                if documents.blocks_of(connection, each.id):
                    raise NoTextError("It holds no text, so the earlier version stays. Upload one that has text.")
        if old and old.path != free:
            removal.take_out(connection, collection, [old.path])
            earlier = [id_ for left, id_ in documents.former(connection, collection) if left == old.path]
            gone = {*earlier} - documents.by_id(connection, earlier).keys()
            successor = documents.save(connection, collection, document)
            threads.replace_sources(connection, collection.key, gone, successor)
            documents.note_successor(connection, gone, successor)
        if is_kept:
            uploads.keep(connection, collection, document, data)
        else:
            uploads.drop(connection, collection, [free])
        warnings = [*document.warnings, *([] if is_kept else [NOT_KEPT])]
        warnings += [REPLACED] if there and overwrites and there.id != replaces else []
        warnings += [KEPT_BOTH.format(free.rpartition("/")[2])] if free != path else []
        added.append(AddedFile(collection, free, bool(parsed.blocks), warnings))
        if on_saving:
            on_saving(connection, added[-1])

    def check_stop(_: Progress) -> None:
        if stop and stop.is_set():
            raise StoppedError("The upload was stopped.")

    while True:
        with ingester.database.reading() as connection:
            document = replace(parsed.document, path=place(connection)[0])
        try:
            texts.store(
                ingester, collection_name, replace(parsed, document=document), partial(first, document), check_stop
            )
        except _Overtaken:
            continue
        return added[-1]


def _numbered(path: str) -> Iterator[str]:
    stem, suffix = os.path.splitext(path)
    return itertools.chain([path], (f"{stem} ({n}){suffix}" for n in itertools.count(2)))


def undo_removal(ingester: Ingester, collection: Collection, paths: Sequence[str]) -> RemoveReport:
    """Removed uploads are read again from their bytes. Other paths are left to the next sync."""
    asked = Subtrees(paths)
    with ingester.database.reading() as connection:
        kept = [each for each in uploads.removed(connection, collection) if each.path in asked]
    for each in kept:
        with ingester.database.reading() as connection:
            data = uploads.data_at(connection, collection, each.path) or b""
        add_file(ingester, collection.name, each.path, data, overwrites=False, uploaded=each.uploaded)
    matched = {top for each in kept for top in asked.covering(each.path)}
    report = removal.undo_removal(ingester, collection, [path for path in paths if path not in matched])
    return replace(report, restored=[*report.restored, *(each.path for each in kept)])


def outdated(ingester: Ingester, collection: Collection) -> list[DocumentRow]:
    """The uploads that today's readers or chunker would read otherwise, and whose bytes are kept."""
    staleness = Staleness(ingester.settings)
    with ingester.database.reading() as connection:
        kept = {(each.path, each.digest) for each in uploads.files(connection, collection)}
        held = documents.every(connection, collection, ATTACHED) if kept else []
    return [each for each in held if (each.path, each.digest) in kept and not staleness.is_current(each)]


def read_again(
    ingester: Ingester,
    collection: Collection,
    stale: Sequence[DocumentRow],
    progress: Callable[[Progress], None] | None,
) -> Iterator[tuple[DocumentRow, Prepared]]:
    """Gives each that was saved, as it was and as it is. One that was replaced or removed meanwhile is left alone."""
    preparer, pipeline = ingester.pipeline_for(collection)
    by_path = {each.path: each for each in stale}

    def prepare(row: DocumentRow) -> Prepared:
        with ingester.database.reading() as connection:
            data = uploads.data_of(connection, row)
        if data is None:
            return Prepared(row)
        return preparer.prepare_bytes(row, Loaded(data, digest_of(data), row.modified or 0, stamp=None))

    def first(prepared: Prepared, connection: sa.Connection) -> None:
        row = by_path[prepared.document.path]
        now = documents.find(connection, collection, row.path)
        if not now or (now.id, now.digest) != (row.id, row.digest):
            raise _Overtaken
        if prepared.skipped or prepared.document.relied_on.get(screening.VERDICT) == screening.PARTS_LEFT_OUT:
            uploads.drop(connection, collection, [row.path])  # the newer reader found secrets

    for batch in pipeline.run([Task(partial(prepare, each), 1 + (each.size or 0)) for each in stale], progress):
        for finished in batch:
            try:
                ingester.save(collection, [finished], partial(first, finished.prepared))
            except _Overtaken:
                continue
            yield by_path[finished.prepared.document.path], finished.prepared


def erase_attached(ingester: Ingester, folder: str) -> int:
    """Erase the attachments in that folder from the record, the indexes and their files. Counts them."""
    with ingester.database.writing() as connection:
        erased = {each: uploads.erase_attached(connection, each, folder) for each in collections.every(connection)}
        erased = {collection: ids for collection, ids in erased.items() if ids}
        for collection, ids in erased.items():  # so that a restore does not bring them back
            marks = dict.fromkeys(map(traces.digest_of_document, ids), time.time())
            traces.add_tombstones(connection, traces.owner_of_documents(collection.key), marks)
    for collection in erased:
        ingester.index_sync.scrub_current(collection)
    if erased:
        ingester.database.scrub()
    return sum(map(len, erased.values()))
