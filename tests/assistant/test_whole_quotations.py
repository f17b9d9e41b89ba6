import pytest

from tests.support import pdf, write
from wellread.assistant.excerpts import PassageWindow
from wellread.splitting import sentence_spans
from wellread.store.chunks import Chunk, StoredChunk
from wellread.store.documents import DocumentRow

STEPS = ["Close all its windows.", "Open Settings.", "Select it and press Uninstall.", "Delete the folder Bookings."]


def lists_in(text):
    stored = StoredChunk(1, DocumentRow("a.md"), b"", Chunk("text", text, [], None, None, None, None, ""))
    return [text[each.start : each.end] for each in PassageWindow(stored).excerpts() if each.is_list]


@pytest.mark.parametrize(
    "whole",
    [
        "Do this:\n\n1. Stop it.\n\n```\nsvc stop\n```\n\nThat takes a while.\n\n2. Start it:\n\n```\nsvc start\n```",
        "Do this.\n\n1. Stop it.\n1. Wait.\n1. Start it.",
        "It ends if:\n\n(a) one fails; or\n\n(b) two are late.",
        "So geht es.\n\nSchritt 1: Anhalten.\n\nSchritt 2: Starten.",
        "Bring:\n- a pen\n  with ink\n- a ruler",
    ],
)
def test_a_list_runs_from_its_lead_in_to_its_last_item(whole):
    assert lists_in(f"Welcome.\n\n{whole}\n\nGood luck.") == [whole]


def test_a_german_ordinal_ends_no_sentence():
    text = "Die Inspektion ist am 9. August. Sie kostet 90. Danke."
    assert text[slice(*sentence_spans(text)[0])] == "Die Inspektion ist am 9. August."


def test_two_lists_stay_apart():
    lists = ["Pack:\n- a pen\n- a ruler", "Leave:\n- phones\n- notes", "Go:\n1. In\n2. Up", "Return:\n1. Down\n2. Out"]
    assert lists_in("\n\n".join(lists)) == lists


def test_a_how_to_gets_all_its_steps(library):
    library.add_text("# Booking app\n\n## Removal\n\n" + "\n".join(f"{n}. {each}" for n, each in enumerate(STEPS, 1)))
    answer = library.ask("How do I uninstall it?")
    assert all(step in answer.answer for step in STEPS) and len(answer.citations) == 1


def test_steps_in_several_chunks_are_one_quotation_with_a_citation_for_each(library, docs):
    parts = ["lid", "filter", "hose", "drum", "belt", "pump", "valve", "seal", "motor", "panel", "spring", "foot"]
    steps = [
        f"{n}. Take out the {part}, rinse it under warm running water, dry it with a soft cloth and lay it on a towel."
        for n, part in enumerate(parts, 1)
    ]
    path = write(docs / "a.md", "# Washer\n\n## Cleaning\n\n" + "\n\n".join(steps) + "\n\n## Noise\n\n1. Level it.")
    library.ingest(path)
    answer = library.ask("How do I clean the washer?")
    assert answer.answer.startswith("“" + "\n".join(steps) + "” [1] [2]")
    assert all(each.quote in each.text for each in answer.citations)
    assert (answer.citations[0].quote_lines[0], answer.citations[-1].quote_lines[1]) == (5, 27)


def test_a_fact_in_a_numbered_list_is_quoted_alone(library):
    library.add_text(
        "1. The hall opens at nine.\n2. Dogs must stay outside.\n3. The deposit is 80 euros.\n4. Smoking is banned.\n"
        "5. Chairs are stacked after use.\n6. The caretaker lives next door."
    )
    assert "Dogs" not in library.ask("Who lives next door?").answer


def test_a_question_in_a_document_is_quoted_with_its_answer_and_no_other(library):
    library.add_text("1. Where can I park?\n\nBehind the church.\n\n2. Can I bring a dog?\n\nOnly on a lead.")
    answer = library.ask("Where can I park?").answer
    assert "church" in answer and "dog" not in answer


def test_a_day_that_is_named_with_nothing_else_is_quoted_whole(library, docs):
    write(docs / "2026-03-04.md", "- Oiled the gate.\n- Rang the dentist.")
    write(docs / "2026-03-05.md", "- Washed the car.")
    library.ingest(docs)
    answer = library.ask("What did I do on 4 March 2026?").answer
    assert answer == "“- Oiled the gate.\n- Rang the dentist.” [1] (2026-03-04.md)"


def test_a_sentence_is_quoted_across_a_page_break(library, docs):
    pages = ["The ferry is old. Lost tickets are replaced for a fee of"], ["twelve euros at the kiosk. Dogs go free."]
    library.ingest(write(docs / "a.pdf", pdf(*pages)))
    answer = library.ask("What is the fee for a lost ticket?")
    assert "Lost tickets are replaced for a fee of twelve euros at the kiosk.”" in answer.answer
    assert answer.citations[0].page == 1


@pytest.fixture
def machines(library, docs):
    for name, bought, service, price in ("lathe", 2018, "3 May", "9,100"), ("drill", 2024, "20 June", "2,300"):
        facts = f"The {name} was bought in {bought}. Its next service is due on {service}. It cost {price} euros."
        write(docs / f"{name}.md", f"# {name.title()}\n\n{facts} It weighs {bought - 1900} kilograms.")
    write(docs / "staff.md", "# Staff\n\nWages are paid on the last Friday. The foreman locks the gate every evening.")
    library.ingest(docs)
    return library


def test_a_quotation_names_the_subject_that_its_sentence_does_not(machines):
    assert machines.ask("How much did the drill cost?").answer == "“It cost 2,300 euros.” [1] (Drill)"
    assert machines.ask("When was the drill bought?").answer == "“The drill was bought in 2024.” [1]"


def test_answers_that_fit_alike_are_told_apart_by_their_folders(library, docs):
    for client, days in ("Alder", 14), ("Birch", 60):
        write(docs / client / "terms.md", f"# Terms\n\nInvoices are payable within {days} days.")
    library.ingest(docs)
    both = library.ask("When are invoices payable?").answer
    assert "(Alder/terms.md)" in both and "(Birch/terms.md)" in both
    assert library.ask("When are Birch's invoices payable?").answer == (
        "“Invoices are payable within 60 days.” [1] (Birch/terms.md)"
    )


def test_a_passage_on_the_subject_that_lacks_the_answer_is_declined(machines):
    for question in "What colour is the lathe?", "Who is the foreman?":
        assert not machines.ask(question).answered, question


def test_a_name_that_no_document_has_is_named_in_the_refusal(machines):
    answer = machines.ask("How much did the Kubernetes cluster cost?")
    assert (answer.answered, answer.answer) == (False, "No document mentions Kubernetes.")


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["When was the lathe bought?", "How much did it cost?", "And the drill?"], "2,300"),
        (["When was the drill bought?", "Its weight?", "When is its next service?", "What did it cost?"], "2,300"),
        (["When was the lathe bought?", "Its weight?", "When is its next service?", "What did it cost?"], "9,100"),
        (["How much did the lathe cost?", "No, I meant the drill."], "2,300"),
        (["Who locks the gate?", "How often?"], "every evening"),
        (["When was the lathe bought?", "When are wages paid?"], "last Friday"),
        (["When was the lathe bought?", "What colour is it?"], None),
        (["When was the lathe bought?", "What colour is the lathe?"], None),
        (["When was the lathe bought?", "What is the capital of Peru?"], None),
    ],
)
def test_a_turn_is_read_with_those_before_it_only_where_that_fits(machines, turns, expected):
    for turn in turns:
        answer = machines.ask(turn, thread="t")
    assert [expected in each.quote for each in answer.citations] == ([True] if expected else [])
