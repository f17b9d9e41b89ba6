"""The API's reference gives every route's fields, and they are the ones that are sent."""

# ruff: noqa: F811  the fixtures are imported
import json

import jsonschema
from selectolax.lexbor import LexborHTMLParser

from tests.server.browser import shared_site, site  # noqa: F401


def test_every_route_shows_the_fields_of_its_body_and_its_replies(site):
    client = site.client()
    document, page = client.get("/openapi.json").json(), LexborHTMLParser(client.get("/api/docs").text)
    shown = {
        (entry.css_first(".method").text().lower(), entry.css_first("code").text()): {
            each.text() for each in entry.css("th code")
        }
        for entry in page.css("details:has(.method)")
    }

    def fields_of(schema):
        if "$ref" in schema:
            return fields_of(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        return {*schema.get("properties", ()), *(name for each in schema.get("anyOf", ()) for name in fields_of(each))}

    lacking = []
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            parts = [each for status, each in route["responses"].items() if status.startswith("2") and status != "204"]
            for part in [*parts, *filter(None, [route.get("requestBody")])]:
                for kind, content in part.get("content", {"json": {}}).items():
                    names = fields_of(content.get("schema", {}))
                    has_fields = any(word in kind for word in ("json", "event-stream", "form"))
                    if has_fields and not (names and names <= shown[method, path]):
                        lacking.append(f"{method} {path} {kind}")
    assert len(shown) > 50 and lacking == [], "Give each a response_model, or for a stream openapi.stream_of."


def test_real_replies_and_streams_have_the_documented_fields_and_no_others(site):
    client = site.client("admin")
    document = client.get("/openapi.json").json()
    for schema in document["components"]["schemas"].values():
        schema.setdefault("additionalProperties", False)

    def call(method, route, body=None, **ids):
        reply = client.request(method, route.format(**ids), json=body)
        kind, replies = reply.headers["content-type"].partition(";")[0], document["paths"][route][method]["responses"]
        schema = replies.get(str(reply.status_code), replies["default"])["content"][kind]["schema"]
        values = [reply.json()] if kind == "application/json" else []
        for event in () if values else reply.text.strip().split("\n\n"):
            lines = dict(line.split(": ", 1) for line in event.splitlines())
            if lines.get("data", "[DONE]") != "[DONE]":
                data = json.loads(lines["data"])
                values.append(data if route.startswith("/v1") else {lines["event"]: data})
        for value in values:
            jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(value)
        return values[-1]

    question = "How much is the rent?"
    for stream in (True, False):
        asked = {"model": "wellread", "stream": stream}
        messages = {"messages": [{"role": "user", "content": question}], "stream_options": {"include_usage": True}}
        call("post", "/v1/chat/completions", asked | messages)
        response = call("post", "/v1/responses", asked | {"input": question})
    assert call("get", "/v1/responses/{id}", id=response["id"])["citations"]
    assert call("post", "/api/runs", {"task": "order", "model": "shop"})["waiting"]
    for route in ("/api/runs/{id}", "/api/runs/{id}/events"):
        call("get", route, id=response["run"])
    call("post", "/api/runs/{id}/case", id=response["run"])
    call("get", "/api/threads/{id}", id=response["thread"])
    call("post", "/api/memories/search", {"query": "rent"})
    assert call("get", "/api/runs/{id}", id="none")["error"]
    for route, methods in document["paths"].items():
        if "get" in methods and "{" not in route and route != "/metrics":
            call("get", route)
