import random
import re

import pytest

from tests.agent.support import assert_calls_have_their_results, echo, echoing, kinds, results, scripted
from tests.support import prose
from wellread import Agent, Limits, Reply, ScriptedModel, ToolCall, tool
from wellread.errors import WindowError


@tool(effects="none")
def page(n: int, sentences: int = 25) -> str:
    """Read a page."""
    return prose(n, sentences)


def way_back(text):
    found = re.search(r'read_result\(id="(\w+)", offset=(\d+)\)', text)
    return found and ToolCall("read_result", {"id": found[1], "offset": int(found[2])})


def assert_all_fit(model):
    for request in model.requests:
        assert request.tokens + model.max_tokens <= model.window
        assert_calls_have_their_results(request)


def test_old_results_become_placeholders_that_can_be_read_back():
    script = [ToolCall("page", {"n": n}) for n in range(12)]

    def reply(request):
        if script:
            return script.pop(0)
        return "Done." if request.messages[-2].calls[0].name == "read_result" else way_back(results(request)[0])

    agent, model = scripted(reply, [page], window=4000)
    run = agent.run("Read")
    assert run.answer == "Done." and "summarised" not in kinds(agent, run)
    assert_all_fit(model)
    first, *_, read_back = results(model.requests[-1])
    assert first.partition("\n[")[0] + read_back == prose(0, 25)
    assert results(model.requests[-2])[-1] == prose(11, 25)
    assert [spec.name for spec in model.requests[0].tools] == ["page"]
    assert 1 <= kinds(agent, run).count("shortened") <= 4  # seldom, for the sake of the provider's cache
    assert next(step.text for step in agent.runs.timeline(run.id) if step.kind == "returned") == prose(0, 25)


def test_a_result_larger_than_the_window_can_be_read_whole_in_portions():
    read = []

    def reply(request):
        if request.purpose == "summary":
            return "Reading."
        if not results(request):
            return ToolCall("page", {"n": 0, "sentences": 600})
        read.append(request.messages[-1].text)
        return way_back(read[-1]) or "Done."

    agent, model = scripted(reply, [page], window=4000)
    assert agent.run("Read").answer == "Done."
    assert "".join(portion.partition("\n[")[0] for portion in read) == prose(0, 600)
    assert_all_fit(model)


@pytest.mark.parametrize("seed", range(8))
def test_any_long_run_stays_in_the_window_with_its_task_and_with_calls_beside_their_results(seed):
    chance, turns = random.Random(seed), iter(range(40))

    def reply(request):
        if request.purpose == "summary":
            return prose(seed, chance.choice([1, 3, 200]))
        if chance.random() < 0.1:
            agent.runs.send("long", prose(seed, 3))
        if (turn := next(turns, None)) is None:
            return "Done."
        sizes = [chance.choice([1, 10, 400]) for _ in range(chance.randint(1, 4))]
        calls = tuple(ToolCall("page", {"n": turn, "sentences": size}) for size in sizes)
        return Reply(prose(turn, chance.randint(0, 12)), calls)

    agent, model = scripted(reply, [page], window=chance.choice([3000, 5000]))
    run = agent.run("The task itself", id="long")
    assert run.answer == "Done." and "summarised" in kinds(agent, run)
    assert_all_fit(model)
    for request in model.requests:
        assert request.purpose == "summary" or "The task itself" in [message.text for message in request.messages]


def test_a_long_thread_is_summarised_once_for_all_its_later_runs_and_loses_no_turn():
    def reply(request):
        turns = re.findall(r"turn\d+", " ".join(message.text for message in request.messages))
        return " ".join(dict.fromkeys(turns)) if request.purpose == "summary" else prose(len(turns), 8)

    model = ScriptedModel(reply, window=3000)
    runs = [Agent(model=model).run(f"turn{n}", thread="t") for n in range(40)]
    assert_all_fit(model)
    last = " ".join(message.text for message in model.requests[-1].messages)
    assert set(re.findall(r"turn\d+", last)) == {f"turn{n}" for n in range(40)}
    assert 1 <= sum(request.purpose == "summary" for request in model.requests) <= 8
    assert [run.turns for run in runs] == [1] * 40


def test_a_task_that_cannot_fit_fails_with_nothing_sent():
    agent, model = scripted([], window=2000)
    run = agent.run(prose(0, 400))
    assert (run.status, model.requests) == ("failed", []) and "WELLREAD_WINDOW" in run.reason


def test_a_summary_that_never_comes_fails_the_run_and_cuts_nothing():
    def reply(request):
        return "" if request.purpose == "summary" else Reply(prose(0, 20), (echoing(str(len(request.messages))),))

    agent, _ = scripted(reply, window=2000)
    run = agent.run("Go")
    assert "gave no summary" in run.reason and "summarised" not in kinds(agent, run)


def test_a_server_with_a_smaller_window_corrects_the_budget_also_step_by_step():
    script = [*(ToolCall("page", {"n": n}) for n in range(14)), "Done."]

    def reply(request):
        if request.tokens > 3000:
            return WindowError("The server takes 3,000.", 3000)
        return "Pages." if request.purpose == "summary" else script.pop(0)

    agent, _ = scripted(reply, [page], window=16_000)
    run = agent.start("Read")
    while run.status == "running":
        run = agent.advance(run.id)
    assert run.answer == "Done." and kinds(agent, run).count("overflowed") == 1
    assert "The server takes 3,000." in run.notices[0]
    refusing, model = scripted(lambda _: WindowError("Never."), limits=Limits(seconds=None))
    assert refusing.run("Go").status == "failed" and len(model.requests) <= 4


def many_tools():
    subjects = "invoice ticket parcel weather flight hotel recipe playlist contact printer".split()  # noqa: SIM905
    names = [f"{verb}_{subject}" for subject in subjects for verb in ("find", "create", "delete", "update")]
    return [tool(echo.function, name=name, description=f"{name.replace('_', ' a ')}.") for name in names]


def test_only_relevant_tools_are_offered_and_the_others_can_be_found_or_called():
    script = [
        ToolCall("find_tools", {"query": "printers"}),
        ToolCall("delete_playlist", {"text": "called anyway"}),
        "Done.",
    ]
    agent, model = scripted(script, many_tools())
    agent.run("Book flights and a hotel")
    first, second, third = ([spec.name for spec in request.tools] for request in model.requests)
    assert len(first) == 13 and {"find_tools", "create_flight", "find_hotel"} <= set(first)
    assert "update_printer" not in first and "update_printer" in second
    assert second[: len(first)] == first and third == second
    assert results(model.requests[-1])[-1] == "called anyway"
