"""Answers with no language model: quote the best one or two sentences of the documents or of memory, or decline."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from wellread import splitting
from wellread.agent.hooks import RunContext
from wellread.assistant.notes import (
    CITED,
    IS_STATEMENT,
    PIECES,
    QUOTED,
    QuotedMemory,
    add_piece,
    lines_of,
    notices_on,
    place_of_memory,
)
from wellread.assistant.searching import NEAREST, SearchScope, record_search, record_sources
from wellread.ingest.blocks import TABLE_HEADER_LINES, labelled_cells
from wellread.llm.messages import Json
from wellread.results import Answer, Citation
from wellread.retrieval.analyzer import surface
from wellread.retrieval.context import in_context
from wellread.retrieval.presets import Preset, preset_of
from wellread.retrieval.retriever import Ranked, Retrieval, Retriever, passage_fields
from wellread.splitting import Span, sentence_spans, trimmed
from wellread.store.chunks import Chunk, StoredChunk

DECLINED = "The documents do not hold an answer to this question."
COMPETING_PASSAGES = 3  # whose sentences compete
PASSAGE_MARGIN = 5.0  # logits behind the best passage, beyond which one is not worth reading
PASSAGE_SHARE = 0.3  # of a sentence's score comes from its passage, which knows what "it" refers to
SECOND_QUOTE_MARGIN = 4.0  # logits; half of it for a quotation from another passage
NEUTRAL_COSINE = 0.4
LONGEST_JOINED_QUOTE = 390  # characters; beyond that the better sentence is easier to find if it stands first
_REFERS_BACK = re.compile(r"(?:It|Its|They|Their|He|His|She|Her|This|That|These|Those)\b")
BOTH_WITHIN = 2.0  # logits; beyond that only the better of memory and the documents is quoted
KEPT = "Noted. The documents say nothing about that."
_FENCE = re.compile(r"(?ms)^ *(```|~~~).*?(?:^ *\1[`~]* *$|\Z)")
_LIST_MARK = re.compile(r"(?:[-*+•◦▪>] +)+")
_ITEM = re.compile(r"(?:[-*+•◦▪]|\d{1,3}[.)]) ")
_WHOLE_ITEM = rf"{_ITEM.pattern}.*+(?:\n++[ \t]++\S.*+)*+"  # with its indented lines
_LIST = re.compile(rf"(?m)^{_WHOLE_ITEM}(?:\n\n?{_WHOLE_ITEM})+")
LONGEST_LIST = 500  # characters; a longer list is quoted only by its items


@dataclass(frozen=True)
class Excerpt:
    """A part of a passage that can be quoted on its own."""

    start: int
    end: int
    wording: str  # as an answer shows it

    def holds(self, other: "Excerpt") -> bool:
        return self.start <= other.start and other.end <= self.end


@dataclass(frozen=True)
class Quote:
    source: StoredChunk
    excerpt: Excerpt
    score: float
    confidence: float  # the better of its own logit and its passage's, with the embedder's opinion


def quote_answer(run: RunContext[Json], found: Retrieval, remembered: Sequence[QuotedMemory], why: str = "") -> str:
    """Add quotations to the answer, and give the text that this adds. `why` tells why no model's answer is given."""
    quotes = quotes_for(SearchScope.of(run).retriever, found)
    if remembered and quotes:
        lead = remembered[0].confidence - quotes[0].confidence
        if lead >= BOTH_WITHIN:
            quotes = []
        elif lead <= -BOTH_WITHIN:
            remembered = []
    record_search(run, found)
    if found.collection:
        record_sources(run, found.collection, (quote.source for quote in quotes))
    run.notify(*notices_on([quote.source for quote in quotes]))
    first = len({each.passage for each in CITED.of(run)}) + 1
    lines = [_quote_memory(run, each, n) for n, each in enumerate(remembered, first)]
    text, citations = compose(quotes, first=first + len(lines))
    for citation in citations:
        QUOTED.add(run, citation)
    if text := "\n".join([*lines, text]).strip():
        return add_piece(run, f"\n\n{why}, so here is a quotation:\n{text}" if why else f"\n\n{text}", "quoted")
    if why:
        text = f"{why}." if PIECES.of(run) else f"{why}, and no passage was found to quote."
    else:
        text = KEPT if IS_STATEMENT.of(run) else DECLINED
    return add_piece(run, f"\n\n{text}", "no quotation")


def _quote_memory(run: RunContext[Json], chosen: QuotedMemory, n: int) -> str:
    QUOTED.add(run, Citation(**place_of_memory(chosen.memory, chosen.text), n=n, quote=chosen.quote, quote_lines=None))
    return f"{chosen.label.replace('The user', 'You', 1)}: “{' '.join(chosen.quote.split())}” [{n}]"


def quote_without_a_run(scope: SearchScope, question: str, cause: Exception) -> Answer:
    """A quotation needs no log, so a full disk does not stop it."""
    found = scope.find(question)
    quotes = quotes_for(scope.retriever, found)
    text, citations = compose(quotes)
    notices = notices_on([quote.source for quote in quotes])
    return Answer(
        question=question,
        answer=text or DECLINED,
        answered=bool(quotes),
        citations=citations,
        nearest=[] if quotes else [each.hit() for each in found.ranked[:NEAREST]],
        unfinished=found.unfinished,
        notices=[*found.notices, *notices, f"The question was answered outside its thread, and not saved. {cause}"],
    )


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
    worth_reading = [(each, logit) for each, logit in passages.values() if logit >= floor][:COMPETING_PASSAGES]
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


def excerpts_of(chunk: Chunk) -> list[Excerpt]:
    """Sentences and short lists of prose, rows of a table, or a piece of code whole."""
    text = chunk.text
    if chunk.kind == "code":
        return [Excerpt(0, len(text), text)]
    if chunk.kind == "table":
        header = text.partition("\n")[0]
        rows = [trimmed(text, *span) for span in splitting.lines(text)[TABLE_HEADER_LINES:]]
        return [Excerpt(start, end, labelled_cells(header, text[start:end])) for start, end in rows]
    lists = [found.span() for found in _LIST.finditer(text) if len(found[0]) <= LONGEST_LIST]
    return [excerpt for span in [*_with_what_they_introduce(text), *lists] if (excerpt := _excerpt(text, *span))]


def joined(chunk: Chunk, first: Excerpt, last: Excerpt) -> Excerpt:
    return _excerpt(chunk.text, first.start, max(first.end, last.end)) or first


def _spans(text: str) -> Iterator[Span]:
    done = 0
    for fence in [*_FENCE.finditer(text), None]:
        prose_end = fence.start() if fence else len(text)
        yield from ((done + start, done + end) for start, end in sentence_spans(text[done:prose_end]))
        if fence:
            yield trimmed(text, *fence.span())
            done = fence.end()


def _with_what_they_introduce(text: str) -> Iterator[Span]:
    """A sentence that ends in a colon says nothing without what follows it."""
    spans = list(_spans(text))
    for index, (start, end) in enumerate(spans):
        if text[end - 1] in ":：":
            for taken, (next_start, next_end) in enumerate(spans[index + 1 :]):
                continues = _ITEM.match(text, next_start) or "\n" not in text[end:next_start]
                if taken and not (continues and next_end - start <= LONGEST_LIST):
                    break
                end = next_end
        yield start, end


def _excerpt(text: str, start: int, end: int) -> Excerpt | None:
    lines = text[start:end].split("\n")
    if _FENCE.search(text[start:end]) or any(_ITEM.match(line.lstrip()) for line in lines[1:]):
        return Excerpt(start, end, text[start:end].replace("\n\n- ", "\n- "))
    if mark := _LIST_MARK.match(text, start, end):
        start = mark.end()
    return Excerpt(start, end, " ".join(text[start:end].split())) if any(map(str.isalnum, text[start:end])) else None
