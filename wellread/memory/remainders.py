"""What still holds of a message after one of its facts has been superseded or has expired."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from wellread.ingest.sentences import Span
from wellread.memory.facts import WITHDRAWN
from wellread.memory.language.speech import Sentence, sentences
from wellread.memory.language.statements import clause_spans, stands_alone
from wellread.memory.language.wording import stands_in
from wellread.store.memory.items import Item, Items, Sieve

PARTIAL = "partial"  # in the details of a message as it is given here, and never stored
FEWEST_WORDS = 3  # of a clause that says something without its neighbours


def standing(items: Items, rows: Iterable[Item], sieve: Sieve) -> dict[int, Item]:
    """The rows that hold, by id. In a lapsed message, spaces replace the outdated words, so that pieces still fit."""
    kept = (_remainder(items, row, sieve) if sieve.has_ended(row) else row for row in rows)
    return {row.id: row for row in kept if row}


def with_ids(items: Items, ids: Iterable[int], sieve: Sieve) -> dict[int, Item]:
    return standing(items, items.with_ids(ids, sieve).values(), sieve)


def text_of(item: Item) -> str:
    return re.sub(r" {2,}", " ", item.text).strip() if PARTIAL in item.details else item.text


def _remainder(items: Items, message: Item, sieve: Sieve) -> Item | None:
    lapsed = {each.id: each for each in items.resting_on(message.key) if sieve.has_ended(each)}
    if WITHDRAWN in message.details or not lapsed:
        return None
    parsed, letters = sentences(message.text), list(message.text)
    for id_, evidence in items.evidence(lapsed).items():
        for quote in (each.quote for each in evidence if each.message == message.key):
            value = lapsed[id_].details.get("value", "")
            quoted = [each for each in parsed if stands_in(quote, each.text) or stands_in(each.text, quote)]
            if not quoted:  # a model's quotation may begin and end within sentences
                quoted = [each for each in parsed if stands_in(value, each.text)]
            if not quoted:
                return None
            for start, end in (span for each in quoted for span in _outdated(each, quote, value)):
                letters[start:end] = " " * (end - start)
    text = _mended("".join(letters), parsed)
    if not any(len(each.core.split()) >= FEWEST_WORDS or not each.core.isascii() for each in sentences(text)):
        return None
    return replace(message, text=text, until=None, expires=None, details=message.details | {PARTIAL: True})


def _outdated(sentence: Sentence, quote: str, value: str) -> Iterator[Span]:
    """The clauses that state the fact, or the whole sentence if they cannot be told."""
    clauses = {span: sentence.text[slice(*span)] for span in clause_spans(sentence.text)}
    quoted = [span for span, words in clauses.items() if stands_in(quote, words) or stands_in(words, quote)]
    named = [span for span in quoted if stands_in(value, clauses[span])]
    for start, end in named or quoted or clauses:
        yield sentence.start + start, sentence.start + end


def _mended(text: str, parsed: Sequence[Sentence]) -> str:
    """Drops the joints that a cut leaves behind. A clause that has lost its subject gets it back."""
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
