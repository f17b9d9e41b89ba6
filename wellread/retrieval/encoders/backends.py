"""The two ways to run a model: int8 ONNX on a CPU, and sentence-transformers everywhere else."""

import importlib.util
import logging
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wellread.errors import ModelError
from wellread.retrieval.encoders.cache import NETWORK_FILE, ModelManifest, Role, ensure_converted
from wellread.retrieval.encoders.reference import PROBES, Reference, disagreement
from wellread.retrieval.encoders.tokens import Input, Tokens

__all__ = ["Backend", "Floats", "Input", "OnnxBackend", "ReferenceBackend", "load_backend"]

log = logging.getLogger(__name__)
Floats = NDArray[np.float32]


class Backend(Protocol):
    manifest: ModelManifest
    tokens: Tokens
    batch_size: int

    def run(self, inputs: Sequence[Input]) -> Floats:
        """One row for each input: a vector, a single score, or one logit for each label."""


class OnnxBackend:
    batch_size = 1  # unpadded sequences, one single-threaded call per core, beat batches

    def __init__(self, folder: Path, manifest: ModelManifest) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every sequence length
        options.log_severity_level = 4  # failures arrive as exceptions
        self.manifest, self.tokens = manifest, Tokens(folder, manifest)
        self._session = onnxruntime.InferenceSession(
            str(folder / NETWORK_FILE),
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # the fused kernel measured slower than its two parts
        )
        self._names = [node.name for node in self._session.get_inputs()]

    def run(self, inputs: Sequence[Input]) -> Floats:
        rows = []
        for texts in inputs:
            features = self.tokens.encode(texts)
            rows.append(self._session.run(None, {name: features[name] for name in self._names})[0].reshape(-1))
        return np.stack(rows)


class ReferenceBackend:
    batch_size = 64

    def __init__(self, folder: Path, manifest: ModelManifest, device: str) -> None:
        self.manifest, self.tokens = manifest, Tokens(folder, manifest)
        self._reference = Reference(manifest.name, manifest.role, device)

    def run(self, inputs: Sequence[Input]) -> Floats:
        return self._reference.run(inputs)


def load_backend(name: str, role: Role, device: str) -> Backend:
    if device == "auto":
        device = "cuda" if _has_cuda() else "cpu"
    folder = ensure_converted(name, role)
    try:
        return _open(folder, device)
    except ModelError:
        raise
    except Exception as error:  # noqa: BLE001  onnxruntime and tokenizers raise bare Exceptions
        log.warning("The cached copy of %s does not load (%s), so it is made again.", name, error)
    folder = ensure_converted(name, role, again=True)
    try:
        return _open(folder, device)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"{name} does not load: {error}. Check free memory, then run `wellread fetch`.") from error


def flaw_of(folder: Path, device: str) -> str | None:
    """Why a cached model does not load."""
    try:
        _open(folder, "cpu" if device == "auto" else device)
    except Exception as error:  # noqa: BLE001  as above
        return " ".join(str(error).split())[:200] or type(error).__name__
    return None


def _open(folder: Path, device: str) -> Backend:
    manifest = ModelManifest.read(folder)
    if device != "cpu":
        return ReferenceBackend(folder, manifest, device)
    if manifest.rejection:
        log.warning("%s runs on the slower sentence-transformers path: %s.", manifest.name, manifest.rejection)
        return ReferenceBackend(folder, manifest, device)
    backend = OnnxBackend(folder, manifest)
    # The cache may have been damaged, or copied from another kind of processor.
    expected = np.array([manifest.probe_output], dtype=np.float32)
    if difference := disagreement(manifest.role, backend.run(PROBES[manifest.role][:1]), expected):
        raise ValueError(difference)
    return backend


def _has_cuda() -> bool:
    """Importing torch takes seconds, so ask it only where a driver and a CUDA build are both present."""
    spec = importlib.util.find_spec("torch") if shutil.which("nvidia-smi") else None
    version = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    if not version or not version.exists() or re.search(r"^cuda\b.*= None$", version.read_text("utf-8"), re.MULTILINE):
        return False
    import torch

    return bool(torch.cuda.is_available())
