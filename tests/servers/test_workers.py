"""Runs, extraction and ingest on real workers. Each has a home of its own, and only the servers in common."""

import json
import os
import signal
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
import trustme

from tests.agent.support import wait_until
from tests.server.support import RENT, said
from tests.servers.support import as_bytes, histories, prefix, with_temporal
from tests.servers.tls_door import TlsDoor
from tests.stores import tamper
from tests.support import NOTES, prose, searchable, write
from tests.telemetry.collector import Collector
from wellread import Library, Memory, Runs, events
from wellread.agent.api import load_module
from wellread.ingest import distributed, sync
from wellread.temporal.payloads import RunInput

FAMILY = """
import os, pathlib
from wellread import Agent, Limits, Reply, ScriptedModel, ToolCall, subagent, tool

@tool(effects="none", untrusted=True)
def read() -> str:
    return "A secretive page."

@tool(egress=True)
def send() -> str:
    with open(pathlib.Path(__file__).with_name("sent"), "a") as file:
        file.write("once\\n")
    return "Sent."

def below(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else ToolCall(last.text)

def above(request):
    results = [each.text for each in request.messages if each.role == "tool"]
    if not results:
        return Reply(calls=(ToolCall("helper", {"task": "read"}),) * 2)
    return ToolCall("helper", {"task": "send"}) if len(results) == 2 else " ".join(results)

helper = Agent(tools=[read, send], model=ScriptedModel(below), name="helper")
agent = Agent(tools=[subagent(helper, "Helps.")], model=ScriptedModel(above))
"""


def agent_in(file):
    return load_module(str(file))["agent"]


def times(file, name):
    return len(file.with_name(name).read_text().split()) if file.with_name(name).exists() else 0


def ended(kind, count):
    kept = wait_until(lambda: len(found := histories(kind)) >= count and found)
    if folder := os.environ.get("KEEP_HISTORIES"):  # for tests/temporal/histories
        for place, each in enumerate(kept):
            name = f"{os.environ['PYTEST_CURRENT_TEST'].split('::')[1][5:35]}_{place}.json"
            write(Path(folder, name), json.dumps({"id": each.workflow_id, "history": each.to_json_dict()}))
    return kept


def test_the_same_commands_work_and_a_waiting_run_has_no_workflow(worker, shop, cli):
    assert worker("--agent", shop).ready["agents"] == ["wellread", "shop"]
    waiting = cli.json("run", "order", "--agent", shop)
    assert (waiting["status"], times(shop, "ordered")) == ("waiting", 0)
    ended("run", 1)
    shop.rename(shop.with_name("elsewhere.py"))  # the approver's machine need not have it
    assert cli.json("runs", "approve", waiting["run"])["answer"] == "Ordered soup."
    assert times(shop, "ordered") == 1
    kept = as_bytes(ended("run", 2))
    assert waiting["run"].encode() in kept and b"soup" not in kept


def test_a_run_waits_for_a_worker_that_has_its_agent(worker, shop, cli):
    assert worker().ready
    with cli.start("run", "pay", "--agent", shop, "--json") as caller:
        assert f"wellread worker --agent {shop}" in caller.stderr.readline()
        (listed,) = Runs().list()
        assert (listed.status, listed.interrupted, times(shop, "paid")) == ("running", False, 0)
        worker("--agent", shop)
        assert json.loads(caller.communicate()[0])["answer"] == "Paid 5."


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_the_run_of_a_dead_or_frozen_worker_moves_on(worker, shop, how):
    first, agent = worker("--agent", shop), agent_in(shop)
    stream = agent.stream("wait")
    run = next(stream).run
    wait_until(lambda: times(shop, "waiting"))
    first.process.send_signal(how)
    worker("--agent", shop)
    wait_until(lambda: times(shop, "waiting") == 2, 120)
    first.process.send_signal(signal.SIGCONT)
    shop.with_name("go").touch()
    assert list(stream)[-1].result.answer == "Went."
    assert [each.kind for each in agent.runs.timeline(run)].count("returned") == 1


def test_cancelling_works_from_either_side_and_a_stop_drains(worker, shop):
    own, agent = worker("--agent", shop), agent_in(shop)
    streams = [agent.stream("wait") for _ in range(3)]
    one, two, _ = (next(each).run for each in streams)
    wait_until(lambda: times(shop, "waiting") == 3)
    agent.cancel(one)
    name = f"{prefix()}run-{two}"
    with_temporal(lambda client: client.get_workflow_handle(name).cancel())
    assert [list(each)[-1].result.status for each in streams[:2]] == ["cancelled"] * 2
    ended("run", 2)
    own.process.terminate()
    wait_until(lambda: "stops after" in own.log)
    shop.with_name("go").touch()
    assert own.process.wait(60) == 0
    assert isinstance(
        next(each for each in streams[2] if not isinstance(each, events.ToolStarted | events.ModelReplied)),
        events.ToolFinished,
    )


def test_subagents_are_child_workflows_under_their_parents_guards(worker, tmp_path):
    file = write(tmp_path / "family.py", FAMILY)
    assert worker("--agent", file, "--concurrency", 1).ready["agents"][1] == "agent.family"
    agent = agent_in(file)
    *told, stopped = agent.stream("Go")
    assert [each.call for each in told if isinstance(each, events.ToolFinished) and "/" in each.call] in (
        ["1.1/1.1", "1.2/1.1"],
        ["1.2/1.1", "1.1/1.1"],
    )
    assert [(each.call, each.tool) for each in stopped.result.waiting] == [("2.1/1.1", "send")]
    assert times(file, "sent") == 0
    agent.runs.approve(stopped.run)
    assert [each.call for each in told if isinstance(each, events.ToolStarted)].count("1.1") == 1
    *told, stopped = agent.stream_resume(stopped.run)
    assert stopped.result.answer == "A secretive page. A secretive page. Sent."
    assert [each.call for each in told if isinstance(each, events.ToolStarted)] == ["2.1", "2.1/1.1"]
    namesake = agent_in(write(tmp_path / "other" / "family.py", FAMILY.replace('[subagent(helper, "Helps.")]', "[]")))
    assert "neither has a name" in namesake.run("Go").reason
    assert times(file, "sent") == 1
    kept = ended("run", 6)
    children = [
        each
        for each in kept
        if each.events[0].workflow_execution_started_event_attributes.parent_workflow_execution.workflow_id
    ]
    assert len(children) == 4 and b"secretive" not in as_bytes(kept)


def test_a_long_run_continues_as_new(worker, tmp_path):
    file = write(tmp_path / "family.py", FAMILY)
    agent = agent_in(file)
    assert worker("--agent", file).ready
    run, own = agent.start("Go"), prefix()
    order = RunInput(1, f"{own}run-", f"{own}agent-agent.family", stretches_a_history=1)
    with_temporal(
        lambda client: client.execute_workflow("Run", order, id=f"{own}run-{run.id}", task_queue=f"{own}workflows")
    )
    assert agent.runs.get(run.id).status == "waiting"
    lasts = [each.events[-1] for each in ended(f"run-{run.id}", 3)]
    assert [each.HasField("workflow_execution_continued_as_new_event_attributes") for each in lasts] == [
        True,
        True,
        False,
    ]


def test_the_sweep_repairs_a_lost_wake_up(worker, shop, cli, unanswered_url):
    worker("--agent", shop)
    agent = agent_in(shop)
    stepped = agent.advance(agent.start("order").id)
    down = {"WELLREAD_TEMPORAL_ADDRESS": unanswered_url.removeprefix("http://")}
    error = cli.json("run", "pay", "--agent", shop, "--id", "lost", env=down, status=1)["error"]
    assert "WELLREAD_TEMPORAL" in error and "Run lost is saved" in error
    with Runs() as runs:
        assert wait_until(lambda: runs.get("lost").answer, 120) == "Paid 5."
    ended("sweep", 1)
    assert agent.runs.get(stepped.id).steps == stepped.steps  # its own caller drives that one


def test_a_worker_that_cannot_go_on_fails_the_run_and_says_why(worker, served, cli, library, monkeypatch):
    library.add_text("The rent is 1,850 euros a month.")
    assert worker().ready
    served([RENT])
    error = cli.json("ask", "What is the rent?", status=1)["error"]
    assert "A worker could not go on" in error and "no model is set" in error
    assert b"no model" not in as_bytes(ended("run", 1))


def test_any_server_streams_a_run_and_takes_its_approval(worker, served, serve, shop, library, tmp_path):
    def script(request):
        if "response_format" in request:
            return {"facts": [], "instructions": []}
        return RENT

    library.ingest(NOTES)
    model = served(script)
    one, other = serve("--agent", shop), serve("--home", tmp_path / "other")
    run = one.http().post("/api/runs?wait=0", json={"model": "shop", "task": "order"}).json()["run"]
    assert "waits for a worker" in other.http().get(f"/runs/{run}").text
    assert "No worker has asked" in other.http().get("/admin").text
    own = worker("--agent", shop, "--port", 0, WELLREAD_LOG_FORMAT="json")
    assert '"status":"waiting"' in one.http().get(f"/api/runs/{run}/events").text
    assert 'role="alert"' not in other.http().get("/admin").text
    assert other.http().post(f"/api/runs/{run}/approve").json()["answer"] == "Ordered soup."
    assert "Ordered soup." in other.http().get(f"/api/runs/{run}/events").text
    asked = said("My bakery has nine ovens. What is the rent?")
    chunks = other.openai().chat.completions.create(model="wellread", messages=asked, stream=True)
    assert (
        "".join(each.choices[0].delta.content or "" for each in chunks if each.choices).count("1,850 euros a month")
        == 1
    )
    with Memory() as memory:
        assert b"ovens" not in as_bytes(ended("extraction", 1)) + as_bytes(histories("run"))
        assert library.status().waiting_extractions == 0 and memory.search("ovens")
    assert any("response_format" in each for each in model.requests)
    assert other.http().get("/readyz").json() == {"status": "ok", "checks": {"record": "ok", "temporal": "ok"}}
    counters = httpx2.get(f"{own.ready['url']}/metrics", trust_env=False).text
    assert 'wellread_operation_seconds_count{operation="execute_tool",outcome="ok"} 1.0' in counters
    assert 'wellread_up{part="record"} 1.0' in counters and "wellread_runs" not in counters
    assert "wellread_tokens_total{" not in other.http().get("/metrics").text  # it called no model itself
    lines = [json.loads(line) for line in own.log.splitlines()]
    assert [each["message"] for each in lines if each.get("run") == run] == [
        f"Run {run} stopped: {each}." for each in ("waiting", "completed")
    ]


def test_one_trace_joins_the_caller_and_the_workers(worker, cli, tmp_path, monkeypatch):
    file = write(tmp_path / "family.py", FAMILY)
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        for name, words in (
            ("first", ("run", "Go", "--agent", file, "--id", "one")),
            ("second", ("runs", "approve", "one")),
        ):
            own = worker("--agent", file, OTEL_SERVICE_NAME=name, WELLREAD_LOG_FORMAT="json")
            cli.json(*words)
            own.process.terminate()
            own.process.wait(60)
    spans = collector.spans
    assert len({each.trace for each in spans}) == 1 and {each.service for each in spans} == {
        "wellread",
        "first",
        "second",
    }
    assert [each.name for each in spans if each.parent not in {other.id for other in spans}] == [
        "invoke_workflow agent"
    ]
    assert [each.service for each in spans if each.name == "execute_tool send"] == ["second"]
    lines = map(json.loads, own.log.splitlines())
    assert {each["trace_id"] for each in lines if "run" in each} == {spans[0].trace.hex()}


def test_a_large_ingest_is_spread_in_batches(worker, library, docs, cli):
    for number in range(120):
        write(docs / f"private-{number}.md", prose(number, 1))
    write(docs / "broken.pdf", "%PDF-1.4 and no more")
    both = [worker(), worker()]
    assert all(each.ready for each in both)
    report = cli.json("ingest", docs, status=1)
    assert (report["added"], report["chunks"], report["embedded"], report["notices"]) == (120, 120, 120, [])
    assert [Path(each["path"]).name for each in report["problems"]] == ["broken.pdf"]
    assert len(searchable(library)) == 120 and not library.search("river").unfinished
    assert b"private" not in as_bytes(ended("ingest", 2))
    assert sorted(each.log.count("of an ingest is done") for each in both) == [1, 2]
    assert not any("failed" in each.log for each in both)


def test_workers_read_all_files_before_they_embed(worker, library, docs, monkeypatch):
    monkeypatch.setattr(distributed, "MOST_CHUNKS", 40)
    monkeypatch.setattr(sync, "backfill", lambda *_: 0)  # so that only the worker can embed
    for number in range(60):
        write(docs / f"{number}.md", prose(number, 1))
    own, run, before = worker(), distributed._run, []

    def noting(*arguments):
        status = library.status().collections[0]
        before.append((status.documents, status.unembedded))
        return run(*arguments)

    monkeypatch.setattr(distributed, "_run", noting)
    with Library() as caller:
        assert caller.ingest(docs).embedded == 60
    assert before == [(0, 0), (60, 58)]  # each of the two batches embeds one text, to try the embedder
    assert len(library.search("text", 100, mode="dense")) == 60
    wait_until(lambda: own.log.count("of an ingest is done") == 4)


def test_files_that_a_worker_does_not_see_as_they_were_are_read_by_the_caller(worker, docs, cli):
    for number in range(60):
        write(docs / f"{number}.md", prose(number, 1))
    with cli.start("ingest", docs, "--json") as caller:
        wait_until(
            lambda: (
                cli.json("status")["collections"]
                and with_temporal(
                    lambda client: client.count_workflows(f"WorkflowId STARTS_WITH '{prefix()}ingest'")
                ).count
            )
        )
        write(docs / "7.md", "It has changed.")
        worker()
        report = json.loads(caller.communicate()[0])
    assert (report["added"], report["problems"]) == (60, [])
    assert "Workers left 1 of the files" in report["notices"][0]


def test_temporal_is_reached_with_certificates_and_a_key(worker, shop, cli, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("worker.example.org").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    with closing(TlsDoor(os.environ["WELLREAD_TEMPORAL_ADDRESS"], context)) as door:
        given = {"ADDRESS": door.address, "CA_FILE": tmp_path / "ca.pem", "CERT_FILE": tmp_path / "own.pem"}
        right = {f"WELLREAD_TEMPORAL_{name}": str(value) for name, value in (given | {"API_KEY": "hunter2"}).items()}
        worker("--agent", shop, **right)
        assert cli.json("run", "pay", "--agent", shop, env=right)["answer"] == "Paid 5."
        assert {each["authorization"] for each in door.first_headers} == {"Bearer hunter2"}
        for left_out in ("WELLREAD_TEMPORAL_CA_FILE", "WELLREAD_TEMPORAL_CERT_FILE"):
            error = cli.json("run", "pay", "--agent", shop, env=right | {left_out: ""}, status=1)["error"]
            assert left_out in error and "hunter2" not in error


def test_a_question_fails_with_the_cause_while_qdrant_is_down(worker, serve, library, monkeypatch, unanswered_url):
    library.ingest(NOTES)
    monkeypatch.setenv("WELLREAD_QDRANT_URL", unanswered_url)
    worker()
    asked = {"model": "wellread", "messages": said("How much is the rent?")}
    reply = serve().http().post("/v1/chat/completions", json=asked)
    assert reply.status_code == 503 and "Qdrant failed" in reply.json()["error"]["message"]


def test_a_step_that_the_store_always_refuses_fails_the_run(worker, shop, home):
    tamper(home, "ALTER TABLE run_events ADD CHECK (kind != 'called')")
    own = worker("--agent", shop)
    run = agent_in(shop).run("pay")
    assert run.status == "failed" and "taken up again" in own.log and "check constraint" in run.reason


def test_copies_of_a_request_to_two_servers_start_one_run(serve, shop, tmp_path):
    clients = [serve("--agent", shop, "--home", tmp_path / name).http() for name in "ab"]

    def send(client, key):
        asked = {"model": "shop", "messages": said(f"Hello {key}")}
        return client.post("/v1/chat/completions", json=asked, headers={"idempotency-key": key}).status_code

    with ThreadPoolExecutor(2) as pool, Runs() as runs:
        for key in "12345678":
            assert list(pool.map(send, clients, [key] * 2)) == [200, 200]
        assert len(runs.list()) == 8


def test_the_sweep_finds_batches_whose_caller_never_reached_temporal(worker, library, docs, monkeypatch):
    for number in range(60):
        write(docs / f"{number}.md", f"Note {number}.")
    with monkeypatch.context() as patch:
        patch.setattr(distributed, "_wait", lambda *_: sys.exit())
        patch.setattr(distributed.batches, "cancel", lambda *_: None)  # as after a kill
        with pytest.raises(SystemExit), Library() as caller:
            caller.ingest(docs)
    worker()
    wait_until(lambda: library.status().collections[0].documents == 60, 120)


def test_a_batch_that_keeps_failing_is_given_up_and_the_caller_gives_the_cause(worker, docs, cli, home):
    for number in range(60):
        write(docs / f"{number}.md", f"Note {number}.")
    tamper(home, "ALTER TABLE documents ADD CONSTRAINT refusal CHECK (right(path, 5) != '/7.md')")
    worker()
    assert "check constraint" in cli.json("ingest", docs, status=1)["error"]
    ended("ingest", 1)
    tamper(home, "ALTER TABLE documents DROP CONSTRAINT refusal")
    report = cli.json("ingest", docs)
    assert (report["added"] + report["unchanged"], report["problems"]) == (60, [])
