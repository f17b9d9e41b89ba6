"""The collections and documents that one caller may reach. All text comes from the record, and none from a path."""

import datetime
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeVar, cast

from wellread.decoding import clean
from wellread.errors import NotFoundError, UsageError
from wellread.ingest import status, uploading
from wellread.ingest.screening import why_withheld
from wellread.ingest.status import problems_and_warnings
from wellread.paths import ATTACHED, TEXT_PREFIX, attachments_of, identify_root, is_hidden, split_upload, uploads_of
from wellread.results import CollectionStatus, Passage, RemoveReport, SearchResult
from wellread.retrieval.analyzer import fold
from wellread.retrieval.filters import Filter
from wellread.retrieval.retriever import passage_fields
from wellread.server.access import Caller
from wellread.server.ingests import IngestJob
from wellread.server.responses import ForbiddenError
from wellread.server.state import AppState
from wellread.server.user_collections import check_name
from wellread.store import chunks, collections, documents, relative_paths
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow
from wellread.store.relative_paths import RelativePaths

Order = Literal["path", "name", "newest", "oldest", "uploader", "largest"]
T = TypeVar("T")
_PATH_FIELDS = {"path", "files", "copies", "older", "newer", "roots", "removed"}
_MESSAGE_FIELDS = {"reason", "notices"}


@dataclass(frozen=True, kw_only=True)
class DocumentInfo:
    """A problem is something not read; a warning, something read with a doubt. Only an admin gets a server's path."""

    id: int
    collection: str
    path: str
    name: str  # its path below the ingested folder, or as it was uploaded
    title: str | None
    uploader: str | None
    modified: str | None  # when it was uploaded, or when its file last changed
    size: int | None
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
            if self._caller.collections is not None and not self._caller.collections:
                raise NotFoundError("You have access to no collection. Yours may have been deleted. Ask an admin.")
            raise NotFoundError(f"There is no collection {name[:80]!r}. Yours are: {', '.join(names) or 'none'}.")
        return name

    def collections(self) -> list[CollectionStatus]:
        described = (status.describe(self._shared.ingester, each) for each in self._readable())
        return [self.without_paths(each, each.name) for each in described]

    def without_paths(self, result: T, collection: str | None) -> T:
        """Unless the caller is an admin, each file of the server in it goes by its name below the ingested folder."""
        if self._caller.has("admin"):
            return result
        with self._shared.database.reading() as connection:
            found = collections.find(connection, collection) if collection else None
            relative = relative_paths.of_collection(connection, found.id) if found else RelativePaths(frozenset())

        def shown(value: Any, field: str) -> Any:
            if isinstance(value, list):
                return [shown(each, field) for each in value]
            if is_dataclass(value) and not isinstance(value, type):
                return replace(
                    value, **{each.name: shown(getattr(value, each.name), each.name) for each in fields(value)}
                )
            if isinstance(value, str) and field in _PATH_FIELDS and os.path.isabs(value):
                return name_in(relative, value)
            return without_folders(value) if isinstance(value, str) and field in _MESSAGE_FIELDS else value

        return cast(T, shown(result, ""))

    def fillable(self) -> list[str]:
        """The caller's collections, with those that their key names and that do not exist yet."""
        return sorted({*self.names(), *(self._caller.collections or ())})

    def listed(self, name: str | None) -> str:
        """As `chosen`, but it may be one that the caller's first upload will make."""
        own, usual = self.fillable(), self._shared.settings.collection
        if name is None and not self.names():
            name = usual if self._caller.reads(usual) or not own else own[0]
        return name if name and (name in own or (name == usual and self._caller.reads(name))) else self.chosen(name)

    def every(self, collection: str | None = None, words: str = "", order: Order = "path") -> list[DocumentInfo]:
        """With `words`, those that have each of them in their name, their title or their uploader's name."""
        name = self.listed(collection)
        with self._shared.database.reading() as connection:
            if not (found := collections.find(connection, name)):
                return []
            rows, counts = documents.every(connection, found), chunks.counts(connection, found, found.embedder)
            relative = relative_paths.of_collection(connection, found.id)
        described = [self._described(found, row, counts.get(row.id, 0), relative) for row in rows]
        return in_order(with_words(described, words), order)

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
        overwrites: bool = True,
        replaces: int | None = None,
    ) -> DocumentInfo:
        """Read it at once. Unless it `overwrites` the caller's upload of that name, it gets a number."""
        target, folder = self.destination(collection, replaces)
        path = self._uploads + folder + checked_file(name, data)
        ingester, keeps_text = self._shared.ingester, replaces is not None
        return self._added(
            uploading.add_file(
                ingester, target, path, data, overwrites=overwrites, replaces=replaces, keeps_text=keeps_text
            )
        )

    def destination(self, collection: str | None, replaces: int | None) -> tuple[str, str]:
        """The collection and the folder for an upload. Whoever may remove a document may replace it."""
        if replaces is None:
            return self._for_writing(collection), ""
        old = self.read(replaces)[0]
        if old.path.startswith(ATTACHED) or collection not in (None, old.collection):
            raise UsageError(f"Document {replaces} is not in that collection. Leave the collection out.")
        if not old.removable:
            raise ForbiddenError("Only its uploader or an admin may replace a document. Ask one of them.")
        return old.collection, "".join(old.name.rpartition("/")[:2])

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
        return replace(self.read(row.id if row else 0)[0], warnings=[*map(without_commands, added.warnings)])

    def remove(self, id_: int, *, purge: bool = False) -> RemoveReport:
        """Anyone may remove their own uploads. A purge reaches other users' runs, so it takes an admin."""
        return self.remove_all([id_], purge=purge)

    def remove_all(self, ids: Sequence[int], *, purge: bool = False) -> RemoveReport:
        """They are of one collection. If the caller may not remove one of them, none is removed."""
        found = [self._owned(id_) for id_ in ids]
        if len({collection.id for collection, _ in found}) != 1:
            raise UsageError("Choose one or more documents, all of one collection.")
        if purge or not all(self._is_own(row) for _, row in found):
            self._caller.require("admin")
        if attached := [row.path for _, row in found if row.path.startswith(ATTACHED)]:  # no copy of these is kept
            if len(attached) < len(found):
                raise UsageError("Remove attachments apart from other documents.")
            count = sum(uploading.erase_attached(self._shared.ingester, path) for path in attached)
            return RemoveReport(removed=count, restored=[], problems=[])
        paths = [row.path for _, row in found]
        report = self._app_state.library.remove(paths, collection=found[0][0].name, purge=purge)
        if not report.purged:
            return report
        # These lists would name what other users have.
        return replace(report, purged=replace(report.purged, runs=[], messages=[], episodes=[], notices=[]))

    def ingest(
        self, paths: Sequence[str], collection: str | None = None, *, allow_mass_delete: bool = False
    ) -> IngestJob:
        """With no paths, sync those that were ingested before."""
        self._caller.require("admin")
        for path in paths:
            if not _is_storable(path) or not os.path.isabs(path) or not os.path.lexists(identify_root(path)):
                raise UsageError(f"{path[:200]!r} is not a file or folder of the server. Give an absolute path.")
        return self._app_state.ingests.start(self._for_writing(collection), paths, allow_mass_delete=allow_mass_delete)

    def is_unfinished(self, collection: str) -> bool:
        """Whether any ingest has files left to read, also one of a command, or from before a restart."""
        with self._shared.database.reading() as connection:
            found = collections.find(connection, collection) if self._caller.reads(collection) else None
            return bool(found and collections.unfinished_roots(connection, found))

    def ingest_named(self, id_: str) -> IngestJob:
        if found := next((each for each in self.ingests() if each.id == id_), None):
            return found
        raise NotFoundError(
            "There is no such ingest. A restart forgets them; /api/collections shows what is unfinished."
        )

    def stop_ingest(self, id_: str) -> IngestJob:
        ingest = self.ingest_named(id_)
        self._caller.require("admin")
        if ingest.status == "running":
            self._app_state.ingests.stop(ingest.id)
        return ingest

    def ingests(self) -> list[IngestJob]:
        """Those that this server began since its start, newest first. Only an admin gets their reports."""
        found = [each for each in self._app_state.ingests.every() if self._caller.reads(each.collection)]
        return found if self._caller.has("admin") else [replace(each, report=None, error=None) for each in found]

    def _readable(self) -> list[Collection]:
        with self._shared.database.reading() as connection:
            return [each for each in collections.every(connection) if self._caller.reads(each.name)]

    def _for_writing(self, name: str | None) -> str:
        """An admin can make a collection of any name that they may read, and a user one that their key names."""
        if name is None or not (self._caller.has("admin") and self._caller.reads(name)):
            name = self.listed(name)
        return name if name in self.names() else check_name(self._app_state, name)

    def _owned(self, id_: int) -> tuple[Collection, DocumentRow]:
        with self._shared.database.reading() as connection:
            row = documents.by_id(connection, [id_]).get(id_) if 0 < id_ < 2**63 else None
            for each in self._readable() if row and not is_hidden(row.path, attachments_of(self._caller.user)) else ():
                if row and documents.find(connection, each, row.path) == row:
                    return each, row
        raise NotFoundError(f"There is no document {id_}.")

    def _is_own(self, row: DocumentRow) -> bool:
        return row.path.startswith((self._uploads, attachments_of(self._caller.user)))

    def _described(
        self, collection: Collection, row: DocumentRow, count: int, relative: RelativePaths | None = None
    ) -> DocumentInfo:
        if not relative:
            with self._shared.database.reading() as connection:
                relative = relative_paths.of_collection(connection, collection.id)
        problems, warnings = ([without_commands(each.reason) for each in some] for some in problems_and_warnings(row))
        if not self._caller.has("admin"):  # a cause may name a link's target, or an ignore file
            problems = [*map(without_folders, problems)]
        if secret := why_withheld(self._shared.ingester.screen.judged(row)):
            problems.append(
                f"{secret}, and is stored, but kept out of search; an admin can remove it and erase its text"
            )
        return DocumentInfo(
            id=row.id,
            collection=collection.name,
            path=row.path,
            name=name_in(relative, row.path),
            title=row.title,
            uploader=owner[0] if (owner := split_upload(row.path)) else None,
            modified=moment(row.modified),
            size=row.size,
            chunks=count,
            problems=problems,
            warnings=warnings,
            removable=self._caller.has("admin") or self._is_own(row),
        )


def with_words(every: Sequence[DocumentInfo], words: str) -> list[DocumentInfo]:
    asked = fold(words).split()
    if not asked:
        return list(every)
    labels = (fold(f"{each.name} {each.title or ''} {each.uploader or ''}") for each in every)
    return [each for each, label in zip(every, labels, strict=True) if all(word in label for word in asked)]


def in_order(every: Sequence[DocumentInfo], order: Order) -> list[DocumentInfo]:
    keys: dict[Order, Callable[[DocumentInfo], Any]] = {
        "path": lambda each: each.path,
        "name": lambda each: each.name.casefold(),
        "uploader": lambda each: (each.uploader is None, (each.uploader or "").casefold(), each.name.casefold()),
        "newest": lambda each: each.modified or "",
        "oldest": lambda each: each.modified or "",
        "largest": lambda each: each.size or 0,
    }
    return sorted(every, key=keys[order], reverse=order in ("newest", "largest"))


def name_in(relative: RelativePaths, path: str) -> str:
    """Below the ingested folder, or the uploader's. It tells nothing of where the server keeps the file."""
    if owner := split_upload(path):
        return owner[1]
    if path.startswith(TEXT_PREFIX):
        return relative.name(path)
    return "/".join([*relative.folders(path), os.path.basename(relative.linked(path))])


def moment(at: float | None) -> str | None:
    """A file's clock can hold what no calendar does."""
    return datetime.datetime.fromtimestamp(at, datetime.UTC).isoformat() if at and 0 < at < 2**35 else None


def without_commands(message: str) -> str:
    """Lower layers write for the command line, which the reader of a page may not have."""
    clauses = re.split(r"(?<=[.;]) ", message)
    kept = " ".join(each for each in clauses if not re.search(r"`wellread |(?<!\S)--[a-z]", each)).removesuffix(";")
    return re.sub(r"\b(raise|set) (?=WELLREAD_)", r"have an admin \1 ", kept)


def without_folders(message: str) -> str:
    return re.sub(r"(?<!\S)(?:/|[A-Z]:\\).*[/\\]", "…/", message)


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
