"""What a collection holds, and how far it can be trusted."""

from collections.abc import Iterable

from wellread.errors import WellreadError
from wellread.ingest import screening
from wellread.ingest.reporting import remarks_on
from wellread.ingest.workbench import Workbench
from wellread.paths import Subtrees
from wellread.results import CollectionStatus, Passage, Remark
from wellread.retrieval.search import passage_fields
from wellread.store import chunks, collections, documents
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow


def unfinished_notice(bench: Workbench, collection: Collection) -> str | None:
    with bench.database.reading() as connection:
        roots = collections.unfinished_roots(connection, collection)
    if not roots:
        return None
    with bench.ingest_lock(collection.name).attempted(0) as is_idle:
        state = "it was interrupted; run `wellread ingest` to go on" if is_idle else "it is still running"
    others = f" and {len(roots) - 1} more paths" if len(roots) > 1 else ""
    return f"The ingest of {roots[0]}{others} is unfinished, so results may be incomplete: {state}."


def stale_notices(cited: Iterable[DocumentRow]) -> list[str]:
    stale = dict.fromkeys(document.path for document in cited if document.problem)
    return [f"{path} can no longer be read, so its passages are from its last good version." for path in stale]


def secret_notices(bench: Workbench, collection: Collection, met: Iterable[DocumentRow]) -> list[str]:
    return [f"{each.path}: {each.reason}." for each in stored_secrets(bench, collection, met)]


def stored_secrets(bench: Workbench, collection: Collection, held: Iterable[DocumentRow]) -> list[Remark]:
    return screening.remarks_on_all(map(bench.screen.judged, held), collection.name)


def passages_of(bench: Workbench, collection: Collection, path: str) -> list[Passage]:
    with bench.database.reading() as connection:
        document = documents.find(connection, collection, path)
    if document and (withheld := secret_notices(bench, collection, [document])):
        raise WellreadError(withheld[0])
    with bench.database.reading() as connection:
        if document and document.digest:
            stored = chunks.of_documents(connection, [document.id], collection.embedder)
            return [Passage(**passage_fields(each)) for each in stored]
        removals = Subtrees(collections.removals_of(connection, collection)).covering(path)
    if document:
        raise WellreadError(f"Nothing was read from {path}: {document.problem}.")
    if removals:
        raise WellreadError(f"{path} was removed. To undo that, run `wellread remove --undo {removals[-1]}`.")
    raise WellreadError(f"{path} is not a file of collection {collection.name}. Name one file, and ingest it first.")


def describe(bench: Workbench, collection: Collection) -> CollectionStatus:
    with bench.database.reading() as connection:
        every = documents.every(connection, collection)
        counts = chunks.counts(connection, collection, collection.embedder)
        roots = collections.roots_of(connection, collection)
        removed = collections.removals_of(connection, collection)
    remarks, unfinished = [remarks_on(document) for document in every], unfinished_notice(bench, collection)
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
        stored_secrets=stored_secrets(bench, collection, every),
    )
