"""The durable queue of work on messages that have been stored."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from wellread.store.memories import MemoryRow
from wellread.store.spaces import Space
from wellread.store.tables import memories, memory_jobs, runs, spaces

Kind = Literal["extract", "settle", "forget"]


@dataclass(frozen=True)
class MemoryJob:
    id: int
    memory_id: int
    progress: int
    user: str


_SELECT = sa.select(memory_jobs.c.id, memory_jobs.c.memory_id, memory_jobs.c.progress, spaces.c.user).join_from(
    memory_jobs, spaces, memory_jobs.c.space_id == spaces.c.id
)


def add(connection: sa.Connection, space: Space, kind: Kind, messages: Iterable[MemoryRow], due: float = 0) -> None:
    rows = [{"space_id": space.id, "memory_id": each.id, "kind": kind, "due": due, "progress": 0} for each in messages]
    if rows:
        connection.execute(sa.insert(memory_jobs), rows)


def next_to_extract(
    connection: sa.Connection, now: float, user: str | None, *, run: str | None = None, skipping: Iterable[int] = ()
) -> MemoryJob | None:
    """The oldest that is due, since a later message may correct it. `run` names one, due or not."""
    query = _SELECT.join(memories, memories.c.id == memory_jobs.c.memory_id).where(memory_jobs.c.kind == "extract")
    query = query.where(memories.c.run == run) if run else query.where(memory_jobs.c.due <= now)
    query = query.where(memory_jobs.c.id.not_in(list(skipping)), sa.true() if user is None else spaces.c.user == user)
    row = connection.execute(query.order_by(memories.c.said, memory_jobs.c.id).limit(1)).first()
    return MemoryJob(*row) if row else None


def to_settle(connection: sa.Connection, space: Space) -> list[MemoryJob]:
    """Those whose run has stopped since it was last seen, or is gone."""
    query = _SELECT.join(memories, memories.c.id == memory_jobs.c.memory_id).outerjoin(
        runs, runs.c.name == memories.c.run
    )
    has_news = sa.and_(runs.c.status.not_in(("running", "waiting")), runs.c.last_seq != memory_jobs.c.progress)
    mine = query.where(
        memory_jobs.c.space_id == space.id, memory_jobs.c.kind == "settle", sa.or_(runs.c.id.is_(None), has_news)
    )
    return [MemoryJob(*row) for row in connection.execute(mine.order_by(memory_jobs.c.id))]


def waiting(connection: sa.Connection, user: str | None) -> int:
    query = _SELECT.where(memory_jobs.c.kind == "extract", sa.true() if user is None else spaces.c.user == user)
    return int(connection.execute(sa.select(sa.func.count()).select_from(query.subquery())).scalar_one())


def postpone(connection: sa.Connection, job: MemoryJob, due: float, progress: int) -> bool:
    """False if the job is gone: another process did it, or its message was forgotten."""
    return bool(
        connection.execute(sa.update(memory_jobs).filter_by(id=job.id).values(due=due, progress=progress)).rowcount
    )


def finish(connection: sa.Connection, job: MemoryJob) -> bool:
    """False if the job is gone already."""
    return bool(connection.execute(sa.delete(memory_jobs).filter_by(id=job.id)).rowcount)


def renew_extraction(connection: sa.Connection, space: Space, message: MemoryRow) -> None:
    """For a message whose text has changed: what a model is reading of the old one is then not saved."""
    if connection.execute(sa.delete(memory_jobs).filter_by(memory_id=message.id, kind="extract")).rowcount:
        add(connection, space, "extract", [message])


def queued(connection: sa.Connection, space: Space, kind: Kind = "extract") -> set[int]:
    """The messages that wait, by default for a model to read them."""
    return set(connection.scalars(sa.select(memory_jobs.c.memory_id).filter_by(space_id=space.id, kind=kind)))


def spaces_due(connection: sa.Connection, now: float) -> list[int]:
    query = sa.select(memory_jobs.c.space_id).where(memory_jobs.c.kind == "extract", memory_jobs.c.due <= now)
    return list(connection.scalars(query.distinct()))
