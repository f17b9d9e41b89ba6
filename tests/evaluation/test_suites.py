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
        ("c.yaml", "- question: [", "line 1, is not valid YAML"),
        ("c.yaml", "- task: a\n  answer: b\n  answer: c", "answer stands twice"),
        ("c.jsonl", '{"task": "a", "answer": "b", "answer": "c"}', "answer stands twice"),
        ("c.xlsx", b"PK\x03\x04" + bytes(200), "Save it as JSON lines"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(UsageError) as raised:
        suites.load(None, write(tmp_path / name, content))
    assert message in str(raised.value)
    assert name in str(raised.value)


@pytest.mark.parametrize("word", ["6.50", "12:30", "0123", "no", "2030-03-31", "1_000"])
def test_a_bare_answer_is_expected_as_it_is_written(tmp_path, word):
    content = f"- {{task: a, answer: {{exact: {word}, contains: {word}, declines: no}}}}"
    (case,) = suites.load(None, write(tmp_path / "c.yaml", content)).cases
    assert (case.answer.exact, case.answer.contains, case.answer.declines) == (word, [word], False)


@pytest.mark.parametrize("name", ["c.jsonl", "c.yaml"])
def test_a_number_is_spelled_in_an_answer_and_stays_a_number_in_a_call(tmp_path, name):
    content = '{"task": "a", "answer": 6.50, "step": {"tool": "pay", "arguments": {"sum": 6.50, "times": 2}}}'
    (case,) = suites.load(None, write(tmp_path / name, content)).cases
    plain = json.loads(json.dumps(case.plain()))
    assert (plain["answer"], plain["step"]["arguments"]) == ({"contains": ["6.50"]}, {"sum": 6.5, "times": 2})


@pytest.mark.parametrize(
    "qrels", ["q\td\t2.0\n", '"q"\t"d"\t"2"\n', "q 0 d 2\n", "score\tcorpus-id\tquery-id\tby\n2\td\tq\tada\n"]
)
def test_qrels_read_alike_however_they_were_saved(tmp_path, qrels):
    write(tmp_path / "corpus.jsonl", '{"_id": "d", "text": "Bees."}')
    write(tmp_path / "queries.jsonl", '{"_id": "q", "text": "Bees?"}')
    write(tmp_path / "qrels.tsv", qrels)
    assert suites.load(None, tmp_path).cases[0].plain()["sources"] == [{"path": "d", "gain": 2}]
    write(tmp_path / "qrels.tsv", "q\t\t1\n")
    with pytest.raises(UsageError, match="line 1"):
        suites.load(None, tmp_path)
