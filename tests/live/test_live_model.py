"""The assistant, agents and memory on a small real model that thinks, with default settings."""

import os

import httpx2
import pytest
from pydantic import BaseModel

from tests.support import NOTES, prose
from wellread import Agent, Library, Memory, Model, tool
from wellread.blocking import blocking
from wellread.errors import WindowError
from wellread.llm.messages import Message, Request


@pytest.fixture(params=["direct", "thinking"])
def thinks(request, _live_model, monkeypatch):
    if request.param == "direct":
        monkeypatch.setenv("WELLREAD_EFFORT", "none")
    return request.param == "thinking"


@pytest.fixture
def library(home, thinks):
    with Library(home) as opened:
        opened.ingest(NOTES / "lease.txt")
        yield opened


def test_a_question_and_its_follow_up_are_answered_checked_and_cited(library, thinks, replies):
    pieces = []
    answer = library.ask("How much is the deposit?", on_text=pieces.append)
    assert answer.method == "checked" and "5,550" in answer.answer and "[1]" in answer.answer
    assert answer.citations[0].path.endswith("lease.txt") and "5,550" in answer.citations[0].quote
    assert "".join(pieces) == answer.answer
    assert bool(replies[0].reasoning) == thinks and "think>" not in answer.answer
    assert answer.usage.output_tokens > 0 and not answer.usage.estimated
    assert [notice for notice in answer.notices if "4,096 tokens are assumed" not in notice] == []

    answer = library.ask("When is it returned?", thread=answer.thread)
    assert answer.method == "checked" and "30 days" in answer.answer and "30 days" in answer.citations[0].quote


def test_a_question_that_the_documents_leave_open_is_declined(library, replies):
    answer = library.ask("What is the landlord's name?")
    assert not answer.answered and answer.method == "checked" and answer.citations == []


def beyond_its_thinking(request, thinks, reason):
    """The test still runs, and fails the suite once it passes, so that the mark is then removed."""
    request.applymarker(pytest.mark.xfail(thinks, reason=reason, raises=AssertionError, strict=True))


def test_a_tools_result_reaches_the_answer(thinks, replies):
    @tool(effects="none")
    def get_temperature(city: str) -> str:
        """Get the current temperature in a city."""
        return "It is 17 degrees." if city == "Oslo" else "Unknown city."

    run = Agent(tools=[get_temperature]).run("What is the temperature in Oslo now?")
    assert run.status == "completed" and "17" in run.answer
    assert replies[0].calls[0].arguments == {"city": "Oslo"} and bool(replies[0].reasoning) == thinks


def test_a_tool_loop_waits_for_approval_and_goes_on(request, thinks, replies):
    beyond_its_thinking(request, thinks, "It asks to book the room again, which waits for another approval.")
    booked = []

    @tool(approval=True)
    def book_room(number: int) -> str:
        """Book a meeting room by its number, and get its door code."""
        booked.append(number)
        return f"Room {number} is booked. Its door code is 9352."

    # One call: when it thinks, this model makes dependent calls at once, and guesses the later one's arguments.
    agent = Agent("Book rooms with your tool.", [book_room])
    run = agent.run("Book room 417, and tell me its door code.")
    assert run.status == "waiting" and run.waiting[0].arguments == {"number": 417} and booked == []
    agent.runs.approve(run.id)
    run = agent.resume(run.id)
    assert run.status == "completed" and "9352" in run.answer and booked == [417]
    assert bool(replies[0].reasoning) == thinks


def test_output_is_typed(thinks, replies):
    class Place(BaseModel):
        city: str
        country: str

    run = Agent(output=Place).run("Where is the Eiffel Tower?")
    assert run.output == Place(city="Paris", country="France")


def test_the_model_extracts_a_fact_from_a_short_answer(home, thinks, replies):
    turns = [
        ("user", "Draft a note asking for Friday off."),
        ("assistant", "Sure. What's your manager's name?"),
        ("user", "it's Tom"),
    ]
    said = [{"id": str(n), "thread": "a", "role": role, "content": text} for n, (role, text) in enumerate(turns)]
    with Memory(home) as memory:
        memory.add_messages(said, user="bo", extract=False)
        assert not memory.list(kind="semantic", user="bo")

        memory.add_messages(said[:-1], user="ada", extract=False)
        memory.add_messages(said, user="ada")
        report = memory.extract(user="ada")
        assert (report.waiting, report.problems) == (0, [])
        assert any("manager" in fact.text and "Tom" in fact.text for fact in memory.list(kind="semantic", user="ada"))
    assert [(each.finish, each.reasoning) for each in replies] == [("complete", "")]  # this job needs no thought


def test_a_rule_changes_the_answer_once_it_is_approved(request, home, library, thinks, replies):
    beyond_its_thinking(request, thinks, "It is given the rule, and answers rightly, but in English.")
    question = "How much is the deposit?"
    with Memory(home) as memory:
        rule = memory.add("Always answer in French.", kind="procedural")
        if not thinks:  # once is enough, and thought is slow
            answer = library.ask(question)
            assert "deposit" in answer.answer and rule.id not in answer.memories
        memory.review.approve(rule.id, by="ada")
    answer = library.ask(question)
    assert answer.method == "checked" and rule.id in answer.memories
    assert " est " in answer.answer and "550" in answer.answer


def test_doctor_finds_that_the_model_works(cli):
    diagnosis = cli.json("doctor")
    [check] = [each for each in diagnosis["checks"] if each["name"] == "provider"]
    assert check["status"] == "ok" and "smollm3 answered" in check["detail"]


@pytest.fixture
def model_with_a_small_window():
    """The same model, served with 256 tokens. To fill the usual window would take minutes."""
    with httpx2.Client(base_url=f"http://{os.environ['OLLAMA_HOST']}", trust_env=False) as ollama:
        recipe = {"model": "small-window", "from": "smollm3", "parameters": {"num_ctx": 256}, "stream": False}
        ollama.post("/api/create", json=recipe).raise_for_status()
        yield Model("ollama:small-window")
        ollama.request("DELETE", "/api/delete", json={"model": "small-window"}).raise_for_status()


def test_a_prompt_that_the_server_cuts_is_noticed(model_with_a_small_window):
    request = Request(messages=[Message("user", prose(1, 40))], max_tokens=2)
    with pytest.raises(WindowError, match=r"cut the prompt.*WELLREAD_WINDOW to 256") as raised:
        blocking(model_with_a_small_window.reply)(request)
    assert raised.value.window == 256
