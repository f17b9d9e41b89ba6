import re
from itertools import accumulate, pairwise
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import pdf, prose
from wellread.decoding import clean
from wellread.ingest.blocks import DocumentBlock, Outline
from wellread.ingest.chunker import chunk_blocks
from wellread.ingest.readers import READERS
from wellread.ingest.readers.source import Source


def drafts_of(text, embedder, reader="markdown"):
    document = READERS[reader].read(Source(text if isinstance(text, bytes) else text.encode(), ".py"))
    drafts = chunk_blocks(document.blocks, document.title, embedder)
    assert all(embedder.count(draft.embedded_text) <= embedder.capacity for draft in drafts)
    return drafts


def chunks_of(text, embedder, reader="markdown"):
    return [draft.chunk for draft in drafts_of(text, embedder, reader)]


def squeezed(text):
    return "".join(text.split())


def test_chunks_keep_to_their_section_and_are_embedded_with_its_headings(embedder):
    drafts = drafts_of("---\ntitle: Guide\n---\n# Boats\n\nOne.\n\nTwo.\n\n## Sails\n\nThree.\n", embedder)
    assert [(draft.embedded_text, draft.chunk.heading, draft.chunk.lines) for draft in drafts] == [
        ("Guide > Boats\nOne.\n\nTwo.", ["Boats"], (6, 8)),
        ("Guide > Boats > Sails\nThree.", ["Boats", "Sails"], (12, 12)),
    ]


def test_chunks_end_at_paragraphs_where_they_can_and_else_at_sentences(embedder):
    paragraphs = [prose(seed, 3) for seed in range(30)]
    chunks = chunks_of("\n\n".join(paragraphs), embedder)
    assert [part for chunk in chunks for part in chunk.text.split("\n\n")] == paragraphs
    assert len(chunks) < len(paragraphs)

    chunks = chunks_of(prose(0, 100), embedder)
    assert all(chunk.text.startswith("The ") and chunk.text.endswith(".") for chunk in chunks)
    assert all(embedder.count(f"{a.text} {b.text}") > embedder.capacity for a, b in pairwise(chunks))


def test_a_chunk_never_crosses_a_page(embedder):
    assert [(chunk.page, chunk.text) for chunk in chunks_of(pdf(["One."], ["Two."]), embedder, "pdf")] == [
        (1, "One."),
        (2, "Two."),
    ]


def test_functions_are_chunks_of_their_own(embedder):
    chunks = chunks_of("class A:\n    def one(self):\n        return 1\n\ndef two():\n    return 2\n", embedder, "code")
    assert [(chunk.heading, chunk.lines) for chunk in chunks] == [
        (["A"], (1, 1)),
        (["A", "one"], (2, 3)),
        (["two"], (5, 6)),
    ]
    assert chunks[1].text == "    def one(self):\n        return 1"


def test_a_long_table_repeats_its_header(embedder):
    rows = [f"| part {number} | {number * 7} |" for number in range(200)]
    lines = ["# Stock", "", "| Name | Count |", "|---|---|", *rows]
    chunks = chunks_of("\n".join(lines), embedder)
    assert len(chunks) > 3
    assert all(chunk.text.startswith("| Name | Count |\n| - | - |\n") for chunk in chunks)
    assert [row for chunk in chunks for row in chunk.text.split("\n")[2:]] == rows
    assert chunks[0].lines[0] == 3
    assert all(chunk.text.split("\n")[2:] == lines[chunk.first_line - 1 : chunk.last_line] for chunk in chunks[1:])


def test_a_row_too_long_for_a_chunk_names_its_columns(embedder):
    columns = range(150)
    table = "\n".join("|".join(["", *(form.format(n) for n in columns), ""]) for form in ("name{}", "-", "value{}"))
    text = " ".join(chunk.text for chunk in chunks_of(table, embedder) if chunk.lines == (3, 3))
    assert re.findall(r"name(\d+): value\1\b", text) == list(map(str, columns))


def test_headings_that_no_chunk_would_carry_become_text(embedder):
    long = prose(0, 40)
    chunks = chunks_of(f"# Buy milk\n\n# {long}\n\nBody.\n\n# Last", embedder)
    assert squeezed("".join(chunk.text for chunk in chunks)) == squeezed(f"Buy milk {long} Body. Last")


@pytest.mark.parametrize("separator", ["\n\n", " ", "\n"])
def test_an_insertion_changes_only_the_chunks_near_it(embedder, separator):
    parts = [prose(seed, 2) for seed in range(200)]
    before = {chunk.digest for chunk in chunks_of(separator.join(parts), embedder)}
    edits = (separator.join([*parts[:place], prose(999, 2), *parts[place:]]) for place in range(0, 100, 10))
    changed = [len({chunk.digest for chunk in chunks_of(edited, embedder)} - before) for edited in edits]
    assert 1 <= mean(changed) <= 2.5
    assert max(changed) < len(before) / 5


PIECES = st.one_of(
    st.builds(prose, st.integers(0, 50), st.integers(1, 40)),
    st.builds(str.__mul__, st.text(min_size=1, max_size=8), st.integers(1, 400)),
    st.sampled_from(["\n", "\n\n", "\n" * 9, " ", "。", "长句子没有空格" * 60, "x" * 4000]),
)


@given(st.lists(PIECES, max_size=8), st.sampled_from(["text", "code"]), PIECES)
def test_no_text_is_lost_no_chunk_is_over_budget_and_lines_are_true(embedder, pieces, kind, heading):
    text = clean("".join(pieces))
    drafts = chunk_blocks([DocumentBlock(kind, text, (clean(heading),), line=1)], None, embedder)
    assert squeezed("".join(draft.chunk.text for draft in drafts)) == squeezed(text)
    for draft in drafts:
        assert embedder.count(draft.embedded_text) <= embedder.capacity
        assert draft.chunk.text in "\n".join(text.split("\n")[draft.chunk.first_line - 1 : draft.chunk.last_line])
        assert draft.chunk.text.count("\n") == draft.chunk.last_line - draft.chunk.first_line


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 30)), min_size=1, max_size=60))
def test_a_chunk_of_a_table_has_its_header_and_names_the_rows_that_it_holds(embedder, shapes):
    places = list(accumulate((gap for gap, _ in shapes), initial=4))
    rows = [[f"r{place}x", prose(place, sentences)] for place, (_, sentences) in zip(places[1:], shapes, strict=True)]
    outline = Outline()
    outline.table([["Key", "Words"], *rows], sheet="Stock", lines=[(place, place) for place in places])
    drafts, met = chunk_blocks(outline.blocks, None, embedder), []
    for draft in drafts:
        chunk, held = draft.chunk, [int(each) for each in re.findall(r"r(\d+)x", draft.chunk.text)]
        assert embedder.count(draft.embedded_text) <= embedder.capacity and chunk.sheet == "Stock"
        if held:
            assert "Key" in chunk.text
            assert chunk.first_line in (4, held[0]) and chunk.last_line == held[-1]
        met += held
    assert list(dict.fromkeys(met)) == places[1:]
    assert sum(each.chunk.text.count("The ") for each in drafts) == sum(sentences for _, sentences in shapes)
