import json
import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.stores import sqlite_only
from tests.support import NOTES, posix_only, prose, write


@pytest.fixture
def ingested(library):
    library.ingest(NOTES)


def test_the_json_has_the_promised_fields(cli, docs):
    file = write(docs / "ferry.md", "# Ferry\n\nThe ferry leaves at six.\n")
    write(docs / "bad.pdf", "%PDF-1.4 x")
    passage = {
        "path": str(file),
        "text": "The ferry leaves at six.",
        "heading": ["Ferry"],
        "page": None,
        "sheet": None,
        "lines": [3, 3],
    }

    report = cli.json("ingest", "docs", status=1)
    assert {
        "added": 1,
        "updated": 0,
        "unchanged": 0,
        "removed": 0,
        "chunks": 1,
        "warnings": [],
    }.items() <= report.items()
    assert [set(problem) for problem in report["problems"]] == [{"path", "reason"}]
    assert cli.json("show", "docs/ferry.md") == {"path": str(file), "chunks": [passage]}
    result = cli.json("search", "ferry", "-k", 3)
    assert result["query"] == "ferry" and [
        passage.items() <= each.items() and "score" in each for each in result["hits"]
    ] == [True]
    answer = cli.json("ask", "When does the ferry leave?", "--user", "someone", "--thread", "t1")
    assert (answer["answered"], answer["answer"]) == (True, "“The ferry leaves at six.” [1]")
    assert (passage | {"n": 1}).items() <= answer["citations"][0].items()
    assert cli.json("status")["collections"][0]["documents"] == 1
    assert cli.json("remove", file)["removed"] == 1
    assert "damaged" in cli.json("show", "docs/bad.pdf", status=1)["error"]


def test_common_flags_stand_before_or_after_the_command(cli, tmp_path, home):
    cli.json("--home", tmp_path / "other", "--collection", "shop", "ingest", NOTES)
    hits = cli.json("search", "the", "rent", "--type", "txt", "--home", tmp_path / "other", "--collection", "shop")[
        "hits"
    ]
    assert {os.path.basename(hit["path"]) for hit in hits} == {"lease.txt"}
    assert not home.exists()


@pytest.mark.parametrize(("command", "field"), [("search", "hits"), ("ask", "citations")])
def test_a_dash_answers_each_line_before_the_next_is_sent(cli, ingested, command, field):
    with cli.start(command, "-") as process:
        for line, expected in (
            ("How much is the rent?", "1,850"),
            ("", "empty"),
            ("Who sweeps the chimney?", "October"),
        ):
            print(line, file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert expected in (reply[field][0]["text"] if line else reply["error"])
        assert process.communicate() == ("", "")
    assert process.returncode == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_queries_may_come_from_a_windows_file(cli, ingested, encoding):
    done = cli.run(
        "search", "-", "--mode", "bm25", input="cafés\r\nrent".encode(encoding), encoding=None, env={"LC_ALL": "C"}
    )
    assert [json.loads(line)["query"] for line in done.stdout.splitlines()] == ["cafés", "rent"]


@pytest.mark.parametrize(
    "words",
    [
        ["search"],
        ["serach", "x"],
        ["search", "x", "-k", "0"],
        ["search", " "],
        ["ask", "x", "--since", "soon"],
        ["ingest"],
        ["status", "--jobs", "0"],
    ],
)
def test_wrong_usage_exits_2(cli, words):
    assert cli.json(*words, status=2)["error"]


@sqlite_only
def test_a_traceback_needs_debug(cli, home):
    write(home / "wellread.db", "damage" * 100)
    plain, debug = cli.run("status"), cli.run("status", "--debug")
    assert (plain.returncode, plain.stdout, "Traceback" in plain.stderr) == (1, "", False)
    assert (debug.returncode, "Traceback" in debug.stderr) == (1, True)


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "wellread", "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "ingest" in done.stdout and "click" in done.stderr
    assert re.findall("numpy|sqlalchemy|rich|onnxruntime|pydantic", done.stderr) == []


@posix_only
def test_documents_and_file_names_cannot_drive_the_terminal(cli, docs):
    attack = "\x1b[2J\x1b]0;title\x07\x9b31m\x08\u202e"
    padding = prose(0, 3)
    file = write(
        docs / f"a{attack}.md", f"# H{attack}\n\nThe ferry{attack} leaves at [bold]six[/bold] :boat:. {padding}"
    )
    write(docs / f"b{attack}.pdf", "x")
    commands = [
        ["ingest", docs],
        ["ask", "When does the ferry leave?"],
        ["search", "ferry"],
        ["show", file],
        ["status"],
    ]
    outputs = [
        cli.run(*words) for words in [*commands, ["show", docs / attack], ["remove", file], ["remove", "--undo", file]]
    ]
    for done in outputs:
        printed = done.stdout + done.stderr
        assert printed and printed.replace("\n", "").isprintable()
    assert "The ferry leaves at [bold]six[/bold] :boat:." in outputs[1].stdout
    assert "docs/a.md:3" in outputs[1].stdout


def test_a_narrow_locale_does_not_end_a_command(cli, ingested):
    done = cli.run("ask", "How long does the sourdough proof?", env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and "14 hours" in done.stdout


@posix_only
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_ends_quietly(cli, ingested, flags):
    with cli.start("search", "rent", *flags) as process:
        process.stdout.close()
        assert process.stderr.read() == ""


@posix_only
def test_a_terminal_shows_files_rate_and_time_left(cli, docs, monkeypatch):
    for number in range(150):
        write(docs / f"{number}.md", prose(number, 15))
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    with cli.start("ingest", docs, "--json", stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as display, suppress(OSError):  # Linux ends a terminal with an error
            while piece := display.read(65536):
                shown += piece
        assert json.loads(process.stdout.read())["added"] == 150
    assert re.search(rb"\d+/150 files, [\d.]+ files/s, \d:\d\d:\d\d left", shown)
