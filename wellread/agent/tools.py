"""Tools: functions that a model may call, what their authors declare about them, and the rules for calling them."""

import functools
import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, Self, TypedDict, TypeVar, Unpack, get_args, overload

from wellread.errors import UsageError
from wellread.llm.messages import Json, ToolSpec
from wellread.typecheck import typechecked

if TYPE_CHECKING:
    from wellread.agent.schemas import Signature

P = ParamSpec("P")
T = TypeVar("T")
Effects = Literal["none", "idempotent", "external"]
Errors = type[Exception] | tuple[type[Exception], ...]
FINGERPRINTED = ("parameters", "description", "flags")
Rule = Callable[[Any], bool] | str | Sequence[Any]


class Options(TypedDict, total=False):
    name: str
    description: str
    effects: Effects
    approval: bool | Callable[[Json], bool]
    untrusted: bool
    egress: bool
    private: bool
    irreversible: bool
    destination: str | Sequence[str]
    parallel: bool
    timeout: float
    retries: int
    retry_on: Errors
    backoff: float


class InjectedArgument:
    """A tool's parameter of such a type is filled in by the harness, and the model never sees it."""


class Tool(Generic[P, T]):
    """What `@tool` makes. Calling it calls the function, with no checks."""

    stays_in_workspace = False  # its only effects are on the files of the workspace
    marks_by_source: Callable[[], bool] | None = None  # it marks the run itself; this tells whether it now would

    @typechecked
    def __init__(
        self, function: Callable[P, T], signature: "Signature | None" = None, /, **options: Unpack[Options]
    ) -> None:
        """`signature` is for a tool whose parameters are not those of its Python function."""
        from wellread.agent.schemas import Signature

        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.options = options
        self.name: str = options.get("name") or getattr(function, "__name__", "")
        self.effects = options.get("effects", "external")
        self.approval = options.get("approval", False)
        self.untrusted, self.egress = options.get("untrusted", False), options.get("egress", False)
        self.private, self.irreversible = options.get("private", False), options.get("irreversible", False)
        named = options.get("destination", ())
        self.destination = (named,) if isinstance(named, str) else tuple(named)
        self.egress = self.egress or bool(self.destination)
        self.parallel = options.get("parallel", True)
        self.timeout = options.get("timeout", 600)
        self.retries, self.backoff = options.get("retries", 0), options.get("backoff", 0.5)
        self.retry_on = options.get("retry_on", Exception)
        self._check(options)
        self.signature = signature or Signature(function, self.name, InjectedArgument)
        if unknown := [name for name in self.destination if name not in self.signature.schema.get("properties", ())]:
            raise UsageError(f"Tool {self.name} has no argument {unknown[0]}. As destination, name one that it has.")
        self.spec = ToolSpec(self.name, options.get("description") or self.signature.description, self.signature.schema)
        flags: list[object] = [self.effects, bool(self.approval), self.untrusted, self.egress]
        if self.irreversible:  # only if set, so that older runs' fingerprints hold
            flags.append("irreversible")
        self.record = dict(zip(FINGERPRINTED, (self.spec.parameters, self.spec.description, flags), strict=True))
        self.fingerprint = "-".join(digest(part)[:8] for part in self.record.values())

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> T:
        return self.function(*arguments, **options)

    def is_untrusted(self) -> bool:
        return self.marks_by_source() if self.marks_by_source else self.untrusted

    def with_function(self, function: Callable[..., Any]) -> Self:
        """A stub for an evaluation. It keeps the schema and the flags, so that approvals and guards act alike."""
        options = self.options | {"name": self.name, "untrusted": self.is_untrusted()}
        return type(self)(function, self.signature, **options)

    def changes_since(self, fingerprint: str) -> str:
        parts = zip(FINGERPRINTED, fingerprint.split("-"), self.fingerprint.split("-"), strict=True)
        return " and ".join(name for name, then, now in parts if then != now)

    def _check(self, options: Options) -> None:
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            raise UsageError(f"@tool has no option {unknown[0]}. It has: {', '.join(Options.__annotations__)}.")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise UsageError(f"A tool is named {self.name!r}. Give it a name= of ASCII letters, digits, _ and -.")
        if self.effects not in get_args(Effects):
            raise UsageError(f"Tool {self.name} has effects={self.effects!r}. Use none, idempotent or external.")
        if not all(each >= 0 for each in (self.timeout, self.retries, self.backoff)):
            raise UsageError(f"The timeout, retries and backoff of tool {self.name} must be numbers, from 0 up.")
        if self.retries and self.effects == "external" and "retry_on" not in options:
            raise UsageError(
                f"Retrying {self.name} could repeat its effect. Declare effects='none' or 'idempotent', "
                "or name in retry_on the errors that mean that nothing happened."
            )


AnyTool = Tool[..., Any]


@overload
def tool(function: Callable[P, T], /, **options: Unpack[Options]) -> Tool[P, T]: ...


@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[P, T]], Tool[P, T]]: ...


@typechecked
def tool(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Make a function a tool. Its signature and docstring become the schema that the model sees.

    Args:
        effects: "none" and "idempotent" may run again after a crash; the default, "external", may not.
        approval: True, or a function of the arguments, to wait for a person first.
        private, untrusted: It reads private data; its result may hold text that an attacker wrote.
        egress, irreversible: It sends data out; it cannot be undone. After untrusted text, either waits for a person.
        destination: The arguments that say where it sends to, for an allowlist. This implies `egress`.
        parallel: False to run only after the calls before it, and before those after it.
        timeout: Seconds. A tool with external effects that runs out of them is in doubt.
        retries: How often to call again after an error in `retry_on`, waiting `backoff` seconds and then twice that.
    """
    if not (function is None or callable(function)):
        raise UsageError(f"{function!r} is not a function. To name a tool, write @tool(name=…).")
    return functools.partial(Tool, **options) if function is None else Tool(function, **options)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@typechecked
@dataclass(frozen=True, kw_only=True)
class Guards:
    """An allowlist of None allows all. A subagent is bound by these too, except for `tools`.

    `destinations` are hosts, URLs and mail addresses, as in "*.example.org" and "*@example.org". `arguments` has a rule
    for each tool and argument: a function that tells whether a value may pass, a regex for all of it, or the values.
    """

    after_untrusted: bool = True  # once untrusted text is read, a call that sends out or cannot be undone waits
    secrets: bool = True  # a call that sends out is stopped if its arguments hold one
    tools: Sequence[str] | None = None
    destinations: Sequence[str] | None = None
    arguments: Mapping[str, Mapping[str, Rule]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for tool, rules in self.arguments.items():
            for name, rule in rules.items():
                try:
                    re.compile(rule if isinstance(rule, str) else "")
                except re.error as error:
                    raise UsageError(f"The rule on {name} of {tool} is no regex: {error}. Correct it.") from error


def refuse_unknown_names(guards: Guards, own: Mapping[str, AnyTool], reached: Sequence[AnyTool]) -> None:
    """A rule with a misspelt name would guard nothing."""
    for name in guards.tools or ():
        if name not in own:
            raise UsageError(f"Guards allows the tool {name}, which the agent lacks. It has: {', '.join(own)}.")
    for name, rules in guards.arguments.items():
        has = {each for tool in reached if tool.name == name for each in tool.spec.parameters.get("properties", ())}
        if unknown := sorted(rules.keys() - has):
            raise UsageError(
                f"Guards has a rule on {unknown[0]} of {name}, and no tool of that name takes it. Correct it."
            )


def tools_by_name(given: Sequence[Callable[..., Any]]) -> dict[str, AnyTool]:
    tools: dict[str, AnyTool] = {}
    for each in given:
        made = each if isinstance(each, Tool) else Tool(each)
        if tools.setdefault(made.name, made) is not made:
            raise UsageError(f"Two tools are named {made.name}. Give yours another name, with @tool(name=…).")
    return tools
