"""Tables, computed results and unsupported sentences, in commands and evaluations."""

import json
import sys
from pathlib import Path

import pytest

from tests.citing import ANSWER, QUERY, QUESTION, UNBACKED, citing_agent, script
from tests.support import write
from wellread import Citation
from wellread.cli.documents import citation_view
from wellread.cli.terminal import Streamer, with_tables

APART = f"\n\nNot found in the sources:\n  - {UNBACKED}\n"


@pytest.fixture
def clerk(library, tmp_path, served):
    served(script)
    return citing_agent(library, tmp_path)


def test_an_agent_that_cites_is_shown_as_the_assistant_is(cli, clerk):
    run = cli.json("run", QUESTION, "--agent", clerk)
    assert (run["answer"], run["answered"], run["unsupported"]) == (ANSWER, True, [UNBACKED])
    assert [(each["query"], Path(each["files"][0]).name) for each in run["citations"]] == [(QUERY, "costs.csv")]
    assert cli.json("runs", "show", run["run"]).items() >= run.items()
    for shown in (
        cli.run("run", QUESTION, "--agent", clerk),
        cli.run("chat", "--agent", clerk, input=f"{QUESTION}\n"),
        cli.run("runs", "show", run["run"]),
        cli.run("ask", QUESTION, "--collection", "money"),
    ):
        source = shown.stdout.rpartition("[1] Computed from money/costs.csv\n")[2]
        assert QUERY in source and "\n    north   30\n" in source and APART in source


def test_an_evaluation_counts_unsupported_sentences_and_takes_a_result_as_a_citation(cli, clerk, tmp_path):
    case = {"question": QUESTION, "collection": "money", "sources": ["costs.csv"]}
    cases = [case | {"answer": {"cites": True, "avoids": "Zebulon"}}, case | {"answer": "Zebulon"}]
    file = write(tmp_path / "cases.jsonl", "\n".join(map(json.dumps, cases)))
    report = json.loads(cli.run("eval", file, "--agent", clerk, "--json").stdout)
    outcomes = [each for each in report["outcomes"] if each["part"] == "agent"]
    assert [(each["status"], each["unsupported"], each["scores"]["unsupported"]) for each in outcomes] == [
        ("passed", [UNBACKED], 1),
        ("failed", [UNBACKED], 1),
    ]
    for kind in ("html", "junit"):
        assert UNBACKED in Path(report["files"][kind]).read_text().partition("Not found in the sources")[2]
    run = cli.json("run", QUESTION, "--agent", clerk)["run"]
    assert cli.json("eval", "add", run)["case"]["fault"] == "guardrail"


@pytest.mark.parametrize(("count", "named"), [(0, "the collection"), (5000, "/0.txt, /1.txt, /2.txt and 4,997 more")])
def test_a_listing_of_no_file_or_of_thousands_takes_a_few_lines(count, named):
    files = [f"/{n}.txt" for n in range(count)]
    place = {"path": next(iter(files), None), "heading": [], "page": None, "sheet": None, "lines": None}
    cited = Citation(**place, text="\n".join(files), n=1, quote="", quote_lines=None, query="All files", files=files)
    lines = "\n".join(map(str, citation_view(vars(cited)))).split("\n")
    assert lines[:2] == [f"[1] Computed from {named}", "    All files"] and len(lines) < 20


@pytest.fixture
def terminal(capsys, monkeypatch):
    def of_width(width):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", str(width))

    return of_width


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_on_a_terminal_a_streamed_table_is_in_columns(terminal, capsys, size):
    terminal(80)
    text = f"{ANSWER}\n\nThat is a | b."
    with Streamer() as streamer:
        for start in range(0, len(text), size):
            streamer.write(text[start : start + size])
    drawn = "Here are the **totals**:\n\nteam    total\n──────────────\nnorth   30 [1]\nsouth   7 [1]\n\nThat is a | b."
    assert capsys.readouterr().out == f"{drawn}\n"
    assert with_tables(text) == drawn


def test_a_table_that_is_too_wide_or_ragged_loses_nothing(terminal):
    assert with_tables(ANSWER) == ANSWER
    terminal(24)
    wide = "| name | place |\n|-|-|\n| Ada of Lovelace | Marylebone |"
    assert with_tables(wide) == "name: Ada of Lovelace\nplace: Marylebone"
    assert with_tables(ragged := "| a |\n|-|\n| 1 | 2 |") == ragged
