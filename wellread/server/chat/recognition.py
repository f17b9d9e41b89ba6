"""Clients resend the whole conversation. Chained digests tell what is new in it, and where it branches."""

import secrets
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, dropwhile, takewhile

import sqlalchemy as sa

from wellread.agent.api import window_of
from wellread.agent.record import Resent, checked_name
from wellread.agent.state import ERASED
from wellread.agent.transcript import fitting
from wellread.errors import UsageError, WellreadError
from wellread.llm.messages import Message
from wellread.memory.erased_words import Tombstones
from wellread.memory.language.speech import sentences
from wellread.memory.language.statements import claims_in
from wellread.memory.middleware import has_memory
from wellread.redaction import redacted
from wellread.server.chat import speakers
from wellread.server.chat.requests import ChatRequest
from wellread.server.chat.side_tasks import NOT_READ, question_in
from wellread.server.chat.unseen import remember_unseen
from wellread.server.chat.versions import follow_edits, has_sent_history
from wellread.server.desk import Desk
from wellread.server.desk.runs import Target
from wellread.server.replies import Refused
from wellread.store import runs, spaces, turns
from wellread.store.memories import MemoryRows
from wellread.store.runs import RunRow
from wellread.store.traces import digest
from wellread.store.turns import ChatTurn

THREAD_HEADERS = ("x-thread-id", "x-openwebui-chat-id")
TEMPORARY = ("temporary:", "local:")  # how Open WebUI names a chat that is not to be kept
FOOTER = "\n\n---\n"  # before the sources and notes that this server adds to an answer
RETRY_SECONDS = 3600  # for which the same messages may be a retry
MOST_LOOKED_AT = 200  # recent runs
REPEATED = (
    "This request was made before and had effects, so it was not carried out again. To repeat it, ask in other words."
)
HISTORY_SHARE = 0.4  # of the model's window, for unseen messages
PARTLY_SHOWN = "The model was given only the latest of the earlier messages, since the rest do not fit its window."
LOCKS = 256  # users share them, since each may be a file


@dataclass(frozen=True)
class Recognised:
    run: RunRow
    asked: str
    notices: list[str]


def recognise(desk: Desk, target: Target, request: ChatRequest, headers: Mapping[str, str]) -> Recognised:
    """The run that answers this request: an earlier one for a retry, and else a new one."""
    user, task = desk.caller.user, question_in(request.task)
    if not task:
        raise Refused("messages", f"The last message holds no words of the user's. {NOT_READ} No answer is continued.")
    named = next(
        (checked_name(f"The header {name}", headers[name]) for name in THREAD_HEADERS if headers.get(name)), None
    )
    history = [
        (role, question_in(text) if role == "user" else text.partition(FOOTER)[0]) for role, text in request.history
    ]
    kept = [place for place, (role, text) in enumerate(history) if text or role != "user"]
    history, names, name = [history[at] for at in kept], [request.names[at] for at in kept], request.names[-1]
    chain = _chain(digest(user, named or ""), [*history, ("user", task)])
    spoken = [name] if name else []  # two people may say the same
    asked = digest(chain[-1], request.model, *spoken)
    asked_of_any = [digest(chain[-1], model, *spoken) for model in desk.runs.models()]
    key = digest(headers["idempotency-key"]) if headers.get("idempotency-key") else None
    is_remembered = not headers.get(THREAD_HEADERS[1], "").startswith(TEMPORARY)
    notices = [] if task == request.task else [NOT_READ]
    # So that two copies of a request do not both start a run, even on two servers.
    with desk.hub.database.lock(f"chat-{zlib.crc32(ascii(user).encode()) % LOCKS}").held():
        with desk.hub.database.reading() as connection:
            known, after = _last_known(connection, user, chain[:-1])
            # The server keeps the history for a client that names its thread, and sends none. From a front end
            # that has sent this chat's history before, a lone message opens the chat anew.
            keeps_history = bool(named and not history) and (
                bool(headers.get(THREAD_HEADERS[0])) or not has_sent_history(connection, user, named)
            )
            alike = turns.find(connection, user, "asked", asked_of_any)[::-1]
            if keeps_history:
                after = next(iter(runs.newest(connection, 1, user=user, thread=named)), None)
                last_said = {each.message for each in alike if after and each.run_id == after.id}
                alike = [each for each in alike if each.message in last_said]
            earlier, first_said = (
                _at_this_place(connection, some, after, is_named=bool(named))
                for some in ((each for each in alike if each.asked == asked), alike)
            )
            again = _retried(connection, user, asked, earlier, key, headers)
            is_regenerated = first_said and _is_regenerated(connection, first_said, is_placed=bool(history or named))
            if keeps_history and first_said and after:
                after = runs.by_id(connection, after.previous_id) if after.previous_id else None
            thread = named or (after.thread if after and _ends_its_thread(connection, after) else None)
            tombstones = Tombstones(connection, user)
        people = [each for each, (role, _) in zip(names, history, strict=True) if role == "user"]
        others = speakers.others_among(desk, [*people, name], after)

        def remember_named(row: RunRow) -> None:
            if name and row.last_seq == 1 and has_memory(target.agent):
                speakers.remember_named(desk, row, name, is_another=name in others)

        if again:
            desk.runs.get(again[0].name)  # it may have begun under a wider key
            remember_named(again[0])  # the first request may have failed before it got that far
            return Recognised(again[0], chain[-1], again[1])
        if is_regenerated and (history or named) and _was_forgotten(tombstones, task):
            raise WellreadError(
                "That message was forgotten, and is not answered again. To say it anew, open a new chat."
            )
        unseen = _without_forgotten(history[known:], tombstones)
        shown = _latest_within(unseen, window_of(target.agent))
        notices += [] if shown == unseen else [PARTLY_SHOWN]
        message = first_said.message if first_said and is_regenerated else secrets.token_hex(8)

        def on_start(connection: sa.Connection, row: RunRow) -> None:
            turns.add(connection, ChatTurn(row.id, user, asked, None, key, message))

        resent = Resent(after.id if after else None, shown, message if is_remembered else None, on_start, not history)
        row = desk.hub.record.header(desk.runs.begin(target, task, thread, resent=resent))[0]
        if is_remembered and desk.hub.settings.memory:
            lines = [
                {"id": link, "content": redacted(text), "name": speaker if speaker in others else None}
                for link, (role, text), speaker in zip(chain[known:], unseen, names[known:], strict=False)
                if role == "user" and text != ERASED
            ]
            notices += remember_unseen(desk, row, lines, after)
            notices += follow_edits(desk.hub, row, task) if named else []
        remember_named(row)
    return Recognised(row, chain[-1], notices)


def _latest_within(unseen: list[tuple[str, str]], window: int | None) -> list[tuple[str, str]]:
    """More would be summarised, at the cost of a call for each window's worth."""
    if not window:
        return unseen
    room = int(HISTORY_SHARE * window)
    sizes = accumulate(Message("user", text).tokens for _, text in reversed(unseen))
    fit = len(list(takewhile(lambda size: size <= room, sizes)))
    if fit == len(unseen):
        return unseen
    if whole := list(dropwhile(lambda each: each[0] != "user", unseen[len(unseen) - fit :])):
        return whole
    return [(role, text[: fitting(text, room // 2)]) for role, text in unseen[-2:]]


def note_reply(desk: Desk, recognised: Recognised, text: str) -> None:
    """So that the next request, which has this reply in it, is known to follow this run."""
    (answered,) = _chain(recognised.asked, [("assistant", text.partition(FOOTER)[0])])
    with desk.hub.database.writing() as connection:
        turns.set_answered(connection, recognised.run.id, answered)


def _chain(start: str, said: Sequence[tuple[str, str]]) -> list[str]:
    """Clients trim and rewrap, so white space does not count."""
    links = [start]
    for role, text in said:
        links.append(digest(links[-1], role, "".join(text.replace("\u200b", "").split())))
    return links[1:]


def _at_this_place(
    connection: sa.Connection,
    newest_first: Iterable[ChatTurn],
    after: RunRow | None,
    *,
    is_named: bool,
) -> ChatTurn | None:
    """Of the turns that had these messages, the latest that followed the same run."""
    for turn in newest_first:
        if is_named:  # the name tells its chat from one that opens alike
            return turn
        row = runs.by_id(connection, turn.run_id)
        if row and row.previous_id == (after and after.id):
            return turn
    return None


def _is_regenerated(connection: sa.Connection, earlier: ChatTurn, *, is_placed: bool) -> bool:
    """Not if it was edited to something else in between. A lone message may as well open a new chat."""
    row = runs.by_id(connection, earlier.run_id)
    if not row or not is_placed:
        return turns.is_newest(connection, earlier) or bool(row and _still_opens_the_chat(connection, earlier, row))
    since = takewhile(lambda each: each.id > row.id, runs.newest(connection, MOST_LOOKED_AT, user=row.user))
    return not any(
        each.previous_id == row.previous_id and (row.previous_id or each.thread == row.thread) for each in since
    )


def _still_opens_the_chat(connection: sa.Connection, opener: ChatTurn, row: RunRow) -> bool:
    """Whether the user's latest request goes on from it, and saying it anew would tell memory nothing."""
    latest = next(iter(runs.newest(connection, 1, user=opener.user)), None)
    if not latest or time.time() - latest.updated > RETRY_SECONDS:
        return False
    while latest and latest.id > row.id:
        latest = runs.by_id(connection, latest.previous_id) if latest.previous_id else None
    space = spaces.find(connection, opener.user) if latest and latest.id == row.id else None
    stored = MemoryRows(connection, space).keyed("message", [opener.message]).values() if space else ()
    return any(each.until is None and each.expires is None for each in stored)


def _retried(
    connection: sa.Connection,
    user: str,
    asked: str,
    earlier: ChatTurn | None,
    key: str | None,
    headers: Mapping[str, str],
) -> tuple[RunRow, list[str]] | None:
    """The same messages are a retry if the client says so, if the reply never arrived, or if they had an effect."""
    if key:
        earlier = next(iter(turns.find(connection, user, "request", [key])), None)
        if earlier and earlier.asked != asked:
            raise UsageError("That Idempotency-Key was used for other messages. Give each request its own.")
    row = runs.by_id(connection, earlier.run_id) if earlier else None
    if not earlier or not row:
        return None
    events = runs.events(connection, row.id)
    if not key and ((time.time() - row.updated > RETRY_SECONDS and row.status != "waiting") or not events[0].payload):
        return None
    had_effects = any(each.envelope.get("effects") in ("external", "idempotent") for each in events)
    is_open = row.status in ("running", "waiting") or (earlier.answered is None and row.status != "cancelled")
    if key or is_open or headers.get("x-stainless-retry-count", "0") != "0":
        return row, []
    return (row, [REPEATED]) if had_effects else None


def _last_known(connection: sa.Connection, user: str, chain: Sequence[str]) -> tuple[int, RunRow | None]:
    """How many messages this server has seen, through the last reply that it gave, and that reply's run."""
    places = {link: place for place, link in enumerate(chain, 1)}
    found = turns.find(connection, user, "answered", chain)
    last = max(found, key=lambda each: (places[each.answered or ""], each.run_id), default=None)
    return (places[last.answered or ""], runs.by_id(connection, last.run_id)) if last else (0, None)


def _ends_its_thread(connection: sa.Connection, row: RunRow) -> bool:
    return runs.newest(connection, 1, user=row.user, thread=row.thread)[0].id == row.id


def _without_forgotten(said: Sequence[tuple[str, str]], tombstones: Tombstones) -> list[tuple[str, str]]:
    """What follows a forgotten message may repeat it, so no later reply is kept either."""
    kept, is_tainted = [], False
    for role, text in said:
        is_forgotten = _was_forgotten(tombstones, text)
        is_tainted |= is_forgotten
        kept.append((role, ERASED if is_forgotten or (is_tainted and role == "assistant") else text))
    return kept


def _was_forgotten(tombstones: Tombstones, text: str) -> bool:
    text = redacted(text)

    def wordings() -> Iterator[str]:
        parsed = sentences(text)
        yield from (text, *(each.text for each in parsed), *(each.text for each in claims_in(parsed, time.time())))

    return tombstones.cover(wordings(), "", None)
