"""The collection's tools, as a model calls them."""

import pytest

from tests.retrieval.test_browsing import TERMS, write
from wellread import Agent, Filter, ScriptedModel, ToolCall
from wellread.agent.hooks import RunContext
from wellread.assistant import browsing_tools as tools
from wellread.assistant.searching import as_context, document_tool, format_passages
from wellread.errors import UsageError
from wellread.llm.tokens import estimate

SURVEYS = {f"north/site-{n:02}.md": f"# Site {n}\n\nThe roof is sound. Shed {n} has asbestos." for n in range(12)}


@pytest.fixture
def filled(library, docs):
    rows = "".join(f"crate {n},{'asbestos' if n == 70 else 'slate'}\n" for n in range(120))
    write(docs, {**SURVEYS, "south/terms.md": TERMS, "stock.csv": f"item,kind\n{rows}"})
    library.ingest(docs)
    return library


def call(library, function, *arguments, where=None, **options):
    """In a real run. Gives the passages or the error, the run's marks and its sources."""
    seen = []

    def probe(run: RunContext) -> str:
        """Call it."""
        try:
            result = function(run, *arguments, **options)
        except UsageError as error:
            result = str(error)
        seen.extend([result, run.marks, run.sources])
        return "Done."

    model = ScriptedModel([ToolCall("probe", {}), "Done."])
    agent = Agent(model=model, tools=[document_tool(probe)], resources=library.services.retriever)
    agent.run("Go.", context=as_context("default", where))
    return seen


def test_a_list_states_its_total_and_what_it_leaves_out(filled):
    (whole,), _, sources = call(filled, tools.list_passages, 500)
    assert whole.text.splitlines() == ["The collection has 14 documents.", *SURVEYS, "south/terms.md", "stock.csv"]
    assert not whole.is_part and sum(each.startswith("document:") for each in sources) == 14
    (part,), _, sources = call(filled, tools.list_passages, 90)
    total, *listed = part.text.splitlines()
    assert total == f"The collection has 14 documents. Only {len(listed)} of 14 documents are listed."
    assert part.is_part and {"south/terms.md", "stock.csv"} < set(listed)
    assert sum(each.startswith("document:") for each in sources) == len(listed)


def test_a_list_keeps_to_the_runs_filter_and_its_own(filled):
    (found,), *_ = call(filled, tools.list_passages, 500, named="terms", where=Filter(type="md"))
    assert found.text == '1 of the 13 documents matches name "terms".\nsouth/terms.md'


def test_an_overview_says_what_each_document_is_about(filled):
    (found,), *_ = call(filled, tools.overview_passages, 900)
    assert "north/site-03.md (Site 3): The roof is sound." in found.text
    assert "south/terms.md (Terms of hire): 1. Booking; 2. Payment" in found.text


def test_mentions_give_all_names_and_then_sentences_to_cite(filled):
    (result, *sentences), *_ = call(filled, tools.mention_passages, 900, "asbestos")
    assert result.text.splitlines() == ["13 of the 14 documents mention asbestos.", *SURVEYS, "stock.csv"]
    assert [each.n for each in sentences] == list(range(2, 15))
    assert str(sentences[0]) == "[2] north/site-00.md > Site 0\nShed 0 has asbestos."
    row = sentences[-1]
    assert row.text == "| item | kind |\n| - | - |\n| crate 70 | asbestos |"
    assert row.citation(1, row.text.index("| crate"), len(row.text)).quote_lines == (72, 72)
    (result, *sentences), *_ = call(filled, tools.mention_passages, 250, "asbestos")
    assert not result.is_part and f"sentences of {len(sentences)} of them" in result.text


def test_an_item_comes_with_its_number_and_its_lead_in(filled):
    (lead_in, item), *_ = call(filled, tools.part_passages, 500, "", "section 1.2(a)")
    assert (lead_in.text, item.text) == ("1.2 The hall may refuse a booking if:", "(a) the date is taken; or")
    assert item.label.endswith("1. Booking > 1.2(a)") and item.citation(1, 0, 9).quote_lines == (9, 9)


def test_a_long_part_says_where_the_rest_is(filled):
    (*rows, note), *_ = call(filled, tools.part_passages, 400, "stock", "rows 1-121")
    assert all(each.is_part for each in (*rows, note))
    assert note.text.endswith(f"The rest is at lines {rows[-1].place['lines'][1] + 1}-121.")


@pytest.mark.parametrize("tokens", [100, 160, 400])
def test_each_fits_its_tokens(filled, tokens):
    def every(run):
        return [
            tools.list_passages(run, tokens),
            tools.overview_passages(run, tokens),
            tools.mention_passages(run, tokens, "asbestos"),
            tools.outline_passages(run, tokens, "terms"),
            tools.part_passages(run, tokens, "terms", "section 2"),
        ]

    assert max(estimate(format_passages(each)) for each in call(filled, every)[0]) <= tokens


def test_even_a_count_of_none_or_a_refusal_marks_the_run(filled):
    filled.mark(local_only=True)
    (found,), marks, _ = call(filled, tools.mention_passages, 500, "Kubernetes")
    assert (found.text, marks) == ("0 of the 14 documents mention Kubernetes.", {"local_only", "untrusted"})
    error, marks, sources = call(filled, tools.outline_passages, 500, "stok.csv")
    assert (error, marks) == ('There is no file "stok.csv". There is: stock.csv.', {"local_only", "untrusted"})
    assert any(each.startswith("document:") for each in sources)


def test_the_tools_give_text(filled):
    def every(run):
        return [tools.list_documents(run, "csv"), tools.get_outline(run, "terms"), tools.read_part(run, "1.1")]

    listed, outline, part = call(filled, every)[0]
    assert listed.endswith("\nstock.csv") and "## Late payment (line 26): Interest is due after a week." in outline
    assert part == "[3] south/terms.md > Terms of hire > 1. Booking > 1.1\n1.1 A booking needs a deposit."
    assert [each.name for each in tools.browsing_tools()] == [
        "list_documents",
        "find_mentions",
        "get_outline",
        "read_part",
    ]
