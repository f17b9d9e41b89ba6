"""With no model, among documents of one form and the messages of a chat, an answer is the right one's and is whole."""

import pytest

from tests.support import write
from wellread import Library

BILLS = {2031: "paid", 2032: "overdue", 2033: "paid", 2035: "overdue", 2036: "paid", 2038: "paid", 2039: "overdue"}
CHAT = """\
03/02/2025, 09:03 - Ines: does anyone know when the electrician is coming?
03/02/2025, 09:05 - Tom: monday at 9
03/02/2025, 09:06 - Ravi: I left the spare key with the porter next door
04/02/2025, 08:40 - Tom: the electrician moved it to friday at 3pm
04/02/2025, 11:00 - Ravi: my sister is coming to lunch
05/02/2025, 14:10 - Ines: I'm away from 4 to 8 March
05/02/2025, 14:12 - Ravi: who has the ladder?
05/02/2025, 14:15 - Ines: me
"""


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    docs = tmp_path_factory.mktemp("office")
    for number, status in BILLS.items():
        text = f"BILL BL-{number}\n\nDate: 1 May 2025\nTotal: €{number - 1900}.00\nStatus: {status}"
        write(docs / "bills" / f"BL-{number}.txt", text)
    for number, thing in ((11, "kettle"), (12, "toaster")):
        write(docs / f"scan_00{number}.txt", f"Receipt for a {thing}. It cost {number + 20} euros.")
    storage = "\n\n## Storage\n\nWe store the furniture for €45 a month."
    for client, rent, more in (("ashby", 900, ""), ("birley", 750, storage)):
        write(docs / "tenants" / client / "lease.md", f"# Lease\n\n## Rent\n\nThe monthly rent is €{rent}.{more}")
    write(docs / "calls.md", "Ashby rang about the gutter.")
    write(docs / "WhatsApp Chat with Yard.txt", CHAT)
    with Library(tmp_path_factory.mktemp("home")) as library:
        library.ingest(docs)
        yield library


@pytest.mark.parametrize("name", ["BL-2034", "bl-2034", "bill 2034", "BL-9999", "bl-2025", "scan_0999", "scan 0013"])
def test_a_number_that_a_series_lacks_gets_no_other_ones_figures(office, name):
    assert office.ask(f"how much is {name}").answer == f"No document mentions {name}."


@pytest.mark.parametrize("name", ["BL-2035", "bl-2035", "bill 2035"])
def test_a_number_that_it_has_gets_only_its_own(office, name):
    answer = office.ask(f"what is the total of {name}")
    assert "€135.00" in answer.answer and all(each.path.endswith("BL-2035.txt") for each in answer.citations)


def test_all_documents_that_answer_alike_are_quoted_with_their_names(office):
    answer = office.ask("which bills are overdue").answer
    assert {number for number in BILLS if f"BL-{number}" in answer} == {2032, 2035, 2039}


def test_of_too_many_the_rest_are_counted(office):
    answer = office.ask("What is the date of the bills?")
    assert len(answer.citations) == 5 and "2 more documents" in answer.answer


@pytest.mark.parametrize("question", ["total of all bills", "What is the average total of the bills?"])
def test_a_sum_over_documents_is_declined_with_the_reason(office, question):
    answer = office.ask(question)
    assert not answer.answered and "calculation" in answer.answer


def test_a_later_message_on_the_subject_comes_with_the_first(office):
    answer = office.ask("when is the electrician coming").answer
    assert answer.index("monday at 9") < answer.index("friday at 3pm")


def test_one_speakers_words_are_not_given_for_another(office):
    assert "4 to 8 March" in office.ask("when is ines away", thread="away").answer
    assert not office.ask("what about ravi", thread="away").answered
    assert not office.ask("when is ravi away").answered


def test_a_section_that_only_another_tenant_has_is_declined(office):
    assert "€45" in office.ask("how much does Birley pay for storage").answer
    assert not office.ask("how much does Ashby pay for storage").answered
    assert "€900" in office.ask("how much does Ashby pay").answer


@pytest.mark.parametrize(
    ("question", "said"), [("Where is the spare key?", "porter"), ("whats the ashby rent", "€900")]
)
def test_a_sentence_with_every_word_of_a_short_question_answers_it(office, question, said):
    assert said in office.ask(question).answer


def test_a_question_that_is_only_a_heading_gets_the_section(library):
    library.add_text(
        "# Tidy\n\nIt sorts files.\n\n## Installation\n\nTidy requires Go 1.22.\n\n```sh\ngo get tidy\n```"
    )
    assert "go get tidy" in library.ask("How do I install it?").answer


def test_files_that_have_a_name_only_in_their_path_are_listed_too(office):
    lines = office.ask("which files mention ashby").answer.splitlines()
    assert lines[0].startswith("2 documents") and lines[1].startswith("- calls.md: “Ashby rang")
    assert lines[2].startswith("- tenants/ashby/lease.md: only in its path")
