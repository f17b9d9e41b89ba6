"""Agents as tools of other agents. Each call is a child run with its own log. A team is a fixed plan of such calls."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NoReturn

from wellread.agent.api import Agent
from wellread.agent.hooks import AgentConfig, End, EndAll, Middleware, RunContext, SubagentTool
from wellread.agent.middleware import shared_limit_reached
from wellread.agent.results import Run, snapshot
from wellread.agent.runner import AgentRunner
from wellread.agent.state import FINAL, Call, State
from wellread.agent.step import CallHeld, HookExit, LoopOptions, RunSession, Step, step_of
from wellread.agent.tools import AnyTool
from wellread.errors import RunError, UsageError
from wellread.events import RunEvent, ToolFinished, ToolStarted
from wellread.llm.messages import LanguageModel, Reply, Request, ToolCall
from wellread.settings import positive_number
from wellread.store.runs import RunRow
from wellread.typecheck import typechecked

LONGEST_REPORT = 4000  # characters
NO_TIMEOUT = 10**9  # the limits bound it, and time spent waiting for a person does not count toward those
_SHARED_ERRORS = ("OutageError", "BudgetError", "ProviderError")  # errors that would meet the parent too
Task = tuple[str, str]  # a role, and what it is to do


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
        return await _delegate(step_of(run), agent.config, task, longest)

    made = SubagentTool(
        delegate, name=name or agent.name, description=description, effects="idempotent", timeout=NO_TIMEOUT
    )
    made.agent = agent.config
    return made


async def _delegate(step: Step, agent: AgentConfig, task: str, longest: int) -> str:
    call = step.call
    assert call
    if _is_too_deep(step.session):
        raise RunError("the limit on depth is reached, so no subagent may start another. Do it yourself")
    runner = AgentRunner(step.session.agent.subagent_config(agent))
    row = await asyncio.to_thread(runner.start_as_subagent, step, task)
    if row.name not in step.state.children.values():
        effects = "external" if any(each.effects == "external" for each in agent.reachable_tools()) else "idempotent"
        await step.commit("delegated", {"call": call.key, "child": row.name, "effects": effects}, {"name": agent.name})
    state = await _run_child(step, call, runner, row)
    _take_marks(step, state, agent.name)
    result = snapshot(row, state)
    if result.status == "waiting":
        await _wait_with_child(step, call, result)
    if result.status == "running":
        reason = f"Another process is advancing run {row.name}, a subagent. Resume this run later."
        raise HookExit(End(reason=reason), agent.name)
    if result.status == "limit" and (over_limit := await shared_limit_reached(step.session)):
        raise HookExit(over_limit, agent.name)  # the call stays open, and a resume goes on with the child
    end = state.end.envelope if state.end else {}
    if end.get("error") in _SHARED_ERRORS or end.get("passes"):
        raise HookExit(EndAll(reason=result.reason or ""), agent.name)
    step.unsaved.delegated_usage = result.usage
    if result.answer is None:
        raise RunError(f"the subagent ended as {result.status}. {result.reason or ''}".strip())
    if (cut := len(result.answer) - longest) > 0:
        return f"{result.answer[:longest]}\n[{cut:,} more characters were cut. Ask for a shorter report.]"
    return result.answer


def _is_too_deep(session: RunSession) -> bool:
    limits = (each.limits.depth for each in session.lineage())
    return any(most is not None and depth >= most for depth, most in enumerate(limits))


async def _run_child(step: Step, call: Call, runner: AgentRunner, row: RunRow) -> State:
    options = step.session.options

    def forward(event: RunEvent) -> None:
        if options.listener and isinstance(event, ToolStarted | ToolFinished):
            options.listener(replace(event, run=step.id, call=f"{call.key}/{event.call}"))

    if remote := options.remote_subagents:
        if row.status == "running" or not (row.status in FINAL or row.id in remote.returned):
            remote.pending[row.name] = row.id
            raise CallHeld  # the call stays open, and is made again once the subagent has stopped
    elif row.status not in FINAL:
        child = await asyncio.to_thread(runner.load, row.name, step.resources)
        if child.row.status not in FINAL:
            listener = forward if options.listener else None
            await runner.run_locally(child, LoopOptions(listener=listener, parent=step.session))
    return (await asyncio.to_thread(runner.runs.store.read, row.name))[1]


async def _wait_with_child(step: Step, call: Call, child: Run) -> NoReturn:
    """People are shown the child's waiting calls, under this call's key."""
    waiting = [replace(each, id=f"{call.key}/{each.id}", call=f"{call.key}/{each.call}") for each in child.waiting]
    payload = {
        "name": call.request.name,
        "arguments": call.request.arguments,
        "reason": f"Its subagent, run {child.id}, waits for a person.",
        "waiting": [asdict(each) for each in waiting],
    }
    await step.commit("held", {"call": call.key, "why": "child", "tool": call.fingerprint}, payload)
    raise CallHeld


def _take_marks(step: Step, child: State, name: str) -> None:
    """Its report, and even its wish for approval, may repeat whatever it has read."""
    step.unsaved.marks |= child.marks
    step.unsaved.sources |= child.sources
    step.unsaved.origins += [f"{each} (through {name})" for each in child.origins if each not in step.state.origins]


@typechecked
@dataclass(frozen=True)
class Role:
    role: str
    goal: str
    tools: Sequence[Callable[..., Any]] = ()
    model: str | LanguageModel | None = None  # default: the team's


@typechecked
def team(
    roles: Sequence[Role],
    tasks: Sequence[Task | list[Task]],
    *,
    longest_report: int = 4 * LONGEST_REPORT,
    **options: Any,
) -> Agent:
    """An agent that does `tasks` in order, and those in an inner list side by side. The last give its answer.

    Each role is told the run's task and the results so far. `options` are those of `Agent`.
    """
    stages = [each if isinstance(each, list) else [each] for each in tasks]
    names = {each.role: re.sub(r"[^A-Za-z0-9_-]+", "_", each.role)[:50] + f"_{at}" for at, each in enumerate(roles, 1)}
    if len(names) < len(roles) or not stages or not all(stages):
        raise UsageError("A team takes roles of different names, and at least one task in each list. Check both.")
    for task in (task for stage in stages for task in stage):
        if not isinstance(task, tuple) or len(task) != 2 or task[0] not in names:
            raise UsageError(
                f"A task is {task!r:.80}. Write (role, text), with one of these roles: {', '.join(names)}."
            )
    members = [
        subagent(
            Agent(f"You are the {each.role}. Your goal: {each.goal}", each.tools, model=each.model, name=each.role),
            each.goal,
            name=names[each.role],
            longest_report=longest_report,
        )
        for each in roles
    ]
    middleware = [*options.pop("middleware", ()), TeamScheduler(stages, names)]
    return Agent("", members, middleware=middleware, **{"name": "team", **options})


class TeamScheduler(Middleware):
    """It replies in the model's place. If a verifier turns the answer down, the last tasks are done again."""

    def __init__(self, stages: Sequence[Sequence[Task]], names: dict[str, str]) -> None:
        self._stages, self._names = stages, names

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | End:
        if request.purpose != "turn":
            return await proceed(request)
        state = step_of(run).state
        finished = run.notes("team.results")
        last = state.turn_outcomes[-1] if state.turn_outcomes else None
        if last and last.calls:
            if failed := next((each for each in state.view()[-len(last.calls) :] if each.is_error), None):
                return End(reason=f"A task of the team failed. {failed.text}")
            run.note("team.results", list(last.results))
            finished.append(list(last.results))
            if len(finished) >= len(self._stages):
                return Reply("\n\n".join(last.results))
        stage = self._stages[min(len(finished), len(self._stages) - 1)]
        done = [
            (task, text)
            for tasks, texts in zip(self._stages, finished, strict=False)
            for task, text in zip(tasks, texts, strict=True)
        ]
        known = [f"The team's task: {state.transcript.prompt.text if state.transcript.prompt else run.task}"]
        known += [f'The result of the {role}, for "{task}":\n{text}' for (role, task), text in done]
        if last and not last.calls:
            known.append(f"The team's last answer was turned down. {last.results[0]}")
        known += [f"A person adds: {message.text}" for _, message in state.inbox]
        calls = (
            ToolCall(self._names[role], {"task": "\n\n".join([*known, f"Your part: {task}"])}) for role, task in stage
        )
        return Reply(calls=tuple(calls))
