"""What model calls have cost, by month, user, purpose and model."""

import datetime
from dataclasses import dataclass

import sqlalchemy as sa

from wellread.results import Usage
from wellread.store.database import MAY_WRITE, Database
from wellread.store.keys import owner_of
from wellread.store.tables import spending

_KEY = ("month", "user", "purpose", "model")
_AMOUNTS = ("calls", "unpriced_calls", "input_tokens", "output_tokens", "cost")
_ADD = (  # built once, because it runs at every model call
    sa.update(spending)
    .where(*(spending.c[name] == sa.bindparam(f"given_{name}") for name in _KEY))
    .values({name: spending.c[name] + sa.bindparam(f"given_{name}") for name in _AMOUNTS})
)
_TRY_TO_ADD = _ADD.where(MAY_WRITE)


@dataclass(frozen=True)
class Spending:
    """`cost` is in US dollars, and leaves out the `unpriced_calls`."""

    month: str
    user: str
    purpose: str
    model: str
    calls: int
    unpriced_calls: int
    input_tokens: int
    output_tokens: int
    cost: float


def this_month() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y-%m}"


def add(database: Database, user: str, purpose: str, model: str, usage: Usage) -> None:
    """If the connection breaks just at the commit, the call counts twice, which is the safe side for a budget."""
    row: dict[str, object] = {"month": this_month(), "user": user, "purpose": purpose, "model": model}
    row |= {"calls": 1, "unpriced_calls": int(usage.cost is None), "cost": usage.cost or 0}
    row |= {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    given = {f"given_{name}": value for name, value in row.items()}
    if not database.try_to_write(_TRY_TO_ADD, given):
        with database.writing(f"spending of {user}") as connection:
            if not connection.execute(_ADD, given).rowcount:
                connection.execute(sa.insert(spending), row)


def of_month(connection: sa.Connection, month: str, user: str | None = None) -> list[Spending]:
    """A user's rows include those of their sub-users, who share their budget."""
    rows = sorted(connection.execute(sa.select(spending).filter_by(month=month)))
    return [Spending(*row) for row in rows if user in (None, row.user, owner_of(row.user))]
