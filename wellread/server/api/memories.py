"""The caller's memories and spending, and the review of proposals, which takes a reviewer or an admin."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, Field

from wellread.errors import UsageError
from wellread.evaluation.rule_trials import CasesTried
from wellread.evaluation.suggestions import SuggestionReport
from wellread.memory.extraction import ExtractionCost
from wellread.memory.results import Decision, Explanation, ImportReport, MemoryHit, MemoryRecord
from wellread.results import Answer, Receipt, Trial
from wellread.server.citations import fields_of
from wellread.server.dependencies import MemoryKind, PagingDep, RequestBody, ServicesDep, list_model
from wellread.server.responses import ForbiddenError, json_response
from wellread.server.user_services import OwnProposal
from wellread.store.spending import Spending

router = APIRouter(tags=["memories"])


class MemoryBody(RequestBody):
    text: Annotated[str, Field(max_length=20_000)]
    kind: MemoryKind = "semantic"
    team: bool = False
    expires: str | None = None


class MemorySearchBody(RequestBody):
    query: str
    k: Annotated[int, Field(ge=1, le=100)] = 10
    kind: MemoryKind | None = None
    as_of: str | None = None
    statements: bool = False


class MemoryHits(BaseModel):
    query: str
    hits: list[MemoryHit]


class CorrectionBody(RequestBody):
    text: Annotated[str, Field(max_length=20_000)]


class ImportBody(RequestBody):
    messages: list[dict[str, Any]]


class ExtractionQueue(BaseModel):
    queued: Annotated[int, Field(description="Your messages that wait for the model.")]


class ExtractionEstimate(ExtractionQueue):
    estimate: Annotated[ExtractionCost, Field(description="Of reading those, and all that no model has read.")]


@router.get("/memories", response_model=list_model("memories", MemoryRecord))
def list_memories(
    services: ServicesDep,
    page: PagingDep,
    kind: MemoryKind | None = None,
    all: bool = False,
    as_of: str | None = None,
    statements: bool = False,
) -> Response:
    """The active ones, oldest first. `all` adds the rest. `statements` gives the facts and the statements alone."""
    return json_response(
        page.of("memories", services.memory.list(kind=kind, all=all, as_of=as_of, statements=statements))
    )


@router.post("/memories", response_model=MemoryRecord, status_code=201)
def add_memory(services: ServicesDep, body: MemoryBody) -> Response:
    """A procedural one is only proposed, and so is a fact for the team."""
    return json_response(services.memory.add(body.text, body.kind, team=body.team, expires=body.expires), 201)


@router.delete("/memories", response_model=Receipt)
def forget_everything(services: ServicesDep, confirm: bool = False, dry_run: bool = False) -> Response:
    """Erase all your memories, proposals, conversations and cases, for good. What was approved for others stays."""
    if not (confirm or dry_run):
        raise UsageError("This erases all your memories. Add ?confirm=true, or ?dry_run=true to see what would go.")
    return json_response(services.forget_everything(dry_run=dry_run))


@router.get("/memories/rules", response_model=list_model("rules", MemoryRecord))
def list_rules(services: ServicesDep, page: PagingDep) -> Response:
    """Every active rule that can steer your answers, in any scope. Other users' evidence is left out."""
    return json_response(page.of("rules", services.steering_rules()))


@router.get("/memories/proposals", response_model=list_model("outcomes", OwnProposal))
def list_own_proposals(services: ServicesDep, page: PagingDep) -> Response:
    """What you have proposed, newest first, each with the latest decision on it."""
    return json_response(page.of("outcomes", services.own_proposals()))


@router.get("/memories/extraction", response_model=ExtractionEstimate)
def estimate_extraction(services: ServicesDep) -> Response:
    """What it would cost to have the model read your older messages for facts. Nothing is sent."""
    return json_response({"queued": services.count_queued(), "estimate": services.extraction_cost()})


@router.post("/memories/extraction", response_model=ExtractionQueue, status_code=202)
def start_extraction(services: ServicesDep) -> Response:
    """Have the model read your older messages, in the background and on your budget."""
    services.read_older_messages()
    return json_response({"queued": services.count_queued()}, 202)


@router.post("/memories/search", response_model=MemoryHits)
def search_memories(services: ServicesDep, body: MemorySearchBody) -> Response:
    return json_response(
        {
            "query": body.query,
            "hits": services.memory.search(
                body.query, body.k, kind=body.kind, as_of=body.as_of, statements=body.statements
            ),
        }
    )


@router.post("/memories/import", response_model=ImportReport)
def import_messages(services: ServicesDep, body: ImportBody) -> Response:
    """Each has id, thread, role and content. Giving one again changes nothing."""
    return json_response(services.memory.add_messages(body.messages))


@router.get("/memories/profile", response_model=list_model("memories", MemoryRecord, paged=False))
def show_profile(services: ServicesDep) -> Response:
    """What a model is told of you in every prompt."""
    return json_response({"memories": services.memory.profile()})


@router.post("/memories/{id}/pin", response_model=MemoryRecord)
def pin_memory(services: ServicesDep, id: str) -> Response:
    """Put it in your profile."""
    return json_response(services.memory.pin(id))


@router.post("/memories/{id}/unpin", response_model=MemoryRecord)
def unpin_memory(services: ServicesDep, id: str) -> Response:
    """Keep it out of your profile."""
    return json_response(services.memory.unpin(id))


@router.get("/memories/{id}", response_model=Explanation)
def explain_memory(services: ServicesDep, id: str) -> Response:
    """With its evidence, history and uses."""
    return json_response(services.why(id))


@router.post("/memories/{id}/correct", response_model=MemoryRecord)
def correct_memory(services: ServicesDep, id: str, body: CorrectionBody) -> Response:
    return json_response(services.memory.correct(id, body.text))


@router.delete("/memories/{id}", response_model=Receipt)
def forget_memory(services: ServicesDep, id: str, dry_run: bool = False, ask_reviewer: bool = False) -> Response:
    """Erase it for good, with its words wherever they stand. `dry_run` only lists what would go.

    Only a reviewer erases a rule or a team fact that is active for others. With `ask_reviewer`, you ask for that.
    """
    memory = services.why(id).memory
    is_shared = memory.status == "active" and memory.scope != f"user:{memory.user}"
    if is_shared and not (dry_run or ask_reviewer or services.caller.has("reviewer")):
        raise ForbiddenError("It was approved for others, so a reviewer must erase it. Add ?ask_reviewer=true to ask.")
    return json_response(services.forget(id, dry_run=dry_run))


@router.get("/usage", response_model=list_model("spending", Spending), tags=["usage"])
def report_usage(
    services: ServicesDep, page: PagingDep, month: Annotated[str | None, Query(pattern=r"^[0-9]{4}-[0-9]{2}$")] = None
) -> Response:
    """Model calls of a month, such as 2026-05: your own, or for an admin everyone's."""
    return json_response(page.of("spending", services.usage(month)))


async def _as_a_reviewer(services: ServicesDep) -> None:
    services.caller.require("reviewer")


review_router = APIRouter(tags=["proposals"], dependencies=[Depends(_as_a_reviewer)])


class NoteBody(RequestBody):
    note: Annotated[str, Field(max_length=2000)] = ""


Scope = Annotated[str | None, Field(max_length=220)]
Seen = Literal["proposed", "active", "rejected", "revoked", "replaced"]


class ProposalApprovalBody(NoteBody):
    scope: Scope = None
    seen: Annotated[Seen, Field(description="The status that you saw.")] = "proposed"


class ScopeChangeBody(NoteBody):
    scope: Annotated[str, Field(max_length=220)]
    seen_scope: Annotated[Scope, Field(description="The scope that you saw. 409 if it has another by now.")] = None


class ProposalEditBody(NoteBody):
    text: Annotated[str, Field(max_length=20_000)]
    scope: Scope = None
    seen: Annotated[Seen | None, Field(description="Needed for one that is rejected or revoked.")] = None


class TrialBody(RequestBody):
    questions: Annotated[list[str], Field(max_length=5)] = []
    collection: str | None = None


class TrialResults(BaseModel):
    trials: list[Trial]
    cases: CasesTried


@review_router.get("/proposals", response_model=list_model("proposals", MemoryRecord))
def list_proposals(
    services: ServicesDep, page: PagingDep, status: Literal["proposed", "active"] = "proposed"
) -> Response:
    """Everyone's, oldest first."""
    return json_response(page.of("proposals", services.reviews.every(active=status == "active")))


@review_router.post("/proposals/suggest", response_model=SuggestionReport)
def suggest_proposals(services: ServicesDep) -> Response:
    """Have the model propose rules from what went wrong, within your collections and on your budget."""
    return json_response(services.reviews.suggest())


@review_router.get("/proposals/{id}", response_model=MemoryRecord)
def get_proposal(services: ServicesDep, id: str) -> Response:
    return json_response(services.reviews.get(id))


@review_router.post("/proposals/{id}/approve", response_model=MemoryRecord)
def approve_proposal(services: ServicesDep, id: str, body: ProposalApprovalBody | None = None) -> Response:
    """The id fixes the text. The scope is user, user:NAME, team, collection:NAME or agent:NAME.

    409 if its status is not the one `seen`. A revoked rule also needs a scope.
    """
    body = body or ProposalApprovalBody()
    return json_response(services.reviews.approve(id, body.scope, body.note, body.seen))


@review_router.post("/proposals/{id}/scope", response_model=MemoryRecord)
def change_scope(services: ServicesDep, id: str, body: ScopeChangeBody) -> Response:
    """Let an active rule apply to another scope instead."""
    return json_response(services.reviews.change_scope(id, body.scope, body.note, body.seen_scope))


@review_router.post("/proposals/{id}/reject", response_model=MemoryRecord)
def reject_proposal(services: ServicesDep, id: str, body: NoteBody | None = None) -> Response:
    return json_response(services.reviews.reject(id, (body or NoteBody()).note))


@review_router.post("/proposals/{id}/revoke", response_model=MemoryRecord)
def revoke_proposal(services: ServicesDep, id: str, body: NoteBody | None = None) -> Response:
    return json_response(services.reviews.revoke(id, (body or NoteBody()).note))


@review_router.post("/proposals/{id}/edit", response_model=MemoryRecord, status_code=201)
def edit_proposal(services: ServicesDep, id: str, body: ProposalEditBody) -> Response:
    """A new version, which needs approval."""
    return json_response(services.reviews.edit(id, body.text, body.scope, body.note, body.seen), 201)


@review_router.post("/proposals/{id}/try", response_model=TrialResults)
def try_proposal(services: ServicesDep, id: str, body: TrialBody | None = None) -> Response:
    """Answer with and without the rule, as you. Default: your own recent questions. Your own cases run too."""
    body = body or TrialBody()
    trials, cases = services.reviews.trials(id, body.questions, body.collection)
    trials = services.documents.without_paths(trials, services.documents.chosen(body.collection))
    shown = [
        vars(each) | {"without_rule": _answer_json(each.without_rule), "with_rule": _answer_json(each.with_rule)}
        for each in trials
    ]
    return json_response({"trials": shown, "cases": cases})


def _answer_json(answer: Answer) -> dict[str, object]:
    return vars(answer) | {"citations": [fields_of(each) for each in answer.citations]}


@review_router.get("/decisions", response_model=list_model("decisions", Decision))
def list_decisions(services: ServicesDep, page: PagingDep) -> Response:
    """The audit log, newest first. `text` is null where the words have been erased."""
    return json_response(page.of("decisions", services.reviews.log()))
