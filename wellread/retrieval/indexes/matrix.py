"""Vectors in memory, scanned exactly."""

from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import NDArray

from wellread.retrieval.indexes import Scores, Vector

_DELETED = -1


class Matrix:
    def __init__(self) -> None:
        self._ids = np.empty(0, np.int64)
        self._groups = np.empty(0, np.int64)
        self._vectors = np.empty((0, 0), np.float32)
        self._rows = 0

    def delete(self, groups: Collection[int]) -> None:
        used = self._groups[: self._rows]
        used[np.isin(used, list(groups))] = _DELETED

    def extend(self, groups: Iterable[tuple[int, NDArray[np.int64], Vector]], rows: int) -> None:
        """Add groups that have `rows` entries in all. Knowing that first keeps one copy in memory, not two."""
        for group, ids, vectors in groups:
            if self._rows + rows > len(self._ids):
                self._make_room(rows, vectors.shape[1])
            place = slice(self._rows, self._rows + len(ids))
            self._ids[place], self._groups[place], self._vectors[place] = ids, group, vectors
            self._rows, rows = place.stop, rows - len(ids)

    def _make_room(self, more: int, width: int) -> None:
        kept = np.flatnonzero(self._groups[: self._rows] != _DELETED)
        capacity = 2 * (len(kept) + more)  # pages that are never written take no memory
        ids, groups = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
        vectors = np.empty((capacity, width), np.float32)
        if len(kept):
            ids[: len(kept)], groups[: len(kept)] = self._ids[kept], self._groups[kept]
            np.take(self._vectors, kept, axis=0, out=vectors[: len(kept)], mode="clip")  # "raise" would buffer
        self._ids, self._groups, self._vectors, self._rows = ids, groups, vectors, len(kept)

    def nearest(self, vector: Vector, limit: int, within: Collection[int] | None) -> Scores:
        groups = self._groups[: self._rows]
        rows = np.flatnonzero(groups != _DELETED if within is None else np.isin(groups, list(within)))
        if not len(rows):
            return {}
        # Not `@`: BLAS threads keep spinning afterwards, on the cores that the reranker needs next.
        scores = np.vecdot(self._vectors[: self._rows], vector)[rows]
        best = np.argpartition(-scores, limit)[:limit] if limit < len(rows) else np.arange(len(rows))
        best = best[np.argsort(-scores[best], kind="stable")]
        return dict(zip(self._ids[rows[best]].tolist(), scores[best].tolist(), strict=True))
