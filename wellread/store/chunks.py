"""Chunks and their vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import sqlalchemy as sa

from wellread.store import relative_paths
from wellread.store.collections import Collection
from wellread.store.database import slices
from wellread.store.documents import DocumentRow, by_id
from wellread.store.tables import chunks, documents

VECTOR_TYPE = "<f4"


@dataclass(frozen=True)
class Chunk:
    kind: str  # text, code or table
    text: str
    heading: list[str]
    page: int | None
    sheet: str | None
    first_line: int | None
    last_line: int | None
    digest: str

    @property
    def lines(self) -> tuple[int, int] | None:
        return (self.first_line, self.last_line) if self.first_line and self.last_line else None


@dataclass(frozen=True)
class StoredChunk:
    id: int
    document: DocumentRow
    vector: bytes
    chunk: Chunk
    folders: tuple[str, ...] = ()  # of the document's path from the ingested folder


_SELECT = sa.select(chunks.c.id, chunks.c.document_id, chunks.c.vector, *(chunks.c[f.name] for f in fields(Chunk)))


def add(
    connection: sa.Connection, document_id: int, embedder: str, content: Sequence[Chunk], vectors: Sequence[bytes]
) -> None:
    rows = [
        {"document_id": document_id, "embedder": embedder, "position": position, "vector": vector, **vars(chunk)}
        for position, (chunk, vector) in enumerate(zip(content, vectors, strict=True))
    ]
    if rows:
        connection.execute(sa.insert(chunks), rows)


def delete(connection: sa.Connection, document_id: int, embedder: str | None = None) -> None:
    """Delete a document's chunks for one embedder, or for all."""
    of_document = sa.delete(chunks).filter_by(document_id=document_id)
    connection.execute(of_document.filter_by(embedder=embedder) if embedder else of_document)


def delete_for_other_embedders(connection: sa.Connection, collection: Collection) -> None:
    members = sa.select(documents.c.id).filter_by(collection_id=collection.id)
    connection.execute(
        sa.delete(chunks).where(chunks.c.document_id.in_(members), chunks.c.embedder != collection.embedder)
    )


def with_ids(connection: sa.Connection, ids: Iterable[int]) -> dict[int, StoredChunk]:
    queries = (_SELECT.where(chunks.c.id.in_(some)).order_by(chunks.c.id) for some in slices(list(ids)))
    return {stored.id: stored for stored in _load(connection, queries)}


def of_documents(connection: sa.Connection, document_ids: Sequence[int], embedder: str) -> list[StoredChunk]:
    ordered = _SELECT.filter_by(embedder=embedder).order_by(chunks.c.document_id, chunks.c.position)
    return _load(connection, (ordered.where(chunks.c.document_id.in_(some)) for some in slices(document_ids)))


def known_vectors(connection: sa.Connection, digests: Sequence[str], embedder: str) -> dict[str, bytes]:
    """The vectors that any document already has for these texts."""
    found: dict[str, bytes] = {}
    for some in slices(digests):
        one_each = sa.select(sa.func.min(chunks.c.id)).where(chunks.c.digest.in_(some), chunks.c.embedder == embedder)
        query = sa.select(chunks.c.digest, chunks.c.vector).where(chunks.c.id.in_(one_each.group_by(chunks.c.digest)))
        found.update((digest, vector) for digest, vector in connection.execute(query))
    return found


def counts(connection: sa.Connection, collection: Collection, embedder: str) -> dict[int, int]:
    """How many chunks each document has for this embedder."""
    query = sa.select(chunks.c.document_id, sa.func.count()).join(documents).group_by(chunks.c.document_id)
    rows = connection.execute(query.where(documents.c.collection_id == collection.id, chunks.c.embedder == embedder))
    return {row[0]: row[1] for row in rows}


def with_gaps(connection: sa.Connection, document_ids: Sequence[int], embedder: str) -> set[int]:
    """The documents that lack a chunk before their last."""
    query = sa.select(chunks.c.document_id).where(chunks.c.document_id.in_(document_ids), chunks.c.embedder == embedder)
    lacking = query.group_by(chunks.c.document_id).having(sa.func.max(chunks.c.position) >= sa.func.count())
    return set(connection.scalars(lacking))


def exclude_from_reuse(connection: sa.Connection, document_id: int, embedder: str) -> None:
    """Keep `known_vectors` from giving this document's vectors, which its copies may have borrowed."""
    own = sa.select(chunks.c.digest).filter_by(document_id=document_id, embedder=embedder)
    connection.execute(
        sa.update(chunks).where(chunks.c.digest.in_(own), chunks.c.embedder == embedder).values(digest="")
    )


def vector_width(connection: sa.Connection, collection: Collection, embedder: str) -> int | None:
    """None while the collection has no vector of this embedder."""
    members = sa.select(documents.c.id).filter_by(collection_id=collection.id)
    query = sa.select(sa.func.length(chunks.c.vector)).where(chunks.c.document_id.in_(members))
    size = connection.scalar(query.where(chunks.c.embedder == embedder).limit(1))
    return size // 4 if size else None


def _load(connection: sa.Connection, queries: Iterable[sa.Executable]) -> list[StoredChunk]:
    """The chunks are all of one collection."""
    if not (rows := [row for query in queries for row in connection.execute(query)]):
        return []
    owners = by_id(connection, {row.document_id for row in rows})
    collection_id = connection.scalar(sa.select(documents.c.collection_id).filter_by(id=rows[0].document_id))
    paths = relative_paths.of_collection(connection, collection_id or 0)
    folders = {id_: paths.folders(each.path) for id_, each in owners.items()}
    return [StoredChunk(id_, owners[owner], vector, Chunk(*rest), folders[owner]) for id_, owner, vector, *rest in rows]
