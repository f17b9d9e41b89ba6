"""Limits on a run, computed from its log."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from wellread.agent import family
from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import End, Middleware, OverLimit
from wellread.errors import UsageError
from wellread.llm.messages import Reply, Request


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
            is_number = isinstance(value, int if name in ("repeats", "depth") else int | float) and not isinstance(
                value, bool
            )
            if value is not None and not (is_number and value > (name == "repeats")):
                raise UsageError(f"The limit on {name} is {value!r}. Give a number above {int(name == 'repeats')}.")

    def of(self, run: RunContext[Any]) -> "Limits":
        own = step_of(run).state.limits
        return replace(self, **own) if own else self


class Limiter(Middleware):
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    async def before_model(self, run: RunContext[Any], request: Request) -> End | None:
        limits, state = self._limits.of(run), step_of(run).state
        used = {"turns": state.turns, "tokens": state.usage.tokens, "cost": state.usage.cost, "seconds": state.seconds}
        for name, amount in used.items():
            if amount is not None and (most := getattr(limits, name)) is not None and amount >= most:
                return _over(name, amount, most)
        return OverLimit(reason=shared) if (shared := await family.over_limit(step_of(run).session)) else None

    async def wrap_model_call(
        self, run: RunContext[Any], request: Request, proceed: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | End:
        most = self._limits.of(run).seconds
        if most is None:
            return await proceed(request)
        try:
            async with asyncio.timeout(most - step_of(run).state.seconds) as clock:
                return await proceed(request)
        except TimeoutError:
            if not clock.expired():
                raise
            return _over("seconds", most, most)


def _over(name: str, used: float, most: float) -> OverLimit:
    return OverLimit(reason=family.reached(name, used, most))
