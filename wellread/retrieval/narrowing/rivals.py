"""Which documents are of one kind with the named ones, and so about something else: another client, or another year."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np

from wellread.retrieval.analyzer import fold
from wellread.retrieval.dates import is_calendar_word
from wellread.retrieval.narrowing.document_names import words_of
from wellread.retrieval.narrowing.question_words import is_german, usual_case
from wellread.store.chunks import StoredChunk, matrix_of

ALIKE, ALIKE_IF_KIN = 0.85, 0.7  # cosines of one passage in two copies of a form
PassageTest = Callable[[StoredChunk], bool]


def rivals_of(candidates: Sequence[StoredChunk], named: set[int], names: Sequence[str]) -> PassageTest:
    """A rival stands where the named documents do, under another name. `names` are the proper ones that chose them."""
    own = {each.document.id: each for each in candidates if each.document.id in named}.values()
    is_copy, keys = copies_of(candidates, named), {key for each in own for key in kin_keys(each)}
    places = {each.folders[:depth] for each in own if (depth := _depth_of(names, each))}
    shapes = {_shape(each) for each in own if names} - {0}

    @cache
    def has_another_name(id_: int, first_word: str) -> bool:
        text = "\n".join(each.chunk.text for each in candidates if each.document.id == id_)
        return first_word.isalpha() and usual_case(first_word, text) == "name" and not is_german(text)

    def is_rival(stored: StoredChunk) -> bool:
        if any(stored.folders[: len(each)] == each for each in places) or _shape(stored) in shapes:
            return True
        first_word = next(iter(words_of(_parts(stored)[0])), "")
        is_kin = not keys.isdisjoint(kin_keys(stored))
        return is_kin or is_copy(stored) or (bool(names) and has_another_name(stored.document.id, first_word))

    return is_rival


def copies_of(candidates: Sequence[StoredChunk], named: set[int], *, only_kin: bool = False) -> PassageTest:
    """Whether the named documents have their own copy of a passage, with other particulars."""
    if not (own := [each for each in candidates if each.document.id in named]):
        return lambda _: False
    vectors = matrix_of(own)
    keys = {key for each in own for key in kin_keys(each)}
    forms = {(_parts(each)[-1], each.document.title) for each in own if each.document.title}

    def is_copy(stored: StoredChunk) -> bool:
        if (_parts(stored)[-1], stored.document.title) in forms:
            return True
        least = ALIKE_IF_KIN if not keys.isdisjoint(kin_keys(stored)) else math.inf if only_kin else ALIKE
        is_comparable = least < 1 and len(stored.vector) == vectors.shape[1]
        return is_comparable and bool(np.vecdot(vectors, stored.vector).max() >= least)

    return is_copy


def with_kin(candidates: Sequence[StoredChunk]) -> set[int]:
    """The documents of which there is another of the same kind."""
    keys = {each.document.id: kin_keys(each) for each in candidates}
    counts = Counter(key for own in keys.values() for key in own)
    return {id_ for id_, own in keys.items() if any(counts[key] > 1 for key in own)}


def kin_keys(stored: StoredChunk) -> set[tuple[str, str]]:
    """Documents of one kind have one title, or names that begin or end alike."""
    words, title = name_words(stored.document.path), stored.document.title
    return {*([("first", words[0]), ("last", words[-1])] if words else []), *([("title", title)] if title else [])}


@lru_cache(maxsize=4096)
def name_words(path: str) -> Sequence[str]:
    """Without numbers and dates."""
    words = map(fold, words_of(os.path.splitext(os.path.basename(path))[0]))
    return [word for word in words if not word.isdigit() and not is_calendar_word(word)]


def _parts(stored: StoredChunk) -> list[str]:
    return [*stored.folders, os.path.basename(stored.document.path)]


def _depth_of(names: Sequence[str], stored: StoredChunk) -> int:
    """How many folders lie above the part of its path that has a name."""
    for depth, part in enumerate(map(fold, _parts(stored))):
        if any(name == part or (name[1:] and name[:4] in part) for name in map(fold, names)):
            return depth
    return 0


def _shape(stored: StoredChunk) -> int:
    """How many words stand before the year in its name: acme_2023_report is of a kind with zenith_2021_results."""
    words = words_of(_parts(stored)[-1])
    return next((at for at, word in enumerate(words[:-2]) if word.isdigit() and len(word) == 4), 0)
