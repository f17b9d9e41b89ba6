"""Search at 100,000 chunks and beyond. Prints one JSON line. Linux only.

The chunks are runs of sentences from the English ranking sets, ten to a document, with generated vectors. They are
written straight into the record, and indexed as an ingest would. The queries are those sets' own.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles
from unittest import mock

import numpy as np
from run import REPEATS, Row, measured, processor

from wellread import Library
from wellread.ingest.chunker import VERSION
from wellread.retrieval.analyzer import parse_query
from wellread.retrieval.indexes import embedded
from wellread.store import chunks, documents, feed
from wellread.store.chunks import Chunk
from wellread.store.documents import DocumentRow

SETS = ("scifact", "nfcorpus", "cranfield")
PER_DOCUMENT, PER_COMMIT, CHARACTERS, WIDTH = 10, 500, 800, 384
QUERIES = 40  # of each set


def texts(kit: Path, name: str, file: str) -> list[str]:
    return [json.loads(line)["text"] for line in (kit / "data" / name / file).read_bytes().splitlines()]


def fill(library: Library, kit: Path, size: int) -> None:
    sentences = [each for name in SETS for text in texts(kit, name, "corpus.jsonl") for each in text.split(". ")]
    ingester, chance, generator = library.services.ingester, random.Random(0), np.random.default_rng(0)
    collection = ingester.open_for_writing("default")

    def chunk(digest: str) -> Chunk:
        at, text = chance.randrange(len(sentences)), ""
        while len(text) < CHARACTERS:
            text, at = f"{text}{sentences[at]}. ", (at + chance.randint(1, 3)) % len(sentences)
        return Chunk("text", text, [], None, None, 1, 1, digest)

    for first in range(0, size // PER_DOCUMENT, PER_COMMIT):
        with ingester.database.writing() as connection:
            ids = []
            for number in range(first, min(first + PER_COMMIT, size // PER_DOCUMENT)):
                row = DocumentRow(f"/generated/{number}.md", digest=str(number), chunker_version=VERSION)
                ids.append(documents.save(connection, collection, row))
                vectors = generator.standard_normal((PER_DOCUMENT, WIDTH), np.float32)
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
                own = [chunk(f"{number}-{place}") for place in range(PER_DOCUMENT)]
                chunks.add(connection, ids[-1], collection.embedder, own, [each.tobytes() for each in vectors])
            feed.announce(connection, collection, ids)
    ingester.index_sync.catch_up(collection)


def shared_with_exact(library: Library, queries: list[str]) -> float:
    """What the shortlist of a large index loses."""
    index = library.services.index_sync.index(library.services.retriever.existing("default"))
    quick = [index.matching(parse_query(each).terms, 100) for each in queries]
    with mock.patch.object(embedded, "FEWEST_TO_SHORTLIST", 10**12):
        exact = [index.matching(parse_query(each).terms, 100) for each in queries]
    return sum(len(a.keys() & b.keys()) for a, b in zip(quick, exact, strict=True)) / sum(map(len, exact))


def measure(kit: Path, home: Path, size: int, per_set: int) -> Row:
    queries = [" ".join(each.split()) for name in SETS for each in texts(kit, name, "queries.jsonl")[:per_set]]
    with Library(home) as library:
        if not library.status().collections:
            fill(library, kit, size)
        row: Row = {"chunks": library.status().collections[0].chunks}
        for mode in ("bm25", "dense", "hybrid", "rerank"):
            library.search(queries[0], mode=mode)
            times = []
            for query in queries:
                started = time.perf_counter()
                library.search(query, mode=mode)
                times.append(1000 * (time.perf_counter() - started))
            row[f"{mode}_ms"] = {"p50": round(median(times)), "p95": round(quantiles(times, n=20)[-1])}
        row["bm25_top_100_shared_with_exact"] = round(shared_with_exact(library, queries[::4]), 4)
    asks = [measured("ask", query, "--home", home) for query in queries[:: len(queries) // REPEATS][:REPEATS]]
    return row | {
        "cold_ask_s": round(median(seconds for seconds, _ in asks), 2),
        "ask_peak_mb": round(max(megabytes for _, megabytes in asks)),
        "disk_mb": round(sum(each.stat().st_size for each in home.rglob("*")) / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kit", metavar="KIT", type=Path, help="as for run.py")
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=QUERIES, help="from each set")
    parser.add_argument("--home", type=Path, help="to keep the generated home, and to use it again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(
            json.dumps(
                processor() | measure(options.kit, options.home or Path(scratch), options.chunks, options.queries)
            )
        )


if __name__ == "__main__":
    main()
