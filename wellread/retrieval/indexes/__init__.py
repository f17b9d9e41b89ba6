"""Indexes are derived from the record. They hold ids, terms and vectors, and never a passage's text."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
Scores = dict[int, float]  # by entry id, best first


@dataclass(frozen=True)
class Entry:
    id: int  # above 0
    terms: list[str]
    vector: Vector  # of length 1; empty if it has none, and is found by its terms alone


Groups = Mapping[int, Sequence[Entry]]


class Index(Protocol):
    """Entries come in groups (a document's chunks), which are replaced and filtered as a whole."""

    def cursor(self) -> int:
        """The number of the last change applied; 0 for a new index."""

    def apply(self, groups: Groups, cursor: int) -> None:
        """Replace these groups and move the cursor. An empty group is deleted. Repeating a call is harmless."""

    def nearest(self, vector: Vector, limit: int, within: Collection[int] | None = None) -> Scores:
        """Entries by cosine, from the groups `within` if those are given."""

    def matching(
        self, terms: Sequence[str], limit: int, within: Collection[int] | None = None, required: Sequence[str] = ()
    ) -> Scores:
        """Entries that have any of `terms` and all of `required`, by BM25. A repeated term counts again."""

    def having(self, choices: Sequence[Sequence[str]]) -> dict[int, int]:
        """Every entry that has a term of each choice, with its group. No choices give every entry."""

    def holds(self, groups: Groups) -> bool:
        """Whether it has each of these entries, in its group, with its terms and its vector."""

    def audited_size(self) -> int:
        """How many entries it has. Raises StoreError if its own structure is damaged."""

    def clear(self) -> None:
        """Delete every entry, and set the cursor to 0."""

    def scrub(self, read: Callable[[Sequence[int]], Groups]) -> None:
        """Leave nothing of deleted entries in files, as far as those are ours. `read` gives groups to write again."""

    def close(self) -> None: ...


class Indexes(Protocol):
    """A place where indexes live, each under a name."""

    def open(self, name: str) -> Index: ...

    def names(self, key: str) -> list[str]:
        """Those of one partition. Each begins with its key."""

    def promote(self, name: str) -> None:
        """Tell whoever looks from outside that this is now its partition's index."""

    def drop(self, name: str) -> None: ...

    def close(self) -> None: ...
