import asyncio
import datetime
import enum
import functools
import socket
import sys
import threading
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.agent.support import echo, echoing, results, scripted
from wellread import Agent, RunContext, ToolCall, UsageError, tool


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Line:
    title: str
    size: Size


class Node(BaseModel):
    children: list["Node"]


def outcome_of(function, arguments, **options):
    made = tool(function, **options)
    agent, model = scripted([ToolCall(made.name, arguments), "Done."], [made])
    assert agent.run("Go").status == "completed"
    return model.requests[-1].messages[-1]


def test_the_schema_comes_from_the_signature_and_the_docstring():
    @tool
    def order(run: RunContext, lines: list[Line], when: Literal["now", "later"], tip: Annotated[int, Field(ge=0)] = 0):
        """Place an order.

        Args:
            when: How soon.
        """

    line = {"title": {"type": "string"}, "size": {"enum": ["small", "large"], "type": "string"}}
    line = {"type": "object", "properties": line, "required": ["title", "size"], "additionalProperties": False}
    assert (order.spec.name, order.spec.description) == ("order", "Place an order.")
    assert order.spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["lines", "when"],
        "properties": {
            "lines": {"type": "array", "items": line},
            "when": {"type": "string", "enum": ["now", "later"], "description": "How soon."},
            "tip": {"type": "integer", "minimum": 0, "default": 0},
        },
    }


def test_arguments_arrive_as_their_types():
    def take(line: Line, day: datetime.date, tree: Node, schema: int, _json: bool = False, n: int = Field(7, gt=0)):
        return repr((line, day, tree, schema, _json, n))

    arguments = {"line": {"title": "t", "size": "large"}, "day": "2026-03-01", "tree": {"children": []}, "schema": "3"}
    expected = (Line("t", Size.LARGE), datetime.date(2026, 3, 1), Node(children=[]), 3, False, 7)
    assert outcome_of(take, arguments).text == repr(expected)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [({}, "n: Field required"), ({"n": "many"}, "n: Input should be a valid integer"), ({"n": 1, "m": 2}, "m: Extra")],
)
def test_wrong_arguments_go_back_to_the_model_and_run_nothing(arguments, said):
    def count(n: int):
        pytest.fail("it ran")

    message = outcome_of(count, arguments)
    assert message.is_error and said in message.text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("plain", "plain"),
        (None, "Done."),
        ({"a": [Line("é", Size.SMALL)]}, '{"a":[{"title":"é","size":"small"}]}'),
        ("nul \0 and a lone \udc80", "nul \0 and a lone \udc80"),
        (["\udc80"], "['\\udc80']"),
    ],
    ids=["text", "none", "nested", "odd text", "odd text in a list"],
)
def test_any_result_is_stored_and_read_back(value, text):
    agent, model = scripted([ToolCall("give"), "Done."], [tool(lambda: value, name="give")])
    run = agent.run("Go")
    assert results(model.requests[-1]) == [text]
    assert [step.text for step in agent.runs.timeline(run.id) if step.kind == "returned"] == [text]


@pytest.mark.parametrize("fail", [lambda: 1 / 0, lambda: sys.exit("bye"), lambda: next(iter(()))])
def test_a_tools_error_goes_back_to_the_model(fail):
    message = outcome_of(fail, {}, name="fail")
    assert message.is_error and message.text.split(":")[0] in ("ZeroDivisionError", "SystemExit", "RuntimeError")


def test_a_tool_is_still_a_function_and_methods_and_partials_serve():
    class Till:
        def add(self, a: int, b: int) -> int:
            """Add."""
            return a + b

    assert echo("hi") == "hi" and echo.__doc__ == "Say it back."
    assert outcome_of(Till().add, {"a": 1, "b": 2}).text == "3"
    assert outcome_of(functools.partial(Till().add, 10), {"b": 2}, name="add_ten").text == "12"


def test_sync_and_async_calls_of_one_reply_run_at_once_and_report_in_order():
    meeting = threading.Barrier(3, timeout=30)

    def blocking(n: int):
        meeting.wait()
        return f"sync {n}"

    async def waiting():
        await asyncio.to_thread(meeting.wait)
        return "async"

    calls = [ToolCall("waiting"), ToolCall("blocking", {"n": 1}), ToolCall("blocking", {"n": 2})]
    agent, model = scripted([calls, "Done."], [blocking, waiting])
    agent.run("Go")
    assert results(model.requests[-1]) == ["async", "sync 1", "sync 2"]


def test_a_tool_that_is_not_parallel_waits_for_those_before_it_and_holds_up_those_after():
    order = []

    async def step(n: int):
        order.append(f"begin {n}")
        await asyncio.sleep(0.02)
        order.append(f"end {n}")

    calls = [ToolCall(name, {"n": n}) for n, name in enumerate(["step", "alone", "step"])]
    scripted([calls, "Done."], [step, tool(step, name="alone", parallel=False)])[0].run("Go")
    assert order == ["begin 0", "end 0", "begin 1", "end 1", "begin 2", "end 2"]


def test_a_safe_tool_that_times_out_is_an_error_but_one_with_effects_is_in_doubt():
    never = threading.Event()

    def hang():
        never.wait(60)

    try:
        assert "more than 0.05 s" in outcome_of(hang, {}, effects="none", timeout=0.05).text
        agent, model = scripted([ToolCall("hang")], [tool(hang, timeout=0.05)])
        run = agent.run("Go")
        assert (run.status, run.waiting[0].why, len(model.requests)) == ("waiting", "in_doubt", 1)
    finally:
        never.set()


def test_retries_share_one_idempotency_key_and_no_other_call_has_it():
    keys = []

    @tool(effects="idempotent", retries=2, backoff=0)
    def flaky(run: RunContext):
        keys.append(run.idempotency_key)
        if len(keys) % 3:
            raise ConnectionError("later")

    agent, model = scripted([ToolCall("flaky", id="same"), ToolCall("flaky", id="same"), "Done."] * 2, [flaky])
    agent.run("Go"), agent.run("Go")
    assert results(model.requests[-1]) == ["Done.", "Done."]
    assert [len(set(keys[start : start + 3])) for start in range(0, 12, 3)] == [1] * 4 and len(set(keys)) == 4


def test_a_tool_with_effects_is_retried_only_on_the_errors_that_it_names():
    errors = [ConnectionRefusedError("refused"), TimeoutError("it may have arrived"), AssertionError("too often")]

    def pay():
        raise errors.pop(0)

    message = outcome_of(pay, {}, retries=5, retry_on=ConnectionRefusedError, backoff=0)
    assert message.text == "TimeoutError: it may have arrived"


def test_an_unknown_tool_gets_a_hint():
    agent, model = scripted([ToolCall("ecco", {"text": "x"}), echoing("x"), "Done."])
    assert agent.run("Go").status == "completed"
    assert results(model.requests[-1]) == ["There is no tool ecco. Did you mean echo?", "x"]


def takes_a_socket(connection: socket.socket): ...
def takes_anything(*words): ...
def takes_a_stranger(x: "Stranger"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: tool(takes_a_socket), "cannot be JSON"),
        (lambda: tool(takes_anything), "named parameters"),
        (lambda: tool(takes_a_stranger), "Stranger"),
        (lambda: tool(lambda: 1), "name="),
        (lambda: tool("name"), "not a function"),
        (lambda: tool(print, effects="harmless"), "none, idempotent or external"),
        (lambda: tool(print, aproval=True), "no option aproval"),
        (lambda: tool(print, retries=1), "could repeat its effect"),
        (lambda: tool(print, timeout="soon"), "got str as timeout"),
        (lambda: Agent(tools=[echo, tool(lambda: 1, name="echo")]), "Two tools"),
        (lambda: Agent(tools=echo), "a list"),
    ],
)
def test_a_mistaken_tool_is_refused_where_it_is_made(make, said):
    with pytest.raises(UsageError, match=said):
        make()
