"""Ask questions of your own documents and get answers with citations, on an agent harness that survives crashes.

The names in `__all__`, and those in `wellread.events` and `wellread.readers`, are the public API. They load on first
use, which keeps start-up short.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Answer",
    "Block",
    "Citation",
    "End",
    "Filter",
    "Guards",
    "Hit",
    "IngestReport",
    "Library",
    "Limits",
    "MassDeletionError",
    "McpServer",
    "Memory",
    "MemoryRecord",
    "Message",
    "Middleware",
    "Model",
    "OutageError",
    "Passage",
    "Plan",
    "ProviderError",
    "Reply",
    "Request",
    "Role",
    "Run",
    "RunContext",
    "RunError",
    "Runs",
    "ScriptedModel",
    "SearchResult",
    "Shell",
    "Skills",
    "ToolCall",
    "ToolResult",
    "Usage",
    "UsageError",
    "Verdict",
    "WellreadError",
    "Workspace",
    "command_verifier",
    "deep_agent",
    "subagent",
    "team",
    "tool",
]

if TYPE_CHECKING:
    from wellread.agent.api import Agent
    from wellread.agent.hooks import Block, End, Middleware, RunContext, ToolResult, Verdict
    from wellread.agent.results import Run
    from wellread.agent.runs import Runs
    from wellread.agent.subagents import Role, subagent, team
    from wellread.agent.tools import Guards, tool
    from wellread.agent.usage import Limits
    from wellread.errors import MassDeletionError, OutageError, ProviderError, RunError, UsageError, WellreadError
    from wellread.library import Library
    from wellread.llm.messages import Message, Reply, Request, ToolCall, Usage
    from wellread.llm.model import Model
    from wellread.llm.scripted import ScriptedModel
    from wellread.memory.api import Memory
    from wellread.memory.results import MemoryRecord
    from wellread.results import Answer, Citation, Hit, IngestReport, Passage, SearchResult
    from wellread.retrieval.filters import Filter
    from wellread.toolkits.deep import Plan, deep_agent
    from wellread.toolkits.mcp import McpServer
    from wellread.toolkits.shell import Shell, command_verifier
    from wellread.toolkits.skills import Skills
    from wellread.toolkits.workspace import Workspace
else:
    _NAMES = {
        "agent.api": ["Agent"],
        "agent.hooks": ["Block", "End", "Middleware", "RunContext", "ToolResult", "Verdict"],
        "agent.results": ["Run"],
        "agent.runs": ["Runs"],
        "agent.subagents": ["Role", "subagent", "team"],
        "agent.tools": ["Guards", "tool"],
        "agent.usage": ["Limits"],
        "errors": [name for name in __all__ if name.endswith("Error")],
        "library": ["Library"],
        "llm.messages": ["Message", "Reply", "Request", "ToolCall", "Usage"],
        "llm.model": ["Model"],
        "llm.scripted": ["ScriptedModel"],
        "memory.api": ["Memory"],
        "memory.results": ["MemoryRecord"],
        "results": ["Answer", "Citation", "Hit", "IngestReport", "Passage", "SearchResult"],
        "retrieval.filters": ["Filter"],
        "toolkits.deep": ["Plan", "deep_agent"],
        "toolkits.mcp": ["McpServer"],
        "toolkits.shell": ["Shell", "command_verifier"],
        "toolkits.skills": ["Skills"],
        "toolkits.workspace": ["Workspace"],
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES.items():
            if name in names:
                return getattr(import_module(f"wellread.{module}"), name)
        raise AttributeError(f"module 'wellread' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
