"""An ingest: make a collection match some files and folders."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from wellread.errors import ModelError, UsageError
from wellread.ingest import walk
from wellread.ingest.language import LanguageTally
from wellread.ingest.pipeline import Task
from wellread.ingest.plan import Plan, cost_of, make_plan, refuse_mass_deletion
from wellread.ingest.prepare import Prepared
from wellread.ingest.walk import Survey
from wellread.ingest.workbench import Workbench
from wellread.paths import Subtrees, identify
from wellread.results import IngestReport, Progress, Remark
from wellread.retrieval.encoders import Embedder
from wellread.retrieval.encoders.cache import cache_folder, ensure_converted
from wellread.retrieval.presets import PRESETS, chosen_models, embedder_conflict
from wellread.store import chunks, collections, documents
from wellread.store.collections import Collection, Root
from wellread.store.documents import DocumentRow

log = logging.getLogger(__name__)


def open_for_writing(bench: Workbench, name: str) -> Collection:
    """The collection, made if it is new, with its index up to date."""
    with bench.database.reading() as connection:
        collection = collections.find(connection, name)
    if not collection:
        models = chosen_models(bench.settings)
        Embedder(models.embedder, bench.settings.device)  # a model that cannot load must not be recorded
        try:
            ensure_converted(models.reranker, "reranker")  # now, so that the first question needs no network
        except ModelError as error:
            log.warning("%s\nThe ingest goes on, but `ask` and the default search need this model.", error)
        with bench.database.writing() as connection:
            collection = collections.find_or_create(connection, name, models)
    if conflict := embedder_conflict(bench.settings, collection):
        raise UsageError(conflict)
    bench.follower.catch_up(collection)
    return collection


def sync(
    bench: Workbench,
    name: str,
    paths: Sequence[str],
    allow_mass_delete: bool,
    progress: Callable[[Progress], None] | None,
) -> IngestReport:
    """With no paths, sync all that were ingested before."""
    with bench.ingest_lock(name).held(f"Waiting for another ingest of collection {name} to finish."):
        with bench.database.reading() as connection:
            is_new = collections.find(connection, name) is None
        if is_new and not any(map(os.path.lexists, paths)):
            return _nothing_to_read(paths)
        collection = open_for_writing(bench, name)
        bench.follower.drop_outdated(collection)
        return _Sync(bench, collection).run(paths, allow_mass_delete, progress)


def _nothing_to_read(paths: Sequence[str]) -> IngestReport:
    if not paths:
        raise UsageError("Nothing has been ingested into this collection. Name a folder: wellread ingest ~/notes")
    return IngestReport(problems=[_no_such_path(path) for path in paths])


def _no_such_path(path: str) -> Remark:
    return Remark(path, "no such file or folder; check the spelling, and that its drive is mounted")


def tally(report: IngestReport, before: DocumentRow | None, prepared: Prepared) -> None:
    """Count one saved document."""
    had_text = before is not None and before.digest is not None
    if prepared.skipped or prepared.is_withdrawn:
        report.removed += had_text
    if prepared.skipped:
        report.skipped[prepared.skipped] = report.skipped.get(prepared.skipped, 0) + 1
    elif prepared.drafts is None or prepared.document.problem:
        report.unchanged += not prepared.document.problem
    elif had_text:
        report.updated += 1
    else:
        report.added += 1


def remarks_on(document: DocumentRow) -> tuple[list[Remark], list[Remark]]:
    """Its problem, or else its warnings."""
    if not document.problem:
        return [], [Remark(document.path, warning) for warning in document.warnings]
    kept = " (its last good version stays in search)" if document.digest else ""
    return [Remark(document.path, document.problem + kept)], []


class _Sync:
    def __init__(self, bench: Workbench, collection: Collection) -> None:
        self._bench, self._collection, self._report = bench, collection, IngestReport()
        with bench.database.reading() as connection:
            self._roots = collections.roots_of(connection, collection)
            self._removed = Subtrees(collections.removals_of(connection, collection))
            self._stored = {document.path: document for document in documents.every(connection, collection)}

    def run(
        self, paths: Sequence[str], allow_mass_delete: bool, progress: Callable[[Progress], None] | None
    ) -> IngestReport:
        named = paths or [root.path for root in self._roots if not root.link]
        if not named:
            return _nothing_to_read(paths)
        own_folders = {str(self._bench.database.home), os.path.realpath(cache_folder())}
        survey = walk.survey(named, self._roots, self._removed, own_folders)
        plan = make_plan(survey, self._roots, self._stored, self._bench.settings.max_file_mb)
        if not allow_mass_delete:
            refuse_mass_deletion(plan, survey.roots, self._stored)
        self._report.skipped = dict(survey.skipped)
        self._begin(survey, plan)
        self._read(plan, progress)
        self._finish(survey, plan)
        self._describe(paths, survey, plan)
        return self._report

    def _begin(self, survey: Survey, plan: Plan) -> None:
        with self._bench.database.writing() as connection:
            present = [root for root in survey.roots if root.path not in survey.missing]
            collections.save_roots(connection, self._collection, present, unfinished=bool(plan.to_read))
            documents.delete(connection, self._collection, [document.id for document in plan.withdrawn])
            documents.move(connection, self._collection, plan.moved)
        self._bench.follower.catch_up(self._collection)

    def _read(self, plan: Plan, progress: Callable[[Progress], None] | None) -> None:
        preparer, pipeline = self._bench.tools(self._collection.embedder)
        tasks = [
            Task(partial(preparer.file, each, self._stored.get(each.path)), cost_of(each)) for each in plan.to_read
        ]
        language = LanguageTally()
        for batch in pipeline.run(tasks, progress):
            for finished in self._bench.save(self._collection, batch):
                tally(self._report, self._stored.get(finished.prepared.document.path), finished.prepared)
                for draft in finished.prepared.drafts or []:
                    language.add(draft.chunk)
        self._report.embedded = pipeline.embedded
        if self._collection.embedder == PRESETS["english"].embedder and language.is_mostly_other():
            self._report.notices.append(
                "Most of this text is not in English, but the collection uses the English models. For better "
                f"answers, run `wellread reindex --collection {self._collection.name} --preset multilingual`."
            )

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
        self._bench.follower.catch_up(self._collection)

    def _describe(self, paths: Sequence[str], survey: Survey, plan: Plan) -> None:
        report = self._report
        report.moved = len(plan.moved)
        report.updated += len(plan.moved)
        report.unchanged += sum(not document.problem for document in plan.unchanged)
        report.removed += sum(document.digest is not None for document in plan.withdrawn + plan.vanished)
        report.skipped = dict(Counter(report.skipped).most_common())
        report.problems += survey.problems
        with self._bench.database.reading() as connection:
            counts = chunks.counts(connection, self._collection, self._collection.embedder)
            met = [each for each in documents.every(connection, self._collection) if each.path in survey.files]
        for document in met:
            problems, warnings = remarks_on(document)
            report.problems += problems
            report.warnings += warnings
            report.chunks += 0 if problems else counts.get(document.id, 0)
        for path in survey.missing:
            missing = Subtrees([path])
            if Root(path) not in self._roots and not any(document.path in missing for document in plan.vanished):
                report.problems.append(_no_such_path(path))
            elif Root(path) in self._roots and path not in self._stored:
                report.warnings.append(
                    Remark(path, "it does not exist now; if it is gone for good, `wellread remove` it")
                )
        for path in paths:
            for removal in self._removed.covering(identify(path))[:1]:
                report.warnings.append(
                    Remark(path, f"it was removed; to undo that, run `wellread remove --undo {removal}`")
                )
        report.problems, report.warnings = sorted(set(report.problems)), sorted(set(report.warnings))
