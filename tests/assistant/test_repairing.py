"""A sentence that fails the check gets one repair, and costs the answer nothing else."""

import pytest
from markdown_it import MarkdownIt

from tests.support import names, write
from wellread import Memory, OutageError, Runs, ToolCall
from wellread.assistant.quoting import DECLINED
from wellread.assistant.verifier.verifier import AnswerVerifier

QUESTION = "How much are the rent and the deposit?"
RENT = "The rent is 1,850 euros a month [1]."
DEPOSIT = "The deposit is 5,550 euros [1]."
FALSE = "The rent is 2,100 euros a month [1]."
SET_APART = ["The rent is 2,100 euros a month."]


def ask(library):
    pieces = []
    answer = library.ask(QUESTION, on_text=pieces.append)
    assert "".join(pieces) == answer.answer
    return answer


@pytest.mark.parametrize("repair", [RENT, f"Sorry about that.\n\n{RENT}", f"{RENT} {DEPOSIT}", f"{DEPOSIT} {RENT}"])
def test_a_repair_takes_the_place_of_the_failed_sentence(assistant, repair):
    library, model = assistant([f"{FALSE} {DEPOSIT}", repair])
    answer = ask(library)
    assert (answer.answer, answer.unsupported, answer.method) == (f"{RENT} {DEPOSIT}", [], "checked")
    asked = model.requests[1].messages[-1].text
    assert "2,100" in asked and "failed the check" in asked and "5,550" not in asked


@pytest.mark.parametrize("draft", [f"{FALSE} {DEPOSIT}", f"{DEPOSIT} {FALSE}"])
@pytest.mark.parametrize("repair", [FALSE, FALSE.replace("2,100", "2,200"), "", DECLINED, OutageError("It is down.")])
def test_what_fails_again_is_set_apart_and_the_rest_stands(assistant, draft, repair):
    library, model = assistant([draft, repair])
    answer = ask(library)
    assert (answer.answer, answer.unsupported, answer.answered) == (DEPOSIT, SET_APART, True)
    assert (answer.method, names(answer.citations), len(model.requests)) == ("checked", ["lease.txt"], 2)


def test_an_answer_is_replaced_by_a_quotation_only_if_nothing_is_left(assistant):
    library, model = assistant([f"Here is what I found:\n\n- {FALSE}", FALSE])
    answer = library.ask("How much is the rent?")
    assert answer.answer.startswith("The model's answer could not be verified, so here is a quotation:")
    assert "1,850" in answer.answer and "2,100" not in answer.answer
    assert (answer.method, answer.unsupported, len(model.requests)) == ("quoted", SET_APART, 2)


def test_a_model_that_takes_back_its_only_sentence_has_declined(assistant):
    library, _ = assistant(["The landlord's number is 555 0199 [1].", DECLINED])
    answer = library.ask("What is the landlord's phone number?")
    assert (answer.answer, answer.answered) == (DECLINED, False)
    assert answer.unsupported == ["The landlord's number is 555 0199."]


def test_the_model_may_search_for_its_repair(assistant):
    wrong, right = "The mill delivers flour on 17 May.", "The mill delivers flour on Tuesdays and Fridays."
    library, _ = assistant([f"{wrong} {RENT}", ToolCall("search", {"query": "flour delivery days"}), right])
    answer = library.ask("How much is the rent?")
    assert answer.answer == f"{right[:-1]} [1]. {RENT.replace('[1]', '[2]')}"
    assert names(answer.citations) == ["suppliers.html", "lease.txt"]


@pytest.mark.parametrize(
    ("draft", "left"),
    [
        (f"Costs:\n\n- {FALSE}\n- {DEPOSIT}", f"Costs:\n\n- {DEPOSIT}"),
        (f"Costs:\n\n1. {FALSE} {DEPOSIT}", f"Costs:\n\n1. {DEPOSIT}"),
        (f"{DEPOSIT}\n\nAlso note:\n- {FALSE}", DEPOSIT),
    ],
)
def test_a_list_stays_a_list_without_its_failed_item(assistant, draft, left):
    answer = ask(assistant([draft, FALSE])[0])
    assert (answer.answer, answer.unsupported) == (left, SET_APART)


@pytest.mark.parametrize(("repair", "rows"), [("| Rent | 1,850 euros |", 3), (RENT, 2), ("| Rent | 7 euros |", 2)])
def test_a_table_stays_a_table(assistant, repair, rows):
    table = "Here are the amounts:\n\n| Item | Amount |\n|---|---|\n| Rent | 2,100 euros |\n| Deposit | 5,550 euros |"
    answer = ask(assistant([table, repair])[0])
    html = MarkdownIt().enable("table").render(answer.answer)
    assert html.count("<tr>") == rows and "|" not in html and "2,100" not in html
    assert answer.answer.startswith("Here are the amounts:") and len(answer.unsupported) == 3 - rows


def test_a_run_that_stops_before_its_repair_is_resumed_with_the_held_sentences(assistant, home):
    library, _ = assistant([f"{FALSE} {DEPOSIT}", RuntimeError("The process died."), RENT])
    agent = library.services.assistant
    run = agent.run(QUESTION, context=agent.context_for())
    assert run.status == "failed"
    assert agent.resume(run.id).answer == f"{RENT} {DEPOSIT}"
    with Runs(home) as runs:
        assert any("2,100" in entry.text for entry in runs.timeline(run.id))


def test_a_fault_in_the_verifier_loses_no_answer(assistant, monkeypatch):
    def check(verifier, sentence):
        raise IndexError("list index out of range")

    monkeypatch.setattr(AnswerVerifier, "check", check)
    answer = ask(assistant([f"{RENT} {DEPOSIT}"])[0])
    assert answer.answer.endswith(f"{RENT} {DEPOSIT}") and answer.answer.startswith("Unchecked:")
    assert (answer.method, names(answer.citations)) == ("unchecked", ["lease.txt"])
    assert "The verifier failed" in answer.notices[0]


def test_a_failed_sentence_does_not_come_back_through_memory(assistant):
    library, model = assistant([f"{DEPOSIT} {FALSE}", FALSE, DEPOSIT])
    library.ask(QUESTION)
    library.ask(QUESTION)
    with Memory(library.home) as memory:
        assert [each.text for each in memory.list(all=True) if "2,100" in each.text] == []
    assert "2,100" not in model.requests[-1].messages[-1].text


def test_a_marker_that_is_a_sentences_subject_gets_its_files_name(assistant):
    answer = ask(assistant(["[1] gives the rent as 1,850 euros a month."])[0])
    assert answer.answer.startswith("lease.txt ") and "[1]" in answer.answer and answer.unsupported == []


@pytest.mark.parametrize("draft", [f"[1] {RENT[:-5]}.\n[1] {DEPOSIT[:-5]}.", f"[1] {FALSE[:-5]}.\n[1] {DEPOSIT[:-5]}."])
def test_markers_that_begin_lines_leave_no_space_behind(assistant, draft):
    assert ask(assistant([draft, f"[1] {RENT[:-5]}."])[0]).answer == f"{RENT}\n{DEPOSIT}"


@pytest.mark.parametrize("replies", [["The total is 253."] * 2, [OutageError("It is down.")] * 9])
def test_a_computed_result_is_shown_if_no_answer_is_left(assistant, docs, replies):
    sql = "SELECT sum(fare) AS total FROM trips"
    library, _ = assistant([{"action": "table"}, {"sql": sql}, *replies])
    library.ingest(write(docs / "trips.csv", "Trip,Fare\nLeeds,200\nYork,35\n"))
    answer = library.ask("What did I spend on getting about?")
    assert "so here is the query's result [1]:" in answer.answer and "| 235 |" in answer.answer
    assert (answer.method, answer.answered, [each.query for each in answer.citations]) == ("quoted", True, [sql])
