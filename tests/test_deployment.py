"""The image and the Compose file, as far as they can be checked with no container engine."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import tomllib
from dataclasses import fields
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
import yaml

from scripts.setup_venv import TORCH, TORCH_CPU_INDEX
from tests.support import PROJECT, linux_only, write
from wellread.cli import command_line
from wellread.server import app, serving
from wellread.settings import Settings, load_settings
from wellread.temporal import worker as workers

DOCKERFILE = (PROJECT / "Dockerfile").read_text("utf-8")
STEPS = re.findall(r"(?m)^([A-Z]+) (.*)", DOCKERFILE.replace("\\\n", " "))
IMAGE = dict(STEPS)  # the last of each instruction
IMAGE_VARIABLES = dict(each.split("=", 1) for each in IMAGE["ENV"].split())
COMPOSE = yaml.safe_load((PROJECT / "docker-compose.yml").read_text("utf-8"))
WELLREAD, QDRANT = COMPOSE["services"]["wellread"], COMPOSE["services"]["qdrant"]
POSTGRES, TEMPORAL, WORKER = (COMPOSE["services"][name] for name in ("postgres", "temporal", "worker"))
DEFAULTS = {name: re.sub(r"\$\{\w+:-(.*)\}", r"\1", value) for name, value in WELLREAD["environment"].items()}


def on_port(words, port):
    """The image's command, with this Python, and on a port of the test's own."""
    assert sum(IMAGE["EXPOSE"] in word for word in words) == 1
    program = {"python": [sys.executable], "wellread": [sys.executable, "-m", "wellread"]}[words[0]]
    return program + [word.replace(IMAGE["EXPOSE"], str(port)) for word in words[1:]]


def is_healthy(port, **variables):
    check = on_port(json.loads(IMAGE["HEALTHCHECK"].partition("CMD")[2]), port)
    status = subprocess.run(check, capture_output=True, env=os.environ | variables, timeout=10).returncode
    assert status in (0, 1)  # Docker reserves the others
    return status == 0


def test_the_image_has_the_cpu_build_of_torch_and_is_not_root():
    installs = [words for name, words in STEPS if name == "RUN" and "pip install" in words]
    assert f"torch=={TORCH} --index-url {TORCH_CPU_INDEX}" in installs[0]
    assert installs[0].index("--upgrade pip") < installs[0].index("torch==")
    user = IMAGE["USER"].partition(":")[0]
    assert int(user) > 0 and f"useradd --uid {user} " in IMAGE["RUN"]
    images = [words.split()[0] for name, words in STEPS if name == "FROM"]
    assert len(set(images)) == 1
    assert all(re.search(r":v?\d+\.\d+\.\d+", each) for each in (*images, QDRANT["image"]))


def test_the_build_is_given_what_the_package_needs_and_nothing_else():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = {"pyproject.toml", "wellread", project["readme"], *project["license-files"]}
    copied = {each for name, words in STEPS if name == "COPY" and "--from" not in words for each in words.split()[:-1]}
    patterns = [line for line in (PROJECT / ".dockerignore").read_text("utf-8").splitlines() if line[0] != "#"]
    assert patterns[0] == "*"
    assert copied == needed == {line[1:] for line in patterns if line.startswith("!")}
    assert json.loads(IMAGE["ENTRYPOINT"]) == list(project["scripts"])


def test_all_that_is_written_lies_in_volumes_of_the_user():
    written = [IMAGE_VARIABLES["WELLREAD_HOME"], IMAGE_VARIABLES["XDG_CACHE_HOME"]]
    *named, documents = WELLREAD["volumes"]
    assert json.loads(IMAGE["VOLUME"]) == written == [each.partition(":")[2] for each in named]
    assert IMAGE["RUN"].endswith(f"install -d -o wellread -g wellread {' '.join(written)}")
    assert {each.partition(":")[0] for each in (*named, *QDRANT["volumes"], *POSTGRES["volumes"])} == set(
        COMPOSE["volumes"]
    )
    assert documents["read_only"] is True


@linux_only
def test_the_model_caches_follow_the_variable_that_the_image_sets(tmp_path):
    code = "import huggingface_hub.constants as hub, wellread.retrieval.encoders.cache as own; "
    code += "print(hub.HF_HUB_CACHE, own.cache_folder())"
    variables = {"XDG_CACHE_HOME": str(tmp_path)}
    folders = subprocess.check_output([sys.executable, "-c", code], env=variables, cwd=PROJECT, text=True).split()
    assert [each.startswith(str(tmp_path)) for each in folders] == [True, True]


def test_only_wellread_is_published_and_it_has_time_to_drain():
    assert [each.split(":")[0] for each in WELLREAD["ports"]] == ["127.0.0.1"]
    assert WELLREAD["ports"][0].endswith(f":{IMAGE['EXPOSE']}")
    assert "ports" not in QDRANT and all(COMPOSE["networks"][name]["internal"] for name in QDRANT["networks"])
    assert QDRANT["environment"]["QDRANT__TELEMETRY_DISABLED"] == "true"
    longest = serving.DRAIN_SECONDS + app.DRAIN_SECONDS + 5 + Settings.extraction_wait
    assert int(WELLREAD["stop_grace_period"].removesuffix("s")) > longest


def test_the_variables_are_settings_and_the_empty_ones_are_unset(monkeypatch, home):
    assert {name.removeprefix("WELLREAD_").lower() for name in DEFAULTS} <= {each.name for each in fields(Settings)}
    for name, value in DEFAULTS.items():
        monkeypatch.setenv(name, value)
    assert load_settings(home) == Settings(home, qdrant_url="http://qdrant:6333", allowed_hosts=("wellread",))


@linux_only
def test_the_first_start_as_the_page_gives_it(cli, home, unanswered_url):
    """With the embedded index, since no Qdrant runs here."""
    variables = DEFAULTS | {"WELLREAD_HOME": str(home), "WELLREAD_QDRANT_URL": ""}
    line = [*on_port(json.loads(IMAGE["ENTRYPOINT"]) + json.loads(IMAGE["CMD"]), 0), "--json"]
    keyless = subprocess.run(line, env=os.environ | variables, capture_output=True, text=True, timeout=60)
    assert keyless.returncode == 2 and "keys create" in keyless.stderr

    page = (PROJECT / "docs" / "guides" / "deployment.md").read_text("utf-8")
    create = re.search(r"docker compose run --rm wellread (keys create [^#\n]*)", page)[1]
    key = cli.json(*shlex.split(create), env=variables)["key"]
    with subprocess.Popen(line, env=os.environ | variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = httpx2.URL(json.loads(server.stdout.readline())["url"]).port
            assert is_healthy(port, http_proxy=unanswered_url, no_proxy="")
            with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
                assert http.get("/v1/models").status_code == 401
                as_a_container = {"authorization": f"Bearer {key}", "host": "wellread:8000"}
                assert http.get("/v1/models", headers=as_a_container).status_code == 200
        finally:
            server.terminate()
        assert server.wait(30) == 0


def test_the_health_check_fails_for_silence_and_for_an_error(unanswered_url):
    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    assert not is_healthy(httpx2.URL(unanswered_url).port)
    with HTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert not is_healthy(server.server_port)


@linux_only
def test_the_check_of_qdrant_passes_once_its_port_listens():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        check = [word.replace("6333", str(held.getsockname()[1])) for word in QDRANT["healthcheck"]["test"][1:]]
        assert subprocess.run(check, capture_output=True).returncode == 1
        held.listen()
        assert subprocess.run(check, capture_output=True).returncode == 0


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose, though no engine")
def test_compose_accepts_the_file_and_passes_settings_on(tmp_path):
    shutil.copy(PROJECT / "docker-compose.yml", tmp_path)
    (tmp_path / ".env").write_text("WELLREAD_MODEL=ollama:qwen3:8b\nWELLREAD_RATE_LIMIT=60\n")
    resolved = json.loads(subprocess.check_output(["docker-compose", "config", "--format", "json"], cwd=tmp_path))
    given = {"WELLREAD_MODEL": "ollama:qwen3:8b", "WELLREAD_RATE_LIMIT": "60"}
    assert resolved["services"]["wellread"]["environment"] == DEFAULTS | given
    cluster = ["postgres", "temporal", "temporal-namespace", "temporal-schema", "worker"]
    for profile, more in (([], []), (["--profile", "cluster"], cluster)):
        names = subprocess.check_output(["docker-compose", *profile, "config", "--services"], cwd=tmp_path, text=True)
        assert sorted(names.split()) == sorted(["qdrant", "wellread", *more])


@linux_only
def test_temporals_databases_are_prepared_in_order_and_a_failure_stops_the_start(tmp_path):
    job = COMPOSE["services"]["temporal-schema"]
    assert job["image"].partition(":")[2] == TEMPORAL["image"].partition(":")[2]
    tool = write(tmp_path / "temporal-sql-tool", '#!/bin/sh\necho "$@"\nexit $STATUS\n')
    tool.chmod(0o755)

    def run(status):
        line = [*job["entrypoint"], job["command"][0].replace("$$", "$")]
        variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "STATUS": str(status)}
        done = subprocess.run(line, env=variables, capture_output=True, text=True)
        return done.returncode, re.findall(r"--db (\S+ \S+)", done.stdout)

    steps = ("create", "setup-schema", "update-schema")
    assert run(0) == (0, [f"{name} {step}" for name in ("temporal", "temporal_visibility") for step in steps])
    assert run(3) == (3, ["temporal create"])


def test_the_workers_are_as_the_server_and_publish_nothing():
    assert WORKER["environment"] == WELLREAD["environment"] and WORKER["volumes"][-1] == WELLREAD["volumes"][-1]
    assert not any(each.get("ports") for each in (WORKER, POSTGRES, TEMPORAL))
    name, *flags = WORKER["command"]
    assert command_line.commands[name].make_context(name, flags).params["port"] == int(IMAGE["EXPOSE"])
    assert int(WORKER["stop_grace_period"].removesuffix("s")) > workers.DRAIN_SECONDS + 10
