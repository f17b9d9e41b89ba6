"""Create .venv and install Wellread in it. Needs only Python, so it also serves where there is no make.

With the argument `peers`, it installs the programs that `make bench` compares with, in .venv-peers.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

TORCH = "2.13.0"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
PROJECT = Path(__file__).resolve().parents[1]
FOR_PEERS = sys.argv[1:] == ["peers"]
VENV = PROJECT / (".venv-peers" if FOR_PEERS else ".venv")
PACKAGES = ("--requirement", "benchmarks/peers/requirements.txt") if FOR_PEERS else ("--editable", ".[dev]")
SELDOM_IMPORTED = r"[/\\](tests|transformers[/\\]models)[/\\]"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def pip(*words: str, quiet: bool = False) -> bool:
    command = [str(PYTHON), "-m", "pip", "install", "--quiet", "--no-compile", *words]
    return subprocess.run(command, cwd=PROJECT, capture_output=quiet).returncode == 0


def install_packages() -> bool:
    """uv takes a tenth of pip's time. It does not read pip's settings, such as a mirror's address, so pip is next."""
    with_uv = [str(PYTHON), "-m", "uv", "pip", "install", "--quiet", "--python", str(PYTHON), *PACKAGES]
    return (pip("uv") and subprocess.run(with_uv, cwd=PROJECT).returncode == 0) or pip(*PACKAGES)


def has_nvidia_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and subprocess.run([tool, "--list-gpus"], capture_output=True).returncode == 0


def install_torch() -> bool:
    if sys.platform != "linux" or has_nvidia_gpu():
        return pip(f"torch=={TORCH}")
    # PyPI's Linux build brings gigabytes of CUDA. Prefer a CPU build that pip already knows, as in a mirror.
    return pip(f"torch=={TORCH}+cpu", quiet=True) or pip(f"torch=={TORCH}+cpu", "--index-url", TORCH_CPU_INDEX)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036  this script is what an older Python meets first
        sys.exit("Wellread needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")
    print(f"Installing into {VENV.name}. This takes a minute or two, once.", flush=True)
    if not PYTHON.exists() or subprocess.run([str(PYTHON), "-m", "pip", "-V"], capture_output=True).returncode:
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    # An old pip, such as Debian 12's, rejects the wheels on PyTorch's index whose names have capitals or underscores.
    if not (pip("--upgrade", "pip") and install_torch() and install_packages()):
        sys.exit("The installation failed; pip's message is above. Mend its cause and run the same command again.")
    # On all cores, where pip would use one. As there, a file that does not compile fails only if it is imported.
    subprocess.run(
        [str(PYTHON), "-W", "ignore", "-m", "compileall", "-qq", "-j0", "-x", SELDOM_IMPORTED, str(VENV / "lib")]
    )
    (VENV / "ready").touch()


if __name__ == "__main__":
    main()
