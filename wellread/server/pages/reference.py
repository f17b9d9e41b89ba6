"""The API's reference, drawn from its OpenAPI document."""

import json
from dataclasses import dataclass, replace

from fastapi import APIRouter, Request, Response

from wellread.llm.messages import Json
from wellread.server.dependencies import ServicesDep
from wellread.server.pages.rendering import render_page

router = APIRouter()


@dataclass(frozen=True)
class FieldDoc:
    """A parameter, or a field of an object. `schema` names the schema that describes it further."""

    name: str
    type: str
    schema: str | None
    is_required: bool
    about: str


@dataclass(frozen=True)
class ReplyDoc:
    status: str
    media_type: str | None
    description: str
    fields: list[FieldDoc]


@dataclass(frozen=True)
class OperationDoc:
    method: str
    path: str
    summary: str
    description: str
    parameters: list[FieldDoc]
    media_type: str | None
    body: list[FieldDoc]
    replies: list[ReplyDoc]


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
    replies = []
    for status, reply in about["responses"].items():
        for kind, content in reply.get("content", {None: {}}).items() if status.startswith("2") else ():
            shape = _resolved(content.get("schema", {}), schemas)
            replies.append(ReplyDoc(status, kind, shape.get("description", ""), _fields(shape)))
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
        body=_fields(_resolved(body, schemas)),
        replies=replies,
    )


def _resolved(schema: Json, schemas: Json) -> Json:
    found: Json = schemas.get(_schema_name(schema), schema)
    return found


def _content(holder: Json) -> tuple[str | None, Json]:
    return next(((kind, each.get("schema", {})) for kind, each in holder.get("content", {}).items()), (None, {}))


def _fields(schema: Json) -> list[FieldDoc]:
    """An object that has no name of its own is spelt out, as in `messages[].role`."""
    found = []
    for name, each in schema.get("properties", {}).items():
        found.append(_field(name, each, name in schema.get("required", [])))
        found += [replace(inner, name=f"{name}[].{inner.name}") for inner in _fields(each.get("items", {}))]
    return found


def _field(name: str, schema: Json, is_required: bool, place: str = "") -> FieldDoc:
    notes = [place, schema.get("description", "")]
    for key, label in (("default", "Default"), ("minimum", "At least"), ("maximum", "At most")):
        if (value := schema.get(key)) is not None:
            notes.append(f"{label} {value:,.0f}." if key != "default" else f"{label} {json.dumps(value)}.")
    return FieldDoc(name, _type(schema), _schema_name(schema) or None, is_required, " ".join(filter(None, notes)))


def _type(schema: Json) -> str:
    if "$ref" in schema:
        return _schema_name(schema)
    if "const" in schema:
        return json.dumps(schema["const"])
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
