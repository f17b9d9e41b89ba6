"""One search: its candidates, and their way through the stages of ranking."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from wellread.results import Hit
from wellread.retrieval import analyzer, ranking
from wellread.retrieval.candidates import Candidates
from wellread.retrieval.context import in_context
from wellread.retrieval.embedding import embedder_of
from wellread.retrieval.encoders import Reranker
from wellread.retrieval.filters import Test, passing
from wellread.retrieval.follower import Follower
from wellread.retrieval.indexes import Scores, Vector
from wellread.retrieval.naming import named_files
from wellread.retrieval.presets import preset_of
from wellread.retrieval.versions import Related, gather_versions, relation_fields
from wellread.settings import Settings
from wellread.store import collections, documents
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection
from wellread.store.database import Database

MODES = ("bm25", "dense", "hybrid", "rerank")
ATTEMPTS = 3


@dataclass(frozen=True)
class Ranked:
    stored: StoredChunk
    score: float
    logit: float | None = None  # the reranker's own score
    cosine: float = 0

    @property
    def follows(self) -> str | None:
        """The file whose copy or newer version stands for this one."""
        return self.stored.follows if isinstance(self.stored, Related) else None

    def hit(self) -> Hit:
        return Hit(**passage_fields(self.stored) | relation_fields(self.stored), score=round(self.score, 6))


def passage_fields(stored: StoredChunk) -> dict[str, Any]:
    place = {name: getattr(stored.chunk, name) for name in ("text", "heading", "page", "sheet", "lines")}
    return {"path": stored.document.path, **place}


class Searcher:
    def __init__(self, database: Database, follower: Follower, settings: Settings) -> None:
        self._database, self._follower, self._settings = database, follower, settings
        self._pool = ThreadPoolExecutor(settings.jobs, "wellread-rerank")

    def gather(
        self, collection: Collection, text: str, limit: int, mode: str, tests: list[Test], *, local_only: bool = False
    ) -> Candidates:
        """`limit` by words, and as many by meaning. Their `collection` is the one that stands after any reindex."""
        query, within = analyzer.parse_query(text), self._passing(collection, tests)
        if within is not None and not within:
            return Candidates(collection, query, None, within, notices=["No document passes the filters."])
        embedded: dict[str, tuple[Vector | None, list[str]]] = {}
        for _ in range(ATTEMPTS):  # an ingest can replace a file between the index's answer and the read-back
            if collection.embedder not in embedded:
                embedded[collection.embedder] = (
                    (None, []) if mode == "bm25" else self._embed(collection, text, local_only)
                )
            vector, notices = embedded[collection.embedder]
            lag, found = (
                self._follower.try_to_catch_up(collection),
                Candidates(collection, query, vector, within, notices=[*notices]),
            )
            found.fill(self._follower.index(collection), self._database, limit, by_words=mode != "dense")
            if mode in ("hybrid", "rerank") and not query.phrases:
                self._add_named_files(found, text, local_only)
            with self._database.reading() as connection:
                latest = collections.current(connection, collection)
            if latest.generation != collection.generation:  # the old index's ids may now stand for other chunks
                found, lag = Candidates(latest, query, None, within, whole=False), None
            if found.whole or lag:
                break
            collection = latest
        if lag or not found.whole:
            found.notices.append(lag or "The collection changed during this search, so results may be incomplete.")
        return found

    def rank(
        self, found: Candidates, text: str, mode: str, k: int | None = None
    ) -> tuple[dict[str, Scores], list[Ranked]]:
        """The order after each later stage, and the hits. Copies and older versions come last."""
        weights, signals = preset_of(found.collection).weights, found.signals()
        cosines, logits = ranking.cosines_of(signals) if signals else {}, Scores()
        scores = found.lexical if not signals else cosines if mode == "dense" else ranking.hybrid(signals, weights)
        stages = {"hybrid": scores}
        scores, related = gather_versions(scores, found.stored, found.query.terms)
        if mode == "rerank" and signals:
            logits = self.logits(found, text, ranking.worth_reranking(scores, weights))
            scores = ranking.with_neighbours(ranking.blend(scores, logits, weights.rerank_weight), found.neighbours)
        stages["rerank"] = {id_: score for id_, score in scores.items() if id_ in logits}
        lowest = min(scores.values(), default=0)
        scores = scores | {id_: min(score, lowest) for id_, score in stages["hybrid"].items() if id_ not in scores}
        stored = found.stored | related
        return stages, [
            Ranked(stored[id_], score, logits.get(id_), cosines.get(id_, 0)) for id_, score in islice(scores.items(), k)
        ]

    def first_stages(self, found: Candidates, depth: int) -> dict[str, Scores]:
        """The order by words and by meaning, also beyond the candidates."""
        index = self._follower.index(found.collection)
        nearest = {} if found.vector is None else index.nearest(found.vector, depth, found.within)
        return {"bm25": index.matching(found.query.terms, depth, found.within), "dense": nearest}

    def logits(self, found: Candidates, query: str, ids: Sequence[int]) -> Scores:
        texts = [in_context(found.stored[id_], found.stored[id_].chunk.text) for id_ in ids]
        return dict(zip(ids, self.rerank(found.collection, query, texts), strict=True))

    def rerank(self, collection: Collection, query: str, texts: list[str]) -> list[float]:
        reranker = Reranker(self._settings.reranker or collection.reranker, self._settings.device)
        return reranker.score(query, texts, self._pool)

    def _add_named_files(self, found: Candidates, text: str, local_only: bool) -> None:
        if named := named_files(text, found.query.terms, found.stored.values()):
            within, rest = named
            inner = Candidates(
                found.collection, analyzer.parse_query(rest), self._embed(found.collection, rest, local_only)[0], within
            )
            inner.fill(self._follower.index(found.collection), self._database, ranking.CANDIDATES, by_words=True)
            found.within_named, found.stored, found.whole = (
                inner,
                found.stored | inner.stored,
                found.whole and inner.whole,
            )

    def _embed(self, collection: Collection, text: str, local_only: bool) -> tuple[Vector, list[str]]:
        embedder = embedder_of(collection, self._settings, self._database, local_only=local_only)
        notice = f"The query is long: only its first {embedder.capacity} tokens count for meaning."
        return embedder.embed_query(text), [notice] if embedder.count(text) > embedder.capacity else []

    def _passing(self, collection: Collection, tests: list[Test]) -> set[int] | None:
        if not tests:
            return None
        with self._database.reading() as connection:
            return passing(documents.every(connection, collection), collections.roots_of(connection, collection), tests)

    def close(self) -> None:
        self._pool.shutdown()
