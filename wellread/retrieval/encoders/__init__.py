"""The embedder, the reranker and the entailment model. Each loads once in a process, and is safe under threads."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import parse_qsl, urlencode

import numpy as np

from wellread.errors import ModelError, UsageError
from wellread.llm.tokens import estimate
from wellread.retrieval.analyzer import respelled
from wellread.retrieval.encoders.backends import Backend, Floats, Input, load_backend
from wellread.retrieval.encoders.cache import RETRY_SECONDS, Role
from wellread.retrieval.encoders.reference import probabilities
from wellread.retrieval.encoders.scheduler import Scheduler
from wellread.settings import EMBEDDING_PROVIDERS, Settings, load_settings, usable_cores

if TYPE_CHECKING:
    from wellread.retrieval.encoders.served import ServedModel

_RETRIEVAL = "Represent this sentence for searching relevant passages: "
_QWEN_TASK = "Given a web search query, retrieve relevant passages that answer the query"
# Families that were trained with prefixes, which their files and servers do not always declare.
_USUAL_PREFIXES = {
    r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
    r"bge-(small|base|large)-en|mxbai-embed-large|snowflake-arctic-embed(?!2|.*v2)": (_RETRIEVAL, None),
    r"arctic-embed(2|.*v2)": ("query: ", None),
    r"qwen3-embed": (f"Instruct: {_QWEN_TASK}\nQuery:", None),
    r"embedding-?gemma": ("task: search result | query: ", "title: none | text: "),
}
_WITH_OPTIONS = re.compile(r"(.+)\?((?:query_prefix|passage_prefix|window)=[^/\\]*)", re.DOTALL)

FEWEST_TOKENS = 32

_scheduler = Scheduler()
_failures: dict[str, tuple[float, str]] = {}
_loaded: dict[tuple[str, Role, str], Backend] = {}
_loading: dict[tuple[str, Role, str], threading.Lock] = {}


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
        self._is_served, self._jobs = named.is_served, settings.jobs if settings else usable_cores()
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
        vectors = self._backend.run(inputs) if self._is_served else _run_in_turn(self._backend, inputs, self._jobs)
        unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return unit


@dataclass(frozen=True)
class EmbedderName:
    """A prefix of None is the one that the model declares."""

    model: str
    query_prefix: str | None = None
    passage_prefix: str | None = None
    window: int | None = None  # of a served model, in tokens

    @classmethod
    def parse(cls, stored: str) -> Self:
        found = _WITH_OPTIONS.fullmatch(stored)
        options = dict(parse_qsl(found[2], keep_blank_values=True)) if found else {}
        window = int(options["window"]) if "window" in options else None
        return cls(found[1] if found else stored, options.get("query_prefix"), options.get("passage_prefix"), window)

    @classmethod
    def usual(cls, model: str) -> Self:
        fitting = (own for family, own in _USUAL_PREFIXES.items() if re.search(family, model, re.IGNORECASE))
        return cls(model, *next(fitting, (None, None)))

    @property
    def is_served(self) -> bool:
        return self.model.startswith(EMBEDDING_PROVIDERS)

    def __str__(self) -> str:
        options = {name: value for name, value in asdict(self).items() if name != "model" and value is not None}
        return f"{self.model}?{urlencode(options, safe=':')}" if options else self.model


class Reranker:
    """Scores how well each text answers a query, as a logit."""

    def __init__(self, name: str, device: str = "auto") -> None:
        self._backend = _backend(name, "reranker", device)

    def score(self, query: str, texts: Sequence[str], jobs: int) -> list[float]:
        # Longest first, so that no core is left with a long text at the end.
        distinct = sorted(dict.fromkeys(texts), key=len, reverse=True)
        pairs = [(respelled(query, text), text) for text in distinct]
        scores = _run_in_turn(self._backend, pairs, jobs)[:, 0].tolist() if pairs else []
        by_text = dict(zip(distinct, scores, strict=True))
        return [by_text[text] for text in texts]


def give_way(jobs: int) -> None:
    """Wait for a turn, as a model call would. Background work that calls no model can so yield to questions."""
    _scheduler.map(bool, [None], jobs)


def _run_in_turn(backend: "Backend | ServedModel", inputs: Sequence[Input], jobs: int) -> Floats:
    batches = [inputs[at : at + backend.batch_size] for at in range(0, len(inputs), backend.batch_size)]
    return np.concatenate(_scheduler.map(backend.run, batches, jobs))


def _backend(name: str, role: Role, device: str) -> Backend:
    key = (name, role, device)
    if key not in _loaded:
        with _loading.setdefault(key, threading.Lock()):  # one model's download must not hold up another
            if key not in _loaded:
                _loaded[key] = load_backend(name, role, device)
    return _loaded[key]


class Inference(NamedTuple):
    """Probabilities."""

    contradiction: float
    entailment: float
    neutral: float


class Entailer:
    """Tells whether one text follows from another. Many answers never ask, so it loads at the first use."""

    def __init__(self, name: str, device: str = "auto", jobs: int | None = None) -> None:
        self._name, self._device, self._jobs = name, device, jobs or usable_cores()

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
        backend = self.load()
        shares = probabilities(_run_in_turn(backend, [(premise, hypothesis)], self._jobs))[0].tolist()
        return Inference(**dict(zip(backend.manifest.labels, shares, strict=True)))
