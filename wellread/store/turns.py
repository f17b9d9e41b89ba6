"""Which run answered which conversation."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from wellread.store.database import slices
from wellread.store.tables import turns


@dataclass(frozen=True)
class ChatTurn:
    run_id: int
    user: str
    asked: str
    answered: str | None
    request: str | None
    message: str


def find(connection: sa.Connection, user: str, column: str, digests: Sequence[str]) -> list[ChatTurn]:
    """Oldest first."""
    queries = (sa.select(turns).filter_by(user=user).where(turns.c[column].in_(some)) for some in slices(digests))
    return sorted(
        (ChatTurn(*row) for query in queries for row in connection.execute(query)), key=lambda each: each.run_id
    )


def is_newest(connection: sa.Connection, turn: ChatTurn) -> bool:
    later = sa.select(turns.c.run_id).filter_by(user=turn.user).where(turns.c.run_id > turn.run_id)
    return connection.execute(later.limit(1)).first() is None


def add(connection: sa.Connection, turn: ChatTurn) -> None:
    connection.execute(sa.insert(turns), vars(turn))


def set_answered(connection: sa.Connection, run_id: int, digest: str) -> None:
    connection.execute(sa.update(turns).filter_by(run_id=run_id).values(answered=digest))
