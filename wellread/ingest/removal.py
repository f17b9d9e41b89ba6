"""Taking documents out of a collection, and keeping them out."""

import os
from collections.abc import Sequence

import sqlalchemy as sa

from wellread.ingest.ingester import Ingester
from wellread.ingest.scan import links_within
from wellread.paths import ATTACHED, TEXT_PREFIX, Subtrees
from wellread.results import Remark, RemoveReport
from wellread.store import collections, documents, uploads
from wellread.store.collections import Collection, Root


def remove(ingester: Ingester, collection: Collection, paths: Sequence[str]) -> RemoveReport:
    ingester.index_sync.after_write(collection)
    with ingester.database.writing() as connection:
        report = take_out(connection, collection, paths)
    ingester.index_sync.after_write(collection)
    return report


def take_out(connection: sa.Connection, collection: Collection, paths: Sequence[str]) -> RemoveReport:
    """The record's part of `remove`. An upload's bytes stay, so that it can be brought back."""
    asked, problems = Subtrees(paths), []
    roots = collections.roots_of(connection, collection)
    forgotten = links_within(asked, roots, roots)
    linked, synced = Subtrees(root.path for root in forgotten), Subtrees(root.path for root in roots - forgotten)
    to_delete = [
        document
        for document in documents.every(connection, collection, ATTACHED)
        if document.path in asked or (document.path in linked and document.path not in synced)
    ]
    matched = {top for document in to_delete for top in asked.covering(document.path)}
    for path in paths:
        if path in matched or (path in synced and os.path.lexists(path)):
            if not path.startswith(TEXT_PREFIX):  # no sync could bring an added text back
                collections.add_removal(connection, collection, path)
        elif Root(path) in roots:
            forgotten.add(Root(path))  # it is gone already, so syncs just stop looking for it
        else:
            problems.append(Remark(path, f"it is not in collection {collection.name}; check the path"))
    documents.delete(connection, collection, [document.id for document in to_delete])
    uploads.dismiss_at(connection, collection, [document.path for document in to_delete])  # they would read "ready"
    collections.save_roots(connection, collection, [root for root in roots if root.path in asked], unfinished=False)
    collections.forget_roots(connection, collection, forgotten)
    return RemoveReport(
        removed=sum(document.digest is not None for document in to_delete), restored=[], problems=problems
    )


def undo_removal(ingester: Ingester, collection: Collection, paths: Sequence[str]) -> RemoveReport:
    asked, problems = Subtrees(paths), []
    with ingester.database.writing() as connection:
        removals = collections.removals_of(connection, collection)
        restored = sorted(path for path in removals if path in asked)
        for path in restored:
            collections.drop_removal(connection, collection, path)
    remaining = Subtrees(removals.difference(restored))
    matched = {top for path in restored for top in asked.covering(path)}
    for path in paths:
        if around := remaining.covering(path):
            problems.append(Remark(path, f"it lies in a folder that was removed; undo that instead: {around[-1]}"))
        elif path not in matched:
            problems.append(Remark(path, "it was not removed; `wellread status` lists what was"))
    return RemoveReport(removed=0, restored=restored, problems=problems)
