"""A backup is a ZIP of a manifest, the record and the settings. Indexes are derived, so they are left out."""

import datetime
import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wellread import __version__
from wellread.errors import StoreError, UsageError
from wellread.paths import PathLike, identify
from wellread.results import BackupReport
from wellread.store import schema, snapshots
from wellread.store.database import RECORD_FILE, Database
from wellread.store.locks import HomeLock
from wellread.store.sqlite import Sqlite

FORMAT = 1
MANIFEST, SETTINGS = "wellread-backup.json", "wellread.toml"


def back_up(database: Database, file: PathLike, replace: bool) -> BackupReport:
    now, target = datetime.datetime.now(datetime.UTC), Path(identify(file))
    if target.is_dir() or os.fspath(file).endswith(("/", os.sep)):
        target /= f"wellread-{now:%Y%m%d-%H%M%S}.zip"
    if target.exists() and not (replace and is_a_backup(target)):
        remedy = "or add --replace" if is_a_backup(target) else "since it is not a backup"
        raise UsageError(f"{target} exists. Name another file, {remedy}.")
    if not any(snapshots.counts(database).values()) and replace and target.exists():
        raise UsageError(f"{database.home} is empty, so {target} was not replaced. Check --home.")
    settings, created = database.home / SETTINGS, now.isoformat(timespec="seconds")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        waiting = "Waiting for another backup or a restore to finish."
        with (
            HomeLock(database.home, "backup").held(waiting),
            scratch(target.with_name(f".{target.name}.partial")) as folder,
        ):
            snapshots.copy_out(database, folder)
            if damage := snapshots.damage(folder / RECORD_FILE):
                raise StoreError(f"No backup was made, since the record is damaged: {damage}. Run `wellread doctor`.")
            with closing(Sqlite(folder)) as copy:
                holds = snapshots.counts(copy)
            manifest = {"format": FORMAT, "record_format": schema.FORMAT, "wellread": __version__, "created": created}
            _pack(folder / "backup", manifest, [folder / RECORD_FILE, *([settings] if settings.exists() else [])])
            (folder / "backup").replace(target)
    except OSError as error:
        raise StoreError(
            f"{target} cannot be written: {error.strerror or error}. Name a folder that you may write to, on a disk "
            "with room for twice the record."
        ) from error
    notices = [] if any(holds.values()) else [f"{database.home} is empty. Check --home."]
    return BackupReport(path=str(target), created=created, holds=holds, notices=notices)


def _pack(file: Path, manifest: dict[str, object], members: list[Path]) -> None:
    file.touch(0o600)
    with file.open("wb") as opened:
        with zipfile.ZipFile(opened, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            archive.writestr(MANIFEST, json.dumps(manifest))  # first, which is how an ingest knows to skip it
            for member in members:
                archive.write(member, member.name)
        opened.flush()
        os.fsync(opened.fileno())


def is_a_backup(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return MANIFEST in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """It has a fixed name, so that the next attempt clears what a killed one left."""
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)
