"""Answers with no model that are no quotation of the best passage: lists, outlines, whole clauses and totals.

The kind of request is told by its meaning. It is answered here only if the documents then bear that reading out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, groupby, product

import regex

from wellread.agent.hooks import RunContext
from wellread.assistant.intents import LIKE_WORD, OTHER, SUBJECT, IntentClassifier, Wording
from wellread.assistant.notes import QUOTED, SEARCHES, SearchOutcome, add_piece, lines_of, notices_on
from wellread.assistant.searching import (
    Question,
    SearchScope,
    catalog_of,
    number_result,
    record_documents,
    record_sources,
)
from wellread.errors import UsageError
from wellread.llm.messages import Json
from wellread.results import Citation
from wellread.retrieval import outlines
from wellread.retrieval.analyzer import STOP_WORDS, Phrase, fold, light_stem, surface
from wellread.retrieval.browsing import CollectionBrowser
from wellread.retrieval.context import name_of
from wellread.retrieval.outlines import ChunkSpan, OutlineSection
from wellread.retrieval.presets import on_this_machine
from wellread.retrieval.retriever import passage_fields, unfinished_notice
from wellread.store.collections import Collection, models_of
from wellread.store.documents import DocumentRow

LONGEST_REQUEST, MOST_WORDS = 300, 20  # characters and words
LONGEST_SUBJECT = 8  # words
MOST_UNKNOWN = 2
WORTH_MASKING = 0.28  # a kind's score before the subject is masked
# After that: its score, and its lead over other questions. An unknown word needs more, and most if there is no subject.
LIKELY, CLEAR, SURE = (0.4, 0.1), (0.45, 0.2), (0.55, 0.3)
MOST_LISTED, MOST_QUOTED = 200, 30  # documents, and those of them whose sentence is shown
MOST_FILES = 3  # whose outline or part is shown at once
SHORT_FILE, LONGEST_ANSWER, LONGEST_LEAD = 1500, 6000, 300  # characters
REPLIES = {
    "greeting": "Hello. Ask me a question about your documents.",
    "thanks": "Glad to help.",
    "help": (
        "I answer questions by quoting your documents, and say where each quotation is from. I can also list the "
        "documents, find all that mention a word, outline a file, show a page or clause, and add up a table."
    ),
}
_PART_NUMBER = regex.compile(r"\d{1,3}[a-z]?(?:\.\d{1,3}[a-z]?)*(?:\(\w{1,4}\))*|\d+-\d+|[IVX]{2,5}")
_FILE_NAME = regex.compile(r"\S+\.[a-z][a-z\d]{1,3}")


@dataclass(frozen=True)
class Intent:
    kind: str
    score: float
    subject: str
    part: str  # such as "clause 2.3"
    unknown: Sequence[str]  # words outside the subject that are like none of the examples'
    is_sure: bool  # enough to say that the documents lack what it names


def answer_directly(run: RunContext[Json], question: Question) -> str | None:
    """Add the answer to the run, and give its text. None for an ordinary question, which leaves the run as it was."""
    if len(question.text) > LONGEST_REQUEST or not 0 < len((wording := Wording(question.text)).words) <= MOST_WORDS:
        return None
    scope = SearchScope.of(run)
    collection, _ = scope.retriever.look_up(scope.name)
    if not collection or not (embedder := scope.retriever.embedder(scope.name)):
        return None
    embed, name = cache(embedder.embed_query), on_this_machine(models_of(collection)).embedder
    browser = CollectionBrowser(scope.retriever, collection, scope.where)
    answers = DirectAnswers(run, browser, question)
    for intent in intents_of(wording, IntentClassifier("documents", embed, name)):
        if text := answers.to(intent):
            return text
        if intent.kind == "mentions" and not intent.unknown:  # another reading would look for a part of its words
            break
    classifier = IntentClassifier("tables", embed, name)
    if not may_ask_for_a_figure(wording, classifier) or not (catalog := catalog_of(run)):
        return None
    from wellread.assistant.table_answers import TableAnswers  # slow to import

    if text := TableAnswers(run, browser, catalog, wording, classifier).answer():
        _record_collection(run, collection)
    return text


def may_ask_for_a_figure(wording: Wording, classifier: IntentClassifier) -> bool:
    """A test that embeds no single words, since every question meets it."""
    if any(map(classifier.is_marked, wording.words)) or _is_near(wording, classifier):
        return True
    masks = {at: SUBJECT for at, word in enumerate(wording.words) if not classifier.has(word)}
    return next(iter(classifier.scores(wording.masked(masks)))) != OTHER


def asks_for_a_calculation(scope: SearchScope, question: str) -> bool:
    """For a sum or an average. A count or a maximum can be read from a list, and is often a document's own figure."""
    collection, _ = scope.retriever.look_up(scope.name)
    if len(question) > LONGEST_REQUEST or not collection or not (embedder := scope.retriever.embedder(scope.name)):
        return False
    name, wording = on_this_machine(models_of(collection)).embedder, Wording(question)
    classifier = IntentClassifier("tables", cache(embedder.embed_query), name)
    masks = {at: SUBJECT for at, word in enumerate(wording.words) if not classifier.has(word)}
    kind = next(iter(classifier.scores(wording.masked(masks))))
    return kind in ("sum", "avg", "unsupported") and any(kind in classifier.cues(word) for word in wording.words)


def _is_near(wording: Wording, classifier: IntentClassifier) -> bool:
    return max(score for kind, score in classifier.scores(wording.text).items() if kind != OTHER) >= WORTH_MASKING


def intents_of(wording: Wording, classifier: IntentClassifier) -> list[Intent]:
    """The readings of a message, the likeliest first. Each masks another run of words as the subject."""
    words = wording.words
    is_hinted = any(_FILE_NAME.fullmatch(w) or _PART_NUMBER.fullmatch(w) or classifier.is_marked(w) for w in words)
    if not (is_hinted or _is_near(wording, classifier)):
        return []
    found = []
    for number in [*[at for at in range(len(words)) if _part_at(at, words, classifier)][:1], None]:
        strange = [at for at, word in enumerate(words) if at != number and not classifier.meaning(word)]
        for subject in _subjects(strange, len(words)):
            left = [words[at] for at in strange if at not in subject]
            if number not in subject and not any(classifier.has(word) or word[0].isdigit() for word in left):
                found.append(_reading(wording, classifier, subject, number, left))
    return sorted(filter(None, found), key=lambda each: (not each.subject, -each.score))


def _reading(
    wording: Wording, classifier: IntentClassifier, subject: range, number: int | None, unknown: Sequence[str]
) -> Intent | None:
    masks = dict.fromkeys(subject, SUBJECT) | ({} if number is None else {number: "2"})
    scores, words = classifier.scores(wording.masked(masks)), wording.words
    kinds = [*REPLIES, "list", "summary"] if not subject else ["mentions", "summary"]
    kind = "part" if number is not None else max(kinds, key=scores.__getitem__)

    def reaches(least: tuple[float, float]) -> bool:
        return scores[kind] >= max(least[0], scores[OTHER] + least[1], max(scores.values()) - 0.05)

    if not reaches(LIKELY if not unknown else CLEAR if masks else SURE):
        return None
    if kind == "mentions":  # the subject may have taken the verb, or have left a word of its own behind
        before, after = words[: subject.start], words[subject.stop :]
        has_verb = unknown or any(kind in classifier.cues(word) for word in [*before, *after])
        if len(unknown) > 1 or not has_verb or not all(classifier.meaning(word, LIKE_WORD) for word in after):
            return None
    part = "" if number is None else _part_at(number, words, classifier)
    return Intent(kind, scores[kind], wording.between(subject), part, unknown, reaches(SURE))


def _subjects(strange: Sequence[int], count: int) -> list[range]:
    """Most words that no request has are in it. It may begin or end with one that they have, as "key cards" does."""
    spans = [range(0), range(count - 1, count)] if len(strange) <= MOST_UNKNOWN else []
    for first, last in combinations_with_replacement(range(len(strange)), 2):
        if (left := len(strange) - (last - first + 1)) <= MOST_UNKNOWN:
            margins = [(0, 0)] if left else product((0, 1), (0, 1))
            spans += [range(strange[first] - before, strange[last] + 1 + after) for before, after in margins]
    return [
        each
        for each in spans
        if each.start >= 0 and each.stop <= count and len(each) <= min(LONGEST_SUBJECT, count - 1)
    ]


def _part_at(at: int, words: Sequence[str], classifier: IntentClassifier) -> str:
    """Such as "page 4", if that word is the number of a part."""
    if not _PART_NUMBER.fullmatch(number := words[at]):
        return ""
    if at and classifier.is_among(words[at - 1], "pages"):
        return f"page {number}"
    if at and classifier.is_among(words[at - 1], "parts"):
        return f"{words[at - 1]} {number}"
    return f"section {number}" if "." in number else ""


class DirectAnswers:
    """Each method gives None, and records nothing, if the documents do not bear the request out."""

    def __init__(self, run: RunContext[Json], browser: CollectionBrowser, question: Question) -> None:
        self._run, self._browser, self._question = run, browser, question

    def to(self, intent: Intent) -> str | None:
        if intent.kind in REPLIES:
            return add_piece(self._run, REPLIES[intent.kind], "noted")
        if intent.kind == "list":
            return self._list()
        if intent.kind == "mentions":
            return self._mentions(intent.subject, is_sure=intent.is_sure and not intent.unknown)
        files = self._files(intent.subject) if intent.subject else self._browser.documents()
        if intent.kind == "summary" and not intent.subject and len(files) > 1:
            files = self._meant(files)
        if (
            not files
            and intent.is_sure
            and _FILE_NAME.fullmatch(intent.subject)
            and not self._browser.mentions(intent.subject).found
        ):
            return self._decline(f"There is no file {intent.subject}.")
        if not files:
            return None
        return self._part(files, intent) if intent.kind == "part" else self._summary(files, intent.unknown)

    def _list(self) -> str:
        every = self._browser.documents()
        lines = [f"- {self._titled(each)}" for each in every[:MOST_LISTED]]
        total = f"There {'is 1 document' if len(every) == 1 else f'are {len(every):,} documents'}"
        marker = self._cite_result("list of documents", f"{total}.", every[:MOST_LISTED])
        return self._answer([f"{total}. {marker}", *lines, *_more(len(every) - len(lines), "document")])

    def _mentions(self, words: str, *, is_sure: bool) -> str | None:
        if not (content := [word for word in words.split() if fold(word) not in STOP_WORDS or word.isupper()]):
            return None
        words = words[words.index(content[0]) :]
        found, phrase = self._browser.mentions(words).found, Phrase(words)
        having = {each.document.id for each in found}
        by_path = [each for each in self._browser.documents(words) if each.id not in having]
        by_path = [each for each in by_path if phrase.count_in(self._browser.name(each).replace("_", " "))]
        if not found and not by_path:
            if not is_sure or (len(content) > 1 and any(self._browser.mentions(word).found for word in content)):
                return None  # it may be a topic, which the documents put in other words
            return self._decline(f"No document mentions “{words}”.")
        count = len(found) + len(by_path)
        total = f"{count:,} {'document mentions' if count == 1 else 'documents mention'} “{words}”"
        lines = [f"{total}:"]
        for each in found[:MOST_QUOTED]:
            lines.append(f"- {self._browser.name(each.document)}: {self._quote(each.sentence, LONGEST_LEAD)}")
        if rest := [each.document for each in found[MOST_QUOTED:MOST_LISTED]]:
            marker = self._cite_result(f"documents that mention {words}", f"{total}.", rest)
            lines += [f"- {self._browser.name(each)} {marker}" for each in rest]
        if named := by_path[: max(MOST_LISTED - len(found), 0)]:
            marker = self._cite_result(f"documents with {words} in their path", f"{total}.", named)
            lines += [f"- {self._browser.name(each)}: only in its path {marker}" for each in named]
        return self._answer([*lines, *_more(count - MOST_LISTED, "document")])

    def _summary(self, files: Sequence[DocumentRow], unknown: Sequence[str]) -> str | None:
        if len(files) > MOST_FILES:
            return None
        texts = (each.chunk.text for file in files for each in self._browser.whole(file))
        if (phrases := [*map(Phrase, unknown)]) and any(each.count_in(text) for text in texts for each in phrases):
            return None  # it asks about that word
        lines = []
        for file in files:
            whole, room = self._browser.whole(file), LONGEST_ANSWER // len(files)
            if sum(len(each.chunk.text) for each in whole) <= SHORT_FILE:
                lines += [f"{self._titled(file)} is short. It says:"]
                lines += self._in_order([ChunkSpan(each, 0, len(each.chunk.text)) for each in whole], room)
            else:
                lines += [f"An outline of {self._titled(file)}, with the first sentence of each part:"]
                lines += self._outline(file, room)
        return self._answer(lines)

    def _outline(self, file: DocumentRow, room: int) -> list[str]:
        """Of a long one, the outer headings, and of too many of these an even spread."""
        every = [
            (below, each)
            for each in self._browser.outline(file)
            if (below := [heading for heading in each.heading if heading != file.title]) or each.lead
        ]
        most, kept = room // (LONGEST_LEAD // 2), every
        while len(kept) > most and len(outer := _without_deepest(kept)) > most // 8:
            kept = outer
        lines = []
        for below, each in kept[:: -(-len(kept) // most) or 1]:
            lead = each.lead or (None if len(kept) == len(every) else outlines.lead_of(each.chunks))
            said = [below[-1] if below else each.place, self._quote(lead, LONGEST_LEAD) if lead else ""]
            lines.append(f"{'  ' * (len(below) - 1)}- {': '.join(filter(None, said))}")
        return [*lines, *_more(len(every) - len(lines), "part")]

    def _part(self, files: Sequence[DocumentRow], intent: Intent) -> str | None:
        try:
            if intent.subject and len(files) == 1:
                found = [self._browser.locate(files[0], intent.part)]
            else:
                found = self._browser.locate_in_each(files, intent.part)
        except UsageError as error:
            return self._decline(str(error), files) if intent.subject and intent.is_sure else None
        meant = self._meant([spans[0].stored.document for spans in found])
        found = [spans for spans in found if spans[0].stored.document in meant] or found
        having = [spans[0].stored.document for spans in found]
        if len(found) > MOST_FILES:
            names = ", ".join(map(self._browser.name, having[:MOST_QUOTED]))
            return self._decline(f"{len(found)} documents have {intent.part}. Name one, such as: {names}.", having)
        lines = []
        for file, spans in zip(having, found, strict=True):
            lines.append(f"{self._browser.name(file)}, {intent.part}:")
            whole = [span for each in spans for span in (each.lead_in, each) if span]
            lines += self._in_order(whole, LONGEST_ANSWER // len(found))
        return self._answer(lines) if lines else None

    def _files(self, subject: str) -> list[DocumentRow]:
        """Those that all of the subject names. "The roof in lease.txt" is a question about the roof."""
        if not (named := self._browser.named_in(subject)):
            return self._browser.resolve(subject) or self._inflected(subject)
        known = surface(" ".join(f"{each.path} {each.title}" for each in named)).split()
        return named if set(surface(subject).split()) <= {*known, *STOP_WORDS} else []

    def _inflected(self, name: str) -> list[DocumentRow]:
        """In Polish, umowa.md is asked for as "umowę"."""

        def forms(text: str) -> set[str]:
            return {light_stem(word, len(word)) for word in surface(text).split() if word not in STOP_WORDS}

        every = self._browser.documents() if self._browser.collection.preset != "english" and forms(name) else []
        return [each for each in every if forms(name) in (forms(name_of(each.path)), forms(each.title or ""))]

    def _meant(self, among: Sequence[DocumentRow]) -> list[DocumentRow]:
        """Those that the thread last named."""
        earlier = (self._browser.named_in(text) for role, text in self._question.history[::-1] if role == "user")
        named = {each.id for each in next(filter(None, earlier), [])}
        return [each for each in among if each.id in named]

    def _in_order(self, spans: Sequence[ChunkSpan], room: int) -> list[str]:
        lines, done = list[str](), 0
        for heading, group in groupby(spans, lambda each: each.stored.chunk.heading[-1:]):
            for n, span in enumerate(group):
                if room <= 0:
                    place = outlines.place_of([each.stored for each in spans[done:]])
                    return [*lines, f"It goes on{f' at {place}' if place else ''}."]
                if not n and heading and heading[0] != span.stored.document.title and not span.clause:
                    lines.append(f"{heading[0]}:")
                lines.append(self._quote(span))
                room, done = room - len(span.text), done + 1
        return lines

    def _titled(self, document: DocumentRow) -> str:
        name, title = self._browser.name(document), " ".join((document.title or "").split())[:100]
        return name if surface(title).strip() in surface(name) else f"{name} ({title})"

    def _quote(self, span: ChunkSpan, longest: int | None = None) -> str:
        """With `longest`, on one line."""
        stored, n, wording = span.stored, len(QUOTED.of(self._run)) + 1, span.text
        record_sources(self._run, self._browser.collection, [stored])
        self._run.notify(*notices_on([stored]))
        lines = lines_of(stored.chunk.text, stored.chunk.lines, span.start, span.end)
        QUOTED.add(self._run, Citation(**passage_fields(stored), n=n, quote=span.text, quote_lines=lines))
        if longest and len(wording := " ".join(wording.split())) > longest:
            wording = f"{wording[:longest].rpartition(' ')[0] or wording[:longest]}…"
        return f"“{wording}” [{n}]"

    def _cite_result(self, query: str, total: str, files: Sequence[DocumentRow]) -> str:
        text, n = "\n".join([total, *map(self._browser.name, files)]), len(QUOTED.of(self._run)) + 1
        result = number_result(self._run, self._browser.collection, files, query=query, text=text)
        QUOTED.add(self._run, result.citation(n, 0, len(text)))
        return f"[{n}]"

    def _answer(self, lines: Sequence[str]) -> str:
        _record_collection(self._run, self._browser.collection)
        return add_piece(self._run, "\n".join(lines), "quoted")

    def _decline(self, reason: str, named: Sequence[DocumentRow] = ()) -> str:
        _record_collection(self._run, self._browser.collection)
        record_documents(self._run, self._browser.collection, named)
        return add_piece(self._run, reason, "no quotation")


def _record_collection(run: RunContext[Json], collection: Collection) -> None:
    """Even a count, or that a file is absent, is something of the collection's."""
    run.add_sources(f"collection:{collection.key}")
    if collection.local_only:
        run.keep_local()
    unfinished = unfinished_notice(SearchScope.of(run).retriever.database, collection)
    SEARCHES.add(run, SearchOutcome([], bool(unfinished)))
    run.notify(*filter(None, [unfinished]))


def _without_deepest(sections: list[tuple[list[str], OutlineSection]]) -> list[tuple[list[str], OutlineSection]]:
    deepest = max(len(below) for below, _ in sections)
    return [each for each in sections if len(each[0]) < deepest]


def _more(count: int, noun: str) -> list[str]:
    return [f"And {count:,} more {noun}{'s' * (count > 1)}."] if count > 0 else []
