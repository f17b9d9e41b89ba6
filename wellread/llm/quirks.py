"""What a server has shown that it does not accept, so that requests can do without it."""

import re
from dataclasses import dataclass, replace

from wellread.llm.failures import Failure
from wellread.llm.messages import Json

_NO_TOOLS = re.compile(
    r"(?:not|n't) support (?:tool|function)(?!.choice)|support tool use|--jinja|--enable-auto-tool-choice"
    r"|(?:tools?|tool use|(?:tool|function)[ -]call\w*)\W+(?:is |are )?(?:not supported|unsupported|not enabled)"
    r"|(?:unsupported|unknown|unrecognized) [\w ]*\W+tools\b",
    re.IGNORECASE,
)
_REPLY_LIMIT = re.compile(
    r"at most (\d+) completion tokens|max_tokens: \d+ > (\d+)|range of max_tokens is \[1, (\d+)"
    r"|max_(?:completion_)?tokens\W+must be less than or equal to\W+(\d+)"
)
# Each optional parameter, with the words by which servers refuse it.
_OPTIONAL = {
    "stream_options": "stream_options|include_usage",
    "temperature": "temperature",
    "reasoning_effort": r"reasoning[_. ]effort|support thinking|think value",
    "tool_choice": "tool.choice",
    "response_format": r"response.format|json.schema|grammar",
    "output_config.effort": "effort",
    "output_config.format": r"output.format|output_config|structured output|schema",
    "thinking": "thinking",
    "max_completion_tokens": "max_completion_tokens",
    "max_tokens": r"max_completion_tokens|(?:unsupported|unknown|unrecognized)[\w :'\"]*max_tokens",
}
# These two are faults of one request, and say nothing of the server.
OLD_THINKING, SCHEMA = "earlier thinking blocks", "this schema"


@dataclass(frozen=True)
class Quirks:
    refused: frozenset[str] = frozenset()
    reply_limit: int | None = None

    def after(self, failure: Failure, body: Json, *, may_drop_tools: bool) -> "Quirks":
        """These quirks and the one that a failure shows, if any. Each can be added once, which bounds the tries."""
        said = failure.message
        if may_drop_tools and "tools" in body and _NO_TOOLS.search(said):
            return self._without("tools")
        # llama.cpp answers 500 to parameters that it cannot use.
        if failure.status not in (400, 422) and not (failure.status == 500 and "unsupported param" in said.lower()):
            return self
        if self.reply_limit is None and (limit := _REPLY_LIMIT.search(said)):
            return replace(self, reply_limit=int(next(filter(None, limit.groups()))))
        if "thinking" in said and re.search("signature|cannot be modified", said):
            return self._without(OLD_THINKING)
        sent = {*body, *(f"output_config.{name}" for name in body.get("output_config", ()))}
        for name, words in _OPTIONAL.items():
            if name in sent and re.search(words, said, re.IGNORECASE):
                one_schema = name.endswith("format") and re.search(r"(?i)invalid (json )?schema|format\.schema", said)
                return self._without(SCHEMA if one_schema else name)
        return self

    def merged(self, other: "Quirks") -> "Quirks":
        return Quirks((self.refused | other.refused) - {OLD_THINKING, SCHEMA}, other.reply_limit or self.reply_limit)

    def notices(self, model: str, *, tools_optional: bool) -> list[str]:
        instead = {
            "tools": "it is asked without" if tools_optional else "it acts through a JSON schema",
            "max_tokens": "it is sent max_completion_tokens",
            "max_completion_tokens": "it is sent max_tokens",
            **dict.fromkeys(("response_format", "output_config.format", SCHEMA), "it is asked for JSON in words"),
        }
        notices = [
            f"{model} does not accept {name}, so {instead.get(name, 'it is asked without')}."
            for name in sorted(self.refused)
        ]
        if self.reply_limit:
            notices.append(
                f"{model} writes at most {self.reply_limit:,} tokens in a reply, so it is asked for no more."
            )
        return notices

    def _without(self, name: str) -> "Quirks":
        return replace(self, refused=self.refused | {name})
