"""A case is a question with what is expected of it. Cases are read from JSON lines, JSON, YAML, CSV and TSV."""

import csv
import difflib
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import jsonschema
import yaml
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from wellread.agent.state import Status
from wellread.agent.tools import digest
from wellread.decoding import decode
from wellread.errors import UnreadableError, UsageError, WellreadError, warn_once
from wellread.llm.messages import Json

Fault = Literal["ingest", "retrieval", "context", "tool", "guardrail", "model"]
FAULTS: tuple[str, ...] = get_args(Fault)
AS_WRITTEN = BeforeValidator(lambda value: value.written if isinstance(value, NumberAsWritten) else value)
Text = Annotated[str, Field(pattern=r"\S"), AS_WRITTEN]
_ABOUT = {"id", "fault", "fault_by", "labelled_by", "note", "meta", "run"}  # changing these leaves it the same case
_HOLDS_A_LIST = ("sources", "source", "expect", "expected", "evidence")  # in a table's cell, with | between the items
_ASKS, _EXPECTS = {"question", "query", "task"}, {*_HOLDS_A_LIST, "answer", "step"}  # columns that make a header


def _listed(value: object) -> object:
    return [] if value is None else value if isinstance(value, list) else [value]


def _short_for(field: str) -> BeforeValidator:
    return BeforeValidator(
        lambda value: value if value is None or isinstance(value, dict | CaseModel) else {field: value}
    )


class CaseModel(BaseModel):
    """A misspelt field is refused, since it would be a check that never runs."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: Any) -> Any:
        known = [str(getattr(each.validation_alias, "choices", [name])[0]) for name, each in cls.model_fields.items()]
        aliases = [name for each in cls.model_fields.values() for name in getattr(each.validation_alias, "choices", ())]
        for name in given if isinstance(given, dict) else ():
            if name not in known + aliases:
                close = difflib.get_close_matches(str(name), known, n=1)
                remedy = f"Did you mean {close[0]}?" if close else f"The fields are {', '.join(known)}."
                raise ValueError(f"there is no field {name!r}. {remedy}")
        return given

    def plain(self) -> Json:
        return self.model_dump(mode="json", exclude_defaults=True, by_alias=True)


class ExpectedSource(CaseModel):
    path: Text = Field(validation_alias=AliasChoices("path", "file"))
    page: Annotated[int, Field(ge=1)] | None = None
    sheet: Text | None = None
    text: Text | None = None
    gain: Annotated[float, Field(gt=0)] = 1

    @property
    def is_whole_file(self) -> bool:
        return not (self.page or self.sheet or self.text)


class AnswerChecks(CaseModel):
    exact: Annotated[str, AS_WRITTEN] | None = None
    contains: Annotated[list[Text], BeforeValidator(_listed)] = []
    avoids: Annotated[list[Text], BeforeValidator(_listed)] = []
    regex: Text | None = None
    json_schema: Json | None = Field(None, validation_alias=AliasChoices("schema"), serialization_alias="schema")
    verifier: Text | None = None
    declines: bool | None = None
    cites: bool = False
    judge: Text | None = None
    reference: Text | None = None
    bad: Text | None = None

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if not self.plain():
            raise ValueError("it checks nothing. Give a text that the answer must contain")
        try:
            re.compile(self.regex or "")
            jsonschema.validators.validator_for(self.json_schema or {}).check_schema(self.json_schema or {})
        except re.error as error:
            raise ValueError(f"the regex is not valid: {error}") from error
        except jsonschema.SchemaError as error:
            raise ValueError(f"the schema is not valid: {error.message}") from error
        return self

    @property
    def wants_judge(self) -> bool:
        return bool(self.judge or self.reference or self.bad)

    @property
    def needs_judge(self) -> bool:
        """Without one, it could not tell a good answer from nonsense."""
        return self.wants_judge and self.plain().keys() <= {"judge", "reference", "bad", "avoids"}


class ExpectedCall(CaseModel):
    """It matches a call of the tool that has these arguments, among others."""

    tool: Text
    arguments: Json = {}


class GivenCall(ExpectedCall):
    """A call that has been made already. Without a result, the tool gives one."""

    result: Any = None


class ExpectedStep(CaseModel):
    """With no tool, the model is to answer."""

    tool: Text | None
    arguments: Json = {}


Calls = Annotated[list[Annotated[ExpectedCall, _short_for("tool")]], BeforeValidator(_listed)]


class Trajectory(CaseModel):
    order: Calls = []
    forbidden: Calls = []
    max_turns: Annotated[int, Field(ge=0)] | None = None
    max_tokens: Annotated[int, Field(ge=0)] | None = None
    max_cost: Annotated[float, Field(ge=0)] | None = None
    status: Status = "completed"


class HistoryTurn(CaseModel):
    role: Literal["user", "assistant"]
    content: Text


class Case(CaseModel):
    id: Text | None = None
    question: Text = Field(validation_alias=AliasChoices("question", "query", "task"))
    sources: Annotated[list[Annotated[ExpectedSource, _short_for("path")]], BeforeValidator(_listed)] = Field(
        [], validation_alias=AliasChoices("sources", "source", "expect", "expected", "evidence")
    )
    answer: Annotated[AnswerChecks | None, _short_for("contains")] = None
    step: Annotated[ExpectedStep | None, _short_for("tool")] = None
    trajectory: Trajectory | None = None
    history: list[HistoryTurn] = []
    given: list[GivenCall] = []
    results: Json = {}  # by tool: what it gives, in place of running
    context: Any = None
    agent: Text | None = None  # FILE.py or FILE.py:VARIABLE
    collection: Text | None = None
    where: dict[Literal["path", "type", "tag", "since", "until"], str | list[str]] = {}
    user: Text | None = None
    local_only: bool = False
    fault: Fault | None = None
    fault_by: Literal["person", "rule"] | None = None
    labelled_by: Text | None = None
    run: Text | None = None
    note: str = ""
    meta: Any = None

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not (self.sources or self.is_for_an_agent):
            raise ValueError("it expects nothing. Give its sources, or an answer, a step or a trajectory")
        if self.answer and self.answer.cites and not self.sources:
            raise ValueError("the answer is to cite its sources, and it has none. Name them")
        return self

    @property
    def is_for_an_agent(self) -> bool:
        return bool(self.answer or self.step or self.trajectory)

    @property
    def name(self) -> str:
        return self.id or self.fingerprint[:8]

    @property
    def fingerprint(self) -> str:
        return digest({name: value for name, value in self.plain().items() if name not in _ABOUT})[:16]


def checked(shape: type[CaseModel], given: object, place: str) -> Any:
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        field, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ").rstrip(".")
        cause = {"missing": "it is missing. Add it", "string_pattern_mismatch": "it is empty. Give some text"}.get(
            first["type"], "it must be an object with named fields" if first["type"] == "model_type" else cause
        )
        raise UsageError(f"{place}{f', {field}' if field else ''}: {cause}{'' if cause[-1] == '?' else '.'}") from None


class NumberAsWritten(float):
    """A number that keeps its spelling, since an answer that is to hold 6.50 does not hold 6.5."""

    written: str

    def __new__(cls, written: Any) -> Self:
        number = super().__new__(cls, written)
        number.written = str(written)
        return number


class _Yaml(yaml.SafeLoader):
    """Only what JSON calls a number or a truth is one. PyYAML would read 12:30 as 750, 0123 as 83, and no as false."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _once_each(
            [(key.value, key) for key, _ in node.value if isinstance(key, yaml.ScalarNode)], node.start_mark.line
        )
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


for _kind, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Yaml.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(rf"(?:{_pattern})\Z"), None)
_Yaml.add_constructor("tag:yaml.org,2002:float", lambda _, node: NumberAsWritten(node.value))


def _once_each(pairs: list[tuple[str, Any]], line: int | None = None) -> dict[str, Any]:
    """The first of two would be a check that never runs."""
    if len(fields := dict(pairs)) < len(pairs):
        twice = next(name for name, value in pairs if sum(name == other for other, _ in pairs) > 1)
        raise ValueError(f"{twice} stands twice{'' if line is None else f' in what begins at line {line + 1}'}")
    return fields


def read_text(file: Path) -> str:
    try:
        text, warnings = decode(file.read_bytes())
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}. Check its name.") from error
    except UnreadableError as error:
        raise UsageError(f"{file} cannot be read: {error}. Save it as JSON lines, YAML or CSV.") from error
    for warning in warnings:
        warn_once(str(file), warning)
    return text


def read_records(file: Path) -> Iterator[tuple[str, Any]]:
    """Each with its place, for messages."""
    text, suffix = read_text(file), file.suffix.lower()
    if suffix in (".csv", ".tsv") and _header_in(_lines(text)):  # whatever its title begins with
        return _from_table(file, text)
    if text.lstrip().startswith(("{", "[")) and suffix not in (".yaml", ".yml"):
        return _from_json(file, text)
    if suffix in (".yaml", ".yml") or text.lstrip().startswith(("- ", "---")):
        return _from_yaml(file, text)
    return _from_json(file, text) if suffix in (".json", ".jsonl") else _from_table(file, text)


def _from_json(file: Path, text: str) -> Iterator[tuple[str, Any]]:
    decoder, at, line = json.JSONDecoder(parse_float=NumberAsWritten, object_pairs_hook=_once_each), 0, 1
    while True:
        start = at
        while start < len(text) and text[start].isspace():
            start += 1
        if start == len(text):
            return
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(f"{file}, line {error.lineno}, is not JSON: {error.msg}. Correct that line.") from None
        except ValueError as error:
            raise UsageError(f"{file}, from line {line}: {error}. Keep one, with a list for several values.") from None
        yield from _items(file, value) if _is_a_list(value) else [(f"{file}, line {line}", value)]
        line += text.count("\n", start, at)


def _from_yaml(file: Path, text: str) -> Iterator[tuple[str, Any]]:
    try:
        json.dumps(value := yaml.load(text, _Yaml))  # which refuses a cycle, and a tag such as !!binary
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}," if error.problem_mark else ""
        raise UsageError(
            f"{file}{line} is not valid YAML: {error.problem}. Check its indentation, and quote text with punctuation."
        ) from None
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise UsageError(f"{file} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from None
    return _items(file, value if _is_a_list(value) else [] if value is None else [value])


def _is_a_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and isinstance(value.get("cases"), list))


def _items(file: Path, value: Any) -> Iterator[tuple[str, Any]]:
    listed = value if isinstance(value, list) else value["cases"]
    return ((f"{file}, item {number}", each) for number, each in enumerate(listed, 1))


def _from_table(file: Path, text: str) -> Iterator[tuple[str, Any]]:
    if not text.strip():
        return
    if not (header := _header_in(lines := _lines(text))):
        raise UsageError(
            f"In {file} there is no header. Name the columns above the cases, as in: question,sources,answer"
        )
    above, delimiter, names = header
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise UsageError(
            f"{file}, line {above + 1} has two columns named {twice}. Keep one, with | between several sources."
        )
    if any(sum(map(bool, _names(line, delimiter))) > 1 for line in lines[:above]):  # that could be a case
        warn_once(str(file), f"what stands above the header, which is line {above + 1}, was left out as a title")
    rows = csv.reader(lines[above + 1 :], delimiter=delimiter, strict=True)
    try:
        for row in rows:
            place, cells = f"{file}, line {above + 1 + rows.line_num}", [cell.strip() for cell in row]
            if not any(cells) or list(map(_as_name, cells)) == names:
                continue
            if any(cell for name, cell in zip([*names, *[""] * len(cells)], cells, strict=False) if not name):
                raise UsageError(f"{place} has more cells than the header. Put text that holds a separator in quotes.")
            named = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
            yield place, named | {n: [*map(str.strip, named[n].split("|"))] for n in _HOLDS_A_LIST if n in named}
    except csv.Error as error:
        raise UsageError(f"{file}, line {above + 1 + rows.line_num}: {error}. Check its quotation marks.") from None


def _lines(text: str) -> list[str]:
    return io.StringIO(text).readlines()


def _header_in(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """Its index, separator and names. A title such as "Task,Baking" names no column of what is expected."""
    fallback = None
    for at, line in enumerate(lines):
        for delimiter in sorted("\t;,", key=line.count, reverse=True):
            if _ASKS.intersection(names := _names(line, delimiter)):
                if _EXPECTS.intersection(names):
                    return at, delimiter, names
                fallback = fallback or (at, delimiter, names)  # so that a misspelt column is named in the error
    return fallback


def _names(line: str, delimiter: str) -> list[str]:
    return [_as_name(cell) for cell in next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])]


def _as_name(cell: str) -> str:
    return cell.strip().lower().replace(" ", "_")


def write_atomically(file: Path, text: str) -> None:
    """Whole or not at all."""
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(text, "utf-8", "backslashreplace")
        partial.replace(file)
    except OSError as error:
        raise WellreadError(f"{file} cannot be written: {error.strerror}. Name another place.") from error
