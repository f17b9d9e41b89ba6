"""Finding the documents that a case names, and telling whether a passage is one of its sources."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePath

from wellread.errors import UsageError
from wellread.evaluation.cases import Source
from wellread.paths import TEXT_PREFIX, identify
from wellread.results import Hit, Passage
from wellread.retrieval.analyzer import surface
from wellread.retrieval.versions import shingles

ENOUGH_OVERLAP = 0.5  # of the shorter of a source's text and a passage


class Places:
    """A path is absolute, or starts from the folder, or is the end of one document's path."""

    def __init__(self, paths: Iterable[str], folder: Path, ids: dict[str, str] | None = None) -> None:
        self._folder, self._ids, self.paths = folder, ids, set(paths)
        self._by_name = defaultdict(list)
        for path in self.paths:
            self._by_name[_parts(path)[-1]].append(path)

    def resolved(self, source: Source) -> Source:
        return source.model_copy(update={"path": self.path_of(source.path)})

    def path_of(self, named: str) -> str:
        if self._ids:
            return self._ids.get(named, named)
        plain = named if named.startswith(TEXT_PREFIX) else identify(self._folder / os.path.expanduser(named))
        if plain in self.paths or not (tail := _parts(named)):
            return plain
        fitting = sorted(path for path in self._by_name.get(tail[-1], ()) if _parts(path)[-len(tail) :] == tail)
        if len(fitting) > 1:
            raise UsageError(f"Several documents fit {named}: {', '.join(fitting[:4])}. Give more of its path.")
        return fitting[0] if fitting else plain

    def shortest(self, path: str) -> str:
        """The shortest ending that names this document alone, so that a file of cases can move."""
        parts, others = _parts(path), [_parts(each) for each in self._by_name[_parts(path)[-1]] if each != path]
        size = next((n for n in range(1, len(parts)) if all(each[-n:] != parts[-n:] for each in others)), None)
        return "/".join(parts[-size:]) if size and not os.path.lexists(self._folder.joinpath(*parts[-size:])) else path


def _parts(path: str) -> tuple[str, ...]:
    return PurePath(unicodedata.normalize("NFC", path).replace("\\", "/")).parts


def is_from(source: Source, passage: Passage) -> bool:
    """A word-for-word copy stands for its original."""
    if source.path != passage.path and source.path not in getattr(passage, "copies", ()):
        return False
    if source.page not in (None, passage.page) or source.sheet not in (None, passage.sheet):
        return False
    return not source.text or overlaps(source.text, "\n".join([*passage.heading, passage.text]), passage.text)


def overlaps(wanted: str, with_heading: str, text: str) -> bool:
    if surface(wanted) in surface(with_heading):
        return True
    sought, there = shingles(surface(wanted).split()), shingles(surface(text).split())
    return len(sought & there) >= max(ENOUGH_OVERLAP * min(len(sought), len(there)), 3)


def ranks_of(
    sources: Sequence[Source], hits: Sequence[Hit], fits: Callable[[Source, Passage], bool] = is_from
) -> list[int | None]:
    """Among documents, or among passages if a source names a place within its file."""
    if all(each.is_whole_file for each in sources):
        documents = dict.fromkeys(path for hit in hits for path in (hit.path, *hit.copies))
        places = {path: rank for rank, path in enumerate(documents, 1)}
        return [places.get(each.path) for each in sources]
    return [next((rank for rank, hit in enumerate(hits, 1) if fits(each, hit)), None) for each in sources]
