"""A case's question through one search mode."""

import time
from collections.abc import Sequence
from typing import Any

from wellread.assistant.follow_ups import standalone
from wellread.evaluation.cases import Case, Source
from wellread.evaluation.matching import Places, ranks_of
from wellread.evaluation.metrics import ranking_scores
from wellread.evaluation.suites import Suite
from wellread.results import Hit
from wellread.retrieval.filters import Filter
from wellread.retrieval.ranking import CANDIDATES
from wellread.retrieval.retriever import Retriever
from wellread.store.collections import Collection


class Searches:
    """`ids` has the path of each document of a BEIR corpus."""

    def __init__(self, retriever: Retriever, suite: Suite, k: int, ids: dict[str, str] | None = None) -> None:
        self.retriever, self.k, self._suite, self._ids = retriever, k, suite, ids
        self._places: dict[str, Places] = {}
        self._warm: set[tuple[str, str]] = set()

    def name_for(self, case: Case) -> str:
        return case.collection or self.retriever.settings.collection

    def collection_of(self, case: Case) -> Collection:
        return self.retriever.existing(self.name_for(case))

    def sources_of(self, case: Case) -> list[Source]:
        return [self._places_of(case).resolved(each) for each in case.sources]

    def unknown(self, case: Case) -> list[str]:
        """The sources that no search could find."""
        places = self._places_of(case)
        return [each.path for each in case.sources if places.path_of(each.path) not in places.paths]

    def _places_of(self, case: Case) -> Places:
        if (name := self.name_for(case)) not in self._places:
            documents = self.retriever.documents(self.collection_of(case), Filter())
            self._places[name] = Places((each.path for each in documents), self._suite.folder, self._ids)
        return self._places[name]

    def measure(self, case: Case, mode: str) -> dict[str, Any]:
        """The fields of its Outcome."""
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

    def scored(self, sources: Sequence[Source], hits: Sequence[Hit]) -> tuple[dict[str, float], int | None]:
        ranks = ranks_of(sources, hits)
        scores = ranking_scores([(rank, each.gain) for rank, each in zip(ranks, sources, strict=True)], self.k)
        return scores, min(filter(None, ranks), default=None)


def query_of(case: Case) -> str:
    """As the assistant would search for it."""
    return standalone(case.question, tuple((each.role, each.content) for each in case.history))


def filter_of(case: Case) -> Filter:
    fields: dict[str, Any] = {str(name): value for name, value in case.where.items()}
    return Filter(**fields)
