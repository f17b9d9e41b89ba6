"""What users' programs rely on. surface.json lists it, and may only grow: a removal needs an upgrade step."""

import dataclasses
import inspect
import json
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.server.conftest import serve  # noqa: F401
from wellread.cli import main
from wellread.settings import load_settings

SURFACE = json.loads(Path(__file__).with_name("surface.json").read_text("utf-8"))


def test_each_command_has_its_flags(capsys):
    missing = {}
    for command, flags in SURFACE["commands"].items():
        try:
            status = main([*command.split(), "--help"])
        except SystemExit as stop:
            status = stop.code
        shown = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", capsys.readouterr().out))
        if status or set(flags) - shown:
            missing[command] = status or set(flags) - shown
    assert missing == {}


def test_each_setting_has_its_default(home):
    settings = load_settings(home)
    assert {name: json.loads(json.dumps(getattr(settings, name))) for name in SURFACE["defaults"]} == SURFACE[
        "defaults"
    ]
    assert [name for name in SURFACE["other settings"] if not hasattr(settings, name)] == []


def test_each_route_is_served_with_its_fields(serve):  # noqa: F811
    client = serve().http()
    document = client.get("/openapi.json").json()

    def fields_of(node, seen=frozenset()):
        """The names of all parameters and of all fields, however deep."""
        if isinstance(node, list):
            return {name for each in node for name in fields_of(each, seen)}
        if not isinstance(node, dict):
            return set()
        if (reference := node.get("$ref")) and reference not in seen:
            return fields_of(document["components"]["schemas"][reference.rpartition("/")[2]], seen | {reference})
        own = {*node.get("properties", ()), *([node["name"]] if "in" in node else [])}
        return own | fields_of(list(node.values()), seen)

    served = {
        f"{method.upper()} {path}": fields_of(operation)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }
    missing = {route: set(fields) - served.get(route, set()) for route, fields in SURFACE["routes"].items()}
    assert SURFACE["routes"].keys() <= served.keys() and not any(missing.values()), missing
    assert [page for page in SURFACE["pages"] if client.get(page).status_code != 200] == []


@pytest.mark.parametrize("name", SURFACE["python"])
def test_each_public_name_has_its_members_and_parameters(name):
    thing = resolve_name(name)
    fields = {each.name for each in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else set()
    for member, parameters in SURFACE["python"][name].items():
        if parameters is None:
            assert member in fields or hasattr(thing, member), member
        else:
            found = inspect.signature(getattr(thing, member) if member else thing).parameters
            assert [each for each in found if each in parameters] == parameters, member
