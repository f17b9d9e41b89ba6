import json
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.readers.parts_support import damaged, ends_clearly, lines_and_origins, placed, texts
from tests.support import prose, read_file
from wellread.errors import UnreadableError

SETTINGS = """{
  "title": "Caf\\u00e9 \\"Nord\\"", // as on the sign
  "price": 1.50, "id": 12345678901234567890,
  "tags": ["a",
           "b",],
  "staff": [{"name": "Ann",
             "age": null}]
}"""


def test_json_reads_as_names_and_values_with_their_lines():
    document = read_file("a.json", SETTINGS)
    assert (document.title, document.warnings) == ('Café "Nord"', [])
    assert lines_and_origins(document) == [
        ('title: Café "Nord"', (2, 2)),
        ("- // as on the sign", (2, 2)),
        ("price: 1.50", (3, 3)),
        ("id: 12345678901234567890", (3, 3)),
        ("tags: a, b", (4, 5)),
        ("staff:", (6, 6)),
        ("- name: Ann", (6, 6)),
        ("  age: null", (7, 7)),
    ]


def test_small_records_stay_whole_and_large_ones_get_a_heading():
    boats = [{"name": "Tern", "seats": 4}, {"name": "Gull", "story": prose(1, 40), "photo": "iVBORw0K" * 200}]
    assert placed(read_file("a.json", json.dumps({"boats": boats}))) == [
        (("boats",), "name: Tern\nseats: 4"),
        (("boats", "Gull"), f"name: Gull\nstory: {prose(1, 40)}\nphoto: (encoded data)"),
    ]


def test_a_broken_line_costs_only_its_layout():
    document = read_file("a.jsonl", '{"a": 1}\n\n{"a": "cut\n{"a": "x\\ny"}\n')
    assert lines_and_origins(document) == [("a: 1", (1, 1)), ('{"a": "cut', (3, 3)), ("a: x", (4, 4)), ("y", (4, 4))]
    assert "line 3" in document.warnings[0]


@pytest.mark.parametrize(
    ("name", "text"), [("a.json", '{\n"a": [1'), ("a.json", "\n" + "[" * 2000), ("a.xml", "<a>\n<b>x</a>")]
)
def test_a_malformed_file_is_read_as_text_with_a_warning(name, text):
    document = read_file(name, text)
    assert texts(document) == [text.strip()] and "line 2" in document.warnings[0]


def test_xml_gives_text_and_attributes_under_their_names():
    text = """<?xml version="1.0" encoding="ISO-8859-2"?>
<x:port xmlns:x="urn:x"><!-- <old>
  --><title>Łódź&nbsp;pier</title>
  <boat
    seats="4"><note>H<sub>2</sub>O<ref to="a">only</ref>, please</note>
    <news><![CDATA[<p>Late &amp; wet</p>]]></news></boat>
</x:port>"""
    document = read_file("a.xml", text.encode("iso8859_2"))
    assert (document.title, document.warnings) == ("Łódź pier", [])
    assert lines_and_origins(document) == [
        ("port:", (2, 2)),
        ("  title: Łódź\xa0pier", (3, 3)),
        ("  boat:", (4, 4)),
        ("    seats: 4", (4, 5)),
        ("    note: H2O only, please", (5, 5)),
        ("      ref to: a", (5, 5)),
        ("    news: Late & wet", (6, 6)),
    ]


def test_entities_are_named_and_not_loaded(tmp_path):
    (other := tmp_path / "other.txt").write_text("elsewhere")
    text = f'<!DOCTYPE a [<!ENTITY far SYSTEM "{other.as_uri()}"><!ENTITY own "<b>x</b>">]><a>See &far; &own;</a>'
    document = read_file("a.xml", text)
    assert texts(document) == ["a: See &far; &own;"] and "&far;, &own;" in document.warnings[0]


def test_xml_lines_stay_true_in_a_long_file():
    assert lines_and_origins(read_file("a.xml", "<a>" + "\n" * 70_000 + "<b/></a>"))[-1] == ("  b:", (70_001, 70_001))


WORDS = st.text('abżé&<"\\', min_size=1, max_size=5).map(lambda word: f"w{word}") | st.just("long" * 200)
TREES = st.recursive(WORDS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("pqr"), inner))


def leaves(tree):
    if isinstance(tree, str):
        return [tree]
    return [leaf for each in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(each)]


def as_xml(tree, name="top"):
    if isinstance(tree, str):
        return f"<{name}>{escape(tree)}</{name}>"
    children = tree.items() if isinstance(tree, dict) else (("item", each) for each in tree)
    return "\n".join([f"<{name}>", *(as_xml(each, key) for key, each in children), f"</{name}>"])


@given(TREES)
def test_every_value_is_kept_in_order_with_its_true_line(tree):
    for name, text, written in (
        ("a.json", json.dumps(tree, indent=1), json.dumps),
        ("a.xml", as_xml(tree), escape),
    ):
        shown = [
            (word, text.split("\n")[first - 1 : last])
            for line, (first, last) in lines_and_origins(read_file(name, text))
            for word in line.replace(",", " ").split()
            if word[0] in "wl"
        ]
        assert [word for word, _ in shown] == leaves(tree)
        assert all(written(word) in "".join(lines) for word, lines in shown)


OUTPUTS = [
    {"output_type": "stream", "text": ["10%\r100%\n", "\x1b[1mdone\x1b[0m\n"]},
    {"data": {"image/png": "iVBORw0K" * 20, "text/plain": ["<Figure size 640x480 with 1 Axes>"]}},
    {"data": {"text/html": "<table><tr><th>a<th>b<tr><td>1<td>2</table>", "text/plain": "a b\n1 2"}},
    {"ename": "KeyError", "evalue": "'tide'", "traceback": ["long"]},
]
CELLS = [
    {"cell_type": "markdown", "source": ["# Tides\n", "\n", f"See ![](data:image/png;base64,{'iVBORw0K' * 20})"]},
    {"cell_type": "code", "source": ["# no heading\n", "plot()"], "outputs": OUTPUTS},
    {"cell_type": "code", "source": [], "outputs": []},
]
NOTEBOOK = json.dumps({"cells": CELLS, "nbformat": 4}, indent=1)


def test_a_notebook_gives_prose_code_and_printed_results():
    document = read_file("a.ipynb", NOTEBOOK)
    assert [(block.kind, block.text) for block in document.blocks] == [
        ("heading", "Tides"),
        ("text", "See ![](data:image/png;base64,…)"),
        ("code", "# no heading\nplot()"),
        ("text", "100%\ndone"),
        ("table", "| a | b |\n| - | - |\n| 1 | 2 |"),
        ("text", "KeyError: 'tide'"),
    ]
    assert {block.heading for block in document.blocks} == {("Tides",)}
    assert NOTEBOOK.split("\n")[dict(lines_and_origins(document))["plot()"][0] - 1].strip() == '"plot()"'
    with pytest.raises(UnreadableError, match="cut short at line"):
        read_file("a.ipynb", NOTEBOOK[:-9])


@given(damaged(SETTINGS.encode()), damaged(as_xml({"p": ["a&b", "c"]}).encode()), damaged(NOTEBOOK.encode()))
def test_damaged_files_end_clearly(settings, markup, notebook):
    assert ends_clearly("a.json", settings) and ends_clearly("a.xml", markup) and ends_clearly("a.ipynb", notebook)
