"""One user's memories as lines that `importing` reads back. Vectors are left out, and are made again."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from wellread.llm.messages import Json
from wellread.memory.bench import ASSISTANT, USER
from wellread.memory.histories import written
from wellread.store.memory import chores, proposals, shared, spaces, traces
from wellread.store.memory.items import Evidence, Item, Items

VERSION = 1


def lines(connection: sa.Connection, user: str) -> Iterator[Json]:
    for digest, at in sorted(traces.tombstones(connection, user).items()):
        yield _line("forgotten", digest=digest, at=written(at))
    if not (space := spaces.find(connection, user)):
        return
    items = Items(connection, space)
    every, queued = items.every(), chores.queued(connection, space)
    evidence = items.evidence(each.id for each in every if each.form == "fact")
    for item in sorted(every, key=lambda each: each.form != "message"):
        if item.form == "message":
            name = None if item.subject in (USER, ASSISTANT) else item.subject
            own = {"id": item.key, "thread": item.thread, "role": item.role, "content": item.text, "name": name}
            yield _line("message", **own, **_state(item), queued=item.id in queued)
        elif item.form == "fact":
            own = {"text": item.text, "subject": item.subject, "slot": (item.slot or "").rpartition("|")[2]}
            yield _line("fact", **own, **_state(item), evidence=_evidence(evidence[item.id]))
        else:
            yield _line("episode", id=item.key, text=item.text, subject=item.subject, **_state(item))
    for each in (each for each in proposals.of_space(connection, space) if each.kind != shared.ERASURE):
        yield _line(
            "proposal",
            memory=each.name,
            **{name: getattr(each, name) for name in ("kind", "text", "status", "scope", "reason", "previous", "slot")},
            recorded=written(each.recorded),
            until=written(each.closed_at),
            untrusted=each.untrusted,
            local_only=each.local_only,
            evidence=_evidence(proposals.evidence_of(connection, each)),
        )


def _line(form: str, **fields: object) -> Json:
    return {"type": form, "version": VERSION} | {
        name: value for name, value in fields.items() if value not in (None, False)
    }


def _state(item: Item) -> Json:
    times = {
        "at": item.said,
        "recorded": item.recorded,
        "since": item.since,
        "until": item.until,
        "expires": item.expires,
    }
    flags = {
        name: getattr(item, name) for name in ("withheld", "untrusted", "local_only", "successor", "run", "details")
    }
    return {"memory": item.name} | {name: written(at) for name, at in times.items()} | flags


def _evidence(listed: Sequence[Evidence]) -> list[Json]:
    return [{"message": each.message, "quote": each.quote, "at": written(each.said)} for each in listed]
