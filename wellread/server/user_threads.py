"""One caller's conversations: listing, renaming, branching, exporting and erasing. Methods block, unless async."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import sqlalchemy as sa

from wellread.agent.results import Run, iso
from wellread.agent.run_store import ClientHistory
from wellread.agent.state import ERASED, FINAL
from wellread.decoding import clean
from wellread.errors import NotFoundError, RunError, UsageError
from wellread.ingest import uploading
from wellread.memory import facts, thread_erasure
from wellread.redaction import redacted
from wellread.results import Answer, Receipt
from wellread.server.citations import NOT_FOUND, ImageBlocker, escape_markdown, label_of
from wellread.server.state import ActiveRun
from wellread.server.user_documents import DocumentInfo
from wellread.server.user_services import UserServices
from wellread.store import collections, runs, threads
from wellread.store.documents import labels
from wellread.store.runs import Event, RunRow
from wellread.store.threads import ThreadHead

LONGEST_TITLE, LONGEST_EXCERPT = 200, 160
MOST_WORDS = 12  # of a search
STOP_SECONDS = 10  # for a cancelled run to let go, since a tool may be finishing
NO_SUCH_THREAD = "There is no such conversation."
HAD_EFFECTS = "That answer had effects, so it is not made again. To repeat them, ask anew."


@dataclass(frozen=True)
class ThreadSummary:
    """`title` is the first question, until it is renamed. `excerpt` has the words that were searched for."""

    id: str
    title: str
    updated: str
    excerpt: str | None = None


@dataclass(frozen=True)
class ExportedSource:
    n: int
    label: str
    quote: str


@dataclass(frozen=True)
class ExportedTurn:
    """`previous` is the run before it. One that an edit or a regeneration has replaced is not `is_current`."""

    run: str
    previous: str | None
    is_current: bool
    at: str
    status: str
    question: str
    answer: str
    sources: list[ExportedSource]
    unsupported: list[str]


@dataclass(frozen=True)
class ExportedThread:
    id: str
    title: str
    turns: list[ExportedTurn]


class RunTree:
    """A thread's runs. An edit or a regeneration gives a run a sibling, and the newest is the one that counts."""

    def __init__(self, newest_first: Sequence[RunRow]) -> None:
        self.rows = {each.id: each for each in reversed(newest_first)}
        self._following = defaultdict[int | None, list[RunRow]](list)
        for each in self.rows.values():
            self._following[each.previous_id if each.previous_id in self.rows else None].append(each)

    def named(self, run: str) -> RunRow:
        if row := next((each for each in self.rows.values() if each.name == run), None):
            return row
        raise NotFoundError("There is no such question in this conversation.")

    def versions(self, row: RunRow) -> list[RunRow]:
        """Oldest first, with itself."""
        return self._following[row.previous_id if row.previous_id in self.rows else None]

    def branch(self, through: str = "") -> list[RunRow]:
        """Oldest first, up to the newest run that follows from that one, or from any."""
        reached = {self.named(through).id} if through else set(self.rows)
        for each in self.rows.values():
            reached |= {each.id} if each.previous_id in reached else set()
        found = [self.rows[max(reached)]] if reached else []
        while found and found[-1].previous_id in self.rows:
            found.append(self.rows[found[-1].previous_id or 0])
        return found[::-1]


class UserThreads:
    def __init__(self, services: UserServices) -> None:
        self._services, self._shared, self._user = services, services.shared, services.caller.user
        self.sources = services.runs.sources

    def every(self, limit: int, query: str = "") -> list[ThreadSummary]:
        """The one that was used last comes first."""
        words = list(dict.fromkeys(clean(query).lower().split()))
        if len(words) > MOST_WORDS:
            raise UsageError(f"Search for at most {MOST_WORDS} words.")
        with self._shared.database.reading() as connection:
            found: Iterable[tuple[ThreadHead, str]]
            if words:
                found = threads.matching(connection, self._user, words)
            else:
                found = ((each, "") for each in threads.heads(connection, self._user))
            shown = list(islice((each for each in found if self._may_read(connection, each[0].name)), limit))
            summaries = _summaries(connection, [head for head, _ in shown])
        return [
            replace(each, excerpt=_excerpt(text, words)) if text and _title(text) != each.title else each
            for each, (_, text) in zip(summaries, shown, strict=True)
        ]

    def get(self, name: str) -> ThreadSummary:
        with self._shared.database.reading() as connection:
            found = threads.heads(connection, self._user, name) if name.isprintable() else []
            if not found or not self._may_read(connection, name):
                raise NotFoundError(NO_SUCH_THREAD)
            return _summaries(connection, found)[0]

    def create(self) -> ThreadSummary:
        """So that sources can be chosen, or files attached, before the first question."""
        with self._shared.database.writing() as connection:
            threads.save(connection, self._user, name := secrets.token_hex(6))
        return self.get(name)

    def rename(self, name: str, title: str) -> ThreadSummary:
        """With an empty title, it is known by its first question again."""
        self.get(name)
        if len(title := " ".join(clean(title).split())) > LONGEST_TITLE:
            raise UsageError(f"A title has at most {LONGEST_TITLE} characters. Shorten it.")
        with self._shared.database.writing() as connection:
            threads.save(connection, self._user, name, title=redacted(title) or None)
        return self.get(name)

    def tree(self, name: str) -> RunTree:
        self.get(name)
        with self._shared.database.reading() as connection:
            return RunTree(runs.newest(connection, None, roots_only=True, user=self._user, thread=name))

    def limit(self, name: str | None, collection: str, ids: Sequence[str]) -> str:
        """To these documents and folders. With no name, a new conversation."""
        self.sources.choose(name := self.get(name).id if name else secrets.token_hex(6), collection, ids)
        return name

    def usual_collection(self) -> str:
        """For a new conversation: the one that was asked last, or else the server's own, unless it is empty."""
        documents = self._services.documents
        with self._shared.database.reading() as connection:
            last = runs.newest(connection, 1, roots_only=True, user=self._user)
        asked = []
        with suppress(NotFoundError):  # it may have been asked under a wider key
            asked = [self._services.runs.model_of(each.name) for each in last]
        names = documents.names()
        with self._shared.database.reading() as connection:
            for name in (*asked, documents.chosen(None), *names):
                found = collections.find(connection, name) if name in names else None
                if found and labels(connection, found, None).paths:
                    return name
        return documents.chosen(None)

    def suggestions(self, collection: str | None, name: str = "") -> list[str]:
        collection = self._services.documents.chosen(collection)
        paths = self.sources.paths_for(self.get(name).id, collection) if name else ()
        with self._shared.database.reading() as connection:
            found = collections.find(connection, collection)
            version = found and (found.key, collections.current(connection, found).last_change)
        return self._services.app_state.suggestions(collection, paths, version) if version else []

    def detach(self, name: str, document: str) -> None:
        documents = self._services.documents
        if not (found := [each for each in documents.attached(self.get(name).id) if str(each.id) == document]):
            raise NotFoundError("No such file is attached to this conversation.")
        uploading.erase_attached(self._shared.ingester, found[0].path)

    def attach(self, name: str | None, file: str, data: bytes, collection: str | None) -> tuple[str, DocumentInfo]:
        """With no name, to a new conversation. A file that is refused makes none."""
        documents = self._services.documents
        name = self.get(name).id if name else secrets.token_hex(6)
        collection = documents.chosen(collection or self.sources.collection_of(name))
        self.sources.check_collection(name, collection)
        added = documents.attach(file, data, collection, name)
        self.sources.tie(name, collection)
        return name, added

    async def ask(self, name: str, model: str, question: str, after: str, key: str | None = None) -> ActiveRun:
        """Go on from the run `after`, which may be an earlier version. With none, from the latest."""
        if not name or not after:
            return await self._services.runs.ask(model, question, name or None, key=key)
        return await self._start(name, after, "after", question, model, key)

    async def regenerate(self, name: str, run: str, question: str | None = None, key: str | None = None) -> ActiveRun:
        """Answer that run's question again, or another in its place. The earlier version stays."""
        return await self._start(name, run, "instead", question, None, key)

    async def stop(self, run: str) -> Run:
        """It may have ended meanwhile."""
        with suppress(RunError):
            await asyncio.to_thread(self._services.runs.cancel, run)
        stopped = await asyncio.to_thread(self._services.runs.get, run)
        if job := self._services.app_state.run_manager.job_of(stopped.id):
            await asyncio.wait([job.task], timeout=STOP_SECONDS)
        return stopped

    def learned(self, name: str) -> list[str]:
        """The facts, statements and rules that memory has from this conversation alone."""
        return thread_erasure.learned_in(self._shared.memory_store, self._user, self.get(name).id).texts

    async def erase(self, name: str, *, keeps_learned: bool) -> Receipt:
        for row in (await asyncio.to_thread(self.tree, name)).rows.values():
            if row.status not in FINAL:
                await self.stop(row.name)
        return await asyncio.to_thread(self._erase, name, keeps_learned)

    def export(self, name: str) -> ExportedThread:
        tree = self.tree(name)
        current, names = {each.id for each in tree.branch()}, {id_: each.name for id_, each in tree.rows.items()}
        turns = [
            exported(self._services.runs.get(row.name), names.get(row.previous_id or 0), is_current=row.id in current)
            for row in tree.rows.values()
        ]
        return ExportedThread(name, self.get(name).title, turns)

    def _erase(self, name: str, keeps_learned: bool) -> Receipt:
        self._services.documents.drop_attached(name)  # first, so that a crash leaves a conversation to delete again
        receipt = thread_erasure.erase_thread(self._shared.memory_store, self._user, name, keeps_learned=keeps_learned)
        notices = receipt.notices if self._services.caller.has("admin") else []  # they may name the server's files
        return replace(receipt, places=["the record", "your memory index"], notices=notices)

    async def _start(
        self,
        name: str,
        run: str,
        place: Literal["after", "instead"],
        question: str | None,
        model: str | None,
        key: str | None,
    ) -> ActiveRun:
        services = self._services
        services.app_state.run_manager.reserve()
        row = (await asyncio.to_thread(self.tree, name)).named(run)
        target = await asyncio.to_thread(lambda: services.runs.target(model or services.runs.model_of(run)))

        def begin() -> str:
            with self._shared.database.reading() as connection:
                events = runs.events(connection, row.id)
            asked = events[0].payload.get("task", "")
            is_again = place == "instead" and (question is None or question.split() == asked.split())
            if is_again and asked in ("", ERASED):
                raise UsageError("That question has been erased. Ask it anew.")
            if is_again and any(each.envelope.get("effects") == "external" for each in events):
                raise RunError(HAD_EFFECTS)
            message = _message_of(row, events[0]) if is_again else secrets.token_hex(8)
            after = row.id if place == "after" else row.previous_id
            unseen = [] if place == "after" else [(role, text) for role, text in events[0].payload.get("history", ())]
            history = ClientHistory(after, unseen, message, lambda *_: None, is_lone=True)
            task = asked if is_again else question or ""
            started = services.runs.begin(target, task, name, key=key, resent=history)
            self._follow_edits(name, started, task, row if place == "instead" else None)
            return started

        job = await services.app_state.run_manager.advance(target.agent, await asyncio.to_thread(begin))
        if place == "instead" and row.status in ("running", "waiting"):
            await self.stop(run)
        return job

    def _follow_edits(self, name: str, latest: str, task: str, replaced: RunRow | None) -> None:
        """Only the questions that lead to the latest count in memory, as with the chat endpoint's edits."""
        tree, store = self.tree(name), self._shared.memory_store
        forks = [each for each in tree.branch(latest) if len(tree.versions(each)) > 1]
        if not forks or not (space := store.find(self._user)):
            return
        with self._shared.database.reading() as connection:

            def messages(rows: Iterable[RunRow]) -> set[str]:
                said = (_message_of(each, runs.events(connection, each.id, through=1)[0]) for each in rows)
                return set(filter(None, said))

            others = (each for fork in forks for each in tree.versions(fork))
            # A chat client that sends no history opens its thread anew each time, which is no edit.
            edits = (each for each in others if each.previous_id or not runs.turn_of(connection, each.id))
            kept, away = messages(forks), messages([*edits, *filter(None, [replaced])])
        facts.choose_versions(store, space, kept, away - kept, task)

    def _may_read(self, connection: sa.Connection, name: str) -> bool:
        """It may have been held under a wider key of the same user."""
        if not (barred := self._services.documents.barred):
            return True
        rows, chosen = (
            runs.newest(connection, None, user=self._user, thread=name),
            threads.find(connection, self._user, name),
        )
        read = {
            source
            for each in runs.envelopes(connection, [row.id for row in rows])
            for source in each.get("sources", ())
        }
        read |= runs.drawn_on(connection, rows[-1].name, "sources") if rows else set()
        return barred.isdisjoint([*read, f"collection:{chosen and chosen.collection}"])


def exported(run: Run, previous: str | None = None, *, is_current: bool = True) -> ExportedTurn:
    checked = run.output if isinstance(run.output, Answer) else None
    return ExportedTurn(
        run=run.id,
        previous=previous,
        is_current=is_current,
        at=run.updated,
        status=run.status,
        question=run.task,
        answer=run.answer or (checked.answer if checked else ""),
        sources=[
            ExportedSource(each.n, label_of(each), each.query or each.quote)
            for each in (checked.citations if checked else ())
        ],
        unsupported=checked.unsupported if checked else [],
    )


def answer_as_markdown(turn: ExportedTurn) -> str:
    """With its sources. No image in it loads by itself where it is pasted."""
    sources = [f"- [{each.n}] {escape_markdown(each.label)}: “{' '.join(each.quote.split())}”" for each in turn.sources]
    parts = [turn.answer.strip()]
    if turn.status != "completed":
        parts.append({"cancelled": "*Stopped.*"}.get(turn.status, "*Not finished.*"))
    for heading, lines in ((NOT_FOUND, [f"- {each}" for each in turn.unsupported]), ("Sources", sources)):
        parts += [f"{heading}:", "\n".join(lines)] if lines else []
    return ImageBlocker().feed("\n\n".join(filter(None, parts)), is_last=True)


def thread_as_markdown(thread: ExportedThread) -> str:
    parts = [f"# {escape_markdown(thread.title)}"]
    for turn in (each for each in thread.turns if each.is_current):
        question = ImageBlocker().feed(turn.question, is_last=True)
        parts += ["## Question", question, "## Answer", answer_as_markdown(turn)]
    return "\n\n".join(parts) + "\n"


def _message_of(row: RunRow, started: Event) -> str | None:
    """As `RunContext.task_id`."""
    message: str | None = started.envelope.get("message", f"{row.name}-{started.envelope['nonce'][:4]}")
    return message


def _summaries(connection: sa.Connection, heads: Sequence[ThreadHead]) -> list[ThreadSummary]:
    tasks = threads.tasks(connection, [each.opener for each in heads if each.opener and not each.title])
    return [
        ThreadSummary(
            each.name,
            each.title or (_title(tasks[each.opener]) or ERASED if each.opener else "New conversation"),
            iso(each.updated),
        )
        for each in heads
    ]


def _title(question: str) -> str:
    line = " ".join(clean(question[: 2 * LONGEST_TITLE]).split())
    return line if len(line) <= LONGEST_TITLE else f"{line[: LONGEST_TITLE - 1]}…"


def _excerpt(text: str, words: Sequence[str]) -> str:
    line = " ".join(text.split())
    first = min((at for word in words if (at := line.lower().find(word)) >= 0), default=0)
    start = line.rfind(" ", 0, max(first - LONGEST_EXCERPT // 4, 0)) + 1
    start = max(start, first - LONGEST_EXCERPT // 2)
    return "…" * (start > 0) + line[start : start + LONGEST_EXCERPT] + "…" * (start + LONGEST_EXCERPT < len(line))
