"""The embedder, the reranker and the entailment model. Each loads once in a process, and is safe under threads."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wellread.errors import ModelError, UsageError
from wellread.llm.tokens import estimate
from wellread.retrieval.encoders.backends import Backend, Floats, Input, load_backend
from wellread.retrieval.encoders.cache import Role
from wellread.retrieval.encoders.names import EmbedderName
from wellread.retrieval.encoders.probes import probabilities
from wellread.settings import Settings, load_settings

if TYPE_CHECKING:
    from wellread.retrieval.encoders.served import ServedModel

FEWEST_TOKENS = 32
RETRY_SECONDS = 300  # a failed fetch takes seconds, which not every answer should wait for

_failures: dict[str, tuple[float, str]] = {}
_loaded: dict[tuple[str, Role, str], Backend] = {}
_loading: dict[tuple[str, Role, str], threading.Lock] = {}


def _backend(name: str, role: Role, device: str) -> Backend:
    key = (name, role, device)
    if key not in _loaded:
        with _loading.setdefault(key, threading.Lock()):  # one model's download must not hold up another
            if key not in _loaded:
                _loaded[key] = load_backend(name, role, device)
    return _loaded[key]


class Embedder:
    """Turns text into vectors of length 1."""

    def __init__(self, name: str, settings: Settings | None = None, width: int | None = None) -> None:
        """`width` is that of the stored vectors, since a server can come to give others under one name."""
        named = EmbedderName.parse(name)
        self._backend: Backend | ServedModel
        self.count: Callable[[str], int]
        if named.is_served:
            from wellread.retrieval.encoders import served

            self._backend = served.ServedModel(named.model, settings or load_settings(), width)
            self.count, room, declared = estimate, named.window or served.USUAL_WINDOW, ("", "")
        else:
            self._backend = own = _backend(named.model, "embedder", settings.device if settings else "auto")
            self.count, room = own.tokens.count, own.tokens.room(1)
            declared = own.manifest.query_prefix, own.manifest.passage_prefix
        self.batch_size = self._backend.batch_size
        self._query_prefix = declared[0] if named.query_prefix is None else named.query_prefix
        self._passage_prefix = declared[1] if named.passage_prefix is None else named.passage_prefix
        # The tokens left for a passage, beside the model's own markers and prefix.
        self.capacity = room - self.count(self._passage_prefix)
        self._is_served = named.is_served
        if self.capacity < FEWEST_TOKENS:
            raise UsageError(
                f"{named.model} has room for {self.capacity} tokens. Shorten passage_prefix, or raise embedder_window."
            )

    def embed_passages(self, texts: Sequence[str]) -> Floats:
        return self._embed([(self._passage_prefix + text,) for text in texts])

    def embed_query(self, text: str) -> Floats:
        while self._is_served and (tokens := self.count(text)) > self.capacity:  # a server may refuse it whole
            text = text[: len(text) * self.capacity // tokens]
        vector: Floats = self._embed([(self._query_prefix + text,)])[0]
        return vector

    def _embed(self, inputs: Sequence[Input]) -> Floats:
        vectors = self._backend.run(inputs)
        unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return unit


class Reranker:
    """Scores how well each text answers a query, as a logit."""

    def __init__(self, name: str, device: str = "auto") -> None:
        self._backend = _backend(name, "reranker", device)

    def score(self, query: str, texts: Sequence[str], pool: Executor) -> list[float]:
        # Longest first, so that no core is left with a long text at the end.
        distinct, size = sorted(dict.fromkeys(texts), key=len, reverse=True), self._backend.batch_size
        batches = [[(query, text) for text in distinct[at : at + size]] for at in range(0, len(distinct), size)]
        scores = (float(row[0]) for rows in pool.map(self._backend.run, batches) for row in rows)
        by_text = dict(zip(distinct, scores, strict=True))
        return [by_text[text] for text in texts]


class Inference(NamedTuple):
    """Probabilities, in the order of the model's outputs."""

    contradiction: float
    entailment: float
    neutral: float


class Entailer:
    """Tells whether one English text follows from another. Many answers never ask, so it loads at the first use."""

    def __init__(self, name: str, device: str = "auto") -> None:
        self._name, self._device = name, device

    def load(self) -> Backend:
        retry_at, failure = _failures.get(self._name, (0.0, ""))
        if time.monotonic() < retry_at:
            raise ModelError(failure)
        try:
            return _backend(self._name, "entailer", self._device)
        except ModelError as error:
            _failures[self._name] = time.monotonic() + RETRY_SECONDS, str(error)
            raise

    def infer(self, premise: str, hypothesis: str) -> Inference:
        return Inference(*probabilities(self.load().run([(premise, hypothesis)]))[0].tolist())
