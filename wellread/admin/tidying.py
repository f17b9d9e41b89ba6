"""What a machine that shares a record must do in its own home, after another has erased or reindexed."""

from wellread.memory.store import MemoryIndexSync
from wellread.retrieval.index_sync import ERASED, DocumentIndexSync
from wellread.retrieval.indexes.embedded import EmbeddedIndexes
from wellread.store import collections, files, keys, spaces
from wellread.store.database import Database

TIDY_SECONDS = 45


def tidy(database: Database, of_documents: DocumentIndexSync, of_memory: MemoryIndexSync) -> None:
    if not database.is_shared:
        return
    if any((database.home / "workspaces").glob("*")):
        files.sweep(database)
    own = EmbeddedIndexes(database.home)
    names = own.names("")  # before the record, where a new one is named first
    if not names:
        return
    with database.reading() as connection:
        every, users = collections.every(connection), spaces.every(connection)
        erasures = keys.values_under(connection, ERASED)
    generations = {each.key: each.generation for each in every} | {each.key: each.generation for each in users}
    kept = set()
    for name in names:
        key, _, rest = name.partition("-")
        generation = rest.partition("-")[0]
        is_outdated = generation.isdecimal() and int(generation) < generations.get(key, 0)
        if key not in generations or is_outdated or not of_documents.is_embedded:
            own.drop(name)
        else:
            kept.add(key)
    for collection in (each for each in every if each.key in erasures and each.key in kept):
        of_documents.follow_erasure(collection, erasures[collection.key])
    for space in (each for each in users if each.key in erasures and each.key in kept):
        of_memory.follow_erasure(space, erasures[space.key])
