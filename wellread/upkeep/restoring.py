"""A restore: unpack and check a backup beside the record, and then swap the contents in one transaction."""

import json
import shutil
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace as changed
from functools import partial
from pathlib import Path
from typing import Any

from wellread.agent.record import Record
from wellread.agent.runs import interrupt
from wellread.errors import StoreError, UsageError, WellreadError
from wellread.ingest.workbench import ingest_lock
from wellread.memory.bench import Bench, MemoryFollower
from wellread.memory.scrubbing import rebuilding
from wellread.paths import PathLike, identify
from wellread.results import BackupReport
from wellread.retrieval.follower import Follower
from wellread.retrieval.keeper import Keeper
from wellread.settings import Settings
from wellread.store import collections, runs, schema, snapshots
from wellread.store.collections import Collection
from wellread.store.database import RECORD_FILE, STAGE, Database
from wellread.store.failures import explained
from wellread.store.locks import HomeLock
from wellread.store.memory import spaces
from wellread.store.memory.spaces import Space
from wellread.store.sqlite import Sqlite
from wellread.upkeep.backup import FORMAT, MANIFEST, SETTINGS, scratch
from wellread.upkeep.reapplying import reapply

Part = Collection | Space
_HALTED = "It was under way when a backup was made, and may have gone on since. Check that before you resume it."


def restore(settings: Settings, file: PathLike, replace: bool) -> BackupReport:
    source, home = Path(identify(file)), settings.home
    with explained(home):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    waiting = "Waiting for a backup or another restore to finish."
    with HomeLock(home, "backup").held(waiting), explained(home), scratch(home / STAGE) as stage:
        created = _unpack(source, stage)
        with closing(Sqlite(stage)) as staged:
            notices = _halt_runs(staged)
            notices += [] if settings.database_url else _set_aside_if_damaged(home / RECORD_FILE, replace)
            with closing(Database.of(settings)) as database:
                if any(snapshots.counts(database).values()) and not replace:
                    place, other = (database.place, "database") if database.is_shared else (home, "--home")
                    raise UsageError(
                        f"{place} is not empty. Add --replace to lose what it holds, or name another {other}."
                    )
                notices += _swap(staged, database, settings)
            holds = snapshots.counts(staged)
        notices += _take_settings(stage / SETTINGS, home / SETTINGS)
    return BackupReport(path=str(source), created=created, holds=holds, notices=notices)


def _unpack(source: Path, stage: Path) -> str:
    """Gives the time at which it was made."""
    try:
        opened = source.open("rb")
    except OSError as error:
        raise WellreadError(
            f"{source} cannot be read: {error.strerror}. Name a file from `wellread backup`."
        ) from error
    try:
        with opened, zipfile.ZipFile(opened) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] > FORMAT or manifest["record_format"] > schema.FORMAT:
                raise StoreError(
                    f"{source} was made by a newer Wellread ({manifest['wellread']}). Upgrade. Nothing was changed."
                )
            for name in {RECORD_FILE, *({SETTINGS} & set(archive.namelist()))}:
                with archive.open(name) as packed, (stage / name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            if damage := snapshots.damage(stage / RECORD_FILE) or (
                None if (stage / RECORD_FILE).stat().st_size else "no record"
            ):
                raise ValueError(damage)
            return str(manifest["created"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise WellreadError(
            f"{source} is damaged, or is not a backup ({error}). Copy it again, or use another. Nothing was changed."
        ) from error


def _halt_runs(staged: Database) -> list[str]:
    """A server would resume them unasked, and repeat what they did after the backup."""
    with staged.reading() as connection:
        running = runs.newest(connection, None, status="running")
    for row in running:
        interrupt(Record(staged), row.name, _HALTED)
    names = ", ".join(row.name for row in running)
    return [f"Runs that were under way are marked as failed, and can be resumed: {names}."] if running else []


def _set_aside_if_damaged(record: Path, replace: bool) -> list[str]:
    if not record.exists() or not (damage := snapshots.damage(record)):
        return []
    if not replace:
        raise UsageError(f"{record} is damaged ({damage}). Add --replace to set it aside and restore.")
    aside = f"{record}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
    for ending in ("-wal", "-shm", ""):
        if (file := Path(f"{record}{ending}")).exists():
            file.rename(aside + ending)
    return [
        f"The damaged record is now {aside}; delete it when you no longer need it. Restart any server on this home, "
        "and do again what you erased or revoked since the backup, keys included: a damaged record cannot tell."
    ]


def _parts(database: Database) -> list[Part]:
    with database.reading() as connection:
        return [*collections.every(connection), *spaces.every(connection)]


@contextmanager
def _with_no_ingest(database: Database, coming: Sequence[Part]) -> Iterator[None]:
    with ExitStack() as stack:
        parts = [*_parts(database), *coming]
        for name in sorted({part.name for part in parts if isinstance(part, Collection)}):
            stack.enter_context(ingest_lock(database, name).held(f"Waiting for an ingest of {name} to finish."))
        for space in {part.id: part for part in parts if isinstance(part, Space)}.values():
            stack.enter_context(rebuilding(database, space).held())
        yield


def _swap(staged: Database, database: Database, settings: Settings) -> list[str]:
    """Every index gets a new generation, and so a name that no process has open."""
    with (
        _with_no_ingest(database, _parts(staged)),
        closing(Follower(database, settings)) as of_documents,
        closing(MemoryFollower(database, settings)) as of_memory,
        closing(Bench(staged, settings)) as bench,
    ):

        def keeper(part: Part) -> Keeper[Any]:
            return of_documents if isinstance(part, Collection) else of_memory

        former, coming = _parts(database), _parts(staged)
        generation = 1 + max((part.generation for part in (*former, *coming)), default=0)
        coming = [changed(part, generation=generation) for part in coming]
        with staged.writing() as connection:
            for part in coming:
                keeper(part).make_way(part)
                if isinstance(part, Collection):
                    collections.switch(connection, part)
                else:
                    spaces.update(connection, part, generation=generation)
        notices = snapshots.put_in_place(staged, database, partial(reapply, bench=bench))
        try:
            for part in coming:
                keeper(part).catch_up(part)
                keeper(part).drop_outdated(part)
            for part in former:
                if all(part.key != each.key for each in coming):
                    keeper(part).drop_all(part)
        except StoreError as error:
            notices.append(
                f"The record is restored, but the indexes are not ready: {error} Then run `wellread doctor`."
            )
    return notices


def _take_settings(staged: Path, own: Path) -> list[str]:
    if not staged.exists():
        return []
    if not own.exists():
        staged.chmod(0o600)
        staged.replace(own)
        return []
    return [] if own.read_bytes() == staged.read_bytes() else [f"{own} was kept. The backup's own copy differs."]
