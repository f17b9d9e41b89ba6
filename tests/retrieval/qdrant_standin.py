"""Qdrant's REST API on loopback, answered by qdrant-client's local mode.

If QDRANT_OPENAPI names the server's OpenAPI file, each request is checked against it: its route, its parameters and
its body, in which an unknown or a deprecated field counts as a fault.
"""

import json
import os
import re
import threading
import warnings
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from jsonschema import Draft7Validator
from qdrant_client import QdrantClient, models

OPENAPI = os.environ.get("QDRANT_OPENAPI")


def _strict(node):
    if isinstance(node, list):
        return [_strict(each) for each in node]
    if not isinstance(node, dict):
        return node
    made = {name: _strict(value) for name, value in node.items()}
    if made.get("deprecated") is True and "responses" not in made:
        return {"not": {}}
    if made.get("type") == "object" and "properties" in made:
        made.setdefault("additionalProperties", False)
    if made.get("nullable") is True:  # OpenAPI 3.0's way to allow null, and alone, nothing else
        return {"anyOf": [made, {"type": "null"}]} if "type" in made else {"type": "null"}
    return made


@cache
def _specification():
    return _strict(json.loads(Path(OPENAPI).read_text("utf-8")))


def faults_in(method, path, query, body):
    paths = _specification()["paths"]
    fitting = (each for each in sorted(paths, key=lambda each: each.count("{")) if method in paths[each])
    route = next((each for each in fitting if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", each), path)), None)
    if not route or (operation := paths[route][method]).get("deprecated"):
        return [f"There is no {method} {path}."]
    known = {each["name"]: each["schema"] for each in operation.get("parameters", ()) if each["in"] == "query"}
    pairs = [
        (known.get(name, False), json.loads(text) if re.fullmatch(r"true|false|\d+", text) else text)
        for name, text in query.items()
    ]
    pairs += [(operation["requestBody"]["content"]["application/json"]["schema"], body)] if body is not None else []
    return [
        f"{method} {path}: {error.message[-300:]}"
        for schema, value in pairs
        for error in Draft7Validator({"allOf": [schema], "components": _specification()["components"]}).iter_errors(
            value
        )
    ]


class QdrantStandIn:
    """`requests` holds each method, path and body. While `is_down`, it answers 503."""

    def __init__(self, key=None, tls=None, most_bytes=32 * 2**20):
        self.local, self.requests, self.faults, self.is_down = QdrantClient(":memory:"), [], [], False
        self.key, self.most_bytes, self.write_status = key, most_bytes, "completed"
        self._tls, self._lock, self._indexed = tls, threading.Lock(), {}

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(self._tls)}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        assert self.faults == []

    def sent(self, method, ending):
        return [body for how, path, body in self.requests if how == method and re.search(f"{ending}$", path)]

    def respond(self, method, address, key, data):
        parts, body = urlsplit(address), json.loads(data) if data else None
        if self.is_down or key != self.key or len(data) > self.most_bytes:
            return 503 if self.is_down else 401 if key != self.key else 400, None
        with self._lock, warnings.catch_warnings(action="ignore"):
            self.requests.append((method, parts.path, body))
            self.faults += faults_in(method, parts.path, dict(parse_qsl(parts.query)), body) if OPENAPI else []
            _, _, name, *rest = (*parts.path.split("/"), "")[: max(3, parts.path.count("/") + 1)]
            if "points" in rest and not self.local.collection_exists(name):
                return 404, None
            return 200, self._result(method, name, "/".join(rest), body, parts.path)

    def _result(self, method, name, rest, body, path):
        local, written = self.local, {"status": self.write_status}
        match method, rest:
            case "get", _ if not name:
                return local.get_aliases() if path == "/aliases" else local.get_collections()
            case "post", "" if name == "aliases":
                return local.update_collection_aliases(models.ChangeAliasesOperation(**body).actions)
            case "get", "exists":
                return {"exists": local.collection_exists(name)}
            case "get", "":
                return local.get_collection(name).model_dump() | {"payload_schema": self._indexed[name]}
            case "put", "":
                asked, self._indexed[name] = models.CreateCollection(**body), {}
                return local.create_collection(name, asked.vectors, sparse_vectors_config=asked.sparse_vectors)
            case "delete", "":
                return local.delete_collection(name)
            case "put", "index":
                self._indexed[name][body["field_name"]] = {"data_type": body["field_schema"]["type"], "points": 0}
                return written
            case "put", "points":
                return local.upsert(name, models.PointsList(**body).points) and written
            case "post", "points":
                return local.retrieve(name, body["ids"], with_vectors=body.get("with_vector", False))
        # As a server in strict mode, which refuses to filter on a field that has no index.
        unindexed = set(re.findall(r'"key": "(\w+)"', json.dumps(body))) - self._indexed[name].keys()
        self.faults += [f"{each} has no payload index." for each in unindexed]
        which = models.Filter(**body["filter"]) if body.get("filter") else None
        match rest:
            case "points/delete":
                return local.delete(name, which) and written
            case "points/count":
                return local.count(name, which)
            case "points/scroll":
                page = local.scroll(
                    name, which, body["limit"], offset=body.get("offset"), with_payload=body.get("with_payload", True)
                )
                return {"points": page[0], "next_page_offset": page[1]}
            case "points/query":
                return local.query_batch_points(name, [models.QueryRequest(**body)])[0]


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, result = self.server.stand_in.respond(self.command.lower(), self.path, self.headers["api-key"], data)
        reply = {"result": result, "status": "ok" if status == 200 else {"error": "Refused"}, "time": 0}
        body = json.dumps(reply, default=lambda each: each.model_dump(mode="json")).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = _answer

    def log_message(self, *arguments):
        pass
