"""The candidates of one search: their ids from the index, and their text from the record."""

from dataclasses import dataclass, field

import numpy as np

from wellread.retrieval import analyzer
from wellread.retrieval.analyzer import Query
from wellread.retrieval.context import in_context
from wellread.retrieval.indexes import Index, Scores, Vector
from wellread.retrieval.ranking import Signals
from wellread.store import chunks
from wellread.store.chunks import VECTOR_TYPE, StoredChunk
from wellread.store.collections import Collection
from wellread.store.database import Database


@dataclass
class Candidates:
    collection: Collection
    query: Query
    vector: Vector | None  # None in a search by words alone
    within: set[int] | None  # the documents that pass the filters
    lexical: Scores = field(default_factory=dict)
    stored: dict[int, StoredChunk] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    whole: bool = True  # false if the index named a chunk that the record no longer has
    within_named: "Candidates | None" = None  # all of which are among `stored` too

    def signals(self) -> Signals | None:
        if self.vector is None or not self.stored:
            return None
        vectors = np.stack([np.frombuffer(each.vector, VECTOR_TYPE) for each in self.stored.values()])
        owners = [each.document.id for each in self.stored.values()]
        return Signals(
            self.lexical,
            self.vector,
            list(self.stored),
            vectors,
            owners,
            self.within_named.signals() if self.within_named else None,
        )

    def neighbours(self, id_: int) -> list[int]:
        """The candidates right before and after one, in its section. A document's chunks are numbered in order."""
        places = {
            each: (stored.document.id, stored.chunk.heading, stored.chunk.page, stored.chunk.sheet)
            for each in (id_ - 1, id_, id_ + 1)
            if (stored := self.stored.get(each))
        }
        return [each for each, place in places.items() if each != id_ and place == places[id_]]

    def fill(self, index: Index, database: Database, limit: int, *, by_words: bool) -> None:
        if self.query.phrases:
            self._fill_with_phrases(index, database, limit)
        if not self.stored:
            lexical = index.matching(self.query.terms, limit, self.within) if by_words else {}
            ids = lexical | (index.nearest(self.vector, limit, self.within) if self.vector is not None else {})
            with database.reading() as connection:
                self.stored = chunks.with_ids(connection, ids)
            self.lexical = {id_: score for id_, score in lexical.items() if id_ in self.stored}
            self.whole = len(self.stored) == len(ids)

    def _fill_with_phrases(self, index: Index, database: Database, limit: int) -> None:
        """The index finds chunks with all the words; only the text can show that they stand together."""
        query, checked, depth = self.query, 0, limit
        while True:
            scores = index.matching(
                list(dict.fromkeys(query.terms + query.required)), depth, self.within, query.required
            )
            with database.reading() as connection:
                unchecked = chunks.with_ids(connection, list(scores)[checked:])
            for id_, stored in unchecked.items():
                words = analyzer.surface(in_context(stored, stored.chunk.text))
                if all(phrase in words for phrase in query.phrases):
                    self.stored[id_] = stored
            if len(self.stored) >= limit or len(scores) < depth:
                break
            checked, depth = depth, depth * 4
        self.lexical = {id_: score for id_, score in scores.items() if id_ in self.stored}
        if not self.stored:
            self.notices.append("No passage holds the quoted words exactly, so the quotation marks were ignored.")
