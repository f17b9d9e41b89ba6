"""Settings come from arguments, then WELLREAD_* variables, then wellread.toml in the home folder.

Importing pydantic takes a tenth of a second, so it waits until there is a value to check. The classes here are plain
dataclasses for that reason, and their fields' types are in `setting_types`.
"""

from __future__ import annotations

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import platformdirs

from wellread.decoding import decode
from wellread.errors import UnreadableError, UsageError, warn_once
from wellread.paths import PathLike

if TYPE_CHECKING:
    from wellread.setting_types import (
        Count,
        DeviceName,
        Dollars,
        EffortName,
        Emails,
        EmailsOrDomains,
        EmbedderSetting,
        HostAndPort,
        LogFormat,
        Names,
        Positive,
        Prefix,
        PresetName,
        Price,
        Quantization,
        ReadableFile,
        RerankerName,
        Seconds,
        Switch,
        Temperature,
        Text,
        ToolMode,
        Url,
    )

T = TypeVar("T")
TIMEOUT = 300.0  # a small model on a processor can take minutes to read a full window
RETRIES = 3
ASSISTANT_NAME = "wellread"
# These belong to the model that is set beside them, so that one provider's key never goes to another.
OF_A_PROVIDER = ("base_url", "base_url_is_local", "api_key", "window", "max_tokens", "price", "tool_mode")
EMBEDDING_PROVIDERS = ("openai:", "ollama:")


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _setting(default: T, description: str, *, unset: str = "None", secret: bool = False) -> T:
    """`unset` tells the reference page what holds when the default is empty."""
    return field(default=default, repr=not secret, metadata={"description": description, "unset": unset})


@dataclass(frozen=True, kw_only=True)
class RetrievalSettings:
    """Documents and search."""

    collection: str = _setting("default", "The set of documents that commands work on.")
    preset: PresetName | None = _setting(
        None, "The models for search: `english` or `multilingual`.", unset="By the language of the text"
    )
    embedder: EmbedderSetting | None = _setting(
        None,
        "A model on huggingface.co, a folder, or a server's as `openai:MODEL` or `ollama:MODEL`.",
        unset="The preset's",
    )
    reranker: RerankerName | None = _setting(None, "A model on huggingface.co, or a folder.", unset="The preset's")
    query_prefix: Prefix | None = _setting(
        None, "Text that the embedder gets before each query, spaces included.", unset="The model's"
    )
    passage_prefix: Prefix | None = _setting(
        None, "Text that the embedder gets before each passage, spaces included.", unset="The model's"
    )
    embedder_url: Text | None = _setting(
        None, "The address of the embeddings server.", unset="The provider's", secret=True
    )
    embedder_api_key: Text | None = _setting(
        None, "The key for the embeddings server.", unset="The provider's usual variable", secret=True
    )
    embedder_is_local: Switch | None = _setting(
        None, "Whether the embeddings server may get local-only text.", unset="True at a loopback address"
    )
    embedder_window: Positive | None = _setting(
        None, "The most tokens in a chunk for an embeddings server.", unset="320"
    )
    device: DeviceName = _setting("auto", "Where the models for search run: `auto`, `cpu`, `cuda` or `mps`.")
    jobs: Positive = field(
        default_factory=usable_cores,
        metadata={"description": "How many threads read and encode.", "unset": "All cores"},
    )


@dataclass(frozen=True, kw_only=True)
class ReaderSettings:
    """Reading files.

    Each limit is for one file, with all the files inside it.
    """

    max_file_mb: Positive = _setting(500, "The largest file that is read, in megabytes.")
    max_pages: Positive = _setting(20_000, "The most pages or slides.")
    max_rows: Positive = _setting(2_000_000, "The most rows, records, messages or members of an archive.")
    max_nesting: Positive = _setting(8, "How deep files may lie inside other files.")
    max_unpacked_mb: Positive = _setting(2_000, "The largest size after unpacking, in megabytes.")
    max_read_seconds: Seconds = _setting(180, "The longest time for reading one page or part.")
    max_read_mb: Positive = _setting(3_000, "The most memory for the parser and Tesseract, in megabytes.")
    ocr: Switch = _setting(True, "Whether scans and pictures are read with Tesseract, if it is installed.")
    ocr_languages: Names = _setting((), "Tesseract's languages, such as `eng,deu`.", unset="Those that are installed")


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The language model."""

    model: Text | None = _setting(
        None, "The model that writes answers, as `provider:model`. With none, answers are quotations."
    )
    base_url: Text | None = _setting(
        None,
        "The address of the model's server. For `openai:` it usually ends in `/v1`.",
        unset="The provider's",
        secret=True,
    )
    base_url_is_local: Switch | None = _setting(
        None, "Whether the model's server may get local-only text.", unset="True at a loopback address"
    )
    api_key: Text | None = _setting(
        None, "The key for the model's server.", unset="The provider's usual variable", secret=True
    )
    window: Positive | None = _setting(
        None, "How many tokens the model takes, prompt and reply together.", unset="The model's, if it is known"
    )
    max_tokens: Positive | None = _setting(
        None, "The most tokens in a reply, thought included.", unset="Half the window, up to 16,384; more if it thinks"
    )
    price: Price | None = _setting(
        None,
        "US dollars for a million tokens of input, output and cached input, as `0.15,0.60`.",
        unset="The listed price; 0 if local",
    )
    tool_mode: ToolMode = _setting(
        "auto", "How tools are offered: `auto`, `native`, or `schema` for a model without tool support."
    )
    fallback_models: Names = _setting((), "The models to try, in order, when the first cannot be reached.")
    timeout: Seconds = _setting(TIMEOUT, "The seconds for which a model's server may be silent.")
    retries: Count = _setting(RETRIES, "How often a failed request is sent again, for each model.")
    requests_per_minute: Positive | None = _setting(
        None, "The most requests to each model, retries included.", unset="No limit"
    )
    effort: EffortName | None = _setting(
        None, "How much the model reasons: `none`, `low`, `medium` or `high`.", unset="The model's"
    )
    temperature: Temperature | None = _setting(None, "How much replies vary, from 0 to 2.", unset="The model's")
    reply_cache: Switch = _setting(False, "Whether an identical request is answered from a cache.")


@dataclass(frozen=True, kw_only=True)
class BudgetSettings:
    """Budgets.

    Each is for a calendar month in UTC.
    """

    monthly_budget: Dollars | None = _setting(
        None, "The US dollars that all users together may spend on models.", unset="No limit"
    )
    monthly_tokens: Positive | None = _setting(None, "The tokens that all users together may use.", unset="No limit")
    user_monthly_budget: Dollars | None = _setting(
        None, "The US dollars that each user may spend on models.", unset="No limit"
    )
    user_monthly_tokens: Positive | None = _setting(None, "The tokens that each user may use.", unset="No limit")


@dataclass(frozen=True, kw_only=True)
class MemorySettings:
    """Memory."""

    memory: Switch = _setting(True, "Whether the assistant has memory and follows approved rules.")
    memory_tokens: Positive = _setting(800, "The most tokens of recalled memories in a prompt.")
    extraction_wait: Seconds = _setting(8, "The seconds that a program waits at its end for facts to be extracted.")


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    """The server."""

    public_url: Url | None = _setting(None, "The address at which users reach the server. Links to citations use it.")
    allowed_hosts: Names = _setting((), "Further host names that the server answers to.")
    webhook_url: Url | None = _setting(None, "An address that gets a POST for each new proposal.", secret=True)
    link_hours: Positive | None = _setting(
        None, "How long the link to a citation works.", unset="168, or 24 for a front end's user"
    )
    max_body_mb: Positive = _setting(2, "The largest request, in megabytes.")
    max_upload_mb: Positive = _setting(50, "The largest upload, in megabytes.")
    rate_limit: Positive = _setting(600, "The most requests a minute for each user, or each address without a key.")
    log_format: LogFormat = _setting("text", "How `serve` and `worker` write their logs: `text` or `json`.")


@dataclass(frozen=True, kw_only=True)
class SignInSettings:
    """Signing in through OpenID Connect."""

    oidc_issuer: Url | None = _setting(None, "The provider's issuer, such as `https://accounts.google.com`.")
    oidc_client_id: Text | None = _setting(None, "The client id that the provider gave this server.")
    oidc_client_secret: Text | None = _setting(None, "The client's secret, unless it is a public client.", secret=True)
    oidc_admins: Emails = _setting((), "Email addresses that may sign in, and that start as admins.")
    oidc_allowed: EmailsOrDomains = _setting(
        (), "Email addresses and domains that may sign in, and that start as users.", unset="Only those invited"
    )
    oidc_collections: Names = _setting((), "The collections that such a user starts with.", unset="All")


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    """PostgreSQL, Qdrant and Temporal."""

    database_url: Text | None = _setting(
        None, "The PostgreSQL database that keeps the record.", unset="SQLite in the home", secret=True
    )
    qdrant_url: Text | None = _setting(None, "The Qdrant server that keeps the indexes.", unset="Indexes in the home")
    qdrant_api_key: Text | None = _setting(None, "The key for Qdrant.", secret=True)
    qdrant_ca_file: ReadableFile | None = _setting(
        None, "The certificate of a private authority for Qdrant.", unset="The system's"
    )
    qdrant_shards: Positive | None = _setting(
        None, "How many shards a Qdrant collection has.", unset="One for each node"
    )
    qdrant_replicas: Positive = _setting(1, "How many copies Qdrant keeps of each shard.")
    qdrant_quantization: Quantization = _setting(
        "none", "`scalar` keeps one byte for each dimension in memory, and rescores from the disk."
    )
    temporal_address: HostAndPort | None = _setting(
        None, "The Temporal server, as `host:port`, that hands runs and large ingests to workers."
    )
    temporal_namespace: Text = _setting("default", "The namespace on Temporal.")
    temporal_api_key: Text | None = _setting(None, "The key for Temporal.", secret=True)
    temporal_tls: Switch | None = _setting(
        None, "Whether the connection to Temporal uses TLS.", unset="True with a key or a certificate"
    )
    temporal_ca_file: ReadableFile | None = _setting(
        None, "The certificate of a private authority for Temporal.", unset="The system's"
    )
    temporal_cert_file: ReadableFile | None = _setting(
        None, "A file with the client's certificate and its key, for Temporal."
    )


@dataclass(frozen=True)
class Settings(
    RetrievalSettings,
    ReaderSettings,
    ModelSettings,
    BudgetSettings,
    MemorySettings,
    ServerSettings,
    SignInSettings,
    ClusterSettings,
):
    home: Path
    has_own_model: bool = False  # one named by a flag or an argument, which workers know nothing of

    def alone_in(self, home: Path) -> Settings:
        """For a scratch home, which uses none of the servers."""
        return replace(self, home=home, database_url=None, qdrant_url=None, temporal_address=None)


# Each setting's name, and its environment variable.
VARIABLES = {each.name: f"WELLREAD_{each.name.upper()}" for each in fields(Settings) if each.metadata}


def load_settings(home: PathLike | None = None, **arguments: object) -> Settings:
    named = home if home is not None else os.environ.get("WELLREAD_HOME") or None
    if named == "":
        raise UsageError("The home folder's name is empty. Name a folder, or leave it out to use the default.")
    folder = Path(named or platformdirs.user_data_dir("wellread", appauthor=False)).expanduser().resolve()
    file = folder / "wellread.toml"
    sources = [
        _Source(arguments, lambda name: name),
        _Source(_read_variables(), lambda name: VARIABLES[name]),
        _Source(_read_file(file), lambda name: f"{name} in {file}"),
    ]
    values: dict[str, Any] = {}
    for rank, source in enumerate(sources):
        # A key or an address is for the model that is set in the same source, or else in the next one that has any.
        is_for_this_provider = _provider_in(sources[rank:]) in (None, _provider_in(sources))
        for name, value in source.values.items():
            if name in values or name not in VARIABLES or value is None:
                continue
            if is_for_this_provider or name not in OF_A_PROVIDER:
                values[name] = checked(name, value, source.label(name))
    return Settings(folder, has_own_model=arguments.get("model") is not None, **values)


def checked(name: str, value: object, source: str | None = None) -> Any:
    """A value in the type of the setting `name`. An error says that it came from `source`."""
    if value is None or value is getattr(Settings, name, None):  # a default needs no check
        return value
    if name == "collection":  # most commands name one, and need not import pydantic for it
        return collection_name(source or name, value)
    from wellread.setting_types import validate

    return validate(Settings, name, value, source or name)


def provider_of(model: str) -> str:
    return model.partition(":")[0].strip().lower()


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


class _Source(NamedTuple):
    values: Mapping[str, object]
    label: Callable[[str], str]  # how an error names a setting that came from here


def _provider_in(sources: Sequence[_Source]) -> str | None:
    models = (source.values.get("model") for source in sources)
    return next((provider_of(str(model)) for model in models if model), None)


def _read_variables() -> dict[str, str]:
    if os.environ.keys().isdisjoint(VARIABLES.values()):
        return {}
    from wellread.setting_types import read_variables

    found = read_variables(VARIABLES.values())
    return {name: found[variable] for name, variable in VARIABLES.items() if variable in found}


def _read_file(file: Path) -> dict[str, object]:
    try:
        text, warnings = decode(file.read_bytes())
        written = tomllib.loads(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, UnreadableError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{file} cannot be read: {error}. Correct it, or delete it to use the defaults.") from error
    for warning in warnings:
        warn_once(str(file), warning)
    for name in sorted(written.keys() - VARIABLES.keys()):
        similar = difflib.get_close_matches(name, VARIABLES, n=1)
        remedy = f"Did you mean {similar[0]}?" if similar else f"The settings are {', '.join(VARIABLES)}."
        raise UsageError(f"{file} sets {name!r}, which is not a setting. {remedy}")
    return written
