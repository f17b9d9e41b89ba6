"""The answer as it grows, piece by piece, in the run's notes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.agent.results import Run
from wellread.assistant import quoting
from wellread.assistant.follow_ups import standalone
from wellread.assistant.passages import Numbered, as_fields, draw_on, notices_on, place_of_memory
from wellread.assistant.scope import Scope
from wellread.llm.messages import Json
from wellread.memory.middleware import USED
from wellread.results import Answer, Citation, Hit
from wellread.retrieval.retriever import Retrieval

NEAREST = 3  # passages shown when a question is declined
BOTH_WITHIN = 2.0  # logits; beyond that only the better of memory and the documents is quoted
KEPT = "Noted. The documents say nothing about that."
CLAIMS = ("cited", "computed", "conversation", "unchecked", "quoted")  # the kinds of piece that answer something


def note_search(run: RunContext[Any], found: Retrieval) -> None:
    nearest = found.ranked[:NEAREST]
    run.note("searched", {"nearest": [asdict(each.hit()) for each in nearest], "unfinished": found.unfinished})
    if found.collection or not (run.notes(USED) or run.notes("is a statement")):  # memory needs no documents
        step_of(run).notices += found.notices
    if found.collection:
        draw_on(run, found.collection, (each.stored for each in nearest))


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
    """Quote the documents or memory after whatever has been said, and give the text that this adds."""
    scope = Scope.of(run)
    found = scope.find(standalone(run.task, step_of(run).state.past.exchanges))
    quotes, remembered = quoting.quotes_for(scope.retriever, found), run.notes("memory quotes")
    lead = remembered[0]["confidence"] - quotes[0].confidence if remembered and quotes else 0
    quotes, remembered = quotes if lead < BOTH_WITHIN else [], remembered if lead > -BOTH_WITHIN else []
    note_search(run, found)
    if found.collection:
        draw_on(run, found.collection, (quote.source for quote in quotes))
    step_of(run).notices += notices_on([quote.source for quote in quotes])
    first = len({each["passage"] for each in run.notes("cited")}) + 1
    lines = [_note_memory(run, each, n) for n, each in enumerate(remembered, first)]
    text, citations = quoting.compose(quotes, first=first + len(lines))
    for citation in citations:
        run.note("quoted", asdict(citation))
    text = "\n".join([*lines, text]).strip()
    kind = "quoted" if text else "no quotation"
    if why and text:
        text = f"{why}, so here is a quotation:\n{text}"
    elif why:
        text = f"{why}." if run.notes("pieces") else f"{why}, and no passage was found to quote."
    return note_piece(run, "\n\n" + (text or (KEPT if run.notes("is a statement") else quoting.DECLINED)), kind)


def _note_memory(run: RunContext[Json], chosen: Json, n: int) -> str:
    place = place_of_memory(chosen["memory"], chosen["text"])
    run.note("quoted", asdict(Citation(**place, n=n, quote=chosen["quote"], quote_lines=None)))
    return f"{chosen['label'].replace('The user', 'You', 1)}: “{' '.join(chosen['quote'].split())}” [{n}]"


def unrecorded(scope: Scope, question: str, cause: Exception) -> Answer:
    """A quotation needs no log, so a full disk does not stop it."""
    found = scope.find(question)
    quotes = quoting.quotes_for(scope.retriever, found)
    text, citations = quoting.compose(quotes)
    notices = notices_on([quote.source for quote in quotes])
    return Answer(
        question=question,
        answer=text or quoting.DECLINED,
        answered=bool(quotes),
        citations=citations,
        nearest=[] if quotes else [each.hit() for each in found.ranked[:NEAREST]],
        unfinished=found.unfinished,
        notices=[*found.notices, *notices, f"The question was answered outside its thread, and not saved. {cause}"],
    )


def answer_of(run: Run, notes: Mapping[str, Sequence[Any]]) -> Answer:
    pieces, searched = notes.get("pieces", []), notes.get("searched", [])
    kinds = {piece["kind"] for piece in pieces}
    answered = bool(kinds & {*CLAIMS} or (kinds and not kinds & {"declined", "no quotation"}))
    is_quoted = kinds & {"quoted", "no quotation", "noted"}
    return Answer(
        question=run.task,
        answer=text_so_far(pieces) if run.answer is None else run.answer,
        answered=answered,
        citations=citations_of(notes),
        nearest=[]
        if answered or not searched or notes.get("is a statement")
        else [Hit(**as_fields(each)) for each in searched[0]["nearest"]],
        unfinished=any(each["unfinished"] for each in searched),
        notices=run.notices,
        method="unchecked" if "unchecked" in kinds else "quoted" if is_quoted else "checked",
        usage=run.usage,
        run=run.id,
        thread=run.thread,
        memories=list(notes.get(USED, [])),
    )


def citations_of(notes: Mapping[str, Sequence[Any]]) -> list[Citation]:
    return [*_checked_citations(notes), *(Citation(**as_fields(each)) for each in notes.get("quoted", []))]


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
