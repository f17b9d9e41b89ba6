"""The local driver: lease a run, and take its steps."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wellread.agent import acting
from wellread.agent.announcing import announced
from wellread.agent.context import Step, within_a_run
from wellread.agent.journal import Overtaken
from wellread.agent.loop import take_step
from wellread.agent.record import Record
from wellread.agent.results import Run, snapshot
from wellread.agent.session import Blueprint, Handout, Listener, Session
from wellread.agent.state import FINAL, State
from wellread.llm.messages import Json
from wellread.store.runs import Event, RunRow
from wellread.telemetry import about_run, observed


@dataclass(frozen=True)
class Drive:
    """One request to move a run on."""

    blueprint: Blueprint
    context: Any
    resources: Any
    listener: Listener | None = None
    limits: Json | None = None
    resumes: bool = True  # whether a run that failed, or met a limit, goes on
    one_step: bool = False
    parent: Session | None = None
    pauses: Callable[[], Awaitable[bool]] | None = None  # asked after each step
    handout: Handout | None = None


async def drive(record: Record, row: RunRow, how: Drive, report: Callable[[RunRow, State], Run] = snapshot) -> Run:
    loop = asyncio.get_running_loop()

    def on_event(event: Event) -> None:  # on the thread that wrote it
        for each in announced(row.name, event) if how.listener else ():
            loop.call_soon_threadsafe(how.listener, each)  # type: ignore[arg-type]

    async with record.leased(row, on_event) as journal:
        if journal:
            journal.stamp = {"stepped": True} if how.one_step else {}  # so that no sweep takes it from its caller
            session = Session(
                how.blueprint, journal, how.context, how.resources, how.listener, record, how.parent, how.handout
            )
            with _observed(session):
                await _watching(record, session, how)
            return report(row, journal.state)
    run = report(*await asyncio.to_thread(record.read, row.name))
    if run.status == "running":
        run.notices.append("Another process is advancing this run, so this one left it alone.")
    return run


@contextmanager
def _observed(session: Session) -> Iterator[None]:
    row, state = session.journal.row, session.journal.state
    with (
        about_run(row.name),
        observed("invoke_agent", row.agent, parent=state.start.envelope.get("traceparent")) as seen,
    ):
        seen.note({"gen_ai.agent.name": row.agent, "gen_ai.conversation.id": row.thread, "wellread.run.id": row.name})
        yield
        seen.note({"wellread.run.status": state.status})
        seen.error = state.end.envelope.get("error", "failed") if state.end and state.status == "failed" else ""


async def _watching(record: Record, session: Session, how: Drive) -> None:
    work, woken, loop = asyncio.ensure_future(_steps(session, how)), asyncio.Event(), asyncio.get_running_loop()
    work.add_done_callback(lambda _: woken.set())
    try:
        with record.lookout.watching(session.journal.row.id, lambda: loop.call_soon_threadsafe(woken.set)):
            while await woken.wait() and not work.done():
                woken.clear()
                if not session.is_cancelled and await session.journal.was_cancelled():
                    session.is_cancelled = True
                    work.cancel()
    except BaseException:  # the caller gave up, which leaves the run to be resumed
        session.is_cancelled = False
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
        raise
    if work.cancelled() and session.is_cancelled:
        await session.journal.refresh()
    else:
        work.result()


async def _steps(session: Session, how: Drive) -> None:
    state, step = session.journal.state, Step(session)
    within_a_run.set(True)  # for this task alone, and the tools and hooks that it calls
    if state.status in FINAL:
        return
    if how.resumes and (state.end or how.limits):
        try:
            await step.commit("resumed", {"limits": how.limits or {}}, only_if=lambda now: now.status not in FINAL)
        except Overtaken:
            return
    if not state.end:
        await acting.reconsider(step)
    while await take_step(session) and not how.one_step:
        if (how.pauses and await how.pauses()) or (how.handout and how.handout.awaited):
            return
