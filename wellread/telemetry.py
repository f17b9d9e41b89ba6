"""Traces, metrics and JSON logs. Nothing is recorded until metrics are served, or an OTLP endpoint is set."""

import datetime
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

from wellread.errors import missing_extra

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)  # seconds
_run: ContextVar[tuple[str | None, str | None]] = ContextVar("run", default=(None, None))
requesting_user = ContextVar("requesting_user", default="")  # whose share the current work draws on
Attributes = Mapping[str, Any]
_starting = threading.Lock()


class Observation:
    def __init__(self, span: Any) -> None:
        self._span, self.error = span, ""

    @property
    def wants_content(self) -> bool:
        return self._span is not None and _captures_content()

    def note(self, attributes: Attributes) -> None:
        """Ids, names and counts. Never anyone's words."""
        if self._span is not None:
            self._span.set_attributes({name: value for name, value in attributes.items() if value is not None})

    def content(self, attributes: Callable[[], Attributes]) -> None:
        if self.wants_content:
            self.note({name: _attribute_text(value) for name, value in attributes().items()})


@contextmanager
def observed(operation: str, subject: str = "", *, parent: str | None = None) -> Iterator[Observation]:
    """`operation` is named as in OpenTelemetry's GenAI conventions. `parent` is a W3C traceparent."""
    started = time.monotonic()
    with _start_span(operation, subject, parent) if tracer() else nullcontext() as span:
        seen = Observation(span)
        try:
            yield seen
        except Exception as error:
            seen.error = type(error).__name__  # its message may quote a user
            raise
        finally:
            if span is not None and seen.error:
                _mark_failed(span, seen.error)
            took(operation, time.monotonic() - started, failed=bool(seen.error))


@cache
def tracer() -> "Tracer | None":
    """Its provider is not made the global one, so that no library's spans ride along."""
    if not any(map(os.environ.get, _ENDPOINTS)):
        return None
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ModuleNotFoundError as error:
        variable = next(filter(os.environ.get, _ENDPOINTS))
        raise missing_extra("otel", f"Sending traces to {variable}") from error

    provider = TracerProvider(resource=Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME") or "wellread"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider.get_tracer("wellread")


def trace_context() -> dict[str, str]:
    """The current span's `traceparent`, if there is one. A run stores it, so that any process can join its trace."""
    carrier: dict[str, str] = {}
    if tracer():
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return {name: value for name, value in carrier.items() if name == "traceparent"}


class Metrics:
    def __init__(self) -> None:
        from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.seconds = Histogram(
            "wellread_operation_seconds", "Latency", ["operation", "outcome"], buckets=BUCKETS, registry=own
        )
        self.tokens = Counter("wellread_tokens", "Tokens of language models", ["model", "direction"], registry=own)
        self.cost = Counter("wellread_cost_dollars", "Cost of the calls whose price is known", ["model"], registry=own)


def start_metrics() -> Metrics:
    tracer()  # so that a server with no exporter fails at its start, and not at each request
    with _starting:
        if not _started:
            _started.append(Metrics())
        return _started[0]


def took(operation: str, seconds: float, *, failed: bool) -> None:
    for each in _started:
        each.seconds.labels(operation, "error" if failed else "ok").observe(seconds)


def spent(model: str, input_tokens: int, output_tokens: int, cost: float | None) -> None:
    for each in _started:
        each.tokens.labels(model, "input").inc(max(input_tokens, 0))
        each.tokens.labels(model, "output").inc(max(output_tokens, 0))
        each.cost.labels(model).inc(max(cost or 0, 0))


_started: list[Metrics] = []


@contextmanager
def about_run(name: str, traceparent: str | None = None) -> Iterator[None]:
    """`traceparent` is for lines that no span surrounds."""
    token = _run.set((name, traceparent))
    try:
        yield
    finally:
        _run.reset(token)


@contextmanager
def on_behalf_of(user: str) -> Iterator[None]:
    token = requesting_user.set(user)
    try:
        yield
    finally:
        requesting_user.reset(token)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        run, parent = _run.get()
        parent = trace_context().get("traceparent", parent)
        line = {
            "time": datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "run": run,
            "trace_id": parent and parent.split("-")[1],
            "error": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in line.items() if value is not None})


def without_memories() -> None:
    """A terminal tells its user what was remembered. A service's log is read by others, and no erasure reaches it."""
    logging.getLogger("wellread.memory").setLevel(logging.WARNING)


def as_json_lines() -> None:
    """For the whole process, its libraries and its warnings too."""
    tracer()  # each line asks for it, and an error while logging would hide the remedy
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.getLogger().handlers = [handler]
    logging.getLogger("wellread").handlers = [handler]
    logging.captureWarnings(True)


def _captures_content() -> bool:
    return os.environ.get(_CONTENT, "").lower() in ("true", "span_only", "span_and_event")


def _start_span(operation: str, subject: str, parent: str | None) -> "AbstractContextManager[Span]":
    from opentelemetry.trace import SpanKind
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    own = tracer()
    assert own
    return own.start_as_current_span(
        f"{operation} {subject}".strip(),
        TraceContextTextMapPropagator().extract({"traceparent": parent}) if parent else None,
        SpanKind.CLIENT if operation in ("chat", "retrieval") else SpanKind.INTERNAL,
        {"gen_ai.operation.name": operation},
        record_exception=False,
        set_status_on_exception=False,
    )


def _mark_failed(span: "Span", kind: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _attribute_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # one lone surrogate would cost the whole batch
