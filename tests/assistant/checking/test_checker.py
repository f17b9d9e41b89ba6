import time

import pytest

from tests.support import NOTES
from wellread.assistant.checking.checker import Checker
from wellread.assistant.checking.verdicts import SentenceSource
from wellread.assistant.quoting import DECLINED
from wellread.retrieval.encoders import Embedder
from wellread.retrieval.presets import PRESETS

OVENS = "| Bread | Temperature | Minutes |\n| - | - | - |\n| Baguette | 250 °C | 21 |\n| Brioche | 175 °C | 28 |"
SOURCES = [
    SentenceSource(1, (NOTES / "lease.txt").read_text("utf-8"), "lease.txt"),
    SentenceSource(2, OVENS, "baking.md Oven settings", "table"),
    SentenceSource(3, (NOTES / "pricing.py").read_text("utf-8"), "pricing.py", "code"),
    SentenceSource(
        4, "Norvale acquired Brightpath in June. As Ames [3] found, the mill does not deliver butter.", "news.md"
    ),
]
RENT = "How much is the rent?"


def check(sentence, question=RENT, **options):
    return Checker(SOURCES, question, **options).check(sentence)


def test_a_paraphrase_passes_with_the_sentence_that_backs_it(embedder):
    checked = check(" According to the lease, you pay €1,850 per month (source 1).", embedder=embedder)
    assert (checked.text, checked.kind) == (" According to the lease, you pay €1,850 per month [1].", "cited")
    [support] = checked.supports
    quote = SOURCES[0].text[support.start : support.end]
    assert quote.startswith("The rent is") and quote.endswith("working day.")
    assert not checked.mended


@pytest.mark.parametrize("marker", ["", " [2]", " [17]", " [1, 2]"])
def test_a_citation_is_mended(marker):
    checked = check(f"The rent is 1,850 euros{marker}.")
    assert (checked.text, checked.mended) == ("The rent is 1,850 euros [1].", True)


def test_each_marker_is_mended_where_it_stands():
    checked = check("The rent is 1,850 euros [2], and brioche bakes at 175 °C [1].")
    assert checked.text == "The rent is 1,850 euros [1], and brioche bakes at 175 °C [2]."


def test_only_a_sources_own_bracket_stays_inside_a_quotation():
    assert check("“As Ames [3] found” [4]").text == "“As Ames [3] found” [4]"
    assert check('"The rent is 1,850 euros [1]"').text == '"The rent is 1,850 euros" [1]'


@pytest.mark.parametrize(
    ("sentence", "reason"),
    [
        ("The rent is 12 euros [1].", "The figure 12 euros is not in passage [1]."),
        ("The rent is 1,850 euros a week [1].", "“month”, not “week”"),
        ("The lease ends on 1 April 2025 [1].", "for something else"),
        ("Brioche is baked at 250 °C [2].", "[2]"),
        ("The landlord maintains the ovens [1].", "says this of"),
        ("The landlord maintains the roof and the windows [1].", "windows"),
        ("The mill delivers butter [4].", "denies"),
        ("Brightpath acquired Norvale [4].", "other way round"),
        ("Norvale acquired Dunmore in June [4].", "Dunmore"),
        ('It says "the rent is payable monthly" [1].', "quotation"),
        ("Call `bulk_price()` [3].", "code"),
        ("The lease does not allow pets [1].", "[1]"),
        ("Sure, the rent is 900.", "900"),
        ("The documents do not say, but it is probably 1987.", "1987"),
        ("## The rent is 900", "900"),
        ("You said the rent is 900.", "conversation"),
    ],
)
def test_a_false_sentence_fails_and_says_why(sentence, reason, embedder):
    checked = check(sentence, embedder=embedder)
    assert reason in checked.failure
    assert checked.supports == ()


@pytest.mark.parametrize(
    ("question", "right", "wrong"),
    [
        ("Is the rent 900?", "No, it is 1,850 euros, not 900 [1].", "Yes, the rent is 900 [1]."),
        ("Does the landlord maintain the roof?", "Yes [1].", "No [1]."),
        ("How much notice must I give?", "Six months [1].", "30 days [1]."),
        ("How long does brioche bake?", "28 minutes.", "21 minutes."),
        ("Which is hotter?", "The baguette has the highest temperature.", "Brioche has the highest temperature."),
    ],
)
def test_an_answer_is_judged_with_its_question(question, right, wrong):
    assert check(right, question).supports
    assert check(wrong, question).failure


def test_a_bare_no_that_nothing_settles_fails():
    assert "cannot be checked" in check("No [1].", "Are pets allowed?").failure


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        ("Hello!", "social"),
        ("Let me know if you have other questions.", "social"),
        ("Do you mean the rent or the deposit?", "social"),
        (DECLINED, "declined"),
        ("I couldn't find anything about pets [1].", "declined"),
        ("\n\n## Rent", "layout"),
        ("Here are the details:", "layout"),
        ("\n|---|---|", "layout"),
        ("You asked about the roof.", "conversation"),
    ],
)
def test_what_needs_no_citation(sentence, kind):
    checked = check(sentence, conversation=[("user", "Who maintains the roof?")])
    assert (checked.kind, checked.failure, checked.supports) == (kind, None, ())
    assert "[1]" not in checked.text


def test_a_total_is_recomputed_from_what_was_already_shown():
    said = ["The rent is 1,850 euros [1].", " The deposit is 5,550 euros [1]."]
    right = check(" Together that is 7,400 euros.", "What do I owe?", said=said)
    assert (right.kind, right.text) == ("computed", " Together that is 7,400 euros [1].")
    assert "come to 7,400" in check(" Together that is 7,500 euros.", "What do I owe?", said=said).failure


def test_a_list_item_continues_its_lead_in():
    said = ["The landlord is responsible for:"]
    assert check("\n- the roof", "Who does what?", said=said).text == "\n- the roof [1]"
    assert "tenant" in check("\n- the ovens", "Who does what?", said=said).failure


def test_a_draft_and_its_revision_are_unchecked():
    asked = [("user", "Write an email to the landlord"), ("assistant", "Dear Sir")]
    checked = check("The roof [1] has leaked since May [9].", "Make it shorter", conversation=asked)
    assert (checked.kind, checked.text) == ("unchecked", "The roof [1] has leaked since May.")
    assert [support.n for support in checked.supports] == [1]
    assert check("The roof has leaked since May.", "Make it shorter").failure


def test_another_language_is_judged_by_figures_and_meaning():
    embedder = Embedder(PRESETS["multilingual"].embedder)
    assert check("Wynajmujący odpowiada za dach i odpływy.", "Kto dba o dach?", embedder=embedder).supports
    assert check("W lokalu nie wolno trzymać psów [1].", "Kto dba o dach?", embedder=embedder).failure
    assert "1950" in check("Czynsz wynosi 1950 euro [1].", "Ile wynosi czynsz?", embedder=embedder).failure


def test_a_summary_finds_its_passage_among_hundreds():
    sources = [SentenceSource(n, f"Crate {n} weighs {3 * n} kg.", "crates.txt") for n in range(1, 501)]
    checker = Checker(sources, "Summarise crates.txt")
    assert checker.check("Crate 377 weighs 1131 kg.").text == "Crate 377 weighs 1131 kg [377]."
    assert checker.check("Crate 377 weighs 1132 kg.").failure


@pytest.mark.parametrize("text", ["1 + " * 700, "a, " * 990, "[1]" * 5000, "“" * 2900, "total " + "7, 91, " * 90])
def test_odd_input_stays_fast(text):
    started = time.process_time()
    check(text)
    assert time.process_time() - started < 2
