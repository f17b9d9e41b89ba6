"""Turning what a sync did into its report."""

import os
from collections.abc import Iterable

from wellread.errors import UnreadableError
from wellread.ingest import skipping
from wellread.ingest.plan import Plan
from wellread.ingest.prepare import Prepared
from wellread.ingest.walk import Survey
from wellread.paths import Subtrees, identify
from wellread.results import Change, IngestReport, Remark
from wellread.store.collections import Root
from wellread.store.documents import DocumentRow

_OVERRULED = "an ignore file lists it, but it was named, so it was read; `wellread remove` takes it out"


def report_on(survey: Survey, plan: Plan, stored: Iterable[DocumentRow]) -> IngestReport:
    """All that is known before a file is read."""
    report = IngestReport(
        moved=len(plan.moved),
        updated=len(plan.moved),
        unchanged=sum(not document.problem for document in plan.unchanged),
        skipped=dict(survey.skipped.most_common()),
        problems=list(survey.problems),
        secrets=list(survey.secrets),
    )
    previous = {document.id: document.path for document in stored}
    report.changes = [Change(document.path, "moved", previous[document.id]) for document in plan.moved]
    for document in plan.withdrawn + plan.vanished:
        if document.digest:
            _count(report, document.path, "removed")
    return report


def count_saved(report: IngestReport, before: DocumentRow | None, prepared: Prepared) -> None:
    had_text, path = before is not None and before.digest is not None, prepared.document.path
    if had_text and (prepared.skipped or prepared.is_withdrawn):
        _count(report, path, "removed")
    if prepared.skipped == skipping.SECRET:
        report.secrets.append(Remark(path, str(prepared.document.problem)))
    if prepared.skipped:
        report.skipped[prepared.skipped] = report.skipped.get(prepared.skipped, 0) + 1
    elif prepared.drafts is None:
        report.unchanged += not prepared.document.problem
    else:
        _count(report, path, "updated" if had_text else "added")


def _count(report: IngestReport, path: str, action: str) -> None:
    setattr(report, action, getattr(report, action) + 1)
    report.changes.append(Change(path, action))


def describe_documents(report: IngestReport, met: Iterable[DocumentRow], chunk_counts: dict[int, int]) -> None:
    for document in met:
        problems, warnings = remarks_on(document)
        report.problems += problems
        report.warnings += warnings
        report.chunks += 0 if problems else chunk_counts.get(document.id, 0)


def describe_missing(report: IngestReport, missing: set[str], known_roots: set[Root], plan: Plan) -> None:
    """A missing path is a mistake only if it never gave the collection anything."""
    absent = Subtrees(missing)
    emptied = {top for document in plan.vanished for top in absent.covering(document.path)}
    for path in missing:
        if Root(path) in known_roots:
            report.warnings.append(Remark(path, "it does not exist now; if it is gone for good, `wellread remove` it"))
        elif path not in emptied:
            report.problems.append(no_such_path(path))


def describe_removed(report: IngestReport, named: Iterable[str], removed: Subtrees) -> None:
    for path in named:
        for removal in removed.covering(identify(path))[:1]:
            report.warnings.append(Remark(path, f"it was removed; to undo, run `wellread remove --undo {removal}`"))


def describe_links(report: IngestReport, met: set[Root], known: set[Root]) -> None:
    """Once for each, since the user may not know that a folder reaches beyond itself."""
    named = Subtrees(root.path for root in met | known if not root.link)
    for root in sorted(met - known, key=lambda root: root.link):
        if root.link and root.path not in named and Root(root.link) not in met and root.link != root.path:
            report.notices.append(
                f"{root.link} links out of its folder, so {root.path} is read too. "
                "To stop that, list the link in .wellreadignore."
            )


def describe_overruled(report: IngestReport, named: Iterable[str], known: set[Root]) -> None:
    """Once for each, since the shell's * also names what the user had ignored."""
    tops = {root.path for root in known}
    for path in named:
        try:
            if path not in tops and os.path.exists(path) and skipping.is_ignored(path, tops):
                report.warnings.append(Remark(path, _OVERRULED))
        except UnreadableError as error:
            report.warnings.append(Remark(path, f"it may be one that you ignore: {error.__cause__}"))


def no_such_path(path: str) -> Remark:
    return Remark(path, "no such file or folder; check the spelling, and that its drive is mounted")


def remarks_on(document: DocumentRow) -> tuple[list[Remark], list[Remark]]:
    """Its problem, or else its warnings."""
    if not document.problem:
        return [], [Remark(document.path, warning) for warning in document.warnings]
    kept = " (its last good version stays in search)" if document.digest else ""
    return [Remark(document.path, document.problem + kept)], []
