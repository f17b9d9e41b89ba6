"""The check that a converted model agrees with its reference."""

import numpy as np
from numpy.typing import NDArray

from wellread.retrieval.encoders.cache import Role
from wellread.retrieval.encoders.tokens import Input

_TEXTS = (
    "The ferry leaves the harbour at half past six.",
    "Invoices are due within 30 days; after that, interest of 1.5% a month is added to the amount owed.",
    "def parse_header(line): return line.split(':', 1)  # HTTP/1.1",
    "Umowa najmu wygasa w maju. Договір оренди діє до травня. 租约在五月到期。",
    "Bees gather nectar from spring until autumn, and the colony lives on its honey through the winter. " * 12,
)
_QUERIES = ("When does the ferry leave?", "What do bees eat in winter?")
_HYPOTHESES = ("The boat sets off at 6:30.", "The ferry never leaves the harbour.", "Bees eat honey in winter.")
PROBES: dict[Role, list[Input]] = {
    "embedder": [(text,) for text in _TEXTS],
    "reranker": [(query, text) for query in _QUERIES for text in _TEXTS],
    "entailer": [(_TEXTS[0], _HYPOTHESES[0]), (_TEXTS[0], _HYPOTHESES[1]), (_TEXTS[-1], _HYPOTHESES[2])],
}
MIN_COSINE = 0.97
MAX_SCORE_GAP = 1.0  # in logits, which span about 20
MAX_PROBABILITY_GAP = 0.15


def probabilities(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares: NDArray[np.float32] = odds / odds.sum(axis=1, keepdims=True)
    return shares


def disagreement(role: Role, got: NDArray[np.float32], expected: NDArray[np.float32]) -> str | None:
    """How the outputs differ, or None if they are close enough to stand for each other."""
    if got.shape != expected.shape or not np.isfinite(got).all():
        return "the int8 model's output is malformed"
    if role == "reranker":
        gap = float(np.abs(got - expected).max())
        return None if gap <= MAX_SCORE_GAP else f"int8 scores differ from the reference by {gap:.2f}"
    if role == "entailer":
        gap = float(np.abs(probabilities(got) - probabilities(expected)).max())
        return None if gap <= MAX_PROBABILITY_GAP else f"int8 probabilities differ from the reference by {gap:.2f}"
    lengths = np.linalg.norm(got, axis=1) * np.linalg.norm(expected, axis=1)
    cosine = float((np.vecdot(got, expected) / np.maximum(lengths, 1e-12)).min())
    return None if cosine >= MIN_COSINE else f"int8 vectors have a cosine of only {cosine:.3f} with the reference"
