import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.readers.parts_support import damaged, ends_clearly, lines_and_origins, texts
from tests.support import read_file

SRT = "1\n00:01:02,000 --> 00:01:03,000\n<i>We sail</i>\nat\n\n2\n00:01:03,000 --> 00:01:04,500\n{\\an8}6\n"
VTT = (
    "WEBVTT\n\nSTYLE\n::cue {}\n\nfirst\n01:02.000 --> 01:03.000 align:start\nWe sail\n\nNOTE x\n\n"
    "01:03.000 --> 01:04.000\nat 6"
)
SBV = "0:01:02.000,0:01:03.000\nWe sail[br]at\n\n0:01:03.000,0:01:04.000\n6\n"
ASS = """[Events]
Format: Layer, Start, End, Style, Name, Text
Dialogue: 0,0:01:03.00,0:01:04.00,Main,,6
Comment: 0,0:01:03.00,0:01:04.00,Main,,check
Dialogue: 0,0:01:02.00,0:01:03.00,Main,,{\\p1}m 0 0 l 9 9{\\p0}We {\\i1}sail\\Nat
"""


@pytest.mark.parametrize(("text", "lines"), [(SRT, (2, 8)), (VTT, (7, 13)), (SBV, (1, 5)), (ASS, (3, 5))])
def test_cues_are_joined_under_their_time(text, lines):
    assert lines_and_origins(read_file("a.srt", text)) == [("[0:01:02] We sail at 6", lines)]


def cues(*said):
    timed = (f"00:{at:02}.000 --> 00:{at + 1:02}.000\n{each}" for at, each in enumerate(said))
    return "\n\n".join(["WEBVTT", *timed])


@pytest.mark.parametrize("form", ["<v {}>{}</v>", "{}: {}"])
def test_each_speaker_gets_a_paragraph(form):
    turns = [("Ann Ray", "Fish &amp;"), ("Ann Ray", "chips?"), ("Bo", "No."), ("Bo", "No.")]
    assert texts(read_file("a.vtt", cues(*(form.format(*turn) for turn in turns)))) == [
        "[0:00:00] Ann Ray: Fish & chips?",
        "[0:00:02] Bo: No. No.",
    ]


def test_rolling_captions_say_each_thing_once():
    rolling = cues(" \nwe<00:00.500><c> sail</c>", "we sail\n ", "we sail\nat six", "at six", "at six\nor", "or seven")
    assert texts(read_file("a.vtt", rolling)) == ["[0:00:00] we sail at six or seven"]


def test_a_file_without_timings_is_read_as_text():
    document = read_file("a.srt", "Only words.")
    assert texts(document) == ["Only words."] and "no subtitle timings" in document.warnings[0]


@given(st.lists(st.sampled_from(["@", "@.", "<v Bo>@", "and\n@", "so " * 99 + "@."]), max_size=30))
def test_no_speech_is_lost_or_misplaced(shapes):
    text = cues(*(shape.replace("@", f"w{number:02}") for number, shape in enumerate(shapes)))
    paragraphs = lines_and_origins(read_file("a.vtt", text))
    for word in (f"w{number:02}" for number in range(len(shapes))):
        line = text.count("\n", 0, text.index(word)) + 1
        assert [first <= line <= last for said, (first, last) in paragraphs if word in said] == [True]


@given(st.sampled_from([SRT, VTT, ASS]).map(str.encode).flatmap(damaged))
def test_damaged_subtitles_end_clearly(data):
    assert ends_clearly("a.srt", data)
