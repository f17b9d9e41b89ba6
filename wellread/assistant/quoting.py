"""Answers with no language model: quote the best part of the documents or of memory, or decline."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import regex

from wellread.agent.hooks import RunContext
from wellread.assistant.direct_answers import asks_for_a_calculation
from wellread.assistant.excerpts import CHUNKS_AROUND, Excerpt, PassageWindow, form_of, is_question, speakers_in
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
from wellread.blocking import unlocked_property
from wellread.decoding import clean
from wellread.ingest.utterances import LABEL
from wellread.llm.messages import Json
from wellread.paths import TEXT_PREFIX
from wellread.results import Answer, Citation
from wellread.retrieval.analyzer import STOP_WORDS, surface, terms
from wellread.retrieval.context import in_context, source_of, trail
from wellread.retrieval.languages import language_of
from wellread.retrieval.narrowing.rivals import kin_keys
from wellread.retrieval.presets import preset_of
from wellread.retrieval.ranking import RERANKED
from wellread.retrieval.retriever import Ranked, Retrieval, Retriever, passage_fields
from wellread.store import chunks
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection

DECLINED = "The documents do not hold an answer to this question."
NOTED = "Noted."
UNSURE = "This may be what you mean:"
NOT_COMPUTED = (
    "That needs a calculation over several documents, and I compute only over a table. Ask about one of them."
)
MOST_ALIKE = 5  # documents that are quoted if they answer alike
ALIKE_SHARE = 0.6  # of the best one's score, which a document that the question sets back does not reach
MOST_LATER = 2  # messages
COMPETING_PASSAGES = 3  # whose sentences compete
PASSAGE_SHARE = 0.3  # of a sentence's score comes from its passage, which knows what "it" refers to
NEUTRAL_COSINE, ON_THE_SUBJECT = 0.4, 0.3
LONGEST_SCORED = 1000  # characters of a long list
LONGEST_JOINED_QUOTE = 390  # characters; beyond that the better sentence is easier to find if it stands first
LONGEST_SUBJECT = 3  # words; a passage that shares more with the question is not merely on its subject
LONGEST_LABEL = 60  # characters of each part

# Margins, in the reranker's logits
PASSAGE_MARGIN = 5.0  # behind the best passage, beyond which one is not worth reading
SECOND_QUOTE_MARGIN = 4.0  # for a sentence that has more of the question's words; half of it from another passage
TIE = 1.0  # two answers this close fit alike
STEP_MARGIN = 3.0  # by which a numbered item must beat its list to be quoted alone
BOTH_WITHIN = 2.0  # by which memory may trail the documents, and be quoted too
DISPLACES = 6.0  # by which memory must lead a doubtful quotation, to be quoted alone
SUBJECT_MARGIN = 0.35  # by which a question may score below its bare subject, for each further word; twice in a thread
AS_FOR_SUBJECT = 2.0  # a sentence that is at most this far below its score for the bare subject fits the question too
RIVAL_MARGIN = 3.0  # by which another client's section must fit better, to show that the named one has no such section
LATER_LENIENCE = 3.0  # below the threshold, for a later message: "moved to Friday" is no answer on its own
FOLLOW_UP_LENIENCE = 2.0  # below the sure threshold, for two turns read as one
IN_A_THREAD = 1.25  # above the threshold, for a turn read alone: it may be a follow-up that fits by chance
FOLLOW_UP_MARGIN = 1.5  # by which a follow-up may lower the score of the question before it
_AMOUNT = regex.compile(r"\p{Sc} ?\d|\d ?\p{Sc}|\d[.,]\d\d(?![.,]?\d)")
_FIELD = regex.compile(r"(?P<label>[^:\n]{1,40}): .+")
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
    is_one_of_several: bool = False  # documents of one form that answer alike
    note: str = ""  # a line after it, on those that are not quoted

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
    refusal = refusal_of(found)
    if _is_for_all(quotes, found.query) and asks_for_a_calculation(SearchScope.of(run), found.query):
        quotes, refusal = [], NOT_COMPUTED
    if remembered and quotes:
        lead = remembered[0].confidence - confidence
        if lead <= -BOTH_WITHIN or not remembered[0].is_sure:
            remembered = []
        elif lead >= DISPLACES and confidence < 0:
            quotes = []
    record_search(run, replace(found, notices=[each for each in found.notices if each != refusal_of(found)]))
    if found.collection:
        record_sources(run, found.collection, (quote.source for quote in quotes))
        run.add_sources(f"collection:{found.collection.key}")  # a refusal, too, tells something of it
        if found.missing and found.collection.local_only:
            run.keep_local()
    run.notify(*notices_on([quote.source for quote in quotes]))
    lines = [UNSURE] * any(not each.is_sure for each in remembered) + quote_memories(run, remembered)
    lines = [f"{NOTED} The documents have this on it:"] if quotes and any(IS_STATEMENT.of(run)) and not why else lines
    text, citations = compose(quotes, first=_next_number(run))
    for citation in citations:
        QUOTED.add(run, citation)
    if text := "\n".join([*lines, text]).strip():
        kind = "quoted" if all(each.is_sure for each in remembered) else "no quotation"  # a guess is no answer
        return add_piece(run, f"\n\n{why}, so here is a quotation:\n{text}" if why else f"\n\n{text}", kind)
    if IS_STATEMENT.of(run) and not PIECES.of(run):
        return add_piece(run, NOTED, "noted")
    text = f"{why}." if PIECES.of(run) else f"{why}, and no passage was found to quote."
    return add_piece(run, f"\n\n{text if why else refusal}", "no quotation")


def _is_for_all(quotes: Sequence[Quote], query: str) -> bool:
    """Several documents answer with an amount, and the question names their kind, as in "the total of the invoices"."""
    return bool(quotes) and all(
        each.is_one_of_several
        and _AMOUNT.search(each.excerpt.wording)
        and _found_in(content_words(query), f"{source_of(each.source)} {each.source.document.title or ''}")
        for each in quotes
    )


def quote_memories(run: RunContext[Json], remembered: Sequence[QuotedMemory], *, is_a_list: bool = False) -> list[str]:
    """Cite each, and give its line. They come the latest first."""
    lines = []
    for place, each in enumerate(remembered):
        n, cited = _next_number(run), each.quote.removesuffix("…")
        QUOTED.add(run, Citation(**place_of_memory(each.memory, each.text), n=n, quote=cited, quote_lines=None))
        lines.append("- " * is_a_list + memory_line(each.label, each.quote, n, is_earlier=place > 0 and not is_a_list))
    return lines


def memory_line(label: str, words: str, n: int, *, is_earlier: bool = False) -> str:
    label = label.replace("The user", "You", 1).replace(
        " said on ", " said earlier, on " if is_earlier else " said on "
    )
    return f"{label}: “{' '.join(words.split())}” [{n}]"


def _next_number(run: RunContext[Json]) -> int:
    return len({each.passage for each in CITED.of(run)}) + len(QUOTED.of(run)) + 1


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
        # A short passage is its own only excerpt, and the search has scored that already.
        read = [each for each in found.ranked if each.logit is not None]
        self._known = {(found.query, _whole_text(each.stored)): each.logit or 0 for each in read}
        if thread := self._thread:
            for each in read:
                self._known[thread.with_earlier, _whole_text(each.stored)] = thread.logits_with_earlier[each.stored.id]

    def select(self) -> tuple[list[Quote], float]:
        if not self._quotes:
            return [], 0
        best = self._quotes[0]
        confidence = self._confidence(best)
        is_unsure = not self._thread and confidence < self._preset.sure_threshold
        if is_unsure and (everything := self._all_that_is_named(best)):
            return everything, confidence
        if other := self._as_asked_before(best):
            best, confidence = other, max(confidence, 0)
        elif not self._answers(best, confidence):
            if field := self._field_that_is_named():
                best = field
            elif not self._follows_up(best):
                return self._all_that_is_named(best) or self._section_that_is_named(best), confidence
            confidence = max(confidence, 0)
        if self._is_only_a_rivals(best):
            return [], confidence
        best = self._whole(best)
        if later := self._later_messages(best):
            chosen = [best, *later]
        elif alike := self._alike(best):
            chosen = alike
        elif other or not (second := self._second(best)):
            chosen = [self._with_what_it_leans_on(best)]
        elif together := self._list_around(best, second) or _joined(best, second):
            chosen = [together]
        else:
            chosen = [best, second]
        return [self._labelled(each) for each in chosen], confidence

    def _logits(self, query: str, texts: Iterable[str]) -> list[float]:
        pairs = [(query, text) for text in texts]
        new = [pair for pair in pairs if pair not in self._known]
        logits = self._retriever.rerank(self._collection, query, [text for _, text in new])
        self._known |= zip(new, logits, strict=True)
        return [self._known[pair] for pair in pairs]

    def _logit_of(self, passage: Ranked) -> float:
        return (self._thread.logit_of(passage) if self._thread else passage.logit or 0) - self._handicap(passage)

    def _handicap(self, passage: Ranked) -> float:
        return self._preset.other_language_margin * (passage.stored.id in self._in_other_languages)

    @unlocked_property
    def _in_other_languages(self) -> set[int]:
        """Those passages, if one in the question's language is on its subject. Across languages, any sum fits any."""
        if not self._preset.other_language_margin:
            return set()
        asked = language_of(self._found.query, "")
        read = [each for each in self._found.ranked if each.logit is not None]
        others = {each.stored.id for each in read if language_of(each.stored.chunk.text, asked) != asked}
        return others if any(each.cosine >= ON_THE_SUBJECT for each in read if each.stored.id not in others) else set()

    @unlocked_property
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
        return sorted(self._of_the_named_speaker(quotes), key=lambda quote: -quote.score)

    def _of_the_named_speaker(self, quotes: Sequence[Quote]) -> list[Quote]:
        """Neither Ann's "I'm off on Monday" nor just any message of Leo's tells when Leo is off."""
        named = {window: self._speakers_named(window) for window in {each.window for each in quotes}}
        others = [each for each in quotes if named[each.window] and not _found_in(named[each.window], each.text)]
        said = " ".join(LABEL.sub("", each.excerpt.wording) for each in others)
        asked = _asked_words(self._found.query).difference(*named.values())
        theirs = _found_in(asked or _asked_words(self._thread.earlier if self._thread else ""), said)

        def fits(quote: Quote) -> bool:
            is_sure = asked and quote.logit >= self._preset.sure_threshold
            is_on_it = not theirs or _found_in(theirs, quote.text) or is_sure
            return not named[quote.window] or bool(is_on_it and _found_in(named[quote.window], quote.text))

        return list(filter(fits, quotes))

    def _speakers_named(self, window: PassageWindow) -> set[str]:
        speakers = "" if window.is_prose else " ".join(speakers_in(window.text))
        return {*content_words(self._found.query)} & {*content_words(speakers)}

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
        if not self._thread and quote.logit >= self._preset.answer_threshold:
            if quote.logit >= for_subject - AS_FOR_SUBJECT:
                return False
            asked = _asked_words(query)
            has_a_figure = any(map(str.isdigit, LABEL.sub("", quote.excerpt.wording)))
            if asked == _found_in(asked, quote.text) and quote.logit > of_subject + (0 if has_a_figure else TIE):
                return False
        return quote.logit < (for_subject + of_subject) / 2 - margin

    def _is_only_a_rivals(self, quote: Quote) -> bool:
        """The question is about a section that another client's agreement has, and the named one's lacks."""
        if not self._found.rivals:
            return False
        own = [each.stored for each in self._found.ranked if each.stored.document.id == quote.source.document.id]
        named = {*content_words(" ".join(self._found.narrowed))}
        lacking = _asked_words(self._found.query) - named
        lacking -= _found_in(lacking, " ".join(map(_whole_text, own)))
        headings, kin = {_heading_of(each) for each in own}, kin_keys(quote.source)
        rivals = (each for each in self._found.rivals if kin & kin_keys(each) and _heading_of(each) not in headings)
        texts = [*map(_whole_text, (each for each in rivals if _found_in(lacking, _heading_of(each))))]
        if not texts:
            return False
        unnamed = " ".join(word for word in self._found.query.split() if named.isdisjoint(content_words(word)))
        ours, *theirs = self._logits(unnamed, [_whole_text(quote.source), *texts[:COMPETING_PASSAGES]])
        return max(theirs) > ours + RIVAL_MARGIN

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

    def _field_that_is_named(self) -> Quote | None:
        """A line such as "Client: Ashby" is too bare for the reranker, and is all that "Who is the client?" asks."""
        lines = ((each, _FIELD.fullmatch(each.excerpt.wording)) for each in self._quotes if each.window.is_prose)
        return next((each for each, field in lines if field and self._asks_only_for(field["label"])), None)

    def _asks_only_for(self, name: str) -> bool:
        asked = _asked_words(self._found.query) - {*content_words(" ".join(self._found.narrowed))}
        own = {*content_words(name)}
        return bool(asked) and asked == _found_in(asked, name) and own == _found_in(own, self._found.query)

    def _section_that_is_named(self, best: Quote) -> list[Quote]:
        """A question that has the words of a heading and no others, as "How do I install it?", gets that section."""
        if not self._asks_only_for(_heading_of(best.source)):
            return []
        window = best.window
        is_short = window.is_prose and len(window.text) <= LONGEST_SCORED
        whole = replace(best, excerpt=window.excerpt(0, len(window.text))) if is_short else self._whole(best)
        return [self._labelled(whole)]

    def _later_messages(self, best: Quote) -> list[Quote]:
        """The last ones of its chat on the same subject, which may correct it."""
        if best.window.is_prose or not speakers_in(best.excerpt.wording):
            return []
        subject, named = (
            _found_in(_asked_words(self._found.query), best.excerpt.wording),
            self._speakers_named(best.window),
        )
        subject, later = subject - named, list[Quote]()
        for passage in self._found.ranked:
            if passage.stored.document.id == best.source.document.id and passage.stored.id >= best.source.id:
                window, done = PassageWindow(passage.stored), best.excerpt.end * (passage.stored.id == best.source.id)
                for excerpt in window.excerpts():
                    has_subject = 2 * len(_found_in(subject, excerpt.wording.partition("\n[")[0])) >= max(
                        len(subject), 1
                    )
                    if excerpt.start >= done and has_subject and not is_question(excerpt.wording):
                        later.append(replace(best, passage=passage, window=window, excerpt=excerpt))
                        done = excerpt.end
        later = sorted(later, key=lambda each: (each.source.id, each.excerpt.start))[-RERANKED:]
        logits = self._logits(self._found.query, (each.text for each in later))
        floor = self._preset.answer_threshold - LATER_LENIENCE
        return [each for each, logit in zip(later, logits, strict=True) if logit >= floor][-MOST_LATER:]

    def _alike(self, best: Quote) -> list[Quote]:
        """With the same line of each document of its form that fits as well. One or two would pass for all."""
        if self._thread and best.source.document.id == self._thread.last_quoted:
            return []
        asked = content_words(self._thread.with_earlier if self._thread else self._found.query)
        kin, form, words = (
            kin_keys(best.source),
            form_of(best.excerpt.wording),
            _found_in(asked, _whole_text(best.source)),
        )
        alike, digests = {best.source.document.id: best}, {best.source.chunk.digest}
        for passage in self._found.ranked:
            stored = passage.stored
            if (
                stored.document.id in alike
                or stored.chunk.digest in digests
                or passage.follows
                or not kin & kin_keys(stored)
            ):
                continue
            if passage.score < best.passage.score * ALIKE_SHARE or not words <= _found_in(asked, _whole_text(stored)):
                continue
            window = PassageWindow(stored)
            if excerpt := next((each for each in window.excerpts() if form_of(each.wording) == form), None):
                alike[stored.document.id] = replace(best, passage=passage, window=window, excerpt=excerpt)
                digests.add(stored.chunk.digest)
        every = [replace(each, is_one_of_several=True) for each in alike.values()]
        shown = sorted(every[:MOST_ALIKE], key=lambda each: each.source.document.path)
        if more := len(every) - len(shown):
            at_least = "at least " * (len(self._found.ranked) == RERANKED)  # the search gives no more
            shown[-1] = replace(shown[-1], note=f"And {at_least}{more} more document{'s' * (more > 1)} like these.")
        return shown if len(shown) > 1 else []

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
        shown |= {file} if quote.is_one_of_several else set()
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


def _asked_words(query: str) -> set[str]:
    """Its content words, without the "s" of "what's" and without "whats"."""
    words = content_words(query)
    return {word for word in words if word != "s" and not (len(word) > 3 and word.removesuffix("s") in STOP_WORDS)}


def _whole_text(stored: StoredChunk) -> str:
    return in_context(stored, stored.chunk.text)


def _heading_of(stored: StoredChunk) -> str:
    """The innermost one, without its number. A title is none."""
    heading = next((each for each in stored.chunk.heading[-1:] if each != stored.document.title), "")
    return heading.lstrip("0123456789.) ")


def _found_in(words: Iterable[str], text: str) -> set[str]:
    there = set(terms(text))
    return {word for word in words if not there.isdisjoint(terms(word))}


def _shared_words(query: str, source: StoredChunk) -> list[str]:
    """The question's words that the passage has, as they were typed."""
    words = [word for word in _WORD.findall(query[:2000]) if content_words(word)]
    shared = _found_in(words, _whole_text(source))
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
        lines += [quote.note] if quote.note else []
    return "\n".join(lines), citations
