"""Chunks and their vectors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from wellread.store import relative_paths
from wellread.store.collections import Collection
from wellread.store.database import slices
from wellread.store.documents import DocumentRow, by_id
from wellread.store.tables import chunks, documents, embedding_queue, vectors

Vector = NDArray[np.float32]
STORED_TYPE = np.dtype("<f2")
NO_VECTOR: Vector = np.empty(0, np.float32)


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
    vector: Vector = field(compare=False)  # empty if it has none
    chunk: Chunk
    folders: tuple[str, ...] = ()  # of the document's path from the ingested folder


_SELECT = sa.select(
    chunks.c.id, chunks.c.document_id, vectors.c.vector, *(chunks.c[each.name] for each in fields(Chunk))
).select_from(chunks.outerjoin(vectors))
_WITH_IDS = _SELECT.where(chunks.c.id.in_(sa.bindparam("ids", expanding=True))).order_by(chunks.c.id)
_HAS_A_VECTOR = sa.exists().where(vectors.c.chunk_id == chunks.c.id).correlate(chunks)
_ONE_FOR_EACH_TEXT = (
    sa.select(sa.func.min(chunks.c.id))
    .where(chunks.c.digest.in_(sa.bindparam("digests", expanding=True)), chunks.c.embedder == sa.bindparam("embedder"))
    .where(_HAS_A_VECTOR)
    .group_by(chunks.c.digest)
    .correlate(None)
)
_KNOWN = sa.select(chunks.c.digest, vectors.c.vector).join(vectors).where(chunks.c.id.in_(_ONE_FOR_EACH_TEXT))
_IDS = (
    sa.select(chunks.c.id)
    .filter_by(document_id=sa.bindparam("document_id"), embedder=sa.bindparam("embedder"))
    .order_by(chunks.c.position)
)
_INSERT, _ENQUEUE = sa.insert(chunks), sa.insert(embedding_queue)
_DELETE = sa.delete(chunks).filter_by(document_id=sa.bindparam("document_id"))
_COLLECTION = sa.select(documents.c.collection_id).filter_by(id=sa.bindparam("id"))
# As subqueries, or SQLite would begin with all the collection's chunks, though the queue is mostly empty.
_OF_COLLECTION = (
    sa.select(chunks.c.id)
    .join(documents)
    .where(documents.c.collection_id == sa.bindparam("collection"), chunks.c.embedder == sa.bindparam("embedder"))
)
_QUEUED = sa.select(embedding_queue.c.chunk_id).where(
    _OF_COLLECTION.where(chunks.c.id == embedding_queue.c.chunk_id).exists()
)
_COUNT_QUEUED = _QUEUED.with_only_columns(sa.func.count(embedding_queue.c.chunk_id))


def matrix_of(some: Iterable[StoredChunk], width: int = 0) -> Vector:
    """A row for each. That of a chunk with no vector is zeros, and so like no other."""
    own = [each.vector for each in some]
    zeros = np.zeros(width or max(map(len, own), default=0), np.float32)
    return np.stack([each if len(each) else zeros for each in own])


def add(
    connection: sa.Connection,
    document_id: int,
    embedder: str,
    content: Sequence[Chunk],
    embedded: Sequence[Vector | None],
) -> None:
    """A chunk whose vector is None joins the queue."""
    if not content:
        return
    own = {"document_id": document_id, "embedder": embedder}
    connection.execute(_INSERT, [{**own, "position": at, **vars(each)} for at, each in enumerate(content)])
    ids = connection.scalars(_IDS, own)
    by_id = dict(zip(ids, embedded, strict=True))
    _add_vectors(connection, {id_: each for id_, each in by_id.items() if each is not None and len(each)})
    if later := [{"chunk_id": id_} for id_, each in by_id.items() if each is None]:
        connection.execute(_ENQUEUE, later)


def _add_vectors(connection: sa.Connection, by_id: Mapping[int, Vector]) -> None:
    if by_id:
        connection.execute(sa.insert(vectors), [{"chunk_id": id_, "vector": _packed(x)} for id_, x in by_id.items()])


def queued(connection: sa.Connection, collection: Collection) -> list[int]:
    """The ids of the chunks that wait for a vector, in the order in which they were read."""
    return sorted(connection.scalars(_QUEUED, {"collection": collection.id, "embedder": collection.embedder}))


def count_queued(connection: sa.Connection, collection: Collection) -> int:
    return connection.scalar(_COUNT_QUEUED, {"collection": collection.id, "embedder": collection.embedder}) or 0


def fill_in(connection: sa.Connection, collection: Collection, by_digest: Mapping[str, Vector]) -> list[int]:
    """Give these vectors to the queued chunks that have their texts. Tells which documents now wait for no other."""
    is_queued, owners = sa.exists().where(embedding_queue.c.chunk_id == chunks.c.id), set[int]()
    is_own = sa.exists().where(documents.c.id == chunks.c.document_id, documents.c.collection_id == collection.id)
    waiting = sa.select(chunks.c.id, chunks.c.digest, chunks.c.document_id).where(is_queued, is_own)
    for digests in slices(list(by_digest)):
        query = waiting.where(chunks.c.digest.in_(digests), chunks.c.embedder == collection.embedder)
        rows = connection.execute(query.with_for_update(of=chunks)).all()  # so that no one deletes them meanwhile
        _add_vectors(connection, {row.id: by_digest[row.digest] for row in rows})
        for some in slices([row.id for row in rows]):
            connection.execute(sa.delete(embedding_queue).where(embedding_queue.c.chunk_id.in_(some)))
        owners |= {row.document_id for row in rows}
    rest = sa.select(chunks.c.document_id).where(is_queued).distinct()
    waiting_still = (connection.scalars(rest.where(chunks.c.document_id.in_(some))) for some in slices(list(owners)))
    return sorted(owners.difference(*waiting_still))


def delete(connection: sa.Connection, document_id: int, embedder: str | None = None) -> None:
    """Delete a document's chunks for one embedder, or for all."""
    connection.execute(_DELETE.filter_by(embedder=embedder) if embedder else _DELETE, {"document_id": document_id})


def delete_for_other_embedders(connection: sa.Connection, collection: Collection) -> None:
    members = sa.select(documents.c.id).filter_by(collection_id=collection.id)
    connection.execute(
        sa.delete(chunks).where(chunks.c.document_id.in_(members), chunks.c.embedder != collection.embedder)
    )


def with_ids(connection: sa.Connection, ids: Iterable[int]) -> dict[int, StoredChunk]:
    rows = [row for some in slices(list(ids)) for row in connection.execute(_WITH_IDS, {"ids": some}).all()]
    return {stored.id: stored for stored in _load(connection, rows)}


def of_documents(connection: sa.Connection, document_ids: Sequence[int], embedder: str) -> list[StoredChunk]:
    ordered = _SELECT.where(chunks.c.embedder == embedder).order_by(chunks.c.document_id, chunks.c.position)
    queries = (ordered.where(chunks.c.document_id.in_(some)) for some in slices(document_ids))
    return _load(connection, [row for query in queries for row in connection.execute(query).all()])


def known_vectors(connection: sa.Connection, digests: Sequence[str], embedder: str) -> dict[str, Vector]:
    """The vectors that any document already has for these texts."""
    batches = (connection.execute(_KNOWN, {"digests": some, "embedder": embedder}) for some in slices(digests))
    return {digest: _unpacked(vector) for rows in batches for digest, vector in rows}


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
    same = chunks.c.digest.in_(own), chunks.c.embedder == embedder, _HAS_A_VECTOR
    connection.execute(sa.update(chunks).where(*same).values(digest=""))


def vector_width(connection: sa.Connection, collection: Collection, embedder: str) -> int | None:
    """None while the collection has no vector of this embedder."""
    members = sa.select(documents.c.id).filter_by(collection_id=collection.id)
    query = sa.select(sa.func.length(vectors.c.vector)).join(chunks).where(chunks.c.document_id.in_(members))
    size = connection.scalar(query.where(chunks.c.embedder == embedder).limit(1))
    return size // STORED_TYPE.itemsize if size else None


def _load(connection: sa.Connection, rows: Sequence[Sequence[Any]]) -> list[StoredChunk]:
    """The chunks are all of one collection."""
    if not rows:
        return []
    owners = by_id(connection, {row[1] for row in rows})
    collection_id = connection.scalar(_COLLECTION, {"id": rows[0][1]})
    paths = relative_paths.of_collection(connection, collection_id or 0)
    folders = {id_: paths.folders(each.path) for id_, each in owners.items()}
    return [
        StoredChunk(id_, owners[owner], _unpacked(vector), Chunk(*rest), folders[owner])
        for id_, owner, vector, *rest in rows
    ]


def _packed(vector: Vector) -> bytes:
    return vector.astype(STORED_TYPE).tobytes()


def _unpacked(stored: bytes | None) -> Vector:
    """A damaged one, of an odd length, must still reach `doctor`."""
    return np.frombuffer(stored or b"", STORED_TYPE, len(stored or b"") // 2).astype(np.float32)
