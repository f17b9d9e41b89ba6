"""The caller's memories, and the review queue: proposals for reviewers, and everyone's own waiting tool calls."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Response

from wellread.errors import NotFoundError, UsageError, WellreadError
from wellread.evaluation.rule_trials import CasesTried
from wellread.memory.procedures import with_notices
from wellread.memory.results import MemoryRecord
from wellread.results import Receipt, Trial
from wellread.server.dependencies import MemoryKind, ServicesDep
from wellread.server.pages.rendering import (
    PAGE_SIZE,
    MemoryText,
    NoteText,
    PageNumber,
    SentFields,
    ShortText,
    address,
    paginate,
    render_page,
    see_other,
)
from wellread.server.responses import describe_error
from wellread.server.user_services import UserServices

router = APIRouter()
MOST_TASKS = 500  # older runs are listed by id
MOST_QUESTIONS = 5


@router.get("/memories")
def show_memories(
    services: ServicesDep,
    kind: MemoryKind = "semantic",
    q: str = "",
    all: bool = False,
    page: PageNumber = 1,
    thread: str = "",
) -> Response:
    return _memories(services, kind, q.strip(), all, page, thread=thread)


@router.post("/memories")
def add_memory(
    services: ServicesDep, text: MemoryText = "", what: Annotated[Literal["fact", "team fact", "rule"], Form()] = "fact"
) -> Response:
    kind = "procedural" if what == "rule" else "semantic"
    try:
        added = services.memory.add(text, kind, team=what == "team fact")
    except UsageError as error:
        return _memories(services, kind, status=400, draft=text, problems=[str(error)])
    if added.user != services.caller.user:  # the team has it already, from someone else
        return see_other(address("/memories", kind=kind))
    done = {"proposed": "proposed", "active": "remembered"}.get(added.status)
    return see_other(address("/memories", added.id, done=done))


@router.get("/memories/profile")
def show_profile(services: ServicesDep, done: str = "") -> Response:
    return render_page(
        services, "profile", profile=(profile := services.memory.profile()), links=_links(services, profile), done=done
    )


@router.get("/memories/proposals")
def show_own_proposals(services: ServicesDep, page: PageNumber = 1) -> Response:
    pagination = paginate(services.own_proposals(), page, "/memories/proposals")
    return render_page(services, "own_proposals", pagination=pagination)


@router.get("/memories/extraction")
def show_extraction(services: ServicesDep) -> Response:
    cost, queued = services.extraction_cost(), services.count_queued()
    return render_page(services, "extraction", cost=cost, queued=queued)


@router.post("/memories/extraction")
def start_extraction(services: ServicesDep) -> Response:
    services.read_older_messages()
    return see_other("/memories/extraction")


@router.get("/memories/forget")
def confirm_forgetting_everything(services: ServicesDep) -> Response:
    return render_page(services, "forget_everything", receipt=services.forget_everything(dry_run=True))


@router.post("/memories/forget")
def forget_everything(services: ServicesDep, confirm: Annotated[bool, Form()] = False) -> Response:
    receipt = services.forget_everything(dry_run=not confirm)
    problems = [] if confirm else ["Nothing was erased. Tick the box to confirm."]
    return render_page(services, "forget_everything", 200 if confirm else 400, receipt=receipt, problems=problems)


@router.post("/memories/{id}/pin")
def pin(services: ServicesDep, id: str) -> Response:
    services.memory.pin(id)
    return see_other(address("/memories/profile", done="pinned"))


@router.post("/memories/{id}/unpin")
def unpin(services: ServicesDep, id: str) -> Response:
    services.memory.unpin(id)
    return see_other(address("/memories/profile", done="unpinned"))


@router.get("/memories/{id}")
def show_memory(services: ServicesDep, id: str, done: str = "") -> Response:
    return _memory(services, id, done=done)


def _memory(services: UserServices, id: str, status: int = 200, **values: Any) -> Response:
    about = services.why(id)
    return render_page(services, "memory", status, about=about, links=_links(services, [about.memory]), **values)


def _links(services: UserServices, memories: Sequence[MemoryRecord]) -> dict[str, str]:
    """The address of each conversation that they came from. An imported one has only its messages."""
    threads = {*(each.thread for each in memories), *(each.thread for memory in memories for each in memory.evidence)}
    return {
        thread: address("/", thread=thread)
        if services.runs.every(thread=thread, limit=1)
        else address("/memories", kind="episodic", thread=thread, all=True)
        for thread in filter(None, threads)
    }


@router.post("/memories/{id}/correct")
def correct(services: ServicesDep, id: str, text: MemoryText = "") -> Response:
    try:
        return see_other(address("/memories", services.memory.correct(id, text).id, done="corrected"))
    except UsageError as error:
        return _memory(services, id, 400, draft=text, problems=[str(error)])


@router.get("/memories/{id}/forget")
def confirm_forgetting(services: ServicesDep, id: str) -> Response:
    return _confirmation(services, id, services.forget(id, dry_run=True))


@router.post("/memories/{id}/forget")
def forget(services: ServicesDep, id: str, seen: MemoryText = "") -> Response:
    if seen and seen != _digest_of(plan := services.forget(id, dry_run=True)):
        return _confirmation(
            services, id, plan, ["Nothing was erased, because this list has changed. Please check it."]
        )
    return render_page(services, "receipt", receipt=services.forget(id))


def _confirmation(services: UserServices, id: str, plan: Receipt, problems: Sequence[str] = ()) -> Response:
    status, about = 409 if problems else 200, services.why(id)
    own = {each.id: each.task for each in services.runs.every(limit=MOST_TASKS)}
    tasks = {run: own[run] for run in (*plan.runs, *plan.prompts) if run in own}
    return render_page(
        services, "forget", status, about=about, receipt=plan, tasks=tasks, seen=_digest_of(plan), problems=problems
    )


def _digest_of(plan: Receipt) -> str:
    return hashlib.sha256(ascii((plan.texts, plan.runs, plan.cases)).encode()).hexdigest()


def _memories(
    services: UserServices,
    kind: str,
    query: str = "",
    with_past: bool = False,
    number: int = 1,
    *,
    status: int = 200,
    thread: str = "",
    draft: str = "",
    problems: Sequence[str] = (),
) -> Response:
    rows: Sequence[MemoryRecord]
    if query:
        rows = services.memory.search(query, PAGE_SIZE, kind=kind, statements=kind == "semantic")
    elif kind == "procedural" and not with_past:
        waiting = (each.proposal for each in services.own_proposals() if each.proposal.status == "proposed")
        rows = [
            *(with_notices(services.shared.memory_store, each) for each in waiting if each.kind == kind),
            *services.steering_rules(),
        ]
    else:
        every = services.memory.list(kind=kind, all=with_past, statements=kind == "semantic")
        every += (
            [
                each
                for each in services.memory.list(kind=kind, all=True)
                if each.status == "proposed" and each not in every
            ]
            if kind == "semantic"
            else []
        )
        rows = [each for each in reversed(every) if with_past or each.status in ("active", "proposed")]
    if thread:
        rows = [each for each in reversed(rows) if each.thread == thread]
    pagination = paginate(rows, number, "/memories", kind=kind, all=with_past, thread=thread)
    return render_page(
        services,
        "memories",
        status,
        pagination=pagination,
        links={} if thread else _links(services, pagination.rows),
        has_extractor=bool(services.shared.extractor),
        thread=thread,
        kind=kind,
        query=query,
        with_past=with_past,
        draft=draft,
        problems=problems,
    )


@dataclass
class ProposalForm:
    """A proposal's page is one form, so that no button drops what was chosen or typed for another."""

    sent: SentFields
    seen: ShortText = ""
    scope: ShortText = ""
    seen_scope: ShortText = ""
    note: NoteText = ""
    text: MemoryText = ""
    questions: MemoryText = ""
    collection: ShortText = ""

    def rewords(self, proposal: MemoryRecord) -> bool:
        return "text" in self.sent and not _is_same(self.text, proposal.text)


ProposalFormDep = Annotated[ProposalForm, Depends()]


@router.get("/review")
def show_queue(
    services: ServicesDep, show: Literal["waiting", "active", "log"] = "waiting", page: PageNumber = 1, done: str = ""
) -> Response:
    rows: Sequence[object] = []
    if show == "log":
        rows = services.reviews.log()
    elif show == "active" or services.caller.has("reviewer"):
        rows = services.reviews.every(active=show == "active")
    held = services.runs.every(status="waiting", limit=PAGE_SIZE + 1) if show == "waiting" else []
    return render_page(
        services,
        "review",
        show=show,
        pagination=paginate(rows, page, "/review", show=show),
        held=[services.runs.get(each.id) for each in held[:PAGE_SIZE]],
        has_model=bool(services.shared.model),
        more_are_held=len(held) > PAGE_SIZE,
        done=done,
    )


@router.post("/review/suggest")
def suggest(services: ServicesDep) -> Response:
    return render_page(services, "suggestions", report=services.reviews.suggest())


@router.get("/review/{id}")
def show_proposal(services: ServicesDep, id: str, done: str = "") -> Response:
    return _proposal(services, services.reviews.get(id), ProposalForm(set()), done=done)


@router.post("/review/{id}/approve")
def approve(services: ServicesDep, id: str, form: ProposalFormDep) -> Response:
    proposal, scope, seen = services.reviews.get(id), form.scope or None, form.seen or "proposed"
    try:
        if seen == "revoked" and proposal.form == "rule" and not scope:
            raise UsageError("Choose whom it applies to.")
        if form.rewords(proposal):
            proposal, seen = services.reviews.edit(id, form.text, scope, seen=seen), "proposed"
            if form.rewords(proposal):  # a secret was redacted, so these are other words than were approved
                return _redirect_to(proposal, "edited")
        decided = services.reviews.approve(proposal.id, scope, form.note, seen)
        done = "kept" if decided.notices else "approved"  # a rule that lacks a model does not apply yet
        return _redirect_to(decided, done if decided.status == "active" else decided.status)
    except UsageError as error:
        return _proposal(services, proposal, form, 400, problems=[str(error)])


@router.post("/review/{id}/scope")
def change_scope(services: ServicesDep, id: str, form: ProposalFormDep) -> Response:
    rule = services.reviews.get(id)
    try:
        if form.rewords(rule):
            raise UsageError("The scope was not changed, because the wording is edited too. Save it as a new version.")
        if form.scope == form.seen_scope:
            raise UsageError("Choose another scope first.")
        return _redirect_to(
            services.reviews.change_scope(id, form.scope, form.note, form.seen_scope or None), "rescoped"
        )
    except UsageError as error:
        return _proposal(services, rule, form, 400, problems=[str(error)])


@router.post("/review/{id}/reject")
def reject(services: ServicesDep, id: str, note: NoteText = "") -> Response:
    return _redirect_to(services.reviews.reject(id, note), "rejected")


@router.post("/review/{id}/revoke")
def revoke(services: ServicesDep, id: str, note: NoteText = "") -> Response:
    return _redirect_to(services.reviews.revoke(id, note), "revoked")


@router.post("/review/{id}/edit")
def edit(services: ServicesDep, id: str, form: ProposalFormDep) -> Response:
    try:
        return _redirect_to(
            services.reviews.edit(id, form.text, form.scope or None, form.note, form.seen or None), "edited"
        )
    except UsageError as error:
        return _proposal(services, services.reviews.get(id), form, 400, problems=[str(error)])


@router.post("/review/{id}/try")
def try_out(services: ServicesDep, id: str, form: ProposalFormDep) -> Response:
    proposal, asked = services.reviews.get(id), [line for line in map(str.strip, form.questions.split("\n")) if line]
    try:
        if form.rewords(proposal):
            raise UsageError("A trial uses the saved wording. Save yours as a new version, and then try that.")
        if len(asked) > MOST_QUESTIONS:
            raise UsageError(f"A trial takes up to {MOST_QUESTIONS} questions, one on each line.")
        trials, cases = services.reviews.trials(id, asked, form.collection or None)
    except WellreadError as error:
        return _proposal(services, proposal, form, describe_error(error)[0], trial_problem=str(error))
    return _proposal(services, proposal, form, 200, trials, cases)


def _is_same(typed: str, stored: str) -> bool:
    """A browser changes the ends of lines."""
    return typed.strip().splitlines() == stored.strip().splitlines()


def _redirect_to(proposal: MemoryRecord, done: str) -> Response:
    """Never to the next proposal, where a second click or key would decide it unseen."""
    return see_other(address("/review", proposal.id, done=done))


def _proposal(
    services: UserServices,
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
    waiting, collections = services.reviews.every(), services.documents.names()
    later = [each for each in waiting if each.recorded >= proposal.recorded] or waiting
    scopes = [proposal.scope, f"user:{proposal.user}", "team", *(f"collection:{each}" for each in collections)]
    scopes += [f"agent:{each}" for each in services.runs.models() if each not in collections]
    return render_page(
        services,
        "proposal",
        status,
        proposal=proposal,
        effect=services.reviews.effect_of(proposal),
        earlier=_if_still_there(services, proposal.replaces),
        conflicts=list(filter(None, (_if_still_there(services, each) for each in proposal.conflicts))),
        decisions=services.reviews.decisions_on(proposal.id),
        queue=[each.id for each in waiting],
        following=later[0] if later else None,
        is_decided=done in ("approved", "kept", "applied", "rejected", "revoked", "erased"),
        form=form,
        scopes=list(dict.fromkeys(scopes)),
        collections=collections,
        collection=form.collection or (services.documents.chosen(None) if collections else ""),
        trials=trials,
        cases=cases,
        trial_problem=trial_problem,
        problems=problems,
        done=done,
    )


def _if_still_there(services: UserServices, name: str | None) -> MemoryRecord | None:
    try:
        return services.reviews.get(name) if name else None
    except NotFoundError:  # its owner has had it forgotten
        return None
