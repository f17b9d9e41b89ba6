"""Where, on the way from a file to the hits, an expected passage was lost."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from wellread.evaluation.cases import ExpectedSource
from wellread.evaluation.searching import is_from
from wellread.ingest import sync
from wellread.ingest.blocks import DocumentBlock
from wellread.ingest.ingester import Ingester
from wellread.paths import Subtrees
from wellread.results import Hit
from wellread.retrieval import analyzer, ranking
from wellread.retrieval.context import in_context
from wellread.retrieval.filters import Filter, predicates_of
from wellread.retrieval.retriever import Candidates, Ranked, Retriever, checked_query
from wellread.services import Services
from wellread.splitting import sentence_spans
from wellread.store import collections, documents
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow

DEEPEST = 10_000  # ranks that are looked at, for a passage that was no candidate
CLEAR_LEAD = 2.0  # logits
SEAMS_TRIED = 5
AHEAD_SHOWN = 3


@dataclass(frozen=True, kw_only=True)
class MissExplanation:
    """`verdict` is found, never read, filtered out, chunked badly, not a candidate or ranked down.

    `ranks` has the passage's rank at each stage, or None where it has none.
    """

    query: str
    expect: str
    verdict: str
    reason: str
    remedy: str = ""
    ranks: dict[str, int | None] = field(default_factory=dict)
    passage: Hit | None = None
    missing_words: list[str] = field(default_factory=list)  # of the query
    ahead: list[Hit] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def explain(
    services: Services,
    collection: Collection,
    query: str,
    source: ExpectedSource,
    k: int,
    where: Filter,
    *,
    local_only: bool = False,
) -> MissExplanation:
    query, tests = checked_query(query), predicates_of(where)
    told = MissExplanation(query=query, expect=source.path, verdict="never read", reason="")
    retriever = services.retriever
    with retriever.database.reading() as connection:
        document = documents.find(connection, collection, source.path)
    if not document or not document.digest:
        reason, remedy = _why_unread(services.ingester, collection, source.path, document)
        return replace(told, reason=reason, remedy=remedy)
    whole, look = retriever.whole(collection, document.id), f"`wellread show {source.path}` prints what was read."
    own = [each for each in whole if is_from(source, Ranked(each, 0).hit())]
    is_split = (
        bool(source.text)
        and not any(_holds(each, source.text or "") for each in own)
        and _is_in_file(retriever, document, source)
    )
    if not own and not is_split:
        what = "That text is not in what was read" if source.text else "No text was read"
        warnings = "".join(
            f" A warning from its reading: {each}." for each in (*document.warnings, *filter(None, [document.problem]))
        )
        place = f" from page {source.page}" if source.page else f" from sheet {source.sheet}" if source.sheet else ""
        return replace(
            told, reason=f"{what}{place}.{warnings}", remedy=f"{look} If the file has changed, ingest it again."
        )
    if tests and document.id not in {each.id for each in retriever.documents(collection, where)}:
        return replace(told, verdict="filtered out", reason="The file does not pass the filters.", remedy="Widen them.")
    found = retriever.gather(collection, query, max(k, ranking.CANDIDATES), "rerank", tests, local_only=local_only)
    stages, ranked = retriever.rank(found, "rerank")
    stages = {
        **retriever.first_stages(found, DEEPEST),
        **stages,
        "final": {each.stored.id: each.score for each in ranked},
    }
    places = {stage: {id_: rank for rank, id_ in enumerate(scores, 1)} for stage, scores in stages.items()}
    best = min(own or whole, key=lambda each: _standing(places, each.id))
    ranks = {stage: own_places.get(best.id) for stage, own_places in places.items()}
    told = replace(
        told,
        ranks=ranks,
        passage=next((each for each in ranked if each.stored.id == best.id), Ranked(best, 0)).hit(),
        missing_words=_missing_words(query, best),
        ahead=[each.hit() for each in ranked[: min((ranks["final"] or len(ranked) + 1) - 1, AHEAD_SHOWN)]],
        notices=found.notices,
    )
    if ranks["final"] and ranks["final"] <= k and own:
        part = " It holds only a part of that text, and the rest is in a neighbour." if is_split else ""
        return replace(told, verdict="found", reason=f"It is hit {ranks['final']}.{part}")
    if is_split or (not source.text and _loses_at_a_seam(retriever, found, query, own, ranked[:k])):
        remedy = f"{look} Chunks end at headings, pages and tables, so keep what belongs together under one heading."
        return replace(
            told,
            verdict="chunked badly",
            reason="What answers the query is cut apart, into several chunks.",
            remedy=remedy,
        )
    return _by_rank(told, k, next((each for each in ranked if each.stored.id == best.id and each.follows), None))


def _standing(places: dict[str, dict[int, int]], id_: int) -> tuple[int, int]:
    return places["final"].get(id_, DEEPEST), min(places[stage].get(id_, DEEPEST) for stage in ("bm25", "dense"))


def _by_rank(told: MissExplanation, k: int, set_back: Ranked | None) -> MissExplanation:
    ranks, lacks = (
        told.ranks,
        f" It lacks these words of the query: {', '.join(told.missing_words)}." * bool(told.missing_words),
    )
    if not ranks["hybrid"]:
        reason = f"Neither words nor meaning put it among their first {ranking.CANDIDATES}.{lacks}"
        remedy = "Ask in the document's words, narrow the search with filters, or reindex with a larger embedder."
        return replace(told, verdict="not a candidate", reason=reason, remedy=remedy)
    remedy = "Raise -k, or collect such questions and run `wellread eval tune`."
    if set_back:  # it goes to the end, whatever its rank was
        reason, remedy = (
            f"It is a copy or an older version of a passage in {set_back.follows}.",
            "To search it alone, pass --path.",
        )
    elif ranks["hybrid"] <= k:
        reason = f"The reranker moved it from rank {ranks['hybrid']} to {ranks['final']}."
    elif ranks["rerank"]:
        reason = f"Fusion put it at rank {ranks['hybrid']}, and the reranker at {ranks['rerank']}.{lacks}"
    else:
        reason = f"Fusion put it at rank {ranks['hybrid']}, too low for the reranker to read it.{lacks}"
    return replace(told, verdict="ranked down", reason=reason, remedy=remedy)


def _why_unread(ingester: Ingester, collection: Collection, path: str, document: DocumentRow | None) -> tuple[str, str]:
    with ingester.database.reading() as connection:
        removals = Subtrees(collections.removals_of(connection, collection)).covering(path)
        roots = Subtrees(each.path for each in collections.roots_of(connection, collection)).covering(path)
    if document:
        return f"Its reading failed: {document.problem}.", "Mend that, and ingest again."
    if removals:
        return "It was removed.", f"Run `wellread remove --undo {removals[-1]}`, and ingest again."
    if os.path.isdir(path):
        return "That is a folder, and no document.", "Name one file in it."
    if not os.path.isfile(path):
        return "No document of the collection has that path, and nor has any file.", "Check its name."
    if not roots:
        return "No folder that was ingested holds it.", f"Run `wellread ingest {path}`."
    if any(each.path == path for each in sync.dry_run(ingester, collection.name, roots[:1], True).changes):
        return "It is newer than the last ingest, or holds nothing that a reader knows.", "Run `wellread ingest`."
    return (
        "Ingest skips it, as hidden, ignored, secret or no document.",
        f"`wellread ingest {path}` reads it, or says why not. A file of secrets needs --allow-secrets.",
    )


def _holds(stored: StoredChunk, text: str) -> bool:
    return analyzer.surface(text) in analyzer.surface("\n".join([*stored.chunk.heading, stored.chunk.text]))


def _is_in_file(retriever: Retriever, document: DocumentRow, source: ExpectedSource) -> bool:
    with retriever.database.reading() as connection:
        blocks = [DocumentBlock.from_stored(each) for each in documents.blocks_of(connection, document.id)]
    there = (each.text for each in blocks if source.page in (None, each.page) and source.sheet in (None, each.sheet))
    return analyzer.surface(source.text or "") in analyzer.surface("\n".join(there))


def _missing_words(query: str, stored: StoredChunk) -> list[str]:
    has, wanted = set(analyzer.terms(in_context(stored, stored.chunk.text))), set(analyzer.parse_query(query).terms)
    words = (
        (word, wanted.intersection(analyzer.terms(word))) for word in dict.fromkeys(analyzer.surface(query).split())
    )
    return [word for word, terms in words if terms and not terms & has]


def _loses_at_a_seam(
    retriever: Retriever, found: Candidates, query: str, own: Sequence[StoredChunk], hits: Sequence[Ranked]
) -> bool:
    """Whether the sentences on both sides of a cut, read together, would beat each side and be a hit."""
    wanted = set(analyzer.parse_query(query).terms)

    def covered(text: str) -> int:
        return len(wanted.intersection(analyzer.terms(text)))

    seams = []
    for first, second in pairwise(own):
        before, after = first.chunk.text, second.chunk.text
        tail, head = (
            before[(sentence_spans(before)[-2:] or [(0, 0)])[0][0] :],
            after[: (sentence_spans(after)[:2] or [(0, 0)])[-1][1]],
        )
        sides = [in_context(first, before), in_context(second, after)]
        if covered(joined := in_context(first, f"{tail} {head}")) > max(map(covered, sides)):
            seams.append([joined, *sides])
    last = min((each.logit for each in hits if each.logit is not None), default=0)
    for texts in sorted(seams, key=lambda texts: -covered(texts[0]))[:SEAMS_TRIED]:
        together, *apart = retriever.rerank(found.collection, query, texts)
        if together > max(last, max(apart) + CLEAR_LEAD):
            return True
    return False
