"""One document and one deck, each saved in every format."""

import lzma
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.readers.parts_support import texts, zipped
from tests.support import read_file
from wellread.errors import UnreadableError

SAMPLES = Path(__file__).parent / "samples"
HANDBOOKS = [f"handbook.{kind}" for kind in ("fodt", "odt", "docx", "doc", "rtf")]
DECKS = ["deck.pptx", "deck.odp", "deck.ppt"]
DATA = {name: (SAMPLES / name).read_bytes() for name in HANDBOOKS + DECKS[:2]}
DATA["deck.ppt"] = lzma.decompress((SAMPLES / "deck.ppt.xz").read_bytes())


@pytest.mark.parametrize("name", HANDBOOKS)
def test_a_document_reads_alike_in_every_format(name):
    document = read_file(name, DATA[name])
    assert (document.title, document.warnings) == ("Harbour handbook", [])
    assert document.blocks[-2].heading == ("Harbour handbook", "1 Ferries", "1.1 Fares")
    assert [block.text for block in document.blocks] == [
        *("Harbour handbook", "1 Ferries", "Boats leave every thirty minutes.[^1]", "[^1]: Not in fog."),
        *("The basin holds 10^6 litres; see the survey.[^i]", "[^i]: Made in spring."),
        *("Signs say Łódź, причал, 港口, café and ⚓🚢.", "Mind the gap."),
        *("1. Buy a ticket", "(a) at the kiosk", "(b) on board", "2. Queue", "- No bikes", "1.1 Fares", "Summer"),
        "| Route | Fare Adult | Fare Child |\n| - | - | - |\n| North |  | 2 |\n"
        "| North | 9 with cabin | day, 4; night, 5 |",
        *("Keep your ticket.", "Staff only"),
    ]


@pytest.mark.parametrize("name", DECKS)
def test_a_deck_reads_alike_in_every_format(name):
    blocks = read_file(name, DATA[name]).blocks
    assert [[block.text for block in blocks if block.page == page] for page in range(1, 5)] == [
        ["Harbour plan", "Dredge the basin", "Paint Łódź pier 🚢 by 10^3", "Speaker notes:", "Thank the crew."],
        ["Shifts", "Day", "Ends at dusk", "Night", "Ends at dawn"],
        ["Fares", "| Route | Class | Fare |\n| - | - | - |\n| North | Deck |  |\n| North | Cabin | 9 |"],
        ["(Hidden slide)", "Spare figures"],
    ]
    with pytest.raises(UnreadableError, match="WELLREAD_MAX_PAGES"):
        read_file(name, DATA[name], max_pages=3)


@pytest.mark.parametrize("name", DATA)
def test_a_file_that_is_cut_short_is_refused(name):
    with pytest.raises(UnreadableError, match="cut short"):
        read_file(name, DATA[name][:1500])


def test_an_encrypted_doc_is_refused():
    data = bytearray(DATA["handbook.doc"])
    data[data.index(b"\xec\xa5") + 11] |= 1
    with pytest.raises(UnreadableError, match="password"):
        read_file("a.doc", bytes(data))


@given(st.text("aZ{\\éЖ港🚢", min_size=1), st.sampled_from(["港表", "ソあ"]))
def test_rtf_loses_no_escaped_text(text, japanese):
    units = memoryview(text.encode("utf-16-le")).cast("h")
    escaped = "".join(f"\\u{unit}?" for unit in units) + "".join(f"\\'{byte:x}" for byte in japanese.encode("cp932"))
    (block,) = read_file("a.rtf", r"{\rtf1{\fonttbl{\f1\fcharset128 M;}}\f1 " + escaped + "}").blocks
    assert block.text == text + japanese


@given(st.sampled_from(list(DATA)), st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), max_size=9))
def test_damaged_bytes_give_text_or_a_refusal(name, damage):
    data = bytearray(DATA[name])
    for at, byte in damage:
        data[at % len(data)] = byte
    with suppress(UnreadableError):
        document = read_file(name, bytes(data))
        assert all(block.text.strip() and "\0" not in block.text for block in (document.blocks if document else ()))


def test_an_encrypted_odt_or_ppt_is_refused():
    manifest = "<manifest><file-entry><encryption-data/></file-entry></manifest>"
    members = {"mimetype": "application/vnd.oasis.opendocument.text", "META-INF/manifest.xml": manifest}
    deck = DATA["deck.ppt"].replace(b"\x5f\xc0\x91\xe3", b"\xdf\xc4\xd1\xf3")
    for name, data in (("a.odt", zipped(members)), ("a.ppt", deck)):
        with pytest.raises(UnreadableError, match="password"):
            read_file(name, data)


def test_crossed_out_text_is_left_out_in_rtf_and_odf():
    flat = """<document><automatic-styles><style xmlns:s="s" family="text" name="T">
    <text-properties s:text-line-through-style="solid"/></style></automatic-styles>
    <body><text><p>Now <span style-name="T">100</span> 80</p></text></body></document>"""
    for name, data in (("a.rtf", r"{\rtf1 Now \strike 100\strike0  80}"), ("a.fodt", flat)):
        assert texts(read_file(name, data)) == ["Now 80"]


def test_flat_opendocument_is_known_under_the_name_of_any_xml():
    assert read_file("a.xml", DATA["handbook.fodt"]).title == "Harbour handbook"
