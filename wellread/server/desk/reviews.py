"""The review queue. A reviewer sees proposals with their quoted evidence, and nothing else of other users."""

from collections.abc import Sequence
from dataclasses import replace

from wellread.assistant.trials import NothingToTry, both_sides, try_rule
from wellread.errors import NotFoundError
from wellread.evaluation import suites
from wellread.evaluation.rule_trials import CasesTried, try_on_cases
from wellread.memory import forgetting
from wellread.memory.api import memory_on
from wellread.memory.lookup import record_of_proposal
from wellread.memory.results import Decision, MemoryRecord
from wellread.results import Receipt, Trial
from wellread.retrieval.retriever import checked_query
from wellread.server.access import Caller
from wellread.server.desk.documents import Documents
from wellread.server.state import AppState
from wellread.store import evaluation, proposals

TRIED = 3  # recent questions
MOST_CASES = 10


class Reviews:
    def __init__(self, hub: AppState, caller: Caller, documents: Documents) -> None:
        self._hub, self._caller, self._documents = hub, caller, documents
        self._review = memory_on(hub.memory, None, None).review

    def count_waiting(self) -> int:
        """0 for a caller who is no reviewer."""
        with self._hub.database.reading() as connection:
            return len(proposals.for_reviewers(connection, waiting=True)) if self._caller.has("reviewer") else 0

    def every(self, *, active: bool = False) -> list[MemoryRecord]:
        """Everyone's that wait, or that are active. Oldest first."""
        self._caller.require("reviewer")
        with self._hub.database.reading() as connection:
            return [
                record_of_proposal(connection, each) for each in proposals.for_reviewers(connection, waiting=not active)
            ]

    def get(self, name: str) -> MemoryRecord:
        self._caller.require("reviewer")
        with self._hub.database.reading() as connection:
            if found := proposals.named(connection, name) if name.isprintable() else None:
                return record_of_proposal(connection, found)
        raise NotFoundError("There is no such proposal.")

    def approve(self, name: str, scope: str | None = None, note: str = "", seen: str = "proposed") -> MemoryRecord:
        proposal = self.get(name)
        self._check_scope(scope or proposal.scope)
        return self._review.approve(proposal.id, by=self._caller.user, scope=scope, note=note, seen=seen)

    def effect_of(self, request: MemoryRecord) -> Receipt | None:
        """What approving a waiting request to erase would take. It holds no other user's words."""
        if request.form != "erasure" or request.status == "erased" or not request.replaces:
            return None
        names = {request.user: [request.replaces]}
        plan = forgetting.erase(self._hub.memory, names, self._caller.user, as_reviewer=True, dry_run=True)
        return replace(plan, texts={name: text for name, text in plan.texts.items() if name in plan.proposals})

    def reject(self, name: str, note: str = "") -> MemoryRecord:
        return self._review.reject(self.get(name).id, by=self._caller.user, note=note)

    def revoke(self, name: str, note: str = "") -> MemoryRecord:
        return self._review.revoke(self.get(name).id, by=self._caller.user, note=note)

    def edit(
        self, name: str, text: str, scope: str | None = None, note: str = "", seen: str | None = None
    ) -> MemoryRecord:
        proposal = self.get(name)
        self._check_scope(scope or "")
        return self._review.edit(proposal.id, text, by=self._caller.user, scope=scope, note=note, seen=seen)

    def _check_scope(self, scope: str) -> None:
        kind, _, collection = scope.partition(":")
        if kind == "collection" and not self._caller.reads(collection):
            raise NotFoundError("That collection is not yours.")

    def _on_questions(self, name: str, questions: Sequence[str] = (), collection: str | None = None) -> list[Trial]:
        """With the reviewer's own questions, memories, collections and budget, since the proposer's are private."""
        hub, rule, asked = self._hub, self.get(name), [checked_query(each) for each in questions]
        chosen = self._documents.chosen(collection)
        return try_rule(hub.retriever, hub.memory, hub.model, rule.id, asked, TRIED, self._caller.user, chosen)

    def _on_cases(self, name: str) -> CasesTried:
        """The reviewer's own latest cases of the assistant. Other cases are private, or lie in the server's files."""
        hub, (_, *sides) = self._hub, both_sides(self._hub.memory, self.get(name).id)
        suite = suites.kept(hub.database, self._caller.user)
        with hub.database.reading() as connection:
            rows = evaluation.cases_of(connection, self._caller.user)
        allowed = {each.name for each in rows if self._documents.barred.isdisjoint(each.drew_on)}
        own = [
            each
            for each in suite.cases
            if each.id in allowed and each.collection and self._caller.reads(each.collection)
        ]
        return try_on_cases(
            hub.retriever, [replace(suite, cases=own[-MOST_CASES:])], lambda *_: hub.assistant, sides, self._caller.user
        )

    def trials(self, name: str, questions: Sequence[str], collection: str | None) -> tuple[list[Trial], CasesTried]:
        try:
            return self._on_questions(name, questions, collection), self._on_cases(name)
        except NothingToTry:
            if not (cases := self._on_cases(name)).trials:
                raise
            return [], cases

    def log(self) -> list[Decision]:
        """Newest first."""
        self._caller.require("reviewer")
        return self._review.log()[::-1]
