import os

from tests.support import write
from wellread.paths import Subtrees, as_spelled_on_disk


def test_a_path_gets_the_case_and_accents_that_it_has_on_disk(docs):
    file = write(docs / "Notes" / "Cafe\u0301.md", "Text.")
    assert as_spelled_on_disk(str(docs / "notes" / "caf\u00e9.MD")) == str(file)


def test_a_subtree_ends_at_a_separator():
    notes = os.path.abspath("notes")
    assert notes in Subtrees([notes]) and os.path.join(notes, "a", "b.md") in Subtrees([notes])
    assert notes + "2" not in Subtrees([notes])
