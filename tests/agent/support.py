"""Small tools and look-ups for the harness's tests."""

import time

from wellread import Agent, ScriptedModel, ToolCall, tool


@tool(effects="none")
def echo(text: str) -> str:
    """Say it back."""
    return text


def echoing(text):
    return ToolCall("echo", {"text": text})


def scripted(script, tools=(echo,), window=200_000, **options):
    model = ScriptedModel(script, window=window)
    return Agent("Be brief.", list(tools), model=model, **options), model


def results(request):
    return [message.text for message in request.messages if message.role == "tool"]


def kinds(agent, run):
    return [step.kind for step in agent.runs.timeline(run.id)]


def assert_calls_have_their_results(request):
    """What every provider demands: each call is followed at once by its result, and no result stands alone."""
    expected = []
    for message in request.messages:
        if message.role == "tool":
            assert message.call_id == expected.pop(0)
        else:
            assert not expected
            expected = [call.id for call in message.calls]
    assert not expected


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (met := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return met
