"""An agent, resolved, and one process's work on one of its runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wellread.agent.hooks import Hooks
from wellread.agent.journal import Journal
from wellread.agent.ledger import Ledger
from wellread.agent.record import Record
from wellread.agent.tools import AnyTool
from wellread.events import RunEvent
from wellread.llm.messages import LanguageModel

if TYPE_CHECKING:
    from wellread.agent.api import Agent
    from wellread.agent.middleware.limits import Limits

Listener = Callable[[RunEvent], None]


@dataclass(frozen=True)
class Blueprint:
    instructions: str
    model: LanguageModel | None  # None serves only an agent whose hooks answer by themselves
    tools: dict[str, AnyTool]
    hooks: Hooks
    has_typed_output: bool
    ledger: Ledger
    limits: "Limits"
    agent: "Agent"


@dataclass(frozen=True)
class Handout:
    """On a worker, a run only names its subagents, and is taken up again when they have stopped."""

    returned: frozenset[int]
    awaited: dict[str, int] = field(default_factory=dict)


@dataclass
class Session:
    blueprint: Blueprint
    journal: Journal
    context: Any
    resources: Any
    listener: Listener | None
    record: Record
    parent: "Session | None" = None  # of a subagent
    handout: Handout | None = None
    is_cancelled: bool = False
    kept: dict[str, Any] = field(default_factory=dict)  # by middleware, for as long as this process holds the run
