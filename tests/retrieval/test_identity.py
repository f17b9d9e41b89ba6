"""A passage's folders, dates and pages are a part of it."""

import os

import pytest

from tests.support import found, write
from wellread import Library, ScriptedModel
from wellread.retrieval.dates import dates_in

TERMS = (
    "# Terms\n\nWe keep the books and run the payroll each month. Invoices are payable within {} days of their date."
)


def index_is_sound(library):
    return library.services.index_sync.audit(library.services.retriever.existing("default")) is not None


def test_folders_below_the_root_are_indexed_and_those_above_are_not(library, docs):
    write(docs / "quince" / "orchard" / "walnuts" / "2026-03-04.md", "Pruned.")
    library.ingest(docs / "quince" / "orchard")
    assert (found(library, "walnut"), found(library, "march"), found(library, "quince")) == (["2026-03-04.md"],) * 2 + (
        [],
    )
    assert library.ingest(docs).embedded == 0
    assert found(library, "quince") == ["2026-03-04.md"] and index_is_sound(library)
    (docs / "quince").rename(docs / "medlar")
    assert library.ingest(docs, allow_mass_delete=True).embedded == 0
    assert (found(library, "quince"), found(library, "medlar")) == ([], ["2026-03-04.md"])


def test_a_model_is_told_each_passages_folders(home, docs):
    write(docs / "clients" / "Ashby" / "terms.md", TERMS.format(14))
    model = ScriptedModel(["Invoices are payable within 14 days [1]."])
    with Library(home, model=model) as library:
        library.ingest(docs)
        library.ask("When are invoices payable?")
    assert "[1] clients/Ashby/terms.md > Terms" in model.requests[0].messages[-1].text


@pytest.mark.parametrize(
    ("old", "new", "are_versions"),
    [
        ("A/terms.md", "B/terms.md", False),
        ("A/terms-2024.md", "B/terms-2025.md", False),
        ("2024/terms.md", "2025/terms.md", False),
        ("ashby.md", "birley.md", False),
        ("terms.md", "terms.markdown", False),
        ("2026-03-04.md", "2026-03-05.md", False),
        ("v1/terms.md", "v2/terms.md", True),
        ("Archive/terms.md", "terms.md", True),
    ],
)
def test_versions_need_more_than_one_name_or_a_clock(library, docs, old, new, are_versions):
    for name, days in ((old, 14), (new, 60)):
        os.utime(write(docs / name, TERMS.format(days)), ((20_000 + days) * 86_400,) * 2)
    library.ingest(docs)
    assert library.search("When are invoices payable?")[0].older == [str(docs / old)] * are_versions


@pytest.mark.parametrize(
    ("text", "dates"),
    [
        ("log/2026/03/04", [(2026, 3, 4)]),
        ("scan_20260304", [(2026, 3, 4)]),
        ("on 4.3.2026.", [(2026, 3, 4)]),
        ("03/04/2026", [(2026, 4, 3), (2026, 3, 4)]),
        ("the 4th of March, 2026", [(2026, 3, 4)]),
        ("on Mar 4th and in March 2025", [(None, 3, 4), (2025, 3, None)]),
        ("4 marca 2026 i 5. März", [(2026, 3, 4), (None, 3, 5)]),
        ("2026年3月4日", [(2026, 3, 4)]),
        ("pay-2026-03 FY2019", [(2026, 3, None), (2019, None, None)]),
        ("2 may enter, at 12026 or 3.2026 or 2026.55 each", []),
    ],
)
def test_dates_are_read_in_their_usual_forms(text, dates):
    assert [(each.year, each.month, each.day) for each in dates_in(text, any_language=True)] == dates
