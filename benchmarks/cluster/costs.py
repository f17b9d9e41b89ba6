"""The unit costs behind the sizing table, on PostgreSQL. Prints one JSON line.

Run it as `python -m benchmarks.cluster.costs KIT`, with KIT as for benchmarks/run.py.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psycopg

from benchmarks.run import write_corpus
from scripts.servers import PostgresServer
from tests.retrieval.qdrant_standin import QdrantStandIn
from wellread import Library
from wellread.retrieval import analyzer
from wellread.retrieval.index_sync import DocumentIndexSync
from wellread.store import collections, feed
from wellread.store.postgres import Postgres

QUESTIONS, USERS = 100, 10


def seconds_to_index(library: Library) -> float:
    """Of this thread's processor time, which leaves out all that the stand-in for Qdrant does."""
    ingester = library.services.ingester
    with ingester.database.reading() as connection:
        (collection,) = collections.every(connection)
    with (
        QdrantStandIn() as qdrant,
        closing(DocumentIndexSync(ingester.database, replace(ingester.settings, qdrant_url=qdrant.url))) as index_sync,
    ):
        started = time.thread_time()
        index_sync.catch_up(collection)
        return time.thread_time() - started


def main(kit: Path) -> None:
    held: dict[str, list[float]] = {"all": [], "feed": []}
    writing, announce, announced = Postgres.writing, feed.announce, list[float]()

    @contextmanager
    def timed(database: Postgres, only: str | None = None) -> Iterator[Any]:
        announced.clear()
        with writing(database, only) as connection:
            started = time.perf_counter()
            yield connection
        if only is None:
            held["all"].append(time.perf_counter() - started)
        elif announced:
            held["feed"].append(time.perf_counter() - announced[0])

    def noted(*arguments: Any) -> None:
        announced.append(time.perf_counter())
        announce(*arguments)

    with (
        PostgresServer(is_durable=True) as server,
        tempfile.TemporaryDirectory() as folder,
        patch.object(Postgres, "writing", timed),
        patch.object(feed, "announce", noted),
    ):
        os.environ["WELLREAD_DATABASE_URL"] = server.url

        def size() -> int:
            with psycopg.connect(server.url) as connection:
                total = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
                return int(next(connection.execute(total))[0])

        docs = Path(folder, "docs")
        queries = write_corpus(kit, "cranfield", docs)
        with Library(Path(folder, "home")) as library:
            empty, started = size(), time.perf_counter()
            chunks = library.ingest(docs).chunks
            seconds, ingested = time.perf_counter() - started, size()
            for user in range(USERS):
                library.ask(queries[-1], user=f"user {user}")
            held["all"].clear()
            before, spent = size(), time.process_time()
            for number, query in enumerate(queries[:QUESTIONS]):
                library.ask(query, user=f"user {number % USERS}")
            spent = time.process_time() - spent
            with library.services.database.reading() as connection:
                texts = connection.exec_driver_sql("SELECT text FROM chunks").scalars().all()
            costs = {
                "chunks": chunks,
                "chunks a second": chunks / seconds,
                "record bytes a chunk": (ingested - empty) / chunks,
                "distinct terms a chunk": sum(len(set(analyzer.terms(each))) for each in texts) / chunks,
                "ms of its collection's feed a chunk": 1000 * sum(held["feed"]) / chunks,
                "ms to send a chunk to Qdrant": 1000 * seconds_to_index(library) / chunks,
                "record bytes a question": (size() - before) / QUESTIONS,
                "processor ms a question": 1000 * spent / QUESTIONS,
                "turns at the write lock a question": len(held["all"]) / QUESTIONS,
                "ms of the write lock a question": 1000 * sum(held["all"]) / QUESTIONS,
            }
    print(json.dumps({name: round(value, 2) for name, value in costs.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
