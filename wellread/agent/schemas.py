"""JSON schemas and validation from Python types. Importing this loads pydantic."""

import inspect
import json
import time
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import docstring_parser
import pydantic
import pydantic_core

from wellread.errors import RunError, UsageError
from wellread.llm.messages import Json

VALIDATION_SECONDS = 2
_SCALARS = (bool, int, float, str, type(None))
_NAMED_SCHEMAS = ("properties", "$defs")
_VALUES = ("default", "const", "enum", "examples")


class InvalidValue(ValueError):
    """A value does not fit its type. The message is written for the model."""


class TypeSchema:
    """One type, to and from JSON."""

    def __init__(self, type_: Any, role: str) -> None:
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(type_)
            self.schema = _plain(self._adapter.json_schema())
        except (pydantic.PydanticUserError, NameError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise UsageError(f"{role} cannot be JSON: {cause}. Use plain types, dataclasses or models.") from error

    def load(self, value: object) -> Any:
        try:
            return self._adapter.validate_json(json.dumps(value))
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc'])) or 'the value'}: {each['msg']}" for each in error.errors()[:8])
            raise InvalidValue("; ".join(faults)) from error

    def dump(self, value: object) -> Any:
        return self._adapter.dump_python(value, mode="json", by_alias=True, warnings=False)


class Signature:
    """A function's description and parameters, as a model is to see them."""

    def __init__(self, function: Callable[..., Any], name: str, injected: type) -> None:
        """A parameter whose type is a subclass of `injected` is left out of the schema."""
        try:
            parameters = inspect.signature(function, eval_str=True).parameters
        except (NameError, ValueError) as error:
            raise UsageError(f"The types of tool {name} cannot be read: {error}. Define them at the top.") from error
        docstring = docstring_parser.parse(inspect.getdoc(getattr(function, "func", function)) or "")
        described = {each.arg_name: each.description for each in docstring.params}
        self.description = (docstring.description or "").strip()
        self.context_parameter: str | None = None
        self.context_type: Any = None
        self._defaults: Json = {}
        fields: Json = {}
        for each in parameters.values():
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) or each.name == "self":
                raise UsageError(f"Tool {name} takes `{each}`. Use named parameters; for a method, tool(obj.method).")
            plain_type = typing.get_origin(each.annotation) or each.annotation
            if isinstance(plain_type, type) and issubclass(plain_type, injected):
                self.context_parameter = each.name
                self.context_type = next(iter(typing.get_args(each.annotation)), None)
                continue
            if isinstance(each.default, _SCALARS):
                self._defaults[each.name] = each.default
            fields[f"field_{each.name}"] = _field(each, described.get(each.name))  # pydantic reserves some names
        config = pydantic.ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)
        self._shape = TypeSchema(
            pydantic.create_model(name, __config__=config, **fields), f"A parameter of tool {name}"
        )
        self.schema = self._shape.schema

    def bind(self, arguments: Json) -> Json:
        """The arguments as Python values."""
        given = {name: value for name, value in arguments.items() if self._defaults.get(name, ...) != value}
        return {name.removeprefix("field_"): value for name, value in self._shape.load(given)} | {
            name: default for name, default in self._defaults.items() if name not in given
        }

    def normalised(self, arguments: Json) -> Json:
        """Still JSON, but with defaults filled in and "3" made 3, so that a guard or a person sees what will run."""
        bound = self.bind(arguments)
        coerced = {
            name: value
            for name, value in bound.items()
            if type(value) in _SCALARS and type(value) is not type(arguments.get(name, ...))
        }
        return arguments | coerced


def _field(parameter: inspect.Parameter, description: str | None) -> tuple[Any, Any]:
    type_ = Any if parameter.annotation is parameter.empty else parameter.annotation
    extras: Json = {"description": description} if description else {}
    annotated: Any = Annotated[type_, pydantic.Field(alias=parameter.name, **extras)]
    return annotated, ... if parameter.default is parameter.empty else parameter.default


def checked_schema(schema: Json) -> Json:
    """A client's JSON schema, as `validate` takes it. Raises `InvalidValue` if it is none, or cannot be checked."""
    import jsonschema
    import referencing.exceptions
    import referencing.jsonschema
    import regex

    root = referencing.jsonschema.DRAFT202012.create_resource(schema)

    def checked(part: Json) -> Json:
        if isinstance(part.get("$ref"), str):
            referencing.Registry().resolver_with_root(root).lookup(part["$ref"])  # which fetches nothing
        if isinstance(part.get("pattern"), str):
            regex.compile(part["pattern"])
        if "patternProperties" in part:
            raise InvalidValue("patternProperties is not supported")
        # A part that named its dialect would be checked by that dialect's own validator, with no time limit.
        return {name: value for name, value in part.items() if name != "$schema" or not isinstance(value, str)}

    try:
        _dialect_of(schema).check_schema(schema, format_checker=None)
        plain: Json = json.loads(json.dumps(schema, allow_nan=False), object_hook=checked)
    except jsonschema.SchemaError as error:
        raise InvalidValue(error.message[:200]) from error
    except referencing.exceptions.Unresolvable as error:
        raise InvalidValue(f"the reference {error.ref:.80} leads nowhere within it") from error
    except (regex.error, RecursionError, ValueError) as error:
        raise InvalidValue(str(error)) from error
    return plain


def validate(value: object, schema: Json) -> None:
    """Against a client's schema, whose patterns and references could otherwise take for ever."""
    import jsonschema
    import referencing
    import regex

    deadline = time.monotonic() + VALIDATION_SECONDS

    def pattern(_: Any, wanted: str, text: object, part: Json) -> Iterator[jsonschema.ValidationError]:
        if isinstance(text, str) and not regex.search(wanted, text, timeout=VALIDATION_SECONDS):
            yield jsonschema.ValidationError(f"{text!r} does not match {wanted!r}")

    def timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
        def check(*arguments: Any) -> Any:
            if time.monotonic() > deadline:
                raise TimeoutError
            return keyword(*arguments)

        return check

    dialect = _dialect_of(schema)
    keywords = {name: timed(each) for name, each in {**dialect.VALIDATORS, "pattern": pattern}.items()}
    bounded = jsonschema.validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
    validator = bounded(schema, registry=referencing.Registry())
    try:
        fault = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except TimeoutError as error:
        raise RunError("The schema of the answer takes too long to check. Make it simpler.") from error
    if fault:
        raise InvalidValue(f"{fault.json_path}: {fault.message:.300}")


def _dialect_of(schema: Json) -> Any:
    """Draft 7, which JavaScript's libraries write, has a list for the items of a tuple. Later drafts forbid that."""
    import jsonschema

    return jsonschema.Draft201909Validator if '"items": [' in json.dumps(schema) else jsonschema.Draft202012Validator


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return "Done."
    try:
        return pydantic_core.to_json(value, fallback=str, bytes_mode="base64").decode()
    except ValueError:  # as for a cycle. The tool has run, so its result must not turn into an error
        return repr(value)


def _plain(schema: Json) -> Json:
    """Without titles, which cost tokens, and with references written out, which some servers cannot follow."""
    definitions, recursive = schema.get("$defs", {}), False

    def written_out(node: Any, inside: tuple[str, ...]) -> Any:
        nonlocal recursive
        if isinstance(node, list):
            return [written_out(each, inside) for each in node]
        if not isinstance(node, dict):
            return node
        if name := node.get("$ref", "").rpartition("/")[2]:
            if name in inside:
                recursive = True
                return node
            rest = {key: value for key, value in node.items() if key != "$ref"}
            return written_out(definitions[name] | rest, (*inside, name))
        return {
            key: {name: written_out(each, inside) for name, each in value.items()}
            if key in _NAMED_SCHEMAS
            else (value if key in _VALUES else written_out(value, inside))
            for key, value in node.items()
            if key not in ("title", "$defs", "discriminator")
        }

    plain: Json = written_out(schema, ())
    return plain | {"$defs": definitions} if recursive else plain
