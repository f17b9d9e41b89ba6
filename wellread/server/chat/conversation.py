"""Match a chat request to its thread and run, and store in memory what is new in it.

Clients resend the whole conversation. Chained digests tell which messages are new, and where it branches.
"""

import re
import secrets
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, dropwhile, takewhile

import sqlalchemy as sa

from wellread.agent.run_store import ClientHistory, ClientOptions, checked_name
from wellread.agent.state import ERASED, fitting_length
from wellread.decoding import clean
from wellread.errors import UsageError, WellreadError
from wellread.llm.messages import Json, Message
from wellread.memory import facts, intake
from wellread.memory.erased_words import Tombstones
from wellread.memory.language.speech import sentences
from wellread.memory.language.statements import claims_in
from wellread.memory.middleware import has_memory
from wellread.memory.store import USER
from wellread.memory.transfer import to_iso
from wellread.redaction import redacted
from wellread.server.chat.requests import FOOTER, NOT_READ, ChatRequest, question_in
from wellread.server.citations import NOT_FOUND
from wellread.server.responses import ParameterError
from wellread.server.user_services import ModelTarget, UserServices
from wellread.services import Services
from wellread.store import runs, spaces
from wellread.store.keys import SEPARATOR
from wellread.store.memories import MemoryRows, earliest_said
from wellread.store.runs import ChatTurn, Event, RunRow
from wellread.store.traces import digest

THREAD_HEADERS = ("x-thread-id", "x-openwebui-chat-id")
TEMPORARY = ("temporary:", "local:")  # how Open WebUI names a chat that is not to be kept
RETRY_SECONDS = 3600  # for which the same messages may be a retry
MOST_LOOKED_AT = 200  # recent runs
REPEATED = (
    "This request was made before and had effects, so it was not carried out again. To repeat it, ask in other words."
)
OTHER_FORMAT = (
    "This request was made before with another format, and is not carried out twice. To repeat it, ask in other words."
)
HISTORY_SHARE = 0.4  # of the model's window, for unseen messages
PARTLY_SHOWN = "The model was given only the latest of the earlier messages, since the rest do not fit its window."
LOCKS = 256  # users share them, since each may be a file
NAME = "name"  # in a message's details: what the client called its speaker
MOST_REMEMBERED = 200_000  # characters of the user's unseen messages in one request, since each is embedded
PARTLY_REMEMBERED = "Only the latest part of this long history was remembered. `wellread memory import` takes all."
STEP = 1e-5  # seconds between two of them, which keeps their order
HEAD_START = 1.0  # seconds before all else, which has room for every step of the longest history
TAKEN_BACK = "A fact that only another version of an edited message stated no longer counts."
RECENT_RUNS = 20  # that tell how a chat's client behaves
# Unsupported sentences must not come back as something that was said, even if the client has rewrapped the text.
_FOOTER = re.compile(FOOTER + r"|---\s+>\s*\*\*" + NOT_FOUND.replace(" ", r"\s+"))


@dataclass(frozen=True)
class MatchedRun:
    run: RunRow
    asked: str
    notices: list[str]


def match_or_start_run(
    services: UserServices,
    target: ModelTarget,
    request: ChatRequest,
    headers: Mapping[str, str],
    previous: RunRow | None = None,
    response: Json | None = None,
) -> MatchedRun:
    """The run that answers this request: an earlier one for a retry, and else a new one.

    `previous` is the run that the messages follow, if the client names one. `response` is stored with a new run.
    """
    options = ClientOptions(request.instructions or None, request.answer_schema, response)
    user, task = services.caller.user, question_in(request.task)
    if not task:
        raise ParameterError(
            "messages", f"The last message holds no words of the user's. {NOT_READ} No answer is continued."
        )
    named = next(
        (checked_name(f"The header {name}", headers[name]) for name in THREAD_HEADERS if headers.get(name)), None
    )
    history, names = _history_of(request)
    name = request.spoken[-1].speaker
    chain = _chain(_end_of(services, previous) if previous else digest(user, named or ""), [*history, ("user", task)])
    spoken = [name] if name else []  # two people may say the same
    asked = digest(chain[-1], request.model, *spoken)
    asked_of_any = [digest(chain[-1], model, *spoken) for model in services.runs.models()]
    key = digest(headers["idempotency-key"]) if headers.get("idempotency-key") else None
    is_remembered = not headers.get(THREAD_HEADERS[1], "").startswith(TEMPORARY)
    notices = [] if task == request.task and not request.has_files_in_instructions else [NOT_READ]
    is_lone = not history and not previous
    # So that two copies of a request do not both start a run, even on two servers.
    with services.shared.database.lock(f"chat-{zlib.crc32(ascii(user).encode()) % LOCKS}").held():
        with services.shared.database.reading() as connection:
            known, after = _last_known(connection, user, chain[:-1])
            after = after or previous
            # The server keeps the history for a client that names its thread, and sends none. From a front end
            # that has sent this chat's history before, a lone message opens the chat anew.
            keeps_history = bool(named and is_lone) and (
                bool(headers.get(THREAD_HEADERS[0])) or not _has_sent_history(connection, user, named)
            )
            alike = runs.find_turns(connection, user, "asked", asked_of_any)[::-1]
            if keeps_history:
                after = next(iter(runs.newest(connection, 1, user=user, thread=named)), None)
                last_said = {each.message for each in alike if after and each.run_id == after.id}
                alike = [each for each in alike if each.message in last_said]
            of_this_model = [each for each in alike if each.asked == asked]
            earlier = _at_this_place(connection, of_this_model, after, is_named=bool(named))
            first_said = _at_this_place(connection, alike, after, is_named=bool(named))
            again = _retried(connection, user, asked, earlier, key, headers, options)
            is_regenerated = first_said and _is_regenerated(
                connection, first_said, is_placed=bool(named or not is_lone)
            )
            if keeps_history and first_said and after:
                after = runs.by_id(connection, after.previous_id) if after.previous_id else None
            thread = named or (after.thread if after and _ends_its_thread(connection, after) else None)
            tombstones = Tombstones(connection, user)
        people = [each for each, (role, _) in zip(names, history, strict=True) if role == "user"]
        others = _others_among(services, [*people, name], after)

        def remember_speaker(row: RunRow) -> None:
            if name and row.last_seq == 1 and has_memory(target.agent):
                _remember_named(services, row, name, is_another=name in others)

        if again:
            services.runs.get(again[0].name)  # it may have begun under a wider key
            remember_speaker(again[0])  # the first request may have failed before it got that far
            return MatchedRun(again[0], chain[-1], again[1])
        if is_regenerated and (named or not is_lone) and _was_forgotten(tombstones, task):
            raise WellreadError(
                "That message was forgotten, and is not answered again. To say it anew, open a new chat."
            )
        unseen = _without_forgotten(history[known:], tombstones)
        model = target.agent.runner.resolved.model
        shown = _latest_within(unseen, model.window if model else None)
        if shown != unseen:
            notices.append(PARTLY_SHOWN)
        message = first_said.message if first_said and is_regenerated else secrets.token_hex(8)

        def on_start(connection: sa.Connection, row: RunRow) -> None:
            runs.add_turn(connection, ChatTurn(row.id, user, asked, None, key, message))

        resent = ClientHistory(
            after.id if after else None, shown, message if is_remembered else None, on_start, is_lone, options
        )
        row = services.app_state.run_store.header(services.runs.begin(target, task, thread, resent=resent))[0]
        if is_remembered and services.shared.settings.memory:
            lines = [
                {"id": link, "content": redacted(text), "name": speaker if speaker in others else None}
                for link, (role, text), speaker in zip(chain[known:], unseen, names[known:], strict=False)
                if role == "user" and text != ERASED
            ]
            notices += _remember_unseen(services, row, lines, after)
            if named:
                notices += _follow_edits(services.shared, row, task)
        remember_speaker(row)
    return MatchedRun(row, chain[-1], notices)


def note_reply(services: UserServices, matched: MatchedRun, text: str) -> None:
    """So that the next request, which has this reply in it, is known to follow this run."""
    (answered,) = _chain(matched.asked, [("assistant", _FOOTER.split(text)[0])])
    with services.shared.database.writing() as connection:
        runs.set_answered(connection, matched.run.id, answered)


def _end_of(services: UserServices, row: RunRow) -> str:
    """The digest of the conversation through this run, as it would be if the client had sent all of it."""
    with services.shared.database.reading() as connection:
        turn = runs.turn_of(connection, row.id)
    return (turn and turn.answered) or digest(row.user, "after", row.name)


def _history_of(request: ChatRequest) -> tuple[list[tuple[str, str]], list[str | None]]:
    """The earlier roles and texts, without what the client or this server added to them, and each one's speaker."""
    history, names = list[tuple[str, str]](), list[str | None]()
    for message in request.history:
        text = question_in(message.text) if message.role == "user" else _FOOTER.split(message.text)[0]
        if text or message.role != "user":
            history.append((message.role, text))
            names.append(message.speaker)
    return history, names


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
    return [(role, text[: fitting_length(text, room // 2)]) for role, text in unseen[-2:]]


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
        return runs.is_newest_turn(connection, earlier) or bool(row and _still_opens_the_chat(connection, earlier, row))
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
    options: ClientOptions,
) -> tuple[RunRow, list[str]] | None:
    """The same messages are a retry if the client says so, if the reply never arrived, or if they had an effect."""
    if key:
        earlier = next(iter(runs.find_turns(connection, user, "request", [key])), None)
        if earlier and earlier.asked != asked:
            raise UsageError("That Idempotency-Key was used for other messages. Give each request its own.")
    row = runs.by_id(connection, earlier.run_id) if earlier else None
    if not earlier or not row:
        return None
    events = runs.events(connection, row.id)
    if not key and ((time.time() - row.updated > RETRY_SECONDS and row.status != "waiting") or not events[0].payload):
        return None
    had_effects = any(each.envelope.get("effects") in ("external", "idempotent") for each in events)
    before = ClientOptions(**{name: events[0].payload.get(name) for name in vars(options)})
    if before != options and not (key or had_effects or row.status == "waiting"):
        return None  # otherwise a system message that tells the time would make a retry pay twice
    if before.schema != options.schema:
        raise WellreadError(OTHER_FORMAT)
    is_open = row.status in ("running", "waiting") or (earlier.answered is None and row.status != "cancelled")
    if key or is_open or headers.get("x-stainless-retry-count", "0") != "0":
        return row, []
    return (row, [REPEATED]) if had_effects else None


def _last_known(connection: sa.Connection, user: str, chain: Sequence[str]) -> tuple[int, RunRow | None]:
    """How many messages this server has seen, through the last reply that it gave, and that reply's run."""
    places = {link: place for place, link in enumerate(chain, 1)}
    found = runs.find_turns(connection, user, "answered", chain)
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


def _others_among(services: UserServices, names: Sequence[str | None], after: RunRow | None) -> set[str]:
    """Of the names on a chat's user messages, those that are not the user's.

    Many clients put their one user's name on every message, so a single name is the user's. Among several, only
    the user's name in Wellread is, since a wrong guess would supersede true facts.
    """
    speakers = {name and name.casefold() for name in names}
    if any(names) and after and (space := services.shared.memory_store.find(after.user)):
        # The client may send no history, or only the end of it.
        key = services.app_state.run_store.header(after.name)[1].envelope.get("message")
        with services.shared.memory_store.reading(space) as items:
            for before in items.keyed("message", [key] if key else []).values():
                speakers |= {before.details.get(NAME)} | (set() if before.subject == USER else {None})
    own = (USER, services.caller.user.rpartition(SEPARATOR)[2].casefold())
    return {name for name in names if name and name.casefold() not in own} if len(speakers) > 1 else set()


def _remember_named(services: UserServices, row: RunRow, name: str, *, is_another: bool) -> None:
    """Store a task before its run does, since the run knows no speaker but its user."""
    started = services.app_state.run_store.header(row.name)[1]
    if not (key := started.envelope.get("message")) or not started.payload:
        return
    with services.shared.database.reading() as connection:
        is_local_only = "local_only" in runs.drawn_on(connection, row.name, "marks")
    text, speaker = clean(started.payload["task"]), name if is_another else None
    draft = intake.message(key, row.thread, "user", text, started.at, row.user, speaker)
    draft = replace(draft, run=row.name, local_only=is_local_only, details={"is_task": True, NAME: name.casefold()})
    space = services.shared.memory_store.open(row.user)
    intake.store_messages(
        services.shared.memory_store,
        space,
        [intake.parse_message(draft, services.shared.memory_store.interpreter(space))],
        extracts=bool(services.shared.extractor),
        is_new_speech=True,
    )


def _remember_unseen(services: UserServices, row: RunRow, lines: Sequence[Json], after: RunRow | None) -> list[str]:
    """Store the earlier messages that this server has not seen, and give notices. No model is paid to read them.

    Words that memory has already are left out: their turn may be one of ours, altered or pruned.
    """
    if not lines:
        return []
    with services.shared.memory_store.reading(services.shared.memory_store.open(row.user)) as items:
        stored = items.texts_among(each["content"] for each in lines)
        start = _earliest_possible(services, items, row, lines, after)
    new = [each for each in lines if each["content"] not in stored]
    too_early = sum(size > MOST_REMEMBERED for size in accumulate(len(each["content"]) for each in reversed(new)))
    dated = [
        each | {"thread": row.thread, "role": "user", "at": to_iso(start + STEP * place)}
        for place, each in enumerate(new[too_early:], 1)
    ]
    if dated:
        services.memory.add_messages(dated, extract=False)
    return [PARTLY_REMEMBERED] if too_early else []


def _earliest_possible(
    services: UserServices, items: MemoryRows, row: RunRow, lines: Sequence[Json], after: RunRow | None
) -> float:
    """They follow what is known of their own chat. Anything else in memory may be newer, so they precede it."""
    known = items.keyed("message", (each["id"] for each in lines)).values()
    times = [each.said for each in known if items.resting_on(each.key)]  # many chats open with the same "Hello"
    if after:
        times.append(services.app_state.run_store.header(after.name)[1].at)
        times += [each.said for each in items.of_runs([after.name]) if each.form == "message"]
    earliest = earliest_said(items.connection, items.space)
    return max(times, default=max((row.updated if earliest is None else earliest) - HEAD_START, 0))


def _has_sent_history(connection: sa.Connection, user: str, thread: str | None) -> bool:
    for row in runs.newest(connection, RECENT_RUNS, user=user, thread=thread):
        started = _start_of(connection, row.id)
        if started.payload.get("history") or (row.previous_id and not started.envelope.get("is_lone")):
            return True
    return False


def _follow_edits(shared: Services, latest: RunRow, task: str) -> list[str]:
    """Let only the current version of each edited message count in memory, and give notices.

    Only for a thread that the client named: otherwise an edit looks like another chat that opens alike.
    """
    with shared.database.reading() as connection:
        kept, replaced = _versions(connection, latest)
    space = shared.memory_store.find(latest.user) if kept else None
    return [TAKEN_BACK] if space and facts.choose_versions(shared.memory_store, space, kept, replaced, task) else []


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
