"""A model that follows a script, for testing agents."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from wellread.errors import ProviderError, UsageError, WindowError
from wellread.llm.messages import Json, Message, Reply, Request, ToolCall, Usage
from wellread.typecheck import typechecked

Line = str | Json | ToolCall | Sequence[ToolCall] | Reply | Exception
Script = Callable[[Request], Line | Awaitable[Line]]


@typechecked
class ScriptedModel:
    """Gives the lines of a list in order, or whatever a function makes of each request.

    A line is a text, a dict (sent as JSON), one `ToolCall` or several, a whole `Reply`, or an exception to raise.
    A list starts again in each process, so a test that resumes a run in another process needs a function.
    The assistant's request for a plan takes a line of a list only if that is a dict; else it searches as usual.
    """

    def __init__(self, script: Sequence[Line] | Script, *, window: int = 200_000, name: str = "scripted") -> None:
        if not (callable(script) or isinstance(script, Sequence)):
            raise UsageError("ScriptedModel takes a list of replies, or a function from a request to a reply.")
        self.name, self.window, self.max_tokens = name, window, min(4096, window // 4)
        self.requests: list[Request] = []
        self._script = script

    async def reply(self, request: Request) -> Reply:
        prompt_tokens = request.tokens
        if prompt_tokens >= self.window:
            raise WindowError(f"The prompt has {prompt_tokens:,} tokens; {self.name} takes {self.window:,}.")
        if request.purpose == "plan" and self._skips_plan():
            return Reply("{}", usage=Usage(cost=0), model=self.name)
        self.requests.append(request)
        reply = _as_reply(await self._line(request))
        if request.on_text:
            for word in re.finditer(r"\s*\S+|\s+", reply.text):
                if await request.on_text(word[0]):
                    reply = replace(reply, text=reply.text[: word.end()], calls=(), finish="stopped")
                    break
        written = Message("assistant", reply.text, reply.calls).tokens
        counted = Usage(input_tokens=prompt_tokens, output_tokens=written, cost=0, estimated=True)
        return replace(reply, model=reply.model or self.name, usage=counted if reply.usage == Usage() else reply.usage)

    def _skips_plan(self) -> bool:
        if callable(self._script):
            return False
        return len(self.requests) >= len(self._script) or not isinstance(self._script[len(self.requests)], dict)

    async def _line(self, request: Request) -> Line:
        if callable(self._script):
            line = self._script(request)
            return await line if inspect.isawaitable(line) else line
        if len(self.requests) > len(self._script):
            raise ProviderError(f"The script has {len(self._script)} replies, and the run asked for one more. Add it.")
        return self._script[len(self.requests) - 1]


def _as_reply(line: Line) -> Reply:
    if isinstance(line, Exception):
        raise line
    if isinstance(line, Reply):
        return line
    if isinstance(line, str | dict):
        return Reply(line if isinstance(line, str) else json.dumps(line))
    given = tuple(line) if isinstance(line, Sequence) else (line,)
    calls = tuple(call for call in given if isinstance(call, ToolCall))
    if calls != given:
        raise UsageError(f"A script gave {line!r}. Give a text, a dict, tool calls, a Reply or an exception.")
    return Reply(calls=calls)
