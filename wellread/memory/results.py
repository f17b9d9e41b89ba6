"""What `Memory` returns. The command line prints the same fields as JSON. Times are ISO 8601, in UTC."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Quotation:
    """Words that a memory rests on. `message` is None for what was added by hand."""

    message: str | None
    quote: str
    at: str
    thread: str | None = None  # the conversation of that message, for its own user


@dataclass(frozen=True, kw_only=True)
class TrialSummary:
    """How a suggestion did on the pinned cases. `unchecked` counts those that were skipped or could not run."""

    cases: int
    unchecked: int
    breaks: list[str]
    mends: list[str]
    at: str


@dataclass(frozen=True, kw_only=True)
class MemoryRecord:
    """`kind` is semantic, episodic or procedural; `form` is fact, message, episode, rule, erasure or retirement.

    `status` is active, superseded, expired or withheld, or for what needs a reviewer: proposed, active, rejected,
    revoked or replaced. `sources` lists the ids of the messages that it rests on.
    """

    id: str
    kind: str
    text: str
    status: str
    sources: list[str]
    form: str
    user: str
    scope: str
    subject: str  # whom a fact is about, or who spoke
    evidence: list[Quotation]
    recorded: str
    since: str | None  # when it became true, was said, or was approved
    until: str | None
    untrusted: bool
    expires: str | None = None
    superseded_by: str | None = None
    thread: str | None = None
    role: str | None = None
    run: str | None = None
    reason: str | None = None
    replaces: str | None = None  # the version before it
    conflicts: list[str] = field(default_factory=list)  # active rules that a proposal may contradict
    retires: list[str] = field(default_factory=list)  # the rules that approving a merge or a retirement ends
    trial: TrialSummary | None = None
    is_statement: bool = False  # a user's message that states something. It is corrected and pinned as a fact is
    pinned: bool | None = None  # None unless the user has put it in the profile, or taken it out
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class MemoryHit(MemoryRecord):
    """Scores compare only within one search. A message's `neighbours` are the one before it and the one after."""

    score: float
    neighbours: list[MemoryRecord]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """An entry of the audit log. `action` is approved, rejected, revoked, edited, replaced, erased, restored or moved.

    "moved" means that its collection was renamed.
    """

    proposal: str
    action: str
    by: str
    at: str
    scope: str
    note: str
    text: str | None = None  # the proposal's words. The log holds no copy, so this is None once they are erased


@dataclass(frozen=True, kw_only=True)
class Use:
    run: str
    at: str


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """`history` has every version, oldest first; `derived`, what rests on a message."""

    memory: MemoryRecord
    history: list[MemoryRecord]
    derived: list[MemoryRecord]
    decisions: list[Decision]
    uses: list[Use]


@dataclass(frozen=True)
class BadLine:
    line: int
    reason: str


@dataclass(kw_only=True)
class ImportReport:
    """`imported`, `unchanged` and `forgotten` count lines. `queued` messages wait for a model to read them."""

    imported: int = 0
    unchanged: int = 0
    forgotten: int = 0
    redacted: int = 0
    facts: int = 0
    proposals: int = 0
    queued: int = 0
    problems: list[BadLine] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class ExtractionReport:
    """`waiting` messages stay in the queue, for the reasons in `problems`."""

    read: int = 0
    facts: int = 0
    proposals: int = 0
    dropped: int = 0  # what the model gave, and the message does not bear out
    waiting: int = 0
    problems: list[str] = field(default_factory=list)
