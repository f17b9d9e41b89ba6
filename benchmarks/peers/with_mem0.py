"""mem0 with no extraction, behind the commands that the scorer calls. It has its keyword search, and may rerank."""

import argparse
import json
import os
import sys
from pathlib import Path

HOME = Path(os.environ["WELLREAD_HOME"])
os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(HOME)}  # read at import

from fastembed import SparseTextEmbedding  # noqa: E402
from mem0 import Memory  # noqa: E402
from mem0.utils.spacy_models import get_nlp_lemma  # noqa: E402

EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
RERANKED = 20  # as many as Wellread reads at most


def opened(*, reranks: bool) -> Memory:
    store = {"path": str(HOME / "qdrant"), "on_disk": True, "embedding_model_dims": 384}
    settings = {
        "embedder": {"provider": "huggingface", "config": {"model": EMBEDDER}},
        "vector_store": {"provider": "qdrant", "config": store},
        "llm": {"provider": "openai", "config": {"api_key": "never used"}},
        "history_db_path": str(HOME / "history.db"),
    }
    settings |= {"reranker": {"provider": "sentence_transformer", "config": {"model": RERANKER}}} if reranks else {}
    memory = Memory.from_config(settings)
    if not (language := get_nlp_lemma()):
        sys.exit("mem0 would run without its lemmas. Install spaCy's en_core_web_sm in .venv-peers.")
    # Its own would download a list of stop words, and without one mem0 drops its keyword search with only a warning.
    words = language.Defaults.stop_words
    memory.vector_store._bm25_encoder = SparseTextEmbedding(
        "Qdrant/bm25", specific_model_path=str(HOME), stopwords=words
    )
    return memory


def take_in(file: Path, user: str) -> None:
    memory, messages = opened(reranks=False), [json.loads(line) for line in file.read_bytes().splitlines()]
    for each in messages:
        said = {
            "role": each["role"],
            "content": f"{each['name']}: {each['content']}" if "name" in each else each["content"],
        }
        memory.add([said], user_id=user, metadata={"source": each["id"]}, infer=False)
    print(json.dumps({"imported": len(messages)}))


def search(user: str, k: int, *, reranks: bool) -> None:
    memory, depth = opened(reranks=reranks), max(k, RERANKED) if reranks else k
    for query in map(str.strip, sys.stdin):
        found = memory.search(query, top_k=depth, filters={"user_id": user}, rerank=reranks)["results"][:k]
        print(
            json.dumps({"query": query, "hits": [{"sources": [each["metadata"]["source"]]} for each in found]}),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rerank", action="store_true")
    parser.add_argument("group", choices=["memory"])
    parser.add_argument("command", choices=["import", "search"])
    parser.add_argument("file", type=Path, help="or - for a search, whose queries come from standard input")
    parser.add_argument("-k", type=int, default=10)
    parser.add_argument("--user", required=True)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.command == "import":
        take_in(options.file, options.user)
    else:
        search(options.user, options.k, reranks=options.rerank)


if __name__ == "__main__":
    main()
