import os

import pytest

from wellread import Agent, ScriptedModel, ToolCall
from wellread.toolkits.shell import unavailable_reason

needs_sandbox = pytest.mark.skipif(
    bool(unavailable_reason()) and not os.environ.get("REQUIRE_SANDBOX"),
    reason=f"{unavailable_reason()}; REQUIRE_SANDBOX makes that a failure",
)


def call(name, /, **arguments):
    return ToolCall(name, arguments)


def in_turn(*replies):
    """It goes by the conversation, and so survives a resume or a fork. Its answer is the results, parted by |."""

    def script(request):
        start = max(at for at, each in enumerate(request.messages) if each.role == "user")
        since = request.messages[start:]
        turn = sum(each.role == "assistant" for each in since)
        return replies[turn] if turn < len(replies) else " | ".join(each.text for each in since if each.role == "tool")

    return ScriptedModel(script)


def results(middleware, *calls, tools=(), **options):
    run = Agent(tools=tools, middleware=middleware, model=in_turn(*calls), **options).run("Go")
    assert run.status == "completed", run.reason
    return run.answer.split(" | ")
