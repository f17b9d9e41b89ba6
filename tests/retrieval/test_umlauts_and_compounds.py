import pytest

from tests.support import found
from wellread.retrieval.analyzer import Phrase, parse_query, respelled, terms


def finds(query, text):
    parsed = parse_query(query)
    return not {*parsed.terms, *parsed.repeats}.isdisjoint(terms(text))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Müller", "Mueller"),
        ("München", "Muenchen"),
        ("ÖLPREIS", "Oelpreis"),
        ("Größe", "Groesse"),
        ("Schäfer-Groß", "Schaefer-Gross"),
        ("Søren", "Soeren"),
        ("Müller", "Muller"),
    ],
)
def test_an_umlaut_and_its_other_spelling_find_each_other(one, other):
    for query, text in ((one, other), (other, one)):
        assert finds(query, text)
        phrase = Phrase(query)
        assert phrase.count_in(f"Ask {text} first.") == 1
        assert all(set(choice) & set(terms(text)) for choice in phrase.choices)


@pytest.mark.parametrize(
    ("word", "compound"),
    [
        ("Pauschale", "Kilometerpauschale"),
        ("Kilometer", "Kilometerpauschale"),
        ("Miete", "Kaltmiete"),
        ("Miete", "Mietvertrag"),
        ("Kosten", "Reisekostenabrechnung"),
        ("Hotel", "Hotelkosten"),
        ("Frist", "Kündigungsfrist"),
        ("Gebuehr", "Parkgebühr"),
        ("verzekering", "zorgverzekering"),
    ],
)
def test_a_word_and_its_compounds_find_each_other(word, compound):
    assert finds(word, f"Die {compound} ist neu.") and finds(compound, f"Die {word} ist neu.")
    assert finds(compound.lower(), f"Die {word} ist neu.")


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("poet", "pot"),
        ("pot", "poet"),
        ("duel", "dull"),
        ("Hypertension", "The tension of the rope."),
        ("tension", "Mr Müller has hypertension, and was told to rest."),
        ("nation", "They die of contamination in the end."),
        ("Miete", "Der Kilometer ist lang."),
    ],
)
def test_other_words_stay_apart(query, text):
    assert not finds(query, text)


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("Was macht Frau Köhler?", "Frau Koehler leitet sie.", "Was macht Frau Koehler?"),
        ("Wo ist Mueller?", "Herr Müller ist hier.", "Wo ist Müller?"),
        ("Welche Gebuehr?", "Die Parkgebühr steigt.", "Welche Gebühr?"),
        ("Wo ist Mueller?", "Müller vertritt Mueller.", "Wo ist Mueller?"),
        ("Does the Poet queue?", "Müller is a POET.", "Does the Poet queue?"),
    ],
)
def test_the_reranker_gets_the_passage_s_spelling(query, text, expected):
    assert respelled(query, text) == expected


def test_german_stop_words_count_only_in_an_english_query():
    assert not finds("Wie hoch ist die Gebühr für Gäste?", "Für die Fahrt ist ein Pfand zu zahlen.")
    assert finds("die casting", "The die is worn.")


def test_the_word_itself_ranks_above_its_compound(library):
    for name, word in (("compound", "Kilometerpauschale"), ("word", "Pauschale"), ("other", "Rechnung")):
        library.add_text(f"Die {word} wird monatlich gezahlt.", name)
    assert found(library, "Pauschale") == ["text:word", "text:compound"]
    assert found(library, "Kilometerpauschale") == ["text:compound", "text:word"]
