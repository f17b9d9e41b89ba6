"""The contents of workspaces' files, and the marks of the runs that wrote them."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import sqlalchemy as sa

from wellread.store.database import Database, explained, slices
from wellread.store.tables import file_contents, file_marks, file_uses, run_events, runs

Marked = tuple[str, list[str]]  # the digest of what was written, and its writer's marks and sources


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def key_of(name: object) -> str:
    return digest_of(str(name).encode(errors="surrogatepass"))[:24]


def own_folder(home: Path, run: str) -> Path:
    """Where a run's files are, unless they are in a folder of the user's. It can be made again from the record."""
    return home / "workspaces" / key_of(run)[:12]


def aside_folder(home: Path, run: str) -> Path:
    """For what undoing an interrupted change has replaced."""
    return own_folder(home, run).with_suffix(".set-aside")


def lacking(connection: sa.Connection, digests: Iterable[str]) -> set[str]:
    wanted, stored = list(set(digests)), sa.select(file_contents.c.digest)
    return set(wanted) - {
        each for some in slices(wanted) for each in connection.scalars(stored.where(file_contents.c.digest.in_(some)))
    }


def add(connection: sa.Connection, digest: str, data: bytes) -> None:
    connection.execute(sa.insert(file_contents), {"digest": digest, "data": data})


def content(connection: sa.Connection, digest: str) -> bytes | None:
    data: bytes | None = connection.scalar(sa.select(file_contents.c.data).filter_by(digest=digest))
    return data


def use(connection: sa.Connection, run_id: int, digests: Iterable[str]) -> None:
    if new := set(digests) - set(connection.scalars(sa.select(file_uses.c.digest).filter_by(run_id=run_id))):
        connection.execute(sa.insert(file_uses), [{"run_id": run_id, "digest": each} for each in new])


def are_used_by(connection: sa.Connection, run_id: int) -> bool:
    return connection.scalar(sa.select(file_uses.c.digest).filter_by(run_id=run_id).limit(1)) is not None


def contents_of(connection: sa.Connection, run_id: int) -> Iterator[bytes]:
    digests = list(connection.scalars(sa.select(file_uses.c.digest).filter_by(run_id=run_id)))
    return (content(connection, each) or b"" for each in digests)


def share(connection: sa.Connection, run_id: int, fork_id: int) -> None:
    use(connection, fork_id, list(connection.scalars(sa.select(file_uses.c.digest).filter_by(run_id=run_id))))


def marks_in(connection: sa.Connection, folder: Path) -> dict[str, Marked]:
    """By `key_of` each path."""
    rows = connection.execute(sa.select(file_marks).filter_by(folder=key_of(folder)))
    return {row.path: (row.digest, row.marks) for row in rows}


def mark(connection: sa.Connection, folder: Path, marked: Mapping[str, Marked | None]) -> None:
    """None takes a path's marks away."""
    for path, each in marked.items():
        place = {"folder": key_of(folder), "path": key_of(path)}
        connection.execute(sa.delete(file_marks).filter_by(**place))
        if each:
            connection.execute(sa.insert(file_marks), {**place, "digest": each[0], "marks": each[1]})


def sweep(database: Database) -> None:
    """Delete the contents and folders that belong to no run any more, or to one that was erased."""
    folders = set((database.home / "workspaces").glob("*"))
    with database.writing() as connection:
        connection.execute(sa.delete(file_contents).where(file_contents.c.digest.not_in(sa.select(file_uses.c.digest))))
        # Erasure blanks all but the first event, and a reply always has words.
        blanked = sa.select(run_events.c.run_id).where(run_events.c.kind == "replied", run_events.c.payload == {})
        for name in connection.scalars(sa.select(runs.c.name).where(runs.c.id.not_in(blanked))) if folders else ():
            folders -= {own_folder(database.home, name), aside_folder(database.home, name)}
        for folder in folders:
            connection.execute(sa.delete(file_marks).filter_by(folder=key_of(folder)))
    for folder in folders:
        with explained(folder):
            shutil.rmtree(folder)
