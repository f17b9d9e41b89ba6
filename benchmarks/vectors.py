"""How much of the exact top 10 the built-in index finds among real vectors. Prints JSON lines.

The passages are runs of sentences from the English ranking sets, and the queries are those sets' own. Embedding a
million takes about five minutes on a GPU, and most of a day on two cores.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from wellread.retrieval.indexes import Entry, vectors
from wellread.retrieval.indexes.vectors import Extent, VectorFiles

SETS = ("scifact", "nfcorpus", "cranfield")
CHARACTERS, PER_COMMIT = 800, 10_000


def texts(kit: Path, name: str, file: str) -> list[str]:
    return [json.loads(line)["text"] for line in (kit / "data" / name / file).read_bytes().splitlines()]


def passages(kit: Path) -> Iterator[str]:
    sentences = [each for name in SETS for text in texts(kit, name, "corpus.jsonl") for each in text.split(". ")]
    chance = random.Random(0)
    while True:
        at, text = chance.randrange(len(sentences)), ""
        while len(text) < CHARACTERS:
            text, at = f"{text}{sentences[at]}. ", (at + chance.randint(1, 3)) % len(sentences)
        yield text


def found_of_exact(every: np.ndarray, queries: np.ndarray, shortlists: list[int]) -> Iterator[dict[str, float]]:
    """As a search does, it takes 100 from the index and orders those by the record's float16 vectors."""
    exact = [set(np.argpartition(-(every @ query), 10)[:10].tolist()) for query in queries]
    with tempfile.TemporaryDirectory() as folder:
        files = VectorFiles(Path(folder), Extent())
        for first in range(0, len(every), PER_COMMIT):
            entries = [Entry(id_, [], each) for id_, each in enumerate(every[first : first + PER_COMMIT], first)]
            files = VectorFiles(Path(folder), files.replaced({first: entries}))
        for vectors.SHORTLIST in shortlists:
            found = 0
            for query, best in zip(queries, exact, strict=True):
                ids = np.array(list(files.nearest(query, 100, None)))
                found += len(best.intersection(ids[np.argsort(-every[ids].astype(np.float16) @ query)[:10]].tolist()))
            share = round(found / (10 * len(queries)), 4)
            yield {"vectors": len(every), "queries": len(queries), "shortlist": vectors.SHORTLIST, "found": share}


def main() -> None:
    from sentence_transformers import SentenceTransformer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kit", metavar="KIT", type=Path, help="as for run.py")
    parser.add_argument("--chunks", type=int, default=1_000_000)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--shortlists", type=int, nargs="+", default=[vectors.SHORTLIST])
    parser.add_argument("--save", type=Path, help="a .npz file for the vectors, which peers/vector_indexes.py takes")
    options = parser.parse_args()
    model = SentenceTransformer(options.model)
    asked = [each for name in SETS for each in texts(options.kit, name, "queries.jsonl")]
    every, queries = (
        model.encode(each, batch_size=512, normalize_embeddings=True).astype(np.float32)
        for each in (list(islice(passages(options.kit), options.chunks)), asked)
    )
    if options.save:
        np.savez(options.save, passages=every, queries=queries)
    for row in found_of_exact(every, queries, options.shortlists):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
