"""What is known of a memory without its words: the runs that used it, and that it was forgotten."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from wellread.store.database import slices
from wellread.store.tables import forgotten, memories, proposals, uses


def record_uses(connection: sa.Connection, run: str, names: Sequence[str]) -> set[str]:
    """Gives the names that still exist. Only those may be shown to the run, or erasure would miss it."""
    there = {
        name
        for table in (memories, proposals)
        for some in slices(names)
        for name in connection.scalars(sa.select(table.c.name).where(table.c.name.in_(some)))
    }
    new = there - set(connection.scalars(sa.select(uses.c.memory).filter_by(run=run)))
    if new:
        connection.execute(sa.insert(uses), [{"memory": name, "run": run, "at": time.time()} for name in new])
    return there


def uses_of(connection: sa.Connection, names: Iterable[str]) -> dict[str, float]:
    """When each run first used any of these."""
    query = sa.select(uses.c.run, uses.c.at).order_by(uses.c.at)
    queries = (query.where(uses.c.memory.in_(some)) for some in slices(list(names)))
    return {row.run: row.at for each in queries for row in connection.execute(each)}


def drop_uses(connection: sa.Connection, column: str, names: Iterable[str]) -> None:
    for some in slices(list(names)):
        connection.execute(sa.delete(uses).where(uses.c[column].in_(some)))


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def owner_of_documents(collection_key: str) -> str:
    """In place of a user's name, for the tombstones of purged documents. No name has a line break."""
    return f"\n{collection_key}"


def digest_of_document(path_or_id: object) -> str:
    return digest(ascii(path_or_id))


def tombstones(connection: sa.Connection, user: str) -> dict[str, float]:
    query = sa.select(forgotten.c.digest, forgotten.c.at).filter_by(owner=digest(user))
    return {row.digest: row.at for row in connection.execute(query)}


def add_tombstones(connection: sa.Connection, user: str, times: Mapping[str, float]) -> None:
    owner, known = digest(user), tombstones(connection, user)
    newer = [each for each, at in times.items() if at > known.get(each, float("-inf"))]
    for some in slices(newer):
        connection.execute(sa.delete(forgotten).filter_by(owner=owner).where(forgotten.c.digest.in_(some)))
        connection.execute(sa.insert(forgotten), [{"owner": owner, "digest": each, "at": times[each]} for each in some])
