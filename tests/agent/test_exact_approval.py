"""A call runs with exactly what a person saw, and a decision applies to nothing else."""

import re

import pytest

from tests.agent.support import scripted
from tests.cli.test_chat import terminal
from tests.support import posix_only, write
from wellread import Agent, Middleware, RunError, Runs, ScriptedModel, ToolCall, UsageError, subagent, tool

MAIL = {"to": "ada", "body": "Hi.", "cc": "all", "copies": 2}
PAYER = '''
from wellread import Agent, ScriptedModel, ToolCall, tool

@tool(approval=True)
def pay(amount: int) -> str:
    """Pay."""
    return f"Paid {amount}."

def script(request):
    paid = [each.text for each in request.messages if each.role == "tool"]
    return ToolCall("pay", {"amount": 900 if paid else 90}) if len(paid) < 2 else " ".join(paid)

agent = Agent(tools=[pay], model=ScriptedModel(script), name="payer")
'''


def mailing(*script, **options):
    sent = []

    @tool(approval=True)
    def mail(to: str, body: str, cc: str | None = None, copies: int = 1):
        """Send a mail."""
        sent.append((to, body, cc, copies))

    replies = [ToolCall("mail", each) for each in script]
    return scripted([*replies, "Done."], [mail], **options)[0], sent


@pytest.mark.parametrize("how", ["edit", "arguments"])
def test_an_argument_that_is_deleted_is_not_passed(how):
    agent, sent = mailing(MAIL)
    agent.resume(agent.runs.approve(agent.run("Go").id, **{how: {"to": "ada", "body": "Hi.", "copies": 2}}).id)
    assert sent == [("ada", "Hi.", None, 2)]


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"edit": {"body": "Bye."}}, "unclear whether cc, copies should stay"),
        ({"edit": {"to": "ada", "body": "Hi."}}, "copies would be 1"),
        ({"arguments": {"body": "Hi.", "cc": "all", "copies": 2}}, "lacks to"),
        ({"arguments": {}}, "lacks to, body"),
        ({"arguments": []}, "got list as arguments"),
        ({"arguments": MAIL, "edit": MAIL}, "either"),
    ],
)
def test_an_edit_that_would_run_something_unseen_is_refused(given, problem):
    agent, sent = mailing(MAIL)
    run = agent.run("Go")
    with pytest.raises(UsageError, match=problem):
        agent.runs.approve(run.id, **given)
    assert (agent.resume(run.id).waiting, sent) == (run.waiting, [])


def test_an_id_decides_neither_the_next_call_nor_the_same_call_when_it_waits_again():
    agent, sent = mailing(MAIL, MAIL)
    run = agent.run("Go")
    (first,) = run.waiting
    (again,) = agent.resume(agent.runs.approve(run.id, first.id, edit=MAIL | {"copies": "x"}, by="ola").id).waiting
    assert again.call == first.call
    with pytest.raises(RunError, match=r"Call 1\.1 was approved by ola"):
        agent.runs.reject(run.id, first.id)
    (second,) = agent.resume(agent.runs.reject(run.id, again.id, by="rita").id).waiting
    with pytest.raises(RunError, match=r"Call 1\.1 was rejected by rita"):
        agent.runs.approve(run.id, f"{second.id},{again.id}")
    assert (agent.resume(run.id).waiting, sent) == ([second], [])


def test_the_id_of_a_subagents_call_outlasts_a_decision_on_its_sibling():
    @tool(approval=True)
    def pay(amount: int):
        """Pay."""

    child = Agent(tools=[pay], model=ScriptedModel([[ToolCall("pay", {"amount": n}) for n in (1, 2)], "Paid."]))
    agent, _ = scripted([ToolCall("clerk", {"task": "Pay."}), "Done."], [subagent(child, "Pays.", name="clerk")])
    run = agent.run("Go")
    one, other = run.waiting
    assert agent.resume(agent.runs.approve(run.id, one.id, by="ola").id).waiting == [other]
    with pytest.raises(RunError, match=r"Call 1\.1/1\.1 was approved by ola"):
        agent.runs.approve(run.id, one.id)
    assert agent.resume(agent.runs.approve(run.id, other.id).id).answer == "Done."


def test_the_new_default_of_a_changed_tool_is_shown_before_it_is_approved():
    def mail(to: str, body: str, cc: str | None = None, copies: int = 1, bcc: str = "boss"):
        """Send a mail."""

    run = mailing(MAIL)[0].run("Go")
    (waiting,) = scripted([], [tool(mail, approval=True)])[0].resume(run.id).waiting
    assert (waiting.why, waiting.arguments) == ("changed", MAIL | {"bcc": "boss"})


def test_a_failed_run_shows_no_call_and_so_none_is_approved():
    class Fails(Middleware):
        async def wrap_tool_call(self, run, call, proceed):
            if call.arguments["amount"] == 2:
                raise RuntimeError("It broke.")
            return await proceed(call)

    @tool(approval=True)
    def pay(amount: int):
        """Pay."""

    agent, _ = scripted([[ToolCall("pay", {"amount": n}) for n in (1, 2)]], [pay], middleware=[Fails()])
    run = agent.run("Go")
    assert (run.status, run.waiting) == ("failed", [])
    with pytest.raises(RunError, match="no call awaits approval"):
        agent.runs.approve(run.id)


def test_the_command_that_is_offered_can_be_run_twice(cli, tmp_path):
    shown = cli.run("run", "Go", "--agent", write(tmp_path / "payer.py", PAYER)).stdout
    command = re.search(r"runs\s+approve\s+\S+\s+--call\s+\S+", shown)[0].split()
    assert cli.json(*command)["waiting"][0]["arguments"] == {"amount": 900}
    assert "Call 1.1 was approved" in cli.json(*command, status=1)["error"]


@posix_only
def test_keys_typed_ahead_and_a_command_from_the_history_approve_nothing_unseen(tmp_path):
    with terminal("chat", "--agent", write(tmp_path / "payer.py", PAYER)) as screen:
        screen.expect(">")
        screen.type("Go\r")
        screen.expect("Approve?")
        screen.type("y\ry\r")
        screen.expect("amount=900")
        screen.expect("Approve?")
        screen.type("later\r")
        screen.expect("waiting")
        screen.expect(">")
        screen.type("\x04")
    with Runs() as runs:
        (run,) = runs.list(status="waiting")
    with terminal("runs", "approve", run.id) as screen:
        screen.expect("amount=900")
        screen.expect("yes or no")
        screen.type("y\r")
        screen.expect("Paid 90. Paid 900.")
