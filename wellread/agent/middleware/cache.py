"""Answers a request that has been answered before, at no cost."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Middleware
from wellread.agent.tools import digest
from wellread.llm.messages import Json, Reply, Request, ToolCall, Usage
from wellread.store import runs


class ReplyCache(Middleware):
    """Each user has a cache of their own, so that a quick reply tells no one what another has asked."""

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        from wellread.llm.model import identity_of

        step = step_of(run)
        journal, model = step.session.journal, step.session.blueprint.model
        key = digest([run.user, model and identity_of(model), _essence(request)])

        def look() -> Json | None:
            with journal.database.reading() as connection:
                return runs.cached_reply(connection, key)

        def keep(reply: Reply) -> None:
            with journal.database.writing() as connection:
                runs.cache_reply(connection, key, journal.row.id, asdict(reply))

        if not (kept := await asyncio.to_thread(look)):
            reply = await proceed(request)
            is_usable = reply.finish == "complete" and (reply.calls or reply.text.strip())
            if is_usable and model and reply.model == model.name:  # a fallback's reply should not outlast the outage
                await asyncio.to_thread(keep, reply)
            return reply
        read = kept["usage"]["input_tokens"]
        usage = Usage(input_tokens=read, cached_tokens=read, cost=0, estimated=kept["usage"]["estimated"])
        step.usage = (step.usage or Usage()) + usage
        if request.on_text and kept["text"]:
            await request.on_text(kept["text"])
        calls = tuple(ToolCall(**call) for call in kept["calls"])
        return Reply(kept["text"], calls, usage=usage, model=f"{kept['model']} (cached)", native=kept["native"])


def _essence(request: Request) -> list[Any]:
    """Call ids differ from run to run, and mean nothing."""
    messages = [
        [each.role, each.text, each.is_error, [[call.name, call.arguments] for call in each.calls]]
        for each in request.messages
    ]
    options = [request.schema, request.effort, request.temperature, request.max_tokens]
    return [request.instructions, messages, [asdict(tool) for tool in request.tools], options]
