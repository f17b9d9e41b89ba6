"""A provider's language model, and asking its fallbacks in turn until one answers."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from wellread.errors import LocalOnlyError, OutageError, ProviderError
from wellread.llm.address import Address, locate
from wellread.llm.endpoint import Endpoint, ModelOptions
from wellread.llm.messages import Effort, LanguageModel, Reply, Request, Usage
from wellread.llm.scripted import ScriptedModel
from wellread.settings import RETRIES, TIMEOUT, Settings, checked, provider_of
from wellread.typecheck import typechecked


@typechecked
class Model:
    """A model named `provider:model`, where the provider is `openai`, `ollama` or `anthropic`.

    `price` is US dollars for a million tokens of input, of output and, optionally, of cached input. `timeout` is the
    seconds for which a server may be silent. `local` says whether the server may see local-only text; by default,
    only one at a loopback address may. One Model can serve any number of threads and event loops.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        window: int | None = None,
        max_tokens: int | None = None,
        price: Sequence[float] | None = None,
        fallbacks: Sequence[str | LanguageModel] = (),
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        requests_per_minute: int | None = None,
        tools: Literal["auto", "native", "schema"] = "auto",
        local: bool | None = None,
        effort: Effort | None = None,
        temperature: float | None = None,
    ) -> None:
        address = _address(name, base_url, api_key, checked("base_url_is_local", local, "local"))
        shared = ModelOptions(
            timeout=checked("timeout", timeout) or TIMEOUT,
            retries=checked("retries", retries) or 0,
            requests_per_minute=checked("requests_per_minute", requests_per_minute),
            effort=checked("effort", effort),
            temperature=checked("temperature", temperature),
        )
        own = replace(
            shared,
            window=checked("window", window),
            max_tokens=checked("max_tokens", max_tokens),
            price=checked("price", price),
            tools=checked("tool_mode", tools, "tools") or "auto",
        )
        self.chain: list[LanguageModel] = [Endpoint(address, own)]
        self.identity = [address.name, address.server, own.effort, own.temperature, own.max_tokens, own.tools]
        for fallback in fallbacks:
            if isinstance(fallback, Model):
                self.chain += fallback.chain
            elif isinstance(fallback, str):
                same = provider_of(fallback) == address.provider
                found = locate(fallback, address.url, address.key, address.declared_local) if same else locate(fallback)
                self.chain.append(Endpoint(found, shared))
            else:
                self.chain.append(fallback)

    @property
    def name(self) -> str:
        return self.chain[0].name

    @property
    def window(self) -> int:
        return self.chain[0].window

    @property
    def max_tokens(self) -> int:
        return self.chain[0].max_tokens

    @property
    def local(self) -> bool:
        """Whether this model, leaving its fallbacks aside, may see local-only text."""
        return is_local(self.chain[0])

    def cost_of(self, usage: Usage) -> float | None:
        """US dollars for one call, leaving fallbacks aside. None if the price is unknown."""
        first = self.chain[0]
        return first.cost_of(usage) if isinstance(first, Endpoint) else None

    async def reply(self, request: Request) -> Reply:
        return await first_reply(self.chain, request)

    def __repr__(self) -> str:
        return f"Model({self.name!r})"


def from_settings(settings: Settings, name: str | None = None) -> Model | None:
    """The model of that name, else the one in the settings, else None."""
    name = settings.model if name is None else name
    if name is None:
        return None
    # An empty base URL or key keeps Model from reading the variables, which the settings have weighed already.
    options: dict[str, Any] = {"base_url": "", "api_key": "", "effort": settings.effort}
    if _same_provider(name, settings.model):
        options |= {
            "base_url": settings.base_url or "",
            "api_key": settings.api_key or "",
            "local": settings.base_url_is_local,
            "window": settings.window,
            "max_tokens": settings.max_tokens,
            "price": settings.price,
            "tools": settings.tool_mode,
        }
    return Model(
        name,
        fallbacks=settings.fallback_models,
        timeout=settings.timeout,
        retries=settings.retries,
        requests_per_minute=settings.requests_per_minute,
        temperature=settings.temperature,
        **options,
    )


def chain_of(model: LanguageModel) -> Sequence[LanguageModel]:
    return model.chain if isinstance(model, Model) else [model]


def identity_of(model: LanguageModel) -> list[Any]:
    """What decides a reply, besides the request."""
    return model.identity if isinstance(model, Model) else [type(model).__qualname__, model.name]


def is_local(model: LanguageModel) -> bool:
    """A model of the user's own making counts as remote unless it says `local = True`."""
    return getattr(model, "local", isinstance(model, ScriptedModel)) is True


async def first_reply(models: Sequence[LanguageModel], request: Request) -> Reply:
    allowed = [model for model in models if is_local(model) or not request.local_only]
    if not allowed:
        raise LocalOnlyError(
            f"This request holds local-only text, and {models[0].name} is remote, so nothing was sent. Use a model on "
            "this machine, or set WELLREAD_BASE_URL_IS_LOCAL=true if WELLREAD_BASE_URL is a server of your own."
        )
    problems = [] if allowed[0] is models[0] else [f"{models[0].name} is remote, and the text is local-only."]
    try:
        return await _ask_in_turn(allowed, request, problems)
    except _ListenerError as carrier:
        error = carrier.error
    raise error


def _same_provider(name: str, configured: str | None) -> bool:
    """Wellread's own base URL and key belong to the provider of the configured model, if there is one."""
    return not configured or provider_of(str(name)) == provider_of(configured)


def _address(name: str, base_url: str | None, api_key: str | None, local: bool | None) -> Address:
    url = os.environ.get("WELLREAD_BASE_URL", "")
    another_server = url and base_url is not None and str(base_url).rstrip("/") != url.rstrip("/")
    if another_server or not _same_provider(name, os.environ.get("WELLREAD_MODEL")):
        return locate(name, base_url, api_key, local)
    if local is None and (url or base_url is None):
        variable = "WELLREAD_BASE_URL_IS_LOCAL"
        local = checked("base_url_is_local", os.environ.get(variable) or None, variable)
    key = os.environ.get("WELLREAD_API_KEY") if api_key is None else api_key
    return locate(name, url if base_url is None else base_url, key, local)


class _ListenerError(Exception):
    """Carries what `on_text` raised past the code that would take it for a server's failure."""

    def __init__(self, error: Exception) -> None:
        self.error = error


async def _ask_in_turn(models: Sequence[LanguageModel], request: Request, problems: list[str]) -> Reply:
    listener, passed_on = request.on_text, []

    async def listen(text: str) -> bool | None:
        passed_on.append(text)
        try:
            return await listener(text) if listener else None
        except Exception as error:
            raise _ListenerError(error) from error

    heard = replace(request, on_text=listen) if listener else request
    for model in models:
        try:
            reply = await model.reply(heard)
        except ProviderError as error:
            if passed_on and isinstance(error, OutageError):
                return Reply("".join(passed_on), finish="interrupted", model=model.name)
            # A fallback that is too small or wrongly set up must not hide the outage, nor the fallbacks after it.
            if passed_on or (model is models[0] and not isinstance(error, OutageError)):
                raise
            problems.append(str(error))
            continue
        notice = [f"The fallback {model.name} answered. {' '.join(problems)}"] if problems else []
        return replace(reply, model=reply.model or model.name, notices=(*notice, *reply.notices))
    raise OutageError(
        f"{' '.join(problems)} Check that the server is running and the account has credit, or try again later."
    )
