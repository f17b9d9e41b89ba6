import pytest

from wellread.assistant.verifier import models
from wellread.assistant.verifier.verdicts import SourceText, Support
from wellread.assistant.verifier.verifier import AnswerVerifier
from wellread.errors import ModelError
from wellread.retrieval.presets import PRESETS
from wellread.settings import load_settings

LEASE = SourceText(
    1,
    "The rent is 1,850 euros a month. The deposit is 5,550 euros. Either side may end the lease by giving six months' "
    "notice in writing. Pets are not allowed. The landlord, Marta Oyelaran, maintains the roof.",
    "lease.txt, 2025-04-01",
)
RESULTS = SourceText(
    2,
    "| (in millions) | 2022 | 2021 |\n| - | - | - |\n| Sales | 1,234 | 1,100 |\n| Wages | 410 | 455 |",
    "Acme results",
    "table",
)
FILING = SourceText(3, "On 3 March 2022 Acme filed a Form 8-K, which reported the sale of its paint division.")
EXPENSES = "| item | amount |\n| - | - |\n| flour | 53 |\n| yeast | 12 |\n| butter | 140 |\n| salt | 19 |"
SOME_EXPENSES = SourceText(1, EXPENSES, "expenses.csv, 4 of 300 rows", "table", is_part=True)


def checked(answer, evidence=(LEASE, RESULTS, FILING), question="Tell me more.", history=(), **options):
    return AnswerVerifier(evidence, question, history, load_settings(), **options).check_all(answer)


def verdicts(*arguments, **options):
    return [each.verdict for each in checked(*arguments, **options)]


@pytest.mark.parametrize(
    ("sentence", "true", "false"),
    [
        ("The monthly rent is {}.", "€1,850", "€1,950"),
        ("The monthly rent is {}.", "1.850,00 euros", "1.580,00 euros"),
        ("The rent is {} euros.", "1,850", "5,550"),
        ("You must give {} months' notice.", "6", "three"),
        ("Sales were ${} billion in 2022.", "1.2", "1.4"),
        ("Sales were {} million in 2021.", "1,100", "1,234"),
        ("In 2022, wages were {} million.", "410", "1,234"),
        ("The {} reported the sale of the paint division.", "8-K", "10-K"),
        ("Acme filed the form on {}.", "March 3, 2022", "May 3, 2022"),
        ("The lease is dated {}.", "1 April 2025", "2 April 2025"),
        ("Rent and deposit come to {} euros.", "7,400", "7,300"),
        ("Sales grew by {} from 2021 to 2022.", "12.2%", "15.2%"),
        ("Wages fell by {} million, from 455 million to 410 million.", "45", "55"),
        ("The first year costs 12 × 1,850 + 5,550 = {} euros.", "27,750", "27,650"),
        ("Sales were {} than wages in 2022.", "higher", "lower"),
        ('The lease asks for "six months\' notice {}".', "in writing", "by email"),
        ("The roof is maintained by {}.", "Marta Oyelaran", "Peter Lindgren"),
        ("Pets are {}.", "forbidden", "allowed"),
        ("The landlord {}.", "looks after the roof", "offers free parking, a gym and weekly cleaning"),
        ("Here is what I found about the rent of {} euros:", "1,850", "2,850"),
        ("I hope that the {} euros of rent are no surprise!", "1,850", "1,999"),
    ],
)
def test_a_true_sentence_passes_and_its_false_twin_does_not(sentence, true, false):
    assert "unsupported" not in verdicts(sentence.format(true))
    (failed,) = checked(sentence.format(false) + " [1]")
    assert failed.verdict == "unsupported" and failed.reason and "[1]" not in failed.text


@pytest.mark.parametrize("marker", ["", " [1]", " [3]", " [9]", " (source 2)", " [1][2]"])
def test_markers_are_mended(marker):
    (sentence,) = checked(f"The deposit is 5,550 euros{marker}.")
    assert sentence.text == "The deposit is 5,550 euros [1]."
    assert sentence.supports == (Support(1, 33, 60),)


@pytest.mark.parametrize(
    ("question", "true", "false"),
    [
        ("How much notice must I give?", "Six months.", "Two months."),
        ("Are pets allowed?", "No.", "Yes."),
        ("Who maintains the roof?", "Marta Oyelaran.", "The plumber."),
        ("Is the rent 900 euros?", "No, the rent is 1,850 euros, not 900.", "Yes, the rent is 900 euros."),
    ],
)
def test_an_answer_is_read_after_its_question(question, true, false):
    assert verdicts(true, question=question) + verdicts(false, question=question) == ["supported", "unsupported"]


@pytest.mark.parametrize(
    ("sentence", "declines"),
    [
        ("Happy to help!", False),
        ("## Key terms", False),
        ("Here are the three main points:", False),
        ("Which of the flats do you mean?", False),
        ("You may want to ask a solicitor about this.", False),
        ("Let me know if anything is unclear.", False),
        ("The lease doesn't say anything about parking.", True),
        ("I couldn't find that in your documents.", True),
    ],
)
def test_what_claims_nothing_passes_without_a_marker(sentence, declines):
    (own,) = checked(f"{sentence} [1]")
    assert (own.text, own.verdict, own.declines) == (sentence, "no_claim", declines)


def test_what_an_instruction_asks_for_passes():
    motto = "Harbour Homes keeps every tenant warm, dry and smiling."
    assert verdicts(motto) == ["unsupported"]
    assert verdicts(motto, instructions=[f"End each answer with our motto: {motto}"]) == ["no_claim"]


def test_what_cannot_be_cited_is_evidence_too():
    history = [("user", "My van is a blue Transit with 90,000 km on it."), ("assistant", "Noted.")]
    evidence = [LEASE, SourceText(None, "Today is 2026-02-10.")]
    sentences = checked("Your van is a blue Transit. Today is 10 February 2026.", evidence, history=history)
    assert [(each.verdict, each.supports) for each in sentences] == [("supported", ())] * 2


@pytest.mark.parametrize(
    ("sentence", "of_a_part", "of_the_whole"),
    [
        ("The amount for flour is 53.", "supported", "supported"),
        ("Flour and yeast together cost 65.", "supported", "supported"),
        ("The largest expense is butter, at 140.", "unsupported", "supported"),
        ("Butter has the highest amount.", "unsupported", "supported"),
        ("The total amount is 224.", "unsupported", "supported"),
        ("There are 4 rows.", "unsupported", "supported"),
        ("There are 53 rows.", "unsupported", "unsupported"),
        ("Yeast has the highest amount.", "unsupported", "unsupported"),
    ],
)
def test_some_rows_show_no_maximum_total_or_count(sentence, of_a_part, of_the_whole):
    assert verdicts(sentence, [SOME_EXPENSES]) == [of_a_part]
    assert verdicts(sentence, [SourceText(1, EXPENSES, "expenses.csv", "table")]) == [of_the_whole]


def test_a_caveat_about_the_rows_passes():
    assert verdicts("I can only see 4 rows.", [SOME_EXPENSES]) == ["no_claim"]
    assert verdicts("I can only see 9 rows.", [SOME_EXPENSES]) == ["unsupported"]
    assert verdicts("There are 300 rows.", [SOME_EXPENSES]) == ["supported"]


@pytest.mark.parametrize(
    ("query", "table", "sentence"),
    [
        (
            "SELECT sum(amount) AS total FROM t1",
            "| total |\n| - |\n| 11015 |",
            "The total amount of the expenses is 11,015.",
        ),
        ("SELECT count(*) FROM t1", "| count_star() |\n| - |\n| 287 |", "There are 287 expenses."),
        (
            "SELECT * FROM t1 ORDER BY 2 DESC LIMIT 1",
            "| item | amount |\n| - | - |\n| butter | 140 |",
            "The largest expense is butter, at 140.",
        ),
        (
            "SELECT item FROM t1 ORDER BY amount DESC LIMIT 1",
            "| item |\n| - |\n| butter |",
            "Butter has the highest amount.",
        ),
    ],
)
def test_a_result_backs_what_a_part_cannot(query, table, sentence):
    (own,) = checked(sentence, [SOME_EXPENSES, SourceText(2, table, f"Result of: {query}", "result")])
    assert own.verdict == "supported" and 2 in [each.n for each in own.supports]


def test_a_table_is_checked_by_its_rows():
    answer = "| Item | 2022 |\n|---|---|\n| Sales | 1,234 |\n| Wages | 455 |"
    assert verdicts(answer) == ["no_claim", "no_claim", "supported", "unsupported"]
    assert checked(answer)[2].text == "\n| Sales | 1,234 [2] |"


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("The applicant wants to keep hens.", "unsupported"),
        ("The box for keeping hens is not ticked.", "supported"),
    ],
)
def test_an_empty_box_backs_no_claim_of_its_label(claim, verdict):
    form = SourceText(1, "Name: Odile Farrant\nNot ticked: I want to keep hens.")
    assert verdicts(claim, [form], "Does the applicant want to keep hens?") == [verdict]


def test_english_text_needs_no_multilingual_model(monkeypatch):
    monkeypatch.setattr(models, "PRESETS", {"english": PRESETS["english"]})
    answer = (
        "Voilà! (In essence a novation agreement.) It explains the café menu.\n- kubectl apply foo bar baz\n- Q3 EBITDA"
    )
    assert len(checked(answer)) >= 4


def test_without_its_models_it_still_checks_figures_and_says_so(monkeypatch):
    def missing(*_):
        raise ModelError("It cannot be fetched.")

    monkeypatch.setattr(models, "Embedder", missing)
    monkeypatch.setattr(models, "Entailer", missing)
    verifier = AnswerVerifier([LEASE], "What is due?", [], load_settings())
    found = verifier.check_all("Each month the rent is 1,850 euros. The deposit is 6,000 euros.")
    assert [each.verdict for each in found] == ["supported", "unsupported"]
    assert len(verifier.notices) == 2


def test_a_row_has_a_share_of_its_columns_sum():
    table = "| category | total |\n|-|-|\n| Equipment | 618 |\n| Meals | 399.15 |\n| Travel | 235 |\n| Software | 220 |"
    answer = f"{table}\n| Total | 1,472.15 |\n\nEquipment was the largest category, at about {{}}% of spending."
    evidence = [SourceText(1, table, "Result of: SELECT category, sum(amount) AS total FROM expenses", "result")]
    assert [verdicts(answer.format(n), evidence)[-1] for n in (42, 27, 48)] == ["supported", *["unsupported"] * 2]
