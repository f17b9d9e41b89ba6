"""Signed links to cited passages, and answers as Markdown for clients that show only text."""

import os
import re

from wellread.agent.results import Run
from wellread.decoding import clean
from wellread.llm.messages import Json
from wellread.paths import TEXT_PREFIX
from wellread.results import Citation
from wellread.server.desk import Desk

_LOADS_BY_ITSELF = re.compile(
    r"(?i)!(?=\[)|<(?=(?:img|image|picture|source|video|audio|iframe|frame|svg|link|style|object|embed|input|meta|script)\b)"
)
_MAY_BECOME_THAT = re.compile(r"(?:!|<[a-zA-Z]{0,7})\Z")


def link_to(desk: Desk, run: str, n: int) -> str:
    """`cited_sources.opened` reads it."""
    return f"{desk.address}/cite/{desk.hub.signer('citation').dumps([run, n, desk.caller.key])}"


def label_of(citation: Citation) -> str:
    if citation.path is None:
        return "A fact of the team" if (citation.memory or "").startswith("p") else "Your memory"  # p as in proposal
    name, lines = (
        clean(os.path.basename(citation.path.removeprefix(TEXT_PREFIX))),
        citation.quote_lines or citation.lines,
    )
    place = f", line {lines[0]}" if lines else f", page {citation.page}" if citation.page else ""
    return name + place


def with_links(desk: Desk, run: Run) -> list[Json]:
    cited: list[Citation] = getattr(run.output, "citations", []) if run.agent == desk.hub.assistant.name else []
    return [vars(each) | {"label": label_of(each), "url": link_to(desk, run.id, each.n)} for each in cited]


def as_text(words: str) -> str:
    """For a name that stands in Markdown, on one line."""
    return re.sub(r"([\\`*_\[\]<>!&])", r"\\\1", " ".join(words.split()))


class WithoutImages:
    """A chat client would fetch an image in an answer, and so tell its address's owner whatever that address holds."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str, *, is_last: bool = False) -> str:
        text = self._held + piece
        unfinished = None if is_last else _MAY_BECOME_THAT.search(text)
        text, self._held = (text[: unfinished.start()], unfinished[0]) if unfinished else (text, "")
        # A zero-width space, since a backslash before it could undo an escape.
        return _LOADS_BY_ITSELF.sub("\\g<0>\u200b", text)
