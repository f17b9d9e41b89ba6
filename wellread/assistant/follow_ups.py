"""Follow-up questions with no model: each passage is scored against the last turn, and against the last two."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wellread.assistant.searching import Question, SearchScope
from wellread.retrieval.analyzer import surface
from wellread.retrieval.context import in_context
from wellread.retrieval.retriever import Ranked, Retrieval

FROM_EACH_SEARCH = 4  # passages
EARLIER_SHARE = 0.4  # of a score comes from the last two turns together
SEARCH_WEIGHT = 5.0  # logits for each unit of a search's own score, which also knows the words and the vectors
SAME_DOCUMENT = 1.5  # logits for the document that was quoted last, which "it" means if no turn says otherwise
ANSWERS_BACK = 3  # in which that quotation is looked for
_QUOTATION = re.compile(r"(?s)“(.+?)” (?:\[\d+\] ?)+(.*?)(?:\n|$)")


@dataclass(frozen=True, kw_only=True)
class ThreadRetrieval(Retrieval):
    """A search for a turn that has one before it. `query` and the passages' logits are the last turn's own."""

    earlier: str
    with_earlier: str
    logits_with_earlier: dict[int, float]  # by chunk
    last_quoted: int | None  # a document

    def blend(self, passage: Ranked, alone: float, with_earlier: float) -> float:
        """Of two logits for the passage, or for a part of it."""
        is_same = passage.stored.document.id == self.last_quoted
        return _blend(alone, with_earlier) + SEARCH_WEIGHT * passage.score + SAME_DOCUMENT * is_same

    def logit_of(self, passage: Ranked) -> float:
        return self.blend(passage, passage.logit or 0, self.logits_with_earlier[passage.stored.id])


def find_in_thread(scope: SearchScope, question: Question) -> Retrieval:
    """No rule says whether the turn is a follow-up: on a new subject, the last turn's own score wins."""
    alone = scope.find(question.text)
    if not question.earlier or alone.missing or not alone.ranked:
        return alone
    together, quoted = scope.find(question.with_earlier), _last_quoted(scope, question.history)
    if together.missing or not together.ranked:  # the earlier turn was about something that is not here
        return alone
    best = [*alone.ranked[:FROM_EACH_SEARCH], *together.ranked[:FROM_EACH_SEARCH]]
    offered = [*(each for each in best if each.logit is not None), *quoted]  # an older version has no logit
    if alone.narrowed:  # "And in 2025?" leaves the files of 2024 behind
        allowed = {each.stored.document.id for each in alone.ranked}
        offered = [each for each in offered if each.stored.document.id in allowed]
    passages = list({each.stored.id: each for each in reversed(offered)}.values())[::-1]

    def logits_for(search: Retrieval) -> dict[int, float]:
        assert alone.collection
        known = {each.stored.id: each.logit for each in search.ranked if each.logit is not None}
        texts = {
            each.stored.id: in_context(each.stored, each.stored.chunk.text)
            for each in passages
            if each.stored.id not in known
        }
        new = scope.retriever.rerank(alone.collection, search.query, list(texts.values()))
        return known | dict(zip(texts, new, strict=True))

    own, ranked = logits_for(alone), []
    for each in passages:
        first, second = _hit_in(alone, each), _hit_in(together, each)
        ranked.append(Ranked(each.stored, _blend(first.score, second.score), own[each.stored.id], first.cosine))
    found = ThreadRetrieval(
        **vars(replace(alone, ranked=ranked)),
        earlier=question.earlier[0],
        with_earlier=together.query,
        logits_with_earlier=logits_for(together),
        last_quoted=quoted[0].stored.document.id if quoted else None,
    )
    return replace(found, ranked=sorted(ranked, key=lambda each: -found.logit_of(each)))


def _blend(alone: float, with_earlier: float) -> float:
    return (1 - EARLIER_SHARE) * alone + EARLIER_SHARE * with_earlier


def _hit_in(search: Retrieval, passage: Ranked) -> Ranked:
    """A passage that the search did not find counts as its last hit."""
    return next((each for each in search.ranked if each.stored.id == passage.stored.id), search.ranked[-1])


def _last_quoted(scope: SearchScope, history: Sequence[tuple[str, str]]) -> list[Ranked]:
    """It is found again by its words, since a client of the chat endpoint sends only the text of earlier answers."""
    answers = [text for role, text in reversed(history) if role == "assistant"][:ANSWERS_BACK]
    if not (quotation := next(filter(None, map(_QUOTATION.match, answers)), None)):
        return []
    words = surface(quotation[1]).split()[:30]
    found = scope.find(f"{' '.join(words)} {quotation[2][:200]}", mode="bm25").ranked if words else []
    return [each for each in found if {*words} <= {*surface(each.stored.chunk.text).split()}][:1]
