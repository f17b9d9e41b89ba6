"""`DocumentNames`: the words and dates in the paths of a collection's documents, to look a question's words up in."""

import os
import threading
from collections import defaultdict
from collections.abc import Sequence, Set
from functools import cached_property, lru_cache, reduce
from itertools import pairwise
from operator import and_
from typing import Literal

import numpy as np
import regex
from numpy.typing import NDArray

from wellread.retrieval.analyzer import STOP_WORDS, fold, light_stem, stem
from wellread.retrieval.dates import NamedDate, dates_in
from wellread.store.documents import DocumentLabels
from wellread.store.relative_paths import RelativePaths

LONGEST_TITLE = 6  # words; a longer one says what a document finds, and names nothing
MOST_TAKEN_APART = 100  # names, for a common word
BLOCK = 2**18  # bytes that are searched together, so that they stay in the processor's cache
WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_JOINT = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=(?<!\d)(?:19|20)\d\d)(?=\p{L})|(?<=\p{L}{3})(?=\d)")
_MAY_HAVE_A_DATE = regex.compile(r"(?i)(?:19|20)\d\d|\d[ _-]\p{L}{3}|\p{L}{3}[ _-]\d\d?(?!\d)")


Table = Literal["words", "whole", "title"]  # by one word or two in a row, by all words of a name, or by a title's


class DocumentNames:
    """A path is taken apart only once a question has some letters of it, so that a large collection opens quickly."""

    def __init__(self, labels: DocumentLabels, paths: RelativePaths) -> None:
        self.labels, self.paths = labels, paths
        lines = (f"{paths.name(path)}\n{_short_title(labels.titles.get(id_))}" for id_, path in labels.paths.items())
        # Capitals show where a word may begin. Folding loses them, and then a word may begin anywhere.
        cased = b"\0".join(
            [*(each.encode() if each.isascii() else _encoded(fold(each)).upper() for each in lines), b""]
        )
        # One array of bytes, since NumPy searches that in a fraction of the time of a loop over lines.
        self._ids, self._bytes = np.fromiter(labels.paths, np.int64), cased.lower()
        self._cased = np.frombuffer(cased, np.uint8)
        self._text = np.frombuffer(self._bytes, np.uint8)
        self._ends = np.flatnonzero(self._text == 0)
        self._tables, self._read = defaultdict[tuple[Table, str], set[int]](set), set[int]()
        self._reading = threading.Lock()
        self.containing, self._places = lru_cache(256)(self._containing), lru_cache(32)(self._search)

    def name(self, id_: int) -> str:
        """Its path from the ingested folder."""
        return self.paths.name(self.labels.paths[id_]) if id_ in self.labels.paths else ""

    def with_words(self, table: Table, words: Sequence[str], if_common: Set[int] | None = None) -> set[int]:
        """Whether a name writes them apart or as one. If very many may have them, only `if_common` are looked at."""
        keys = list(map(_key, words))
        if not keys or (len(keys) == 1 and keys[0].isdigit()):
            return set()  # a number alone is no key, and many paths have its digits
        first, *others = map(_start_of, words)
        is_a_letter = keys == [first] and len(first) == 1  # which has no other forms, and is in most names
        likely = reduce(and_, map(self.containing, others), self.containing(first, begins=True, ends=is_a_letter))
        likely = likely & if_common if if_common is not None and len(likely) > MOST_TAKEN_APART else likely
        with self._reading:
            for id_ in likely - self._read:
                self._take_apart(id_)
            joined = ("".join(keys), _key("".join(words)))
            return {id_ for key in joined for id_ in likely.intersection(self._tables.get((table, key), ()))}

    def has_extension(self, extension: str) -> bool:
        return bool(self.containing(f"{extension}\n"))

    def dates_of(self, id_: int, *, any_language: bool) -> Sequence[NamedDate]:
        """The most exact ones in its path."""
        name = os.path.splitext(self.name(id_))[0]
        return () if name.isdigit() and self._are_numbered else _dates_in_path(name, any_language)

    def _containing(self, letters: str, *, begins: bool = False, ends: bool = False) -> frozenset[int]:
        """With `begins` or `ends`, only where a word may begin or end with them."""
        if not letters:
            return frozenset(self.labels.paths)
        starts = self._places(sought := _encoded(letters))
        for edge in [0] * begins + [len(sought)] * ends:
            starts = starts[~(_is_small(self._text[starts + edge - 1]) & _is_small(self._cased[starts + edge]))]
        return frozenset(self._ids[np.searchsorted(self._ends, starts)].tolist())

    def _search(self, sought: bytes) -> NDArray[np.intp]:
        if not all(byte in self._bytes for byte in sought):  # as where the names are in another script
            return np.empty(0, np.intp)
        found, end = [np.empty(0, np.intp)], len(self._text) - len(sought) + 1
        for first in range(0, end, BLOCK):
            last = min(first + BLOCK, end)
            fits = (self._text[first + offset : last + offset] == byte for offset, byte in enumerate(sought[:3]))
            found.append(first + np.flatnonzero(reduce(and_, fits)))
        starts = np.concatenate(found)
        for offset in range(3, len(sought)):
            starts = starts[self._text[starts + offset] == sought[offset]]
        return starts

    def _take_apart(self, id_: int) -> None:
        self._read.add(id_)
        for part in os.path.splitext(self.name(id_))[0].split("/"):
            keys, whole = _keys_of(part)
            for key in keys:
                self._tables["words", key].add(id_)
            self._tables["whole", whole].add(id_)
        for key in _keys_of(_short_title(self.labels.titles.get(id_)))[0]:
            self._tables["title", key].add(id_)

    @cached_property
    def _are_numbered(self) -> bool:
        """Among 1.md, 2.md and so on, 2019.md is no year."""
        names = (self.paths.name(path).partition(".")[0] for path in self.labels.paths.values())
        return any(name.isdigit() and not dates_in(name) for name in names)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _is_small(letters: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return (letters >= ord("a")) & (letters <= ord("z"))


def _short_title(title: str | None) -> str:
    """The start of a title that reads as a name, such as "The Acme Company". Any other only says what it is about."""
    if not title or len(words := title.split(None, LONGEST_TITLE)) > LONGEST_TITLE:
        return ""
    own = [each for each in words if each.lower() not in STOP_WORDS]
    return "" if any(each[0].islower() for each in own) else " ".join(own[:2])


def words_of(name: str) -> list[str]:
    return WORD.findall(_JOINT.sub(" ", name))


@lru_cache(maxsize=50_000)
def _keys_of(name: str) -> tuple[set[str], str]:
    """Of each word and each pair, and of the whole."""
    if name.isdigit():
        return set(), ""
    keys = [_key(word) for word in words_of(name)]
    pairs = [first + second for first, second in pairwise(keys)]
    with_letters = {key for key in (*keys, *pairs, *map(_key, WORD.findall(name))) if not key.isdigit()}
    return with_letters, "".join(keys) if len(keys) > 1 else ""


@lru_cache(maxsize=50_000)
def _key(word: str) -> str:
    word = fold(word)
    if not word.isalpha():
        return word.lstrip("0") or "0"
    return stem(word) if word.isascii() else light_stem(word, len(word))


@lru_cache(maxsize=1000)
def _start_of(word: str) -> str:
    """Letters that each form of it has. A stem may end otherwise: that of "fly" is "fli"."""
    key = _key(word)
    start = key[:4] if len(key) > 4 else key[:3]
    return os.path.commonprefix([start, fold(word)]) if word.isalpha() else start  # noqa: RUF071


@lru_cache(maxsize=50_000)
def _dates_in_path(name: str, any_language: bool) -> Sequence[NamedDate]:
    found = dates_in(name, any_language=any_language) if _MAY_HAVE_A_DATE.search(name) else []
    return [each for each in found if each.precision == max(other.precision for other in found)]
