"""Removing documents with every copy of their words."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from wellread.agent.erasure import erase_runs
from wellread.ingest import removal
from wellread.ingest.workbench import Workbench
from wellread.memory import forgetting
from wellread.memory.bench import Bench
from wellread.paths import Subtrees
from wellread.results import Receipt, RemoveReport
from wellread.store import collections, documents
from wellread.store.collections import Collection


def purge(bench: Workbench, memory: Bench, collection: Collection, paths: Sequence[str]) -> RemoveReport:
    """Runs are also found by the path, so this serves a document that was removed before, and after a crash."""
    receipt, asked = Receipt(), Subtrees(paths)
    names = re.compile("|".join(rf"{re.escape(path.rstrip(os.sep))}(?![\w-]|\.\w)" for path in paths))
    with bench.ingest_lock(collection.name).held("Waiting for an ingest to finish."):
        with bench.database.reading() as connection:
            before = {each.id for each in documents.every(connection, collection)}
        report = removal.remove(bench, collection, paths)
        with bench.database.writing() as connection:
            gone = before - {each.id for each in documents.every(connection, collection)}
            sources = {f"document:{id_}" for id_ in gone}
            erased = erase_runs(
                connection, None, sources=sources, holds=lambda text: bool(paths and names.search(text))
            )
            forgetting.erase_what_runs_left(connection, erased, "a purge", receipt)
            removed = Subtrees(collections.removals_of(connection, collection))
            for other in collections.every(connection):
                if any(each.path in asked for each in documents.every(connection, other)):
                    receipt.notices.append(f"Collection {other.name} has it too. Purge it there with --collection.")
            collection = collections.current(connection, collection)
        bench.follower.scrub(collection)
    forgetting.scrub(memory, receipt, even_if_clean=True)
    receipt.places.append(f"the index of collection {collection.name}")
    problems = [each for each in report.problems if each.path not in removed and not erased.runs]
    return replace(report, problems=problems, purged=receipt)
