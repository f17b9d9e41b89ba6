"""One search: candidates from the index, their text from the record, then ranking."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from wellread.results import Hit
from wellread.retrieval import analyzer, ranking
from wellread.retrieval.analyzer import Query
from wellread.retrieval.context import name_of, trail, with_context
from wellread.retrieval.encoders import Embedder, Reranker
from wellread.retrieval.filters import Test, passing
from wellread.retrieval.follower import Follower
from wellread.retrieval.indexes import Index, Scores, Vector
from wellread.retrieval.presets import PRESETS
from wellread.settings import Settings
from wellread.store import chunks, collections, documents
from wellread.store.chunks import VECTOR_TYPE, StoredChunk
from wellread.store.collections import Collection
from wellread.store.database import Database

MODES = ("bm25", "dense", "hybrid", "rerank")
ATTEMPTS = 3
_SERIAL_NUMBER = re.compile(r"\d+|[\da-f ]{16,}")


@dataclass(frozen=True)
class Ranked:
    stored: StoredChunk
    score: float
    logit: float | None = None  # the reranker's own score
    cosine: float = 0

    def hit(self) -> Hit:
        return Hit(**passage_fields(self.stored), score=round(self.score, 6))


@dataclass
class Candidates:
    lexical: Scores = field(default_factory=dict)
    stored: dict[int, StoredChunk] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    whole: bool = True  # false if the index named a chunk that the record no longer has


def passage_fields(stored: StoredChunk) -> dict[str, Any]:
    place = {name: getattr(stored.chunk, name) for name in ("text", "heading", "page", "sheet", "lines")}
    return {"path": stored.document.path, **place}


def in_context(stored: StoredChunk, text: str) -> str:
    """What the reranker reads. Many a note says what it is about only in its file's name."""
    parts, name = trail(stored.document.title, stored.chunk.heading), name_of(stored.document.path)
    adds_nothing = _SERIAL_NUMBER.fullmatch(name) or analyzer.surface(name) in analyzer.surface(" ".join(parts))
    return with_context(parts if adds_nothing else [name, *parts], text)


class Searcher:
    def __init__(self, database: Database, follower: Follower, settings: Settings) -> None:
        self._database, self._follower, self._settings = database, follower, settings
        self._pool = ThreadPoolExecutor(settings.jobs, "wellread-rerank")

    def search(
        self, collection: Collection, text: str, k: int, mode: str, tests: list[Test]
    ) -> tuple[list[Ranked], list[str]]:
        """The best `k` chunks, and what the reader should know about them."""
        within = self._passing(collection, tests)
        if within is not None and not within:
            return [], ["No document passes the filters."]
        notices, vector = [], None
        if mode != "bm25":
            embedder = Embedder(collection.embedder, self._settings.device)
            vector = embedder.embed_query(text)
            if embedder.count(text) > embedder.capacity:
                notices.append(f"The query is long: only its first {embedder.capacity} tokens count for meaning.")
        found = self._candidates(
            collection, analyzer.parse_query(text), vector, mode, max(k, ranking.CANDIDATES), within
        )
        return self._rank(collection, text, vector, mode, found)[:k], notices + found.notices

    def rerank(self, collection: Collection, query: str, texts: list[str]) -> list[float]:
        reranker = Reranker(self._settings.reranker or collection.reranker, self._settings.device)
        return reranker.score(query, texts, self._pool)

    def _passing(self, collection: Collection, tests: list[Test]) -> set[int] | None:
        if not tests:
            return None
        with self._database.reading() as connection:
            return passing(documents.every(connection, collection), collections.roots_of(connection, collection), tests)

    def _candidates(
        self,
        collection: Collection,
        query: Query,
        vector: Vector | None,
        mode: str,
        limit: int,
        within: set[int] | None,
    ) -> Candidates:
        for _ in range(ATTEMPTS):  # an ingest can replace a file between the index's answer and the read-back
            lag = self._follower.try_to_catch_up(collection)
            index = self._follower.index(collection)
            found = self._with_phrases(index, query, limit, within) if query.phrases else Candidates()
            if not found.stored:
                found.lexical = index.matching(query.terms, limit, within) if mode != "dense" else {}
                ids = found.lexical | (index.nearest(vector, limit, within) if vector is not None else {})
                with self._database.reading() as connection:
                    found.stored = chunks.with_ids(connection, ids)
                found.lexical = {id_: score for id_, score in found.lexical.items() if id_ in found.stored}
                found.whole = len(found.stored) == len(ids)
            with self._database.reading() as connection:
                latest = collections.current(connection, collection)
            # After a restore, the old index's ids may stand for other chunks.
            if latest.generation != collection.generation and latest.embedder == collection.embedder:
                found, lag = Candidates(whole=False), None
            if found.whole or lag:
                break
            if latest.embedder == collection.embedder:
                collection = latest
        if lag or not found.whole:
            found.notices.append(lag or "The collection changed during this search, so results may be incomplete.")
        return found

    def _with_phrases(self, index: Index, query: Query, limit: int, within: set[int] | None) -> Candidates:
        """The index finds chunks with all the words; only the text can show that they stand together."""
        found, checked, depth = Candidates(), 0, limit
        while True:
            scores = index.matching(list(dict.fromkeys(query.terms + query.required)), depth, within, query.required)
            with self._database.reading() as connection:
                unchecked = chunks.with_ids(connection, list(scores)[checked:])
            for id_, stored in unchecked.items():
                words = analyzer.surface(in_context(stored, stored.chunk.text))
                if all(phrase in words for phrase in query.phrases):
                    found.stored[id_] = stored
            if len(found.stored) >= limit or len(scores) < depth:
                break
            checked, depth = depth, depth * 4
        found.lexical = {id_: score for id_, score in scores.items() if id_ in found.stored}
        if not found.stored:
            found.notices.append("No passage holds the quoted words exactly, so the quotation marks were ignored.")
        return found

    def _rank(
        self, collection: Collection, text: str, vector: Vector | None, mode: str, found: Candidates
    ) -> list[Ranked]:
        if vector is None or not found.stored:
            return [Ranked(found.stored[id_], score) for id_, score in found.lexical.items()]
        preset, logits = PRESETS[collection.preset], Scores()
        vectors = {id_: np.frombuffer(stored.vector, VECTOR_TYPE) for id_, stored in found.stored.items()}
        scores = cosines = ranking.cosines(vector, vectors)
        if mode != "dense":
            moved = ranking.toward_best_hits(vector, ranking.fuse(found.lexical, cosines, preset.dense_share), vectors)
            scores = ranking.fuse(found.lexical, ranking.cosines(moved, vectors), preset.dense_share)
        if mode == "rerank":
            top = {id_: found.stored[id_] for id_ in islice(scores, ranking.RERANKED)}
            texts = [in_context(stored, stored.chunk.text) for stored in top.values()]
            logits = dict(zip(top, self.rerank(collection, text, texts), strict=True))
            scores = ranking.blend(scores, logits, preset.rerank_weight)
        return [Ranked(found.stored[id_], score, logits.get(id_), cosines[id_]) for id_, score in scores.items()]

    def close(self) -> None:
        self._pool.shutdown()
