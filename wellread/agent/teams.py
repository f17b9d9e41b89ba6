"""A team: roles that do fixed tasks, in order or side by side."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wellread.agent.api import Agent
from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import End, Middleware
from wellread.agent.subagents import LONGEST_REPORT, subagent
from wellread.errors import UsageError
from wellread.llm.messages import LanguageModel, Reply, Request, ToolCall
from wellread.typecheck import typechecked

Task = tuple[str, str]  # a role, and what it is to do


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
    middleware = [*options.pop("middleware", ()), Conductor(stages, names)]
    return Agent("", members, middleware=middleware, **{"name": "team", **options})


class Conductor(Middleware):
    """It replies in the model's place. If a verifier turns the answer down, the last tasks are done again."""

    def __init__(self, stages: Sequence[Sequence[Task]], names: dict[str, str]) -> None:
        self._stages, self._names = stages, names

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | End:
        if request.purpose != "turn":
            return await proceed(request)
        state, finished = step_of(run).state, list(run.notes("team.results"))
        last = state.laps[-1] if state.laps else None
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
        known += [f"The team's last answer was turned down. {last.results[0]}"] if last and not last.calls else []
        known += [f"A person adds: {message.text}" for _, message in state.inbox]
        calls = (
            ToolCall(self._names[role], {"task": "\n\n".join([*known, f"Your part: {task}"])}) for role, task in stage
        )
        return Reply(calls=tuple(calls))
