"""Text of a local-only collection reaches no remote model, whichever way it entered a run."""

import json

import pytest

from tests.standin import HttpError, StandIn
from wellread import Agent, Model, ScriptedModel, ToolCall

RENT = "The rent is 1,850 euros a month [1]."


@pytest.fixture
def remote():
    with StandIn(lambda request: RENT) as server:
        yield server, Model("openai:far", base_url=server.url, local=False, retries=0)


def test_a_remote_model_gets_nothing_and_the_answer_is_a_quotation(assistant, remote):
    server, model = remote
    library, _ = assistant(model)
    library.mark(local_only=True)
    answer = library.ask("How much is the rent?")
    assert answer.answer.startswith("Local-only text may not go") and "1,850" in answer.answer
    assert server.requests == []
    library.mark(local_only=False)
    assert library.ask("How much is the rent?").answer == RENT


def test_a_remote_fallback_gets_nothing(assistant, remote):
    server, fallback = remote
    with StandIn(lambda request: HttpError(503)) as down:
        library, _ = assistant(Model("openai:near", base_url=down.url, retries=0, fallbacks=[fallback]))
        library.mark(local_only=True)
        assert library.ask("How much is the rent?").method == "quoted"
    assert down.requests and server.requests == []


def test_a_thread_that_quoted_a_collection_stays_local_once_that_is_marked(assistant, library, remote):
    server, model = remote
    thread = library.ask("How much is the rent?").thread
    library.mark(local_only=True)
    library.add_text("The ferry leaves at six.", collection="open")
    assistant(model)[0].ask("When does the ferry leave?", collection="open", thread=thread)
    assert server.requests == []


def test_search_as_a_tool_keeps_another_agents_run_local(assistant, library):
    library.mark(local_only=True)
    with StandIn([ToolCall("search_documents", {"query": "rent"}), "Done."]) as server:
        run = Agent(tools=[library.as_tool()], model=Model("openai:far", base_url=server.url, local=False)).run("Rent?")
    assert run.status == "failed" and "local-only" in run.reason
    assert "1,850" not in json.dumps(server.requests)


def test_search_as_a_tool_gives_passages_with_their_places(assistant, library):
    model = ScriptedModel([ToolCall("notes", {"query": "rent"}), "Done."])
    assert Agent(tools=[library.as_tool(name="notes", k=1)], model=model).run("Rent?").answer == "Done."
    result = model.requests[1].messages[-1].text
    assert "lease.txt:4-11" in result and "1,850 euros" in result and "baking.md" not in result
