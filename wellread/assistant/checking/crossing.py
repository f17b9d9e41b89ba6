"""Backing for a sentence in another language than its source: figures, names and a multilingual embedder."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from wellread.assistant.checking.backing import Objection
from wellread.assistant.checking.claims import Claim
from wellread.assistant.checking.evidence import EvidencePassage, Statement
from wellread.assistant.checking.likeness import Likeness
from wellread.assistant.checking.words import DENYING, ContentWord, wording_of

SAME_MEANING, SAME_MEANING_WITH_FIGURES = 0.6, 0.35  # cosines
SAME_NAME = 0.7  # of their letters: Warszawa, Warsaw
STATEMENTS_EMBEDDED = 60


def back_across(claim: Claim, passages: Sequence[EvidencePassage], likeness: Likeness) -> list[Statement] | Objection:
    statements = [statement for passage in passages for statement in passage.statements]
    for word in claim.content:
        if word.figure and not any(passage.has(word) for passage in passages):
            return Objection(f"The figure {word.text} is not in the passages.")
        if word.is_name and not any(_may_name(word, passage) for passage in passages):
            return Objection(f"The name {word.text} is not in the passages.")
    holding = [each for each in statements if all(each.has(word) or each.implies(word) for word in claim.figures)]
    if not likeness.is_multilingual:
        if claim.figures and holding:
            return [max(holding, key=lambda each: sum(map(each.has, claim.content)))]
        return Objection("This cannot be checked in another language than its passage's: quote the passage.")
    read = list(dict.fromkeys([*holding[:STATEMENTS_EMBEDDED], *statements[:STATEMENTS_EMBEDDED]]))
    wordings = [wording_of(each.words) if each.cells else each.text for each in read]
    cosines = dict(zip(read, likeness.between(wording_of(claim.words), wordings), strict=True))
    best = max(holding[:STATEMENTS_EMBEDDED], key=lambda each: cosines[each], default=None)
    needed = SAME_MEANING_WITH_FIGURES if claim.figures else SAME_MEANING
    if not best or cosines[best] < max(needed, max(cosines.values()) - 0.1):
        return Objection("No passage says this.")
    denies = any(word.is_denied or word.stems & DENYING for word in best.words)
    if any(word.is_denied for word in claim.words) and not denies:
        return Objection(f"Passage [{best.passage.source.n}] does not deny this.")
    return [best]


def _may_name(word: ContentWord, passage: EvidencePassage) -> bool:
    """A name in another script cannot be compared, and is let through."""
    if passage.has(word) or word.plain.isascii() == (passage.language in ("cyrillic", "han")):
        return True
    return any(SequenceMatcher(None, word.plain, other).ratio() >= SAME_NAME for other in set(passage.surface.split()))
