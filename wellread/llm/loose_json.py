"""JSON as models write it. Harmless damage is mended; what was cut off is never completed."""

import json
import re
from typing import Any, NoReturn

from wellread.llm.messages import Json, ToolCall

CUT_OFF = "the arguments were cut off before their end"
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_DAMAGE = re.compile(rf"{_STRING}|\b(?:True|False|None)\b|,(?=\s*[}}\]])", re.DOTALL)
_STRUCTURE = re.compile(rf"""{_STRING}|[\[\]{{}}"']""", re.DOTALL)
_FENCED = re.compile(r"\s*```[a-zA-Z_]*\s*(.*?)```\s*", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_IN_JSON = {"True": "true", "False": "false", "None": "null", ",": ""}
_REQUOTED = {"\\'": "'", '"': '\\"'}


def encodable(text: str) -> str:
    """Half of a surrogate pair can be neither sent nor stored."""
    return _SURROGATE.sub("\ufffd", text)


def dump(value: object) -> str:
    return encodable(json.dumps(value, ensure_ascii=False))


def unfenced(text: str) -> str:
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text


def parse(text: str) -> Any:
    """Raises ValueError. Nothing inside a string is changed."""
    try:
        return json.loads(_DAMAGE.sub(_mend, unfenced(text)), strict=False, parse_constant=_refuse)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def end_of_value(text: str, start: int) -> int | None:
    """Where the object or array that opens at `start` ends, if it does."""
    depth = 0
    for token in _STRUCTURE.finditer(text, start):
        if token[0] in ("'", '"'):
            return None
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if depth == 0:
            return token.end()
    return None


def tool_call(name: str, arguments: object, *, cut: bool = False) -> ToolCall:
    """`cut` says that the reply ended early in this call, so that missing arguments may just not have come yet."""
    name = encodable(name)
    if cut and arguments in (None, "", {}):
        return ToolCall(name, problem=CUT_OFF)
    try:
        for _ in range(2):  # some models encode them twice
            if isinstance(arguments, str):
                arguments = parse(arguments) if arguments.strip() else None
    except ValueError as error:
        return ToolCall(name, problem=CUT_OFF if cut else f"the arguments are not valid JSON: {error}")
    if not isinstance(arguments, dict | None):
        return ToolCall(name, problem="the arguments are not a JSON object")
    return ToolCall(name, json.loads(dump(arguments or {})))


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return encodable(value) if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0


def _mend(token: re.Match[str]) -> str:
    if token[0].startswith("'"):
        return '"' + re.sub(r'\\.|"', lambda part: _REQUOTED.get(part[0], part[0]), token[0][1:-1]) + '"'
    return _IN_JSON.get(token[0], token[0])


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")
