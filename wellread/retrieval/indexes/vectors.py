"""The embedded index's vectors: 8-bit codes in memory-mapped files, and sign bits to shortlist among many.

The files only grow, and an `Extent` says how much of them counts. So a reader never sees half a change, and a write
that was cut short is overwritten by the next.

The sign bits are stored twice: by row, and bit-sliced, where one dimension's bits of many rows stand together. A search
so reads only the dimensions in which its own vector is largest, and counts for 64 rows with each operation.
"""

import os
import sys
import weakref
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wellread.retrieval.indexes import Groups, Scores, Vector

MOST_SCANNED = 30_000  # codes; among more, the sign bits choose which to score
SHORTLIST, SHORTLISTED_FOR_EACH = 4_000, 20  # at least, and for each hit asked for
SHORTLISTED_A_SCORED = 8
BLOCK = 16_384  # rows that are worked on together, so that they stay in the processor's cache
SLICED = 4_096  # rows at a time; the last few are not sliced yet
MOST_MAPPED = 2**26  # bytes; a search reads a larger file's codes with system calls
LARGEST_READ = 1_000_000  # bytes; a smaller file is not mapped, since each mapping holds a file open
ROW = np.dtype([("id", "<i8"), ("group", "<i8"), ("scale", "<f4")])
Rows = NDArray[np.intp]
Bits = NDArray[np.uint64]  # one for each row


@dataclass(frozen=True)
class Extent:
    generation: int = 0  # in the files' names; a rewrite starts the next
    width: int = 0
    rows: int = 0
    deleted: int = 0
    centred_on: int = 0  # how many rows gave the centre that the sign bits are taken from; 0 if there are no sign bits


class VectorFiles:
    """One state of the files. A change gives the next state's extent, and leaves this one as it is."""

    def __init__(self, folder: Path, extent: Extent) -> None:
        self._folder, self.extent = folder, extent
        signed, size = extent.rows if extent.centred_on else 0, -(-extent.width // 8)
        self._rows = self._read("rows", ROW, extent.rows)
        self._codes = self._read("codes", np.int8, extent.rows, extent.width)
        self._deleted = self._read("deleted", "<i8", extent.deleted)
        self._signs = self._read("signs", np.uint8, signed, size)
        self._slices = self._read("slices", np.uint64, signed // SLICED, 8 * size, SLICED // 64)
        self._centre = self._read("centre", "<f4", signed and extent.width)
        self._descriptor = os.open(self._file("codes"), os.O_RDONLY) if self._codes.nbytes > MOST_MAPPED else None
        if self._descriptor is not None:
            weakref.finalize(self, os.close, self._descriptor)

    def _file(self, kind: str, generation: int | None = None) -> Path:
        return self._folder / f"{self.extent.generation if generation is None else generation}.{kind}"

    def _read(self, kind: str, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
        count = int(np.prod(shape))
        if count * np.dtype(dtype).itemsize > LARGEST_READ:
            return np.asarray(np.memmap(self._file(kind), dtype, "r", shape=shape))
        return (np.fromfile(self._file(kind), dtype, count) if count else np.empty(0, dtype)).reshape(shape)

    @cached_property
    def _is_live(self) -> NDArray[np.bool_]:
        is_live = np.ones(self.extent.rows, bool)
        is_live[self._deleted] = False
        return is_live

    @cached_property
    def _runs(self) -> tuple[NDArray[np.int64], Rows]:
        """The group and the length of each run of rows."""
        groups = self._rows["group"]
        starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]][: len(groups)])
        return groups[starts], np.diff(starts, append=len(groups))

    def _in_groups(self, groups: Collection[int]) -> NDArray[np.bool_]:
        own, lengths = self._runs
        return np.repeat(np.isin(own, np.fromiter(groups, np.int64, len(groups))), lengths) & self._is_live

    def nearest(self, vector: Vector, limit: int, within: Collection[int] | None) -> Scores:
        is_allowed = self._is_live if within is None else self._in_groups(within)
        if self.extent.centred_on and np.count_nonzero(is_allowed) > max(MOST_SCANNED, SHORTLISTED_FOR_EACH * limit):
            rows = self._shortlist(vector, limit, is_allowed)
        else:
            rows = np.flatnonzero(is_allowed)
        if not len(rows):
            return {}
        # Not `@`: BLAS threads keep spinning afterwards, on the cores that the reranker needs next.
        sums = [np.einsum("ij,j", self._codes_of(some), vector) for some in _blocks(rows)]
        scores = np.concatenate(sums) * self._rows["scale"][rows]
        best = np.argpartition(-scores, limit)[:limit] if limit < len(rows) else np.arange(len(rows))
        best = best[np.argsort(-scores[best], kind="stable")]
        return dict(zip(self._rows["id"][rows[best]].tolist(), scores[best].tolist(), strict=True))

    def _codes_of(self, rows: Rows) -> NDArray[np.int8]:
        """Linux may map megabytes around each row that is touched, and one search would so bring in a whole file."""
        if sys.platform == "win32" or self._descriptor is None:
            return self._codes[rows]
        starts, width = np.flatnonzero(np.diff(rows, prepend=-2) > 1), self.extent.width
        runs = zip((width * np.diff(starts, append=len(rows))).tolist(), (width * rows[starts]).tolist(), strict=True)
        return np.frombuffer(b"".join([os.pread(self._descriptor, *each) for each in runs]), np.int8).reshape(-1, width)

    def _shortlist(self, vector: Vector, limit: int, is_allowed: NDArray[np.bool_]) -> Rows:
        """The rows that share most signs with the vector, and of those, the ones whose signs fit its numbers best."""
        vector = vector - self._centre
        wanted, sliced = max(SHORTLIST, SHORTLISTED_FOR_EACH * limit), len(self._slices) * SLICED
        chosen = _highest(self._shared_signs(vector), np.packbits(is_allowed[:sliced]).view(np.uint64), wanted)
        rows = np.flatnonzero(np.r_[np.unpackbits(chosen.view(np.uint8)).view(bool), is_allowed[sliced:]])
        bits = (np.unpackbits(self._signs[some], axis=1, count=len(vector)) for some in _blocks(rows))
        fits, kept = np.concatenate([np.einsum("ij,j", each, vector) for each in bits]), wanted // SHORTLISTED_A_SCORED
        return np.sort(rows[np.argpartition(-fits, kept)[:kept]])

    def _shared_signs(self, centred: Vector) -> list[Bits]:
        """Counted in the vector's largest dimensions, 63 of 384. The rest would add little but time."""
        digits = min(max(len(centred) // 4, 64), len(centred) + 1).bit_length() - 1
        largest = np.sort(np.argsort(-np.abs(centred))[: 2**digits - 1])
        shared = (self._slices.take(at, 1) if centred[at] > 0 else ~self._slices[:, at] for at in largest)
        return [each.ravel() for each in _counts(shared, digits)]

    def holds(self, groups: Groups) -> bool:
        rows, (wanted, codes) = np.flatnonzero(self._in_groups(groups)), _quantised(groups)
        if len(rows) != len(wanted) or not len(rows):
            return len(rows) == len(wanted)
        rows, order = rows[np.argsort(self._rows["id"][rows])], np.argsort(wanted["id"])
        is_same = np.array_equal(self._rows[rows], wanted[order]) and np.array_equal(self._codes[rows], codes[order])
        if not (is_same and self.extent.centred_on):
            return is_same
        sliced = rows[rows < len(self._slices) * SLICED]
        bits = self._slices.view(np.uint8)[sliced // SLICED, :, sliced % SLICED // 8] >> (7 - sliced % 8)[:, None] & 1
        signs = _signs(_restored(wanted, codes)[order] - self._centre)
        return np.array_equal(self._signs[rows], signs) and np.array_equal(self._signs[sliced], _signs(bits))

    def ids(self) -> list[int]:
        return list(self._rows["id"][self._is_live].tolist())

    def replaced(self, groups: Groups) -> Extent:
        now, deleted, (rows, codes) = self.extent, np.flatnonzero(self._in_groups(groups)), _quantised(groups)
        if len(deleted):
            _write(self._file("deleted"), self._deleted.nbytes, [deleted.astype("<i8")])
        if len(rows):
            _write(self._file("rows"), self._rows.nbytes, [rows])
            _write(self._file("codes"), self._codes.nbytes, [codes])
            if now.centred_on:
                _write(
                    self._file("signs"), self._signs.nbytes, [signs := _signs(_restored(rows, codes) - self._centre)]
                )
                if slices := list(_sliced(np.r_[self._signs[len(self._slices) * SLICED :], signs])):
                    _write(self._file("slices"), self._slices.nbytes, slices)
        width = now.width or codes.shape[1]
        new = replace(now, width=width, rows=now.rows + len(rows), deleted=now.deleted + len(deleted))
        live = new.rows - new.deleted
        # The centre is found again as the collection grows, since the first files may all be on one subject.
        if new.deleted > live or live > max(MOST_SCANNED, 2 * new.centred_on):
            return VectorFiles(self._folder, new).rewritten()
        return new

    def rewritten(self) -> Extent:
        """New files, with nothing of the deleted rows."""
        kept, generation = np.flatnonzero(self._is_live), self.extent.generation + 1
        centred_on, blocks = len(kept) if len(kept) > MOST_SCANNED else 0, _blocks(kept)
        _write(self._file("rows", generation), 0, (self._rows[each] for each in blocks))
        _write(self._file("codes", generation), 0, (self._codes[each] for each in blocks))
        if centred_on:
            centre = np.sum([self._vectors(each).sum(axis=0) for each in blocks], axis=0) / centred_on
            _write(self._file("centre", generation), 0, [centre.astype("<f4")])
            signs = np.concatenate([_signs(self._vectors(each) - centre) for each in blocks])
            _write(self._file("signs", generation), 0, [signs])
            _write(self._file("slices", generation), 0, _sliced(signs))
        return Extent(generation, self.extent.width, len(kept), 0, centred_on)

    def _vectors(self, rows: Rows) -> Vector:
        return _restored(self._rows[rows], self._codes[rows])


def outdated_files(folder: Path, extent: Extent) -> list[Path]:
    return [file for file in folder.iterdir() if file.stem != str(extent.generation)]


def _blocks(rows: Rows) -> list[Rows]:
    return [rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK)]


def _quantised(groups: Groups) -> tuple[NDArray[Any], NDArray[np.int8]]:
    own = [(each.id, group, each.vector) for group, every in groups.items() for each in every if len(each.vector)]
    if not own:
        return np.empty(0, ROW), np.empty((0, 0), np.int8)
    ids, owners, listed = zip(*own, strict=True)
    rows, vectors = np.empty(len(own), ROW), np.array(listed, np.float32)
    rows["id"], rows["group"], rows["scale"] = ids, owners, np.maximum(np.abs(vectors).max(axis=1), 1e-12) / 127
    return rows, np.rint(vectors / rows["scale"][:, None]).astype(np.int8)


def _restored(rows: NDArray[Any], codes: NDArray[np.int8]) -> Vector:
    vectors: Vector = codes * rows["scale"][:, None]
    return vectors


def _signs(vectors: NDArray[Any]) -> NDArray[np.uint8]:
    return np.packbits(vectors > 0, axis=1)


def _sliced(signs: NDArray[np.uint8]) -> Iterator[NDArray[np.uint8]]:
    for end in range(SLICED, len(signs) + 1, SLICED):
        yield np.packbits(np.unpackbits(signs[end - SLICED : end], axis=1).T, axis=1)


def _counts(bitmaps: Iterable[Bits], digits: int) -> list[Bits]:
    """Adds up 2**digits - 1 bitmaps, and overwrites them. Gives the binary digits of the sums, the lowest first."""
    unadded: list[list[Bits]] = [[] for _ in range(digits)]
    for carry in bitmaps:
        for own in unadded:
            if len(own) < 2:
                own.append(carry)
                break
            one, other = own.pop(), own[0]  # a full adder that makes no new array, and leaves the sum in `other`
            one ^= carry
            carry ^= other
            other ^= one
            one |= carry
            one ^= other
            carry = one
    return [only for (only,) in unadded]


def _highest(counts: list[Bits], among: Bits, wanted: int) -> Bits:
    """The `wanted` rows with the highest counts, and all that tie with the last."""
    sure = np.zeros_like(among)
    for digit in reversed(counts):
        if np.bitwise_count(higher := sure | among & digit).sum() >= wanted:
            among = among & digit
        else:
            sure, among = higher, among & ~digit
    return sure | among


def _write(file: Path, offset: int, arrays: Iterable[NDArray[Any]]) -> None:
    file.touch()
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.writelines(each.tobytes() for each in arrays)
        opened.flush()
        os.fsync(opened.fileno())
