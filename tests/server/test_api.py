import json
import subprocess
import sys
from pathlib import Path

import openai
import pytest

from tests.agent.support import wait_until
from tests.server.support import RENT, new_key, said
from tests.support import NOTES, pdf, write


def events_in(text):
    blocks = [dict(line.split(": ", 1) for line in block.split("\n")) for block in text.strip().split("\n\n")]
    return [(each.get("id"), each["event"], json.loads(each["data"])) for each in blocks if "event" in each]


def test_documents(serve, docs, cli):
    server = serve()
    ada, bob, admin = (server.http(new_key(*each)) for each in (["ada"], ["bob"], ["root", "admin"]))
    guide = ada.post(
        "/api/documents", files={"file": ("../../guide.pdf", pdf(["Cover"], ["The lighthouse opens in May."]))}
    ).json()
    assert guide["path"] == "text:uploads/ada/guide.pdf"
    assert bob.post("/api/search", json={"query": "lighthouse", "k": 1}).json()["hits"][0]["page"] == 2
    for name, data, cause in (
        ("a.exe", b"MZ", "not read"),
        ("b.pdf", b"%PDF-1.4", "damaged"),
        ("..", b"Hi", "name"),
        ("guide.pdf", b"", "empty"),
    ):
        assert cause in ada.post("/api/documents", files={"file": (name, data)}).json()["error"]["message"]

    write(docs / "broken.pdf", "x")
    ingest = admin.post("/api/ingests", json={"paths": [str(docs), str(NOTES)]}).json()["id"]
    wait_until(lambda: admin.get(f"/api/ingests/{ingest}").json()["status"] != "running")
    assert admin.get(f"/api/ingests/{ingest}").json()["report"]["added"] == 4
    first = ada.get("/api/documents?limit=4").json()
    rest = ada.get(f"/api/documents?offset={first['next_offset']}").json()
    listed = first["documents"] + rest["documents"]
    assert (len(listed), rest["next_offset"], sum(bool(each["problems"]) for each in listed)) == (6, None, 1)
    assert [each["page"] for each in ada.get(f"/api/documents/{guide['id']}/chunks").json()["chunks"]] == [1, 2]
    assert [each.delete(f"/api/documents/{guide['id']}").status_code for each in (bob, ada, ada)] == [403, 200, 404]

    cli.json("ingest", write(docs / "late.md", "The ferry leaves at six."))  # while the server runs
    assert "ferry" in ada.post("/api/search", json={"query": "ferry"}).json()["hits"][0]["text"]
    assert ada.post("/api/search", json={"query": "x", "top": 1}).json()["error"]["param"] == "top"


def test_memories(serve):
    client = serve().http()
    fact = client.post("/api/memories", json={"text": "I live in Oslo"}).json()
    later = client.post(f"/api/memories/{fact['id']}/correct", json={"text": "I live in Rome"}).json()
    history = [{"id": "1", "thread": "t", "role": "user", "content": "Note that I like tea."}, {}]
    assert [
        each["line"] for each in client.post("/api/memories/import", json={"messages": history}).json()["problems"]
    ] == [2]
    assert (
        client.post("/api/memories/search", json={"query": "Where do I live?"}).json()["hits"][0]["id"] == later["id"]
    )
    assert len(client.get(f"/api/memories/{later['id']}").json()["history"]) == 2
    assert client.delete(f"/api/memories/{later['id']}").json()["facts"] == [later["id"]]
    assert [each["text"] for each in client.get("/api/memories?kind=semantic").json()["memories"]] == [
        "I live in Oslo.",
        "I like tea.",
    ]


def test_a_runs_events_can_be_resumed_and_it_can_be_decided_or_cancelled(serve, shop):
    client = serve("--agent", shop).http()
    run = client.post("/api/runs?wait=0", json={"task": "order", "model": "shop"}).json()["run"]
    *steps, (_, kind, stopped) = events_in(client.get(f"/api/runs/{run}/events").text)
    assert (kind, stopped["status"], steps[-1][2]["kind"]) == ("stopped", "waiting", "held")
    client.post(f"/api/runs/{run}/approve?wait=0", json={"edit": {"dish": "tea"}})
    *more, (_, _, ended) = events_in(
        client.get(f"/api/runs/{run}/events", headers={"Last-Event-ID": steps[-1][0]}).text
    )
    assert [int(each[0]) for each in steps + more] == list(range(1, ended["steps"] + 1)) and "Ordered tea." in ended[
        "answer"
    ]
    assert client.post(f"/api/runs/{run}/cancel").status_code == 409

    slow = [
        client.post("/api/runs?wait=0", json={"task": "wait", "model": "shop"}, headers={"Idempotency-Key": "k"})
        for _ in "ab"
    ]
    assert slow[0].json()["run"] == slow[1].json()["run"]
    assert client.post(f"/api/runs/{slow[0].json()['run']}/cancel").json()["status"] == "cancelled"
    assert [each["status"] for each in client.get("/api/runs").json()["runs"]] == ["cancelled", "completed"]


def test_budgets_count_answers_extraction_and_trials(served, serve, library, cli):
    library.ingest(NOTES)
    model = served(lambda body: {"facts": []} if "response_format" in body else RENT)
    ada, bob, rita = new_key("ada"), new_key("bob"), new_key("rita", "reviewer")
    server = serve(user_monthly_budget=0.0039, monthly_tokens=75)  # a call costs 15 tokens and $0.002

    def ask(key, text):
        return server.openai(key).chat.completions.create(model="wellread", messages=said(text))

    ask(ada, "What is the rent?")
    ask(ada, "I live in Zanzibar. From now on, be brief.")
    wait_until(lambda: len(server.http(ada).get("/api/usage").json()["spending"]) == 2)
    with pytest.raises(openai.RateLimitError, match="budget of ada"):
        ask(ada, "And the rent?")
    reviewer = server.http(rita)
    (proposal,) = reviewer.get("/api/proposals").json()["proposals"]
    assert "rita has asked nothing" in reviewer.post(f"/api/proposals/{proposal['id']}/try").text  # Ada's are private
    tried = reviewer.post(
        f"/api/proposals/{proposal['id']}/try", json={"questions": ["What is the rent where I live?"]}
    )
    assert len(tried.json()["trials"]) == 1 and "Zanzibar" not in tried.text + str(model.requests[-2:])
    ask(bob, "What is the rent?")
    with pytest.raises(openai.RateLimitError, match="overall"):
        ask(bob, "What is the rent now?")
    assert [(each["user"], each["purpose"], each["calls"]) for each in cli.json("usage")["spending"]] == [
        ("ada", "extraction", 1),
        ("ada", "turn", 1),
        ("bob", "turn", 1),
        ("rita", "trial", 4),  # each answer with its plan
    ]
    assert "$0.0046" in cli.run("usage").stdout


def test_schemathesis_meets_no_server_error(serve, library, memory, tmp_path):
    library.ingest(NOTES)
    memory.add("Be brief.", "procedural", user="root")
    key, server = new_key("root", "admin"), serve(rate_limit=10**8)
    options = "--checks not_a_server_error --seed 1 --max-examples 5 --workers 1 --generation-database none --no-color"
    line = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options.split()]
    line += ["--header", f"Authorization: Bearer {key}", "--phases", "fuzzing", "--request-timeout", "60"]
    # A generated path could name a real folder of this machine.
    done = subprocess.run(
        [*line, "--exclude-operation-id", "start_ingest_api_ingests_post"], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


def test_a_reviewers_trial_runs_their_own_cases_and_no_one_elses(served, serve, library):
    library.ingest(NOTES)
    served(lambda request: "I cannot tell." if "Never state amounts" in json.dumps(request) else RENT)
    keys, server = (new_key("ada"), new_key("rita", "reviewer")), serve()
    ada, rita = map(server.http, keys)
    for client, task in ((ada, "How much is the rent, between us?"), (rita, "How much is the rent?")):
        run = client.post("/api/runs", json={"task": task}).json()["run"]
        assert client.post(f"/api/runs/{run}/case", json={"expected": "a month [1]"}).json()["fault"] == "model"
    rule = ada.post("/api/memories", json={"text": "Never state amounts.", "kind": "procedural"}).json()["id"]
    tried = rita.post(f"/api/proposals/{rule}/try")
    assert (tried.json()["cases"]["breaks"], "between us" in tried.text) == ([run], False)
    assert rita.delete(f"/api/runs/{run}/case").status_code == 204
    assert rita.post(f"/api/proposals/{rule}/try").json()["cases"]["trials"] == []
