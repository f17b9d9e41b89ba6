"""A wrong type in the Python API gives `UsageError`."""

import inspect
from pathlib import Path
from typing import Any

import numpy
import pytest

import wellread
from wellread import Agent, Filter, Guards, Model, ScriptedModel, UsageError, Workspace, tool
from wellread.typecheck import typechecked

# Wellread makes these and hands them out.
RESULTS = {
    "AgentConfig",
    "Answer",
    "Citation",
    "Hit",
    "IngestReport",
    "MemoryRecord",
    "Passage",
    "Run",
    "RunContext",
    "SearchResult",
}
NOTHING_TO_CHECK = {"Middleware", "Plan", "ToolCall", "Usage", "Verdict"}  # a test may script a malformed call
CALLED = sorted(name for name in set(wellread.__all__) - RESULTS - NOTHING_TO_CHECK if not name.endswith("Error"))
OPENED = {
    "Agent": lambda home: Agent(model=ScriptedModel([]), home=home),
    "Library": wellread.Library,
    "Memory": wellread.Memory,
    "Review": lambda home: wellread.Memory(home).review,
    "Runs": wellread.Runs,
    "Model": lambda home: Model("ollama:any"),
    "ScriptedModel": lambda home: ScriptedModel([]),
}


class Wrong:
    pass


def calls_with_a_wrong_argument(function):
    """With required arguments, one call in which they are wrong. Else one call for each optional argument."""
    parameters = inspect.signature(function).parameters.values()
    if given := [Wrong() for each in parameters if each.default is each.empty and each.kind < each.VAR_POSITIONAL]:
        yield given, {}
        return
    for each in parameters:
        if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL):
            yield [Wrong()], {}
        elif each.annotation is not Any and each.kind is not each.VAR_KEYWORD:
            yield [], {each.name: Wrong()}


@pytest.mark.parametrize("name", CALLED)
def test_each_public_name_refuses_an_argument_of_a_wrong_type(name):
    function = getattr(wellread, name)
    calls = list(calls_with_a_wrong_argument(function))
    assert calls
    for arguments, options in calls:
        with pytest.raises(UsageError, match=r"Wrong|^model must be text"):
            function(*arguments, **options)


@pytest.mark.parametrize("name", OPENED)
def test_each_public_method_refuses_an_argument_of_a_wrong_type(name, tmp_path):
    opened = OPENED[name](tmp_path)
    for method in (each for each, member in vars(type(opened)).items() if inspect.isfunction(member)):
        for arguments, options in [] if method[0] == "_" else calls_with_a_wrong_argument(getattr(opened, method)):
            with pytest.raises(UsageError, match=rf"{name}\.\w+\(\) got Wrong"):
                if inspect.iscoroutine(result := getattr(opened, method)(*arguments, **options)):
                    result.send(None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: Filter(tag=["a", 1]),
            r"Filter\(\) got a list of int and str as tag. Give str or a list of str or None",
        ),
        (lambda: Guards(tools="send"), "got str as tools. Give a list of str or None"),
        (lambda: Guards(secrets=None), "got None as secrets"),
        (lambda: Guards(arguments={"send": ["to"]}), "got dict as arguments"),
        (lambda: Workspace(trusted="false"), "got str as trusted"),
        (lambda: tool(approval="no"), "got str as approval"),
        (lambda: Agent(limits=wellread.Limits), "got the class Limits as limits"),
        (lambda: Agent(model=ScriptedModel([])).run("task", thread=7), "got int as thread"),
        (lambda: Model("ollama:any", window=True), "got bool as window"),
        (lambda: Model("ollama:any", api_key=b"secret"), r"^Model\(\) got bytes as api_key. Give str or None.$"),
    ],
)
def test_the_error_names_the_argument_and_its_type_and_not_its_value(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_what_behaves_like_the_type_arrives_unchanged():
    @typechecked
    def take(*paths: Path, names: list[str], k: int, share: float, flag: bool = False):
        return paths, names, k, share, flag

    for names in ({"a"}, ("a",), {"a": 1}.keys(), numpy.array(["a"])):
        assert take(Path(), names=names, k=numpy.int64(3), share=1, flag=None)[1] is names
    assert list(take(names=iter("ab"), k=3, share=numpy.float32(1), flag=numpy.True_)[1]) == ["a", "b"]
    with pytest.raises(UsageError, match="got int as paths"):
        take(Path(), 3, names=[], k=3, share=1)
