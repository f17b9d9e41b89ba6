"""Finding the files under some paths, each once, by its real path."""

import logging
import os
import stat
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from wellread.errors import UnreadableError
from wellread.ingest import placeholders, secrets, skipping
from wellread.ingest.readers import NOT_DOCUMENTS, reader_for_name, suffix_of
from wellread.ingest.skipping import IgnoreRules
from wellread.paths import Subtrees, ancestry
from wellread.results import Remark
from wellread.store.collections import Root

log = logging.getLogger(__name__)
_SYSTEM = Subtrees(["/etc", "/private/etc", "/proc", "/sys", "/run/secrets"])
NO_FILE = "it is a pipe, a socket or a device; save its text to a file"


@dataclass(frozen=True)
class Found:
    path: str
    size: int
    modified: float
    stamp: str
    is_named: bool
    allows_secrets: bool = False


@dataclass
class Survey:
    files: dict[str, Found] = field(default_factory=dict)
    roots: set[Root] = field(default_factory=set)  # all that was walked, or looked for
    missing: set[str] = field(default_factory=set)  # named roots that do not exist
    unknown: set[str] = field(default_factory=set)  # could not be looked at, so what is stored stays
    skipped: Counter[str] = field(default_factory=Counter)
    problems: list[Remark] = field(default_factory=list)
    secrets: list[Remark] = field(default_factory=list)  # those that their names give away


def stamp_of(status: os.stat_result) -> str:
    """Changes when the file does. The change time shows new permissions, and edits that keep the old date."""
    changed = 0 if os.name == "nt" else status.st_ctime_ns  # on Windows its meaning varies by call and version
    return f"{status.st_size} {status.st_mtime_ns} {changed}"


def explain(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return "permission denied, so it is left out of search; allow reading it and ingest again"
    return f"it cannot be read ({error.strerror or error}); check the file and its disk, and ingest again"


def survey(named: Iterable[str], known: set[Root], removed: Subtrees, own_folders: set[str]) -> Survey:
    """Walk the named paths, the roots named earlier inside them, and wherever their symlinks lead."""
    return _Walker({root.path for root in known if not root.link}, removed, own_folders).walk(named)


class _Walker:
    def __init__(self, named_earlier: set[str], removed: Subtrees, own_folders: set[str]) -> None:
        self._named_earlier, self._removed, self._own_folders = named_earlier, removed, own_folders
        self._survey, self._entered = Survey(), set[str]()
        self._waiting = deque[Root]()
        self._passed_over: dict[str, str] = {}
        self._rules_at_link: dict[Root, IgnoreRules] = {}
        self._named = set(named_earlier)

    def walk(self, named: Iterable[str]) -> Survey:
        self._waiting.extend(map(Root, sorted(named)))
        self._named |= {root.path for root in self._waiting}
        while self._waiting:  # links come last, so a folder is first reached by its own path, under its own rules
            while self._waiting:
                if (root := self._waiting.popleft()) not in self._survey.roots:
                    self._survey.roots.add(root)
                    self._walk_root(root)
            walked = Subtrees(root.path for root in self._survey.roots)
            nested = {Root(path) for path in self._named_earlier if path in walked} - self._survey.roots
            self._waiting.extend(sorted(nested, key=lambda root: root.path))
        taken = self._survey.files.keys() | self._entered
        for path, reason in self._passed_over.items():
            if path not in taken:
                log.debug("Skipped %s: %s", path, reason)
                self._survey.skipped[reason] += 1
                self._survey.secrets += [Remark(path, secrets.BY_NAME)] * (reason == skipping.SECRET)
        return self._survey

    def _walk_root(self, root: Root) -> None:
        if root.path in self._removed:
            self._passed_over[root.path] = skipping.REMOVED
            return
        reasons_above = map(self._passed_over.get, ancestry(root.path))
        if root.link and root.path not in self._named and skipping.IGNORED in reasons_above:
            self._passed_over[root.link] = skipping.IGNORED
            return
        try:
            if not root.link and os.path.islink(root.path):  # followed afresh each time, since it may be repointed
                self._waiting.appendleft(Root(target := os.path.realpath(root.path), root.path))
                self._named.add(target)
            elif stat.S_ISDIR((status := os.stat(root.path)).st_mode):
                own, inherited = skipping.rules_above(root.path, self._named), self._rules_at_link.get(root)
                self._walk_folder(root.path, IgnoreRules(own.layers + (inherited.layers if inherited else ())))
            else:
                self._take(root.path, status)
        except (FileNotFoundError, NotADirectoryError):
            self._survey.missing.add(root.path)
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
                self._survey.roots.add(Root.of_a_mount(folder))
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
        name = placeholders.stands_for(entry.name) or entry.name
        path = entry.path.removesuffix(entry.name) + name
        try:
            if reason := self._reason(path, entry.is_dir(), rules):
                self._passed_over[entry.path] = reason
            elif name != entry.name:
                if not os.path.lexists(path):
                    self._take_placeholder(path, placeholders.IN_THE_CLOUD)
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
        by_name = skipping.reason_by_name(os.path.basename(path))
        is_secret = by_name == (None if is_folder else skipping.HIDDEN) and secrets.reason_by_path(path)
        if by_name and not is_secret:
            return by_name
        if path in self._removed:
            return skipping.REMOVED
        if rules.ignores(path, is_folder=is_folder):
            return skipping.IGNORED
        if is_secret:  # a file that is not hidden is met, since the user may have allowed it
            return skipping.SECRET
        if is_folder and (path in self._own_folders or os.path.exists(os.path.join(path, "pyvenv.cfg"))):
            return skipping.GENERATED
        return None

    def _follow(self, link: str, rules: IgnoreRules) -> None:
        target = os.path.realpath(link)
        # A harmless name must not lead into a hidden folder, to a key, or to the system's or Wellread's own files.
        shared = set(ancestry(link))
        beyond = [each for each in ancestry(target) if each not in shared]
        if target in ancestry(link):
            self._passed_over[link] = skipping.SYMLINK_LOOP
        elif reason := next(filter(None, map(skipping.reason_by_name, map(os.path.basename, beyond))), None):
            self._passed_over[link] = skipping.SECRET if secrets.reason_by_path(target) else reason
        elif any(secrets.reason_by_path(each) for each in beyond if os.path.isdir(each)):
            self._passed_over[link] = skipping.SECRET
        elif not self._own_folders.isdisjoint(beyond) or (target in _SYSTEM and link not in _SYSTEM):
            self._passed_over[link] = skipping.GENERATED
        elif not os.path.lexists(target):
            self._survey.problems.append(Remark(link, f"it links to {target}, which does not exist; mend or delete it"))
        else:
            self._waiting.append(Root(target, link))
            self._rules_at_link[Root(target, link)] = rules.through(link, target)

    def _take(self, path: str, status: os.stat_result) -> None:
        is_named = path in self._named
        is_wanted = is_named or suffix_of(path) not in NOT_DOCUMENTS or reader_for_name(path)
        if elsewhere := placeholders.reason_by_status(path, status):
            self._take_placeholder(path, elsewhere)
        elif stat.S_ISREG(status.st_mode) and is_wanted:
            self._survey.files[path] = Found(path, status.st_size, status.st_mtime, stamp_of(status), is_named)
        elif is_named or reader_for_name(path):
            self._survey.problems.append(Remark(path, NO_FILE))
        else:
            self._passed_over[path] = skipping.NOT_A_DOCUMENT

    def _take_placeholder(self, path: str, reason: str) -> None:
        if suffix_of(path) in NOT_DOCUMENTS:
            self._passed_over[path] = skipping.NOT_A_DOCUMENT
        else:
            self._fail(path, UnreadableError(reason))

    def _fail(self, path: str, error: OSError | UnreadableError) -> None:
        if isinstance(error, FileNotFoundError):
            return  # deleted since it was listed, which the sync treats like any deletion
        self._survey.problems.append(Remark(path, explain(error) if isinstance(error, OSError) else str(error)))
        if not isinstance(error, PermissionError):
            self._survey.unknown.add(path)
