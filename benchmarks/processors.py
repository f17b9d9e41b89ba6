"""The converted models on another processor, or under an emulator, against the reference's outputs from this one.

    python benchmarks/processors.py save FOLDER
    qemu-x86_64 -cpu Haswell .venv/bin/python benchmarks/processors.py check FOLDER

`check` needs only numpy and onnxruntime, and prints the worst agreement over the probes.
"""

import json
import os
import platform
import shutil
import sys
from pathlib import Path

import numpy as np


def save(folder: Path) -> None:
    from wellread.retrieval.encoders.cache import ModelManifest, ensure_converted
    from wellread.retrieval.encoders.reference import PROBES, Reference
    from wellread.retrieval.encoders.tokens import Tokens
    from wellread.retrieval.presets import PRESETS

    for role in ("embedder", "reranker"):
        name = getattr(PRESETS["english"], role)
        copy = Path(shutil.copytree(ensure_converted(name, role), folder / role))
        tokens, expected = Tokens(copy, ModelManifest.read(copy)), Reference(name, role, "cpu").run(PROBES[role])
        inputs = [{key: ids.tolist() for key, ids in tokens.encode(each).items()} for each in PROBES[role]]
        (copy / "probes.json").write_text(json.dumps([inputs, expected.tolist()]))


def check(folder: Path) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    row: dict[str, object] = {"machine": platform.machine()}
    for role in ("embedder", "reranker"):
        inputs, expected = json.loads((folder / role / "probes.json").read_text())
        session = onnxruntime.InferenceSession(
            folder / role / "model.onnx", disabled_optimizers=["SkipLayerNormFusion"]
        )
        got = np.array(
            [session.run(None, {key: np.array(ids) for key, ids in each.items()})[0].ravel() for each in inputs]
        )
        if role == "embedder":
            cosines = np.vecdot(got, expected) / np.linalg.norm(got, axis=1) / np.linalg.norm(expected, axis=1)
            row["lowest_cosine"] = round(float(cosines.min()), 4)
        else:
            row["widest_logit_gap"] = round(float(np.abs(got - expected).max()), 3)
    print(json.dumps(row))


if __name__ == "__main__":
    {"save": save, "check": check}[sys.argv[1]](Path(sys.argv[2]))
