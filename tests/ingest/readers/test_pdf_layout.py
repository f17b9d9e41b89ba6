import random
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ingest.readers.pdf_support import LAM_ALEF, cells, grid, lines, read, text, texts, width, wrapped
from tests.support import prose
from wellread.ingest.readers.pdf import layout


def body(seed):
    return wrapped(72, 200, prose(seed, 8))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("order", ["right", "backwards", "across", "shuffled"])
def test_columns_are_read_one_after_the_other(count, order):
    above, below, *sides = (prose(seed, 7) for seed in range(count + 2))
    columns = [wrapped(50 + n * 520 // count, 200, side, 96 // count) for n, side in enumerate(sides)]
    drawing = [line for column in (columns[::-1] if order == "backwards" else columns) for line in column]
    if order == "across":
        drawing.sort(key=lambda line: -float(line.split()[9]))
    if order == "shuffled":
        random.Random(1).shuffle(drawing)
    document = read([*wrapped(50, 600, below, 110), *drawing, *wrapped(50, 100, above, 110)])
    assert " ".join(texts(document)) == " ".join([above, *sides, below])


def test_a_sentence_goes_on_in_the_next_column():
    left = [
        "The harbour master keeps a list of all",
        "the boats that lie at the northern quay",
        "and sends it to the customs and excise de-",
    ]
    right = [
        "partment on the first day of each month",
        "so that the dues can be worked out and",
        "charged to the owners before the winter.",
    ]
    (paragraph,) = texts(read([*lines(50, 100, left), *lines(300, 100, right)]))
    assert "excise department on" in paragraph


def test_justified_lines_with_wide_spaces_are_not_a_table():
    listed = ["The harbour master", "keeps extraordinarily", "careful lists of", "boats that stay", "here in winter."]
    drawing = []
    for number, line in enumerate(listed):
        words, x = line.split(), 72.0
        for word in words:
            drawing.append(text(round(x, 2), 100 + 12 * number, word))
            x += width(word) + (120 - width("".join(words))) / (len(words) - 1)
    assert [(block.kind, block.text) for block in read(drawing).blocks] == [("text", " ".join(listed))]


def test_a_header_that_names_each_section_is_known_by_its_page_number():
    names = ["Tides", "Tides", "Winds", "Winds", "Fog"]
    document = read(*([text(72, 40, name), text(500, 40, str(n + 11)), *body(n)] for n, name in enumerate(names)))
    assert [each for each in texts(document) if len(each) < 20] == ["Tides 11", "Winds 13", "Fog 15"]


def test_old_tex_accents_and_ligatures_are_mended():
    assert texts(read([text(72, 100, "The e\x0ecient K\xa8uste")])) == ["The efficient Küste"]


def test_headings_are_known_by_their_type():
    def section(y, title, seed, **style):
        return [text(72, y, title, **style), *wrapped(72, y + 24, prose(seed, 4))]

    document = read(
        [text(72, 80, "Harbour Guide", 22), *section(130, "Tides", 1, size=15), *section(260, "Neaps", 2, font="bold")],
        [*section(130, "Springs", 3, font="bold"), *section(260, "Winds", 4, size=15)],
    )
    assert document.title == "Harbour Guide"
    assert [block.heading for block in document.blocks if block.kind == "text"] == [
        ("Harbour Guide", "Tides"),
        ("Harbour Guide", "Tides", "Neaps"),
        ("Harbour Guide", "Tides", "Springs"),
        ("Winds",),
    ]


def test_a_charts_title_does_not_stand_above_later_pages():
    pages = [body(seed) for seed in range(6)]
    pages[1].append(text(72, 170, "Landings by month", 14))
    pages[5].append(text(72, 170, "Accounts", font="bold"))
    assert read(*pages).blocks[-1].heading == ("Accounts",)


@pytest.mark.parametrize("footer", ["{}", "- {} -", "Page {} of 9", "Harbour Board | {}"])
def test_running_lines_are_kept_once_and_page_numbers_never(footer):
    pages = [[text(72, 40, "Annual report 2031"), *body(n), text(300, 760, footer.format(n + 3))] for n in range(4)]
    once = ["Harbour Board | 3"] if "Board" in footer else []
    assert texts(read(*pages)) == ["Annual report 2031", prose(0, 8), *once, *(prose(n, 8) for n in (1, 2, 3))]


@pytest.mark.parametrize("line", ["Invoice {}", "Total due: {}0"])
def test_a_line_that_differs_by_its_number_is_real_text(line):
    found = texts(read(*([text(72, 40, line.format(n)), *body(n)] for n in range(1, 5))))
    assert found[::2] == [line.format(n) for n in range(1, 5)]


def test_pages_that_are_all_alike_keep_their_text():
    document = read(*[[text(72, 40, "Keep this ticket.")]] * 4)
    assert [block.page for block in document.blocks] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("end", "start", "whole"),
    [
        ("naviga-", "tion", "navigation"),
        ("naviga\xad", "tion", "navigation"),
        ("long-", "term", "long-term"),
        ("COVID-", "19", "COVID-19"),
        ("Anglo-", "Saxon", "Anglo-Saxon"),
        ("pre-", "and", "pre- and"),
    ],
)
@pytest.mark.parametrize("is_backwards", [False, True])
def test_split_words_are_joined(end, start, whole, is_backwards):
    drawing = lines(72, 100, [f"A long-term plan was drawn up for all of the {end}", f"{start} matters."])
    assert texts(read(drawing[::-1] if is_backwards else drawing))[0].endswith(f"the {whole} matters.")


def test_a_word_split_over_two_pages_is_whole_on_the_first():
    document = read([text(72, 600, "It concerns the naviga-")], [text(72, 200, "tion of the river.")])
    assert [(block.page, block.text) for block in document.blocks] == [
        (1, "It concerns the navigation"),
        (2, "of the river."),
    ]


def test_a_footnotes_mark_does_not_become_a_digit():
    page = [text(72, 100, "It holds 450"), text(72 + width("It holds 450"), 96, "2", 6)]
    assert texts(read(page)) == ["It holds 450^2"]


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("turn", ["1 0 0 1 0 0", "0 1 -1 0 800 0", "-1 0 0 -1 612 792", "0 -1 1 0 -200 700"])
def test_a_page_is_read_however_it_is_turned(rotate, turn):
    page = [
        *wrapped(72, 300, prose(1, 6)),
        *cells([72, 200], 400, [["Quay", "Boats"], ["North", "12"], ["South", "7"]]),
    ]
    assert read([f"{turn} cm", *page], page_entries=f"/Rotate {rotate}") == read(page)


def test_text_in_the_margin_and_a_watermark_stay_out_of_the_body():
    page = wrapped(72, 100, prose(1, 8))
    page[2:2] = [text(40, 200, "Filed on 3 May", angle=90), text(100, 200, "DRAFT", 40, angle=45)]
    assert texts(read(page)) == [prose(1, 8), "Filed on 3 May", "DRAFT"]


@pytest.mark.parametrize(
    ("seen", "typed"),
    [
        ("םלוע םולש", "שלום עולם"),
        ("לקש 1,250 אוה ריחמה", "המחיר הוא 1,250 שקל"),
        ("שדחה Big Ben לש ןועשה", "השעון של Big Ben החדש"),
        ("They say םלוע םולש to all who come", "They say שלום עולם to all who come"),
        ("םויה (דאמ) רק", "קר (מאד) היום"),
        ("םויה )דאמ( רק", "קר (מאד) היום"),
        (f"م{LAM_ALEF}س", "سلام"),
    ],
)
def test_right_to_left_text_is_in_the_order_of_typing(seen, typed):
    assert texts(read([text(72, 100, seen, font="foreign")])) == [typed]


def test_text_written_downwards_keeps_its_order():
    page = [*lines(300, 100, "港に船", font="foreign"), *lines(280, 100, "が入る", font="foreign")]
    assert texts(read(page)) == ["港に船が入る"]


def test_a_page_whose_layout_loses_text_is_read_as_pdfium_reads_it(monkeypatch):
    monkeypatch.setattr(layout, "_arranged", lambda page: [])
    assert texts(read(body(1))) == [prose(1, 8)]


PIECES = st.tuples(
    st.integers(2, 26).map(lambda n: 20 * n),
    st.integers(20, 45).map(lambda n: 7 * n),
    st.sampled_from(
        ["quay", "Harbour dues are paid here", "1,250", "$", "(7)", "2031", "net-", "-", "1.", "a . . . . . b"]
    ),
    st.sampled_from([6, 10, 10, 18]),
    st.sampled_from(["plain", "plain", "bold"]),
    st.sampled_from([0, 0, 0, 0, 0, 90, 45]),
)


@settings(max_examples=100)
@given(
    st.lists(st.lists(PIECES, min_size=1, max_size=30, unique_by=lambda piece: piece[2:4]), min_size=1, max_size=2),
    st.booleans(),
)
def test_no_letter_is_lost_or_put_on_another_page(pages, is_ruled):
    rules = grid([30, 200, 400, 600], [130, 180, 240, 320]) if is_ruled else []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "_loses_text", lambda page, items: False)
        document = read(*([text(72, 500, "The End."), *rules, *(text(*piece) for piece in page)] for page in pages))
    found = [Counter(re.findall(r"\w", " ".join(b.text for b in document.blocks if b.page == n))) for n in (1, 2)]
    drawn = [Counter(re.findall(r"\w", " ".join(piece[2] for piece in page))) for page in pages]
    assert not sum(drawn, Counter()) - sum(found, Counter())
    assert not drawn[0] - found[0]
