"""`Memory` and `Review`: the Python API. Each `memory` and `review` command is a thin call into them."""

import datetime
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import sqlalchemy as sa

from wellread.agent.hooks import Middleware
from wellread.agent.run_store import checked_name
from wellread.agent.tools import AnyTool
from wellread.errors import NotFoundError, UsageError
from wellread.llm.messages import LanguageModel
from wellread.memory import (
    correcting,
    editing,
    episodes,
    forget_requests,
    forgetting,
    lookup,
    procedures,
    scrubbing,
    transfer,
)
from wellread.memory.extraction import ExtractionCost, Extractor, extractor_for
from wellread.memory.lookup import NO_SUCH_MEMORY, Reaches, decisions_on, record_of_proposal, records_of
from wellread.memory.middleware import MemoryMiddleware, memory_tool
from wellread.memory.procedures import with_notices
from wellread.memory.results import Decision, Explanation, ExtractionReport, ImportReport, MemoryHit, MemoryRecord
from wellread.memory.store import MemoryStore
from wellread.memory.transfer import Import, checked_words
from wellread.paths import PathLike
from wellread.redaction import redacted
from wellread.results import Progress, Receipt
from wellread.retrieval.retriever import MODES
from wellread.settings import load_settings, one_of, positive_number
from wellread.store import open_database, proposals, spaces
from wellread.store.keys import owner_of
from wellread.store.memories import MemoryRow, MemoryRows
from wellread.store.proposals import Proposal
from wellread.store.spaces import Space
from wellread.typecheck import typechecked

KINDS = ("semantic", "episodic", "procedural")
When = str | datetime.date
Records = list[MemoryRecord]


@dataclass(frozen=True)
class MemoryParts:
    """What a `Memory` works on. Memories that drew on the `barred` collections are hidden.

    So are other users' rules for a collection or an agent that the caller never `reaches`.
    """

    store: MemoryStore
    extractor: Extractor | None
    barred: frozenset[str] = frozenset()
    reaches: Reaches | None = None


@typechecked
class Memory:
    """The memories of one home. With `user`, it reaches that user's alone; without, each call may name one.

    Any thread may call any method, and other processes may use the same home. `model` reads messages for facts.
    """

    def __init__(
        self,
        home: PathLike | MemoryParts | None = None,
        *,
        user: str | None = None,
        model: str | LanguageModel | None = None,
        preset: str | None = None,
        jobs: int | None = None,
    ) -> None:
        self._user = None if user is None else checked_name("The user", user)
        parts = home if isinstance(home, MemoryParts) else _open_parts(home, model, preset, jobs)
        self._open_store = parts.store
        self._extractor = parts.extractor
        self._barred = parts.barred
        self._reaches = parts.reaches or (lambda scope: True)
        self._is_closed = False
        self.review = Review(self._store, self._user)

    def middleware(self, *, collections: Sequence[str] = ()) -> Middleware:
        """For `Agent(middleware=[…])`. Each run's own user is remembered.

        Rules for a collection apply if the agent searches it with `Library.as_tool`, or if it is named here.
        """
        if self._user is not None:
            raise UsageError("A run names its own user. Make the middleware from a Memory() that has no user=.")
        return MemoryMiddleware(
            self._store(), self._extractor, [collections] if isinstance(collections, str) else collections
        )

    def as_tool(self) -> AnyTool:
        """Lets any `Agent` search the memory of its run's user, by words and dates."""
        if self._user is not None:
            raise UsageError("A run names its own user. Make the tool from a Memory() that has no user=.")
        return memory_tool(MemoryMiddleware(self._store(), None))

    def add(
        self,
        text: str,
        kind: str = "semantic",
        *,
        user: str | None = None,
        team: bool = False,
        expires: When | None = None,
    ) -> MemoryRecord:
        """A procedure is only proposed, and so is a fact for the team."""
        kind, text = one_of(*KINDS)("kind", kind), redacted(transfer.checked_words("The text", text))
        if team and kind != "semantic":
            raise UsageError("Only a fact is added for the team. A rule's scope is chosen when it is approved.")
        if expires is not None and (team or kind == "procedural"):
            raise UsageError("What a reviewer approves does not expire. Revoke it when it is over.")
        store, end = self._store(), _end_of("The expiry", expires)
        space = editing.open_for(store, self._whose(user), [text])
        if team or kind == "procedural":
            return self._record(space, editing.add_proposal(store, space, text, is_team_fact=team))
        add = editing.add_fact if kind == "semantic" else editing.add_episode
        return self._record(space, add(store, space, text, end))

    def add_messages(
        self, messages: Iterable[Any] | str, *, user: str | None = None, extract: bool = True
    ) -> ImportReport:
        """Each has id, thread, role and content, and may have name and at. Giving one again changes nothing."""
        if isinstance(messages, str | Mapping | os.PathLike):
            raise UsageError("add_messages takes a list of messages. For a file, use import_file.")
        return self._importer(user, extract).run(enumerate(messages, 1), None)

    def import_file(
        self,
        path: PathLike,
        *,
        user: str | None = None,
        extract: bool = True,
        progress: Callable[[Progress], None] | None = None,
    ) -> ImportReport:
        """A history or an export, one JSON object a line. With `extract`, messages are queued for the model."""
        lines, warnings = transfer.lines_of(path)
        report = self._importer(user, extract).run(lines, progress)
        report.notices += [f"{path}: {warning}" for warning in warnings]
        return report

    def export(self, *, user: str | None = None) -> list[dict[str, Any]]:
        """Everything of one user, as lines that `add_messages` and `import_file` take."""
        self._settled(user)
        with self._store().database.reading() as connection:
            return [*transfer.export_lines(connection, self._whose(user))]

    def extract(self, *, user: str | None = None, all: bool = False) -> ExtractionReport:
        """Have the model read the queue now: everyone's, or one user's. `all` adds that user's unread messages."""
        extractor = self._with_a_model()
        if all:
            extractor.queue_unread(user := self._whose(user))
        return extractor.drain(self._user if user is None else self._whose(user))

    def extraction_cost(self, *, user: str | None = None) -> ExtractionCost:
        """What `extract(all=True)` would take. Nothing is sent or changed."""
        return self._with_a_model().estimate_unread(self._whose(user))

    def search(
        self,
        query: str,
        k: int = 10,
        *,
        kind: str | None = None,
        user: str | None = None,
        as_of: When | None = None,
        mode: str = "rerank",
        statements: bool = False,
    ) -> list[MemoryHit]:
        """The best `k` of the memories that hold now, or that held on the day `as_of`."""
        k, mode, moment = positive_number("k", k), one_of(*MODES)("mode", mode), _end_of("as_of", as_of)
        query, kinds = transfer.checked_words("The query", query), _kinds(kind, statements)
        hits = lookup.search(
            self._store(),
            self._whose(user),
            self._settled(user),
            query,
            k,
            mode,
            kinds,
            moment,
            self._barred,
            self._reaches,
        )
        return [with_notices(self._store(), each) for each in hits]

    def list(
        self,
        *,
        kind: str | None = None,
        user: str | None = None,
        all: bool = False,
        as_of: When | None = None,
        statements: bool = False,
    ) -> Records:
        """The active ones, oldest first. `all` adds the rest. `statements` gives the facts and the statements alone."""
        if all and as_of is not None:
            raise UsageError("--all lists every memory whatever its dates. Leave out either it or --as-of.")
        self._settled(user)
        found = lookup.listing(
            self._store(),
            self._whose(user),
            _kinds(kind, statements),
            _end_of("as_of", as_of),
            self._barred,
            self._reaches,
            every=all,
        )
        return [with_notices(self._store(), each) for each in found]

    def profile(self, *, user: str | None = None) -> Records:
        """The facts and statements that stand in every prompt, the most important first."""
        space = self._settled(user)
        return lookup.profile_records(self._store(), space) if space else []

    def pin(self, id: str) -> MemoryRecord:
        """Put a fact or a statement in the profile."""
        space = self._holding(id)
        return self._record(space, editing.pin(self._store(), space, id, is_pinned=True))

    def unpin(self, id: str) -> MemoryRecord:
        """Keep it out of the profile. It is still recalled where it fits the question."""
        space = self._holding(id)
        return self._record(space, editing.pin(self._store(), space, id, is_pinned=False))

    def why(self, id: str) -> Explanation:
        """A memory with its evidence, its history and the runs that used it."""
        about = lookup.explain(self._store(), self._holding(id), id, self._barred)
        return replace(about, memory=with_notices(self._store(), about.memory))

    def correct(self, id: str, text: str) -> MemoryRecord:
        """Supersede a fact or a statement, and its other wordings. `text` may be only the new value."""
        space, text = self._holding(id), redacted(transfer.checked_words("The text", text))
        return self._record(space, correcting.correct(self._store(), space, id, text))

    def expire(self, id: str, when: When | None) -> MemoryRecord:
        """Let a fact hold through that day. None lifts its expiry."""
        space = self._holding(id)
        return self._record(space, editing.expire(self._store(), space, id, _end_of("The expiry", when)))

    def forget(self, *ids: str, by: str = "the user", dry_run: bool = False) -> Receipt:
        """Erase these for good, with their words wherever those stand. `dry_run` only tells what would go.

        What was approved for others goes only if it is named here, and this Memory has no `user`.
        """
        owners = {name: self._holding(name).user for name in ids}
        names = {user: [name for name in ids if owners[name] == user] for user in owners.values()}
        return forgetting.erase(self._store(), names, by, as_reviewer=self._user is None, dry_run=dry_run)

    def forget_user(self, user: str, *, by: str = "the user", dry_run: bool = False) -> Receipt:
        """Erase all of a user's memories, proposals and runs, for good. What was approved for others stays."""
        user = self._whose(checked_name("The user", user))
        with self._store().database.reading() as connection:
            theirs = sorted(each for each in forgetting.every_user(connection) if owner_of(each) == user)
        return forgetting.erase(self._store(), dict.fromkeys([user, *theirs]), by, dry_run=dry_run)

    def reindex(self, *, user: str | None = None) -> int:
        """Rebuild a user's index, and switch to this Memory's preset. Gives how many memories were embedded."""
        space = self._settled(user)
        return editing.reindex(self._store(), space) if space else 0

    def close(self) -> None:
        """Waits briefly for the model to read this process's messages. The rest stays queued."""
        if self._extractor and not self._is_closed:
            self._extractor.close()
        self._is_closed = True
        self._open_store.close()
        self._open_store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _store(self) -> MemoryStore:
        if self._is_closed:
            raise UsageError("This Memory is closed. Make a new one.")
        return self._open_store

    def _with_a_model(self) -> Extractor:
        self._store()
        if not self._extractor:
            raise UsageError("No language model is set. Set WELLREAD_MODEL or --model.")
        return self._extractor

    def _whose(self, user: str | None) -> str:
        if self._user and user not in (None, self._user):
            raise UsageError(f"This Memory belongs to {self._user}. Make one for the other user, or one with no user=.")
        return self._user or ("default" if user is None else checked_name("The user", user))

    def _settled(self, user: str | None) -> Space | None:
        """The user's space, after finishing any erasure or episode that a crash left undone."""
        store = self._store()
        scrubbing.finish_scrubbing(store)
        if space := store.find(self._whose(user)):
            episodes.settle(store, space, extracts=bool(self._extractor))
            forget_requests.carry_out_confirmed(store, space)
        return store.find(self._whose(user))

    def _holding(self, name: str) -> Space:
        """The space that has the memory of this id, if this Memory may reach it."""
        scrubbing.finish_scrubbing(self._store())
        with self._store().database.reading() as connection:
            space = spaces.holding(connection, checked_name("The id", name))
        if not space or self._user not in (None, space.user):
            raise NotFoundError(NO_SUCH_MEMORY.format(name))
        return space

    def _importer(self, user: str | None, extract: bool) -> Import:
        return Import(self._store(), self._whose(user), extracts=extract and bool(self._extractor))

    def _record(self, space: Space, row: MemoryRow | Proposal) -> MemoryRecord:
        with self._store().reading(space) as memories:
            return with_notices(self._store(), records_of(memories, [row])[0])


@typechecked
class Review:
    """The queue of proposals. `by` names the person who decides, for the audit log. No tool or hook may decide."""

    def __init__(self, store: Callable[[], MemoryStore], user: str | None) -> None:
        self._store, self._user = store, user

    def waiting(self, *, user: str | None = None) -> list[MemoryRecord]:
        """Oldest first: everyone's, or those that came from one user."""
        with self._store().database.reading() as connection:
            found = proposals.for_reviewers(connection, waiting=True)
            wanted = (each for each in found if user in (None, each.user) and self._user in (None, each.user))
            return [with_notices(self._store(), record_of_proposal(connection, each)) for each in wanted]

    def approve(
        self, id: str, *, by: str, scope: str | None = None, note: str = "", seen: str = "proposed"
    ) -> MemoryRecord:
        """Activate this exact text, for `user`, `user:NAME`, `team`, `collection:NAME` or `agent:NAME`.

        `seen` is the status that the reviewer saw. If it has another by now, nothing changes and this raises.
        """
        store, by, note = self._store(), _person(by), redacted(note)
        with store.database.writing() as connection:
            proposal = self._named(connection, id)
            if proposal.kind != proposals.ERASURE:
                procedures.approve(connection, proposal, scope, by, note, seen)
            else:
                procedures.approve_erasure(connection, proposal, by, seen)
                space = spaces.holding(connection, proposal.name)
                assert space and proposal.previous
                forgetting.forget(
                    store, MemoryRows(connection, space), [proposal.previous], by, Receipt(), as_reviewer=True
                )
            record = record_of_proposal(connection, self._named(connection, id))
        if proposal.kind == proposals.ERASURE:
            scrubbing.scrub(store, Receipt())
        return with_notices(store, record)

    def change_scope(
        self, id: str, scope: str, *, by: str, note: str = "", seen_scope: str | None = None
    ) -> MemoryRecord:
        """Let an active rule apply to another scope instead. If its scope is no longer `seen_scope`, this raises."""
        with self._store().database.writing() as connection:
            rule = self._named(connection, id)
            procedures.change_scope(connection, rule, scope, _person(by), redacted(note), seen_scope)
            return with_notices(self._store(), record_of_proposal(connection, self._named(connection, id)))

    def reject(self, id: str, *, by: str, note: str = "") -> MemoryRecord:
        return self._close(id, "rejected", by, note)

    def revoke(self, id: str, *, by: str, note: str = "") -> MemoryRecord:
        """It holds from the next model call, in runs that are under way too."""
        return self._close(id, "revoked", by, note)

    def edit(
        self, id: str, text: str, *, by: str, scope: str | None = None, note: str = "", seen: str | None = None
    ) -> MemoryRecord:
        """A new version, which needs approval. An active one stays in force until then."""
        store, text = self._store(), redacted(checked_words("The text", text))
        with store.database.reading() as connection:
            proposal = self._named(connection, id)
        space = store.open(proposal.user)
        (vector,) = store.embed(space, [text])
        with store.writing(space) as memories:
            proposal = self._named(memories.connection, id)
            procedures.check_seen(memories.connection, proposal, seen or _open_status(proposal))
            edited = procedures.edit(memories, proposal, text, vector, _person(by), scope, redacted(str(note)))
            return with_notices(store, record_of_proposal(memories.connection, edited))

    def log(self) -> list[Decision]:
        """Every decision, oldest first."""
        with self._store().database.reading() as connection:
            space = spaces.find(connection, self._user) if self._user else None
            own = [each.name for each in proposals.of_space(connection, space)] if space else []
            return decisions_on(connection, own if self._user else None)

    def _close(self, name: str, how: Literal["rejected", "revoked"], by: str, note: str) -> MemoryRecord:
        with self._store().database.writing() as connection:
            procedures.close(connection, self._named(connection, name), how, _person(by), redacted(str(note)))
            return record_of_proposal(connection, self._named(connection, name))

    def _named(self, connection: sa.Connection, name: str) -> Proposal:
        found = proposals.named(connection, checked_name("The id", name))
        if not found or self._user not in (None, found.user):
            raise NotFoundError(f"There is no proposal {name}. `wellread review list` shows those that wait.")
        return found


def memory_on(
    store: MemoryStore,
    extractor: Extractor | None,
    user: str | None,
    barred: frozenset[str] = frozenset(),
    reaches: Reaches | None = None,
) -> Memory:
    """A `Memory` on a store that is open already, as in the server. Do not close it: the store's owner does that."""
    return Memory(MemoryParts(store, extractor, barred, reaches), user=user)


def _open_parts(
    home: PathLike | None, model: str | LanguageModel | None, preset: str | None, jobs: int | None
) -> MemoryParts:
    is_named = not hasattr(model, "reply")
    settings = load_settings(home, preset=preset, jobs=jobs, model=model if is_named else None)
    store = MemoryStore(open_database(settings), settings, has_model=bool(model))
    return MemoryParts(store, extractor_for(store, settings.model if is_named else model))


def _kinds(kind: str | None, statements: bool) -> Sequence[str]:
    if statements and kind not in (None, "semantic"):
        raise UsageError("Statements are listed beside the facts. Leave out the kind.")
    if statements:
        return ["semantic", lookup.STATEMENTS]
    return KINDS if kind is None else [one_of(*KINDS)("kind", kind)]


def _end_of(role: str, when: When | None) -> float | None:
    return None if when is None else transfer.parse_time(role, when, day_ends=True)


def _open_status(proposal: Proposal) -> str:
    """The status that an edit assumes, so that it does not bring back what someone has just turned down."""
    return "active" if proposal.status in ("active", "revoked") else "proposed"


def _person(name: str) -> str:
    return checked_name("The reviewer's name", name)
