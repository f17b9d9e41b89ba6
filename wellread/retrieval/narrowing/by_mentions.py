"""Narrowing by the identifiers and names that texts have, and noticing those that none has."""

import os
from collections import Counter
from collections.abc import Sequence

import regex

from wellread.retrieval import analyzer
from wellread.retrieval.dates import is_calendar_word
from wellread.retrieval.languages import may_be_foreign
from wellread.retrieval.narrowing import question_words
from wellread.retrieval.narrowing.narrower import LEADING, MOST_LOOKED_UP, MOST_MENTIONS, Narrower, share_of
from wellread.retrieval.narrowing.question_words import Identifier, QuestionWord, is_mentioned
from wellread.retrieval.narrowing.rivals import copies_of, with_kin
from wellread.store.chunks import StoredChunk

MENTIONS_OF_A_SUBJECT = 10  # passages of a long document, from which on the document is about that name
PASSAGES_OF_A_LONG_DOCUMENT = 8  # among the candidates
LONGEST_ABBREVIATION = 6


def by_identifiers(narrower: Narrower) -> None:
    """A passage with another identifier of the same kind is left out, and so is the rest of its document."""
    asked = [each for each in question_words.identifiers_in(narrower.question) if narrower.is_free(each.span)]
    narrower.taken += [each.span for each in asked]
    found = {each: _passages_with(narrower, each) for each in asked[:MOST_LOOKED_UP]}
    found = {each: both for each, both in found.items() if all(both) and (each.is_long or each.text.isupper())}
    if not found:
        return
    having = {each.id: each for own, _ in found.values() for each in own}

    def keeps(stored: StoredChunk) -> bool:
        text = narrower.text_of(stored)
        is_own = stored.id in having or any(each.itself.search(text) for each in found)
        return is_own or not any(each.its_kind.search(text) for each in found)

    narrower.add(keeps, [])
    if all(each.is_long for each in found) and len(having) < MOST_MENTIONS:
        named = {each.document.id for each in having.values()}
        is_copy = copies_of(narrower.candidates, named)
        rivals = {each.document.id for _, others in found.values() for each in others}

        def rule(stored: StoredChunk) -> float:
            id_ = stored.document.id
            return id_ in named or share_of(is_rival=id_ in rivals or is_copy(stored), mentions=False)

        # Where a document is all about that one, its other passages need not repeat it. A list's rows must have it.
        texts = (
            narrower.text_of(each) for each in (*narrower.candidates, *having.values()) if each.document.id in named
        )
        is_listed = any(len(set(each.its_kind.findall(text.lower()))) > 1 for text in texts for each in found)
        spans = [] if is_listed or named & rivals or len(found) > 1 else [each.span for each in found]
        narrower.choose(named, spans, rule)
        narrower.reworded |= dict.fromkeys(spans, "")


def _passages_with(narrower: Narrower, identifier: Identifier) -> tuple[list[StoredChunk], list[StoredChunk]]:
    """Those that have it, and those that have only others of its kind."""
    known = [*narrower.candidates]
    if identifier.is_long:
        known += narrower.evidence.with_terms([each for each in identifier.numbers if each[1:]])
    having, others = list[StoredChunk](), list[StoredChunk]()
    for stored in known:
        if identifier.itself.search(text := narrower.text_of(stored)):
            having.append(stored)
        elif identifier.its_kind.search(text):
            others.append(stored)
    if not (having or others) and identifier.is_long:  # a document may give only its number
        number = regex.compile(rf"(?<![\w.,/-]){max(identifier.numbers, key=len)}(?![.,]?\d)")
        having = [each for each in known if number.search(each.chunk.text)]
    another_leads = any(each in others for each in narrower.candidates[:LEADING]) and "".join(identifier.numbers)[1:]
    if not having and (another_leads or (identifier.is_long and identifier.text.isupper())):
        narrower.result.missing.append(identifier.text)
    return having, others


def by_names(narrower: Narrower) -> None:
    """Of documents of one kind, those stay that mention a name which no path has."""
    question = narrower.question
    free = [each for each in narrower.free_words() if each.text.isalpha() and not is_calendar_word(each.text)]
    runs = question_words.capitalised_runs(question, free)
    runs = [run for run in runs if question_words.is_asked_about(question, run[0].span[0])][:MOST_LOOKED_UP]
    names = [question[run[0].span[0] : run[-1].span[1]] for run in runs]
    absent = [name for name, run in zip(names, runs, strict=True) if _is_absent(narrower, run)]
    narrower.result.missing += absent
    if absent or not names or narrower.result.documents is not None or not (kin := with_kin(narrower.candidates)):
        return
    found = [narrower.evidence.with_terms(analyzer.parse_query(f'"{each}"').required) for each in names]

    def mentions(stored: StoredChunk) -> bool:
        return any(is_mentioned(each, narrower.text_of(stored)) for each in names)

    counts = Counter({each.id: each.document.id for some in found for each in some if mentions(each)}.values())
    if not counts or any(len(each) >= MOST_MENTIONS for each in found):
        return
    sizes = Counter(each.document.id for each in narrower.candidates)
    long = {id_ for id_, size in sizes.items() if size >= PASSAGES_OF_A_LONG_DOCUMENT}
    named = {id_ for id_, count in counts.items() if count >= MENTIONS_OF_A_SUBJECT or id_ not in long}
    is_copy = copies_of(narrower.candidates, set(counts), only_kin=True)

    def keeps(stored: StoredChunk) -> bool:
        is_rival = stored.document.id in long & kin or is_copy(stored)
        return stored.document.id in named or not is_rival or mentions(stored)

    if not all(map(keeps, narrower.candidates[: 2 * LEADING])):
        narrower.add(keeps, names if named else [])


def unknown_among_copies(narrower: Narrower) -> None:
    """Where each client has a folder and the question chooses none, a rare and unknown word is another client."""
    best, name = narrower.candidates[0], os.path.basename(narrower.candidates[0].document.path)
    if narrower.result.rules or narrower.result.missing:
        return
    others = (each for each in narrower.candidates[: 2 * LEADING] if os.path.basename(each.document.path) == name)
    others = (each for each in others if each.document.id != best.document.id and each.chunk.text != best.chunk.text)
    if any(map(copies_of(narrower.candidates, {best.document.id}, only_kin=True), others)):
        words = (each.text for each in narrower.free_words() if each.text.isalpha() and not each.is_stop_word)
        rare = list(filter(narrower.evidence.is_rare, words))[:MOST_LOOKED_UP]
        if (unknown := [each for each in rare if not _is_known(narrower, each)]) and _is_in_their_language(narrower):
            narrower.result.missing += unknown


def _is_absent(narrower: Narrower, run: Sequence[QuestionWord]) -> bool:
    """Whether no document has the name, in any form that it may take."""
    unknown = [each for each in run if each.text[1:] and not _is_known(narrower, each.text)]
    if not unknown or (len(unknown) < len(run) and not any(narrower.evidence.is_rare(each.text) for each in unknown)):
        return False
    if len(run) > 1 and any(narrower.has_word("".join(each.text[:end] for each in run)) for end in (1, None)):
        return False  # as its initials, or as one word
    for word in unknown:
        is_abbreviation = word.text.removesuffix("s").isupper() and len(word.text) <= LONGEST_ABBREVIATION
        if is_abbreviation and (not word.is_possessive or question_words.is_spelled_out(word.text, narrower.prose)):
            return False
    return _is_in_their_language(narrower)


def _is_known(narrower: Narrower, word: str) -> bool:
    return narrower.has_word(word) or bool(question_words.meant_by(word, narrower.prose_words))


def _is_in_their_language(narrower: Narrower) -> bool:
    """In another language than that of the passages, a name may be spelled otherwise."""
    texts = [narrower.text_of(each) for each in narrower.candidates[:LEADING]]
    if narrower.is_english and all(question_words.is_english(each) or not may_be_foreign(each) for each in texts):
        return True
    own = [each.text for each in narrower.words if each.text.islower() and not each.is_stop_word]
    has = set(analyzer.terms(" ".join(texts)))
    return 2 * sum(not has.isdisjoint(analyzer.terms(word)) for word in own) >= max(len(own), 1)
