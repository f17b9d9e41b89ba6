"""Counting and encoding text in a model's own tokens."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from wellread.retrieval.encoders.cache import TOKENIZER_FILE, ModelManifest

Input = tuple[str, ...]  # one text, or a pair such as a query and a text

# A preset's two models share a vocabulary, and the multilingual one takes 300 MB.
_by_digest: dict[str, Tokenizer] = {}


class Tokens:
    def __init__(self, folder: Path, manifest: ModelManifest) -> None:
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # we have threads, and its own warn at each fork
        if manifest.tokenizer_digest not in _by_digest:
            _by_digest[manifest.tokenizer_digest] = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer, self._window = _by_digest[manifest.tokenizer_digest], manifest.window

    def count(self, text: str) -> int:
        return len(self._encoded(text))

    def _encoded(self, text: str) -> Encoding:
        """This form works out no offsets, and so is the quicker."""
        return self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0]

    def room(self, texts: int) -> int:
        """The tokens that one text, or two together, may take."""
        return self._window - int(self._tokenizer.num_special_tokens_to_add(texts == 2))

    def encode(self, texts: Input) -> dict[str, NDArray[np.int64]]:
        parts = [self._encoded(text.strip()) for text in texts]
        room = self.room(len(parts))
        if sum(map(len, parts)) > room:  # the longer part gives way, as in sentence-transformers
            *shorter, longer = sorted(parts, key=len)
            for part in shorter:
                part.truncate(room // 2)
            longer.truncate(room - sum(map(len, shorter)))
        whole = self._tokenizer.post_process(parts[0], parts[1] if len(parts) > 1 else None)
        return {
            "input_ids": np.array([whole.ids], dtype=np.int64),
            "token_type_ids": np.array([whole.type_ids], dtype=np.int64),
        }
