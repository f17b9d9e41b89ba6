"""`DocumentNames`: the words and dates in the paths of a collection's documents, to look a question's words up in."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import regex

from wellread.retrieval.analyzer import fold, light_stem, stem
from wellread.retrieval.dates import NamedDate, dates_in
from wellread.store.documents import DocumentLabel
from wellread.store.relative_paths import RelativePaths

LONGEST_TITLE = 6  # words; a longer one says what a document finds, and names nothing
WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_JOINT = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=(?<!\d)(?:19|20)\d\d)(?=\p{L})|(?<=\p{L}{3})(?=\d)")
_MAY_HAVE_A_DATE = regex.compile(r"(?i)(?:19|20)\d\d|\d[ _-]\p{L}{3}|\p{L}{3}[ _-]\d\d?(?!\d)")


class DocumentNames:
    def __init__(self, labels: Iterable[DocumentLabel], paths: RelativePaths) -> None:
        self.labels = {each.id: each for each in labels}
        self.names = {id_: paths.name(each.path) for id_, each in self.labels.items()}
        self.by_words = defaultdict[str, set[int]](set)  # by one word of the path, or two in a row
        self.by_whole = defaultdict[str, set[int]](set)  # by all words of a file's or folder's name, if it has several
        self.by_title = defaultdict[str, set[int]](set)
        self.by_file = defaultdict[str, set[int]](set)
        for id_, name in self.names.items():
            self.by_file[fold(name.rpartition("/")[2])].add(id_)
            for part in os.path.splitext(name)[0].split("/"):
                keys, whole = _keys_of(part)
                for key in keys:
                    self.by_words[key].add(id_)
                if whole:
                    self.by_whole[whole].add(id_)
            if (title := self.labels[id_].title) and title.count(" ") < LONGEST_TITLE:
                for key in _keys_of(title)[0]:
                    self.by_title[key].add(id_)

    @cached_property
    def extensions(self) -> set[str]:
        return {os.path.splitext(each)[1] for each in self.by_file}

    def dates_of(self, id_: int, *, any_language: bool) -> Sequence[NamedDate]:
        """The most exact ones in its path."""
        name = os.path.splitext(self.names.get(id_, ""))[0]
        return () if name.isdigit() and self._are_numbered else _dates_in_path(name, any_language)

    @cached_property
    def _are_numbered(self) -> bool:
        """Among 1.md, 2.md and so on, 2019.md is no year."""
        return any(name.isdigit() and not dates_in(name) for name, _ in map(os.path.splitext, self.names.values()))


def keys_for(words: Sequence[str]) -> set[str]:
    """Under which a name has these words, whether it writes them apart or as one."""
    return {"".join(map(_key, words)), _key("".join(words))}


def found_under(table: Mapping[str, set[int]], words: Sequence[str]) -> set[int]:
    return set().union(*(table.get(key, ()) for key in keys_for(words)))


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


@lru_cache(maxsize=50_000)
def _dates_in_path(name: str, any_language: bool) -> Sequence[NamedDate]:
    found = dates_in(name, any_language=any_language) if _MAY_HAVE_A_DATE.search(name) else []
    return [each for each in found if each.precision == max(other.precision for other in found)]
