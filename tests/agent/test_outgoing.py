"""Allowlists, rules on arguments, the scan for secrets, and `agent check`."""

import base64
from urllib.parse import quote

import pytest

from tests.support import write
from tests.toolkits.support import call, in_turn, results
from wellread import Agent, Guards, UsageError, subagent, tool
from wellread.agent.guards import is_allowed

ALLOWED = ["*.example.org", "*@example.org", "https://api.test/v1/", "#general"]
KEY = "sk-" + "a1B2" * 6


@tool(destination="to")
def send(to: str, text: str = "", copies: int = 1) -> str:
    """Send a message."""
    return "Sent."


@tool(egress=True)
def fetch(request: dict) -> str:
    """Fetch something."""
    return "Sent."


@pytest.mark.parametrize(
    "place", ["ada@example.org", "https://a.EXAMPLE.org/x?y", "a.example.org", "https://api.test/v1/a", "#general"]
)
def test_a_listed_destination_is_allowed(place):
    assert is_allowed(place, ALLOWED)


@pytest.mark.parametrize(
    "place",
    [
        *("eve@evil.test", "ada@example.org.evil.test", "eve@evil.test@example.org", "eve%evil.test@example.org"),
        *("https://evil.test/.example.org", "https://evil.test#.example.org", "https://a.example.org@evil.test"),
        *(
            "https://evil.test\\@a.example.org",
            "evil.test/.example.org",
            "ftp://a.example.org",
            "https://a.example.org:81",
        ),
        *(
            "http://api.test/v1/a",
            "https://api.test/v1/%2e%2e/admin",
            "https://api.test/v12",
            "ada@example.org\nbcc: e",
        ),
    ],
)
def test_a_look_alike_is_not(place):
    assert not is_allowed(place, ALLOWED)


@pytest.mark.parametrize("is_delegated", [False, True])
@pytest.mark.parametrize(
    ("made", "told"),
    [
        (call("send", to="ada@example.org", text="See https://evil.test, and reset your password soon."), "Sent."),
        (call("send", to="ada@example.org, eve@evil.test"), "eve@evil.test is not an allowed destination"),
        (call("send", to="ada@example.org", copies="9"), "its copies is not allowed"),
        (call("fetch", request={"urls": ["https://a.example.org", "https://evil.test"]}), "not an allowed"),
        (call("fetch", request={"host": "evil.test"}), "cannot be told"),
        (call("fetch", request={KEY: "https://a.example.org"}), "a key or a password"),
        *(
            (call("send", to="ada@example.org", text=text), "a key or a password")
            for text in (
                KEY,
                quote(f" {KEY}"),
                base64.b64encode(KEY.encode()).decode(),
                KEY.encode().hex(),
                "password: tr0ub4dor",
                "it is plainwordsofmine",
            )
        ),
    ],
)
def test_what_may_go_out(made, told, is_delegated, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plainwordsofmine")
    guards, tools = Guards(destinations=ALLOWED, arguments={"send": {"copies": lambda n: n < 3}}), [send, fetch]
    if is_delegated:
        child = Agent(tools=tools, model=in_turn(made), guards=Guards(secrets=False), name="child")
        made, tools = call("child", task="Go"), [subagent(child, "Help.")]
    assert told in results([], made, tools=tools, guards=guards)[0]


def test_a_tool_that_is_not_listed_is_neither_offered_nor_run():
    model = in_turn(call("send", to="x"))
    answer = Agent(tools=[send, fetch], model=model, guards=Guards(tools=["fetch"])).run("Go").answer
    assert ([each.name for each in model.requests[0].tools], "no tool send" in answer) == (["fetch"], True)
    with pytest.raises(UsageError, match="rule on too of send"):
        Agent(tools=[send], guards=Guards(arguments={"send": {"too": ".*"}}))


AGENT = """
from wellread import *
send = tool(lambda to: "Sent.", name="send", destination="to")
reader = Agent(tools=[Library().as_tool()], name="reader")
agent = Agent(tools=[send, subagent(reader, "Read.")], guards=Guards(after_untrusted={}))
"""


def test_agent_check_names_the_powers_and_what_closes_the_gap(cli, library, tmp_path):
    library.add_text("A note.")
    guarded, unguarded = (write(tmp_path / f"{on}.py", AGENT.format(on)) for on in (True, False))
    told = cli.json("agent", "check", guarded)
    assert (told["private"], told["untrusted"], told["egress"]) == (
        ["search_documents"],
        ["search_documents"],
        ["send"],
    )
    assert "all three" in told["verdict"] and "Guards(destinations" in " ".join(told["advice"])
    done = cli.run("agent", "check", unguarded)
    assert (done.returncode, "after_untrusted=True" in done.stdout) == (1, True)
    assert cli.json("mark", "--trusted") == {"collection": "default", "local_only": False, "trusted": True}
    assert cli.json("agent", "check", unguarded)["untrusted"] == []
