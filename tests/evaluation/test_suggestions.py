import json

import pytest

from tests.server.conftest import serve  # noqa: F401
from tests.server.support import new_key
from tests.support import NOTES, write
from wellread import Agent, Library, Memory, Runs, ScriptedModel, ToolCall, suggest_rules, tool
from wellread.errors import UsageError, WellreadError
from wellread.evaluation.case_capture import CaseRequest, capture_case
from wellread.memory.procedures import NO_MODEL

RENT = "The rent is 1,850 euros a month [1]."
RULE = "Always name the currency."


def suggesting(*rules, relation="separate", merged="", **options):
    """Each rule cites the first item, unless it is a dict. A follow-up is a correction if it has "wrong"."""

    def script(request):
        fields = request.schema["properties"]
        if "rules" in fields:
            return {"rules": [each if isinstance(each, dict) else {"rule": each, "evidence": [1]} for each in rules]}
        if "relation" in fields:
            return {"relation": relation, "merged": merged}
        lines = request.messages[0].text.splitlines()
        return {str(n): "dissatisfied" if "wrong" in line else "content" for n, line in enumerate(lines, 1)}

    return ScriptedModel(script, **options)


def suggest(home, model, **options):
    with Library(home, model=model) as library:
        return suggest_rules(library, **{"with_cases": False} | options)


def complain(library, question="What does the quokka tour cost?", user="ada", note="It gave no currency."):
    run = library.ask(question, user=user).run
    capture_case(library.services, run, CaseRequest(note=note))
    return run


def active(memory, *texts, user="ada", scope=None):
    added = [memory.add(text, "procedural", user=user).id for text in texts]
    return [memory.review.approve(each, by="rita", scope=scope).id for each in added]


def rules_of(memory, user="ada"):
    return [each.text for each in memory.list(kind="procedural", user=user)]


def holds(home, word):
    return any(word.encode() in each.read_bytes() for each in home.rglob("*") if each.is_file())


def test_it_needs_a_model_and_calls_none_with_nothing_to_learn_from(library, home, command):
    assert "WELLREAD_MODEL" in command("review", "suggest", status=2)["error"]
    library.ask("Is it raining?")
    model = suggesting(RULE)
    assert (suggest(home, model).proposals, model.requests) == ([], [])
    with pytest.raises(WellreadError, match="nobody has no runs"):
        suggest(home, model, user="nobody")


def test_a_suggestion_keeps_its_evidence_and_its_trial_for_the_reviewer(library, served, serve, command):  # noqa: F811
    library.ingest(NOTES)

    def script(request):
        sent = json.dumps(request)
        if "went wrong" in sent:
            return json.dumps({"rules": [{"evidence": [1], "rule": RULE}]})
        return RENT if RULE in sent else "The rent is due every month [1]."

    served(script)
    run = library.ask("How much is the rent?", user="ada").run
    command("eval", "add", run, "--answer", "1,850 euros a month [1].", "--note", "Say <b>euros</b>.")
    (made,) = command("review", "suggest", "--user", "ada")["proposals"]
    assert (made["text"], made["status"], made["scope"]) == (RULE, "proposed", "user:ada")
    assert (made["sources"], made["trial"]["mends"], made["trial"]["breaks"]) == ([f"run:{run}"], [run], [])
    assert made["untrusted"] and "read untrusted text" in made["evidence"][0]["quote"]
    assert command("review", "list")["proposals"] == [made]
    assert f"it mends {run}" in " ".join(command("review", "list", as_json=False).split())
    assert command("review", "log")["decisions"] == command("review", "suggest")["proposals"] == []
    assert "suggestion" in json.dumps(command("usage"))

    server = serve()
    reviewer = server.http(new_key("rita", "reviewer"))
    page = reviewer.get(f"/review/{made['id']}").text
    assert f"it mends {run}" in page and "&lt;b&gt;euros" in page and NO_MODEL[:24] not in page
    assert "0 broken, 1 mended" in reviewer.get("/review").text
    reviewer.post(f"/api/proposals/{made['id']}/approve", json={"scope": "team"})
    theirs = server.http(new_key("bob")).get("/api/memories", params={"kind": "procedural"}).text
    assert RULE in theirs and run not in theirs and "How much" not in theirs
    assert command("review", "edit", made["id"], "Name the currency first.")["trial"] is None


def test_failures_and_corrections_are_read_and_other_turns_are_not(home):
    @tool(effects="none")
    def get_hours() -> str:
        """Tell the opening hours."""
        raise OSError("the calendar is down")

    stuck = Agent("Help.", [get_hours], model=ScriptedModel(lambda _: ToolCall("get_hours")), home=home)
    assert stuck.run("When do you open?").status == "failed"
    talker = Agent("Help.", model=ScriptedModel(lambda _: "Five miles."), home=home)
    for thread, then in (("a", "That is wrong, I use kilometres."), ("b", "Thanks a lot.")):
        talker.run("How far is it?", thread=thread)
        talker.run(then, thread=thread)
    with Library(home, model=ScriptedModel(lambda _: "The rent is 99 dollars [1].")) as library:
        library.ingest(NOTES)
        assert library.ask("How much is the rent?").unsupported
    model = suggesting({"rule": "Use kilometres.", "evidence": [2]})
    done = suggest(home, model)
    read = model.requests[-1].messages[0].text
    assert done.read == 3 and "Thanks" not in read
    assert all(each in read for each in ("calendar is down", "Five miles", "99 dollars"))
    assert ["kilometres" in each.quote for each in done.proposals[0].evidence] == [False, True]


@pytest.mark.parametrize("evidence", [[], [7], "1", None, [[1]]])
def test_a_rule_with_no_real_evidence_is_dropped(library, home, evidence):
    complain(library)
    done = suggest(home, suggesting({"rule": RULE, "evidence": evidence}, {"rule": 3, "evidence": [1]}))
    assert (done.proposals, done.dropped) == ([], 2)


def test_a_rejected_suggestion_comes_back_only_on_new_evidence(library, home, memory):
    complain(library, "What does the ferry cost?")
    complain(library)
    (made,) = suggest(home, suggesting(RULE, "Always name the currency")).proposals
    assert suggest(home, suggesting("Say which money it is.")).proposals == []
    memory.review.reject(made.id, by="rita")
    assert suggest(home, suggesting(RULE)).proposals == []
    complain(library, "What does the bus cost?")
    assert suggest(home, suggesting({"rule": RULE, "evidence": [2]})).repeated == 1
    assert made.id in suggest(home, suggesting(RULE)).proposals[0].reason


def test_each_call_fits_a_small_window_and_holds_one_user(library, home):
    for n in range(8):
        complain(library, f"What does tour {n} cost? " * 60, note="Far too vague. " * 60)
    complain(library, "Where is the wombat?", user="bob")
    model = suggesting(RULE, window=2048)
    done = suggest(home, model)
    assert [each.user for each in done.proposals] == ["ada", "bob"] and 2 < done.read < 9
    assert all(each.tokens + each.max_tokens <= 2048 for each in model.requests)
    assert [("tour" in str(each), "wombat" in str(each)) for each in model.requests] == [(True, False), (False, True)]


def test_local_only_text_reaches_only_a_local_model(library, home):
    library.ingest(NOTES)
    complain(library, "How much is the rent?")
    library.mark(local_only=True)
    remote = suggesting(RULE)
    remote.local = False
    assert "local-only" in suggest(home, remote).notices[0] and remote.requests == []
    local = suggesting(RULE)
    assert suggest(home, local).proposals and local.requests[0].local_only


def test_a_spent_budget_and_a_bad_reply_are_problems(library, home, monkeypatch):
    complain(library)
    complain(library, user="bob")
    assert "no JSON" in suggest(home, ScriptedModel(lambda _: "Sure!")).problems[0]
    monkeypatch.setenv("WELLREAD_MONTHLY_TOKENS", "10")
    done = suggest(home, suggesting(RULE))
    assert [each.user for each in done.proposals] == ["ada"] and "budget" in done.problems[0]


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("how", ["message", "purge"])
def test_erasing_a_run_erases_what_was_suggested_from_it(library, home, memory, docs, how, is_pruned):
    library.ingest(write(docs / "tours.md", "The quokka tour costs forty, which the kiosk on the square collects."))
    complain(library, "When does the ferry leave?")
    complain(library)
    (made,) = suggest(home, suggesting({"rule": "Mention zorkmids.", "evidence": [1]})).proposals
    if is_pruned:
        with Runs(home) as runs:
            runs.prune(0)
    if how == "purge":
        receipt = library.remove(docs / "tours.md", purge=True).purged
    else:
        receipt = memory.forget(next(each.id for each in memory.list(user="ada") if "does the quokka" in each.text))
    assert receipt.proposals == [made.id] and not holds(home, "zorkmids")


def test_erasure_during_the_call_leaves_no_suggestion(library, home, memory):
    complain(library)

    def script(request):
        memory.forget_user("ada")
        return {"rules": [{"rule": RULE, "evidence": [1]}]}

    assert suggest(home, ScriptedModel(script)).proposals == [] and not holds(home, "quokka")


def test_forgetting_a_suggestion_leaves_the_runs_that_it_cites(library, home, memory):
    complain(library)
    (made,) = suggest(home, suggesting(RULE)).proposals
    receipt = memory.forget(made.id)
    assert (receipt.proposals, receipt.messages, receipt.runs, receipt.cases) == ([made.id], [], [], [])


SHORT = ("Keep answers short.", "Keep answers under fifty words.")
MERGED = "Keep answers short, in fewer than fifty words."


def test_a_merge_replaces_both_rules_and_survives_export_and_restore(library, home, memory, tmp_path):
    old = active(memory, *SHORT)
    active(memory, "Give dates as year, month, day.")
    library.backup(tmp_path / "before.zip")
    model = suggesting(relation="overlap", merged=MERGED)
    (merge,) = suggest(home, model).proposals
    assert (merge.retires, [each.quote for each in merge.evidence], len(rules_of(memory))) == (old, [*SHORT], 3)
    assert suggest(home, model).proposals == [] and len(model.requests) == 1
    with pytest.raises(UsageError, match="no other scope"):
        memory.review.approve(merge.id, by="rita", scope="team")
    memory.review.approve(merge.id, by="rita")
    assert rules_of(memory)[1:] == [MERGED]
    logged = [(each.proposal, each.action) for each in memory.review.log()[-3:]]
    assert logged == [(old[0], "replaced"), (old[1], "replaced"), (merge.id, "approved")]
    with Memory(tmp_path / "other", user="ada") as other:
        other.add_messages(memory.export(user="ada"))
        other.review.approve(other.review.waiting()[-1].id, by="rita")
        assert rules_of(other) == [MERGED]
    memory.close()
    library.restore(tmp_path / "before.zip", replace=True)
    with Memory(home) as restored:
        assert rules_of(restored)[:2] == [*SHORT]


def test_a_merge_whose_rule_was_revoked_changes_nothing(home, memory):
    _, second = active(memory, *SHORT)
    (merge,) = suggest(home, suggesting(relation="overlap", merged=MERGED)).proposals
    memory.review.revoke(second, by="rita")
    with pytest.raises(WellreadError, match="no longer active"):
        memory.review.approve(memory.review.edit(merge.id, "Be brief.", by="rita").id, by="rita")
    assert rules_of(memory) == [SHORT[0]]


def test_erasing_a_team_rule_erases_its_merge_but_not_the_other_rule(home, memory):
    active(memory, SHORT[0], scope="team")
    (second,) = active(memory, SHORT[1], user="bob", scope="team")
    (merge,) = suggest(home, suggesting(relation="overlap", merged=MERGED)).proposals
    assert set(memory.forget(second).proposals) == {second, merge.id}
    assert rules_of(memory) == [SHORT[0]] and not holds(home, "fifty")


def test_of_two_rules_that_conflict_the_older_is_retired(home, memory, serve, command):  # noqa: F811
    older, newer = active(memory, "Answer in French.", "Answer in German.")
    active(memory, "Answer in Dutch.", user="bob")
    (request,) = suggest(home, suggesting(relation="conflict")).proposals
    assert (request.form, request.retires, len(rules_of(memory))) == ("retirement", [older], 2)
    assert "Answer in German." in command("review", "list", as_json=False)
    assert request.id not in json.dumps(memory.export(user="ada"))
    assert "Approve or reject it" in command("review", "edit", request.id, "Other words.", status=2)["error"]
    reviewer = serve().http(new_key("rita", "reviewer"))
    assert "Request to retire" in reviewer.get("/review").text
    assert "Answer in French." in reviewer.get(f"/review/{request.id}").text
    assert reviewer.post(f"/api/proposals/{request.id}/approve").json()["status"] == "applied"
    assert reviewer.get(f"/review/{request.id}").status_code == 200
    assert rules_of(memory) == ["Answer in German."] and memory.review.waiting() == []
    logged = [(each.proposal, each.action, each.by) for each in memory.review.log()[-2:]]
    assert logged == [(older, "revoked", "rita"), (request.id, "approved", "rita")]
    assert newer in memory.forget_user("ada").proposals and not holds(home, "French")


def test_with_no_model_each_door_says_once_that_rules_have_no_effect(library, home, serve, command):  # noqa: F811
    assert library.ask("From now on answer in French. Always give prices in euros.").answer.count(NO_MODEL) == 1
    added = command("memory", "add", "Never use emojis.", "--kind", "procedural")
    listed, approved = command("review", "list"), command("review", "approve", added["id"])
    assert [each["notices"] for each in (added, listed, approved, command("memory", "list"))] == [[NO_MODEL]] * 4
    assert command("memory", "add", "I live in Oslo.")["notices"] == []
    reviewer = serve().http(new_key("default", "reviewer"))
    assert reviewer.get("/api/proposals").json()["proposals"][0]["notices"] == [NO_MODEL]
    for path in ("/review", f"/review/{added['id']}", "/memories?kind=procedural", f"/memories/{added['id']}"):
        assert reviewer.get(path).text.count(NO_MODEL[:24]) == 1

    model = ScriptedModel(lambda _: "Oui.")
    assert "notices" not in command("review", "list", "--model", "ollama:any")
    with Memory(home, model=model) as memory:
        assert memory.why(added["id"]).memory.notices == []
    with Memory(home) as memory:
        answer = (
            Agent("Help.", model=model, middleware=[memory.middleware()], home=home).run("From now on be brief.").answer
        )
        assert "awaits review" in answer and NO_MODEL not in answer
