"""What the log says about one tool call."""

import json
from dataclasses import dataclass
from typing import Literal

from wellread.llm.messages import Json, Message, ToolCall

# "repeat": in a fork, a call that the original run has made. "changed" and "gone" are about the call's tool.
# "child": its subagent waits. People are shown that one's calls, and never this.
Why = Literal["approval", "in_doubt", "repeat", "changed", "gone", "child"]
Outcome = Literal["ok", "error", "invalid", "blocked", "rejected", "unknown"]


@dataclass(frozen=True)
class Hold:
    """Why a call waits for a person, and exactly what they are asked about."""

    why: Why
    reason: str
    arguments: Json
    fingerprint: str | None
    step: int  # of the log. A call can wait several times, each time about something else
    within: tuple[Json, ...] = ()  # the calls that its subagent waits on


@dataclass
class Call:
    key: str  # turn.position
    request: ToolCall
    idempotency_key: str
    fingerprint: str | None  # of the tool as the model saw it; None if it was offered no such tool
    alone: bool
    follows_untrusted: bool = False  # the model had read such text when it made the call
    in_flight: str | None = None  # the tool's effects, from when it starts until its outcome is known
    hold: Hold | None = None
    approved: Json | None = None  # the only arguments with which it may run
    edited: Json | None = None  # a person's, in place of the model's
    outcome: Outcome | None = None
    text: str = ""

    def finish(self, outcome: Outcome, text: str) -> None:
        self.outcome, self.text, self.hold, self.in_flight = outcome, text, None, None

    def decide(self, decision: str, payload: Json) -> None:
        said = payload.get("text", "")
        if decision == "approve" and self.hold:
            self.approved, self.fingerprint = payload.get("arguments", {}), self.hold.fingerprint
            if self.approved != self.hold.arguments:
                self.edited = self.approved
            self.hold = None
        elif decision == "retry":
            self.hold, self.in_flight = None, None
        elif decision == "done":
            self.finish("ok", said or "A person confirmed that this call took effect. Its result is not known.")
        elif decision == "failed":
            self.finish("error", f"A person confirmed that this call took no effect. {said}".strip())
        elif self.in_flight == "external":
            self.finish("unknown", f"This call may have taken effect. A person chose not to repeat it. {said}".strip())
        else:
            self.finish("rejected", f"A person rejected this call, so it did not run. {said}".strip())

    def message(self, if_open: str = "") -> Message:
        """The result as the model reads it. A call that has none gets `if_open`, since providers demand one."""
        text = self.text
        if not self.outcome:
            text = "This call was interrupted, and may have taken effect." if self.in_flight else if_open
        elif self.edited is not None and self.outcome in ("ok", "error"):
            text = f"A person changed the arguments to {json.dumps(self.approved, ensure_ascii=False)}.\n{text}"
        return Message("tool", text, call_id=self.request.id, is_error=self.outcome != "ok")
