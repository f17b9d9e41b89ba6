"""Answers with no language model: quote the best part of the documents or of memory, or decline."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import regex

from wellread.agent.hooks import RunContext
from wellread.assistant.excerpts import CHUNKS_AROUND, Excerpt, PassageWindow, is_question
from wellread.assistant.follow_ups import SEARCH_WEIGHT, ThreadRetrieval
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
from wellread.assistant.searching import NEAREST, SearchScope, content_words, record_search, record_sources
from wellread.decoding import clean
from wellread.llm.messages import Json
from wellread.paths import TEXT_PREFIX
from wellread.results import Answer, Citation
from wellread.retrieval.analyzer import surface, terms
from wellread.retrieval.context import in_context, source_of, trail
from wellread.retrieval.languages import language_of
from wellread.retrieval.presets import preset_of
from wellread.retrieval.retriever import Ranked, Retrieval, Retriever, passage_fields
from wellread.store import chunks
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection

DECLINED = "The documents do not hold an answer to this question."
KEPT = "Noted. The documents say nothing about that."
COMPETING_PASSAGES = 3  # whose sentences compete
PASSAGE_SHARE = 0.3  # of a sentence's score comes from its passage, which knows what "it" refers to
NEUTRAL_COSINE = 0.4
LONGEST_SCORED = 1000  # characters of a long list
LONGEST_JOINED_QUOTE = 390  # characters; beyond that the better sentence is easier to find if it stands first
LONGEST_SUBJECT = 3  # words; a passage that shares more with the question is not merely on its subject
LONGEST_LABEL = 60  # characters of each part

# Margins, in the reranker's logits
PASSAGE_MARGIN = 5.0  # behind the best passage, beyond which one is not worth reading
SECOND_QUOTE_MARGIN = 4.0  # for a sentence that has more of the question's words; half of it from another passage
TIE = 1.0  # two answers this close fit alike
STEP_MARGIN = 3.0  # by which a numbered item must beat its list to be quoted alone
BOTH_WITHIN = 2.0  # beyond that only the better of memory and the documents is quoted
SUBJECT_MARGIN = 0.35  # by which a question may score below its bare subject, for each further word; twice in a thread
FOLLOW_UP_LENIENCE = 2.0  # below the sure threshold, for two turns read as one
IN_A_THREAD = 1.0  # above the threshold, for a turn read alone: it may be a follow-up that fits by chance
FOLLOW_UP_MARGIN = 1.5  # by which a follow-up may lower the score of the question before it
_WORD = regex.compile(r"(?V1)[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}\p{Hiragana}\p{Katakana}]+")


@dataclass(frozen=True)
class Quote:
    passage: Ranked
    window: PassageWindow
    excerpt: Excerpt
    logit: float  # for the last turn alone
    with_earlier: float  # for the last two turns, or the only one
    score: float  # with its passage's logit, and with the turn before
    label: str = ""  # where it is from, if the answer should say so

    @property
    def source(self) -> StoredChunk:
        return self.passage.stored

    @property
    def text(self) -> str:
        return _as_scored(self.source, self.excerpt)


def _as_scored(source: StoredChunk, excerpt: Excerpt) -> str:
    return in_context(source, excerpt.wording[:LONGEST_SCORED])


def quote_answer(run: RunContext[Json], found: Retrieval, remembered: Sequence[QuotedMemory], why: str = "") -> str:
    """Add quotations to the answer, and give the text that this adds. `why` tells why no model's answer is given."""
    quotes, confidence = quotes_for(SearchScope.of(run).retriever, found)
    if remembered and quotes:
        lead = remembered[0].confidence - confidence
        if lead >= BOTH_WITHIN:
            quotes = []
        elif lead <= -BOTH_WITHIN:
            remembered = []
    record_search(run, replace(found, notices=[each for each in found.notices if each != refusal_of(found)]))
    if found.collection:
        record_sources(run, found.collection, (quote.source for quote in quotes))
        run.add_sources(f"collection:{found.collection.key}")  # a refusal, too, tells something of it
        if found.missing and found.collection.local_only:
            run.keep_local()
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
        text = KEPT if IS_STATEMENT.of(run) else refusal_of(found)
    return add_piece(run, f"\n\n{text}", "no quotation")


def _quote_memory(run: RunContext[Json], chosen: QuotedMemory, n: int) -> str:
    QUOTED.add(run, Citation(**place_of_memory(chosen.memory, chosen.text), n=n, quote=chosen.quote, quote_lines=None))
    return f"{chosen.label.replace('The user', 'You', 1)}: “{' '.join(chosen.quote.split())}” [{n}]"


def quote_without_a_run(scope: SearchScope, question: str, cause: Exception) -> Answer:
    """A quotation needs no log, so a full disk does not stop it."""
    found = scope.find(question)
    quotes, _ = quotes_for(scope.retriever, found)
    text, citations = compose(quotes)
    notices = notices_on([quote.source for quote in quotes])
    return Answer(
        question=question,
        answer=text or refusal_of(found),
        answered=bool(quotes),
        citations=citations,
        nearest=[] if quotes else [each.hit() for each in found.ranked[:NEAREST]],
        unfinished=found.unfinished,
        notices=[*found.notices, *notices, f"The question was answered outside its thread, and not saved. {cause}"],
    )


def refusal_of(found: Retrieval) -> str:
    return f"No document mentions {' or '.join(found.missing)}." if found.missing else DECLINED


def quotes_for(retriever: Retriever, found: Retrieval) -> tuple[list[Quote], float]:
    """The best quotation first, and the confidence in it. None at all means that the question is declined."""
    if not found.collection or found.missing:
        return [], 0
    return QuoteSelector(retriever, found.collection, found).select()


class QuoteSelector:
    """Scores the excerpts of the best passages, decides whether the best one answers, and makes it whole."""

    def __init__(self, retriever: Retriever, collection: Collection, found: Retrieval) -> None:
        self._retriever, self._collection, self._found = retriever, collection, found
        self._thread = found if isinstance(found, ThreadRetrieval) else None
        self._preset = preset_of(collection)

    def select(self) -> tuple[list[Quote], float]:
        if not self._quotes:
            return [], 0
        best = self._quotes[0]
        confidence = self._confidence(best)
        if other := self._as_asked_before(best):
            best, confidence = other, max(confidence, 0)
        elif not self._answers(best, confidence):
            if not self._follows_up(best):
                return self._all_that_is_named(best), confidence
            confidence = max(confidence, 0)
        best = self._whole(best)
        if other or not (second := self._second(best)):
            chosen = [self._with_what_it_leans_on(best)]
        elif together := self._list_around(best, second) or _joined(best, second):
            chosen = [together]
        else:
            chosen = [best, second]
        return [self._labelled(each) for each in chosen], confidence

    def _logits(self, query: str, texts: Iterable[str]) -> list[float]:
        return self._retriever.rerank(self._collection, query, list(texts))

    def _logit_of(self, passage: Ranked) -> float:
        return (self._thread.logit_of(passage) if self._thread else passage.logit or 0) - self._handicap(passage)

    def _handicap(self, passage: Ranked) -> float:
        return self._preset.other_language_margin * (passage.stored.id in self._in_other_languages)

    @cached_property
    def _in_other_languages(self) -> set[int]:
        """The passages that are not in the question's language, if some are. Across languages, any sum fits any."""
        if not self._preset.other_language_margin:
            return set()
        asked = language_of(self._found.query, "")
        read = (each.stored for each in self._found.ranked if each.logit is not None)
        languages = {each.id: language_of(each.chunk.text, asked) for each in read}
        return {id_ for id_, own in languages.items() if own != asked} if asked in languages.values() else set()

    @cached_property
    def _quotes(self) -> list[Quote]:
        """All that could be quoted, the best first."""
        distinct: dict[str, Ranked] = {}
        for each in sorted(self._found.ranked, key=self._handicap):
            if each.logit is not None:
                distinct.setdefault(each.stored.chunk.digest, each)  # copies count once
        floor = max(map(self._logit_of, distinct.values()), default=0) - PASSAGE_MARGIN
        passages = [each for each in distinct.values() if self._logit_of(each) >= floor][:COMPETING_PASSAGES]
        ids = {each.stored.id + step for each in passages for step in range(-CHUNKS_AROUND, CHUNKS_AROUND + 1)}
        with self._retriever.database.reading() as connection:
            around = list(chunks.with_ids(connection, ids).values())
        windows = [(each, PassageWindow(each.stored, around)) for each in passages]
        offered = [(each, window, excerpt) for each, window in windows for excerpt in window.excerpts()]
        texts = [_as_scored(each.stored, excerpt) for each, _, excerpt in offered]
        alone = self._logits(self._found.query, texts)
        together = self._logits(self._thread.with_earlier, texts) if self._thread else alone
        quotes, thread = [], self._thread
        share = 2 * PASSAGE_SHARE if thread else PASSAGE_SHARE  # a sentence seldom has the words of both turns
        for (each, window, excerpt), logit, with_earlier in zip(offered, alone, together, strict=True):
            own = thread.blend(each, logit, with_earlier) if thread else logit + SEARCH_WEIGHT * each.score
            score = (1 - share) * (own - self._handicap(each)) + share * self._logit_of(each)
            quotes.append(Quote(each, window, excerpt, logit, with_earlier, score))
        return sorted(quotes, key=lambda quote: -quote.score)

    # --- Whether to decline

    def _confidence(self, quote: Quote) -> float:
        """The better of its own logit and its passage's, with the embedder's opinion."""
        support = self._preset.cosine_weight * (quote.passage.cosine - NEUTRAL_COSINE)
        return max(quote.logit, quote.passage.logit or 0) + support - self._handicap(quote.passage)

    def _answers(self, quote: Quote, confidence: float) -> bool:
        if confidence < self._preset.answer_threshold + (IN_A_THREAD if self._thread else 0):
            return False
        return confidence >= self._preset.sure_threshold or not self._is_only_on_the_subject(quote)

    def _is_only_on_the_subject(self, quote: Quote) -> bool:
        """The reranker likes any sentence on the van for "What colour is the van?". Two comparisons show that up.

        The sentence fits the bare subject ("van") better than the question, and the bare subject fits the question
        about as well as the sentence does.
        """
        query, subject = self._found.query, _shared_words(self._found.query, quote.source)
        if not 0 < len(subject) <= LONGEST_SUBJECT or len(subject) == len(_WORD.findall(query)):
            return False
        if self._thread and not _asks(query):
            return False
        margin = SUBJECT_MARGIN * max(len(content_words(query)) - len(subject), 1) * (2 if self._thread else 1)
        (for_subject,) = self._logits(" ".join(subject), [quote.text])
        (of_subject,) = self._logits(query, [in_context(quote.source, f"{' '.join(subject)}.")])
        return quote.logit < (for_subject + of_subject) / 2 - margin

    def _follows_up(self, quote: Quote) -> bool:
        """It answers the last two turns, and the last, such as "How often?", asks for nothing that it lacks."""
        if not (thread := self._thread):
            return False
        floor = self._preset.sure_threshold - FOLLOW_UP_LENIENCE
        if max(quote.with_earlier, thread.logits_with_earlier[quote.source.id]) < floor:
            return False
        without = " ".join(
            [thread.earlier, *(_shared_words(thread.query, quote.source) if _asks(thread.query) else ())]
        )
        return quote.with_earlier >= self._logits(without, [quote.text])[0] - FOLLOW_UP_MARGIN

    # --- What belongs to the answer

    def _all_that_is_named(self, best: Quote) -> list[Quote]:
        """A question that names a day or a short file and nothing more, as "What did I do on 4 March?", gets it all."""
        named, window = content_words(" ".join(self._found.narrowed)), best.window
        asks_more = {*content_words(self._found.query)} - {*named, *content_words(source_of(best.source))}
        if not named or asks_more or _found_in(named, window.text) or len(window.text) > LONGEST_SCORED:
            return []
        return [self._labelled(replace(best, excerpt=window.excerpt(0, len(window.text))))]

    def _as_asked_before(self, best: Quote) -> Quote | None:
        """After "And the mixer?", the last turn alone prefers whichever sentence has that word."""
        other = max((each for each in self._quotes if each.window is best.window), key=lambda each: each.with_earlier)
        asked = content_words(self._found.query)
        has_its_words = _found_in(asked, best.text) <= _found_in(asked, other.text)
        is_better = other.with_earlier > best.with_earlier and has_its_words and self._follows_up(other)
        return other if self._thread and is_better else None

    def _lists_around(self, quote: Quote) -> list[Quote]:
        same_passage = (each for each in self._quotes if each.window is quote.window)
        return [each for each in same_passage if each.excerpt.is_list and each.excerpt.holds(quote.excerpt)]

    def _tells_nothing(self, quote: Quote) -> bool:
        """It is a question, or a heading that only repeats the one asked."""
        words, excerpt = {*content_words(quote.excerpt.wording)}, quote.excerpt
        only_repeats = not excerpt.is_finished and words == _found_in(words, self._found.query)
        return quote.window.is_prose and not excerpt.is_list and (is_question(excerpt.wording) or only_repeats)

    def _whole(self, best: Quote) -> Quote:
        """One step would pass for the whole how-to."""
        steps = (each for each in self._lists_around(best) if each.excerpt.is_numbered)
        fitting = (each for each in steps if each.score >= best.score - STEP_MARGIN)
        whole = max(fitting, key=lambda each: len(each.excerpt.wording), default=best)
        excerpt = best.window.with_what_follows(whole.excerpt) if self._tells_nothing(whole) else whole.excerpt
        return replace(best, excerpt=excerpt)

    def _list_around(self, best: Quote, other: Quote) -> Quote | None:
        """Two items of one list would pass for all of it, so the list is quoted whole."""
        both = (each for each in self._lists_around(best) if each.excerpt.holds(other.excerpt))
        return next(both, None) if other.window is best.window else None

    def _second(self, best: Quote) -> Quote | None:
        said = surface(best.excerpt.wording)
        for other in self._quotes:
            if other.score < best.score - SECOND_QUOTE_MARGIN:
                break
            wording = surface(other.excerpt.wording)
            overlaps = max(best.excerpt.start, other.excerpt.start) < min(best.excerpt.end, other.excerpt.end)
            repeats_a_message = overlaps and other.window is best.window and not best.window.is_prose
            if wording not in said and said not in wording and not repeats_a_message:
                adds = self._adds(best, other) and not self._tells_nothing(other)
                return self._whole(other) if adds and self._answers(other, self._confidence(other)) else None
        return None

    def _adds(self, best: Quote, other: Quote) -> bool:
        """It has words of the question that the best lacks, or is another answer that fits just as well."""
        asked = content_words(self._found.query)
        first, second = (_found_in(asked, each.text) for each in (best, other))
        behind = best.score - other.score
        if other.window is best.window and best.window.is_prose:
            return behind <= (SECOND_QUOTE_MARGIN if second - first else SECOND_QUOTE_MARGIN / 2)
        if second - first and first - second:
            return behind <= SECOND_QUOTE_MARGIN / 2
        earlier = content_words(self._thread.earlier) if self._thread else []
        is_on_another_subject = first - second or _found_in(earlier, best.text) - _found_in(earlier, other.text)
        last_quoted = self._thread.last_quoted if self._thread else None
        is_left_behind = best.source.document.id == last_quoted != other.source.document.id
        return behind <= TIE and not is_on_another_subject and not is_left_behind

    def _with_what_it_leans_on(self, best: Quote) -> Quote:
        """The sentence before it comes too if the two fit the question better, as they do when "it" stands there."""
        before = (each for each in self._quotes if each.excerpt.start < best.excerpt.start)
        pair = next(filter(None, (_joined(best, each) for each in before)), None)
        if not pair or "\n" in pair.excerpt.wording:
            return best
        return pair if self._logits(self._found.query, [pair.text])[0] > best.logit else best

    # --- Where it is from

    def _labelled(self, quote: Quote) -> Quote:
        """With the parts of its place that the question names and it does not, or that tell it from a rival."""
        source, chunk = quote.source, quote.source.chunk
        file = "/".join([*source.folders, clean(os.path.basename(source.document.path.removeprefix(TEXT_PREFIX)))])
        headings = trail(source.document.title, chunk.heading)
        names = {each: each for each in reversed(headings)} | {file: source_of(source)}
        turns = f"{self._thread.earlier} {self._found.query}" if self._thread else self._found.query
        asked = content_words(turns)
        unsaid = {*asked} - _found_in(asked, quote.excerpt.wording)
        shown = {chunk.sheet, *headings[-1:]} if chunk.kind == "table" else set()
        for part, words in names.items():
            if named := _found_in(unsaid, words):
                shown.add(part)
                unsaid -= named
        narrowed = content_words(" ".join(self._found.narrowed))
        if {*narrowed} - _found_in(narrowed, " ".join([quote.excerpt.wording, *filter(None, shown)])):
            shown.add(file)
        for rival in self._quotes:
            theirs = trail(rival.source.document.title, rival.source.chunk.heading)
            if rival.score >= quote.score - SECOND_QUOTE_MARGIN / 2 and rival.source.id != source.id:
                own = [each for each in headings if each not in theirs]
                is_other_file = rival.source.document.id != source.document.id
                if not shown & {*own, file}:
                    shown |= {*own[-1:]} or ({file} if is_other_file else set())
        parts = dict.fromkeys(each for each in (file, chunk.sheet, *headings) if each and each in shown)
        return replace(quote, label=", ".join(map(_as_label, parts)))


def _as_label(part: str) -> str:
    """Brackets and quotation marks would pass for a marker or a quotation."""
    plain = " ".join(regex.sub(r"[\[\]“”]", " ", part).split())
    half = LONGEST_LABEL // 2
    return plain if len(plain) <= LONGEST_LABEL else f"{plain[:half]}…{plain[-half:]}"


def _asks(turn: str) -> bool:
    """A turn such as "No, I meant the mixer." only changes the subject."""
    return not {*"?？؟"}.isdisjoint(turn)


def _found_in(words: Iterable[str], text: str) -> set[str]:
    there = set(terms(text))
    return {word for word in words if not there.isdisjoint(terms(word))}


def _shared_words(query: str, source: StoredChunk) -> list[str]:
    """The question's words that the passage has, as they were typed."""
    words = [word for word in _WORD.findall(query[:2000]) if content_words(word)]
    shared = _found_in(words, in_context(source, source.chunk.text))
    return [word for word in words if word in shared]


def _joined(best: Quote, other: Quote) -> Quote | None:
    """Neighbouring sentences read better as one quotation, in their own order."""
    window = best.window
    first, last = sorted([best.excerpt, other.excerpt], key=lambda excerpt: excerpt.start)
    if other.window is not window or not window.is_prose or window.text[first.end : last.start].strip():
        return None
    excerpt = window.excerpt(first.start, max(first.end, last.end))
    return replace(best, excerpt=excerpt) if len(excerpt.wording) <= LONGEST_JOINED_QUOTE else None


def compose(quotes: Sequence[Quote], first: int = 1) -> tuple[str, list[Citation]]:
    """The answer's text and citations. Markers stand outside the quotation marks, apart from a text's own [3]."""
    lines, citations = [], list[Citation]()
    for quote in quotes:
        words = [f"“{quote.excerpt.wording}”"]
        for stored, (start, end) in quote.window.parts(quote.excerpt):
            text, n = stored.chunk.text, first + len(citations)
            quote_lines = lines_of(text, stored.chunk.lines, start, end)
            citations.append(Citation(**passage_fields(stored), n=n, quote=text[start:end], quote_lines=quote_lines))
            words.append(f"[{n}]")
        lines.append(" ".join([*words, f"({quote.label})"] if quote.label else words))
    return "\n".join(lines), citations
