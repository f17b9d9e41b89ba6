"""An agent as a case runs it: from a given state, with its memory read-only, and with no effect on the world."""

import copy
from collections.abc import Awaitable, Callable
from typing import Any

from wellread.agent.context import RunContext
from wellread.agent.hooks import End, Middleware, ToolResult
from wellread.agent.schemas import as_text
from wellread.agent.tools import AnyTool
from wellread.evaluation.cases import Case
from wellread.llm.messages import Reply, Request, ToolCall

STEP_TAKEN = "The case ends with this step."
WITHHELD = " has effects, and was kept from running."  # after the tool's name


class Stage(Middleware):
    """It stands outermost, so that a call that is kept from running asks no one for approval."""

    def __init__(self, case: Case, tools: dict[str, AnyTool], *, allows_effects: bool) -> None:
        self._case, self._ends_early = case, bool(case.step and not (case.answer or case.trajectory))
        is_awaited = case.trajectory and case.trajectory.status == "waiting"
        self._barred = {
            name
            for name, tool in tools.items()
            if tool.effects != "none" and name not in case.results and not allows_effects
            if not (is_awaited and tool.approval is True)
        }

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
        if call.name in self._barred:
            return End(reason=call.name + WITHHELD)
        return await proceed(call)


def stood_in_for(tool: AnyTool, case: Case) -> AnyTool:
    """It keeps the tool's flags, so that approvals and guards act as they would."""
    if tool.name not in case.results:
        return tool
    double = copy.copy(tool)
    double.function = lambda **arguments: case.results[tool.name]
    return double
