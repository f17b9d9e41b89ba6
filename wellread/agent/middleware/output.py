"""A final answer of a given type."""

import json
import re
from dataclasses import replace
from typing import Any

from wellread.agent.context import RunContext
from wellread.agent.hooks import Block, Malformed, Middleware
from wellread.llm.messages import Json, Request

_FENCED = re.compile(r"(?s)```(?:json)?\s*(.*?)```")


class TypedOutput(Middleware):
    def __init__(self, type_: Any) -> None:
        from wellread.agent.schemas import Shape

        self._shape = Shape(type_, "The output")
        schema = self._shape.schema
        self._is_wrapped = "properties" not in schema  # providers take only an object with named fields
        self._schema: Json = schema
        if self._is_wrapped:
            inner = {key: value for key, value in schema.items() if key != "$defs"}
            self._schema = {"type": "object", "properties": {"value": inner}, "required": ["value"]}
            self._schema |= {"additionalProperties": False} | {key: schema[key] for key in schema.keys() & {"$defs"}}

    def before_model(self, run: RunContext[Any], request: Request) -> Request:
        return replace(request, schema=self._schema)

    def after_agent(self, run: RunContext[Any], answer: str) -> str | Block:
        try:
            value = json.loads(answer if answer.lstrip()[:1] in '{["' else _unfenced(answer))
            if self._is_wrapped and isinstance(value, dict) and value.keys() == {"value"}:
                value = value["value"]
            self._shape.load(value)
        except ValueError as error:
            return Malformed(f"Your answer does not fit ({error}). Reply with JSON alone: {json.dumps(self._schema)}")
        return json.dumps(value, ensure_ascii=False)

    def parsed(self, answer: str) -> Any:
        return self._shape.load(json.loads(answer))


def _unfenced(text: str) -> str:
    found = _FENCED.search(text)
    return found[1] if found else text
