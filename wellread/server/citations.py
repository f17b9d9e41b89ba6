"""Citations as labels and signed links, and the source that a link opens.

A link shows its source as that stands now, under any new name. Once the quoted words are gone from it, a reader who is
signed in is led to the closest words of its new version, and whoever only holds the link to nothing.
A computed result is shown as it was, and only while all its files are in their collection.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise

import sqlalchemy as sa
from itsdangerous import BadData, SignatureExpired

from wellread.agent.results import Run, iso
from wellread.agent.state import State
from wellread.assistant.notes import SEARCHES, citations_of, lines_of
from wellread.decoding import clean
from wellread.errors import NotFoundError
from wellread.llm.messages import Json
from wellread.memory.language.wording import stands_in
from wellread.memory.lookup import status_of
from wellread.paths import TEXT_PREFIX
from wellread.results import Answer, Citation, Passage
from wellread.retrieval.analyzer import surface
from wellread.retrieval.retriever import passage_fields
from wellread.server.access import Caller, common_collections
from wellread.server.state import AppState
from wellread.server.user_services import UserServices
from wellread.splitting import Span, sentence_spans
from wellread.store import collections, documents, keys, proposals, runs, spaces
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection
from wellread.store.documents import DocumentRow
from wellread.store.keys import Key
from wellread.store.memories import MemoryRow, MemoryRows

_LOADS_BY_ITSELF = re.compile(
    r"(?i)!(?=\[)|<(?=(?:img|image|picture|source|video|audio|iframe|frame|svg|link|style|object|embed|input|meta|script)\b)"
)
_MAY_BECOME_THAT = re.compile(r"(?:!|<[a-zA-Z]{0,7})\Z")
AROUND = 1  # chunks on each side, where there are no pages
HOURS, HOURS_WITHOUT_SIGN_IN = 168, 24
MOST_FILES = 20  # that a reply names of a computed result, which may rest on thousands
NOT_FOUND = "Not found in the sources"
GONE = "What this link led to has been changed or removed. Ask the question again."


def link_to(services: UserServices, run: str, n: int) -> str:
    """`open_link` reads it. An `n` of -1 is the first of the nearest passages, which a declined answer has."""
    return f"{services.address}/cite/{services.app_state.signer('citation').dumps([run, n, services.caller.key])}"


def label_of(citation: Citation) -> str:
    name = clean(os.path.basename((citation.path or "").removeprefix(TEXT_PREFIX)))
    if citation.query is not None:
        count = len(citation.files)
        return f"Computed from {f'{count:,} files' if count > 1 else name or 'the collection'}"
    if citation.path is None:
        return "A fact of the team" if (citation.memory or "").startswith("p") else "Your memory"  # p as in proposal
    if lines := citation.quote_lines or citation.lines:
        return f"{name}, {'row' if citation.sheet else 'line'} {lines[0]}"
    return f"{name}, page {citation.page}" if citation.page else name


def fields_of(citation: Citation) -> Json:
    files = {"files": citation.files[:MOST_FILES], "file_count": len(citation.files)}
    return vars(citation) | files | {"label": label_of(citation)}


def with_links(services: UserServices, run: Run) -> list[Json]:
    cited = run.output.citations if isinstance(run.output, Answer) else []
    return [fields_of(each) | {"url": link_to(services, run.id, each.n)} for each in cited]


def escape_markdown(words: str) -> str:
    """For a name that stands in Markdown, on one line."""
    return re.sub(r"([\\`*_\[\]<>!&])", r"\\\1", " ".join(words.split()))


class ImageBlocker:
    """A chat client would fetch an image in an answer, and so tell its address's owner whatever that address holds."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str, *, is_last: bool = False) -> str:
        text = self._held + piece
        unfinished = None if is_last else _MAY_BECOME_THAT.search(text)
        text, self._held = (text[: unfinished.start()], unfinished[0]) if unfinished else (text, "")
        # A zero-width space, since a backslash before it could undo an escape.
        return _LOADS_BY_ITSELF.sub("\\g<0>\u200b", text)


@dataclass(frozen=True)
class CitedSource:
    """`passages` is the cited page, or the passage with its neighbours. `place` is the cited one's index there.

    Whoever only holds a link may see these. `opens_document` is for a reader who is signed in, and may see all of it.
    """

    citation: Citation
    passages: list[Passage]
    place: int = 0
    kinds: list[str] = field(default_factory=list)  # of the passages
    document: DocumentRow | None = None  # None for a memory
    cited_as: str | None = None  # its path at the time
    is_a_whole_page: bool = False
    opens_document: bool = False
    has_changed: bool = False  # the quoted words are gone, and `citation` has the closest ones


@dataclass(frozen=True)
class CitedResult:
    """`documents` has the ids of the first files, by path, if the reader is signed in and so can open them."""

    citation: Citation
    at: str
    documents: dict[str, int] = field(default_factory=dict)


def open_link(app_state: AppState, token: str, signed_in: Callable[[], Caller]) -> CitedSource | CitedResult:
    """A front end's user has no sign-in, so for them the link is the proof. `signed_in` raises if nobody is."""
    name, n, key = _contents(app_state, token, HOURS)
    with app_state.services.database.reading() as connection:
        row = runs.find(connection, name)
        held = keys.valid(connection, name=key) if key else None
        if not row or (not held and (key or keys.any_exist(connection))):
            raise NotFoundError(GONE)
        forwarded = _forwarded(connection, held, row.user) if held else None
    if forwarded:
        _contents(app_state, token, HOURS_WITHOUT_SIGN_IN)
    reader = forwarded or signed_in()
    try:
        UserServices(app_state, reader, "").runs.get(name)
    except NotFoundError as error:
        raise NotFoundError(GONE if forwarded else "This link is not for the key that you signed in with.") from error
    return open_citation(app_state, reader, name, n, is_signed_in=not forwarded)


def open_citation(
    app_state: AppState, reader: Caller, run: str, n: int, *, is_signed_in: bool = True
) -> CitedSource | CitedResult:
    """Check first that the run is the reader's."""
    row, state = app_state.run_store.read(run)
    citation = next((each for each in (*citations_of(state.notes), *_nearest(state)) if each.n == n), None)
    cited: CitedSource | CitedResult | None
    if citation and citation.query is not None:
        cited = _computed(app_state, reader, state, citation, is_signed_in=is_signed_in)
    elif citation and citation.path is None:
        cited = _in_memory(app_state, row.user, state, citation)
    else:
        cited = _in_document(app_state, reader, state, citation, is_signed_in=is_signed_in) if citation else None
    if not cited:
        raise NotFoundError(GONE)
    return cited


def _nearest(state: State) -> Iterator[Citation]:
    for search in SEARCHES.stored_in(state.notes)[:1]:
        for n, hit in enumerate(search.nearest, 1):
            place = {each.name: getattr(hit, each.name) for each in fields(Passage)}
            yield Citation(**place, n=-n, quote=hit.text, quote_lines=hit.lines)


def _contents(app_state: AppState, token: str, usual_hours: int) -> tuple[str, int, str | None]:
    try:
        name, n, key = app_state.signer("citation").loads(
            token, max_age=(app_state.services.settings.link_hours or usual_hours) * 3600
        )
    except BadData as error:
        cause = "has expired" if isinstance(error, SignatureExpired) else "is not valid"
        raise NotFoundError(f"This link {cause}. Ask the question again for a new one.") from error
    return name, n, key


def _forwarded(connection: sa.Connection, key: Key, user: str) -> Caller | None:
    """The user, if this is a front end's key and it asked for them."""
    if not key.forwards or user == key.user:
        return None
    allowed = common_collections(key.collections, keys.member(connection, user).collections)
    return Caller(user, "user", allowed, key.name, is_forwarded=True)


def _collections_read(connection: sa.Connection, reader: Caller, state: State) -> list[Collection]:
    every = collections.every(connection)
    return [each for each in every if f"collection:{each.key}" in state.sources and reader.reads(each.name)]


def _documents_read(
    app_state: AppState, reader: Caller, state: State, paths: set[str], *, or_successors: bool = False
) -> list[tuple[str, Collection, DocumentRow]]:
    """Each of these paths with a document that has it or once had it, and that the run has read.

    Ids are never used again, so a file that has since taken the name is only a successor, and only of one that is gone.
    """
    found = []
    with app_state.services.database.reading() as connection:
        for collection in _collections_read(connection, reader, state):
            present = ((path, id_) for id_, path in documents.paths(connection, collection).items())
            places = [
                (path, id_)
                for path, id_ in (*present, *documents.former(connection, collection))
                if path in paths and f"document:{id_}" in state.sources
            ]
            later = documents.returned(connection, collection, (id_ for _, id_ in places)) if or_successors else {}
            places = [(path, later.get(id_, id_)) for path, id_ in places]
            rows = documents.by_id(connection, {id_ for _, id_ in places})
            found += [(path, collection, rows[id_]) for path, id_ in places if id_ in rows]
    return found


def _computed(
    app_state: AppState, reader: Caller, state: State, citation: Citation, *, is_signed_in: bool
) -> CitedResult | None:
    rows = {path: row for path, _, row in _documents_read(app_state, reader, state, set(citation.files))[::-1]}
    if not rows.keys() >= set(citation.files):
        return None
    files = [rows[path] for path in citation.files]
    linked = {row.path: row.id for row in files[:MOST_FILES] if is_signed_in}
    now = replace(citation, files=[row.path for row in files], path=files[0].path if files else citation.path)
    return CitedResult(now, iso(state.updated), linked)


def _in_document(
    app_state: AppState, reader: Caller, state: State, citation: Citation, *, is_signed_in: bool
) -> CitedSource | None:
    def likeness(found: tuple[Sequence[StoredChunk], int]) -> list[bool]:
        place = passage_fields(found[0][found[1]])
        return [place[each] == getattr(citation, each) for each in ("text", "heading", "page", "lines")]

    read = _documents_read(app_state, reader, state, {str(citation.path)}, or_successors=is_signed_in)
    wholes = [app_state.services.retriever.whole(collection, row.id) for _, collection, row in read]
    words = citation.quote or citation.text
    if holding := [(whole, at) for whole in wholes for at, each in enumerate(whole) if words in each.chunk.text]:
        whole, place = max(holding, key=likeness)
    elif is_signed_in and (whole := next(filter(None, wholes), [])):
        place, (start, end) = _closest(whole, words)
        citation = replace(citation, quote=whole[place].chunk.text[start:end])
    else:
        return None
    now = Passage(**passage_fields(whole[place]))
    if (now.text, now.lines) != (citation.text, citation.lines):
        start = now.text.index(citation.quote)
        citation = replace(citation, quote_lines=lines_of(now.text, now.lines, start, start + len(citation.quote)))
    on_its_page = [at for at, each in enumerate(whole) if now.page and each.chunk.page == now.page]
    shown = on_its_page or range(max(place - AROUND, 0), min(place + AROUND + 1, len(whole)))
    return CitedSource(
        replace(citation, **vars(now)),
        [Passage(**passage_fields(whole[at])) for at in shown],
        shown.index(place),
        kinds=[whole[at].chunk.kind for at in shown],
        document=whole[place].document,
        cited_as=citation.path,
        is_a_whole_page=bool(on_its_page) or len(shown) == len(whole),
        opens_document=is_signed_in,
        has_changed=not holding,
    )


def _closest(whole: Sequence[StoredChunk], words: str) -> tuple[int, Span]:
    """The chunk, and its sentence or row, that is most like those words."""

    def pairs(text: str) -> set[tuple[str, str]]:  # of characters, since not every script has spaces
        return set(pairwise(surface(text)))

    def likeness(found: tuple[int, Span]) -> float:
        own = pairs(whole[found[0]].chunk.text[slice(*found[1])])
        return len(own & wanted) / (len(own | wanted) or 1)

    def spans(text: str, kind: str) -> Iterable[Span]:
        return sentence_spans(text) if kind == "text" else (each.span() for each in re.finditer(".+", text))

    wanted = pairs(words)
    every = ((at, span) for at, each in enumerate(whole) for span in spans(each.chunk.text, each.chunk.kind))
    return max(every, key=likeness, default=(0, (0, 0)))


def _in_memory(app_state: AppState, user: str, state: State, citation: Citation) -> CitedSource | None:
    with app_state.services.database.reading() as connection:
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
            return CitedSource(citation, [passage])
    return None


def _has_ended(items: MemoryRows, item: MemoryRow, asked: float) -> bool:
    """An answer about the past may cite a memory that had ended by then, and that link works."""
    status = status_of(item)
    if status == "superseded":
        successor = items.named(item.successor or "")
        return not successor or successor.recorded > asked
    return status == "withheld" or (status == "expired" and (item.expires or 0) > asked)
