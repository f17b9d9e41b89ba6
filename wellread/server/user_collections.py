"""Creating, renaming and deleting collections, as one caller."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from wellread.agent.api import Agent
from wellread.agent.state import FINAL
from wellread.citations import Citations
from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.memory import scrubbing
from wellread.memory.middleware import collections_searched_by
from wellread.results import Receipt
from wellread.server.access import Caller
from wellread.server.responses import ForbiddenError
from wellread.server.state import AppState
from wellread.settings import collection_name
from wellread.store import collections, documents, evaluation, keys, proposals, renaming, runs
from wellread.store.collections import Collection


@dataclass(frozen=True, kw_only=True)
class CollectionContents:
    """What a collection holds, and what names it. Deleting it ends all of these."""

    name: str
    documents: int
    attachments: int  # of conversations
    rules: int  # active or proposed
    keys: int  # that are limited to it, alone or with others
    members: int
    cases: int
    unfinished_runs: int


def check_name(app_state: AppState, name: str) -> str:
    """For a collection that is about to be made or renamed. Collections and agents share one list of model ids."""
    name = collection_name("The collection's name", name)
    if taken := next((each for each in app_state.agents if each.casefold() == name.casefold()), None):
        raise UsageError(f"This server has a model named {taken}, so a collection cannot be. Choose another name.")
    return name


def collections_named_by(agent: Agent) -> list[str]:
    """Those that its code searches, also through its subagents."""
    cited = (each for config in agent.config.with_descendants() for each in config.middleware_of_type(Citations))
    return [*(each.collection for each in cited), *collections_searched_by(agent.config.reachable_tools())]


class UserCollections:
    def __init__(self, app_state: AppState, caller: Caller) -> None:
        self._app_state, self._shared, self._caller = app_state, app_state.services, caller

    def missing(self) -> list[str]:
        """Those that the caller is limited to, and that do not exist yet."""
        with self._shared.database.reading() as connection:
            return [name for name in self._caller.collections or () if not collections.find(connection, name)]

    def create(self, name: str) -> CollectionContents:
        """It takes an admin, or a key that is limited to that name."""
        name = check_name(self._app_state, name)
        if self._caller.collections is None:
            self._caller.require("admin")
        elif not self._caller.reads(name):
            raise ForbiddenError(f"You are limited to other collections than {name}. Ask an admin to create it.")
        with self._shared.database.reading() as connection:
            _refuse_if_taken(connection, name)
        created = self._shared.ingester.open_for_writing(name)
        with self._shared.database.reading() as connection:
            return _contents(connection, created)

    def contents(self, name: str) -> CollectionContents:
        with self._shared.database.reading() as connection:
            return _contents(connection, self._managed(connection, name))

    def rename(self, name: str, new_name: str) -> CollectionContents:
        contents = self.contents(name)
        if new_name == name:
            return contents
        new_name = check_name(self._app_state, new_name)
        with self._held(name):
            running = self._app_state.runs.list(status="running")
            if any(each.collection == name and not each.interrupted for each in running):
                raise WellreadError(f"A question about {name} is being answered. Try again in a moment.")
            with self._shared.database.writing() as connection:
                collection = self._managed(connection, name)
                _refuse_if_taken(connection, new_name, collection)
                _refuse_if_promised(connection, name, new_name, self._shared.settings.oidc_collections)
                renaming.rename(connection, collection, new_name)
                for rule in proposals.active(connection, [f"collection:{new_name}"]):
                    proposals.log(connection, rule, "moved", self._caller.user, f"The collection was named {name}.")
                return _contents(connection, collections.current(connection, collection))

    def delete(self, name: str) -> CollectionContents:
        """Gives what went. Conversations stay, with the words that they quoted."""
        self.contents(name)
        with self._held(name):
            with self._shared.database.writing() as connection:
                collection = self._managed(connection, name)
                contents = _contents(connection, collection)
                for run in _unfinished_runs(connection, name):
                    ending = runs.Event("ended", {"status": "cancelled"}, {"reason": "Its collection was deleted."})
                    self._app_state.run_store.opened(connection, run)[2](ending)
                renaming.delete(connection, collection, self._caller.user)
            try:
                self._shared.index_sync.drop_all(collection)
            finally:
                scrubbing.scrub(self._shared.memory_store, Receipt(), even_if_clean=True)
        return contents

    def _managed(self, connection: sa.Connection, name: str) -> Collection:
        self._caller.require("admin")
        if found := collections.find(connection, name) if name.isprintable() and self._caller.reads(name) else None:
            return found
        raise NotFoundError("There is no such collection. It may have been renamed or deleted.")

    @contextmanager
    def _held(self, name: str) -> Iterator[None]:
        """Refuses while anything that goes by the name would be cut off, or would make the collection anew."""
        for agent in self._app_state.agents.values():
            if name in collections_named_by(agent):
                raise WellreadError(
                    f"The code of the agent {agent.name} searches {name} by that name. Change or stop that agent first."
                )
        with self._shared.ingester.ingest_lock(name).attempted(0) as is_idle:
            with self._shared.database.reading() as connection:
                has_uploads = renaming.has_uploads_to_read(connection, name)
            if has_uploads or not is_idle:
                raise WellreadError(f"Files are being read into {name}. Wait for that to end, or stop it.")
            yield


def _refuse_if_taken(connection: sa.Connection, name: str, own: Collection | None = None) -> None:
    if any(each.name.casefold() == name.casefold() and each != own for each in collections.every(connection)):
        raise WellreadError(f"There is a collection named {name} already. Choose another name.")


def _refuse_if_promised(connection: sa.Connection, old: str, new: str, for_newcomers: Sequence[str]) -> None:
    """A key or a rule may be made before its collection, and was then not meant for these documents."""
    lists = [each.collections for each in keys.every(connection) if not each.revoked]
    lists += [each.collections for each in keys.every_member(connection)]
    if any(each and new in each and old not in each for each in (*lists, for_newcomers)):
        raise WellreadError(f"Someone has access to the name {new}, and would gain these documents. Choose another.")
    if proposals.active(connection, [f"collection:{new}"]):
        raise WellreadError(f"A rule is active for the name {new}, and would apply here. Revoke it, or choose another.")


def _unfinished_runs(connection: sa.Connection, name: str) -> list[str]:
    return [row.name for row, _ in runs.asking_about(connection, name) if row.status not in FINAL]


def _contents(connection: sa.Connection, collection: Collection) -> CollectionContents:
    name = collection.name
    return CollectionContents(
        name=name,
        documents=len(documents.every(connection, collection)),
        attachments=len(documents.attachments(connection, collection)),
        rules=sum(not each.closed for each in proposals.with_scope(connection, f"collection:{name}")),
        keys=sum(name in (each.collections or ()) and not each.revoked for each in keys.every(connection)),
        members=sum(name in (each.collections or ()) for each in keys.every_member(connection)),
        cases=sum(each.content.get("collection") == name for each in evaluation.cases_of(connection, None)),
        unfinished_runs=len(_unfinished_runs(connection, name)),
    )
