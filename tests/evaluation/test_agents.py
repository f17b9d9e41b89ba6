import json

import pytest

from tests.standin import HttpError
from tests.support import NOTES, write

ORDERED = {"place_order": "Order 7 is placed."}
CHECKS = """
from wellread import Verdict
def is_short(run, answer):
    return Verdict(len(answer) < 5, "it is too long")
async def took_two_turns(run, answer):
    return run.turns == 2
"""
# A task, what is expected, and a part of the reason why it fails.
EXPECTATIONS = [
    ("menu", {"answer": {"exact": 'Result: ["soup","stew"]'}}, None),
    ("menu", {"answer": {"exact": "Result"}}, "is not 'Result'"),
    ("menu", {"answer": {"regex": r"s\w+p", "contains": "STEW", "avoids": "sou"}}, None),
    ("menu", {"answer": {"regex": "^soup"}}, "does not match"),
    ("menu", {"answer": {"avoids": "soup"}}, "holds 'soup'"),
    ("json", {"answer": {"schema": {"type": "object", "required": ["total"]}}}, None),
    ("json", {"answer": {"schema": {"properties": {"total": {"type": "string"}}}}}, "at $.total"),
    ("menu", {"answer": {"schema": {"type": "object"}}}, "not JSON"),
    ("menu", {"answer": {"verifier": "checks.py:took_two_turns"}}, None),
    ("menu", {"answer": {"verifier": "checks.py:is_short"}}, "FAILED: it is too long"),
    ("recap", {"history": [{"role": "user", "content": "I am Ada"}], "answer": {"exact": "I am Ada / recap"}}, None),
    ("order", {"step": {"tool": "get_menu", "arguments": {"restaurant": {"$regex": "(?i)luna"}}}}, None),
    ("order", {"step": "refund"}, 'called get_menu(restaurant="Luna"), and was to call refund()'),
    ("order", {"step": {"tool": None}}, "was to answer"),
    ("order", {"results": ORDERED, "answer": "Order 7", "trajectory": {"order": ["get_menu", "place_order"]}}, None),
    ("order", {"results": ORDERED, "trajectory": {"order": ["place_order", "get_menu"]}}, "get_menu() after place"),
    ("order", {"results": ORDERED, "trajectory": {"max_turns": 2}}, "It took 3, and max_turns is 2"),
    ("order", {"results": ORDERED, "trajectory": {"max_turns": 3, "max_cost": 0, "max_tokens": 9999}}, None),
    ("menu", {"trajectory": {"max_tokens": 5}}, "max_tokens is 5"),
    ("order", {"trajectory": {"status": "waiting"}}, None),
    ("refund", {"trajectory": {"forbidden": "refund"}}, "refund(), which is forbidden"),
]


def test_each_check_passes_and_fails_and_no_effect_takes_place(kitchen, trace, cases, command, tmp_path, monkeypatch):
    write(tmp_path / "checks.py", CHECKS)
    file = cases(*({"question": task, **expected} for task, expected, _ in EXPECTATIONS))
    report = command("eval", file, "--agent", kitchen, status=1)
    for (_, expected, reason), outcome in zip(EXPECTATIONS, report["outcomes"], strict=True):
        assert outcome["status"] == ("failed" if reason else "passed"), (expected, outcome)
        assert (reason or "") in " ".join(outcome["reasons"])
    assert not {"place_order", "refund"} & set(trace())
    assert command("runs", "list")["runs"] == []
    monkeypatch.setenv("WELLREAD_DATABASE_URL", "")
    assert command("runs", "show", report["outcomes"][0]["run"], "--home", "wellread-eval/cases/runs")


def test_a_step_is_one_call_of_the_model_from_the_given_state(kitchen, trace, cases, command):
    given = [{"tool": "get_menu", "arguments": {"restaurant": "Sol"}, "result": ["tapas"]}]
    step = {"tool": "place_order", "arguments": {"dish": "tapas"}}
    report = command("eval", cases({"task": "order", "given": given, "step": step}), "--agent", kitchen)
    assert (report["outcomes"][0]["scores"]["step"], trace()) == (1, ["model order"])


def test_a_tool_with_effects_runs_only_if_that_is_allowed(kitchen, trace, cases, command):
    file = cases({"task": "refund", "answer": "Refunded", "agent": "kitchen.py"})
    report = command("eval", file, "--pin", status=1)
    assert ("--allow-effects" in report["outcomes"][0]["reasons"][0], report["pinned"]) == (True, False)
    assert "refund" not in trace()
    command("eval", file, "--allow-effects")
    assert trace().count("refund") == 1


def test_a_misspelt_tool_is_refused_before_anything_runs(kitchen, cases, command, tmp_path):
    file = cases({"task": "menu", "answer": "soup"}, {"task": "menu", "trajectory": {"forbidden": "refnud"}})
    assert "refnud, which the agent lacks" in command("eval", file, "--agent", kitchen, status=2)["error"]
    assert not (tmp_path / "trace").exists()


def test_a_known_failure_is_no_regression_and_a_new_one_is(kitchen, cases, command, tmp_path):
    line = ("eval", cases({"id": "a", "task": "menu", "answer": "soup"}, {"task": "json", "answer": "four"}))
    command(*line, "--agent", kitchen, "--pin")
    command(*line, "--agent", kitchen)
    write(tmp_path / "broken", "")
    assert command(*line, "--agent", kitchen, status=1)["comparison"]["parts"][0]["lost"] == ["a"]
    command(*line, "--agent", kitchen, "--tolerate", 1)


def test_a_killed_evaluation_goes_on_and_repeats_no_case(kitchen, trace, cases, cli, tmp_path):
    file = cases(*({"task": task, "answer": {"regex": "."}} for task in ("json", "crash", "recap")))
    assert cli.run("eval", file, "--agent", kitchen).returncode == 9
    write(tmp_path / "mended", "")
    report = cli.json("eval", file, "--agent", kitchen)
    assert (report["resumed"], report["summaries"][0]["passed"], trace().count("model json")) == (1, 3, 1)


def test_an_outage_is_no_failure_and_only_its_cases_run_again(library, served, cases, command):
    library.ingest(NOTES)
    server = served(["The rent is 1,850 euros a month [1].", HttpError(503), "The landlord maintains the roof [1]."])
    rent = {"question": "How much is the rent?", "sources": "lease.txt", "answer": {"contains": "1,850", "cites": True}}
    line = ("eval", cases(rent, {"question": "Who maintains the roof?", "answer": "landlord"}), "--mode", "bm25")
    assert [each["status"] for each in command(*line, status=1)["outcomes"]] == ["passed", "passed", "error"]
    assert (command(*line)["summaries"][1]["passed"], len(server.requests)) == (2, 3)
    assert {each["purpose"] for each in command("usage")["spending"]} == {"evaluation"}
    assert command("memory", "list", "--all")["memories"] == []


def judging(request):
    """Likes soup. Between two answers without it, it takes whichever stands first."""
    material = json.loads(request["messages"][-1]["content"])
    if "criteria" in material:
        return {"reason": "I looked.", "verdict": "PASSED" if material["criteria"] in material["answer"] else "FAILED"}
    return {"reason": "Taste.", "verdict": "second" if "soup" in material["second"] else "first"}


@pytest.mark.parametrize(
    ("task", "answer", "reason"),
    [
        ("menu", {"judge": "soup"}, None),
        ("menu", {"judge": "cake"}, "FAILED: I looked."),
        ("menu", {"reference": "cake"}, None),
        ("json", {"reference": "soup"}, "the answer is worse"),
        ("json", {"bad": "cake"}, "changed with the order"),
    ],
)
def test_a_judge_passes_or_fails_and_compares_in_both_orders(kitchen, served, cases, command, task, answer, reason):
    server = served(judging)
    line = ("eval", cases({"task": task, "answer": answer}), "--agent", kitchen)
    (outcome,) = command(*line, "--judge", "openai:judge", status=int(bool(reason)))["outcomes"]
    assert (reason or "") in " ".join(outcome["reasons"])
    assert len(server.requests) == (1 if "judge" in answer else 2)


def test_a_case_that_needs_a_judge_does_not_pass_without_one(kitchen, cases, command):
    report = command("eval", cases({"task": "menu", "answer": {"judge": "polite"}}), "--agent", kitchen, status=1)
    assert report["outcomes"][0]["status"] == "skipped"


def test_a_local_only_case_is_kept_from_a_remote_judge(kitchen, served, cases, command, monkeypatch):
    server = served(judging)
    monkeypatch.setenv("WELLREAD_BASE_URL_IS_LOCAL", "false")
    file = cases({"task": "menu", "answer": {"judge": "soup"}, "local_only": True})
    report = command("eval", file, "--agent", kitchen, "--judge", "openai:judge", status=1)
    assert ("local-only" in report["outcomes"][0]["reasons"][0], server.requests) == (True, [])


def test_a_judge_is_checked_against_labels(served, cases, command):
    served(judging)
    rows = [("soup", "PASSED"), ("soup!", True), ("cake", "failed"), ("soup?", False)]
    labelled = [{"question": "?", "answer": answer, "judge": "soup", "label": label} for answer, label in rows]
    told = command(
        "eval", "judge", cases(*labelled, {"question": "?", "answer": "a", "reference": "b", "label": False})
    )
    assert (told["agreement"]["mean"], told["wrongly_passed"], told["inconsistent"]) == (0.8, 1, 1)
    assert told["kappa"] == pytest.approx((0.8 - 0.48) / 0.52)
    assert "agrees with 80%" in command("eval", "judge", "cases.jsonl", as_json=False)


def test_a_case_that_errs_has_not_left_the_suite(kitchen, cases, command):
    file = cases({"task": "json", "answer": "3"}, {"task": "refund", "answer": "Refunded"})
    command("eval", file, "--agent", kitchen, "--allow-effects", "--pin")
    assert command("eval", file, "--agent", kitchen, status=1)["comparison"]["absent"] == []
    assert " UTC:" in command("eval", file, "--agent", kitchen, status=1, as_json=False)


DEEP = """
from tests.toolkits.support import call, in_turn
from wellread import *
refund = tool(lambda: open("refunded", "w").close(), name="refund")
child = Agent(tools=[refund], model=in_turn(call("refund")), name="clerk")
steps = [call("write_file", path="note", text="new"), call("clerk", task="Refund")]
agent = Agent(tools=[subagent(child, "Refunds.")], middleware=[Workspace("docs")], model=in_turn(*steps))
"""


def test_a_subagent_has_no_effect_either_and_a_workspace_is_copied(cases, command, docs, tmp_path):
    write(docs / "note", "old")
    rows = [{"trajectory": {"forbidden": "refund"}}, {"results": {"refund": "Paid back."}, "answer": "Paid back"}]
    report = command(
        "eval", cases(*({"task": "Go"} | each for each in rows)), "--agent", write(tmp_path / "deep.py", DEEP), status=1
    )
    assert [(each["status"], each["scores"]["turns"]) for each in report["outcomes"]] == [("failed", 3), ("passed", 5)]
    assert ((docs / "note").read_text(), (tmp_path / "refunded").exists()) == ("old", False)
