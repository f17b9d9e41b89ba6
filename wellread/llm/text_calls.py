"""Tool calls that a model wrote into its text, because the server did not recognise them."""

import re
from collections.abc import Sequence
from contextlib import suppress

import regex

from wellread.llm.loose_json import CUT_OFF, as_object, end_of_value, parse, tool_call
from wellread.llm.messages import Json, ToolCall, ToolSpec

_NAME_KEYS = ("name", "tool", "action", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_TAG = r"<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\]|<function="
_CLOSING = re.compile(r"(?:\s*(?:</function>|</tool_call>))*\s*")
_FENCE = r"```(?:json|tool_call|tool_code)?\s*"
_NAMED = re.compile(rf"""["'](?:{"|".join(_NAME_KEYS)})["']\s*:\s*["']([^"']+)["']""")
_HAS_ARGUMENTS = re.compile(rf"""["'](?:{"|".join(_ARGUMENT_KEYS)})["']\s*:""")
Found = tuple[list[ToolCall], int]  # calls, and where their text ends


class TextCalls:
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
