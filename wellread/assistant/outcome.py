"""The answer as it grows, piece by piece, in the run's notes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.agent.results import Run
from wellread.assistant import quoting
from wellread.assistant.follow_ups import standalone
from wellread.assistant.passages import Numbered, as_fields, draw_on
from wellread.assistant.scope import Scope
from wellread.assistant.shelf import Found
from wellread.ingest.overview import stale_notices
from wellread.llm.messages import Json
from wellread.results import Answer, Citation, Hit

NEAREST = 3  # passages shown when a question is declined
CLAIMS = ("cited", "computed", "conversation", "unchecked", "quoted")  # the kinds of piece that answer something


def note_search(run: RunContext[Any], found: Found) -> None:
    nearest = found.ranked[:NEAREST]
    run.note("searched", {"nearest": [asdict(each.hit()) for each in nearest], "unfinished": found.unfinished})
    step_of(run).notices += found.notices
    if found.collection:
        draw_on(run, found.collection, (each.stored.document.id for each in nearest))


def note_piece(run: RunContext[Any], text: str, kind: str, own_words: str = "") -> str:
    """`own_words` has the model's numbers in its markers; `text`, the reader's."""
    text = text if run.notes("pieces") else text.lstrip()
    run.note("pieces", {"text": text, "kind": kind, "own_words": own_words})
    return text


def text_so_far(notes: Sequence[Json]) -> str:
    return "".join(piece["text"] for piece in notes)


def note_citation(run: RunContext[Any], passage: Numbered, start: int, end: int) -> int:
    """The reader's number for a passage: they count up in the order of first use."""
    cited = list(dict.fromkeys([*(each["passage"] for each in run.notes("cited")), passage.n]))
    run.note("cited", {"passage": passage.n, "start": start, "end": end})
    step_of(run).notices += passage.notices
    return cited.index(passage.n) + 1


def note_quotes(run: RunContext[Json], why: str = "") -> str:
    """Quote the documents after whatever has been said, and give the text that this adds."""
    scope = Scope.of(run)
    found = scope.find(standalone(run.task, step_of(run).state.past.exchanges))
    quotes, has_begun = scope.shelf.quotes(found), bool(run.notes("pieces"))
    note_search(run, found)
    if found.collection:
        draw_on(run, found.collection, (quote.source.document.id for quote in quotes))
    step_of(run).notices += stale_notices(quote.source.document for quote in quotes)
    text, citations = quoting.compose(quotes, first=len({each["passage"] for each in run.notes("cited")}) + 1)
    for citation in citations:
        run.note("quoted", asdict(citation))
    if why and quotes:
        text = f"{why}, so here is a quotation:\n{text}"
    elif why:
        text = f"{why}." if has_begun else f"{why}, and no passage was found to quote."
    return note_piece(run, "\n\n" + (text or quoting.DECLINED), "quoted" if quotes else "no quotation")


def unrecorded(scope: Scope, question: str, cause: Exception) -> Answer:
    """A quotation needs no log, so a full disk does not stop it."""
    found = scope.find(question)
    quotes = scope.shelf.quotes(found)
    text, citations = quoting.compose(quotes)
    stale = stale_notices(quote.source.document for quote in quotes)
    return Answer(
        question=question,
        answer=text or quoting.DECLINED,
        answered=bool(quotes),
        citations=citations,
        nearest=[] if quotes else [each.hit() for each in found.ranked[:NEAREST]],
        unfinished=found.unfinished,
        notices=[*found.notices, *stale, f"The question was answered outside its thread, and not saved. {cause}"],
    )


def answer_of(run: Run, notes: Mapping[str, Sequence[Any]]) -> Answer:
    pieces, searched = notes.get("pieces", []), notes.get("searched", [])
    kinds = {piece["kind"] for piece in pieces}
    answered = bool(kinds & {*CLAIMS} or (kinds and not kinds & {"declined", "no quotation"}))
    is_quoted = kinds & {"quoted", "no quotation"}
    return Answer(
        question=run.task,
        answer=text_so_far(pieces) if run.answer is None else run.answer,
        answered=answered,
        citations=[*_checked_citations(notes), *(Citation(**as_fields(each)) for each in notes.get("quoted", []))],
        nearest=[] if answered or not searched else [Hit(**as_fields(each)) for each in searched[0]["nearest"]],
        unfinished=any(each["unfinished"] for each in searched),
        notices=run.notices,
        method="unchecked" if "unchecked" in kinds else "quoted" if is_quoted else "checked",
        usage=run.usage,
        run=run.id,
        thread=run.thread,
    )


def _checked_citations(notes: Mapping[str, Sequence[Any]]) -> list[Citation]:
    """One for each passage. Its quote spans all that was used of it."""
    spans: dict[int, Json] = {}
    for use in notes.get("cited", []):
        span = spans.setdefault(use["passage"], dict(use))
        span |= {"start": min(span["start"], use["start"]), "end": max(span["end"], use["end"])}
    return [
        Numbered(**notes["passages"][passage - 1]).citation(n, span["start"], span["end"])
        for n, (passage, span) in enumerate(spans.items(), 1)
    ]
