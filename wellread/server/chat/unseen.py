"""Remembering the earlier messages of a chat that this server has not seen. They come with no dates."""

from collections.abc import Sequence
from itertools import accumulate

from wellread.llm.messages import Json
from wellread.memory.transfer import written
from wellread.server.desk import Desk
from wellread.store.memories import MemoryRows, earliest_said
from wellread.store.runs import RunRow

MOST_REMEMBERED = 200_000  # characters of the user's unseen messages in one request, since each is embedded
PARTLY_REMEMBERED = "Only the latest part of this long history was remembered. `wellread memory import` takes all."
STEP = 1e-5  # seconds between two of them, which keeps their order
HEAD_START = 1.0  # seconds before all else, which has room for every step of the longest history


def remember_unseen(desk: Desk, row: RunRow, lines: Sequence[Json], after: RunRow | None) -> list[str]:
    """Gives notices. No model reads these, since nobody has asked to pay for that.

    Words that memory has already are left out: their turn may be one of ours, altered or pruned.
    """
    if not lines:
        return []
    with desk.hub.memory.reading(desk.hub.memory.open(row.user)) as items:
        stored = items.texts_among(each["content"] for each in lines)
        start = _earliest_possible(desk, items, row, lines, after)
    new = [each for each in lines if each["content"] not in stored]
    too_early = sum(size > MOST_REMEMBERED for size in accumulate(len(each["content"]) for each in reversed(new)))
    dated = [
        each | {"thread": row.thread, "role": "user", "at": written(start + STEP * place)}
        for place, each in enumerate(new[too_early:], 1)
    ]
    if dated:
        desk.memory.add_messages(dated, extract=False)
    return [PARTLY_REMEMBERED] if too_early else []


def _earliest_possible(
    desk: Desk, items: MemoryRows, row: RunRow, lines: Sequence[Json], after: RunRow | None
) -> float:
    """They follow what is known of their own chat. Anything else in memory may be newer, so they precede it."""
    known = items.keyed("message", (each["id"] for each in lines)).values()
    times = [each.said for each in known if items.resting_on(each.key)]  # many chats open with the same "Hello"
    if after:
        times.append(desk.hub.record.header(after.name)[1].at)
        times += [each.said for each in items.of_runs([after.name]) if each.form == "message"]
    earliest = earliest_said(items.connection, items.space)
    return max(times, default=max((row.updated if earliest is None else earliest) - HEAD_START, 0))
