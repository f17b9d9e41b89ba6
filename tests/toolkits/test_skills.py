import pytest

from tests.support import write
from tests.toolkits.support import call, in_turn, needs_sandbox, results
from wellread import Agent, Shell, Skills, UsageError, Workspace

SKILL = "---\nname: tally\ndescription: Use when: counting wörds.\n---\nRun scripts/count.py."


@pytest.fixture
def skills(docs):
    write(docs / "skills/tally/SKILL.md", SKILL)
    write(docs / "skills/tally/scripts/count.py", "import sys\nprint(len(sys.argv[1].split()))\nopen(__file__, 'a')")
    return docs / "skills"


@pytest.mark.parametrize("saved", [SKILL.encode("utf-16"), SKILL.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_skill_is_listed_and_loaded_only_on_demand(skills, saved):
    write(skills / "tally/SKILL.md", saved)
    model = in_turn(call("load_skill", name="tally"), call("load_skill", name="tally", file="../../x"))
    loaded, outside = Agent(middleware=[Skills(skills)], model=model).run("Go").answer.split(" | ")
    assert model.requests[0].instructions.endswith("- tally: Use when: counting wörds.")
    assert (loaded, "outside" in outside) == ("Run scripts/count.py.\n\nIts files: scripts/count.py", True)


def test_a_skill_without_a_description_is_refused(skills):
    write(skills / "bare/SKILL.md", "Just do it.")
    with pytest.raises(UsageError, match=r"bare.SKILL.md has no description"):
        Skills(skills)


@needs_sandbox
@pytest.mark.parametrize("has_workspace", [False, True])
def test_its_scripts_run_in_the_sandbox_and_are_read_only(skills, has_workspace):
    script = call("run_skill_script", name="tally", script="scripts/count.py", arguments=["a b; echo c"])
    (said,) = results([Skills(skills), *[Workspace()] * has_workspace], script)
    assert said.startswith("4\n") or "\n4\n" in said
    assert "Read-only file system" in said


@needs_sandbox
def test_an_agent_cannot_write_a_skill_into_its_folder(skills, docs):
    tries = [
        call("write_file", path="skills/new/SKILL.md", text=SKILL),
        call("shell", command="echo x > skills/tally/SKILL.md"),
    ]
    results([Workspace(docs), Shell(), Skills(skills)], *tries)
    assert [each.read_text() for each in skills.rglob("SKILL.md")] == [SKILL]


def test_a_skill_that_an_agent_writes_needs_approval_and_then_exports(memory, cli, tmp_path):
    model = in_turn(
        call("propose_skill", name="be-brief", description="For notes: always.", instructions="Use ten words.")
    )
    agent = Agent(middleware=[memory.middleware(), Skills(propose=True)], model=model)
    agent.run("Go")
    agent.run("Once more")
    assert not any("ten words" in each.instructions for each in model.requests)
    assert cli.json("skills", "export", "out")["skills"] == []

    (proposal,) = memory.review.waiting()
    for each in (proposal, memory.add("Answer in French.", "procedural")):
        memory.review.approve(each.id, by="rita")
    agent.run("Again")
    assert "ten words" in model.requests[-1].instructions
    assert cli.json("skills", "export", "out") == cli.json("skills", "export", "out")
    loads = [call("load_skill", name=name) for name in ("be-brief", "answer-in-french")]
    assert results([Skills(tmp_path / "out")], *loads) == ["Use ten words.", "Answer in French."]


def test_an_export_leaves_out_other_users_rules_and_takes_back_revoked_ones(memory, cli, tmp_path):
    own, _ = (
        memory.review.approve(memory.add(text, "procedural", user=user).id, by="rita")
        for text, user in (("Answer in French.", "default"), ("Never mention my divorce.", "ada"))
    )
    (written,) = cli.json("skills", "export", "out")["skills"]
    assert "answer-in-french" in written
    memory.review.revoke(own.id, by="rita")
    (written,) = cli.json("skills", "export", "out", "--user", "ada")["skills"]
    assert [str(each) for each in (tmp_path / "out").rglob("SKILL.md")] == [written] and "divorce" in written
