"""The review queue: proposals for reviewers, and for everyone their own tool calls that wait."""

from collections.abc import Sequence
from typing import Literal

from fastapi import APIRouter, Response

from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.evaluation.rule_trials import CasesTried
from wellread.memory.results import MemoryRecord
from wellread.results import Trial
from wellread.server.desk import Desk
from wellread.server.doors import AtDesk
from wellread.server.pages import rendering
from wellread.server.pages.addresses import address, see_other
from wellread.server.pages.forms import Field, Note, PageNumber, Words
from wellread.server.pages.paging import PAGE_SIZE, sheet_of
from wellread.server.replies import described

router = APIRouter(prefix="/review")
MOST_QUESTIONS = 5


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
    return _proposal(desk, desk.reviews.get(id), done=done)


@router.post("/{id}/approve")
def approve(desk: AtDesk, id: str, scope: Field = "", note: Note = "") -> Response:
    return _on_to_the_next(desk, desk.reviews.approve(id, scope or None, note), "approved")


@router.post("/{id}/reject")
def reject(desk: AtDesk, id: str, note: Note = "") -> Response:
    return _on_to_the_next(desk, desk.reviews.reject(id, note), "rejected")


@router.post("/{id}/revoke")
def revoke(desk: AtDesk, id: str, note: Note = "") -> Response:
    desk.reviews.revoke(id, note)
    return see_other(address("/review", show="active", done="revoked"))


@router.post("/{id}/edit")
def edit(desk: AtDesk, id: str, text: Words = "") -> Response:
    return see_other(address("/review", desk.reviews.edit(id, text).id, done="edited"))


@router.post("/{id}/try")
def try_out(desk: AtDesk, id: str, questions: Words = "", collection: Field = "") -> Response:
    proposal, asked = desk.reviews.get(id), [line for line in map(str.strip, questions.split("\n")) if line]
    try:
        if len(asked) > MOST_QUESTIONS:
            raise UsageError(f"A trial takes up to {MOST_QUESTIONS} questions, one on each line.")
        trials, cases = desk.reviews.trials(id, asked, collection or None)
    except WellreadError as error:
        return _proposal(desk, proposal, described(error)[0], questions, collection, trial_problem=str(error))
    return _proposal(desk, proposal, 200, questions, collection, trials, cases)


def _on_to_the_next(desk: Desk, decided: MemoryRecord, done: str) -> Response:
    waiting = desk.reviews.every()
    later = [each for each in waiting if each.recorded >= decided.recorded] or waiting
    return see_other(address("/review", *(each.id for each in later[:1]), done=done))


def _proposal(
    desk: Desk,
    proposal: MemoryRecord,
    status: int = 200,
    questions: str = "",
    collection: str = "",
    trials: Sequence[Trial] = (),
    cases: CasesTried | None = None,
    *,
    trial_problem: str = "",
    done: str = "",
) -> Response:
    queue, collections = [each.id for each in desk.reviews.every()], desk.documents.names()
    scopes = [proposal.scope, f"user:{proposal.user}", "team", *(f"collection:{each}" for each in collections)]
    scopes += [f"agent:{each}" for each in desk.runs.models() if each not in collections]
    return rendering.page(
        desk,
        "proposal",
        status,
        proposal=proposal,
        earlier=_if_still_there(desk, proposal.replaces),
        conflicts=list(filter(None, (_if_still_there(desk, each) for each in proposal.conflicts))),
        decisions=[each for each in desk.reviews.log() if each.proposal == proposal.id],
        queue=queue,
        scopes=list(dict.fromkeys(scopes)),
        collections=collections,
        collection=collection or (desk.documents.chosen(None) if collections else ""),
        questions=questions,
        trials=trials,
        cases=cases,
        trial_problem=trial_problem,
        done=done,
    )


def _if_still_there(desk: Desk, name: str | None) -> MemoryRecord | None:
    try:
        return desk.reviews.get(name) if name else None
    except NotFoundError:  # its owner has had it forgotten
        return None
