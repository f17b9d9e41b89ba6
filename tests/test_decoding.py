import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from wellread.decoding import decode, is_binary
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
        ("The room’s kept at 4 °C.", "cp1252"),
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


def test_a_damaged_byte_far_down_does_not_turn_utf8_into_a_code_page():
    decoded, doubts = decode(TEXT.encode() * 5000 + b"\xff")
    assert decoded == TEXT * 5000 + "\ufffd"
    assert "damaged" in doubts[0]


def test_a_damaged_byte_near_the_start_is_reported():
    assert "save it as UTF-8" in decode(TEXT.encode() + b"\xff")[1][0]


@pytest.mark.parametrize(
    "text",
    ["GIF89a is a format", "a~{b~}c +AGE- d", '<meta charset="koi8-r">Łódź', "bell\x01", "plain\n" * 50_000 + "Łódź"],
    ids=lambda text: text[:10],
)
def test_valid_utf8_is_always_read_as_utf8(text):
    assert decode(text.encode()) == (text, [])


def test_reading_utf8_does_not_load_the_detector():
    code = "import sys, wellread.decoding as d; d.decode('jobs = 3 # é'.encode()); sys.exit('chardet' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_colour_codes_in_a_saved_log_are_dropped():
    assert decode(b"\x1b[1;32mpassed\x1b[0m") == ("passed", [])


def test_small_numbers_among_wide_letters_are_binary():
    assert is_binary(("a name in a table" + "\0\1\0").encode("utf-16-le") * 20)


def test_binary_data_is_refused():
    with pytest.raises(UnreadableError, match="binary"):
        decode(bytes(range(256)) * 4)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("It’s 4 °C outside, so we’re staying in.", "cp1252"),
        ("The price is £25 a month", "cp1252"),
        ("Réunion à midi", "cp1252"),
        ("Proszę zamknąć drzwi.", "cp1250"),
        ("Zboží je příliš drahé, žádáme slevu", "iso8859_2"),
        ("Привет", "cp1251"),
        ("Счёт оплачен", "koi8_r"),
        ("Имя;Город;Сумма", "cp866"),
        ("Καλημέρα", "cp1253"),
        ("Toplantı yarın sabah", "cp1254"),
        ("הפגישה נדחתה למחר", "cp1255"),
        ("مرحبا", "cp1256"),
        ("Ačiū už laišką", "cp1257"),
        ("ประชุมวันพรุ่งนี้", "cp874"),
        ("氏名,住所,電話", "cp932"),
        ("会議は明日です", "euc_jp"),
        ("姓名,地址,电话", "gb18030"),
        ("會議改到明天", "cp950"),
        ("이름,주소,전화", "cp949"),
        ("Bitte die Tür schließen.", "mac_roman"),
    ],
)
def test_a_few_words_are_enough_for_a_guess(text, encoding):
    decoded, (doubt,) = decode(text.encode(encoding))
    assert decoded == text
    assert "was read as" in doubt


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "iso2022_jp"])
def test_east_asian_text_needs_no_mark(encoding):
    text = "一月一日の会議は東京で行われます。\n資料を確認してください。\n" * 50
    assert decode(text.encode(encoding)) == (text, [])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("会議は明日です。\r\n", "utf-16-le"),
        ("会议改到明天下午三点\r\n", "utf-16-be"),
        ("Привет, мир\r\n", "utf-16-le"),
    ],
)
def test_one_line_of_utf16_needs_no_mark(text, encoding):
    assert decode(text.encode(encoding))[0] == text.replace("\r", "")


def test_the_guess_rests_on_the_telling_bytes_however_far_down():
    text = "plain words only\n" * 50_000 + "Договор аренды заключён на пять лет.\n"
    assert decode(text.encode("cp1251"))[0] == text


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [("GB2312", "gb18030", "朱镕基"), ("x-sjis", "cp932", "①番"), ("windows-874", "cp874", "สวัสดี")],
)
def test_a_label_means_the_code_page_that_extends_it(label, encoding, text):
    assert decode(text.encode(encoding), label) == (text, [])


def test_utf8_that_is_cut_inside_a_letter_stays_utf8():
    decoded, (doubt,) = decode("We met at the café in Besanç".encode()[:-1])
    assert decoded == "We met at the café in Besan\ufffd"
    assert "damaged" in doubt


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.binary(max_size=60))
def test_any_bytes_give_clean_text_or_are_refused(data):
    if is_binary(data):
        with pytest.raises(UnreadableError):
            decode(data)
    else:
        text, doubts = decode(data)
        assert "\0" not in text and "\r" not in text
        assert doubts or "\ufffd" not in text or "\ufffd".encode() in data or b"\xfd" in data
