import pytest

from wellread.assistant.checking.markers import renumbered, without_markers


def test_renumbering_leaves_code_and_a_sources_own_brackets():
    text = "Use `a[1]` or b[2], as in “Smith [3] says” [1][2].\n```\nc [1]\n```\n[2]"
    assert renumbered(text, lambda n: n + 4) == text.replace("” [1][2]", "” [5][6]").replace("```\n[2]", "```\n[6]")


def test_two_markers_that_become_one_are_written_once():
    assert renumbered("So [1][2].", lambda n: 7) == "So [7]."


@pytest.mark.parametrize(
    "marker", ["[1]", "[1, 2]", "[1-3]", "【1】", "[^1]", "(source 2)", "[passage 2]", "[1], [2]", "(Sources 1 and 2)"]
)
def test_a_marker_goes_with_the_space_before_it(marker):
    assert without_markers(f" It is due {marker}.") == " It is due."


def test_other_brackets_stay():
    assert without_markers("In [2019] step (2) set x[0].") == "In [2019] step (2) set x[0]."
