"""The default index: one SQLite file with FTS5 over the analyzer's terms, and an exact scan of the vectors."""

from __future__ import annotations

import json
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wellread.retrieval.analyzer import TERM_PUNCTUATION
from wellread.retrieval.indexes import TYPICAL_TERMS, Entry, Scores, Vector
from wellread.store.database import HomeLock, Lock, explained
from wellread.store.sqlite import connect_sqlite, rewrite

FEWEST_TO_SHORTLIST = 20_000  # entries; below that, BM25 is exact
SHORTLISTED_FOR_EACH = 30  # hit asked for. With 100,000 and 1,000,000 chunks, this gave the exact top 100.
_IF_DAMAGED = "Run `wellread reindex` to rebuild this index; nothing is lost or embedded again."
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE state (cursor INTEGER NOT NULL, version INTEGER NOT NULL);
INSERT INTO state VALUES (0, 0);
CREATE TABLE entries (id INTEGER PRIMARY KEY, group_id INTEGER NOT NULL);
CREATE INDEX entries_by_group ON entries (group_id);
-- A deleted group keeps an empty row, which tells other processes to drop it from memory.
CREATE TABLE vectors (group_id INTEGER PRIMARY KEY, version INTEGER NOT NULL, ids BLOB NOT NULL, data BLOB NOT NULL);
CREATE INDEX vectors_by_version ON vectors (version);
CREATE VIRTUAL TABLE postings USING fts5(terms, tokenize = "ascii tokenchars '{TERM_PUNCTUATION}'");
-- FTS5 gives no weight to a term that half of all rows have, which in a tiny collection is every term.
-- Twenty rows of typical length, that no search returns, keep the weights sensible.
WITH RECURSIVE filler (id) AS (VALUES (-1) UNION ALL SELECT id - 1 FROM filler WHERE id > -20)
INSERT INTO postings (rowid, terms) SELECT id, '{"# " * TYPICAL_TERMS}' FROM filler;
PRAGMA user_version = 1;
COMMIT;
"""
_DELETED = -1


class EmbeddedIndexes:
    def __init__(self, home: Path) -> None:
        self._folder, self._creating = home / "indexes", HomeLock(home, "index-creation")

    def open(self, name: str) -> EmbeddedIndex:
        return EmbeddedIndex(self._folder / f"{name}.db", self._creating)

    def names(self, key: str) -> list[str]:
        return [file.stem for file in self._folder.glob(f"{key}*.db")]

    def promote(self, name: str) -> None:
        """No other program reads these files."""

    def drop(self, name: str) -> None:
        with explained(self._folder / name):
            for suffix in ("db-wal", "db-shm", "db"):
                (self._folder / f"{name}.{suffix}").unlink(missing_ok=True)

    def close(self) -> None:
        """Each index has its own connection, and nothing is shared."""


class EmbeddedIndex:
    def __init__(self, file: Path, creating: Lock) -> None:
        self._file, self._using = file, threading.Lock()
        self._matrix, self._loaded_version = Matrix(), 0
        with explained(file, _IF_DAMAGED), creating.held():
            file.parent.mkdir(exist_ok=True)
            self._connection = connect_sqlite(file)
            self._connection.execute("PRAGMA synchronous = NORMAL")  # the feed replays what a power cut loses
            if not self._connection.execute("PRAGMA user_version").fetchone()[0]:
                self._connection.executescript(_SCHEMA)

    @contextmanager
    def _transaction(self, begin: str = "BEGIN") -> Iterator[sqlite3.Connection]:
        with self._using, explained(self._file, _IF_DAMAGED), self._connection:
            self._connection.execute(begin)
            yield self._connection

    def cursor(self) -> int:
        with self._transaction() as sql:
            return int(sql.execute("SELECT cursor FROM state").fetchone()[0])

    def apply(self, groups: Mapping[int, Sequence[Entry]], cursor: int) -> None:
        with self._transaction("BEGIN IMMEDIATE") as sql:
            version = self._advance(sql, cursor)
            for group, entries in groups.items():
                sql.execute("DELETE FROM postings WHERE rowid IN (SELECT id FROM entries WHERE group_id = ?)", [group])
                sql.execute("DELETE FROM entries WHERE group_id = ?", [group])
                sql.executemany("INSERT INTO entries VALUES (?, ?)", [(entry.id, group) for entry in entries])
                postings = [(entry.id, " ".join(entry.terms)) for entry in entries]
                sql.executemany("INSERT INTO postings (rowid, terms) VALUES (?, ?)", postings)
                sql.execute("REPLACE INTO vectors VALUES (?, ?, ?, ?)", [group, version, *_packed(entries)])

    def holds(self, groups: Mapping[int, Sequence[Entry]]) -> bool:
        worded = "SELECT id, terms FROM entries JOIN postings ON postings.rowid = id WHERE group_id = ?"
        with self._transaction() as sql:
            return all(
                dict(sql.execute(worded, [group])) == {entry.id: " ".join(entry.terms) for entry in entries}
                and (sql.execute("SELECT ids, data FROM vectors WHERE group_id = ?", [group]).fetchone() or (b"", b""))
                == _packed(entries)
                for group, entries in groups.items()
            )

    def audited_size(self) -> int:
        with self._transaction("BEGIN IMMEDIATE") as sql:
            sql.execute("INSERT INTO postings (postings) VALUES ('integrity-check')")
            if (verdict := sql.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            sizes = (
                "count(*) FROM entries",
                "count(*) FROM postings WHERE rowid > 0",
                "total(length(ids)) / 8 FROM vectors",
            )
            return int(max(sql.execute(f"SELECT {each}").fetchone()[0] for each in sizes))

    def clear(self) -> None:
        with self._transaction("BEGIN IMMEDIATE") as sql:
            sql.execute("DELETE FROM postings WHERE rowid > 0")
            sql.execute("DELETE FROM entries")
            sql.execute("UPDATE vectors SET version = ?, ids = x'', data = x''", [self._advance(sql, 0)])

    def scrub(self) -> None:
        with self._transaction("BEGIN IMMEDIATE") as sql:
            sql.execute("INSERT INTO postings (postings) VALUES ('optimize')")  # until then, deleted terms stay
        with self._using, explained(self._file, _IF_DAMAGED):
            rewrite(self._connection, self._file)

    @staticmethod
    def _advance(sql: sqlite3.Connection, cursor: int) -> int:
        sql.execute("UPDATE state SET cursor = ?, version = version + 1", [cursor])
        return int(sql.execute("SELECT version FROM state").fetchone()[0])

    def nearest(self, vector: Vector, limit: int, within: Collection[int] | None = None) -> Scores:
        with self._transaction() as sql:
            self._load_new_vectors(sql)
            return self._matrix.nearest(vector, limit, within)

    def _load_new_vectors(self, sql: sqlite3.Connection) -> None:
        since = [self._loaded_version]
        changed = sql.execute("SELECT group_id, length(ids) / 8, version FROM vectors WHERE version > ?", since)
        if not (rows := changed.fetchall()):
            return
        groups, sizes, versions = zip(*rows, strict=True)
        stored = sql.execute("SELECT group_id, ids, data FROM vectors WHERE version > ? AND length(ids)", since)
        arrays = (
            (group, np.frombuffer(ids, "<i8"), np.frombuffer(data, "<f4").reshape(len(ids) // 8, -1))
            for group, ids, data in stored
        )
        self._matrix.delete(groups)
        self._matrix.extend(arrays, sum(sizes))
        self._loaded_version = max(versions)

    def matching(
        self, terms: Sequence[str], limit: int, within: Collection[int] | None = None, required: Sequence[str] = ()
    ) -> Scores:
        if not terms:
            return {}
        # The plus signs make SQLite test each match against a set, rather than search once for each member.
        query = "SELECT rowid, -bm25(postings) AS score FROM postings WHERE postings MATCH ? AND +rowid > 0"
        values: list[object] = [_expression(terms, "OR")]
        if required:
            query += " AND +rowid IN (SELECT rowid FROM postings WHERE postings MATCH ?)"
            values.append(_expression(required, "AND"))
        if within is not None:
            query += " AND +rowid IN (SELECT id FROM entries WHERE group_id IN (SELECT value FROM json_each(?)))"
            values.append(json.dumps(list(within)))
        with self._transaction() as sql:
            if within is None and not required and (shortlist := _shortlist(sql, terms, limit)):
                query += " AND +rowid IN (SELECT value FROM json_each(?))"
                values.append(json.dumps(shortlist))
            return dict(sql.execute(query + " ORDER BY score DESC, rowid LIMIT ?", [*values, limit]))

    def having(self, choices: Sequence[Sequence[str]]) -> dict[int, int]:
        with self._transaction() as sql:
            if not choices:
                return dict(sql.execute("SELECT id, group_id FROM entries"))
            query = "SELECT id, group_id FROM entries WHERE id IN (SELECT rowid FROM postings WHERE postings MATCH ?)"
            return dict(sql.execute(query, [" AND ".join(f"({_expression(each, 'OR')})" for each in choices)]))

    def close(self) -> None:
        with self._using:
            self._connection.close()


def _shortlist(sql: sqlite3.Connection, terms: Sequence[str], limit: int) -> list[int] | None:
    """The entries whose terms are rarest in sum, since FTS5 finds a row ten times as fast as it scores one.

    None means that all are to be scored.
    """
    size, entries = SHORTLISTED_FOR_EACH * limit, sql.execute("SELECT count(*) FROM entries").fetchone()[0]
    if entries < max(FEWEST_TO_SHORTLIST, 4 * size):
        return None
    having = "SELECT group_concat(rowid) FROM postings WHERE postings MATCH ? AND +rowid > 0"
    listed = {term: sql.execute(having, [_expression([term], "OR")]).fetchone()[0] for term in dict.fromkeys(terms)}
    rows = [np.fromstring(each, np.int64, sep=",") for each in listed.values() if each]
    times = [terms.count(term) for term, each in listed.items() if each]
    if sum(map(len, rows)) <= 2 * size:
        return None
    # Ids can lie far apart, so sums are kept by rank among the ids where that takes less room.
    every = np.concatenate(rows)
    low, span = int(every.min()), int(np.ptp(every)) + 1
    ids, places = (
        (np.arange(low, low + span), every - low) if span <= 8 * entries else np.unique(every, return_inverse=True)
    )
    rarity = [max(np.log((entries - len(each) + 0.5) / (len(each) + 0.5)), 1e-6) for each in rows]  # as FTS5 has it
    sums = np.bincount(places, np.repeat(np.multiply(rarity, times), [len(each) for each in rows]), len(ids))
    matched = sums[sums > 0]
    if len(matched) <= size:
        return None
    kept: list[int] = ids[sums >= np.partition(matched, -size)[-size]].tolist()
    return kept


def _packed(entries: Sequence[Entry]) -> tuple[bytes, bytes]:
    ids, vectors = [entry.id for entry in entries], [entry.vector for entry in entries]
    return np.array(ids, "<i8").tobytes(), np.array(vectors, "<f4").tobytes()


def _expression(terms: Sequence[str], operator: str) -> str:
    """Each term is a quoted string, so none is ever read as FTS5 syntax."""
    return f" {operator} ".join('"' + term.replace('"', '""') + '"' for term in terms)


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
