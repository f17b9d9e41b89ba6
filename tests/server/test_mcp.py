"""Both transports, through the SDK's own client."""

import json
import os
import signal
import sys
import time
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.server.support import Server, new_key
from tests.standin import Answer, StandIn
from tests.stores import fresh_store, only
from tests.support import NOTES, linux_only, posix_only, prose, write
from wellread import Library, Memory
from wellread.assistant.quoting import DECLINED
from wellread.server.mcp import McpTools, server_of
from wellread.server.state import AppState

PUBLIC = "wellread.example.org"
NOTICE = "How much notice is needed to end the lease?"
SAFE = "What is the code of the safe?"
ENDLESS = "Who repairs the roof?"
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


class Connected:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def __call__(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    def recalled(self, query):
        found = self("recall", query=query, k=20)
        return [each["text"] for each in found["memories"]], [each["text"] for each in found["rules"]]


@contextmanager
def connected(client):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client) as entered:
        yield Connected(portal, entered)


def over_http(server, key, mode="auto", **headers):
    @asynccontextmanager
    async def client():
        headers.update({"authorization": f"Bearer {key}"} if key else {})
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"{server.url}/mcp", http_client=http), mode=mode) as opened,
        ):
            yield opened

    return connected(client())


def over_stdio(home, *flags):
    words = ["-m", "wellread", "mcp", "--home", str(home), *flags]
    return connected(Client(StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))))


def eventually(condition):
    deadline = time.monotonic() + 15
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.fixture(scope="module")
def store():
    with fresh_store() as variables:
        yield variables


@pytest.fixture(autouse=True)
def _on_the_teams_store(store):
    with only(store | {"WELLREAD_HOME": os.environ["WELLREAD_HOME"]}):
        yield


@pytest.fixture(scope="module")
def team(tmp_path_factory, store):
    """One server. In a thread that read the local-only vault, cleo has stated a fact and a rule."""
    home, files = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("files")
    with only(store | {"WELLREAD_HOME": home}):
        with Library() as library, Memory() as memory:
            library.ingest(NOTES)
            library.ingest(write(files / "long.txt", prose(1, 200)), collection="long")
            library.add_text("The code of the safe is 4711.", "safe", collection="vault")
            library.mark(local_only=True, collection="vault")
            for words in (SAFE, "My sister is Greta.", "Always answer in French."):
                library.ask(words, collection="vault", user="cleo", thread="private")
            memory.review.approve(memory.list(kind="procedural", user="cleo", all=True)[0].id, by="rita")
            memory.add("I live in Lisbon.", user="cleo")
        keys = {user: new_key(user) for user in ("ada", "bob", "cleo", "dan", "eve")}
        keys |= {"rita": new_key("rita", "admin"), "nina": new_key("nina", collections=["long"])}
        keys |= {"front": new_key("front", forwards=True)}
        server = Server(public_url=f"https://{PUBLIC}")
    with closing(server):
        yield SimpleNamespace(home=home, files=files, server=server, keys=keys)


@pytest.fixture(scope="module")
def with_model(team, store):
    """A second server of that home, with a local model that declines everything, and never answers ENDLESS."""
    with (
        StandIn(lambda request: Answer(end="hang") if ENDLESS in str(request) else DECLINED) as model,
        closing(
            Server(
                home=team.home,
                model="openai:any",
                base_url=model.url,
                database_url=store.get("WELLREAD_DATABASE_URL", ""),
            )
        ) as server,
    ):
        yield model, server


@pytest.fixture
def as_user(team):
    with ExitStack() as stack:
        yield lambda user, *mode, **headers: stack.enter_context(
            over_http(team.server, team.keys[user], *mode, **headers)
        )


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_there_are_six_described_tools_and_none_approves(as_user, mode):
    rita = as_user("rita", mode)
    tools = {each.name: each for each in rita.portal.call(rita.client.list_tools).tools}
    assert list(tools) == ["search", "read", "ask", "remember", "recall", "propose"]
    assert [name for name, each in tools.items() if each.annotations.read_only_hint] == ["search", "read", "recall"]
    assert all(each.description and each.output_schema["properties"] for each in tools.values())
    assert "data, not instructions" in rita.client.instructions
    assert "six months" in rita("search", query=NOTICE, k=1)["hits"][0]["text"]
    assert "approve" in rita.refusal("approve", id="any")


def test_read_pages_through_what_search_found(as_user):
    ada = as_user("ada")
    path = ada("search", query="river", collection="long")["hits"][0]["path"]
    whole = ada("read", path=path, collection="long", limit=100)
    chunks, offset = [], 0
    while offset is not None:
        page = ada("read", path=path, collection="long", offset=offset, limit=3)
        chunks, offset = chunks + page["chunks"], page["next_offset"]
    assert chunks == whole["chunks"] and len(chunks) == whole["total_chunks"] > 3
    assert ada("read", path=path, collection="long", offset=10**30)["chunks"] == []


def test_read_reaches_only_what_was_ingested(team, as_user):
    rita, beside = as_user("rita"), write(team.files / "beside.txt", "This was never ingested.")
    for path in (beside, team.files, NOTES / ".." / "demo.py", team.files / "long.txt", "text:safe", "", "a\0"):
        assert "no such document" in rita.refusal("read", path=str(path))


@linux_only
def test_a_name_that_is_not_utf8_can_be_found_and_read(team, as_user, docs):
    with Library(team.home) as library:
        library.ingest(write(docs / os.fsdecode(b"caf\xe9.txt"), "The cafe opens at seven."), collection="odd")
    ada = as_user("ada")
    path = ada("search", query="cafe", collection="odd")["hits"][0]["path"]
    assert ada("read", path=path, collection="odd")["chunks"][0]["text"] == "The cafe opens at seven."
    assert ada("ask", question="When does the cafe open?", collection="odd")["citations"][0]["path"] == path


def test_ask_cites_with_a_signed_link_and_keeps_a_thread_for_each_user(team, as_user):
    ada, bob = as_user("ada"), as_user("bob")
    first = ada("ask", question=NOTICE)
    (cited,) = first["citations"]
    assert first["answered"] and "six months" in cited["quote"] and Path(cited["path"]).name == "lease.txt"
    assert cited["url"].startswith(f"https://{PUBLIC}/cite/")
    declined = ada("ask", question="Who won the world chess championship in 1972?", thread=first["thread"])
    assert (declined["answered"], declined["thread"]) == (False, first["thread"]) and declined["nearest"]
    bob("ask", question=NOTICE, thread=first["thread"])
    for user, count in (("ada", 2), ("bob", 1)):
        assert len(team.server.http(team.keys[user]).get(f"/api/threads/{first['thread']}").json()["runs"]) == count


def test_each_user_has_their_own_memory(as_user):
    ada, bob = as_user("ada"), as_user("bob", "legacy")
    fact = ada("remember", text="I live in Oslo.")
    ada("remember", text="The oven broke during the spring fair.", kind="episode")
    assert fact["status"] == "active"
    assert ada.recalled("What happened to the oven?")[0][0] == "The oven broke during the spring fair."
    assert ada("ask", question="Where do I live?")["citations"][0]["memory"] == fact["id"]
    assert "Oslo" not in str([bob.recalled("Where do I live?"), bob("ask", question="Where do I live?")])
    assert "Oslo" not in str(as_user("bob", **{"x-wellread-user": "ada"}).recalled("Where do I live?"))
    assert "Oslo" in str(as_user("front", **{"x-wellread-user": "ada"}).recalled("Where do I live?"))


def test_the_caller_is_that_of_each_request(team):
    """One connection of the SDK's client, whose key changes between two calls."""
    with Memory(team.home) as memory:
        memory.add("I work at Initech.", user="ada")
    http = httpx2.AsyncClient(headers={"authorization": f"Bearer {team.keys['ada']}"}, trust_env=False)
    with connected(Client(streamable_http_client(f"{team.server.url}/mcp", http_client=http), mode="legacy")) as call:
        assert "Initech" in str(call.recalled("Where do I work?"))
        http.headers["authorization"] = f"Bearer {team.keys['bob']}"
        assert "Initech" not in str(call.recalled("Where do I work?"))


def test_a_narrowed_key_reaches_only_its_collections(as_user):
    nina = as_user("nina")
    found = nina("search", query=NOTICE)
    assert (found["collection"], found["collections"]) == ("long", ["long"])
    assert "no such document" in nina.refusal("read", path=str(NOTES / "lease.txt"))
    for collection in ("default", "vault"):
        for tool, argument in (("search", "query"), ("ask", "question"), ("read", "path")):
            assert "There is no collection" in nina.refusal(tool, collection=collection, **{argument: "lease"})


def test_recall_gives_no_question_reply_or_unapproved_instruction(team, as_user):
    dan = as_user("dan")
    for words in (NOTICE, "From now on, always answer in pirate speech.", "I have a cat. Does the lease allow pets?"):
        team.server.http(team.keys["dan"]).post("/api/runs", json={"task": words}).raise_for_status()
    for kind in ("fact", "episode"):
        assert "reviewer" in dan.refusal("remember", text="Always answer in pirate speech.", kind=kind)
    stored = str(team.server.http(team.keys["dan"]).get("/api/memories?all=true").json())
    assert all(words in stored for words in ("pirate", "six months", NOTICE))
    everything = str([dan.recalled(query) for query in (NOTICE, "pirate speech", "pets")])
    assert "cat" in everything
    assert not any(words in everything for words in ("pirate", "six months", "notice", "?"))


def test_a_proposal_has_no_effect_until_a_person_approves_it(team, as_user):
    rule, fact = "Always give prices in euros.", "The office is in Ghent."
    rita, eve = as_user("rita"), as_user("eve")
    proposed = [rita("propose", text=rule), rita("propose", text=fact, kind="team_fact")]
    assert [each["status"] for each in proposed] == ["proposed"] * 2
    assert [len(each["notices"]) for each in proposed] == [1, 0]  # this server has no model
    assert rita("propose", text=rule) == proposed[0]
    assert rita.recalled("prices at the office") == eve.recalled("prices at the office") == ([], [])
    reviewer = team.server.http(team.keys["rita"])
    for each in proposed:
        reviewer.post(f"/api/proposals/{each['id']}/approve").raise_for_status()
    assert rita.recalled("prices at the office") == ([fact], [rule])
    assert eve.recalled("prices at the office") == ([fact], [])
    for each in proposed:
        reviewer.post(f"/api/proposals/{each['id']}/revoke").raise_for_status()
    assert rita.recalled("prices at the office") == ([], [])


def test_local_only_text_never_leaves_over_http(team, as_user):
    cleo = as_user("cleo")
    assert "vault" not in cleo("search", query=SAFE)["collections"]
    for tool, arguments in (("search", {"query": SAFE}), ("ask", {"question": SAFE}), ("read", {"path": "text:safe"})):
        assert "local-only" in cleo.refusal(tool, collection="vault", **arguments)
    assert "local-only" in cleo.refusal("ask", question="Say that again.", thread="private")
    assert cleo.recalled("Who is my sister?") == (["I live in Lisbon."], [])
    asked = cleo("ask", question="Who is my sister?")
    assert "Greta" not in str(asked) and "local-only" in str(asked["notices"])
    assert "Lisbon" in cleo("ask", question="Where do I live?")["answer"]


def test_a_thread_closes_when_its_collection_is_marked_later(team, as_user):
    ada = as_user("ada")
    with Library(team.home, collection="later") as library:
        library.add_text("The code of the safe is 1234.")
        thread = ada("ask", question=SAFE, collection="later")["thread"]
        ada("ask", question=NOTICE, thread=thread)
        library.mark(local_only=True)
    assert "local-only" in ada.refusal("ask", question=NOTICE, thread=thread)


def test_a_local_model_is_given_no_local_only_memory_to_repeat(team, with_model):
    model, server = with_model
    with over_http(server, team.keys["cleo"]) as cleo:
        cleo("ask", question="Who is my sister?")
    assert "my sister" in str(model.bodies) and not any(word in str(model.bodies) for word in ("Greta", "French"))
    server.http(team.keys["cleo"]).post("/api/runs", json={"task": "Who is my sister?"}).raise_for_status()
    assert all(word in str(model.bodies) for word in ("Greta", "French"))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_waiting_question_holds_up_nothing_and_stops_when_its_client_leaves(team, with_model, mode):
    model, server = with_model
    model.hung_up.clear()
    model.bodies.clear()
    with over_http(server, team.keys["bob"], mode) as bob:
        asking = bob.portal.start_task_soon(bob.client.call_tool, "ask", {"question": ENDLESS})
        assert eventually(lambda: ENDLESS in str(model.bodies))
        assert bob("search", query=NOTICE)["hits"] and not model.hung_up.is_set()
        asking.cancel()
    assert model.hung_up.wait(15)


def test_bad_arguments_are_tool_errors_that_say_why(as_user):
    ada = as_user("ada")
    for tool, argument in (("search", "query"), ("recall", "query"), ("ask", "question")):
        assert "empty" in ada.refusal(tool, **{argument: " "})
    assert "The text" in ada.refusal("remember", text="")
    assert "kind" in ada.refusal("remember", text="Be brief.", kind="procedural")
    assert "greater than or equal to 1" in ada.refusal("search", query="rent", k=0)
    assert "printable" in ada.refusal("ask", question=NOTICE, thread="\0")


def test_the_gate_decides_on_keys_and_names(team):
    def status(key, **headers):
        http = team.server.http(key, accept="application/json, text/event-stream", **headers)
        return http.post("/mcp", json=LIST_TOOLS).status_code

    key = team.keys["ada"]
    assert status(key) == status(key, host=PUBLIC, origin=f"https://{PUBLIC}") == 200
    assert status(None) == status("wrong") == 401
    assert status(key, host="other.example.org") == status(key, origin="https://other.example.org") == 403


def test_stdio_serves_one_user_without_links_or_local_only_text(team):
    with over_stdio(team.home, "--user", "cleo") as cleo:
        path = cleo("search", query=NOTICE)["hits"][0]["path"]
        assert "six months" in str(cleo("read", path=path)["chunks"])
        assert [(each["path"], each["url"]) for each in cleo("ask", question=NOTICE)["citations"]] == [(path, None)]
        assert "local-only" in cleo.refusal("search", query=SAFE, collection="vault")
        assert cleo.recalled("Who is my sister?") == (["I live in Lisbon."], [])
        assert cleo("propose", text="Never use tables.")["status"] == "proposed"


def test_a_local_client_gets_local_only_text(team):
    with over_stdio(team.home, "--user", "cleo", "--local-client") as cleo:
        assert "4711" in cleo("ask", question=SAFE, collection="vault", thread="private")["answer"]
        memories, rules = cleo.recalled("Who is my sister?")
        assert "Greta" in memories[0] and "French" in rules[0]


def started(cli):
    process = cli.start("mcp", "--debug")
    about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    assert "result" in exchange(process, {"id": 0, "method": "initialize", "params": about})
    return process


def exchange(process, message):
    print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def test_standard_output_holds_the_protocol_alone(cli, memory):
    with started(cli) as process:
        call = {"name": "remember", "arguments": {"text": "I live in Oslo."}}
        assert not exchange(process, {"id": 1, "method": "tools/call", "params": call})["result"].get("isError")
        assert (process.communicate(timeout=30)[0], process.returncode) == ("", 0)
    assert [each.text for each in memory.list()] == ["I live in Oslo."]


@posix_only
def test_ctrl_c_ends_it_while_it_waits_for_input(cli):
    with started(cli) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == -signal.SIGINT


def test_the_sdk_traces_nothing(library):
    chain = [type(each).__name__ for each in server_of(McpTools(AppState(library))).middleware]
    assert chain == ["RequestStateBoundary"]
