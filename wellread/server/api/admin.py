"""Keys, accounts, front ends' users, the model and the spending. Every route under /admin takes an admin."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import Field

from wellread.results import Check
from wellread.server.access import Role
from wellread.server.administration import (
    AccessEntry,
    AccountInfo,
    Administration,
    KeyInfo,
    ModelState,
    NewKey,
    OwnKey,
    SpendingReport,
    own_keys,
)
from wellread.server.dependencies import PagingDep, RequestBody, ServicesDep, list_model
from wellread.server.responses import json_response
from wellread.store.keys import Member

router = APIRouter(prefix="/admin", tags=["admin"])
account_router = APIRouter(tags=["account"])
Readable = Annotated[
    list[str] | None, Field(max_length=1000, description="What may be read. Null is all, also those made later.")
]
Month = Annotated[str | None, Query(pattern=r"^[0-9]{4}-(0[1-9]|1[0-2])$", description="Such as 2026-05, in UTC.")]


async def _administration(services: ServicesDep) -> Administration:
    return Administration(services)


AdminDep = Annotated[Administration, Depends(_administration)]


class RightsBody(RequestBody):
    role: Role = "user"
    collections: Readable = None


class KeyBody(RightsBody):
    user: str
    front_end: Annotated[bool, Field(description="Trust the key to name its own users in a header.")] = False


class InvitationBody(RightsBody):
    email: str
    user: Annotated[str | None, Field(description="Whose memories they get. By default, the address.")] = None


class KeyChangeBody(RequestBody):
    """What is left out stays as it is."""

    role: Role | None = None
    collections: Readable = None


class AccountChangeBody(KeyChangeBody):
    """What is left out stays as it is."""

    blocked: bool | None = None


@router.get("/keys", response_model=list_model("keys", KeyInfo))
def list_keys(admin: AdminDep, page: PagingDep) -> Response:
    """Newest first, with the revoked ones last."""
    return json_response(page.of("keys", admin.keys()))


@router.post("/keys", response_model=NewKey, status_code=201)
def create_key(admin: AdminDep, body: KeyBody) -> Response:
    """A server's first key must be an admin's, for all collections, since every later request needs a key."""
    return json_response(admin.create_key(body.user, body.role, body.collections, front_end=body.front_end), 201)


@router.patch("/keys/{id}", response_model=KeyInfo)
def change_key(admin: AdminDep, id: str, body: KeyChangeBody) -> Response:
    """It counts from the next request. 409 if no admin would be left."""
    return json_response(admin.change_key(id, **body.model_dump(exclude_unset=True)))


@router.delete("/keys/{id}", response_model=KeyInfo)
def revoke_key(admin: AdminDep, id: str) -> Response:
    """For good, with its sessions and citation links. 409 if no admin would be left."""
    return json_response(admin.revoke_key(id))


@router.get("/accounts", response_model=list_model("accounts", AccountInfo))
def list_accounts(admin: AdminDep, page: PagingDep) -> Response:
    """The people who sign in through OpenID Connect."""
    return json_response(page.of("accounts", admin.accounts()))


@router.post("/accounts", response_model=AccountInfo, status_code=201)
def invite(admin: AdminDep, body: InvitationBody) -> Response:
    """Let in whoever first signs in with this verified address. No email is sent."""
    return json_response(admin.invite(body.email, body.user, body.role, body.collections), 201)


@router.patch("/accounts/{id}", response_model=AccountInfo)
def change_account(admin: AdminDep, id: str, body: AccountChangeBody) -> Response:
    """Blocking ends the person's sessions and revokes their keys. 409 if no admin would be left."""
    return json_response(admin.change_account(id, **body.model_dump(exclude_unset=True)))


@router.get("/users", response_model=list_model("users", Member))
def list_forwarded_users(admin: AdminDep, page: PagingDep) -> Response:
    """The users of front ends whose rights have been set. Others have the role `user`, and their key's collections."""
    return json_response(page.of("users", admin.members()))


@router.put("/users/{name:path}", response_model=Member)
def set_forwarded_user(admin: AdminDep, name: str, body: RightsBody) -> Response:
    """`name` is the one that the front end forwards."""
    return json_response(admin.set_member(name, body.role, body.collections))


@router.get("/log", response_model=list_model("changes", AccessEntry))
def list_access_changes(admin: AdminDep, page: PagingDep) -> Response:
    """Who made, changed or revoked which key, account or front end's user. Newest first."""
    return json_response(page.of("changes", admin.log()))


@account_router.get("/account/keys", response_model=list_model("access", OwnKey))
def list_own_keys(services: ServicesDep, page: PagingDep) -> Response:
    """Every key and sign-in that opens your conversations and memories, or once did. Newest first."""
    return json_response(page.of("access", own_keys(services)))


@router.get("/model", response_model=ModelState)
def get_model_state(admin: AdminDep) -> Response:
    return json_response(admin.model())


@router.post("/model/check", response_model=list_model("checks", Check, paged=False))
def check_model(admin: AdminDep) -> Response:
    """Ask the model, and each fallback, for one word."""
    return json_response({"checks": admin.check_model()})


@router.get("/spending", response_model=SpendingReport)
def report_spending(admin: AdminDep, month: Month = None) -> Response:
    """A month's totals, by default this one's, with the budgets."""
    return json_response(admin.spending(month))
