"""The files of an ingest that is spread over workers. They are listed here, so that a workflow carries only ids."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from wellread.store.tables import ingest_batches

Json = dict[str, Any]


def add(connection: sa.Connection, collection_id: int, contents: Sequence[Json]) -> None:
    rows = [{"collection_id": collection_id, "content": each, "outcome": {}, "is_done": False} for each in contents]
    connection.execute(sa.insert(ingest_batches), rows)


def find(connection: sa.Connection, id_: int) -> sa.Row[Any] | None:
    return connection.execute(sa.select(ingest_batches).filter_by(id=id_)).first()


def undone(connection: sa.Connection, collection_id: int, after: int = 0, limit: int | None = None) -> list[int]:
    query = sa.select(ingest_batches.c.id).filter_by(collection_id=collection_id, is_done=False)
    return list(connection.scalars(query.where(ingest_batches.c.id > after).order_by(ingest_batches.c.id).limit(limit)))


def collections_with_undone(connection: sa.Connection) -> list[int]:
    return list(connection.scalars(sa.select(ingest_batches.c.collection_id).filter_by(is_done=False).distinct()))


def note(connection: sa.Connection, id_: int, outcome: Json, *, is_done: bool) -> bool:
    """False if the batch has been called off, or another worker has finished it."""
    change = sa.update(ingest_batches).filter_by(id=id_, is_done=False).values(outcome=outcome, is_done=is_done)
    return bool(connection.execute(change).rowcount)


def any_exist(connection: sa.Connection, collection_id: int) -> bool:
    query = sa.select(ingest_batches.c.id).filter_by(collection_id=collection_id).limit(1)
    return connection.scalar(query) is not None


def outcomes(connection: sa.Connection, collection_id: int) -> list[Json]:
    return list(connection.scalars(sa.select(ingest_batches.c.outcome).filter_by(collection_id=collection_id)))


def cancel(connection: sa.Connection, collection_id: int) -> None:
    connection.execute(sa.delete(ingest_batches).filter_by(collection_id=collection_id))
