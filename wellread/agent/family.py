"""A run with its subagents, which share its limits."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from wellread.agent.session import Session
from wellread.llm.messages import Usage
from wellread.store import runs


def lineage(session: Session) -> Iterator[Session]:
    """Its own, then its parent's, up to the run that a person started."""
    yield session
    if session.parent:
        yield from lineage(session.parent)


def root_of(session: Session) -> Session:
    return list(lineage(session))[-1]


def depth_left(session: Session) -> int | None:
    depths = (
        (below, replace(each.blueprint.limits, **each.journal.state.limits).depth)
        for below, each in enumerate(lineage(session))
    )
    return min((most - below for below, most in depths if most is not None), default=None)


async def over_limit(session: Session) -> str | None:
    """Whether this run, or one above it, has spent its tokens or money, counting the subagents still at work."""
    if not (session.parent or session.journal.state.children):
        return None
    for each in lineage(session):
        limits, spent = (
            replace(each.blueprint.limits, **each.journal.state.limits),
            await asyncio.to_thread(_spent, each),
        )
        for name, used, most in (("tokens", spent.tokens, limits.tokens), ("cost", spent.cost, limits.cost)):
            if used is not None and most is not None and used >= most:
                return reached(name, used, most)
    return None


def reached(name: str, used: float, most: float) -> str:
    amounts = f"{round(used, 4):,} of {most:,}" + (" dollars" if name == "cost" else "")
    return f"The run reached its limit on {name} ({amounts}). Resume it under a higher one."


def _spent(session: Session) -> Usage:
    with session.journal.database.reading() as connection:
        ids = [session.journal.row.id, *(each.id for each in runs.descendants(connection, session.journal.row.id))]
        return sum((Usage(**each["usage"]) for each in runs.envelopes(connection, ids) if "usage" in each), Usage())
