"""A model as sentence-transformers runs it, and the check that a converted model agrees with that."""

import logging
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wellread.errors import ModelError
from wellread.retrieval.encoders.cache import Role, cache_folder
from wellread.retrieval.encoders.tokens import Input

log = logging.getLogger(__name__)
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
# Good conversions, with and without VNNI, had cosines of at least 0.987 and gaps between logits of at most 0.24.
MIN_COSINE = 0.97
MAX_SCORE_GAP = 1.0  # in logits, which span about 20
MAX_PROBABILITY_GAP = 0.15


class Reference:
    def __init__(self, name: str, role: Role, device: str, **model_options: object) -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        self._role, self._running = role, threading.Lock()
        if device == "cpu":
            model_options["dtype"] = "float32"  # half precision is slow there, and cannot be converted
        self.model = _fetch(name, role, model_options)
        try:
            self.model.to(device).eval()
        except (AssertionError, RuntimeError) as error:  # torch asserts that it was built for the device
            raise ModelError(f"The device {device} cannot be used: {error}. Set WELLREAD_DEVICE=cpu.") from error

    def run(self, inputs: Sequence[Input]) -> NDArray[np.float32]:
        import torch

        with self._running:  # its tokenizer changes its own settings on each call
            if self._role == "embedder":
                rows = self.model.encode([text for (text,) in inputs], prompt="", show_progress_bar=False)
            else:
                rows = self.model.predict(list(inputs), activation_fn=torch.nn.Identity(), show_progress_bar=False)
        return np.asarray(rows, dtype=np.float32).reshape(len(inputs), -1)


def _fetch(name: str, role: Role, options: dict[str, object]) -> Any:
    import huggingface_hub

    is_folder = os.path.isdir(name)
    if is_folder or isinstance(huggingface_hub.try_to_load_from_cache(name, "config.json"), str):
        try:
            return _load(name, role, options, offline=True)
        except Exception as error:  # the loaders have no common base for their errors
            if is_folder:
                raise ModelError(
                    f"{name} cannot be loaded as the {role}: {_first_line(error)}. "
                    "Name a folder that sentence-transformers saved."
                ) from error
            log.info("The download of %s is incomplete (%s), so it goes on.", name, _first_line(error))
    try:
        # One request with no retries, so that an offline machine hears at once.
        address = huggingface_hub.hf_hub_url(name, "config.json")
        huggingface_hub.get_hf_file_metadata(address, timeout=huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)
        return _load(name, role, options, offline=False)
    except Exception as error:
        failure = f"The model {name} cannot be fetched: {_first_line(error)}."
        if role == "entailer":  # no setting names a folder for it
            raise ModelError(
                f"{failure} Run `wellread fetch` once connected, or run it elsewhere and copy its model cache to "
                f"{cache_folder()}"
            ) from error
        raise ModelError(
            f"{failure}\n"
            "Check its name and your connection. To go on offline, do one of these:\n"
            f"- Run `wellread fetch` on a connected machine, and copy its model cache to {cache_folder()}\n"
            "- Set WELLREAD_EMBEDDER and WELLREAD_RERANKER to folders that hold the models."
        ) from error


def _load(name: str, role: Role, options: dict[str, object], *, offline: bool) -> Any:
    from sentence_transformers import CrossEncoder, SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    kind = SentenceTransformer if role == "embedder" else CrossEncoder
    return kind(name, device="cpu", local_files_only=offline, model_kwargs=dict(options))


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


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
