"""Answers with no language model: quote the best one or two sentences, or decline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wellread.assistant.excerpts import Excerpt, excerpts_of, lines_of
from wellread.results import Citation
from wellread.retrieval.search import Ranked, in_context, passage_fields
from wellread.store.chunks import StoredChunk

DECLINED = "The documents do not hold an answer to this question."
PASSAGES = 3  # whose sentences compete
PASSAGE_MARGIN = 5.0  # logits behind the best passage, beyond which one is not worth reading
SECOND_QUOTE_MARGIN = 4.0


@dataclass(frozen=True)
class Quote:
    source: StoredChunk
    excerpt: Excerpt
    logit: float


def choose_quotes(ranked: Sequence[Ranked], score: Callable[[list[str]], list[float]], threshold: float) -> list[Quote]:
    """The best quotation first. None at all means that the question is declined."""
    best_logit = max((each.logit for each in ranked if each.logit is not None), default=0)
    passages = [each for each in ranked if each.logit is not None and each.logit >= best_logit - PASSAGE_MARGIN]
    offered = [(each.stored, excerpt) for each in passages[:PASSAGES] for excerpt in excerpts_of(each.stored.chunk)]
    logits = score([in_context(source, excerpt.wording) for source, excerpt in offered]) if offered else []
    quotes = [Quote(source, excerpt, logit) for (source, excerpt), logit in zip(offered, logits, strict=True)]
    quotes.sort(key=lambda quote: -quote.logit)
    if not quotes or quotes[0].logit < threshold:
        return []
    return quotes[:2]


def compose(quotes: Sequence[Quote]) -> tuple[str, list[Citation]]:
    """The answer's text and citations. Markers stand outside the quotation marks, so no document can forge one."""
    citations = [
        Citation(
            **passage_fields(quote.source),
            n=n,
            quote=quote.source.chunk.text[quote.excerpt.start : quote.excerpt.end],
            quote_lines=lines_of(quote.source.chunk, quote.excerpt),
        )
        for n, quote in enumerate(quotes, 1)
    ]
    return "\n".join(f"“{quote.excerpt.wording}” [{n}]" for n, quote in enumerate(quotes, 1)), citations
