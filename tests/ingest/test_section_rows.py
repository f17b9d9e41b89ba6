from types import SimpleNamespace

from tests.support import read_file
from wellread.assistant.tables.table import tables_in
from wellread.ingest.blocks import Outline
from wellread.ingest.chunker import chunk_blocks
from wellread.store.documents import DocumentRow

WORDS = SimpleNamespace(count=lambda text: len(text.split()), capacity=200)
SALES = "Plant,Spring,Autumn\nHarbour,,\nSage,4,1\nThyme,2,9\nHill,,\nSage,3,7\nThyme,1,5\nAll,10,22\n"


def sections(blocks):
    chunks = [draft.chunk for draft in chunk_blocks(blocks, None, WORDS)]
    return [(chunk.heading, [row.split()[1] for row in chunk.text.split("\n")[2:]], chunk.lines) for chunk in chunks]


def table(*pages):
    outline = Outline()
    for page, rows in enumerate(pages, 1):
        cells = [[name, "1" * name.islower()] for name in rows.split()]
        outline.table([["Item", "Count"], *cells], page=page if pages[1:] else None)
    return [each[:2] for each in sections(outline.blocks)]


def test_rows_stand_under_their_section_and_the_grand_total_under_none():
    assert sections(read_file("a.csv", SALES).blocks) == [
        (["Harbour"], ["Sage", "Thyme"], (3, 4)),
        (["Hill"], ["Sage", "Thyme"], (6, 7)),
        ([], ["All"], (8, 8)),
    ]


def test_queries_still_see_one_table():
    [whole] = tables_in(DocumentRow("a"), read_file("a.csv", SALES).blocks, "a")
    assert whole.columns[0].values == ["Harbour", "Harbour", "Hill", "Hill"] and sum(whole.columns[2].values) == 10


def test_sections_have_levels_and_go_on_over_a_page():
    assert table("North Quay a Hill b South Quay c") == [
        (["North", "Quay"], ["a"]),
        (["North", "Hill"], ["b"]),
        (["South", "Quay"], ["c"]),
    ]
    assert table("Quay a b Hill a", "b") == [(["Quay"], ["a", "b"]), (["Hill"], ["a"]), (["Hill"], ["b"])]


def test_a_record_with_only_a_name_is_no_section():
    assert table("a Bare b Void c") == [([], ["a", "Bare", "b", "Void", "c"])]
    assert table("Bare a b") == [([], ["Bare", "a", "b"])]
