"""`Agent`, the public face of the harness, and the loading of agents from their files."""

import asyncio
import atexit
import gc
import inspect
import os
import sys
import types
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

from wellread.agent.hooks import AgentConfig, Middleware, Verifier
from wellread.agent.middleware import EffortChoice, EffortSelection, TypedOutput, Verification
from wellread.agent.results import Listener, Run
from wellread.agent.run_store import checked_name
from wellread.agent.runner import AgentRunner, StartOptions, being_loaded
from wellread.agent.runs import Runs
from wellread.agent.tools import Guards, digest, refuse_unknown_names, tools_by_name
from wellread.agent.usage import Limits
from wellread.blocking import blocking, iterated
from wellread.errors import UsageError
from wellread.events import RunEvent, RunStopped
from wellread.llm.messages import LanguageModel
from wellread.paths import PathLike
from wellread.typecheck import typechecked


@typechecked
class Agent:
    """A model, its tools and the rules around them. It keeps no run state, so one agent serves any number of runs.

    Each blocking method has an async form whose name starts with `a`. A run that fails is returned, not raised.
    """

    def __init__(
        self,
        instructions: str = "",
        tools: Sequence[Callable[..., Any]] = (),
        *,
        model: str | LanguageModel | None = None,
        middleware: Sequence[Middleware] = (),
        verifier: Verifier | None = None,
        limits: Limits | None = None,
        guards: Guards | None = None,
        output: Any = None,
        effort: EffortChoice = None,
        context_type: Any = None,
        resources: Any = None,
        name: str = "agent",
        home: PathLike | None = None,
    ) -> None:
        checked_name("The agent's name", name)
        middleware = list(middleware)
        all_tools = tools_by_name([*tools, *(own for each in middleware for own in each.tools)])
        typed_output = None if output in (None, str) else TypedOutput(output)
        built_in: list[Middleware] = []
        if verifier:
            built_in.append(Verification(verifier, typed_output))  # first, so that it has the last word
        if typed_output:
            built_in.append(typed_output)
        if effort:
            built_in.append(EffortSelection(effort))
        declared = (each.signature.context_type for each in all_tools.values())
        self.config = AgentConfig(
            name=name,
            instructions=instructions,
            model=model,
            tools=all_tools,
            middleware=(*built_in, *middleware),
            verifier=verifier,
            limits=limits or Limits(),
            guards=(guards or Guards(),),
            has_typed_output=typed_output is not None,
            context_type=context_type or next((each for each in declared if each not in (None, Any)), None),
            resources=resources,
            location=partial(_location_of, self, _enclosing_module()),
            home=home,
        )
        refuse_unknown_names(self.config.guards[0], all_tools, [*all_tools.values(), *self.config.reachable_tools()])

    @staticmethod
    def from_config(config: AgentConfig) -> "Agent":
        agent = Agent()
        agent.config = config
        return agent

    @cached_property
    def runner(self) -> AgentRunner:
        return AgentRunner(self.config)

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def limits(self) -> Limits:
        return self.config.limits

    @property
    def runs(self) -> Runs:
        """The runs of this agent's home, to look at and decide on."""
        return self.runner.runs

    async def astart(self, task: str, **options: Unpack[StartOptions]) -> Run:
        """Record a new run, and take no step."""
        row = await asyncio.to_thread(self.runner.start, task, options)
        return await asyncio.to_thread(self.runner.get, row.name)

    async def aadvance(self, run: str, *, resources: Any = None) -> Run:
        """Take one step, if there is one: call it for as long as the status is running."""
        return await self.runner.resume(run, resources, one_step=True)

    async def arun(self, task: str, **options: Unpack[StartOptions]) -> Run:
        """Start a run, and go on until it ends or waits for a person."""
        return await self.runner.run(task, options)

    async def aresume(self, run: str, *, resources: Any = None, limits: Limits | None = None) -> Run:
        """Go on after a decision, a crash, a failure or a limit."""
        return await self.runner.resume(run, resources, limits=limits)

    def astream(self, task: str, **options: Unpack[StartOptions]) -> AsyncGenerator[RunEvent, None]:
        """`run`, as the events of `wellread.events`. Closing the stream early leaves the run to be resumed."""
        return _streamed(partial(self.runner.run, task, options))

    def astream_resume(
        self, run: str, *, resources: Any = None, limits: Limits | None = None
    ) -> AsyncGenerator[RunEvent, None]:
        """`resume`, as events."""
        return _streamed(partial(self.runner.resume, run, resources, limits=limits))

    def cancel(self, run: str) -> Run:
        """End a run for good, from any thread or process."""
        return self.runs.cancel(run)

    start = blocking(astart)
    advance = blocking(aadvance)
    run = blocking(arun)
    resume = blocking(aresume)
    stream = iterated(astream)
    stream_resume = iterated(astream_resume)


async def _streamed(work: Callable[[Listener], Coroutine[Any, Any, Run]]) -> AsyncGenerator[RunEvent, None]:
    arrivals: asyncio.Queue[RunEvent | None] = asyncio.Queue()
    task = asyncio.ensure_future(work(arrivals.put_nowait))
    task.add_done_callback(lambda _: arrivals.put_nowait(None))
    try:
        while event := await arrivals.get():
            yield event
        yield RunStopped(task.result().id, task.result())
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def load_module(file: str) -> dict[str, Any]:
    """Run a Python file as a module, and give its globals. It may import its neighbours, and its own package."""
    path = Path(file).expanduser().resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Name the agent's file with --agent.") from error
    root, packages = path.parent, list[str]()
    while (root / "__init__.py").is_file() and root != root.parent:
        root, packages = root.parent, [root.name, *packages]
    sys.path[:0] = [str(folder) for folder in dict.fromkeys([root, path.parent]) if str(folder) not in sys.path]
    module = types.ModuleType(f"wellread_agent_{digest(str(path))[:8]}")  # its own name could shadow a library
    module.__file__, module.__package__ = str(path), ".".join(packages)
    sys.modules[module.__name__] = module
    atexit.unregister(gc.freeze)  # a command's quick exit could leave the files that this opens unflushed
    token = being_loaded.set(path)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"{path} raised {type(error).__name__}: {error}. Add --debug to see where.") from error
    finally:
        being_loaded.reset(token)
    return vars(module)


def _enclosing_module() -> dict[str, Any]:
    """The globals of the nearest module whose top level is running."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals if frame else {}


def _location_of(agent: object, module: dict[str, Any]) -> dict[str, str]:
    """The file and variable that hold an agent. One that is local to a function has none."""
    variable = next((name for name, value in list(module.items()) if value is agent), None)
    file = module.get("__file__")
    return {"file": os.path.realpath(file), "variable": variable} if variable and file and os.path.isfile(file) else {}
