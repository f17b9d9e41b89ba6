"""An ingest: scan some paths, compare them with the record, and read, move or delete what differs."""

from __future__ import annotations

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from heapq import nlargest
from itertools import takewhile
from typing import Self

from wellread.errors import MassDeletionError, UnreadableError, UsageError
from wellread.ingest import scan, screening, status, uploading
from wellread.ingest.backfill import backfill, save_vectors, spare_tasks
from wellread.ingest.ingester import Ingester, Task
from wellread.ingest.language import is_in_another_language, needs_multilingual, store_languages
from wellread.ingest.prepare import Loaded, Prepared, Staleness, load_document, predict
from wellread.ingest.readers import suffix_of
from wellread.ingest.reindex import switch_to_multilingual
from wellread.ingest.scan import Scan, ScannedFile
from wellread.paths import ATTACHED, TEXT_PREFIX, Subtrees, ancestry
from wellread.results import IngestReport, Progress
from wellread.retrieval.encoders import EmbedderName
from wellread.retrieval.encoders.cache import cache_folder
from wellread.retrieval.presets import follows_language, has_english_models
from wellread.store import batches, chunks, collections, documents, uploads
from wellread.store.collections import Collection, Root
from wellread.store.documents import DocumentRow

MOST_UNASKED_DELETIONS = 20
SAMPLED_FILES = 16
READING_SHARE = 0.125  # of an ingest's time; embedding takes the rest


def sync(
    ingester: Ingester,
    name: str,
    paths: Sequence[str],
    allow_mass_delete: bool,
    local_only: bool | None,
    progress: Callable[[Progress], None] | None,
    allow_secrets: bool = False,
) -> IngestReport:
    """Make a collection match these paths. With no paths, sync all that were ingested before."""
    with ingester.ingest_lock(name).held(f"Waiting for another ingest of collection {name} to finish."):
        with ingester.database.reading() as connection:
            is_new = collections.find(connection, name) is None
        if is_new and not any(map(os.path.lexists, paths)):
            return _nothing_to_read(paths)
        collection = ingester.open_for_writing(name, local_only)
        return _Sync(ingester, collection, progress).run(paths, allow_mass_delete, allow_secrets)


def dry_run(
    ingester: Ingester, name: str, paths: Sequence[str], allow_mass_delete: bool, allow_secrets: bool = False
) -> IngestReport:
    """What `sync` would do. Nothing is parsed or written."""
    manifest = Manifest.of(ingester, name)
    if not (paths or manifest.named or manifest.has_uploads):
        return _nothing_to_read(paths)
    manifest.stored.update({path: ingester.screen.judged(each) for path, each in manifest.stored.items()})
    staleness = Staleness(ingester.settings)
    scanned, plan, report = _scan_and_plan(manifest, paths, staleness, allow_mass_delete, allow_secrets)
    report.stored_secrets = screening.remarks_on_all(manifest.stored.values(), name)
    met = list(plan.unchanged)
    for found in plan.to_read:
        prepared = predict(found, manifest.stored.get(found.path), staleness)
        status.count_saved(report, manifest.stored.get(found.path), prepared)
        if prepared.drafts is None and not prepared.skipped:
            met.append(prepared.document)
    for each in uploading.outdated(ingester, manifest.collection) if manifest.collection else ():
        if not each.path.startswith(ATTACHED):
            status.count_saved(report, each, Prepared(each, drafts=[]))
    status.describe_documents(report, met, {})
    return _complete_report(report, manifest, paths, scanned, plan)


class _Sync:
    """One ingest of one collection, under its lock."""

    def __init__(self, ingester: Ingester, collection: Collection, progress: Callable[[Progress], None] | None) -> None:
        self._ingester, self._collection, self._display = ingester, collection, progress
        self._told = Progress(done=0, total=0, fraction=0)
        self._cancel_leftover_batches()
        self._manifest = Manifest.of(ingester, collection.name)
        self._roots, self._stored = self._manifest.roots, self._manifest.stored
        self._stored |= {each.path: each for each in ingester.screen.store_verdicts(collection, self._stored.values())}
        self._follows_language = follows_language(ingester.database, ingester.settings, collection)
        if self._follows_language:
            judged = store_languages(ingester.database, collection, self._stored.values())
            self._stored |= {each.path: each for each in judged}
        self._has_tried_to_switch = self._workers_have_read = False
        self._report = IngestReport()
        self._unread: dict[str, ScannedFile] = {}
        self._known: list[DocumentRow] = []  # those that stay, and those read so far

    def run(self, paths: Sequence[str], allow_mass_delete: bool, allow_secrets: bool) -> IngestReport:
        if not (paths or self._manifest.named or self._manifest.has_uploads):
            return _nothing_to_read(paths)
        scanned, plan, report = _scan_and_plan(
            self._manifest, paths, Staleness(self._ingester.settings), allow_mass_delete, allow_secrets
        )
        self._report = report
        self._begin(scanned, plan)
        self._read(plan)
        self._finish(scanned, plan)
        read_again = self._read_uploads_again()
        self._settle_language(held := self._in_the_record(), plan.to_read)
        self._ingester.index_sync.after_write(self._collection)
        self._embed()
        self._tell(replace(self._told, fraction=1))
        report.notices += filter(None, [self._ingester.index_sync.after_write(self._collection, drops_outdated=True)])
        with self._ingester.database.reading() as connection:
            counts = chunks.counts(connection, self._collection, self._collection.embedder)
        met = [each for each in held if each.path in scanned.files or each.path in read_again]
        status.describe_documents(report, met, counts)
        report.stored_secrets = status.stored_secrets(self._ingester, self._collection, held)
        return _complete_report(report, self._manifest, paths, scanned, plan)

    def _progress(self, reading: Progress) -> None:
        self._tell(replace(reading, fraction=READING_SHARE * reading.fraction))

    def _tell_of_embedding(self, now: Progress) -> None:
        self._tell(replace(self._told, fraction=READING_SHARE + (1 - READING_SHARE) * now.fraction, embedding=now))

    def _tell(self, now: Progress) -> None:
        self._told = now
        if self._display and (now.total or now.embedding):
            self._display(now)

    def _cancel_leftover_batches(self) -> None:
        """Workers would go on with an earlier ingest, even though its own process has died."""
        with self._ingester.database.reading() as connection:
            has_leftovers = batches.any_exist(connection, self._collection.id)
        if has_leftovers:
            with self._ingester.database.writing() as connection:
                batches.cancel(connection, self._collection.id)

    def _begin(self, scanned: Scan, plan: SyncPlan) -> None:
        """Save the roots, and apply the changes for which no file need be read."""
        with self._ingester.database.writing() as connection:
            present = [root for root in scanned.roots if root.path not in scanned.missing]
            collections.save_roots(connection, self._collection, present, unfinished=bool(plan.to_read))
            documents.delete(connection, self._collection, [document.id for document in plan.withdrawn])
            documents.move(connection, self._collection, plan.moved)
        self._ingester.index_sync.after_write(self._collection)

    def _read(self, plan: SyncPlan) -> None:
        """Parse, chunk and save each new or changed file. Its words are found from then on."""
        self._unread = {each.path: each for each in plan.to_read}
        gone = {each.path for each in (*plan.withdrawn, *plan.vanished)} | self._unread.keys()
        self._known = [each for path, each in self._stored.items() if path not in gone]
        self._follow_language()
        self._read_on_workers()
        if held := self._read_here([], holds_foreign=self._follows_language):
            self._follow_language()
            self._read_here(held, holds_foreign=False)
        self._ingester.parsers.stop_idle()

    def _read_here(self, resumed: Sequence[Prepared], *, holds_foreign: bool) -> list[Prepared]:
        """Gives the documents that were held back. It stops as soon as they call for other models."""
        preparer, pipeline = self._ingester.pipeline_for(self._collection, holds_foreign=holds_foreign)
        tasks = [Task(partial(preparer.resume, each), 1 + (each.document.size or 0)) for each in resumed]
        # A preview is not yet screened for secrets, so no server may embed it.
        is_local = not EmbedderName.parse(self._collection.embedder).is_served
        largest = nlargest(self._ingester.settings.jobs - 1, self._unread, key=lambda path: self._unread[path].cost)
        for path, found in self._unread.items():
            prepare = partial(
                preparer.prepare_file, found, self._stored.get(path), previews=is_local and path in largest
            )
            tasks.append(Task(prepare, found.cost))
        held: list[Prepared] = []
        spare = spare_tasks(self._ingester, self._collection, preparer) if is_local else None
        with closing(pipeline.run(tasks, self._progress, queues=True, spare=spare)) as finished_batches:
            for ended in finished_batches:
                if embedded := [each for each in ended if each.is_spare]:
                    save_vectors(self._ingester, self._collection, embedded)
                batch = [each for each in ended if not each.is_spare]
                ready = [each for each in batch if not each.prepared.is_held]
                for finished in self._ingester.save(self._collection, ready):
                    stored = self._stored.get(finished.prepared.document.path)
                    status.count_saved(self._report, stored, finished.prepared)
                for prepared in (each.prepared for each in batch):
                    if self._unread.pop(prepared.document.path, None) and not prepared.skipped:
                        self._known.append(prepared.document)
                    if prepared.is_held:
                        held.append(prepared)
                if len(ready) < len(batch) and needs_multilingual(self._known, len(self._unread)):
                    break
        self._report.embedded += pipeline.embedded
        return held

    def _read_uploads_again(self) -> set[str]:
        """Those that a newer reader would read otherwise. Gives their paths. Attachments stay out of the report."""
        paths = set[str]()
        if stale := uploading.outdated(self._ingester, self._collection):
            for before, prepared in uploading.read_again(self._ingester, self._collection, stale, self._progress):
                if not before.path.startswith(ATTACHED):
                    status.count_saved(self._report, before, prepared)
                    paths.add(before.path)
            self._ingester.parsers.stop_idle()
        return paths

    def _follow_language(self) -> None:
        if self._follows_language and needs_multilingual(self._known, len(self._unread)):
            self._switch()

    def _switch(self) -> None:
        self._follows_language, self._has_tried_to_switch = False, True
        self._collection, embedded, notice = switch_to_multilingual(self._ingester, self._collection, self._progress)
        self._report.embedded += embedded
        self._report.notices.append(notice)

    def _read_on_workers(self) -> None:
        """With Temporal, workers read a large ingest."""
        if not self._ingester.settings.temporal_address:
            return
        from wellread.ingest.distributed import in_batches, run_on_workers

        files = list(self._unread.values())
        if len(parts := list(in_batches(files))) < 2:
            return
        if self._follows_language and self._sample_needs_multilingual(files):
            self._switch()
        done = run_on_workers(self._ingester, self._collection, parts, self._progress)
        for prepared in done.saved:
            status.count_saved(self._report, self._stored.get(prepared.document.path), prepared)
            del self._unread[prepared.document.path]
        self._report.embedded += done.embedded
        self._workers_have_read = bool(done.saved)
        saved = {each.document.path for each in done.saved}
        self._known += [each for each in self._in_the_record() if each.path in saved]
        if self._unread:
            self._report.notices.append(
                f"Workers left {len(self._unread):,} of the files, so those were read here. Mount the folder on each "
                "worker under the same path, or start those that lack it with --no-ingest."
            )

    def _embed(self) -> None:
        given = self._ingester, self._collection, self._tell_of_embedding
        if self._ingester.settings.temporal_address:
            from wellread.ingest.distributed import embed_on_workers

            self._report.embedded += embed_on_workers(*given, have_read=self._workers_have_read)
        self._report.embedded += backfill(*given)

    def _sample_needs_multilingual(self, files: Sequence[ScannedFile]) -> bool:
        """Workers cannot hold documents back, so a few files are read here first. Only a clear sample counts."""
        sample = files[:: len(files) // SAMPLED_FILES + 1]
        preparer, _ = self._ingester.pipeline_for(self._collection, holds_foreign=True)
        with ThreadPoolExecutor(self._ingester.settings.jobs) as pool:
            read = list(pool.map(lambda each: preparer.prepare_file(each, None), sample))
        likely = [each.document for each in read] * (len(files) // len(sample))
        return sum(each.is_held for each in read) > len(read) / 4 and needs_multilingual([*self._known, *likely])

    def _settle_language(self, held: list[DocumentRow], read: Sequence[ScannedFile]) -> None:
        """By the record, which also has what workers and `add_text` have saved meanwhile."""
        if self._follows_language and needs_multilingual(held):
            self._switch()
        known = {path for path, each in self._stored.items() if is_in_another_language(each)}  # and told of before
        paths = {each.path for each in read} - known
        count = sum(each.path in paths and is_in_another_language(each) for each in held)
        if count and has_english_models(self._collection) and not self._has_tried_to_switch:
            self._report.notices.append(
                f"{count:,} of these files {'is' if count == 1 else 'are'} not in English, and the collection keeps "
                f"the English models. To switch, run "
                f"`wellread reindex --collection {self._collection.name} --preset multilingual`."
            )

    def _in_the_record(self) -> list[DocumentRow]:
        with self._ingester.database.reading() as connection:
            return documents.every(connection, self._collection)

    def _finish(self, scanned: Scan, plan: SyncPlan) -> None:
        """Delete what has vanished, store the scan's problems, and mark the roots as finished."""
        # Vanished files go last, so that one that was both moved and edited can still reuse its vectors.
        with self._ingester.database.writing() as connection:
            documents.delete(connection, self._collection, [document.id for document in plan.vanished])
            for problem in scanned.problems:  # kept for `status`
                last = documents.find(connection, self._collection, problem.path) or DocumentRow(problem.path)
                documents.save(connection, self._collection, replace(last, stamp=None, problem=problem.reason))
            # A folder that is missing may be on a drive that comes back, so it stays a root.
            missing = {root for root in scanned.roots if root.path in scanned.missing}
            gone = {root for root in missing if root not in self._roots or root.path in self._stored}
            collections.save_roots(connection, self._collection, scanned.roots - gone, unfinished=False)
            collections.forget_roots(connection, self._collection, plan.dead_roots | gone)


@dataclass(frozen=True)
class Manifest:
    """What the record holds of a collection: its roots, removed paths and documents. Empty for a new one."""

    own_folders: set[str]
    collection: Collection | None = None
    roots: set[Root] = field(default_factory=set)
    removals: set[str] = field(default_factory=set)
    stored: dict[str, DocumentRow] = field(default_factory=dict)
    has_uploads: bool = False

    @classmethod
    def of(cls, ingester: Ingester, name: str, *, with_documents: bool = True) -> Self:
        own_folders = {str(ingester.database.home), os.path.realpath(cache_folder())}
        with ingester.database.reading() as connection:
            if not (collection := collections.find(connection, name)):
                return cls(own_folders)
            stored = {each.path: each for each in documents.every(connection, collection)} if with_documents else {}
            roots = collections.roots_of(connection, collection)
            removals = collections.removals_of(connection, collection)
            has_uploads = with_documents and bool(uploads.files(connection, collection))
        return cls(own_folders, collection, roots, removals, stored, has_uploads)

    @property
    def named(self) -> list[str]:
        return [root.path for root in self.roots if not root.link]

    @property
    def removed(self) -> Subtrees:
        return Subtrees(self.removals)

    def scan_files(self, paths: Sequence[str], *, allow_secrets: bool = False) -> Scan:
        """Scan these paths, or with no paths, all that were ingested before."""
        scanned = scan.scan_paths(paths or self.named, self.roots, self.removed, self.own_folders)
        asked = Subtrees(map(os.path.realpath, paths if allow_secrets else ()))
        for path, found in scanned.files.items():
            if path in asked or screening.is_allowed(self.stored.get(path)):
                scanned.files[path] = replace(found, allows_secrets=True)
        return scanned


@dataclass
class SyncPlan:
    """What differs between a scan and the record."""

    to_read: list[ScannedFile] = field(default_factory=list)
    unchanged: list[DocumentRow] = field(default_factory=list)
    moved: list[DocumentRow] = field(default_factory=list)  # with their new paths
    withdrawn: list[DocumentRow] = field(default_factory=list)  # still there, but ignored or forbidden now
    vanished: list[DocumentRow] = field(default_factory=list)
    dead_roots: set[Root] = field(default_factory=set)  # symlinks that are no longer there


def _scan_and_plan(
    manifest: Manifest, paths: Sequence[str], staleness: Staleness, allow_mass_delete: bool, allow_secrets: bool
) -> tuple[Scan, SyncPlan, IngestReport]:
    scanned = manifest.scan_files(paths, allow_secrets=allow_secrets)
    plan = make_plan(scanned, manifest.roots, manifest.stored, staleness)
    # A file that exists but was not scanned is ignored now, unless its drive came back during the scan. So scan again.
    while plan.withdrawn:
        again = manifest.scan_files(paths, allow_secrets=allow_secrets)
        if not any(each.path in again.files for each in plan.withdrawn):
            break
        scanned, plan = again, make_plan(again, manifest.roots, manifest.stored, staleness)
    if not allow_mass_delete:
        refuse_mass_deletion(plan, scanned, manifest.stored)
    report = status.report_on(scanned, plan.unchanged, plan.withdrawn + plan.vanished)
    status.count_moved(report, plan.moved, manifest.stored.values())
    return scanned, plan, report


def make_plan(scanned: Scan, known_roots: set[Root], stored: dict[str, DocumentRow], staleness: Staleness) -> SyncPlan:
    walked, unknown = Subtrees(root.path for root in scanned.roots), Subtrees(scanned.unknown)
    unmet = {root for root in known_roots - scanned.roots if root.link not in unknown}
    plan = SyncPlan(dead_roots=scan.links_within(walked, unmet, known_roots))
    moves = _Moves(scanned, stored, staleness)
    for found in scanned.files.values():
        document = stored.get(found.path)
        gains_secrets = document and found.allows_secrets and screening.lacks_its_secrets(document)
        if document and document.stamp == found.stamp and staleness.is_current(document) and not gains_secrets:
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
        if path in scanned.files or document.id in moved_ids or path in unknown:
            continue
        if path in walked or (path in unlinked and path not in still_rooted):
            (plan.vanished if _is_gone(path) else plan.withdrawn).append(document)
    return plan


class _Moves:
    """Finds the stored document that a new file used to be, anywhere in the collection."""

    def __init__(self, scanned: Scan, stored: dict[str, DocumentRow], staleness: Staleness) -> None:
        self._settings = staleness.settings
        self._unseen: defaultdict[int | None, list[DocumentRow]] = defaultdict(list)
        self._gone: dict[int, dict[tuple[str | None, str], list[DocumentRow]]] = {}
        for path, document in stored.items():
            is_file = not path.startswith(TEXT_PREFIX)
            if is_file and path not in scanned.files and not document.problem and staleness.is_current(document):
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


def _urgency(found: ScannedFile, now: float) -> float:
    """Small, recent files are read first. A file twice as old waits like one twice as large."""
    return math.log2(found.cost) + math.log2(1 + max(now - found.modified, 0) / 86_400)


def _is_gone(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def refuse_mass_deletion(plan: SyncPlan, scanned: Scan, stored: dict[str, DocumentRow]) -> None:
    """Raise if most of a folder has vanished, because an unmounted drive looks just like deleted files."""
    if not (lost_paths := [each.path for each in plan.vanished if each.digest]):
        return
    roots = scanned.roots | plan.dead_roots
    # A root is not expected if the symlink to it was deleted too. A mount point is stored as a link to itself.
    expected = {each.path for each in roots if each.link in ("", each.path) or os.path.lexists(each.link)}
    emptied = _bare_folders_above(lost_paths)
    tops = Subtrees({root.path for root in roots} | set(filter(os.path.isdir, emptied)))

    def under_each(paths: Iterable[str]) -> Counter[str]:
        return Counter(top for path in paths for top in tops.covering(path))

    held, lost = under_each(each.path for each in stored.values() if each.digest), under_each(lost_paths)
    kept = under_each([*(path for path in scanned.files if path in stored), *(each.path for each in plan.moved)])
    present = under_each(scanned.files)
    for top, count in lost.most_common():
        if top in stored and stored[top].digest:  # a single file: deleted unasked if its folder is still in use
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


def _nothing_to_read(paths: Sequence[str]) -> IngestReport:
    if not paths:
        raise UsageError("Nothing has been ingested into this collection. Name a folder: wellread ingest ~/notes")
    return IngestReport(problems=[status.no_such_path(path) for path in paths])


def _complete_report(
    report: IngestReport, manifest: Manifest, paths: Sequence[str], scanned: Scan, plan: SyncPlan
) -> IngestReport:
    """Add the warnings about the named paths themselves, and sort the report."""
    status.describe_missing(report, scanned.missing - manifest.stored.keys(), manifest.roots, plan.vanished)
    status.describe_removed(report, paths, manifest.removed)
    status.describe_links(report, scanned.roots, manifest.roots)
    skipped = {each.path for each in report.secrets}
    status.describe_overruled(report, (each for each in paths if each not in skipped), manifest.roots)
    report.changes.sort()
    report.secrets.sort()
    return replace(report, problems=sorted(set(report.problems)), warnings=sorted(set(report.warnings)))
