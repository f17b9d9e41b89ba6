"""The Python API. Each command is a thin call into it.

A method imports what it needs beyond a search, so that a question does not wait for the code that reads files.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import replace
from os import PathLike as OsPathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from wellread.errors import UsageError
from wellread.paths import PathLike, identify, identify_root
from wellread.results import (
    Answer,
    BackupReport,
    Diagnosis,
    IngestReport,
    Passage,
    Progress,
    ReindexReport,
    RemoveReport,
    SearchResult,
    Status,
    Trial,
)
from wellread.retrieval.encoders.cache import cache_folder
from wellread.retrieval.filters import Filter, predicates_of
from wellread.retrieval.retriever import MODES, checked_query, stale_notices
from wellread.services import Services
from wellread.settings import collection_name, load_settings, one_of, positive_number
from wellread.store import collections, jobs, proposals
from wellread.store.collections import Collection
from wellread.typecheck import typechecked

if TYPE_CHECKING:
    from wellread.agent.tools import AnyTool
    from wellread.llm.messages import LanguageModel

Paths = PathLike | Iterable[PathLike]


@typechecked
class Library:
    """The documents of one home folder.

    Any thread may call any method, and other processes may use the same home. Methods block, and work inside a
    running event loop. An argument left as None comes from WELLREAD_* variables, then from wellread.toml in the home.
    """

    def __init__(
        self,
        home: PathLike | Services | None = None,
        *,
        collection: str | None = None,
        preset: str | None = None,
        embedder: PathLike | None = None,
        reranker: PathLike | None = None,
        device: str | None = None,
        jobs: int | None = None,
        qdrant_url: str | None = None,
        model: "str | LanguageModel | None" = None,
    ) -> None:
        if isinstance(home, Services):
            self._services = home
            return
        is_named = not hasattr(model, "reply")
        settings = load_settings(
            home,
            collection=collection,
            preset=preset,
            embedder=embedder,
            reranker=reranker,
            device=device,
            jobs=jobs,
            qdrant_url=qdrant_url,
            model=model if is_named else None,
        )
        settings = replace(settings, has_own_model=model is not None)
        self._services = Services(settings, None if isinstance(model, str) else model)

    @property
    def services(self) -> Services:
        """What this Library has open. Wellread's own commands and server share it; it is no stable API."""
        if self._services.is_closed:
            raise UsageError("This Library is closed. Make a new one.")
        return self._services

    @property
    def home(self) -> Path:
        return self._services.settings.home

    def ingest(
        self,
        *paths: Paths,
        collection: str | None = None,
        allow_mass_delete: bool = False,
        allow_secrets: bool = False,
        local_only: bool | None = None,
        progress: Callable[[Progress], None] | None = None,
        dry_run: bool = False,
    ) -> IngestReport:
        """Sync files and folders into a collection. With no paths, sync those that were ingested before.

        A file that cannot be read is listed in the report, and raises nothing. `local_only` is as for `mark`.
        `dry_run` tells what would change, and parses and writes nothing. `allow_secrets` reads the files of secrets
        that are at these paths now, and later syncs go on reading those.
        """
        from wellread.ingest import sync

        named = _roots(paths, allow_secrets)
        if paths and not named:
            return IngestReport()  # an empty list of paths does not mean all of them
        ingester, name = self.services.ingester, self._name(collection)
        if dry_run:
            return sync.dry_run(ingester, name, named, allow_mass_delete, allow_secrets)
        report = sync.sync(ingester, name, named, allow_mass_delete, local_only, progress, allow_secrets)
        report.changes.clear()
        return report

    def watch(
        self,
        *paths: Paths,
        collection: str | None = None,
        allow_mass_delete: bool = False,
        allow_secrets: bool = False,
        local_only: bool | None = None,
        progress: Callable[[Progress], None] | None = None,
        stop: threading.Event | None = None,
    ) -> Generator[IngestReport, None, None]:
        """Ingest, and then follow the files until `stop` is set. Gives the first report, and each that has news.

        `allow_mass_delete`, `allow_secrets` and `progress` are for the first sync alone. A later one that fails is a
        report's problem.
        """
        from wellread.ingest.watching import Watch

        named = _roots(paths, allow_secrets)
        if paths and not named:
            raise UsageError("The list of paths is empty. Name a folder, or pass none to watch all that were ingested.")
        watch = Watch(self.services.ingester, self._name(collection), named, stop or threading.Event())
        return watch.reports(allow_mass_delete, local_only, progress, allow_secrets)

    def add_text(
        self,
        text: str,
        name: str | None = None,
        *,
        collection: str | None = None,
        tags: str | Sequence[str] | None = (),
        allow_secrets: bool = False,
    ) -> str:
        """Add a text that has no file, and give its path, `text:NAME`. It replaces an earlier text of that name."""
        from wellread.ingest import texts

        listed = [tags] if isinstance(tags, str) else tags or ()
        return texts.add_text(self.services.ingester, self._name(collection), text, name, listed, allow_secrets)

    def mark(
        self, *, local_only: bool | None = None, trusted: bool | None = None, collection: str | None = None
    ) -> None:
        """Keep a collection's text from remote models, or say that no attacker can write it. False lifts either.

        A new collection is made, empty.
        """
        if local_only is None and trusted is None:
            raise UsageError("No mark is given. Say whether it is local-only, or whether it is trusted.")
        marked = self.services.ingester.open_for_writing(self._name(collection), local_only)
        if trusted is not None:
            with self.services.database.writing() as connection:
                collections.trust(connection, marked, trusted=bool(trusted))

    def remove(
        self, *paths: Paths, collection: str | None = None, undo: bool = False, purge: bool = False
    ) -> RemoveReport:
        """Take files, folders or added texts out of search. Later syncs leave them out, until `undo`.

        `purge` also erases their words from run logs, memory, caches and every byte of the home.
        """
        from wellread.ingest import removal, uploading

        if purge and undo:
            raise UsageError("A removal cannot be both undone and purged. Leave one out.")
        if purge:
            from wellread.admin import cleanup

            return cleanup.purge(
                self.services.ingester, self.services.memory_store, self._existing(collection), _identified(paths)
            )
        change = uploading.undo_removal if undo else removal.remove
        return change(self.services.ingester, self._existing(collection), _identified(paths))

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
        found = self.services.retriever.find(query, k, mode, self._name(collection), where or Filter())
        notices = found.notices + stale_notices(each.stored.document for each in found.ranked)
        hits = [each.hit() for each in found.ranked]
        return SearchResult(query=query, hits=hits, unfinished=found.unfinished, notices=notices)

    def ask(
        self,
        question: str,
        *,
        collection: str | None = None,
        where: Filter | None = None,
        user: str = "default",
        thread: str | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Answer:
        """Answer with citations, or decline. With no model, the answer is a quotation.

        Questions of one user and thread form a conversation. `on_text` receives the answer as its sentences pass.
        """
        checked_query(question)
        assistant = self.services.assistant
        context = assistant.context_for(self._name(collection), where)
        return assistant.ask(question, on_text, user=user, thread=thread, context=context)

    def as_tool(
        self,
        *,
        collection: str | None = None,
        where: Filter | None = None,
        k: int = 5,
        name: str = "search_documents",
        description: str | None = None,
    ) -> "AnyTool":
        """Search, as a tool for any `Agent`."""
        from wellread.assistant.searching import search_tool

        predicates_of(where := where or Filter())
        return search_tool(
            self.services.retriever, self._name(collection), where, positive_number("k", k), name, description
        )

    def try_rule(self, id: str, *, questions: Sequence[str] = (), most: int = 3) -> list[Trial]:
        """Answer questions with and without a rule, and store nothing. Default: its proposer's recent ones."""
        from wellread.assistant.trials import try_rule

        asked = [checked_query(each) for each in ([questions] if isinstance(questions, str) else questions)]
        services, most = self.services, positive_number("most", most)
        return try_rule(services.retriever, services.memory_store, services.model, id, asked, most)

    def show(self, path: PathLike, *, collection: str | None = None) -> list[Passage]:
        """What was read from one file, in order."""
        from wellread.ingest import status

        return status.passages_of(self.services.ingester, self._existing(collection), identify(path))

    def status(self, *, collection: str | None = None) -> Status:
        """Every collection, or the one that is named."""
        from wellread.ingest import status

        if collection is None:
            with self.services.database.reading() as connection:
                every = collections.every(connection)
        else:
            every = [self._existing(collection)]
        described = [status.describe(self.services.ingester, each) for each in every]
        with self.services.database.reading() as connection:
            reviews = len(proposals.for_reviewers(connection, waiting=True))
            extractions = jobs.waiting(connection, None)
        return Status(
            home=str(self.home),
            model_cache=str(cache_folder()),
            collections=described,
            waiting_reviews=reviews,
            waiting_extractions=extractions,
        )

    def reindex(
        self, *, collection: str | None = None, progress: Callable[[Progress], None] | None = None
    ) -> ReindexReport:
        """Rebuild the index from the record, and switch to the preset or the models that this Library was given."""
        from wellread.ingest import reindex

        return reindex.reindex(self.services.ingester, self._existing(collection), progress)

    def backup(self, file: PathLike, *, replace: bool = False) -> BackupReport:
        """Write the home as it is at one moment to a file, or to a dated file in a folder. Others may go on working."""
        from wellread.admin.backup import back_up

        return back_up(self.services.database, file, replace)

    def restore(self, file: PathLike, *, replace: bool = False) -> BackupReport:
        """Make the home what a backup holds. One that is not empty needs `replace`."""
        from wellread.admin.backup import restore

        return restore(self.services.settings, file, replace)

    def doctor(self, *, dry_run: bool = False) -> Diagnosis:
        """Check the record, the indexes, the models, OCR and the provider, and repair what is derived."""
        from wellread.admin.doctor import diagnose

        return diagnose(self.services.settings, self.services.model, repairs=not dry_run)

    def close(self) -> None:
        """Waits briefly for the model to read this process's messages for memory. The rest stays queued."""
        self._services.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _existing(self, name: str | None) -> Collection:
        return self.services.retriever.existing(self._name(name))

    def _name(self, collection: str | None) -> str:
        return self.services.settings.collection if collection is None else collection_name("collection", collection)


def _roots(paths: Sequence[Paths], allow_secrets: bool) -> list[str]:
    if allow_secrets and not paths:
        raise UsageError("Name the files whose secrets may be read: wellread ingest --allow-secrets FILE")
    return _identified(paths, identify_root)


def _identified(paths: Iterable[Paths], identity: Callable[[PathLike], str] = identify) -> list[str]:
    flat = [path for each in paths for path in ([each] if isinstance(each, str | OsPathLike) else each)]
    if wrong := [path for path in flat if not isinstance(path, str | OsPathLike)]:  # a generator was not checked
        raise UsageError(f"A path is of type {type(wrong[0]).__name__}. Give str or PathLike.")
    return list(dict.fromkeys(map(identity, flat)))
