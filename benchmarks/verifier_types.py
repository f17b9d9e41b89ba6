"""Fit the verifier's classifier of sentence types, and print its cross-validated accuracy.

It is a logistic regression on words and on each preset's embeddings. The examples are model-labelled. Each `{}` in
them is filled with several topics, so that the classifier learns what a sentence does and not what it is about.
"""

import json
import random
import re
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from wellread.assistant.verifier.markers import without_markers
from wellread.assistant.verifier.models import CLASSIFIER_FOLDER, SENTENCE_TYPES, VerifierModels
from wellread.retrieval.presets import PRESETS
from wellread.settings import load_settings
from wellread.splitting import sentence_spans

FILLINGS = 6
TYPES_OF_CASES = {"greeting": "aside", "decline": "decline"} | dict.fromkeys(
    ("paraphrase", "unsaid", "smuggled", "negation", "opposite", "roles", "stitched", "summary", "code"), "claim"
)


def rows_of(name: str) -> list[dict]:
    return [json.loads(line) for line in Path(__file__).with_name(name).read_text("utf-8").splitlines()]


def main() -> None:
    examples, cases = rows_of("verifier_sentence_types.jsonl"), rows_of("verifier_development.jsonl")
    topics = sorted(
        {word for each in cases for word in re.findall(r"\b[Tt]he ([a-z]{4,})(?<!est)(?<!total)(?<!most)\b", str(each))}
    )
    chance = random.Random(0)
    filled = [
        (each["text"].format(*chance.sample(topics, 3)), each["type"], each["text"])
        for each in examples
        for _ in range(FILLINGS)
    ]
    for each in cases:
        if kind := TYPES_OF_CASES.get(each.get("kind")):
            filled.append((without_markers(each["answer"]), kind, each["answer"]))
        for text in (source["text"] for source in each.get("sources", []) if source.get("kind", "text") == "text"):
            filled += [(text[start:end], "claim", text) for start, end in sentence_spans(text)]
    names = sorted(
        set(re.findall(r"(?<=[a-z] )[A-Z][a-z]+(?: [A-Z][a-z]+)?", str([each.get("sources") for each in cases])))
    )
    phrases = [" ".join(chance.sample(topics, chance.randint(1, 3))) for _ in names]
    filled += [(f"{each}.", "claim", each) for each in names + phrases]  # short answers
    texts, types, groups = zip(*filled, strict=True)
    labels = [SENTENCE_TYPES.index(each) for each in types]
    distinct, places = np.unique(texts, return_inverse=True)
    for name in PRESETS:
        notices: list[str] = []
        models = VerifierModels(name, load_settings(), notices)
        vectors = np.array([models.features(text) for text in distinct.tolist()])[places]
        if notices:
            raise SystemExit(notices[0])
        model = LogisticRegression(C=5, class_weight={0: 1, 1: 1.5, 2: 1.5, 3: 2}, max_iter=1000)
        guessed = cross_val_predict(model, vectors, labels, groups=groups, cv=GroupKFold(5))
        recalls = recall_score(labels, guessed, average=None).round(2).tolist()
        print(json.dumps({"preset": name} | dict(zip(SENTENCE_TYPES, recalls, strict=True))))
        model.fit(vectors, labels)
        np.save(CLASSIFIER_FOLDER / name, np.column_stack([model.coef_, model.intercept_]).astype(np.float32))


if __name__ == "__main__":
    main()
