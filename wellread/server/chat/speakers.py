"""Which of a chat's messages are the user's own, and which are other people's."""

from collections.abc import Sequence
from dataclasses import replace

from wellread.decoding import clean
from wellread.memory import intake
from wellread.memory.store import USER
from wellread.server.desk import Desk
from wellread.store import runs
from wellread.store.keys import SEPARATOR
from wellread.store.runs import RunRow

NAME = "name"  # in a message's details: what the client called its speaker


def others_among(desk: Desk, names: Sequence[str | None], after: RunRow | None) -> set[str]:
    """Of the names on a chat's user messages, those that are not the user's.

    Many clients put their one user's name on every message, so a single name is the user's. Among several, only
    the user's name in Wellread is, since a wrong guess would supersede true facts.
    """
    speakers = {name and name.casefold() for name in names}
    if any(names) and after and (space := desk.hub.memory.find(after.user)):
        # The client may send no history, or only the end of it.
        key = desk.hub.record.header(after.name)[1].envelope.get("message")
        with desk.hub.memory.reading(space) as items:
            for before in items.keyed("message", [key] if key else []).values():
                speakers |= {before.details.get(NAME)} | (set() if before.subject == USER else {None})
    own = (USER, desk.caller.user.rpartition(SEPARATOR)[2].casefold())
    return {name for name in names if name and name.casefold() not in own} if len(speakers) > 1 else set()


def remember_named(desk: Desk, row: RunRow, name: str, *, is_another: bool) -> None:
    """Store a task before its run does, since the run knows no speaker but its user."""
    hub, started = desk.hub, desk.hub.record.header(row.name)[1]
    if not (key := started.envelope.get("message")) or not started.payload:
        return
    with hub.database.reading() as connection:
        is_local_only = "local_only" in runs.drawn_on(connection, row.name, "marks")
    text, speaker = clean(started.payload["task"]), name if is_another else None
    draft = intake.message(key, row.thread, "user", text, started.at, row.user, speaker)
    draft = replace(draft, run=row.name, local_only=is_local_only, details={"is_task": True, NAME: name.casefold()})
    space = hub.memory.open(row.user)
    intake.take(hub.memory, space, [intake.read(draft)], extracts=bool(hub.extractor), is_new_speech=True)
