"""Presets: models, and the weights that suit them. docs/benchmarks.md says how these were chosen."""

from dataclasses import dataclass

from wellread.settings import Settings
from wellread.store.collections import Collection, Models
from wellread.store.memory.spaces import Space


@dataclass(frozen=True)
class Preset:
    embedder: str
    reranker: str
    dense_share: float  # of the fused score; BM25 has the rest
    rerank_weight: float  # what one logit of the reranker adds to a fused score between 0 and 1
    answer_threshold: float  # the reranker's logit below which `ask` declines
    cosine_weight: float  # logits for each unit of cosine: a second opinion on whether to decline
    entailer: str | None = None  # a second opinion for the sentence checker


PRESETS = {
    "english": Preset(
        embedder="sentence-transformers/all-MiniLM-L6-v2",
        reranker="cross-encoder/ms-marco-MiniLM-L6-v2",
        dense_share=0.5,
        rerank_weight=0.05,
        answer_threshold=-3.5,
        cosine_weight=5,
        entailer="cross-encoder/nli-deberta-v3-xsmall",
    ),
    "multilingual": Preset(
        embedder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        reranker="cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
        dense_share=0.4,
        rerank_weight=0.15,
        answer_threshold=-1.5,
        cosine_weight=10,
    ),
}


def chosen_models(settings: Settings, existing: Collection | Space | None = None) -> Models:
    """The models that the settings ask for. What they leave open follows the collection."""
    name = settings.preset or (existing.preset if existing else "english")
    base = existing if existing and existing.preset == name else PRESETS[name]
    return Models(name, settings.embedder or base.embedder, settings.reranker or base.reranker)


def embedder_conflict(settings: Settings, collection: Collection) -> str | None:
    wanted = chosen_models(settings, collection)
    if wanted.embedder == collection.embedder:
        return None
    return (
        f"Collection {collection.name} was built with {collection.embedder} (preset {collection.preset}), "
        f"but the settings ask for {wanted.embedder}. To switch, run "
        f"`wellread reindex --collection {collection.name} --preset {wanted.preset}`; to stay, drop that setting."
    )
