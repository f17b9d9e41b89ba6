"""What a reviewer does."""

from collections.abc import Callable
from typing import Literal

import sqlalchemy as sa

from wellread.agent.record import checked_name
from wellread.errors import NotFoundError
from wellread.memory import forgetting, procedures, scrubbing
from wellread.memory.lookup import decision_of, record_of_proposal
from wellread.memory.results import Decision, MemoryRecord
from wellread.memory.store import MemoryStore
from wellread.memory.transfer import checked_words
from wellread.redaction import redacted
from wellread.results import Receipt
from wellread.store import proposals, spaces
from wellread.store.memories import MemoryRows
from wellread.store.proposals import Proposal
from wellread.typecheck import typechecked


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
            return [record_of_proposal(connection, each) for each in wanted]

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
        return record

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
        with store.writing(space) as items:
            proposal = self._named(items.connection, id)
            procedures.check_seen(items.connection, proposal, seen or _open_status(proposal))
            edited = procedures.edit(items, proposal, text, vector, _person(by), scope, redacted(str(note)))
            return record_of_proposal(items.connection, edited)

    def log(self) -> list[Decision]:
        """Every decision, oldest first."""
        with self._store().database.reading() as connection:
            space = spaces.find(connection, self._user) if self._user else None
            own = [each.name for each in proposals.of_space(connection, space)] if space else []
            return [decision_of(row) for row in proposals.audit(connection, own if self._user else None)]

    def _close(self, name: str, how: Literal["rejected", "revoked"], by: str, note: str) -> MemoryRecord:
        with self._store().database.writing() as connection:
            procedures.close(connection, self._named(connection, name), how, _person(by), redacted(str(note)))
            return record_of_proposal(connection, self._named(connection, name))

    def _named(self, connection: sa.Connection, name: str) -> Proposal:
        found = proposals.named(connection, checked_name("The id", name))
        if not found or self._user not in (None, found.user):
            raise NotFoundError(f"There is no proposal {name}. `wellread review list` shows those that wait.")
        return found


def _open_status(proposal: Proposal) -> str:
    """What an edit counts as having seen, so that it does not bring back what someone has just turned down."""
    return "active" if proposal.status in ("active", "revoked") else "proposed"


def _person(name: str) -> str:
    return checked_name("The reviewer's name", name)
