"""What the assistant's stages keep in a run's notes, as typed values, and the `Answer` that these add up to.

The notes' names and fields are stored data: old runs are shown and resumed from them.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass
from itertools import takewhile
from typing import Any, Generic, TypeVar

from wellread.agent.hooks import Notes, RunContext
from wellread.agent.results import Run
from wellread.decoding import clean
from wellread.llm.messages import Json
from wellread.memory.middleware import USED
from wellread.results import Answer, Citation, Hit
from wellread.retrieval.context import trail
from wellread.retrieval.retriever import passage_fields, stale_notices
from wellread.retrieval.versions import version_label, version_notices
from wellread.splitting import Span
from wellread.store.chunks import StoredChunk

T = TypeVar("T")
CLAIMS = ("cited", "computed", "conversation", "unchecked", "quoted")  # the kinds of piece that answer something
CLEARED = {"cleared": True}  # a log only grows, so this note ends those before it


@dataclass(frozen=True)
class AnswerPiece:
    """The answer grows by these: a checked sentence, a quotation, or a remark such as "Noted."."""

    text: str  # with the reader's numbers in its markers
    kind: str
    own_words: str = ""  # as the model wrote it, with its numbers


@dataclass(frozen=True)
class HeldSentence:
    """A sentence of a draft that waits for a repair, its own or that of an earlier one."""

    text: str
    has_failed: bool


@dataclass(frozen=True)
class CitedSpan:
    """The characters of a numbered passage that back a sentence."""

    passage: int
    start: int
    end: int


@dataclass(frozen=True)
class SearchOutcome:
    nearest: list[Hit]  # shown if the question is declined
    unfinished: bool


@dataclass(frozen=True)
class QuotedMemory:
    """A memory that answers the question outright."""

    memory: str
    text: str
    label: str
    quote: str
    confidence: float
    is_sure: bool = True


@dataclass(frozen=True)
class FilePart:
    """The numbers of the passages that one turn summarises, of a file that outgrows the window."""

    first: int
    last: int


@dataclass(frozen=True)
class NumberedPassage:
    """A passage as the model is shown it. The log keeps it, so that a citation outlives a changed file."""

    n: int
    chunk: int  # below 0 for a memory or a computed result
    document: int
    kind: str
    label: str  # the file's folders and name, the title and the headings
    place: Json  # the fields of a Passage
    notices: list[str]  # for whoever is given a citation of it
    is_part: bool = False  # some rows of a longer table or list, which show no maximum, total or count of the whole

    @classmethod
    def of(cls, n: int, stored: StoredChunk, part: str = "") -> "NumberedPassage":
        """`part` says how much of a longer table it is."""
        document, chunk = stored.document, stored.chunk
        name = "/".join([*stored.folders, clean(os.path.basename(document.path))])
        if chunk.page:
            name += f", page {chunk.page}"
        if chunk.sheet:
            name += f", sheet {chunk.sheet}"
        name += version_label(stored) + (f" ({part})" if part else "")
        label = " > ".join([name, *trail(document.title, chunk.heading)])
        return cls(
            n, stored.id, document.id, chunk.kind, label, passage_fields(stored), notices_on([stored]), bool(part)
        )

    @property
    def text(self) -> str:
        return str(self.place["text"])

    def __str__(self) -> str:
        return f"[{self.n}] {self.label}\n{self.text}"

    def citation(self, n: int, start: int, end: int) -> Citation:
        place = _as_fields(self.place)
        return Citation(
            **place, n=n, quote=self.text[start:end], quote_lines=lines_of(self.text, place["lines"], start, end)
        )


@dataclass(frozen=True)
class NoteKey(Generic[T]):
    """The notes of one name, and how their values turn into JSON and back."""

    name: str
    load: Callable[[Any], T]
    dump: Callable[[Any], Any] = asdict

    def add(self, run: RunContext[Any], value: T) -> None:
        run.note(self.name, self.dump(value))

    def clear(self, run: RunContext[Any]) -> None:
        run.note(self.name, CLEARED)

    def of(self, run: RunContext[Any]) -> list[T]:
        return self.stored_in({self.name: run.notes(self.name)})

    def stored_in(self, notes: Notes) -> list[T]:
        kept = takewhile(lambda each: each != CLEARED, reversed(notes.get(self.name, ())))
        return [self.load(each) for each in kept][::-1]


def _load_search(stored: Json) -> SearchOutcome:
    return SearchOutcome([Hit(**_as_fields(each)) for each in stored["nearest"]], stored["unfinished"])


IS_STATEMENT = NoteKey("is a statement", bool, bool)  # its value says whether it stands apart from the thread


MEMORY_QUOTES = NoteKey("memory quotes", lambda stored: QuotedMemory(**stored))


# The numbers of passages that a later statement may have changed, each with that statement's number.
OUTDATED = NoteKey[tuple[int, int]]("outdated", lambda pair: (pair[0], pair[1]), list)


SEARCHES = NoteKey("searched", _load_search)


PASSAGES = NoteKey("passages", lambda stored: NumberedPassage(**stored))


PARTS = NoteKey("parts", lambda stored: FilePart(*stored), astuple)


PARTS_DONE = NoteKey("parts done", int, int)  # for each part that is summarised, the number of pieces so far


FAILURES = NoteKey[str | None]("failures", lambda why: why, lambda why: why)  # for each reply, why it failed the check


PIECES = NoteKey("pieces", lambda stored: AnswerPiece(**stored))


IS_DRAFTING = NoteKey("is drafting", bool, bool)  # a letter or a translation, which is not checked


REMARKS = NoteKey("remarks", str, str)  # what the model is told beside the passages: the date, and what it cannot see


HELD = NoteKey("held", lambda stored: HeldSentence(**stored))


UNSUPPORTED = NoteKey("unsupported", str, str)  # sentences that failed the check twice


CITED = NoteKey("cited", lambda stored: CitedSpan(**stored))


QUOTED = NoteKey("quoted", lambda stored: Citation(**_as_fields(stored)))


def add_piece(run: RunContext[Any], text: str, kind: str, own_words: str = "") -> str:
    """Add to the answer, and give the text that was added."""
    if not PIECES.of(run):
        text = text.lstrip()
    PIECES.add(run, AnswerPiece(text, kind, own_words))
    return text


def add_citation(run: RunContext[Any], passage: NumberedPassage, start: int, end: int) -> int:
    """Gives the reader's number for the passage: they count up in the order of first use."""
    CITED.add(run, CitedSpan(passage.n, start, end))
    run.notify(*passage.notices)
    cited = list(dict.fromkeys(each.passage for each in CITED.of(run)))
    return cited.index(passage.n) + 1


def text_of(pieces: Sequence[AnswerPiece]) -> str:
    return "".join(piece.text for piece in pieces)


def answer_of(run: Run, notes: Notes) -> Answer:
    pieces = PIECES.stored_in(notes)
    searches = SEARCHES.stored_in(notes)
    kinds = {piece.kind for piece in pieces}
    answered = bool(kinds & {*CLAIMS} or (kinds and not kinds & {"declined", "no quotation"}))
    shows_nearest = searches and not answered and not IS_STATEMENT.stored_in(notes)
    if "unchecked" in kinds:
        method = "unchecked"
    elif kinds & {"quoted", "no quotation", "noted"}:
        method = "quoted"
    else:
        method = "checked"
    return Answer(
        question=run.task,
        answer=text_of(pieces) if run.answer is None else run.answer,
        answered=answered,
        citations=citations_of(notes),
        nearest=searches[0].nearest if shows_nearest else [],
        unfinished=any(each.unfinished for each in searches),
        notices=run.notices,
        method=method,
        usage=run.usage,
        run=run.id,
        thread=run.thread,
        memories=list(notes.get(USED, [])),
        unsupported=UNSUPPORTED.stored_in(notes),
    )


def citations_of(notes: Notes) -> list[Citation]:
    """One for each passage that a model cited, whose quote spans all that was used of it, and then the quotations."""
    passages = PASSAGES.stored_in(notes)
    uses: dict[int, list[CitedSpan]] = {}
    for span in CITED.stored_in(notes):
        uses.setdefault(span.passage, []).append(span)
    checked = [
        passages[number - 1].citation(n, min(each.start for each in spans), max(each.end for each in spans))
        for n, (number, spans) in enumerate(uses.items(), 1)
    ]
    return [*checked, *QUOTED.stored_in(notes)]


def notices_on(cited: Sequence[StoredChunk]) -> list[str]:
    versions = (notice for each in cited for notice in version_notices(each))
    return [*stale_notices(each.document for each in cited), *dict.fromkeys(versions)]


def place_of_memory(name: str, text: str) -> Json:
    return {"path": None, "text": text, "heading": [], "page": None, "sheet": None, "lines": None, "memory": name}


def _as_fields(stored: Json) -> Json:
    """JSON has turned the pairs of line numbers into lists."""
    return stored | {name: tuple(stored[name]) for name in ("lines", "quote_lines") if stored.get(name)}


def lines_of(text: str, lines: Span | None, start: int, end: int) -> Span | None:
    """The lines of a part of a passage, counted from the end: a table's repeated header is above its first line."""
    if not lines:
        return None
    first, last = lines[1] - text.count("\n", start), lines[1] - text.count("\n", end)
    is_as_in_the_file = first >= lines[0] and lines[1] - lines[0] <= text.count("\n")  # JSON and subtitles are not
    return (first, last) if is_as_in_the_file else lines
