"""Backup and restore. A backup is a ZIP of a manifest, the record and the settings; indexes are rebuilt.

A restore unpacks it beside the record, applies the home's later erasures and revocations to that copy, and swaps the
contents in one transaction.
"""

import datetime
import json
import os
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace as with_fields
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from wellread import __version__
from wellread.admin import cleanup
from wellread.agent.run_store import RunStore
from wellread.errors import StoreError, UsageError, WellreadError
from wellread.memory import correcting, forgetting, procedures, thread_erasure
from wellread.memory.erased_words import digest_of, digest_of_everything
from wellread.memory.language.speech import sentences
from wellread.memory.scrubbing import rebuilding
from wellread.memory.store import MemoryIndexSync, MemoryStore
from wellread.paths import PathLike, identify
from wellread.results import BackupReport, Receipt
from wellread.retrieval.index_sync import DocumentIndexSync, IndexSync
from wellread.settings import Settings
from wellread.store import collections, open_database, proposals, renaming, runs, schema, snapshots, spaces, traces
from wellread.store.collections import Collection
from wellread.store.database import RECORD_FILE, STAGE, Database, HomeLock, explained
from wellread.store.memories import MemoryRow, MemoryRows
from wellread.store.proposals import DecisionRow
from wellread.store.spaces import Space
from wellread.store.sqlite import Sqlite

FORMAT = 1
MANIFEST, SETTINGS = "wellread-backup.json", "wellread.toml"
Part = Collection | Space
_HALTED = "It was under way when a backup was made, and may have gone on since. Check that before you resume it."
BY = "a restore"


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
            _scratch(target.with_name(f".{target.name}.partial")) as folder,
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
def _scratch(folder: Path) -> Iterator[Path]:
    """It has a fixed name, so that the next attempt clears what a killed one left."""
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def restore(settings: Settings, file: PathLike, replace: bool) -> BackupReport:
    source, home = Path(identify(file)), settings.home
    with explained(home):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    waiting = "Waiting for a backup or another restore to finish."
    with HomeLock(home, "backup").held(waiting), explained(home), _scratch(home / STAGE) as stage:
        created = _unpack(source, stage)
        with closing(Sqlite(stage)) as staged:
            notices = _halt_runs(staged)
            notices += [] if settings.database_url else _set_aside_if_damaged(home / RECORD_FILE, replace)
            with closing(open_database(settings)) as database:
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
            schema.refuse_if_too_old(manifest["record_format"], source)
            for name in {RECORD_FILE, *({SETTINGS} & set(archive.namelist()))}:
                with archive.open(name) as packed, (stage / name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            if damage := snapshots.damage(stage / RECORD_FILE):
                raise ValueError(damage)
            if not (stage / RECORD_FILE).stat().st_size:
                raise ValueError("no record")
            return str(manifest["created"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise WellreadError(
            f"{source} is damaged, or is not a backup ({error}). Copy it again, or use another. Nothing was changed."
        ) from error


def _halt_runs(staged: Database) -> list[str]:
    """Mark running runs as failed, or a server would resume them and repeat what they did after the backup."""
    with staged.reading() as connection:
        running = runs.newest(connection, None, status="running")
    for row in running:
        RunStore(staged).interrupt(row.name, _HALTED)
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
            stack.enter_context(
                collections.ingest_lock(database, name).held(f"Waiting for an ingest of {name} to finish.")
            )
        for space in {part.id: part for part in parts if isinstance(part, Space)}.values():
            stack.enter_context(rebuilding(database, space).held())
        yield


def _swap(staged: Database, database: Database, settings: Settings) -> list[str]:
    """Put the staged record in place. Every index gets a new generation, and so a name that no process has open."""
    with (
        _with_no_ingest(database, _parts(staged)),
        closing(DocumentIndexSync(database, settings)) as of_documents,
        closing(MemoryIndexSync(database, settings)) as of_memory,
        closing(MemoryStore(staged, settings)) as store,
    ):

        def index_sync_of(part: Part) -> IndexSync[Any]:
            return of_documents if isinstance(part, Collection) else of_memory

        former, coming = _parts(database), _parts(staged)
        generation = 1 + max((part.generation for part in (*former, *coming)), default=0)
        coming = [with_fields(part, generation=generation) for part in coming]
        with staged.writing() as connection:
            for part in coming:
                index_sync_of(part).drop_leftover(part)
                if isinstance(part, Collection):
                    collections.switch(connection, part)
                else:
                    spaces.update(connection, part, generation=generation)
        notices = snapshots.put_in_place(staged, database, partial(reapply, store=store))
        try:
            for part in coming:
                index_sync_of(part).catch_up(part)
                index_sync_of(part).drop_outdated(part)
            for part in former:
                if all(part.key != each.key for each in coming):
                    index_sync_of(part).drop_all(part)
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


def reapply(home: sa.Connection, backup: sa.Connection, store: MemoryStore) -> list[str]:
    """Apply the home's later erasures and revocations to the backup's copy. Gives notices of what was done."""
    about_collections = _follow_collections(home, backup)
    known = {(each.proposal, each.action, each.at) for each in proposals.audit(backup)}
    since = [each for each in proposals.audit(home) if (each.proposal, each.action, each.at) not in known]
    snapshots.add_decisions(backup, [vars(each) for each in since])
    receipt = Receipt()
    withdrawn = _withdraw_again(home, backup, since)
    _forget_again(home, backup, store, {each.proposal for each in since if each.action == "erased"}, receipt)
    purged = _purge_again(home, backup, receipt)
    snapshots.add_tombstones(backup, home)
    for space in filter(None, (spaces.find(backup, each.user) for each in spaces.every(home, only_unscrubbed=True))):
        spaces.count_unscrubbed(backup, space, 1)  # an erasure that was cut short must still be finished
    memories = len({*receipt.facts, *receipt.messages, *receipt.shortened, *receipt.episodes, *receipt.proposals})
    counts = {"memories": memories, "runs": len(receipt.runs), "documents": purged}
    listed = ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
    waiting = [
        row.name
        for row in runs.newest(backup, None, status="waiting", roots_only=True)
        if (now := runs.find(home, row.name)) and now.last_seq != row.last_seq
    ]
    return [
        *about_collections,
        *([f"What was erased since that backup is erased again ({listed})."] if listed else []),
        *([f"What was rejected or revoked since that backup stays so: {', '.join(withdrawn)}."] if withdrawn else []),
        *(f"Run {name} waits again, though it went on after that backup. Its call may have run." for name in waiting),
    ]


def _follow_collections(home: sa.Connection, backup: sa.Connection) -> list[str]:
    """Gives notices, since neither another name nor lost access can be seen from the backup."""
    before, deleted = {each.key: each.name for each in collections.every(backup)}, collections.deleted_keys(home)
    renaming.follow_renames(home, backup)
    notices = []
    for each in collections.every(backup):
        if each.name != before[each.key]:
            notices.append(f"The backup's collection {before[each.key]} is named {each.name} here.")
        if each.key in deleted:
            notices.append(
                f"The deleted collection {each.name} is back. Keys and people that were limited to it do not regain "
                "it, so give it to them again under Admin."
            )
    return notices


def _newer_tombstones(home: sa.Connection, backup: sa.Connection, owner: str) -> dict[str, float]:
    had = traces.tombstones(backup, owner)
    return {digest: at for digest, at in traces.tombstones(home, owner).items() if at > had.get(digest, -1)}


def _withdraw_again(home: sa.Connection, backup: sa.Connection, since: Sequence[DecisionRow]) -> list[str]:
    """Reject or revoke again what has been since. Where the restore undoes a decision, the audit log says so."""
    active = proposals.for_reviewers(home, waiting=False)
    lineage = [old for each in active for old in (each, *procedures.versions_before(home, each))]
    for each in lineage:  # which grows by the rules that were merged into these
        merged = filter(None, (proposals.named(home, name) for name in each.retires))
        lineage += [
            old for rule in merged for old in (rule, *procedures.versions_before(home, rule)) if old not in lineage
        ]
    still_followed = {each.name for each in lineage if each not in active}
    withdrawn = []
    for name in dict.fromkeys(each.proposal for each in since):
        old, now = proposals.named(backup, name), proposals.named(home, name)
        if not old or not now or now.closed == "erased" or (old.status, old.scope) == (now.status, now.scope):
            continue
        ends = [each for each in since if each.proposal == name and each.action in ("rejected", "revoked", "replaced")]
        is_withdrawn = now.status in ("rejected", "revoked") or (old.status == "active" and name not in still_followed)
        if ends and is_withdrawn and not old.closed:
            snapshots.close_proposal(backup, old.id, "rejected" if now.status == "rejected" else "revoked", ends[-1].at)
            withdrawn.append(name)
        else:
            proposals.log(backup, old, "restored", BY, f"It is {old.status}, as in the backup.")
    return withdrawn


def _forget_again(
    home: sa.Connection, backup: sa.Connection, store: MemoryStore, erased: set[str], receipt: Receipt
) -> None:
    for user in sorted(forgetting.every_user(backup)):
        space, tombstones = spaces.find(backup, user), _newer_tombstones(home, backup, user)
        thread_erasure.erase_again(store, backup, user, tombstones, receipt)
        is_gone = digest_of_everything(user, space.key if space else "") in tombstones
        if not space:
            if is_gone:
                forgetting.delete_runs(backup, user, receipt)
            continue
        memories = MemoryRows(backup, space)
        if names := [each.name for each in proposals.of_space(backup, space) if each.name in erased]:
            forgetting.forget(store, memories, names, BY, receipt, as_reviewer=True)
        if is_gone:
            forgetting.forget(store, memories, None, BY, receipt)
            continue
        # Facts go first. A message that then only loses a sentence has another digest, and stays. Replies go last:
        # most have gone with their message by then, and one that is named takes its words out of all others.
        for goes in (lambda row: row.form == "fact", lambda row: row.role == "user", lambda row: True):
            if names := _forgotten_since(home, memories, goes, tombstones):
                forgetting.forget(store, memories, names, BY, receipt)


def _forgotten_since(
    home: sa.Connection, memories: MemoryRows, goes: Callable[[MemoryRow], bool], tombstones: dict[str, float]
) -> list[str]:
    """The backup's memories that have a tombstone. Of one that the home still has, only the sentences that it lost."""
    names = []
    for row in filter(goes, memories.every() if tombstones else ()):
        digest = digest_of(memories.space.user, row.text, row.key if row.form == "message" else "")
        if row.said > tombstones.get(digest, -1):
            continue
        if not (space := spaces.holding(home, row.name)):
            names.append(row.name)
        elif row.role == "user" and (left := MemoryRows(home, space).named(row.name)):
            lost = (each.text for each in sentences(row.text) if each.text not in left.text)
            names += [correcting.add_statement(memories, row, each, []).name for each in lost]
    return names


def _purge_again(home: sa.Connection, backup: sa.Connection, receipt: Receipt) -> int:
    """A purged path also stays out of later syncs."""
    count = 0
    for collection in collections.every(backup):
        now = collections.find(home, collection.name)
        if (not now or now.key != collection.key) and collection.key not in collections.deleted_keys(home):
            continue
        owner = traces.owner_of_documents(collection.key)
        if marks := _newer_tombstones(home, backup, owner):
            count += cleanup.purge_again(backup, collection, marks, receipt)
        for path in collections.removals_of(home, now) if now else ():
            if traces.digest_of_document(path) in marks:
                collections.add_removal(backup, collection, path)
    return count
