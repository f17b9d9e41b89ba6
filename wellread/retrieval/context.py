"""What stands before a chunk's text when it is indexed or scored."""

from collections.abc import Sequence


def trail(title: str | None, heading: Sequence[str]) -> list[str]:
    """The title and the headings, outermost first, each once."""
    return list(dict.fromkeys(part for part in (title, *heading) if part))


def with_context(parts: Sequence[str], text: str) -> str:
    return f"{' > '.join(parts)}\n{text}" if parts else text
