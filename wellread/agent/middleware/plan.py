"""A to-do list that the model keeps, in the run's log."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from wellread.agent.context import RunContext
from wellread.agent.hooks import Middleware
from wellread.agent.state import OF_THE_THREAD
from wellread.agent.tools import Tool
from wellread.llm.messages import Request

NOTE = f"{OF_THE_THREAD}plan"
_BOXES = {"to_do": "[ ]", "doing": "[>]", "done": "[x]"}


@dataclass
class Item:
    text: str
    status: Literal["to_do", "doing", "done"] = "to_do"


class Plan(Middleware):
    """Gives the tool `write_plan`. The plan outlasts summaries, and later turns of the thread have it."""

    def __init__(self) -> None:
        self.tools = [Tool(write_plan, effects="none", parallel=False)]

    def before_model(self, run: RunContext[Any], request: Request) -> Request | None:
        """Only once its result is out of view, since a change of the instructions misses the provider's cache."""
        if not (plans := run.notes(NOTE)) or any(each.text == plans[-1] for each in request.messages):
            return None
        return replace(request, instructions=f"{request.instructions}\n\n{plans[-1]}".strip())


def write_plan(run: RunContext[Any], items: list[Item]) -> str:
    """Write your to-do list for a task of several steps. Write it again whenever a step is done.

    Args:
        items: The whole list, in order.
    """
    plan = "\n".join(["Your plan:", *(f"{_BOXES[each.status]} {' '.join(each.text.split())}" for each in items)])
    run.note(NOTE, plan)
    return plan
