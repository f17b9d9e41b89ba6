"""A figure must come from the source that the sentence names, even if only a label has the name."""

import pytest

from tests.assistant.verifier.test_verdicts import checked, verdicts
from wellread.assistant.verifier.verdicts import SourceText

FEES = "The monthly retainer is £{}. Extra work is billed at £{} per hour."
SECTIONS = [
    ("harlow", "1. Fees", FEES.format("2,400", 85)),
    ("brightside", "1. Fees", FEES.format("1,750", 95)),
    ("okafor", "1. Fees", FEES.format("3,100", 85)),
    ("harlow", "2. Payment", "Invoices are payable within 30 days."),
    ("brightside", "2. Payment", "Invoices are payable within 14 days."),
    ("harlow", "3. Termination", "Either party may terminate with two months' written notice."),
    ("okafor", "3. Termination", "Either party may terminate with three months' written notice."),
]
CLIENTS = [
    SourceText(n, text, f"clients/{client}/agreement.md > Service agreement > {heading}")
    for n, (client, heading, text) in enumerate(SECTIONS, 1)
]
COMPARE = "Compare the fees of Harlow and Brightside."


@pytest.mark.parametrize(
    ("answer", "true", "false"),
    [
        ("Harlow's monthly retainer is £{} [1].", ["2,400"], ["1,750"]),
        ("Harlow's invoices are payable within {} days.", [30], [14]),
        ("Harlow may terminate with {} months' written notice.", ["two"], ["three"]),
        ("The invoices of {} are payable within 14 days.", ["Brightside"], ["Okafor"]),
        ("Harlow's retainer is £{} and Brightside's is £{}.", ["2,400", "1,750"], ["1,750", "2,400"]),
        ("The retainer is £{} for Harlow, and £{} for Brightside.", ["2,400", "1,750"], ["1,750", "2,400"]),
        ("### Brightside\n- Monthly retainer: £{}", ["1,750"], ["2,400"]),
        ("| Term | Harlow | Brightside |\n|-|-|-|\n| Payment terms | {} days | {} days |", [30, 14], [14, 30]),
        ("The two agreements:\n\n| Term | Harlow | Brightside |\n|-|-|-|\n| Payment | {} days | 14 days |", [30], [14]),
        ("| Client | Retainer | Per hour |\n|-|-|-|\n| Harlow | £2,400 | £{} |", [85], [95]),
        ("Harlow's retainer is £{} a year.", ["28,800"], ["21,000"]),
        ("Harlow's monthly retainer is £{} higher than Brightside's.", [650], ["1,350"]),
        ("{} pays £650 more per month than {}.", ["Harlow", "Brightside"], ["Brightside", "Harlow"]),
        ("Brightside pays £650 {} per month than Harlow.", ["less"], ["more"]),
        ("Brightside's rate per hour is £10 {} than Harlow's.", ["higher"], ["lower"]),
    ],
)
def test_one_clients_figure_does_not_pass_as_anothers(answer, true, false):
    assert [each.reason for each in checked(answer.format(*true), CLIENTS, COMPARE) if each.reason] == []
    assert verdicts(answer.format(*false), CLIENTS, COMPARE)[-1] == "unsupported"


@pytest.mark.parametrize(
    "answer",
    [
        "At £1,750 a month, Brightside's retainer is lower than Harlow's.",
        "Brightside's retainer is lower, at £1,750 against Harlow's £2,400.",
        "Harlow's retainer is £2,400. Brightside is billed £95 per hour. Its monthly retainer is £1,750.",
        "Harlow's and Brightside's monthly retainers come to £4,150.",
        "Harlow's retainer is £2,400. Brightside's retainer is £1,750. Harlow's retainer is £650 higher.",
        "The monthly retainers range from £1,750 to £3,100.",
    ],
)
def test_a_true_sentence_about_several_clients_passes(answer):
    assert set(verdicts(answer, CLIENTS, COMPARE)) == {"supported"}


def test_the_question_names_the_subject_if_the_answer_does_not():
    found = [verdicts(f"The retainer is £{n}.", CLIENTS, "whats the okafor retainer") for n in ("3,100", "2,400")]
    assert found == [["supported"], ["unsupported"]]


def test_a_figure_that_two_clients_have_is_cited_from_the_named_one():
    (own,) = checked("Okafor's extra work is billed at £85 per hour [1].", CLIENTS)
    assert own.text == "Okafor's extra work is billed at £85 per hour [3]."


def test_a_source_about_no_client_backs_a_figure_for_any():
    terms = SourceText(8, "Late invoices carry a charge of £40.", "terms.md")
    assert verdicts("Harlow's late invoices carry a charge of £40.", [*CLIENTS, terms]) == ["supported"]


@pytest.mark.parametrize(
    ("label", "first", "second"),
    [
        ("report_{}.pdf, page 2", "2023", "2024"),
        ("sites.xlsx, sheet {}", "Leeds", "York"),
        ("a.md > {}", "Leeds", "York"),
    ],
)
@pytest.mark.parametrize("text", ["Sales were £{}.", "| Item | Amount |\n|-|-|\n| Sales | £{} |\n| Rent | £90 |"])
def test_years_sheets_and_titles_are_subjects_too(label, first, second, text):
    evidence = [
        SourceText(1, text.format(700), label.format(first)),
        SourceText(2, text.format(820), label.format(second)),
    ]
    found = [verdicts(f"In {each}, sales were £700.", evidence) for each in (first, second)]
    assert found == [["supported"], ["unsupported"]]


def test_a_number_can_be_the_subject():
    totals = {2042: "2,655", 2047: "3,160"}
    evidence = [SourceText(n, f"Invoice INV-{n}\n\nTotal: £{total}", f"INV-{n}.txt") for n, total in totals.items()]
    found = [verdicts(f"- INV-2042: £2,655\n- INV-2047: £{total}", evidence) for total in totals.values()]
    assert found == [["supported", "unsupported"], ["supported", "supported"]]
