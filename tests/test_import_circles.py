"""Circles through a package's `__init__.py`, which the contract in pyproject.toml does not see."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("wellread", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) >= imports.keys()  # a CycleError names the circle
