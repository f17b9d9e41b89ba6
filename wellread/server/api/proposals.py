"""The review queue. Every route takes a reviewer or an admin."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, Field

from wellread.evaluation.rule_trials import CasesTried
from wellread.memory.results import Decision, MemoryRecord
from wellread.results import Trial
from wellread.server.api.shapes import Body, listing
from wellread.server.doors import AtDesk, Paged
from wellread.server.replies import reply


async def _as_a_reviewer(desk: AtDesk) -> None:
    desk.caller.require("reviewer")


router = APIRouter(tags=["proposals"], dependencies=[Depends(_as_a_reviewer)])


class Note(Body):
    note: Annotated[str, Field(max_length=2000)] = ""


Scope = Annotated[str | None, Field(max_length=220)]
Seen = Literal["proposed", "active", "rejected", "revoked", "replaced"]


class Approval(Note):
    scope: Scope = None
    seen: Annotated[Seen, Field(description="The status that you saw.")] = "proposed"


class NewVersion(Note):
    text: Annotated[str, Field(max_length=20_000)]
    scope: Scope = None
    seen: Annotated[Seen | None, Field(description="Needed for one that is rejected or revoked.")] = None


class Questions(Body):
    questions: Annotated[list[str], Field(max_length=5)] = []
    collection: str | None = None


class Trials(BaseModel):
    trials: list[Trial]
    cases: CasesTried


@router.get("/proposals", response_model=listing("proposals", MemoryRecord))
def list_proposals(desk: AtDesk, page: Paged, status: Literal["proposed", "active"] = "proposed") -> Response:
    """Everyone's, oldest first."""
    return reply(page.of("proposals", desk.reviews.every(active=status == "active")))


@router.get("/proposals/{id}", response_model=MemoryRecord)
def get_proposal(desk: AtDesk, id: str) -> Response:
    return reply(desk.reviews.get(id))


@router.post("/proposals/{id}/approve", response_model=MemoryRecord)
def approve_proposal(desk: AtDesk, id: str, body: Approval | None = None) -> Response:
    """The id fixes the text. The scope is user, user:NAME, team, collection:NAME or agent:NAME.

    409 if its status is not the one `seen`. A revoked rule also needs a scope.
    """
    body = body or Approval()
    return reply(desk.reviews.approve(id, body.scope, body.note, body.seen))


@router.post("/proposals/{id}/reject", response_model=MemoryRecord)
def reject_proposal(desk: AtDesk, id: str, body: Note | None = None) -> Response:
    return reply(desk.reviews.reject(id, (body or Note()).note))


@router.post("/proposals/{id}/revoke", response_model=MemoryRecord)
def revoke_proposal(desk: AtDesk, id: str, body: Note | None = None) -> Response:
    return reply(desk.reviews.revoke(id, (body or Note()).note))


@router.post("/proposals/{id}/edit", response_model=MemoryRecord, status_code=201)
def edit_proposal(desk: AtDesk, id: str, body: NewVersion) -> Response:
    """A new version, which needs approval."""
    return reply(desk.reviews.edit(id, body.text, body.scope, body.note, body.seen), 201)


@router.post("/proposals/{id}/try", response_model=Trials)
def try_proposal(desk: AtDesk, id: str, body: Questions | None = None) -> Response:
    """Answer with and without the rule, as you. Default: your own recent questions. Your own cases run too."""
    body = body or Questions()
    trials, cases = desk.reviews.trials(id, body.questions, body.collection)
    return reply({"trials": trials, "cases": cases})


@router.get("/decisions", response_model=listing("decisions", Decision))
def list_decisions(desk: AtDesk, page: Paged) -> Response:
    """The audit log, newest first."""
    return reply(page.of("decisions", desk.reviews.log()))
