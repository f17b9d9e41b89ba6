"""Serve a small real model with Ollama, for the live tests.

    python scripts/live_model.py COMMAND...

runs the command with the WELLREAD_* variables that name the model, and then stops the server.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
NAME = "smollm2-live"
WINDOW = 4096
CACHE = Path(platformdirs.user_cache_dir("wellread", appauthor=False)) / "live"


class LiveModelError(Exception):
    """The model cannot be built or served."""


@contextmanager
def live_model() -> Iterator[dict[str, str]]:
    """Yields the variables that point Wellread at the model. The first use downloads and builds it."""
    CACHE.mkdir(parents=True, exist_ok=True)
    models = CACHE / NAME
    with FileLock(CACHE / "lock"):
        ollama = _program("ollama", "ollama")
        if not models.exists():
            _build(ollama, _program("llama-quantize", "llama.cpp"), models)
    with _serving(ollama, models) as environment:
        yield {
            "WELLREAD_MODEL": f"ollama:{NAME}",
            "WELLREAD_BASE_URL": f"http://{environment['OLLAMA_HOST']}/v1",
            "WELLREAD_WINDOW": str(WINDOW),
            "WELLREAD_TEMPERATURE": "0",
        }


def _program(name: str, package: str) -> str:
    if found := shutil.which(name):
        return found
    # An environment for each: in a shared one, Ollama loads llama.cpp's ggml library and crashes.
    installed = CACHE / package
    finished = installed / "finished"  # an environment cannot be renamed into place, as it records its own path
    if not finished.exists():
        if not (micromamba := shutil.which("micromamba")):
            raise LiveModelError(f"{name} is missing. Install {package}, or micromamba, which can fetch it.")
        print(f"Installing {package} in {installed}", file=sys.stderr)
        shutil.rmtree(installed, ignore_errors=True)
        channel = ("--override-channels", "--channel", "conda-forge")
        _run(micromamba, "create", "--yes", "--prefix", installed, *channel, f"{package}=*=cpu*")
        finished.touch()
    return str(installed / "bin" / name)


def _build(ollama: str, quantize: str, models: Path) -> None:
    from huggingface_hub import snapshot_download

    print(f"Building {REPOSITORY} in {models}; this takes a few minutes and 14 GB of disk, once", file=sys.stderr)
    snapshot = snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.safetensors"], ignore_patterns=["*/*"])
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        work = Path(name)
        shutil.copytree(snapshot, work / "snapshot")  # Ollama refuses the symbolic links of the hub's cache
        with _serving(ollama, work / "models") as environment:

            def create(model: str, modelfile: str) -> None:
                (work / "Modelfile").write_text(modelfile, "utf-8")
                _run(ollama, "create", model, "--file", work / "Modelfile", environment=environment)

            create("converted", "FROM ./snapshot\n")
            modelfile = _run(ollama, "show", "converted", "--modelfile", environment=environment)
            converted = re.findall(r"(?m)^FROM (.+)$", modelfile)[0]
            # Ollama's converter picks the wrong pre-tokenizer for this model.
            _run(quantize, "--override-kv", "tokenizer.ggml.pre=str:smollm", converted, work / "q8.gguf", "Q8_0")
            create(NAME, modelfile.replace(f"FROM {converted}", "FROM ./q8.gguf"))
            _run(ollama, "rm", "converted", environment=environment)
        _drop_unused_blobs(work / "models")
        (work / "models").rename(models)


def _drop_unused_blobs(models: Path) -> None:
    """Ollama keeps its copy of the snapshot, which is twice the size of the finished model."""
    manifests = "".join(path.read_text("utf-8") for path in (models / "manifests").rglob("*") if path.is_file())
    for blob in (models / "blobs").iterdir():
        if blob.name.replace("-", ":") not in manifests:
            blob.unlink()


@contextmanager
def _serving(ollama: str, models: Path) -> Iterator[dict[str, str]]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, open(Path(home) / "log", "w") as log:
        environment = os.environ | {
            "HOME": home,  # Ollama writes a key pair there
            "USERPROFILE": home,
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_MODELS": str(models),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_CONTEXT_LENGTH": str(WINDOW),
        }
        with subprocess.Popen([ollama, "serve"], env=environment, stdout=log, stderr=log) as server:
            try:
                deadline = time.monotonic() + 60
                while not _listens(port):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise LiveModelError(f"Ollama did not start:\n{Path(log.name).read_text('utf-8')[-2000:]}")
                    time.sleep(0.1)
                yield environment
            finally:
                server.terminate()
                try:
                    server.wait(20)
                except subprocess.TimeoutExpired:
                    server.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _run(*command: str | Path, environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise LiveModelError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def main(command: list[str]) -> int:
    if not command or command[0] in ("-h", "--help"):
        print(__doc__)
        return 0 if command else 2
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the server is stopped
    try:
        with live_model() as variables:
            return subprocess.run(command, env=os.environ | variables).returncode
    except (LiveModelError, OSError) as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
