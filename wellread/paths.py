"""Documents are known by their real, absolute paths, held as strings."""

import os
from collections.abc import Iterable

from wellread.errors import UsageError

TEXT_PREFIX = "text:"  # stands before the name of a text that was added without a file
PathLike = str | os.PathLike[str]


def identify(path: PathLike) -> str:
    """The one name under which a file, a folder or an added text is stored."""
    name = os.fspath(path)
    if not name or "\0" in name:
        raise UsageError(f"{name!r} is not a path. Name a file or a folder; '.' is the current one.")
    if name.startswith(TEXT_PREFIX) and not os.path.lexists(name):
        return name
    return os.path.realpath(os.path.expanduser(name))


def as_prefix(folder: str) -> str:
    return folder if folder.endswith(os.sep) else folder + os.sep


class Subtrees:
    """Some paths and everything below them, for use with `in`."""

    def __init__(self, tops: Iterable[str]) -> None:
        self._tops = frozenset(tops)

    def __contains__(self, path: str) -> bool:
        return bool(self.covering(path))

    def covering(self, path: str) -> list[str]:
        """The tops that are `path` or hold it, nearest first."""
        found = []
        while self._tops:
            if path in self._tops:
                found.append(path)
            path, child = os.path.dirname(path), path
            if path == child:
                break
        return found
