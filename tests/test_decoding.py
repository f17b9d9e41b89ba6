import unicodedata

import pytest

from wellread.decoding import decode
from wellread.errors import UnreadableError

TEXT = "Café crème costs 4 €.\nZażółć gęślą jaźń.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_unicode_form_gives_the_same_text(encoding, ending):
    assert decode(unicodedata.normalize("NFD", TEXT).replace("\n", ending).encode(encoding)) == (TEXT, [])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("The café’s crème brûlée costs 4 € – “cheap”, they say.", "cp1252"),
        ("The room is kept at 4 °C.", "cp1252"),
        ("Die Größe der Tür ändert sich nächstes Jahr.", "cp1252"),
        ("Umowa najmu została zawarta na czas określony, a najemca płaci czynsz do piątego dnia miesiąca.", "cp1250"),
        ("Договір оренди укладено на п'ять років, і орендар сплачує за нього щомісяця.", "cp1251"),
        ("会議は来週の月曜日に東京の本社で行われます。資料を事前に確認してください。", "cp932"),
        ("租赁合同的期限是五年，租户每个月的第三个工作日支付租金。", "gb18030"),
    ],
)
def test_a_code_page_is_detected_and_the_guess_is_reported(text, encoding):
    decoded, doubts = decode(text.encode(encoding))
    assert decoded == text
    assert encoding in doubts[0]


def test_one_damaged_byte_does_not_turn_utf8_into_a_code_page():
    decoded, doubts = decode(TEXT.encode() + b"\xff")
    assert decoded == TEXT + "\ufffd"
    assert "damaged" in doubts[0]


def test_colour_codes_in_a_saved_log_are_dropped():
    assert decode(b"\x1b[1;32mpassed\x1b[0m") == ("passed", [])


def test_binary_data_is_refused():
    with pytest.raises(UnreadableError, match="binary"):
        decode(bytes(range(256)) * 4)
