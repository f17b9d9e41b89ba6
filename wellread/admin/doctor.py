"""`doctor`: checks the record, what is derived from it, and the programs around it. What is derived is repaired."""

import io
import os
import shutil
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from wellread.admin.cleanup import tidy
from wellread.blocking import blocking
from wellread.dispatch import open_dispatcher
from wellread.errors import ModelError, ProviderError, StoreError, WellreadError
from wellread.ingest import chunker, reindex
from wellread.ingest.parser_pool import ParserPool
from wellread.ingest.readers import READERS, registered
from wellread.ingest.readers.ocr import languages, unavailable_reason
from wellread.ingest.readers.source import Source
from wellread.ingest.status import describe
from wellread.llm.messages import LanguageModel, Message, Request, why_cut
from wellread.llm.model import chain_of, from_settings
from wellread.memory import editing, scrubbing
from wellread.memory.store import MemoryStore, vector_of
from wellread.paths import ATTACHED
from wellread.results import Check, Diagnosis, Receipt
from wellread.retrieval.encoders import Embedder, EmbedderName
from wellread.retrieval.encoders.backends import flaw_of, load_backend
from wellread.retrieval.encoders.cache import Role, model_folder
from wellread.retrieval.index_sync import IndexSync
from wellread.retrieval.presets import PRESETS, chosen_models, refuse_if_remote, try_out
from wellread.services import Services
from wellread.settings import Settings
from wellread.store import chunks, collections, documents, feed, schema, snapshots, spaces
from wellread.store.chunks import Vector
from wellread.store.collections import Collection, Models
from wellread.store.database import RECORD_FILE, STAGE, Database, HomeLock, explained, slices
from wellread.store.documents import DocumentRow
from wellread.store.spaces import Space

DOCUMENTS_PER_STEP, SAMPLED = 50, 5
SAME_MODEL = 0.9  # the least cosine. Int8 on one processor and floats on another stay far above it.
PROVIDER_SECONDS = 60


def diagnose(settings: Settings, model: str | LanguageModel | None, *, repairs: bool) -> Diagnosis:
    checks = [
        *_catching("record", partial(_home, settings, repairs)),
        *sqlite_library(sqlite3.sqlite_version_info),
        *_catching("readers", partial(readers, settings)),
        *_catching("OCR", partial(ocr, settings)),
        *_catching("provider", partial(provider, settings, model)),
    ]
    return Diagnosis(healthy=all(check.status != "problem" for check in checks), checks=checks)


def _catching(name: str, checks: Callable[[], Iterable[Check]]) -> Iterator[Check]:
    try:
        yield from checks()
    except WellreadError as error:
        yield Check(name, "problem", str(error))


def _home(settings: Settings, repairs: bool) -> Iterator[Check]:
    file = settings.home / RECORD_FILE
    if not (settings.database_url or file.exists()):
        yield Check("record", "warning", f"{settings.home} holds nothing yet. Start with: wellread ingest FOLDER")
        yield from _catching("models", partial(models, settings, [], repairs))
        return
    if not settings.database_url and (damage := snapshots.damage(file)):
        remedy = "Run `wellread restore FILE --replace`. With no backup, move it away and ingest again."
        raise WellreadError(f"{file} is damaged: {damage}. {remedy}")
    unset: dict[str, Any] = dict.fromkeys(
        ("preset", "embedder", "reranker", "query_prefix", "passage_prefix", "embedder_window")
    )
    own = replace(settings, **unset)  # a repair switches no model
    with closing(Services(own)) as services:
        database, derived = services.database, DerivedChecks(services, repairs)
        state = "answers" if database.is_shared else "is whole"
        yield Check("record", "ok", f"{database.place} {state}, in format {schema.FORMAT}.")
        with database.reading() as connection:
            every, users = collections.every(connection), spaces.every(connection)
        yield from _catching("models", partial(models, settings, [*every, *users], repairs))
        if settings.temporal_address:
            yield from _catching("Temporal", partial(temporal, database, settings))
        for collection in every:
            yield from _catching(name := f"collection {collection.name}", partial(derived.collection, name, collection))
        for space in users:
            yield from _catching(name := f"memory of {space.user}", partial(derived.memory, name, space))
        yield from _catching("leftovers", partial(_leftovers, services.memory_store, repairs))
        if repairs:
            tidy(database, services.index_sync, services.memory_store.index_sync)


def _leftovers(store: MemoryStore, repairs: bool) -> Iterator[Check]:
    """Files that a crash left behind, which may hold words that were erased."""
    home = store.database.home
    indexes = sorted((home / "indexes").glob("*-*"))  # before the record, where a new one is named first
    with store.database.reading() as connection:
        keys = (*(each.key for each in collections.every(connection)), *(each.key for each in spaces.every(connection)))
        unscrubbed = spaces.every(connection, only_unscrubbed=True)
    if unscrubbed:
        finish = partial(scrubbing.scrub, store, Receipt())
        yield _repaired("leftovers", "An erasure was cut short.", finish, repairs)
    with HomeLock(home, "backup").attempted(0) as is_idle, explained(home):
        if is_idle and (home / STAGE).exists():
            yield _repaired("leftovers", "A restore left its copy.", partial(shutil.rmtree, home / STAGE), repairs)
        if is_idle and (stray := [file for file in indexes if not file.name.startswith(keys)]):
            fault = "Some indexes belong to nothing in the record."
            yield _repaired("leftovers", fault, partial(_delete, stray), repairs)
    yield from (Check("leftovers", "warning", each) for each in store.database.left_behind())
    for file in sorted(home.glob(f"{RECORD_FILE}.damaged-*[0-9]")):
        yield Check("leftovers", "warning", f"{file} is beyond erasure. Delete it when you no longer need it.")


def _delete(files: Iterable[Path]) -> None:
    for file in files:
        if file.is_dir():
            shutil.rmtree(file)
        else:
            file.unlink(missing_ok=True)


def _repaired(name: str, fault: str, repair: Callable[[], object], repairs: bool) -> Check:
    if not repairs:
        return Check(name, "problem", f"{fault} `wellread doctor` repairs that.")
    repair()
    return Check(name, "repaired", fault)


class DerivedChecks:
    """Compares chunks, vectors and indexes with the record that they are derived from, and repairs them."""

    def __init__(self, services: Services, repairs: bool) -> None:
        self._database = services.database
        self._settings = services.settings
        self._ingester = services.ingester
        self._memory_store = services.memory_store
        self._repairs = repairs

    def collection(self, name: str, collection: Collection) -> Iterator[Check]:
        if not self._repairs and _is_unfetched(collection.embedder):
            yield Check(name, "warning", "It was not checked, since its embedder has not been fetched.")
            return
        with self._ingester.ingest_lock(collection.name).held(f"Waiting for an ingest of {collection.name} to finish."):
            fault, broken = self._fault_in(collection)
            if fault and self._repairs:
                self._discard_chunks(collection, broken)
        if fault:
            yield _repaired(name, fault, partial(self._rebuild, collection), self._repairs)
        status = describe(self._ingester, collection)
        if not fault:
            yield Check(name, "ok", f"The index matches the record: {status.chunks:,} chunks.")
        notes = [
            f"{root} does not exist. Mount it, or `wellread remove` it."
            for root in status.roots
            if not os.path.lexists(root)
        ]
        if status.problems:
            notes.append(f"Files that were not read: {len(status.problems):,}. See `wellread status`.")
        notes += [f"{each.path}: {each.reason}." for each in status.stored_secrets]
        yield from (Check(name, "warning", note) for note in notes + status.notices)

    def _fault_in(self, collection: Collection) -> tuple[str | None, list[int]]:
        """What is wrong, if anything, and the documents whose chunks must be made again."""
        with self._database.reading() as connection:
            collection = collections.current(connection, collection)
            readable = [each for each in documents.every(connection, collection, ATTACHED) if each.digest]
            queued = set(chunks.queued(connection, collection))
        if collection.local_only:
            refuse_if_remote(collection.embedder, self._settings)
        embedder = Embedder(collection.embedder, self._settings)
        width = len(embedder.embed_query("width"))
        parts = slices(readable, DOCUMENTS_PER_STEP)
        broken = [id_ for some in parts for id_ in self._broken(collection, some, width, queued)]
        if broken:
            return f"Documents with missing chunks or damaged vectors: {len(broken):,}.", broken
        if not self._has_own_vectors(collection, readable, embedder):
            return f"Its vectors are not those that {collection.embedder} gives now.", [each.id for each in readable]
        if queued:
            return f"Chunks that an interrupted ingest has not embedded: {len(queued):,}.", []

        def size() -> int:
            with self._database.reading() as connection:
                return sum(chunks.counts(connection, collection, collection.embedder).values())

        return _index_fault(self._ingester.index_sync, collection, size), []

    def _broken(self, collection: Collection, some: Sequence[DocumentRow], width: int, queued: set[int]) -> list[int]:
        counts, unsound = Counter[int](), set[int]()
        with self._database.reading() as connection:
            for stored in chunks.of_documents(connection, [each.id for each in some], collection.embedder):
                counts[stored.document.id] += 1
                may_lack_it = stored.id in queued or counts[stored.document.id] > chunker.EMBEDDED_OF_A_TABLE
                if not _is_sound(stored.vector, width) and (len(stored.vector) or not may_lack_it):
                    unsound.add(stored.document.id)
            gaps = chunks.with_gaps(connection, list(counts), collection.embedder)
            return [
                each.id
                for each in some
                if each.id in gaps
                or each.id in unsound
                or (not counts[each.id] and any("text" in block for block in documents.blocks_of(connection, each.id)))
            ]

    def _has_own_vectors(self, collection: Collection, readable: Sequence[DocumentRow], embedder: Embedder) -> bool:
        """Whether the embedder still gives the stored vectors. Its folder may hold another model by now."""
        preparer, cosines = self._ingester.pipeline_for(collection)[0], []
        current = [each for each in readable if each.chunker_version == chunker.VERSION]
        for document in sorted(current, key=lambda each: each.size or 0)[len(current) // 2 :][:SAMPLED]:
            with self._database.reading() as connection:
                stored = chunks.of_documents(connection, [document.id], collection.embedder)
            for old, new in zip(stored[:1], preparer.rechunk(document).drafts or [], strict=False):
                if old.chunk.text == new.chunk.text and len(old.vector):
                    cosines.append(float(old.vector @ embedder.embed_passages([new.embedded_text])[0]))
        return not cosines or max(cosines) >= SAME_MODEL

    def _discard_chunks(self, collection: Collection, broken: list[int]) -> None:
        """Clearing the chunker's version has the next ingest make them again, should this repair be cut short."""
        with self._database.writing() as connection:
            for document in documents.by_id(connection, broken).values():
                documents.save(connection, collection, replace(document, chunker_version=None))
                chunks.exclude_from_reuse(connection, document.id, collection.embedder)
                chunks.delete(connection, document.id)
            feed.announce(
                connection, collection, [each.id for each in documents.every(connection, collection, ATTACHED)]
            )

    def _rebuild(self, collection: Collection) -> None:
        reindex.reindex(self._ingester, collection, None)
        with self._ingester.ingest_lock(collection.name).held():
            if fault := self._fault_in(collection)[0]:
                raise StoreError(f"{fault} A repair did not help. Restore a backup, or ingest into a new home.")

    def memory(self, name: str, space: Space) -> Iterator[Check]:
        store = self._memory_store
        if not self._repairs and _is_unfetched(space.embedder):
            yield Check(name, "warning", "It was not checked, since its embedder has not been fetched.")
            return
        width = len(store.embedder(space).embed_query("width"))
        with store.reading(space) as memories:
            every = {each.id: each for each in memories.every()}
            pieces = memories.pieces("memory_id", every)
        broken = [every[id_] for id_ in {each.memory_id for each in pieces if _is_damaged(each.vector, width)}]

        def size() -> int:
            with store.reading(space) as memories:
                return len(memories.pieces("memory_id", [each.id for each in memories.every()]))

        def repair() -> None:
            embedded = dict(zip((each.id for each in broken), store.pieces(space, broken), strict=True))
            with store.writing(space) as memories:
                memories.set_pieces({id_: embedded[id_] for id_ in memories.with_ids(embedded)})
                spaces.FEED.announce(memories.connection, space.id, [each.id for each in memories.every()])
            editing.reindex(store, store.find(space.user) or space)

        damaged = f"Memories with damaged vectors: {len(broken):,}." if broken else None
        if fault := damaged or _index_fault(store.index_sync, space, size):
            yield _repaired(name, fault, repair, self._repairs)
        else:
            yield Check(name, "ok", f"The index matches the record: {len(every):,} memories.")


def _is_damaged(stored: bytes, width: int) -> bool:
    return len(stored) != 4 * width or not _is_sound(vector_of(stored), width)


def _is_sound(vector: Vector, width: int) -> bool:
    with np.errstate(all="ignore"):  # damaged numbers overflow
        return len(vector) == width and bool(abs(np.linalg.norm(vector) - 1) < 0.01)


def _index_fault(index_sync: IndexSync[Any], part: Collection | Space, size: Callable[[], int]) -> str | None:
    try:
        before, indexed, after = size(), index_sync.audit(part), size()  # others may write meanwhile
    except StoreError as error:
        return f"The index cannot be read ({error.__cause__ or error})."
    is_true = indexed is not None and (indexed == after or before != after)
    return None if is_true else "The index differs from the record."


def _is_unfetched(embedder: str) -> bool:
    named = EmbedderName.parse(embedder)
    return not (named.is_served or model_folder(named.model, "embedder").exists())


def models(settings: Settings, parts: Sequence[Collection | Space], repairs: bool) -> Iterator[Check]:
    needed: dict[tuple[str, Role], None] = {}
    used: Sequence[Collection | Space | Models] = parts
    for each in used or [chosen_models(settings)]:
        needed |= {
            (EmbedderName.parse(each.embedder).model, "embedder"): None,
            (settings.reranker or each.reranker, "reranker"): None,
        }
        if settings.model:
            needed[PRESETS[each.preset].entailer, "entailer"] = None
    for name, role in needed:
        try:
            if EmbedderName(name).is_served:
                try_out(name, settings)
                yield Check(role, "ok", f"{name} answers.")
            else:
                yield _model(name, role, settings.device, repairs)
        except ModelError as error:
            yield Check(role, "problem", str(error))


def _model(name: str, role: Role, device: str, repairs: bool) -> Check:
    fault, folder = f"{name} had not been fetched.", model_folder(name, role)
    if folder.exists():
        if not (flaw := flaw_of(folder, device)):
            return Check(role, "ok", f"{name} loads.")
        fault = f"The cached copy of {name} did not load ({flaw})."
    return _repaired(role, fault, lambda: load_backend(name, role, device), repairs)


def sqlite_library(version: tuple[int, int, int]) -> Iterator[Check]:
    if version >= (3, 51, 3) or (3, 50, 7) <= version < (3, 51, 0) or (3, 44, 6) <= version < (3, 45, 0):
        yield Check("SQLite", "ok", "It has the fix for the WAL-reset bug.")
        return
    yield Check(
        "SQLite",
        "warning",
        f"Version {'.'.join(map(str, version))} has the WAL-reset bug, which can, rarely, damage a database that "
        "several connections write to. Use a Python with SQLite 3.51.3 or newer. Until then, make backups.",
    )


def readers(settings: Settings) -> Iterator[Check]:
    plugins = sorted({reader.name for reader in registered().values()})
    parsers = ParserPool(settings)
    outcome = parsers.read(b"A line.", ".txt", None, threading.Event())
    parsers.stop_idle(keep=0)
    if not outcome.document:
        yield Check("readers", "problem", f"A worker could not read one line of text: {outcome.problem}.")
    else:
        others = f", and these plugins: {', '.join(plugins)}" if plugins else ""
        yield Check("readers", "ok", f"A worker starts, with {len(READERS)} readers{others}.")


def ocr(settings: Settings) -> Iterator[Check]:
    if not settings.ocr:
        yield Check("OCR", "ok", "It is switched off.")
    elif cause := unavailable_reason(Source(b"", settings=settings)):
        yield Check("OCR", "warning", f"Scans and pictures are not read: {cause}.")
    elif "doctor" in (text := _read_back("Wellread doctor", settings)).lower() or "eng" not in languages(settings):
        yield Check("OCR", "ok", f"Tesseract runs, with these languages: {', '.join(languages(settings))}.")
    else:
        yield Check("OCR", "problem", f"Tesseract read a test picture as {text!r}. Install it again.")


def _read_back(words: str, settings: Settings) -> str:
    picture, saved = Image.new("L", (900, 200), 255), io.BytesIO()
    ImageDraw.Draw(picture).text((60, 60), words, font_size=64)
    picture.save(saved, "PNG")
    return " ".join(block.text for block in READERS["image"].read(Source(saved.getvalue(), ".png", settings)).blocks)


def provider(settings: Settings, named: str | LanguageModel | None) -> Iterator[Check]:
    """Each model of the chain by itself, so that a fallback hides no failure."""
    impatient = replace(settings, retries=0, timeout=min(settings.timeout, PROVIDER_SECONDS))
    if not (model := from_settings(impatient, named) if named is None or isinstance(named, str) else named):
        yield Check("provider", "ok", "No language model is set, so answers are quotations.")
        return

    async def is_enough(text: str) -> bool:
        return bool(text.strip())

    # Streamed, so that a slow thinker is not taken for silent, and stopped at its first word.
    greeting = Request(messages=[Message("user", "Reply with the word OK.")], effort="none", on_text=is_enough)
    for each in chain_of(model):
        started = time.monotonic()
        try:
            reply = blocking(each.reply)(greeting)
        except ProviderError as error:
            yield Check("provider", "problem", str(error))
        else:
            if reply.finish == "length" and not reply.text.strip():
                yield Check("provider", "warning", why_cut(reply))
                continue
            yield Check("provider", "ok", f"{each.name} answered in {time.monotonic() - started:.1f} s.")


def temporal(database: Database, settings: Settings) -> Iterator[Check]:
    dispatcher = open_dispatcher(database, settings)
    assert dispatcher
    if count := blocking(dispatcher.recent_workers)():
        yield Check("Temporal", "ok", f"It answers. Workers that have polled lately: {count}.")
    else:
        yield Check("Temporal", "warning", "It answers, but no worker has polled lately. Start one: wellread worker")
