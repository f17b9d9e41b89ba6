"""`wellread setup`, with flags and on a terminal."""

import importlib.util
import json
import stat
import tomllib
from contextlib import ExitStack

import pytest

from tests import standin
from tests.agent.support import wait_until
from tests.cli.test_chat import terminal
from tests.standin import Answer, HttpError, StandIn
from tests.support import NOTES, posix_only, write
from wellread.cli import main
from wellread.cli.setup import RECOMMENDED
from wellread.llm.address import PROVIDERS

CITED = "The ferry to Skarvik leaves from pier 14 [1]."
KEY = "sk-a-secret-of-the-test"
OWN = '# Mine\nrate_limit = 60  # for the intern\nocr_languages = ["eng"]\n'


class Listing(standin._Handler):
    """Adds the routes that tell of models, as vLLM and Ollama have them."""

    def do_GET(self):
        models = self.server.stand_in.models
        self.send_lines(
            {
                "/v1/models": {"data": [{"id": each, "max_model_len": 32768} for each in models]},
                "/api/ps": {"models": [{"name": each, "context_length": 16384} for each in models]},
            }.get(self.path.partition("?")[0], {})
        )

    def do_POST(self):
        if not self.path.startswith("/api/"):
            return super().do_POST()
        model = json.loads(self.rfile.read(int(self.headers["content-length"])))["model"]
        if self.path != "/api/pull":
            return self.send_lines({})
        if model == "misspelt":
            return self.send_lines({"error": "pull model manifest: file does not exist"})
        self.server.stand_in.models.append(model)
        return self.send_lines({"digest": "sha256:1", "total": 9_000_000, "completed": 1}, {"status": "success"})

    def send_lines(self, *objects):
        self.send_response(200)
        self.end_headers()
        self.wfile.write("\n".join(map(json.dumps, objects)).encode())


@pytest.fixture
def serve(monkeypatch):
    for provider in PROVIDERS.values():
        monkeypatch.delenv(provider.key_variable, raising=False)
        monkeypatch.delenv(provider.url_variable, raising=False)
    with ExitStack() as stack:

        def start(*models, reply=CITED):
            answer = Answer(reply, usage=None) if isinstance(reply, str) else reply
            server = stack.enter_context(StandIn(lambda request: answer))
            server._server.RequestHandlerClass, server.models = Listing, list(models)
            return server

        yield start


@pytest.fixture
def file(home):
    return home / "wellread.toml"


def saved(file):
    return tomllib.loads(file.read_text())


def test_it_tries_a_cited_question_and_saves_what_ask_then_uses(serve, cli, file, home):
    server = serve("small", "large")
    write(file, OWN)
    result = cli.json("setup", "--model", "openai:large", "--base-url", server.url)
    assert (result["model"], result["window"], result["answer"]) == ("openai:large", 32768, CITED)
    assert file.read_text() == f'{OWN}model = "openai:large"\nbase_url = "{server.url}"\nwindow = 32768\n'
    assert list(home.iterdir()) == [file] and server.requests[0]["tools"]
    cli.json("ingest", NOTES)
    cli.json("ask", "How much is the rent?")
    assert b"1,850" in server.bodies[1] and server.requests[1]["model"] == "large"


def test_no_text_of_the_user_is_sent_and_no_other_server_is_asked(serve, cli, file, library, memory):
    library.add_text("The ferry to Skarvik leaves from the quokka's pier.")
    memory.add("I take the ferry to Skarvik with my quokka.")
    chosen, other = serve(reply=HttpError(503)), serve()
    before = f'embedder = "openai:e"\nembedder_url = "{other.url}"\nfallback_models = ["ollama:spare"]\nretries = 0\n'
    write(file, before)
    variables = {"OLLAMA_HOST": other.url, "WELLREAD_QDRANT_URL": other.url, "WELLREAD_BASE_URL": other.url}
    error = cli.json("setup", "--model", "openai:m", "--base-url", chosen.url, status=1, env=variables)["error"]
    assert "did not answer" in error and file.read_text() == before
    assert chosen.bodies and b"quokka" not in b"".join(chosen.bodies) and other.paths == []


def test_it_downloads_no_search_model(serve, cli, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("wellread.retrieval.encoders.cache.cache_folder", lambda: tmp_path / "cache")
    assert main(["setup", "--model", "openai:m", "--base-url", serve().url]) == 0
    assert CITED in capsys.readouterr().out and not (tmp_path / "cache").exists()
    assert main(["setup", "--model", "openai:m", "--base-url", serve(reply="Pier 14.").url]) == 1


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        ("The ferry to Skarvik leaves from pier 9 [1].", "choose a larger model"),
        (HttpError(401), "--api-key-stdin"),
        (HttpError(404, "The model `m` does not exist"), "--model"),
    ],
)
def test_a_failed_trial_changes_nothing_and_names_a_remedy(serve, cli, home, reply, remedy):
    error = cli.json("setup", "--model", "openai:m", "--base-url", serve(reply=reply).url, status=1)["error"]
    assert remedy in error and "runs show" not in error and not home.exists()


def test_wrong_usage_names_its_remedy(serve, home, unanswered_url, capsys):
    url = serve("small", "large").url
    for words, status, remedy in [
        ([], 2, "--provider none"),
        (["--provider", "gemini"], 2, "Use one of"),
        (["--provider", "openai", "--base-url", url], 2, "lists: small, large"),
        (["--provider", "openai", "--model", "ollama:m", "--base-url", url], 2, "Leave out --provider"),
        (["--model", "openai:m", "--base-url", url, "--pull"], 2, "Leave out --pull"),
        (["--model", "openai:m", "--base-url", "nowhere"], 2, "not a web address"),
        (["--provider", "none", "--window", "9"], 2, "Leave out"),
        (["--model", "ollama:absent", "--base-url", url], 2, "Add --pull"),
        (["--model", "ollama:misspelt", "--base-url", url, "--pull"], 1, "Check the name"),
        (["--provider", "ollama", "--base-url", unanswered_url], 1, "ollama serve"),
    ]:
        assert main(["setup", *words]) == status, words
        assert remedy in capsys.readouterr().err
    assert not home.exists()


def test_it_replaces_a_malformed_address_and_names_a_home_that_cannot_be_written(serve, file, capsys):
    server = serve()
    write(file, 'model = "openai:m"\nbase_url = "localhost:8080"  # llama.cpp\n')
    assert main(["setup", "--model", "openai:m", "--base-url", server.url]) == 0
    assert file.read_text() == f'model = "openai:m"\nbase_url = "{server.url}"  # llama.cpp\n'
    assert main(["setup", "--provider", "none", "--home", str(file / "below")]) == 1
    assert "cannot be written" in capsys.readouterr().err


def test_a_missing_extra_names_the_command_that_installs_it(serve, monkeypatch, capsys):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "anthropic" else find_spec(name))
    assert main(["setup", "--provider", "anthropic", "--base-url", serve().url]) == 2
    assert 'pip install ".[anthropic]"' in capsys.readouterr().err


@posix_only
def test_a_saved_key_is_private_and_stays_with_its_server(serve, cli, file):
    first, second = serve(), serve()
    write(file, OWN).chmod(0o644)
    done = cli.run("setup", "--model", "openai:m", "--base-url", first.url, "--api-key-stdin", input=f"{KEY}\n")
    assert done.returncode == 0 and KEY not in done.stdout + done.stderr
    assert saved(file)["api_key"] == KEY and stat.S_IMODE(file.stat().st_mode) == 0o600

    write(file, f'{file.read_text()}price = "1,2"\n')
    assert cli.json("setup", "--provider", "openai", "--model", "org/other:free")["key_saved"]
    assert [each["authorization"] for each in first.headers] == [f"Bearer {KEY}"] * 2 and "price" not in saved(file)

    write(file, f"{file.read_text()}base_url_is_local = true\n")
    moved = cli.json("setup", "--model", "openai:m", "--base-url", second.url, "--window", "9000")
    assert KEY not in str(second.headers) and "base_url_is_local, api_key" in moved["notices"][0]
    assert saved(file) == tomllib.loads(OWN) | {"model": "openai:m", "base_url": second.url, "window": 9000}


def test_the_providers_variable_is_used_and_not_saved(serve, file, monkeypatch, capsys):
    server = serve("claude-haiku-4-5")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("WELLREAD_MODEL", "openai:old")
    monkeypatch.setenv("WELLREAD_API_KEY", "the-key-of-another-provider")
    assert main(["setup", "--model", "anthropic:claude-haiku-4-5"]) == 0
    assert server.headers[0]["x-api-key"] == KEY and "api_key" not in saved(file)
    assert "WELLREAD_MODEL is set" in capsys.readouterr().err


@posix_only
def test_none_removes_the_model_with_its_key_and_keeps_the_rest_behind_a_link(file, tmp_path):
    real = write(tmp_path / "dotfiles" / "wellread.toml", f'model = "openai:m"\napi_key = "{KEY}"\nwindow = 9\n{OWN}')
    file.parent.mkdir()
    file.symlink_to(real)
    assert main(["setup", "--provider", "none"]) == 0
    assert file.is_symlink() and real.read_text() == OWN


def test_a_script_can_have_the_recommended_model_pulled_once(serve, cli):
    server = serve("embedder:latest")
    for _ in range(2):
        result = cli.json("setup", "--provider", "ollama", "--base-url", server.url, "--pull")
        assert (result["model"], result["window"]) == (f"ollama:{RECOMMENDED}", 16384)
    assert server.models == ["embedder:latest", RECOMMENDED]


@posix_only
def test_on_a_terminal_it_offers_a_model_to_an_empty_ollama(serve, file, monkeypatch):
    server = serve()
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    with terminal("setup") as screen:
        for shown, typed in [("choice:", "9"), ("from 1 to 4", ""), ("choice:", "1"), ("address", ""), ("[y/N]", "y")]:
            screen.expect(shown)
            screen.type(f"{typed}\r")
        screen.expect(CITED)
        screen.expect("16,384 tokens")
    assert saved(file) == {"model": f"ollama:{RECOMMENDED}", "base_url": server.url, "window": 16384}


@posix_only
def test_on_a_terminal_the_key_is_hidden_and_ctrl_c_in_the_trial_changes_nothing(serve, file, tmp_path, monkeypatch):
    server = serve("small", "large", reply=Answer("The ferry", end="hang"))
    write(file, OWN)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with terminal("setup", status=130) as screen:
        for shown, typed in [("choice:", "2"), ("address", server.url), ("The key", KEY)]:
            screen.expect(shown)
            screen.type(f"{typed}\r")
        assert KEY not in screen.expect("2  large")
        screen.expect("choice:")
        screen.type("2\r")
        wait_until(lambda: server.headers)
        screen.type("\x03")
        screen.expect("Interrupted")
    assert (server.requests[0]["model"], server.headers[0]["authorization"]) == ("large", f"Bearer {KEY}")
    assert file.read_text() == OWN and not list(tmp_path.glob("wellread-setup-*"))
