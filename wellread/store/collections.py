"""Collections, the paths that feed them, and the paths that were removed from them."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import sqlalchemy as sa

from wellread.errors import StoreError
from wellread.store import feed, relative_paths
from wellread.store.database import Database, Lock
from wellread.store.tables import collections, deleted_collections, documents, removals, roots

_UNFINISHED = sa.select(roots.c.path).where(roots.c.collection_id == sa.bindparam("id"), roots.c.unfinished)
_CURRENT = sa.select(collections).filter_by(id=sa.bindparam("id"), key=sa.bindparam("key"))
_DELETE_ROOT = sa.delete(roots).where(*(column == sa.bindparam(column.name) for column in roots.primary_key))


@dataclass(frozen=True)
class Models:
    preset: str
    embedder: str
    reranker: str


@dataclass(frozen=True)
class Collection:
    id: int
    name: str
    preset: str
    embedder: str
    reranker: str
    key: str
    generation: int
    last_change: int
    local_only: bool = False
    weights: dict[str, float] | None = field(default=None, hash=False)
    trusted: bool = False


@dataclass(frozen=True)
class Root:
    """A path that the user named or, with `link`, one that a symlink leads to."""

    path: str
    link: str = ""

    @classmethod
    def of_a_mount(cls, path: str) -> "Root":
        """A drive that is mounted at or under a root. It is its own link, so it lasts while walks meet it."""
        return cls(path, path)


def every(connection: sa.Connection) -> list[Collection]:
    return sorted((Collection(*row) for row in connection.execute(sa.select(collections))), key=lambda each: each.name)


def find(connection: sa.Connection, name: str) -> Collection | None:
    row = connection.execute(sa.select(collections).where(collections.c.name == name)).first()
    return Collection(*row) if row else None


def current(connection: sa.Connection, collection: Collection) -> Collection:
    row = connection.execute(_CURRENT, {"id": collection.id, "key": collection.key}).first()
    if not row:
        raise StoreError(f"Collection {collection.name} was deleted, or replaced by a restore, meanwhile. Try again.")
    return Collection(*row)


def find_or_create(connection: sa.Connection, name: str, models: Models) -> Collection:
    if found := find(connection, name):
        return found
    create = sa.insert(collections).values(name=name, key=uuid.uuid4().hex, generation=1, last_change=0)
    create = create.values(**asdict(models))
    return Collection(**connection.execute(create.returning(collections)).mappings().one())


def deleted_keys(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(deleted_collections.c.key)))


def deleted_and_barred(connection: sa.Connection, key: str | None, member: str | None) -> set[str]:
    """The keys of the deleted collections that this API key, or this member, could not read."""
    return {
        each.key
        for each in connection.execute(sa.select(deleted_collections))
        if (key and key not in each.reading_keys) or member in each.barred_members
    }


def switch(connection: sa.Connection, successor: Collection) -> None:
    """Make the successor's models and index the collection's own."""
    values = {name: getattr(successor, name) for name in ("preset", "embedder", "reranker", "generation", "weights")}
    connection.execute(sa.update(collections).filter_by(id=successor.id), values)


def mark(connection: sa.Connection, collection: Collection, *, local_only: bool) -> None:
    connection.execute(sa.update(collections).filter_by(id=collection.id).values(local_only=local_only))


def trust(connection: sa.Connection, collection: Collection, *, trusted: bool) -> None:
    connection.execute(sa.update(collections).filter_by(id=collection.id).values(trusted=trusted))


def set_weights(connection: sa.Connection, collection: Collection, weights: dict[str, float] | None) -> None:
    connection.execute(sa.update(collections).filter_by(id=collection.id).values(weights=weights))


def models_of(collection: Collection) -> Models:
    return Models(collection.preset, collection.embedder, collection.reranker)


def check_embedder(connection: sa.Connection, collection: Collection) -> None:
    if current(connection, collection).embedder != collection.embedder:
        raise StoreError(f"Collection {collection.name} was reindexed with another embedder meanwhile. Try again.")


def roots_of(connection: sa.Connection, collection: Collection) -> set[Root]:
    query = sa.select(roots.c.path, roots.c.link).where(roots.c.collection_id == collection.id)
    return {Root(*row) for row in connection.execute(query)}


def unfinished_roots(connection: sa.Connection, collection: Collection) -> list[str]:
    return sorted(connection.scalars(_UNFINISHED, {"id": collection.id}))


def save_roots(connection: sa.Connection, collection: Collection, saved: Iterable[Root], *, unfinished: bool) -> None:
    if rows := [{"collection_id": collection.id, "unfinished": unfinished, **vars(root)} for root in saved]:
        with _announcing_new_folders(connection, collection):
            connection.execute(_DELETE_ROOT, rows)
            connection.execute(sa.insert(roots), rows)


def forget_roots(connection: sa.Connection, collection: Collection, gone: Iterable[Root]) -> None:
    if rows := [{"collection_id": collection.id, **vars(root)} for root in gone]:
        with _announcing_new_folders(connection, collection):
            connection.execute(_DELETE_ROOT, rows)


@contextmanager
def _announcing_new_folders(connection: sa.Connection, collection: Collection) -> Iterator[None]:
    """An index holds the folders between a root and a file, so it must hear when other roots change those."""
    before = relative_paths.of_collection(connection, collection.id)
    yield
    if (after := relative_paths.of_collection(connection, collection.id)) is not before:
        every = connection.execute(sa.select(documents.c.id, documents.c.path).filter_by(collection_id=collection.id))
        changed = [id_ for id_, path in every if before.folders_below_root(path) != after.folders_below_root(path)]
        feed.announce(connection, collection, changed)


def removals_of(connection: sa.Connection, collection: Collection) -> set[str]:
    return set(connection.scalars(sa.select(removals.c.path).where(removals.c.collection_id == collection.id)))


def add_removal(connection: sa.Connection, collection: Collection, path: str) -> None:
    drop_removal(connection, collection, path)
    connection.execute(sa.insert(removals).values(collection_id=collection.id, path=path))


def drop_removal(connection: sa.Connection, collection: Collection, path: str) -> None:
    connection.execute(sa.delete(removals).filter_by(collection_id=collection.id, path=path))


def ingest_lock(database: Database, name: str) -> Lock:
    """Held for a whole ingest or reindex of one collection."""
    return database.lock(f"ingest-{name}")
