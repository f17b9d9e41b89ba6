"""Each user's space, and its change feed."""

import uuid
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from wellread.errors import StoreError
from wellread.store.collections import Models
from wellread.store.feed import Feed
from wellread.store.tables import memories, memory_changes, proposals, spaces

FEED = Feed(spaces, memory_changes.c.space_id, memory_changes.c.memory_id)
_KEY = sa.select(spaces.c.key).filter_by(id=sa.bindparam("id"))


@dataclass(frozen=True)
class Space:
    id: int
    user: str
    preset: str
    embedder: str
    reranker: str
    key: str
    generation: int
    last_change: int
    unscrubbed: int


def find(connection: sa.Connection, user: str) -> Space | None:
    return _one(connection, spaces.c.user == user)


def by_id(connection: sa.Connection, id_: int) -> Space | None:
    return _one(connection, spaces.c.id == id_)


def every(connection: sa.Connection, *, only_unscrubbed: bool = False) -> list[Space]:
    query = sa.select(spaces).where(spaces.c.unscrubbed >= int(only_unscrubbed))
    return sorted((Space(*row) for row in connection.execute(query)), key=lambda each: each.user)


def holding(connection: sa.Connection, name: str) -> Space | None:
    """The space of the memory or proposal with this id."""
    owners = sa.union(*(sa.select(table.c.space_id).filter_by(name=name) for table in (memories, proposals)))
    return _one(connection, spaces.c.id.in_(owners))


def current(connection: sa.Connection, space: Space) -> Space:
    found = _one(connection, spaces.c.id == space.id)
    if not found or (found.key, found.embedder) != (space.key, space.embedder):
        raise StoreError(f"The memories of {space.user} were erased, restored or reindexed meanwhile. Try again.")
    return found


def refuse_if_replaced(connection: sa.Connection, space: Space) -> None:
    """Another home's backup can give this id to another user."""
    if connection.scalar(_KEY, {"id": space.id}) not in (space.key, None):
        raise StoreError(f"The memories of {space.user} were replaced by a restore meanwhile. Try again.")


def find_or_create(connection: sa.Connection, user: str, models: Models) -> Space:
    if found := find(connection, user):
        return found
    values = {"user": user, "key": uuid.uuid4().hex, "generation": 1, "last_change": 0, "unscrubbed": 0}
    return Space(**connection.execute(sa.insert(spaces).returning(spaces), values | asdict(models)).mappings().one())


def update(connection: sa.Connection, space: Space, **values: object) -> None:
    connection.execute(sa.update(spaces).filter_by(id=space.id).values(**values))


def count_unscrubbed(connection: sa.Connection, space: Space, change: int) -> None:
    count = spaces.c.unscrubbed + change
    update(connection, space, unscrubbed=sa.case((count < 0, 0), else_=count))


def _one(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> Space | None:
    row = connection.execute(sa.select(spaces).where(condition)).first()
    return Space(*row) if row else None
