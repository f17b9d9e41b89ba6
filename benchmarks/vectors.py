"""How much of the exact top 10 the built-in index finds among real vectors. Prints JSON lines.

First among the sentences of the English ranking sets, which take about five minutes to embed. Then among a million
passages, each a run of those sentences, with the mean of their vectors: embedding these would take hours. The queries
are those sets' own.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from wellread.retrieval.encoders import Embedder
from wellread.retrieval.indexes import Entry, vectors
from wellread.retrieval.indexes.vectors import Extent, VectorFiles
from wellread.retrieval.presets import PRESETS
from wellread.store.database import slices

SETS = ("scifact", "nfcorpus", "cranfield")
CHARACTERS, PER_COMMIT = 800, 10_000
QUERIES = 100  # of each set


def texts(kit: Path, name: str, file: str) -> list[str]:
    return [json.loads(line)["text"] for line in (kit / "data" / name / file).read_bytes().splitlines()]


def sentences_of(kit: Path) -> list[str]:
    return [each for name in SETS for text in texts(kit, name, "corpus.jsonl") for each in text.split(". ")]


def runs(sentences: list[str]) -> Iterator[list[int]]:
    chance = random.Random(0)
    while True:
        at, run, length = chance.randrange(len(sentences)), [], 0
        while length < CHARACTERS:
            run.append(at)
            length, at = length + len(sentences[at]) + 2, (at + chance.randint(1, 3)) % len(sentences)
        yield run


def passages(kit: Path) -> Iterator[str]:
    sentences = sentences_of(kit)
    return ("".join(f"{sentences[at]}. " for at in run) for run in runs(sentences))


def found_of_exact(every: np.ndarray, queries: np.ndarray, shortlists: list[int]) -> Iterator[dict[str, float]]:
    """As a search does, it takes 100 from the index and orders those by the record's float16 vectors."""
    tenth = [np.partition(each, -10)[-10] for each in queries @ every.T]  # by score, since some texts occur twice
    with tempfile.TemporaryDirectory() as folder:
        files = VectorFiles(Path(folder), Extent())
        for first in range(0, len(every), PER_COMMIT):
            entries = [Entry(id_, [], each) for id_, each in enumerate(every[first : first + PER_COMMIT], first)]
            files = VectorFiles(Path(folder), files.replaced({first: entries}))
        for vectors.SHORTLIST in shortlists:
            found = 0
            for query, least in zip(queries, tenth, strict=True):
                ids = np.array(list(files.nearest(query, 100, None)))
                best = ids[np.argsort(-every[ids].astype(np.float16) @ query)[:10]]
                found += int((every[best] @ query >= least - 1e-6).sum())
            share = round(found / (10 * len(queries)), 4)
            yield {"vectors": len(every), "queries": len(queries), "shortlist": vectors.SHORTLIST, "found": share}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kit", metavar="KIT", type=Path, help="as for run.py")
    parser.add_argument("file", type=Path, help="a .npz file that keeps the vectors, also for peers/vector_indexes.py")
    parser.add_argument("--chunks", type=int, default=1_000_000)
    parser.add_argument("--shortlists", type=int, nargs="+", default=[vectors.SHORTLIST])
    options = parser.parse_args()
    sentences = sentences_of(options.kit)
    if not options.file.exists():
        embed = Embedder(PRESETS["english"].embedder).embed_passages
        asked = [each for name in SETS for each in texts(options.kit, name, "queries.jsonl")[:QUERIES]]
        np.savez(options.file, passages=np.concatenate([*map(embed, slices(sentences))]), queries=embed(asked))
    saved = dict(np.load(options.file))
    weighted = saved["passages"] * np.array([[len(each)] for each in sentences], np.float32)
    means = np.stack([weighted[run].sum(axis=0) for run in islice(runs(sentences), options.chunks)])
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    for every in (saved["passages"], means):
        for row in found_of_exact(every, saved["queries"], options.shortlists):
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
