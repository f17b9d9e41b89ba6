"""The default index: a folder with words, vectors, and a small file that says how far both have come."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wellread.errors import StoreError
from wellread.retrieval.indexes import Groups, Scores, Vector
from wellread.retrieval.indexes.vectors import Extent, VectorFiles, outdated_files
from wellread.retrieval.indexes.words import SEGMENTS_A_MERGE, WordIndex
from wellread.store.database import explained, slices

GROUPS_PER_READ = 500
MOST_REWRITTEN = 20_000  # entries; beside more, deleted ones go sooner if all segments are merged
_REMEDY = (
    "If the disk is full, free some space. Otherwise run `wellread reindex` to rebuild this index; "
    "nothing is lost or embedded again."
)


class EmbeddedIndexes:
    def __init__(self, home: Path) -> None:
        self._folder = home / "indexes"

    def open(self, name: str) -> EmbeddedIndex:
        return EmbeddedIndex(self._folder / name)

    def names(self, key: str) -> list[str]:
        """Whatever form an index has, so that an erasure also reaches those of earlier releases."""
        return sorted({each.name.partition(".")[0] for each in self._folder.glob(f"{key}*-*")})

    def promote(self, name: str) -> None:
        """No other program reads these files."""

    def drop(self, name: str) -> None:
        self.open(name).clear()
        with explained(self._folder / name):
            for file in self._folder.glob(f"{name}.*"):
                file.unlink(missing_ok=True)

    def close(self) -> None:
        """Nothing is shared between indexes."""


@dataclass(frozen=True)
class _IndexState:
    state: bytes  # as the file has it; empty if there is no index yet
    cursor: int
    words: WordIndex
    vectors: VectorFiles


class EmbeddedIndex:
    """Any number of processes and threads may search it while one writes. The caller keeps writers apart."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._state_file = folder, folder / "state.json"
        self._words, self._vectors = folder / "words", folder / "vectors"
        self._latest: _IndexState | None = None

    @contextmanager
    def _snapshot(self) -> Iterator[_IndexState]:
        try:
            yield self._open()
        except BaseException as error:
            # tantivy panics at some damage, and that exception's class cannot be imported.
            if isinstance(error, OSError | ValueError | LookupError) or type(error).__name__ == "PanicException":
                raise StoreError(f"{self._folder} cannot be used: {str(error).rstrip('.')}. {_REMEDY}") from error
            raise

    def _state(self) -> bytes:
        try:
            return self._state_file.read_bytes()
        except FileNotFoundError:
            return b""

    def _open(self) -> _IndexState:
        while True:
            state, latest = self._state(), self._latest
            if latest and latest.state == state:
                return latest
            values: dict[str, Any] = json.loads(state) if state else {"cursor": 0, "vectors": {}}
            try:
                vectors = VectorFiles(self._vectors, Extent(**values["vectors"]))
                words = WordIndex(self._words) if state else WordIndex(None, is_new=True)
            except (OSError, ValueError):
                if self._state() == state:  # else a writer has just replaced those files
                    raise
            else:
                self._latest = latest = _IndexState(state, values["cursor"], words, vectors)
                return latest

    def cursor(self) -> int:
        with self._snapshot() as now:
            return now.cursor

    def apply(self, groups: Groups, cursor: int) -> None:
        with self._snapshot() as now:
            if not now.state:
                self.clear()  # of what an attempt left that was cut short
                self._words.mkdir(parents=True)
                self._vectors.mkdir()
            words = WordIndex(self._words, is_new=not now.state)
            if changed := words.differing(groups):  # when only their vectors have come, the words stay
                words.replace([{group: groups[group] for group in changed}])
            self._commit(cursor, now.vectors.replaced(groups))

    def _commit(self, cursor: int, vectors: Extent) -> None:
        """Last of all, so that the feed is replayed after any failure before it."""
        with (draft := self._folder / "state.new").open("w") as opened:
            json.dump({"cursor": cursor, "vectors": asdict(vectors), "version": secrets.token_hex(8)}, opened)
            opened.flush()
            os.fsync(opened.fileno())
        draft.replace(self._state_file)
        self._latest = None
        for file in outdated_files(self._vectors, vectors):
            with suppress(PermissionError):  # Windows keeps a file that another has mapped; the next commit tries again
                file.unlink()

    def nearest(self, vector: Vector, limit: int, within: Collection[int] | None = None) -> Scores:
        with self._snapshot() as now:
            return now.vectors.nearest(vector, limit, within)

    def matching(
        self, terms: Sequence[str], limit: int, within: Collection[int] | None = None, required: Sequence[str] = ()
    ) -> Scores:
        with self._snapshot() as now:
            return now.words.matching(terms, limit, within, required) if terms else {}

    def having(self, choices: Sequence[Sequence[str]]) -> dict[int, int]:
        with self._snapshot() as now:
            return now.words.having(choices)

    def holds(self, groups: Groups) -> bool:
        with self._snapshot() as now:
            return not now.words.differing(groups) and now.vectors.holds(groups)

    def audited_size(self) -> int:
        self._latest = None  # to read the files as they are now
        with self._snapshot() as now:
            if now.state:
                now.words.check()
            return len({*now.words.having([]), *now.vectors.ids()})

    def clear(self) -> None:
        self._latest = None
        with explained(self._folder), suppress(FileNotFoundError):
            self._state_file.unlink(missing_ok=True)  # first, so that a part of an index never passes for a whole
            shutil.rmtree(self._folder)

    def scrub(self, read: Callable[[Sequence[int]], Groups]) -> None:
        with self._snapshot() as now:
            if not now.state:
                return self.clear()
            if len(owners := WordIndex(self._words).beside_deleted()) > MOST_REWRITTEN:
                for group in list(dict.fromkeys(owners))[: 2 * SEGMENTS_A_MERGE]:
                    if WordIndex(self._words).step_to_merge_all(read([group])):
                        break
            while owners := WordIndex(self._words).beside_deleted():
                # In one commit, or merges along the way would mix what is written with what is still to be deleted.
                WordIndex(self._words).replace(map(read, slices(sorted({*owners}), GROUPS_PER_READ)))
            self._commit(now.cursor, rewritten := now.vectors.rewritten())
            for file in WordIndex(self._words).other_files() + outdated_files(self._vectors, rewritten):
                file.unlink()

    def close(self) -> None:
        self._latest = None
