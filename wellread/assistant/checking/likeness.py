"""The embedder's opinion, asked only where the words alone leave doubt."""

from collections.abc import Sequence
from functools import cached_property

from wellread.retrieval.encoders import Embedder
from wellread.retrieval.encoders.backends import Floats

_ONE_THOUGHT = ("The children are playing in the garden.", "Діти граються в саду.")


class Likeness:
    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Floats] = {}

    @cached_property
    def is_multilingual(self) -> bool:
        """Tried and not looked up, since the embedder may be any model."""
        return self.between(_ONE_THOUGHT[0], _ONE_THOUGHT[1:])[0] > 0.6

    def between(self, text: str, others: Sequence[str]) -> list[float]:
        """The cosine to each of the others, or zeros where there is no embedder."""
        if not self._embedder or not others:
            return [0.0] * len(others)
        if new := [each for each in dict.fromkeys([text, *others]) if each not in self._vectors]:
            self._vectors.update(zip(new, self._embedder.embed_passages(new), strict=True))
        return [float(self._vectors[text] @ self._vectors[other]) for other in others]
