import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.readers.parts_support import texts
from tests.support import read_file

MANUAL = """\
.. _top:

=========
 Ferries
=========

The :mod:`boat` module
======================
Run it::

    Not a title
    -----------

.. code-block:: python

   a = 1

   b = 2

----

.. include:: other.rst

Fares
=====

.. note:: Cash only.
"""


def test_sections_code_and_directives_keep_their_lines():
    document, module = read_file("a.rst", MANUAL), ("Ferries", "The boat module")
    assert document.title == "Ferries"
    assert [(each.kind, each.heading, each.line, each.text) for each in document.blocks if each.kind != "heading"] == [
        ("text", module, 9, "Run it::"),
        ("code", module, 11, "    Not a title\n    -----------"),
        ("code", module, 14, ".. code-block:: python\n\n   a = 1\n\n   b = 2"),
        ("text", module, 22, ".. include:: other.rst"),
        ("text", ("Ferries", "Fares"), 27, ".. note:: Cash only."),
    ]


@pytest.mark.parametrize(
    "table",
    [
        "+------+------+\n| To   | Fare |\n+======+======+\n| 東京 | four |\n|      | yen  |\n+------+------+",
        "====  ====\nTo    Fare\n====  ====\n東京  four\n      yen\n====  ====",
        ".. list-table::\n   * - To\n     - Fare\n   * - 東京\n     - four yen",
        '.. csv-table::\n   :header: "To", "Fare"\n\n   東京, "four\n   yen"',
    ],
)
def test_each_kind_of_table_gives_rows(table):
    block, after = read_file("a.rst", f"{table}\n\nAfter.").blocks
    assert (block.text, block.origins[-1], after.text) == (
        "| To | Fare |\n| - | - |\n| 東京 | four yen |",
        (4, 5),
        "After.",
    )


def test_merged_cells_stay_as_drawn():
    table = "+---+---+\n| both  |\n+---+---+\n| a | b |\n+---+---+"
    assert texts(read_file("a.rst", table)) == [table]


SHAPES = ["", "", "@", "  @", "@::", "=====", "-----", "===  ===", "+----+", "| @|", ".. code:: @", "   * - @"]
SHAPES += [".. list-table::", "     - @", ".. csv-table:: @", ".. note:: @"]


@given(st.lists(st.sampled_from(SHAPES), max_size=25))
def test_no_word_is_lost_or_misplaced(shapes):
    lines = [shape.replace("@", f"w{number:02}") for number, shape in enumerate(shapes, 1)]
    places = [
        (text, block.origins[offset] if block.origins else (block.line + offset,) * 2)
        for block in read_file("a.rst", "\n".join(lines)).blocks
        for offset, text in enumerate(block.text.split("\n"))
    ]
    for number, shape in enumerate(shapes, 1):
        found = [first <= number <= last for text, (first, last) in places if f"w{number:02}" in text]
        assert found == [True] * ("@" in shape)
