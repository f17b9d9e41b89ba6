"""A run cannot complete until its verifier passes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from wellread.agent.blocking import off_the_loop
from wellread.agent.context import RunContext, step_of
from wellread.agent.hooks import Block, Middleware
from wellread.agent.middleware.output import TypedOutput
from wellread.errors import UsageError


@dataclass(frozen=True)
class Verdict:
    """`Verdict(True)` is PASSED. `Verdict(False, reason)` is FAILED, and the model reads the reason."""

    passed: bool
    reason: str = ""

    def __bool__(self) -> bool:
        return bool(self.passed)

    def __str__(self) -> str:
        return ("PASSED" if self.passed else "FAILED") + (f": {self.reason}" if self.reason else "")


Verifier = Callable[[RunContext[Any], Any], Verdict | Awaitable[Verdict]]


class Verification(Middleware):
    def __init__(self, verifier: Verifier, output: TypedOutput | None) -> None:
        if not callable(verifier):
            raise UsageError(f"verifier is {verifier!r:.80}. Give a function of the run and the answer.")
        self._verifier, self._output = verifier, output

    async def after_agent(self, run: RunContext[Any], answer: str) -> Block | None:
        verdict = await off_the_loop(self._verifier, run, self._output.parsed(answer) if self._output else answer)
        if not isinstance(verdict, Verdict):
            raise UsageError(f"The verifier returned {verdict!r:.80}. Return Verdict(True) or Verdict(False, reason).")
        step_of(run).verdict = str(verdict)
        return None if verdict else Block(f"The check of your answer {verdict}")
