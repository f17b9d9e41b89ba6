"""`run` and `runs`, each command in a process of its own."""

import json
import signal
import subprocess
import sys

import pytest

from tests.agent.support import wait_until
from tests.standin import HttpError
from tests.support import NOTES, PROJECT, posix_only, write
from wellread import ToolCall

ORDER_FOOD = PROJECT / "examples" / "order_food.py"
ORDER = [
    ToolCall("list_restaurants"),
    ToolCall("get_menu", {"restaurant": "Green Bowl"}),
    ToolCall("add_to_cart", {"restaurant": "Green Bowl", "dish": "tomato soup", "quantity": 2}),
    ToolCall("place_order", {"total": 13}),
]
SHOP = '''
import pathlib, time
from wellread import Agent, tool
print("loading")

@tool(approval=True)
def pay(amount: int, memo: str = "") -> str:
    """Pay."""
    print("paying")
    return f"paid {amount}"

@tool
def ship() -> str:
    """Ship."""
    with open("shipped", "a") as file:
        file.write("x")
    time.sleep(120)

agent = Agent("Run the shop.", [pay, ship])
'''


def last_words(request):
    return request["messages"][-1]["content"]


def calling(call):
    """A model that makes one call, and then reports what it last read."""
    return lambda request: call if len(request["messages"]) == 2 else f"Result: {last_words(request)}"


@pytest.fixture
def shop(tmp_path):
    return write(tmp_path / "shop.py", SHOP)


def test_the_food_example_waits_for_approval_and_another_process_gives_it(cli, served):
    served([*ORDER, last_answer := "Your soups are ordered."])
    waiting = cli.json("run", "Order two soups", "--agent", ORDER_FOOD, "--user", "ada")
    assert (waiting["status"], waiting["answer"]) == ("waiting", None)
    assert [(each["tool"], each["arguments"]) for each in waiting["waiting"]] == [("place_order", {"total": 13})]
    assert [(each["run"], each["status"]) for each in cli.json("runs", "list")["runs"]] == [(waiting["run"], "waiting")]
    done = cli.json("runs", "approve", waiting["run"])
    assert (done["run"], done["status"], done["answer"]) == (waiting["run"], "completed", last_answer)
    shown = cli.run("runs", "show", done["run"]).stdout
    assert "approved call 4.1" in shown and "is placed, for 13.00" in shown and "50 + 25 tokens, $0.0100" in shown
    assert "nothing to decide" in cli.json("runs", "approve", done["run"], status=1)["error"]


def test_the_food_example_runs_by_itself():
    shown = subprocess.run([sys.executable, ORDER_FOOD], capture_output=True, text=True, check=True).stdout
    assert shown.startswith("The run is waiting: place_order") and "is placed, for 13.00" in shown


def test_edit_reject_and_fork(cli, served, shop):
    served(calling(ToolCall("pay", {"amount": 500})))
    run = cli.json("run", "Pay the bill", "--agent", shop)["run"]
    assert "no argument amout" in cli.json("runs", "approve", run, "--edit", '{"amout": 5}', status=2)["error"]
    assert "paid 5" in cli.json("runs", "approve", run, "--edit", '{"amount": 5}')["answer"]
    fork = cli.json("runs", "fork", run, "--at", 2)
    assert fork["run"] != run and fork["status"] == "waiting"
    assert "too dear" in cli.json("runs", "reject", fork["run"], "--reason", "too dear")["answer"]
    assert cli.json("runs", "prune", "--older-than", 0)["pruned"] == 2


def test_a_person_sees_exactly_what_they_approve_and_how(cli, served, shop):
    served(calling(ToolCall("pay", {"amount": 1, "memo": "a\x1b[2K\u202e[red]b"})))
    done = cli.run("run", "Pay", "--agent", shop)
    assert done.returncode == 0 and 'memo="a\\u001b[2K\\u202e[red]b"' in done.stdout
    assert "Next: wellread runs approve" in done.stdout and "loading" in done.stderr and "loading" not in done.stdout


def test_a_changed_tool_makes_the_run_wait_and_say_why(cli, served, shop):
    served(calling(ToolCall("pay", {"amount": 500})))
    run = cli.json("run", "Pay the bill", "--agent", shop)["run"]
    write(shop, SHOP.replace('memo: str = ""', 'currency: str = "yen"'))
    again = cli.json("runs", "approve", run)
    assert again["status"] == "waiting" and "has changed" in again["reason"]


@posix_only
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_call_that_was_cut_short_waits_to_be_settled(cli, served, shop, tmp_path, how):
    served(calling(ToolCall("ship")))
    with cli.start("run", "Ship it", "--agent", shop, "--id", "parcel") as process:
        wait_until((tmp_path / "shipped").exists)
        process.send_signal(getattr(signal, how))
        assert how == "SIGKILL" or "runs resume parcel" in process.stderr.read()
    assert "interrupted" in cli.run("runs", "list").stdout
    assert cli.json("runs", "resume", "parcel")["waiting"][0]["why"] == "in_doubt"
    assert "by van" in cli.json("runs", "settle", "parcel", "done", "--result", "by van")["answer"]
    assert (tmp_path / "shipped").read_text() == "x"


def test_a_run_stopped_by_a_limit_takes_a_message_and_resumes_under_a_higher_one(cli, served):
    served([*ORDER[:2], "As you wish."])
    stopped = cli.json("run", "Order", "--agent", ORDER_FOOD, "--max-turns", 2, status=1)
    assert stopped["status"] == "limit" and "turns" in stopped["reason"]
    cli.json("runs", "send", stopped["run"], "Never mind")
    assert cli.json("runs", "resume", stopped["run"], status=1)["status"] == "limit"
    assert cli.json("runs", "resume", stopped["run"], "--max-turns", 5)["answer"] == "As you wish."
    assert "Never mind" in [step["text"] for step in cli.json("runs", "show", stopped["run"])["timeline"]]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (None, "cannot be read"),
        ("x = 1", "defines no agent"),
        ("def (", "SyntaxError"),
        ("from wellread import Agent\nagent = Agent()", "No language model is set"),
        ("from wellread import Agent\nagent = Agent()\nagent.run('now')", "starts a run when it is loaded"),
    ],
)
def test_a_bad_agent_file_is_named_with_a_remedy(cli, tmp_path, source, expected):
    if source:
        write(tmp_path / "bad.py", source)
    assert expected in cli.json("run", "Go", "--agent", "bad.py", status=2)["error"]


def test_ask_streams_a_checked_answer_and_its_run_can_be_read(cli, served, library):
    library.ingest(NOTES)
    served(lambda request: "The rent is 1,850 euros a month [4].")
    assert cli.run("ask", "How much is the rent?").stdout.startswith("The rent is 1,850 euros a month [1].\n\n[1] ")
    lines = cli.run("run", "-", input="How much is the rent?\n\n").stdout.splitlines()
    run, empty = map(json.loads, lines)
    assert (run["status"], run["method"], len(run["citations"]), empty["run"]) == ("completed", "checked", 1, None)
    assert cli.json("runs", "show", run["run"])["citations"] == run["citations"]


def test_a_wrong_key_fails_at_once_and_says_so(cli, served, library):
    library.ingest(NOTES)
    server = served(lambda request: HttpError(401, "Incorrect API key"))
    assert "WELLREAD_API_KEY" in cli.json("ask", "How much is the rent?", status=1)["error"]
    assert len(server.requests) == 1
