from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SourceText:
    n: int | None  # the number that markers use; None for what cannot be cited, such as today's date
    text: str
    label: str = ""  # its path, date, headings or query, which are evidence too
    kind: str = "text"  # text, table (Markdown, header first), code, result (computed exactly), or a memory's kind
    is_part: bool = False  # some rows of a longer table or list


@dataclass(frozen=True)
class Support:
    n: int
    start: int  # it spans whole sentences or rows of that piece of evidence
    end: int


@dataclass(frozen=True)
class Checked:
    text: str  # with its white space and Markdown intact, and a marker for each support
    verdict: Literal["supported", "unsupported", "no_claim"]
    supports: tuple[Support, ...] = ()  # empty if it rests only on what cannot be cited
    reason: str = ""  # why it is unsupported, for the model that must repair it
    declines: bool = False  # it says that the sources lack the answer
