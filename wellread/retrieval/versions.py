"""Copies and versions of one passage in several files: one stands for them, and names the others."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

import numpy as np

from wellread.retrieval import analyzer
from wellread.retrieval.context import name_of, source_of, trail
from wellread.retrieval.filters import date_of
from wellread.retrieval.indexes import Scores
from wellread.retrieval.narrowing.question_words import identifiers_in
from wellread.store.chunks import StoredChunk, matrix_of
from wellread.store.documents import DocumentRow

LOOKED_AT = 25  # of the best hits
LEAST_COSINE = 0.85  # spares most pairs the comparison of their words
LEAST_LIKENESS = 0.8  # the share of words that stand in both, in order
REPEATED = 0.8  # the share of its runs of three words that better hits from its own file already have
MOST_VERSIONS = 4  # more are a form that was filled in many times, such as an invoice
SAME_MOMENT = 60  # seconds; files that were copied or checked out together say nothing of their age
_VERSION_WORDS = re.compile(r"\b(?:v|ver|version|rev|copy|of|final|draft|old|new|latest|current|updated|backup)\b")
_SET_ASIDE = re.compile(r"(?:archiv\w*|old|backups?|superseded|previous)(?: versions?)?")  # a folder's whole name
_VERSION_NUMBER = re.compile(
    r"(?<![a-z\d])(?:(?:v|ver|version|rev)\W?(\d+(?:\.\d+)*)|(?:fy)?((?:19|20)\d\d(?:\W?\d\d){0,2})(?!\d))"
)
_COUNTER = re.compile(  # other numbers that tell versions apart: 15-03-2024, 1.2, (2), "draft 2", "3rd edition"
    r"\d+(?:[-./]\d+){2}|v?\d+\.\d+|\(\d+\)|\b(?:copy|draft|final|revision|edition)\W*\d+|\d+(?:st|nd|rd|th)\W+edition"
)


@dataclass(frozen=True)
class Related(StoredChunk):
    """A chunk that other files have too. If it is set back, `follows` is the path of the one that stands for it."""

    copies: tuple[DocumentRow, ...] = ()
    older: tuple[StoredChunk, ...] = ()
    newer: tuple[DocumentRow, ...] = ()
    follows: str | None = None


def gather_versions(
    scores: Scores, stored: Mapping[int, StoredChunk], terms: Sequence[str]
) -> tuple[Scores, dict[int, Related]]:
    """The scores without those that are set back, and each chunk that has a relation.

    A chunk is never set back behind one that lacks a word of the query which it has.
    """
    ids, query = list(scores), frozenset(terms)
    if len(ids) < 2:
        return scores, {}
    vectors = matrix_of(stored[id_] for id_ in ids)
    compared, kept, related = [_Compared(stored[id_], query) for id_ in ids], Scores(), dict[int, Related]()
    for place, head in enumerate(compared):
        if head.stored.id in related and (related[head.stored.id].follows or head.stored.id in kept):
            continue
        if len(kept) < LOOKED_AT and head.repeats([each for each in compared[:place] if each.stored.id in kept]):
            continue
        leader = head.stored.id
        if len(kept) < LOOKED_AT and leader not in related:
            close = np.flatnonzero(np.vecdot(vectors[place + 1 :], vectors[place]) >= LEAST_COSINE) + place + 1
            others = [
                compared[at] for at in close if ids[at] not in related and compared[at].document.id != head.document.id
            ]
            leader = _relate(head, others, related) if others else leader
        kept[leader] = scores[head.stored.id]
    return kept, related


def note_newer(ids: Iterable[int], stored: Mapping[int, StoredChunk], left_out: Sequence[int]) -> dict[int, Related]:
    """A query that names an older version leaves the newer out, and should still hear of it."""
    noted = dict[int, Related]()
    for head in (_Compared(stored[id_], frozenset()) for id_ in ids if left_out):
        vectors = matrix_of([head.stored, *(stored[id_] for id_ in left_out)])
        close = (stored[left_out[int(at)]] for at in np.flatnonzero(np.vecdot(vectors[1:], vectors[0]) >= LEAST_COSINE))
        versions = [each for each in close if _Compared(each, frozenset()).is_version_of(head)]
        newer = [
            each for each in versions if _is_newer(each, head.stored) and each.chunk.text != head.stored.chunk.text
        ]
        if newer and len(versions) < MOST_VERSIONS:
            noted[head.stored.id] = _related(
                head, newer=tuple({each.document.id: each.document for each in newer}.values())
            )
    return noted


class _Compared:
    def __init__(self, stored: StoredChunk, query: frozenset[str]) -> None:
        self.stored, self.document, self._query = stored, stored.document, query
        self.is_a_form = False

    @cached_property
    def words(self) -> list[str]:
        return analyzer.surface(self.stored.chunk.text).split()

    @cached_property
    def matched(self) -> set[tuple[str, str]]:
        """The query's terms that it has. A year in a file's name is not the same as one in its table."""
        context = "\n".join([source_of(self.stored), *trail(self.document.title, self.stored.chunk.heading)])
        places = (("context", context), ("text", self.stored.chunk.text))
        return {(place, term) for place, text in places for term in self._query.intersection(analyzer.terms(text))}

    @cached_property
    def runs(self) -> list[tuple[str, ...]]:
        return _runs_of_three(self.words)

    def repeats(self, better: Sequence["_Compared"]) -> bool:
        """Whether hits from its own file have nearly all of it, and differ only in where they were cut."""
        own = [each for each in better if each.document.id == self.document.id and each.runs]
        known = {run for each in own for run in each.runs}
        flags = "".join("=" if run in known else "+" for run in self.runs) if own else ""
        if not flags or "+" in flags.strip("+") or flags.count("=") < REPEATED * len(flags):
            return False
        for edge, last_shared in ((0, flags.index("=")), (-1, flags.rindex("="))):
            if flags[edge] == "+" and all(each.runs[edge] != self.runs[last_shared] for each in own):
                return False
        shared = [each for each in own if not set(each.runs).isdisjoint(self.runs)]
        new_words = set(self.words).difference(*(each.words for each in shared))
        has_new_number = any(character.isdigit() for word in new_words for character in word)
        return not (has_new_number or self.matched.difference(*(each.matched for each in shared)))

    def is_version_of(self, other: "_Compared") -> bool:
        if not _are_akin(self.stored, other.stored) or _is_newer(self.stored, other.stored) is None:
            return False
        matcher = SequenceMatcher(None, self.words, other.words, autojunk=False)
        return matcher.quick_ratio() >= LEAST_LIKENESS and matcher.ratio() >= LEAST_LIKENESS


def _relate(head: _Compared, others: Sequence[_Compared], related: dict[int, Related]) -> int:
    """Gives the id of the one that takes the head's place."""
    text = head.stored.chunk.text.split()  # a sign or a symbol may be all the difference
    same = [each for each in others if each.stored.chunk.text.split() == text]
    differing = [each for each in others if each not in same and each.is_version_of(head)]
    if len({each.stored.chunk.text for each in differing}) >= MOST_VERSIONS:
        for each in (head, *differing):
            each.is_a_form = True
    differing = [each for each in differing if not (each.is_a_form or head.is_a_form)]
    leader, family = head, [head, *same, *differing]
    for each in differing:
        if each.matched >= head.matched and _is_newer(each.stored, leader.stored):
            leader = each
    copies = [
        each
        for each in family
        if each is not leader and each.stored.chunk.text.split() == leader.stored.chunk.text.split()
    ]
    versions = [each for each in family if each is not leader and each not in copies]
    older = [each for each in versions if _is_newer(leader.stored, each.stored)]
    newer = [each for each in versions if _is_newer(each.stored, leader.stored)]
    for each in (*copies, *older):
        follows = leader.document.path if each.matched <= leader.matched else None
        related[each.stored.id] = _related(each, newer=(leader.document,) * (each in older), follows=follows)
    if copies or older or newer:
        related[leader.stored.id] = _related(
            leader,
            copies=tuple(each.document for each in copies if related[each.stored.id].follows),
            older=tuple(related[each.stored.id] for each in older),
            newer=tuple(each.document for each in newer),
        )
    return leader.stored.id


def _related(compared: _Compared, **relations: Any) -> Related:
    own = {each.name: getattr(compared.stored, each.name) for each in fields(StoredChunk)}
    return Related(**own, **relations)


def _are_akin(one: StoredChunk, other: StoredChunk) -> bool:
    """They have one name but for its numbers and words such as "final", or one title and names that add nothing to it.

    Flat 1 is not flat 2, and what is in one client's folder is no version of what is in another's.
    """
    names = [name_of(each.document.path) for each in (one, other)]
    titles = [each.document.title or "" for each in (one, other)]
    for pair in (names, titles):
        mine, theirs = map(_serial_numbers, pair)
        if mine and theirs and mine != theirs:
            return False
    codes = _own_codes(one), _own_codes(other)
    if (all(codes) and codes[0] != codes[1]) or _subject_folders(one) != _subject_folders(other):
        return False
    if _stem(names[0]) and _stem(names[0]) == _stem(names[1]):
        return True
    title, is_a_diary = _stem(titles[0]), all(_numbers_in(each)[0][4:] and not _stem(each) for each in names)
    own, others = ({word for word in _stem(each).split() if word[1:]} - set(title.split()) for each in names)
    return bool(title) and title == _stem(titles[1]) and own == others and not is_a_diary


def _own_codes(stored: StoredChunk) -> set[str]:
    """Those of its name that its text has too. The number in INV-2041 is no year."""
    codes = (each for each in identifiers_in(name_of(stored.document.path)) if each.is_long and not each.label)
    return {each.text for each in codes if each.itself.search(stored.chunk.text)}


def _subject_folders(stored: StoredChunk) -> list[str]:
    """Without those that only hold a version, such as v2 and archive."""
    marks = (
        _SET_ASIDE.fullmatch(each.lower()) or (_numbers_in(each)[1] and not _stem(each)) for each in stored.folders
    )
    return [folder for folder, mark in zip(stored.folders, marks, strict=True) if not mark]


def _serial_numbers(name: str) -> list[str]:
    """Those that are no date and no version."""
    return re.findall(r"\d+", _VERSION_NUMBER.sub(" ", _COUNTER.sub(" ", name.lower())))


def _stem(name: str) -> str:
    return " ".join(_VERSION_WORDS.sub("", re.sub(r"[\W\d]+", " ", analyzer.fold(name))).split())


def _is_newer(one: StoredChunk, other: StoredChunk) -> bool | None:
    """By their own dates, or by their paths. None if nothing tells.

    The files' clocks only give the order of two whose names say that they are versions.
    """
    first, second = one.document, other.document
    if first.date and second.date and first.date != second.date:
        return first.date > second.date
    for mine, theirs in zip(_numbers_in(source_of(one)), _numbers_in(source_of(other)), strict=True):
        if mine and theirs and mine != theirs:
            return mine > theirs
    aside = [any(_SET_ASIDE.fullmatch(folder.lower()) for folder in each.folders) for each in (one, other)]
    if aside[0] != aside[1]:
        return aside[1]
    names = [name_of(each.path).lower() for each in (first, second)]
    marks = [[form.findall(name) for form in (_VERSION_WORDS, _VERSION_NUMBER, _COUNTER)] for name in names]
    if marks[0] == marks[1] or not (first.modified and second.modified):
        return None
    return first.modified > second.modified if abs(first.modified - second.modified) > SAME_MOMENT else None


def _numbers_in(name: str) -> list[list[int]]:
    """Its date, and its version."""
    found = _VERSION_NUMBER.findall(name.lower())
    version, day = (next(filter(None, (each[part] for each in found)), "") for part in (0, 1))
    return [[int(digit) for digit in day if digit.isdecimal()], [int(part) for part in version.split(".") if part]]


def shingles(words: Sequence[str]) -> set[tuple[str, ...]]:
    return set(_runs_of_three(words))


def _runs_of_three(words: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(words[at : at + 3]) for at in range(len(words) - 2)]


def relation_fields(stored: StoredChunk) -> dict[str, Any]:
    """Of a Hit."""
    if not isinstance(stored, Related):
        return {}
    return {
        "date": _date_shown(stored.document) if stored.older or stored.newer else None,
        "copies": [each.path for each in stored.copies],
        "older": [each.document.path for each in stored.older],
        "newer": [each.path for each in stored.newer],
    }


def related_documents(stored: StoredChunk) -> list[DocumentRow]:
    """Those that its notices name."""
    return [*stored.newer, *(each.document for each in stored.older)] if isinstance(stored, Related) else []


def version_label(stored: StoredChunk) -> str:
    """For a model, which may be shown both."""
    if not isinstance(stored, Related) or not (stored.older or stored.newer):
        return ""
    return f", {'an older' if stored.newer else 'the newest'} version, of {_date_shown(stored.document)}"


def version_notices(stored: StoredChunk) -> list[str]:
    if not isinstance(stored, Related):
        return []
    kinds = (("a newer", stored.newer), ("an older", [each.document for each in stored.older]))
    return [
        f"{_dated(stored.document)} has {kind} version, which words this differently: {_dated(each)}."
        for kind, own in kinds
        for each in own
    ]


def _date_shown(document: DocumentRow) -> str:
    """Its own, else that in its name, which may be a bare year, else the file's clock."""
    digits = "" if document.date else "".join(map(str, _numbers_in(name_of(document.path))[0]))
    return "-".join(filter(None, (digits[:4], digits[4:6], digits[6:]))) or date_of(document).isoformat()


def _dated(document: DocumentRow) -> str:
    return f"{document.path} ({_date_shown(document)})"
