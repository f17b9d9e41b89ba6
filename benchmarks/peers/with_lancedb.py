"""LanceDB's hybrid search on the chunks of a home. scale.py runs this, and sends each query with its vector.

LanceDB has its default indexes, for words and for vectors. It gives the best 100 ids, and embeds nothing.
"""

import json
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

import lancedb
import numpy as np
import pyarrow as pa


def batches(home: Path, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with closing(sqlite3.connect(home / "wellread.db", check_same_thread=False)) as record:
        stored = record.execute("SELECT id, text, vector FROM chunks JOIN vectors ON chunk_id = id")
        while rows := stored.fetchmany(20_000):
            ids, texts, packed = zip(*rows, strict=True)
            numbers = np.frombuffer(b"".join(packed), "<f2").astype(np.float32)
            vectors = pa.FixedSizeListArray.from_arrays(numbers, len(numbers) // len(rows))
            yield pa.record_batch([list(ids), list(texts), vectors], schema)


def main(home: Path, folder: Path) -> None:
    queries, started, times = json.load(sys.stdin), time.perf_counter(), []
    width = len(next(iter(queries.values())))
    schema = pa.schema({"id": pa.int64(), "text": pa.string(), "vector": pa.list_(pa.float32(), width)})
    table = lancedb.connect(folder).create_table("chunks", batches(home, schema), schema=schema)
    table.create_fts_index("text")
    table.create_index(metric="cosine")
    built = time.perf_counter() - started
    for text, vector in [next(iter(queries.items())), *queries.items()]:
        started = time.perf_counter()
        search = table.search(query_type="hybrid").vector(vector).text(text).distance_type("cosine")
        assert search.select(["id"]).limit(100).to_list()
        times.append(1000 * (time.perf_counter() - started))
    hybrid = {"p50": round(median(times[1:]), 1), "p95": round(quantiles(times[1:], n=20)[-1])}
    size = sum(each.stat().st_size for each in folder.rglob("*"))
    print(json.dumps({"hybrid_ms": hybrid, "build_s": round(built), "disk_mb": round(size / 1e6)}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
