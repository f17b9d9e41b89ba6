"""Timing and tracing the parts of a run. Nothing is recorded until metrics are served, or an OTLP endpoint is set."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from wellread.observing import metrics, spans

Attributes = Mapping[str, Any]


class Observation:
    def __init__(self, span: Any) -> None:
        self._span, self.error = span, ""

    @property
    def wants_content(self) -> bool:
        return self._span is not None and spans.carries_content()

    def note(self, attributes: Attributes) -> None:
        """Ids, names and counts. Never anyone's words."""
        if self._span is not None:
            self._span.set_attributes({name: value for name, value in attributes.items() if value is not None})

    def content(self, attributes: Callable[[], Attributes]) -> None:
        if self.wants_content:
            self.note({name: spans.as_text(value) for name, value in attributes().items()})


@contextmanager
def observed(operation: str, subject: str = "", *, parent: str | None = None) -> Iterator[Observation]:
    """`operation` is named as in OpenTelemetry's GenAI conventions. `parent` is a W3C traceparent."""
    started = time.monotonic()
    with spans.opened(operation, subject, parent) if spans.tracer() else nullcontext() as span:
        seen = Observation(span)
        try:
            yield seen
        except Exception as error:
            seen.error = type(error).__name__  # its message may quote a user
            raise
        finally:
            if span is not None and seen.error:
                spans.fail(span, seen.error)
            metrics.took(operation, time.monotonic() - started, failed=bool(seen.error))
