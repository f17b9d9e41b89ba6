"""`Narrower`: what is known of one question while its names are read, and the `Narrowing` that results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import regex

from wellread.retrieval import analyzer
from wellread.retrieval.analyzer import STOP_WORDS, fold
from wellread.retrieval.context import in_context
from wellread.retrieval.narrowing.document_names import WORD, DocumentNames
from wellread.retrieval.narrowing.question_words import QuestionWord, is_english, words_in
from wellread.splitting import Span
from wellread.store.chunks import StoredChunk

Rule = Callable[[StoredChunk], float]  # the share of its score that a passage keeps; 0 leaves it out

MOST_LOOKED_UP = 6  # files, names or identifiers of one question
MOST_MENTIONS = 60  # passages; a name with more is the collection's subject, and narrows nothing
MENTIONING, ELSEWHERE = 0.9, 0.5  # shares for a passage of another document, which mentions the name or does not
LEADING = 3  # candidates that show what the search would answer with


@dataclass
class Narrowing:
    wording: str  # of the question, for the reranker
    rest: str  # without the words that chose `documents`
    documents: set[int] | None = None  # to search again
    page: int | None = None
    rules: list[Rule] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def share(self, stored: StoredChunk) -> float:
        share = 1.0
        for rule in self.rules:
            share = share and share * rule(stored)
        return share


@dataclass(frozen=True)
class CollectionEvidence:
    """What the collection can tell of a question's words."""

    names: DocumentNames
    within: set[int] | None  # the documents that pass the filters
    candidates: Sequence[StoredChunk]  # of a search with the whole question, the best first
    with_terms: Callable[[Sequence[str]], Sequence[StoredChunk]]  # up to MOST_MENTIONS that have all
    has_any: Callable[[Sequence[str]], bool]
    is_rare: Callable[[str], bool]  # in the language at large


class Narrower:
    def __init__(self, question: str, evidence: CollectionEvidence) -> None:
        self.question, self.evidence, self.result = question, evidence, Narrowing(question, question)
        self.names, self.candidates = evidence.names, evidence.candidates
        self.words, self.is_english = words_in(question), is_english(question)
        self.taken: list[Span] = []  # words that have been read as one thing, and so are no other
        self.choosing: list[Span] = []  # those that the second search leaves out
        self.reworded: dict[Span, str] = {}  # for the reranker
        self._texts: dict[int, str] = {}

    def choose(self, named: set[int], spans: Sequence[Span], rule: Rule) -> None:
        pool = self.result.documents
        self.result.documents = named & (pool or named) or named
        self.choosing += spans
        self.add(rule, self.typed(spans))

    def add(self, rule: Rule, words: Iterable[str]) -> None:
        self.result.rules.append(rule)
        self.result.words += [each for each in dict.fromkeys(words) if each not in self.result.words]

    def finished(self) -> Narrowing:
        self.result.rest = _replaced(self.question, dict.fromkeys(self.choosing, ""))
        self.result.wording = _replaced(self.question, self.reworded)
        return self.result

    def chosen_candidates(self) -> list[StoredChunk]:
        pool = self.result.documents
        return [each for each in self.candidates if pool is None or each.document.id in pool]

    def in_scope(self, documents: set[int]) -> set[int]:
        return documents if self.evidence.within is None else documents & self.evidence.within

    def is_free(self, span: Span) -> bool:
        return not overlaps(span, self.taken)

    def free_words(self) -> list[QuestionWord]:
        return [each for each in self.words if self.is_free(each.span)]

    def typed(self, spans: Iterable[Span]) -> list[str]:
        """Words in a row are given as one."""
        joined: list[Span] = []
        for start, end in sorted(spans):
            is_next = joined and self.question[joined[-1][1] : start] in ("", " ", "-")
            joined.append((joined.pop()[0] if is_next else start, end))
        return [self.question[start:end] for start, end in joined]

    def text_of(self, stored: StoredChunk) -> str:
        if stored.id not in self._texts:
            self._texts[stored.id] = in_context(stored, stored.chunk.text)
        return self._texts[stored.id]

    def has_word(self, word: str) -> bool:
        """Whether any document has it, in any form."""
        return fold(word) in self.prose_words or self.evidence.has_any(analyzer.terms(word.lower()))

    @cached_property
    def documents_met(self) -> set[int]:
        return {each.document.id for each in self.candidates}

    @cached_property
    def prose(self) -> str:
        return "\n".join(each.chunk.text for each in self.candidates[:MOST_MENTIONS])

    @cached_property
    def prose_words(self) -> set[str]:
        """Of the best candidates, with their names and headings."""
        return set(WORD.findall("\n".join(map(self.text_of, self.candidates[:MOST_MENTIONS])).lower()))


def share_of(*, is_rival: bool, mentions: bool) -> float:
    """For a passage that is not in the named documents."""
    return ELSEWHERE * mentions if is_rival else MENTIONING if mentions else ELSEWHERE


def overlaps(span: Span, others: Iterable[Span]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)


def _replaced(question: str, spans: dict[Span, str]) -> str:
    """The question as it was, if nothing to search for would be left."""
    text, limit = question, len(question)
    for (start, end), words in sorted(spans.items(), reverse=True):
        if end > limit:
            continue
        before, after = text[:start], text[end:]
        if not words:
            head, space, last = before.rstrip().rpartition(" ")
            before = head + space if last in STOP_WORDS else before  # the "in" or "of" that led to it
            after = regex.sub(r"^['’]s\b", "", after)
        text, limit = before + words + after, len(before)
    text = regex.sub(r" (?=[?.,!](?!\w))", "", " ".join(text.split())) if spans else text
    return text if any(fold(word) not in STOP_WORDS for word in WORD.findall(text)) else question
