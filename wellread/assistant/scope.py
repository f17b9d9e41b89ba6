"""Which documents a run of the assistant reads. This is the run's stored context."""

import datetime
import os
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.llm.messages import Json
from wellread.retrieval.filters import Filter, tests_of
from wellread.retrieval.ranking import RERANKED
from wellread.retrieval.retriever import Retrieval, Retriever

FOR_REMOTE_READER = "for_remote_reader"  # in a context: the answer goes on to a model that may be remote


def as_context(collection: str, where: Filter | None) -> Json:
    def plain(value: Any) -> Any:
        if isinstance(value, str | os.PathLike | datetime.date):
            return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        return [plain(each) for each in value]

    where = where or Filter()
    tests_of(where)  # a wrong filter is the caller's error, not a failed run
    return {"collection": collection, "where": {k: plain(v) for k, v in vars(where).items() if v is not None}}


def is_kept_local(run: RunContext[Any]) -> bool:
    return "local_only" in step_of(run).state.marks | step_of(run).marks


class Scope:
    def __init__(self, retriever: Retriever, context: Json, *, local_only: bool = False) -> None:
        self.retriever, self._local_only = retriever, local_only
        self.name: str = context["collection"]
        self.where = Filter(**context["where"])

    @classmethod
    def of(cls, run: RunContext[Json]) -> "Scope":
        return cls(run.resources, run.context, local_only=is_kept_local(run))

    def find(self, query: str, where: Filter | None = None) -> Retrieval:
        return self.retriever.find(
            query, RERANKED, "rerank", self.name, where or self.where, local_only=self._local_only
        )
