"""From the log's events, which are internal, to those of a stream."""

from collections.abc import Iterator

from wellread import events
from wellread.store.runs import Event


def announced(run: str, event: Event) -> Iterator[events.RunEvent]:
    envelope, payload = event.envelope, event.payload
    yield from (events.Notice(run, notice) for notice in payload.get("notices", ()))
    match event.kind:
        case "replied":
            yield events.ModelReplied(run, payload["text"], envelope["model"])
        case "blocked":
            yield events.ReplyBlocked(run, payload["reason"])
        case "called":
            yield events.ToolStarted(run, envelope["call"], payload["name"], payload["arguments"])
        case "returned":
            yield events.ToolFinished(
                run, envelope["call"], payload["name"], payload["text"], envelope["outcome"] != "ok"
            )
        case "held":
            yield events.ToolHeld(
                run, envelope["call"], payload["name"], payload["arguments"], envelope["why"], payload["reason"]
            )
        case "summarised":
            yield events.Summarised(run, payload["summary"])
