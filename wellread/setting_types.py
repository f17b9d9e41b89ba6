"""The types of the settings, each with the remedy for a wrong value. This is the part that imports pydantic."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Annotated, Any, get_type_hints

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    create_model,
)
from pydantic_settings import BaseSettings, EnvSettingsSource

from wellread.errors import UsageError


def validate(settings: type, name: str, value: object, source: str) -> Any:
    """`value` in the type of that field of the dataclass `settings`. An error names `source`."""
    try:
        return _adapter(settings, name).validate_python(value)
    except ValidationError as error:  # its own text would quote the value, which may be a key
        raise UsageError(f"{source} {error.errors()[0]['ctx']['error']}") from None


def read_variables(names: Iterable[str]) -> dict[str, str]:
    """Those of these environment variables that are set. An empty one counts as unset."""
    return EnvSettingsSource(_variables_model(tuple(names)), case_sensitive=True, env_ignore_empty=True)()


@cache
def _adapter(settings: type, name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_field_types(settings)[name])


@cache
def _field_types(settings: type) -> dict[str, Any]:
    return get_type_hints(settings, localns=globals(), include_extras=True)


@cache
def _variables_model(names: tuple[str, ...]) -> type[BaseSettings]:
    fields: dict[str, Any] = dict.fromkeys(names, str)
    return create_model("Variables", __base__=BaseSettings, **fields)


def _word(value: object) -> str:
    """Values are parsed from their text, so that `true` is no number and NumPy's numbers are."""
    return str(value).strip().lower()


def _items(value: object) -> list[object]:
    """A list, or a text with commas."""
    if isinstance(value, list | tuple):
        return list(value)
    return [item for item in str(value).split(",") if item.strip()]


def _stripped(value: object) -> object:
    return os.fspath(value).strip() if isinstance(value, str | os.PathLike) else value


def _or_fail(problem: str, prepare: Callable[[Any], object] = _word) -> WrapValidator:
    """Puts `problem` in the place of pydantic's message. It follows the value's source, and may hold `{value}`."""

    def check(value: object, parse: ValidatorFunctionWrapHandler) -> object:
        try:
            return parse(prepare(value))
        except ValidationError:
            raise ValueError(problem.format(value=repr(value))) from None

    return WrapValidator(check)


def _one_of(*choices: str) -> BeforeValidator:
    def check(value: object) -> str:
        if _word(value) not in choices:
            raise ValueError(f"is {value!r}. Use one of: {', '.join(choices)}.")
        return _word(value)

    return BeforeValidator(check)


def _matching(pattern: str, problem: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(problem)
        return text

    return AfterValidator(check)


def _readable_file(text: str) -> str:
    name = os.path.expanduser(text)
    if not (os.path.isfile(name) and os.access(name, os.R_OK)):
        raise ValueError(f"is {text!r}, which is no file that can be read. Check the path.")
    return name


def _model_or_folder(text: str) -> str:
    name = os.path.expanduser(text)
    if os.path.isdir(name):
        return os.path.realpath(name)
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise ValueError(f"is {text!r}. Name a model on huggingface.co, or a folder that exists.")
    return name


def _embedder(text: str) -> str:
    if served := re.fullmatch(r"(?is)(openai|ollama):\s*(.+)", text):
        return f"{served[1].lower()}:{served[2]}"
    try:
        return _model_or_folder(text)
    except ValueError as error:
        raise ValueError(f"{error} For a server, write openai:MODEL or ollama:MODEL.") from None


Switch = Annotated[bool, _or_fail("is {value}. Use true or false.")]
Positive = Annotated[int, Field(ge=1, le=999_999_999), _or_fail("is {value}. Use a whole number from 1 to 999999999.")]
Count = Annotated[int, Field(ge=0, le=99), _or_fail("is {value}. Use a whole number from 0 to 99.")]
Seconds = Annotated[
    float, Field(gt=0, le=86_400), _or_fail("is {value}. Use a number of seconds above 0, up to 86400.")
]
Temperature = Annotated[float, Field(ge=0, le=2), _or_fail("is {value}. Use a number from 0 to 2.")]
Dollars = Annotated[
    float, Field(ge=0, allow_inf_nan=False), _or_fail("is {value}. Use a number of US dollars, from 0 up.")
]
Price = Annotated[
    tuple[Dollars, ...],
    Field(min_length=2, max_length=3),
    _or_fail(
        "is {value}. Give the US dollars for a million tokens of input, of output and, "
        "if it differs, of cached input, as in 0.15,0.60.",
        _items,
    ),
]

# These errors do not quote the value, which may hold a key or a password.
Text = Annotated[
    str,
    Field(strict=True),
    _matching(r"(?s).+", "is empty."),
    _or_fail("must be text, and not empty. In wellread.toml, put it in quotes.", _stripped),
]
Names = Annotated[tuple[Text, ...], BeforeValidator(_items)]
_HOST = r"(?:[\w.-]+|\[[\da-fA-F:]+\])"
Url = Annotated[
    Text,
    _matching(
        rf"https?://{_HOST}(?::\d{{1,5}})?(?:[/?]\S*)?", "is not an address. Write it as https://wellread.example.org."
    ),
]
_DOMAIN = r"[\w-]+(?:\.[\w-]+)+"
Emails = Annotated[
    tuple[
        Annotated[Text, _matching(rf"[^\s@]+@{_DOMAIN}", "must list email addresses, such as ada@example.org.")], ...
    ],
    BeforeValidator(_items),
]
EmailsOrDomains = Annotated[
    tuple[
        Annotated[
            Text,
            _matching(
                rf"(?:[^\s@*]*@)?{_DOMAIN}",
                "must list email addresses and domains, such as ada@example.org or example.org. It takes no wildcard.",
            ),
        ],
        ...,
    ],
    BeforeValidator(_items),
]
HostAndPort = Annotated[
    Text, _matching(rf"{_HOST}:\d{{1,5}}", "is not a host and a port. Write it as temporal.example.org:7233.")
]

ReadableFile = Annotated[Text, AfterValidator(_readable_file)]
RerankerName = Annotated[Text, AfterValidator(_model_or_folder)]
EmbedderSetting = Annotated[Text, AfterValidator(_embedder)]
Prefix = Annotated[  # its spaces count, and it may be empty
    str, Field(strict=True), _or_fail('must be text. In wellread.toml, put it in quotes, as in "query: ".', lambda v: v)
]

PresetName = Annotated[str, _one_of("english", "multilingual")]
DeviceName = Annotated[str, _one_of("auto", "cpu", "cuda", "mps")]
Quantization = Annotated[str, _one_of("none", "scalar")]
LogFormat = Annotated[str, _one_of("text", "json")]
ToolMode = Annotated[str, _one_of("auto", "native", "schema")]
EffortName = Annotated[str, _one_of("none", "low", "medium", "high")]
