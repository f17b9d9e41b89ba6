"""One caller's queued uploads, and the removed files that they may bring back."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from wellread.decoding import clean
from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.ingest import texts
from wellread.paths import ATTACHED, split_upload, uploads_of
from wellread.server.access import Caller
from wellread.server.state import AppState
from wellread.server.user_documents import UserDocuments, checked_file, moment, name_in, without_commands
from wellread.store import collections, documents, relative_paths, traces, uploads
from wellread.store.collections import Collection
from wellread.store.uploads import PENDING, QueuedUpload, UploadState

LONGEST_PATH = 600  # characters, so that PostgreSQL can index it


@dataclass(frozen=True, kw_only=True)
class UploadInfo:
    """`notes` has the cause of a failure, or else the warnings. `document` is its id, once it has been read."""

    id: int
    collection: str
    name: str
    user: str
    size: int
    added: str
    state: UploadState
    notes: list[str]
    document: int | None
    retryable: bool


@dataclass(frozen=True, kw_only=True)
class RemovedFile:
    """An upload, or a file or folder of the server. One that was `purged` cannot be brought back."""

    id: str
    collection: str
    path: str
    name: str
    uploader: str | None
    uploaded: str | None
    purged: bool


class UserUploads:
    def __init__(self, app_state: AppState, caller: Caller) -> None:
        self._app_state, self._caller, self._database = app_state, caller, app_state.services.database
        self._documents = UserDocuments(app_state, caller)

    def add(
        self,
        files: Iterable[tuple[str, bytes]],
        collection: str | None = None,
        *,
        overwrites: bool = False,
        replaces: int | None = None,
    ) -> list[UploadInfo]:
        """A name may have folders. A file that is refused at once is listed as failed, and keeps no bytes."""
        target, folder = self._documents.destination(collection, replaces)
        ids, names = list[int](), set[str]()
        for given, data in files:
            values: dict[str, Any] = {"state": "waiting", "notes": [], "data": data}
            try:
                name = (folder if replaces else _folders_of(given)) + checked_file(given, data)
                texts.check_file(uploads_of(self._caller.user) + name, data)
            except UsageError as error:
                name, values = clean(given)[-LONGEST_PATH:], {"state": "failed", "notes": [str(error)]}
            # No file replaces another that came with it.
            values |= {"overwrites": overwrites and name not in names, "replaces": replaces, "size": len(data)}
            names.add(name)
            ids.append(self._enqueue(target, user=self._caller.user, name=name, **values))
        with self._database.reading() as connection:
            return [_described(connection, each) for id_ in ids if (each := uploads.entry(connection, id_))]

    def every(self, collection: str | None = None) -> list[UploadInfo]:
        """Oldest first. An admin also gets other people's, until they have been read."""
        with self._database.reading() as connection:
            entries = uploads.queued(connection, None if self._caller.has("admin") else self._caller.user, collection)
            return [_described(connection, each) for each in entries if self._sees(each)]

    def get(self, id_: int) -> UploadInfo:
        with self._database.reading() as connection:
            return _described(connection, self._own(connection, id_))

    def stop(self, id_: int) -> UploadInfo:
        return self._move(id_, PENDING, "stopped", "It is no longer waiting or being read, so it cannot be stopped.")

    def retry(self, id_: int) -> UploadInfo:
        refusal = "Only a failed or stopped upload whose file is still kept can be tried again. Upload the file again."
        return self._move(id_, ("failed", "stopped"), "waiting", refusal)

    def dismiss(self, id_: int) -> None:
        """It leaves the list, and is not read if it has not been yet. Its document stays."""
        with self._database.writing() as connection:
            uploads.dismiss(connection, [self._own(connection, id_).id])
        self._app_state.upload_queue.wake()

    def stop_all(self, collection: str) -> None:
        with self._database.writing() as connection:
            for each in uploads.queued(connection, self._caller.user, collection):
                uploads.move(connection, each.id, PENDING, "stopped")
        self._app_state.upload_queue.wake()

    def dismiss_finished(self, collection: str) -> None:
        with self._database.writing() as connection:
            own = uploads.queued(connection, self._caller.user, collection)
            uploads.dismiss(connection, [each.id for each in own if each.state not in PENDING])

    def removed(self, collection: str | None = None) -> list[RemovedFile]:
        """By name. An admin gets them all, and anyone else their own uploads."""
        name = self._documents.listed(collection)
        with self._database.reading() as connection:
            found = collections.find(connection, name)
            return self._removed(connection, found) if found else []

    def bring_back(self, id_: str) -> RemovedFile:
        """An upload joins the queue again. For a file of the server, an ingest begins."""
        collection, removed = self._removed_one(id_)
        if removed.purged:
            raise WellreadError("It was erased for good, so it cannot be brought back. Upload the file again.")
        if owner := split_upload(removed.path):
            with self._database.reading() as connection:
                data = uploads.data_at(connection, collection, removed.path) or b""
                added = next(
                    (each.uploaded for each in uploads.files(connection, collection) if each.path == removed.path), None
                )
            values = {"user": owner[0], "name": owner[1], "size": len(data), "data": data, "added": added}
            self._enqueue(collection.name, state="waiting", notes=[], overwrites=False, **values)
        else:
            if self._app_state.library.remove(removed.path, collection=collection.name, undo=True).problems:
                raise WellreadError("It lies in a folder that was removed. Bring that folder back too.")
            self._app_state.ingests.start(collection.name, [], waits=True)
        return removed

    def erase(self, id_: str) -> None:
        """An admin purges it. Anyone else deletes the kept copy of their own upload."""
        collection, removed = self._removed_one(id_)
        if self._caller.has("admin"):
            self._app_state.library.remove(removed.path, collection=collection.name, purge=True)
            return
        with self._database.writing() as connection:
            if not documents.find(connection, collection, removed.path):  # or it has come back meanwhile
                uploads.erase(connection, collection, [removed.path])
        self._database.scrub()

    def _enqueue(self, collection: str, **values: Any) -> int:
        with self._database.writing() as connection:
            id_ = uploads.enqueue(connection, collection, **values)
        self._app_state.upload_queue.wake()
        return id_

    def _sees(self, entry: QueuedUpload) -> bool:
        is_own = entry.user == self._caller.user
        return self._caller.reads(entry.collection) and (
            is_own or (self._caller.has("admin") and entry.state in PENDING)
        )

    def _own(self, connection: sa.Connection, id_: int) -> QueuedUpload:
        entry = uploads.entry(connection, id_) if 0 < id_ < 2**63 else None
        if not entry or not self._sees(entry):
            raise NotFoundError(f"There is no upload {id_}. It may have been dismissed.")
        return entry

    def _move(self, id_: int, before: Iterable[UploadState], state: UploadState, refusal: str) -> UploadInfo:
        with self._database.writing() as connection:
            entry = self._own(connection, id_)
            if not entry.has_data or not uploads.move(connection, id_, before, state, notes=[]):
                raise WellreadError(refusal)
            moved = _described(connection, uploads.entry(connection, id_) or entry)
        self._app_state.upload_queue.wake()
        return moved

    def _removed(self, connection: sa.Connection, collection: Collection) -> list[RemovedFile]:
        is_admin, own = self._caller.has("admin"), uploads_of(self._caller.user)
        times = {
            each.path: each.uploaded
            for each in uploads.removed(connection, collection)
            if not each.path.startswith(ATTACHED)
        }
        paths = [*(each for each in times if is_admin or each.startswith(own))]
        paths += collections.removals_of(connection, collection) if is_admin else []
        purges = traces.tombstones(connection, traces.owner_of_documents(collection.key))
        relative = relative_paths.of_collection(connection, collection.id)
        found = [
            RemovedFile(
                id=traces.digest(collection.key, ascii(path)),
                collection=collection.name,
                path=path,
                name=name_in(relative, path),
                uploader=owner[0] if (owner := split_upload(path)) else None,
                uploaded=moment(times.get(path)),
                purged=path not in times and traces.digest_of_document(path) in purges,
            )
            for path in paths
        ]
        return sorted(found, key=lambda each: (each.purged, each.name.casefold(), each.path))

    def _removed_one(self, id_: str) -> tuple[Collection, RemovedFile]:
        with self._database.reading() as connection:
            for collection in collections.every(connection):
                for each in self._removed(connection, collection) if self._caller.reads(collection.name) else ():
                    if each.id == id_:
                        return collection, each
        raise NotFoundError("There is no such removed file. It may have been brought back or erased.")


def _described(connection: sa.Connection, entry: QueuedUpload) -> UploadInfo:
    collection = collections.find(connection, entry.collection) if entry.path else None
    document = documents.find(connection, collection, entry.path or "") if collection else None
    return UploadInfo(
        id=entry.id,
        collection=entry.collection,
        name=entry.name,
        user=entry.user,
        size=entry.size,
        added=moment(entry.added) or "",
        state=entry.state,
        notes=[without_commands(each) for each in entry.notes],
        document=document.id if document else None,
        retryable=entry.has_data and entry.state in ("failed", "stopped"),
    )


def _folders_of(name: str) -> str:
    """Such as "notes/2026/". Steps such as ".." are left out, so that it stays within the user's own folder."""
    parts = (each.strip() for each in re.split(r"[/\\]", clean(name))[:-1])
    folders = "".join(f"{each}/" for each in parts if each.strip("."))
    if not folders.isprintable() or len(name) > LONGEST_PATH:
        raise UsageError(f"With its folders, a name may have {LONGEST_PATH} printable characters. Rename the folders.")
    return folders
