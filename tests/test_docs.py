"""The demo and the documentation's Python run as they are written."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import PROJECT
from wellread.assistant.quoting import DECLINED

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"(?s)```python\n(.*?)```(?:\s*```text\n(.*?)```)?")  # and its output, where … is any text
SNIPPETS = {page.name: SNIPPET.findall(page.read_text("utf-8")) for page in PAGES}


def test_the_demo_answers_two_questions_and_declines_the_third(home):
    done = subprocess.run(
        [sys.executable, PROJECT / "examples" / "demo.py"], capture_output=True, text=True, check=True
    )
    first, second, third = done.stdout.split("$ wellread ask")[1:]
    assert "14 hours" in first and "baking.md:" in first
    assert "six months" in second and "lease.txt:7" in second
    assert DECLINED in third and "nearest passages" in third
    assert not home.exists()


@pytest.mark.parametrize("page", [name for name, snippets in SNIPPETS.items() if snippets])
def test_the_python_in_a_page_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(PROJECT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, shown in SNIPPETS[page]:
        exec(code, names)
        assert re.fullmatch("(?s)" + ".*".join(map(re.escape, shown.split("…"))), capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
