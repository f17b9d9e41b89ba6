"""What a citation's link shows: its source as that stands now, and only while it still holds the quoted words."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import sqlalchemy as sa
from itsdangerous import BadData, SignatureExpired

from wellread.agent.state import State
from wellread.assistant.excerpts import lines_of
from wellread.assistant.outcome import citations_of
from wellread.errors import NotFoundError
from wellread.memory.language.wording import stands_in
from wellread.memory.lookup import status_of
from wellread.results import Citation, Passage
from wellread.retrieval.retriever import passage_fields
from wellread.server.access import Caller
from wellread.server.desk import Desk
from wellread.server.state import AppState
from wellread.store import collections, documents, keys, proposals, runs, spaces
from wellread.store.keys import Key
from wellread.store.memories import MemoryRow, MemoryRows

AROUND = 1  # chunks on each side, where there are no pages
HOURS, HOURS_WITHOUT_SIGN_IN = 168, 24
GONE = "What this link led to has been changed or removed. Ask the question again."


@dataclass(frozen=True)
class Cited:
    """`passages` is the cited page, or the passage with its neighbours. `place` is the cited one's index there."""

    citation: Citation
    passages: list[Passage]
    place: int = 0


def opened(hub: AppState, token: str, signed_in: Callable[[], Caller]) -> Cited:
    """A front end's user has no sign-in, so for them the link is the proof. `signed_in` raises if nobody is."""
    name, n, key = _contents(hub, token, HOURS)
    with hub.database.reading() as connection:
        row, held = runs.find(connection, name), keys.valid(connection, name=key) if key else None
        if not row or (not held and (key or keys.any_exist(connection))):
            raise NotFoundError(GONE)
        forwarded = _forwarded(connection, held, row.user) if held else None
    if forwarded:
        _contents(hub, token, HOURS_WITHOUT_SIGN_IN)
    reader = forwarded or signed_in()
    try:
        Desk(hub, reader, "").runs.get(name)
    except NotFoundError as error:
        raise NotFoundError(GONE if forwarded else "This link is not for the key that you signed in with.") from error
    state = hub.record.read(name)[1]
    citation = next((each for each in citations_of(state.notes) if each.n == n), None)
    if citation and citation.path is None:
        cited = _in_memory(hub, row.user, state, citation)
    else:
        cited = _in_document(hub, reader, state, citation) if citation else None
    if not cited:
        raise NotFoundError(GONE)
    return cited


def _contents(hub: AppState, token: str, usual_hours: int) -> tuple[str, int, str | None]:
    try:
        name, n, key = hub.signer("citation").loads(token, max_age=(hub.settings.link_hours or usual_hours) * 3600)
    except BadData as error:
        cause = "has expired" if isinstance(error, SignatureExpired) else "is not valid"
        raise NotFoundError(f"This link {cause}. Ask the question again for a new one.") from error
    return name, n, key


def _forwarded(connection: sa.Connection, key: Key, user: str) -> Caller | None:
    """The user, if this is a front end's key and it asked for them."""
    if not key.forwards or user == key.user:
        return None
    limits = [set(each) for each in (key.collections, keys.member(connection, user).collections) if each is not None]
    return Caller(user, "user", tuple(set.intersection(*limits)) if limits else None, key.name, is_forwarded=True)


def _in_document(hub: AppState, reader: Caller, state: State, citation: Citation) -> Cited | None:
    name = state.start.payload["context"]["collection"]
    with hub.database.reading() as connection:
        collection = collections.find(connection, name) if reader.reads(name) else None
        document = documents.find(connection, collection, str(citation.path)) if collection else None
    # Ids are never used again, so a file that has since taken the name is not among the run's sources.
    if not collection or not document or f"document:{document.id}" not in state.sources:
        return None
    whole = [Passage(**passage_fields(each)) for each in hub.retriever.whole(collection, document.id)]

    def likeness(at: int) -> tuple[bool, ...]:
        return tuple(
            getattr(whole[at], each) == getattr(citation, each) for each in ("text", "heading", "page", "lines")
        )

    holding = [at for at, each in enumerate(whole) if (citation.quote or citation.text) in each.text]
    if not holding:
        return None
    now = whole[place := max(holding, key=likeness)]
    if (now.text, now.lines) != (citation.text, citation.lines):
        start = now.text.index(citation.quote)
        citation = replace(citation, quote_lines=lines_of(now.text, now.lines, start, start + len(citation.quote)))
    on_its_page = [at for at, each in enumerate(whole) if now.page and each.page == now.page]
    shown = on_its_page or range(max(place - AROUND, 0), min(place + AROUND + 1, len(whole)))
    return Cited(replace(citation, **vars(now)), [whole[at] for at in shown], shown.index(place))


def _in_memory(hub: AppState, user: str, state: State, citation: Citation) -> Cited | None:
    with hub.database.reading() as connection:
        space, name = spaces.find(connection, user), str(citation.memory)
        items = MemoryRows(connection, space) if space else None
        if items and (item := items.named(name)):
            if _has_ended(items, item, state.start.at):
                return None
            facts = items.resting_on(item.key) if item.form == "message" else []
            evidence = items.evidence(each.id for each in facts if _has_ended(items, each, state.start.at))
            text, ended = item.text, [each.quote for listed in evidence.values() for each in listed]
        elif (shared := proposals.named(connection, name)) and shared.status == "active":
            text, ended = shared.text, []
        else:
            return None
    for words in (citation.text, citation.quote):  # a message is cited by some of its sentences
        is_kept = all(word in text for word in words.split())
        if words and is_kept and not any(stands_in(each, words) or stands_in(words, each) for each in ended):
            passage = Passage(path="", text=words, heading=[], page=None, sheet=None, lines=None)
            return Cited(citation, [passage])
    return None


def _has_ended(items: MemoryRows, item: MemoryRow, asked: float) -> bool:
    """An answer about the past may cite a memory that had ended by then, and that link works."""
    status = status_of(item)
    if status == "superseded":
        successor = items.named(item.successor or "")
        return not successor or successor.recorded > asked
    return status == "withheld" or (status == "expired" and (item.expires or 0) > asked)
