"""The web pages: mounting each area's routes, and those of no area: errors, signing in, files, the API's reference."""

import json
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote, urlsplit

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response

from wellread.errors import WellreadError
from wellread.llm.messages import Json
from wellread.server.access import COOKIE, SESSION_SECONDS, end_session, start_session
from wellread.server.dependencies import ServicesDep, get_app_state
from wellread.server.pages import documents, memories, runs
from wellread.server.pages.rendering import (
    ASSET_TYPES,
    ASSETS,
    PAGE_USER,
    ShortText,
    address,
    bare_page,
    load_templates,
    local,
    render_page,
    see_other,
)
from wellread.server.responses import NotAuthenticatedError, describe_error

_TITLES = {
    400: "That did not work",
    401: "You are not signed in",
    403: "That is not allowed",
    404: "Nothing is here",
    405: "Nothing is here",
    409: "That cannot be done now",
    413: "That is too large",
    429: "A limit has been reached",
}
# A refusal gives back each field but these, which are secret or were not typed.
_NOT_TYPED = {PAGE_USER, "key", "next", "once", "thread", "model", "call", "back", "seen", "outcome", "what", "kind"}
router = APIRouter()


class OtherUserError(WellreadError):
    """The page was drawn for another user than the one who is now signed in."""


def mount(app: FastAPI) -> None:
    load_templates()
    for area in (runs.router, documents.router, memories.router, router):
        app.include_router(area, include_in_schema=False, dependencies=[Depends(check_page_user)])


def error_page(request: Request, error: Exception) -> Response:
    """The middleware calls this on the event loop, so it reads nothing."""
    if isinstance(error, NotAuthenticatedError) and request.method in ("GET", "HEAD"):
        path, query = quote(request.scope["path"], errors="replace"), request.scope["query_string"].decode("latin-1")
        wanted = f"{path}?{query}" if query else path
        return see_other(address("/sign-in", next=None if wanted == "/" else wanted))
    status, body = describe_error(error)
    message = body["error"]["message"]
    if isinstance(error, NotAuthenticatedError):
        message = "Your session has ended, so nothing was changed."
    elif message in (HTTPStatus.NOT_FOUND.phrase, HTTPStatus.METHOD_NOT_ALLOWED.phrase):
        message = "There is no page at this address."
    is_other = isinstance(error, OtherUserError)
    state = request.scope.get("state", {})
    response = bare_page(
        "error",
        status,
        state.get("caller"),
        code=status,
        title="Someone else is signed in" if is_other else _TITLES.get(status, "Something went wrong"),
        message=message,
        typed=[(name, text) for name, text in state.get("fields", ()) if text.strip() and name not in _NOT_TYPED],
        needs_sign_in=status == 401 or is_other,
        back=_came_from(request),
    )
    response.headers.update(getattr(error, "headers", None) or {})
    return response


async def check_page_user(request: Request) -> None:
    """All tabs share one cookie, so each form says whom its page was drawn for."""
    fields = await request.form() if request.method == "POST" else request.query_params
    caller, drawn_for = getattr(request.state, "caller", None), fields.get(PAGE_USER)
    is_other = caller and drawn_for not in (None, caller.user)
    if request.method == "POST" or is_other:
        request.state.fields = [(name, value) for name, value in fields.multi_items() if isinstance(value, str)]
    if caller and is_other:
        raise OtherUserError(
            f"This page was opened by {drawn_for}, but {caller.user} is signed in now, so nothing was done. "
            f"Sign in as {drawn_for} again, or open the page anew to go on as {caller.user}."
        )


@router.get("/sign-in")
def show_sign_in(next: str = "/") -> Response:
    return bare_page("sign_in", next=local(next))


@router.post("/sign-in")
def sign_in(request: Request, key: ShortText = "", next: ShortText = "/") -> Response:
    try:
        cookie = start_session(get_app_state(request), key, request.cookies.get(COOKIE))
    except NotAuthenticatedError as error:
        return bare_page("sign_in", 401, next=local(next), problems=[str(error)])
    # Behind a proxy that ends TLS, only the Origin, which the middleware has checked, tells the browser's scheme.
    is_https = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https://")
    response = see_other(next)
    response.set_cookie(COOKIE, cookie, SESSION_SECONDS, httponly=True, samesite="lax", secure=is_https)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    end_session(get_app_state(request), request.cookies.get(COOKIE, ""))
    response = see_other("/sign-in")
    response.delete_cookie(COOKIE, httponly=True)
    return response


@router.get("/static/{name}")
async def get_asset(name: str) -> Response:
    kind = ASSET_TYPES.get(name.rpartition(".")[2])
    if name not in ASSETS or not kind:
        raise HTTPException(404)
    return Response(ASSETS[name], media_type=kind, headers={"cache-control": "public, max-age=604800"})


def _came_from(request: Request) -> str:
    try:
        referrer = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return "/"
    return local(f"{referrer.path}?{referrer.query}".removesuffix("?"))


@dataclass(frozen=True)
class FieldDoc:
    """A parameter, or a field of an object. `schema` names the schema that describes it further."""

    name: str
    type: str
    schema: str | None
    is_required: bool
    notes: str


@dataclass(frozen=True)
class OperationDoc:
    method: str
    path: str
    summary: str
    description: str
    parameters: list[FieldDoc]
    media_type: str | None
    body: list[FieldDoc]
    replies: list[FieldDoc]


@router.get("/api/docs")
def show_reference(request: Request, services: ServicesDep) -> Response:
    document = request.app.openapi()
    schemas: Json = document.get("components", {}).get("schemas", {})
    groups: dict[str, list[OperationDoc]] = {}
    for path, methods in document["paths"].items():
        for method, about in methods.items():
            groups.setdefault(about.get("tags", ["other"])[-1], []).append(_operation(method, path, about, schemas))
    models = {name: (each.get("description", ""), _fields(each)) for name, each in schemas.items()}
    return render_page(
        services, "reference", version=document["info"]["version"], groups=groups, schemas=models, url=services.address
    )


def _operation(method: str, path: str, about: Json, schemas: Json) -> OperationDoc:
    media_type, body = _content(about.get("requestBody", {}))
    replies = [(status, _content(each)[1]) for status, each in about["responses"].items() if status.startswith("2")]
    return OperationDoc(
        method=method.upper(),
        path=path,
        summary=about.get("summary", ""),
        description=about.get("description", ""),
        parameters=[
            _field(each["name"], each["schema"], each.get("required", False), f"In the {each['in']}.")
            for each in about.get("parameters", [])
        ],
        media_type=media_type,
        body=_fields(schemas.get(_schema_name(body), body)),
        replies=[_field(status, schema, False) for status, schema in replies],
    )


def _content(holder: Json) -> tuple[str | None, Json]:
    return next(((kind, each.get("schema", {})) for kind, each in holder.get("content", {}).items()), (None, {}))


def _fields(schema: Json) -> list[FieldDoc]:
    required = schema.get("required", [])
    return [_field(name, each, name in required) for name, each in schema.get("properties", {}).items()]


def _field(name: str, schema: Json, is_required: bool, place: str = "") -> FieldDoc:
    notes = [place, schema.get("description", "")]
    for key, label in (("default", "Default"), ("minimum", "At least"), ("maximum", "At most")):
        if (value := schema.get(key)) is not None:
            notes.append(f"{label} {value:,.0f}." if key != "default" else f"{label} {json.dumps(value)}.")
    return FieldDoc(name, _type(schema), _schema_name(schema) or None, is_required, " ".join(filter(None, notes)))


def _type(schema: Json) -> str:
    if "$ref" in schema:
        return _schema_name(schema)
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    if "anyOf" in schema:
        return " | ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return "file" if "contentMediaType" in schema else str(schema.get("type", "any"))


def _schema_name(schema: Json) -> str:
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    inner = [*schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]
    return next(filter(None, map(_schema_name, inner)), "")
