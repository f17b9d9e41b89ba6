import json
from dataclasses import replace

import pytest

from tests.memory.support import facts, line, remembering, texts
from tests.memory.test_recall import deploy, deploying
from tests.stores import fresh_store, only
from tests.support import write
from wellread import Memory, UsageError


def test_importing_again_changes_nothing(memory):
    history = [line("I live in Oslo."), line("Always be brief."), line("Fine.", role="assistant")]
    first = memory.add_messages(history)
    before = memory.list(all=True)
    again = memory.add_messages(history + history)
    assert (first.imported, first.facts, first.proposals) == (3, 1, 1)
    assert (again.imported, again.unchanged, again.facts, memory.list(all=True)) == (0, 6, 0, before)


def test_bad_lines_are_named_by_number_and_the_rest_is_kept(memory, tmp_path):
    good = line("One\u2028line.", id=7)
    lines = [
        good,
        "{broken",
        "",
        [1],
        line("No id.", id=None),
        line("Odd.", role="narrator"),
        line(" "),
        line("When?", "yesterday"),
        good | {"content": "Other words."},
        line([{"type": "text", "text": "In parts."}, {"type": "image_url"}]),
        {"type": "fact", "version": 99},
    ]
    text = "\r\n".join(each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in lines)
    report = memory.import_file(write(tmp_path / "h.jsonl", text.encode("utf-16")))
    expected = {
        2: "not JSON",
        4: "not an object",
        5: '"id"',
        6: "role",
        7: "empty",
        8: "ISO 8601",
        9: "another",
        11: "newer",
    }
    assert [each.line for each in report.problems] == list(expected)
    assert all(expected[each.line] in each.reason for each in report.problems)
    assert texts(memory.list()) == ["One\u2028line.", "In parts."]
    with pytest.raises(UsageError, match="cannot be read"):
        memory.import_file(tmp_path / "missing.jsonl")


def test_an_export_round_trips(memory, tmp_path):
    said = [
        "I live in Oslo.",
        "I still live in Oslo.",
        "I moved to Rome.",
        "I work at Acme.",
        "I work at Zeta.",
        "Always be brief.",
    ]
    memory.add_messages(line(text, f"2024-0{month}-01", thread="t") for month, text in enumerate(said, 1))
    memory.add_messages([line("I like tea.", name="Ben"), line("Note that I like mead.", "2020-01-01")])
    memory.forget(*(each.id for each in memory.list(kind="semantic") if "Zeta" in each.text or "mead" in each.text))
    memory.add("I park in bay 12", expires="2998-01-01")
    memory.correct(memory.add("My desk is by the window").id, "My desk is by the door")
    memory.add("The boiler was serviced today.", "episodic")
    remembering(memory, deploying, [deploy])[0].run("Deploy the site")
    memory.review.approve(memory.review.waiting()[0].id, by="rita")
    memory.review.reject(memory.add("Shout.", "procedural").id, by="rita")

    exported = json.loads(json.dumps(memory.export()))
    with fresh_store() as store, only(store), Memory(tmp_path / "other") as other:
        assert other.add_messages(exported).problems == []
        assert other.add_messages(exported).imported == 0
        as_proposals = [
            replace(each, status="proposed", since=None) if each.form == "rule" and each.status == "active" else each
            for each in memory.list(all=True)
        ]
        assert other.list(all=True) == as_proposals
        assert texts(other.search("Where do I live?", 1)) == ["I live in Rome."]
        assert other.add_messages([line("Note that I like mead.")]).forgotten == 1


def test_an_export_joins_what_is_there_by_date(memory):
    memory.add_messages([line("I live in Oslo.", "2024-01-01")], user="old")
    memory.add_messages([line("I live in Rome.", "2025-01-01")], user="new")
    memory.add_messages(memory.export(user="old"), user="new")
    assert (facts(memory, user="new"), facts(memory, user="old")) == (["I live in Rome."], ["I live in Oslo."])


def test_a_fact_whose_quotation_is_not_in_its_message_is_refused(memory):
    said = line("I live in Oslo.")
    evidence = [{"message": said["id"], "quote": "I own a yacht"}]
    report = memory.add_messages(
        [said, {"type": "fact", "version": 1, "text": "I own a yacht.", "slot": "x", "evidence": evidence}]
    )
    assert [each.line for each in report.problems] == [2] and facts(memory) == ["I live in Oslo."]
