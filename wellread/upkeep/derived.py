"""Checking what is derived against the record: chunks from blocks, vectors from text, and indexes from both."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wellread.errors import StoreError
from wellread.ingest import chunker, overview, reindex
from wellread.ingest.workbench import Workbench
from wellread.ingest.workers import Workers
from wellread.memory import editing
from wellread.memory.bench import Bench, vector_of
from wellread.results import Check
from wellread.retrieval.embedding import refuse_if_remote
from wellread.retrieval.encoders import Embedder
from wellread.retrieval.encoders.cache import model_folder
from wellread.retrieval.encoders.names import EmbedderName
from wellread.retrieval.follower import Follower
from wellread.retrieval.keeper import Keeper
from wellread.settings import Settings
from wellread.store import chunks, collections, documents, feed
from wellread.store.collections import Collection
from wellread.store.database import Database, slices
from wellread.store.documents import DocumentRow
from wellread.store.memory import spaces
from wellread.store.memory.spaces import Space

DOCUMENTS_PER_STEP, SAMPLED = 50, 5
SAME_MODEL = 0.9  # the least cosine. Int8 on one processor and floats on another stay far above it.


def mended(name: str, fault: str, repair: Callable[[], object], repairs: bool) -> Check:
    if not repairs:
        return Check(name, "problem", f"{fault} `wellread doctor` repairs that.")
    repair()
    return Check(name, "repaired", fault)


class Derived:
    def __init__(self, database: Database, settings: Settings, repairs: bool) -> None:
        self._database, self._settings, self._repairs = database, settings, repairs
        self.follower = Follower(database, settings)
        self._bench = Workbench(database, self.follower, settings, Workers(settings))
        self.memory_bench = Bench(database, settings)

    def collection(self, name: str, collection: Collection) -> Iterator[Check]:
        if not self._repairs and _is_unfetched(collection.embedder):
            yield Check(name, "warning", "It was not checked, since its embedder has not been fetched.")
            return
        with self._bench.ingest_lock(collection.name).held(f"Waiting for an ingest of {collection.name} to finish."):
            fault, broken = self._fault_in(collection)
            if fault and self._repairs:
                self._discard_chunks(collection, broken)
        if fault:
            yield mended(name, fault, partial(self._rebuild, collection), self._repairs)
        status = overview.describe(self._bench, collection)
        if not fault:
            yield Check(name, "ok", f"The index matches the record: {status.chunks:,} chunks.")
        notes = [
            f"{root} does not exist. Mount it, or `wellread remove` it."
            for root in status.roots
            if not os.path.lexists(root)
        ]
        notes += [f"Files that were not read: {len(status.problems):,}. See `wellread status`."] * bool(status.problems)
        notes += [f"{each.path}: {each.reason}." for each in status.stored_secrets]
        yield from (Check(name, "warning", note) for note in notes + status.notices)

    def _fault_in(self, collection: Collection) -> tuple[str | None, list[int]]:
        """And the documents whose chunks must be made again."""
        with self._database.reading() as connection:
            collection = collections.current(connection, collection)
            readable = [each for each in documents.every(connection, collection) if each.digest]
        if collection.local_only:
            refuse_if_remote(collection.embedder, self._settings)
        embedder = Embedder(collection.embedder, self._settings)
        width = len(embedder.embed_query("width"))
        broken = [id_ for some in slices(readable, DOCUMENTS_PER_STEP) for id_ in self._broken(collection, some, width)]
        if broken:
            return f"Documents with missing chunks or damaged vectors: {len(broken):,}.", broken
        if not self._has_own_vectors(collection, readable, embedder):
            return f"Its vectors are not those that {collection.embedder} gives now.", [each.id for each in readable]

        def size() -> int:
            with self._database.reading() as connection:
                return sum(chunks.counts(connection, collection, collection.embedder).values())

        return _index_fault(self._bench.follower, collection, size), []

    def _broken(self, collection: Collection, some: Sequence[DocumentRow], width: int) -> list[int]:
        vectors = defaultdict[int, list[bytes]](list)
        with self._database.reading() as connection:
            for stored in chunks.of_documents(connection, [each.id for each in some], collection.embedder):
                vectors[stored.document.id].append(stored.vector)
            gaps = chunks.with_gaps(connection, list(vectors), collection.embedder)
            return [
                each.id
                for each in some
                if each.id in gaps
                or not all(_is_sound(vector, width) for vector in vectors[each.id])
                or (not vectors[each.id] and documents.blocks_of(connection, each.id))
            ]

    def _has_own_vectors(self, collection: Collection, readable: Sequence[DocumentRow], embedder: Embedder) -> bool:
        """A model's folder can be filled with another model."""
        preparer, cosines = self._bench.tools(collection)[0], []
        current = [each for each in readable if each.chunker_version == chunker.VERSION]
        for document in sorted(current, key=lambda each: each.size or 0)[len(current) // 2 :][:SAMPLED]:
            with self._database.reading() as connection:
                stored = chunks.of_documents(connection, [document.id], collection.embedder)
            for old, new in zip(stored[:1], preparer.again(document).drafts or [], strict=False):
                if old.chunk.text == new.chunk.text:
                    cosines.append(float(vector_of(old.vector) @ embedder.embed_passages([new.embedded_text])[0]))
        return not cosines or max(cosines) >= SAME_MODEL

    def _discard_chunks(self, collection: Collection, broken: list[int]) -> None:
        """With no chunker's version, the next ingest also makes them again, should this repair be cut short."""
        with self._database.writing() as connection:
            for document in documents.by_id(connection, broken).values():
                documents.save(connection, collection, replace(document, chunker_version=None))
                chunks.stop_lending(connection, document.id, collection.embedder)
                chunks.delete(connection, document.id)
            feed.announce(connection, collection, [each.id for each in documents.every(connection, collection)])

    def _rebuild(self, collection: Collection) -> None:
        reindex.reindex(self._bench, collection, None)
        with self._bench.ingest_lock(collection.name).held():
            if fault := self._fault_in(collection)[0]:
                raise StoreError(f"{fault} A repair did not help. Restore a backup, or ingest into a new home.")

    def memory(self, name: str, space: Space) -> Iterator[Check]:
        bench = self.memory_bench
        if not self._repairs and _is_unfetched(space.embedder):
            yield Check(name, "warning", "It was not checked, since its embedder has not been fetched.")
            return
        width = len(bench.embedder(space).embed_query("width"))
        with bench.reading(space) as items:
            every = {each.id: each for each in items.every()}
            pieces = items.pieces("memory_id", every)
        broken = [every[id_] for id_ in {each.memory_id for each in pieces if not _is_sound(each.vector, width)}]

        def size() -> int:
            with bench.reading(space) as items:
                return len(items.pieces("memory_id", [each.id for each in items.every()]))

        def repair() -> None:
            embedded = dict(zip((each.id for each in broken), bench.pieces(space, broken), strict=True))
            with bench.writing(space) as items:
                items.set_pieces({id_: embedded[id_] for id_ in items.with_ids(embedded)})
                spaces.FEED.announce(items.connection, space.id, [each.id for each in items.every()])
            editing.reindex(bench, bench.find(space.user) or space)

        damaged = f"Memories with damaged vectors: {len(broken):,}." if broken else None
        if fault := damaged or _index_fault(bench.follower, space, size):
            yield mended(name, fault, repair, self._repairs)
        else:
            yield Check(name, "ok", f"The index matches the record: {len(every):,} memories.")

    def close(self) -> None:
        self._bench.follower.close()
        self.memory_bench.close()


def _is_sound(vector: bytes, width: int) -> bool:
    with np.errstate(all="ignore"):  # damaged numbers overflow
        return len(vector) == 4 * width and bool(abs(np.linalg.norm(vector_of(vector)) - 1) < 0.01)


def _index_fault(keeper: Keeper[Any], part: Collection | Space, size: Callable[[], int]) -> str | None:
    try:
        before, indexed, after = size(), keeper.audit(part), size()  # others may write meanwhile
    except StoreError as error:
        return f"The index cannot be read ({error.__cause__ or error})."
    is_true = indexed is not None and (indexed == after or before != after)
    return None if is_true else "The index differs from the record."


def _is_unfetched(embedder: str) -> bool:
    named = EmbedderName.parse(embedder)
    return not (named.is_served or model_folder(named.model, "embedder").exists())
