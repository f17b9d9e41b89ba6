"""Which models a collection uses, the weights that suit them, and opening its embedder."""

import os
from dataclasses import dataclass, replace
from typing import Any

from wellread.errors import LocalOnlyError
from wellread.retrieval.encoders import Embedder, EmbedderName
from wellread.retrieval.ranking import Weights
from wellread.settings import Settings
from wellread.store import chunks, keys
from wellread.store.collections import Collection, Models
from wellread.store.database import Database
from wellread.store.spaces import Space

PROBE = "A first text, to see that the embedder works."
_CHOSEN = "models were chosen for "  # with the key of a collection or a space: a server value


@dataclass(frozen=True)
class Preset:
    embedder: str
    reranker: str
    weights: Weights
    answer_threshold: float  # the reranker's logit below which `ask` declines
    sure_threshold: float  # the logit below which a quotation may be on the subject and lack the answer
    cosine_weight: float  # logits for each unit of cosine: a second opinion on whether to decline
    entailer: str  # tells the verifier whether a sentence follows from its sources
    other_language_margin: float = 0  # logits by which a passage in the question's own language is preferred


# Each weight is from the middle of a range over which all of the preset's benchmark sets did well. The thresholds were
# chosen on xquad-answers, chunking-eval and benchmarks/notes_questions.jsonl together.
PRESETS = {
    "english": Preset(
        embedder="sentence-transformers/all-MiniLM-L6-v2",
        reranker="cross-encoder/ms-marco-MiniLM-L6-v2",
        weights=Weights(dense_share=0.5, rerank_weight=0.05),
        answer_threshold=-3.75,
        sure_threshold=2.5,
        cosine_weight=5,
        entailer="cross-encoder/nli-deberta-v3-xsmall",
    ),
    "multilingual": Preset(
        embedder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        reranker="cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
        weights=Weights(dense_share=0.4, rerank_weight=0.15),
        answer_threshold=-1.5,
        sure_threshold=2.5,
        cosine_weight=10,
        other_language_margin=2.5,
        entailer="MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
    ),
}


def chosen_models(settings: Settings, existing: Collection | Space | None = None) -> Models:
    """The models that the settings ask for. What they leave open follows the collection."""
    name = settings.preset or (existing.preset if existing else "english")
    base = existing if existing and existing.preset == name else PRESETS[name]
    embedder = EmbedderName.parse(base.embedder)
    if settings.embedder and settings.embedder not in (embedder.model, base.embedder):
        has_options = "?" in settings.embedder
        embedder = EmbedderName.parse(settings.embedder) if has_options else EmbedderName.usual(settings.embedder)
    window = settings.embedder_window if embedder.is_served else None
    options: dict[str, Any] = {
        "query_prefix": settings.query_prefix,
        "passage_prefix": settings.passage_prefix,
        "window": window,
    }
    embedder = replace(embedder, **{option: value for option, value in options.items() if value is not None})
    return Models(name, str(embedder), settings.reranker or base.reranker)


def usual_models(name: str) -> Models:
    return Models(name, PRESETS[name].embedder, PRESETS[name].reranker)


def has_english_models(part: Collection | Space) -> bool:
    return Models(part.preset, part.embedder, part.reranker) == usual_models("english")


def follows_language(database: Database, settings: Settings, part: Collection | Space) -> bool:
    """Whether it has the English models only because nobody has chosen any, or tuned its weights for them."""
    if _names_models(settings) or not has_english_models(part) or (isinstance(part, Collection) and part.weights):
        return False
    with database.reading() as connection:
        return keys.value(connection, _CHOSEN + part.key) is None


def keep_choice(database: Database, settings: Settings, part: Collection | Space) -> None:
    """Record that the English models were asked for. Any others show by themselves that they were chosen."""
    if _names_models(settings) and has_english_models(part) and chosen_models(settings, part).preset == part.preset:
        with database.reading() as connection:
            if keys.value(connection, _CHOSEN + part.key):
                return
        with database.writing() as connection:
            keys.set_value(connection, _CHOSEN + part.key, part.preset)


def _names_models(settings: Settings) -> bool:
    return any((settings.preset, settings.embedder, settings.reranker, settings.query_prefix, settings.passage_prefix))


def on_this_machine(models: Models) -> Models:
    """With a local embedder in place of a served one. Memory and answer checks embed local-only text too."""
    is_served = EmbedderName.parse(models.embedder).is_served
    return replace(models, embedder=PRESETS[models.preset].embedder) if is_served else models


def preset_of(collection: Collection) -> Preset:
    """The collection's preset, with its tuned weights. With another embedder, cosines have no say in declining."""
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


def embedder_of(
    collection: Collection, settings: Settings, database: Database, *, local_only: bool = False
) -> Embedder:
    """The collection's embedder. One on a remote server is refused for local-only text."""
    if not EmbedderName.parse(collection.embedder).is_served:
        return Embedder(collection.embedder, settings)
    if local_only or collection.local_only:
        refuse_if_remote(collection.embedder, settings)
    with database.reading() as connection:
        return Embedder(collection.embedder, settings, chunks.vector_width(connection, collection, collection.embedder))


def refuse_if_remote(name: str, settings: Settings) -> None:
    if (named := EmbedderName.parse(name)).is_served:
        from wellread.retrieval.encoders.served import address_of

        if not address_of(named.model, settings).local:
            raise LocalOnlyError(
                f"This text is local-only, and the embedder {named.model} is remote, so nothing was sent. Reindex with "
                "an embedder on this machine, or set WELLREAD_EMBEDDER_IS_LOCAL=true if the server is your own."
            )


def try_out(name: str, settings: Settings) -> None:
    """Raise if the embedder does not work, so that it is not recorded for a collection."""
    Embedder(name, settings).embed_query(PROBE)
