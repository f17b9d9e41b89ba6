"""JSON replies, and each error as a status and OpenAI's error object."""

import dataclasses
import json
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from wellread import errors
from wellread.dispatch import TemporalError
from wellread.llm.messages import Json
from wellread.server.access import Forbidden, Unknown
from wellread.server.work import Crowded, Stopping


class TooLarge(errors.WellreadError):
    """The request's body is over the limit."""


class Refused(errors.UsageError):
    """One parameter cannot be honoured."""

    def __init__(self, parameter: str, message: str) -> None:
        super().__init__(message)
        self.parameter = parameter


class NoSuchModel(errors.NotFoundError):
    """The model id names no collection or agent of the caller's."""


_KINDS: dict[type[Exception], tuple[int, str, str]] = {
    errors.UsageError: (400, "invalid_request_error", "invalid_request"),
    Unknown: (401, "authentication_error", "invalid_api_key"),
    Forbidden: (403, "permission_error", "forbidden"),
    NoSuchModel: (404, "invalid_request_error", "model_not_found"),
    errors.NotFoundError: (404, "invalid_request_error", "not_found"),
    TooLarge: (413, "invalid_request_error", "too_large"),
    Crowded: (429, "rate_limit_error", "rate_limit_exceeded"),
    errors.BudgetError: (429, "insufficient_quota", "insufficient_quota"),
    errors.ProviderError: (502, "api_error", "model_failed"),
    Stopping: (503, "api_error", "stopping"),
    TemporalError: (503, "api_error", "temporal_failed"),
    errors.StoreError: (503, "api_error", "store_failed"),
    errors.ModelError: (503, "api_error", "encoder_failed"),
    errors.WellreadError: (409, "invalid_request_error", "conflict"),
}


def encoded(value: object) -> str:
    """In ASCII, so that a file name that is not UTF-8 cannot break a reply."""
    return json.dumps(value, default=dataclasses.asdict, separators=(",", ":"))


def reply(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(encoded(value), status, headers, "application/json")


def described(error: BaseException) -> tuple[int, Json]:
    status, kind, code, message = 500, "api_error", "internal", "The server failed. Its log says how."
    if isinstance(error, HTTPException):
        status, kind, code, message = error.status_code, "invalid_request_error", "http", error.detail
    elif known := next((each for each in _KINDS if isinstance(error, each)), None):
        (status, kind, code), message = _KINDS[known], str(error)
    return status, {
        "error": {"message": message, "type": kind, "param": getattr(error, "parameter", None), "code": code}
    }


def failure(error: BaseException, **more: Any) -> Response:
    """A client may retry only what was turned away before it began: anything else may have had an effect."""
    status, body = described(error)
    headers = (
        {"x-should-retry": "true", "retry-after": "1"} if isinstance(error, Crowded) else {"x-should-retry": "false"}
    )
    headers |= {"www-authenticate": "Bearer"} if status == 401 else getattr(error, "headers", None) or {}
    return reply(body | more, status, headers)
