"""What a collection holds and what a sync did, as reports."""

import os
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from wellread.errors import UnreadableError, WellreadError
from wellread.ingest import chunker, scan, screening
from wellread.ingest.blocks import DocumentBlock
from wellread.ingest.ingester import Ingester
from wellread.ingest.prepare import Prepared
from wellread.ingest.scan import Scan
from wellread.paths import Subtrees, identify
from wellread.results import Change, CollectionStatus, IngestReport, Passage, Remark
from wellread.retrieval.retriever import passage_fields, unfinished_notice
from wellread.store import chunks, collections, documents
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection, Root
from wellread.store.documents import DocumentRow

_OVERRULED = "an ignore file lists it, but it was named, so it was read; `wellread remove` takes it out"


def describe(ingester: Ingester, collection: Collection) -> CollectionStatus:
    with ingester.database.reading() as connection:
        every = documents.every(connection, collection)
        counts = chunks.counts(connection, collection, collection.embedder)
        queued = chunks.count_queued(connection, collection)
        roots = collections.roots_of(connection, collection)
        removed = collections.removals_of(connection, collection)
    remarks = [problems_and_warnings(document) for document in every]
    unfinished = unfinished_notice(ingester.database, collection)
    return CollectionStatus(
        name=collection.name,
        preset=collection.preset,
        embedder=collection.embedder,
        reranker=collection.reranker,
        documents=sum(document.digest is not None for document in every),
        chunks=sum(counts.values()),
        roots=sorted(root.path for root in roots if not root.link and root.path not in removed),
        removed=sorted(removed),
        local_only=collection.local_only,
        unfinished=unfinished is not None,
        problems=sorted(problem for problems, _ in remarks for problem in problems),
        warnings=sorted(warning for _, warnings in remarks for warning in warnings),
        notices=[unfinished] if unfinished else [],
        weights=collection.weights,
        trusted=collection.trusted,
        unembedded=queued,
        stored_secrets=stored_secrets(ingester, collection, every),
    )


def passages_of(ingester: Ingester, collection: Collection, path: str) -> list[Passage]:
    """The chunks of one file, for `show`. If it has none, the error says why."""
    with ingester.database.reading() as connection:
        document = documents.find(connection, collection, path)
    if document and (withheld := ingester.screen.notices(collection, [document])):
        raise WellreadError(withheld[0])
    with ingester.database.reading() as connection:
        if document and document.digest:
            stored = chunks.of_documents(connection, [document.id], collection.embedder)
            return as_shown(connection, document, stored)
        removals = Subtrees(collections.removals_of(connection, collection)).covering(path)
    if document:
        raise WellreadError(f"Nothing was read from {path}: {document.problem}.")
    if removals:
        raise WellreadError(f"{path} was removed. To undo that, run `wellread remove --undo {removals[-1]}`.")
    raise WellreadError(f"{path} is not a file of collection {collection.name}. Name one file, and ingest it first.")


def as_shown(connection: sa.Connection, document: DocumentRow, stored: Sequence[StoredChunk]) -> list[Passage]:
    """The chunks. They lack struck text, so a document that has any is cut again from its blocks."""
    blocks = documents.blocks_of(connection, document.id)
    if not any("marked" in block for block in blocks):
        return [Passage(**passage_fields(each)) for each in stored]
    return [
        Passage(path=document.path, text=c.text, heading=c.heading, page=c.page, sheet=c.sheet, lines=c.lines)
        for c in chunker.marked_chunks(list(map(DocumentBlock.from_stored, blocks)), document.title)
    ]


def stored_secrets(ingester: Ingester, collection: Collection, held: Iterable[DocumentRow]) -> list[Remark]:
    return screening.remarks_on_all(map(ingester.screen.judged, held), collection.name)


def problems_and_warnings(document: DocumentRow) -> tuple[list[Remark], list[Remark]]:
    """A document's problems and its warnings. One with a problem has no warnings."""
    if not document.problem:
        return [], [Remark(document.path, warning) for warning in document.warnings]
    kept = " (its last good version stays in search)" if document.digest else ""
    return [Remark(document.path, document.problem + kept)], []


def report_on(scanned: Scan, unchanged: Iterable[DocumentRow], deleted: Iterable[DocumentRow]) -> IngestReport:
    """The start of a sync's report: what is known before any file is read."""
    report = IngestReport(
        unchanged=sum(not document.problem for document in unchanged),
        skipped=dict(scanned.skipped.most_common()),
        problems=list(scanned.problems),
        secrets=list(scanned.secrets),
    )
    for document in deleted:
        if document.digest:
            _count(report, document.path, "removed")
    return report


def count_moved(report: IngestReport, moved: Iterable[DocumentRow], stored: Iterable[DocumentRow]) -> None:
    previous = {document.id: document.path for document in stored}
    for document in moved:
        report.moved += 1
        report.updated += 1
        report.changes.append(Change(document.path, "moved", previous[document.id]))


def count_saved(report: IngestReport, before: DocumentRow | None, prepared: Prepared) -> None:
    had_text, path = before is not None and before.digest is not None, prepared.document.path
    if had_text and (prepared.skipped or prepared.is_withdrawn):
        _count(report, path, "removed")
    if prepared.skipped == scan.SECRET:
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
        problems, warnings = problems_and_warnings(document)
        report.problems += problems
        report.warnings += warnings
        report.chunks += 0 if problems else chunk_counts.get(document.id, 0)


def describe_missing(
    report: IngestReport, missing: set[str], known_roots: set[Root], vanished: list[DocumentRow]
) -> None:
    """A missing path is a mistake only if it never gave the collection anything."""
    absent = Subtrees(missing)
    emptied = {top for document in vanished for top in absent.covering(document.path)}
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
    """Tell of each new symlink that leads out of its folder, since the user may not know of it."""
    named = Subtrees(root.path for root in met | known if not root.link)
    for root in sorted(met - known, key=lambda root: root.link):
        if root.link and root.path not in named and Root(root.link) not in met and root.link != root.path:
            report.notices.append(
                f"{root.link} links out of its folder, so {root.path} is read too. "
                "To stop that, list the link in .wellreadignore."
            )


def describe_overruled(report: IngestReport, named: Iterable[str], known: set[Root]) -> None:
    """Warn once of each named path that an ignore file lists, since the shell's * names those too."""
    tops = {root.path for root in known}
    for path in named:
        try:
            if path not in tops and os.path.exists(path) and scan.is_ignored(path, tops):
                report.warnings.append(Remark(path, _OVERRULED))
        except UnreadableError as error:
            report.warnings.append(Remark(path, f"it may be one that you ignore: {error.__cause__}"))


def no_such_path(path: str) -> Remark:
    return Remark(path, "no such file or folder; check the spelling, and that its drive is mounted")
