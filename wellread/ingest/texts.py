"""Adding a text or an upload, which has no file on this machine."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from wellread.decoding import SNIFF_BYTES, clean
from wellread.errors import StoreError, UsageError
from wellread.ingest import secrets
from wellread.ingest.ingester import Ingester, Task
from wellread.ingest.language import is_in_another_language, needs_multilingual, store_languages
from wellread.ingest.prepare import Loaded, Prepared, digest_of
from wellread.ingest.readers import OF_BINARY_FILES, may_be_a_document, reader_for_name, suffix_of
from wellread.ingest.reindex import switch_to_multilingual
from wellread.paths import ATTACHED, TEXT_PREFIX, UPLOADS
from wellread.results import Progress
from wellread.retrieval.presets import follows_language, has_english_models
from wellread.store import collections, documents
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow

log = logging.getLogger(__name__)


class SecretsError(UsageError):
    """A text or a file was refused for its secrets."""


def add_text(
    ingester: Ingester,
    collection_name: str,
    text: str,
    name: str | None,
    tags: Sequence[str],
    allow_secrets: bool = False,
) -> str:
    if not isinstance(text, str) or not (data := clean(text).encode()).strip():
        raise UsageError("The text must be a string, and not empty. To add a file, use `ingest`.")
    if name is not None and not clean(name).strip():
        raise UsageError("The name is empty. Give one such as 'meeting.md', or leave it out.")
    loaded = Loaded(data, digest_of(data), time.time(), stamp=None)
    path = TEXT_PREFIX + (clean(name).removeprefix(TEXT_PREFIX) if name else loaded.digest[:16])
    named = reader_for_name(path)
    # A text with a name such as report.pdf was copied out of that file, and is no PDF itself.
    reader = None if named and named.name not in OF_BINARY_FILES else "markdown"
    parsed = parse(ingester, path, loaded, reader, allows_secrets=allow_secrets)
    every_tag = list(dict.fromkeys([*parsed.document.tags, *map(clean, tags)]))
    store(ingester, collection_name, replace(parsed, document=replace(parsed.document, tags=every_tag)))
    return path


def _refusal(path: str, reason: str | None) -> SecretsError:
    remedy = ", and upload it again" if path.startswith(TEXT_PREFIX + UPLOADS) else ", or use allow_secrets=True"
    return SecretsError(
        f"{_name(path)} was not added: {reason}, which answers would quote. Take the secrets out{remedy}."
    )


def _name(path: str) -> str:
    return path.removeprefix(TEXT_PREFIX).rpartition("/")[2]


def check_file(path: str, data: bytes) -> None:
    """Refuse at once what its name or its first bytes rule out."""
    if reason := secrets.reason_by_path(path) or secrets.reason_by_head(data):
        raise _refusal(path, reason)
    if not may_be_a_document(suffix_of(path), data[:SNIFF_BYTES]):
        raise UsageError("Files of this type are not read. Send text, a PDF, an Office file, mail, an image or a ZIP.")


def parse(
    ingester: Ingester,
    path: str,
    loaded: Loaded,
    reader: str | None = None,
    *,
    allows_secrets: bool = False,
    stop: threading.Event | None = None,
) -> Prepared:
    """Nothing is written, so what is refused here makes no collection."""
    parser = ingester.parser()
    parser.stop = stop or parser.stop
    # With no digest it is always parsed, so the tags given last time do not linger.
    prepared = parser.prepare_bytes(DocumentRow(path), loaded, reader, allows_secrets=allows_secrets)
    if prepared.skipped:
        raise _refusal(path, prepared.document.problem)
    if prepared.document.problem:
        raise UsageError(f"{_name(path)} was not added: {prepared.document.problem}.")
    return prepared


def store(
    ingester: Ingester,
    collection_name: str,
    parsed: Prepared,
    first: Callable[[sa.Connection, Collection], None] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> None:
    """Chunk, embed and save what `parse` gave. `first` runs in the transaction that saves it."""
    collection = ingester.open_for_writing(collection_name)
    with ingester.database.reading() as connection:
        stored = documents.find(connection, collection, parsed.document.path)
    parsed = replace(parsed, document=replace(parsed.document, id=stored.id if stored else 0))
    is_foreign = is_in_another_language(parsed.document) and not parsed.document.path.startswith(ATTACHED)
    if is_foreign and follows_language(ingester.database, ingester.settings, collection):
        collection = _suited_to(ingester, collection, parsed.document)
    try:
        _save(ingester, collection, parsed, first, progress)
    except StoreError:
        if (latest := ingester.open_for_writing(collection_name)).embedder == collection.embedder:
            raise
        _save(ingester, latest, parsed, first, progress)  # another writer has switched the models


def _save(
    ingester: Ingester,
    collection: Collection,
    parsed: Prepared,
    first: Callable[[sa.Connection, Collection], None] | None,
    progress: Callable[[Progress], None] | None,
) -> None:
    preparer, pipeline = ingester.pipeline_for(collection)
    for batch in pipeline.run([Task(partial(preparer.resume, parsed), 1)], progress):
        ingester.save(collection, batch, (lambda connection: first(connection, collection)) if first else None)


def _suited_to(ingester: Ingester, collection: Collection, added: DocumentRow) -> Collection:
    """The collection, with the multilingual models if it now needs them. An ingest under way decides as it ends."""
    with ingester.ingest_lock(collection.name).attempted(0) as is_free:
        with ingester.database.reading() as connection:
            collection = collections.current(connection, collection)
            held = {each.path: each for each in documents.every(connection, collection)}
        if is_free and follows_language(ingester.database, ingester.settings, collection):
            held |= {each.path: each for each in store_languages(ingester.database, collection, held.values())}
            if needs_multilingual((held | {added.path: added}).values()):
                collection, _, notice = switch_to_multilingual(ingester, collection, None)
                log.log(logging.WARNING if has_english_models(collection) else logging.INFO, notice)
    return collection
