"""What stands before a chunk's text when it is indexed or scored."""

import os
from collections.abc import Sequence

from wellread.decoding import clean
from wellread.paths import TEXT_PREFIX


def name_of(path: str) -> str:
    """A file's name as words. It is never embedded, so renaming a file embeds nothing."""
    return clean(os.path.splitext(os.path.basename(path.removeprefix(TEXT_PREFIX)))[0]).replace("_", " ")


def trail(title: str | None, heading: Sequence[str]) -> list[str]:
    """The title and the headings, outermost first, each once."""
    return list(dict.fromkeys(part for part in (title, *heading) if part))


def with_context(parts: Sequence[str], text: str) -> str:
    return f"{' > '.join(parts)}\n{text}" if parts else text
