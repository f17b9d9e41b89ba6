"""Answers with no language model: quote the best one or two sentences, or decline."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from wellread.assistant.excerpts import Excerpt, excerpts_of, joined, lines_of
from wellread.results import Citation
from wellread.retrieval.analyzer import surface
from wellread.retrieval.context import in_context
from wellread.retrieval.presets import Preset, preset_of
from wellread.retrieval.retriever import Ranked, Retrieval, Retriever, passage_fields
from wellread.store.chunks import StoredChunk

DECLINED = "The documents do not hold an answer to this question."
PASSAGES = 3  # whose sentences compete
PASSAGE_MARGIN = 5.0  # logits behind the best passage, beyond which one is not worth reading
PASSAGE_SHARE = 0.3  # of a sentence's score comes from its passage, which knows what "it" refers to
SECOND_QUOTE_MARGIN = 4.0  # logits; half of it for a quotation from another passage
NEUTRAL_COSINE = 0.4
LONGEST_JOINED_QUOTE = 390  # characters; beyond that the better sentence is easier to find if it stands first
_REFERS_BACK = re.compile(r"(?:It|Its|They|Their|He|His|She|Her|This|That|These|Those)\b")


@dataclass(frozen=True)
class Quote:
    source: StoredChunk
    excerpt: Excerpt
    score: float
    confidence: float  # the better of its own logit and its passage's, with the embedder's opinion


def quotes_for(retriever: Retriever, found: Retrieval) -> list[Quote]:
    if not found.collection:
        return []
    score = partial(retriever.rerank, found.collection, found.query)
    return choose_quotes(found.ranked, score, preset_of(found.collection))


def choose_quotes(ranked: Sequence[Ranked], score: Callable[[list[str]], list[float]], preset: Preset) -> list[Quote]:
    """The best quotation first. None at all means that the question is declined."""
    quotes, threshold = _scored(ranked, score, preset), preset.answer_threshold
    if not quotes or quotes[0].confidence < threshold:
        return []
    best = quotes[0]
    said = surface(best.excerpt.wording)
    wordings = ((quote, surface(quote.excerpt.wording)) for quote in quotes)
    second = next((quote for quote, wording in wordings if wording not in said and said not in wording), None)
    if second:
        margin = SECOND_QUOTE_MARGIN if second.source.id == best.source.id else SECOND_QUOTE_MARGIN / 2
        if second.score >= max(best.score - margin, threshold) and second.confidence >= threshold:
            together = _list_around(best, second, quotes) or _together(best, second)
            return [together] if together else [best, second]
    if _REFERS_BACK.match(best.excerpt.wording):
        earlier = (quote for quote in quotes if quote.excerpt.start < best.excerpt.start)
        return [next(filter(None, (_together(best, quote) for quote in earlier)), best)]
    return [best]


def _scored(ranked: Sequence[Ranked], score: Callable[[list[str]], list[float]], preset: Preset) -> list[Quote]:
    passages: dict[str, tuple[Ranked, float]] = {}
    for each in ranked:
        if each.logit is not None:
            passages.setdefault(each.stored.chunk.digest, (each, each.logit))  # copies count once
    floor = max((logit for _, logit in passages.values()), default=0) - PASSAGE_MARGIN
    worth_reading = [(each, logit) for each, logit in passages.values() if logit >= floor][:PASSAGES]
    offered = [(each, excerpt, logit) for each, logit in worth_reading for excerpt in excerpts_of(each.stored.chunk)]
    logits = score([in_context(each.stored, excerpt.wording) for each, excerpt, _ in offered]) if offered else []
    quotes = []
    for (each, excerpt, passage), own in zip(offered, logits, strict=True):
        blended = (1 - PASSAGE_SHARE) * own + PASSAGE_SHARE * passage
        support = preset.cosine_weight * (each.cosine - NEUTRAL_COSINE)
        quotes.append(Quote(each.stored, excerpt, blended, max(own, passage) + support))
    return sorted(quotes, key=lambda quote: -quote.score)


def _list_around(best: Quote, other: Quote, quotes: Sequence[Quote]) -> Quote | None:
    """Two items of one list would pass for all of it, so the list is quoted whole."""
    same_passage = (quote for quote in quotes if quote.source.id == best.source.id == other.source.id)
    return next(
        (each for each in same_passage if each.excerpt.holds(best.excerpt) and each.excerpt.holds(other.excerpt)), None
    )


def _together(best: Quote, other: Quote) -> Quote | None:
    """Neighbouring sentences read better as one quotation, in their own order."""
    chunk = best.source.chunk
    first, last = sorted([best.excerpt, other.excerpt], key=lambda excerpt: excerpt.start)
    if other.source.id != best.source.id or chunk.kind != "text" or chunk.text[first.end : last.start].strip():
        return None
    excerpt = joined(chunk, first, last)
    return replace(best, excerpt=excerpt) if len(excerpt.wording) <= LONGEST_JOINED_QUOTE else None


def compose(quotes: Sequence[Quote], first: int = 1) -> tuple[str, list[Citation]]:
    """The answer's text and citations. Markers stand outside the quotation marks, apart from a text's own [3]."""
    citations = [
        Citation(
            **passage_fields(quote.source),
            n=n,
            quote=quote.source.chunk.text[quote.excerpt.start : quote.excerpt.end],
            quote_lines=lines_of(
                quote.source.chunk.text, quote.source.chunk.lines, quote.excerpt.start, quote.excerpt.end
            ),
        )
        for n, quote in enumerate(quotes, first)
    ]
    return "\n".join(f"“{quote.excerpt.wording}” [{n}]" for n, quote in enumerate(quotes, first)), citations
