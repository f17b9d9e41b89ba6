"""The step in which the model replies."""

import asyncio
from dataclasses import replace

from wellread.agent.context import Step
from wellread.agent.state import State
from wellread.agent.tools import digest
from wellread.errors import UsageError
from wellread.events import TextDelta
from wellread.llm.messages import Json, Reply, Request, Usage
from wellread.store import runs

CALL_ID_LENGTH = 9  # the only length that Mistral's templates take


async def think(step: Step) -> None:
    blueprint, state, listener = step.session.blueprint, step.state, step.session.listener
    seen = state.seq

    async def on_text(text: str) -> None:
        if listener:
            listener(TextDelta(step.run.id, text))

    request = Request(
        instructions=blueprint.instructions,
        messages=state.view(),
        tools=[each.spec for each in blueprint.tools.values()],
        on_text=on_text if listener else None,
    )
    request = await blueprint.hooks.passed("before_model", step.run, request)
    reply = await call_model(step, request)
    envelope, payload = record_of(step, reply, state.turns + 1)
    await step.commit("replied", envelope | {"seen": seen}, payload)


async def call_model(step: Step, request: Request) -> Reply:
    """Every model call goes through the wrappers, and is paid for, whatever they do with its reply."""
    blueprint, offered = step.session.blueprint, request.tools
    request = replace(request, local_only=request.local_only or await is_local_only(step))

    async def innermost(final: Request) -> Reply:
        nonlocal offered
        if not blueprint.model:
            raise UsageError("No language model is set. Give the agent a model, or set WELLREAD_MODEL.")
        offered = final.tools
        local_only = request.local_only or "local_only" in step.marks  # no wrapper can lift it
        sent = replace(final, local_only=True) if local_only else final
        reply = await blueprint.ledger.reply(blueprint.model, sent, step.run.user)
        step.usage = (step.usage or Usage()) + reply.usage
        step.notices += reply.notices
        return reply

    reply = await blueprint.hooks.around("wrap_model_call", step.run, innermost, Reply)(request)
    step.allowed_tools |= {spec.name for spec in offered}
    return reply


async def is_local_only(step: Step) -> bool:
    """A collection may have been marked since the thread read from it."""
    if "local_only" in step.state.marks | step.marks:
        return True
    sources = step.state.sources | step.sources
    keys = {source.removeprefix("collection:") for source in sources if source.startswith("collection:")}

    def look() -> bool:
        with step.session.journal.database.reading() as connection:
            return runs.any_local_only(connection, keys)

    return bool(keys) and await asyncio.to_thread(look)


def record_of(step: Step, reply: Reply, turn: int) -> tuple[Json, Json]:
    """A reply's envelope and payload. Calls are keyed by run, turn and position, never by the provider's ids."""
    tools, about, words = step.session.blueprint.tools, [], []
    for place, call in enumerate(reply.calls, 1):
        key, tool = f"{turn}.{place}", tools.get(call.name) if call.name in step.allowed_tools else None
        once = digest([step.run.id, step.state.start.envelope["nonce"], key])[:32]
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


def refused_tools(state: State) -> set[str]:
    """The tools that the model called without being offered them."""
    return {call.request.name for call in state.calls.values() if call.fingerprint is None}


def _if_set(**values: object) -> Json:
    return {name: value for name, value in values.items() if value}
