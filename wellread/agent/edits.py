"""A person's edit of a waiting call's arguments."""

import json
from collections.abc import Mapping
from typing import Any

from wellread.errors import UsageError
from wellread.llm.messages import Json

_NOTHING: tuple[object, ...] = (None, "", [], {})


def checked_arguments(given: Mapping[str, Any]) -> Json:
    try:
        if not isinstance(given, Mapping):
            raise TypeError(f"it is {given!r:.40}")
        arguments: Json = json.loads(json.dumps(dict(given), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"The edit is not a JSON object: {error}. Map argument names to values.") from error
    return arguments


def refuse_unknown(tool: str, schema: Json, held: Json, given: Json) -> None:
    known = schema.get("properties", {})
    for name in sorted(given.keys() - known.keys() - held.keys()):
        raise UsageError(f"{tool} has no argument {name}. It has: {', '.join(known) or 'none'}.")


def edited(schema: Json, held: Json, given: Json, *, is_whole: bool) -> Json:
    """The arguments to approve. One that is left out is not passed, and never takes a value that nobody saw.

    A required one cannot be taken away. Unless the edit `is_whole`, it keeps its value.
    """
    left_out = [name for name in held if name not in given]
    required = [name for name in left_out if name in schema.get("required", ())]
    defaults = {name: schema.get("properties", {}).get(name, {}).get("default") for name in left_out}
    removed = [name for name in left_out if name not in required and held[name] != defaults[name]]
    if required and is_whole:
        problem = f"The edit lacks {', '.join(required)}, which the tool requires."
    elif required and removed:
        problem = f"The edit gives only some arguments, so it is unclear whether {', '.join(removed)} should stay."
    elif unseen := [
        f"{name} would be {json.dumps(defaults[name])}" for name in removed if defaults[name] not in _NOTHING
    ]:
        problem = f"Left out, {' and '.join(unseen)}."
    else:
        return {name: held[name] for name in required} | given
    whole = json.dumps(held | given, ensure_ascii=False)
    raise UsageError(f"{problem} The call still waits. Give all that it should run with, as in: {whole}")
