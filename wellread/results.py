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
    """A passage that a search found. Scores compare only within one search."""

    score: float


@dataclass(frozen=True, kw_only=True)
class Citation(Passage):
    """The passage behind the marker `[n]`. `quote` is the part of `text` that the answer uses."""

    n: int
    quote: str
    quote_lines: tuple[int, int] | None


@dataclass(frozen=True, kw_only=True)
class SearchResult(Sequence[Hit]):
    """The hits, best first. `unfinished` is true while an ingest has files left to read."""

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
class Answer:
    """A cited answer or, when `answered` is false, a refusal with the `nearest` passages."""

    question: str
    answer: str
    answered: bool
    citations: list[Citation]
    nearest: list[Hit]
    unfinished: bool
    notices: list[str]


@dataclass(frozen=True, order=True)
class Remark:
    """Something to know about one path."""

    path: str
    reason: str


@dataclass(kw_only=True)
class IngestReport:
    """What an ingest did. A problem is something not read; a warning, something read with a doubt."""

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
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far an ingest is. `fraction` weighs files by their size, so it predicts the time left."""

    done: int
    total: int
    fraction: float


@dataclass(frozen=True, kw_only=True)
class RemoveReport:
    """`removed` counts documents; `restored` lists the paths that may be ingested again."""

    removed: int
    restored: list[str]
    problems: list[Remark]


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
    unfinished: bool
    problems: list[Remark]
    warnings: list[Remark]
    notices: list[str]


@dataclass(frozen=True, kw_only=True)
class Status:
    home: str
    model_cache: str
    collections: list[CollectionStatus]
