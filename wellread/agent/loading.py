"""Agents that live in files, so that another process can find a run's agent again."""

import inspect
import os
import sys
import types
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from wellread.agent.tools import digest
from wellread.errors import UsageError

being_loaded: ContextVar[Path | None] = ContextVar("being_loaded", default=None)


def enclosing_module() -> dict[str, Any]:
    """The globals of the nearest module whose top level is running."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals if frame else {}


def place_of(agent: object, module: dict[str, Any]) -> dict[str, str]:
    """The file and variable that hold an agent. One that is local to a function has none."""
    variable = next((name for name, value in list(module.items()) if value is agent), None)
    file = module.get("__file__")
    return {"file": os.path.realpath(file), "variable": variable} if variable and file and os.path.isfile(file) else {}


def load(file: str) -> dict[str, Any]:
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
