"""A run's state, computed from its log by `fold`, and the step that follows from it. Nothing here does any I/O."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from wellread.llm.messages import Json, Message, Reply, ToolCall, Usage
from wellread.llm.tokens import estimate
from wellread.store.runs import Event

# "repeat": in a fork, a call that the original run has made. "changed" and "gone" are about the call's tool.
# "child": its subagent waits. People are shown that one's calls, and never this.
Why = Literal["approval", "in_doubt", "repeat", "changed", "gone", "child"]
Outcome = Literal["ok", "error", "invalid", "blocked", "rejected", "unknown"]
SUMMARY_HEADING = "A summary of the conversation so far:\n"
Status = Literal["running", "waiting", "completed", "failed", "cancelled", "limit"]
StepName = Literal["prepare", "call_model", "call_tools", "finish"]
FINAL = ("completed", "cancelled")  # the other ends can be resumed
ERASED = "(erased)"  # providers refuse an empty message
THREAD_NOTE_PREFIX = "thread."  # later runs of the thread start with the notes whose names begin so
_ERASED_CALL: Json = {"name": "erased", "problem": "they were erased"}


@dataclass
class Transcript:
    """What the model reads: the conversation, with old results shortened and old messages summarised."""

    summary: str = ""
    messages: list[Message] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)  # every tool result in full, by its call's id
    shortened: dict[str, int] = field(default_factory=dict)  # how many characters of a result are still shown
    prompt: Message | None = None  # the current run's first message, which no summary replaces

    def add(self, *added: Message) -> None:
        self.messages += added
        self.results.update((message.call_id, message.text) for message in added if message.role == "tool")

    def view(self) -> list[Message]:
        return [Message("user", SUMMARY_HEADING + self.summary), *self.messages] if self.summary else [*self.messages]

    def shorten(self, shown: dict[str, int]) -> None:
        self.shortened |= shown
        self.messages = [
            replace(message, text=placeholder(message.call_id, self.results[message.call_id], shown[message.call_id]))
            if message.call_id in shown
            else message
            for message in self.messages
        ]

    def summarise(self, summary: str, kept: int) -> None:
        """`kept` counts from the end, so that a log folds the same without the runs before it."""
        cut = max(len(self.messages) - kept, 0)
        pinned = [message for message in self.messages[:cut] if message is self.prompt]
        self.summary, self.messages = summary, pinned + self.messages[cut:]

    def copy(self) -> "Transcript":
        return Transcript(self.summary, [*self.messages], {**self.results}, {**self.shortened})


@dataclass(frozen=True)
class WaitReason:
    """Why a call waits for a person, and exactly what they are asked about."""

    why: Why
    reason: str
    arguments: Json
    fingerprint: str | None
    step: int  # of the log. A call can wait several times, each time about something else
    within: tuple[Json, ...] = ()  # the calls that its subagent waits on


@dataclass
class Call:
    """What the log says about one tool call."""

    key: str  # turn.position
    request: ToolCall
    idempotency_key: str
    fingerprint: str | None  # of the tool as the model saw it; None if it was offered no such tool
    alone: bool
    follows_untrusted: bool = False  # the model had read such text when it made the call
    in_flight: str | None = None  # the tool's effects, from when it starts until its outcome is known
    hold: WaitReason | None = None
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


@dataclass(frozen=True)
class TurnOutcome:
    """What came of one reply: its calls and their results, or the reason why it was turned down."""

    calls: tuple[str, ...]
    results: tuple[str, ...]
    failed: bool
    malformed: bool  # the model's own slip, such as an empty reply or an unknown tool


@dataclass(frozen=True)
class ThreadHistory:
    """What a run takes over from the earlier runs of its thread."""

    transcript: Transcript = field(default_factory=Transcript)
    exchanges: tuple[tuple[str, str], ...] = ()  # role and text, in full
    marks: frozenset[str] = frozenset()
    sources: frozenset[str] = frozenset()
    origins: tuple[str, ...] = ()
    notes: dict[str, list[Any]] = field(default_factory=dict)


class State:
    def __init__(self, past: ThreadHistory | None = None) -> None:
        self.past = past or ThreadHistory()
        self.transcript = self.past.transcript.copy()
        self.marks, self.sources = set(self.past.marks), set(self.past.sources)
        self.origins = dict.fromkeys(self.past.origins)  # of the untrusted text, in words
        self.children: dict[str, str] = {}  # the runs of its subagents, by call
        self.is_fork = False
        self.seq, self.updated = 0, 0.0
        self.start = Event("started")
        self.limits: Json = {}  # this run's own, which beat its agent's
        self.usage, self.turns, self.seconds = Usage(), 0, 0.0
        self.notes: defaultdict[str, list[Any]] = defaultdict(list, {k: [*v] for k, v in self.past.notes.items()})
        self.notices: dict[str, None] = {}
        self.inbox: list[tuple[int, Message]] = []  # from people, and not yet answered by the model
        self.prepared = False
        self.reply: Reply | None = None  # until its calls have results, or it is blocked
        self.reviewed = False  # whether `after_model` has passed that reply
        self.calls: dict[str, Call] = {}
        self.turn_outcomes: list[TurnOutcome] = []  # since a person last stepped in
        self.blocks: list[tuple[str, str]] = []  # likewise: which middleware turned a reply down, and why
        self.windows: list[int] = []  # what a server has shown by refusing prompts, since the last resume
        self.end: Event | None = None

    @property
    def task(self) -> str:
        return str(self.start.payload.get("task", ERASED))

    @property
    def answer(self) -> str | None:
        return self.end.payload.get("answer", ERASED) if self.end and self.status == "completed" else None

    @property
    def status(self) -> Status:
        if self.end:
            status: Status = self.end.envelope["status"]
            return status
        return "running" if next_step(self) else "waiting"

    @property
    def held(self) -> list[Call]:
        return [call for call in self.calls.values() if call.hold]

    def keeps_running_after(self, event: Event) -> bool:
        """Whether that is certain before the event is applied."""
        return not (self.end or self.held or event.kind in ("ended", "held"))

    def runnable(self) -> list[Call]:
        """The calls that may start now. One that runs alone waits for those before it, and holds up those after."""
        ready = []
        for place, call in enumerate(call for call in self.calls.values() if not call.outcome):
            if call.alone and place:
                break
            if not call.hold:
                ready.append(call)
            if call.alone:
                break
        return ready

    def view(self) -> list[Message]:
        return self.transcript.view() + [message for _, message in self.inbox]

    def as_history(self) -> ThreadHistory:
        """What the thread's next run starts from."""
        exchange = (("user", self.task), *([("assistant", self.answer)] if self.answer else []))
        last_words = self.reply.text if self.reply else None
        if self.start.envelope.get("brief"):
            transcript = self._brief_transcript()
        else:
            transcript = self.transcript.copy()
            if not self.prepared:
                transcript.add(Message("user", self.task))
            transcript.add(*(call.message("This call did not run.") for call in self.calls.values()))
        if self.start.envelope.get("brief") or (self.answer and (self.calls or self.answer != last_words)):
            transcript.add(Message("assistant", self.answer or "(No answer was given.)"))
        transcript.add(*(message for _, message in self.inbox))
        notes = {name: [*values] for name, values in self.notes.items() if name.startswith(THREAD_NOTE_PREFIX)}
        marks, sources = frozenset(self.marks), frozenset(self.sources)
        return ThreadHistory(transcript, self.past.exchanges + exchange, marks, sources, tuple(self.origins), notes)

    def _brief_transcript(self) -> Transcript:
        """The conversation up to this run's task, without the work that was done for it."""
        own = self.transcript
        before = next((place for place, each in enumerate(own.messages) if each is own.prompt), len(own.messages))
        return Transcript(own.summary, [*own.messages[:before], Message("user", self.task)])

    def apply(self, event: Event) -> None:
        envelope, payload = event.envelope, event.payload
        self.seq, self.updated = event.seq, event.at
        self.seconds += envelope.get("seconds", 0)
        for name in ("usage", "delegated_usage"):
            if name in envelope:
                self.usage += Usage(**envelope[name])
        self.origins |= dict.fromkeys(payload.get("origins", ()))
        self.marks.update(envelope.get("marks", ()))
        self.sources.update(envelope.get("sources", ()))
        self.notices |= dict.fromkeys(payload.get("notices", ()))
        for name, value in payload.get("notes", ()):
            self.notes[name].append(value)
        getattr(self, f"_{event.kind}")(event)
        if "call" in envelope:
            self.reviewed = True
            if all(call.outcome for call in self.calls.values()):
                self._close_calls()

    # One method for each kind of event. Each must also take a payload that erasure has blanked.

    def _started(self, event: Event) -> None:
        self.start, self.limits = event, event.envelope.get("limits", {})
        if unseen := tuple((role, text) for role, text in event.payload.get("history", ())):
            self.transcript.add(*(Message(role, text) for role, text in unseen))
            self.past = replace(self.past, exchanges=self.past.exchanges + unseen)

    def _prepared(self, event: Event) -> None:
        self.prepared = True
        self.transcript.prompt = Message("user", event.payload.get("prompt", self.task))
        self.transcript.add(self.transcript.prompt)

    def _shown(self, event: Event) -> None:
        """Text reached the user while the model was still writing. The event's notes are all that it carries."""

    def _noted(self, event: Event) -> None:
        """Its notes are all that it carries."""

    def _delegated(self, event: Event) -> None:
        self.children[event.envelope["call"]] = event.envelope["child"]

    def _passed(self, event: Event) -> None:
        self.reviewed = True

    def _said(self, event: Event) -> None:
        self.inbox.append((event.seq, Message("user", event.payload.get("text", ERASED))))
        self.turn_outcomes, self.blocks = [], []

    def _replied(self, event: Event) -> None:
        seen = event.envelope["seen"]
        self.transcript.add(*(message for seq, message in self.inbox if seq <= seen))
        self.inbox = [(seq, message) for seq, message in self.inbox if seq > seen]
        self.turns += 1
        self._take_reply(event)
        self.reviewed = False

    def _revised(self, event: Event) -> None:
        self.transcript.messages.pop()
        self._take_reply(event)
        self.reviewed = True

    def _take_reply(self, event: Event) -> None:
        envelope, payload = event.envelope, event.payload
        self.calls = {}
        for place, about in enumerate(envelope["calls"]):
            words = payload["calls"][place] if "calls" in payload else _ERASED_CALL
            request = ToolCall(words["name"], words.get("arguments", {}), about["id"], words.get("problem"))
            self.calls[about["key"]] = Call(
                about["key"], request, about["once"], about["tool"], about["alone"], "untrusted" in self.marks
            )
        calls = tuple(call.request for call in self.calls.values())
        self.reply = Reply(
            payload.get("text", ERASED),
            calls,
            finish=envelope["finish"],
            model=envelope["model"],
            usage=Usage(**envelope.get("usage", {})),
            reasoning=payload.get("reasoning", ""),
            native=payload.get("native"),
        )
        self.transcript.add(Message("assistant", self.reply.text, calls, native=self.reply.native))

    def _blocked(self, event: Event) -> None:
        reason, malformed = event.payload.get("reason", ERASED), event.envelope.get("malformed", False)
        if self.calls:
            for call in self.calls.values():
                if not (call.outcome or call.in_flight):
                    call.finish("invalid" if malformed else "blocked", f"This call did not run: {reason}")
            self._close_calls()
            return
        if self.reply and not self.reply.text.strip():
            self.transcript.messages.pop()  # providers refuse an empty message
        self.transcript.add(Message("user", reason))
        self.reply = None
        self.turn_outcomes.append(TurnOutcome((), (reason,), failed=True, malformed=malformed))
        self.blocks.append((event.envelope["by"], reason))

    def _continued(self, event: Event) -> None:
        self.transcript.add(Message("user", event.payload.get("reason", ERASED)))
        self.reply, self.turn_outcomes, self.blocks = None, [], []

    def _overflowed(self, event: Event) -> None:
        self.windows.append(event.envelope["window"])

    def _called(self, event: Event) -> None:
        self.calls[event.envelope["call"]].in_flight = event.envelope["effects"]

    def _returned(self, event: Event) -> None:
        self.calls[event.envelope["call"]].finish(event.envelope["outcome"], event.payload.get("text", ERASED))

    def _held(self, event: Event) -> None:
        envelope, payload = event.envelope, event.payload
        reason, arguments = payload.get("reason", ""), payload.get("arguments", {})
        self.calls[envelope["call"]].hold = WaitReason(
            envelope["why"], reason, arguments, envelope["tool"], event.seq, tuple(payload.get("waiting", ()))
        )

    def _released(self, event: Event) -> None:
        self.calls[event.envelope["call"]].hold = None

    def _decided(self, event: Event) -> None:
        self.calls[event.envelope["call"]].decide(event.envelope["decision"], event.payload)

    def _close_calls(self) -> None:
        """Results enter the transcript in the order of the calls, whichever finished first."""
        calls = list(self.calls.values())
        self.transcript.add(*(call.message() for call in calls))
        outcome = TurnOutcome(
            tuple(f"{call.request.name}({json.dumps(call.request.arguments, sort_keys=True)})" for call in calls),
            tuple(call.text for call in calls),
            failed=all(call.outcome != "ok" for call in calls),
            malformed=all(call.outcome == "invalid" for call in calls),
        )
        self.turn_outcomes.append(outcome)
        self.reply, self.calls = None, {}

    def _shortened(self, event: Event) -> None:
        self.transcript.shorten(event.envelope["shown"])

    def _summarised(self, event: Event) -> None:
        self.transcript.summarise(event.payload.get("summary", ""), event.envelope["kept"])

    def _ended(self, event: Event) -> None:
        self.end = event

    def _resumed(self, event: Event) -> None:
        self.limits = self.limits | event.envelope.get("limits", {})
        if self.status == "failed":
            self.turn_outcomes, self.blocks = [], []
        self.end, self.windows = None, []

    def _forked(self, event: Event) -> None:
        self.end, self.turn_outcomes, self.blocks, self.children, self.is_fork = None, [], [], {}, True
        for call in self.calls.values():
            if call.hold and call.hold.why == "child":  # that child is the original's
                call.hold = None
            call.approved = None  # it was given for the original, and for once


def fold(events: Iterable[Event], past: ThreadHistory | None = None) -> State:
    state = State(past)
    for event in events:
        state.apply(event)
    return state


def next_step(state: State) -> StepName | None:
    """None when the run has ended, or waits for a person."""
    if state.end:
        return None
    if not state.prepared:
        return "prepare"
    if state.calls:
        return "call_tools" if state.runnable() else None
    return "finish" if state.reply and not (state.reviewed and state.inbox) else "call_model"


def placeholder(call_id: str, text: str, shown: int) -> str:
    way_back = f'read_result(id="{call_id}", offset={shown})'
    return f"{text[:shown]}\n[{len(text) - shown:,} more characters: {way_back}]"


def fitting_length(text: str, tokens: int) -> int:
    """How many characters from the start of a text fit in this many tokens."""
    size = min(len(text), max(tokens, 0) * 8)
    while size and (needed := estimate(text[:size])) > tokens:
        size = min(size - 1, size * tokens // needed)
    return size
