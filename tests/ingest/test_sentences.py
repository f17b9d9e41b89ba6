import pytest
from hypothesis import given
from hypothesis import strategies as st

from wellread.splitting import sentence_spans


@pytest.mark.parametrize(
    "marked",
    [
        "It costs 3.50 euros. ¦Is that all? ¦“Yes!” ¦Good.",
        "Dr. J. R. Smith of the U.S. Navy came, e.g. on Monday. ¦He left.",
        "Keep it at 4 °C. ¦Score it. ¦We chose plan B. ¦The rest waited.",
        "It was renamed.[27][28] ¦Nobody minded.",
        "今天下雨。¦明天呢？¦晴天。",
        "a wing in a slipstream . ¦an experimental study .",
        "Shopping\n¦- eggs\n¦- flour and\n  sugar\n\n¦1. Mix it. ¦Wait.\n¦2. Bake.",
        "A line that is long enough to have been wrapped by an editor goes on in\nLondon and ends here.",
        "Owner: Harbour office\n¦Phone: 555 0100",
        "Umowa wg art. 5 ust. 2 wygasa. ¦Договір теж.",
    ],
)
def test_sentences_end_where_a_reader_would_stop(marked):
    text = marked.replace("¦", "")
    assert [text[start:end] for start, end in sentence_spans(text)] == [part.strip() for part in marked.split("¦")]


@given(st.text('Aa1 .!?。\n"-[]', max_size=60))
def test_no_text_is_lost_or_repeated(text):
    assert "".join("".join(text[start:end].split()) for start, end in sentence_spans(text)) == "".join(text.split())
