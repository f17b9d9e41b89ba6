"""Tool calls and JSON output on any model.

`plan_request` uses the server's own support where there is any. Otherwise each reply is one action in a JSON schema.
Calls that a model writes into its text are recognised too.

"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import regex

from wellread.llm.address import Address
from wellread.llm.history import retold
from wellread.llm.loose_json import CUT_OFF, as_object, dump, encodable, end_of_value, parse, tool_call, unfenced
from wellread.llm.messages import Json, Message, Request, ToolCall, ToolSpec
from wellread.llm.protocols import has_open_parts
from wellread.llm.transport import SCHEMA_REFUSALS, UNSIGNED_CALLS

_ANSWER = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
    "additionalProperties": False,
}
_WHEN_FINAL = "reply to the user, when no tool is needed or a tool result already gives the answer"
# Without this a small model keeps calling tools; told outright to choose "final", it stops halfway through a task.
_AFTER_RESULTS = "\n\nAnswer the user now, or call another tool if the request needs one."
_OPENING = regex.compile(r"\s*(?:```(?:json)?\s*)?\{")
# The whole characters of a JSON string. Half of a surrogate pair waits for what follows it.
_CHARACTERS = re.compile(
    r'(?:[^"\\]|\\[^u]|\\u[dD][89abAB]\w\w(?:\\u\w{4}|(?=[^\\]|\\[^u]))|\\u(?![dD][89abAB])\w{4})*+'
)
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_NAME_KEYS = ("name", "tool", "action", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_TAG = r"<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\]|<function="
_CLOSING = re.compile(r"(?:\s*(?:</function>|</tool_call>))*\s*")
_FENCE = r"```(?:json|tool_call|tool_code)?\s*"
_NAMED = re.compile(rf"""["'](?:{"|".join(_NAME_KEYS)})["']\s*:\s*["']([^"']+)["']""")
_HAS_ARGUMENTS = re.compile(rf"""["'](?:{"|".join(_ARGUMENT_KEYS)})["']\s*:""")
Found = tuple[list[ToolCall], int]  # calls, and where their text ends


class ReplyParser(Protocol):
    """Makes a model's raw text into the text that a user may see, and calls."""

    def feed(self, piece: str) -> str: ...
    def close(self) -> tuple[str, list[ToolCall]]: ...


@dataclass(frozen=True)
class RequestPlan:
    sent: Request
    reader: ReplyParser
    tokens: int
    answer_tool: str | None = None  # a call to this tool is the reply's text

    @property
    def limit(self) -> int:
        """Of the reply, with its thought."""
        return self.sent.max_tokens or 0


def plan_request(request: Request, address: Address, refused: frozenset[str], *, native_tools: bool) -> RequestPlan:
    anthropic = address.provider == "anthropic"
    if request.tools and not native_tools:
        sent = as_actions(request)
        # Anthropic takes no choice of schemas at the root.
        enforced = not anthropic and not refused & SCHEMA_REFUSALS
        unenforced = replace(sent, schema=None)
        return RequestPlan(sent if enforced else unenforced, ActionParser(request), unenforced.tokens)
    takes_calls = request.tools and UNSIGNED_CALLS not in refused
    if not takes_calls and any(message.calls or message.role == "tool" for message in request.messages):
        request = replace(request, messages=retold(request.messages))
    if not request.schema:
        return RequestPlan(
            request, TextCallParser(request.tools) if request.tools else _PlainTextParser(), request.tokens
        )
    enforced = not refused & SCHEMA_REFUSALS
    if anthropic and has_open_parts(request.schema):
        enforced = False
    if request.tools and not (anthropic and enforced):
        # A server that holds the text to a grammar leaves the model no way to call a tool.
        answer = final_tool(request, "final_answer")
        sent = replace(request, tools=[*request.tools, answer], schema=None)
        return RequestPlan(sent, _JsonReplyParser(sent.tools), sent.tokens, answer.name)
    if enforced and (anthropic or address.official):
        return RequestPlan(request, _JsonReplyParser(request.tools), request.tokens)
    # Other servers enforce the schema without showing it to the model, or ignore it.
    instructions = f"{request.instructions}\n\nReply with a JSON object that fits this schema: {dump(request.schema)}"
    told = replace(request, instructions=instructions.lstrip(), schema=None)
    return RequestPlan(replace(told, schema=request.schema) if enforced else told, _JsonReplyParser(()), told.tokens)


def as_actions(request: Request) -> Request:
    final = final_tool(request, "final")
    actions = [*request.tools, final]
    menu = "".join(f"\n- {tool.name}({_signature(tool.parameters)}): {tool.description}" for tool in actions)
    rules = f'Choose the next action. Reply as JSON {{"action": ..., "args": {{...}}}}.\nActions:{menu}'

    def tell(message: Message) -> str:
        if message.calls:
            return "\n".join(dump({"action": call.name, "args": call.arguments}) for call in message.calls)
        if request.schema:
            return f'{{"action": "{final.name}", "args": {message.text}}}' if message.text[:1] == "{" else message.text
        return dump({"action": final.name, "args": {"answer": message.text}})

    instructions = f"{request.instructions}\n\n{rules}".lstrip()
    messages = retold(request.messages, tell, _AFTER_RESULTS)
    return replace(request, instructions=instructions, messages=messages, tools=(), schema=_one_of(actions))


def final_tool(request: Request, name: str) -> ToolSpec:
    """The answer as one more tool, under a name that no other has."""
    while any(tool.name == name for tool in request.tools):
        name += "_"
    return ToolSpec(name, _WHEN_FINAL, request.schema or _ANSWER)


class ActionParser:
    """Reads a reply to `as_actions(request)`, passing the final answer on as it arrives."""

    def __init__(self, request: Request) -> None:
        self._final, self._typed = final_tool(request, "final").name, bool(request.schema)
        self._answer_opening = re.compile(
            rf'{_OPENING.pattern}\s*"action"\s*:\s*"{self._final}"\s*,\s*"args"\s*:\s*\{{\s*"answer"\s*:\s*"'
        )
        self._prose = TextCallParser(request.tools)  # for a server that ignores the schema
        self._is_prose = False
        self._text, self._read_to = "", 0

    def feed(self, piece: str) -> str:
        if self._is_prose:
            return self._prose.feed(piece)
        self._text += piece
        if not self._read_to:
            if not _OPENING.match(self._text, partial=True):
                self._is_prose = True
                return self._prose.feed(self._text)
            if self._typed or not (opening := self._answer_opening.match(self._text)):
                return ""
            self._read_to = opening.end()
        characters = _CHARACTERS.match(self._text, self._read_to)
        written = characters[0] if characters else ""
        self._read_to += len(written)
        return encodable(_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), written))

    def close(self) -> tuple[str, list[ToolCall]]:
        if self._read_to:
            return "", []
        if not self._is_prose and (action := self._action()):
            return action
        passed = "" if self._is_prose else self._prose.feed(self._text)
        rest, calls = self._prose.close()
        return passed + rest, calls

    def _action(self) -> tuple[str, list[ToolCall]] | None:
        if (start := self._text.find("{")) < 0:
            return None
        end = end_of_value(self._text, start)
        try:
            action = parse(self._text[start:end])
        except ValueError as error:
            named = re.search(r'"action"\s*:\s*"([^"]+)"', self._text)
            if named and named[1] != self._final:
                return "", [ToolCall(named[1], problem=f"the action is not valid JSON: {error}" if end else CUT_OFF)]
            return ("", []) if named or not end else None
        name, arguments = action.get("action"), action.get("args", action.get("arguments"))
        if not isinstance(name, str) or (self._typed and arguments is None):
            return None
        if arguments is None:
            arguments = {key: value for key, value in action.items() if key not in ("action", "args")}
        if name != self._final:
            return "", [tool_call(name, arguments)]
        answer = arguments if self._typed else as_object(arguments).get("answer", arguments or "")
        return encodable(answer) if isinstance(answer, str) else dump(answer), []


class TextCallParser:
    """Passes text on as it comes, until some may be a call; that is judged when the reply has ended."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._text, self._passed, self._holding = "", 0, False
        names = "|".join(map(re.escape, self._tools))
        first_key = (
            rf"""(?:{"|".join(_NAME_KEYS)})["']\s*:\s*["'](?:{names})["']"""
            r"""|type["']\s*:\s*["']function|(?:arguments|parameters|function|tool_calls)["']"""
        )
        # Untagged JSON counts only at the start of a line: inside a sentence it is being talked about.
        self._opening = regex.compile(rf"""(?m){_TAG}|^[ \t]*(?:{_FENCE})?(?:\[\s*)?\{{\s*["'](?:{first_key})""")

    def feed(self, piece: str) -> str:
        self._text += piece
        if self._holding:
            return ""
        opening = self._opening.search(self._text, self._passed, partial=True)
        self._holding = bool(opening and not opening.partial)
        start, end = self._passed, opening.start() if opening else len(self._text)
        if start == 0 and not self._text[:end].strip():
            return ""
        self._passed = end
        return self._text[start:end]

    def close(self) -> tuple[str, list[ToolCall]]:
        rest, calls, position = "", [], self._passed
        while opening := self._opening.search(self._text, position):
            found, end = self._read(opening.start()) or ([], opening.end())
            rest += self._text[position : opening.start() if found else end]
            calls += found
            position = end
        rest += self._text[position:]
        return (rest.rstrip() if calls else rest), calls

    def _read(self, start: int) -> Found | None:
        text = self._text
        if tag := re.compile(r"(?:<tool_call>\s*)?<function=([^>\s]+)>\s*").match(text, start):
            found: Found | None = self._named(tag[1].strip("\"'"), tag.end())
        elif tag := re.compile(r"\[TOOL_CALLS\]\s*([\w.-]+)\s*(?:\[ARGS\])?\s*(?=\{|$)").match(text, start):
            found = self._named(tag[1], tag.end())
        elif tag := re.compile(rf"({_TAG})?\s*({_FENCE})?(?=[\[{{])").match(text, start):
            found = self._described(tag.end(), tagged=bool(tag[1]))
            if found and tag[2] and (fence := re.compile(r"\s*```").match(text, found[1])):
                found = found[0], fence.end()
        else:
            return None
        closing = found and _CLOSING.match(text, found[1])
        return (found[0], closing.end()) if found and closing else None

    def _named(self, name: str, start: int) -> Found:
        """A call whose name stood in its tag. The arguments are JSON, or one tag each."""
        text = self._text
        if text.startswith("{", start) and (end := end_of_value(text, start)):
            return [tool_call(name, text[start:end])], end
        if (end := text.find("</function>", start)) < 0:
            return [ToolCall(name, problem=CUT_OFF)], len(text)
        pairs = re.findall(r"(?s)<parameter=([^>]+)>\n?(.*?)\n?</parameter>", text[start:end])
        if not pairs or len(pairs) != text.count("<parameter=", start, end):
            return [tool_call(name, text[start:end])], end
        return [tool_call(name, {key: self._typed(name, key, value) for key, value in pairs})], end

    def _typed(self, name: str, key: str, value: str) -> object:
        schema = self._tools[name].parameters.get("properties", {}).get(key) if name in self._tools else None
        kinds = [as_object(each).get("type") for each in (schema, *as_object(schema).get("anyOf", ()))]
        if "string" not in kinds:
            with suppress(ValueError):  # the tool's own validation then reports the text
                return parse(value)
        return value

    def _described(self, start: int, *, tagged: bool) -> Found | None:
        """Calls written as JSON that holds their names."""
        end = end_of_value(self._text, start)
        written = self._text[start:end]
        try:
            value = parse(written)
        except ValueError as error:
            named = _NAMED.search(written)
            if not named or not (tagged or (named[1] in self._tools and _HAS_ARGUMENTS.search(written))):
                return None
            problem = f"the call is not valid JSON: {error}" if end else CUT_OFF
            return [ToolCall(named[1], problem=problem)], end or len(self._text)
        value = as_object(value).get("tool_calls", value)
        calls = [self._call(as_object(each), tagged) for each in (value if isinstance(value, list) else [value])]
        return ([call for call in calls if call], start + len(written)) if calls and all(calls) else None

    def _call(self, value: Json, tagged: bool) -> ToolCall | None:
        value = as_object(value.get("function")) or value
        name = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
        arguments = [value[key] for key in _ARGUMENT_KEYS if key in value]
        # With a description it is a tool's definition, which the model is showing.
        if name and (tagged or (name in self._tools and arguments and "description" not in value)):
            return tool_call(name, arguments[0] if arguments else None)
        return None


class _PlainTextParser:
    def feed(self, piece: str) -> str:
        return piece

    def close(self) -> tuple[str, list[ToolCall]]:
        return "", []


class _JsonReplyParser:
    """Streams plain JSON. Anything else is held, since a fence must come off it or a call may replace it."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools, self._held, self._streaming = tools, "", False

    def feed(self, piece: str) -> str:
        self._held += piece
        self._streaming = self._streaming or (not self._tools and self._held.lstrip().startswith("{"))
        if not self._streaming:
            return ""
        text, self._held = self._held, ""
        return text

    def close(self) -> tuple[str, list[ToolCall]]:
        reader = TextCallParser(self._tools) if self._tools else _PlainTextParser()
        passed = reader.feed(self._held)
        rest, calls = reader.close()
        return unfenced(passed + rest), calls


def _signature(schema: Json) -> str:
    """The grammar enforces types, so the model needs only names and meanings."""
    fields = []
    for name, field in schema.get("properties", {}).items():
        meaning = as_object(field).get("description") or " | ".join(map(str, as_object(field).get("enum", ())))
        fields.append(name + ("" if name in schema.get("required", ()) else "?") + (f": {meaning}" if meaning else ""))
    return ", ".join(fields)


def _one_of(actions: list[ToolSpec]) -> Json:
    choices, definitions = [], {}
    for number, action in enumerate(actions):
        # References start at the root, where two tools' definitions may have the same name.
        arguments = _with_prefixed_references(action.parameters, f"a{number}")
        definitions.update({f"a{number}{name}": each for name, each in arguments.pop("$defs", {}).items()})
        fields = {"action": {"const": action.name}, "args": arguments or {"type": "object"}}
        choices.append({"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False})
    return {"anyOf": choices, **({"$defs": definitions} if definitions else {})}


def _with_prefixed_references(node: Any, prefix: str) -> Any:
    if isinstance(node, dict):
        return {key: _with_prefixed_references(value, prefix) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_prefixed_references(value, prefix) for value in node]
    return re.sub(r"^#/\$defs/", rf"\g<0>{prefix}", node) if isinstance(node, str) else node
