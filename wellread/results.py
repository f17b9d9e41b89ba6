"""What the API returns. The command line prints the same fields as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import overload


@dataclass(frozen=True, kw_only=True)
class Passage:
    """A chunk of a document and its place. Pages and lines count from 1."""

    path: str
    text: str
    heading: list[str]
    page: int | None
    sheet: str | None
    lines: tuple[int, int] | None


@dataclass(frozen=True, kw_only=True)
class Hit(Passage):
    """A passage that a search found. Scores compare only within one search.

    Other files may have it word for word (`copies`), or in an `older` or a `newer` version, and then it has its `date`.
    """

    score: float
    date: str | None = None
    copies: list[str] = field(default_factory=list)
    older: list[str] = field(default_factory=list)
    newer: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Citation(Passage):
    """The passage behind the marker `[n]`. `quote` is the part of `text` that the answer uses.

    A citation of a memory has its id in `memory`, and no `path`. A citation of a computed result has the SQL or the
    request in `query`, the result in `text`, and the files that were read in `files`; `path` is the first of them.
    """

    path: str | None  # type: ignore[assignment]
    n: int
    quote: str
    quote_lines: tuple[int, int] | None
    memory: str | None = None
    query: str | None = None
    files: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class SearchResult(Sequence[Hit]):
    """The hits, best first. `unfinished` is true while an ingest has files left to read or embed."""

    query: str
    hits: list[Hit]
    unfinished: bool
    notices: list[str]

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | list[Hit]:
        return self.hits[index]

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def __len__(self) -> int:
        return len(self.hits)


@dataclass(frozen=True, kw_only=True)
class Usage:
    """`input_tokens` includes `cached_tokens`. `cost` is in US dollars, and None where no price is known."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [usage.cost for usage in (self, other) if usage.cost is not None]
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=sum(costs) if costs else None,
            estimated=self.estimated or other.estimated,
        )


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A cited answer or, when `answered` is false, a refusal with the `nearest` passages.

    `method` is "quoted", "checked" (a model wrote it, and each sentence passed) or "unchecked" (a draft or a
    translation). Pass `thread` to the next question to follow up. `memories` has the ids of the memories and rules
    that it was given. `unsupported` has the model's sentences that the sources do not back, which `answer` leaves out.
    """

    question: str
    answer: str
    answered: bool
    citations: list[Citation]
    nearest: list[Hit]
    unfinished: bool
    notices: list[str]
    method: str = "quoted"
    usage: Usage = field(default=Usage(), compare=False)
    run: str | None = field(default=None, compare=False)
    thread: str | None = field(default=None, compare=False)
    memories: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One question, answered twice."""

    question: str
    without_rule: Answer
    with_rule: Answer


@dataclass(frozen=True, order=True)
class Remark:
    """Something to know about one path."""

    path: str
    reason: str


@dataclass(frozen=True, order=True)
class Change:
    """`action` is added, updated, moved or removed. A moved file has its `previous` path."""

    path: str
    action: str
    previous: str | None = None


@dataclass(kw_only=True)
class IngestReport:
    """What an ingest did. A problem is something not read; a warning, something that may have been read wrongly.

    `changes` names the files for a dry run, and for each sync of a watch after the first. `secrets` names the
    files that were skipped as secrets, and `stored_secrets` those that the collection holds and keeps out of search.
    """

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    moved: int = 0  # these count as updated too
    chunks: int = 0  # what the added, updated and unchanged files hold now
    embedded: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    problems: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    secrets: list[Remark] = field(default_factory=list)
    stored_secrets: list[Remark] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far an ingest is. `fraction` weighs files by their size, so it predicts the time left."""

    done: int
    total: int
    fraction: float
    embedding: "Progress | None" = None  # in chunks, once all files are read and can be found by their words


@dataclass(kw_only=True)
class Receipt:
    """What was erased, by id, and the places that were cleaned of it. Only a dry run's holds any words."""

    facts: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    episodes: list[str] = field(default_factory=list)
    proposals: list[str] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    cases: list[str] = field(default_factory=list)  # of the evaluation
    shortened: list[str] = field(default_factory=list)  # messages that keep their other sentences
    prompts: list[str] = field(default_factory=list)  # runs that were only offered it, and keep all their work
    restored: list[str] = field(default_factory=list)  # older facts that hold again
    referred: list[str] = field(default_factory=list)  # approved for others: they stay, and a reviewer is asked
    dry_run: bool = False
    texts: dict[str, str] = field(default_factory=dict)  # in a dry run, by id; of a shortened message, what it loses
    vectors: int = 0
    cached_replies: int = 0
    places: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class RemoveReport:
    """`removed` counts documents; `restored` lists the paths that may be ingested again."""

    removed: int
    restored: list[str]
    problems: list[Remark]
    purged: Receipt | None = None


@dataclass(frozen=True, kw_only=True)
class ReindexReport:
    collection: str
    embedder: str
    documents: int
    chunks: int
    embedded: int


@dataclass(frozen=True, kw_only=True)
class CollectionStatus:
    name: str
    preset: str
    embedder: str
    reranker: str
    documents: int
    chunks: int
    roots: list[str]
    removed: list[str]
    local_only: bool
    unfinished: bool
    problems: list[Remark]
    warnings: list[Remark]
    notices: list[str]
    weights: dict[str, float] | None = None  # where `eval tune` has replaced the preset's
    trusted: bool = False
    unembedded: int = 0  # chunks that wait for a vector
    stored_secrets: list[Remark] = field(default_factory=list)  # kept out of search until purged or allowed


@dataclass(frozen=True, kw_only=True)
class Status:
    home: str
    model_cache: str
    collections: list[CollectionStatus]
    waiting_reviews: int = 0
    waiting_extractions: int = 0  # messages that a model has yet to read


@dataclass(frozen=True, kw_only=True)
class BackupReport:
    """A backup that was written or restored. `created` is in ISO 8601, and `holds` counts what is in it."""

    path: str
    created: str
    holds: dict[str, int]
    notices: list[str]


@dataclass(frozen=True)
class Check:
    """`status` is ok, repaired, warning or problem."""

    name: str
    status: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """It is `healthy` if no check ended with a problem."""

    healthy: bool
    checks: list[Check]
