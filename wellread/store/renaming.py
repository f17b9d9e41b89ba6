"""Renaming and deleting a collection, with all in the record that goes by its name."""

from dataclasses import replace

import sqlalchemy as sa

from wellread.store import evaluation, keys, proposals, runs, tables, uploads
from wellread.store.collections import Collection, deleted_keys, every, find
from wellread.store.tables import collections, deleted_collections

DELETED = "{} (deleted)"  # what conversations and rules call a collection that is gone. None can have such a name


def rename(connection: sa.Connection, collection: Collection, name: str) -> None:
    """With all that names it, so that nothing is left for a later collection of the old name."""
    connection.execute(sa.update(collections).filter_by(id=collection.id).values(name=name))
    connection.execute(sa.update(tables.upload_queue).filter_by(collection=collection.name).values(collection=name))
    _rename_in_access(connection, collection.name, name)
    _rename_in_work(connection, collection.name, name)


def delete(connection: sa.Connection, collection: Collection, by: str) -> None:
    """With its documents and cases. Its rules end, and keys and members lose it. The caller drops its index."""
    name = collection.name
    readers = [each.name for each in keys.every(connection) if each.collections is None or name in each.collections]
    members = [each for each in keys.every_member(connection) if each.collections is not None]
    barred = [each.user for each in members if name not in (each.collections or ())]
    kept = {"local_only": collection.local_only, "reading_keys": readers, "barred_members": barred}
    connection.execute(sa.insert(deleted_collections).values(key=collection.key, **kept))
    for rule in proposals.with_scope(connection, f"collection:{name}"):
        if how := {"active": "revoked", "proposed": "rejected"}.get(rule.status):
            proposals.close(connection, rule, how, by, f"The collection {name} was deleted.")
    evaluation.drop(connection, None, lambda case: case.content.get("collection") == name)
    connection.execute(sa.delete(tables.upload_queue).filter_by(collection=name))
    connection.execute(
        sa.update(tables.threads).filter_by(collection=collection.key).values(collection=None, sources=[])
    )
    _rename_in_access(connection, name, None)
    _rename_in_work(connection, name, DELETED.format(name))
    connection.execute(sa.delete(collections).filter_by(id=collection.id))


def has_uploads_to_read(connection: sa.Connection, name: str) -> bool:
    queue = tables.upload_queue
    unread = sa.select(queue.c.id).filter_by(collection=name).where(queue.c.state.in_(uploads.PENDING))
    return connection.scalar(unread.limit(1)) is not None


def follow_renames(home: sa.Connection, backup: sa.Connection) -> None:
    """A restore keeps the home's keys, so a name must go on meaning the collection that it means there."""
    names, deleted = {each.key: each.name for each in every(home)}, deleted_keys(home)
    wanted = {}
    for each in every(backup):
        is_displaced = each.key in deleted and each.name in names.values()
        name = f"{each.name[:55]}-{each.key[:8]}" if is_displaced else names.get(each.key, each.name)
        if name != each.name:
            wanted[each] = name
    for each in wanted:  # first out of the way, since two may have swapped names
        rename(backup, each, each.key)
    for each, name in wanted.items():
        if holder := find(backup, name):
            rename(backup, holder, f"{name[:55]}-{holder.key[:8]}")
        rename(backup, replace(each, name=each.key), name)


def _rename_in_access(connection: sa.Connection, old: str, new: str | None) -> None:
    """A list that this empties allows no collection. Only a missing list allows all."""
    for table in (tables.keys, tables.members):
        (id_,) = table.primary_key
        for whose, names in connection.execute(sa.select(id_, table.c.collections)).all():
            if old in (names or ()):
                renamed = dict.fromkeys(new if each == old else each for each in names)
                connection.execute(sa.update(table).where(id_ == whose).values(collections=[*filter(None, renamed)]))


def _rename_in_work(connection: sa.Connection, old: str, new: str) -> None:
    proposals.rename_scope(connection, f"collection:{old}", f"collection:{new}")
    for row, started in runs.asking_about(connection, old):
        context = started.payload["context"] | {"collection": new}
        runs.rewrite(connection, row.id, [replace(started, payload=started.payload | {"context": context})])
    for table in (tables.eval_cases, tables.eval_baselines):
        (id_,) = table.primary_key
        for which, content in connection.execute(sa.select(id_, table.c.content)).all():
            if content.get("collection") == old:
                connection.execute(sa.update(table).where(id_ == which).values(content=content | {"collection": new}))
