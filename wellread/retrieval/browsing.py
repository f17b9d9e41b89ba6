"""`CollectionBrowser`: what a search for the best passages cannot tell. It lists, names, counts and reads in order."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import PurePath

import regex

from wellread.errors import UsageError
from wellread.paths import TEXT_PREFIX
from wellread.retrieval import outlines
from wellread.retrieval.analyzer import STOP_WORDS, Phrase, fold, light_stem, stem, surface
from wellread.retrieval.context import name_of, trail
from wellread.retrieval.filters import Filter
from wellread.retrieval.outlines import ChunkSpan, OutlineSection
from wellread.retrieval.retriever import Retriever, checked_query
from wellread.store import documents, relative_paths
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow
from wellread.store.relative_paths import RelativePaths

LONGEST_PHRASE = 300  # characters
MOST_OPENED = 100  # documents, to look for a part in
MOST_EXTENSIONS = 50  # that one question can name
_EXTENSION = regex.compile(r"(?<=\S)\.(?=\d*[a-z])[a-z\d]{1,10}(?![a-z\d_]|\.[a-z\d])")
_IN_A_NAME = regex.compile(r"(?V1)[[\w./-]--[\p{Han}\p{Hiragana}\p{Katakana}]]")
_JOINT = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{L})(?=\d)|(?<=\d)(?=\p{L})")


@dataclass(frozen=True)
class Mention:
    first: StoredChunk
    count: int  # in the whole document
    phrase: Phrase

    @property
    def document(self) -> DocumentRow:
        return self.first.document

    @property
    def sentence(self) -> ChunkSpan:
        """The first sentence or row that has the words. If only a heading has them, the first under it."""
        text, every = self.first.chunk.text, outlines.sentences_of(self.first)
        found = next((each for each in every if self.phrase.count_in(each.text, text)), None)
        return found or (ChunkSpan(self.first, 0, len(text)) if self.phrase.count_in(text) else every[0])


@dataclass(frozen=True)
class Mentions:
    words: str
    found: list[Mention]  # one for each document, in the order of their paths

    @property
    def count(self) -> int:
        return len(self.found)


class CollectionBrowser:
    """It keeps to the filter, and shows no file of secrets. Make one for each question: it keeps what it has read."""

    def __init__(self, retriever: Retriever, collection: Collection, where: Filter | None = None) -> None:
        self.collection = collection
        self._retriever, self._where = retriever, where or Filter()

    def documents(self, named: str = "", *, folder: str = "", where: Filter | None = None) -> list[DocumentRow]:
        """In the order of their paths. `named` gives words of the path or title, and `where` types, dates and tags."""
        found = self._passing(where, self._every) if where else self._every
        if folder := _comparable(folder).strip("/"):
            found = [each for each in found if self._is_in(each, folder)]
        if "*" in named:
            return self._passing(Filter(path=named), found)
        return self._with_words(named, found) if named.strip() else list(found)

    def read_by(self, readers: Sequence[str]) -> list[DocumentRow]:
        with self._retriever.database.reading() as connection:
            found = documents.read_by(connection, self.collection, readers)
        return self._shown(found)

    def name(self, document: DocumentRow) -> str:
        """Its path from the ingested folder. With several folders, that begins with the folder's name."""
        return self._paths.name(document.path)

    def resolve(self, name: str) -> list[DocumentRow]:
        """The documents that a path, a folder, a title or some words of these stand for. Empty if nothing fits."""
        name = name.strip().strip("\"'`“”")[:1000]
        if not (asked := _comparable(name).strip("/")):
            return []
        if "*" in name:
            return self.documents(name)
        named = self.named_in(name)
        if len(named) > 1:
            named = [each for each in named if fold(self.name(each)) == asked] or named
        return (
            named
            or [each for each in self._every if f"/{_comparable(each.path)}".endswith(f"/{asked}")]
            or self._closest(name, self._with_words(name, self._every))
            or self._without_last_word(name)
        )

    def named_in(self, question: str) -> list[DocumentRow]:
        """The files that it names with their extension. Of several with one name, those whose folder it names."""
        asked = _comparable(question)
        ends = list(islice(_EXTENSION.finditer(asked), MOST_EXTENSIONS))
        if not ends:
            return []
        with self._retriever.database.reading() as connection:
            paths = documents.paths_ending_in(connection, self.collection, {each[0] for each in ends})
            ids = [id_ for id_, path in paths.items() if _comparable(path.rpartition(os.sep)[2]) in asked]
            rows = sorted(documents.by_id(connection, ids).values(), key=lambda each: each.path)
        shown, words, named = self._shown(rows), surface(question), dict[int, DocumentRow]()
        for end in ends:
            fits = [
                (length, sum(surface(part) in words for part in self._folders(each) if fold(part) not in STOP_WORDS))
                for each in shown
                for length in [max(_tail_length(asked[: end.end()], path) for path in (each.path, self.name(each)))]
            ]
            best = max(fits, default=None)
            named |= {each.id: each for each, fit in zip(shown, fits, strict=True) if fit[0] and fit == best}
        return list(named.values())

    def mentions(self, words: str) -> Mentions:
        """Every document whose text or headings have the word or phrase, in any inflection."""
        words = checked_query(words).strip("\"'“”")
        if len(words) > LONGEST_PHRASE or not (phrase := Phrase(words)).words:
            raise UsageError(f"Give a word or a phrase to look for, of at most {LONGEST_PHRASE} characters.")
        first, counts, in_text = dict[int, StoredChunk](), Counter[int](), set[int]()
        seen = set[tuple[object, ...]]()  # headings and tables' headers, which their chunks repeat
        for stored in self._retriever.having(self.collection, phrase.choices):
            id_, chunk = stored.document.id, stored.chunk
            header, _, body = chunk.text.partition("\n") if chunk.kind == "table" else ("", "", chunk.text)
            around = [
                each for each in (*trail(stored.document.title, chunk.heading), header) if (id_, each) not in seen
            ]
            seen.update((id_, each) for each in around)
            own = phrase.count_in(body)
            if count := own + sum(phrase.count_in(each, chunk.text) for each in around if each and each != body):
                counts[id_] += count
                if id_ not in first or (own and id_ not in in_text):
                    first[id_] = stored
                if own:
                    in_text.add(id_)
        shown = self._shown(sorted((each.document for each in first.values()), key=lambda each: each.path))
        return Mentions(words, [Mention(first[each.id], counts[each.id], phrase) for each in shown])

    def whole(self, document: DocumentRow) -> Sequence[StoredChunk]:
        return self._retriever.whole(self.collection, document.id) if self._shown([document]) else []

    def outline(self, document: DocumentRow) -> list[OutlineSection]:
        return outlines.outline_of(self.whole(document))

    def locate(self, document: DocumentRow, part: str) -> list[ChunkSpan]:
        """A page, slide, sheet, section or clause, as its span in each of its chunks."""
        whole = self.whole(document)
        if not (found := outlines.locate(whole, part)):
            raise outlines.missing(whole, self.name(document), part)
        return found

    def locate_in_each(self, among: Sequence[DocumentRow], part: str) -> list[list[ChunkSpan]]:
        """For each document that has the part. Of many, only those that have its number or words are opened."""
        if len(among) > MOST_OPENED:
            likely = {each.document.id for each in self.mentions(outlines.words_of(part)).found}
            among = [each for each in among if each.id in likely]
            if not 0 < len(among) <= MOST_OPENED:
                raise UsageError(f'There are too many documents to look for "{part[:80]}" in each. Name the file.')
        return [found for each in among if (found := outlines.locate(self.whole(each), part))]

    def read(self, document: DocumentRow, part: str) -> list[StoredChunk]:
        return list({each.stored.id: each.stored for each in self.locate(document, part)}.values())

    def _shown(self, some: Iterable[DocumentRow]) -> list[DocumentRow]:
        return self._retriever.shown(self.collection, self._where, some)

    def _passing(self, where: Filter, some: Iterable[DocumentRow]) -> list[DocumentRow]:
        return self._retriever.shown(self.collection, replace(where, attached=self._where.attached), some)

    @cached_property
    def _every(self) -> list[DocumentRow]:
        return self._retriever.documents(self.collection, self._where)

    @cached_property
    def _paths(self) -> RelativePaths:
        with self._retriever.database.reading() as connection:
            return relative_paths.of_collection(connection, self.collection.id)

    def _folders(self, document: DocumentRow) -> list[str]:
        return self.name(document).split("/")[:-1]

    def _is_in(self, document: DocumentRow, folder: str) -> bool:
        """A folder above the ingested one counts only as the start of a whole path."""
        path = f"/{_comparable(self._paths.linked(document.path)).lstrip('/')}"
        if (inner := f"/{folder}/") not in path:
            return False
        at_top = path.removesuffix(fold(self.name(document))).endswith(inner)
        return at_top or path.startswith(inner) or inner in f"/{fold(self.name(document))}"

    def _with_words(self, name: str, among: Sequence[DocumentRow]) -> list[DocumentRow]:
        """Those whose path or title has each word, and the numbers in that order."""
        folder, _, _ = _comparable(name).rstrip("/").rpartition("/")
        asked = _name_words(name)
        numbers = [word for word in asked if word.isdigit()]

        starts = [
            word if word.isdigit() else word[:3]
            for word in asked
            if (word.isascii() and len(word) > 3) or word.isdigit()
        ]

        def fits(document: DocumentRow) -> bool:
            rough = fold(f"{self._paths.linked(document.path)} {document.title}")
            if not all(each in rough for each in starts):  # which spares most documents the rest
                return False
            own = _name_words(f"{self.name(document)} {document.title or ''}", keeps_all=True)
            rest = iter(own)
            return all(word in own for word in asked) and all(number in rest for number in numbers)

        found = [each for each in among if asked and fits(each) and (not folder or self._is_in(each, folder))]
        return found or [each for each in among if self._is_in(each, _comparable(name).strip("/"))]

    def _closest(self, name: str, fitting: Sequence[DocumentRow]) -> list[DocumentRow]:
        """A whole name beats a part of one. Small words count here, since a folder may be called A."""
        asked = set(_name_words(name, keeps_all=True))

        def fit(document: DocumentRow) -> tuple[int, int]:
            folders = [set(_name_words(each, keeps_all=True)) for each in self._folders(document)]
            names = [set(_name_words(each)) for each in (name_of(document.path), document.title or "")]
            whole = [each for each in (*names, *folders) if each and each <= asked]
            return len(set().union(*whole)), bool(names[0] and names[0] <= asked)

        fits = list(map(fit, fitting))
        best = max(fits, default=None)
        return [each for each, own in zip(fitting, fits, strict=True) if own == best]

    def _without_last_word(self, name: str) -> list[DocumentRow]:
        """People add what kind of thing it is: "the troubleshooting guide". The rest must then be a whole name."""
        rest, _, last = name.rpartition(" ")
        if not (last.isalpha() and last.islower() and (asked := set(_name_words(rest)))):
            return []
        return [
            each
            for each in self._closest(rest, self._with_words(rest, self._every))
            if asked in (set(_name_words(own)) for own in (name_of(each.path), each.title or "", *self._folders(each)))
        ]


def _comparable(path: str) -> str:
    return fold(path.removeprefix(TEXT_PREFIX)).replace("\\", "/").removeprefix("./")


def _tail_length(text: str, path: str) -> int:
    """How many characters of the path's end the text ends with, as a name of its own and not within a longer one."""
    parts = PurePath(_comparable(path)).as_posix().split("/")
    for tail in ("/".join(parts[n:]) for n in range(len(parts))):
        if text.endswith(tail) and not _IN_A_NAME.match(text.removesuffix(tail).removesuffix("./")[-1:]):
            return len(tail)
    return 0


def _name_words(name: str, *, keeps_all: bool = False) -> list[str]:
    words = surface(_JOINT.sub(" ", name)).split()
    if keeps_all:
        words += set(surface(name).split()) - set(words)  # "YouTube" is also written "youtube"
    return [_name_key(word) for word in words if keeps_all or word not in STOP_WORDS]


@lru_cache(maxsize=50_000)
def _name_key(word: str) -> str:
    if word.isdigit():
        return word.lstrip("0") or "0"
    return stem(word) if word.isascii() else light_stem(word)
