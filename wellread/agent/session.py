"""An agent, resolved, and one process's work on one of its runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wellread.agent.hooks import Hooks
from wellread.agent.journal import Journal
from wellread.agent.ledger import Ledger
from wellread.agent.tools import AnyTool
from wellread.events import RunEvent
from wellread.llm.messages import LanguageModel

Listener = Callable[[RunEvent], None]


@dataclass(frozen=True)
class Blueprint:
    instructions: str
    model: LanguageModel | None  # None serves only an agent whose hooks answer by themselves
    tools: dict[str, AnyTool]
    hooks: Hooks
    has_typed_output: bool
    ledger: Ledger


@dataclass
class Session:
    blueprint: Blueprint
    journal: Journal
    context: Any
    resources: Any
    listener: Listener | None
    is_cancelled: bool = False
