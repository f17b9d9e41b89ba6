"""A tool's result goes to the client's model, which may be remote. This keeps local-only text out of it."""

from collections.abc import Sequence

from wellread.assistant.remembering import BY_AN_AGENT
from wellread.assistant.scope import FOR_REMOTE_READER, as_context
from wellread.errors import LocalOnlyError
from wellread.memory.middleware import is_local_only
from wellread.memory.prompting import RecalledMemory
from wellread.server.desk import Desk
from wellread.server.desk.runs import Target
from wellread.server.state import AppState
from wellread.store import collections, runs
from wellread.store.proposals import Proposal

LEFT_OUT = "Some memories or rules hold local-only text, and were left out."


class Guard:
    """For a local client it holds nothing back. Methods block."""

    def __init__(self, hub: AppState, *, is_client_local: bool) -> None:
        self._hub, self._is_open = hub, is_client_local

    def target(self, desk: Desk, collection: str | None) -> Target:
        """The run keeps the flags, so they hold for whichever process resumes it."""
        context = as_context(self.chosen(desk, collection), None)
        return Target(self._hub.assistant, context | {FOR_REMOTE_READER: not self._is_open, BY_AN_AGENT: True})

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

    def memories(self, recalled: Sequence[RecalledMemory]) -> list[RecalledMemory]:
        return [each for each in recalled if self._is_open or not is_local_only(self._hub.memory, each.found.row)]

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
