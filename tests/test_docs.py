"""The demo and the documentation's Python run as they are written."""

import re
import shutil
import subprocess
import sys
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from tests.support import PROJECT

PAGES = ["README.md", *sorted(page.relative_to(PROJECT).as_posix() for page in (PROJECT / "docs").rglob("*.md"))]
SNIPPET = re.compile(r"(?s)```python\n(.*?)```(?:\s*```text\n(.*?)```)?")  # and its output, where … is any text
SNIPPETS = {page: SNIPPET.findall((PROJECT / page).read_text("utf-8")) for page in PAGES}


def links(file):
    """The targets of a page's links and pictures, except those on other sites."""
    tokens = MarkdownIt("js-default").parse(file.read_text("utf-8"))
    targets = [child.attrs.get("href") or child.attrs.get("src") for token in tokens for child in token.children or []]
    return [target for target in targets if target and not target.startswith("http")]


def anchors(file):
    """The anchors that GitHub gives to a page's headings."""
    tokens = MarkdownIt().parse(file.read_text("utf-8"))
    headings = [text.content for token, text in pairwise(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_demo_answers_two_questions_and_declines_the_third(home):
    done = subprocess.run(
        [sys.executable, PROJECT / "examples" / "demo.py"], capture_output=True, text=True, check=True
    )
    first, second, third = done.stdout.split("$ wellread ask")[1:]
    assert "14 hours" in first and "baking.md:" in first
    assert "six months" in second and "lease.txt:7" in second
    assert "No document mentions World Cup." in third and "nearest passages" in third
    assert not home.exists()


@pytest.mark.parametrize("page", [name for name, snippets in SNIPPETS.items() if snippets])
def test_the_python_in_a_page_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(PROJECT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, shown in SNIPPETS[page]:
        exec(code, names)
        assert re.fullmatch("(?s)" + ".*".join(map(re.escape, shown.split("…"))), capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_their_headings(page):
    file = PROJECT / page
    for link in links(file):
        path, _, anchor = link.partition("#")
        target = file.parent / path if path else file
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_guide_and_reference_page():
    pages = {page for page in PAGES if page.startswith(("docs/guides/", "docs/reference/"))}
    assert pages - set(links(PROJECT / "README.md")) == set()
