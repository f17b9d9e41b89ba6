"""A worker's part in a run: a stretch of its steps, under its lease."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from wellread.agent.api import Agent, aftercare, as_child
from wellread.agent.driver import Drive, drive
from wellread.agent.family import lineage
from wellread.agent.hooks import OneProcess
from wellread.agent.journal import Journal
from wellread.agent.record import Record
from wellread.agent.routes import UNNAMED
from wellread.agent.runs import record_of
from wellread.agent.session import Handout, Session
from wellread.agent.state import fold
from wellread.errors import UsageError
from wellread.orders import RunOrder, Stretch
from wellread.store import runs
from wellread.store.runs import RunRow

NO_LEASE = -1


async def work_on(root: Agent, row: RunRow, order: RunOrder, is_due: Callable[[], bool], *, is_first: bool) -> Stretch:
    """`is_due` says when to stop, between steps. A subagent's first stretch also resumes it, as its parent asks."""
    record = record_of(root.runs)
    agent, parent = await asyncio.to_thread(_placed, record, root, row)
    _, blueprint, context, resources = await asyncio.to_thread(agent._ready, row.name, parent and parent.resources)
    if not blueprint or await _is_orphaned(record, parent):
        return Stretch("stopped")
    if not parent and row.agent in UNNAMED:
        await asyncio.to_thread(_refuse_a_namesake, record, agent, row)
    handout, was_stepped = None if _works_in_one_process(root) else Handout(frozenset(order.returned)), False

    async def pauses() -> bool:
        nonlocal was_stepped
        was_stepped = True
        return is_due() or await _is_orphaned(record, parent)

    listener = (lambda event: None) if order.streams and not parent else None  # so that text is logged as it comes
    how = Drive(blueprint, context, resources, listener, resumes=bool(parent) and is_first, parent=parent)
    run = await drive(record, row, replace(how, pauses=pauses, handout=handout))
    if run.status == "running":
        return Stretch("more" if was_stepped else "later", handout.awaited if handout else {})
    if not (parent or order.is_followed):
        await aftercare(agent, row)
    return Stretch("stopped")


def _refuse_a_namesake(record: Record, agent: Agent, row: RunRow) -> None:
    """Later in a run, other tools are an upgrade, which the loop sees to."""
    started = record.header(row.name)[1].envelope
    if started["tools"].keys() != agent._tools.keys() and not record.read(row.name)[1].turns:
        raise UsageError(
            f"Its agent has other tools than that of {started['file']}, and neither has a name. Give each its own, "
            "with name=…, or restart the worker if the file has changed."
        )


def _placed(record: Record, root: Agent, row: RunRow) -> tuple[Agent, Session | None]:
    """A subagent, made as its parent would make it, and that parent's session, which can only be read."""
    if not row.parent_id:
        return root, None
    with record.database.reading() as connection:
        above = runs.with_ids(connection, [row.parent_id])[row.parent_id]
    agent, grandparent = _placed(record, root, above)
    _, blueprint, context, resources = agent._ready(
        above.name, grandparent and grandparent.resources, even_if_final=True
    )
    assert blueprint
    with record.database.reading() as connection:
        events = runs.events(connection, above.id)
        state = fold(events, record.past(connection, above))
    key = next(each.envelope["call"] for each in events if each.envelope.get("child") == row.name)
    name = next(each.payload.get("name") for each in events if each.kind == "called" and each.envelope["call"] == key)
    if not ((tool := blueprint.tools.get(name or "")) and tool.delegate):
        raise UsageError(f"The worker's agent {agent.name} has no subagent {name}. Give all workers the same file.")
    journal = Journal(record.database, above, NO_LEASE, state, lambda event: None)
    session = Session(blueprint, journal, context, resources, None, record, grandparent)
    return as_child(tool.delegate, session), session


async def _is_orphaned(record: Record, parent: Session | None) -> bool:
    """Whether a run above it has been stopped, as when its client left."""

    def look() -> bool:
        assert parent
        ids = [each.journal.row.id for each in lineage(parent)]
        with record.database.reading() as connection:
            return any(each.status != "running" for each in runs.with_ids(connection, ids).values())

    return bool(parent) and await asyncio.to_thread(look)


def _works_in_one_process(agent: Agent) -> bool:
    below = (each.delegate for each in agent._tools.values() if each.delegate)
    return any(isinstance(each, OneProcess) for each in agent._middleware) or any(map(_works_in_one_process, below))
