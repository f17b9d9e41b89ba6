"""What a conversation reads: the documents and folders that it is limited to, and the files attached to it.

Callers know these by id, and by their names from the ingested folder. No path of the server is shown or taken.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from wellread.errors import NotFoundError, UsageError
from wellread.retrieval.filters import Filter
from wellread.server.state import AppState
from wellread.server.user_documents import UserDocuments
from wellread.store import collections, documents, relative_paths, threads

MOST_SOURCES = 200
GONE = "The documents that this conversation is limited to have been removed. Choose others, or lift the limit."


@dataclass(frozen=True)
class SourceChoice:
    """A document or a folder that a conversation can be limited to."""

    id: str
    kind: Literal["document", "folder"]
    name: str
    documents: int


class ThreadSources:
    def __init__(self, app_state: AppState, user: str, documents: UserDocuments) -> None:
        self._shared, self._user, self._documents = app_state.services, user, documents
        self._signer = app_state.signer("folder")

    def choices(self, collection: str) -> list[SourceChoice]:
        """By name, so that a folder stands before what is in it."""
        return sorted(self._paths(collection), key=lambda each: each.name.casefold().split("/"))

    def collection_of(self, thread: str) -> str | None:
        """The one that its sources or attachments tie it to."""
        with self._shared.database.reading() as connection:
            row = threads.find(connection, self._user, thread)
            every = collections.every(connection) if row and row.collection else []
        is_tied = row and (row.sources or self._documents.attached(thread))
        return next((each.name for each in every if row and is_tied and each.key == row.collection), None)

    def ids(self, thread: str) -> list[str]:
        """A document that was removed and has come back is given by its new id."""
        with self._shared.database.reading() as connection:
            row = threads.find(connection, self._user, thread)
            if not row or not row.sources:
                return []
            found = next((each for each in collections.every(connection) if each.key == row.collection), None)
            returned = (
                documents.returned(connection, found, map(int, filter(str.isdigit, row.sources))) if found else {}
            )
        now = {str(old): str(new) for old, new in returned.items()}
        return list(dict.fromkeys(now.get(each, each) for each in row.sources))

    def chosen(self, thread: str) -> list[SourceChoice]:
        """Those that still exist."""
        ids, collection = self.ids(thread), self.collection_of(thread)
        return [each for each in self.choices(collection) if each.id in ids] if ids and collection else []

    def choose(self, thread: str, collection: str, ids: Sequence[str]) -> None:
        """No ids lift the limit."""
        if len(ids := list(dict.fromkeys(ids))) > MOST_SOURCES:
            raise UsageError(f"Choose at most {MOST_SOURCES} documents and folders. A folder counts as one.")
        if ids and {*ids} - {each.id for each in self._paths(collection)}:
            raise NotFoundError(f"Some of those are not documents or folders of {collection}. Choose again.")
        if ids and self._documents.attached(thread):
            self.check_collection(thread, collection)
        if ids:
            self.tie(thread, collection, sources=ids)
        else:
            with self._shared.database.writing() as connection:
                threads.save(connection, self._user, thread, sources=[])

    def tie(self, thread: str, collection: str, **values: object) -> None:
        with self._shared.database.writing() as connection:
            found = collections.find(connection, collection)
            threads.save(connection, self._user, thread, collection=found and found.key, **values)

    def check_collection(self, thread: str, collection: str) -> None:
        if (own := self.collection_of(thread)) not in (None, collection):
            named = own if own in self._documents.names() else "another collection"
            raise UsageError(f"This conversation has chosen or attached files in {named}. Start a new one.")

    def paths_for(self, thread: str, collection: str) -> tuple[str, ...]:
        """For a `Filter`. There are none if it reads everything."""
        self.check_collection(thread, collection)
        if not (ids := self.ids(thread)):
            return ()
        paths = [path for each, path in self._paths(collection).items() if each.id in ids]
        if not (paths := paths or [each.path for each in self._documents.attached(thread)]):
            raise UsageError(GONE)
        return tuple(re.sub(r"[][*?\\]", r"\\\g<0>", each) for each in paths)  # each is a name, and no glob

    def _paths(self, collection: str) -> dict[SourceChoice, str]:
        if not (found := self._shared.retriever.look_up(self._documents.chosen(collection))[0]):
            return {}
        with self._shared.database.reading() as connection:
            names = relative_paths.of_collection(connection, found.id)
        rows = self._shared.retriever.documents(found, Filter())
        paths = {SourceChoice(str(row.id), "document", names.name(row.path), 1): row.path for row in rows}
        folders = Counter(each for row in rows for each in _above(names.linked(row.path), names.folders(row.path)))
        for (name, path), count in folders.items():
            id_ = (
                self._signer.make_signer().get_signature(ascii(path)).decode()[:16]
            )  # signed, so that no one can try a path
            paths[SourceChoice(f"f{id_}", "folder", name, count)] = path
        return paths


def _above(path: str, folders: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The name and the path of each of a document's folders."""
    for depth in range(len(folders), 0, -1):
        yield "/".join(folders[:depth]), (path := os.path.dirname(path))
