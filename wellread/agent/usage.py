"""What may be spent: the limits of one run, and the monthly budgets that every model call counts toward."""

import asyncio
from dataclasses import asdict, dataclass

from wellread import telemetry
from wellread.errors import BudgetError, UsageError
from wellread.llm.messages import Json, LanguageModel, Message, Reply, Request, Usage
from wellread.llm.scripted import ScriptedModel
from wellread.settings import Settings
from wellread.store import spending
from wellread.store.database import Database
from wellread.store.keys import owner_of
from wellread.telemetry import Observation, observed

_FINISHES = {"complete": "stop", "refused": "content_filter"}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """None lifts a limit. They are checked before each model call, so the last call can overshoot."""

    turns: int | None = 50
    tokens: int | None = 2_000_000
    cost: float | None = 5.0  # US dollars
    seconds: float | None = 1800  # of work: time spent waiting for a person, or dead, does not count
    repeats: int | None = 3  # of one failure or one cycle of calls, before the run counts as stuck
    depth: int | None = 2  # of subagents: with 1, they start none of their own

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            kind = int if name in ("repeats", "depth") else int | float
            floor = 1 if name == "repeats" else 0
            is_number = isinstance(value, kind) and not isinstance(value, bool)
            if value is not None and not (is_number and value > floor):
                raise UsageError(f"The limit on {name} is {value!r}. Give a number above {floor}.")


@dataclass(frozen=True)
class UsageTracker:
    """Calls a model for a user: it checks the monthly budgets first, and records what the call cost."""

    database: Database
    settings: Settings
    purpose: str | None = None  # in place of each request's own

    @property
    def budgets(self) -> dict[str, float]:
        names = ("monthly_budget", "monthly_tokens", "user_monthly_budget", "user_monthly_tokens")
        return {name: amount for name in names if (amount := getattr(self.settings, name)) is not None}

    def check(self, user: str) -> None:
        """Calls that are under way are not counted yet, so they can overshoot."""
        if not (budgets := self.budgets):
            return
        user = owner_of(user)
        with self.database.reading() as connection:
            rows = spending.of_month(connection, spending.this_month())
        for name, most in budgets.items():
            own = [each for each in rows if owner_of(each.user) == user or not name.startswith("user_")]
            spent = sum(
                each.cost if name.endswith("budget") else each.input_tokens + each.output_tokens for each in own
            )
            if spent >= most:
                whose = f"The monthly budget of {user}" if name.startswith("user_") else "The overall monthly budget"
                raise BudgetError(
                    f"{whose} is spent. It starts again next month, or when the setting {name} is raised."
                )

    async def reply(self, model: LanguageModel, request: Request, user: str) -> Reply:
        provider, _, name = model.name.partition(":")
        with observed("chat", name or provider) as seen:
            seen.note({"gen_ai.provider.name": provider, "gen_ai.request.model": name or provider})
            reply = await self._counted(model, request, user)
            _describe_call(seen, request, reply)
        usage = reply.usage
        telemetry.spent(reply.model or model.name, usage.input_tokens, usage.output_tokens, usage.cost)
        return reply

    async def _counted(self, model: LanguageModel, request: Request, user: str) -> Reply:
        if isinstance(model, ScriptedModel) and not self.budgets:
            return await model.reply(request)  # a test's calls are no spending
        if self.budgets:
            await asyncio.to_thread(self.check, user)
        try:
            reply = await model.reply(request)
        except asyncio.CancelledError:  # the provider charges for the prompt all the same
            sent = Usage(input_tokens=request.tokens, estimated=True)
            await asyncio.shield(asyncio.to_thread(self._add, user, request, model.name, sent))
            raise
        await asyncio.shield(asyncio.to_thread(self._add, user, request, reply.model or model.name, reply.usage))
        return reply

    def _add(self, user: str, request: Request, model: str, usage: Usage) -> None:
        spending.add(self.database, user, self.purpose or request.purpose, model, usage)


def _describe_call(seen: Observation, request: Request, reply: Reply) -> None:
    """In the words of OpenTelemetry's GenAI conventions."""
    finish = "tool_call" if reply.calls else _FINISHES.get(reply.finish, reply.finish)
    seen.note(
        {
            "gen_ai.request.max_tokens": request.max_tokens,
            "gen_ai.response.model": reply.model.partition(":")[2] or reply.model or None,
            "gen_ai.response.finish_reasons": [finish],
            "gen_ai.usage.input_tokens": reply.usage.input_tokens,
            "gen_ai.usage.output_tokens": reply.usage.output_tokens,
            "wellread.cost": reply.usage.cost,
            "wellread.purpose": request.purpose,
        }
    )
    if not request.local_only:
        seen.content(
            lambda: {
                "gen_ai.system_instructions": [{"type": "text", "content": request.instructions}],
                "gen_ai.input.messages": [_message(each) for each in request.messages],
                "gen_ai.output.messages": [
                    _message(Message("assistant", reply.text, reply.calls)) | {"finish_reason": finish}
                ],
            }
        )


def _message(message: Message) -> Json:
    if message.role == "tool":
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": message.call_id, "response": message.text}],
        }
    parts: list[Json] = [{"type": "text", "content": message.text}] if message.text else []
    parts += [
        {"type": "tool_call", "id": each.id, "name": each.name, "arguments": each.arguments} for each in message.calls
    ]
    return {"role": message.role, "parts": parts}
