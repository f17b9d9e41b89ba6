"""The collections and documents that one caller may reach. All text comes from the record, and none from a path."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from wellread.decoding import clean
from wellread.errors import NotFoundError, UsageError
from wellread.ingest import status, uploading
from wellread.ingest.screening import remark_on
from wellread.ingest.status import problems_and_warnings
from wellread.paths import ATTACHED, attachments_of, identify_root, is_hidden, uploads_of
from wellread.results import CollectionStatus, Passage, RemoveReport, SearchResult
from wellread.retrieval.filters import Filter
from wellread.retrieval.retriever import passage_fields
from wellread.server.access import Caller
from wellread.server.ingests import IngestJob
from wellread.server.state import AppState
from wellread.settings import collection_name
from wellread.store import chunks, collections, documents
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow


@dataclass(frozen=True, kw_only=True)
class DocumentInfo:
    """A problem is something not read; a warning, something read with a doubt."""

    id: int
    collection: str
    path: str
    title: str | None
    chunks: int
    problems: list[str]
    warnings: list[str]
    removable: bool  # by this caller


class UserDocuments:
    def __init__(self, app_state: AppState, caller: Caller) -> None:
        self._app_state, self._shared, self._caller = app_state, app_state.services, caller
        self._uploads = uploads_of(caller.user)

    def names(self) -> list[str]:
        return [each.name for each in self._readable()]

    @cached_property
    def barred(self) -> frozenset[str]:
        """The collections that are not the caller's, as runs and memories name their sources."""
        with self._shared.database.reading() as connection:
            if (caller := self._caller).collections is None:
                return frozenset()
            beyond = collections.deleted_and_barred(
                connection, caller.key, caller.user if caller.is_forwarded else None
            )
            beyond |= {each.key for each in collections.every(connection) if not caller.reads(each.name)}
        return frozenset(f"collection:{key}" for key in beyond)

    def chosen(self, name: str | None) -> str:
        """With no name: the server's own collection, even an absent one, or else the caller's first."""
        names, usual = self.names(), self._shared.settings.collection
        if name is None:
            name = usual if usual in names or not names else names[0]
        if name not in names and not (name == "default" and self._caller.reads(name)):
            raise NotFoundError(f"There is no collection {name[:80]!r}. Yours are: {', '.join(names) or 'none'}.")
        return name

    def collections(self) -> list[CollectionStatus]:
        return [status.describe(self._shared.ingester, each) for each in self._readable()]

    def every(self, collection: str | None = None) -> list[DocumentInfo]:
        """By path."""
        name = self.chosen(collection)
        with self._shared.database.reading() as connection:
            if not (found := collections.find(connection, name)):
                return []
            rows, counts = documents.every(connection, found), chunks.counts(connection, found, found.embedder)
        return [self._described(found, row, counts.get(row.id, 0)) for row in sorted(rows, key=lambda row: row.path)]

    def read(self, id_: int) -> tuple[DocumentInfo, list[Passage]]:
        collection, row = self._owned(id_)
        stored = self._shared.retriever.whole(collection, row.id)
        return self._described(collection, row, len(stored)), [Passage(**passage_fields(each)) for each in stored]

    def row(self, id_: int) -> DocumentRow:
        return self._owned(id_)[1]

    def shown(self, id_: int) -> tuple[DocumentInfo, list[Passage]]:
        """For people, with struck text marked. A model is given `read`."""
        collection, row = self._owned(id_)
        stored, shared = self._shared.retriever.whole(collection, row.id), self._shared
        is_withheld = shared.ingester.screen.withholds(row)
        with shared.database.reading() as connection:
            passages = [] if is_withheld else status.as_shown(connection, row, stored)
        return self._described(collection, row, len(stored)), passages

    def id_of(self, path: str, collection: str | None = None) -> int:
        name = self.chosen(collection)
        with self._shared.database.reading() as connection:
            found = collections.find(connection, name)
            row = documents.find(connection, found, path) if found and _is_storable(path) else None
        if not row or row.path.startswith(ATTACHED):
            raise NotFoundError("There is no such document. Give a path exactly as a search gave it.")
        return row.id

    def search(
        self,
        query: str,
        k: int = 10,
        *,
        mode: str = "rerank",
        collection: str | None = None,
        where: Filter | None = None,
    ) -> SearchResult:
        return self._app_state.library.search(query, k, mode=mode, collection=self.chosen(collection), where=where)

    def upload(
        self,
        name: str,
        data: bytes,
        collection: str | None = None,
        *,
        may_replace: Callable[[str], bool] = lambda _: True,
    ) -> DocumentInfo:
        """`may_replace` gets the path of an earlier upload of that name. If it says no, this one gets a number.

        Only an admin's upload can make a collection.
        """
        target = self._for_writing(collection)
        path = self._uploads + checked_file(name, data)
        added = uploading.add_file(self._shared.ingester, target, path, data, overwrites=may_replace(path))
        return self._added(added)

    def attach(self, name: str, data: bytes, collection: str | None, thread: str) -> DocumentInfo:
        """Read a file at once, for the caller's runs in that thread alone. It replaces one of that name there."""
        path = attachments_of(self._caller.user, thread) + checked_file(name, data)
        return self._added(uploading.add_file(self._shared.ingester, self.chosen(collection), path, data))

    def attached(self, thread: str) -> list[DocumentInfo]:
        folder = attachments_of(self._caller.user, thread)
        with self._shared.database.reading() as connection:
            held = [each for one in self._readable() for each in documents.attachments(connection, one).items()]
        return [self.read(id_)[0] for id_, path in sorted(held) if path.startswith(folder)]

    def drop_attached(self, thread: str) -> int:
        """Erase the thread's attachments, and count them. The runs that quote them are the thread's to erase."""
        return uploading.erase_attached(self._shared.ingester, attachments_of(self._caller.user, thread))

    def _added(self, added: uploading.AddedFile) -> DocumentInfo:
        with self._shared.database.reading() as connection:
            row = documents.find(connection, added.collection, added.path)
        return replace(self.read(row.id if row else 0)[0], warnings=added.warnings)

    def remove(self, id_: int, *, purge: bool = False) -> RemoveReport:
        """Anyone may remove their own uploads. A purge reaches other users' runs, so it takes an admin."""
        collection, row = self._owned(id_)
        if purge or not self._is_own(row):
            self._caller.require("admin")
        report = self._app_state.library.remove(row.path, collection=collection.name, purge=purge)
        if not report.purged:
            return report
        # These lists would name what other users have.
        return replace(report, purged=replace(report.purged, runs=[], messages=[], episodes=[], notices=[]))

    def ingest(self, paths: Sequence[str], collection: str | None = None) -> IngestJob:
        """With no paths, sync those that were ingested before."""
        self._caller.require("admin")
        for path in paths:
            if not _is_storable(path) or not os.path.isabs(path) or not os.path.lexists(identify_root(path)):
                raise UsageError(f"{path[:200]!r} is not a file or folder of the server. Give an absolute path.")
        return self._app_state.ingests.start(self._for_writing(collection), paths)

    def ingests(self) -> list[IngestJob]:
        """Those that this server began since its start, newest first. Only an admin gets their reports."""
        found = [each for each in self._app_state.ingests.every() if self._caller.reads(each.collection)]
        return found if self._caller.has("admin") else [replace(each, report=None, error=None) for each in found]

    def _readable(self) -> list[Collection]:
        with self._shared.database.reading() as connection:
            return [each for each in collections.every(connection) if self._caller.reads(each.name)]

    def _for_writing(self, name: str | None) -> str:
        may_make = name is not None and self._caller.has("admin") and self._caller.reads(name)
        return collection_name("The collection", name) if may_make else self.chosen(name)

    def _owned(self, id_: int) -> tuple[Collection, DocumentRow]:
        with self._shared.database.reading() as connection:
            row = documents.by_id(connection, [id_]).get(id_) if 0 < id_ < 2**63 else None
            for each in self._readable() if row and not is_hidden(row.path, attachments_of(self._caller.user)) else ():
                if row and documents.find(connection, each, row.path) == row:
                    return each, row
        raise NotFoundError(f"There is no document {id_}.")

    def _is_own(self, row: DocumentRow) -> bool:
        return row.path.startswith((self._uploads, attachments_of(self._caller.user)))

    def _described(self, collection: Collection, row: DocumentRow, count: int) -> DocumentInfo:
        problems, warnings = ([each.reason for each in remarks] for remarks in problems_and_warnings(row))
        if secret := remark_on(self._shared.ingester.screen.judged(row), collection.name):
            problems.append(secret.reason)
        return DocumentInfo(
            id=row.id,
            collection=collection.name,
            path=row.path,
            title=row.title,
            chunks=count,
            problems=problems,
            warnings=warnings,
            removable=self._caller.has("admin") or self._is_own(row),
        )


def checked_file(name: str, data: bytes) -> str:
    """The name, without its folders."""
    name = re.split(r"[/\\]", clean(name))[-1].strip()
    if not name.strip(".") or not name.isprintable() or len(name) > 200:
        raise UsageError("The file needs a name of up to 200 printable characters, such as notes.md.")
    if not data.strip():
        raise UsageError("The file is empty. Send one with some text.")
    return name


def _is_storable(path: str) -> bool:
    return not re.search("[\0\ud800-\udc7f\udd00-\udfff]", path)
