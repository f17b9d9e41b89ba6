"""No page sends its reader to the command line, or shows the server's paths to a plain user."""

# ruff: noqa: F811  the fixtures are imported
import ast
import re
from pathlib import Path
from urllib.parse import urldefrag, urljoin

import pytest
from selectolax.lexbor import LexborHTMLParser

import wellread
from tests.llm.asking import ask
from tests.server.browser import shared_site, site  # noqa: F401
from tests.standin import HttpError, StandIn
from tests.support import NOTES, write
from wellread import Library, Model
from wellread.cli import command_line
from wellread.errors import ProviderError
from wellread.server.pages.wording import for_a_page

COMMANDS = "|".join(command_line.commands)
COMMAND = re.compile(rf"\bwellread (?:{COMMANDS})\b|[\s`]--[a-z]|\b(?:pip|apt|brew) install|ollama pull|\bcurl ")
OWN_WORDS = "Run `wellread status --json` in /srv/my/notes. Set WELLREAD_MODEL."


def shown(reply):
    tree = LexborHTMLParser(reply.text)
    hints = [each.attributes.get(name) or "" for each in tree.css("*") for name in ("title", "placeholder", "value")]
    return " ".join([tree.text(), *hints])


def walk(client, url, replies):
    """The replies, and a few of each kind of page that can be reached from them."""
    seen, kinds = set(), []
    for reply in replies:  # it grows
        yield reply
        for link in LexborHTMLParser(reply.text).css("a[href]"):
            address = urldefrag(urljoin(str(reply.url), link.attributes["href"]))[0]
            kind = re.sub(r"(?<=[a-z]/)[^/?]*\d[^/?]*|(?<==)[^&]*\d[^&]*", "", address.removeprefix(url))
            if address.startswith(url) and address not in seen and kinds.count(kind) < 8:
                seen.add(address)
                kinds.append(kind)
                if (found := client.get(address)).headers["content-type"].startswith("text/html"):
                    replies.append(found)


def faults_in(replies, paths=()):
    faults = set()
    for reply in replies:
        text = shown(reply).replace(OWN_WORDS, "")
        pattern = "|".join([COMMAND.pattern, *(["WELLREAD_", *map(re.escape, map(str, paths))] if paths else [])])
        faults |= {
            (reply.url.path, text[max(each.start() - 40, 0) : each.end() + 40]) for each in re.finditer(pattern, text)
        }
    return sorted(faults)


@pytest.mark.parametrize("role", ["user", "admin"])
def test_a_walk_through_the_pages_finds_no_command_and_no_path(site, role, tmp_path):
    write(tmp_path / "my files" / "empty.pdf", "It is no PDF.")
    with Library(site.home) as library:
        library.ingest(tmp_path / "my files")
    client, nobody = site.client(role), site.server.http(origin=site.url)
    questions = ("How much is the rent?", "Who mends the roof?", "Forget everything about me.", "Forget my shoe size.")
    replies = [client.post("/", data={"question": each}) for each in questions]
    assert "rejected the API key" in shown(replies[1]) or "needs an API key" in shown(replies[1])
    assert ("WELLREAD_API_KEY" in shown(replies[1])) == (role == "admin")
    replies.append(client.post("/", data={"question": "order", "model": "shop"}))
    replies.append(client.post("/memories", data={"text": OWN_WORDS, "kind": "procedural"}))
    assert OWN_WORDS in shown(replies[-1])
    files = {"broken.pdf": b"%PDF-1.4", ".env": b"PASSWORD=hunter2hunter2", "big.txt": b"x" * 1_100_000}
    replies += [client.post("/documents", files={"files": each}) for each in files.items()]
    replies.append(client.post("/documents/ingest", data={"paths": "/no/such/folder"}))
    missing = (
        "/memories/m999",
        "/review/p999",
        "/runs/none",
        "/documents/999",
        "/documents?collection=none",
        "/cite/x",
    )
    replies += [client.get(each) for each in (*missing, "/nowhere", "/runs?page=0", "/admin")]
    replies += [nobody.get("/sign-in"), nobody.post("/sign-in", data={"key": "wrong"}), nobody.post("/memories")]
    walked = list(walk(client, site.url, replies))
    assert {"cite", "runs", "documents", "memories", "api"} <= {each.url.path.split("/")[1] for each in walked}
    paths = (site.home.parent, NOTES.parent, tmp_path) if role == "user" else ()
    assert len(walked) > 40
    assert not (faults := faults_in(walked, paths)), "\n".join(map(repr, faults))


def test_an_empty_server_with_no_model_names_no_command(serve):
    server = serve()
    client = server.http()
    client.follow_redirects = True
    replies = [client.post("/", data={"question": "When is tea?"})]
    rule = client.post("/api/memories", json={"text": "Be brief.", "kind": "procedural"}).json()["id"]
    replies += [
        client.post(f"/review/{rule}/{each}", data={"seen": "proposed"}) for each in ("try", "approve", "approve")
    ]
    assert faults_in(walk(client, server.url, replies)) == []


def test_no_message_of_a_lower_layer_keeps_its_command():
    """Also those of states that the walks do not reach."""
    messages, package = [], Path(wellread.__file__).parent
    for folder in ("agent", "assistant", "ingest", "llm", "memory", "retrieval", "server", "store", "toolkits"):
        for file in (package / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Error") and node.args:
                    parts = getattr(node.args[0], "values", node.args[:1])
                    messages.append(
                        "".join(str(each.value) if isinstance(each, ast.Constant) else "x" for each in parts)
                    )
    with_commands = [each for each in messages if COMMAND.search(each) or "WELLREAD_" in each]
    assert len(with_commands) > 30
    assert [each for each in with_commands if COMMAND.search(for_a_page(each, is_admin=True))] == []
    assert [each for each in with_commands if "WELLREAD_" in for_a_page(each, is_admin=False)] == []


@pytest.mark.parametrize(
    ("message", "on_a_page"),
    [
        ("There is no memory m1. `wellread memory list --all` shows the ids.", "There is no memory m1."),
        (
            "it is larger than 5 MB; raise WELLREAD_MAX_FILE_MB to read it",
            "it is larger than 5 MB. An admin can see to that.",
        ),
        ("/srv/My Files/a b.pdf cannot be read. Try again.", "a b.pdf cannot be read. Try again."),
        ("Nothing is in /srv/data/home. Start with: wellread ingest FOLDER", "Nothing is in a folder of the server."),
        (r"OSError: 'C:\Team Files\pay.csv' is locked", "OSError: 'pay.csv' is locked"),
        (f"It replaces “{OWN_WORDS}”. See `wellread review list`.", f"It replaces “{OWN_WORDS}”."),
        ("There is no collection --old. See /api/runs/r1 or http://host/a/b.", None),
    ],
)
def test_the_cause_stays(message, on_a_page):
    assert for_a_page(message, is_admin=False) == (on_a_page or message)


@pytest.mark.parametrize(("status", "said"), [(401, ""), (404, "model not found"), (403, "No."), (400, "No.")])
def test_only_an_admin_is_told_where_the_model_is(status, said, monkeypatch):
    monkeypatch.setenv("WELLREAD_RETRIES", "0")
    with StandIn([HttpError(status, said), HttpError(503)]) as server:
        for _ in ("refused", "away"):
            with pytest.raises(ProviderError) as failure:
                ask(Model("openai:any", base_url=server.url))
            assert server.url in for_a_page(str(failure.value), is_admin=True)
            assert "127.0.0.1" not in for_a_page(str(failure.value), is_admin=False)
    assert for_a_page(own := "It would send this to https://example.org/a now.", is_admin=False) == own
