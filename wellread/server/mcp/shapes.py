"""What the tools return. The docstrings reach the client's model, in the output schemas."""

from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator


def escaped(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which the protocol cannot carry."""
    return text.encode("utf-8", "backslashreplace").decode()


class Shape(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    @field_validator("*", mode="before")
    @classmethod
    def _carriable(cls, value: Any) -> Any:
        if isinstance(value, list):
            return [cls._carriable(each) for each in value]
        return escaped(value) if isinstance(value, str) else value


class Place(Shape):
    heading: list[str]
    page: int | None
    sheet: str | None
    lines: list[int] | None


class Chunk(Place):
    """`lines` are the first and the last, from 1."""

    text: str


class Hit(Chunk):
    """Scores compare only within one search."""

    path: str
    score: float


class Found(Shape):
    """`collections` names all that may be searched."""

    hits: list[Hit]
    collection: str
    collections: list[str]
    notices: list[str]


class Reading(Shape):
    """`next_offset` is null at the end. `problems` names what could not be read from the file."""

    path: str
    title: str | None
    chunks: list[Chunk]
    total_chunks: int
    next_offset: int | None
    problems: list[str]


class Source(Place):
    """What the marker [n] stands for: a document with its `path`, or a `memory`. `url` opens it in a browser."""

    n: int
    label: str
    path: str | None
    memory: str | None
    quote: str
    url: str | None


class Answered(Shape):
    """If `answered` is false, `nearest` has the closest passages. An "unchecked" `method` means a draft."""

    answer: str
    answered: bool
    method: str
    citations: list[Source]
    nearest: list[Hit]
    thread: str
    notices: list[str]


class Kept(Shape):
    """It has effect only while its `status` is "active". A "proposed" one waits for a person."""

    id: str
    kind: str
    status: str


class Recalled(Shape):
    id: str
    source: str
    text: str


class Rule(Shape):
    id: str
    text: str


class Memories(Shape):
    """`memories` are data, best first. `rules` are all that a person has approved for this user or the team."""

    memories: list[Recalled]
    rules: list[Rule]
    notices: list[str]
