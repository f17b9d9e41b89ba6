"""Numbers, times and names, as a reader sees them."""

import datetime
import os

from wellread.paths import TEXT_PREFIX, UPLOADS
from wellread.results import Passage, Usage


def count_of(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def in_utc(at: str) -> str:
    moment = datetime.datetime.fromisoformat(at).astimezone(datetime.UTC)
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else f"{int(seconds // 60)} min {int(seconds % 60)} s"


def dollars(cost: float) -> str:
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def cost_of(usage: Usage) -> str:
    """An unknown price must not read as free."""
    if usage.cost is None:
        return "no price known" if usage.tokens else "no model used"
    return ("about " if usage.estimated and usage.cost else "") + dollars(usage.cost)


def file_name(path: str) -> str:
    return os.path.basename(path.removeprefix(TEXT_PREFIX)) or path


def origin_of(path: str) -> str:
    if not path.startswith(TEXT_PREFIX):
        return os.path.dirname(path)
    return "Uploaded" if path.startswith(TEXT_PREFIX + UPLOADS) else "Added as text"


def place_of(passage: Passage) -> str:
    parts = [f"page {passage.page}"] if passage.page else []
    parts += [f"sheet {passage.sheet}"] if passage.sheet else []
    if passage.lines:
        first, last = passage.lines
        unit = "row" if passage.sheet else "line"
        parts.append(f"{unit} {first}" if first == last else f"{unit}s {first}–{last}")
    return " · ".join([*parts, *([" › ".join(passage.heading)] if passage.heading else [])])


def audience_of(scope: str) -> str:
    kind, _, name = scope.partition(":")
    return {"team": "the whole team", "user": f"{name} only"}.get(kind, f"the {kind} {name}")
