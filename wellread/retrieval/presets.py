"""Presets: models, and the weights that suit them. docs/benchmarks.md says how these were chosen."""

import os
from dataclasses import dataclass, replace
from typing import Any

from wellread.retrieval.encoders.names import EmbedderName
from wellread.retrieval.ranking import Weights
from wellread.settings import Settings
from wellread.store.collections import Collection, Models
from wellread.store.spaces import Space


@dataclass(frozen=True)
class Preset:
    embedder: str
    reranker: str
    weights: Weights
    answer_threshold: float  # the reranker's logit below which `ask` declines
    cosine_weight: float  # logits for each unit of cosine: a second opinion on whether to decline
    entailer: str | None = None  # a second opinion for the sentence checker


PRESETS = {
    "english": Preset(
        embedder="sentence-transformers/all-MiniLM-L6-v2",
        reranker="cross-encoder/ms-marco-MiniLM-L6-v2",
        weights=Weights(dense_share=0.5, rerank_weight=0.05),
        answer_threshold=-3.5,
        cosine_weight=5,
        entailer="cross-encoder/nli-deberta-v3-xsmall",
    ),
    "multilingual": Preset(
        embedder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        reranker="cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
        weights=Weights(dense_share=0.4, rerank_weight=0.15),
        answer_threshold=-1.5,
        cosine_weight=10,
    ),
}


def chosen_models(settings: Settings, existing: Collection | Space | None = None) -> Models:
    """The models that the settings ask for. What they leave open follows the collection."""
    name = settings.preset or (existing.preset if existing else "english")
    base = existing if existing and existing.preset == name else PRESETS[name]
    embedder = EmbedderName.parse(base.embedder)
    if settings.embedder and settings.embedder not in (embedder.model, base.embedder):
        embedder = (
            EmbedderName.usual(settings.embedder)
            if "?" not in settings.embedder
            else EmbedderName.parse(settings.embedder)
        )
    window = settings.embedder_window if embedder.is_served else None
    options: dict[str, Any] = {
        "query_prefix": settings.query_prefix,
        "passage_prefix": settings.passage_prefix,
        "window": window,
    }
    embedder = replace(embedder, **{option: value for option, value in options.items() if value is not None})
    return Models(name, str(embedder), settings.reranker or base.reranker)


def on_this_machine(models: Models) -> Models:
    """Memory and the check of answers embed many short texts, some of them local-only, and so use no server."""
    is_served = EmbedderName.parse(models.embedder).is_served
    return replace(models, embedder=PRESETS[models.preset].embedder) if is_served else models


def preset_of(collection: Collection) -> Preset:
    """With its tuned weights. Another embedder's cosines have another scale, and so no say in declining."""
    preset = PRESETS[collection.preset]
    cosine_weight = preset.cosine_weight if _last_name(collection.embedder) == _last_name(preset.embedder) else 0
    return replace(preset, weights=replace(preset.weights, **collection.weights or {}), cosine_weight=cosine_weight)


def _last_name(model: str) -> str:
    return os.path.basename(model).lower()


def embedder_conflict(settings: Settings, collection: Collection) -> str | None:
    wanted = chosen_models(settings, collection)
    if wanted.embedder == collection.embedder:
        return None
    return (
        f"Collection {collection.name} was built with {collection.embedder} (preset {collection.preset}), "
        f"but the settings ask for {wanted.embedder}. To switch, run "
        f"`wellread reindex --collection {collection.name} --preset {wanted.preset}`; to stay, drop that setting."
    )
