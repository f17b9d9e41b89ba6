"""The driver with Temporal: wake the run's workflow, and follow its log while workers take the steps."""

import asyncio
import heapq
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial

from wellread.agent.announcing import announced
from wellread.agent.record import Record
from wellread.agent.session import Listener
from wellread.agent.state import FINAL, State
from wellread.dispatch import Dispatcher, TemporalError
from wellread.errors import StoreError
from wellread.events import TextDelta, ToolFinished, ToolStarted
from wellread.llm.messages import Json
from wellread.store import runs
from wellread.store.runs import Event, RunRow

log = logging.getLogger(__name__)
QUIET_SECONDS = 5
_NEGLECTED = "Run %s waits for a worker. If all that have its agent are busy, or there is none, start one: %s"
READS = 3  # a restart of the database may cut one off


@dataclass(frozen=True)
class Handover:
    dispatcher: Dispatcher
    route: str
    listener: Listener | None
    limits: Json | None = None
    text_of: Callable[[State], str] | None = None  # of an agent that logs its text as it is written
    has_aftercare: bool = True


async def hand_over(record: Record, row: RunRow, how: Handover) -> tuple[RunRow, State]:
    """A caller who gives up leaves the run going."""
    state = await asyncio.to_thread(_resumed, record, row, how.limits)
    follower = _Follower(record, row, state, how)
    follower.tell_text()
    if how.listener and state.children:
        await asyncio.to_thread(follower.take_up_subagents, state, "")
    if state.status in FINAL:
        return row, state
    try:
        workflow = await how.dispatcher.wake_run(
            row.id, row.name, how.route, is_followed=how.has_aftercare, streams=bool(how.listener)
        )
    except TemporalError as error:
        raise TemporalError(f"{error} Run {row.name} is saved, and goes on once Temporal answers.") from error
    if state.status == "waiting":  # only a worker can tell whether its tools have changed
        await follower.until(asyncio.ensure_future(how.dispatcher.ended(workflow)))
    await follower.until(None)
    return row, state


def _resumed(record: Record, row: RunRow, limits: Json | None) -> State:
    """It is on record before the wake-up, which the sweep can then repair."""
    state = record.read(row.name)[1]
    if state.end or limits:
        with record.amending(row.name) as (_, state, append):
            if state.status not in FINAL:
                append(Event("resumed", {"limits": limits or {}}))
    return state


class _Follower:
    def __init__(self, record: Record, row: RunRow, state: State, how: Handover) -> None:
        self._record, self._row, self._state, self._how = record, row, state, how
        self._seen = {row.id: state.seq}
        self._prefixes = {row.id: ""}  # a subagent's calls are told as its parent's
        self._open_calls: set[tuple[int, str]] = set()
        self._told, self._is_taken_up = 0, False

    def take_up_subagents(self, parent: State, prefix: str) -> None:
        """Those that were at work before this follower came."""
        for key, name in parent.children.items():
            if (call := parent.calls.get(key)) and not call.outcome:
                row, state = self._record.read(name)
                self._seen[row.id], self._prefixes[row.id] = state.seq, f"{prefix}{key}/"
                self.take_up_subagents(state, self._prefixes[row.id])

    async def until(self, looked_at: "asyncio.Future[None] | None") -> None:
        """Until it is not running, or while it still waits, until a worker has `looked_at` it."""
        woken, loop = asyncio.Event(), asyncio.get_running_loop()
        with ExitStack() as stack:
            if looked_at:
                looked_at.add_done_callback(lambda _: woken.set())
                stack.callback(looked_at.cancel)
            alarm, each_event = partial(loop.call_soon_threadsafe, woken.set), bool(self._how.listener or looked_at)
            stack.enter_context(self._record.lookout.following(self._seen, alarm, each_event=each_event))
            while self._state.status == ("waiting" if looked_at else "running"):
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), QUIET_SECONDS)
                was_quiet, is_over = not woken.is_set(), looked_at and looked_at.done()
                woken.clear()
                for id_, event in await self._news():
                    self._tell(id_, event)
                if looked_at and is_over:
                    return looked_at.result()
                if was_quiet and not self._is_taken_up:
                    await asyncio.to_thread(self._say_if_neglected)

    async def _news(self) -> list[tuple[int, Event]]:
        for _ in range(READS - 1):
            try:
                return await asyncio.to_thread(self._read)
            except StoreError as error:
                log.debug("The log of run %s is read again: %s", self._row.name, error)
        return await asyncio.to_thread(self._read)

    def _read(self) -> list[tuple[int, Event]]:
        with self._record.database.reading() as connection:
            self._record.row(connection, self._row.name)  # it may have been erased
            news, unread = dict[int, list[Event]](), list(self._seen)
            while unread:
                id_ = unread.pop()
                news[id_] = runs.events(connection, id_, self._seen.get(id_, 0))
                for event in news[id_]:
                    if self._how.listener and event.kind == "delegated":
                        child = self._record.row(connection, event.envelope["child"])
                        self._prefixes[child.id] = f"{self._prefixes[id_]}{event.envelope['call']}/"
                        unread.append(child.id)
        logs = ([(id_, event) for event in events] for id_, events in news.items())
        return list(heapq.merge(*logs, key=lambda each: each[1].at))  # which keeps each log's own order

    def _tell(self, id_: int, event: Event) -> None:
        self._seen[id_], self._is_taken_up, listener = event.seq, True, self._how.listener
        if is_own := id_ == self._row.id:
            self._state.apply(event)
        call = id_, event.envelope.get("call", "")
        if not listener or (event.kind == "called" and call in self._open_calls):  # as to take a subagent's report
            return
        if event.kind == "called":
            self._open_calls.add(call)
        elif event.kind in ("held", "returned"):
            self._open_calls.discard(call)
        if is_own and event.kind == "shown":
            self.tell_text()
        elif is_own and event.kind == "replied" and not self._how.text_of and event.payload.get("text"):
            listener(TextDelta(self._row.name, event.payload["text"]))
        for each in announced(self._row.name, event) if event.payload else ():  # erasure blanks it
            if is_own:
                listener(each)
            elif isinstance(each, ToolStarted | ToolFinished):
                listener(replace(each, call=self._prefixes[id_] + each.call))

    def tell_text(self) -> None:
        if self._how.listener and self._how.text_of and (new := self._how.text_of(self._state)[self._told :]):
            self._told += len(new)
            self._how.listener(TextDelta(self._row.name, new))

    def _say_if_neglected(self) -> None:
        self._is_taken_up = True
        with self._record.lock(self._row).attempted(0) as is_unattended:
            if is_unattended:
                file = self._state.start.envelope.get("file")
                command = f"wellread worker --agent {file}" if file else "wellread worker"
                log.warning(_NEGLECTED, self._row.name, command)
