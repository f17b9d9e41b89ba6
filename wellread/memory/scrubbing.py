"""Rewriting the files that held what was erased. A crash before that ends leaves it to the next use of memory."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from wellread.errors import IndexOutageError, StoreError
from wellread.memory.store import MemoryStore
from wellread.results import Receipt
from wellread.retrieval.index_sync import DocumentIndexSync
from wellread.store import files, keys, spaces
from wellread.store.collections import Collection
from wellread.store.database import RECORD_FILE, STAGE, Database, HomeLock, Lock, explained
from wellread.store.spaces import Space

log = logging.getLogger(__name__)
_ONLY_INDEX = "only the index is unscrubbed of "  # with a key: a server value, that space's count at the time


def rebuilding(database: Database, space: Space) -> Lock:
    """Held while a user's index is rewritten or replaced."""
    return database.lock(f"memory-{space.id}")


def finish_scrubbing(store: MemoryStore) -> None:
    """What a crash or an outage left undone. Hits are read back from the record, so memory works meanwhile."""
    if store.index_sync.is_backing_off:
        return
    try:
        scrub(store, Receipt())
    except IndexOutageError as error:
        store.index_sync.back_off(error)
        log.warning("%s", error)


def scrub(store: MemoryStore, receipt: Receipt, *, even_if_clean: bool = False) -> None:
    if not (even_if_clean or _dirty(store.database)):
        return
    receipt.notices += _clear_copies(store.database.home)
    # One at a time, or two would count the same erasure off twice, and a later one would pass for done.
    with store.database.lock("scrub").held():
        dirty = _dirty(store.database)
        try:
            _rewrite(store, dirty, receipt, even_if_clean)
        except StoreError as error:
            remedy = "The next `wellread memory` command finishes that."
            raise type(error)(f"It is erased, but its bytes may still be in the files. {error} {remedy}") from error
        with store.database.writing() as connection:
            for space in dirty:
                spaces.count_unscrubbed(connection, space, -space.unscrubbed)
                keys.drop_value(connection, _ONLY_INDEX + space.key)
    receipt.places += [store.database.place, *(f"the memory index of {space.user}" for space in dirty)]
    if dirty and store.settings.qdrant_url:
        receipt.notices.append("Qdrant has deleted the points, and decides when their bytes leave its disk.")
    elif store.database.is_shared and not store.settings.qdrant_url:
        receipt.notices.append("Other machines scrub their indexes within a minute, or when they next start.")


def scrub_documents(store: MemoryStore, changed: Sequence[Collection]) -> None:
    """The indexes of collections from which a user's attachments were erased."""
    if changed:
        with closing(DocumentIndexSync(store.database, store.settings)) as index_sync:
            for collection in changed:
                index_sync.scrub_current(collection)


def _clear_copies(home: Path) -> list[str]:
    """Deletes what a killed restore or backup left in the home, and names the copies that people keep there."""

    def leftovers() -> list[Path]:
        return [*home.glob(STAGE), *home.glob(".*.partial"), *home.glob("*/.*.partial")]

    if leftovers():
        with HomeLock(home, "backup").held("Waiting for a backup or a restore to finish."), explained(home):
            for folder in leftovers():
                if folder.name == STAGE or (folder / RECORD_FILE).exists():
                    shutil.rmtree(folder)
    kept = [*home.glob(f"{RECORD_FILE}.damaged-*[0-9]"), *home.glob("*.zip"), *home.glob("*/*.zip")]
    return [f"{file} is beyond erasure, and may have the words. Delete it if you can." for file in sorted(kept)]


def _dirty(database: Database) -> list[Space]:
    with database.reading() as connection:
        return spaces.every(connection, only_unscrubbed=True)


def _rewrite(store: MemoryStore, dirty: Sequence[Space], receipt: Receipt, even_if_clean: bool) -> None:
    """The record goes first, and only once, however long an index's server stays away."""
    database = store.database
    with database.reading() as connection:
        done = keys.values_under(connection, _ONLY_INDEX)
    if even_if_clean or any(done.get(space.key) != str(space.unscrubbed) for space in dirty):
        files.sweep(database)
        receipt.notices += database.scrub()
        with database.writing() as connection:
            for space in dirty:
                keys.set_value(connection, _ONLY_INDEX + space.key, str(space.unscrubbed))
    for space in dirty:
        with rebuilding(database, space).held():
            store.index_sync.scrub(store.find(space.user) or space)
