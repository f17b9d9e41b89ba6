"""Which workers can take a run."""

from pathlib import PureWindowsPath

from wellread.llm.messages import Json

UNNAMED = ("agent", "team")


def route_of(agent: str, started: Json) -> str | None:
    """By its agent's name, and for one that was given none, its file's name too. None if no worker could have it."""
    if started.get("stays") or started.get("needs_resources") or not (started.get("built_in") or "file" in started):
        return None
    return f"{agent}.{PureWindowsPath(started['file']).stem}" if agent in UNNAMED else agent  # it knows both slashes
