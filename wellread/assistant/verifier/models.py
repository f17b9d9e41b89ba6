"""The verifier's two small models, which run on this machine."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from zlib import crc32

import numpy as np
import regex

from wellread.errors import ModelError
from wellread.retrieval.analyzer import surface
from wellread.retrieval.encoders import Embedder, Entailer, Inference
from wellread.retrieval.encoders.backends import Floats
from wellread.retrieval.encoders.reference import probabilities
from wellread.retrieval.presets import PRESETS
from wellread.settings import Settings

# A `decline` says that the sources lack something. A `whole` is a claim about all rows: a maximum, total or count.
SENTENCE_TYPES = ("claim", "aside", "decline", "whole")
CLASSIFIER_FOLDER = Path(__file__).with_name("sentence_types")  # written by benchmarks/verifier_types.py
USUAL_COSINE, _HASHED_FEATURES = 0.6, 4096  # the cosine is that of a sentence and its source


class VerifierModels:
    """Each loads at its first use. One that cannot be loaded leaves a notice, and has no opinion."""

    def __init__(self, preset: str, settings: Settings, notices: list[str]) -> None:
        self._preset, self._settings, self._notices = preset, settings, notices
        self._vector = cache(lambda text: self._embedder.embed_passages([text])[0] if self._embedder else np.zeros(0))

    def infer(self, premise: str, hypothesis: str) -> Inference:
        try:
            if premise:
                entailer = Entailer(PRESETS[self._preset].entailer, self._settings.device, self._settings.jobs)
                return entailer.infer(premise, hypothesis)
        except ModelError as error:
            self._note("entailment model", error)
        return Inference(contradiction=0, entailment=0, neutral=1)

    def sentence_type(self, text: str) -> dict[str, float]:
        """The probability of each type."""
        if not self._embedder:
            return dict.fromkeys(SENTENCE_TYPES, 0.0)
        logits = np.load(CLASSIFIER_FOLDER / f"{self._preset}.npy") @ np.append(self.features(text), 1)
        return dict(zip(SENTENCE_TYPES, probabilities(logits[None])[0].tolist(), strict=True))

    def features(self, text: str) -> Floats:
        """The embedding, and hashed words and pairs of words, since an embedder hardly notices "not"."""
        words = ["", *(word[:6] for word in surface(regex.sub(r"\d+", "0", text.replace("n't", " not"))).split())]
        hashed = np.zeros(_HASHED_FEATURES, np.float32)
        hashed[[crc32(each.encode()) % len(hashed) for each in [*words, *map(" ".join, pairwise(words))]]] = 1
        return np.append(self._vector(text), hashed / np.linalg.norm(hashed))

    def cosines(self, text: str, others: Sequence[str]) -> list[float]:
        return [float(self._vector(text) @ self._vector(each)) if self._embedder else USUAL_COSINE for each in others]

    @cached_property
    def _embedder(self) -> Embedder | None:
        try:
            return Embedder(PRESETS[self._preset].embedder, self._settings)  # the classifier was fitted on this one
        except ModelError as error:
            self._note("embedder", error)
            return None

    def _note(self, model: str, error: ModelError) -> None:
        if (notice := f"The answer was checked without the {model}, and so less well. {error}") not in self._notices:
            self._notices.append(notice)
