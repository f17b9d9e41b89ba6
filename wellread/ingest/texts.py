"""Adding a text that has no file."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from wellread.decoding import SNIFF_BYTES, clean
from wellread.errors import StoreError, UsageError
from wellread.ingest import secrets
from wellread.ingest.ingester import Ingester, Task
from wellread.ingest.language import needs_multilingual, store_languages
from wellread.ingest.prepare import Loaded, Prepared, digest_of
from wellread.ingest.readers import OF_BINARY_FILES, may_be_a_document, reader_for_name, suffix_of
from wellread.ingest.reindex import switch_to_multilingual
from wellread.paths import TEXT_PREFIX, UPLOADS
from wellread.retrieval.presets import follows_language, has_english_models
from wellread.store import collections, documents
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow

log = logging.getLogger(__name__)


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
    _add(ingester, collection_name, path, loaded, reader, tags, allow_secrets)
    return path


def add_file(ingester: Ingester, collection_name: str, name: str, data: bytes) -> str:
    """A file that is not on this machine. What was read from it is kept, and its bytes are not."""
    path = TEXT_PREFIX + clean(name)
    if reason := secrets.reason_by_path(path) or secrets.reason_by_head(data):
        raise _refusal(path, reason)
    if not may_be_a_document(suffix_of(path), data[:SNIFF_BYTES]):
        raise UsageError("Files of this type are not read. Send text, a PDF, an Office file, mail, an image or a ZIP.")
    _add(ingester, collection_name, path, Loaded(data, digest_of(data), time.time(), stamp=None), None, ())
    return path


def _refusal(path: str, reason: str | None) -> UsageError:
    name = path.removeprefix(TEXT_PREFIX).rpartition("/")[2]
    flag = (
        "`wellread ingest --allow-secrets FILE` on the server"
        if path.startswith(TEXT_PREFIX + UPLOADS)
        else "allow_secrets=True"
    )
    return UsageError(
        f"{name} was not added: {reason}, which answers would quote. Take the secrets out, or use {flag}."
    )


def _add(
    ingester: Ingester,
    collection_name: str,
    path: str,
    loaded: Loaded,
    reader: str | None,
    tags: Sequence[str],
    allows_secrets: bool = False,
) -> None:
    collection = ingester.open_for_writing(collection_name)
    with ingester.database.reading() as connection:
        stored = documents.find(connection, collection, path)
    follows = follows_language(ingester.database, ingester.settings, collection)
    preparer, _ = ingester.pipeline_for(collection, holds_foreign=follows)
    # With no digest it is always parsed, so the tags given last time do not linger.
    prepared = preparer.prepare_bytes(
        DocumentRow(path, stored.id if stored else 0), loaded, reader, allows_secrets=allows_secrets
    )
    if prepared.skipped:
        raise _refusal(path, prepared.document.problem)
    if prepared.document.problem:
        raise UsageError(
            f"{path.removeprefix(TEXT_PREFIX).rpartition('/')[2]} was not added: {prepared.document.problem}."
        )
    every_tag = list(dict.fromkeys([*prepared.document.tags, *map(clean, tags)]))
    prepared = replace(prepared, document=replace(prepared.document, tags=every_tag))
    if prepared.is_held:
        collection = _suited_to(ingester, collection, prepared.document)
    try:
        _save(ingester, collection, prepared)
    except StoreError:
        if (latest := ingester.open_for_writing(collection_name)).embedder == collection.embedder:
            raise
        _save(ingester, latest, replace(prepared, is_held=True))  # another writer has switched the models


def _save(ingester: Ingester, collection: Collection, prepared: Prepared) -> None:
    preparer, pipeline = ingester.pipeline_for(collection)
    for batch in pipeline.run([Task(lambda: preparer.resume(prepared) if prepared.is_held else prepared, 1)], None):
        ingester.save(collection, batch)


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
