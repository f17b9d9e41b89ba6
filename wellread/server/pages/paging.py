"""One page of a long list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from wellread.server.pages.addresses import address

T = TypeVar("T")
PAGE_SIZE = 25


@dataclass(frozen=True)
class Sheet(Generic[T]):
    rows: Sequence[T]
    number: int
    first: int  # the place of its first row, counted from 1
    before: str | None
    after: str | None


def rows_needed(number: int) -> int:
    """One more than the pages up to this one hold, which tells whether another follows."""
    return number * PAGE_SIZE + 1


def sheet_of(rows: Sequence[T], number: int, path: str, **query: object) -> Sheet[T]:
    """A number past the end gives the last page, as after its only row was removed."""
    number = max(min(number, -(-len(rows) // PAGE_SIZE)), 1)
    start, end = (number - 1) * PAGE_SIZE, number * PAGE_SIZE
    before = address(path, **query, page=number - 1) if number > 1 else None
    after = address(path, **query, page=number + 1) if end < len(rows) else None
    return Sheet(rows[start:end], number, start + 1, before, after)
