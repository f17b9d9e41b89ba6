"""Small classifiers are fitted to an embedder's vectors. That takes seconds, so it is kept with the converted model."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wellread.retrieval.encoders import EmbedderName
from wellread.retrieval.encoders.backends import Floats
from wellread.retrieval.encoders.cache import model_folder

log = logging.getLogger(__name__)
Fields = dict[str, Any]  # JSON values, and under "vectors" some arrays by name
_loaded: dict[tuple[str, str], Fields] = {}


def fitted(label: str, embedder: str, sources: Sequence[Path], fit: Callable[[], Fields]) -> Fields:
    """It is fitted again when one of the `sources` changes."""
    if (label, embedder) not in _loaded:
        digest = hashlib.sha256(b"".join([*(each.read_bytes() for each in sources), ascii(embedder).encode()]))
        file = model_folder(EmbedderName.parse(embedder).model, "embedder") / f"{label}-{digest.hexdigest()[:16]}.bin"
        try:
            with file.open("rb") as stored:
                fields = json.loads(stored.readline())
                fields["vectors"] = {each: np.load(stored) for each in fields["vectors"]}
        except (OSError, ValueError, EOFError):  # not made yet, or damaged
            _save(file, fields := fit())
        _loaded[label, embedder] = fields
    return _loaded[label, embedder]


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def _save(file: Path, fields: Fields) -> None:
    partial = file.with_suffix(f".{os.urandom(4).hex()}")
    try:
        with partial.open("wb") as stored:
            stored.write(json.dumps(fields | {"vectors": [*fields["vectors"]]}).encode() + b"\n")
            for each in fields["vectors"].values():
                np.save(stored, each)
        partial.replace(file)
    except OSError as error:
        log.debug("%s cannot be written, so each process makes it again: %s", file, error)
