"""Tools for a model that has no support for them: each reply is one action, held to a JSON schema."""

import json
import re
from dataclasses import replace
from typing import Any

import regex

from wellread.llm.history import retold
from wellread.llm.loose_json import CUT_OFF, as_object, dump, encodable, end_of_value, parse, tool_call
from wellread.llm.messages import Json, Message, Request, ToolCall, ToolSpec
from wellread.llm.text_calls import TextCalls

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


def final_tool(request: Request, name: str) -> ToolSpec:
    """The answer as one more tool, under a name that no other has."""
    while any(tool.name == name for tool in request.tools):
        name += "_"
    return ToolSpec(name, _WHEN_FINAL, request.schema or _ANSWER)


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


class Actions:
    """Reads a reply to `as_actions(request)`, passing the final answer on as it arrives."""

    def __init__(self, request: Request) -> None:
        self._final, self._typed = final_tool(request, "final").name, bool(request.schema)
        self._answer_opening = re.compile(
            rf'{_OPENING.pattern}\s*"action"\s*:\s*"{self._final}"\s*,\s*"args"\s*:\s*\{{\s*"answer"\s*:\s*"'
        )
        self._prose = TextCalls(request.tools)  # for a server that ignores the schema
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
