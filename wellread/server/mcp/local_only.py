"""A tool's result goes to the client's model, which may be remote. This keeps local-only text out of it."""

from collections.abc import Sequence
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.assistant.agent import Assistant
from wellread.assistant.remembering import AssistantMemory
from wellread.errors import LocalOnlyError
from wellread.memory.prompting import Recollection
from wellread.server.desk import Desk
from wellread.server.hub import Hub
from wellread.store import collections, runs
from wellread.store.memory.proposals import Proposal

LEFT_OUT = "Some memories or rules hold local-only text, and were left out."


class _ShareableMemory(AssistantMemory):
    """The assistant's own model may be local, and would then repeat what it was given."""

    def shareable(self, recalled: Sequence[Recollection]) -> list[Recollection]:
        return [each for each in recalled if not self._is_local_only(each.found.row)]

    def _allowed(self, run: RunContext[Any], recalled: Sequence[Recollection]) -> list[Recollection]:
        kept = self.shareable(recalled)
        step_of(run).notices += [LEFT_OUT] if len(kept) < len(recalled) else []
        return kept

    def _rules(self, run: RunContext[Any]) -> list[Proposal]:
        rules = super()._rules(run)
        step_of(run).notices += [LEFT_OUT] if any(each.local_only for each in rules) else []
        return [each for each in rules if not each.local_only]


class _GuardedAssistant(Assistant):
    """It shares the server's record and its model, and so that model's rate limit."""

    def __init__(self, hub: Hub, memory: AssistantMemory | None) -> None:
        super().__init__(hub.shelf, hub.assistant._blueprint.model, memory)
        self.runs = hub.runs


class Guard:
    """For a local client it holds nothing back. Methods block."""

    def __init__(self, hub: Hub, *, is_client_local: bool) -> None:
        self._hub, self._is_open = hub, is_client_local
        self._memory = _ShareableMemory(hub.memory, hub.extractor)
        remembers = self._memory if hub.settings.memory else None
        self.assistant = hub.assistant if is_client_local else _GuardedAssistant(hub, remembers)

    def collections(self, desk: Desk) -> list[str]:
        barred = self._barred()
        return [name for name in desk.documents.names() if name not in barred]

    def chosen(self, desk: Desk, collection: str | None) -> str:
        if (name := desk.documents.chosen(collection)) in self._barred():
            raise LocalOnlyError(
                f"The collection {name} is local-only, and this client's model may be remote. You may name: "
                f"{', '.join(self.collections(desk)) or 'none'}. If the model is local, the user can start "
                "`wellread mcp --local-client`."
            )
        return name

    def memories(self, recalled: Sequence[Recollection]) -> list[Recollection]:
        return list(recalled) if self._is_open else self._memory.shareable(recalled)

    def rules(self, approved: Sequence[Proposal]) -> list[Proposal]:
        return [each for each in approved if self._is_open or not each.local_only]

    def check_thread(self, desk: Desk, thread: str | None) -> None:
        if self._is_open or thread is None:
            return
        for newest in desk.runs.every(thread=thread, limit=1):
            self.check_run(newest.id)

    def check_run(self, name: str) -> None:
        """With the runs that it continues. A collection may have been marked since one of them read from it."""
        if not self._is_open and self._holds_local_text(name):
            raise LocalOnlyError(
                "This thread holds local-only text, and this client's model may be remote. Ask without a thread."
            )

    def _holds_local_text(self, name: str) -> bool:
        with self._hub.database.reading() as connection:
            marks, sources = (runs.drawn_on(connection, name, field) for field in ("marks", "sources"))
            keys = {each.removeprefix("collection:") for each in sources if each.startswith("collection:")}
            return "local_only" in marks or runs.any_local_only(connection, keys)

    def _barred(self) -> set[str]:
        with self._hub.database.reading() as connection:
            return {each.name for each in collections.every(connection) if each.local_only and not self._is_open}
