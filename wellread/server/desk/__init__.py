"""One caller's view of the server. Whatever is not theirs does not exist. Methods block, unless they are async."""

from dataclasses import replace
from functools import cached_property

from wellread.errors import NotFoundError
from wellread.memory import episodes, forgetting, procedures, prompting, scrubbing
from wellread.memory.api import Memory, memory_on
from wellread.memory.middleware import LONGEST_QUERY
from wellread.memory.prompting import RecalledMemory
from wellread.memory.results import Explanation
from wellread.results import Receipt
from wellread.retrieval.retriever import checked_query
from wellread.server.access import Caller
from wellread.server.desk.documents import Documents
from wellread.server.desk.reviews import Reviews
from wellread.server.desk.runs import OwnRuns
from wellread.server.state import AppState
from wellread.store import proposals, runs, spending
from wellread.store.proposals import Proposal
from wellread.store.spending import Spending


class Desk:
    def __init__(self, hub: AppState, caller: Caller, address: str) -> None:
        """`address` is the server's as this caller reached it. Links use it unless a public URL is set."""
        self.hub, self.caller = hub, caller
        self.address = (hub.settings.public_url or address).rstrip("/")
        self.documents = Documents(hub, caller)
        self.runs = OwnRuns(hub, caller, self.documents)
        self.reviews = Reviews(hub, caller, self.documents)

    @cached_property
    def memory(self) -> Memory:
        """Bound to the caller's user. Decide on proposals through `reviews`, which checks the role."""
        return memory_on(self.hub.memory, self.hub.extractor, self.caller.user, self.documents.barred)

    def statements(self, query: str) -> list[RecalledMemory]:
        """What a prompt may be given: never a question, an instruction or a reply of the assistant. Best first."""
        store, query = self.hub.memory, checked_query(query)[:LONGEST_QUERY]
        scrubbing.finish_scrubbing(store)
        space = store.open(self.caller.user)
        episodes.settle(store, space, extracts=bool(self.hub.extractor))
        return prompting.statements(store, space, query, None)

    def rules(self) -> list[Proposal]:
        """Those approved for the caller or the team."""
        with self.hub.database.reading() as connection:
            active = proposals.active(connection, [procedures.scope_of_user(self.caller.user), procedures.TEAM])
        return [each for each in active if each.kind == "procedural"]

    def why(self, name: str) -> Explanation:
        """Other users' runs that used a shared rule are left out."""
        about = self.memory.why(name)
        with self.hub.database.reading() as connection:
            own = {each.name for each in runs.newest(connection, None, user=self.caller.user)} if about.uses else set()
        return replace(about, uses=[each for each in about.uses if each.run in own])

    def forget(self, name: str, *, dry_run: bool = False) -> Receipt:
        """What was approved for others goes only if a reviewer names it. Otherwise reviewers are asked."""
        self.memory.why(name)  # another's memory does not exist
        store, user = self.hub.memory, self.caller.user
        is_reviewer = self.caller.has("reviewer")
        receipt = forgetting.erase(store, {user: [name]}, user, as_reviewer=is_reviewer, dry_run=dry_run)
        with self.hub.database.reading() as connection:
            own = {each.name for each in runs.newest(connection, None, user=user)}
        return replace(
            receipt,
            places=[] if dry_run else ["the record", "your memory index"],
            texts={id_: text for id_, text in receipt.texts.items() if self._may_read(id_)},
            prompts=[each for each in receipt.prompts if each in own],
        )

    def _may_read(self, name: str) -> bool:
        """A team fact's erasure also takes it from other users' replies."""
        try:
            self.memory.why(name)
        except NotFoundError:
            return False
        return True

    def usage(self, month: str | None = None) -> list[Spending]:
        """An admin sees everyone's."""
        with self.hub.database.reading() as connection:
            user = None if self.caller.has("admin") else self.caller.user
            return spending.of_month(connection, month or spending.this_month(), user)
