"""Haystack's hybrid pipeline with a reranker, as in its tutorial, behind the commands that the scorer calls.

Pieces have 180 words, so that the embedder reads them whole. Each retriever gives as many as the caller wants.
"""

import argparse
import json
import os
import sys
from pathlib import Path

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"  # read at import

from haystack import Document, Pipeline
from haystack.components.joiners import DocumentJoiner
from haystack.components.preprocessors import DocumentSplitter
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever, InMemoryEmbeddingRetriever
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack_integrations.components.embedders.sentence_transformers import (
    SentenceTransformersDocumentEmbedder,
    SentenceTransformersTextEmbedder,
)
from haystack_integrations.components.rankers.sentence_transformers import SentenceTransformersSimilarityRanker

EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"


def ingest(saved: Path, folder: Path) -> None:
    whole = [Document(content=each.read_text("utf-8"), meta={"path": str(each)}) for each in sorted(folder.iterdir())]
    indexing, store = Pipeline(), InMemoryDocumentStore()
    indexing.add_component("split", DocumentSplitter(split_by="word", split_length=180, split_overlap=20))
    indexing.add_component("embed", SentenceTransformersDocumentEmbedder(model=EMBEDDER, progress_bar=False))
    indexing.connect("split", "embed")
    count = store.write_documents(indexing.run({"split": {"documents": whole}})["embed"]["documents"])
    store.save_to_disk(str(saved))
    print(json.dumps({"chunks": count, "problems": []}))


def search(saved: Path, k: int) -> None:
    store, hybrid = InMemoryDocumentStore.load_from_disk(str(saved)), Pipeline()
    hybrid.add_component("embed", SentenceTransformersTextEmbedder(model=EMBEDDER, progress_bar=False))
    hybrid.add_component("dense", InMemoryEmbeddingRetriever(store, top_k=k))
    hybrid.add_component("words", InMemoryBM25Retriever(store, top_k=k))
    hybrid.add_component("join", DocumentJoiner())
    hybrid.add_component("rank", SentenceTransformersSimilarityRanker(model=RERANKER, top_k=k))
    for first, second in (("embed", "dense"), ("dense", "join"), ("words", "join"), ("join", "rank")):
        hybrid.connect(first, second)
    for query in map(str.strip, sys.stdin):
        ranked = hybrid.run({"embed": {"text": query}, "words": {"query": query}, "rank": {"query": query}})
        hits = [{"path": each.meta["path"], "text": each.content} for each in ranked["rank"]["documents"]]
        print(json.dumps({"query": query, "hits": hits}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["ingest", "search"])
    parser.add_argument("folder", type=Path, help="or - for a search, whose queries come from standard input")
    parser.add_argument("-k", type=int, default=10)
    parser.add_argument("--json", action="store_true")
    options, home = parser.parse_args(), Path(os.environ["WELLREAD_HOME"])
    home.mkdir(exist_ok=True)
    if options.command == "ingest":
        ingest(home / "store.json", options.folder)
    else:
        search(home / "store.json", options.k)


if __name__ == "__main__":
    main()
