"""One HTTP request through a provider's SDK, and what its failure means.

A failure is an outage, an overflow of the window, a parameter that the server refuses (`Quirks`), or the user's to
correct. Replies are read as plain JSON, because compatible servers stray from the SDK's types.

"""

import asyncio
import json
import math
import re
import ssl
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from wellread.errors import ProviderError, WindowError
from wellread.llm.address import Address
from wellread.llm.loose_json import as_count, as_object, as_objects, as_text, dump, encodable
from wellread.llm.messages import Json, Request
from wellread.llm.tokens import at_least

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 10
_PLAIN_HEADERS = {"accept", "content-type", "user-agent"}
_importing = threading.Lock()
_sdks: dict[str, ModuleType] = {}
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
}
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_|spend_limit|reached your specified [\w ]*limit")
_WRONG_KEY = re.compile(r"(?i)(?:invalid|incorrect)[ _](?:x-)?api[ _-]key|api key not valid")
_WRONG_MODEL = re.compile(
    r"(?i)model_not_found|\bmodel\b.{0,200}(?:not found|not exist)"
    r"|(?:invalid|unknown|not a valid|no such) model|^model:"
)
OLLAMA_WINDOW = 4096
_SMALLEST_WINDOW = 128
_OVERFLOW = re.compile(
    r"(?i)exceed_context_size|context_length_exceeded|maximum (?:context|model) length|prompt is too long"
    r"|exceeds? (?:the )?(?:available |model's |maximum )?context|request_too_large|input token count.*exceeds"
)
_LIMIT = re.compile(
    r'n_ctx": (\d+)|context size \((\d+)|(?:context|model) length (?:is|of) (?:only )?(\d+)|limit of (\d+) tokens'
    r"|\d (?:tokens )?> (\d+)"
)
_PROMPT = re.compile(
    r'n_prompt_tokens": (\d+)|request \((\d+) tokens|resulted in (\d+)|(\d+) in (?:the messages|your prompt)'
    r"|(\d+) input tokens|too long: (\d+)|context limit: (\d+)|prompt \(length (\d+)"
)
_NO_TOOLS = re.compile(
    r"(?:not|n't) support (?:tool|function)(?!.choice)|support tool use|--jinja|--enable-auto-tool-choice"
    r"|(?:tools?|tool use|(?:tool|function)[ -]call\w*)\W+(?:is |are )?(?:not supported|unsupported|not enabled)"
    r"|(?:unsupported|unknown|unrecognized) [\w ]*\W+tools\b",
    re.IGNORECASE,
)
_REPLY_LIMIT = re.compile(
    r"at most (\d+) completion tokens|max_tokens: \d+ > (\d+)|range of max_tokens is \[1, (\d+)"
    r"|max_(?:completion_)?tokens\W+must be less than or equal to\W+(\d+)"
)
# Each optional parameter, with the words by which servers refuse it.
_OPTIONAL = {
    "stream_options": "stream_options|include_usage",
    "temperature": "temperature",
    "reasoning_effort": r"reasoning[_. ]effort|support thinking|think value",
    "reasoning": r"reasoning[_. ]effort|\Wreasoning['\"`]",
    "include": r"encrypted.content|\Winclude['\"`]",
    "stream": "verified to stream",
    "tool_choice": "tool.choice",
    "text": r"text\.format|response.format|json.schema",
    "response_format": r"response.format|json.schema|grammar",
    "output_config.effort": "effort",
    "output_config.format": r"output.format|output_config|structured output|schema",
    "thinking": "thinking",
    "max_completion_tokens": "max_completion_tokens",
    "max_tokens": r"max_completion_tokens|(?:unsupported|unknown|unrecognized)[\w :'\"]*max_tokens",
}
_STALE_THINKING = re.compile(
    r"(?is)thinking.*(?:signature|cannot be modified)|signature.*thinking"
    r"|invalid_encrypted_content|encrypted content.*(?:verified|decrypted)|\brs_\w+"
)
_MUST_THINK = re.compile(r"(?is)^(?!.*tool.choice).*\b(?:none|low|disabled|mandatory)\b")
_WANTS_RESPONSES = re.compile(r"(?i)(?:\buse|\btry|only\b[\w ]*) \W?(?:the )?(?:/?v1/responses|responses api)")
# These three are faults of one request, and say nothing of the server.
OLD_THINKING, UNSIGNED_CALLS, SCHEMA = "earlier thinking blocks", "earlier calls without signatures", "this schema"
SCHEMA_REFUSALS = {"response_format", "text", "output_config.format", SCHEMA}
CHAT, RESPONSES = "/chat/completions", "/responses"
NO_EFFORT, NO_REASONING = "effort none", "a reply without its reasoning"
_ABOUT_EFFORT = {NO_EFFORT, "reasoning_effort", "reasoning", "thinking", "output_config.effort"}
_NO_LOSS = {CHAT, RESPONSES, NO_REASONING, "reasoning_content", "include"}


async def exchange(
    address: Address, path: str, body: Json, timeout: float, take: Callable[[Json], Awaitable[bool]]
) -> None:
    """Gives `take` each event of a stream, or the whole reply, until it returns True. Raises Failure."""
    sdk = await load_sdk(address)
    import httpx2

    content = encodable(json.dumps(body, ensure_ascii=False, separators=(",", ":"))).encode()
    limits = httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
    try:
        # A client for each call: one that is kept is bound to its event loop, and must be closed in it.
        async with httpx2.AsyncClient(
            verify=_certificates(), trust_env=address.proxied, follow_redirects=False
        ) as http:
            response = await _post(sdk, address, path, content, http_client=http, timeout=limits, max_retries=0)
            async with aclosing(response), aclosing(_events(response)) as events:
                async for event in events:
                    for part in (event, as_object(event.get("response"))):
                        if part.get("error") or "error" in (part.get("object"), part.get("type")):
                            raise _failure_from_event(part)
                    if await take(event):
                        break
    except sdk.APIStatusError as error:
        raise failure_from_response(error.status_code, error.response.content, error.response.headers) from None
    except (sdk.APITimeoutError, httpx2.TimeoutException):
        raise RequestFailure(f"it was silent for too long; WELLREAD_TIMEOUT allows {timeout:g} seconds") from None
    except (sdk.APIConnectionError, httpx2.RequestError, OSError) as error:
        cause = error.__cause__ if isinstance(error, sdk.APIConnectionError) and error.__cause__ else error
        raise RequestFailure(f"the connection failed: {str(cause) or type(cause).__name__}") from None


async def load_sdk(address: Address) -> ModuleType:
    """An import takes seconds, for which the event loop must not stand still."""
    name = "anthropic" if address.provider == "anthropic" else "openai"

    def load() -> ModuleType:
        with _importing:
            return _sdks.setdefault(name, import_module(name))

    return _sdks.get(name) or await asyncio.to_thread(load)


class RequestFailure(Exception):
    """One request that failed. `status` is None if no proper answer came."""

    def __init__(
        self, message: str, status: int | None = None, details: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.status, self.details, self.headers = message, status, details, headers or {}

    @property
    def is_outage(self) -> bool:
        """Whether the fault is the server's or the account's, so that another model may do better."""
        return self.status in (None, 402, 408, 409, 429) or (self.status or 0) >= 500 or self._out_of_credit

    @property
    def may_pass(self) -> bool:
        return not self._out_of_credit and self.headers.get("x-should-retry", "").lower() != "false"

    @property
    def _out_of_credit(self) -> bool:
        return self.status == 402 or bool(_NO_CREDIT.search(self.details))

    @property
    def is_cut_reply(self) -> bool:
        """OpenAI's Chat Completions can answer 400 when thought has used up the reply."""
        return self.status == 400 and "output limit was reached" in self.message

    @property
    def retry_after(self) -> float | None:
        for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            with suppress(ValueError):
                if 0 <= (seconds := float(self.headers.get(header, "")) * unit) <= math.inf:
                    return seconds
        date = parsedate_tz(self.headers.get("retry-after", ""))
        return max(0.0, mktime_tz(date) - time.time()) if date and date[0] < 10_000 else None

    def summary(self, address: Address) -> str:
        said = " ".join(address.hide_secrets(self.message).split())[:400].rstrip(".")
        return f"HTTP {self.status}: {said}".rstrip(": ") if self.status else said


def provider_error(failure: RequestFailure, address: Address) -> ProviderError:
    """The error for a failure that another try would not mend."""
    name, server, status, said = address.name, address.server, failure.status or 0, failure.summary(address)
    if status == 401 or _WRONG_KEY.search(failure.message):  # its message is left out, as it may quote part of the key
        cause = f"rejected the API key for {name}" if address.key else f"needs an API key for {name}"
        return ProviderError(f"{server} {cause}. Set WELLREAD_API_KEY or {address.key_variable} to a valid key.")
    if _WRONG_MODEL.search(failure.message) or "model_not_found" in failure.details:
        pull = f", or run: ollama pull {address.model}" if address.provider == "ollama" else "."
        return ProviderError(
            f"{server} has no model named {address.model!r} ({said}). Correct the name in WELLREAD_MODEL{pull}"
        )
    if status == 403:
        remedy = f"Check that the API key in WELLREAD_API_KEY or {address.key_variable} may use this model."
    elif status in (404, 405):
        remedy = "Check WELLREAD_BASE_URL, which usually ends in /v1, and the model's name in WELLREAD_MODEL."
    elif status < 400:
        remedy = "Redirects are not followed. Set WELLREAD_BASE_URL to the server's real address."
    elif re.search(r"(?i)\btool", said):
        remedy = "If this model cannot call tools, set WELLREAD_TOOL_MODE=schema."
    else:
        remedy = "Check the model's settings, or choose another model."
    return ProviderError(f"{server} refused the request for {name} ({said}). {remedy}")


def reported_overflow(failure: RequestFailure, name: str, prompt: int, reply: int) -> WindowError | None:
    """`prompt` is the estimate of the request that failed, and `reply` the room that it asked for."""
    said = f"{failure.message} {failure.details}"
    if failure.status == 429 or not (failure.status == 413 or _OVERFLOW.search(said)):
        return None
    limit, counted = _first_number(_LIMIT, said), _first_number(_PROMPT, said)
    window = limit * prompt // counted if limit and counted else limit
    if not 0 < window < prompt + reply:  # it must rule out the request that just failed
        window = prompt * 3 // 4
    takes = f", which is {limit:,} tokens" if limit else ""
    return WindowError(
        f"The prompt does not fit the window of {name}{takes}. "
        "Shorten it, set WELLREAD_WINDOW to the server's real window, or give the server a larger one.",
        window,
    )


def room_for_reply(overflow: RequestFailure, prompt: int) -> int:
    """What a server's window leaves beside the prompt, by its own words. It is below 1 if they do not say."""
    said = f"{overflow.message} {overflow.details}"
    return _first_number(_LIMIT, said) - (_first_number(_PROMPT, said) or prompt)


def silent_truncation(
    sent: Request, counted: int, name: str, window: int, *, ollama: bool, most_counted: int = 0
) -> WindowError | None:
    """Some servers drop what does not fit and answer as usual. Only their count of the prompt gives that away.

    `most_counted` is the highest count that this server has given before.
    """
    least = at_least(sent.instructions) + sum(at_least(message.text) for message in sent.messages)
    # Ollama cuts one message to its window or, in later versions, to half of it and the two or three first tokens.
    size = next((n for n in (window, window // 2, *(2**n for n in range(7, 22))) if -1 <= counted - n <= 3), 0)
    characters = len(sent.instructions) + sum(len(message.text) for message in sent.messages)
    if not size and abs(4 * counted - characters) < 0.1 * characters:
        return None  # many gateways have no tokenizer, and report a quarter of the characters
    if not ollama and counted < 0.95 * most_counted:
        return None  # it has read more than that, so it left out what it had cached
    if ollama:
        # It keeps the instructions and the last message as far as they fit, so a count below that is a made-up one.
        kept = 10 + at_least(sent.instructions) + sum(at_least(message.text) for message in sent.messages[-1:])
        is_credible = least >= _SMALLEST_WINDOW and counted >= min(kept, _SMALLEST_WINDOW)
    else:  # others may count only what they had not cached
        is_credible = counted >= 1024 or size >= 256
    # Text with few spaces has far more tokens than `least`. There, a count that stops at a window's size is the sign.
    stops_at_size = (size >= 2048 or (ollama and size == window // 2)) and sent.tokens > 1.4 * counted
    if not ((is_credible and counted < least * 0.95) or stops_at_size or (ollama and size == window)):
        return None
    if size:
        served = 2 * size if counted - size >= 2 else size
    elif ollama:  # it drops earlier messages whole, which leaves the window to be guessed
        served = max(counted, min(1 << least.bit_length() - 1, max(1 << counted.bit_length(), OLLAMA_WINDOW)))
    else:
        served = counted
    setting = f"Set WELLREAD_WINDOW to {served}, and prompts will fit." if served < window else "Shorten the prompt."
    enlarge = "start Ollama with a higher OLLAMA_CONTEXT_LENGTH" if ollama else "raise the server's own context size"
    return WindowError(
        f"The server cut the prompt for {name}: it read only {counted:,} tokens, so its window seems to be {served:,}. "
        f"{setting} To send more, first {enlarge}.",
        served if served < sent.tokens else sent.tokens * 3 // 4,  # else the estimate was too low for this text
    )


@dataclass(frozen=True)
class Quirks:
    refused: frozenset[str] = frozenset()
    reply_limit: int | None = None

    def path(self, address: Address) -> str:
        """That of the protocol to speak."""
        if address.provider == "anthropic":
            return "/messages"
        is_wanted = address.speaks_responses or CHAT in self.refused
        return RESPONSES if is_wanted and RESPONSES not in self.refused else CHAT

    def after(self, failure: RequestFailure, path: str, body: Json, *, may_drop_tools: bool) -> "Quirks":
        """These quirks and the one that a failure shows, if any. Each can be added once, which bounds the tries."""
        said = failure.message
        if path == CHAT and failure.status in (400, 404) and _WANTS_RESPONSES.search(said):
            return self._without(CHAT)
        if failure.status == 400 and re.search(r"(?i)thought.signature", said):  # Gemini's, which erasure removes
            return self._without(UNSIGNED_CALLS)
        if failure.status in (400, 404, 422) and _STALE_THINKING.search(f"{said} {failure.details}"):
            return self._without(OLD_THINKING)
        if path == RESPONSES and _lacks_responses(failure):
            return self._without(RESPONSES)
        if may_drop_tools and "tools" in body and _NO_TOOLS.search(said):
            return self._without("tools")
        # llama.cpp answers 500 to parameters that it cannot use.
        if failure.status not in (400, 422) and not (failure.status == 500 and "unsupported param" in said.lower()):
            return self
        if self.reply_limit is None and (limit := _REPLY_LIMIT.search(said)):
            return replace(self, reply_limit=int(next(filter(None, limit.groups()))))
        if "reasoning_content" in said:
            return self._without(NO_REASONING if re.search("passed back|missing", said, re.I) else "reasoning_content")
        switch = next((name for name in ("reasoning_effort", "reasoning", "thinking") if _is_off(body.get(name))), None)
        if switch and _MUST_THINK.search(said):
            return self._without(NO_EFFORT)  # it must think, but other efforts still work
        sent = {*body, *(f"output_config.{name}" for name in body.get("output_config", ()))}
        for name, words in _OPTIONAL.items():
            if name in sent and re.search(words, said, re.IGNORECASE):
                is_format = name == "text" or name.endswith("format")
                one_schema = is_format and re.search(r"(?i)invalid (json )?schema|format\.schema", said)
                return self._without(SCHEMA if one_schema else name)
        # Wellread turns thought off unasked, which must not fail a server that refuses it in words of its own.
        return self._without(switch) if switch and not failure.is_outage else self

    def merged(self, other: "Quirks") -> "Quirks":
        return Quirks(
            (self.refused | other.refused) - {OLD_THINKING, UNSIGNED_CALLS, SCHEMA},
            other.reply_limit or self.reply_limit,
        )

    def notices(self, model: str, *, tools_optional: bool, chose_effort: bool) -> list[str]:
        instead = {
            "tools": "it is asked without" if tools_optional else "it acts through a JSON schema",
            "max_tokens": "it is sent max_completion_tokens",
            "max_completion_tokens": "it is sent max_tokens",
            UNSIGNED_CALLS: "it is told of them in words",
            NO_EFFORT: "it is asked for low effort",
            **dict.fromkeys(SCHEMA_REFUSALS, "it is asked for JSON in words"),
        }
        notices = [
            f"{model} does not accept {name}, so {instead.get(name, 'it is asked without')}."
            for name in sorted(self.refused - _NO_LOSS - (set() if chose_effort else _ABOUT_EFFORT))
        ]
        if self.reply_limit:
            notices.append(
                f"{model} writes at most {self.reply_limit:,} tokens in a reply, so it is asked for no more."
            )
        return notices

    def _without(self, name: str) -> "Quirks":
        return replace(self, refused=self.refused | {name})


def _is_off(thinking: object) -> bool:
    return thinking in ("none", {"effort": "none"}, {"type": "disabled"})


def _lacks_responses(failure: RequestFailure) -> bool:
    """As a gateway may, or one of Azure's older addresses or other makers' models."""
    if failure.status in (404, 405, 501):
        return not _WRONG_MODEL.search(failure.details)
    unsupported = r"(?i)operation is unsupported|not supported (?:by|with|in) (?:the )?responses|model not supported"
    return failure.status == 400 and bool(re.search(unsupported, failure.message))


async def _post(sdk: ModuleType, address: Address, path: str, content: bytes, **options: Any) -> "httpx2.Response":
    import httpx2

    # Given no key, an SDK would look for credentials of its own.
    options |= {"base_url": address.url, "api_key": address.key or "none"}
    if address.provider == "anthropic":
        client = sdk.AsyncAnthropic(open_telemetry=False, **options)
        headers = {"X-Api-Key": address.key} if address.key else {}
    else:
        client, headers = sdk.AsyncOpenAI(**options), {}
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
        raise RequestFailure(f"it sent {what} in place of a model's reply; is the base URL right?")
    return event


def failure_from_response(status: int, body: bytes, headers: Mapping[str, str]) -> RequestFailure:
    text = body[:20_000].decode("utf-8", "replace")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return RequestFailure(re.sub(r"(?s)<(style|script).*?</\1>|<[^<>]*>", " ", text), status, headers=headers)
    error = (as_objects(value) or [as_object(value)])[0]  # Gemini wraps it in a list
    return RequestFailure(_error_message(error), status, dump(error), headers)


def _failure_from_event(event: Json) -> RequestFailure:
    """An error that came under status 200, as in the middle of a stream."""
    error = as_object(event.get("error")) or event
    code = as_count(error.get("code"))
    status = code if 400 <= code < 600 else _STATUS_OF_TYPE.get(as_text(error.get("type")))
    return RequestFailure(_error_message(event), status, dump(event))


def _error_message(body: Json) -> str:
    error = body.get("error") or body
    message = as_text(error) or as_text(as_object(error).get("message")) or dump(error)
    # OpenRouter says only "Provider returned error", and attaches what that provider said.
    if raw := as_object(as_object(error).get("metadata")).get("raw"):
        with suppress(ValueError, RecursionError):
            raw = json.loads(raw) if isinstance(raw, str) else raw
        inner = (as_objects(raw) or [as_object(raw)])[0]
        return f"{message}: {_error_message(inner) if inner else as_text(raw) or dump(raw)}"
    return message


def _first_number(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.search(text)
    return int(next(filter(None, found.groups()))) if found else 0
