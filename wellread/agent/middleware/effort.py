"""How hard the model thinks at each step."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

from wellread.agent.context import RunContext
from wellread.agent.hooks import Middleware
from wellread.llm import messages
from wellread.settings import one_of

EffortChoice = messages.Effort | Callable[[RunContext[Any]], messages.Effort | None] | None
_checked: Callable[[str, object], Any] = one_of(*get_args(messages.Effort))


class Effort(Middleware):
    def __init__(self, choice: EffortChoice) -> None:
        self._choice = choice if callable(choice) else _checked("effort", choice)

    def before_model(self, run: RunContext[Any], request: messages.Request) -> messages.Request:
        effort = self._choice(run) if callable(self._choice) else self._choice
        return replace(request, effort=effort and _checked("effort", effort))
