"""The list of collections, and the pages that rename and delete one."""

from typing import Any

from fastapi import APIRouter, Response

from wellread.errors import WellreadError
from wellread.server.dependencies import ServicesDep
from wellread.server.pages.rendering import ShortText, address, render_page, see_other
from wellread.server.responses import describe_error
from wellread.server.user_services import UserServices

router = APIRouter()


@router.get("/collections")
def show_collections(services: ServicesDep, done: str = "") -> Response:
    return _collections(services, done=done)


@router.post("/collections")
def create(services: ServicesDep, name: ShortText = "") -> Response:
    try:
        services.collections.create(name.strip())
    except WellreadError as error:
        return _collections(services, describe_error(error)[0], name, problems=[str(error)])
    return see_other(address("/collections", done="collection created"))


@router.get("/collections/{name}/rename")
def show_renaming(services: ServicesDep, name: str) -> Response:
    return _collection(services, name, "rename", draft=name)


@router.post("/collections/{name}/rename")
def rename(services: ServicesDep, name: str, new_name: ShortText = "") -> Response:
    try:
        services.collections.rename(name, new_name.strip())
    except WellreadError as error:
        return _collection(services, name, "rename", describe_error(error)[0], draft=new_name, problems=[str(error)])
    return see_other(address("/collections", done="collection renamed"))


@router.get("/collections/{name}/delete")
def confirm_deleting(services: ServicesDep, name: str) -> Response:
    return _collection(services, name, "delete")


@router.post("/collections/{name}/delete")
def delete(services: ServicesDep, name: str, confirm: ShortText = "") -> Response:
    if confirm.strip() != name:
        return _collection(services, name, "delete", 400, problems=[f"Nothing was deleted. Type {name} to confirm."])
    try:
        services.collections.delete(name)
    except WellreadError as error:
        if name not in services.documents.names():  # it is gone, and what failed was clearing its files
            raise
        return _collection(services, name, "delete", describe_error(error)[0], problems=[str(error)])
    return see_other(address("/collections", done="collection deleted"))


def _collections(services: UserServices, status: int = 200, draft: str = "", **values: Any) -> Response:
    rows, missing = services.documents.collections(), services.collections.missing()
    agents = set(services.app_state.agents)
    return render_page(
        services, "collections", status, rows=rows, missing=missing, agents=agents, draft=draft, **values
    )


def _collection(services: UserServices, name: str, action: str, status: int = 200, **values: Any) -> Response:
    contents = services.collections.contents(name)
    settings = services.shared.settings
    listed = {"collection": [settings.collection], "oidc_collections": settings.oidc_collections}
    named_by = [setting for setting, names in listed.items() if name in names]
    return render_page(services, "collection", status, contents=contents, action=action, named_by=named_by, **values)
