"""Finding the files under some paths, each once by its real path, and skipping those that are no documents."""

import logging
import os
import re
import stat
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from wellread.decoding import decode
from wellread.errors import UnreadableError, warn_once
from wellread.ingest import secrets
from wellread.ingest.readers import reader_for_name, suffix_of
from wellread.ingest.readers.source import GENERATED, HIDDEN, NOT_DOCUMENTS
from wellread.ingest.readers.source import reason_by_name as reason_by_name
from wellread.paths import Subtrees, ancestry, as_prefix
from wellread.results import Remark
from wellread.store.collections import Root

SECRET, IGNORED = "secret", "ignored"
NOT_A_DOCUMENT, REMOVED, SYMLINK_LOOP = "not a document", "removed", "symlink loop"
IGNORE_FILES = (".gitignore", ".wellreadignore")  # the later one wins

_RECALLED_ON_USE = 0x1000 | 0x40000 | 0x400000  # Windows' attributes: offline, recall on open, recall on data access
_DATALESS = 0x40000000  # macOS's flag
_STUB = re.compile(r"\.(.+)\.icloud|(.+\.\w+)\.(?:nextcloud|owncloud)")
_ONLINE_ONLY = re.compile(r"(?i).*\.g(doc|sheet|slides|draw)")
IN_THE_CLOUD = "it is only in the cloud, and was not downloaded; keep it on this device, and ingest again"
log = logging.getLogger(__name__)
_SYSTEM = Subtrees(["/etc", "/private/etc", "/proc", "/sys", "/run/secrets"])
NO_FILE = "it is a pipe, a socket or a device; save its text to a file"


@dataclass(frozen=True)
class ScannedFile:
    path: str
    size: int
    modified: float
    stamp: str
    is_named: bool
    allows_secrets: bool = False

    @property
    def cost(self) -> float:
        """Roughly, the characters to embed."""
        reader = reader_for_name(self.path)
        return 200 + self.size / (reader.bytes_per_character if reader else 1)


@dataclass
class Scan:
    files: dict[str, ScannedFile] = field(default_factory=dict)
    roots: set[Root] = field(default_factory=set)  # all that was walked, or looked for
    missing: set[str] = field(default_factory=set)  # named roots that do not exist
    unknown: set[str] = field(default_factory=set)  # could not be looked at, so what is stored stays
    skipped: Counter[str] = field(default_factory=Counter)
    problems: list[Remark] = field(default_factory=list)
    secrets: list[Remark] = field(default_factory=list)  # files whose names show that they hold secrets


def scan_paths(named: Iterable[str], known: set[Root], removed: Subtrees, own_folders: set[str]) -> Scan:
    """Walk the named paths, the roots named earlier inside them, and wherever their symlinks lead."""
    return _Walker({root.path for root in known if not root.link}, removed, own_folders).walk(named)


@dataclass(frozen=True)
class IgnoreRules:
    """The ignore files from some top folder down to one folder. As in git, the nearest match decides."""

    # A real folder's prefix, the path by which the ignore file knows that folder, and its patterns.
    layers: tuple[tuple[str, str, GitIgnoreSpec], ...] = ()

    def entering(self, folder: str) -> "IgnoreRules":
        patterns = [line for name in IGNORE_FILES for line in _lines(os.path.join(folder, name)) if _is_valid(line)]
        if not patterns:
            return self
        return IgnoreRules(((as_prefix(folder), "", GitIgnoreSpec.from_lines(patterns)), *self.layers))

    def through(self, link: str, target: str) -> "IgnoreRules":
        """The same rules for the folder that a symlink leads to, as if it stood where the link does."""
        moved = ((as_prefix(target), as_prefix(base + link.removeprefix(top)), spec) for top, base, spec in self.layers)
        return IgnoreRules(tuple(moved))

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        for prefix, base, spec in self.layers:
            relative = unicodedata.normalize("NFC", base + path.removeprefix(prefix))  # as the patterns are
            verdict = spec.check_file(relative + ("/" if is_folder else "")).include
            if verdict is not None:
                return verdict
        return False


class _Walker:
    def __init__(self, named_earlier: set[str], removed: Subtrees, own_folders: set[str]) -> None:
        self._named_earlier, self._removed, self._own_folders = named_earlier, removed, own_folders
        self._scan = Scan()
        self._entered = set[str]()
        self._waiting = deque[Root]()
        self._skipped: dict[str, str] = {}
        self._rules_at_link: dict[Root, IgnoreRules] = {}
        self._named = set(named_earlier)

    def walk(self, named: Iterable[str]) -> Scan:
        self._waiting.extend(map(Root, sorted(named)))
        self._named |= {root.path for root in self._waiting}
        while self._waiting:  # links come last, so a folder is first reached by its own path, under its own rules
            while self._waiting:
                if (root := self._waiting.popleft()) not in self._scan.roots:
                    self._scan.roots.add(root)
                    self._walk_root(root)
            walked = Subtrees(root.path for root in self._scan.roots)
            nested = {Root(path) for path in self._named_earlier if path in walked} - self._scan.roots
            self._waiting.extend(sorted(nested, key=lambda root: root.path))
        taken = self._scan.files.keys() | self._entered
        for path, reason in self._skipped.items():
            if path not in taken:
                log.debug("Skipped %s: %s", path, reason)
                self._scan.skipped[reason] += 1
                if reason == SECRET:
                    self._scan.secrets.append(Remark(path, secrets.BY_NAME))
        return self._scan

    def _walk_root(self, root: Root) -> None:
        if root.path in self._removed:
            self._skipped[root.path] = REMOVED
            return
        reasons_above = map(self._skipped.get, ancestry(root.path))
        if root.link and root.path not in self._named and IGNORED in reasons_above:
            self._skipped[root.link] = IGNORED
            return
        try:
            if not root.link and os.path.islink(root.path):  # followed afresh each time, since it may be repointed
                self._waiting.appendleft(Root(target := os.path.realpath(root.path), root.path))
                self._named.add(target)
            elif stat.S_ISDIR((status := os.stat(root.path)).st_mode):
                own, inherited = rules_above(root.path, self._named), self._rules_at_link.get(root)
                self._walk_folder(root.path, IgnoreRules(own.layers + (inherited.layers if inherited else ())))
            else:
                self._take(root.path, status)
        except (FileNotFoundError, NotADirectoryError):
            self._scan.missing.add(root.path)
        except (OSError, UnreadableError) as error:
            self._fail(root.path, error)

    def _walk_folder(self, top: str, inherited: IgnoreRules) -> None:
        stack = [(top, inherited)]
        while stack:
            folder, rules = stack.pop()
            if folder in self._entered:
                continue
            self._entered.add(folder)
            if os.path.ismount(folder):
                self._scan.roots.add(Root.of_a_mount(folder))
            try:
                with os.scandir(folder) as listing:
                    entries = list(listing)
                rules = rules.entering(folder)
            except (OSError, UnreadableError) as error:
                self._fail(folder, error)
                continue
            stack += [(entry.path, rules) for entry in entries if self._visit(entry, rules)]

    def _visit(self, entry: os.DirEntry[str], rules: IgnoreRules) -> bool:
        """Deal with one entry, and tell whether it is a folder to enter."""
        name = stands_for(entry.name) or entry.name
        path = entry.path.removesuffix(entry.name) + name
        try:
            if reason := self._reason(path, entry.is_dir(), rules):
                self._skipped[entry.path] = reason
            elif name != entry.name:
                if not os.path.lexists(path):
                    self._take_placeholder(path, IN_THE_CLOUD)
            elif entry.is_symlink() or (os.name == "nt" and os.path.realpath(entry.path) != entry.path):  # junctions
                self._follow(entry.path, rules)
            elif entry.is_dir():
                return True
            else:
                self._take(entry.path, os.stat(entry.path))
        except OSError as error:
            self._fail(entry.path, error)
        return False

    def _reason(self, path: str, is_folder: bool, rules: IgnoreRules) -> str | None:
        by_name = reason_by_name(os.path.basename(path))
        is_secret = by_name == (None if is_folder else HIDDEN) and secrets.reason_by_path(path)
        if by_name and not is_secret:
            return by_name
        if path in self._removed:
            return REMOVED
        if rules.ignores(path, is_folder=is_folder):
            return IGNORED
        if is_secret:  # only hidden files are skipped here, since the user may have allowed a visible one
            return SECRET
        if is_folder and (path in self._own_folders or os.path.exists(os.path.join(path, "pyvenv.cfg"))):
            return GENERATED
        return None

    def _follow(self, link: str, rules: IgnoreRules) -> None:
        target = os.path.realpath(link)
        # A harmless name must not lead into a hidden folder, to a key, or to the system's or Wellread's own files.
        shared = set(ancestry(link))
        beyond = [each for each in ancestry(target) if each not in shared]
        if target in ancestry(link):
            self._skipped[link] = SYMLINK_LOOP
        elif reason := next(filter(None, map(reason_by_name, map(os.path.basename, beyond))), None):
            self._skipped[link] = SECRET if secrets.reason_by_path(target) else reason
        elif any(secrets.reason_by_path(each) for each in beyond if os.path.isdir(each)):
            self._skipped[link] = SECRET
        elif not self._own_folders.isdisjoint(beyond) or (target in _SYSTEM and link not in _SYSTEM):
            self._skipped[link] = GENERATED
        elif not os.path.lexists(target):
            self._scan.problems.append(Remark(link, f"it links to {target}, which does not exist; mend or delete it"))
        else:
            self._waiting.append(Root(target, link))
            self._rules_at_link[Root(target, link)] = rules.through(link, target)

    def _take(self, path: str, status: os.stat_result) -> None:
        is_named = path in self._named
        is_wanted = is_named or suffix_of(path) not in NOT_DOCUMENTS or reader_for_name(path)
        if elsewhere := reason_by_status(path, status):
            self._take_placeholder(path, elsewhere)
        elif stat.S_ISREG(status.st_mode) and is_wanted:
            self._scan.files[path] = ScannedFile(path, status.st_size, status.st_mtime, stamp_of(status), is_named)
        elif is_named or reader_for_name(path):
            self._scan.problems.append(Remark(path, NO_FILE))
        else:
            self._skipped[path] = NOT_A_DOCUMENT

    def _take_placeholder(self, path: str, reason: str) -> None:
        if suffix_of(path) in NOT_DOCUMENTS:
            self._skipped[path] = NOT_A_DOCUMENT
        else:
            self._fail(path, UnreadableError(reason))

    def _fail(self, path: str, error: OSError | UnreadableError) -> None:
        if isinstance(error, FileNotFoundError):
            return  # deleted since it was listed, which the sync treats like any deletion
        self._scan.problems.append(Remark(path, explain(error) if isinstance(error, OSError) else str(error)))
        if not isinstance(error, PermissionError):
            self._scan.unknown.add(path)


def stamp_of(status: os.stat_result) -> str:
    """Changes when the file does. The change time shows new permissions, and edits that keep the old date."""
    changed = 0 if os.name == "nt" else status.st_ctime_ns  # on Windows its meaning varies by call and version
    return f"{status.st_size} {status.st_mtime_ns} {changed}"


def file_beside(document: str, relative: str) -> tuple[str, str]:
    """Its path, and a stamp that outlasts a move. That is empty if there is no such file, as beside an added text."""
    path = os.path.normpath(os.path.join(os.path.dirname(document), relative))
    if not (os.path.isabs(document) and os.path.isfile(path)):
        return path, ""
    return path, f"{os.path.getsize(path)} {os.path.getmtime(path)}"


def explain(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return "permission denied, so it is left out of search; allow reading it and ingest again"
    return f"it cannot be read ({error.strerror or error}); check the file and its disk, and ingest again"


def links_within(area: Subtrees, candidates: set[Root], known: set[Root]) -> set[Root]:
    """The candidates whose symlink stands in the area, and those that only such links lead to."""
    found, named = set[Root](), Subtrees(root.path for root in known if not root.link)
    while True:
        beyond = Subtrees(root.path for root in found)
        links = (root for root in candidates if root.link)
        more = {root for root in links if root.link in area or (root.link in beyond and root.link not in named)}
        if more == found:
            return found
        found = more


def reason_by_status(path: str, status: os.stat_result) -> str | None:
    if getattr(status, "st_file_attributes", 0) & _RECALLED_ON_USE or getattr(status, "st_flags", 0) & _DATALESS:
        return IN_THE_CLOUD
    if _ONLINE_ONLY.fullmatch(path):
        return "it only links to a file in Google Drive; download that as an Office file or a PDF"
    return None


def reason_by_content(head: bytes) -> str | None:
    if re.match(rb"version https://git-lfs\.github\.com/spec/v1\r?\noid ", head):
        return "it is only a Git LFS pointer; run `git lfs pull`, and ingest again"
    return None


def stands_for(name: str) -> str | None:
    """The name of the file that this stub has taken the place of."""
    stub = _STUB.fullmatch(name)
    return stub and (stub[1] or stub[2])


def rules_above(folder: str, known_roots: set[str]) -> IgnoreRules:
    """What a named folder inherits from the repository, ingested folder or .wellreadignore around it."""
    parents = list(ancestry(folder))
    repository = next((depth for depth, path in enumerate(parents) if os.path.exists(os.path.join(path, ".git"))), 0)
    ruled = (path in known_roots or os.path.isfile(os.path.join(path, IGNORE_FILES[-1])) for path in parents)
    top = max([repository, *(depth for depth, is_ruled in enumerate(ruled) if is_ruled)])
    rules = IgnoreRules()
    for depth in range(top, 0, -1):
        rules = rules.entering(parents[depth])
        if rules.ignores(parents[depth - 1], is_folder=True):
            rules = IgnoreRules()  # naming an ignored folder overrules the files that ignore it
    return rules


def is_ignored(path: str, known_roots: set[str]) -> bool:
    """Whether a walk of the folder around it would have left it out."""
    folder = os.path.dirname(path)
    return rules_above(folder, known_roots).entering(folder).ignores(path, is_folder=os.path.isdir(path))


def _lines(file: str) -> list[str]:
    if not os.path.isfile(file):
        return []
    try:
        with open(file, "rb") as opened:
            text, warnings = decode(opened.read())
    except (OSError, UnreadableError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UnreadableError(
            f"{file} cannot be read ({cause}), so nothing here was synced; mend or delete it"
        ) from error
    for warning in warnings:
        warn_once(file, warning)
    return text.split("\n")


def _is_valid(pattern: str) -> bool:
    try:
        return bool(GitIgnoreSpec.from_lines([pattern]).patterns)
    except (ValueError, re.error):
        return False  # in git too, a malformed pattern matches nothing
