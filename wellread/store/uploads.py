"""The bytes of uploaded files, and the queue of those that have yet to be read."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from wellread.paths import ATTACHED, Subtrees, attachments_of, split_upload, uploads_of
from wellread.store import collections, documents, tables
from wellread.store.collections import Collection
from wellread.store.database import slices
from wellread.store.documents import DocumentRow
from wellread.store.tables import upload_files, upload_queue

UploadState = Literal["waiting", "reading", "ready", "no_text", "failed", "stopped"]
PENDING: tuple[UploadState, ...] = ("waiting", "reading")


class KeptFile(NamedTuple):
    path: str
    digest: str
    uploaded: float


def data_of(connection: sa.Connection, row: DocumentRow) -> bytes | None:
    """None for all but uploads, and for those that have secrets in a part or are older than the keeping of bytes."""
    of_row = sa.select(tables.documents.c.collection_id).filter_by(id=row.id).scalar_subquery()
    return _data(connection, upload_files, collection_id=of_row, path=row.path, digest=row.digest)


def data_at(connection: sa.Connection, collection: Collection, path: str) -> bytes | None:
    """Also of an upload that was removed."""
    return _data(connection, upload_files, collection_id=collection.id, path=path)


def _data(connection: sa.Connection, table: sa.Table, **key: object) -> bytes | None:
    data: bytes | None = connection.scalar(sa.select(table.c.data).filter_by(**key))
    return data


def files(connection: sa.Connection, collection: Collection) -> list[KeptFile]:
    query = sa.select(*(upload_files.c[name] for name in KeptFile._fields)).filter_by(collection_id=collection.id)
    return sorted(KeptFile(*row) for row in connection.execute(query))


def removed(connection: sa.Connection, collection: Collection) -> list[KeptFile]:
    """The files whose documents are gone. They can be brought back."""
    present = set(documents.paths(connection, collection).values())
    return [each for each in files(connection, collection) if each.path not in present]


def keep(connection: sa.Connection, collection: Collection, row: DocumentRow, data: bytes) -> None:
    drop(connection, collection, [row.path])
    values = {"collection_id": collection.id, "path": row.path, "digest": row.digest, "uploaded": row.modified}
    connection.execute(sa.insert(upload_files), values | {"data": data})


def drop(connection: sa.Connection, collection: Collection, paths: Sequence[str]) -> None:
    of_collection = sa.delete(upload_files).filter_by(collection_id=collection.id)
    for some in slices(paths):
        connection.execute(of_collection.where(upload_files.c.path.in_(some)))


def erase(connection: sa.Connection, collection: Collection, paths: Sequence[str]) -> None:
    """The files' bytes, and the queue's entries for them."""
    drop(connection, collection, paths)
    dismiss_at(connection, collection, paths)


def dismiss_at(connection: sa.Connection, collection: Collection, paths: Sequence[str]) -> None:
    """The queue's entries that became these documents."""
    of_collection = sa.delete(upload_queue).filter_by(collection_id=collection.id)
    for some in slices(paths):
        connection.execute(of_collection.where(upload_queue.c.path.in_(some)))


def erase_attached(connection: sa.Connection, collection: Collection, folder: str) -> list[int]:
    """The attachments in that folder, or the one at that path, with their bytes. Gives their ids."""
    asked = Subtrees([folder.removesuffix("/")])
    held = {id_: path for id_, path in documents.attachments(connection, collection).items() if path in asked}
    documents.delete(connection, collection, list(held))
    drop(connection, collection, [each.path for each in files(connection, collection) if each.path in asked])
    former = tables.former_paths
    for some in slices(list(held)):  # the names of the files
        connection.execute(sa.update(former).where(former.c.document_id.in_(some)).values(path=ATTACHED))
    return list(held)


def forget_user(connection: sa.Connection, user: str) -> None:
    """All of theirs but the documents that they share with others."""
    connection.execute(sa.delete(upload_queue).filter_by(user=user))
    for collection in collections.every(connection):
        own = [each.path for each in removed(connection, collection) if each.path.startswith(uploads_of(user))]
        drop(connection, collection, own)
        erase_attached(connection, collection, attachments_of(user))


def with_attachments(connection: sa.Connection, owners: Iterable[str]) -> list[Collection]:
    folders = tuple(map(attachments_of, owners))
    return [
        each
        for each in (collections.every(connection) if folders else [])
        if any(path.startswith(folders) for path in documents.attachments(connection, each).values())
    ]


def users(connection: sa.Connection) -> set[str]:
    """Those who have a file here, or an entry in the queue."""
    owners = filter(None, map(split_upload, connection.scalars(sa.select(upload_files.c.path))))
    return {user for user, _ in owners} | set(connection.scalars(sa.select(upload_queue.c.user).distinct()))


@dataclass(frozen=True)
class QueuedUpload:
    """The table explains the fields."""

    id: int
    collection: str
    user: str
    name: str
    size: int
    added: float
    overwrites: bool
    replaces: int | None
    state: UploadState
    notes: list[str]
    path: str | None
    has_data: bool


_COLLECTION = sa.func.coalesce(tables.collections.c.name, upload_queue.c.collection)  # it may have been renamed
_COLUMNS: dict[str, Any] = {
    **dict(upload_queue.c.items()),
    "collection": _COLLECTION,
    "has_data": upload_queue.c.data.is_not(None),
}
_SELECT = (
    sa.select(*(_COLUMNS[each.name] for each in fields(QueuedUpload)))
    .select_from(upload_queue.outerjoin(tables.collections))
    .order_by(upload_queue.c.id)
)


def enqueue(connection: sa.Connection, collection: str, **values: Any) -> int:
    found = collections.find(connection, collection)
    values |= {
        "collection": collection,
        "collection_id": found and found.id,
        "added": values.get("added") or time.time(),
    }
    return int(connection.execute(sa.insert(upload_queue).returning(upload_queue.c.id), values).scalar_one())


def bind(connection: sa.Connection, collection: Collection) -> None:
    """Entries from before the collection was made now follow its renaming, and go when it is deleted."""
    unbound = sa.update(upload_queue).filter_by(collection_id=None, collection=collection.name)
    connection.execute(unbound.values(collection_id=collection.id))


def queued(connection: sa.Connection, user: str | None, collection: str | None = None) -> list[QueuedUpload]:
    """Oldest first. None means every user, or every collection."""
    query = _SELECT if user is None else _SELECT.where(upload_queue.c.user == user)
    query = query if collection is None else query.where(_COLLECTION.in_([collection]))
    return [QueuedUpload(*row) for row in connection.execute(query)]


def entry(connection: sa.Connection, id_: int) -> QueuedUpload | None:
    row = connection.execute(_SELECT.where(upload_queue.c.id == id_)).first()
    return QueuedUpload(*row) if row else None


def next_of(connection: sa.Connection, user: str) -> QueuedUpload | None:
    """One that is being read counts too, since its reader may have died."""
    row = connection.execute(
        _SELECT.where(upload_queue.c.user == user, upload_queue.c.state.in_(PENDING)).limit(1)
    ).first()
    return QueuedUpload(*row) if row else None


def users_waiting(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(upload_queue.c.user).where(upload_queue.c.state.in_(PENDING)).distinct()))


def queued_data(connection: sa.Connection, id_: int) -> bytes | None:
    return _data(connection, upload_queue, id=id_)


def move(connection: sa.Connection, id_: int, before: Iterable[UploadState], state: UploadState, **values: Any) -> bool:
    """False if it is in none of the states `before`, or is gone."""
    update = sa.update(upload_queue).filter_by(id=id_).where(upload_queue.c.state.in_(list(before)))
    return bool(connection.execute(update.values(state=state, **values)).rowcount)


def dismiss(connection: sa.Connection, ids: Sequence[int]) -> None:
    for some in slices(ids):
        connection.execute(sa.delete(upload_queue).where(upload_queue.c.id.in_(some)))
