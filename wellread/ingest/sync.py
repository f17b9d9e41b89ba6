"""An ingest: make a collection match some files and folders."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from wellread.errors import UsageError
from wellread.ingest import screening, status
from wellread.ingest.ingester import Ingester, Task
from wellread.ingest.language import LanguageTally
from wellread.ingest.plan import Manifest, SyncPlan, cost_of, make_plan, refuse_mass_deletion
from wellread.ingest.prepare import Staleness, foresee
from wellread.ingest.scan import Scan, ScannedFile
from wellread.results import IngestReport, Progress
from wellread.retrieval.presets import PRESETS
from wellread.store import batches, chunks, collections, documents
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow


def sync(
    ingester: Ingester,
    name: str,
    paths: Sequence[str],
    allow_mass_delete: bool,
    local_only: bool | None,
    progress: Callable[[Progress], None] | None,
    allow_secrets: bool = False,
) -> IngestReport:
    """With no paths, sync all that were ingested before."""
    with ingester.ingest_lock(name).held(f"Waiting for another ingest of collection {name} to finish."):
        with ingester.database.reading() as connection:
            is_new = collections.find(connection, name) is None
        if is_new and not any(map(os.path.lexists, paths)):
            return _nothing_to_read(paths)
        collection = ingester.open_for_writing(name, local_only)
        return _Sync(ingester, collection).run(paths, allow_mass_delete, allow_secrets, progress)


def rehearse(
    ingester: Ingester, name: str, paths: Sequence[str], allow_mass_delete: bool, allow_secrets: bool = False
) -> IngestReport:
    """What `sync` would do. Nothing is parsed or written."""
    manifest = Manifest.of(ingester, name)
    if not (paths or manifest.named):
        return _nothing_to_read(paths)
    manifest.stored.update({path: ingester.screen.judged(each) for path, each in manifest.stored.items()})
    staleness = Staleness(ingester.settings)
    survey, plan, report = _planned(manifest, paths, staleness, allow_mass_delete, allow_secrets)
    report.stored_secrets = screening.remarks_on_all(manifest.stored.values(), name)
    met = list(plan.unchanged)
    for found in plan.to_read:
        prepared = foresee(found, manifest.stored.get(found.path), staleness)
        status.count_saved(report, manifest.stored.get(found.path), prepared)
        met += [prepared.document] if prepared.drafts is None and not prepared.skipped else []
    status.describe_documents(report, met, {})
    return _concluded(report, manifest, paths, survey, plan)


def _nothing_to_read(paths: Sequence[str]) -> IngestReport:
    if not paths:
        raise UsageError("Nothing has been ingested into this collection. Name a folder: wellread ingest ~/notes")
    return IngestReport(problems=[status.no_such_path(path) for path in paths])


def _planned(
    manifest: Manifest, paths: Sequence[str], staleness: Staleness, allow_mass_delete: bool, allow_secrets: bool
) -> tuple[Scan, SyncPlan, IngestReport]:
    survey = manifest.survey(paths, allow_secrets=allow_secrets)
    plan = make_plan(survey, manifest.roots, manifest.stored, staleness)
    # A file that exists but was not met counts as passed over, unless it has only just come back, as with its drive.
    while plan.withdrawn:
        again = manifest.survey(paths, allow_secrets=allow_secrets)
        if not any(each.path in again.files for each in plan.withdrawn):
            break
        survey, plan = again, make_plan(again, manifest.roots, manifest.stored, staleness)
    if not allow_mass_delete:
        refuse_mass_deletion(plan, survey, manifest.stored)
    return survey, plan, status.report_on(survey, plan, manifest.stored.values())


def _concluded(
    report: IngestReport, manifest: Manifest, paths: Sequence[str], survey: Scan, plan: SyncPlan
) -> IngestReport:
    status.describe_missing(report, survey.missing - manifest.stored.keys(), manifest.roots, plan)
    status.describe_removed(report, paths, manifest.removed)
    status.describe_links(report, survey.roots, manifest.roots)
    skipped = {each.path for each in report.secrets}
    status.describe_overruled(report, (each for each in paths if each not in skipped), manifest.roots)
    report.changes.sort()
    report.secrets.sort()
    return replace(report, problems=sorted(set(report.problems)), warnings=sorted(set(report.warnings)))


class _Sync:
    def __init__(self, ingester: Ingester, collection: Collection) -> None:
        with ingester.database.reading() as connection:
            has_leftovers = batches.any_exist(connection, collection.id)
        if has_leftovers:  # workers go on with an ingest whose own process has died
            with ingester.database.writing() as connection:
                batches.call_off(connection, collection.id)
        self._ingester, self._collection, self._manifest = ingester, collection, Manifest.of(ingester, collection.name)
        self._roots, self._stored = self._manifest.roots, self._manifest.stored
        self._stored |= {each.path: each for each in ingester.screen.store_verdicts(collection, self._stored.values())}

    def run(
        self,
        paths: Sequence[str],
        allow_mass_delete: bool,
        allow_secrets: bool,
        progress: Callable[[Progress], None] | None,
    ) -> IngestReport:
        if not (paths or self._manifest.named):
            return _nothing_to_read(paths)
        survey, plan, report = _planned(
            self._manifest, paths, Staleness(self._ingester.settings), allow_mass_delete, allow_secrets
        )
        self._begin(survey, plan)
        self._read(plan, report, progress)
        self._finish(survey, plan)
        report.notices += filter(None, [self._ingester.index_sync.follow(self._collection, tidies=True)])
        with self._ingester.database.reading() as connection:
            held = documents.every(connection, self._collection)
            counts = chunks.counts(connection, self._collection, self._collection.embedder)
        status.describe_documents(report, [each for each in held if each.path in survey.files], counts)
        report.stored_secrets = status.stored_secrets(self._ingester, self._collection, held)
        return _concluded(report, self._manifest, paths, survey, plan)

    def _begin(self, survey: Scan, plan: SyncPlan) -> None:
        with self._ingester.database.writing() as connection:
            present = [root for root in survey.roots if root.path not in survey.missing]
            collections.save_roots(connection, self._collection, present, unfinished=bool(plan.to_read))
            documents.delete(connection, self._collection, [document.id for document in plan.withdrawn])
            documents.move(connection, self._collection, plan.moved)
        self._ingester.index_sync.follow(self._collection)

    def _read(self, plan: SyncPlan, report: IngestReport, progress: Callable[[Progress], None] | None) -> None:
        preparer, pipeline = self._ingester.tools(self._collection)
        unread, language = self._after_workers(plan.to_read, report, progress)
        tasks = [Task(partial(preparer.file, each, self._stored.get(each.path)), cost_of(each)) for each in unread]
        for batch in pipeline.run(tasks, progress):
            for finished in self._ingester.save(self._collection, batch):
                status.count_saved(report, self._stored.get(finished.prepared.document.path), finished.prepared)
                for draft in finished.prepared.drafts or []:
                    language.add(draft.chunk)
        self._ingester.parsers.rest()
        report.embedded += pipeline.embedded
        if self._collection.embedder == PRESETS["english"].embedder and language.is_mostly_other():
            report.notices.append(
                "Most of this text is not in English, but the collection uses the English models. For better "
                f"answers, run `wellread reindex --collection {self._collection.name} --preset multilingual`."
            )

    def _after_workers(
        self, files: list[ScannedFile], report: IngestReport, progress: Callable[[Progress], None] | None
    ) -> tuple[list[ScannedFile], LanguageTally]:
        """The files that are left for this process."""
        if not self._ingester.settings.temporal_address:
            return files, LanguageTally()
        from wellread.ingest.distributed import in_batches, spread

        if len(parts := list(in_batches(files))) < 2:
            return files, LanguageTally()
        done = spread(self._ingester, self._collection, parts, progress)
        for prepared in done.saved:
            status.count_saved(report, self._stored.get(prepared.document.path), prepared)
        saved, report.embedded = {each.document.path for each in done.saved}, done.embedded
        if unread := [each for each in files if each.path not in saved]:
            report.notices.append(
                f"Workers left {len(unread):,} of the files, so those were read here. Mount the folder on each worker "
                "under the same path, or start those that lack it with --no-ingest."
            )
        return unread, done.language

    def _finish(self, survey: Scan, plan: SyncPlan) -> None:
        # Vanished files go last, so that one that was both moved and edited could still lend its vectors.
        with self._ingester.database.writing() as connection:
            documents.delete(connection, self._collection, [document.id for document in plan.vanished])
            for problem in survey.problems:  # kept for `status`
                last = documents.find(connection, self._collection, problem.path) or DocumentRow(problem.path)
                documents.save(connection, self._collection, replace(last, stamp=None, problem=problem.reason))
            # A folder that is missing may be on a drive that comes back, so it stays a root.
            missing = {root for root in survey.roots if root.path in survey.missing}
            gone = {root for root in missing if root not in self._roots or root.path in self._stored}
            collections.save_roots(connection, self._collection, survey.roots - gone, unfinished=False)
            collections.forget_roots(connection, self._collection, plan.dead_roots | gone)
