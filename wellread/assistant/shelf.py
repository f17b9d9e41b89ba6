"""The documents, as the assistant and `Library.search` reach them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from wellread.assistant import quoting
from wellread.decoding import clean
from wellread.errors import UsageError, WellreadError
from wellread.ingest import overview
from wellread.ingest.workbench import Workbench
from wellread.observing import observed
from wellread.retrieval.candidates import Candidates
from wellread.retrieval.encoders import Embedder, Entailer
from wellread.retrieval.filters import Filter, passing, tests_of
from wellread.retrieval.presets import PRESETS, embedder_conflict, on_this_machine, preset_of
from wellread.retrieval.ranking import CANDIDATES
from wellread.retrieval.search import Ranked, Searcher
from wellread.store import chunks, collections, documents
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow

LONGEST_QUERY = 100_000  # characters


@dataclass(frozen=True)
class Found:
    query: str
    collection: Collection | None
    ranked: list[Ranked]
    unfinished: bool
    notices: list[str]


@dataclass(frozen=True)
class Shelf:
    bench: Workbench
    searcher: Searcher

    def look_up(self, name: str) -> tuple[Collection | None, str]:
        """The collection, and what to say if there is none."""
        with self.bench.database.reading() as connection:
            every = {collection.name: collection for collection in collections.every(connection)}
        if not every:
            home = self.bench.database.home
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

    def find(self, query: str, k: int, mode: str, name: str, where: Filter, *, local_only: bool = False) -> Found:
        """`local_only` says that the query itself may hold such text."""
        query, tests = checked_query(query), tests_of(where)
        collection, absence = self.to_search(name)
        if not collection:
            return Found(query, None, [], False, [absence])
        unfinished = overview.unfinished_notice(self.bench, collection)  # asked first, so that it errs toward warning
        with observed("retrieval", name) as seen:
            found = self.searcher.gather(collection, query, max(k, CANDIDATES), mode, tests, local_only=local_only)
            ranked, withheld = self._without_secrets(found, query, mode, k)
            seen.note({"gen_ai.data_source.id": name, "gen_ai.request.top_k": k, "wellread.hits": len(ranked)})
        notices = [
            *found.notices,
            *overview.secret_notices(self.bench, collection, withheld),
            *filter(None, [unfinished, embedder_conflict(self.bench.settings, found.collection)]),
        ]
        return Found(query, found.collection, ranked, unfinished is not None, notices)

    def _without_secrets(
        self, found: Candidates, query: str, mode: str, k: int
    ) -> tuple[list[Ranked], list[DocumentRow]]:
        """The best passages, and the stored files of secrets that would have been among them."""
        ranked, withheld = list[Ranked](), list[DocumentRow]()
        for each in self.searcher.rank(found, query, mode, None)[1]:
            if len(ranked) == k:
                break
            if self.bench.screen.withholds(each.stored.document):
                withheld.append(each.stored.document)
            else:
                ranked.append(each)
        return ranked, withheld

    def quotes(self, found: Found) -> list[quoting.Quote]:
        if not found.collection:
            return []
        score = partial(self.searcher.rerank, found.collection, found.query)
        return quoting.choose_quotes(found.ranked, score, preset_of(found.collection))

    def documents(self, collection: Collection, where: Filter) -> list[DocumentRow]:
        with self.bench.database.reading() as connection:
            every = [each for each in documents.every(connection, collection) if each.digest]
            tests = tests_of(where)
            ids = passing(every, collections.roots_of(connection, collection), tests) if tests else None
        return [each for each in every if (ids is None or each.id in ids) and not self.bench.screen.withholds(each)]

    def whole(self, collection: Collection, document_id: int) -> Sequence[StoredChunk]:
        with self.bench.database.reading() as connection:
            stored = chunks.of_documents(connection, [document_id], collection.embedder)
        return [] if stored and self.bench.screen.withholds(stored[0].document) else stored

    def embedder(self, name: str) -> Embedder | None:
        collection, _ = self.look_up(name)
        return (
            Embedder(on_this_machine(collections.models_of(collection)).embedder, self.bench.settings)
            if collection
            else None
        )

    def entailer(self, name: str) -> Entailer | None:
        collection, _ = self.look_up(name)
        model = PRESETS[collection.preset].entailer if collection else None
        return Entailer(model, self.bench.settings.device) if model else None


def checked_query(query: str) -> str:
    if not isinstance(query, str) or not (text := clean(query).strip()):
        raise UsageError("The query is empty, or is not text. Give some words to look for.")
    if len(text) > LONGEST_QUERY:
        raise UsageError(f"The query has {len(text):,} characters. Shorten it to {LONGEST_QUERY:,} at most.")
    return text
