"""From a question to passages: what it asks, where to look, which passages a model is given, and the search tools."""

import datetime
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wellread.agent.hooks import Middleware, RunContext
from wellread.agent.tools import AnyTool, Tool
from wellread.assistant.notes import (
    IS_STATEMENT,
    PASSAGES,
    SEARCHES,
    NumberedPassage,
    SearchOutcome,
    notices_on,
)
from wellread.ingest.blocks import TABLE_HEADER_LINES
from wellread.llm.messages import Json
from wellread.llm.tokens import estimate
from wellread.memory.middleware import USED
from wellread.paths import TEXT_PREFIX, UPLOADS, attachments_of
from wellread.results import Passage
from wellread.retrieval.analyzer import STOP_WORDS, surface
from wellread.retrieval.filters import Filter, predicates_of
from wellread.retrieval.ranking import RERANKED
from wellread.retrieval.retriever import Ranked, Retrieval, Retriever, stale_notices
from wellread.retrieval.versions import Related, related_documents
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow

if TYPE_CHECKING:
    from wellread.assistant.tables.catalog import TableCatalog

_CATALOG = "table catalog"
NEAREST = 3  # passages shown when a question is declined
NOTHING_FOUND = "No passages were found."
MOST_PASSAGES = 6
FEWEST_PASSAGES = 2
MARGIN = 8.0  # logits behind the best passage, beyond which one only costs tokens
FOR_REMOTE_READER = "for_remote_reader"  # in a context: the answer goes on to a model that may be remote
RESULT_SHARE = 0.25  # of the prompt's room
NEIGHBOURS = (1, -1, 2, -2)  # the nearest first, in case not all fit
LONGEST_FOLLOW_UP = 6  # words; a question with more mostly names its own subject
LONGEST_EARLIER = 300  # characters of an earlier turn that are read with the last


@dataclass(frozen=True)
class Question:
    text: str
    history: Sequence[tuple[str, str]]  # the thread's earlier questions and answers

    @cached_property
    def earlier(self) -> list[str]:
        """The user's turns before this one, the latest first."""
        turns = (" ".join(text.split())[-LONGEST_EARLIER:] for role, text in reversed(self.history) if role == "user")
        return list(filter(None, turns))

    @property
    def with_earlier(self) -> str:
        return " ".join([*self.earlier[:1], self.text])

    @property
    def query(self) -> str:
        """A guess that needs no search, for callers that also try the text. `find_in_thread` decides by scores."""
        return self.with_earlier if len(content_words(self.text)) <= LONGEST_FOLLOW_UP else self.text


def content_words(text: str) -> list[str]:
    return [word for word in surface(text[:2000]).split() if word not in STOP_WORDS]


class FixedScope(Middleware):
    """Middleware that chooses the documents for all runs of its agent."""

    retriever: Retriever
    context: Json


class SearchScope:
    """Which documents a run reads. It is made from the run's stored context, which `as_context` writes."""

    def __init__(
        self, retriever: Retriever, context: Json, *, local_only: bool = False, attached: str | None = None
    ) -> None:
        self.retriever, self._local_only = retriever, local_only
        self.name: str = context["collection"]
        # The run's own user and thread say which attachments it sees, so no context can ask for another's.
        self.where = Filter(**context["where"] | {"attached": attached})
        if attached and (paths := context["where"].get("path")):
            self.where = replace(self.where, path=[*([paths] if isinstance(paths, str) else paths), attached[:-1]])

    @classmethod
    def of(cls, run: RunContext[Json]) -> "SearchScope":
        fixed = next(iter(run.agent.middleware_of_type(FixedScope)), None)
        retriever, context = (fixed.retriever, fixed.context) if fixed else (run.resources, run.context)
        return cls(
            retriever, context, local_only="local_only" in run.marks, attached=attachments_of(run.user, run.thread)
        )

    def find(self, query: str, where: Filter | None = None, mode: str = "rerank") -> Retrieval:
        where = replace(where, attached=self.where.attached) if where else self.where
        return self.retriever.find(query, RERANKED, mode, self.name, where, local_only=self._local_only)


def as_context(collection: str, where: Filter | None) -> Json:
    def plain(value: Any) -> Any:
        if isinstance(value, str | os.PathLike | datetime.date):
            return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        return [plain(each) for each in value]

    where = where or Filter()
    predicates_of(where)  # a wrong filter is the caller's error, not a failed run
    return {"collection": collection, "where": {k: plain(v) for k, v in vars(where).items() if v is not None}}


def worth_reading(found: Retrieval) -> list[StoredChunk]:
    """Copies count once. An older version follows the newer, since the question may be what has changed."""
    matching = matching_hits(found)
    distinct: dict[str, StoredChunk] = {}
    for each in found.ranked:
        if len(distinct) < FEWEST_PASSAGES or each in matching:
            distinct.setdefault(each.stored.chunk.digest, each.stored)
            for older in each.stored.older[:1] if isinstance(each.stored, Related) else ():
                distinct.setdefault(older.chunk.digest, older)
    return list(distinct.values())[:MOST_PASSAGES]


def matching_hits(found: Retrieval) -> list[Ranked]:
    floor = max((each.logit for each in found.ranked if each.logit is not None), default=0) - MARGIN
    return [each for each in found.ranked if each.logit is not None and each.logit >= floor]


def coverage_of(taken: Sequence[NumberedPassage], searches: Sequence[Retrieval]) -> str:
    """Tells a model how much it does not see. Only the best hits are reranked, so still more files may match."""
    files = {each.document for each in taken}
    matching = files | {each.stored.document.id for found in searches for each in matching_hits(found)}
    more = " or more" if any(len(found.ranked) == RERANKED for found in searches) else ""
    return f"You see only the best passages ({len(taken)}), from {len(files)} of {len(matching)}{more} matching files."


def number_passages(
    run: RunContext[Any], collection: Collection, offered: Iterable[StoredChunk], tokens: float | None = None
) -> list[NumberedPassage]:
    """Number as many as fit in `tokens`, and at least one. A passage that has a number keeps it."""
    numbered = {each.chunk: each for each in PASSAGES.of(run)}
    taken: list[NumberedPassage] = []
    used = 0
    for stored in offered:
        passage = numbered.get(stored.id) or NumberedPassage.of(len(numbered) + 1, stored, _part_of_table(run, stored))
        used += estimate(str(passage))
        if taken and tokens is not None and used > tokens:
            break
        if stored.id not in numbered:
            numbered[stored.id] = passage
            PASSAGES.add(run, passage)
        taken.append(passage)
        record_sources(run, collection, [stored])
    return taken


def catalog_of(run: RunContext[Any]) -> "TableCatalog | None":
    """None if nothing has been ingested. The collection is looked up each time, since its marks can change."""
    from wellread.assistant.tables.catalog import TableCatalog

    scope = SearchScope.of(run)
    collection, _ = scope.retriever.look_up(scope.name)
    if not collection:
        return None
    catalog: TableCatalog | None = run.scratch.get(_CATALOG)
    if not catalog or catalog.collection != collection:
        catalog = run.scratch[_CATALOG] = TableCatalog(scope.retriever, collection, scope.where)
    return catalog


def _part_of_table(run: RunContext[Any], stored: StoredChunk) -> str:
    catalog, chunk = catalog_of(run), stored.chunk
    if not (table := catalog.table_at(stored) if catalog else None):
        return ""
    rows = chunk.text.count("\n") + 1 - TABLE_HEADER_LINES if chunk.kind == "table" else 1  # a long row is a text
    return f"only {rows} of {table.row_count:,} rows of the table {table.name}" if rows < table.row_count else ""


def number_result(
    run: RunContext[Any],
    collection: Collection,
    read: Sequence[DocumentRow],
    *,
    query: str,
    text: str,
    is_part: bool = False,
    place: Json | None = None,
) -> NumberedPassage:
    """Number what was computed from the documents in `read`, so that it is cited as a passage is."""
    record_documents(run, collection, read)
    n, files = len(PASSAGES.of(run)) + 1, [each.path for each in read]
    fields: Json = {
        "path": next(iter(files), None),
        "text": text,
        "heading": [],
        "page": None,
        "sheet": None,
        "lines": None,
    }
    fields |= {"query": query, "files": files, **(place or {})}
    passage = NumberedPassage(n, -n, -1, "result", f"Result of: {query}", fields, stale_notices(read), is_part)
    PASSAGES.add(run, passage)
    return passage


def format_passages(passages: Sequence[NumberedPassage]) -> str:
    return "\n\n".join(map(str, passages))


def record_search(run: RunContext[Any], found: Retrieval) -> None:
    nearest = found.ranked[:NEAREST]
    SEARCHES.add(run, SearchOutcome([each.hit() for each in nearest], found.unfinished))
    if found.collection or not (run.notes(USED) or IS_STATEMENT.of(run)):  # memory needs no documents
        run.notify(*found.notices)
    if found.collection:
        record_sources(run, found.collection, (each.stored for each in nearest))


def record_sources(run: RunContext[Any], collection: Collection, read: Iterable[StoredChunk]) -> None:
    record_documents(run, collection, (each for one in read for each in (one.document, *related_documents(one))))


def record_documents(run: RunContext[Any], collection: Collection, read: Iterable[DocumentRow]) -> None:
    """Record whose text the run now holds, which decides where it may be sent. Any user of a server can upload."""
    for document in read:
        run.add_sources(f"document:{document.id}", f"collection:{collection.key}")
        if not collection.trusted or document.path.startswith(TEXT_PREFIX + UPLOADS):
            run.mark_untrusted(f"the document {document.path}")
        if collection.local_only:
            run.keep_local()


def search(run: RunContext[Any], query: str) -> str:
    """Search the documents with other words."""
    found = SearchScope.of(run).find(query)
    run.notify(*found.notices)
    if not found.collection or not found.ranked:
        return NOTHING_FOUND
    taken = number_passages(run, found.collection, worth_reading(found), RESULT_SHARE * run.prompt_budget())
    return f"{format_passages(taken)}\n\n{coverage_of(taken, [found])}"


def read_around(run: RunContext[Any], passage: int) -> str:
    """Read the text before and after a numbered passage."""
    scope, known = SearchScope.of(run), {each.n: each for each in PASSAGES.of(run)}
    if passage not in known:
        raise LookupError(f"there is no passage {passage}")
    if known[passage].document <= 0:  # a memory or a computed result
        return "There is no more of it."
    collection, _ = scope.retriever.look_up(scope.name)
    whole = scope.retriever.whole(collection, known[passage].document) if collection else []
    places = {stored.id: place for place, stored in enumerate(whole)}
    last_line = known[passage].text.rpartition("\n")[2]  # an excerpt has no chunk of its own
    holding = (places[each.id] for each in whole if known[passage].chunk < 0 and last_line in each.chunk.text)
    if not collection or (place := places.get(known[passage].chunk, next(holding, None))) is None:
        return "That file has changed since. Search again."
    steps = (0, *NEIGHBOURS) if known[passage].chunk < 0 else NEIGHBOURS
    near = [whole[place + step] for step in steps if 0 <= place + step < len(whole)]
    taken = number_passages(run, collection, near, RESULT_SHARE * run.prompt_budget())
    return format_passages(sorted(taken, key=lambda each: places[each.chunk])) or "That is the whole file."


def document_tool(function: Callable[..., str], name: str = "") -> AnyTool:
    """Such tools run one at a time, because each numbers its passages after those of the one before."""
    made = Tool(function, name=name, effects="none", untrusted=True, private=True, parallel=False)
    made.marks_by_source = lambda: True
    return made


def search_tool(
    retriever: Retriever, collection: str, where: Filter, k: int, name: str, description: str | None
) -> AnyTool:
    def search_documents(run: RunContext[Any], query: str) -> str:
        """Search the user's documents, and get the best passages with their places.

        Args:
            query: A question, or some words.
        """
        found = retriever.find(query, k, "rerank", collection, where, local_only="local_only" in run.marks)
        if found.collection:
            record_sources(run, found.collection, (each.stored for each in found.ranked))
        notices = found.notices + notices_on([each.stored for each in found.ranked])
        run.notify(*notices)
        hits = [f"{_place(hit)}\n{hit.text}" for hit in (each.hit() for each in found.ranked)]
        return "\n\n".join([*(hits or [NOTHING_FOUND]), *(f"Note: {notice}" for notice in notices)])

    vars(search_documents)["collection"] = collection  # so that the rules for that collection apply
    made = Tool(
        search_documents, name=name, description=description or "", effects="none", untrusted=True, private=True
    )
    made.marks_by_source = lambda: not getattr(retriever.look_up(collection)[0], "trusted", False)
    return made


def _place(passage: Passage) -> str:
    lines = f":{passage.lines[0]}-{passage.lines[1]}" if passage.lines else ""
    page = f", page {passage.page}" if passage.page else ""
    return " > ".join([f"{passage.path}{lines}{page}", *passage.heading])
