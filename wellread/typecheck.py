"""`@typechecked`: an argument of the wrong type raises `UsageError`, before any work is done.

It is more lenient than a validation library, and converts nothing: any iterable but a text counts as a list, and
NumPy's numbers count as numbers. Importing pydantic for this would also slow every command.
"""

import functools
import inspect
import numbers
import types
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypeVar, Union, Unpack, cast, get_args, get_origin, is_typeddict

from wellread.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])


class _Type(NamedTuple):
    name: str
    accepts: Callable[[Any], bool]


_ANY = _Type("anything", lambda _: True)
_SIMPLE: dict[Any, _Type] = {
    Any: _ANY,
    inspect.Parameter.empty: _ANY,
    None: _Type("None", lambda value: value is None),
    types.NoneType: _Type("None", lambda value: value is None),
    bool: _Type("bool", lambda value: hasattr(value, "__float__") and value in (0, 1)),
    int: _Type("int", lambda value: isinstance(value, numbers.Integral) and not isinstance(value, bool)),
    float: _Type("float", lambda value: isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)),
    Callable: _Type("function", callable),
}


def typechecked(target: F) -> F:
    """Check a function's arguments against its annotations. On a class: those of `__init__` and each public method.

    A name that is imported only under `TYPE_CHECKING` accepts anything. Put it above `@dataclass`.
    """
    if isinstance(target, type):
        for name, member in list(vars(target).items()):
            if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
                setattr(target, name, _wrapped(member, target.__name__ + f".{name}".removesuffix(".__init__")))
        return cast(F, target)
    return cast(F, _wrapped(target, target.__qualname__.removesuffix(".__init__")))


def _wrapped(function: Callable[..., Any], label: str) -> Callable[..., Any]:
    checker = functools.cache(lambda: _Checker(function, label))  # at the first call, to keep imports quick

    def call(*arguments: Any, **options: Any) -> Any:
        checker().check(arguments, options)
        return function(*arguments, **options)

    async def acall(*arguments: Any, **options: Any) -> Any:
        return await call(*arguments, **options)

    return functools.wraps(function)(acall if inspect.iscoroutinefunction(function) else call)


class _Checker:
    """A missing or surplus argument is left to Python, which raises `TypeError`."""

    def __init__(self, function: Callable[..., Any], label: str) -> None:
        self._label = label
        self._positional: list[str] = []
        self._rest = ""  # the name of *args
        self._types: dict[str, _Type] = {}
        names = inspect.unwrap(function).__globals__
        for name, parameter in inspect.signature(function).parameters.items():
            annotation = _resolved(parameter.annotation, names)
            if parameter.kind is parameter.VAR_KEYWORD:
                fields = get_args(annotation)[0].__annotations__ if get_origin(annotation) is Unpack else {}
                self._types |= {key: _type_of(each) for key, each in fields.items()}
                continue
            is_off = annotation is bool and parameter.default is False  # so None means the same as leaving it out
            self._types[name] = _type_of(bool | None if is_off else annotation)
            if parameter.kind is parameter.VAR_POSITIONAL:
                self._rest = name
            elif parameter.kind is not parameter.KEYWORD_ONLY:
                self._positional.append(name)

    def check(self, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        names = self._positional + [self._rest] * (len(arguments) - len(self._positional))
        for name, value in (*zip(names, arguments, strict=False), *options.items()):
            if not (expected := self._types.get(name, _ANY)).accepts(value):
                raise UsageError(f"{self._label}() got {_described(value)} as {name}. Give {expected.name}.")


def _resolved(annotation: Any, names: dict[str, Any]) -> Any:
    try:
        return eval(annotation, names) if isinstance(annotation, str) else annotation
    except NameError:
        return Any


def _type_of(annotation: Any) -> _Type:
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin in _SIMPLE:
        return _SIMPLE[origin]
    if origin is Literal:  # a wrong value is left to the function, which knows the remedy
        return _Type(" or ".join(map(repr, parts)), lambda value: isinstance(value, type(parts[0])))
    inner = [_type_of(each) for each in parts if each is not ...]
    if origin in (Union, types.UnionType):
        return _Type(" or ".join(each.name for each in inner), lambda value: any(one.accepts(value) for one in inner))
    if is_typeddict(origin):
        return _Type("dict", lambda value: isinstance(value, Mapping))
    if origin in (dict, Mapping) and inner:
        return _mapping_of(*inner)
    if origin in (list, Sequence, Iterable, Collection) or (origin is tuple and ... in parts):
        return _list_of(inner[0] if inner else _ANY)
    if not isinstance(origin, type):
        return _ANY
    if getattr(origin, "_is_protocol", False):
        methods = [name for name, member in vars(origin).items() if inspect.isfunction(member) and name[0] != "_"]
        return _Type(origin.__name__, lambda value: all(hasattr(value, name) for name in methods))
    return _Type(origin.__name__, lambda value: isinstance(value, origin))


def _mapping_of(keys: _Type, values: _Type) -> _Type:
    def accepts(value: Any) -> bool:
        return isinstance(value, Mapping) and all(map(keys.accepts, value)) and all(map(values.accepts, value.values()))

    return _Type(f"dict[{keys.name}, {values.name}]", accepts)


def _list_of(items: _Type) -> _Type:
    def accepts(value: Any) -> bool:
        if isinstance(value, str | bytes | bytearray) or not isinstance(value, Iterable):
            return False
        return not isinstance(value, Collection) or all(map(items.accepts, value))  # looking would use up a generator

    return _Type(f"a list of {items.name}" if " or " not in items.name else f"a list of ({items.name})", accepts)


def _described(value: object) -> str:
    """Only types, since the value may be a key or private text."""
    if isinstance(value, list | tuple | set) and value:
        return f"a {type(value).__name__} of {' and '.join(sorted({_name_of(each) for each in value})[:3])}"
    return _name_of(value)


def _name_of(value: object) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return "None" if value is None else type(value).__name__
