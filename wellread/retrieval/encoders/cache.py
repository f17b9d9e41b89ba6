"""The folder of converted models, which all homes share."""

import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import platformdirs
from filelock import FileLock

from wellread.errors import ModelError

log = logging.getLogger(__name__)
Role = Literal["embedder", "reranker", "entailer"]
FORMAT = 1  # part of each folder's name: raise it when conversion changes
RETRY_SECONDS = 300  # a failed fetch takes seconds, which not every answer should wait for
INFERENCE_LABELS = ("contradiction", "entailment", "neutral")
NETWORK_FILE, TOKENIZER_FILE, MANIFEST_FILE, FAILURE_FILE = "model.onnx", "tokenizer.json", "manifest.json", "failure"


@dataclass(frozen=True)
class ModelManifest:
    name: str
    role: Role
    window: int
    query_prefix: str
    passage_prefix: str
    tokenizer_digest: str
    probe_output: list[float]  # what the reference gave for the first probe
    rejection: str | None  # why the int8 model is not used, if it is not
    labels: Sequence[str] = INFERENCE_LABELS  # of an entailer, in the order of its outputs

    def write(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_text(json.dumps(asdict(self)), "utf-8")

    @staticmethod
    def read(folder: Path) -> "ModelManifest":
        return ModelManifest(**json.loads((folder / MANIFEST_FILE).read_text("utf-8")))


def cache_folder() -> Path:
    return Path(platformdirs.user_cache_dir("wellread", appauthor=False)) / "models"


def model_folder(name: str, role: Role) -> Path:
    identity = [name, role, str(FORMAT)]
    if os.path.isdir(name):  # a folder can be filled with another model
        identity += sorted(f"{file.name} {file.stat().st_mtime_ns}" for file in Path(name).iterdir())
    label = re.sub(r"[^\w.-]", "-", os.path.basename(name))[:60]
    return cache_folder() / f"{label}-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:10]}"


def ensure_converted(name: str, role: Role, *, again: bool = False) -> Path:
    """The model's folder, made first if need be. It appears whole or not at all."""
    folder = model_folder(name, role)
    if folder.exists() and not again:
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if again or not folder.exists():
                _convert(name, role, folder)
    except OSError as error:
        raise ModelError(
            f"The model cache {folder.parent} cannot be written: {error.strerror}. Free some space, or allow writing."
        ) from error
    return folder


def _convert(name: str, role: Role, folder: Path) -> None:
    log.info("Fetching and converting %s. This happens once.", name)
    for abandoned in folder.parent.glob(f"{folder.name}.partial-*"):
        shutil.rmtree(abandoned, ignore_errors=True)  # a killed parent's child may still be writing there
    partial = Path(f"{folder}.partial-{os.getpid()}")
    partial.mkdir()
    try:
        # Another process, so that torch's memory is given back. -P keeps the user's own modules off the path.
        package_parent = str(Path(__file__).parents[3])
        start = f"import sys; sys.path.append({package_parent!r}); import {__package__}.convert as c; c.main()"
        command = [sys.executable, "-P", "-c", start, name, role, str(partial)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        log.debug("The converter said: %s", done.stderr)
        if (partial / FAILURE_FILE).exists():
            raise ModelError((partial / FAILURE_FILE).read_text("utf-8"))
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
            raise ModelError(f"Converting {name} failed: {cause}. Check free disk space and memory; --debug says more.")
        if folder.exists():  # only now, since a copy made for offline use could not be fetched again
            shutil.rmtree(folder)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
