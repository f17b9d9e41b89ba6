"""Documents and their blocks."""

import datetime
import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from itertools import compress, starmap
from typing import Any

import sqlalchemy as sa

from wellread.paths import ATTACHED, is_hidden
from wellread.store import feed
from wellread.store.collections import Collection
from wellread.store.database import as_json, slices
from wellread.store.tables import document_blocks, documents, former_paths


@dataclass(frozen=True)
class DocumentRow:
    """What the record knows of a file, beside its text. The table explains the fields."""

    path: str
    id: int = 0  # until it is saved
    stamp: str | None = None
    reader: str | None = None
    reader_version: int | None = None
    relied_on: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    digest: str | None = None
    size: int | None = None
    modified: float | None = None
    title: str | None = None
    date: datetime.date | None = None
    tags: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    chunker_version: int | None = None


@dataclass(frozen=True)
class DocumentLabels:
    """By id, of the documents that have each."""

    paths: dict[int, str]
    titles: dict[int, str]
    dates: dict[int, datetime.date]

    def of(self, id_: int) -> tuple[object, ...]:
        return self.paths.get(id_), self.titles.get(id_), self.dates.get(id_)


MANY = 10_000  # changes, and so about as many documents
_SELECT = sa.select(*(documents.c[column.name] for column in fields(DocumentRow)))
_BY_ID = _SELECT.where(documents.c.id.in_(sa.bindparam("ids", expanding=True)))
# Built once, since building a statement takes longer than running it, and an ingest runs these for each file.
_ID_AT = sa.select(documents.c.id).filter_by(collection_id=sa.bindparam("collection_id"), path=sa.bindparam("path"))
_INSERT, _INSERT_BLOCKS = sa.insert(documents).returning(documents.c.id), sa.insert(document_blocks)
_DELETE_BLOCKS = sa.delete(document_blocks).filter_by(document_id=sa.bindparam("document_id"))


def every(connection: sa.Connection, collection: Collection, attached: str | None = None) -> list[DocumentRow]:
    """Of the files attached to conversations, only those in the folder `attached`. `ATTACHED` holds them all."""
    rows = connection.execute(_SELECT.where(documents.c.collection_id == collection.id))
    return sorted((DocumentRow(*row) for row in rows if not is_hidden(row[0], attached)), key=lambda each: each.path)


def attachments(connection: sa.Connection, collection: Collection) -> dict[int, str]:
    """The paths of the files attached to any conversation, by id."""
    query = sa.select(documents.c.id, documents.c.path).filter_by(collection_id=collection.id)
    rows = connection.execute(query.where(documents.c.path.startswith(ATTACHED)))
    return {row[0]: row[1] for row in rows if row[1].startswith(ATTACHED)}  # SQLite's LIKE ignores case


def paths(connection: sa.Connection, collection: Collection) -> dict[int, str]:
    """By id. It is much quicker than `every`."""
    query = sa.select(documents.c.id, documents.c.path).filter_by(collection_id=collection.id)
    return {row[0]: row[1] for row in connection.execute(query)}


def labels(
    connection: sa.Connection, collection: Collection, attached: str | None, ids: Sequence[int] | None = None
) -> DocumentLabels:
    """Of these documents or all, where they have text."""
    found = columns(connection, collection, attached, names := ("path", "title", "date"), ids)
    return DocumentLabels(
        *({id_: each for id_, each in zip(found["id"], found[name], strict=True) if each} for name in names)
    )


def columns(
    connection: sa.Connection,
    collection: Collection,
    attached: str | None,
    names: Iterable[str],
    ids: Sequence[int] | None = None,
) -> dict[str, list[Any]]:
    """These fields, with `id` and `path`, of the documents that have text and are not hidden.

    The database sends each as one JSON array. For 100,000 documents, rows would take five times as long.
    """
    of, dialect, names = documents.c, connection.dialect, [*dict.fromkeys(["id", "path", *names])]
    gather, sent = sa.func.json_agg, dict[str, sa.ColumnElement[Any]](tags=sa.cast(of.tags, sa.Text))
    if dialect.name == "sqlite":  # which writes 15 digits, and would round a day's last moment up
        gather, sent["modified"] = sa.func.json_group_array, sa.cast(of.modified, sa.BigInteger)
    arrays = (gather(sent.get(name, of[name]), type_=sa.JSON) for name in names)
    # The sum hides the index, by which SQLite would jump about the table. For a large collection a scan is far quicker.
    owner = of.collection_id + 0 if collection.last_change > MANY else of.collection_id
    among = owner == collection.id if ids is None else of.id.in_(ids)
    row = connection.execute(sa.select(*arrays).where(of.digest.is_not(None), among)).one()
    found = {name: each or [] for name, each in zip(names, row, strict=True)}
    for name in found.keys() & {"path", "title"}:
        if unescaped := of[name].type.dialect_impl(dialect).result_processor(dialect, None):
            found[name] = [each if not each or each.isascii() else unescaped(each) for each in found[name]]
    for name, parsed in (("date", datetime.date.fromisoformat), ("tags", cache(json.loads))):
        if name in found:
            found[name] = [each and parsed(each) for each in found[name]]
    if ATTACHED in "".join(found["path"]):
        is_shown = [not is_hidden(each, attached) for each in found["path"]]
        found = {name: list(compress(each, is_shown)) for name, each in found.items()}
    return found


def find(connection: sa.Connection, collection: Collection, path: str) -> DocumentRow | None:
    row = connection.execute(_SELECT.filter_by(collection_id=collection.id, path=path)).first()
    return DocumentRow(*row) if row else None


def read_by(connection: sa.Connection, collection: Collection, readers: Sequence[str]) -> list[DocumentRow]:
    """In the order of their paths, with all attachments."""
    rows = connection.execute(
        _SELECT.where(documents.c.collection_id == collection.id, documents.c.reader.in_(readers))
    )
    return sorted(starmap(DocumentRow, rows), key=lambda each: each.path)


def paths_ending_in(connection: sa.Connection, collection: Collection, endings: Iterable[str]) -> dict[int, str]:
    """By id, whatever their case. The endings are ASCII letters, digits and dots."""
    fits = sa.or_(sa.false(), *(documents.c.path.ilike(f"%{each}") for each in endings))
    query = sa.select(documents.c.id, documents.c.path).where(documents.c.collection_id == collection.id, fits)
    return {row[0]: row[1] for row in connection.execute(query)}


def by_id(connection: sa.Connection, ids: Iterable[int]) -> dict[int, DocumentRow]:
    rows = (row for some in slices(list(ids)) for row in connection.execute(_BY_ID, {"ids": some}).all())
    return {each.id: each for each in starmap(DocumentRow, rows)}


def save(connection: sa.Connection, collection: Collection, document: DocumentRow) -> int:
    """Add the document or overwrite the one at its path, and give its id."""
    values = {name: value for name, value in vars(document).items() if name != "id"}
    if id_ := connection.scalar(_ID_AT, {"collection_id": collection.id, "path": document.path}):
        connection.execute(sa.update(documents).filter_by(id=id_), values)
        return int(id_)
    return int(connection.execute(_INSERT, {"collection_id": collection.id, **values}).scalar_one())


def save_relied_on(connection: sa.Connection, changed: Iterable[DocumentRow]) -> None:
    """Only for those that have not been replaced since."""
    for each in changed:
        connection.execute(
            sa.update(documents).filter_by(id=each.id, digest=each.digest), {"relied_on": each.relied_on}
        )


def move(connection: sa.Connection, collection: Collection, moved: Sequence[DocumentRow]) -> None:
    """Give each document, found by its id, its new path and stamp."""
    _note_paths(connection, [document.id for document in moved])
    for document in moved:
        connection.execute(sa.update(documents).filter_by(id=document.id), vars(document))
    feed.announce(connection, collection, [document.id for document in moved])


def delete(connection: sa.Connection, collection: Collection, ids: Sequence[int]) -> None:
    _note_paths(connection, ids)
    for some in slices(ids):
        connection.execute(sa.delete(documents).where(documents.c.id.in_(some)))
    feed.announce(connection, collection, ids)


def former(connection: sa.Connection, collection: Collection) -> list[tuple[str, int]]:
    """Each path that a document has left, with that document's id."""
    query = sa.select(former_paths.c.path, former_paths.c.document_id).filter_by(collection_id=collection.id)
    return [(row.path, row.document_id) for row in connection.execute(query)]


def returned(connection: sa.Connection, collection: Collection, ids: Iterable[int]) -> dict[int, int]:
    """For each of these that was deleted, the id of the document that replaced it or now has a path of its."""
    asked = set(ids)
    gone, left = asked - by_id(connection, asked).keys(), former_paths.c
    query = sa.select(left.document_id, documents.c.id).where(
        left.collection_id == collection.id, documents.c.collection_id == collection.id
    )
    links = (documents.c.path == left.path, documents.c.id == left.successor_id)
    queries = (query.where(link, left.document_id.in_(some)) for link in links for some in slices(list(gone)))
    return {row[0]: row[1] for each in queries for row in connection.execute(each)}


def note_successor(connection: sa.Connection, gone: Iterable[int], successor: int) -> None:
    """Also of those that these had replaced."""
    for some in slices(list(gone)):
        replaced = sa.or_(former_paths.c.document_id.in_(some), former_paths.c.successor_id.in_(some))
        connection.execute(sa.update(former_paths).where(replaced).values(successor_id=successor))


def save_blocks(connection: sa.Connection, document_id: int, content: list[dict[str, Any]]) -> None:
    has_table, packed = any(each["kind"] == "table" for each in content), zlib.compress(as_json(content).encode())
    connection.execute(_DELETE_BLOCKS, {"document_id": document_id})
    connection.execute(_INSERT_BLOCKS, {"document_id": document_id, "has_table": has_table, "blocks": packed})


def blocks_of(connection: sa.Connection, document_id: int) -> list[dict[str, Any]]:
    packed = connection.scalar(sa.select(document_blocks.c.blocks).filter_by(document_id=document_id))
    return list(json.loads(zlib.decompress(packed))) if packed else []


def with_tables(connection: sa.Connection, ids: Sequence[int]) -> set[int]:
    own = document_blocks.c.document_id
    query = sa.select(own).where(document_blocks.c.has_table)
    return {id_ for some in slices(ids) for id_ in connection.scalars(query.where(own.in_(some)))}


def _note_paths(connection: sa.Connection, ids: Sequence[int]) -> None:
    for some in slices(ids):
        places = sa.select(documents.c.collection_id, documents.c.path, documents.c.id).where(documents.c.id.in_(some))
        connection.execute(sa.insert(former_paths).from_select(["collection_id", "path", "document_id"], places))
