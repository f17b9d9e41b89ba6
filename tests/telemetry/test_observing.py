import json
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.conftest import served  # noqa: F401
from tests.server.conftest import serve  # noqa: F401
from tests.server.support import RENT, new_key, said
from tests.support import write
from tests.telemetry.collector import Collector

AGENT = """
from wellread import Agent, Library, Memory, ScriptedModel, ToolCall, tool

@tool
def fail() -> str:
    raise ValueError("quokka")

model = ScriptedModel([ToolCall("search_documents", {"query": "quokka"}), ToolCall("fail"), "A quokka."])
model.local = True
agent = Agent("Quokka.", [Library().as_tool(), fail], model=model, middleware=[Memory().middleware()], name="zoo")
"""


@pytest.fixture
def traced(library, cli, tmp_path):
    library.add_text("The quokka lives on an island.", "animals")

    def run(**variables):
        with Collector() as collector:
            variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
            cli.json(
                "run", "I like the quokka.", "--agent", write(tmp_path / "zoo.py", AGENT), "--id", "one", env=variables
            )
        return collector

    return run


def test_a_run_is_one_trace_with_no_content(traced):
    collector = traced()
    by_id = {each.id: each for each in collector.spans}
    (root,) = (each for each in by_id.values() if each.name == "invoke_workflow zoo")
    own = {each.name: each for each in by_id.values() if each.trace == root.trace}
    assert {name: by_id[each.parent].name for name, each in own.items() if each.parent} == {
        "invoke_agent zoo": "invoke_workflow zoo",
        **dict.fromkeys(("update_memory", "search_memory", "chat scripted"), "invoke_agent zoo"),
        **dict.fromkeys(("execute_tool search_documents", "execute_tool fail"), "invoke_agent zoo"),
        "retrieval default": "execute_tool search_documents",
    }
    assert own["invoke_agent zoo"].attributes["wellread.run.id"] == "one"
    assert own["chat scripted"].attributes["gen_ai.usage.input_tokens"] > 0
    assert own["execute_tool fail"].attributes["error.type"] == "tool_error"
    assert b"uokka" not in b"".join(collector.bodies)


@pytest.mark.parametrize("local_only", [False, True])
def test_content_is_sent_if_asked_for_unless_it_is_local_only(traced, library, local_only):
    library.mark(local_only=local_only)
    collector = traced(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true")
    first = next(each for each in collector.spans if each.name == "chat scripted")
    assert json.loads(first.attributes["gen_ai.input.messages"])[0]["parts"][0]["content"].endswith(
        "I like the quokka."
    )
    assert (b"an island" in b"".join(collector.bodies)) is not local_only


def test_with_no_endpoint_nothing_of_it_is_loaded():
    code = "import sys, wellread as w; w.Agent(model=w.ScriptedModel(['Hi.'])).run('Go'); print(*sys.modules)"
    loaded = {
        name.partition(".")[0] for name in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    }
    assert "sqlalchemy" in loaded and loaded.isdisjoint({"opentelemetry", "prometheus_client", "temporalio"})


def test_a_server_gives_metrics_readiness_and_json_logs(served, serve, library, memory, home):  # noqa: F811
    library.add_text("The rent is 1,850 euros a month.")
    memory.add("Answer in French.", kind="procedural")
    served(lambda request: RENT)
    admin, user = new_key("ada", "admin"), new_key("bob")
    server = serve(log_format="json", price="1000000,0", memory="false")
    server.openai(user).chat.completions.create(model="wellread", messages=said("What is the rent?"))
    assert [server.http(key).get("/metrics").status_code for key in (None, user)] == [401, 403]
    values = {
        (each.name, *each.labels.values()): each.value
        for family in text_string_to_metric_families(server.http(admin).get("/metrics").text)
        for each in family.samples
    }
    by_name = {name[0]: value for name, value in values.items()}
    assert (by_name["wellread_cost_dollars_total"], by_name["wellread_tokens_total"]) == (10, 5)
    assert (values["wellread_waiting_reviews",], values["wellread_index_lag_changes", "default"]) == (1, 0)
    for operation in ("request", "invoke_agent", "chat", "retrieval"):
        assert values["wellread_operation_seconds_count", operation, "ok"] == 1
    assert server.http().get("/readyz").json() == {"status": "ok", "checks": {"record": "ok"}}
    assert json.loads(server.log.splitlines()[0])["message"].startswith("Wellread is at")
