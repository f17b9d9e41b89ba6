"""An ingest: make a collection match some files and folders."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from wellread.errors import UsageError
from wellread.ingest import overview, reporting, screening
from wellread.ingest.currency import Currency
from wellread.ingest.holdings import Holdings
from wellread.ingest.language import LanguageTally
from wellread.ingest.pipeline import Task
from wellread.ingest.plan import Plan, cost_of, make_plan, refuse_mass_deletion
from wellread.ingest.prepare import foresee
from wellread.ingest.walk import Found, Survey
from wellread.ingest.workbench import Workbench
from wellread.results import IngestReport, Progress
from wellread.retrieval.presets import PRESETS
from wellread.store import batches, chunks, collections, documents
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow


def sync(
    bench: Workbench,
    name: str,
    paths: Sequence[str],
    allow_mass_delete: bool,
    local_only: bool | None,
    progress: Callable[[Progress], None] | None,
    allow_secrets: bool = False,
) -> IngestReport:
    """With no paths, sync all that were ingested before."""
    with bench.ingest_lock(name).held(f"Waiting for another ingest of collection {name} to finish."):
        with bench.database.reading() as connection:
            is_new = collections.find(connection, name) is None
        if is_new and not any(map(os.path.lexists, paths)):
            return _nothing_to_read(paths)
        collection = bench.open_for_writing(name, local_only)
        return _Sync(bench, collection).run(paths, allow_mass_delete, allow_secrets, progress)


def rehearse(
    bench: Workbench, name: str, paths: Sequence[str], allow_mass_delete: bool, allow_secrets: bool = False
) -> IngestReport:
    """What `sync` would do. Nothing is parsed or written."""
    holdings = Holdings.of(bench, name)
    if not (paths or holdings.named):
        return _nothing_to_read(paths)
    holdings.stored.update({path: bench.screen.judged(each) for path, each in holdings.stored.items()})
    currency = Currency(bench.settings)
    survey, plan, report = _planned(holdings, paths, currency, allow_mass_delete, allow_secrets)
    report.stored_secrets = screening.remarks_on_all(holdings.stored.values(), name)
    met = list(plan.unchanged)
    for found in plan.to_read:
        prepared = foresee(found, holdings.stored.get(found.path), currency)
        reporting.count_saved(report, holdings.stored.get(found.path), prepared)
        met += [prepared.document] if prepared.drafts is None and not prepared.skipped else []
    reporting.describe_documents(report, met, {})
    return _concluded(report, holdings, paths, survey, plan)


def _nothing_to_read(paths: Sequence[str]) -> IngestReport:
    if not paths:
        raise UsageError("Nothing has been ingested into this collection. Name a folder: wellread ingest ~/notes")
    return IngestReport(problems=[reporting.no_such_path(path) for path in paths])


def _planned(
    holdings: Holdings, paths: Sequence[str], currency: Currency, allow_mass_delete: bool, allow_secrets: bool
) -> tuple[Survey, Plan, IngestReport]:
    survey = holdings.survey(paths, allow_secrets=allow_secrets)
    plan = make_plan(survey, holdings.roots, holdings.stored, currency)
    # A file that exists but was not met counts as passed over, unless it has only just come back, as with its drive.
    while plan.withdrawn:
        again = holdings.survey(paths, allow_secrets=allow_secrets)
        if not any(each.path in again.files for each in plan.withdrawn):
            break
        survey, plan = again, make_plan(again, holdings.roots, holdings.stored, currency)
    if not allow_mass_delete:
        refuse_mass_deletion(plan, survey, holdings.stored)
    return survey, plan, reporting.report_on(survey, plan, holdings.stored.values())


def _concluded(
    report: IngestReport, holdings: Holdings, paths: Sequence[str], survey: Survey, plan: Plan
) -> IngestReport:
    reporting.describe_missing(report, survey.missing - holdings.stored.keys(), holdings.roots, plan)
    reporting.describe_removed(report, paths, holdings.removed)
    reporting.describe_links(report, survey.roots, holdings.roots)
    skipped = {each.path for each in report.secrets}
    reporting.describe_overruled(report, (each for each in paths if each not in skipped), holdings.roots)
    report.changes.sort()
    report.secrets.sort()
    return replace(report, problems=sorted(set(report.problems)), warnings=sorted(set(report.warnings)))


class _Sync:
    def __init__(self, bench: Workbench, collection: Collection) -> None:
        with bench.database.reading() as connection:
            has_leftovers = batches.any_exist(connection, collection.id)
        if has_leftovers:  # workers go on with an ingest whose own process has died
            with bench.database.writing() as connection:
                batches.call_off(connection, collection.id)
        self._bench, self._collection, self._holdings = bench, collection, Holdings.of(bench, collection.name)
        self._roots, self._stored = self._holdings.roots, self._holdings.stored
        self._stored |= {each.path: each for each in bench.screen.store_verdicts(collection, self._stored.values())}

    def run(
        self,
        paths: Sequence[str],
        allow_mass_delete: bool,
        allow_secrets: bool,
        progress: Callable[[Progress], None] | None,
    ) -> IngestReport:
        if not (paths or self._holdings.named):
            return _nothing_to_read(paths)
        survey, plan, report = _planned(
            self._holdings, paths, Currency(self._bench.settings), allow_mass_delete, allow_secrets
        )
        self._begin(survey, plan)
        self._read(plan, report, progress)
        self._finish(survey, plan)
        report.notices += filter(None, [self._bench.follower.follow(self._collection, tidies=True)])
        with self._bench.database.reading() as connection:
            held = documents.every(connection, self._collection)
            counts = chunks.counts(connection, self._collection, self._collection.embedder)
        reporting.describe_documents(report, [each for each in held if each.path in survey.files], counts)
        report.stored_secrets = overview.stored_secrets(self._bench, self._collection, held)
        return _concluded(report, self._holdings, paths, survey, plan)

    def _begin(self, survey: Survey, plan: Plan) -> None:
        with self._bench.database.writing() as connection:
            present = [root for root in survey.roots if root.path not in survey.missing]
            collections.save_roots(connection, self._collection, present, unfinished=bool(plan.to_read))
            documents.delete(connection, self._collection, [document.id for document in plan.withdrawn])
            documents.move(connection, self._collection, plan.moved)
        self._bench.follower.follow(self._collection)

    def _read(self, plan: Plan, report: IngestReport, progress: Callable[[Progress], None] | None) -> None:
        preparer, pipeline = self._bench.tools(self._collection)
        unread, language = self._after_workers(plan.to_read, report, progress)
        tasks = [Task(partial(preparer.file, each, self._stored.get(each.path)), cost_of(each)) for each in unread]
        for batch in pipeline.run(tasks, progress):
            for finished in self._bench.save(self._collection, batch):
                reporting.count_saved(report, self._stored.get(finished.prepared.document.path), finished.prepared)
                for draft in finished.prepared.drafts or []:
                    language.add(draft.chunk)
        self._bench.workers.rest()
        report.embedded += pipeline.embedded
        if self._collection.embedder == PRESETS["english"].embedder and language.is_mostly_other():
            report.notices.append(
                "Most of this text is not in English, but the collection uses the English models. For better "
                f"answers, run `wellread reindex --collection {self._collection.name} --preset multilingual`."
            )

    def _after_workers(
        self, files: list[Found], report: IngestReport, progress: Callable[[Progress], None] | None
    ) -> tuple[list[Found], LanguageTally]:
        """The files that are left for this process."""
        if not self._bench.settings.temporal_address:
            return files, LanguageTally()
        from wellread.ingest.spreading import in_batches, spread

        if len(parts := list(in_batches(files))) < 2:
            return files, LanguageTally()
        done = spread(self._bench, self._collection, parts, progress)
        for prepared in done.saved:
            reporting.count_saved(report, self._stored.get(prepared.document.path), prepared)
        saved, report.embedded = {each.document.path for each in done.saved}, done.embedded
        if unread := [each for each in files if each.path not in saved]:
            report.notices.append(
                f"Workers left {len(unread):,} of the files, so those were read here. Mount the folder on each worker "
                "under the same path, or start those that lack it with --no-ingest."
            )
        return unread, done.language

    def _finish(self, survey: Survey, plan: Plan) -> None:
        # Vanished files go last, so that one that was both moved and edited could still lend its vectors.
        with self._bench.database.writing() as connection:
            documents.delete(connection, self._collection, [document.id for document in plan.vanished])
            for problem in survey.problems:  # kept for `status`
                last = documents.find(connection, self._collection, problem.path) or DocumentRow(problem.path)
                documents.save(connection, self._collection, replace(last, stamp=None, problem=problem.reason))
            # A folder that is missing may be on a drive that comes back, so it stays a root.
            missing = {root for root in survey.roots if root.path in survey.missing}
            gone = {root for root in missing if root not in self._roots or root.path in self._stored}
            collections.save_roots(connection, self._collection, survey.roots - gone, unfinished=False)
            collections.forget_roots(connection, self._collection, plan.dead_roots | gone)
