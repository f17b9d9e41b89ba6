"""Logs as JSON lines, each with the run that it came from."""

import datetime
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from wellread.observing import spans

_run: ContextVar[tuple[str | None, str | None]] = ContextVar("run", default=(None, None))


@contextmanager
def about_run(name: str, traceparent: str | None = None) -> Iterator[None]:
    """`traceparent` is for lines that no span surrounds."""
    token = _run.set((name, traceparent))
    try:
        yield
    finally:
        _run.reset(token)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        run, parent = _run.get()
        parent = spans.here().get("traceparent", parent)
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
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.getLogger().handlers = [handler]
    logging.getLogger("wellread").handlers = [handler]
    logging.captureWarnings(True)
