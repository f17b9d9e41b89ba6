import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wellread.retrieval.analyzer import parse_query, surface, terms


def overlap(query, text):
    return len(set(parse_query(query).terms) & set(terms(text)))


@pytest.mark.parametrize(
    "forms",
    [
        "run running runs",
        "policy policies",
        "Café CAFE cafe\u0301 ｃａｆｅ",
        "Straße STRASSE",
        "Łódź lodz",
        "umowa umowy umowie umowę umową umów umowami umowach",
        "faktura faktury fakturze faktur",
        "spółka spółki spółce spółek spolka",
        "dom domu domem domy domów",
        "kot kota kotem kocie",
        "opłata opłaty opłacie opłat",
        "praca pracy pracę prac",
        "pracownik pracownika pracownikom pracownicy",
        "nowy nowa nowego nowych",
        "rok roku",
        "dzień dnia dni dniach",
        "grudzień grudnia grudniu",
        "część części",
        "травень травня",
        "ціна ціни ціною цін",
        "miejsce miejsca miejscu miejsc",
        "życie życia życiu",
        "lekarz lekarza lekarze lekarzy",
        "угода угоди угоді угодою угод",
        "договір договору договором договори договорів",
        "рік року роки років",
        "книга книги книзі книгою",
        "будинок будинку будинки",
        "праця праці працю",
        "Київ Києва Києві",
        "день дня дні днів",
        "м'яч м’яча мʼячем",
        "компанія компанії компанією",
    ],
)
def test_the_forms_of_a_word_find_each_other(forms):
    words = forms.split()
    assert [(query, text) for query in words for text in words if not overlap(query, text)] == []


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("user name", "getUserName()"),
        ("get_user_name", "getUserName"),
        ("getusername", "get_user_name"),
        ("server", "HTTPServer"),
        ("email", "e-mail"),
        ("e-mail", "email"),
        ("boundary", "boundary-layer"),
        ("3.11", "Python 3.11.7"),
        ("1.2.3", "v1.2.3"),
        ("1850", "1,850 euros"),
        ("sha 256", "sha256"),
        ("owner", "the owner’s key"),
        ("合同", "租赁合同的期限"),
        ("猫", "我的猫很可爱"),
        ("会議", "明日の会議は中止です"),
        ("サーバー", "新しいサーバーを設定する"),
        ("python", "用Python写"),
        ("보험", "보험약관상"),
        ("the who", "The Who"),
    ],
)
def test_a_query_finds(query, text):
    assert overlap(query, text)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("3.11", "3.1"),
        ("1.2.3", "3.2.1"),
        ("C++", "C#"),
        ("umowa", "umysł"),
        ("the rent", "the roof"),
        ("ガス", "カス"),
    ],
)
def test_a_query_does_not_find(query, text):
    assert not overlap(query, text)


@pytest.mark.parametrize(
    ("query", "exact", "near"),
    [("3.11.7", "3.11.7", "3.11.2"), ("user_id", "userId", "id of a user"), ("IT budget", "IT budget", "budget")],
)
def test_the_exact_form_matches_more(query, exact, near):
    assert overlap(query, exact) > overlap(query, near) > 0


def test_phrases_come_from_any_quotation_marks():
    assert parse_query('"Notice period" „okres wypowiedzenia” «два дні» 「会議」 a 3" nail').phrases == [
        " notice period ",
        " okres wypowiedzenia ",
        " два дні ",
        " 会 議 ",
    ]
    assert surface("notice period") in surface("The NOTICE-\nperiod, in full")


@given(st.text())
def test_terms_hold_only_what_an_index_can_keep_whole(text):
    letters = {letter for term in terms(text) + parse_query(text).terms for letter in term}
    assert all(letter.isalnum() or letter in "~.+#" for letter in letters if letter.isascii())
    assert terms(unicodedata.normalize("NFD", text)) == terms(text)


@given(st.lists(st.sampled_from([*"aZ19_-'.,# ", "c", "++", "\n"]), max_size=40).map("".join))
@settings(max_examples=400)
def test_plain_ascii_has_the_terms_that_it_has_beside_other_letters(text):
    assert terms(f"{text} §") == terms(text)
