"""JSON responses, the server's errors, and each error as a status and OpenAI's error object."""

import dataclasses
import json
from collections.abc import AsyncIterable

from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from wellread import errors
from wellread.dispatch import TemporalError
from wellread.llm.messages import Json


class NotAuthenticatedError(errors.WellreadError):
    """The request has no valid key."""


class ForbiddenError(errors.WellreadError):
    """The caller's role does not allow it."""


class TooManyRequestsError(errors.WellreadError):
    """Too much at once. A later try may work."""


class SignInProviderError(errors.WellreadError):
    """The OpenID Connect provider cannot be reached, or its reply cannot be used."""


class ShuttingDownError(errors.WellreadError):
    """The server is stopping before a run has ended."""


class RequestTooLargeError(errors.WellreadError):
    """The request's body is over the limit."""


class ParameterError(errors.UsageError):
    """One parameter cannot be honoured."""

    def __init__(self, parameter: str, message: str) -> None:
        super().__init__(message)
        self.parameter = parameter


class ModelNotFoundError(errors.NotFoundError):
    """The model id names no collection or agent of the caller's."""


_KINDS: dict[type[Exception], tuple[int, str, str]] = {
    errors.UsageError: (400, "invalid_request_error", "invalid_request"),
    NotAuthenticatedError: (401, "authentication_error", "invalid_api_key"),
    ForbiddenError: (403, "permission_error", "forbidden"),
    ModelNotFoundError: (404, "invalid_request_error", "model_not_found"),
    errors.NotFoundError: (404, "invalid_request_error", "not_found"),
    RequestTooLargeError: (413, "invalid_request_error", "too_large"),
    TooManyRequestsError: (429, "rate_limit_error", "rate_limit_exceeded"),
    errors.BudgetError: (429, "insufficient_quota", "insufficient_quota"),
    errors.ProviderError: (502, "api_error", "model_failed"),
    SignInProviderError: (502, "api_error", "sign_in_failed"),
    ShuttingDownError: (503, "api_error", "stopping"),
    TemporalError: (503, "api_error", "temporal_failed"),
    errors.StoreError: (503, "api_error", "store_failed"),
    errors.ModelError: (503, "api_error", "encoder_failed"),
    errors.WellreadError: (409, "invalid_request_error", "conflict"),
}


def to_json(value: object) -> str:
    """In ASCII, so that a file name that is not UTF-8 cannot break a reply."""
    return json.dumps(value, default=dataclasses.asdict, separators=(",", ":"))


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")


def stream_response(pieces: AsyncIterable[str], media_type: str = "text/event-stream") -> Response:
    """The header tells a proxy such as nginx to pass each piece on at once."""
    return StreamingResponse(pieces, media_type=media_type, headers={"x-accel-buffering": "no"})


def describe_error(error: BaseException) -> tuple[int, Json]:
    status, kind, code, message = 500, "api_error", "internal", "The server failed. Its log says how."
    if isinstance(error, HTTPException):
        status, kind, code, message = error.status_code, "invalid_request_error", "http", error.detail
    elif known := next((each for each in _KINDS if isinstance(error, each)), None):
        (status, kind, code), message = _KINDS[known], str(error)
    return status, {
        "error": {"message": message, "type": kind, "param": getattr(error, "parameter", None), "code": code}
    }


def json_error(error: BaseException) -> Response:
    """A client may retry only what was turned away before it began: anything else may have had an effect."""
    status, body = describe_error(error)
    headers = {"x-should-retry": "false"}
    if isinstance(error, TooManyRequestsError):
        headers = {"x-should-retry": "true", "retry-after": "1"}
    headers |= {"www-authenticate": "Bearer"} if status == 401 else getattr(error, "headers", None) or {}
    return json_response(body, status, headers)
