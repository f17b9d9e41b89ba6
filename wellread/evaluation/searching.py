"""A case's question through one search mode, and which of the hits are its sources."""

import os
import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePath
from typing import Any

from wellread.assistant.searching import Question
from wellread.errors import UsageError
from wellread.evaluation.cases import Case, ExpectedSource
from wellread.evaluation.results import ranking_scores
from wellread.evaluation.suites import Suite
from wellread.paths import TEXT_PREFIX, identify
from wellread.results import Hit, Passage
from wellread.retrieval.analyzer import surface
from wellread.retrieval.filters import Filter
from wellread.retrieval.ranking import CANDIDATES
from wellread.retrieval.retriever import Retriever
from wellread.retrieval.versions import shingles
from wellread.store.collections import Collection

ENOUGH_OVERLAP = 0.5  # of the shorter of a source's text and a passage


class SourceResolver:
    """A path is absolute, or starts from the folder, or is the end of one document's path."""

    def __init__(self, paths: Iterable[str], folder: Path, ids: dict[str, str] | None = None) -> None:
        self._folder, self._ids, self.paths = folder, ids, set(paths)
        self._by_name = defaultdict(list)
        for path in self.paths:
            self._by_name[_parts(path)[-1]].append(path)

    def resolved(self, source: ExpectedSource) -> ExpectedSource:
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


def is_from(source: ExpectedSource, passage: Passage) -> bool:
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
    sources: Sequence[ExpectedSource], hits: Sequence[Hit], fits: Callable[[ExpectedSource, Passage], bool] = is_from
) -> list[int | None]:
    """Among documents, or among passages if a source names a place within its file."""
    if all(each.is_whole_file for each in sources):
        documents = dict.fromkeys(path for hit in hits for path in (hit.path, *hit.copies))
        places = {path: rank for rank, path in enumerate(documents, 1)}
        return [places.get(each.path) for each in sources]
    return [next((rank for rank, hit in enumerate(hits, 1) if fits(each, hit)), None) for each in sources]


class Searches:
    """`ids` has the path of each document of a BEIR corpus."""

    def __init__(self, retriever: Retriever, suite: Suite, k: int, ids: dict[str, str] | None = None) -> None:
        self.retriever, self.k, self._suite, self._ids = retriever, k, suite, ids
        self._places: dict[str, SourceResolver] = {}
        self._warm: set[tuple[str, str]] = set()

    def name_for(self, case: Case) -> str:
        return case.collection or self.retriever.settings.collection

    def collection_of(self, case: Case) -> Collection:
        return self.retriever.existing(self.name_for(case))

    def sources_of(self, case: Case) -> list[ExpectedSource]:
        return [self._places_of(case).resolved(each) for each in case.sources]

    def unknown(self, case: Case) -> list[str]:
        """The sources that no search could find."""
        places = self._places_of(case)
        return [each.path for each in case.sources if places.path_of(each.path) not in places.paths]

    def _places_of(self, case: Case) -> SourceResolver:
        if (name := self.name_for(case)) not in self._places:
            documents = self.retriever.documents(self.collection_of(case), Filter())
            self._places[name] = SourceResolver((each.path for each in documents), self._suite.folder, self._ids)
        return self._places[name]

    def measure(self, case: Case, mode: str) -> dict[str, Any]:
        """The fields of its `CaseResult`."""
        name, where = self.name_for(case), filter_of(case)
        if (name, mode) not in self._warm:  # loading a model is no part of a search's latency
            self.retriever.find(query_of(case), 1, mode, name, where, local_only=case.local_only)
            self._warm.add((name, mode))
        started = time.perf_counter()
        found = self.retriever.find(
            query_of(case), max(self.k, CANDIDATES), mode, name, where, local_only=case.local_only
        )
        seconds = time.perf_counter() - started
        scores, rank = self.scored(self.sources_of(case), [each.hit() for each in found.ranked])
        reasons = [f"{path} is not in collection {name}." for path in self.unknown(case)]
        if not scores["mrr"]:
            reasons.append(f"Its best source is at rank {rank}." if rank else "No source was among the candidates.")
        status = "passed" if scores["mrr"] else "failed"
        return {
            "status": status,
            "scores": scores,
            "seconds": seconds,
            "rank": rank,
            "reasons": reasons,
            "notices": found.notices,
        }

    def scored(self, sources: Sequence[ExpectedSource], hits: Sequence[Hit]) -> tuple[dict[str, float], int | None]:
        ranks = ranks_of(sources, hits)
        scores = ranking_scores([(rank, each.gain) for rank, each in zip(ranks, sources, strict=True)], self.k)
        return scores, min(filter(None, ranks), default=None)


def query_of(case: Case) -> str:
    """A short question is taken for a follow-up, and is searched with the one before it."""
    return Question(case.question, [(each.role, each.content) for each in case.history]).query


def filter_of(case: Case) -> Filter:
    fields: dict[str, Any] = {str(name): value for name, value in case.where.items()}
    return Filter(**fields)
