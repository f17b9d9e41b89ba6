from datetime import date, datetime

import pytest

from wellread.retrieval.periods import period_in

A_FRIDAY = datetime(2026, 12, 25, 15).timestamp()


@pytest.mark.parametrize(
    ("text", "first", "end"),
    [
        ("What did I say last week?", "2026-12-14", "2026-12-21"),
        ("in the past month", "2026-11-25", "2026-12-26"),
        ("last month", "2026-11-01", "2026-12-01"),
        ("Who came in May?", "2026-05-01", "2026-06-01"),
        ("in May 2023", "2023-05-01", "2023-06-01"),
        ("on 8 May, 2023", "2023-05-08", "2023-05-09"),
        ("on May 8th", "2026-05-08", "2026-05-09"),
        ("on 29 February", "2024-02-29", "2024-03-01"),
        ("2024-03-05", "2024-03-05", "2024-03-06"),
        ("two weeks ago", "2026-12-08", "2026-12-15"),
        ("last Tuesday", "2026-12-22", "2026-12-23"),
        ("last weekend", "2026-12-19", "2026-12-21"),
        ("yesterday", "2026-12-24", "2026-12-25"),
        ("in 2023", "2023-01-01", "2024-01-01"),
        ("since March", "2026-03-01", "2999-01-01"),
    ],
)
def test_a_period_is_read(text, first, end):
    assert [str(date.fromtimestamp(each)) for each in period_in(text, A_FRIDAY).intervals[0]] == [first, end]


@pytest.mark.parametrize("text", ["May I go?", "Ask June", "Order 2023 boxes", "It is a long march", "2024-13-45"])
def test_other_words_name_no_period(text):
    assert period_in(text, A_FRIDAY) is None
