"""Errors, notices and reasons as a page shows them.

Lower layers write these for whoever runs the program, with commands and the server's paths, and the record keeps them
so. Every template's values pass through here. Only the fields named below are changed, so what a user or a document
wrote stays as it is.
"""

import copy
import dataclasses
import re
from typing import Any

from wellread.agent.results import TimelineStep
from wellread.assistant.memory_replies import ON_A_PAGE
from wellread.llm.messages import Json
from wellread.memory.results import MemoryRecord
from wellread.results import Passage
from wellread.server.access import Caller
from wellread.server.responses import describe_error

MESSAGE_FIELDS = {"problems", "problem", "trial_problem", "error", "message", "warnings", "notices", "notes"}
MESSAGE_FIELDS |= {"reason", "reasons", "cause", "detail"}
FOR_AN_ADMIN = "An admin can see to that."
_QUOTATION = re.compile(r"(“[^“”]*”)")
_CLAUSE_START = re.compile(r"((?<=[.?!])\s+|; (?:or )?|, or |, and (?=install)|\n-? ?)")
_CODE = r"`(?:wellread|--|sudo|apt|brew|winget)[^`]*`"
_COMMAND = re.compile(rf"{_CODE}|: (?:wellread|pip|ollama) [a-z]|\bcan run: ")
_ASIDE = re.compile(rf" \({_CODE}\)| or --[a-z-]+")
_FLAG = re.compile(r"(?<!\S)--[a-z][a-z-]*(?!\.?\w)")
_VARIABLE = re.compile(r"\b(?:WELLREAD|OLLAMA)_")
# Other addresses stay, such as one that a tool would send data to.
_MODEL_SERVER = re.compile(
    r"( at )?https?://\S+"
    r"(?= (?:did not answer|rejected the API key|needs an API key|has no model|refused the request for))"
)
# A folder's name may hold spaces. The API's routes are no paths of the server.
_PATH = re.compile(
    r"""(?<![^\s('"`=])(?!/(?:api|v1)/)(?:~?/|[A-Z]:\\)(?:[^\s/\\]+(?:(?<![.,;:]) [^\s/\\]+){0,4}[/\\])+"""
    r"""(?P<name>[^/\\.,;:\n]{1,80}?\.\w{1,8}\b|(?P<folder>[^\s,;:)'"`]*(?<!\.)))"""
)


def for_a_page(message: str, *, is_admin: bool) -> str:
    """Without the clauses that give a command. Only an admin is told of the server's variables, paths and model."""
    pieces = _QUOTATION.split(message)
    quotations = iter(pieces[1::2])
    text = _ASIDE.sub("", "".join("“”" if at % 2 else piece for at, piece in enumerate(pieces)))
    if not is_admin:
        text = _MODEL_SERVER.sub(lambda found: "" if found[1] else "The model's server", text)
    kept, needs_admin = "", False
    parts = ["", *_CLAUSE_START.split(text)]
    for start, clause in zip(parts[::2], parts[1::2], strict=True):
        # The first clause is the cause, where a word that looks like a flag is the user's own.
        is_command = _COMMAND.search(clause) or (start and _FLAG.search(clause))
        is_setting = not is_admin and _VARIABLE.search(clause)
        needs_admin |= bool(is_setting)
        if not is_admin:
            clause = _PATH.sub(
                lambda path: path["name"] if path["folder"] is None else "a folder of the server", clause
            )
        clause = re.sub("“”", lambda _: next(quotations), clause)
        if not is_command and not is_setting:
            kept += (start if kept else "") + clause
        elif kept and clause.endswith(".") and not kept.endswith((".", "?", "!")):
            kept += "."
    if needs_admin or (message and not kept):
        return f"{kept.rstrip('.')}. {FOR_AN_ADMIN}" if kept else FOR_AN_ADMIN
    return kept


def error_for_a_script(error: Exception, caller: Caller) -> tuple[int, Json]:
    """As `describe_error`, for a reply that a page's script shows."""
    status, body = describe_error(error)
    return status, {"error": reworded_fields(body["error"], is_admin=caller.has("admin"))}


def reworded(value: Any, *, is_admin: bool, is_message: bool = False) -> Any:
    """A template's values, with each message as `for_a_page` gives it. What has none is not copied."""
    if isinstance(value, str):
        return for_a_page(value, is_admin=is_admin) if is_message else value
    if type(value) in (list, tuple):
        items = [reworded(each, is_admin=is_admin, is_message=is_message) for each in value]
        return value if items == list(value) else type(value)(items)
    if type(value) is dict:  # its keys are data, as a tool's arguments are
        return {name: reworded(each, is_admin=is_admin) for name, each in value.items()}
    if not dataclasses.is_dataclass(value) or isinstance(value, type | Passage):
        return value
    changed = copy.copy(value)
    old = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    for name, new in reworded_fields(old, is_admin=is_admin, messages=_messages_of(value)).items():
        object.__setattr__(changed, name, new)
    return changed


def reworded_fields(fields: dict[str, Any], *, is_admin: bool, messages: set[str] = MESSAGE_FIELDS) -> dict[str, Any]:
    fields = {name: reworded(each, is_admin=is_admin, is_message=name in messages) for name, each in fields.items()}
    for name in fields.keys() & {"answer", "text"}:
        for ending, in_its_place in ON_A_PAGE.items() if isinstance(fields[name], str) else ():
            if fields[name].endswith(ending):
                fields[name] = fields[name].removesuffix(ending) + in_its_place
    return fields


def _messages_of(value: object) -> set[str]:
    if isinstance(value, MemoryRecord):  # its reason is the proposer's
        return {"notices"}
    if isinstance(value, TimelineStep):
        has_stopped = value.kind == "ended" and not value.title.startswith("Completed")
        return {"text"} if has_stopped or value.kind == "overflowed" else set()
    return MESSAGE_FIELDS
