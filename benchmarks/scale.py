"""Search at 100,000 chunks and beyond. Prints a JSON line for each program. Linux only.

The chunks are runs of sentences from the English ranking sets, ten to a document, with generated vectors. They are
written straight into the record, and indexed as an ingest would. The documents' names are numbers, and
then, in a copy, words. The queries are those sets' own. With --release, the release makes the home and is measured
first, and then this version upgrades that home.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median, quantiles

import numpy as np
import sqlalchemy as sa
from run import REPEATS, WELLREAD, Row, in_checkout, measured, processor
from vectors import SETS, passages, texts

from wellread import Filter, Library
from wellread.ingest import screening
from wellread.ingest.chunker import VERSION
from wellread.retrieval.encoders import Embedder
from wellread.store import chunks, collections, documents, feed, tables
from wellread.store.chunks import Chunk
from wellread.store.documents import DocumentRow

PER_DOCUMENT, PER_COMMIT, WIDTH = 10, 500, 384
QUERIES = 40  # of each set
FILL = """import pathlib, scale, sys, wellread
with wellread.Library(sys.argv[1]) as library: scale.fill(library, pathlib.Path(sys.argv[2]), int(sys.argv[3]))"""


def fill(library: Library, kit: Path, size: int) -> None:
    ingester, source, generator = library.services.ingester, passages(kit), np.random.default_rng(0)
    collection = ingester.open_for_writing("default")
    for first in range(0, size // PER_DOCUMENT, PER_COMMIT):
        with ingester.database.writing() as connection:
            ids = []
            for number in range(first, min(first + PER_COMMIT, size // PER_DOCUMENT)):
                row = DocumentRow(f"/generated/{number}.md", digest=str(number), chunker_version=VERSION)
                ids.append(documents.save(connection, collection, row))
                vectors = generator.standard_normal((PER_DOCUMENT, WIDTH), np.float32)
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
                own = enumerate(islice(source, PER_DOCUMENT))
                made = [Chunk("text", text, [], None, None, 1, 1, f"{number}-{place}") for place, text in own]
                chunks.add(connection, ids[-1], collection.embedder, made, list(vectors))
            feed.announce(connection, collection, ids)
    ingester.index_sync.catch_up(collection)


def complete(library: Library) -> None:
    """An ingest also notes its folder and that a document has no secrets. Its blocks count toward the size on disk."""
    collection = library.services.retriever.existing("default")
    with library.services.database.writing() as connection:
        collections.save_roots(connection, collection, [collections.Root("/generated")], unfinished=False)
        clean = screening.with_verdict(DocumentRow(""), screening.CLEAN).relied_on
        connection.execute(sa.update(tables.documents).values(relied_on=clean))
        for id_ in connection.scalars(sa.select(tables.documents.c.id)).all():
            if not documents.blocks_of(connection, id_):
                own = connection.scalars(sa.select(tables.chunks.c.text).filter_by(document_id=id_))
                documents.save_blocks(connection, id_, [{"kind": "text", "text": text} for text in own])


def name_as_people_do(library: Library, kit: Path) -> None:
    """Titles from the ranking sets, and paths made of their words. Questions then meet thousands of names."""
    corpus = (line for name in SETS for line in (kit / "data" / name / "corpus.jsonl").read_bytes().splitlines())
    titles, chance = [title for line in corpus if (title := json.loads(line)["title"])], random.Random(0)
    folders = [" ".join(re.findall(r"\w+", each)[:2]) for each in chance.sample(titles, 300)]
    with library.services.database.writing() as connection:
        for id_ in connection.scalars(sa.select(tables.documents.c.id)).all():
            words = re.findall(r"\w+", title := chance.choice(titles))
            name = "-".join(words[chance.randrange(max(len(words) - 3, 1)) :][:4])
            path = f"/generated/{chance.choice(folders)}/{chance.randint(2005, 2025)}/{name}-{id_}.md"
            connection.execute(sa.update(tables.documents).filter_by(id=id_), {"path": path, "title": title})


def filtered_ms(home: Path, queries: list[str]) -> Row:
    def ms(query: str, where: Filter) -> float:
        started = time.perf_counter()
        assert library.search(query, mode="hybrid", where=where)
        return 1000 * (time.perf_counter() - started)

    with Library(home) as library:
        filters = {"path": Filter(path="7*.md"), "type": Filter(type="md")}
        return {
            f"by_{name}_ms": round(median(ms(each, where) for each in queries[:9])) for name, where in filters.items()
        }


def search_ms(command: list[str], home: Path, mode: str, queries: list[str]) -> Row:
    line, times = [*command, "search", "-", "--json", "--mode", mode, "--home", home], []
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as child:
        for query in ["a first query, which loads the models", *queries]:
            started = time.perf_counter()
            print(query, file=child.stdin)
            assert json.loads(child.stdout.readline())["hits"]
            times.append(1000 * (time.perf_counter() - started))
    return {"p50": round(median(times[1:]), 1), "p95": round(quantiles(times[1:], n=20)[-1])}


def measure(command: list[str], home: Path, small: Path, queries: list[str], modes: list[str]) -> Row:
    for file in filter(Path.is_file, home.rglob("*")):  # so that both programs find their files in the system's cache
        with file.open("rb") as opened:
            while opened.read(2**24):
                pass
    row: Row = {f"{mode}_ms": search_ms(command, home, mode, queries) for mode in modes}
    asked = queries[:: len(queries) // REPEATS][:REPEATS]
    asks = [[measured("ask", query, "--home", each, command=command) for each in (home, small)] for query in asked]
    return row | {
        "cold_ask_s": round(median(large[0] for large, _ in asks), 2),
        "cold_ask_on_10_chunks_s": round(median(few[0] for _, few in asks), 2),
        "ask_peak_mb": round(max(large[1] for large, _ in asks)),
        "disk_mb": round(sum(each.stat().st_size for each in home.rglob("*")) / 1e6),
    }


def rows(options: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    kit, home, small = options.kit.resolve(), options.home or scratch / "large", scratch / "small"
    listed = (each for name in SETS for each in texts(kit, name, "queries.jsonl")[: options.queries])
    queries, maker = [" ".join(each.split()) for each in listed], options.release or Path(__file__).resolve().parents[1]
    for each, size in ((home, options.chunks), (small, PER_DOCUMENT)):
        if not each.exists():
            subprocess.run(in_checkout(maker, sys.executable, "-c", FILL, each, kit, size), check=True)
    if options.release:
        yield {"program": "release"} | measure(in_checkout(maker, WELLREAD), home, small, queries, options.modes)
    started = time.perf_counter()
    with Library(home) as library:
        opened = time.perf_counter()
        library.services.index_sync.catch_up(collection := library.services.retriever.existing("default"))
        upgrade = {"upgrade_s": round(opened - started), "new_index_s": round(time.perf_counter() - opened)}
        complete(library)
    with Library(small) as library:
        complete(library)
    measured("ask", queries[0], "--home", small)
    yield {"program": "wellread"} | upgrade | measure([WELLREAD], home, small, queries, options.modes)
    yield {"program": "wellread, with a filter"} | filtered_ms(home, queries)
    with Library(copy := shutil.copytree(home, scratch / "copy")) as library:
        name_as_people_do(library, kit)
        first = library.services.retriever.documents(collection, Filter())[0].path
    yield {"program": "wellread, with real names"} | measure([WELLREAD], copy, small, queries, ["hybrid"])
    yield {"purge_s": round(measured("remove", "--purge", first, "--home", copy)[0])}
    if options.lancedb:
        asked = json.dumps({each: Embedder(collection.embedder).embed_query(each).tolist() for each in queries})
        line = [options.lancedb, Path(__file__).with_name("peers") / "with_lancedb.py", home, scratch / "lancedb"]
        yield {"program": "LanceDB"} | json.loads(subprocess.check_output(line, input=asked, text=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kit", metavar="KIT", type=Path, help="as for run.py")
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=QUERIES, help="from each set")
    parser.add_argument("--modes", nargs="+", default=["bm25", "dense", "hybrid", "rerank"])
    parser.add_argument("--home", type=Path, help="to keep the generated home, and to use it again")
    parser.add_argument("--release", type=Path, help="as for run.py")
    parser.add_argument("--lancedb", metavar="PYTHON", help="a Python with LanceDB, to time that on the same chunks")
    options = parser.parse_args()
    print(json.dumps(processor()), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for row in rows(options, Path(scratch)):
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
