"""Asking a server about its models. Only the address that is given is contacted, and no redirect is followed."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import quote

import httpx2

from wellread.errors import OutageError, ProviderError, UsageError
from wellread.llm.address import Address
from wellread.llm.endpoint import find_listing
from wellread.llm.loose_json import as_count, as_object, as_objects, as_text
from wellread.llm.messages import Json
from wellread.llm.transport import failure_from_response, provider_error

_SECONDS = 15
_LOADING_SECONDS = 300  # for which Ollama may be silent while it loads a model or checks a download
# Of vLLM, Groq, Mistral, OpenRouter and Anthropic.
_WINDOW_FIELDS = ("max_model_len", "context_window", "max_context_length", "context_length", "max_input_tokens")


def list_models(address: Address) -> list[str]:
    """The names of the server's models, in its order. `address.model` plays no part."""
    return [name for entry in _entries(address) if (name := as_text(entry.get("id")))]


def window_of(address: Address) -> int | None:
    """The window that is served, which may be far below the one that the model was trained for. None if unknown.

    Ollama settles it only as it loads the model, so this loads it.
    """
    entries = [] if address.provider == "ollama" else _entries(address, required=False)
    named = [each for each in entries if address.model in (each.get("id"), *(each.get("aliases") or ()))]
    # llama.cpp serves its one model under any name.
    entry = (named or [each for each in entries[:1] if each.get("owned_by") == "llamacpp"] or [{}])[0]
    if address.provider == "ollama" or entry.get("owned_by") == "library":
        return _ollama_window(address)
    if entry.get("owned_by") == "llamacpp":
        properties = _optional(address, f"../props?model={quote(address.model, safe='')}")
        served = as_object(properties.get("default_generation_settings")).get("n_ctx")
        return as_count(served or as_object(entry.get("meta")).get("n_ctx")) or None
    told = [as_object(entry.get("top_provider")).get("context_length"), *map(entry.get, _WINDOW_FIELDS)]
    if window := next(filter(None, map(as_count, told)), None):
        return window
    if address.provider == "openai" and not address.speaks_responses:
        for each in as_objects(_optional(address, "../api/v0/models").get("data")):  # LM Studio
            if each.get("id") == address.model:
                return as_count(each.get("loaded_context_length")) or None
    listing = find_listing(address)
    return listing[1].context_window if listing else None


def pull(address: Address, on_progress: Callable[[int, int], None]) -> None:
    """Have Ollama download the model. `on_progress` gets the bytes done and the bytes known so far to be needed."""
    if address.provider != "ollama":
        raise UsageError(f"Only Ollama can pull a model, and {address.name} is not one of its models.")
    layers: dict[str, tuple[int, int]] = {}
    cause = "the download ended early"
    with _response(address, "../api/pull", {"model": address.model}) as response:
        for event in map(_object_in, response.iter_lines()):
            if event.get("status") == "success":
                return
            if event.get("error"):
                cause = as_text(event["error"])
                break
            if total := as_count(event.get("total")):
                layers[as_text(event.get("digest"))] = as_count(event.get("completed")), total
                on_progress(sum(done for done, _ in layers.values()), sum(size for _, size in layers.values()))
    raise ProviderError(
        f"Ollama could not pull {address.model} ({cause}). Check the name and Ollama's connection, and try again."
    )


def _entries(address: Address, *, required: bool = True) -> list[Json]:
    path = "models?limit=1000" if address.provider == "anthropic" else "models"
    if not required:
        return as_objects(_optional(address, path).get("data"))
    with _response(address, path) as response:
        listed = _object_in(response.read())
    if "data" not in listed:
        raise ProviderError(f"{address.server} gave no list of models. Check the address, which usually ends in /v1.")
    return as_objects(listed["data"])


def _ollama_window(address: Address) -> int | None:
    _optional(address, "../api/generate", {"model": address.model, "stream": False})  # with no prompt, it only loads
    names = (address.model.lower(), f"{address.model.lower()}:latest")
    loaded = as_objects(_optional(address, "../api/ps").get("models"))
    windows = (each.get("context_length") for each in loaded if as_text(each.get("name")).lower() in names)
    return as_count(next(windows, None)) or None


def _optional(address: Address, path: str, body: Json | None = None) -> Json:
    """Empty if the server has no such route. One that cannot be reached is still an error."""
    with _response(address, path, body, required=False) as response:
        return _object_in(response.read()) if response.is_success else {}


@contextmanager
def _response(
    address: Address, path: str, body: Json | None = None, *, required: bool = True
) -> Iterator[httpx2.Response]:
    headers = {"authorization": f"Bearer {address.key}"} if address.key else {}
    if address.provider == "anthropic":
        headers |= {"anthropic-version": "2023-06-01"} | ({"x-api-key": address.key} if address.key else {})
    base = httpx2.URL(address.url)
    url = base.copy_with(path=f"{base.path.rstrip('/')}/").join(path).copy_merge_params(base.params)
    timeout = httpx2.Timeout(_LOADING_SECONDS if body else _SECONDS, connect=_SECONDS)
    try:
        with (
            httpx2.Client(trust_env=address.proxied, follow_redirects=False, timeout=timeout) as client,
            client.stream("POST" if body else "GET", url, json=body, headers=headers) as response,
        ):
            if required and not response.is_success:
                failure = failure_from_response(response.status_code, response.read(), response.headers)
                if not failure.is_outage:
                    raise provider_error(failure, address)
                raise OutageError(f"{address.server} did not answer ({failure.summary(address)}). Try again later.")
            yield response
    except httpx2.HTTPError as error:
        cause = address.hide_secrets(str(error) or type(error).__name__)
        raise OutageError(f"{address.server} did not answer ({cause}). Check that the server is running.") from None


def _object_in(text: str | bytes) -> Json:
    try:
        return as_object(json.loads(text))
    except (ValueError, RecursionError):
        return {}
