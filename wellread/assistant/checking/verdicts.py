"""What the checker is given, and what it gives back."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["cited", "computed", "social", "conversation", "unchecked", "declined", "layout"]


@dataclass(frozen=True)
class SentenceSource:
    n: int
    text: str
    context: str  # file name, title and headings, which a sentence may also draw on
    kind: str = "text"  # or table, code


@dataclass(frozen=True)
class Support:
    """The whole sentences or rows of source `n` that best back a sentence."""

    n: int
    start: int
    end: int


@dataclass(frozen=True)
class Checked:
    text: str  # with one marker number for each support, and none if it failed
    kind: Kind
    supports: tuple[Support, ...] = ()
    failure: str | None = None  # written for the model that must try again
    mended: bool = False  # a citation was added, dropped or replaced
