"""What all work on memory shares: the record, each user's index, and the encoders."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import sqlalchemy as sa

from wellread.memory.understanding import Interpreter
from wellread.retrieval import analyzer
from wellread.retrieval.encoders import Embedder, Reranker
from wellread.retrieval.index_sync import IndexSync
from wellread.retrieval.indexes import Entry, Groups, Vector
from wellread.retrieval.presets import chosen_models, keep_choice, on_this_machine
from wellread.settings import Settings
from wellread.splitting import PROSE, TextSplitter
from wellread.store import collections, spaces
from wellread.store.database import Database
from wellread.store.memories import MemoryPiece, MemoryRow, MemoryRows
from wellread.store.spaces import Space

USER, ASSISTANT = "user", "assistant"  # as subjects; anyone else goes by their name
PIECE_TOKENS = 110  # a remark in a long message is found better in a short piece, and the reranker reads it sooner
VECTOR_TYPE = "<f4"
CHANGES_PER_STEP = 500


class MemoryStore:
    def __init__(self, database: Database, settings: Settings, *, has_model: bool = False) -> None:
        self.database, self.settings = database, settings
        self.has_model = has_model or bool(settings.model)  # without one, no rule steers the assistant
        self.index_sync = MemoryIndexSync(database, settings)
        self._interpreters: dict[str, Interpreter] = {}

    def find(self, user: str) -> Space | None:
        with self.database.reading() as connection:
            return spaces.find(connection, user)

    def open(self, user: str) -> Space:
        """The user's space. A new one takes the collection's models, so that a question loads only one pair."""
        if space := self.find(user):
            return space
        with self.database.reading() as connection:
            models = on_this_machine(
                chosen_models(self.settings, collections.find(connection, self.settings.collection))
            )
        Embedder(models.embedder, self.settings)  # a model that cannot load must not be recorded
        with self.database.writing() as connection:
            space = spaces.find_or_create(connection, user, models)
        keep_choice(self.database, self.settings, space)
        return space

    @contextmanager
    def reading(self, space: Space) -> Iterator[MemoryRows]:
        with self.database.reading() as connection:
            spaces.refuse_if_replaced(connection, space)
            yield MemoryRows(connection, space)

    @contextmanager
    def writing(self, space: Space) -> Iterator[MemoryRows]:
        """One transaction. The index follows at the next search."""
        with self.database.writing() as connection:
            yield MemoryRows(connection, spaces.current(connection, space))

    def embedder(self, space: Space) -> Embedder:
        return Embedder(space.embedder, self.settings)

    def interpreter(self, space: Space) -> Interpreter:
        if space.embedder not in self._interpreters:
            self._interpreters[space.embedder] = Interpreter(partial(self.vectors, space), space.embedder)
        return self._interpreters[space.embedder]

    def embed(self, space: Space, texts: Sequence[str]) -> list[bytes]:
        if not texts:
            return []
        distinct = list(dict.fromkeys(texts))
        rows = self.embedder(space).embed_passages(distinct).astype(VECTOR_TYPE)
        vectors = {text: row.tobytes() for text, row in zip(distinct, rows, strict=True)}
        return [vectors[text] for text in texts]

    def vectors(self, space: Space, texts: Sequence[str]) -> Vector:
        return np.stack([vector_of(each) for each in self.embed(space, texts)])

    def pieces(self, space: Space, drafts: Sequence[MemoryRow]) -> list[list[MemoryPiece]]:
        """Each draft's text, cut into pieces and embedded."""
        spans = [self._spans(space, draft) for draft in drafts]
        texts = [indexed_text(draft, draft.text[a:b]) for draft, own in zip(drafts, spans, strict=True) for a, b in own]
        vectors = iter(self.embed(space, texts))
        return [[MemoryPiece(start, stop, next(vectors)) for start, stop in own] for own in spans]

    def _spans(self, space: Space, draft: MemoryRow) -> list[tuple[int, int]]:
        """An episode's task is a piece of its own, since that is what a later task resembles."""
        text, cut = draft.text, draft.details.get("task_length", 0)
        packer = TextSplitter(text, PIECE_TOKENS, self.embedder(space).count)
        return [span for part in ((0, cut), (cut, len(text))) for span in packer.pack([(part, PROSE)])]

    def rerank(self, space: Space, query: str, texts: Sequence[str]) -> list[float]:
        reranker = Reranker(self.settings.reranker or space.reranker, self.settings.device)
        return reranker.score(query, texts, self.settings.jobs)

    def close(self) -> None:
        self.index_sync.close()


class MemoryIndexSync(IndexSync[Space]):
    lock_prefix = "memory-index"
    has_many_small_parts = True

    def current(self, connection: sa.Connection, part: Space) -> Space:
        return spaces.current(connection, part)

    def changes_after(self, connection: sa.Connection, part: Space, cursor: int) -> dict[int, int]:
        return spaces.FEED.after(connection, part.id, cursor, CHANGES_PER_STEP)

    def entries_of(self, connection: sa.Connection, part: Space, groups: Sequence[int]) -> Groups:
        entries: dict[int, list[Entry]] = {id_: [] for id_ in groups}
        owners = (memories := MemoryRows(connection, part)).with_ids(entries)
        for piece in memories.pieces("memory_id", owners):
            row = owners[piece.memory_id]
            terms = analyzer.terms(indexed_text(row, row.text[piece.start : piece.stop]))
            entries[row.id].append(Entry(piece.id, terms, vector_of(piece.vector)))
        return entries


def vector_of(stored: bytes) -> Vector:
    return np.frombuffer(stored, VECTOR_TYPE)


def indexed_text(row: MemoryRow, text: str) -> str:
    """What is embedded, indexed and scored for a part of a row's text."""
    spoken = text if row.subject in (USER, ASSISTANT) else f"{row.subject[:40]}: {text}"
    return f"{spoken} ({topic})" if (topic := row.details.get("topic")) else spoken


def collections_drawn_on(row: MemoryRow) -> set[str]:
    """As "collection:KEY". An imported row may list them under "collections" alone."""
    listed = (*row.details.get("sources", ()), *row.details.get("collections", ()))
    return {each for each in listed if each.startswith("collection:")}
