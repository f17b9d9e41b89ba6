"""An agent as another's tool. Each call is a child run, with its own log and context."""

import asyncio
from dataclasses import asdict, replace
from typing import Any

from wellread.agent import family
from wellread.agent.acting import Held
from wellread.agent.api import Agent, as_child, reachable_tools, start_child
from wellread.agent.context import RunContext, Step, step_of
from wellread.agent.driver import Drive, drive
from wellread.agent.hooks import End, OverLimit, Passing, Stop
from wellread.agent.results import snapshot
from wellread.agent.state import FINAL, State
from wellread.agent.tools import AnyTool, Tool
from wellread.errors import RunError
from wellread.events import RunEvent, ToolFinished, ToolStarted
from wellread.settings import positive_number
from wellread.store.runs import RunRow
from wellread.typecheck import typechecked

LONGEST_REPORT = 4000  # characters
NO_TIMEOUT = 10**9  # the limits bound it, and time spent waiting for a person does not count toward those
_PASSES = ("OutageError", "BudgetError", "ProviderError")  # errors that would meet the parent too


@typechecked
def subagent(
    agent: Agent, description: str, *, name: str | None = None, longest_report: int = LONGEST_REPORT
) -> AnyTool:
    """A tool that gives a task to `agent`, and gives back its answer. Calls in one reply run side by side.

    An agent with no model takes its parent's. Its tokens and cost count toward its parent's limits.
    """
    longest = positive_number("longest_report", longest_report)

    async def delegate(run: RunContext[Any], task: str) -> str:
        """Give it a task.

        Args:
            task: All that it needs to know, since it sees nothing else of this conversation.
        """
        return await _delegate(step_of(run), agent, task, longest)

    made = Tool(delegate, name=name or agent.name, description=description, effects="idempotent", timeout=NO_TIMEOUT)
    made.delegate = agent
    return made


async def _delegate(step: Step, agent: Agent, task: str, longest: int) -> str:
    session, call = step.session, step.call
    assert call
    if (most := family.depth_left(session)) is not None and most <= 0:
        raise RunError("the limit on depth is reached, so no subagent may start another. Do it yourself")
    child = as_child(agent, session)
    row = await asyncio.to_thread(start_child, child, step, task)
    if row.name not in step.state.children.values():
        effects = "external" if any(each.effects == "external" for each in reachable_tools(agent)) else "idempotent"
        await step.commit("delegated", {"call": call.key, "child": row.name, "effects": effects}, {"name": agent.name})
    state = await _driven(step, child, row)
    _take_marks(step, state, agent.name)
    if state.status == "waiting":
        waiting = [
            asdict(replace(each, id=f"{call.key}/{each.id}", call=f"{call.key}/{each.call}"))
            for each in snapshot(row, state).waiting
        ]
        reason = f"Its subagent, run {row.name}, waits for a person."
        words = {"name": call.request.name, "arguments": call.request.arguments, "reason": reason, "waiting": waiting}
        await step.commit("held", {"call": call.key, "why": "child", "tool": call.fingerprint}, words)
        raise Held
    end, why = state.end.envelope if state.end else {}, snapshot(row, state).reason
    if state.status == "running":
        raise Stop(
            End(reason=f"Another process is advancing run {row.name}, a subagent. Resume this run later."), agent.name
        )
    if state.status == "limit" and (over := await family.over_limit(session)):
        raise Stop(OverLimit(reason=over), agent.name)  # the call stays open, and a resume goes on with the child
    if end.get("error") in _PASSES or end.get("passes"):
        raise Stop(Passing(reason=why or ""), agent.name)
    step.delegated = state.usage
    if state.answer is None:
        raise RunError(f"the subagent ended as {state.status}. {why or ''}".strip())
    more = f"\n[{len(state.answer) - longest:,} more characters were cut. Ask for a shorter report.]"
    return state.answer if len(state.answer) <= longest else state.answer[:longest] + more


async def _driven(step: Step, child: Agent, row: RunRow) -> State:
    session, key = step.session, step.call.key if step.call else ""

    def listener(event: RunEvent) -> None:
        if session.listener and isinstance(event, ToolStarted | ToolFinished):
            session.listener(replace(event, run=step.run.id, call=f"{key}/{event.call}"))

    if session.handout:
        if row.status == "running" or not (row.status in FINAL or row.id in session.handout.returned):
            session.handout.awaited[row.name] = row.id
            raise Held  # the call stays open, and is made again once the subagent has stopped
    elif row.status not in FINAL:
        _, blueprint, context, resources = await asyncio.to_thread(child._ready, row.name, session.resources)
        if blueprint:
            await drive(
                session.record,
                row,
                Drive(blueprint, context, resources, listener if session.listener else None, parent=session),
            )
    return (await asyncio.to_thread(session.record.read, row.name))[1]


def _take_marks(step: Step, child: State, name: str) -> None:
    """Its report, and even its wish for approval, may repeat whatever it has read."""
    step.marks |= child.marks
    step.sources |= child.sources
    step.origins += [f"{each} (through {name})" for each in child.origins if each not in step.state.origins]
