"""One search of a user's memories: the documents' ranking, with neighbours, speakers and dates added."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from wellread.memory.remainders import current_with_ids
from wellread.memory.store import ASSISTANT, USER, MemoryStore, indexed_text, vector_of
from wellread.retrieval import analyzer, ranking
from wellread.retrieval.indexes import Index, Scores, Vector
from wellread.retrieval.periods import Period, period_in
from wellread.retrieval.presets import PRESETS
from wellread.splitting import sentence_spans
from wellread.store.memories import MemoryFilter, MemoryPiece, MemoryRow, MemoryRows
from wellread.store.proposals import Proposal
from wellread.store.spaces import Space
from wellread.telemetry import observed

log = logging.getLogger(__name__)
FEW = 1500  # if no more memories than this count, the index is asked for those alone
DEEPEST = 6400  # candidates, at most, when the filter rejects most of the best
HITS_WITH_NEIGHBOURS = 20  # best hits that share their scores with their neighbours
# What a message gets of the score of the one that stands this many turns before it.
NEIGHBOUR_SHARES = {1: 0.2, -1: 0.2, 2: 0.3, -2: 0.15}
SEQUEL_SHARE = 0.5  # in place of that, if it answers or continues the message before it
RERANK_WEIGHT = 0.05
REACH, FEWEST_RERANKED = 10, 6  # logits, and memories; on locomo that reads about 7, and does as well as 20
SPEAKER_WEIGHT = 0.45
FACT_SHARE = 1.3  # facts are favoured, since they are current and short
QUESTION_SHARE = 0.7  # a message that states nothing resembles a query more than its answer does
PERIOD_WEIGHT = 0.6
DAYS_TO_TELL = 5  # an event is often mentioned some days after it
LEAD_IN = 200  # characters of the message before, for the reranker
QUESTION_MARKS = "?？؟"
_WORD = re.compile(r"(\w+)(?:['’]s\b)?")


@dataclass(frozen=True)
class RecallHit:
    row: MemoryRow | Proposal
    start: int  # of its best piece
    stop: int
    score: float = 0
    cosine: float = 0
    logit: float | None = None
    is_in_period: bool = False


@dataclass
class _Candidates:
    """By the id of a row, or minus that of a proposal."""

    found: dict[int, RecallHit] = field(default_factory=dict)
    scores: Scores = field(default_factory=dict)


@observed("search_memory")
def search(
    store: MemoryStore,
    space: Space,
    text: str,
    k: int,
    mode: str,
    memory_filter: MemoryFilter,
    shared: Sequence[Proposal] = (),
) -> list[RecallHit]:
    """`shared` are rules and team facts, which are few, and are ranked without the index."""
    memory_filter = replace(memory_filter, with_partial_messages=True)
    with store.reading(space) as memories:
        eligible = memories.newest_ids(memory_filter, FEW + 1) if memory_filter.forms else []
    if not eligible and not shared:
        return []
    if eligible and (lag := store.index_sync.try_to_catch_up(space)):
        log.warning(lag)
    period = period_in(text, memory_filter.now if memory_filter.as_of is None else memory_filter.as_of)
    query = analyzer.parse_query(text if mode != "dense" else "")
    vector = store.embedder(space).embed_query(text) if mode != "bm25" else None
    with store.reading(space) as memories:
        finder = _Finder(memories, store.index_sync.index(space) if eligible else None, query, vector, memory_filter)
        within, wanted = eligible if len(eligible) <= FEW else None, max(k, ranking.CANDIDATES)
        finder.fetch(within, wanted)
        if vector is not None and (topic := _without_speakers(text, finder.messages())):
            finder.turn_to(
                analyzer.parse_query(topic if mode != "dense" else ""),
                store.embedder(space).embed_query(topic),
                within,
                wanted,
            )
        if period:
            finder.fetch_within(period, k)
        finder.add_shared(shared)
        candidates = finder.fused(PRESETS[space.preset].weights.dense_share)
        lead_ins = _with_neighbours(memories, candidates, memory_filter, vector)
    scores = _with_speaker_and_date(candidates, text, period)

    def logits_of(ids: list[int]) -> Scores:
        texts = [_for_reranker(candidates.found[id_], lead_ins.get(id_, "")) for id_ in ids]
        return dict(zip(ids, store.rerank(space, text, texts), strict=True))

    logits = Scores()
    if mode == "rerank" and scores:
        logits = logits_of(ranking.worth_reranking(scores, RERANK_WEIGHT, REACH, FEWEST_RERANKED))
        if max(logits.values()) < PRESETS[space.preset].answer_threshold:  # the leaders only share the query's words
            logits |= logits_of(list(islice(scores, len(logits), ranking.RERANKED)))
        scores = ranking.blend(scores, logits, RERANK_WEIGHT)
    return [
        replace(candidates.found[id_], score=score, logit=logits.get(id_)) for id_, score in islice(scores.items(), k)
    ]


class _Finder:
    """Fetches candidates from the index, and reads them from the record, which decides what may be seen."""

    def __init__(
        self,
        memories: MemoryRows,
        index: Index | None,
        query: analyzer.Query,
        vector: Vector | None,
        memory_filter: MemoryFilter,
    ) -> None:
        self._memories, self._index, self._query, self._filter = memories, index, query, memory_filter
        self._vector = self._whole_vector = vector  # the first ranks, and the second gives each hit's `cosine`
        self._lexical = Scores()
        self._pieces: dict[int, MemoryPiece] = {}
        self._owners: dict[int, MemoryRow | Proposal] = {}

    def fetch(self, within: list[int] | None, wanted: int) -> None:
        depth = wanted
        while self._index:
            lexical = self._index.matching(self._query.terms + self._query.repeats, depth, within)
            dense = self._index.nearest(self._vector, depth, within) if self._vector is not None else {}
            self._keep(self._memories.pieces("id", (lexical | dense).keys() - self._pieces.keys()))
            self._lexical |= {id_: score for id_, score in lexical.items() if id_ in self._pieces}
            if 2 * len(self._owners) >= wanted or max(len(lexical), len(dense)) < depth or depth >= DEEPEST:
                return
            depth *= 4

    def messages(self) -> list[MemoryRow]:
        return [each for each in self._owners.values() if isinstance(each, MemoryRow) and each.form == "message"]

    def turn_to(self, query: analyzer.Query, vector: Vector, within: list[int] | None, wanted: int) -> None:
        """Rank by these from now on, and add what they find."""
        self._query, self._vector, self._lexical = query, vector, Scores()
        self.fetch(within, wanted)

    def fetch_within(self, period: Period, wanted: int) -> None:
        if ids := self._memories.newest_ids(replace(self._filter, said_within=period.intervals), FEW):
            self.fetch(ids, max(wanted, ranking.RERANKED))
            self._keep(self._memories.pieces("memory_id", ids[:wanted]))

    def add_shared(self, shared: Sequence[Proposal]) -> None:
        best, terms = max(self._lexical.values(), default=1.0), set(self._query.terms)
        for each in shared:
            common = len(terms & set(analyzer.terms(each.text))) / max(len(terms), 1)
            if common or self._vector is not None:
                has_vector = each.embedder == self._memories.space.embedder
                self._pieces[-each.id] = MemoryPiece(
                    0, len(each.text), each.vector if has_vector else b"", -each.id, -each.id
                )
                self._owners[-each.id] = each
                self._lexical |= {-each.id: best * common} if common else {}

    def fused(self, dense_share: float) -> _Candidates:
        lexical, cosines = ranking.best_first(self._lexical), Scores()
        if self._vector is not None:
            vectors = {id_: vector_of(each.vector) for id_, each in self._pieces.items() if each.vector}
            cosines = ranking.cosines(self._vector, vectors)
        scores = ranking.fuse(lexical, cosines, dense_share if cosines else 0)
        candidates = _Candidates()
        for id_ in dict.fromkeys([*scores, *self._pieces]):
            piece = self._pieces[id_]
            if piece.memory_id not in candidates.found:
                found = _hit(self._owners[piece.memory_id], piece, self._whole_vector)
                candidates.found[piece.memory_id], candidates.scores[piece.memory_id] = found, scores.get(id_, 0)
        return candidates

    def _keep(self, pieces: Sequence[MemoryPiece]) -> None:
        new = {each.memory_id for each in pieces} - self._owners.keys()
        self._owners |= current_with_ids(self._memories, new, self._filter)
        for each in pieces:
            if (owner := self._owners.get(each.memory_id)) and owner.text[each.start : each.stop].strip():
                self._pieces[each.id] = each


def _hit(row: MemoryRow | Proposal, piece: MemoryPiece, vector: Vector | None) -> RecallHit:
    cosine = float(vector_of(piece.vector) @ vector) if vector is not None and piece.vector else 0
    return RecallHit(row, piece.start, piece.stop, cosine=cosine)


def _named_in(text: str, rows: Iterable[MemoryRow | Proposal]) -> set[str]:
    """The subjects whose first names stand in the text."""
    words = analyzer.surface(text)
    subjects = {each.subject for each in rows if isinstance(each, MemoryRow)} - {USER, ASSISTANT}
    return {name for name in subjects if any(f" {part} " in words for part in analyzer.surface(name).split()[:1])}


def _without_speakers(text: str, messages: Sequence[MemoryRow]) -> str | None:
    """None if the text names no speaker, or nothing else.

    A name outweighs the topic, so the best matches would be the messages that greet that person.
    """
    names = {part for name in _named_in(text, messages) for part in analyzer.surface(name).split()}
    if not names:
        return None
    rest = _WORD.sub(lambda word: "" if names.issuperset(analyzer.surface(word[1]).split()) else word[0], text)
    has_topic = any(word not in analyzer.STOP_WORDS for word in analyzer.surface(rest).split())
    return " ".join(rest.split()) if has_topic and rest != text else None


def _with_neighbours(
    memories: MemoryRows, candidates: _Candidates, memory_filter: MemoryFilter, vector: Vector | None
) -> dict[int, str]:
    """Share each of the best hits' scores with the turns around it. Gives each message's lead-in, where known.

    This happens at search time, so that no index entry holds words of a neighbour that may be forgotten.
    """
    own = dict(candidates.scores)
    links = memories.neighbours(islice((id_ for id_ in own if id_ > 0), HITS_WITH_NEIGHBOURS), max(NEIGHBOUR_SHARES))
    near = current_with_ids(memories, {other for _, _, other in links} - candidates.found.keys(), memory_filter)
    for piece in memories.pieces("memory_id", near):
        candidates.found.setdefault(piece.memory_id, _hit(near[piece.memory_id], piece, vector))
    gained, lead_ins = Scores(), {}
    for id_, step, other in links:
        if other in candidates.found:
            before, after = (candidates.found[each].row for each in ((id_, other) if step > 0 else (other, id_)))
            if abs(step) == 1 and isinstance(before, MemoryRow) and isinstance(after, MemoryRow):
                lead_ins[after.id] = _lead_in(before, after)
            share = SEQUEL_SHARE if step == 1 and lead_ins.get(other) else NEIGHBOUR_SHARES[step]
            gained[other] = max(gained.get(other, 0), share * own[id_])
    for id_, score in gained.items():
        candidates.scores[id_] = own.get(id_, 0) + score
    return lead_ins


def _lead_in(before: MemoryRow, after: MemoryRow) -> str:
    """The words that `after` answers or continues. Empty if it only reacts to what someone else has told."""
    if end := max(map(before.text.rfind, QUESTION_MARKS)) + 1:
        words = before.text[max(0, end - LEAD_IN) : end]
        return indexed_text(before, words[sentence_spans(words)[-1][0] :])
    is_request = before.role == "user" and not before.citable
    return indexed_text(before, before.text[-LEAD_IN:]) if is_request or before.subject == after.subject else ""


def _with_speaker_and_date(candidates: _Candidates, text: str, period: Period | None) -> Scores:
    named, scores = _named_in(text, (each.row for each in candidates.found.values())), Scores()
    for id_, score in candidates.scores.items():
        if isinstance(row := candidates.found[id_].row, MemoryRow):
            if row.form == "fact":
                score *= FACT_SHARE
            elif row.role == "user" and not row.citable:
                score *= QUESTION_SHARE
            nearness = max(_nearness(moment, period) for moment in (row.said, row.since)) if period else 0
            score += SPEAKER_WEIGHT * (row.subject in named) + PERIOD_WEIGHT * nearness
            if nearness == 1:
                candidates.found[id_] = replace(candidates.found[id_], is_in_period=True)
        scores[id_] = score
    return ranking.best_first(scores)


def _nearness(moment: float, period: Period) -> float:
    if any(start <= moment < end for start, end in period.intervals):
        return 1
    return 0.3 * any(0 <= moment - end < DAYS_TO_TELL * 86_400 for _, end in period.intervals)


def _for_reranker(found: RecallHit, lead_in: str) -> str:
    row = found.row
    if isinstance(row, Proposal):
        return row.text
    own = indexed_text(row, row.text[found.start : found.stop])
    return f"{lead_in}\n{own}" if lead_in and not found.start else own
