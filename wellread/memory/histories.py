"""Reading the lines of a history, or of an export."""

import datetime
import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wellread.agent.record import checked_name
from wellread.decoding import clean, decode
from wellread.errors import UnreadableError, UsageError
from wellread.llm.messages import Json
from wellread.paths import PathLike

ROLES = {"user": "user", "human": "user", "assistant": "assistant", "ai": "assistant", "bot": "assistant"}
ROLES |= {role: role for role in ("system", "developer", "tool")}
LONGEST_TEXT = 1_000_000  # characters
_FENCE = re.compile(r"(?m)^```\w*$")  # pasted from a chat
_RECORD_END = re.compile(r"(?<=\n\})\n")  # only the outermost brace is not indented
LATEST = datetime.datetime(2999, 1, 1, tzinfo=datetime.UTC).timestamp()


def lines_of(path: PathLike) -> tuple[list[tuple[int, Any]], list[str]]:
    """Each line's number with its value, or with the error that it gave; and doubts about the file's encoding."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            text, doubts = decode(file.read())
    except (OSError, UnreadableError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"{path} cannot be read: {cause}. Name a file with one JSON object on each line.") from error
    return list(_values(text)), doubts if text.strip() else ["it is empty, so nothing was imported"]


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """One object a line, or else a list of them, or objects that each take several lines."""
    text = _FENCE.sub("", text)
    if text.lstrip().startswith("[") and isinstance(listed := _value(text), list):
        yield from enumerate(listed, 1)
        return
    number = 1
    for piece in _RECORD_END.split(text) if text.lstrip().startswith("{\n") else text.split("\n"):
        if piece.strip():
            yield number + piece[: len(piece) - len(piece.lstrip())].count("\n"), _value(piece)
        number += piece.count("\n") + 1


def _value(line: str) -> Any:
    try:
        return json.loads(line, strict=False)
    except (ValueError, RecursionError) as error:
        return UsageError(f"It is not JSON ({getattr(error, 'msg', error)}). Write one whole object on each line.")


def checked_object(value: Any) -> Json:
    if isinstance(value, UsageError):
        raise value
    if not isinstance(value, Mapping):
        raise UsageError('It is not an object. Write it as {"id": …, "thread": …, "role": …, "content": …}.')
    return dict(value)


def name_in(line: Json, field: str) -> str:
    value = line.get(field)
    if value is None:
        raise UsageError(f'It has no "{field}". A message needs id, thread, role and content.')
    return checked_name(f'Its "{field}"', str(value) if type(value) is int else value)


def optional_name_in(line: Json, field: str) -> str | None:
    return None if line.get(field) in (None, "") else name_in(line, field)


def role_in(line: Json) -> str:
    if role := ROLES.get(name_in(line, "role").strip().lower()):
        return role
    raise UsageError(f'Its "role" is {line["role"]!r:.40}. Use user or assistant, and give a speaker as "name".')


def text_in(line: Json, field: str) -> str:
    """Content may be a list of parts, as in Chat Completions."""
    value = line.get(field)
    if isinstance(value, list) and all(isinstance(part, Mapping) for part in value):
        value = "\n".join(part["text"] for part in value if isinstance(part.get("text"), str))
    return checked_words(f'Its "{field}"', value)


def checked_words(role: str, value: object) -> str:
    if not isinstance(value, str) or not (text := clean(value).strip()):
        raise UsageError(f"{role} is missing, empty or not text. Give some words.")
    if len(text) > LONGEST_TEXT:
        raise UsageError(f"{role} has {len(text):,} characters. Ingest a text this long as a document.")
    return text


def objects_in(line: Json, field: str) -> Iterable[Json]:
    listed = line.get(field) or []
    if not isinstance(listed, list):
        raise UsageError(f'Its "{field}" is not a list. Import the line as it was exported.')
    return [checked_object(each) for each in listed]


def moment(role: str, value: object, *, day_ends: bool = False) -> float:
    """A time with no zone is in the machine's. With `day_ends`, a bare date means the end of that day."""
    text = value.isoformat() if isinstance(value, datetime.date) else value
    try:
        parsed = datetime.datetime.fromisoformat(text.strip())  # type: ignore[attr-defined]
        is_a_day = not any(mark in str(text).strip() for mark in "T: ")
        seconds = (parsed.replace(hour=23, minute=59, second=59) if day_ends and is_a_day else parsed).timestamp()
    except (ValueError, AttributeError, TypeError, OverflowError, OSError):
        seconds = -1
    if not 0 <= seconds < LATEST:
        raise UsageError(
            f"{role} is {value!r:.60}. Use ISO 8601 from 1970 on, as in 2026-05-31 or 2026-05-31T14:00:00Z."
        )
    return seconds


def moment_in(line: Json, field: str) -> float | None:
    return None if line.get(field) in (None, "") else moment(f'Its "{field}"', line[field])


def recorded_in(line: Json) -> float:
    return moment_in(line, "recorded") or time.time()


def written(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()
