"""What workflows and activities are given, and give back. Temporal keeps all of it, so it holds ids and no words.

Histories outlive a release: add fields with defaults, and rename no field.
"""

from dataclasses import dataclass, field

WAKE = "wake"  # the signal


@dataclass(frozen=True)
class RunInput:
    run: int
    workflow_prefix: str  # a subagent's workflow is named by this and its run
    queue: str  # of the workers that have its agent
    is_followed: bool = False  # by a caller, who then calls the `on_stop` hooks
    streams: bool = False
    returned: list[int] = field(default_factory=list)  # the subagents that have just stopped
    stretches_a_history: int = 100  # activities, before the workflow continues as new


@dataclass(frozen=True)
class ActivityResult:
    """`outcome` is "more" if there is work left, "stopped" if there is none, or "later" if it could not be done now."""

    outcome: str
    subagents: dict[str, int] = field(default_factory=dict)  # the runs that it waits for, by name


@dataclass(frozen=True)
class ExtractionInput:
    space: int
    queue: str


@dataclass(frozen=True)
class IngestInput:
    collection: int
    queue: str
    after: int = 0  # the last batch that an earlier history handed out
