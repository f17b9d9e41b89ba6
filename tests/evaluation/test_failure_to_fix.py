import json

import pytest

from tests.support import NOTES, write
from wellread import Runs

RENT = "The rent is 1,850 euros a month [1]."


def holds(home, word):
    return any(word.encode() in each.read_bytes() for each in home.rglob("*") if each.is_file())


def test_a_bad_run_becomes_a_case_that_fails_until_its_fault_is_mended(library, docs, command, home):
    library.ingest(NOTES)
    ferry = write(docs / "ferry.md", "The ferry leaves at half past six.")
    run = library.ask("When does the ferry leave?", user="ada").run
    added = command("eval", "add", run, "--expect", ferry, "--answer", "half past six")
    assert (added["case"]["fault"], added["case"]["user"], "never read" in added["reason"]) == ("ingest", "ada", True)
    with Runs(home) as runs:
        assert runs.prune(0).pruned == 1
    assert command("eval", status=1)["faults"] == {"ingest": 1}
    library.ingest(docs)
    assert {each["status"] for each in command("eval")["outcomes"]} == {"passed"}

    exported = write(docs / "cases.json", json.dumps(command("eval", "cases")))
    assert command("eval", exported)["cases"] == 1
    assert "no case nope" in command("eval", "drop", run, "nope", status=1)["error"]
    assert run in command("eval", "cases", as_json=False)
    command("eval", "drop", run)
    assert "keeps no cases" in command("eval", status=2)["error"]


@pytest.mark.parametrize(
    ("task", "flags", "fault"),
    [("hours", (), "tool"), ("menu", ("--max-turns", 1), "guardrail"), ("refund", (), "model")],
)
def test_the_fault_is_the_earliest_stage_that_shows_one(kitchen, command, task, flags, fault):
    run = command("run", task, "--agent", kitchen, *flags, status=int(bool(flags)))["run"]
    assert command("eval", "add", run)["case"]["fault"] == fault
    again = command("eval", "add", run, "--fault", "context")
    assert (again["case"]["fault_by"], "replaces" in again["notices"][0]) == ("person", True)
    assert len(command("eval", "cases")["cases"]) == 1


def test_a_kept_case_replays_its_conversation_and_repeats_no_effect(kitchen, trace, command, tmp_path):
    command("run", "json", "--agent", kitchen, "--thread", "t")
    run = command("run", "refund", "--agent", kitchen, "--thread", "t")["run"]
    case = command("eval", "add", run)["case"]
    assert [each["content"] for each in case["history"]] == ["json", '{"total": 3}']
    assert "marked as bad" in command("eval", status=1)["outcomes"][0]["reasons"][0]
    write(tmp_path / "broken", "")
    assert command("eval", status=1)["outcomes"][0]["status"] == "skipped"
    assert trace().count("refund") == 1


@pytest.mark.parametrize("how", ["fact", "all", "purge"])
def test_erasure_reaches_a_case_whose_run_was_pruned(library, docs, command, home, how):
    library.ingest(write(docs / "cats.md", "Cats eat fish, which the quokka shop on the square sells."))
    library.ask("I live in Zanzibar.", user="ada")
    run = library.ask("What do cats eat?" if how == "purge" else "Where do I live?", user="ada").run
    command("eval", "add", run)
    other = command("eval", "add", library.ask("Is it raining?", user="bob", collection="default").run)["case"]["id"]
    with Runs(home) as runs:
        runs.prune(0)
    if how == "purge":
        receipt = command("remove", "--purge", docs / "cats.md")["purged"]
    else:
        fact = command("memory", "list", "--kind", "semantic", "--user", "ada")["memories"][0]["id"]
        receipt = command("memory", "forget", *([fact] if how == "fact" else ["--user", "ada", "--all", "--yes"]))
        assert [each["id"] for each in command("eval", "cases")["cases"]] == [other]
    assert run in receipt["cases"]
    assert not holds(home, "quokka" if how == "purge" else "Zanzibar")


def test_a_rule_is_tried_on_the_pinned_cases(library, served, cases, command):
    library.ingest(NOTES)
    served(lambda request: "I cannot tell." if "Never state amounts" in json.dumps(request) else RENT)
    command(
        "eval",
        cases({"id": "rent", "question": "How much is the rent?", "answer": "1,850 euros a month [1]."}),
        "--pin",
    )
    rule = command("memory", "add", "Never state amounts.", "--kind", "procedural")["id"]
    tried = command("review", "try", rule)["cases"]
    assert (tried["breaks"], tried["mends"], tried["change"]["change"]) == (["rent"], [], -1)
    assert "breaks rent" in command("review", "try", rule, as_json=False)
    assert [each["status"] for each in command("review", "list")["proposals"]] == ["proposed"]
    command("eval", "cases.jsonl")
