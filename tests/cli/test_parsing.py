"""What each command gets from its command line."""

import json
import shlex

import pytest

from wellread.cli import main
from wellread.cli.options import CliCommand


@pytest.fixture
def parsed(monkeypatch):
    """Records the command and its values, in place of running it."""
    seen = {}

    def record(command, context):
        seen.update(context.params, command=context.command_path, **context.obj.overrides(), json=context.obj.json)

    monkeypatch.setattr(CliCommand, "invoke", record)
    return seen


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("search notice -k 3 period", {"query": "notice period", "k": 3}),
        ("search -k=3 -- -x --json", {"query": "-x --json", "k": 3, "json": False}),
        ("search -5 degrees --tag a --tag=b", {"query": "-5 degrees", "tag": ("a", "b")}),
        ("memory add '- buy milk' --user '-a b'", {"text": "- buy milk", "user": "-a b"}),
        ("--home a runs --json list --home b", {"home": "b", "json": True}),
        ("status --collection a --collection b", {"collection": "b"}),
        ("review --by sam --user ada approve p1 --user bo", {"by": "sam", "user": "bo"}),
        ("review", {"command": "wellread review"}),
        ("eval", {"command": "wellread eval run", "cases": None}),
        ("eval --home add cases.jsonl --pin", {"command": "wellread eval run", "cases": "cases.jsonl", "home": "add"}),
        ("eval --json cases", {"command": "wellread eval cases", "json": True}),
        ("serve --watch --port 0", {"watch": ("",), "port": 0}),
        ("serve --watch a b --port 0", {"watch": ("",), "paths": ("a", "b"), "port": 0}),
        ("mark --no-trusted", {"trusted": False, "local_only": None}),
    ],
)
def test_a_command_gets_its_values(parsed, line, expected):
    assert main(shlex.split(line)) == 0
    assert {name: parsed[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("memory forget m1 --user --dry-run", "--user needs a value"),
        ("--home --debug status", "--home needs a value"),
        ("search rent --mod bm25", "See `wellread search --help`"),
        ("serach rent", "Did you mean 'search'?"),
        ("runs", "See `wellread runs --help`"),
        ("ingest . --watch --dry-run", "either --watch or --dry-run"),
        ("eval tune --reset --dry-run", "either --dry-run or --reset"),
        ("serve notes", "put --watch before it"),
    ],
)
def test_wrong_usage_is_refused_before_the_home_is_opened(capsys, home, line, expected):
    assert main([*shlex.split(line), "--json"]) == 2
    assert expected in json.loads(capsys.readouterr().out)["error"]
    assert not home.exists()
