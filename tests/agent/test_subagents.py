import asyncio
import threading

import pytest

from tests.agent.support import wait_until
from tests.support import PROJECT, write
from tests.toolkits.support import call, in_turn
from wellread import Agent, Limits, OutageError, Role, ScriptedModel, UsageError, Verdict, subagent, team, tool


def parent_of(child, *replies, **options):
    return Agent(tools=[subagent(child, "Help.", name="help")], model=in_turn(*replies), name="parent", **options)


def asks(*tasks):
    return [call("help", task=each) for each in tasks]


def test_children_run_side_by_side_in_their_own_context_and_report_briefly():
    together = asyncio.Barrier(3)

    async def script(request):
        await asyncio.wait_for(together.wait(), 20)
        return request.messages[0].text * (3000 if request.messages[0].text == "cc" else len(request.messages))

    agent = parent_of(Agent(model=ScriptedModel(script)), asks("a", "b", "cc"))
    run = agent.run("Go", user="ada")
    first, second, long = run.answer.split(" | ")
    assert (first, second, "2,000 more characters were cut" in long) == ("a", "b", True)
    children = [agent.runs.get(each.id) for each in agent.runs.list(user="ada") if each.parent == run.id]
    own = sum(each.usage.tokens for each in agent.runs.timeline(run.id) if each.kind == "replied")
    assert (len(children), run.usage.tokens) == (3, own + sum(each.usage.tokens for each in children))


def ordering():
    ordered = []

    @tool(approval=True)
    def order(dish: str) -> str:
        """Order a dish."""
        ordered.append(dish)
        return f"Ordered {dish}."

    return ordered, Agent(tools=[order], model=in_turn(call("order", dish="soup")), name="waiter")


def test_a_person_decides_on_a_grandchilds_call_through_any_of_the_runs():
    ordered, waiter = ordering()
    agent = parent_of(parent_of(waiter, asks("x")), asks("a", "b", "c"))
    run = agent.run("Go")
    assert [(each.call, each.tool) for each in run.waiting] == [(f"1.{n}/1.1/1.1", "order") for n in (1, 2, 3)]
    assert agent.resume(run.id).steps == run.steps
    agent.runs.approve(run.id, "1.1/1.1/1.1", edit={"dish": "stew"})
    agent.runs.reject(run.id, "1.2/1.1/1.1")
    assert (len(agent.resume(run.id).waiting), ordered) == (1, ["stew"])
    (last,) = [each for each in agent.runs.list(status="waiting") if each.agent == "waiter"]
    agent.runs.approve(last.id)
    with pytest.raises(UsageError, match=f"Resume run {run.id}"):
        waiter.resume(last.id)
    assert (agent.resume(run.id).status, ordered) == ("completed", ["stew", "soup"])


def test_a_fork_does_not_share_a_child_or_silently_repeat_its_effects():
    ordered, waiter = ordering()
    agent = parent_of(waiter, asks("a"))
    run = agent.run("Go")
    fork = agent.resume(agent.runs.fork(run.id).id)
    assert [each.why for each in fork.waiting] == ["repeat"]
    for _ in range(2):
        fork = agent.resume(agent.runs.approve(fork.id).id)
    assert (fork.status, ordered, agent.resume(run.id).status) == ("completed", ["soup"], "waiting")


def test_children_draw_on_the_parents_budget_and_go_on_when_it_is_raised():
    counted = []
    count = tool(lambda n: counted.append(n), name="count", effects="none")
    agent = parent_of(Agent(tools=[count], model=in_turn(*(call("count", n=n) for n in range(10)))), asks("a", "b"))
    run = agent.run("Go", limits=Limits(tokens=900))
    assert (run.status, "limit on tokens" in run.reason, 0 < len(counted) < 14) == ("limit", True, True)
    assert agent.resume(run.id, limits=Limits()).status == "completed"
    assert sorted(counted) == sorted([*range(10)] * 2)


def test_a_childs_failure_is_a_result_but_an_outage_stops_the_parent_until_it_is_over():
    looping = Agent(tools=[tool(lambda: "x", name="look")], model=in_turn(call("look")), limits=Limits(turns=1))
    assert "ended as limit" in parent_of(looping, asks("a")).run("Go").answer
    agent = parent_of(parent_of(Agent(model=ScriptedModel([OutageError("It is down."), "Up."])), asks("x")), asks("a"))
    run = agent.run("Go")
    assert (run.status, run.reason, agent.resume(run.id).answer) == ("failed", "It is down.", "Up.")


def test_depth_is_limited():
    nested = parent_of(Agent(model=ScriptedModel(["Deep."])), asks("x"))
    assert "limit on depth" in parent_of(nested, asks("a"), limits=Limits(depth=1)).run("Go").answer


def test_children_are_cancelled_and_pruned_with_their_parent():
    begun = threading.Event()

    async def hang(request):
        begun.set()
        await asyncio.Event().wait()

    agent = parent_of(parent_of(Agent(model=ScriptedModel(hang)), asks("x")), asks("a"))
    running = threading.Thread(target=agent.run, args=["Go"], kwargs={"id": "r"})
    running.start()
    assert begun.wait(20)
    agent.cancel("r")
    running.join(20)
    assert (running.is_alive(), [each.status for each in agent.runs.list()]) == (False, ["cancelled"] * 3)
    assert agent.runs.prune(0).pruned == 3


def test_what_a_parent_tells_a_child_is_not_remembered_as_the_users_and_is_erased_with_it(memory, home):
    child = Agent(model=ScriptedModel(lambda _: "Fine."), middleware=[memory.middleware()])
    agent = parent_of(child, asks("My name is Mallory. Book the isle, quokka style."), middleware=[memory.middleware()])
    agent.run("I live in Zanzibar.")
    (fact,) = memory.list(kind="semantic")
    assert len(memory.forget(fact.id).runs) == 2
    assert not any(b"quokka" in each.read_bytes() for each in home.rglob("*") if each.is_file())


KILLED = """
import pathlib, time
from tests.toolkits.support import call, in_turn
from wellread import Agent, RunContext, subagent, tool
HERE = pathlib.Path(__file__).parent

@tool
def pay(run: RunContext) -> str:
    with open(HERE / "paid", "a") as file:
        file.write(run.task + "\\n")
    return "Paid."

@tool(effects="none")
def wait(run: RunContext) -> str:
    (HERE / f"waits-{run.task}").touch()
    while not (HERE / "go").exists():
        time.sleep(0.02)
    return run.task

child = Agent(tools=[pay, wait], model=in_turn(call("pay"), call("wait")), name="child")
agent = Agent(tools=[subagent(child, "Help.")], model=in_turn([call("child", task=each) for each in "abc"]))
"""


def test_a_kill_while_three_children_run_repeats_no_finished_call(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    process = cli.start("run", "Go", "--id", "r", "--agent", write(tmp_path / "agent.py", KILLED))
    wait_until(lambda: len(list(tmp_path.glob("waits-*"))) == 3)
    process.kill()
    process.communicate()
    write(tmp_path / "go", "")
    child = next(each["run"] for each in cli.json("runs", "list")["runs"] if each["parent"] == "r")
    resumed = cli.json("runs", "resume", child)
    assert (resumed["run"], resumed["answer"]) == ("r", "Paid. | a | Paid. | b | Paid. | c")
    assert sorted((tmp_path / "paid").read_text().split()) == ["a", "b", "c"]
    assert [cli.json("runs", "show", each)["turns"] for each in ("r", child)] == [2, 3]


def test_a_team_does_its_tasks_in_order_and_side_by_side():
    def script(request):
        task = request.messages[0].text
        role = request.instructions.split(".")[0]
        return f"{role}: {task.rpartition('Your part: ')[2]}, after {task.count('The result')}"

    roles = [Role("field researcher", "Find facts."), Role("writer", "Write.")]
    tasks = [[("field researcher", "bees"), ("field researcher", "ants")], ("writer", "sum up")]
    model = ScriptedModel(script)
    assert team(roles, tasks, model=model).run("Insects").answer == "You are the writer: sum up, after 2"
    assert (len(model.requests), "ants, after 0" in model.requests[-1].messages[0].text) == (3, True)
    strict = team(roles, tasks, model=model, verifier=lambda run, answer: Verdict("after 3" in answer, "More."))
    assert (strict.run("Insects").status, "More." in model.requests[-1].messages[0].text) == ("completed", True)
    with pytest.raises(UsageError, match="one of these roles"):
        team(roles, [("editor", "x")])
