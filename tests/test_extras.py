"""An installation without the extras: each process here starts with their packages blocked."""

import os
import socket
import subprocess
import time

import httpx2
import pytest
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager

from tests.support import NOTES, PROJECT, write

pytestmark = pytest.mark.sqlite_only
OPTIONAL = ["anthropic", "opentelemetry.exporter", "opentelemetry.sdk", "psycopg", "temporalio"]


@pytest.fixture
def without_extras(tmp_path):
    write(tmp_path / "site" / "sitecustomize.py", f"import sys\nsys.modules.update(dict.fromkeys({OPTIONAL}))\n")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(PROJECT)])}


def run(cli, variables, *words):
    return subprocess.run(cli.line(*words), capture_output=True, encoding="utf-8", env=variables, timeout=300)


def is_healthy(port):
    try:
        return httpx2.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).status_code == 200
    except httpx2.TransportError:
        return False


def test_ingest_ask_and_serve_need_no_extra(cli, without_extras):
    ingested = run(cli, without_extras, "ingest", NOTES)
    assert ingested.returncode == 0, ingested.stderr
    assert "1,850 euros" in run(cli, without_extras, "ask", "How much is the rent?").stdout

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with cli.start("serve", "--port", port, env=without_extras) as server:
        try:
            while not is_healthy(port):
                assert server.poll() is None, server.stderr.read()
                time.sleep(0.1)
            question = {"model": "wellread", "messages": [{"role": "user", "content": "How much is the rent?"}]}
            url = f"http://127.0.0.1:{port}/v1/chat/completions"
            assert "1,850 euros" in httpx2.post(url, json=question, trust_env=False, timeout=120).text
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("extra", "variables", "words"),
    [
        ("postgres", {"WELLREAD_DATABASE_URL": "postgresql://{address}/wellread"}, ["ask", "Why?"]),
        ("anthropic", {"WELLREAD_MODEL": "anthropic:claude", "WELLREAD_BASE_URL": "http://{address}"}, ["ask", "Why?"]),
        ("temporal", {"WELLREAD_TEMPORAL_ADDRESS": "{address}"}, ["ask", "Why?"]),
        ("temporal", {"WELLREAD_TEMPORAL_ADDRESS": "{address}"}, ["worker"]),
        ("otel", {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://{address}"}, ["serve", "--port", "0"]),
    ],
)
def test_a_missing_extra_names_the_command_that_installs_it(
    cli, without_extras, unanswered_url, extra, variables, words
):
    address = unanswered_url.removeprefix("http://")
    settings = {name: value.format(address=address) for name, value in variables.items()}
    done = run(cli, without_extras | settings, *words)
    assert done.returncode == 2
    assert f'pip install ".[{extra}]"' in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr


def test_all_and_dev_hold_every_extra_and_never_ask_an_index_for_wellread():
    project = ProjectMetadata(str(PROJECT), PluginManager()).core
    extras = project.optional_dependencies
    optional = {each for name in ("anthropic", "oidc", "otel", "postgres", "temporal") for each in extras[name]}
    assert optional == set(extras["all"]) < set(extras["dev"])
    assert not optional & set(project.dependencies)
    assert not [each for listed in extras.values() for each in listed if each.startswith("wellread")]
