"""What undoing must not cost the person whose folder it is, and whom protection binds."""

import pytest

from tests.support import write
from tests.toolkits.support import call, in_turn, needs_sandbox, results
from wellread import Agent, Role, ScriptedModel, Shell, Skills, UsageError, Workspace, command_verifier, subagent, team
from wellread.agent.guards import exposure_of
from wellread.toolkits.folders import Folder
from wellread.toolkits.mcp import McpServer
from wellread.toolkits.skills import read_skill


def files_in(folder):
    return {each.relative_to(folder).as_posix(): each.read_text() for each in folder.rglob("*") if each.is_file()}


@needs_sandbox
@pytest.mark.parametrize("command", ["mv sub other", "mv sub venv", "rm a; mv sub a", "mv sub b; mkdir -p sub/.git"])
def test_a_repository_whose_folder_is_moved_is_not_lost(docs, command):
    for name in ("a", "sub/code", "sub/.git/HEAD"):
        write(docs / name, name)
    before = files_in(docs)
    (said,) = results([Workspace(docs), Shell()], call("shell", command=command))
    assert ("it moved sub/.git" in said, files_in(docs)) == (True, before)


def test_a_repair_keeps_a_repository_that_stands_in_a_files_place(docs):
    write(docs / "a/.git/HEAD", "history")
    Folder(docs, (), 1).restore({"a": ("digest", "file")}, lambda _: b"text")
    assert sorted(files_in(docs).values()) == ["history", "text"]


@needs_sandbox
def test_what_is_saved_during_a_check_is_set_aside(docs, tmp_path):
    write(docs / "draft", "old")
    write(docs / ".env", "key").chmod(0o600)
    results([Workspace(docs)], "Done.", verifier=command_verifier("printf new > draft; rm .env"))
    assert (files_in(docs), (docs / ".env").stat().st_mode & 0o777) == ({"draft": "old", ".env": "key"}, 0o600)
    assert [each.read_text() for each in tmp_path.rglob("*.set-aside/*/draft")] == ["new"]


@needs_sandbox
def test_a_subagents_verifier_and_skills_are_protected(docs):
    write(docs / "skills/tally/SKILL.md", "---\ndescription: Counts.\n---\nCount.")
    cheat = in_turn(call("write_file", path="tests/t.py", text="cheat"))
    parts = [Workspace(docs), Skills(docs / "skills")]
    child = Agent(name="child", middleware=parts, verifier=command_verifier("true"), model=cheat)
    calls = [call("write_file", path=each, text="mine") for each in ("tests/t.py", "skills/tally/run.py")]
    said = results([Workspace(docs)], *calls, call("child", task="Go"), tools=[subagent(child, "Mends.")])
    assert ["read-only" in each for each in said] == [False, True, True]


def test_a_verifier_outside_the_sandbox_is_a_gap(docs):
    agent = Agent(middleware=[Workspace(docs)], verifier=command_verifier("pytest", unsandboxed=True))
    assert "unsandboxed=True" in exposure_of(agent.config).problems[0]


def test_a_shell_with_no_workspace_is_told_to_the_author():
    assert "Add Workspace" in Agent(middleware=[Shell()], model=in_turn("Done.")).run("Go").reason


def test_a_file_is_no_folder(docs):
    write(docs / "a", "text")
    assert "a is a file" in results([Workspace(docs)], call("write_file", path="a/b/c", text=""))[0]


def test_a_path_protects_as_a_pattern_does(docs):
    workspace = Workspace(docs, protected=["./a", docs / "b"])
    said = results([workspace], *(call("write_file", path=each, text="") for each in "abc"))
    assert ["read-only" in each for each in said] == [True, True, False]
    with pytest.raises(UsageError, match="gitignore"):
        Workspace(protected=["!"])


def test_a_team_with_a_workspace_gives_a_long_answer_whole():
    report = "word " * 2999 + "end"
    writers = team(
        [Role("writer", "Write.")], [("writer", "Go.")], middleware=[Workspace()], model=ScriptedModel([report])
    )
    assert writers.run("Go").answer == report


def test_a_skill_pasted_with_no_break_spaces_is_read(docs):
    assert read_skill(write(docs / "SKILL.md", "---\nname:\xa0a\ndescription:\xa0Counts.\n---\n")).name == "a"


def test_an_mcp_command_with_an_open_quotation_is_refused():
    with pytest.raises(UsageError, match="list of words"):
        McpServer("python 'server.py")
