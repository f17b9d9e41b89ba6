"""Which version of each edited message a named chat now stands on."""

from collections import defaultdict

import sqlalchemy as sa

from wellread.memory import facts
from wellread.server.state import AppState
from wellread.store import runs
from wellread.store.runs import Event, RunRow

TAKEN_BACK = "A fact that only another version of an edited message stated no longer counts."
RECENT_RUNS = 20  # that tell how a chat's client behaves


def has_sent_history(connection: sa.Connection, user: str, thread: str | None) -> bool:
    for row in runs.newest(connection, RECENT_RUNS, user=user, thread=thread):
        started = _start_of(connection, row.id)
        if started.payload.get("history") or (row.previous_id and not started.envelope.get("is_lone")):
            return True
    return False


def follow_edits(hub: AppState, latest: RunRow, task: str) -> list[str]:
    """Gives notices. Only for a thread that the client named: else an edit looks like another chat that opens alike."""
    with hub.database.reading() as connection:
        kept, replaced = _versions(connection, latest)
    space = hub.memory.find(latest.user) if kept else None
    return [TAKEN_BACK] if space and facts.choose_versions(hub.memory, space, kept, replaced, task) else []


def _versions(connection: sa.Connection, latest: RunRow) -> tuple[set[str], set[str]]:
    """Where the thread forks: the ids of the messages that lead to this run, and of those sent in their place.

    Only a fork after a known reply is sure to be an edit. A second opening may come from a client that sends
    no history, or has lost it. One that trims its history can seem to fork wherever an exchange is repeated.
    """
    rows = {each.id: each for each in runs.newest(connection, None, user=latest.user, thread=latest.thread)}
    following = defaultdict(list)
    for each in rows.values():
        following[each.previous_id].append(each.id)
    trimmed = max(
        (id_ for id_ in following.pop(None, ()) if _start_of(connection, id_).payload.get("history")), default=0
    )
    kept, replaced, row = set[str](), set[str](), rows.get(latest.id)
    while row:
        if len(following[row.previous_id]) > 1:
            said = {id_: _message_of(connection, id_) for id_ in following[row.previous_id]}
            if own := said[row.id]:
                kept.add(own)
                replaced.update(message for id_, message in said.items() if message and id_ > trimmed)
        row = rows.get(row.previous_id or 0)
    return kept, replaced - kept


def _message_of(connection: sa.Connection, run: int) -> str | None:
    """None unless it is known to stand directly after the run before, with no unseen messages between."""
    started = _start_of(connection, run)
    return started.envelope.get("message") if started.payload.get("history") == [] else None


def _start_of(connection: sa.Connection, run: int) -> Event:
    return runs.events(connection, run, through=1)[0]
