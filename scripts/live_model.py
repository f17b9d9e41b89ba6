"""Serve a small real model with Ollama, for the live tests.

    python scripts/live_model.py COMMAND...

runs the command with WELLREAD_MODEL and OLLAMA_HOST set, and then stops the server. The model thinks unless
WELLREAD_EFFORT is `none`. Its window is Ollama's default, 4,096 tokens, unless OLLAMA_CONTEXT_LENGTH is set.
"""

import json
import os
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

REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
NAME, WEIGHTS = "smollm3", "smollm3-weights"
GGUF = "gguf==0.19.0"
TEMPLATE = Path(__file__).with_suffix(".gotmpl")
WINDOW = 4096  # Ollama would choose a larger one on a large GPU
CACHE = Path(platformdirs.user_cache_dir("wellread", appauthor=False)) / "live"


class LiveModelError(Exception):
    """The model cannot be built or served."""


@contextmanager
def live_model() -> Iterator[dict[str, str]]:
    """Yields the variables that point Wellread at the model. The first use downloads and builds it."""
    CACHE.mkdir(parents=True, exist_ok=True)
    models = CACHE / NAME
    with FileLock(CACHE / "lock"):
        ollama = shutil.which("ollama") or _install_ollama()
        if not models.exists():
            _build(ollama, models)
    with _serving(ollama, models) as environment:
        # This is done at each start, so that a new template needs no new build. `top_k 1` removes randomness, so
        # that a failure repeats. A temperature would not, because Ollama's /v1 replaces the model's with its own.
        recipe = f'FROM {WEIGHTS}\nTEMPLATE """{TEMPLATE.read_text("utf-8")}"""\nPARAMETER top_k 1\n'
        _create(ollama, NAME, recipe, environment)
        yield {"WELLREAD_MODEL": f"ollama:{NAME}", "OLLAMA_HOST": environment["OLLAMA_HOST"]}


def _install_ollama() -> str:
    installed = CACHE / "ollama"
    finished = installed / "finished"  # an environment cannot be renamed into place, as it records its own path
    if not finished.exists():
        if not (micromamba := shutil.which("micromamba")):
            raise LiveModelError("Ollama is missing. Install it, or micromamba, which can fetch it.")
        print(f"Installing Ollama in {installed}", file=sys.stderr)
        shutil.rmtree(installed, ignore_errors=True)
        channel = ("--override-channels", "--channel", "conda-forge")
        _run(micromamba, "create", "--yes", "--prefix", installed, *channel, "ollama=*=cpu*")
        finished.touch()
    return str(installed / "bin" / "ollama")


def _build(ollama: str, models: Path) -> None:
    from huggingface_hub import snapshot_download

    print(f"Building {REPOSITORY} in {models}, once. That needs 10 GB of disk, and keeps 2 GB.", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        work = Path(name)
        _run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", work / "packages", GGUF)
        sys.path.append(str(work / "packages"))
        wanted = ["config.json", "tokenizer.json", "*.safetensors"]
        snapshot_download(REPOSITORY, local_dir=work / "snapshot", allow_patterns=wanted)
        _convert(work / "snapshot", work / "model.gguf")
        with _serving(ollama, work / "models") as environment:
            _create(ollama, WEIGHTS, f'FROM "{work / "model.gguf"}"\n', environment)
        (work / "models").rename(models)


def _convert(snapshot: Path, target: Path) -> None:
    """Write the model as GGUF with 4-bit weights, since Ollama cannot import SmolLM3's safetensors."""
    import gguf
    from safetensors import safe_open

    config = json.loads((snapshot / "config.json").read_text("utf-8"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "smollm3")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokenizer = json.loads((snapshot / "tokenizer.json").read_text("utf-8"))
    vocabulary, added = tokenizer["model"]["vocab"], sorted(tokenizer["added_tokens"], key=lambda each: each["id"])
    kinds = [gguf.TokenType.CONTROL if each["special"] else gguf.TokenType.USER_DEFINED for each in added]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list([*sorted(vocabulary, key=vocabulary.get), *(each["content"] for each in added)])
    writer.add_token_types([gguf.TokenType.NORMAL] * len(vocabulary) + kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    for file in sorted(snapshot.glob("*.safetensors")):
        with safe_open(file, "pt") as tensors:
            for name in tensors.keys():  # noqa: SIM118  it is no mapping
                weights = tensors.get_tensor(name).float().numpy()
                if count := heads.get(name.split(".")[-2]):  # GGUF interleaves the two halves of each head
                    weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
                # The embeddings are also the output layer, where 4 bits would cost the most.
                precision = "F32" if weights.ndim == 1 else "Q8_0" if "embed_tokens" in name else "Q4_0"
                kind = gguf.GGMLQuantizationType[precision]
                writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _create(ollama: str, name: str, recipe: str, environment: dict[str, str]) -> None:
    modelfile = Path(environment["HOME"]) / "Modelfile"
    modelfile.write_text(recipe, "utf-8")
    _run(ollama, "create", name, "--file", modelfile, environment=environment)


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
            "OLLAMA_CONTEXT_LENGTH": os.environ.get("OLLAMA_CONTEXT_LENGTH", str(WINDOW)),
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
