"""`Citations` gives an agent of your own numbered passages, citations and the check."""

import pytest

from tests.support import NOTES, names
from wellread import Agent, Citations, Filter, Memory, OutageError, ScriptedModel, ToolCall, Verdict, tool

RENT = "The rent is 1,850 euros a month [1]."
FALSE = "The deposit is 9,999 euros [1]."


@pytest.fixture
def agent(home, library):
    library.ingest(NOTES)

    def make(script, where=None, middleware=(), **options):
        model = ScriptedModel(script)
        stack = [Citations(library, where=where), *middleware]
        return Agent("You help a bakery.", model=model, middleware=stack, home=home, **options), model

    return make


def test_an_answer_is_cited_and_checked(agent):
    made, model = agent([f"{RENT} {FALSE}", FALSE])
    run = made.run("How much is the rent?")
    assert (run.answer, run.output.unsupported) == (RENT, ["The deposit is 9,999 euros."])
    assert names(run.output.citations) == ["lease.txt"] and "1,850" in run.output.citations[0].quote
    assert "[1] lease.txt" in model.requests[0].messages[-1].text


def test_the_results_of_its_own_tools_are_evidence(agent):
    @tool(effects="none")
    def search(query: str) -> str:
        """Look up today's prices."""
        return "Rye flour costs 41 euros a sack today."

    said = "Rye flour costs 41 euros a sack today."
    made, _ = agent([ToolCall("search", {"query": "rye"}), f"{said} {RENT}"], tools=[search])
    run = made.run("What do rye flour and the rent cost?")
    assert run.answer.startswith(said) and "1,850" in run.answer and run.output.unsupported == []


def test_recalled_memories_are_evidence(agent, home):
    with Memory(home) as memory:
        memory.add("My locker's number is 4471.", kind="semantic")
        made, _ = agent(["Your locker's number is 4471."], middleware=[memory.middleware()])
        assert made.run("What is my locker's number?").answer == "Your locker's number is 4471."


def test_its_filter_binds_its_tools(agent):
    made, model = agent([ToolCall("search_passages", {"query": "rent"}), "I do not know."], Filter(tag="kitchen"))
    made.run("How much is the rent?")
    seen = " ".join(message.text for message in model.requests[-1].messages)
    assert "baking.md" in seen and "1,850" not in seen


def test_an_answer_that_the_agents_verifier_turns_down_is_written_anew(agent):
    def names_the_deposit(run, answer):
        return Verdict("deposit" in answer, "Name the deposit too.")

    whole = f"The deposit is 5,550 euros [1]. {RENT}"
    made, _ = agent([RENT, whole], verifier=names_the_deposit)
    assert made.run("How much is the rent?").answer == whole


def test_typed_output_stays_typed_and_says_that_it_is_unchecked(agent):
    run = agent([{"value": 1850}], output=int)[0].run("How much is the rent?")
    assert run.output == 1850 and "not checked" in run.notices[0]


def test_an_outage_fails_the_run_as_for_any_agent(agent):
    assert agent([OutageError("It is down.")])[0].run("How much is the rent?").status == "failed"
