"""The agent loop. The log says which step is next, and each step ends by appending an event to the log."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from wellread.agent.hooks import Block, Continue, End, EndAll, Malformed, OverLimit, Unverified
from wellread.agent.run_store import LeaseLost, StaleStep
from wellread.agent.state import FINAL, State, StepName, next_step
from wellread.agent.step import HookExit, RunSession, Step, StepTaken
from wellread.agent.tool_calls import recheck_waiting_calls, run_tool_calls
from wellread.agent.tools import digest
from wellread.errors import StoreError, WellreadError
from wellread.events import TextDelta
from wellread.llm.messages import Json, Reply, Request

log = logging.getLogger(__name__)
CALL_ID_LENGTH = 9  # the only length that Mistral's templates take


class AgentLoop:
    def __init__(self, session: RunSession) -> None:
        self._session = session
        self._agent = session.agent
        self._options = session.options

    async def run(self) -> None:
        """Take steps until the run ends or waits, or the caller wants a pause."""
        if not await self._reopen():
            return
        while name := next_step(self._session.state):
            await self.step(name)
            if await self._should_pause():
                return

    async def step(self, name: StepName) -> None:
        """Take one step. An error in it ends the run as failed."""
        step = Step(self._session)
        async with _recording_errors(step):
            try:
                match name:
                    case "prepare":
                        await self.prepare(step)
                    case "call_model":
                        await self.call_model(step)
                    case "call_tools":
                        await self.call_tools(step)
                    case "finish":
                        await self.finish(step)
            except HookExit as stop:
                await self._handle_hook_exit(step, stop, can_retry=name in ("call_tools", "finish"))

    async def prepare(self, step: Step) -> None:
        prompt = await self._agent.hooks.apply("before_agent", step, step.task)
        await step.commit("prepared", payload={} if prompt == step.task else {"prompt": prompt})

    async def call_model(self, step: Step) -> None:
        seen = step.state.seq
        request = await self._agent.hooks.apply("before_model", step, self._request(step))
        reply = await step.call_model(request)
        envelope, payload = _reply_event(step, reply, step.turns + 1)
        await step.commit("replied", envelope | {"seen": seen}, payload)

    async def call_tools(self, step: Step) -> None:
        if await self._passes_review(step):
            await run_tool_calls(step)

    async def finish(self, step: Step) -> None:
        if not await self._passes_review(step):
            return
        if step.state.reply and not step.state.inbox:
            await self._complete(step, step.state.reply.text)
        else:
            await step.commit("passed")  # but a person has written since, so the model goes on

    async def _reopen(self) -> bool:
        """Lift a failure or a limit, and look again at the calls that wait. False if the run is over for good."""
        state, step = self._session.state, Step(self._session)
        if state.status in FINAL:
            return False
        if self._options.resumes and (state.end or self._options.limits):
            envelope = {"limits": self._options.limits or {}}
            try:
                await step.commit("resumed", envelope, only_if=lambda now: now.status not in FINAL)
            except StaleStep:
                return False
        if not state.end:
            await recheck_waiting_calls(step)
        return True

    async def _should_pause(self) -> bool:
        options = self._options
        if options.one_step or (options.should_pause and await options.should_pause()):
            return True
        return bool(options.remote_subagents and options.remote_subagents.pending)

    def _request(self, step: Step) -> Request:
        listener = self._options.listener

        async def on_text(text: str) -> None:
            if listener:
                listener(TextDelta(step.id, text))

        return Request(
            instructions=step.agent.instructions,
            messages=step.messages,
            tools=[each.spec for each in self._agent.tools.values()],
            on_text=on_text if listener else None,
        )

    async def _passes_review(self, step: Step) -> bool:
        """Whether `after_model` leaves the last reply as it is. A changed reply is logged in its place."""
        reply = step.state.reply
        if step.state.reviewed or not reply:
            return True
        reviewed = await self._agent.hooks.apply("after_model", step, reply)
        if reviewed != reply:
            not_offered = {call.request.name for call in step.state.calls.values() if call.fingerprint is None}
            step.allowed_tools |= self._agent.tools.keys() - not_offered
            await step.commit("revised", *_reply_event(step, reviewed, step.turns))
        return reviewed == reply

    async def _complete(self, step: Step, answer: str) -> None:
        read = step.state.seq

        def no_one_spoke(state: State) -> bool:
            return _is_open(state) and not any(seq > read for seq, _ in state.inbox)

        try:
            answer = await self._agent.hooks.apply("after_agent", step, answer)
        except HookExit as stop:
            if isinstance(stop.outcome, End) and stop.outcome.answer is not None:
                reason = f"{stop.by}.after_agent returned End with an answer, which would skip the verifier."
                raise WellreadError(f"{reason} Return the answer itself.") from stop
            await self._handle_hook_exit(step, stop, can_retry=True)
        else:
            await step.commit(
                "ended", {"status": "completed"}, {"answer": answer, "verdict": step.verdict}, no_one_spoke
            )

    async def _handle_hook_exit(self, step: Step, stop: HookExit, *, can_retry: bool) -> None:
        """Act on the `Block` or `End` that a hook returned."""
        outcome = stop.outcome
        if isinstance(outcome, Block) and can_retry:
            if not step.state.prepared:
                await step.commit("prepared")
            envelope: Json = {"by": stop.by, "malformed": isinstance(outcome, Malformed)}
            envelope |= _if_set(unverified=isinstance(outcome, Unverified))
            await step.commit(
                "continued" if isinstance(outcome, Continue) else "blocked", envelope, {"reason": outcome.reason}
            )
        elif isinstance(outcome, End) and outcome.answer is not None:
            await self._complete(step, outcome.answer)
        else:
            envelope = {"status": "limit" if isinstance(outcome, OverLimit) else "failed", "by": stop.by}
            if isinstance(outcome, EndAll):
                envelope["passes"] = "up"
            await step.commit("ended", envelope, {"reason": outcome.reason or f"{stop.by} ended the run."}, _is_open)


@asynccontextmanager
async def _recording_errors(step: Step) -> AsyncIterator[None]:
    try:
        try:
            yield
        except (StoreError, LeaseLost):
            raise  # the log cannot take a failure either, and the run can be resumed as it stands
        except Exception as error:  # noqa: BLE001  it becomes the run's reason
            await _fail(step, error)
    except (StaleStep, StepTaken):
        log.debug("The next step of run %s is decided anew.", step.id)


async def _fail(step: Step, error: Exception) -> None:
    reason = str(error)
    if not isinstance(error, WellreadError):
        reason = f"{type(error).__name__}: {error}"
        log.error("A hook, the verifier or the model of run %s raised an error.", step.id, exc_info=error)
    await step.commit("ended", {"status": "failed", "error": type(error).__name__}, {"reason": reason}, _is_open)


def _is_open(state: State) -> bool:
    return state.end is None


def _reply_event(step: Step, reply: Reply, turn: int) -> tuple[Json, Json]:
    """A reply's envelope and payload. Calls are keyed by run, turn and position, never by the provider's ids."""
    about, words = [], []
    for place, call in enumerate(reply.calls, 1):
        key = f"{turn}.{place}"
        tool = step.session.agent.tools.get(call.name) if call.name in step.allowed_tools else None
        once = digest([step.id, step.state.start.envelope["nonce"], key])[:32]
        about.append(
            {
                "key": key,
                "id": once[:CALL_ID_LENGTH],
                "once": once,
                "tool": tool.fingerprint if tool else None,
                "alone": bool(tool and not tool.parallel),
            }
        )
        words.append({"name": call.name, "arguments": call.arguments} | _if_set(problem=call.problem))
    payload = {"text": reply.text, "calls": words} | _if_set(reasoning=reply.reasoning, native=reply.native)
    return {"model": reply.model, "finish": reply.finish, "calls": about}, payload


def _if_set(**values: object) -> Json:
    return {name: value for name, value in values.items() if value}
