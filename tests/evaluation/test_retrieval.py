import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.support import NOTES, pdf, write

QUESTIONS = [
    {"id": "rent", "question": "How much is the rent?", "sources": ["lease.txt"]},
    {"id": "roof", "question": "Who maintains the roof?", "sources": {"path": "docs/lease.txt", "text": "the drains"}},
    {"id": "flour", "question": "Who delivers the flour?", "sources": "suppliers.html"},
]


@pytest.fixture
def ingested(library, docs):
    shutil.copytree(NOTES, docs, dirs_exist_ok=True)
    library.ingest(docs)
    return library


def test_each_mode_is_measured_and_a_lost_document_is_a_regression(ingested, docs, cases, command):
    file = cases(*QUESTIONS)
    first = command("eval", file, "--pin")
    assert [(each["part"], each["passed"]) for each in first["summaries"]] == [
        (mode, 3) for mode in ("bm25", "dense", "hybrid", "rerank")
    ]
    assert all(each["scores"]["recall"]["mean"] == 1 and each["p50_ms"] > 0 for each in first["summaries"])
    assert "No regression." in command("eval", "run", file, as_json=False)

    ingested.remove(docs / "suppliers.html")
    later = command("eval", cases(*QUESTIONS, {"question": "deposit", "sources": "lease.txt"}), status=1)
    rerank = later["comparison"]["parts"][-1]
    recall = next(each for each in rerank["changes"] if each["score"] == "recall")
    assert (rerank["lost"], rerank["cases"], recall["change"]) == (["flour"], 3, pytest.approx(-1 / 3))
    assert recall["interval"][0] < recall["change"] < recall["interval"][1]
    assert len(later["comparison"]["new"]) == 1
    assert json.loads(Path(later["files"]["json"]).read_text()) == later
    failed = ElementTree.parse(later["files"]["junit"]).findall(".//testcase[failure]")
    assert {each.get("name") for each in failed} == {"flour", "no regression"}
    assert "suppliers.html is not in collection default" in command("eval", file, status=1, as_json=False)
    assert "-k 10" in command("eval", file, "-k", 3, status=2)["error"]


def test_a_baseline_in_a_file_holds_no_words_and_serves_another_home(ingested, docs, cases, command, tmp_path):
    file, flags = cases(*QUESTIONS), ("--mode", "bm25", "--baseline", "pinned.json")
    assert "There is no baseline" in command("eval", file, *flags, status=2)["error"]
    command("eval", file, *flags, "--pin")
    text = (tmp_path / "pinned.json").read_text()
    assert "How much" not in text
    command("ingest", docs, "--home", "other")
    assert command("eval", file, *flags, "--home", "other")["comparison"]["parts"][0]["cases"] == 3
    other = cases({"question": "deposit", "sources": "lease.txt"}, name="other.jsonl")
    assert "nothing was compared" in command("eval", other, *flags, status=1)["problems"][0]
    write(tmp_path / "pinned.json", text.replace('"format": 1', '"format": 2'))
    assert "newer Wellread" in command("eval", file, *flags, status=2)["error"]


def test_a_source_can_name_a_page_and_must_name_one_file(library, docs, cases, command):
    write(docs / "a" / "guide.pdf", pdf(["The ferry leaves at six."], ["The lighthouse opens in May."]))
    write(docs / "b" / "guide.pdf", pdf(["Bees gather nectar."]))
    library.ingest(docs)
    rows = [{"question": "lighthouse", "sources": {"path": "a/guide.pdf", "page": page}} for page in (1, 2)]
    report = command("eval", cases(*rows), "--mode", "bm25")
    assert [each["status"] for each in report["outcomes"]] == ["failed", "passed"]
    assert (
        "Several documents fit" in command("eval", cases({"question": "a", "sources": "guide.pdf"}), status=2)["error"]
    )


def test_a_beir_folder_brings_its_own_documents(library, tmp_path, cases, command):
    texts = {"../ferry": "The ferry leaves at six.", "d2": "Ferry tickets cost five euros.", "d3": "Bees make honey."}
    cases(*({"_id": id_, "title": "", "text": text} for id_, text in texts.items()), name="set/corpus.jsonl")
    cases({"_id": 1, "text": "When does the ferry leave?"}, {"_id": 2, "text": "unjudged"}, name="set/queries.jsonl")
    write(tmp_path / "set/qrels/test.tsv", "query-id\tcorpus-id\tscore\n1\t../ferry\t1\n1\td2\t2\n1\td3\t0\n")
    (outcome,) = command("eval", "set", "--mode", "rerank")["outcomes"]
    assert outcome["scores"] == pytest.approx({"ndcg": 0.8597, "recall": 1, "mrr": 1}, abs=1e-4)
    assert library.status().collections == []
    assert sorted(each.name for each in (tmp_path / "set").iterdir()) == ["corpus.jsonl", "qrels", "queries.jsonl"]
    assert "qrels/dev.tsv is missing" in command("eval", "set", "--split", "dev", status=2)["error"]


def test_the_reports_keep_text_as_text_and_have_plots(ingested, cases, command):
    hostile = '<script>alert(1)</script> "]]> \x01 \ud7ff'
    report = command("eval", cases({"id": hostile, "question": hostile, "sources": "none.md"}, *QUESTIONS))
    page = LexborHTMLParser(Path(report["files"]["html"]).read_text())
    assert (page.css("script, img, link"), len(page.css("svg"))) == ([], 3)
    assert "<script>alert(1)</script>" in page.text()
    assert ElementTree.parse(report["files"]["junit"]).find(".//testcase").get("name").startswith("<script>")


def test_a_folder_of_the_users_is_not_cleared(ingested, cases, command, tmp_path):
    kept = write(tmp_path / "runs" / "mine.txt", "mine")
    assert "not an evaluation's" in command("eval", cases(*QUESTIONS), "--out", ".", status=2)["error"]
    assert kept.exists()


def test_rule_made_questions_are_marked_and_find_their_sources(ingested, command, tmp_path):
    made = command("eval", "make", "-n", 5)
    rows = [json.loads(line) for line in Path(made["path"]).read_text().splitlines()]
    assert len(rows) == made["cases"] >= 3
    assert {each["labelled_by"] for each in rows} == {"rule"}
    report = command("eval", made["path"], "--mode", "rerank")
    assert (report["summaries"][0]["failed"], "rule-made" in report["notices"][0]) == (0, True)
    assert "may hold your edits" in command("eval", "make", status=2)["error"]


def test_a_models_question_is_kept_only_if_its_answer_is_in_the_passage(ingested, served, command):
    def draft(request):
        passage = request["messages"][-1]["content"]
        return {"question": "What do we pay for the shop?", "answer": "1,850 euros" if "lease" in passage else "a fib"}

    served(draft)
    made = command("eval", "make")
    (row,) = map(json.loads, Path(made["path"]).read_text().splitlines())
    assert (row["labelled_by"], row["answer"], made["discarded"] > 0) == ("model", {"contains": ["1,850 euros"]}, True)
    assert row["sources"][0]["text"].startswith("The rent is 1,850 euros")
