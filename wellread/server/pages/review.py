"""The review queue: proposals for reviewers, and for everyone their own tool calls that wait."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response

from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.evaluation.rule_trials import CasesTried
from wellread.memory.results import MemoryRecord
from wellread.results import Trial
from wellread.server.desk import Desk
from wellread.server.doors import AtDesk
from wellread.server.pages import rendering
from wellread.server.pages.addresses import address, see_other
from wellread.server.pages.forms import Field, Note, PageNumber, Sent, Words
from wellread.server.pages.paging import PAGE_SIZE, sheet_of
from wellread.server.replies import described

router = APIRouter(prefix="/review")
MOST_QUESTIONS = 5


@dataclass
class ProposalForm:
    """A proposal's page is one form, so that no button drops what was chosen or typed for another."""

    sent: Sent
    seen: Field = ""
    scope: Field = ""
    note: Note = ""
    text: Words = ""
    questions: Words = ""
    collection: Field = ""

    def rewords(self, proposal: MemoryRecord) -> bool:
        return "text" in self.sent and not _is_same(self.text, proposal.text)


Filled = Annotated[ProposalForm, Depends()]


@router.get("")
def show_queue(
    desk: AtDesk, show: Literal["waiting", "active", "log"] = "waiting", page: PageNumber = 1, done: str = ""
) -> Response:
    rows: Sequence[object] = []
    if show == "log":
        rows = desk.reviews.log()
    elif show == "active" or desk.caller.has("reviewer"):
        rows = desk.reviews.every(active=show == "active")
    held = desk.runs.every(status="waiting", limit=PAGE_SIZE + 1) if show == "waiting" else []
    return rendering.page(
        desk,
        "review",
        show=show,
        sheet=sheet_of(rows, page, "/review", show=show),
        held=[desk.runs.get(each.id) for each in held[:PAGE_SIZE]],
        more_are_held=len(held) > PAGE_SIZE,
        done=done,
    )


@router.get("/{id}")
def show_proposal(desk: AtDesk, id: str, done: str = "") -> Response:
    return _proposal(desk, desk.reviews.get(id), ProposalForm(set()), done=done)


@router.post("/{id}/approve")
def approve(desk: AtDesk, id: str, form: Filled) -> Response:
    proposal, scope, seen = desk.reviews.get(id), form.scope or None, form.seen or "proposed"
    try:
        if seen == "revoked" and proposal.form == "rule" and not scope:
            raise UsageError("Choose whom it applies to.")
        if form.rewords(proposal):
            proposal, seen = desk.reviews.edit(id, form.text, scope, seen=seen), "proposed"
            if form.rewords(proposal):  # a secret was redacted, so these are other words than were approved
                return _to(proposal, "edited")
        decided = desk.reviews.approve(proposal.id, scope, form.note, seen)
        return _to(decided, "erased" if decided.form == "erasure" else "approved")
    except UsageError as error:
        return _proposal(desk, proposal, form, 400, problems=[str(error)])


@router.post("/{id}/reject")
def reject(desk: AtDesk, id: str, note: Note = "") -> Response:
    return _to(desk.reviews.reject(id, note), "rejected")


@router.post("/{id}/revoke")
def revoke(desk: AtDesk, id: str, note: Note = "") -> Response:
    return _to(desk.reviews.revoke(id, note), "revoked")


@router.post("/{id}/edit")
def edit(desk: AtDesk, id: str, form: Filled) -> Response:
    try:
        return _to(desk.reviews.edit(id, form.text, form.scope or None, form.note, form.seen or None), "edited")
    except UsageError as error:
        return _proposal(desk, desk.reviews.get(id), form, 400, problems=[str(error)])


@router.post("/{id}/try")
def try_out(desk: AtDesk, id: str, form: Filled) -> Response:
    proposal, asked = desk.reviews.get(id), [line for line in map(str.strip, form.questions.split("\n")) if line]
    try:
        if form.rewords(proposal):
            raise UsageError("A trial uses the saved wording. Save yours as a new version, and then try that.")
        if len(asked) > MOST_QUESTIONS:
            raise UsageError(f"A trial takes up to {MOST_QUESTIONS} questions, one on each line.")
        trials, cases = desk.reviews.trials(id, asked, form.collection or None)
    except WellreadError as error:
        return _proposal(desk, proposal, form, described(error)[0], trial_problem=str(error))
    return _proposal(desk, proposal, form, 200, trials, cases)


def _is_same(typed: str, stored: str) -> bool:
    """A browser changes the ends of lines."""
    return typed.strip().splitlines() == stored.strip().splitlines()


def _to(proposal: MemoryRecord, done: str) -> Response:
    """Never to the next proposal, where a second click or key would decide it unseen."""
    return see_other(address("/review", proposal.id, done=done))


def _proposal(
    desk: Desk,
    proposal: MemoryRecord,
    form: ProposalForm,
    status: int = 200,
    trials: Sequence[Trial] = (),
    cases: CasesTried | None = None,
    *,
    trial_problem: str = "",
    problems: Sequence[str] = (),
    done: str = "",
) -> Response:
    waiting, collections = desk.reviews.every(), desk.documents.names()
    later = [each for each in waiting if each.recorded >= proposal.recorded] or waiting
    scopes = [proposal.scope, f"user:{proposal.user}", "team", *(f"collection:{each}" for each in collections)]
    scopes += [f"agent:{each}" for each in desk.runs.models() if each not in collections]
    return rendering.page(
        desk,
        "proposal",
        status,
        proposal=proposal,
        effect=desk.reviews.effect_of(proposal),
        earlier=_if_still_there(desk, proposal.replaces),
        conflicts=list(filter(None, (_if_still_there(desk, each) for each in proposal.conflicts))),
        decisions=[each for each in desk.reviews.log() if each.proposal == proposal.id],
        queue=[each.id for each in waiting],
        following=later[0] if later else None,
        is_decided=done in ("approved", "rejected", "revoked", "erased"),
        form=form,
        scopes=list(dict.fromkeys(scopes)),
        collections=collections,
        collection=form.collection or (desk.documents.chosen(None) if collections else ""),
        trials=trials,
        cases=cases,
        trial_problem=trial_problem,
        problems=problems,
        done=done,
    )


def _if_still_there(desk: Desk, name: str | None) -> MemoryRecord | None:
    try:
        return desk.reviews.get(name) if name else None
    except NotFoundError:  # its owner has had it forgotten
        return None
