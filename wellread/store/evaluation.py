"""The cases that a home keeps, and its pinned baselines."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from wellread.store.database import slices
from wellread.store.tables import eval_baselines, eval_cases


@dataclass(frozen=True)
class CaseRow:
    name: str  # the id of the run that it was made from, which may be pruned before it
    user: str
    created: float
    drew_on: list[str]  # that run's sources, by which erasure finds the case
    content: dict[str, Any]


def keep(connection: sa.Connection, name: str, user: str, drew_on: set[str], content: dict[str, Any]) -> None:
    connection.execute(sa.delete(eval_cases).filter_by(name=name))
    connection.execute(sa.insert(eval_cases), vars(CaseRow(name, user, time.time(), sorted(drew_on), content)))


def cases_of(connection: sa.Connection, user: str | None) -> list[CaseRow]:
    """Oldest first. None means everyone's."""
    query = sa.select(eval_cases).filter_by(**{} if user is None else {"user": user})
    return [CaseRow(*row) for row in connection.execute(query.order_by(eval_cases.c.created, eval_cases.c.name))]


def drop(connection: sa.Connection, user: str | None, should_drop: Callable[[CaseRow], bool]) -> list[str]:
    names = [each.name for each in cases_of(connection, user) if should_drop(each)]
    for some in slices(names):
        connection.execute(sa.delete(eval_cases).where(eval_cases.c.name.in_(some)))
    return names


def pin(connection: sa.Connection, suite: str, content: dict[str, Any]) -> None:
    connection.execute(sa.delete(eval_baselines).filter_by(suite=suite))
    connection.execute(sa.insert(eval_baselines), {"suite": suite, "content": content})


def baselines(connection: sa.Connection) -> dict[str, dict[str, Any]]:
    return {row.suite: row.content for row in connection.execute(sa.select(eval_baselines))}
