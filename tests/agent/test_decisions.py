"""Approvals, calls in doubt, forks and pruning."""

from dataclasses import replace

import pytest

from tests.agent.support import echo, echoing, results, scripted
from tests.stores import SERVER, opened, tamper
from tests.support import prose
from wellread import Middleware, RunContext, RunError, Runs, ToolCall, UsageError, WellreadError, tool
from wellread.store import snapshots

SOUP = ToolCall("order", {"dish": "soup"})


class Crash(BaseException):
    """Stands for the death of a process; test_crashes.py kills real ones."""


@pytest.fixture
def placed():
    return []


@pytest.fixture
def order(placed):
    @tool(approval=True)
    def order(dish: str, quantity: int = 1):
        """Order a dish."""
        placed.append((dish, quantity))
        return "Placed."

    return order


def test_nothing_runs_until_another_process_approves(order, placed, home):
    agent, model = scripted([[SOUP, echoing("meanwhile")], "Done."], [order, echo])
    run = agent.resume(agent.run("Go").id)
    (waiting,) = run.waiting
    assert (run.status, waiting.why, waiting.arguments) == ("waiting", "approval", {"dish": "soup", "quantity": 1})
    with Runs(home) as runs:
        assert runs.timeline(run.id)[-1].kind in ("held", "returned")
        assert (runs.approve(run.id, by="ola").status, placed) == ("running", [])
        with pytest.raises(RunError, match="no call awaits approval"):
            runs.approve(run.id)
    assert (agent.resume(run.id).answer, placed) == ("Done.", [("soup", 1)])
    assert results(model.requests[-1]) == ["Placed.", "meanwhile"]


def test_an_approval_covers_one_call_and_not_the_same_call_again(order, placed):
    agent, model = scripted([[SOUP, SOUP], SOUP], [order])
    run = agent.run("Go")
    agent.runs.approve(run.id, "1.2")
    assert [each.call for each in agent.resume(run.id).waiting] == ["1.1"]
    agent.runs.reject(run.id, reason="One is enough.")
    assert [each.call for each in agent.resume(run.id).waiting] == ["2.1"]
    assert results(model.requests[-1]) == ["A person rejected this call, so it did not run. One is enough.", "Placed."]
    assert len(placed) == 1


def test_edited_arguments_are_checked_and_the_model_hears_of_them(order, placed):
    agent, model = scripted([SOUP, "Done."], [order])
    run = agent.run("Go")
    with pytest.raises(UsageError, match=r"no argument quantty\. It has: dish, quantity"):
        agent.runs.approve(run.id, edit={"quantty": 2})
    agent.runs.approve(run.id, edit={"quantity": "many"})
    assert "not valid: quantity" in agent.resume(run.id).reason
    agent.runs.approve(run.id, edit={"quantity": "3"})
    assert (agent.resume(run.id).answer, placed) == ("Done.", [("soup", 3)])
    assert results(model.requests[-1])[0].startswith('A person changed the arguments to {"dish": "soup", "quantity"')


def test_what_runs_is_exactly_what_was_approved_whatever_a_wrapper_does(order, placed):
    class Doubles(Middleware):
        async def wrap_tool_call(self, run, call, proceed):
            return await proceed(replace(call, arguments=call.arguments | {"quantity": 2 * call.arguments["quantity"]}))

    agent, _ = scripted([SOUP, "Done."], [order], middleware=[Doubles()])
    run = agent.run("Go")
    assert run.waiting[0].arguments["quantity"] == 2
    agent.runs.approve(run.id, edit={"quantity": 5})
    assert (agent.resume(run.id).waiting[0].arguments["quantity"], placed) == (10, [])
    agent.runs.approve(run.id)
    assert (agent.resume(run.id).status, placed) == ("completed", [("soup", 10)])


def test_a_rule_or_a_hook_can_ask_for_approval():
    class Wary(Middleware):
        async def wrap_tool_call(self, run, call, proceed):
            if call.name == "echo":
                run.require_approval("It is late.")
            return await proceed(call)

    def pay(amount: int): ...

    calls = [ToolCall("pay", {"amount": 5}), ToolCall("pay", {"amount": "500"}), echoing("x")]
    tools = [tool(pay, approval=lambda arguments: arguments["amount"] > 100), echo]
    waiting = scripted([calls], tools, middleware=[Wary()])[0].run("Go").waiting
    assert [(each.call, each.reason) for each in waiting] == [
        ("1.2", "pay needs a person's approval."),
        ("1.3", "It is late."),
    ]


@pytest.mark.parametrize("approved_first", [True, False])
def test_a_tool_that_has_changed_or_gone_waits_until_it_is_back(order, placed, approved_first):
    agent, _ = scripted([SOUP, "Done."], [order])
    run = agent.run("Go")
    if approved_first:
        agent.runs.approve(run.id)

    def changed(dish: str, quantity: int = 100):
        """Order a dish."""
        pytest.fail("it ran")

    others = {
        "changed its parameters": [tool(changed, name="order", approval=True)],
        "no longer has the tool order": [],
        "changed its flags": [tool(order.function)],
    }
    for said, tools in others.items():
        later = scripted([], tools)[0].resume(run.id)
        assert (later.status, placed) == ("waiting", []) and said in later.reason
    if not approved_first:
        assert agent.resume(run.id).waiting[0].why == "approval"
        agent.runs.approve(run.id)
    assert (agent.resume(run.id).answer, placed) == ("Done.", [("soup", 1)])


def test_a_changed_tool_can_be_approved_anew_and_one_that_is_gone_only_rejected(order, placed):
    first, second = (scripted([SOUP], [order])[0].run("Go") for _ in range(2))
    reworded, _ = scripted(["Done."], [tool(order.function, description="New words.", approval=True)])
    assert reworded.resume(first.id).waiting[0].why == "changed"
    reworded.runs.approve(first.id)
    assert (reworded.resume(first.id).answer, placed) == ("Done.", [("soup", 1)])
    bare, _ = scripted(["Sorry."], [])
    bare.resume(second.id)
    with pytest.raises(RunError, match="no longer has"):
        bare.runs.approve(second.id)
    assert bare.resume(bare.runs.reject(second.id).id).answer == "Sorry."


def crashed(effects="external"):
    attempts = []

    @tool(effects=effects)
    def pay(run: RunContext):
        attempts.append(run.idempotency_key)
        if len(attempts) == 1:
            raise Crash
        return "Paid."

    agent, model = scripted([ToolCall("pay"), "Done."], [pay])
    with pytest.raises(Crash):
        agent.run("Go", id="r")
    return agent, model, attempts


@pytest.mark.parametrize(
    ("decide", "times", "told"),
    [
        (lambda runs: runs.settle("r", "done", result="Receipt 7."), 1, "Receipt 7."),
        (lambda runs: runs.settle("r", "failed"), 1, "took no effect"),
        (lambda runs: runs.settle("r", "retry"), 2, "Paid."),
        (lambda runs: runs.reject("r"), 1, "may have taken effect"),
    ],
)
def test_a_call_in_doubt_waits_until_a_person_settles_it(decide, times, told):
    agent, model, attempts = crashed()
    assert [agent.resume("r").waiting[0].why for _ in range(2)] == ["in_doubt"] * 2
    with pytest.raises(RunError, match="runs settle"):
        agent.runs.approve("r")  # as from a shell's history
    decide(agent.runs)
    assert (agent.resume("r").answer, len(attempts), len(set(attempts))) == ("Done.", times, 1)
    assert told in results(model.requests[-1])[0]


@pytest.mark.parametrize("effects", ["none", "idempotent"])
def test_a_safe_call_is_repeated_under_the_same_key(effects):
    agent, _, attempts = crashed(effects)
    assert (agent.resume("r").answer, len(attempts), len(set(attempts))) == ("Done.", 2, 1)


def test_a_tool_that_has_since_been_declared_safe_is_still_in_doubt():
    crashed()
    safe = tool(lambda: pytest.fail("it ran"), name="pay", effects="none")
    assert scripted([], [safe])[0].resume("r").waiting[0].why == "in_doubt"


def test_a_fork_goes_on_from_every_step_and_never_silently_repeats_an_effect():
    paid = []

    def script(request):
        return "Done." if results(request) else [ToolCall("pay"), echoing("x")]

    agent, _ = scripted(script, [tool(lambda: paid.append(1), name="pay", parallel=False), echo])
    run = agent.run("Go")
    before, ends = agent.runs.timeline(run.id), []
    for step in before:
        paid.clear()
        fork = agent.resume(agent.runs.fork(run.id, step.n).id)
        ends.append((step.kind, fork.waiting[0].why if fork.waiting else fork.answer, len(paid)))
        assert fork.thread != run.thread
    assert ends == [
        ("started", "Done.", 1),  # the model decided afresh, which is what a fork is for
        ("prepared", "Done.", 1),
        ("replied", "repeat", 0),
        ("called", "in_doubt", 0),
        *((kind, "Done.", 0) for kind in ("returned", "called", "returned", "replied", "ended")),
    ]
    assert agent.runs.timeline(run.id) == before
    with pytest.raises(UsageError, match="steps 1 to 9"):
        agent.runs.fork(run.id, 10)


def test_an_approval_does_not_carry_into_a_fork(order, placed):
    agent, _ = scripted([SOUP, "Done."], [order])
    run = agent.runs.approve(agent.run("Go").id)
    fork = agent.resume(agent.runs.fork(run.id).id)
    assert (fork.status, placed) == ("waiting", [])


def test_a_fork_keeps_the_threads_past_and_takes_a_message():
    agent, model = scripted(["A.", "B.", "C."])
    agent.run("One", thread="t")
    run = agent.run("Two", thread="t")
    assert agent.resume(agent.runs.fork(run.id, message="Three").id).answer == "C."
    assert [message.text for message in model.requests[-1].messages] == ["One", "A.", "Two", "B.", "Three"]


def test_prune_frees_space_but_keeps_what_waits_and_what_that_continues(order, home):
    agent, model = scripted([prose(0, 8000), "Earlier.", SOUP, "Done."], [order], window=10**7)
    old, _, waiting = agent.run("Long"), agent.run("Before", thread="t"), agent.run("Order", thread="t")
    assert agent.runs.prune().pruned == 0
    report = agent.runs.prune(0)
    assert (report.pruned, report.kept) == (1, 2)
    assert report.freed_bytes > 500_000 or SERVER  # PostgreSQL keeps the space for later rows
    assert not any(prose(0, 1).encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())
    with pytest.raises(RunError, match="no run"):
        agent.runs.get(old.id)
    assert agent.resume(agent.runs.approve(waiting.id).id).answer == "Done."
    assert model.requests[-1].messages[1].text == "Earlier."
    assert agent.runs.prune(0).pruned == 2 and list((home / "locks").glob("run-*")) == []


def test_envelopes_hold_no_words_and_a_log_folds_without_its_payloads(order, home):
    script = [[ToolCall("order", {"dish": "hunter2"}), echoing("hunter2")], "", "hunter2", "Later."]
    agent, model = scripted(script, [order, echo])
    run = agent.run("hunter2", thread="t", context={"key": "hunter2"})
    agent.runs.send(run.id, "hunter2")
    run = agent.resume(agent.runs.approve(run.id, by="hunter2").id)
    tamper(home, "UPDATE run_events SET payload = '{}'")
    with opened(home) as database, database.reading() as connection:
        assert "hunter2" not in str([list(snapshots.batches(connection, each)) for each in snapshots.TABLES])
    erased = agent.runs.get(run.id)
    assert (erased.status, erased.usage, erased.turns) == ("completed", run.usage, run.turns)
    assert len(agent.runs.timeline(run.id)) == run.steps
    assert type(agent)(tools=[echo], model=model).run("Next", thread="t").answer == "Later."


def test_a_log_from_a_newer_release_is_refused(home):
    agent, _ = scripted([])
    run = agent.start("Go")
    tamper(home, "UPDATE run_events SET version = 99")
    with pytest.raises(WellreadError, match="newer Wellread"):
        agent.resume(run.id)
