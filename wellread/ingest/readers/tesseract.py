"""Tesseract's command line: finding it, asking what it has, and running it on a picture."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from wellread.errors import UnreadableError

_LISTING_SECONDS = 30
_WORD_LEVEL, _COLUMNS = "5", 12


class Word(NamedTuple):
    paragraph: tuple[str, str]
    line: str
    left: int
    right: int
    confidence: float  # from 0 to 100
    text: str
    top: int = 0
    height: int = 0


class Orientation(NamedTuple):
    turn: int  # the degrees, anticlockwise, that set the page upright
    script: str


def program() -> str | None:
    """Windows' installer leaves PATH alone, and a program started from the Dock lacks Homebrew's."""
    if sys.platform == "win32":
        bases = (os.environ.get("PROGRAMFILES", ""), os.path.expandvars(r"%LOCALAPPDATA%\Programs"))
        usual = [os.path.join(base, "Tesseract-OCR") for base in bases if base]
    else:
        usual = ["/opt/homebrew/bin", "/usr/local/bin"] if sys.platform == "darwin" else []
    return shutil.which("tesseract", path=os.pathsep.join([*os.get_exec_path(), *usual]))


def install_command(languages: Sequence[str] = ()) -> str:
    """For Tesseract itself, or else for these languages."""
    if sys.platform == "darwin":
        return "brew install tesseract-lang" if languages else "brew install tesseract"
    if sys.platform == "win32":
        return f"winget install {'--interactive --force ' if languages else ''}UB-Mannheim.TesseractOCR"
    for manager, install, alone, prefix in (
        ("dnf", "dnf install", "tesseract", "tesseract-langpack-"),
        ("pacman", "pacman -S", "tesseract tesseract-data-eng", "tesseract-data-"),
        ("apk", "apk add", "tesseract-ocr tesseract-ocr-data-eng", "tesseract-ocr-data-"),
    ):
        if shutil.which(manager):
            return f"sudo {install} {' '.join(prefix + name for name in languages) or alone}"
    packages = " ".join(f"tesseract-ocr-{name.replace('_', '-')}" for name in languages)
    return f"sudo apt install {packages or 'tesseract-ocr'}"


def models() -> tuple[str, ...]:
    """All that are installed, osd too. A long-running process notices an installation within a second."""
    found = program()
    return _models(found, os.environ.get("TESSDATA_PREFIX"), int(time.monotonic())) if found else ()


@lru_cache(maxsize=1)
def _models(found: str, _folder: str | None, _second: int) -> tuple[str, ...]:
    try:
        listed = subprocess.run(
            [found, "--list-langs"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_LISTING_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ()  # `ocr.obstacle` reports a Tesseract that lists nothing
    names = listed.stdout.decode(errors="replace").replace("\\", "/").splitlines()
    return tuple(sorted(name for name in names if re.fullmatch(r"[\w/.-]+", name)))


def words(picture: bytes, languages: Sequence[str], dpi: int, seconds: float, *, one_block: bool = False) -> list[Word]:
    options = ["-l", "+".join(languages), "--psm", "6" if one_block else "3", "-c", "tessedit_create_tsv=1"]
    done = _run(picture, options, dpi, seconds)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())[-200:] or f"status {done.returncode}"
        raise UnreadableError(f"Tesseract failed on it ({cause}); check its installation, or set WELLREAD_OCR=false")
    rows = (line.rstrip("\r").split("\t") for line in done.stdout.decode(errors="replace").split("\n"))
    return [_word(row) for row in rows if len(row) == _COLUMNS and row[0] == _WORD_LEVEL and row[11].strip()]


def _word(row: list[str]) -> Word:
    left, top, width, height = map(int, row[6:10])
    return Word((row[2], row[3]), row[4], left, left + width, float(row[10]), row[11].strip(), top, height)


def orientation(picture: bytes, dpi: int, seconds: float) -> Orientation | None:
    """None if there are too few letters to tell, or the model for it is missing."""
    if "osd" not in models():
        return None
    report = _run(picture, ["-l", "osd", "--psm", "0", "-c", "min_characters_to_try=10"], dpi, seconds).stdout
    found = re.search(r"(?s)Orientation in degrees: (\d+).*Script: (\w+)", report.decode(errors="replace"))
    return Orientation(int(found[1]), found[2]) if found else None


def _run(picture: bytes, options: list[str], dpi: int, seconds: float) -> subprocess.CompletedProcess[bytes]:
    command = [program() or "tesseract", "stdin", "stdout", "--dpi", str(dpi), *options]
    # Its threads spin against each other when several files are read at once.
    variables = os.environ | {"OMP_THREAD_LIMIT": "1"}
    try:
        return subprocess.run(command, input=picture, capture_output=True, env=variables, timeout=seconds)
    except subprocess.TimeoutExpired as error:
        raise TimeoutError from error
    except OSError as error:
        raise UnreadableError(f"Tesseract does not start ({error}); install it with `{install_command()}`") from error
