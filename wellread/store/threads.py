"""A user's conversations: listing and searching their runs by thread, and what the user has chosen for each."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from wellread.store.database import slices
from wellread.store.tables import run_events, runs, threads

SEARCHED_AT_ONCE = 100  # threads
_SPOKEN = sa.and_(run_events.c.run_id == runs.c.id, run_events.c.kind.in_(("started", "ended")))


@dataclass(frozen=True)
class ThreadRow:
    """The table explains the fields."""

    user: str
    name: str
    created: float
    title: str | None
    collection: str | None
    sources: list[str]


class ThreadHead(NamedTuple):
    """`opener` is the run of its first question, as that was last edited. With no runs yet, it is None."""

    name: str
    title: str | None
    updated: float
    opener: int | None


def find(connection: sa.Connection, user: str, name: str) -> ThreadRow | None:
    row = connection.execute(sa.select(threads).filter_by(user=user, name=name)).first()
    return ThreadRow(*row) if row else None


def titled(connection: sa.Connection, user: str | None) -> list[ThreadRow]:
    """None means everyone's."""
    query = sa.select(threads).filter_by(**{} if user is None else {"user": user})
    return [ThreadRow(*row) for row in connection.execute(query.where(threads.c.title.is_not(None)))]


def save(connection: sa.Connection, user: str, name: str, **values: Any) -> None:
    if not find(connection, user, name):
        connection.execute(sa.insert(threads).values(user=user, name=name, created=time.time(), sources=[]))
    if values:
        connection.execute(sa.update(threads).filter_by(user=user, name=name).values(values))


def replace_sources(connection: sa.Connection, collection: str, old: Collection[int], new: int) -> None:
    """Whoever's conversation is limited to one of these documents reads the new one instead."""
    successors = dict.fromkeys(map(str, old), str(new))
    for row in connection.execute(sa.select(threads).filter_by(collection=collection)).all():
        if not successors.keys().isdisjoint(row.sources):
            sources = dict.fromkeys(successors.get(each, each) for each in row.sources)
            save(connection, row.user, row.name, sources=list(sources))


def delete(connection: sa.Connection, user: str, name: str | None = None) -> None:
    """With no name, all of the user's."""
    connection.execute(sa.delete(threads).filter_by(user=user, **{} if name is None else {"name": name}))


def heads(connection: sa.Connection, user: str, name: str | None = None) -> list[ThreadHead]:
    """All of the user's, or the one of that name. The one that was used last comes first."""
    of, chosen = runs.c, sa.select(threads.c.name, threads.c.title, threads.c.created).filter_by(user=user)
    opener = sa.func.coalesce(sa.func.max(sa.case((of.previous_id.is_(None), of.id))), sa.func.min(of.id))
    asked = sa.select(of.thread, sa.func.max(of.updated), opener).where(*_of_user(user)).group_by(of.thread)
    if name is not None:
        asked, chosen = asked.where(of.thread == name), chosen.filter_by(name=name)
    found = {row[0]: ThreadHead(row[0], row[1], row[2], None) for row in connection.execute(chosen)}
    for thread, updated, first in connection.execute(asked).all():
        found[thread] = ThreadHead(thread, found[thread].title if thread in found else None, updated, first)
    return sorted(found.values(), key=lambda each: (each.updated, each.name), reverse=True)


def tasks(connection: sa.Connection, ids: Collection[int]) -> dict[int, str]:
    query = sa.select(run_events.c.run_id, run_events.c.payload).where(run_events.c.seq == 1)
    queries = (query.where(run_events.c.run_id.in_(some)) for some in slices(list(ids)))
    return {row[0]: row[1].get("task", "") for each in queries for row in connection.execute(each)}


def matching(connection: sa.Connection, user: str, words: Sequence[str]) -> Iterator[tuple[ThreadHead, str]]:
    """The threads whose title, questions and answers have all these words, in lower case, each with one such text.

    SQL can only narrow them down: a payload has other things too, such as the server's paths.
    """
    payload = sa.func.lower(sa.type_coerce(run_events.c.payload, sa.Text))
    flags = (sa.func.max(sa.case((payload.like(_like(word)), 1), else_=0)) for word in words)
    query = sa.select(runs.c.thread, *flags).where(*_of_user(user), _SPOKEN).group_by(runs.c.thread)
    may_have = {row[0]: row[1:] for row in connection.execute(query)}
    none = [0] * len(words)
    likely = [
        each
        for each in heads(connection, user)
        if all(
            flag or word in (each.title or "").lower()
            for word, flag in zip(words, may_have.get(each.name, none), strict=True)
        )
    ]
    spoken = sa.select(runs.c.thread, run_events.c.payload).where(*_of_user(user), _SPOKEN).order_by(runs.c.id)
    for start in range(0, len(likely), SEARCHED_AT_ONCE):
        some, texts = likely[start : start + SEARCHED_AT_ONCE], defaultdict(list)
        for thread, said in connection.execute(spoken.where(runs.c.thread.in_([each.name for each in some]))).all():
            texts[thread].append(said.get("task") or said.get("answer") or "")
        for each in some:
            own = [each.title or "", *texts[each.name]]
            whole = "\n".join(own).lower()
            if all(word in whole for word in words):
                yield each, max(own, key=lambda text: sum(word in text.lower() for word in words))


def _of_user(user: str) -> tuple[sa.ColumnElement[bool], ...]:
    """With `coalesce`, SQLite does not take the index of `parent_id`, which would read every user's runs."""
    return runs.c.user == user, sa.func.coalesce(runs.c.parent_id, 0) == 0


def _like(word: str) -> str:
    """A pattern for at least that word in JSON. SQL may know the case only of ASCII letters."""
    return "%{}%".format(
        "".join("%" if each in '"\\' else "_" if not each.isascii() and each != each.upper() else each for each in word)
    )
