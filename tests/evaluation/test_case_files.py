"""Tables with titles above their header, and cases that name only a bad answer."""

import subprocess

import pytest

from tests.support import write
from wellread import UsageError
from wellread.evaluation import suites

TABLE = 'question,sources,answer\n"Why, then?",a.md,30\n'


@pytest.mark.parametrize(
    "title",
    [
        "Bakery questions,Q3 2024\nOwner:,Ada,draft\n\n",
        "Task,Check the bakery's answers\n",
        "Question\n",
        "Made by Ada; checked by Bob; not final; private\n",
        '"A title\non two lines",,\n',
        '"Unclosed title\n',
        "[Draft] questions\n",
        "--- questions ---\n",
    ],
)
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_titles_above_the_header_are_passed_over(tmp_path, title, separator):
    table = TABLE.replace(",", separator).replace(f"Why{separator}", "Why,")
    (case,) = suites.load(None, write(tmp_path / "c.csv", title + table)).cases
    assert case.plain() == {"question": "Why, then?", "sources": [{"path": "a.md"}], "answer": {"contains": ["30"]}}


def test_an_error_below_titles_names_the_files_own_line_and_a_misspelt_column(tmp_path):
    with pytest.raises(UsageError, match="line 4: there is no field 'soruces'"):
        suites.load(None, write(tmp_path / "c.csv", "Bakery,2024\n\nquestion,soruces\nWhy?,a.md\n"))


def test_a_row_above_the_header_that_could_be_a_case_is_not_dropped_silently(tmp_path, caplog):
    suites.load(None, write(tmp_path / "c.csv", "How?,b.md,40\n" + TABLE))
    assert "above the header, which is line 2, was left out" in caplog.text


@pytest.mark.parametrize("more", [{}, {"avoids": "cake"}])
def test_a_case_with_only_a_bad_answer_never_passes_without_a_judge(kitchen, cases, command, tmp_path, more):
    file = cases(
        {"id": "bad", "task": "menu", "answer": {"bad": "Sorry.", **more}},
        {"id": "good", "task": "json", "answer": "total"},
    )
    line = ("eval", file, "--agent", kitchen)
    report = command(*line, "--pin")
    assert [(each["status"], each["scores"].get("passed")) for each in report["outcomes"]] == [
        ("skipped", None),
        ("passed", 1),
    ]
    assert "skipped bad" in command(*line, as_json=False)
    assert command(*line)["comparison"]["absent"] == []
    write(tmp_path / "broken", "")
    assert command(*line, status=1)["comparison"]["parts"][0]["lost"] == ["bad"]


def test_git_leaves_out_what_an_evaluation_writes(kitchen, cases, command, tmp_path):
    command("eval", cases({"task": "json", "answer": "total"}), "--agent", kitchen)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    status = subprocess.run(["git", "status", "--porcelain"], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert "cases.jsonl" in status.stdout and "wellread-eval" not in status.stdout
