"""Removing documents with every copy of their words."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wellread.agent.erasure import erase_runs
from wellread.ingest import removal
from wellread.ingest.sentences import sentence_spans
from wellread.ingest.workbench import Workbench
from wellread.memory import forgetting, scrubbing
from wellread.memory.bench import Bench
from wellread.paths import Subtrees
from wellread.results import Receipt, RemoveReport
from wellread.retrieval.analyzer import surface
from wellread.store import batches, chunks, collections, documents
from wellread.store.collections import Collection
from wellread.store.memory import spaces

FEWEST_WORDS = 6


def purge(bench: Workbench, memory: Bench, collection: Collection, paths: Sequence[str]) -> RemoveReport:
    """Runs are found by the document's id, by its path and by its sentences, so that a rename hides none."""
    receipt, asked = Receipt(), Subtrees(paths)
    names = re.compile("|".join(rf"{re.escape(path.rstrip(os.sep))}(?![\w-]|\.\w)" for path in paths))
    with bench.ingest_lock(collection.name).held("Waiting for an ingest to finish."):
        with bench.database.reading() as connection:
            before = {each.id: each.path for each in documents.every(connection, collection)}
            own = chunks.of_documents(
                connection, [id_ for id_, path in before.items() if path in asked], collection.embedder
            )
        said = {sentence for stored in own for sentence in _sentences(stored.chunk.text)}

        def holds(text: str) -> bool:
            return bool(paths and names.search(text)) or (bool(said) and not said.isdisjoint(_sentences(text)))

        report = removal.remove(bench, collection, paths)
        with bench.database.writing() as connection:
            gone = {id_ for path, id_ in documents.former(connection, collection) if path in asked} | before.keys()
            gone -= {each.id for each in documents.every(connection, collection)}
            sources = {f"document:{id_}" for id_ in gone}
            erased = erase_runs(connection, None, sources=sources, holds=holds)
            forgetting.erase_what_runs_left(
                connection,
                erased,
                spaces.every(connection),
                lambda each: forgetting.drew_on(each, sources) or holds(each.text),
                "a purge",
                receipt,
            )
            removed = Subtrees(collections.removals_of(connection, collection))
            for other in collections.every(connection):
                if any(each.path in asked for each in documents.every(connection, other)):
                    receipt.notices.append(f"Collection {other.name} has it too. Purge it there with --collection.")
            collection = collections.current(connection, collection)
            batches.call_off(connection, collection.id)  # an ingest that was cut short may have left some
        try:
            bench.follower.scrub(collection)
        finally:
            scrubbing.scrub(memory, receipt, even_if_clean=True)
    receipt.places.append(f"the index of collection {collection.name}")
    problems = [each for each in report.problems if each.path not in removed and not (gone or erased.runs)]
    return replace(report, problems=problems, purged=receipt)


def _sentences(text: str) -> Iterator[str]:
    """A short one may stand in any document."""
    each = (surface(text[start:end]) for start, end in sentence_spans(text))
    return (words for words in each if len(words.split()) >= FEWEST_WORDS)
