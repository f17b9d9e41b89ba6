from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from wellread.ingest.readers.sheets.number_formats import built_in_format, format_iso_date, format_number, format_text

ACCOUNTING = r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'
SCALED = '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0'


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1 / 3, "General", "0.33333333333"),
        (4006381333931.0, "General", "4006381333931"),
        (0.00002, "General", "0.00002"),
        (1.5e22, "General", "1.5E+22"),
        (2.675, "0.00", "2.68"),
        (-0.004, "0.00", "0.00"),
        (1234567.891, "#,##0.0", "1,234,567.9"),
        (0.285, "0%", "29%"),
        (7, "000", "007"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        (-1234.5, ACCOUNTING, "$(1,234.50)"),
        (0, ACCOUNTING, "$-"),
        (-5, "$#,##0", "-$5"),
        (-5, "0;[Red]0", "-5"),
        (1234.5, r"#,##0.00\ [$€-407]", "1,234.50 €"),
        (12345678, SCALED, "12.3M"),
        (1250, SCALED, "1.3K"),
        (-12, SCALED, "-12"),
        (3, '0 "days"', "3 days"),
        (3.5, 'General" kg"', "3.5 kg"),
        (99999, "0.00E+00", "1.00E+05"),
        (12345, "##0.0E+0", "12.3E+3"),
        (2.75, "# ?/?", "2 3/4"),
        (0.4, "?/8", "3/8"),
        (42, "@", "42"),
        (45355.75, built_in_format(14), "2024-03-04"),
        (45355.75, built_in_format(22), "2024-03-04 18:00"),
        (45355, r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy", "2024-03-04"),
        (45355, '[$-411]ggge"年"m"月"d"日"', "2024-03-04"),
        (45355, "dd/mm/yyyy", "04/03/2024"),
        (45355, "dddd, d mmmm yy", "Monday, 4 March 24"),
        (59, "yyyy-mm-dd", "1900-02-28"),
        (1e9, "yyyy-mm-dd", "1000000000"),
        (0.354166666667, "h:mm AM/PM", "8:30 AM"),
        (1.5, "[h]:mm", "36:00"),
        (-0.25, "[h]:mm", "-6:00"),
        (61.25 / 86_400, "mm:ss.00", "01:01.25"),
    ],
)
def test_a_number_is_shown_as_its_format_says(value, code, text):
    assert format_number(value, code) == text


def test_days_may_count_from_1904():
    assert format_number(43893, "yyyy-mm-dd", from_1904=True) == "2024-03-04"


def test_text_and_iso_dates_take_formats_too():
    assert format_text("Ada", '0;0;0;"Dr "@') == "Dr Ada"
    assert format_text("Ada", ACCOUNTING) == "Ada"
    assert format_iso_date("2024-03-04T00:00:00.000", "d mmm") == "4 Mar"
    assert format_iso_date("1899-12-31T08:30:00.000", "h:mm") == "8:30"


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.floats(), st.lists(st.sampled_from([*'0#?.,%/;@"\\_*[]ymdhse 8-', "E+", "[h]", "[<1]", "AM/PM", "General"])))
def test_no_format_fails(value, pieces):
    assert len(format_number(value, "".join(pieces))) < 2000


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.integers(-(10**14), 10**14))
def test_cents_survive_a_float(cents):
    assert format_number(cents / 100, "#,##0.00") == f"{Decimal(cents) / 100:,.2f}"
