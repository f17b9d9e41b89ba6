"""Ends a run that goes round in circles, before the next model call is paid for."""

from collections.abc import Sequence
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import End, Middleware
from wellread.agent.middleware.limits import Limits
from wellread.agent.state import Lap
from wellread.llm.messages import Request

LONGEST_CYCLE = 8  # turns


class StuckGuard(Middleware):
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def before_model(self, run: RunContext[Any], request: Request) -> End | None:
        times, state = self._limits.of(run).repeats, step_of(run).state
        if times is None:
            return None
        how = _same_block(state.blocks, times) or _cycle(state.laps, times) or _same_error(state.laps, times)
        return End(reason=f"The run is stuck: {how}") if how else None


def _same_block(blocks: Sequence[tuple[str, str]], times: int) -> str | None:
    """Whatever the model did in between."""
    if len(blocks) >= times and len(set(blocks[-times:])) == 1:
        return f"its reply was turned down {times} times for one reason. {_short(blocks[-1][1])}"
    return None


def _cycle(laps: Sequence[Lap], times: int) -> str | None:
    """The results must repeat too: a call that learns something new each time is progress."""
    for length in range(1, min(LONGEST_CYCLE, len(laps) // times) + 1):
        if laps[-length * times :] == [*laps[-length:]] * times:
            calls = ", ".join(call for lap in laps[-length:] for call in lap.calls) or "one cycle of replies"
            outcome = f"failure. {_short(laps[-1].results[0])}" if laps[-1].failed else "results."
            return f"it repeated {_short(calls)} {times} times, with the same {outcome}"
    return None


def _same_error(laps: Sequence[Lap], times: int) -> str | None:
    """With other arguments each time it may be a search, so it gets one try more."""
    recent = laps[-times - 1 :]
    if len(recent) > times and all(lap.failed and set(lap.results) == set(recent[0].results) for lap in recent):
        return f"{len(recent)} turns in a row met the same failure. {_short(recent[0].results[0])}"
    return None


def _short(text: str) -> str:
    return text if len(text) <= 300 else f"{text[:300]}…"
