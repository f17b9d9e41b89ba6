"""Which version of each edited message a named chat now stands on."""

from collections import defaultdict

import sqlalchemy as sa

from wellread.memory import withdrawing
from wellread.server.hub import Hub
from wellread.store import runs
from wellread.store.runs import RunRow

TAKEN_BACK = "A fact that only another version of an edited message stated no longer counts."


def follow_edits(hub: Hub, latest: RunRow, task: str) -> list[str]:
    """Gives notices. Only for a thread that the client named: else an edit looks like another chat that opens alike."""
    with hub.database.reading() as connection:
        kept, replaced = _versions(connection, latest)
    space = hub.memory.find(latest.user) if kept else None
    return [TAKEN_BACK] if space and withdrawing.choose_versions(hub.memory, space, kept, replaced, task) else []


def _versions(connection: sa.Connection, latest: RunRow) -> tuple[set[str], set[str]]:
    """Where the thread forks: the ids of the messages that lead to this run, and of those sent in their place."""
    rows = {each.id: each for each in runs.newest(connection, None, user=latest.user, thread=latest.thread)}
    following = defaultdict(list)
    for each in rows.values():
        following[each.previous_id].append(each.id)
    kept, replaced, row = set[str](), set[str](), rows.get(latest.id)
    while row:
        if len(following[row.previous_id]) > 1:
            said = {id_: _message_of(connection, id_) for id_ in following[row.previous_id]}
            if own := said[row.id]:
                kept.add(own)
                replaced.update(filter(None, said.values()))
        row = rows.get(row.previous_id or 0)
    return kept, replaced - kept


def _message_of(connection: sa.Connection, run: int) -> str | None:
    """None unless it is known to stand directly after the run before, with no unseen messages between."""
    started = runs.events(connection, run, through=1)[0]
    return started.envelope.get("message") if started.payload.get("history") == [] else None
