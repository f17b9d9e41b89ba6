"""Holds a call until a person has approved its exact arguments."""

from collections.abc import Awaitable, Callable
from typing import Any

from wellread.agent.acting import hold
from wellread.agent.blocking import settled
from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Middleware, ToolResult
from wellread.llm.messages import ToolCall


class Approvals(Middleware):
    async def wrap_tool_call(
        self, run: RunContext[Any], call: ToolCall, proceed: Callable[[ToolCall], Awaitable[ToolResult]]
    ) -> ToolResult:
        step = step_of(run)
        assert step.call
        tool, approved = step.session.blueprint.tools[step.call.request.name], step.call.approved
        if approved is not None:
            if approved != call.arguments and tool.signature.normalised(approved) != call.arguments:
                await hold(step, "approval", "A hook changed the arguments after they were approved.", call.arguments)
        elif step.approval_reason is not None:
            await hold(step, "approval", step.approval_reason, call.arguments)
        elif await settled(tool.approval(call.arguments)) if callable(tool.approval) else tool.approval:
            await hold(step, "approval", f"{tool.name} needs a person's approval.", call.arguments)
        return await proceed(call)
