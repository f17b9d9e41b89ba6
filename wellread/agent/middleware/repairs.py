"""Asks again, a bounded number of times, when a reply cannot be used."""

from dataclasses import replace
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Block, End, Malformed, Middleware
from wellread.llm.messages import Reply, Request

MOST_REPAIRS = 3  # in a row
EMPTY = "Your reply was empty. Answer, or call a tool."
TOO_LONG = "Your reply was cut off at the length limit. Give it again, whole, and more briefly."
BROKEN_OFF = "Your reply was lost halfway. Give it again, whole."


class Repairs(Middleware):
    def before_model(self, run: RunContext[Any], request: Request) -> Request | End | None:
        step = step_of(run)
        recent, model = step.state.laps[-MOST_REPAIRS - 1 :], step.session.blueprint.model
        if len(recent) > MOST_REPAIRS and all(lap.malformed for lap in recent):
            return End(reason=f"The model gave {len(recent)} unusable replies in a row. {recent[-1].results[0]}")
        if model and recent and recent[-1].malformed and recent[-1].results[0].endswith(TOO_LONG):
            roomier = min(2 * (request.max_tokens or model.max_tokens), model.window // 2)
            return replace(request, max_tokens=max(roomier, request.max_tokens or model.max_tokens))
        return None

    def after_model(self, run: RunContext[Any], reply: Reply) -> Block | End | None:
        if reply.finish == "refused":
            return End(reason=f"The model or its provider refused to answer. {reply.text}".strip())
        has_whole_calls = reply.calls and not any(call.problem for call in reply.calls)
        if reply.finish in ("length", "interrupted") and not has_whole_calls:
            return Malformed(TOO_LONG if reply.finish == "length" else BROKEN_OFF)
        return None if reply.calls or reply.text.strip() else Malformed(EMPTY)
