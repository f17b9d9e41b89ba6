"""Histories and look-ups for the tests of memory."""

import itertools
from pathlib import Path

from tests.stores import postgres_files
from tests.support import indexed_terms
from wellread import Agent, ScriptedModel
from wellread.memory import intake

_ids = itertools.count()


def line(content, at=None, *, thread=None, role="user", **more):
    number = next(_ids)
    dated = {"at": at} if at else {}
    return {"id": f"m{number}", "thread": thread or f"t{number}", "role": role, "content": content} | dated | more


def read(text, interpreter, speaker=None):
    return intake.parse_message(intake.message("m", "t", "user", text, 1.8e9, "ada", speaker), interpreter)


def texts(records):
    return [each.text for each in records]


def facts(memory, **options):
    return texts(memory.list(kind="semantic", **options))


def remembering(memory, script=lambda request: "Done.", tools=(), window=200_000, **options):
    model = ScriptedModel(script, window=window)
    return Agent("Help.", list(tools), model=model, middleware=[memory.middleware()], **options), model


def all_of(request):
    return "\n".join([request.instructions, *(message.text for message in request.messages)])


def files_holding(home, word):
    """Whatever its case, and also as the index would stem it."""
    sought = word.lower()[:6].encode()
    files = {file: file.read_bytes() for file in home.rglob("*") if file.is_file()} | postgres_files()
    files["the index's terms"] = " ".join(indexed_terms(home)).encode()
    return sorted(Path(file).name for file, data in files.items() if sought in data.lower())
