import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wellread.ingest.readers import READERS
from wellread.ingest.readers.source import Source

PAGE = """\
# The *big* [plan](https://example.com)

Intro line one
and line two.

```sh
# not a heading
```

Costs
-----

| Item   | Price |
|:-------|------:|
| a \\| b | 3     |

## `__init__` and Vec<T>

- first
  - nested
- second

[plan]: https://example.com
"""


def read(text, reader="markdown"):
    return READERS[reader].read(Source(text.encode()))


def test_blocks_have_their_kind_headings_and_line():
    document = read(PAGE)
    assert document.title == "The big plan"
    assert [
        (block.kind, block.line, block.heading[1:], block.text) for block in document.blocks if block.kind != "heading"
    ] == [
        ("text", 3, (), "Intro line one\nand line two."),
        ("code", 6, (), "```sh\n# not a heading\n```"),
        ("table", 13, ("Costs",), "| Item | Price |\n| - | - |\n| a \\| b | 3 |"),
        ("text", 19, ("__init__ and Vec<T>",), "- first\n  - nested"),
        ("text", 21, ("__init__ and Vec<T>",), "- second"),
        ("text", 23, ("__init__ and Vec<T>",), "[plan]: https://example.com"),
    ]


@pytest.mark.parametrize(
    "front",
    [
        "---\ntitle: Trip\ndate: 2026-03-02\ntags: [no, 2026]\n---",
        "---\nTitle: Trip\ndate: March 2, 2026\ntags: '#no, 2026'\n---",
        '+++\ntitle = "Trip"\ndate = 2026-03-02T10:00:00Z\ntags = ["no", 2026]\n+++',
    ],
)
def test_front_matter_gives_title_date_and_tags(front):
    document = read(f"{front}\nPack boots.")
    assert (document.title, document.date, document.tags) == ("Trip", datetime.date(2026, 3, 2), ["no", "2026"])
    assert [(block.line, block.text) for block in document.blocks] == [(6, "Pack boots.")]
    assert document.warnings == []


@pytest.mark.parametrize(
    ("field", "doubt"),
    [("owner: the harbour office", ""), ("tags: [open", "malformed"), ("date: 01/02/2026", "YYYY-MM-DD")],
)
def test_front_matter_that_is_not_used_stays_searchable(field, doubt):
    document = read(f"---\n{field}\n---\nBody.")
    assert field in document.blocks[0].text
    assert doubt in "".join(document.warnings) and bool(doubt) == bool(document.warnings)
    assert document.date is None


def test_plain_text_has_paragraphs_and_underlined_headings():
    document = read("Lease\n=====\n\n# not markup\n\f\nRent\n----\nDue monthly.\n", "text")
    assert [(block.line, block.heading, block.text) for block in document.blocks if block.kind == "text"] == [
        (4, ("Lease",), "# not markup"),
        (8, ("Lease", "Rent"), "Due monthly."),
    ]


STARTS = ["", "", "# ", "## ", "- ", "  - ", "1. ", "> ", "    ", "| x | ", "<div>", "[ref]: ", "> " * 30]
LINES = st.lists(
    st.sampled_from([*(f"{start}WORD" for start in STARTS), "", "", "```", "---", "===", "|-|-|"]), max_size=25
)


@pytest.mark.parametrize("reader", ["markdown", "text", "code"])
@given(LINES)
def test_every_word_is_read_at_its_line(reader, lines):
    lines = [line.replace("WORD", f"w{number}w") for number, line in enumerate(lines, 1)]
    blocks = read("\n".join(lines), reader).blocks
    for number, line in enumerate(lines, 1):
        if f"w{number}w" in line:
            (block,) = [block for block in blocks if f"w{number}w" in block.text]
            assert block.kind == "heading" or f"w{number}w" in block.text.split("\n")[number - block.line]
