"""Settings come from arguments, then WELLREAD_* variables, then wellread.toml in the home folder."""

import difflib
import math
import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import platformdirs

from wellread.decoding import decode
from wellread.errors import UnreadableError, UsageError, warn_once
from wellread.paths import PathLike

TIMEOUT = 300.0  # a small model on a processor can take minutes to read a full window
RETRIES = 3
# These belong to the model that is set beside them, so that one provider's key never goes to another.
OF_A_PROVIDER = ("base_url", "base_url_is_local", "api_key", "window", "max_tokens", "price", "tool_mode")
EMBEDDING_PROVIDERS = ("openai:", "ollama:")


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class ReaderSettings:
    """The settings that a reader sees. Each limit is for one file, with all the files inside it."""

    max_file_mb: int = 500
    max_pages: int = 20_000
    max_rows: int = 2_000_000
    max_nesting: int = 8
    max_unpacked_mb: int = 2_000
    max_read_seconds: float = 180  # for a page or a part, so that a long scan is not taken for a hang
    max_read_mb: int = 3_000
    ocr: bool = True
    ocr_languages: tuple[str, ...] = ()  # none means those that are installed


@dataclass(frozen=True)
class Settings(ReaderSettings):
    home: Path
    collection: str = "default"
    preset: str | None = None  # None follows the collection, and makes a new one English
    embedder: str | None = None
    query_prefix: str | None = None
    passage_prefix: str | None = None
    embedder_url: str | None = field(default=None, repr=False)
    embedder_api_key: str | None = field(default=None, repr=False)
    embedder_is_local: bool | None = None
    embedder_window: int | None = None
    reranker: str | None = None
    device: str = "auto"
    jobs: int = field(default_factory=_cores)
    qdrant_url: str | None = None
    qdrant_api_key: str | None = field(default=None, repr=False)
    qdrant_ca_file: str | None = None
    qdrant_shards: int | None = None  # None leaves it to the server, which makes one for each node
    qdrant_replicas: int = 1
    qdrant_quantization: str = "none"
    database_url: str | None = field(default=None, repr=False)
    temporal_address: str | None = None
    temporal_namespace: str = "default"
    temporal_api_key: str | None = field(default=None, repr=False)
    temporal_tls: bool | None = None  # None means only with a key or a certificate
    temporal_ca_file: str | None = None
    temporal_cert_file: str | None = None  # the client's certificate and its key
    log_format: str = "text"
    has_own_model: bool = False  # one named by a flag or an argument, which workers know nothing of
    model: str | None = None
    base_url: str | None = field(default=None, repr=False)
    base_url_is_local: bool | None = None  # None means that only a loopback address is
    api_key: str | None = field(default=None, repr=False)
    fallback_models: tuple[str, ...] = ()
    window: int | None = None
    max_tokens: int | None = None
    price: tuple[float, ...] | None = None
    timeout: float = TIMEOUT
    retries: int = RETRIES
    requests_per_minute: int | None = None
    tool_mode: str = "auto"
    effort: str | None = None
    temperature: float | None = None
    reply_cache: bool = False
    memory: bool = True
    memory_tokens: int = 800
    extraction_wait: float = 8
    monthly_budget: float | None = None
    monthly_tokens: int | None = None
    user_monthly_budget: float | None = None
    user_monthly_tokens: int | None = None
    public_url: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    webhook_url: str | None = field(default=None, repr=False)
    link_hours: int | None = None
    max_body_mb: int = 2
    max_upload_mb: int = 50
    rate_limit: int = 600

    def alone_in(self, home: Path) -> "Settings":
        """For a scratch home, which uses none of the servers."""
        return replace(self, home=home, database_url=None, qdrant_url=None, temporal_address=None)


def load_settings(home: PathLike | None = None, **arguments: object) -> Settings:
    named = home if home is not None else os.environ.get("WELLREAD_HOME") or None
    if named == "":
        raise UsageError("The home folder's name is empty. Name a folder, or leave it out to use the default.")
    folder = Path(named or platformdirs.user_data_dir("wellread", appauthor=False)).expanduser().resolve()
    file = folder / "wellread.toml"
    written = _read_file(file)

    def sources(name: str) -> dict[str, object]:
        variable = f"WELLREAD_{name.upper()}"
        return {
            name: arguments.get(name),
            variable: os.environ.get(variable) or None,
            f"{name} in {file}": written.get(name),
        }

    models = list(sources("model").values())
    providers = [next((provider_of(str(model)) for model in models[rank:] if model), None) for rank in range(3)]
    values: dict[str, Any] = {}
    for name, check in _CHECKS.items():
        for (source, value), provider in zip(sources(name).items(), providers, strict=True):
            if value is not None and (name not in OF_A_PROVIDER or provider in (None, providers[0])):
                values[name] = check(source, value)
                break
    return Settings(folder, has_own_model=arguments.get("model") is not None, **values)


def provider_of(model: str) -> str:
    return model.partition(":")[0].strip().lower()


def _read_file(file: Path) -> dict[str, object]:
    try:
        text, doubts = decode(file.read_bytes())
        written = tomllib.loads(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, UnreadableError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{file} cannot be read: {error}. Correct it, or delete it to use the defaults.") from error
    for doubt in doubts:
        warn_once(str(file), doubt)
    for name in sorted(written.keys() - _CHECKS.keys()):
        similar = difflib.get_close_matches(name, _CHECKS, n=1)
        remedy = f"Did you mean {similar[0]}?" if similar else f"The settings are {', '.join(_CHECKS)}."
        raise UsageError(f"{file} sets {name!r}, which is not a setting. {remedy}")
    return written


def collection_name(source: str, value: object) -> str:
    if isinstance(value, str) and re.fullmatch(r"\w[\w.-]{0,63}", value):
        return value
    raise UsageError(f"{source} is {value!r}. Use up to 64 letters, digits, dots, dashes and underscores.")


def positive_number(source: str, value: object) -> int:
    if re.fullmatch(r"[0-9]{1,9}", str(value).strip()) and int(str(value)) > 0:
        return int(str(value))
    raise UsageError(f"{source} is {value!r}. Use a whole number from 1 to 999999999.")


def one_of(*choices: str) -> Callable[[str, object], str]:
    def check(source: str, value: object) -> str:
        if (word := str(value).strip().lower()) in choices:
            return word
        raise UsageError(f"{source} is {value!r}. Use one of: {', '.join(choices)}.")

    return check


def checked(name: str, value: object, source: str | None = None) -> Any:
    """A setting's value in its proper type, for one that arrives by another way than `load_settings`."""
    return None if value is None else _CHECKS[name](source or name, value)


def _count(source: str, value: object) -> int:
    if re.fullmatch(r"[0-9]{1,2}", str(value).strip()):
        return int(str(value))
    raise UsageError(f"{source} is {value!r}. Use a whole number from 0 to 99.")


def _number(value: object) -> float:
    """NaN for what is no number, so that it fails every comparison."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def _seconds(source: str, value: object) -> float:
    if 0 < _number(value) <= 86_400:
        return _number(value)
    raise UsageError(f"{source} is {value!r}. Use a number of seconds above 0, up to 86400.")


def _temperature(source: str, value: object) -> float:
    if 0 <= _number(value) <= 2:
        return _number(value)
    raise UsageError(f"{source} is {value!r}. Use a number from 0 to 2.")


def _dollars(source: str, value: object) -> float:
    if 0 <= _number(value) < math.inf:
        return _number(value)
    raise UsageError(f"{source} is {value!r}. Use a number of US dollars, from 0 up.")


def _url(source: str, value: object) -> str:
    if re.fullmatch(r"https?://(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d{1,5})?(?:[/?]\S*)?", url := _text(source, value)):
        return url
    raise UsageError(f"{source} is not an address. Write it as https://wellread.example.org.")


def _host_and_port(source: str, value: object) -> str:
    if re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address := _text(source, value)):
        return address
    raise UsageError(f"{source} is not a host and a port. Write it as temporal.example.org:7233.")


def _file(source: str, value: object) -> str:
    if os.path.isfile(name := os.path.expanduser(_text(source, value))) and os.access(name, os.R_OK):
        return name
    raise UsageError(f"{source} is {value!r}, which is no file that can be read. Check the path.")


def _switch(source: str, value: object) -> bool:
    word = str(value).strip().lower()
    if word in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        return word in ("true", "yes", "on", "1")
    raise UsageError(f"{source} is {value!r}. Use true or false.")


def _items(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [*filter(str.strip, str(value).split(","))]


def _names(source: str, value: object) -> tuple[str, ...]:
    return tuple(_text(source, name) for name in _items(value))


def _price(source: str, value: object) -> tuple[float, ...]:
    dollars = tuple(map(_number, _items(value)))
    if len(dollars) in (2, 3) and all(0 <= each < math.inf for each in dollars):
        return dollars
    raise UsageError(
        f"{source} is {value!r}. Give the US dollars for a million tokens of input, of output and, "
        "if it differs, of cached input, as in 0.15,0.60."
    )


def _text(source: str, value: object) -> str:
    if isinstance(value, str | os.PathLike) and (text := str(os.fspath(value)).strip()):
        return text
    raise UsageError(f"{source} must be text, and not empty. In wellread.toml, put it in quotes.")


def _model(source: str, value: object) -> str:
    name = os.path.expanduser(_text(source, value))
    if os.path.isdir(name):
        return os.path.realpath(name)
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise UsageError(f"{source} is {value!r}. Name a model on huggingface.co, or a folder that exists.")
    return name


def _embedder(source: str, value: object) -> str:
    provider, _, model = _text(source, value).partition(":")
    if f"{provider.lower()}:" in EMBEDDING_PROVIDERS and model.strip():
        return f"{provider.lower()}:{model.strip()}"
    try:
        return _model(source, value)
    except UsageError as error:
        raise UsageError(f"{error} For a server, write openai:MODEL or ollama:MODEL.") from None


def _prefix(source: str, value: object) -> str:
    """Its spaces count, and an empty one overrules the model's own."""
    if isinstance(value, str):
        return value
    raise UsageError(f'{source} must be text. In wellread.toml, put it in quotes, as in "query: ".')


_CHECKS: dict[str, Callable[[str, object], object]] = {
    "collection": collection_name,
    "preset": one_of("english", "multilingual"),
    "embedder": _embedder,
    **dict.fromkeys(("query_prefix", "passage_prefix"), _prefix),
    **dict.fromkeys(("embedder_url", "embedder_api_key"), _text),
    "embedder_is_local": _switch,
    "embedder_window": positive_number,
    "reranker": _model,
    "device": one_of("auto", "cpu", "cuda", "mps"),
    "jobs": positive_number,
    **dict.fromkeys(("max_file_mb", "max_pages", "max_rows", "max_nesting"), positive_number),
    **dict.fromkeys(("max_unpacked_mb", "max_read_mb"), positive_number),
    "max_read_seconds": _seconds,
    "ocr": _switch,
    "ocr_languages": _names,
    "qdrant_url": _text,
    "qdrant_api_key": _text,
    **dict.fromkeys(("qdrant_shards", "qdrant_replicas"), positive_number),
    "qdrant_quantization": one_of("none", "scalar"),
    **dict.fromkeys(("qdrant_ca_file", "temporal_ca_file", "temporal_cert_file"), _file),
    "database_url": _text,
    "temporal_address": _host_and_port,
    **dict.fromkeys(("temporal_namespace", "temporal_api_key"), _text),
    "temporal_tls": _switch,
    "log_format": one_of("text", "json"),
    "model": _text,
    "base_url": _text,
    "base_url_is_local": _switch,
    "api_key": _text,
    "fallback_models": _names,
    "window": positive_number,
    "max_tokens": positive_number,
    "price": _price,
    "timeout": _seconds,
    "retries": _count,
    "requests_per_minute": positive_number,
    "tool_mode": one_of("auto", "native", "schema"),
    "effort": one_of("none", "low", "medium", "high"),
    "temperature": _temperature,
    "reply_cache": _switch,
    "memory": _switch,
    **dict.fromkeys(("monthly_budget", "user_monthly_budget"), _dollars),
    **dict.fromkeys(("monthly_tokens", "user_monthly_tokens"), positive_number),
    **dict.fromkeys(("link_hours", "max_body_mb", "max_upload_mb", "rate_limit"), positive_number),
    **dict.fromkeys(("public_url", "webhook_url"), _url),
    "allowed_hosts": _names,
    "extraction_wait": _seconds,
    "memory_tokens": positive_number,
}
