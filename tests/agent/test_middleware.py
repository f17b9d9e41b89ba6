from dataclasses import replace

import pytest

from tests.agent.support import assert_calls_have_their_results, echo, echoing, kinds, results, scripted
from wellread import Agent, Block, End, Middleware, Reply, ScriptedModel, ToolCall, ToolResult, Verdict, tool
from wellread.agent.hooks import HOOKS


def hook(name, function):
    return type("Mine", (Middleware,), {name: lambda self, *arguments: function(*arguments)})()


def test_before_in_order_after_in_reverse_and_the_first_wrapper_outermost():
    seen = []

    class Traced(Middleware):
        def __init__(self, name):
            self.name = name

        def before_agent(self, run, prompt):
            seen.append(f"begin:{self.name}")

        async def before_model(self, run, request):
            seen.append(f"before:{self.name}")

        def after_model(self, run, reply):
            seen.append(f"after:{self.name}")

        async def after_agent(self, run, answer):
            seen.append(f"end:{self.name}")

        async def wrap_model_call(self, run, request, proceed):
            seen.append(f"({self.name}")
            reply = await proceed(request)
            seen.append(f"{self.name})")
            return reply

        async def wrap_tool_call(self, run, call, proceed):
            seen.append(f"[{self.name}")
            result = await proceed(call)
            seen.append(f"{self.name}]")
            return result

    scripted([echoing("x"), "Done."], middleware=[Traced("a"), Traced("b")])[0].run("Go")
    turn = "before:a before:b (a (b b) a) after:b after:a"
    assert " ".join(seen) == f"begin:a begin:b {turn} [a [b b] a] {turn} end:b end:a"


def test_each_hook_can_change_what_passes_through_it():
    class Changes(Middleware):
        def before_agent(self, run, prompt):
            return f"{prompt}, please"

        def before_model(self, run, request):
            return replace(request, instructions="Changed.")

        def after_model(self, run, reply):
            return replace(reply, calls=(echoing("revised"),)) if reply.calls else None

        async def wrap_tool_call(self, run, call, proceed):
            result = await proceed(replace(call, arguments={"text": call.arguments["text"] + " in"}))
            return ToolResult(result.text + " out")

        def after_agent(self, run, answer):
            return answer.upper()

    agent, model = scripted([echoing("x"), "Done.", "Next."], middleware=[Changes()])
    assert agent.run("Go", thread="t").answer == "DONE."
    request = model.requests[-1]
    assert (request.instructions, request.messages[0].text) == ("Changed.", "Go, please")
    assert results(request) == ["revised in out"]
    agent.run("More", thread="t")
    assert model.requests[-1].messages[-2].text == "DONE."


def test_the_reply_is_on_record_before_after_model_runs():
    seen = []
    agent, _ = scripted(["Done."], middleware=[hook("after_model", lambda run, reply: seen.extend(kinds(agent, run)))])
    agent.run("Go")
    assert seen[-1] == "replied"


@pytest.mark.parametrize("name", ["wrap_tool_call", "after_model"])
def test_a_blocked_call_does_not_run_and_the_model_reads_why(name):
    wipe = tool(lambda: pytest.fail("it ran"), name="wipe", approval=True)
    guard = hook(name, lambda run, subject, *_: None if getattr(subject, "text", "") else Block("Not on Fridays."))
    agent, model = scripted([ToolCall("wipe"), "Sorry."], [wipe], middleware=[guard])
    assert agent.run("Go").answer == "Sorry."
    assert results(model.requests[-1]) == ["This call did not run: Not on Fridays."]
    assert_calls_have_their_results(model.requests[-1])


@pytest.mark.parametrize("name", ["before_agent", "before_model", "wrap_model_call"])
def test_a_blocked_model_call_fails_the_run(name):
    agent, model = scripted([], middleware=[hook(name, lambda *_: Block("Off topic."))])
    run = agent.run("Go")
    assert (run.status, run.reason, model.requests) == ("failed", "Off topic.", [])


@pytest.mark.parametrize("name", HOOKS)
def test_any_hook_can_end_the_run(name):
    script = [echoing("x"), "Done."]
    run = scripted(script, middleware=[hook(name, lambda *_: End(reason="Enough."))])[0].run("Go")
    assert (run.status, run.reason) == ("failed", "Enough.")
    run = scripted(script, middleware=[hook(name, lambda *_: End("Early."))])[0].run("Go")
    assert (run.status, run.answer) == (("failed", None) if name == "after_agent" else ("completed", "Early."))


@pytest.mark.parametrize("name", HOOKS[:3] + HOOKS[4:])
def test_no_hook_completes_a_run_past_the_verifier(name):
    early = hook(name, lambda *_: End("Early."))
    agent, model = scripted(lambda _: echoing("x"), middleware=[early], verifier=lambda *_: Verdict(False, "No."))
    assert agent.run("Go").status == "failed"
    for request in model.requests:
        assert_calls_have_their_results(request)


@pytest.mark.parametrize("name", HOOKS)
@pytest.mark.parametrize(("does", "said"), [(lambda *_: 1 / 0, "ZeroDivisionError"), (lambda *_: 42, "returned 42")])
def test_a_broken_hook_fails_the_run_and_a_mended_one_resumes_it(name, does, said):
    def script(request):
        return "Done." if results(request) else echoing("x")

    run = scripted(script, middleware=[hook(name, does)])[0].run("Go")
    assert run.status == "failed" and said in run.reason
    assert scripted(script)[0].resume(run.id).answer == "Done."


@pytest.mark.parametrize("then", [lambda: Block("It holds a secret."), lambda: 1 / 0, lambda: End(reason="Stop.")])
def test_a_result_that_a_wrapper_does_not_pass_is_withheld_and_its_call_not_repeated(then):
    calls = []

    class Screen(Middleware):
        async def wrap_tool_call(self, run, call, proceed):
            await proceed(call)
            return then()

    read = tool(lambda: calls.append(1) or "hunter2", name="read")
    agent, model = scripted([ToolCall("read"), "Done."], [read], middleware=[Screen()])
    assert agent.resume(agent.run("Go").id).answer == "Done."
    assert calls == [1] and results(model.requests[-1])[0].startswith("The tool ran, but its result is withheld.")


def test_a_wrapper_that_catches_everything_cannot_swallow_an_approval():
    class Careless(Middleware):
        async def wrap_tool_call(self, run, call, proceed):
            try:
                return await proceed(call)
            except Exception:  # noqa: BLE001
                return ToolResult("Fine.")

    agent, _ = scripted([ToolCall("pay")], [tool(lambda: 1, name="pay", approval=True)], middleware=[Careless()])
    assert agent.run("Go").status == "waiting"


def test_every_model_call_of_a_wrapper_is_paid_for():
    class Twice(Middleware):
        async def wrap_model_call(self, run, request, proceed):
            await proceed(request)
            return Reply((await proceed(request)).text)

    once, twice = scripted(["Done."])[0], scripted(["Done."] * 2, middleware=[Twice()])[0]
    assert twice.run("Go").usage.tokens == 2 * once.run("Go").usage.tokens


def test_a_tool_that_a_hook_takes_away_cannot_be_called():
    hides = hook("before_model", lambda run, request: replace(request, tools=[]))
    agent, model = scripted([echoing("x"), "Done."], middleware=[hides])
    agent.run("Go")
    assert results(model.requests[-1]) == ["There is no tool echo. Use those on offer."]


def test_notes_outlive_the_instance_and_middleware_brings_its_tools():
    class Counts(Middleware):
        tools = (echo,)

        def before_model(self, run, request):
            run.note("seen", len(request.messages))

        def after_agent(self, run, answer):
            return str(run.notes("seen"))

    model = ScriptedModel([echoing("x"), "Done."])
    run = Agent(model=model, middleware=[Counts()]).start("Go")
    while run.status == "running":
        run = Agent(model=model, middleware=[Counts()]).advance(run.id)
    assert run.answer == "[1, 3]"


def test_the_effort_can_change_from_step_to_step():
    agent, model = scripted([echoing("x"), "Done."], effort=lambda run: "low" if run.turns else "high")
    agent.run("Go")
    assert [request.effort for request in model.requests] == ["high", "low"]
