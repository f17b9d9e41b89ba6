"""Runs, their append-only logs, cached replies, and which run answered which turn of a chat."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from wellread.errors import StoreError
from wellread.store.database import MAY_WRITE, Database, slices
from wellread.store.tables import (
    cached_replies,
    collections,
    deleted_collections,
    file_uses,
    run_events,
    runs,
    threads,
    turns,
)

EVENT_VERSION = 1
_HEADS = sa.select(runs.c.id, runs.c.status, runs.c.last_seq)
_HEADS_IN = _HEADS.where(runs.c.id.in_(sa.bindparam("ids", expanding=True)))
_HEADS_ANY = _HEADS.where(runs.c.id == sa.any_(sa.bindparam("ids", type_=sa.ARRAY(sa.BigInteger))))  # stays prepared
_CREATE = sa.insert(runs).returning(runs.c.id)
_TAKE_LEASE = sa.update(runs).filter_by(id=sa.bindparam("run")).values(lease=runs.c.lease + 1).returning(runs.c.lease)
_UPDATE = sa.update(runs).where(runs.c.id == sa.bindparam("run"))
_ADVANCE = _UPDATE.where(runs.c.lease == sa.bindparam("holder"), runs.c.last_seq == sa.bindparam("seen"))
_INSERT = sa.insert(run_events)


@dataclass(frozen=True)
class Event:
    """One entry of a run's log. `seq` counts from 1, and it and `at` are set as the event is appended."""

    kind: str
    envelope: dict[str, Any] = field(default_factory=dict)
    payload: dict[str, Any] = field(default_factory=dict)
    seq: int = 0
    at: float = 0
    version: int = EVENT_VERSION


@dataclass(frozen=True)
class RunRow:
    id: int
    name: str
    agent: str
    user: str
    thread: str
    previous_id: int | None
    lease: int
    status: str
    last_seq: int
    updated: float
    parent_id: int | None = None


# Built once, because they run at every step.
_ROWS = sa.select(*(runs.c[column.name] for column in fields(RunRow)))
_BY_ID = _ROWS.where(runs.c.id == sa.bindparam("run"))
_BY_NAME = _ROWS.where(runs.c.name == sa.bindparam("name"))
_EVENTS = (
    sa.select(*(run_events.c[column.name] for column in fields(Event)))
    .where(run_events.c.run_id == sa.bindparam("run"))
    .where(run_events.c.seq.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(run_events.c.seq)
)


@dataclass(frozen=True)
class ChatTurn:
    run_id: int
    user: str
    asked: str
    answered: str | None
    request: str | None
    message: str


class Head(NamedTuple):
    """How far a run has come."""

    id: int
    status: str
    last_seq: int


def find(connection: sa.Connection, name: str) -> RunRow | None:
    return _one(connection.execute(_BY_NAME, {"name": name}))


def by_id(connection: sa.Connection, id_: int) -> RunRow | None:
    return _one(connection.execute(_BY_ID, {"run": id_}))


def with_ids(connection: sa.Connection, ids: Sequence[int]) -> dict[int, RunRow]:
    queries = (_ROWS.where(runs.c.id.in_(some)) for some in slices(ids))
    return {row.id: RunRow(*row) for query in queries for row in connection.execute(query)}


def heads(connection: sa.Connection, ids: Sequence[int]) -> dict[int, Head]:
    query = _HEADS_ANY if connection.dialect.name == "postgresql" else _HEADS_IN
    return {row[0]: Head(*row) for some in slices(ids) for row in connection.execute(query, {"ids": some})}


def count(connection: sa.Connection, status: str) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(runs).filter_by(status=status)).scalar_one()


def newest(
    connection: sa.Connection, limit: int | None, *, roots_only: bool = False, **equal: str | None
) -> list[RunRow]:
    query = _ROWS.filter_by(**{name: value for name, value in equal.items() if value is not None})
    query = query.where(runs.c.parent_id.is_(None)) if roots_only else query
    return [RunRow(*row) for row in connection.execute(query.order_by(runs.c.id.desc()).limit(limit))]


def create(connection: sa.Connection, name: str, agent: str, user: str, thread: str, previous_id: int | None) -> int:
    values = {"name": name, "agent": agent, "user": user, "thread": thread, "previous_id": previous_id}
    return int(
        connection.execute(
            _CREATE, values | {"lease": 0, "status": "running", "last_seq": 0, "updated": 0}
        ).scalar_one()
    )


def set_parent(connection: sa.Connection, id_: int, parent_id: int) -> None:
    connection.execute(_UPDATE, {"run": id_, "parent_id": parent_id})


def descendants(connection: sa.Connection, id_: int) -> list[RunRow]:
    children = [RunRow(*row) for row in connection.execute(_ROWS.filter_by(parent_id=id_).order_by(runs.c.id))]
    return [each for child in children for each in (child, *descendants(connection, child.id))]


def envelopes(connection: sa.Connection, ids: Sequence[int]) -> list[dict[str, Any]]:
    queries = (sa.select(run_events.c.envelope).where(run_events.c.run_id.in_(some)) for some in slices(ids))
    return [each for query in queries for each in connection.scalars(query)]


def take_lease(connection: sa.Connection, id_: int) -> int | None:
    return connection.execute(_TAKE_LEASE, {"run": id_}).scalar()


def append(connection: sa.Connection, id_: int, added: Sequence[Event], status: str) -> None:
    insert(connection, id_, added)
    connection.execute(_UPDATE, {"run": id_, "status": status, "last_seq": added[-1].seq, "updated": added[-1].at})


def advance(connection: sa.Connection, id_: int, lease: int, seq: int) -> bool:
    """Count one more event, if the run still has this lease and ends at this event."""
    values = {"run": id_, "holder": lease, "seen": seq, "last_seq": seq + 1, "updated": time.time()}
    return bool(connection.execute(_ADVANCE, values).rowcount)


def insert(connection: sa.Connection, id_: int, added: Sequence[Event]) -> None:
    connection.execute(_INSERT, [{"run_id": id_, **vars(event)} for event in added])


def try_to_append(database: Database, id_: int, lease: int, event: Event) -> bool:
    """`advance` and `insert` as one `Database.try_to_write`, for an event that leaves the run's status as it is."""
    values = {f"new_{name}": value for name, value in vars(event).items()}
    return database.try_to_write(_advance_and_insert(), values | {"run": id_, "holder": lease, "seen": event.seq - 1})


@cache
def _advance_and_insert() -> sa.Executable:
    new = {each.name: sa.bindparam(f"new_{each.name}", type_=run_events.c[each.name].type) for each in fields(Event)}
    advanced = _ADVANCE.where(MAY_WRITE).values(last_seq=new["seq"], updated=new["at"]).returning(runs.c.id).cte()
    statement = _INSERT.from_select(["run_id", *new], sa.select(advanced.c.id, *new.values()))
    return statement.execution_options(preserve_rowcount=True)


def set_status(connection: sa.Connection, id_: int, status: str) -> None:
    connection.execute(_UPDATE, {"run": id_, "status": status})


def events(connection: sa.Connection, id_: int, after: int = 0, through: int = 2**31 - 1) -> list[Event]:
    found = [Event(*row) for row in connection.execute(_EVENTS, {"run": id_, "first": after + 1, "last": through})]
    if any(event.version > EVENT_VERSION for event in found):
        raise StoreError("This run was written by a newer Wellread. Upgrade Wellread. Nothing was changed.")
    return found


def drawn_on(connection: sa.Connection, name: str, field: str) -> set[str]:
    """The `sources` or the `marks` of a run, and of the runs that it continues."""
    found, row = set[str](), find(connection, name)
    while row:
        envelopes = connection.scalars(sa.select(run_events.c.envelope).filter_by(run_id=row.id))
        found.update(each for envelope in envelopes for each in envelope.get(field, ()))
        row = by_id(connection, row.previous_id) if row.previous_id else None
    return found


def delete(connection: sa.Connection, ids: Sequence[int]) -> None:
    """A thread's title goes with its last run. One that may have attachments stays listed, to be deleted."""
    in_thread = sa.select(runs.c.id).where(runs.c.user == threads.c.user, runs.c.thread == threads.c.name)
    for some in slices(ids):
        is_emptied = sa.and_(in_thread.exists(), ~in_thread.where(runs.c.id.not_in(some)).exists())
        connection.execute(sa.update(threads).where(is_emptied).values(title=None))
        connection.execute(sa.delete(threads).where(is_emptied, threads.c.collection.is_(None)))
        connection.execute(sa.delete(runs).where(runs.c.id.in_(some)))


def blank(connection: sa.Connection, id_: int, after: int) -> int:
    """Empty a run's payloads, and tell how many cached replies went with them."""
    connection.execute(sa.update(run_events).filter_by(run_id=id_).where(run_events.c.seq > after).values(payload={}))
    connection.execute(sa.delete(file_uses).filter_by(run_id=id_))
    return drop_cached_replies(connection, id_)


def rewrite(connection: sa.Connection, id_: int, changed: Sequence[Event]) -> None:
    """Only erasure, and renaming a collection, change a payload."""
    for event in changed:
        connection.execute(sa.update(run_events).filter_by(run_id=id_, seq=event.seq).values(payload=event.payload))


def drop_cached_replies(connection: sa.Connection, id_: int) -> int:
    return connection.execute(sa.delete(cached_replies).filter_by(run_id=id_)).rowcount


def any_local_only(connection: sa.Connection, sources: Collection[str]) -> bool:
    """Whether any of a run's sources, such as "collection:KEY", is a collection that is now local-only."""
    marked = sa.union(*(sa.select(each.c.key).where(each.c.local_only) for each in (collections, deleted_collections)))
    return any(f"collection:{key}" in sources for key in connection.scalars(marked))


def collection_of(started: Event) -> str | None:
    """The collection that a run of the assistant was asked about."""
    context = started.payload.get("context") if started.envelope.get("built_in") else None
    return context.get("collection") if context else None


def asking_about(connection: sa.Connection, collection: str) -> list[tuple[RunRow, Event]]:
    """Each with its first event."""
    mentions = sa.type_coerce(run_events.c.payload, sa.Text).contains(f'"{collection}"', autoescape=True)
    rows = with_ids(
        connection, connection.scalars(sa.select(run_events.c.run_id).filter_by(seq=1).where(mentions)).all()
    )
    starts = ((row, events(connection, row.id, through=1)[0]) for row in rows.values())
    return [(row, started) for row, started in starts if collection_of(started) == collection]


def cached_reply(connection: sa.Connection, digest: str) -> dict[str, Any] | None:
    found: dict[str, Any] | None = connection.scalar(sa.select(cached_replies.c.reply).filter_by(digest=digest))
    return found


def cache_reply(connection: sa.Connection, digest: str, run_id: int, reply: dict[str, Any]) -> None:
    connection.execute(sa.delete(cached_replies).filter_by(digest=digest))
    connection.execute(sa.insert(cached_replies).values(digest=digest, run_id=run_id, reply=reply))


def find_turns(connection: sa.Connection, user: str, column: str, digests: Sequence[str]) -> list[ChatTurn]:
    """Oldest first."""
    queries = (sa.select(turns).filter_by(user=user).where(turns.c[column].in_(some)) for some in slices(digests))
    return sorted(
        (ChatTurn(*row) for query in queries for row in connection.execute(query)), key=lambda each: each.run_id
    )


def turn_of(connection: sa.Connection, run_id: int) -> ChatTurn | None:
    row = connection.execute(sa.select(turns).filter_by(run_id=run_id)).first()
    return ChatTurn(*row) if row else None


def is_newest_turn(connection: sa.Connection, turn: ChatTurn) -> bool:
    later = sa.select(turns.c.run_id).filter_by(user=turn.user).where(turns.c.run_id > turn.run_id)
    return connection.execute(later.limit(1)).first() is None


def add_turn(connection: sa.Connection, turn: ChatTurn) -> None:
    connection.execute(sa.insert(turns), vars(turn))


def set_answered(connection: sa.Connection, run_id: int, digest: str) -> None:
    connection.execute(sa.update(turns).filter_by(run_id=run_id).values(answered=digest))


def _one(result: sa.Result[*tuple[Any, ...]]) -> RunRow | None:
    row = result.first()
    return RunRow(*row) if row else None
