import json
import logging
import os
from unittest import mock

import pytest

from tests.cli.conftest import served  # noqa: F401
from tests.support import write
from wellread.cli import main

KITCHEN = '''
import os, pathlib
from wellread import Agent, ScriptedModel, ToolCall, tool

HERE = pathlib.Path(__file__).parent

def leave(line):
    with open(HERE / "trace", "a") as file:
        file.write(line + "\\n")

@tool(effects="none")
def get_menu(restaurant: str) -> list[str]:
    """List the dishes."""
    leave("get_menu")
    return ["soup", "stew"]

@tool(approval=True)
def place_order(dish: str, quantity: int = 1) -> str:
    """Order a dish."""
    leave("place_order")
    return f"Ordered {dish}."

@tool
def refund() -> str:
    """Give the money back."""
    leave("refund")
    return "Refunded."

@tool(effects="none")
def get_hours() -> str:
    """Tell the opening hours."""
    raise OSError("the calendar is down")

def script(request):
    last, task = request.messages[-1], [each.text for each in request.messages if each.role == "user"][-1]
    leave(f"model {task}")
    if task == "crash" and not (HERE / "mended").exists():
        os._exit(9)
    if task == "json":
        return {"total": 3}
    if task == "recap":
        return " / ".join(each.text for each in request.messages)
    if last.role != "tool":
        wanted = {"refund": ToolCall("refund"), "hours": ToolCall("get_hours")}
        return wanted.get(task, ToolCall("get_menu", {"restaurant": "Luna"}))
    if last.text.startswith("[") and task == "order":
        return ToolCall("place_order", {"dish": last.text.split('"')[1], "quantity": 2})
    return "Sorry." if (HERE / "broken").exists() else f"Result: {last.text}"

agent = Agent("Help.", [get_menu, place_order, refund, get_hours], model=ScriptedModel(script), name="kitchen")
'''


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """The command line in this process, which spares each call the loading of the models."""
    monkeypatch.chdir(tmp_path)
    for name in ("handlers", "propagate", "level"):  # `main` sets these
        monkeypatch.setattr(logging.getLogger("wellread"), name, getattr(logging.getLogger("wellread"), name))

    def call(*words, status=0, as_json=True):
        capfd.readouterr()
        with mock.patch.dict(os.environ):
            ended = main([*map(str, words), *["--json"] * as_json])
        out, errors = capfd.readouterr()
        assert (ended, "Unexpected" in errors) == (status, False), (out[-2000:], errors)
        return json.loads(out) if as_json else out

    return call


@pytest.fixture
def cases(tmp_path):
    return lambda *rows, name="cases.jsonl": write(tmp_path / name, "".join(json.dumps(each) + "\n" for each in rows))


@pytest.fixture
def kitchen(tmp_path):
    return write(tmp_path / "kitchen.py", KITCHEN)


@pytest.fixture
def trace(tmp_path):
    return lambda: (tmp_path / "trace").read_text().splitlines()
