import asyncio
import logging
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import pytest

from tests.agent.support import assert_calls_have_their_results, echo, echoing, kinds, results, scripted, wait_until
from tests.stores import sqlite_only
from wellread import (
    Agent,
    Middleware,
    OutageError,
    Reply,
    RunContext,
    RunError,
    Runs,
    ScriptedModel,
    ToolCall,
    Usage,
    UsageError,
    events,
    tool,
)


@dataclass
class Customer:
    number: int
    secret: str


def test_a_run_adds_up_its_usage():
    usage = Usage(input_tokens=100, cached_tokens=60, output_tokens=7, cost=0.25)
    agent, _ = scripted([Reply(calls=(echoing("x"),), usage=usage), Reply("Done.", usage=usage)])
    run = agent.run("Go", user="ola")
    assert (run.status, run.answer, run.turns, run.user, run.reason) == ("completed", "Done.", 2, "ola", None)
    assert run.usage == Usage(input_tokens=200, cached_tokens=120, output_tokens=14, cost=0.5)
    assert agent.runs.get(run.id) == run


def test_each_request_begins_with_the_one_before():
    agent, model = scripted([echoing("a"), [echoing("b"), echoing("c")], "Done.", "Again."])
    agent.run("Go", thread="t"), agent.run("And?", thread="t")
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert (after.instructions, after.tools) == (before.instructions, before.tools)
        assert after.messages[: len(before.messages)] == before.messages


def test_a_stream_tells_what_happens_in_order():
    agent, _ = scripted([echoing("x"), "All done."])
    streamed = list(agent.stream("Go"))
    assert [type(event).__name__ for event in streamed] == [
        *("RunStarted", "ModelReplied", "ToolStarted", "ToolFinished"),
        *("TextDelta", "TextDelta", "ModelReplied", "RunStopped"),
    ]
    run = streamed[-1].result
    assert streamed[3] == events.ToolFinished(run.id, "1.1", "echo", "x", is_error=False)
    assert streamed[4].text + streamed[5].text == run.answer == "All done."
    assert kinds(agent, run) == ["started", "prepared", "replied", "called", "returned", "replied", "ended"]


def test_both_forms_work_inside_a_running_loop():
    async def main():
        agent, _ = scripted(lambda request: request.messages[-1].text)
        runs = await asyncio.gather(*(agent.arun(f"task {n}") for n in range(20)))
        streamed = [event async for event in agent.astream("streamed")]
        return [run.answer for run in [*runs, streamed[-1].result, agent.run("blocking")]]

    assert asyncio.run(main()) == [*(f"task {n}" for n in range(20)), "streamed", "blocking"]


def test_one_agent_serves_many_threads_of_execution():
    agent, _ = scripted(lambda request: results(request)[0] if results(request) else echoing(request.messages[0].text))
    tasks = [f"task {n}" for n in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert [run.answer for run in pool.map(agent.run, tasks)] == tasks


def test_a_hook_or_a_tool_may_run_another_agent():
    inner, _ = scripted(lambda request: "inner")

    class Asks(Middleware):
        def before_agent(self, run, prompt):
            return inner.run("from a hook").answer

    ask = tool(lambda: inner.run("from a tool").answer, name="ask")
    agent, model = scripted([ToolCall("ask"), "Done."], [ask], middleware=[Asks()])
    agent.run("Go")
    assert [model.requests[-1].messages[place].text for place in (0, 2)] == ["inner", "inner"]


def test_start_and_advance_take_one_step_each_in_any_instance():
    def script(request):
        return "Done." if results(request) else echoing("x")

    run = scripted(script)[0].start("Go")
    steps = [run.steps]
    while run.status == "running":
        run = scripted(script)[0].advance(run.id)
        steps.append(run.steps)
    assert (run.answer, steps) == ("Done.", [1, 2, 3, 5, 6, 7])
    assert scripted([])[0].advance(run.id) == run


def test_a_callers_id_gives_the_same_run_again():
    agent, model = scripted(["Done."])
    assert agent.run("Go", id="order/42 ✓") == agent.run("Go", id="order/42 ✓")
    assert len(model.requests) == 1
    for task, user in (("Other", "default"), ("Go", "other")):
        with pytest.raises(UsageError, match="another task, agent or user"):
            agent.run(task, id="order/42 ✓", user=user)


def test_the_typed_context_reaches_tools_after_a_resume_and_never_the_model():
    seen = []

    @tool(approval=True)
    def refund(run: RunContext[Customer]):
        seen.append((run.context, run.resources, run.user, run.thread))

    first, model = scripted([ToolCall("refund")], [refund])
    run = first.run("Go", user="ola", thread="t", context=Customer(7, "hunter2"), resources=threading.Lock())
    first.runs.approve(run.id)
    second, later_model = scripted(["Done."], [refund])
    with pytest.raises(UsageError, match="Pass resources= again"):
        second.resume(run.id)
    assert second.resume(run.id, resources="a new connection").status == "completed"
    assert seen == [(Customer(7, "hunter2"), "a new connection", "ola", "t")]
    assert "hunter2" not in repr(model.requests + later_model.requests)
    for wrong in (None, {"number": "seven"}):
        with pytest.raises(UsageError, match="must be a Customer"):
            first.run("Go", context=wrong)


def test_a_thread_carries_one_users_conversation_and_no_one_elses():
    agent, model = scripted([echoing("menu"), "Soup.", "Yes.", "Who?", "What?"])
    agent.run("What is there?", thread="t")
    Agent(tools=[echo], model=model).run("Is it hot?", thread="t")
    agent.run("Mine?", thread="t", user="other")
    agent.run("New")
    texts = [[message.text for message in request.messages] for request in model.requests[2:]]
    assert texts == [["What is there?", "", "menu", "Soup.", "Is it hot?"], ["Mine?"], ["New"]]


def test_a_thread_goes_on_past_a_run_that_still_waits_whose_later_steps_change_nothing():
    order = tool(lambda: "ordered", name="order", approval=True)
    agent, model = scripted([ToolCall("order"), ToolCall("order"), "First.", "Second."], [order])
    first, second = agent.run("One", thread="t"), agent.run("Two", thread="t")
    for run in (first, second):
        agent.runs.approve(run.id)
        Agent(tools=[order], model=model).resume(run.id)
    assert_calls_have_their_results(model.requests[-1])
    assert results(model.requests[-1]) == ["This call did not run.", "ordered"]


def test_a_failed_run_says_why_and_resumes_where_it_was(caplog):
    calls = []
    once = tool(lambda: calls.append(1), name="once")
    agent, _ = scripted([ToolCall("once"), OutageError("The server is down."), "Done."], [once])
    with caplog.at_level(logging.WARNING):
        run = agent.run("Go")
    assert (run.status, run.answer, run.reason) == ("failed", None, "The server is down.")
    assert "The server is down." in caplog.text
    assert agent.advance(run.id).status == "failed"
    assert (agent.resume(run.id).answer, calls) == ("Done.", [1])


def test_cancelling_stops_a_model_in_mid_reply():
    async def never(request):
        await asyncio.Event().wait()

    agent, model = scripted(never)
    for event in agent.stream("Go"):
        if isinstance(event, events.RunStarted):
            wait_until(lambda: model.requests)
            agent.cancel(event.run)
    assert event.result.status == agent.resume(event.run).status == "cancelled"
    assert len(model.requests) == 1


def test_cancelling_records_the_effect_that_was_under_way_and_starts_no_other():
    def pay(run: RunContext):
        agent.cancel(run.id)
        threading.Event().wait(0.6)  # long enough for the driver to see the cancellation
        return "paid"

    ship = tool(lambda: pytest.fail("it ran"), name="ship", parallel=False)
    agent, _ = scripted([[ToolCall("pay"), ToolCall("ship")]], [pay, ship])
    run = agent.run("Go")
    assert run.status == "cancelled"
    assert [(step.kind, step.text) for step in agent.runs.timeline(run.id)[3:]] == [
        ("called", "pay()"),
        ("ended", "It was cancelled."),
        ("returned", "paid"),
    ]


def test_closing_a_stream_leaves_the_run_to_be_resumed():
    async def script(request):
        return "Done." if len(model.requests) > 1 else await asyncio.Event().wait()

    agent, model = scripted(script)
    stream = agent.stream("Go")
    run = next(stream).run
    wait_until(lambda: model.requests)
    stream.close()
    assert [(each.status, each.interrupted) for each in agent.runs.list()] == [("running", True)]
    assert agent.resume(run).answer == "Done."


def test_a_message_sent_during_a_call_follows_its_result():
    def slow(run: RunContext):
        agent.runs.send(run.id, "Make it two.")

    agent, model = scripted([ToolCall("slow"), "Two it is."], [slow])
    agent.run("Order one")
    assert_calls_have_their_results(model.requests[-1])
    assert model.requests[-1].messages[-1].text == "Make it two."


def test_a_run_does_not_complete_over_a_message_that_the_model_has_not_read():
    def script(request):
        if len(request.messages) == 1:
            agent.runs.send("r", "No, tea.")
        return f"So: {request.messages[-1].text}"

    agent, model = scripted(script)
    assert agent.run("Coffee.", id="r").answer == "So: No, tea."
    assert [message.text for message in model.requests[-1].messages] == ["Coffee.", "So: Coffee.", "No, tea."]
    with pytest.raises(RunError, match="is completed"):
        agent.runs.send("r", "Too late")


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (lambda: Agent().run("Go"), "No language model is set"),
        (lambda: Agent(model="gpt").run("Go"), "provider"),
        (lambda: Agent(model=3), "got int as model"),
        (lambda: Agent(middleware=[Middleware]), "got a list of the class"),
        (lambda: Agent(limits={"turns": 3}), "Limits"),
        (lambda: Agent(effort="most"), "low, medium, high"),
        (lambda: ScriptedModel("Hello"), "a list"),
        (lambda: scripted([])[0].run(" "), "task is empty"),
        (lambda: scripted([])[0].run("Go", user=""), "The user"),
        (lambda: scripted([])[0].run("Go", thred="t"), "takes no thred"),
        (lambda: scripted([])[0].run("Go", context=object()), "pass what is live as resources"),
        (lambda: scripted([], name="b")[0].resume(scripted([], name="a")[0].start("Go").id), "agent named a"),
    ],
)
def test_wrong_usage_names_its_cause(attempt, said):
    with pytest.raises(UsageError, match=said):
        attempt()


@sqlite_only
def test_a_run_that_waits_for_another_writer_holds_up_no_other_run(home, tmp_path):
    locked = threading.Event()
    Runs(home).close()
    with closing(sqlite3.connect(home / "wellread.db", check_same_thread=False)) as writer:

        def take_the_write_lock(request):
            writer.execute("BEGIN IMMEDIATE")
            locked.set()
            return "Late."

        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(scripted(take_the_write_lock)[0].run, "Hi")
            assert locked.wait(60)
            assert scripted(["Free."], home=tmp_path / "other")[0].run("Hi").answer == "Free."
            assert not waiting.done()
            writer.rollback()
            assert waiting.result().answer == "Late."
