"""Documents are known by their real, absolute paths, held as strings."""

import hashlib
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from wellread.errors import UsageError

TEXT_PREFIX = "text:"  # stands before the name of a text that was added without a file
UPLOADS = "uploads/"  # follows it for a file that a user sent to the server
ATTACHED = f"{TEXT_PREFIX}{UPLOADS}.attached/"  # files of one conversation. No user's folder has a dot in its name
PathLike = str | os.PathLike[str]


def uploads_of(user: str) -> str:
    """What the paths of the user's uploads begin with."""
    return f"{TEXT_PREFIX}{UPLOADS}{_as_folder(user)}/"


def attachments_of(user: str, thread: str | None = None) -> str:
    """What the paths of the user's attachments begin with, in one thread or in all."""
    folder = f"{ATTACHED}{_as_folder(user)}/"
    return folder if thread is None else f"{folder}{hashlib.sha256(ascii(thread).encode()).hexdigest()[:24]}/"


def split_upload(path: str) -> tuple[str, str] | None:
    """Who uploaded or attached the file, and its name with its folders. None for other documents."""
    if path.startswith(ATTACHED):
        user, _, rest = path.removeprefix(ATTACHED).partition("/")
        return unquote(user), rest.partition("/")[2]
    user, _, name = path.removeprefix(TEXT_PREFIX + UPLOADS).partition("/")
    return (unquote(user), name) if name and path.startswith(TEXT_PREFIX + UPLOADS) else None


def is_hidden(path: str, attached: str | None) -> bool:
    """Whether it is an attachment from outside the folder `attached`."""
    return path.startswith(ATTACHED) and not (attached and path.startswith(attached))


def _as_folder(user: str) -> str:
    return quote(user, safe="", errors="surrogatepass").replace(".", "%2E")


def identify(path: PathLike) -> str:
    """The one name under which a file, a folder or an added text is stored."""
    name = os.fspath(path)
    if not name or "\0" in name:
        raise UsageError(f"{name!r} is not a path. Name a file or a folder; '.' is the current one.")
    if name.startswith(TEXT_PREFIX) and not os.path.lexists(name):
        return name
    real = os.path.realpath(os.path.expanduser(name))
    if os.path.exists(real):
        return as_spelled_on_disk(real) if sys.platform == "darwin" else real
    # A file from a Mac may have its accents as characters of their own, which no one can see or type.
    return real if real.isascii() else _with_accents_as_on_disk(real)


def _with_accents_as_on_disk(path: str) -> str:
    parent, name = os.path.split(path)
    if not name or os.path.exists(path):
        return path
    parent = _with_accents_as_on_disk(parent)
    forms = (os.path.join(parent, each) for each in (name, *(unicodedata.normalize(x, name) for x in ("NFC", "NFD"))))
    return next(filter(os.path.exists, forms), os.path.join(parent, name))


def identify_root(path: PathLike) -> str:
    """As `identify`, but a symlink that the user names stays a symlink."""
    real = identify(path)
    parent, name = os.path.split(os.path.expanduser(path).rstrip("/" + os.sep))
    link = os.path.join(identify(parent or "."), name)
    return link if os.path.islink(link) else real


def as_spelled_on_disk(path: str) -> str:
    """macOS opens ~/Notes and ~/notes alike, and its `realpath` keeps whichever was typed."""
    parent, name = os.path.split(path)
    if not name:
        return path
    parent = as_spelled_on_disk(parent)
    try:
        siblings = os.listdir(parent)
    except PermissionError:
        siblings = []  # a folder that may be passed through but not listed
    alike = (each for each in siblings if _caseless(each) == _caseless(name))
    return os.path.join(parent, name if name in siblings else next(alike, name))


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def as_prefix(folder: str) -> str:
    return folder if folder.endswith(os.sep) else folder + os.sep


def ancestry(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


class Subtrees:
    """Some paths and everything below them, for use with `in`."""

    def __init__(self, tops: Iterable[str]) -> None:
        self._tops = frozenset(tops)

    def __contains__(self, path: str) -> bool:
        return bool(self.covering(path))

    def covering(self, path: str) -> list[str]:
        """The tops that are `path` or hold it, nearest first."""
        return [each for each in ancestry(path) if each in self._tops] if self._tops else []
