"""An agent that edits code until real tests pass in the sandbox, stops when it is stuck, and remembers what worked.

    python examples/fix_until_green.py           # three small projects, with a scripted model
    python examples/fix_until_green.py FOLDER    # your own, with the model in WELLREAD_MODEL; it edits in place

It needs bubblewrap, and pytest in this Python.
"""

import re
import sys
import tempfile
from pathlib import Path

from wellread import Agent, Limits, Memory, Request, Run, ScriptedModel, Shell, ToolCall, Workspace, command_verifier

INSTRUCTIONS = "Make the tests pass by mending the code. Run `python -m pytest -q`. If a past task shows a way, try it."
TASK = "The tests of this project fail. Make them pass."


def fixer(folder: Path, memory: Memory, model: ScriptedModel | None = None, home: Path | None = None) -> Agent:
    return Agent(
        INSTRUCTIONS,
        middleware=[memory.middleware(), Workspace(folder, trusted=True), Shell(seconds=60)],
        verifier=command_verifier("python -m pytest -q"),
        limits=Limits(turns=25),
        model=model,
        name="fixer",
        home=home,
    )


def script(request: Request) -> ToolCall | str:
    """Stands in for a model that knows one cure. It finds it by trial, or reads it in the recipe of a past task."""
    recalled = re.search(
        r'edit_file\(path="(\S+)", old="([^"]*)", new="([^"]*)"\)(?!.*edit_file)',
        request.messages[0].text.replace('\\"', '"'),
        re.DOTALL,
    )
    tests = ToolCall("shell", {"command": "python -m pytest -q"})
    steps = [ToolCall("list_files"), tests, ToolCall("read_file", {"path": "totals.py"})]
    steps += [ToolCall("edit_file", {"path": "totals.py", "old": "range(1, n)", "new": "range(1, n + 1)"}), tests]
    if recalled:
        steps = [ToolCall("edit_file", dict(zip(("path", "old", "new"), recalled.groups(), strict=True)))]
    turn = sum(each.role == "assistant" for each in request.messages)
    return steps[turn] if turn < len(steps) else "The range stopped one short. It is mended."


def project(folder: Path, body: str, expected: int) -> Path:
    (folder / "tests").mkdir(parents=True)
    (folder / "totals.py").write_text(f"def total(n):\n    return {body}\n")
    (folder / "tests/test_totals.py").write_text(
        f"from totals import total\n\n\ndef test_total():\n    assert total(3) == {expected}\n"
    )
    return folder


def tell(title: str, run: Run) -> None:
    print(f"{title}: {run.status} in {run.turns} turns. {(run.answer or run.reason or '').splitlines()[0]}")


def demonstrate() -> None:
    with tempfile.TemporaryDirectory() as scratch, Memory(home := Path(scratch, "home")) as memory:
        for name, title, body, expected in (
            ("sums", "A first fault", "sum(range(1, n))", 6),
            ("squares", "A like fault, with the recipe", "sum(k * k for k in range(1, n))", 14),
            ("other", "A fault that it cannot mend", "n - 1", 6),
        ):
            tell(
                title,
                fixer(project(Path(scratch, name), body, expected), memory, ScriptedModel(script), home).run(TASK),
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        with Memory() as own:
            tell(sys.argv[1], fixer(Path(sys.argv[1]), own).run(TASK))
    else:
        demonstrate()
