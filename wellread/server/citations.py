"""Signed links to cited passages, and answers as Markdown for clients that show only text."""

import os
import re
from dataclasses import dataclass

from itsdangerous import BadData, SignatureExpired

from wellread.agent.results import Run
from wellread.assistant.outcome import citations_of
from wellread.decoding import clean
from wellread.errors import NotFoundError
from wellread.llm.messages import Json
from wellread.paths import TEXT_PREFIX
from wellread.results import Citation, Passage
from wellread.retrieval.search import passage_fields
from wellread.server.desk import Desk
from wellread.server.hub import Hub
from wellread.store import collections, documents, runs
from wellread.store.serving import keys

AROUND = 1  # chunks on each side, where there are no pages
_LOADS_BY_ITSELF = re.compile(
    r"(?i)!(?=\[)|<(?=(?:img|image|picture|source|video|audio|iframe|frame|svg|link|style|object|embed|input|meta|script)\b)"
)
_MAY_BECOME_THAT = re.compile(r"(?:!|<[a-zA-Z]{0,7})\Z")


@dataclass(frozen=True)
class Cited:
    """`around` is the cited page, or the passage with its neighbours. It is empty if the file has changed since."""

    citation: Citation
    around: list[Passage]


def link_to(desk: Desk, run: str, n: int) -> str:
    return f"{desk.address}/cite/{desk.hub.signer('citation').dumps([run, n, desk.caller.key])}"


def opened(hub: Hub, token: str) -> Cited:
    """The link is the proof. It ends with its key, its run and its document."""
    try:
        name, n, key = hub.signer("citation").loads(token, max_age=hub.settings.link_hours * 3600)
    except BadData as error:
        cause = "has expired" if isinstance(error, SignatureExpired) else "is not valid"
        raise NotFoundError(f"This link {cause}. Ask the question again for a new one.") from error
    gone = NotFoundError("What this link led to has been removed.")
    with hub.database.reading() as connection:
        row, held = runs.find(connection, name), keys.valid(connection, name=key) if key else None
        if not row or (not held and (key or keys.any_exist(connection))):
            raise gone
        limits = (
            [held.collections, keys.member(connection, row.user).collections if held.forwards else None] if held else []
        )
    state = hub.record.read(name)[1]
    if not (citation := next((each for each in citations_of(state.notes) if each.n == n), None)):
        raise gone
    if citation.path is None:
        return Cited(citation, [])
    with hub.database.reading() as connection:
        collection = collections.find(connection, state.start.payload["context"]["collection"])
        document = documents.find(connection, collection, citation.path) if collection else None
    if not collection or not document or any(each is not None and collection.name not in each for each in limits):
        raise gone
    whole = [Passage(**passage_fields(each)) for each in hub.shelf.whole(collection, document.id)]
    place = next(
        (at for at, each in enumerate(whole) if (each.text, each.page) == (citation.text, citation.page)), None
    )
    if place is None:
        return Cited(citation, [])
    on_its_page = [each for each in whole if each.page == citation.page] if citation.page else []
    return Cited(citation, on_its_page or whole[max(place - AROUND, 0) : place + AROUND + 1])


def label_of(citation: Citation) -> str:
    if citation.path is None:
        return "Your memory"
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
