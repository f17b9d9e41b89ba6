"""What `Agent.stream` yields. Later releases may add kinds and fields, so ignore those that you do not know."""

from dataclasses import dataclass
from typing import Any

__all__ = [
    "ModelReplied",
    "Notice",
    "ReplyBlocked",
    "RunEvent",
    "RunStarted",
    "RunStopped",
    "Summarised",
    "TextDelta",
    "ToolFinished",
    "ToolHeld",
    "ToolStarted",
]


@dataclass(frozen=True)
class RunEvent:
    run: str


@dataclass(frozen=True)
class RunStarted(RunEvent):
    """Always the first, also on a resume."""

    thread: str


@dataclass(frozen=True)
class TextDelta(RunEvent):
    """A piece of the model's reply. It is not in the log."""

    text: str


@dataclass(frozen=True)
class ModelReplied(RunEvent):
    text: str
    model: str


@dataclass(frozen=True)
class ReplyBlocked(RunEvent):
    """A hook or the verifier turned the last reply down, and the model will try again."""

    reason: str


@dataclass(frozen=True)
class ToolStarted(RunEvent):
    call: str
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ToolFinished(RunEvent):
    call: str
    tool: str
    text: str
    is_error: bool


@dataclass(frozen=True)
class ToolHeld(RunEvent):
    """A call waits for a person."""

    call: str
    tool: str
    arguments: dict[str, Any]
    why: str
    reason: str


@dataclass(frozen=True)
class Summarised(RunEvent):
    summary: str


@dataclass(frozen=True)
class Notice(RunEvent):
    text: str


@dataclass(frozen=True)
class RunStopped(RunEvent):
    """Always the last. `result` is the `Run` that `Agent.run` would have returned."""

    result: Any
