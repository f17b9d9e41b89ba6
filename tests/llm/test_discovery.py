import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from wellread.errors import ProviderError
from wellread.llm.address import locate
from wellread.llm.discovery import list_models, pull, window_of


@contextmanager
def serving(name, routes):
    """A route's value is an object, a list of them to send as lines, or a status."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            seen.append((self.path, self.headers))
            found = routes.get(self.path.partition("?")[0], 404)
            self.send_response(found if isinstance(found, int) else 200)
            self.send_header("location", "/elsewhere")
            self.end_headers()
            self.wfile.write("\n".join(map(json.dumps, found if isinstance(found, list) else [found])).encode())

        do_POST = do_GET

        def log_message(self, *message):
            """Keeps standard error clean."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield locate(name, f"http://127.0.0.1:{server.server_port}/v1", "the-secret-key"), seen
        finally:
            server.shutdown()


def listing(**fields):
    return {"/v1/models": {"data": [{"id": "other", "max_model_len": 7, **fields}, {"id": "m", **fields}]}}


LOADED = {"/api/generate": {"done": True}, "/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]}}
TRAINED = {"n_ctx_train": 131_072}
SERVERS = {
    "Ollama": ("ollama:m", LOADED, 4096),
    "Ollama as openai": ("openai:m", listing(owned_by="library") | LOADED, 4096),
    "llama.cpp": (
        "openai:any",
        listing(owned_by="llamacpp", meta=TRAINED) | {"/props": {"default_generation_settings": {"n_ctx": 2048}}},
        2048,
    ),
    "llama.cpp, silent": ("openai:m", listing(owned_by="llamacpp", meta=TRAINED), None),
    "vLLM": ("openai:m", listing(max_model_len=16_000), 16_000),
    "OpenRouter": ("openai:m", listing(context_length=200_000, top_provider={"context_length": 64_000}), 64_000),
    "LM Studio": (
        "openai:m",
        listing() | {"/api/v0/models": {"data": [{"id": "m", "max_context_length": 9, "loaded_context_length": 8000}]}},
        8000,
    ),
    "Anthropic": ("anthropic:m", listing(max_input_tokens=1_000_000), 1_000_000),
    "the catalogue": ("openai:gpt-4o-mini", {}, 128_000),
    "no one": ("openai:m", listing(), None),
}


@pytest.mark.parametrize(("name", "routes", "window"), SERVERS.values(), ids=SERVERS)
def test_the_window_is_the_one_that_is_served(name, routes, window):
    with serving(name, routes) as (address, _):
        assert window_of(address) == window


@pytest.mark.parametrize(("name", "header"), [("openai:m", "authorization"), ("anthropic:m", "x-api-key")])
def test_models_are_listed_with_the_key(name, header):
    with serving(name, listing()) as (address, seen):
        assert list_models(address) == ["other", "m"]
    assert "the-secret-key" in seen[0][1][header]


def test_an_ollama_with_no_model_lists_none():
    with serving("ollama:m", {"/v1/models": {"object": "list", "data": None}}) as (address, _):
        assert list_models(address) == []


@pytest.mark.parametrize(("answer", "said"), [(401, "API key"), (307, "Redirects"), (503, "503"), ("Hi", "no list")])
def test_a_failure_says_what_to_do_and_no_other_address_is_asked(answer, said):
    with serving("openai:m", {"/v1/models": answer}) as (address, seen), pytest.raises(ProviderError, match=said):
        list_models(address)
    assert len(seen) == 1


def test_a_pull_reports_the_bytes_of_all_layers():
    layers = [{"digest": "a", "total": 90}, {"digest": "a", "total": 90, "completed": 90}, {"digest": "b", "total": 10}]
    progress = []
    with serving("ollama:m", {"/api/pull": [{"status": "pulling"}, *layers, {"status": "success"}]}) as (address, _):
        pull(address, lambda *counts: progress.append(counts))
    assert progress == [(0, 90), (90, 90), (90, 100)]


@pytest.mark.parametrize(("last", "said"), [({"error": "no such file"}, "no such file"), ({}, "ended early")])
def test_a_pull_that_does_not_succeed_is_an_error(last, said):
    with serving("ollama:m", {"/api/pull": [last]}) as (address, _), pytest.raises(ProviderError, match=said):
        pull(address, print)
