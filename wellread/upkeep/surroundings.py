"""Checking what Wellread needs beside its home: encoders, readers, Tesseract, Temporal and the language model."""

import io
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from PIL import Image, ImageDraw

from wellread.agent.blocking import blocking
from wellread.dispatch import Dispatcher
from wellread.errors import ModelError, ProviderError
from wellread.ingest.readers import READERS
from wellread.ingest.readers.ocr import languages, obstacle
from wellread.ingest.readers.plugins import registered
from wellread.ingest.readers.source import Source
from wellread.ingest.workers import Workers
from wellread.llm.messages import LanguageModel, Message, Request
from wellread.llm.model import chain_of, from_settings
from wellread.results import Check
from wellread.retrieval.embedding import try_out
from wellread.retrieval.encoders.backends import flaw_of, load_backend
from wellread.retrieval.encoders.cache import Role, model_folder
from wellread.retrieval.encoders.names import EmbedderName
from wellread.retrieval.presets import PRESETS, chosen_models
from wellread.settings import Settings
from wellread.store.collections import Collection, Models
from wellread.store.memory.spaces import Space
from wellread.upkeep.derived import mended

PROVIDER_SECONDS = 60
_GREETING = Request(messages=[Message("user", "Reply with the word OK.")], max_tokens=16)


def models(settings: Settings, parts: Sequence[Collection | Space], repairs: bool) -> Iterator[Check]:
    needed: dict[tuple[str, Role], None] = {}
    used: Sequence[Collection | Space | Models] = parts
    for each in used or [chosen_models(settings)]:
        needed |= {
            (EmbedderName.parse(each.embedder).model, "embedder"): None,
            (settings.reranker or each.reranker, "reranker"): None,
        }
        if settings.model and (entailer := PRESETS[each.preset].entailer):
            needed[entailer, "entailer"] = None
    for name, role in needed:
        try:
            if EmbedderName(name).is_served:
                try_out(name, settings)
                yield Check(role, "ok", f"{name} answers.")
            else:
                yield _model(name, role, settings.device, repairs)
        except ModelError as error:
            yield Check(role, "problem", str(error))


def _model(name: str, role: Role, device: str, repairs: bool) -> Check:
    fault, folder = f"{name} had not been fetched.", model_folder(name, role)
    if folder.exists():
        if not (flaw := flaw_of(folder, device)):
            return Check(role, "ok", f"{name} loads.")
        fault = f"The cached copy of {name} did not load ({flaw})."
    return mended(role, fault, lambda: load_backend(name, role, device), repairs)


def readers(settings: Settings) -> Iterator[Check]:
    plugins, workers = sorted({reader.name for reader in registered().values()}), Workers(settings)
    outcome = workers.read(b"A line.", ".txt", None, threading.Event())
    workers.rest(keep=0)
    if not outcome.document:
        yield Check("readers", "problem", f"A worker could not read one line of text: {outcome.problem}.")
    else:
        others = f", and these plugins: {', '.join(plugins)}" if plugins else ""
        yield Check("readers", "ok", f"A worker starts, with {len(READERS)} readers{others}.")


def ocr(settings: Settings) -> Iterator[Check]:
    if not settings.ocr:
        yield Check("OCR", "ok", "It is switched off.")
    elif cause := obstacle(Source(b"", settings=settings)):
        yield Check("OCR", "warning", f"Scans and pictures are not read: {cause}.")
    elif "doctor" in (text := _read_back("Wellread doctor", settings)).lower() or "eng" not in languages(settings):
        yield Check("OCR", "ok", f"Tesseract runs, with these languages: {', '.join(languages(settings))}.")
    else:
        yield Check("OCR", "problem", f"Tesseract read a test picture as {text!r}. Install it again.")


def _read_back(words: str, settings: Settings) -> str:
    picture, saved = Image.new("L", (900, 200), 255), io.BytesIO()
    ImageDraw.Draw(picture).text((60, 60), words, font_size=64)
    picture.save(saved, "PNG")
    return " ".join(block.text for block in READERS["image"].read(Source(saved.getvalue(), ".png", settings)).blocks)


def provider(settings: Settings, named: str | LanguageModel | None) -> Iterator[Check]:
    """Each model of the chain by itself, so that a fallback hides no failure."""
    impatient = replace(settings, retries=0, timeout=min(settings.timeout, PROVIDER_SECONDS))
    if not (model := from_settings(impatient, named) if named is None or isinstance(named, str) else named):
        yield Check("provider", "ok", "No language model is set, so answers are quotations.")
        return
    for each in chain_of(model):
        started = time.monotonic()
        try:
            blocking(each.reply)(_GREETING)
        except ProviderError as error:
            yield Check("provider", "problem", str(error))
        else:
            yield Check("provider", "ok", f"{each.name} answered in {time.monotonic() - started:.1f} s.")


def temporal(dispatcher: Dispatcher) -> Iterator[Check]:
    if count := blocking(dispatcher.recent_workers)():
        yield Check("Temporal", "ok", f"It answers. Workers that have polled lately: {count}.")
    else:
        yield Check("Temporal", "warning", "It answers, but no worker has polled lately. Start one: wellread worker")
