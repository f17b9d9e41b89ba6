"""The embedder, the reranker and the entailment model. Each loads once in a process, and is safe under threads."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from wellread.errors import ModelError
from wellread.retrieval.encoders.backends import Backend, Floats, Input, load_backend
from wellread.retrieval.encoders.cache import Role
from wellread.retrieval.encoders.probes import probabilities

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

    def __init__(self, name: str, device: str = "auto") -> None:
        self._backend = _backend(name, "embedder", device)
        self._manifest = self._backend.manifest
        self.batch_size = self._backend.batch_size
        self.count = self._backend.tokens.count
        # The tokens left for a passage, beside the model's own markers and prefix.
        self.capacity = self._backend.tokens.room(1) - self.count(self._manifest.passage_prefix)

    def embed_passages(self, texts: Sequence[str]) -> Floats:
        return self._embed([(self._manifest.passage_prefix + text,) for text in texts])

    def embed_query(self, text: str) -> Floats:
        vector: Floats = self._embed([(self._manifest.query_prefix + text,)])[0]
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
