"""An agent as a case runs it: from a given state, with its memory read-only, and with no effect on the world."""

import copy
from collections.abc import Awaitable, Callable
from typing import Any

from wellread.agent.api import Agent, altered, guards_of, middleware_of, tools_of
from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import End, Heritable, Middleware, Passing, ToolResult
from wellread.agent.schemas import as_text
from wellread.agent.tools import AnyTool
from wellread.evaluation.cases import Case
from wellread.llm.messages import Reply, Request, ToolCall
from wellread.memory.middleware import MemoryMiddleware, RuleTrial
from wellread.toolkits.workspace import Workspace

STEP_TAKEN = "The case ends with this step."
WITHHELD = " has effects, and was kept from running."  # after the tool's name


class Stage(Heritable):
    """It stands outermost, so that a call that is kept from running asks no one for approval."""

    def __init__(self, case: Case, trial: RuleTrial, *, allows_effects: bool) -> None:
        self._case, self._trial, self._allows_effects = case, trial, allows_effects
        self._ends_early = bool(case.step and not (case.answer or case.trajectory))

    def dressed(self, agent: Agent) -> tuple[list[Middleware], dict[str, AnyTool]]:
        own = [
            each.on_trial(self._trial) if isinstance(each, MemoryMiddleware) else each for each in middleware_of(agent)
        ]
        own = [each.on_a_copy() if isinstance(each, Workspace) else each for each in own]
        return [self, *own], {each.name: stood_in_for(each, self._case) for each in tools_of(agent)}

    def bequeath(self, child: Agent) -> Agent:
        plain = self._case.model_copy(update={"given": [], "step": None})
        return altered(child, *Stage(plain, self._trial, allows_effects=self._allows_effects).dressed(child))

    def _is_barred(self, tool: AnyTool, run: RunContext[Any]) -> bool:
        call, path = step_of(run).call, self._case.trajectory
        would_wait = tool.approval is True or (
            (tool.egress or tool.irreversible)
            and call
            and call.follows_untrusted
            and any(each.after_untrusted for each in guards_of(step_of(run).session.blueprint.agent))
        )
        is_harmless = (
            tool.effects == "none" or tool.delegate or tool.stays_in_workspace or tool.name in self._case.results
        )
        return not (is_harmless or self._allows_effects or (would_wait and path and path.status == "waiting"))

    def before_agent(self, run: RunContext[Any], prompt: str) -> None:
        if self._case.local_only:
            run.keep_local()

    def before_model(self, run: RunContext[Any], request: Request) -> End | None:
        return End(reason=STEP_TAKEN) if self._ends_early and run.turns > len(self._case.given) else None

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        if request.purpose == "turn" and run.turns < len(self._case.given):
            given = self._case.given[run.turns]
            return Reply(calls=(ToolCall(given.tool, given.arguments),))
        return await proceed(request)

    async def wrap_tool_call(
        self, run: RunContext[Any], call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult | End:
        given = self._case.given[run.turns - 1] if run.turns <= len(self._case.given) else None
        if given and given.result is not None:
            return ToolResult(as_text(given.result))
        if self._ends_early and not given:
            return End(reason=STEP_TAKEN)
        if self._is_barred(step_of(run).session.blueprint.tools[call.name], run):
            return Passing(reason=call.name + WITHHELD)
        return await proceed(call)


def stood_in_for(tool: AnyTool, case: Case) -> AnyTool:
    """It keeps the tool's flags, so that approvals and guards act as they would."""
    if tool.name not in case.results:
        return tool
    double = copy.copy(tool)
    double.marks_by_source, double.untrusted = None, tool.is_untrusted()
    double.function = lambda **arguments: case.results[tool.name]
    return double
