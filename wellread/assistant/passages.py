"""The numbered passages that a model has been shown. The log keeps them, so citations outlive a changed file."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.assistant.excerpts import lines_of
from wellread.decoding import clean
from wellread.llm.messages import Json
from wellread.llm.tokens import estimate
from wellread.memory.prompting import RecalledMemory
from wellread.paths import TEXT_PREFIX, UPLOADS
from wellread.results import Citation
from wellread.retrieval.context import trail
from wellread.retrieval.retriever import passage_fields, stale_notices
from wellread.retrieval.versions import related_documents, version_label, version_notices
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection


@dataclass(frozen=True)
class Numbered:
    n: int
    chunk: int  # below 0 for a memory
    document: int
    kind: str
    label: str  # the file's name, the title and the headings
    place: Json  # the fields of a Passage
    notices: list[str]  # for whoever is given a citation of it

    @classmethod
    def of(cls, n: int, stored: StoredChunk) -> "Numbered":
        document, chunk = stored.document, stored.chunk
        name = clean(os.path.basename(document.path)) + (f", page {chunk.page}" if chunk.page else "")
        name += f", sheet {chunk.sheet}" if chunk.sheet else ""
        name += version_label(stored)
        label = " > ".join([name, *trail(document.title, chunk.heading)])
        return cls(n, stored.id, document.id, chunk.kind, label, passage_fields(stored), notices_on([stored]))

    @property
    def text(self) -> str:
        return str(self.place["text"])

    def __str__(self) -> str:
        return f"[{self.n}] {self.label}\n{self.text}"

    def citation(self, n: int, start: int, end: int) -> Citation:
        place = as_fields(self.place)
        return Citation(
            **place, n=n, quote=self.text[start:end], quote_lines=lines_of(self.text, place["lines"], start, end)
        )


def notices_on(cited: Sequence[StoredChunk]) -> list[str]:
    versions = (notice for each in cited for notice in version_notices(each))
    return [*stale_notices(each.document for each in cited), *dict.fromkeys(versions)]


def as_fields(stored: Json) -> Json:
    """JSON has turned the pairs of line numbers into lists."""
    return stored | {name: tuple(stored[name]) for name in ("lines", "quote_lines") if stored.get(name)}


def known(run: RunContext[Any]) -> list[Numbered]:
    return [Numbered(**each) for each in run.notes("passages")]


def add(
    run: RunContext[Any], collection: Collection, offered: Iterable[StoredChunk], tokens: float | None = None
) -> list[Numbered]:
    """Number as many as fit in `tokens`, and at least one. A passage that has a number keeps it."""
    numbered, taken, used = {each.chunk: each for each in known(run)}, list[Numbered](), 0
    for stored in offered:
        passage = numbered.get(stored.id) or Numbered.of(len(numbered) + 1, stored)
        used += estimate(str(passage))
        if taken and tokens is not None and used > tokens:
            break
        if stored.id not in numbered:
            numbered[stored.id] = passage
            run.note("passages", vars(passage))
        taken.append(passage)
        draw_on(run, collection, [stored])
    return taken


def add_memories(run: RunContext[Any], recalled: Sequence[RecalledMemory]) -> None:
    for n, each in enumerate(recalled, len(known(run)) + 1):
        run.note("passages", vars(Numbered(n, -n, 0, "text", each.label, place_of_memory(each.name, each.text), [])))


def place_of_memory(name: str, text: str) -> Json:
    return {"path": None, "text": text, "heading": [], "page": None, "sheet": None, "lines": None, "memory": name}


def draw_on(run: RunContext[Any], collection: Collection, read: Iterable[StoredChunk]) -> None:
    """Record whose text the run now holds, which decides where it may be sent. Any user of a server can upload."""
    step = step_of(run)
    for document in (each for stored in read for each in (stored.document, *related_documents(stored))):
        step.sources |= {f"document:{document.id}", f"collection:{collection.key}"}
        if not collection.trusted or document.path.startswith(TEXT_PREFIX + UPLOADS):
            run.mark_untrusted(f"the document {document.path}")
        if collection.local_only:
            run.keep_local()


def written_out(passages: Sequence[Numbered]) -> str:
    return "\n\n".join(map(str, passages))
