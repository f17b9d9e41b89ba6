from pathlib import Path

import pytest

from tests.support import NOTES, pdf, posix_only, write
from wellread import Library


@pytest.mark.parametrize(
    ("question", "expected", "file"),
    [
        ("How long does the sourdough proof?", "14 hours", "baking.md"),
        ("At what temperature is brioche baked?", "Bread: Brioche; Temperature: 175 °C", "baking.md"),
        ("When do we get the deposit back?", "within 30 days", "lease.txt"),
        ("What discount do cafés get?", "discount = 0.25", "pricing.py"),
    ],
)
def test_an_answer_quotes_words_that_stand_at_the_cited_lines(notes, question, expected, file):
    answer = notes.ask(question)
    assert answer.answered and expected in answer.answer.split("[1]")[0]
    assert Path(answer.citations[0].path).name == file
    assert [citation.n for citation in answer.citations] in ([1], [1, 2])
    for citation in answer.citations:
        first, last = citation.quote_lines
        source = Path(citation.path).read_text("utf-8").split("\n")[first - 1 : last]
        assert citation.quote in citation.text and f"[{citation.n}]" in answer.answer
        assert " ".join(citation.quote.split()) in " ".join(" ".join(source).split())
        assert len(source) == citation.quote.count("\n") + 1


@pytest.mark.parametrize(
    "question", ["What is the capital of Australia?", "What is the landlord's phone number?", "???"]
)
def test_a_question_with_no_answer_is_declined_with_the_nearest_passages(notes, question):
    answer = notes.ask(question)
    assert (answer.answered, answer.citations, len(answer.nearest)) == (False, [], 3)


def test_a_pdf_is_cited_by_its_page(library, docs):
    library.ingest(
        write(docs / "a.pdf", pdf(["Welcome aboard."], ["Tickets are sold on deck. The ferry leaves at six."]))
    )
    (citation,) = library.ask("When does the ferry leave?").citations
    assert (citation.page, citation.quote, citation.quote_lines) == (2, "The ferry leaves at six.", None)


def test_a_row_deep_in_a_table_is_quoted_with_its_header_and_its_own_line(library, docs):
    rows = [f"| depot {number} | {number} |" for number in range(150)]
    rows[120] = "| Lighthouse | 731 |"
    library.ingest(write(docs / "a.md", "\n".join(["| Site | Staff |", "|-|-|", *rows])))
    answer = library.ask("How many staff work at the lighthouse?")
    assert answer.answer.startswith("“Site: Lighthouse; Staff: 731” [1]")
    assert answer.citations[0].quote_lines == (123, 123)


@pytest.mark.parametrize(
    ("text", "question", "expected"),
    [
        (
            "Bring these things to the exam:\n\n- a pencil\n- a ruler\n\nGood luck.",
            "What should I bring to the exam?",
            "a ruler",
        ),
        ("To restart the server, run:\n\n```\nsvc bounce web\n```", "How do I restart the server?", "svc bounce web"),
        ("The Heron is our only ferry. It was built in 1962 in Riga.", "What was built in 1962 in Riga?", "The Heron"),
    ],
)
def test_a_sentence_is_quoted_with_what_it_leans_on(library, text, question, expected):
    library.add_text(text)
    assert expected in library.ask(question).answer.split("[1]")[0]


def test_a_short_list_is_quoted_whole(library):
    ingredients, steps = (
        "- 2 eggs\n- 200 g flour\n- 300 ml milk\n- salt",
        "1. Whisk it all.\n2. Rest it.\n3. Fry thinly.",
    )
    library.add_text(f"# Pancakes\n\n## Ingredients\n\n{ingredients}\n\n## Method\n\n{steps}")
    assert library.ask("What are the ingredients for pancakes?").citations[0].quote == ingredients
    assert steps in [citation.quote for citation in library.ask("What is the method for pancakes?").citations]


@pytest.mark.parametrize(("kind", "number"), [("car", "88123"), ("pet", "55999")])
def test_a_files_name_tells_like_notes_apart(library, docs, kind, number):
    write(docs / "car insurance.md", "Policy number 88123. Renews on 4 May.")
    write(docs / "pet_insurance.md", "Policy number 55999. Renews on 9 October.")
    library.ingest(docs)
    assert number in library.ask(f"What is my {kind} insurance policy number?").citations[0].quote


def test_copies_are_quoted_once_and_a_contradiction_twice(library):
    for name in "abcd":
        library.add_text("The ferry leaves at six.", name)
    assert len(library.ask("When does the ferry leave?").citations) == 1
    library.add_text("The ferry leaves at seven.", "e")
    assert sorted(citation.quote[-6:] for citation in library.ask("When does the ferry leave?").citations) == [
        "seven.",
        "t six.",
    ]


def test_the_multilingual_preset_answers_and_declines(home):
    with Library(home, preset="multilingual") as library:
        library.add_text("Umowa obowiązuje pięć lat. Czynsz wynosi 2400 złotych miesięcznie.")
        library.add_text("Пором відпливає о шостій ранку. Квитки продають на палубі.")
        library.add_text("图书馆每天早上九点开门。周一闭馆。")
        assert "2400" in library.ask("Ile wynosi czynsz?").answer
        assert "шостій" in library.ask("Коли відпливає пором?").answer
        assert "九点" in library.ask("图书馆几点开门？").answer
        assert not library.ask("Kto napisał Pana Tadeusza?").answered


@pytest.mark.parametrize(
    ("first", "follow_up", "expected"),
    [
        ("How large is the deposit?", "When is it returned?", "within 30 days"),
        ("At what temperature is brioche baked?", "And baguette?", "250 °C"),
        ("On which days does the mill deliver flour?", "What is their smallest order?", "eight sacks"),
        ("How large is the deposit?", "How long does the sourdough proof?", "14 hours"),
    ],
)
def test_a_follow_up_is_read_with_the_question_before_it(notes, first, follow_up, expected):
    assert expected in notes.ask(follow_up, thread=notes.ask(first).thread).answer


@posix_only
@pytest.mark.sqlite_only
def test_a_full_disk_does_not_stop_a_quotation(cli, library):
    import resource

    library.ingest(NOTES)  # and stays open, so that its write-ahead log is past the limit
    answer = cli.json(
        "ask", "How much is the rent?", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
    )
    assert "1,850" in answer["answer"] and answer["run"] is None
    assert "not saved" in answer["notices"][0] and "disk" in answer["notices"][0]


def test_a_sum_in_another_language_does_not_answer_for_the_questions_own(library, docs):
    write(docs / "reise.md", "# Reisekosten\n\nHotelkosten werden auf Dienstreisen bis 130 Euro erstattet.")
    write(docs / "umowa.md", "# Umowa najmu\n\nNajemca płaci czynsz w wysokości 3200 zł miesięcznie.")
    library.ingest(docs)
    assert not library.ask("Wie hoch ist das Tagegeld im Ausland?").answered
    assert "3200" in library.ask("Ile wynosi czynsz?").answer
