"""What still holds of a message with an outdated fact or an unapproved instruction in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from wellread.memory.facts import WITHDRAWN
from wellread.memory.language.instructions import instructions_in, is_directive
from wellread.memory.language.speech import Sentence, core_of, sentences
from wellread.memory.language.statements import claims_in, clause_spans, stands_alone
from wellread.memory.language.wording import gist, stands_in
from wellread.splitting import Span
from wellread.store.memories import MemoryFilter, MemoryRow, MemoryRows

PARTIAL = "partial"  # in the details of a message that has been cut down; never stored
FEWEST_WORDS = 3  # of a clause that says something without its neighbours


def current_rows(memories: MemoryRows, rows: Iterable[MemoryRow], memory_filter: MemoryFilter) -> dict[int, MemoryRow]:
    """The rows that hold, by id. Spaces replace what is cut from a message, so that its pieces still fit."""
    kept = (
        _remainder(memories, row, memory_filter) if row.withheld or memory_filter.has_ended(row) else row
        for row in rows
    )
    return {row.id: row for row in kept if row}


def current_with_ids(memories: MemoryRows, ids: Iterable[int], memory_filter: MemoryFilter) -> dict[int, MemoryRow]:
    return current_rows(memories, memories.with_ids(ids, memory_filter).values(), memory_filter)


def text_of(row: MemoryRow) -> str:
    return re.sub(r" {2,}", " ", row.text).strip() if PARTIAL in row.details else row.text


def without_repeats(memories: MemoryRows, rows: Sequence[MemoryRow]) -> list[MemoryRow]:
    """Leaves out the messages that state no more than the facts among the rows."""
    told: dict[str | None, list[str]] = {}
    for listed in memories.evidence(each.id for each in rows if each.form == "fact").values():
        for each in listed:
            told.setdefault(each.message, []).append(each.quote)
    return [
        row
        for row in rows
        if row.key not in told
        or not all(is_told(each.text, told[row.key]) for each in sentences(row.text) if each.mood == "statement")
    ]


def is_told(sentence: str, quotes: Sequence[str]) -> bool:
    """The quotations leave at most a word of it."""
    within = [each for each in quotes if stands_in(each, sentence) or stands_in(sentence, each)]
    return bool(within) and len({*gist(core_of(sentence))}.difference(*map(gist, within))) <= 1


def _remainder(memories: MemoryRows, message: MemoryRow, memory_filter: MemoryFilter) -> MemoryRow | None:
    """The message without its outdated or instructing sentences. None if too little is left."""
    if WITHDRAWN in message.details:
        return None
    parsed, letters = sentences(message.text), list(message.text)
    cuts = [_lapsed(memories, message, parsed, memory_filter)] if memory_filter.has_ended(message) else []
    cuts += [_instructing(memories, message, parsed)] if message.withheld else []
    if not all(cuts):  # the cause is not known, so it may lie anywhere
        return None
    for start, end in chain(*cuts):
        letters[start:end] = " " * (end - start)
    text = _rejoined("".join(letters), parsed)
    if not any(len(each.core.split()) >= FEWEST_WORDS or not each.core.isascii() for each in sentences(text)):
        return None
    return replace(
        message, text=text, until=None, expires=None, withheld=False, details=message.details | {PARTIAL: True}
    )


def _lapsed(
    memories: MemoryRows, message: MemoryRow, parsed: Sequence[Sentence], memory_filter: MemoryFilter
) -> list[Span]:
    ended = {each.id: each for each in memories.resting_on(message.key) if memory_filter.has_ended(each)}
    spans: list[Span] = []
    for id_, evidence in memories.evidence(ended).items():
        value = ended[id_].details.get("value", "")
        for quote in (each.quote for each in evidence if each.message == message.key):
            # A model's quotation may begin and end within sentences.
            quoted = _quoted(parsed, quote) or [each for each in parsed if stands_in(value, each.text)]
            if not quoted:
                return []
            spans += (span for each in quoted for span in _outdated(each, quote, value))
    return spans


def _instructing(memories: MemoryRows, message: MemoryRow, parsed: Sequence[Sentence]) -> list[Span]:
    """Only plain statements stay, and none that a reviewer has to decide on."""
    quotes = [*memories.proposed_from(message.key), *(each.quote for each in instructions_in(message.text, parsed))]
    quotes += (each.quote for each in claims_in(parsed, message.said) if each.for_team)
    proposed = {each for quote in quotes for each in _quoted(parsed, quote)}
    cut = (
        each
        for each in parsed
        if each in proposed or each.mood not in ("statement", "fragment") or is_directive(each.text)
    )
    return [(each.start, each.end) for each in cut] if proposed else []


def _quoted(parsed: Sequence[Sentence], quote: str) -> list[Sentence]:
    return [each for each in parsed if stands_in(quote, each.text) or stands_in(each.text, quote)]


def _outdated(sentence: Sentence, quote: str, value: str) -> Iterator[Span]:
    """The clauses that state the fact, or the whole sentence if they cannot be told."""
    clauses = {span: sentence.text[slice(*span)] for span in clause_spans(sentence.text)}
    quoted = [span for span, words in clauses.items() if stands_in(quote, words) or stands_in(words, quote)]
    named = [span for span in quoted if stands_in(value, clauses[span])]
    for start, end in named or quoted or clauses:
        yield sentence.start + start, sentence.start + end


def _rejoined(text: str, parsed: Sequence[Sentence]) -> str:
    """Drops the commas and conjunctions that a cut leaves behind. A clause that has lost its subject gets it back."""
    letters = list(text)
    for sentence in parsed:
        if (cut := text[sentence.start : sentence.end]) == sentence.text:
            continue
        left = [words for span in clause_spans(sentence.text) if (words := cut[slice(*span)].strip())]
        if left and not cut[0].strip() and not stands_alone(left[0]):
            left[0] = f"{sentence.core.split()[0]} … {left[0]}" if len(left[0].split()) >= FEWEST_WORDS else ""
        joined = ", ".join(filter(None, left))
        whole = joined[:1].upper() + joined[1:] + "." * joined[-1:].isalnum()
        letters[sentence.start : sentence.end] = whole.rjust(len(cut)) if len(whole) <= len(cut) else cut
    return "".join(letters)
