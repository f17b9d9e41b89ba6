"""Telling English from other languages, and fetching the models for those."""

import logging
import threading
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

from wellread.errors import ModelError
from wellread.retrieval.analyzer import ENGLISH
from wellread.retrieval.encoders.cache import RETRY_SECONDS, Role, ensure_converted, model_folder
from wellread.retrieval.presets import PRESETS, try_out
from wellread.settings import Settings

log = logging.getLogger(__name__)
FOREIGN_SHARE = 1 / 3  # of a text's prose: more than a quotation, and less than one side of a bilingual contract
MOST_SAMPLES, SAMPLE_CHARACTERS = 40, 400
LEAST_CONFIDENCE = 0.3  # low, since close languages such as Czech and Slovak share it
FEWEST_BYTES = 12  # of words that are no names

_WORD = regex.compile(r"\p{L}+")
_UNCAPITALISED = regex.compile(r"(?<![^\s(„“«'’\p{Lo}，。、])[\p{Ll}\p{Lo}\p{Lm}\p{M}]++(?![^\s\p{P}]|[_/.(-]\w)")
_SIGN_OF_PROSE = regex.compile(r"\p{L}[.?!](\s|$)|(?![a-z])[\p{Ll}\p{Lo}]")
_NO_LANGUAGE = "zxx"
_identifying = threading.Lock()
_failure = (0.0, "")  # until when no fetch is tried, and why the last one failed


def is_foreign(paragraphs: Sequence[str]) -> bool:
    """Whether much of the prose is in another language than English. Names, figures and code have no language."""
    prose = [each for each in paragraphs[:: len(paragraphs) // MOST_SAMPLES + 1] if _prose(each[:SAMPLE_CHARACTERS])]
    doubtful = [each for each in prose if not _is_plainly_english(each[:SAMPLE_CHARACTERS])]
    if not doubtful or sum(map(len, doubtful)) < FOREIGN_SHARE * sum(map(len, prose)):
        return False
    import chardet  # slow to load, and most English does not get this far

    # chardet misjudges one short English text in twenty. py3langid does not, but takes 100 MB, so it comes second.
    samples = [each[:SAMPLE_CHARACTERS] for each in doubtful]
    if chardet.detect((text := "\n".join(samples)).encode(errors="replace"))["language"] == "en":
        return False
    with _identifying:
        language, confidence = _identifier().classify(text)
        without_names, _ = _identifier().classify(" ".join(map(_prose, samples)))
    return confidence > LEAST_CONFIDENCE and not {language, without_names} & {"en", _NO_LANGUAGE}


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def may_be_foreign(text: str) -> bool:
    sample = text[:SAMPLE_CHARACTERS]
    return bool(_prose(sample)) and not _is_plainly_english(sample)


def _prose(text: str) -> str:
    """Its words without the names. Nothing, unless it is running text."""
    words = " ".join(_UNCAPITALISED.findall(text))
    is_running = len(words) >= len(text) / 4 and len(words.encode()) >= FEWEST_BYTES
    return words if is_running and _SIGN_OF_PROSE.search(text) else ""


def _is_plainly_english(text: str) -> bool:
    """Words of one or two letters are words in many languages."""
    words = _WORD.findall(text.lower())
    return sum(len(word) for word in words if len(word) > 2 and word in ENGLISH) >= 0.07 * len(text)


def missing_models() -> dict[str, Role]:
    preset = PRESETS["multilingual"]
    needed: dict[str, Role] = {preset.embedder: "embedder", preset.reranker: "reranker"}
    return {name: role for name, role in needed.items() if not model_folder(name, role).exists()}


def fetch_models(settings: Settings, reason: str) -> None:
    """Make the multilingual models ready, and say why. The error tells that the English ones stay."""
    global _failure
    missing = missing_models()
    if missing and time.monotonic() < _failure[0]:
        raise ModelError(f"{reason}, {_failure[1]}")
    if missing:
        log.info(
            "%s, so Wellread is downloading %s (up to 1 GB, once). `--preset english` keeps the English models.",
            reason,
            " and ".join(missing),
        )
    try:
        for name, role in missing.items():
            ensure_converted(name, role)
        try_out(PRESETS["multilingual"].embedder, settings)
    except ModelError as error:
        outcome = (
            f"but the English models stay for now, so answers are poorer. {str(error).splitlines()[0]} "
            "Run `wellread fetch --preset multilingual` once connected, and the switch follows by itself."
        )
        _failure = time.monotonic() + RETRY_SECONDS, outcome
        raise ModelError(f"{reason}, {outcome}") from error


def language_of(text: str, otherwise: str) -> str:
    if not is_foreign([text]):
        return "en" if len({word for word in text.lower().split() if len(word) > 2} & ENGLISH) > 1 else otherwise
    with _identifying:
        return str(_identifier().classify(text[:2000])[0])
