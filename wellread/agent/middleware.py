"""The harness's own middleware: limits, repairs, the verifier, typed output, effort and the reply cache."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, replace
from itertools import takewhile
from typing import Any, get_args

from wellread.agent.hooks import Block, End, Malformed, Middleware, Notes, OverLimit, RunContext, Verdict, Verifier
from wellread.agent.results import Run
from wellread.agent.state import TurnOutcome
from wellread.agent.step import RunSession, step_of
from wellread.agent.tools import digest
from wellread.blocking import off_the_loop
from wellread.errors import UsageError
from wellread.llm.messages import Effort, Json, Reply, Request, ToolCall, Usage, why_cut
from wellread.settings import one_of
from wellread.store import runs

LONGEST_CYCLE = 8  # turns
MOST_REPAIRS = 3  # in a row
EMPTY = "Your reply was empty. Answer, or call a tool."
TOO_LONG = "Your reply was cut off at the length limit. Give it again, whole, and more briefly."
BROKEN_OFF = "Your reply was lost halfway. Give it again, whole."
_FENCED = re.compile(r"(?s)```(?:json)?\s*(.*?)```")
EffortChoice = Effort | Callable[[RunContext[Any]], Effort | None] | None
_checked_effort: Callable[[str, object], Any] = one_of(*get_args(Effort))


class Limiter(Middleware):
    """Ends a run that has reached one of its limits."""

    async def before_model(self, run: RunContext[Any], request: Request) -> End | None:
        session = step_of(run).session
        limits, state = session.limits, session.state
        used = {"turns": state.turns, "tokens": state.usage.tokens, "cost": state.usage.cost, "seconds": state.seconds}
        for name, amount in used.items():
            if amount is not None and (most := getattr(limits, name)) is not None and amount >= most:
                return _over_limit(name, amount, most)
        return await shared_limit_reached(session)

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | End:
        most = step_of(run).session.limits.seconds
        if most is None:
            return await proceed(request)
        try:
            async with asyncio.timeout(most - step_of(run).state.seconds) as clock:
                return await proceed(request)
        except TimeoutError:
            if not clock.expired():
                raise
            return _over_limit("seconds", most, most)


async def shared_limit_reached(session: RunSession) -> OverLimit | None:
    """Whether this run, or one above it, has spent its tokens or money, counting the subagents still at work."""
    if not (session.options.parent or session.state.children):
        return None
    for each in session.lineage():
        spent = await asyncio.to_thread(_spent, each)
        for name, used, most in (("tokens", spent.tokens, each.limits.tokens), ("cost", spent.cost, each.limits.cost)):
            if used is not None and most is not None and used >= most:
                return _over_limit(name, used, most)
    return None


def _over_limit(name: str, used: float, most: float) -> OverLimit:
    amounts = f"{round(used, 4):,} of {most:,}" + (" dollars" if name == "cost" else "")
    return OverLimit(reason=f"The run reached its limit on {name} ({amounts}). Resume it under a higher one.")


def _spent(session: RunSession) -> Usage:
    with session.writer.database.reading() as connection:
        ids = [session.writer.row.id, *(each.id for each in runs.descendants(connection, session.writer.row.id))]
        return sum((Usage(**each["usage"]) for each in runs.envelopes(connection, ids) if "usage" in each), Usage())


class StuckGuard(Middleware):
    """Ends a run that goes round in circles, before the next model call is paid for."""

    def before_model(self, run: RunContext[Any], request: Request) -> End | None:
        step = step_of(run)
        times = step.session.limits.repeats
        if times is None:
            return None
        how = (
            _same_block(step.state.blocks, times)
            or _cycle(run.turn_outcomes, times)
            or _same_error(run.turn_outcomes, times)
        )
        remedy = " Raise WELLREAD_MAX_TOKENS, or give the model a larger window." if how and TOO_LONG in how else ""
        return End(reason=f"The run is stuck: {how}{remedy}") if how else None


def _same_block(blocks: Sequence[tuple[str, str]], times: int) -> str | None:
    """Whatever the model did in between."""
    if len(blocks) >= times and len(set(blocks[-times:])) == 1:
        return f"its reply was turned down {times} times for one reason. {_short(blocks[-1][1])}"
    return None


def _cycle(turns: Sequence[TurnOutcome], times: int) -> str | None:
    """The results must repeat too: a call that learns something new each time is progress."""
    for length in range(1, min(LONGEST_CYCLE, len(turns) // times) + 1):
        if turns[-length * times :] == [*turns[-length:]] * times:
            calls = ", ".join(call for turn in turns[-length:] for call in turn.calls) or "one cycle of replies"
            outcome = f"failure. {_short(turns[-1].results[0])}" if turns[-1].failed else "results."
            return f"it repeated {_short(calls)} {times} times, with the same {outcome}"
    return None


def _same_error(turns: Sequence[TurnOutcome], times: int) -> str | None:
    """With other arguments each time it may be a search, so it gets one try more."""
    recent = turns[-times - 1 :]
    if len(recent) > times and all(turn.failed and set(turn.results) == set(recent[0].results) for turn in recent):
        return f"{len(recent)} turns in a row met the same failure. {_short(recent[0].results[0])}"
    return None


def _short(text: str) -> str:
    return text if len(text) <= 300 else f"{text[:300]}…"


class Repairs(Middleware):
    """Asks again, a bounded number of times, when a reply cannot be used."""

    def before_model(self, run: RunContext[Any], request: Request) -> Request | End | None:
        recent = run.turn_outcomes[-MOST_REPAIRS - 1 :]
        model = run.model
        if len(recent) > MOST_REPAIRS and all(turn.malformed for turn in recent):
            return End(reason=f"The model gave {len(recent)} unusable replies in a row. {recent[-1].results[0]}")
        if model and recent and recent[-1].malformed and recent[-1].results[0].endswith(TOO_LONG):
            roomier = min(2 * (request.max_tokens or model.max_tokens), model.window // 2)
            return replace(request, max_tokens=max(roomier, request.max_tokens or model.max_tokens))
        return None

    def after_model(self, run: RunContext[Any], reply: Reply) -> Block | End | None:
        if reply.finish == "refused":
            return End(reason=f"The model or its provider refused to answer. {reply.text}".strip())
        has_whole_calls = reply.calls and not any(call.problem for call in reply.calls)
        cuts = takewhile(lambda turn: turn.malformed and turn.results[0].endswith(TOO_LONG), run.turn_outcomes[::-1])
        # Asking for brevity can help an answer. It does not shorten thought.
        most_cuts = MOST_REPAIRS if reply.text.strip() or reply.calls else 1
        if reply.finish == "length" and not has_whole_calls and len(list(cuts)) >= most_cuts:
            return End(reason=f"The model's replies were unusable. {why_cut(reply)}")
        if reply.finish in ("length", "interrupted") and not has_whole_calls:
            return Malformed(TOO_LONG if reply.finish == "length" else BROKEN_OFF)
        return None if reply.calls or reply.text.strip() else Malformed(EMPTY)


class TypedOutput(Middleware):
    """Makes the final answer JSON of a given type."""

    def __init__(self, type_: Any) -> None:
        from wellread.agent.schemas import TypeSchema

        self._shape = TypeSchema(type_, "The output")
        schema = self._shape.schema
        self._is_wrapped = "properties" not in schema  # providers take only an object with named fields
        self._schema: Json = schema
        if self._is_wrapped:
            inner = {key: value for key, value in schema.items() if key != "$defs"}
            self._schema = {"type": "object", "properties": {"value": inner}, "required": ["value"]}
            self._schema |= {"additionalProperties": False} | {key: schema[key] for key in schema.keys() & {"$defs"}}

    def before_model(self, run: RunContext[Any], request: Request) -> Request:
        return replace(request, schema=self._schema)

    def after_agent(self, run: RunContext[Any], answer: str) -> str | Block:
        try:
            value = json.loads(answer if answer.lstrip()[:1] in '{["' else _unfenced(answer))
            if self._is_wrapped and isinstance(value, dict) and value.keys() == {"value"}:
                value = value["value"]
            self._shape.load(value)
        except ValueError as error:
            return Malformed(f"Your answer does not fit ({error}). Reply with JSON alone: {json.dumps(self._schema)}")
        return json.dumps(value, ensure_ascii=False)

    def output_of(self, result: Run, notes: Notes) -> Any:
        return self.parsed(result.answer) if result.answer else None

    def parsed(self, answer: str) -> Any:
        return self._shape.load(json.loads(answer))


def _unfenced(text: str) -> str:
    found = _FENCED.search(text)
    return found[1] if found else text


class Verification(Middleware):
    """A run cannot complete until its verifier passes."""

    def __init__(self, verifier: Verifier, output: TypedOutput | None) -> None:
        if not callable(verifier):
            raise UsageError(f"verifier is {verifier!r:.80}. Give a function of the run and the answer.")
        self._verifier, self._output = verifier, output

    async def after_agent(self, run: RunContext[Any], answer: str) -> Block | None:
        verdict = await off_the_loop(self._verifier, run, self._output.parsed(answer) if self._output else answer)
        if not isinstance(verdict, Verdict):
            raise UsageError(f"The verifier returned {verdict!r:.80}. Return Verdict(True) or Verdict(False, reason).")
        run.verdict = str(verdict)
        return None if verdict else Block(f"The check of your answer {verdict}")


class EffortSelection(Middleware):
    """Sets how hard the model thinks at each step."""

    def __init__(self, choice: EffortChoice) -> None:
        self._choice = choice if callable(choice) else _checked_effort("effort", choice)

    def before_model(self, run: RunContext[Any], request: Request) -> Request:
        effort = self._choice(run) if callable(self._choice) else self._choice
        return replace(request, effort=effort and _checked_effort("effort", effort))


class ReplyCache(Middleware):
    """Answers a repeated request at no cost. Each user has their own, so a quick reply reveals no one's question."""

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        from wellread.llm.model import identity_of

        model = run.model
        key = digest([run.user, model and identity_of(model), _cache_key(request)])

        def look() -> Json | None:
            with run.database.reading() as connection:
                return runs.cached_reply(connection, key)

        def keep(reply: Reply) -> None:
            with run.database.writing() as connection:
                runs.cache_reply(connection, key, run.row_id, asdict(reply))

        if not (kept := await asyncio.to_thread(look)):
            reply = await proceed(request)
            is_usable = reply.finish == "complete" and (reply.calls or reply.text.strip())
            if is_usable and model and reply.model == model.name:  # a fallback's reply should not outlast the outage
                await asyncio.to_thread(keep, reply)
            return reply
        read = kept["usage"]["input_tokens"]
        usage = Usage(input_tokens=read, cached_tokens=read, cost=0, estimated=kept["usage"]["estimated"])
        step_of(run).add_usage(usage)
        if request.on_text and kept["text"]:
            await request.on_text(kept["text"])
        calls = tuple(ToolCall(**call) for call in kept["calls"])
        return Reply(kept["text"], calls, usage=usage, model=f"{kept['model']} (cached)", native=kept["native"])


def _cache_key(request: Request) -> list[Any]:
    """Call ids differ from run to run, and mean nothing."""
    messages = [
        [each.role, each.text, each.is_error, [[call.name, call.arguments] for call in each.calls]]
        for each in request.messages
    ]
    options = [request.schema, request.effort, request.temperature, request.max_tokens]
    return [request.instructions, messages, [asdict(tool) for tool in request.tools], options]
