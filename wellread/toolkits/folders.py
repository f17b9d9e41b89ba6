"""A folder of files as a workspace sees it: paths that cannot leave it, and its state as a list of digests."""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pathspec import GitIgnoreSpec

from wellread.errors import UsageError, WellreadError
from wellread.paths import PathLike
from wellread.store.files import digest_of

FileEntry = tuple[str, str]  # a digest, and "file", "program" or "link"
Listing = dict[str, FileEntry]  # by path, with forward slashes
Changes = dict[str, FileEntry | None]
Untracked = dict[str, int]  # the inode of each, by which one that has moved is known
INSIDE = "/workspace"  # where the sandbox has it
# These are large, or run with the user's rights later, so an agent only reads them and no snapshot holds them.
READ_ONLY = frozenset({".git", ".hg", ".svn", ".venv", "venv", "node_modules"})
CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
MOST_FILES = 20_000
SETTLED_NS = 2_000_000_000  # a file's clock may be this coarse


class Refused(WellreadError):
    """The model asked for something that a workspace does not allow. It reads the message."""


class Folder:
    def __init__(self, root: Path, protected: Sequence[str], most_mb: int) -> None:
        self.root, self._most_mb = root, most_mb
        self._known: dict[str, tuple[tuple[int, ...], str]] = {}
        self._modes: dict[str, int] = {}  # so that a private file is not put back for all to read
        self.protect(protected)

    def protect(self, patterns: Sequence[str]) -> None:
        self._protected = GitIgnoreSpec.from_lines([each.lower() for each in patterns])

    def name_of(self, path: str, *, to_write: bool = False) -> str:
        """The path within the folder, with every symlink followed."""
        if "\0" in path:
            raise Refused("that is not a path")
        plain = path.removeprefix(INSIDE).lstrip("/") if f"{path}/".startswith(f"{INSIDE}/") else path
        real = Path(os.path.realpath(self.root / plain))
        if not real.is_relative_to(self.root):
            raise Refused(f"{path} is outside the workspace. Use a path within it")
        name = real.relative_to(self.root).as_posix()
        if to_write and (self.is_protected(name) or is_untracked(name)):
            raise Refused(f"{name} is read-only. Leave it as it is")
        return name

    def is_protected(self, name: str) -> bool:
        return self._protected.match_file(name.lower()) or self._protected.match_file(f"{name.lower()}/")

    def read(self, name: str) -> bytes:
        file = self.root / name
        if not file.is_file():  # a pipe would never end
            raise Refused(f"{name} is {'no file' if file.exists() else 'not there'}. list_files shows what there is")
        if file.stat().st_size > self._most_mb * 10**6:
            raise Refused(f"{name} is larger than a workspace may be")
        return file.read_bytes()

    def content(self, name: str, entry: FileEntry) -> bytes:
        return os.fsencode(os.readlink(self.root / name)) if entry[1] == "link" else (self.root / name).read_bytes()

    def write(self, name: str, data: bytes, kind: str | None = None) -> None:
        """It replaces the file, so that a hard link to one outside is not written through."""
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        is_there = file.is_file() and not file.is_symlink()
        mode = 0o644
        if is_there:
            mode = stat.S_IMODE(file.stat().st_mode)
        elif kind:
            mode = self._modes.get(name, mode)
        if kind == "program":
            mode |= 0o100
        elif kind:
            mode &= ~0o111
        partial = file.with_name(f".wellread-{os.getpid()}.partial")
        partial.unlink(missing_ok=True)
        try:
            if kind == "link":
                partial.symlink_to(os.fsdecode(data))
            else:
                partial.write_bytes(data)
                partial.chmod(mode)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)

    def walk(self, below: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """Everything but folders, and the untracked ones as one entry each. It follows no symlink."""
        with os.scandir(self.root / below) as entries:
            found = sorted((f"{below}{each.name}", each.stat(follow_symlinks=False)) for each in entries)
        for name, status in found:
            if stat.S_ISDIR(status.st_mode) and not is_untracked(name):
                yield from self.walk(f"{name}/")
            else:
                yield name, status

    def untracked(self) -> Untracked:
        return {name: status.st_ino for name, status in self.walk() if is_untracked(name)}

    def moved_protected_paths(self, before: Untracked) -> dict[str, Path]:
        """Where the read-only ones are that have moved. No mount keeps the folder above one from being renamed."""
        now, found = self.untracked(), dict[str, Path]()
        missing = {
            (os.path.basename(name), inode): name
            for name, inode in before.items()
            if now.get(name) != inode and os.path.basename(name).lower() in READ_ONLY
        }
        for parent, folders, names in os.walk(self.root) if missing else ():
            for path in (Path(parent, each) for each in (*folders, *names) if each.lower() in READ_ONLY):
                if name := missing.get((path.name, path.lstat().st_ino)):
                    found[name] = path
        return found

    @contextmanager
    def returning(self, moved_protected_paths: dict[str, Path]) -> Iterator[set[str]]:
        """They have no history, so they wait under the names given while the rest is restored, and then go back."""
        waiting = {
            name: path.rename(Path(tempfile.mkdtemp(prefix=".wellread-", dir=self.root), path.name))
            for name, path in moved_protected_paths.items()
        }
        yield {path.relative_to(self.root).as_posix() for path in waiting.values()}
        for name, path in waiting.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(self.root / name)
            path.parent.rmdir()

    def scan(self) -> Listing:
        listing, size = Listing(), 0
        for name, status in self.walk():
            is_link = stat.S_ISLNK(status.st_mode)
            if is_untracked(name) or not (is_link or stat.S_ISREG(status.st_mode)):
                continue
            if (size := size + status.st_size) > self._most_mb * 10**6 or len(listing) >= MOST_FILES:
                raise Refused(
                    f"The workspace {self.root} holds more than {self._most_mb:,} MB or {MOST_FILES:,} files. "
                    "Name a smaller folder, or raise its max_mb."
                )
            kind = "program" if status.st_mode & 0o100 else "file"
            if is_link:
                kind = "link"
            stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
            known = self._known.get(name)
            digest = known[1] if known and known[0] == stamp else digest_of(self.content(name, ("", kind)))
            if time.time_ns() - status.st_ctime_ns > SETTLED_NS:
                self._known[name] = stamp, digest
            if not is_link:
                self._modes[name] = stat.S_IMODE(status.st_mode)
            listing[name] = digest, kind
        return listing

    def restore(self, changes: Changes, content_of: Callable[[str], bytes]) -> None:
        """Deletions come first, so that a symlink which took a folder's place is not written through."""
        for name in sorted(changes, key=lambda name: changes[name] is not None):
            if not Path(os.path.realpath((self.root / name).parent)).is_relative_to(self.root):
                raise Refused(f"{name} cannot be put back, since a folder above it leads out of the workspace.")
            path = self.root / name
            if path.is_dir() and not path.is_symlink() and any(is_untracked(each) for each, _ in self.walk(f"{name}/")):
                path.rename(Path(tempfile.mkdtemp(prefix=f"{path.name}.", dir=path.parent), path.name))  # no history
            if (entry := changes[name]) is None or path.is_dir():
                self.remove(name)
            if entry:
                self.write(name, content_of(entry[0]), entry[1])

    def remove(self, name: str) -> None:
        path = self.root / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def unlock(self) -> None:
        """A command may have taken away the rights that reading and restoring need."""
        self.root.chmod(self.root.stat().st_mode | 0o700)
        for parent, folders, names in os.walk(self.root):
            folders[:] = [each for each in folders if each not in READ_ONLY]
            for name, needed in (*((each, 0o700) for each in folders), *((each, 0o400) for each in names)):
                mode = os.lstat(path := os.path.join(parent, name)).st_mode
                if not stat.S_ISLNK(mode) and mode & needed != needed:
                    os.chmod(path, mode | needed)


def patterns_of(protected: PathLike | Sequence[PathLike], root: Path | None = None) -> list[str]:
    """People write paths too, which as patterns would silently match nothing."""
    patterns = []
    for given in [protected] if isinstance(protected, str | os.PathLike) else protected:
        each = os.fspath(given)
        if root and os.path.isabs(each) and (real := Path(os.path.realpath(each))).is_relative_to(root):
            each = "/" + real.relative_to(root).as_posix() if real != root else "*"
        patterns.append(each.removeprefix(".") if each.startswith("./") else each)
    try:
        GitIgnoreSpec.from_lines(patterns)
    except ValueError as error:
        raise UsageError(f"A protected pattern cannot be read ({error}). Write it as in .gitignore.") from error
    return patterns


def is_untracked(name: str) -> bool:
    return not (READ_ONLY | CACHES).isdisjoint(name.lower().split("/"))


def difference(before: Listing, after: Listing) -> Changes:
    return {
        name: after.get(name) for name in sorted(before.keys() | after.keys()) if before.get(name) != after.get(name)
    }
