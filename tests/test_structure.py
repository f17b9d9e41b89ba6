"""The package's structure, where the linters do not see it."""

import re
from collections import Counter
from graphlib import TopologicalSorter

import grimp

from tests.support import PROJECT

PACKAGE = PROJECT / "wellread"


def test_no_two_classes_have_one_name():
    sources = (file.read_text("utf-8") for file in PACKAGE.rglob("*.py"))
    counts = Counter(name for source in sources for name in re.findall(r"(?m)^class (\w+)", source))
    assert counts and [name for name, count in counts.items() if count > 1] == []


def test_the_flows_in_the_contributors_page_name_functions_that_exist():
    page = (PROJECT / "docs" / "contributing.md").read_text("utf-8")
    steps = re.findall(r"(?m)^\| \d+ \| `(\S+)` \| `(?:\w+\.)?(\w+)`", page)
    assert len(steps) == 21
    assert [step for step in steps if f"def {step[1]}(" not in (PACKAGE / step[0]).read_text("utf-8")] == []


def test_no_module_imports_itself_by_way_of_others():
    """The contract in pyproject.toml misses circles through a package's `__init__.py`."""
    graph = grimp.build_graph("wellread", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) >= imports.keys()  # a CycleError names the circle
