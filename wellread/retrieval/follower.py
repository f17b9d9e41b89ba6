"""What a collection's index holds."""

import numpy as np
import sqlalchemy as sa

from wellread.retrieval import analyzer
from wellread.retrieval.context import name_of, trail
from wellread.retrieval.indexes import Entry
from wellread.retrieval.keeper import Keeper
from wellread.store import chunks, collections, feed
from wellread.store.chunks import VECTOR_TYPE, StoredChunk
from wellread.store.collections import Collection

DOCUMENTS_PER_STEP = 50


class Follower(Keeper[Collection]):
    _lock_prefix = "index"

    def _last_change(self, connection: sa.Connection, part: Collection) -> int:
        return collections.current(connection, part).last_change

    def _changes(self, connection: sa.Connection, part: Collection, cursor: int) -> tuple[int, dict[int, list[Entry]]]:
        changed = feed.after(connection, part, cursor, DOCUMENTS_PER_STEP)
        groups: dict[int, list[Entry]] = {document_id: [] for document_id in changed.values()}
        for stored in chunks.of_documents(connection, list(groups), part.embedder):
            groups[stored.document.id].append(_entry(stored))
        return max(changed, default=cursor), groups


def _entry(stored: StoredChunk) -> Entry:
    document, chunk = stored.document, stored.chunk
    words = "\n".join([name_of(document.path), *document.tags, *trail(document.title, chunk.heading), chunk.text])
    return Entry(stored.id, analyzer.terms(words), np.frombuffer(stored.vector, VECTOR_TYPE))
