"""One HTTP request through a provider's SDK, read as plain JSON because compatible servers stray from its types."""

import asyncio
import json
import ssl
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from wellread.llm.address import Address
from wellread.llm.failures import Failure, from_event, from_response
from wellread.llm.loose_json import encodable
from wellread.llm.messages import Json

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 10
_PLAIN_HEADERS = {"accept", "content-type", "user-agent"}
_importing = threading.Lock()
_sdks: dict[str, ModuleType] = {}


async def load_sdk(address: Address) -> ModuleType:
    """An import takes seconds, for which the event loop must not stand still."""
    name = "anthropic" if address.provider == "anthropic" else "openai"

    def load() -> ModuleType:
        with _importing:
            return _sdks.setdefault(name, import_module(name))

    return _sdks.get(name) or await asyncio.to_thread(load)


async def exchange(address: Address, body: Json, timeout: float, take: Callable[[Json], Awaitable[bool]]) -> None:
    """Gives `take` each event of a stream, or the whole reply, until it returns True. Raises Failure."""
    sdk = await load_sdk(address)
    import httpx2

    content = encodable(json.dumps(body, ensure_ascii=False, separators=(",", ":"))).encode()
    limits = httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
    proxied = not (address.loopback or address.local)
    try:
        # A client for each call: one that is kept is bound to its event loop, and must be closed in it.
        async with httpx2.AsyncClient(verify=_certificates(), trust_env=proxied, follow_redirects=False) as http:
            response = await _post(sdk, address, content, http_client=http, timeout=limits, max_retries=0)
            async with aclosing(response), aclosing(_events(response)) as events:
                async for event in events:
                    if event.get("error") or event.get("object") == "error":
                        raise from_event(event)
                    if await take(event):
                        break
    except sdk.APIStatusError as error:
        raise from_response(error.status_code, error.response.content, error.response.headers) from None
    except (sdk.APITimeoutError, httpx2.TimeoutException):
        raise Failure(f"it was silent for too long; WELLREAD_TIMEOUT allows {timeout:g} seconds") from None
    except (sdk.APIConnectionError, httpx2.RequestError, OSError) as error:
        cause = error.__cause__ if isinstance(error, sdk.APIConnectionError) and error.__cause__ else error
        raise Failure(f"the connection failed: {str(cause) or type(cause).__name__}") from None


async def _post(sdk: ModuleType, address: Address, content: bytes, **options: Any) -> "httpx2.Response":
    import httpx2

    # Given no key, an SDK would look for credentials of its own.
    options |= {"base_url": address.url, "api_key": address.key or "none"}
    if address.provider == "anthropic":
        client, path = sdk.AsyncAnthropic(open_telemetry=False, **options), "/messages"
        headers = {"X-Api-Key": address.key} if address.key else {}
    else:
        client, path, headers = sdk.AsyncOpenAI(**options), "/chat/completions", {}
    if address.provider == "ollama":  # the SDK adds headers from OpenAI's variables
        headers = {name: sdk.omit for name in client.default_headers if name.lower() not in _PLAIN_HEADERS}
    headers["Authorization"] = f"Bearer {address.key}" if address.key else sdk.omit
    response = await client.post(
        path, cast_to=httpx2.Response, content=content, stream=True, options={"headers": headers}
    )
    return cast("httpx2.Response", response)


@cache
def _certificates() -> ssl.SSLContext:
    import httpx2

    return httpx2.create_ssl_context()


async def _events(response: "httpx2.Response") -> AsyncGenerator[Json]:
    """Goes by the body, since servers stream under the wrong content type, or answer a stream with plain JSON."""
    unfinished, plain, streaming = b"", [], False
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for line in lines:
                if not line.startswith(b"data:"):
                    plain.append(line)
                elif (data := line.removeprefix(b"data:").strip()) == b"[DONE]":
                    return
                elif data:
                    streaming = True
                    yield _event(data)
    last = unfinished.removeprefix(b"data:").strip()
    if not streaming:
        yield _event(b"\n".join([*plain, last]))
    elif last.startswith(b"{"):
        yield _event(last)


def _event(data: bytes) -> Json:
    try:
        event = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        what = "a web page" if data.lstrip().startswith(b"<") else "something else" if data.strip() else "nothing"
        raise Failure(f"it sent {what} in place of a model's reply; is the base URL right?")
    return event
