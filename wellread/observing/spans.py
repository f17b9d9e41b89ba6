"""OpenTelemetry, set up by its own variables. It is not imported until one of them names an endpoint."""

import json
import os
from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@cache
def tracer() -> "Tracer | None":
    """Its provider is not made the global one, so that no library's spans ride along."""
    if not any(map(os.environ.get, _ENDPOINTS)):
        return None
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME") or "wellread"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider.get_tracer("wellread")


def carries_content() -> bool:
    return os.environ.get(_CONTENT, "").lower() in ("true", "span_only", "span_and_event")


def opened(operation: str, subject: str, parent: str | None) -> "AbstractContextManager[Span]":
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


def fail(span: "Span", kind: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def here() -> dict[str, str]:
    """The current span's `traceparent`, if there is one. A run stores it, so that any process can join its trace."""
    carrier: dict[str, str] = {}
    if tracer():
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return {name: value for name, value in carrier.items() if name == "traceparent"}


def as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # one lone surrogate would cost the whole batch
