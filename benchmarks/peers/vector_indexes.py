"""The built-in vector index beside usearch and LanceDB, on the file that vectors.py wrote. Prints JSON lines.

Each gives its best 100, with no filter, and within a tenth and a thousandth of the documents. `found` is the share of
the exact top 10 among those, since a search orders them again. Run it with the repository on PYTHONPATH.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import lancedb
import numpy as np
import pyarrow as pa
from usearch.index import Index

from wellread.retrieval.indexes import Entry
from wellread.retrieval.indexes.vectors import Extent, VectorFiles

Search = Callable[[np.ndarray, list[int] | None], list[int]]
PER_DOCUMENT, LIMIT, QUERIES = 10, 100, 60


def built_in(every: np.ndarray, folder: Path) -> Search:
    groups: dict[int, list[Entry]] = {}
    for id_, vector in enumerate(every):
        groups.setdefault(id_ // PER_DOCUMENT, []).append(Entry(id_, [], vector))
    files = VectorFiles(folder, VectorFiles(folder, Extent()).replaced(groups))
    return lambda query, within: list(files.nearest(query, LIMIT, within))


def with_usearch(every: np.ndarray, folder: Path) -> Search:
    """Its Python package has no filter, so it is asked for more, and those are filtered."""
    graph = Index(ndim=every.shape[1], metric="cos", dtype="i8")
    graph.add(np.arange(len(every)), every)
    graph.save(folder / "graph")
    mapped = Index.restore(folder / "graph", view=True)

    def search(query: np.ndarray, within: list[int] | None) -> list[int]:
        wanted = LIMIT * len(every) // (PER_DOCUMENT * len(within)) if within else LIMIT
        ids = mapped.search(query, min(wanted, 10_000)).keys.astype(int)
        return (ids[np.isin(ids // PER_DOCUMENT, within)] if within else ids)[:LIMIT].tolist()

    return search


def with_lancedb(every: np.ndarray, folder: Path) -> Search:
    ids, vectors = np.arange(len(every)), pa.FixedSizeListArray.from_arrays(every.ravel(), every.shape[1])
    table = lancedb.connect(folder).create_table(
        "t", pa.table({"id": ids, "doc": ids // PER_DOCUMENT, "vector": vectors})
    )
    table.create_index(metric="cosine")
    table.create_scalar_index("doc")

    def search(query: np.ndarray, within: list[int] | None) -> list[int]:
        asked = table.search(query).distance_type("cosine").refine_factor(3).select(["id", "_distance"]).limit(LIMIT)
        asked = asked.where(f"doc IN ({', '.join(map(str, within))})", prefilter=True) if within else asked
        return asked.to_arrow()["id"].to_pylist()

    return search


def main(file: str) -> None:
    saved, chance = np.load(file), np.random.default_rng(0)
    every, queries = saved["passages"], chance.permutation(saved["queries"])[:QUERIES]
    count, cosines = len(every) // PER_DOCUMENT, queries @ every.T
    filters = {"none": None} | {f"1/{n}": chance.choice(count, count // n, replace=False).tolist() for n in (10, 1000)}
    for build in (built_in, with_usearch, with_lancedb):
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            search = build(every, Path(folder))
            row = {"index": build.__name__, "vectors": len(every), "build_cpu_s": round(time.process_time() - started)}
            for name, within in filters.items():
                allowed = np.isin(np.arange(len(every)) // PER_DOCUMENT, range(count) if within is None else within)
                found, times = 0, []
                for query, exact in zip(queries, np.where(allowed, cosines, -1), strict=True):
                    started = time.process_time()
                    ids = search(query, within)
                    times.append(1000 * (time.process_time() - started))
                    found += len(set(ids).intersection(np.argpartition(-exact, 10)[:10].tolist()))
                row[f"filter {name}"] = {"cpu_ms": round(median(times), 1), "found": round(found / 10 / QUERIES, 3)}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
