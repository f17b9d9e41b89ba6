"""`ExampleClassifier`: kernel ridge regression over an embedder's vectors, from the examples in a TOML file."""

import inspect
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from wellread.retrieval.encoders.backends import Floats
from wellread.retrieval.encoders.fitted import Fields, fitted, unit

RIDGE = 0.3
FEATURE_WEIGHT = 0.5  # beside the cosine
Having = dict[str, tuple[list[int], list[float]]]  # for each feature, the examples that have it, and its weights there
Features = Callable[[str], dict[str, float]]


class ExampleClassifier:
    """The file has the lines of each kind. `features` add what vectors hardly show, such as a sentence's form."""

    def __init__(
        self, file: Path, embed: Callable[[Sequence[str]], Floats], embedder: str, features: Features = lambda text: {}
    ) -> None:
        self._embed, self._features = embed, features
        sources = [file, Path(__file__), Path(inspect.getfile(features))]
        fields = fitted(f"memory-{file.stem}", embedder, sources, lambda: self._fit(file))
        self._kinds, self._having, self._vectors = fields["kinds"], fields["having"], fields["vectors"]

    def scores(self, text: str) -> dict[str, float]:
        """For each kind, near 1 if the text is of that kind and near 0 if not. The best comes first."""
        cosines = self._vectors["examples"] @ self.vectors([text])[0]
        scores = _kernel(cosines, self._features(text), self._having) @ self._vectors["weights"]
        return {self._kinds[at]: float(scores[at]) for at in np.argsort(-scores)}

    def vectors(self, texts: Sequence[str]) -> Floats:
        """With the examples' mean subtracted, which makes the cosines of different embedders comparable."""
        return unit(self._embed(texts) - self._vectors["mean"])

    def _fit(self, file: Path) -> Fields:
        kinds = tomllib.loads(file.read_text("utf-8"))
        examples = [(kind, line) for kind, lines in kinds.items() for line in lines.splitlines()]
        features = [self._features(line) for _, line in examples]
        having: Having = {}
        for at, own in enumerate(features):
            for name, weight in own.items():
                places, weights = having.setdefault(name, ([], []))
                places.append(at)
                weights.append(round(weight, 3))
        raw = self._embed([line for _, line in examples])
        vectors = unit(raw - raw.mean(axis=0))
        gram = np.stack([_kernel(*pair, having) for pair in zip(vectors @ vectors.T, features, strict=True)])
        targets = np.array([[kind == each for each in kinds] for kind, _ in examples], np.float32)
        solved = np.linalg.solve(gram + RIDGE * np.eye(len(gram)), targets).astype(np.float32)
        arrays = {"mean": raw.mean(axis=0), "examples": vectors, "weights": solved}
        return {"kinds": [*kinds], "having": having, "vectors": arrays}


def _kernel(cosines: Floats, features: dict[str, float], having: Having) -> Floats:
    likeness = cosines + 1
    for name in features.keys() & having.keys():
        places, weights = having[name]
        likeness[places] += FEATURE_WEIGHT * features[name] * np.array(weights, np.float32)
    return likeness**2
