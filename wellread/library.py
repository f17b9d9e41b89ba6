"""The Python API. Each command is a thin call into it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from os import PathLike as OsPathLike
from pathlib import Path
from types import TracebackType
from typing import Self

from wellread.assistant import quoting
from wellread.decoding import clean
from wellread.errors import UsageError, WellreadError
from wellread.ingest import overview, reindex, removal, sync, texts
from wellread.ingest.workbench import Workbench
from wellread.paths import PathLike, identify, identify_root
from wellread.results import (
    Answer,
    IngestReport,
    Passage,
    Progress,
    ReindexReport,
    RemoveReport,
    SearchResult,
    Status,
)
from wellread.retrieval.encoders.cache import cache_folder
from wellread.retrieval.filters import Filter, tests_of
from wellread.retrieval.follower import Follower
from wellread.retrieval.presets import PRESETS, embedder_conflict
from wellread.retrieval.ranking import RERANKED
from wellread.retrieval.search import MODES, Ranked, Searcher
from wellread.settings import collection_name, load_settings, one_of, positive_number
from wellread.store import collections
from wellread.store.collections import Collection
from wellread.store.database import Database

LONGEST_QUERY = 100_000  # characters
NEAREST = 3  # passages shown when a question is declined
Paths = PathLike | Iterable[PathLike]


class Library:
    """The documents of one home folder.

    Any thread may call any method, and other processes may use the same home. Methods block, and never touch an
    event loop. An argument left as None comes from WELLREAD_* variables, then from wellread.toml in the home.
    """

    def __init__(
        self,
        home: PathLike | None = None,
        *,
        collection: str | None = None,
        preset: str | None = None,
        embedder: PathLike | None = None,
        reranker: PathLike | None = None,
        device: str | None = None,
        jobs: int | None = None,
        qdrant_url: str | None = None,
        model: str | None = None,
    ) -> None:
        self._settings = load_settings(
            home,
            collection=collection,
            preset=preset,
            embedder=embedder,
            reranker=reranker,
            device=device,
            jobs=jobs,
            qdrant_url=qdrant_url,
            model=model,
        )
        if self._settings.database_url:
            raise UsageError("This release keeps its record in SQLite, in the home. Unset WELLREAD_DATABASE_URL.")
        self._database = Database(self._settings.home)
        follower = Follower(self._database, self._settings)
        self._bench = Workbench(self._database, follower, self._settings)
        self._searcher = Searcher(self._database, follower, self._settings)
        self._is_closed = False

    @property
    def home(self) -> Path:
        return self._settings.home

    def ingest(
        self,
        *paths: Paths,
        collection: str | None = None,
        allow_mass_delete: bool = False,
        progress: Callable[[Progress], None] | None = None,
    ) -> IngestReport:
        """Sync files and folders into a collection. With no paths, sync those that were ingested before.

        A file that cannot be read is listed in the report, and raises nothing.
        """
        named = _identified(paths, identify_root)
        if paths and not named:
            return IngestReport()  # an empty list of paths does not mean all of them
        return sync.sync(self._bench, self._name(collection), named, allow_mass_delete, progress)

    def add_text(
        self, text: str, name: str | None = None, *, collection: str | None = None, tags: str | Sequence[str] = ()
    ) -> str:
        """Add a text that has no file, and give its path, `text:NAME`. It replaces an earlier text of that name."""
        return texts.add_text(
            self._bench, self._name(collection), text, name, [tags] if isinstance(tags, str) else tags or ()
        )

    def remove(self, *paths: Paths, collection: str | None = None, undo: bool = False) -> RemoveReport:
        """Take files, folders or added texts out of search. Later syncs leave them out, until `undo`."""
        change = removal.undo_removal if undo else removal.remove
        return change(self._bench, self._existing(collection), _identified(paths))

    def search(
        self,
        query: str,
        k: int = 10,
        *,
        mode: str = "rerank",
        collection: str | None = None,
        where: Filter | None = None,
    ) -> SearchResult:
        """The `k` best passages. `mode` is bm25, dense, hybrid or rerank."""
        k, mode = positive_number("k", k), one_of(*MODES)("mode", mode)
        _, ranked, unfinished, notices = self._find(_checked(query), k, mode, collection, where)
        notices += overview.stale_notices(each.stored.document for each in ranked)
        return SearchResult(query=query, hits=[each.hit() for each in ranked], unfinished=unfinished, notices=notices)

    def ask(self, question: str, *, collection: str | None = None, where: Filter | None = None) -> Answer:
        """Quote the sentences that answer the question, or decline."""
        text, quotes = _checked(question), []
        found, ranked, unfinished, notices = self._find(text, RERANKED, "rerank", collection, where)
        if found:
            score = partial(self._searcher.rerank, found, text)
            quotes = quoting.choose_quotes(ranked, score, PRESETS[found.preset])
        if self._settings.model:
            notices.append(f"This release answers by quoting, so the model {self._settings.model} is not used.")
        answer, citations = quoting.compose(quotes) if quotes else (quoting.DECLINED, [])
        return Answer(
            question=question,
            answer=answer,
            answered=bool(quotes),
            citations=citations,
            nearest=[] if quotes else [each.hit() for each in ranked[:NEAREST]],
            unfinished=unfinished,
            notices=notices + overview.stale_notices(quote.source.document for quote in quotes),
        )

    def show(self, path: PathLike, *, collection: str | None = None) -> list[Passage]:
        """What was read from one file, in order."""
        return overview.passages_of(self._bench, self._existing(collection), identify(path))

    def status(self, *, collection: str | None = None) -> Status:
        """Every collection, or the one that is named."""
        if collection is None:
            with self._open_database().reading() as connection:
                every = collections.every(connection)
        else:
            every = [self._existing(collection)]
        described = [overview.describe(self._bench, each) for each in every]
        return Status(home=str(self.home), model_cache=str(cache_folder()), collections=described)

    def reindex(
        self, *, collection: str | None = None, progress: Callable[[Progress], None] | None = None
    ) -> ReindexReport:
        """Rebuild the index from the record, and switch to the preset or the models that this Library was given."""
        return reindex.reindex(self._bench, self._existing(collection), progress)

    def close(self) -> None:
        self._is_closed = True
        self._searcher.close()
        self._bench.follower.close()
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def _find(
        self, text: str, k: int, mode: str, name: str | None, where: Filter | None
    ) -> tuple[Collection | None, list[Ranked], bool, list[str]]:
        tests = tests_of(where or Filter())
        collection, absence = self._look_up(name)
        if not collection:
            if self._name(name) != "default":
                raise WellreadError(absence)
            return None, [], False, [absence]
        unfinished = overview.unfinished_notice(self._bench, collection)  # asked first, so that it errs toward warning
        ranked, notices = self._searcher.search(collection, text, k, mode, tests)
        notices += filter(None, [unfinished, embedder_conflict(self._settings, collection)])
        return collection, ranked, unfinished is not None, notices

    def _look_up(self, name: str | None) -> tuple[Collection | None, str]:
        """The collection, and what to say if there is none."""
        name = self._name(name)
        with self._database.reading() as connection:
            every = {collection.name: collection for collection in collections.every(connection)}
        if not every:
            return None, f"Nothing has been ingested into {self.home}. Start with: wellread ingest FOLDER"
        return every.get(name), f"There is no collection {name}. Name one with --collection: {', '.join(every)}."

    def _existing(self, name: str | None) -> Collection:
        collection, absence = self._look_up(name)
        if not collection:
            raise WellreadError(absence)
        return collection

    def _name(self, collection: str | None) -> str:
        self._open_database()
        return self._settings.collection if collection is None else collection_name("collection", collection)

    def _open_database(self) -> Database:
        if self._is_closed:
            raise UsageError("This Library is closed. Make a new one.")
        return self._database


def _identified(paths: Iterable[Paths], identity: Callable[[PathLike], str] = identify) -> list[str]:
    flat = (path for each in paths for path in ([each] if isinstance(each, str | OsPathLike) else each))
    return list(dict.fromkeys(map(identity, flat)))


def _checked(query: str) -> str:
    if not isinstance(query, str) or not (text := clean(query).strip()):
        raise UsageError("The query is empty, or is not text. Give some words to look for.")
    if len(text) > LONGEST_QUERY:
        raise UsageError(f"The query has {len(text):,} characters. Shorten it to {LONGEST_QUERY:,} at most.")
    return text
