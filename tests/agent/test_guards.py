"""The verifier, typed output, repairs, the stuck guard, limits and the reply cache."""

import asyncio
import itertools
from dataclasses import dataclass

import pytest

from tests.agent.support import assert_calls_have_their_results, echo, echoing, results, scripted
from wellread import Limits, Middleware, Reply, ToolCall, Usage, UsageError, Verdict, events, tool


@dataclass
class Order:
    dish: str
    quantity: int


def counting(make=echoing):
    numbers = itertools.count()
    return lambda request: make(str(next(numbers)))


def test_the_model_reads_the_verifiers_reason_and_tries_again():
    agent, model = scripted(["41", "42"], verifier=lambda run, answer: Verdict(answer == "42", f"It is {answer}."))
    streamed = list(agent.stream("Go"))
    assert streamed[-1].result.answer == "42"
    assert model.requests[-1].messages[-1].text == "The check of your answer FAILED: It is 41."
    assert sum(isinstance(event, events.ReplyBlocked) for event in streamed) == 1
    assert agent.runs.timeline(streamed[0].run)[-1].title == "Completed, PASSED: It is 42."


def test_the_verifier_sees_the_answer_as_the_hooks_leave_it():
    class Shouts(Middleware):
        def after_agent(self, run, answer):
            return answer.upper()

    async def is_quiet(run, answer):
        return Verdict(answer.islower(), "Too loud.")

    run = scripted(lambda _: "quiet", middleware=[Shouts()], verifier=is_quiet)[0].run("Go")
    assert (run.status, run.answer) == ("failed", None) and "Too loud." in run.reason


@pytest.mark.parametrize("verifier", [lambda run, answer: None, lambda run, answer: "FAILED", lambda *_: 1 / 0])
def test_a_verifier_that_gives_no_verdict_passes_nothing(verifier):
    assert scripted(["Done."], verifier=verifier)[0].run("Go").status == "failed"


def test_typed_output_is_validated_repaired_and_verified():
    script = [{"dish": "soup"}, 'Here:\n```json\n{"dish": "soup", "quantity": 2}\n```']
    agent, model = scripted(script, output=Order, verifier=lambda run, order: Verdict(order.quantity == 2))
    run = agent.run("Go")
    assert run.output == agent.resume(run.id).output == Order("soup", 2)
    assert model.requests[0].schema["required"] == ["dish", "quantity"]
    assert "quantity: Field required" in model.requests[1].messages[-1].text


@pytest.mark.parametrize(("type_", "reply", "output"), [(list[int], {"value": [1]}, [1]), (bool, "false", False)])
def test_an_output_that_is_no_object_is_wrapped_for_the_model(type_, reply, output):
    agent, model = scripted([reply], output=type_)
    assert agent.run("Go").output == output
    assert model.requests[0].schema["required"] == ["value"]


SLIPS = {
    "empty": Reply(" "),
    "cut off": Reply("The answer is", finish="length"),
    "interrupted": Reply("The answer is", finish="interrupted"),
    "cut off in a call": Reply(calls=(ToolCall("echo", problem="it is cut off"),), finish="length"),
    "broken arguments": ToolCall("echo", problem="it is not JSON"),
    "unknown tool": ToolCall("nope"),
    "wrong arguments": ToolCall("echo", {"txt": 1}),
}


@pytest.mark.parametrize("slip", SLIPS.values(), ids=SLIPS)
def test_a_slip_is_repaired_a_bounded_number_of_times(slip):
    agent, model = scripted([slip, "Done."])
    assert agent.run("Go").answer == "Done."
    assert_calls_have_their_results(model.requests[-1])
    assert all(message.text.strip() or message.calls for message in model.requests[-1].messages)
    agent, model = scripted(lambda _: slip, limits=Limits(repeats=None))
    run = agent.run("Go")
    assert (run.status, len(model.requests)) == ("failed", 4) and "unusable" in run.reason


def test_a_reply_that_was_cut_off_gets_more_room_but_whole_calls_just_run():
    agent, model = scripted([SLIPS["cut off"], Reply(calls=(echoing("x"),), finish="length"), "Done."])
    agent.run("Go")
    assert [request.max_tokens for request in model.requests] == [None, 2 * model.max_tokens, None]
    assert results(model.requests[-1]) == ["x"]


def test_a_refusal_is_no_answer():
    assert "refused" in scripted([Reply("I cannot.", finish="refused")])[0].run("Go").reason


def broken(text: str):
    raise OSError("The disk is gone.")


@pytest.mark.parametrize(
    ("script", "paid"),
    [
        (lambda: lambda _: ToolCall("broken", {"text": "x"}), 3),
        (lambda: counting(lambda n: ToolCall("broken", {"text": n})), 4),
        (lambda: lambda _: echoing("x"), 3),
        (lambda: lambda request: echoing("abc"[len(results(request)) % 3]), 9),
    ],
    ids=["one failure", "one error", "one call", "a cycle"],
)
def test_a_stuck_run_ends_before_the_next_model_call(script, paid):
    agent, model = scripted(script(), [echo, broken])
    run = agent.run("Go")
    assert (run.status, len(model.requests)) == ("failed", paid) and "stuck" in run.reason


def test_a_run_that_fails_the_verifier_alike_is_stuck_whatever_it_does_between():
    script = [echoing("a"), "1", echoing("b"), "2", echoing("c"), "3"]
    run = scripted(script, verifier=lambda *_: Verdict(False, "test_sum fails"))[0].run("Go")
    assert run.status == "failed" and "stuck" in run.reason and "test_sum fails" in run.reason


def test_polling_that_learns_something_is_not_stuck_and_a_stuck_run_can_be_steered_on():
    progress = itertools.count()
    poll = tool(lambda: next(progress), name="poll")
    assert scripted([ToolCall("poll")] * 10 + ["Done."], [poll])[0].run("Go").answer == "Done."
    agent, _ = scripted([echoing("x")] * 3 + ["Done."])
    run = agent.runs.send(agent.run("Go").id, "Stop that, and answer.")
    assert (run.status, agent.resume(run.id).answer) == ("failed", "Done.")


@pytest.mark.parametrize(("name", "low", "high"), [("turns", 2, 9), ("tokens", 150, 900), ("cost", 0.15, 0.9)])
def test_a_limit_stops_a_run_and_a_higher_one_resumes_it(name, low, high):
    usage = Usage(input_tokens=90, output_tokens=10, cost=0.1)
    script = [Reply(calls=(echoing(str(n)),), usage=usage) for n in range(4)]
    agent, model = scripted([*script, "Done."], limits=Limits(**{name: low}))
    run = agent.run("Go")
    assert (run.status, run.turns) == ("limit", 2) and f"limit on {name}" in run.reason
    assert (agent.resume(run.id).status, len(model.requests)) == ("limit", 2)
    assert agent.resume(run.id, limits=Limits(**{name: high})).answer == "Done."


def test_the_time_limit_ends_a_model_call_that_never_returns():
    async def script(request):
        return "Done." if slow.is_set() else await asyncio.Event().wait()

    slow = asyncio.Event()
    agent, _ = scripted(script)
    run = agent.run("Go", limits=Limits(seconds=0.2))
    assert run.status == "limit" and "seconds" in run.reason
    slow.set()
    assert agent.resume(run.id, limits=Limits()).answer == "Done."


def test_the_defaults_are_finite_and_an_unknown_price_lifts_only_the_cost_limit():
    unpriced = counting(lambda n: Reply(calls=(echoing(n),), usage=Usage(input_tokens=1)))
    run = scripted(unpriced, limits=Limits(cost=1e-9))[0].run("Go")
    assert (run.status, run.turns, run.usage.cost) == ("limit", Limits().turns, None)
    assert None not in vars(Limits()).values()


@pytest.mark.parametrize("wrong", [{"turns": 0}, {"cost": "5"}, {"seconds": float("nan")}, {"repeats": 1}])
def test_a_wrong_limit_is_refused(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        Limits(**wrong)


def test_the_reply_cache_answers_one_users_identical_requests_and_tools_still_run(monkeypatch):
    monkeypatch.setenv("WELLREAD_REPLY_CACHE", "true")
    ran = []
    note = tool(lambda: ran.append(1), name="note")
    agent, model = scripted(lambda request: "Done." if results(request) else ToolCall("note"), [note])
    first, streamed = agent.run("Go"), list(agent.stream("Go"))
    assert (len(model.requests), ran, streamed[-1].result.answer) == (2, [1, 1], "Done.")
    assert [event.text for event in streamed if isinstance(event, events.TextDelta)] == ["Done."]
    assert (streamed[-1].result.usage.cached_tokens, streamed[-1].result.usage.cost) == (first.usage.input_tokens, 0)
    agent.run("Go", user="other"), agent.run("Go on")
    assert len(model.requests) == 6
    agent.runs.prune(0)
    agent.run("Go")
    assert len(model.requests) == 8
