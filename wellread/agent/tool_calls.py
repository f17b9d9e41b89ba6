"""Running the tool calls of a reply. A call is logged as it starts, and its result as it arrives."""

import asyncio
import difflib
import logging
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from wellread.agent.hooks import Block, ToolResult
from wellread.agent.results import format_call
from wellread.agent.run_store import StaleStep
from wellread.agent.state import Call, Outcome
from wellread.agent.step import CallHeld, HookExit, Step
from wellread.agent.tools import AnyTool
from wellread.blocking import off_the_loop
from wellread.errors import UsageError
from wellread.llm.messages import Json, ToolCall
from wellread.store import runs
from wellread.telemetry import observed

log = logging.getLogger(__name__)
MOST_AT_ONCE = 16
IN_DOUBT = "It may or may not have taken effect, so it is not repeated until a person settles it."


async def run_tool_calls(step: Step) -> None:
    room = asyncio.Semaphore(MOST_AT_ONCE)

    async def perform(call: Call) -> None:
        async with room:
            with suppress(CallHeld):
                await _ToolCallAttempt(Step(step.session, call, step), call).perform()

    # One call's failure must not cut the others short, which would leave them in doubt.
    for outcome in await asyncio.gather(*map(perform, step.state.runnable()), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def recheck_waiting_calls(step: Step) -> None:
    """On a resume, look again at each waiting call whose tool is not the one that a person was asked about."""
    for call in step.state.held:
        tool = step.session.agent.tools.get(call.request.name)
        asked = call.hold
        if asked and asked.why == "child":
            if await asyncio.to_thread(_may_go_on, step, call):
                await _release(step, call)
        elif asked and asked.why not in ("in_doubt", "repeat") and asked.fingerprint != (tool and tool.fingerprint):
            await _release(step, call)


def _may_go_on(step: Step, call: Call) -> bool:
    """Whether someone has decided in the subagent's own log, or further down."""
    store = step.session.agent.runs.store
    with store.database.reading() as connection:
        child = store.row(connection, step.state.children[call.key])
        below = [child, *runs.descendants(connection, child.id)]
    states = (store.read(each.name)[1] for each in below if each.status == "waiting")
    waits_on = sum(each.hold is not None and each.hold.why != "child" for state in states for each in state.held)
    is_changed = any(each["why"] in ("changed", "gone") for each in call.hold.within) if call.hold else False
    return is_changed or not call.hold or waits_on != len(call.hold.within) or child.status != "waiting"


async def _release(step: Step, call: Call) -> None:
    asked = call.hold
    with suppress(StaleStep):  # a person decided just now
        await step.commit("released", {"call": call.key}, only_if=lambda state: call.hold is asked and not state.end)


class _ToolCallAttempt:
    def __init__(self, step: Step, call: Call) -> None:
        self._step, self._call = step, call
        self._tools = step.session.agent.tools
        self._name = call.request.name
        self._arguments = call.request.arguments if call.edited is None else call.edited
        self._result: ToolResult | None = None  # the tool's own, once it has run

    async def perform(self) -> None:
        from wellread.agent.schemas import InvalidValue

        call = self._call
        if call.fingerprint is None or call.request.problem:
            await self._finish("invalid", self._mistake())
            return
        tool = await self._tool_as_it_was(call.fingerprint)
        try:
            arguments = tool.signature.normalised(deepcopy(self._arguments))
        except InvalidValue as error:
            if call.approved is not None:
                await self._step.hold("approval", f"The approved arguments are not valid: {error}.", self._arguments)
            await self._finish("invalid", f"The arguments are not valid: {error}. Correct them, and call again.")
        except Exception as error:  # noqa: BLE001  a validator of the tool's own
            await self._finish("invalid", f"The arguments are not valid: {type(error).__name__}: {error}")
        else:
            await self._through_wrappers(replace(call.request, arguments=arguments))

    def _mistake(self) -> str:
        if self._call.fingerprint:
            return f"The arguments could not be read: {self._call.request.problem}. Send them as one JSON object."
        others = [name for name in self._tools if name != self._name]
        close = difflib.get_close_matches(self._name, others, n=1)
        return f"There is no tool {self._name}. " + (f"Did you mean {close[0]}?" if close else "Use those on offer.")

    async def _tool_as_it_was(self, fingerprint: str) -> AnyTool:
        """The tool, unless it is gone, has changed or was interrupted. Then the call waits for a person."""
        step, arguments, name = self._step, self._arguments, self._name
        tool = self._tools.get(name)
        if self._call.in_flight and "external" in (self._call.in_flight, tool.effects if tool else None):
            await step.hold("in_doubt", f"{name} was interrupted. {IN_DOUBT}", arguments)
        if not tool:
            await step.hold("gone", f"The agent no longer has the tool {name}. Restore it, or reject it.", arguments)
        if changes := tool.changes_since(fingerprint):
            reason = f"Tool {name} has changed its {changes} since this call. Restore it, approve anew, or reject."
            with suppress(Exception):  # arguments that no longer fit are reported once they are approved
                arguments = tool.signature.normalised(deepcopy(arguments))  # its defaults may be what has changed
            await step.hold("changed", reason, arguments)
        return tool

    async def _through_wrappers(self, request: ToolCall) -> None:
        run = self._step.session.agent.hooks.wrap("wrap_tool_call", self._step, self._invoke, ToolResult)
        try:
            result = await run(request)
        except (HookExit, Exception) as stop:
            block = stop.outcome if isinstance(stop, HookExit) and isinstance(stop.outcome, Block) else None
            if self._result:  # it ran, and must not run again; but what a wrapper did not pass, the model may not read
                text = f"The tool ran, but its result is withheld. {block.reason if block else ''}".strip()
                await self._finish("blocked", text, withheld=self._result.text)
            elif block:
                await self._finish("blocked", f"This call did not run: {block.reason}")
            if not block:
                raise
        else:
            await self._finish("error" if result.is_error else "ok", result.text)

    async def _invoke(self, request: ToolCall) -> ToolResult:
        from wellread.agent.schemas import InvalidValue

        if request.name != self._name:
            raise UsageError(f"A wrapper turned {self._name} into {request.name}. Change a call's tool in after_model.")
        step, tool = self._step, self._tools[self._name]
        try:
            values = tool.signature.bind(request.arguments)
        except InvalidValue as error:
            raise UsageError(f"A wrapper gave {tool.name} arguments that are not valid: {error}.") from error
        if tool.signature.context_parameter:
            values[tool.signature.context_parameter] = step
        envelope = {"call": self._call.key, "effects": tool.effects}
        payload = {"name": tool.name, "arguments": request.arguments}
        await step.commit("called", envelope, payload, only_if=lambda state: not state.end)
        if tool.untrusted and not tool.marks_by_source:
            step.mark_untrusted(f"the result of {format_call(tool.name, request.arguments)}")
        work = asyncio.ensure_future(self._observed(tool, values, request))
        try:
            result = await asyncio.shield(work)
        except asyncio.CancelledError:
            if not step.session.is_cancelled or tool.effects == "none":
                work.cancel()
                raise
            result = await work  # a cancelled run still learns what became of its effects
        if result is None:
            await step.hold("in_doubt", f"{tool.name} ran past its {tool.timeout:g} s. {IN_DOUBT}", request.arguments)
        self._result = result
        return result

    async def _observed(self, tool: AnyTool, values: Json, request: ToolCall) -> ToolResult | None:
        with observed("execute_tool", tool.name) as seen:
            seen.note(
                {"gen_ai.tool.name": tool.name, "gen_ai.tool.call.id": request.id, "gen_ai.tool.type": "function"}
            )
            result = await self._with_retries(tool, values)
            if result is None:
                seen.error = "timeout"
            elif result.is_error:
                seen.error = "tool_error"
            if result and seen.wants_content and not await self._step.is_local_only():
                seen.content(
                    lambda: {"gen_ai.tool.call.arguments": request.arguments, "gen_ai.tool.call.result": result.text}
                )
        return result

    async def _with_retries(self, tool: AnyTool, values: Json) -> ToolResult | None:
        """None means that a tool with external effects timed out."""
        from wellread.agent.schemas import as_text

        attempt = 0
        while True:
            try:
                async with asyncio.timeout(tool.timeout) as clock:
                    return ToolResult(as_text(await off_the_loop(tool.function, **values)))
            except (Exception, SystemExit) as error:  # it goes back to the model
                log.debug("Tool %s failed.", tool.name, exc_info=error)
                if clock.expired() and tool.effects == "external":
                    return None
                if attempt >= tool.retries or not isinstance(error, tool.retry_on) or self._step.session.is_cancelled:
                    cause = f"it took more than {tool.timeout:g} s" if clock.expired() else error
                    return ToolResult(f"{type(error).__name__}: {cause}", is_error=True)
            await asyncio.sleep(tool.backoff * 2**attempt)
            attempt += 1

    async def _finish(self, outcome: Outcome, text: str, **more: str) -> None:
        envelope = {"call": self._call.key, "outcome": outcome}
        await self._step.commit("returned", envelope, {"name": self._name, "text": text, **more})
