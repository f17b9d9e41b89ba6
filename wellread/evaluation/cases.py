"""A case: a question, and what is expected of the search or the agent."""

import difflib
import re
from typing import Annotated, Any, Literal, Self, get_args

import jsonschema
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from wellread.agent.state import Status
from wellread.agent.tools import digest
from wellread.errors import UsageError
from wellread.evaluation.case_files import Spelled
from wellread.llm.messages import Json

Fault = Literal["ingest", "retrieval", "context", "tool", "guardrail", "model"]
FAULTS: tuple[str, ...] = get_args(Fault)
AS_WRITTEN = BeforeValidator(lambda value: value.written if isinstance(value, Spelled) else value)
Text = Annotated[str, Field(pattern=r"\S"), AS_WRITTEN]
_ABOUT = {"id", "fault", "fault_by", "labelled_by", "note", "meta", "run"}  # changing these leaves it the same case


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


class Given(ExpectedCall):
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
    given: list[Given] = []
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
