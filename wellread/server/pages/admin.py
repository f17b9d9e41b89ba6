"""The admin's pages: the model and the spending, keys, and people."""

import datetime
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, cast

from fastapi import APIRouter, Depends, Form, Request, Response

from wellread.blocking import blocking
from wellread.dispatch import TemporalError
from wellread.errors import StoreError, WellreadError
from wellread.results import Check
from wellread.server.access import ROLES, Role, caller_of, key_with
from wellread.server.administration import Administration
from wellread.server.api.admin import AdminDep, Month
from wellread.server.dependencies import ServicesDep
from wellread.server.pages.rendering import PageNumber, ShortText, address, paginate, render_page, see_other
from wellread.server.pages.sign_in import with_session
from wellread.server.responses import NotAuthenticatedError, describe_error
from wellread.server.state import AppState
from wellread.server.user_services import UserServices
from wellread.store import keys, spending

router = APIRouter(prefix="/admin")
Tab = Literal["keys", "people"]
NO_WORKER = "No worker has asked Temporal for work lately. Questions and tasks wait until one is started."


@dataclass
class RightsForm:
    """The boxes that were ticked, and `more` names with commas between them, count only if `reach` is "some"."""

    role: Annotated[Role, Form()] = "user"
    reach: Annotated[Literal["all", "some"], Form()] = "some"
    collection: Annotated[list[str] | None, Form()] = None
    more: ShortText = ""

    @property
    def collections(self) -> list[str] | None:
        return None if self.reach == "all" else [*(self.collection or ()), *self.more.replace(",", " ").split()]


@dataclass(frozen=True)
class RefusedForm:
    """What a refused form held. `form` is its row's id, or its own name."""

    form: str = ""
    rights: RightsForm | None = None
    values: dict[str, Any] = field(default_factory=dict)


Rights = Annotated[RightsForm, Depends()]
Flag = Annotated[bool, Form()]


@router.get("")
def show_overview(services: ServicesDep, admin: AdminDep, month: Month = None) -> Response:
    return _overview(services, admin, month)


@router.post("")
def check_model(services: ServicesDep, admin: AdminDep) -> Response:
    return _overview(services, admin, None, admin.check_model())


@router.get("/keys")
def show_keys(services: ServicesDep, page: PageNumber = 1, q: str = "", done: str = "") -> Response:
    return _list(services, "keys", page=page, query=q, done=done)


@router.get("/people")
def show_people(services: ServicesDep, page: PageNumber = 1, q: str = "", done: str = "") -> Response:
    return _list(services, "people", page=page, query=q, done=done)


@router.get("/log")
def show_log(services: ServicesDep, admin: AdminDep, page: PageNumber = 1) -> Response:
    return render_page(services, "admin_log", pagination=paginate(admin.log(), page, "/admin/log"))


@router.post("/keys")
def create_key(
    request: Request,
    services: ServicesDep,
    admin: AdminDep,
    rights: Rights,
    user: ShortText = "",
    front_end: Flag = False,
    once: Annotated[str | None, Form(pattern=r"^k[0-9a-f]{10}$")] = None,
) -> Response:
    """The key is in this reply alone. The maker of a server's first key is signed in with it."""
    try:
        made = admin.create_key(user, rights.role, rights.collections, front_end=front_end, name=once)
    except WellreadError as error:
        return _refused(services, "keys", error, RefusedForm("key", rights, {"user": user, "front_end": front_end}))
    if services.caller.key:
        return _list(services, "keys", 201, made=made)
    key = key_with(services.app_state, made.key)
    signed_in = UserServices(services.app_state, caller_of(key, by_cookie=True), services.address)
    return with_session(_list(signed_in, "keys", 201, made=made), request, key)


@router.post("/keys/{id}")
def change_key(services: ServicesDep, admin: AdminDep, id: str, rights: Rights) -> Response:
    return _act(
        services,
        "keys",
        "rights",
        RefusedForm(id, rights),
        lambda: admin.change_key(id, role=rights.role, collections=rights.collections),
    )


@router.post("/keys/{id}/revoke")
def revoke_key(services: ServicesDep, admin: AdminDep, id: str) -> Response:
    return _act(services, "keys", "key_revoked", RefusedForm(id), lambda: admin.revoke_key(id))


@router.post("/accounts")
def invite(
    services: ServicesDep, admin: AdminDep, rights: Rights, email: ShortText = "", user: ShortText = ""
) -> Response:
    draft = RefusedForm("invitation", rights, {"email": email, "user": user})
    return _act(
        services, "people", "invited", draft, lambda: admin.invite(email, user.strip(), rights.role, rights.collections)
    )


@router.post("/accounts/{id}")
def change_account(services: ServicesDep, admin: AdminDep, id: str, rights: Rights) -> Response:
    return _act(
        services,
        "people",
        "rights",
        RefusedForm(id, rights),
        lambda: admin.change_account(id, role=rights.role, collections=rights.collections),
    )


@router.post("/accounts/{id}/block")
def block_account(services: ServicesDep, admin: AdminDep, id: str, blocked: Flag) -> Response:
    done = "blocked" if blocked else "unblocked"
    return _act(services, "people", done, RefusedForm(id), lambda: admin.change_account(id, blocked=blocked))


@router.post("/users")
def set_member(services: ServicesDep, admin: AdminDep, rights: Rights, user: ShortText = "") -> Response:
    draft = RefusedForm("member", rights, {"user": user})
    return _act(services, "people", "rights", draft, lambda: admin.set_member(user, rights.role, rights.collections))


def _act(services: UserServices, tab: Tab, done: str, draft: RefusedForm, change: Callable[[], object]) -> Response:
    try:
        change()
    except WellreadError as error:
        return _refused(services, tab, error, draft)
    with services.shared.database.reading() as connection:
        own = keys.valid(connection, name=services.caller.key) if services.caller.key else None
    has_left = services.caller.key and not (own and own.role == "admin")
    return see_other("/" if has_left else address("/admin", tab, done=done))


def _refused(services: UserServices, tab: Tab, error: WellreadError, draft: RefusedForm) -> Response:
    if isinstance(error, NotAuthenticatedError | StoreError):
        raise error
    return _list(services, tab, describe_error(error)[0], problems=[str(error)], draft=draft)


def _list(
    services: UserServices, tab: Tab, status: int = 200, page: int = 1, query: str = "", **values: Any
) -> Response:
    admin, wanted = Administration(services), query.strip().casefold()
    every: list[Any] = [*admin.keys()] if tab == "keys" else [*admin.accounts(), *admin.members()]
    found = [
        each
        for each in every
        if any(wanted in getattr(each, name, "").casefold() for name in ("id", "user", "email", "role"))
    ]
    values = {"made": None, "draft": RefusedForm()} | values
    return render_page(
        services,
        f"admin_{tab}",
        status,
        **values,
        pagination=paginate(found, page, f"/admin/{tab}", q=query),
        query=query,
        total=len(every),
        roles=ROLES,
        names=services.caller.collections or services.documents.names(),
        once=keys.new_name(),
        spenders=[each.name for each in admin.spending().users],
        settings=services.shared.settings,
    )


def _outages(app_state: AppState) -> list[str]:
    parts = cast(dict[str, str], app_state.health.readiness()[1]["checks"])
    workers = None
    if dispatcher := app_state.runs.dispatcher:  # a process's first probe of it may end too late to count
        with suppress(TemporalError):
            workers = blocking(dispatcher.recent_workers)()
        parts["temporal"] = "down" if workers is None else "ok"
    down = [f"{name.capitalize()} does not answer." for name, state in parts.items() if state != "ok"]
    return [*down, NO_WORKER] if workers == 0 else down


def _overview(
    services: UserServices, admin: Administration, month: str | None, checks: Sequence[Check] = ()
) -> Response:
    report = admin.spending(month)
    year, number = map(int, report.month.split("-"))
    before, after = (f"{each // 12:04}-{each % 12 + 1:02}" for each in (year * 12 + number - 2, year * 12 + number))
    return render_page(
        services,
        "admin",
        model=admin.model(),
        checks=checks,
        outages=_outages(services.app_state),
        report=report,
        month_name=f"{datetime.date(2000, number, 1):%B} {year}",
        before=before if year else None,
        after=after if report.month < spending.this_month() else None,
    )
