"""`Retriever`: gather candidates from the index, read them back from the record, and rank them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Protocol

from wellread.decoding import clean
from wellread.errors import UsageError, WellreadError
from wellread.paths import is_hidden
from wellread.results import Hit
from wellread.retrieval import analyzer, ranking
from wellread.retrieval.analyzer import Query
from wellread.retrieval.context import in_context, page_term, share_of_heading, trail, with_context
from wellread.retrieval.encoders import Embedder, Reranker
from wellread.retrieval.filters import Filter, Predicate, fields_for, passing, predicates_of
from wellread.retrieval.index_sync import DOCUMENTS_PER_STEP, MOST_OPEN, DocumentIndexSync
from wellread.retrieval.indexes import Index, Scores, Vector
from wellread.retrieval.narrowing import dates_of_question, narrow
from wellread.retrieval.narrowing.document_names import DocumentNames
from wellread.retrieval.narrowing.narrower import MOST_MENTIONS, CollectionEvidence, Narrowing
from wellread.retrieval.page_furniture import furniture_among
from wellread.retrieval.presets import embedder_conflict, embedder_of, on_this_machine, preset_of
from wellread.retrieval.ranking import CANDIDATES, HITS_WITH_NOTES, Signals
from wellread.retrieval.versions import Related, gather_versions, note_newer, relation_fields
from wellread.settings import Settings
from wellread.store import chunks, collections, documents, feed, relative_paths
from wellread.store.chunks import StoredChunk, matrix_of
from wellread.store.collections import Collection
from wellread.store.database import Database, slices
from wellread.store.documents import DocumentRow
from wellread.telemetry import observed

MODES = ("bm25", "dense", "hybrid", "rerank")
ATTEMPTS = 3
EMBEDDED_AT_SEARCH = 6
FURNITURE_SHARE = 0.3  # of its score that a contents page or a footer keeps
MOST_SEARCHED_AGAIN = 5_000  # documents; words that name more do not narrow much
MOST_COMPARED = 5_000  # changed documents; after more, all names are read again
LONGEST_QUERY = 100_000  # characters
Embed = Callable[[], Vector]


class Retriever:
    """Searches a home's collections. `find` is the whole search; `explain` and tuning call its stages one by one."""

    def __init__(
        self, database: Database, index_sync: DocumentIndexSync, settings: Settings, screen: DocumentScreen
    ) -> None:
        self.database, self.settings = database, settings
        self._index_sync, self._screen = index_sync, screen
        self._names: dict[tuple[str, str | None], tuple[Collection, DocumentNames]] = {}
        self._shared: dict[str, tuple[object, dict[int, str], set[int]]] = {}

    def find(self, query: str, k: int, mode: str, name: str, where: Filter, *, local_only: bool = False) -> Retrieval:
        """The `k` best passages of collection `name`. With `local_only`, the query may go to no remote embedder."""
        query = checked_query(query)
        tests = predicates_of(where)
        collection, absence = self.to_search(name)
        if not collection:
            return Retrieval(query, None, [], False, [absence])
        unfinished = unfinished_notice(self.database, collection)  # before the search: an ingest may end meanwhile
        with observed("retrieval", name) as seen:
            found = self.gather(
                collection, query, max(k, CANDIDATES), mode, tests, local_only=local_only, attached=where.attached
            )
            _, ranked = self.rank(found, mode)
            hits, withheld = self._best_without_secrets(ranked, k)
            seen.note({"gen_ai.data_source.id": name, "gen_ai.request.top_k": k, "wellread.hits": len(hits)})
        notices = [
            *found.notices,
            *(f"No document mentions {each}." for each in found.narrowing.missing),
            *self._screen.notices(collection, withheld),
            *filter(None, [unfinished, embedder_conflict(self.settings, found.collection)]),
        ]
        named = found.narrowing
        left_out = (found.stored[id_] for id_, share in found.shares.items() if not share)
        rivals = [each for each in left_out if not self._screen.withholds(each.document)]
        return Retrieval(
            named.wording, found.collection, hits, bool(unfinished), notices, named.missing, named.words, rivals
        )

    def gather(
        self,
        collection: Collection,
        text: str,
        limit: int,
        mode: str,
        tests: list[Predicate],
        *,
        local_only: bool = False,
        attached: str | None = None,
    ) -> Candidates:
        """The best `limit` chunks by BM25, and as many by vector. After a reindex, it asks the new index."""
        days = (each.spelled() for each in dates_of_question(text)[:2] if each.month)
        query, unnarrowed = analyzer.parse_query(text), Narrowing(text, text)
        query = replace(query, terms=[*dict.fromkeys([*query.terms, *analyzer.terms(" ".join(days))])])
        within, attached = self._passing(collection, tests, attached)
        if tests and not within:
            return Candidates(collection, query, None, within, unnarrowed, notices=["No document passes the filters."])
        embedded: dict[str, tuple[Vector, list[str]]] = {}

        def embed() -> Vector:
            if collection.embedder not in embedded:
                embedded[collection.embedder] = self._embed(collection, text, local_only)
            vector, notices = embedded[collection.embedder]
            found.notices += notices
            return vector

        for _ in range(ATTEMPTS):  # an ingest can replace a file between the index's answer and the read-back
            lag = self._index_sync.try_to_catch_up(collection)
            found = Candidates(collection, query, None, within, unnarrowed)
            index = self._index_sync.index(collection)
            self._fill(found, index, limit, mode, local_only, None if mode == "bm25" else embed)
            self._narrow(found, index, limit, mode, local_only, attached)
            with self.database.reading() as connection:
                latest = collections.current(connection, collection)
            if latest.generation != collection.generation:  # the old index's ids may now stand for other chunks
                found, lag = Candidates(latest, query, None, within, unnarrowed, whole=False), None
            elif any(is_hidden(each.document.path, attached) for each in found.stored.values()):  # attached just now
                within, attached = self._passing(latest, tests, attached)
                found, lag = Candidates(latest, query, None, within, unnarrowed, whole=False), None
            if found.whole or lag:
                break
            collection = latest
        if lag or not found.whole:
            found.notices.append(lag or "The collection changed during this search, so results may be incomplete.")
        return found

    def rank(self, found: Candidates, mode: str, k: int | None = None) -> tuple[dict[str, Scores], list[Ranked]]:
        """Fuse the scores, set back copies and older versions, and rerank. Gives each stage's scores, and the hits."""
        weights = ranking.for_query(preset_of(found.collection).weights, found.narrowing.wording)
        signals = found.signals()
        if not signals:
            inner = found.within_named.lexical if found.within_named else {}
            cosines, fused = Scores(), ranking.with_shares(inner | found.lexical, found.shares)
        else:
            cosines = ranking.cosines_of(signals)
            if mode == "dense":
                fused = ranking.with_shares(cosines, found.shares)
            else:
                fused = found.fused or ranking.hybrid(signals, weights)
        scores, related = gather_versions(fused, found.stored, found.query.terms)
        logits = Scores()
        if mode == "rerank" and signals:
            weight, threshold = weights.rerank_weight, preset_of(found.collection).answer_threshold
            logits = ranking.read_until_settled(
                scores, weight, threshold, lambda ids: self.logits(found, ids), self.settings.jobs
            )
            scores = ranking.with_neighbours(ranking.blend(scores, logits, weight), found.neighbours)
        stages = {"hybrid": fused, "rerank": {id_: score for id_, score in scores.items() if id_ in logits}}
        lowest = min(scores.values(), default=0)
        set_back = {id_: min(score, lowest) for id_, score in fused.items() if id_ not in scores}
        left_out = [id_ for id_, share in found.shares.items() if not share]
        stored = found.stored | note_newer(islice(scores, HITS_WITH_NOTES), found.stored, left_out) | related
        best = islice((scores | set_back).items(), k)
        return stages, [Ranked(stored[id_], score, logits.get(id_), cosines.get(id_, 0)) for id_, score in best]

    def _best_without_secrets(self, ranked: list[Ranked], k: int) -> tuple[list[Ranked], list[DocumentRow]]:
        """The best passages, and the stored files of secrets that would have been among them."""
        hits, withheld = list[Ranked](), list[DocumentRow]()
        for each in ranked:
            if len(hits) == k:
                break
            if self._screen.withholds(each.stored.document):
                withheld.append(each.stored.document)
            else:
                hits.append(each)
        return hits, withheld

    def _passing(
        self, collection: Collection, tests: list[Predicate], attached: str | None
    ) -> tuple[set[int] | None, str | None]:
        """The documents to search, or None for all. With them comes `attached`, unless that folder is empty."""
        with self.database.reading() as connection:
            state, kept = collections.current(connection, collection), self._shared.get(collection.key)
            if not kept or kept[0] != state:
                private = documents.attachments(connection, collection)
                kept = state, private, documents.paths(connection, collection).keys() - private if private else set()
                self._shared = dict([*self._shared.items()][-MOST_OPEN:]) | {collection.key: kept}
            _, private, shared = kept
            own = {id_ for id_, path in private.items() if not is_hidden(path, attached)}
            within = shared | own if len(own) < len(private) else None
            if tests:
                every = documents.columns(connection, collection, attached, fields_for(tests))
                within = passing(every, collections.roots_of(connection, collection), tests)
        return within, attached if own else None

    def _embed(self, collection: Collection, text: str, local_only: bool) -> tuple[Vector, list[str]]:
        embedder = embedder_of(collection, self.settings, self.database, local_only=local_only)
        notice = f"The query is long: only its first {embedder.capacity} tokens count for meaning."
        return embedder.embed_query(text), [notice] if embedder.count(text) > embedder.capacity else []

    def _fill(
        self, found: Candidates, index: Index, limit: int, mode: str, local_only: bool, embed: Embed | None
    ) -> None:
        """The best by words get a vector now if they have none, so that they rank and answer as the others do."""
        found.fill(index, self.database, limit, embed, by_words=mode != "dense")
        best = (found.stored[id_] for id_ in islice(found.lexical, EMBEDDED_AT_SEARCH))
        if found.vector is not None and (bare := [each for each in best if not len(each.vector)]):
            embedder = embedder_of(found.collection, self.settings, self.database, local_only=local_only)
            texts = [with_context(trail(each.document.title, each.chunk.heading), each.chunk.text) for each in bare]
            for each, vector in zip(bare, embedder.embed_passages(texts), strict=True):
                found.stored[each.id] = replace(each, vector=vector)

    def _narrow(
        self, found: Candidates, index: Index, limit: int, mode: str, local_only: bool, attached: str | None
    ) -> None:
        """Search again within the files that the query names, and set back or leave out the other candidates."""
        question = found.narrowing.wording
        narrowed = narrow(question, self._evidence(found, index, local_only, attached))
        within = narrowed.documents if len(narrowed.documents or ()) <= MOST_SEARCHED_AGAIN else None
        if (within or narrowed.page) and not found.query.phrases:
            inner = Candidates(found.collection, found.query, found.vector, within or found.within, narrowed)
            if mode in ("hybrid", "rerank") and narrowed.rest != question:
                inner.query = analyzer.parse_query(narrowed.rest)
                inner.vector, _ = self._embed(found.collection, narrowed.rest, local_only)
            self._fill(inner, index, limit, mode, local_only, None)
            found.within_named = inner if inner.stored else None
            found.stored |= inner.stored
            found.whole = found.whole and inner.whole
        shares = {id_: narrowed.share(each) for id_, each in found.stored.items()}
        if shares and not any(shares.values()):
            narrowed = Narrowing(question, question, missing=narrowed.missing or [" ".join(narrowed.words)])
            shares, found.within_named = dict.fromkeys(shares, 1), None
        shares |= {id_: shares[id_] * FURNITURE_SHARE for id_ in furniture_among(found.stored.values())}
        found.narrowing, found.shares = narrowed, {id_: share for id_, share in shares.items() if share != 1}
        if found.shares or found.within_named or len(found.stored) != len(found.fused):
            found.fused = Scores()

    def _evidence(self, found: Candidates, index: Index, local_only: bool, attached: str | None) -> CollectionEvidence:
        def with_terms(terms: Sequence[str]) -> list[StoredChunk]:
            ids = index.matching(terms, MOST_MENTIONS, found.within, terms)
            with self.database.reading() as connection:
                return list(chunks.with_ids(connection, ids).values())

        def is_rare(word: str) -> bool:
            """The embedder has a token for each common word."""
            if found.vector is None:
                return False
            embedder = embedder_of(found.collection, self.settings, self.database, local_only=local_only)
            return embedder.count(word) > (1 if found.collection.preset == "english" else 2)

        if signals := found.signals():
            found.fused = ranking.hybrid(signals, preset_of(found.collection).weights)
        return CollectionEvidence(
            self._names_of(found.collection, attached),
            found.within,
            [found.stored[id_] for id_ in found.fused or found.lexical],
            with_terms,
            lambda terms: bool(index.matching(terms, 1, found.within)),
            is_rare,
        )

    def _names_of(self, collection: Collection, attached: str | None) -> DocumentNames:
        """They are kept until a name changes. Most changes, such as new vectors, leave all names as they are."""
        seen, names = self._names.get(key := (collection.key, attached), (collection, None))
        with self.database.reading() as connection:
            paths = relative_paths.of_collection(connection, collection.id)
            latest = collections.current(connection, collection)
            has_changed = latest.last_change != seen.last_change
            changed = [*feed.after(connection, latest, seen.last_change, MOST_COMPARED).values()] if has_changed else []
            labels = documents.labels(connection, latest, attached, changed) if changed else None
            if (
                not names
                or (names.paths, seen.generation) != (paths, latest.generation)
                or len(changed) == MOST_COMPARED
                or (labels and any(labels.of(id_) != names.labels.of(id_) for id_ in changed))
            ):
                names = DocumentNames(documents.labels(connection, latest, attached), paths)
        self._names = dict([*self._names.items()][-MOST_OPEN:]) | {key: (latest, names)}
        return names

    def first_stages(self, found: Candidates, depth: int) -> dict[str, Scores]:
        """The order by words and by meaning, also beyond the candidates."""
        index = self._index_sync.index(found.collection)
        nearest = {} if found.vector is None else index.nearest(found.vector, depth, found.within)
        if signals := found.signals():  # the index's cosines are rounded, and a search orders by the record's
            exact = ranking.cosines_of(signals)
            nearest = ranking.best_first({id_: exact.get(id_, rounded) for id_, rounded in nearest.items()})
        return {"bm25": index.matching(found.query.terms + found.query.repeats, depth, found.within), "dense": nearest}

    def logits(self, found: Candidates, ids: Sequence[int]) -> Scores:
        texts = [in_context(found.stored[id_], found.stored[id_].chunk.text) for id_ in ids]
        return dict(zip(ids, self.rerank(found.collection, found.narrowing.wording, texts), strict=True))

    def rerank(self, collection: Collection, query: str, texts: list[str]) -> list[float]:
        reranker = Reranker(self.settings.reranker or collection.reranker, self.settings.device)
        return reranker.score(query, texts, self.settings.jobs)

    def look_up(self, name: str) -> tuple[Collection | None, str]:
        """The collection, and what to say if there is none."""
        with self.database.reading() as connection:
            every = {collection.name: collection for collection in collections.every(connection)}
        if not every:
            home = self.database.home
            return None, f"Nothing has been ingested into {home}. Start with: wellread ingest FOLDER"
        return every.get(name), f"There is no collection {name}. Name one with --collection: {', '.join(every)}."

    def existing(self, name: str) -> Collection:
        collection, absence = self.look_up(name)
        if not collection:
            raise WellreadError(absence)
        return collection

    def to_search(self, name: str) -> tuple[Collection | None, str]:
        """Only the default collection may be absent: any other name is taken for a mistake."""
        collection, absence = self.look_up(name)
        if not collection and name != "default":
            raise WellreadError(absence)
        return collection, absence

    def documents(self, collection: Collection, where: Filter) -> list[DocumentRow]:
        with self.database.reading() as connection:
            every = documents.every(connection, collection, where.attached)
        return self.shown(collection, where, every)

    def shown(self, collection: Collection, where: Filter, some: Iterable[DocumentRow]) -> list[DocumentRow]:
        """Those that have text, pass the filter, hold no secrets and are not attached to another conversation."""
        readable, ids = [each for each in some if each.digest and not is_hidden(each.path, where.attached)], None
        if tests := predicates_of(where):
            columns = {name: [getattr(each, name) for each in readable] for name in fields_for(tests)}
            with self.database.reading() as connection:
                ids = passing(columns, collections.roots_of(connection, collection), tests)
        return [each for each in readable if (ids is None or each.id in ids) and not self._screen.withholds(each)]

    def having(self, collection: Collection, choices: Sequence[Sequence[str]]) -> Iterator[StoredChunk]:
        """Every chunk with a term of each choice, and all that the index still lacks. The caller screens them."""
        while True:
            self._index_sync.try_to_catch_up(collection)
            index = self._index_sync.index(collection)
            cursor, found = index.cursor(), index.having(choices)
            with self.database.reading() as connection:
                latest = collections.current(connection, collection)
                if latest.generation == collection.generation:
                    changed = set(feed.after(connection, latest, cursor, latest.last_change).values())
                    for some in slices(sorted(id_ for id_, owner in found.items() if owner not in changed)):
                        yield from chunks.with_ids(connection, some).values()
                    for some in slices(list(changed), DOCUMENTS_PER_STEP):
                        yield from chunks.of_documents(connection, some, latest.embedder)
                    return
            collection = latest

    def whole(self, collection: Collection, document_id: int) -> Sequence[StoredChunk]:
        """All chunks of one document, in order."""
        with self.database.reading() as connection:
            stored = chunks.of_documents(connection, [document_id], collection.embedder)
        return [] if stored and self._screen.withholds(stored[0].document) else stored

    def embedder(self, name: str) -> Embedder | None:
        collection, _ = self.look_up(name)
        if not collection:
            return None
        return Embedder(on_this_machine(collections.models_of(collection)).embedder, self.settings)


@dataclass(frozen=True)
class Retrieval:
    """The result of a search, with the stored chunks that the assistant needs."""

    query: str  # the wording that is best to score sentences with
    collection: Collection | None
    ranked: list[Ranked]
    unfinished: bool
    notices: list[str]
    missing: list[str] = field(default_factory=list)  # what the query names and no document has, as it was typed
    narrowed: list[str] = field(default_factory=list)  # the words that chose the documents; a passage may lack them
    rivals: list[StoredChunk] = field(default_factory=list)  # the passages that those words left out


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


class DocumentScreen(Protocol):
    """Tells which stored documents no search may return, such as files of passwords."""

    def withholds(self, document: DocumentRow) -> bool: ...

    def notices(self, collection: Collection, met: Iterable[DocumentRow]) -> list[str]: ...


@dataclass
class Candidates:
    """The chunks that an index offered for a query, as the record has them."""

    collection: Collection
    query: Query
    vector: Vector | None  # None in a search by words alone
    within: set[int] | None  # the documents that pass the filters
    narrowing: Narrowing
    lexical: Scores = field(default_factory=dict)
    stored: dict[int, StoredChunk] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    whole: bool = True  # false if the index named a chunk that the record no longer has
    within_named: Candidates | None = None  # all of which are among `stored` too
    shares: dict[int, float] = field(default_factory=dict)  # of their scores that some keep; with 0, one is left out
    fused: Scores = field(default_factory=dict)  # from before the narrowing, if that has changed nothing

    def signals(self) -> Signals | None:
        if self.vector is None or not self.stored:
            return None
        vectors = matrix_of(self.stored.values(), len(self.vector))
        owners = [each.document.id for each in self.stored.values()]
        inner = self.within_named.signals_with_sections() if self.within_named else None
        return Signals(self.lexical, self.vector, list(self.stored), vectors, owners, inner, self.shares)

    def signals_with_sections(self) -> Signals | None:
        if not (signals := self.signals()):
            return None
        sections = {id_: (each.document.id, each.chunk.page, *each.chunk.heading) for id_, each in self.stored.items()}
        asked = set(self.query.terms)
        headings = {id_: share_of_heading(each, asked) for id_, each in self.stored.items()}
        return replace(signals, sections=sections, headings=headings)

    def neighbours(self, id_: int) -> list[int]:
        """The candidates right before and after one, in its section. A document's chunks are numbered in order."""
        places = {
            each: (stored.document.id, stored.chunk.heading, stored.chunk.page, stored.chunk.sheet)
            for each in (id_ - 1, id_, id_ + 1)
            if (stored := self.stored.get(each))
        }
        return [each for each, place in places.items() if each != id_ and place == places[id_]]

    def fill(self, index: Index, database: Database, limit: int, embed: Embed | None, *, by_words: bool) -> None:
        """Ask the index, and read its chunks from the record. A quoted phrase that no chunk holds is ignored.

        `embed` gives the query's vector, and runs beside the search by words.
        """
        if self.query.phrases:
            self.vector, embed = embed() if embed else self.vector, None
            self._fill_with_phrases(index, database, limit)
        if not self.stored:
            page = [page_term(self.narrowing.page)] if self.narrowing.page else []
            terms = self.query.terms + self.query.repeats + page
            with ThreadPoolExecutor(1, "wellread-search") as pool:  # an index's work needs no GIL
                matching = pool.submit(index.matching, terms if by_words or page else [], limit, self.within, page)
                self.vector = embed() if embed else self.vector
                nearest = index.nearest(self.vector, limit, self.within) if self.vector is not None else {}
            ids = (lexical := matching.result()) | nearest
            with database.reading() as connection:
                self.stored = chunks.with_ids(connection, ids)
            self.lexical = {id_: score for id_, score in lexical.items() if id_ in self.stored}
            self.whole = len(self.stored) == len(ids)

    def _fill_with_phrases(self, index: Index, database: Database, limit: int) -> None:
        """The index finds chunks with all the words; only the text can show that they stand together."""
        query, checked, depth = self.query, 0, limit
        while True:
            scores = index.matching(
                [*dict.fromkeys(query.terms + query.required), *query.repeats], depth, self.within, query.required
            )
            with database.reading() as connection:
                unchecked = chunks.with_ids(connection, list(scores)[checked:])
            for id_, stored in unchecked.items():
                words = analyzer.surface(in_context(stored, stored.chunk.text))
                if all(phrase in words for phrase in query.phrases):
                    self.stored[id_] = stored
            if len(self.stored) >= limit or len(scores) < depth:
                break
            checked, depth = depth, depth * 4
        self.lexical = {id_: score for id_, score in scores.items() if id_ in self.stored}
        if not self.stored:
            self.notices.append("No passage holds the quoted words exactly, so the quotation marks were ignored.")


def passage_fields(stored: StoredChunk) -> dict[str, Any]:
    place = {name: getattr(stored.chunk, name) for name in ("text", "heading", "page", "sheet", "lines")}
    return {"path": stored.document.path, **place}


def unfinished_notice(database: Database, collection: Collection) -> str | None:
    with database.reading() as connection:
        roots, queued = (
            collections.unfinished_roots(connection, collection),
            chunks.count_queued(connection, collection),
        )
    if not roots and not queued:
        return None
    with collections.ingest_lock(database, collection.name).attempted(0) as is_idle:
        state = "it was interrupted; run `wellread ingest` to go on" if is_idle else "it is still running"
    if not roots:
        return f"All files are read, but {_until_embedded(queued)}. The ingest is unfinished: {state}."
    others = f" and {len(roots) - 1} more paths" if len(roots) > 1 else ""
    return f"The ingest of {roots[0]}{others} is unfinished, so results may be incomplete: {state}."


def _until_embedded(count: int) -> str:
    passages = "1 passage waits" if count == 1 else f"{count:,} passages wait"
    return f"{passages} to be embedded, and until then only the same words find {'it' if count == 1 else 'them'}"


def stale_notices(cited: Iterable[DocumentRow]) -> list[str]:
    stale = dict.fromkeys(document.path for document in cited if document.problem)
    return [f"{path} can no longer be read, so its passages are from its last good version." for path in stale]


def checked_query(query: str) -> str:
    if not isinstance(query, str) or not (text := clean(query).strip()):
        raise UsageError("The query is empty, or is not text. Give some words to look for.")
    if len(text) > LONGEST_QUERY:
        raise UsageError(f"The query has {len(text):,} characters. Shorten it to {LONGEST_QUERY:,} at most.")
    return text
