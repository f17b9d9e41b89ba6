import json
import unicodedata

import pytest

from tests.support import write
from wellread import UsageError
from wellread.evaluation import suites

ROW = {"question": "Où est le café, déjà?", "sources": ["a.md", "b.md"], "answer": 30}
TABLE = 'Question,Sources,Answer\n"Où est le café, déjà?",a.md | b.md,30\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.jsonl", "\n" + json.dumps(ROW) + "\r\n\r\n"),
        ("c.JSONL", json.dumps(ROW, ensure_ascii=False).encode("utf-16")),
        ("c.txt", unicodedata.normalize("NFD", json.dumps(ROW, ensure_ascii=False, indent=2))),
        ("c.json", json.dumps([ROW]).encode("utf-8-sig")),
        ("c.json", json.dumps({"cases": [ROW]})),
        ("c.yaml", "- query: Où est le café, déjà?\n  expect: [a.md, b.md]\n  answer: {contains: 30}\n"),
        ("c.csv", TABLE.encode("cp1252")),
        ("c.csv", "My questions,,\n,,\n" + TABLE.replace("\n", "\r")),
        ("c.csv", "sep=;\nquestion;sources;answer;\nOù est le café, déjà?;a.md|b.md;30;\n;;;\n"),
        ("c.tsv", "question\tsources\tanswer\nOù est le café, déjà?\ta.md|b.md\t30"),
    ],
)
def test_a_file_of_cases_reads_alike_however_it_was_saved(tmp_path, name, content):
    (case,) = suites.load(None, write(tmp_path / name, content)).cases
    sources = [{"path": "a.md"}, {"path": "b.md"}]
    assert case.plain() == {"question": ROW["question"], "sources": sources, "answer": {"contains": ["30"]}}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", "", "holds no cases"),
        ("c.jsonl", '{"question": "a", "sources": "a.md"}\n{"question": ', "line 2, is not JSON"),
        (
            "c.jsonl",
            '\n{"question": "a", "soruces": "a.md"}',
            "line 2: there is no field 'soruces'. Did you mean sources?",
        ),
        ("c.jsonl", '{"question": "a", "answer": {"exakt": "b"}}', "answer: there is no field 'exakt'"),
        ("c.jsonl", '{"question": "a"}', "expects nothing"),
        ("c.jsonl", '{"question": " ", "sources": "a"}', "question: it is empty"),
        ("c.jsonl", '{"question": "a", "answer": {}}', "checks nothing"),
        ("c.jsonl", '{"question": "a", "answer": {"regex": "("}}', "regex is not valid"),
        ("c.jsonl", '{"question": "a", "answer": {"schema": {"type": "word"}}}', "schema is not valid"),
        ("c.jsonl", '{"question": "a", "sources": "a"}\n' * 2, "line 2 repeats the case of line 1"),
        ("c.json", '["a"]', "item 1: it must be an object"),
        ("c.csv", "question,sources\nWhy, then?,a.md\n", "more cells than the header"),
        ("c.csv", "Why?,a.md\n", "is no header"),
        ("c.yaml", "- question: [", "not valid YAML"),
        ("c.xlsx", b"PK\x03\x04" + bytes(200), "Save it as JSON lines"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(UsageError) as raised:
        suites.load(None, write(tmp_path / name, content))
    assert message in str(raised.value)
    assert name in str(raised.value)
