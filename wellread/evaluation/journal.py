"""The outcomes of a run that has not finished, so that the same command goes on from there."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from wellread.errors import UsageError, WellreadError
from wellread.evaluation import files
from wellread.evaluation.outcomes import Outcome

MARK = ".wellread-eval"  # only a folder that has it is ever cleared
WRITTEN = ("runs", "home", "corpus", "report.json", "report.html", "junit.xml")


class Journal:
    """`setup` is a digest of all that decides the outcomes. Under another, the run starts anew."""

    def __init__(self, folder: Path, setup: str, *, fresh: bool) -> None:
        self._file, self.runs = folder / "unfinished.jsonl", folder / "runs"
        # A crash can cut the last line short, and then it has no line break.
        lines = self._file.read_text("utf-8").split("\n")[:-1] if self._file.exists() and not fresh else []
        if not lines or lines[0].partition(" ")[0] != setup:
            lines = [f"{setup} {secrets.token_hex(4)}"]
            if self.runs.exists():
                shutil.rmtree(self.runs)
        try:
            outcomes = [Outcome(**json.loads(line)) for line in lines[1:]]
        except (ValueError, TypeError) as error:
            raise WellreadError(f"{self._file} is damaged. Pass --fresh to start anew.") from error
        self.done = {(each.part, each.case, each.fingerprint): each for each in outcomes if each.status != "error"}
        self._errors = [(each.case, each.fingerprint) for each in outcomes if each.status == "error"]
        files.write(self._file, "\n".join(lines) + "\n")

    def attempt(self, case: str, fingerprint: str) -> int:
        """A run that was cut off goes on. One that ended in an error is followed by another."""
        return 1 + self._errors.count((case, fingerprint))

    def add(self, outcome: Outcome) -> None:
        try:
            with self._file.open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(outcome)) + "\n")
        except OSError as error:
            raise WellreadError(f"{self._file} cannot be written: {error.strerror}. Free some space.") from error

    def finish(self) -> None:
        self._file.unlink()


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    try:
        if not folder.exists():  # it will hold users' questions, and by default lies in the working folder
            files.write(folder / ".gitignore", "\n".join([*WRITTEN, "unfinished.jsonl", f"{MARK}*", ".gitignore\n"]))
        if not (folder / MARK).exists():
            for name in WRITTEN:
                if (folder / name).exists():
                    raise UsageError(
                        f"{folder / name} is not an evaluation's, and would be replaced. Name another --out."
                    )
            (folder / MARK).touch()
        lock = FileLock(folder / f"{MARK}.lock", timeout=0).acquire()
    except Timeout:
        raise WellreadError(f"Another evaluation is writing to {folder}. Wait, or name another --out.") from None
    except OSError as error:
        raise WellreadError(f"{folder} cannot be written: {error.strerror}. Name another place with --out.") from error
    with lock:
        yield
