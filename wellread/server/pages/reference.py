"""The API's reference, drawn from its OpenAPI document."""

import json
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from wellread.llm.messages import Json
from wellread.server.doors import AtDesk
from wellread.server.pages.rendering import page

router = APIRouter()


@dataclass(frozen=True)
class Member:
    """A parameter, or a field of an object. `shape` names the schema that describes it further."""

    name: str
    type: str
    shape: str | None
    is_required: bool
    notes: str


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    summary: str
    description: str
    parameters: list[Member]
    media_type: str | None
    body: list[Member]
    replies: list[Member]


@router.get("/api/docs")
def show_reference(request: Request, desk: AtDesk) -> Response:
    document = request.app.openapi()
    schemas: Json = document.get("components", {}).get("schemas", {})
    groups: dict[str, list[Operation]] = {}
    for path, methods in document["paths"].items():
        for method, about in methods.items():
            groups.setdefault(about.get("tags", ["other"])[-1], []).append(_operation(method, path, about, schemas))
    shapes = {name: (each.get("description", ""), _members(each)) for name, each in schemas.items()}
    return page(desk, "reference", version=document["info"]["version"], groups=groups, shapes=shapes, url=desk.address)


def _operation(method: str, path: str, about: Json, schemas: Json) -> Operation:
    media_type, body = _content(about.get("requestBody", {}))
    replies = [(status, _content(each)[1]) for status, each in about["responses"].items() if status.startswith("2")]
    return Operation(
        method=method.upper(),
        path=path,
        summary=about.get("summary", ""),
        description=about.get("description", ""),
        parameters=[
            _member(each["name"], each["schema"], each.get("required", False), f"In the {each['in']}.")
            for each in about.get("parameters", [])
        ],
        media_type=media_type,
        body=_members(schemas.get(_shape(body), body)),
        replies=[_member(status, schema, False) for status, schema in replies],
    )


def _content(holder: Json) -> tuple[str | None, Json]:
    return next(((kind, each.get("schema", {})) for kind, each in holder.get("content", {}).items()), (None, {}))


def _members(schema: Json) -> list[Member]:
    required = schema.get("required", [])
    return [_member(name, each, name in required) for name, each in schema.get("properties", {}).items()]


def _member(name: str, schema: Json, is_required: bool, place: str = "") -> Member:
    notes = [place, schema.get("description", "")]
    for key, label in (("default", "Default"), ("minimum", "At least"), ("maximum", "At most")):
        if (value := schema.get(key)) is not None:
            notes.append(f"{label} {value:,.0f}." if key != "default" else f"{label} {json.dumps(value)}.")
    return Member(name, _type(schema), _shape(schema) or None, is_required, " ".join(filter(None, notes)))


def _type(schema: Json) -> str:
    if "$ref" in schema:
        return _shape(schema)
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    if "anyOf" in schema:
        return " | ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return "file" if "contentMediaType" in schema else str(schema.get("type", "any"))


def _shape(schema: Json) -> str:
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    inner = [*schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]
    return next(filter(None, map(_shape, inner)), "")
