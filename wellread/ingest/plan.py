"""Comparing a scan with the record: what to read, move and delete."""

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from typing import Self

from wellread.errors import MassDeletionError, UnreadableError
from wellread.ingest import scan, screening
from wellread.ingest.ingester import Ingester
from wellread.ingest.prepare import Loaded, Staleness, load_document
from wellread.ingest.readers import reader_for_name, suffix_of
from wellread.ingest.scan import Scan, ScannedFile
from wellread.paths import TEXT_PREFIX, Subtrees, ancestry
from wellread.retrieval.encoders.cache import cache_folder
from wellread.store import collections, documents
from wellread.store.collections import Collection, Root
from wellread.store.documents import DocumentRow

MOST_UNASKED_DELETIONS = 20


@dataclass(frozen=True)
class Manifest:
    own_folders: set[str]
    collection: Collection | None = None
    roots: set[Root] = field(default_factory=set)
    removals: set[str] = field(default_factory=set)
    stored: dict[str, DocumentRow] = field(default_factory=dict)

    @classmethod
    def of(cls, ingester: Ingester, name: str, *, with_documents: bool = True) -> Self:
        own_folders = {str(ingester.database.home), os.path.realpath(cache_folder())}
        with ingester.database.reading() as connection:
            if not (collection := collections.find(connection, name)):
                return cls(own_folders)
            stored = {each.path: each for each in documents.every(connection, collection)} if with_documents else {}
            roots, removals = (
                collections.roots_of(connection, collection),
                collections.removals_of(connection, collection),
            )
        return cls(own_folders, collection, roots, removals, stored)

    @property
    def named(self) -> list[str]:
        return [root.path for root in self.roots if not root.link]

    @property
    def removed(self) -> Subtrees:
        return Subtrees(self.removals)

    def survey(self, paths: Sequence[str], *, allow_secrets: bool = False) -> Scan:
        """With no paths, of all that were ingested before."""
        survey = scan.survey(paths or self.named, self.roots, self.removed, self.own_folders)
        asked = Subtrees(map(os.path.realpath, paths if allow_secrets else ()))
        for path, found in survey.files.items():
            if path in asked or screening.is_allowed(self.stored.get(path)):
                survey.files[path] = replace(found, allows_secrets=True)
        return survey


@dataclass
class SyncPlan:
    to_read: list[ScannedFile] = field(default_factory=list)
    unchanged: list[DocumentRow] = field(default_factory=list)
    moved: list[DocumentRow] = field(default_factory=list)  # with their new paths
    withdrawn: list[DocumentRow] = field(default_factory=list)  # still there, but ignored or forbidden now
    vanished: list[DocumentRow] = field(default_factory=list)
    dead_roots: set[Root] = field(default_factory=set)


def make_plan(survey: Scan, known_roots: set[Root], stored: dict[str, DocumentRow], staleness: Staleness) -> SyncPlan:
    walked, unknown = Subtrees(root.path for root in survey.roots), Subtrees(survey.unknown)
    unmet = {root for root in known_roots - survey.roots if root.link not in unknown}
    plan = SyncPlan(dead_roots=links_within(walked, unmet, known_roots))
    moves = _Moves(survey, stored, staleness)
    for found in survey.files.values():
        document = stored.get(found.path)
        gains = document and found.allows_secrets and screening.lacks_its_secrets(document)
        if document and document.stamp == found.stamp and staleness.is_current(document) and not gains:
            plan.unchanged.append(document)
        elif not document and (moved := moves.origin_of(found)):
            plan.moved.append(moved)
        else:
            plan.to_read.append(found)
    now = time.time()
    plan.to_read.sort(key=lambda found: (_urgency(found, now), found.path))

    unlinked = Subtrees(root.path for root in plan.dead_roots)
    still_rooted = Subtrees(root.path for root in known_roots - plan.dead_roots)
    moved_ids = {document.id for document in plan.moved}
    for path, document in stored.items():
        if path in survey.files or document.id in moved_ids or path in unknown:
            continue
        if path in walked or (path in unlinked and path not in still_rooted):
            (plan.vanished if _is_gone(path) else plan.withdrawn).append(document)
    return plan


def refuse_mass_deletion(plan: SyncPlan, survey: Scan, stored: dict[str, DocumentRow]) -> None:
    """An unmounted drive looks just like a folder whose files were deleted."""
    if not (lost_paths := [each.path for each in plan.vanished if each.digest]):
        return
    roots = survey.roots | plan.dead_roots
    # Where a link is gone as well, someone has tidied up. A mount is its own link.
    expected = {each.path for each in roots if each.link in ("", each.path) or os.path.lexists(each.link)}
    emptied = _bare_folders_above(lost_paths)
    tops = Subtrees({root.path for root in roots} | set(filter(os.path.isdir, emptied)))

    def under_each(paths: Iterable[str]) -> Counter[str]:
        return Counter(top for path in paths for top in tops.covering(path))

    held, lost = under_each(each.path for each in stored.values() if each.digest), under_each(lost_paths)
    kept = under_each([*(path for path in survey.files if path in stored), *(each.path for each in plan.moved)])
    present = under_each(survey.files)
    for top, count in lost.most_common():
        if (
            top in stored and stored[top].digest
        ):  # a single file, which is simply deleted if the folder around it is still in use
            is_refused = top in expected and os.path.dirname(top) in emptied
        else:  # a mount point may hold a stray file or two
            is_replaced = top in emptied or (not kept[top] and count > 2 * present[top])
            is_refused = (top in expected and is_replaced) or count > max(MOST_UNASKED_DELETIONS, held[top] / 2)
        if is_refused:
            what = f"{top} has" if top in lost_paths else f"{count} of the {held[top]} files under {top} have"
            raise MassDeletionError(
                f"{what} vanished. Is its drive mounted? Nothing was changed. "
                "If that was done on purpose, ingest again with --allow-mass-delete."
            )


def _bare_folders_above(paths: Iterable[str]) -> set[str]:
    is_bare = cache(_is_bare)
    return {folder for path in paths for folder in takewhile(is_bare, ancestry(os.path.dirname(path)))}


def _is_bare(folder: str) -> bool:
    """Whether it is missing, or holds only litter and empty folders, as a mount point without its drive does."""
    for _, folders, files in os.walk(folder):
        if not all(map(scan.reason_by_name, files)):
            return False
        folders[:] = [name for name in folders if not scan.reason_by_name(name)]
    return True


def cost_of(found: ScannedFile) -> float:
    """Roughly, the characters to embed."""
    reader = reader_for_name(found.path)
    return 200 + found.size / (reader.bytes_per_character if reader else 1)


def _urgency(found: ScannedFile, now: float) -> float:
    """Lower goes first. A file twice as old waits like one twice as large."""
    return math.log2(cost_of(found)) + math.log2(1 + max(now - found.modified, 0) / 86_400)


def _is_gone(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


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


class _Moves:
    """Finds the stored document that a new file used to be, anywhere in the collection."""

    def __init__(self, survey: Scan, stored: dict[str, DocumentRow], staleness: Staleness) -> None:
        self._settings = staleness.settings
        self._unseen: defaultdict[int | None, list[DocumentRow]] = defaultdict(list)
        self._gone: dict[int, dict[tuple[str | None, str], list[DocumentRow]]] = {}
        for path, document in stored.items():
            is_file = not path.startswith(TEXT_PREFIX)
            if is_file and path not in survey.files and not document.problem and staleness.is_current(document):
                self._unseen[document.size].append(document)

    def origin_of(self, found: ScannedFile) -> DocumentRow | None:
        if found.size not in self._gone:
            by_content = self._gone[found.size] = {}
            for document in self._unseen[found.size]:
                if _is_gone(document.path):
                    by_content.setdefault((document.digest, suffix_of(document.path)), []).append(document)
        if not self._gone[found.size]:
            return None
        try:
            loaded = load_document(found, self._settings, was_read=False)
        except (OSError, UnreadableError):
            return None  # it is then read as a new file, which reports the cause
        if not isinstance(loaded, Loaded):
            return None
        twins = self._gone[found.size].get((loaded.digest, suffix_of(found.path)))
        return replace(twins.pop(), path=found.path, stamp=loaded.stamp, modified=loaded.modified) if twins else None
