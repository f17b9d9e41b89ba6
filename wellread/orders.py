"""What workflows and activities are given, and give back. Temporal keeps all of it, so it holds ids and no words.

Histories outlive a release: add fields with defaults, and rename nothing.
"""

from dataclasses import dataclass, field

WAKE = "wake"  # the signal


@dataclass(frozen=True)
class RunOrder:
    run: int
    workflow_prefix: str  # a subagent's workflow is named by this and its run
    queue: str  # of the workers that have its agent
    is_followed: bool = False  # by a caller, who then sees to its memory
    streams: bool = False
    returned: list[int] = field(default_factory=list)  # the subagents that have just stopped
    stretches_a_history: int = 100


@dataclass(frozen=True)
class Stretch:
    """How some steps of a run ended: `more`, `stopped`, or `later` if it could not be taken up just now."""

    outcome: str
    subagents: dict[str, int] = field(default_factory=dict)  # the runs that it waits for, by name


@dataclass(frozen=True)
class ExtractionOrder:
    space: int
    queue: str


@dataclass(frozen=True)
class IngestOrder:
    collection: int
    queue: str
    after: int = 0  # the last batch that an earlier history handed out
