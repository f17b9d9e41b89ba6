"""A server's errors: which are worth another try, and what a user can do about the others."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from wellread.errors import ProviderError
from wellread.llm.address import Address
from wellread.llm.loose_json import as_count, as_object, as_objects, as_text, dump
from wellread.llm.messages import Json

_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
}
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_error")
_WRONG_KEY = re.compile(r"(?i)(?:invalid|incorrect)[ _](?:x-)?api[ _-]key|api key not valid")
_WRONG_MODEL = re.compile(
    r"(?i)model_not_found|\bmodel\b.{0,200}(?:not found|not exist)"
    r"|(?:invalid|unknown|not a valid|no such) model|^model:"
)


class Failure(Exception):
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


def from_response(status: int, body: bytes, headers: Mapping[str, str]) -> Failure:
    text = body[:20_000].decode("utf-8", "replace")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return Failure(re.sub(r"(?s)<(style|script).*?</\1>|<[^<>]*>", " ", text), status, headers=headers)
    error = (as_objects(value) or [as_object(value)])[0]  # Gemini wraps it in a list
    return Failure(_message(error), status, dump(error), headers)


def from_event(event: Json) -> Failure:
    """An error that came under status 200, as in the middle of a stream."""
    error = as_object(event.get("error")) or event
    code = as_count(error.get("code"))
    status = code if 400 <= code < 600 else _STATUS_OF_TYPE.get(as_text(error.get("type")))
    return Failure(_message(event), status, dump(event))


def _message(body: Json) -> str:
    error = body.get("error") or body
    return as_text(error) or as_text(as_object(error).get("message")) or dump(error)


def explained(failure: Failure, address: Address) -> ProviderError:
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
