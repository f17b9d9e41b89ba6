"""Drafting questions from a collection's own passages, by a language model or by rule."""

import json
import logging
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import regex

from wellread.agent.usage import UsageTracker
from wellread.assistant.quoting import quotes_for
from wellread.assistant.searching import SearchScope, as_context
from wellread.blocking import blocking
from wellread.errors import BudgetError, ProviderError, UsageError
from wellread.evaluation.cases import Case, checked, write_atomically
from wellread.evaluation.checks import object_in, object_schema
from wellread.evaluation.searching import SourceResolver
from wellread.llm.messages import LanguageModel, Message, Request
from wellread.results import Progress, Remark
from wellread.retrieval.analyzer import STOP_WORDS, fold, surface
from wellread.retrieval.context import in_context
from wellread.retrieval.filters import Filter
from wellread.retrieval.retriever import Retriever
from wellread.splitting import sentence_spans
from wellread.store.chunks import StoredChunk
from wellread.store.collections import Collection

log = logging.getLogger(__name__)
FEWEST_WORDS, MOST_WORDS = 7, 80  # of a sentence that a rule asks about
KEYWORDS = 6
TRIES_FOR_EACH = 3  # of a model, which may draft what does not hold
STARTERS, STARTER_PASSAGES, LONGEST_HEADING = 3, 16, 90
_STATES_A_FIGURE = regex.compile(r"The (?P<subject>[\w-]+(?: [\w-]+){0,6}?) (?P<verb>is|are|was|were) \**\p{Sc}?\d")
_NUMBERING = re.compile(r"^\d{1,2}(?:\.\d+)*[.)]? ")
_INSTRUCTIONS = (
    "Write one question that the passage answers, in its language, as someone would ask who has not seen it. Name the "
    "subject, use other words than the passage, and do not mention the passage. "
    "As the answer, copy a few words of it exactly."
)
_NEEDS_ITS_PASSAGE = re.compile(r"(?i)\b(?:this|the|that) (?:passage|text|excerpt|paragraph)\b")
_FIGURE = re.compile(r"\d+(?:[.,:]\d+)*")
_UNSPACED_RUN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{2,4}")


@dataclass(frozen=True, kw_only=True)
class Drafted:
    path: str
    labelled_by: str
    cases: int
    documents: int
    discarded: int
    problems: list[Remark] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def draft(
    retriever: Retriever,
    collection: Collection,
    model: LanguageModel | None,
    file: Path,
    progress: Callable[[Progress], None],
    *,
    most: int,
    where: Filter,
    seed: int = 0,
) -> Drafted:
    if file.exists():
        raise UsageError(f"{file} exists, and may hold your edits. Name another file with --out.")
    chance, usage_tracker = random.Random(seed), UsageTracker(retriever.database, retriever.settings, "evaluation")
    places = SourceResolver((each.path for each in retriever.documents(collection, Filter())), file.parent)
    cases, label, discarded, problems = dict[str, Case](), "model" if model else "rule", 0, []
    try:
        for stored in islice(_passages(retriever, collection, where, chance), most * TRIES_FOR_EACH if model else None):
            made = _by_model(stored, model, usage_tracker, collection.local_only) if model else _by_rule(stored, chance)
            if not made or surface(made[0]) in cases:
                discarded += 1
                continue
            question, answer, sentence = made
            source = {"path": places.shortest(stored.document.path), "page": stored.chunk.page, "text": sentence}
            fields = {"question": question, "sources": [source], "answer": answer, "labelled_by": label}
            fields |= {"collection": None if collection.name == "default" else collection.name}
            cases[surface(question)] = checked(Case, {**fields, "local_only": collection.local_only}, "A drafted case")
            progress(Progress(done=len(cases), total=most, fraction=len(cases) / most))
            if len(cases) == most:
                break
    except (ProviderError, BudgetError) as error:
        if not cases:
            raise
        problems.append(Remark(str(file), f"it holds only the questions that were drafted before this: {error}"))
    if not cases:
        cause = (
            "The model drafted no usable question. Try a larger one"
            if model and discarded
            else "No passage has a sentence to ask about. Check the filters, or write cases yourself"
        )
        raise UsageError(f"{cause}.")
    write_atomically(file, "".join(json.dumps(each.plain(), ensure_ascii=False) + "\n" for each in cases.values()))
    advice = (
        "Read them before you trust them."
        if model
        else "They reuse their sources' words. Set --model for real questions."
    )
    return Drafted(
        path=str(file),
        labelled_by=label,
        cases=len(cases),
        documents=len({each.sources[0].path for each in cases.values()}),
        discarded=discarded,
        problems=problems,
        notices=[f"The questions are {'model-labelled' if model else 'rule-made'}. {advice}"],
    )


def starter_questions(retriever: Retriever, name: str, paths: Sequence[str] = ()) -> list[str]:
    """A few questions for an empty chat. Each was tried, and the document that it was made from answered it."""
    collection, where, chance = retriever.existing(name), Filter(path=paths or None), random.Random(0)
    passages = list(islice(_passages(retriever, collection, where, chance), STARTER_PASSAGES))
    scope = SearchScope(retriever, as_context(name, where))

    def answered(draft_from: Callable[[StoredChunk], str | None]) -> list[str]:
        drafts = {question: each.document.id for each in passages if (question := draft_from(each))}
        good = (
            question
            for question, document in islice(drafts.items(), 2 * STARTERS)
            if any(each.source.document.id == document for each in quotes_for(retriever, scope.find(question))[0])
        )
        return list(islice(good, STARTERS))

    return answered(_as_a_question) or answered(lambda each: (_by_rule(each, chance) or [None])[0])


def _as_a_question(stored: StoredChunk) -> str | None:
    """One that its heading asks, one for a figure that it states, or else one about its heading."""
    headings = [" ".join(each.split()) for each in (*stored.chunk.heading[::-1], stored.document.title or "")]
    headings = [_NUMBERING.sub("", each).strip(" .:*_`") for each in headings if len(each) <= LONGEST_HEADING]
    heading = next((each for each in headings if regex.search(r"\p{L}{2}", each)), "")
    if heading.endswith(("?", "？")):
        return heading
    if stated := next(filter(None, map(_STATES_A_FIGURE.match, _sentences(stored))), None):
        return f"What {stated['verb']} the {stated['subject']}?"
    return f"What about {heading}?" if heading else None


def _passages(
    retriever: Retriever, collection: Collection, where: Filter, chance: random.Random
) -> Iterator[StoredChunk]:
    """One from each document in turn, so that a long one does not take all the questions."""
    documents = sorted(retriever.documents(collection, where), key=lambda each: each.path)
    chance.shuffle(documents)
    seen = set[str]()
    while documents:
        left = []
        for document in documents:
            whole = [each for each in retriever.whole(collection, document.id) if each.chunk.digest not in seen]
            if usable := [
                each
                for each in whole
                if each.chunk.kind != "code" and len(surface(each.chunk.text).split()) >= FEWEST_WORDS
            ]:
                stored = chance.choice(usable)
                seen.add(stored.chunk.digest)
                left.append(document)
                yield stored
        documents = left


def _sentences(stored: StoredChunk) -> list[str]:
    text = stored.chunk.text
    return (
        text.split("\n")[2:]
        if stored.chunk.kind == "table"
        else [" ".join(text[a:b].split()) for a, b in sentence_spans(text)]
    )


def _by_model(
    stored: StoredChunk, model: LanguageModel, usage_tracker: UsageTracker, local_only: bool
) -> tuple[str, str, str] | None:
    """The question, its answer and the sentence that holds it. An answer that is not in the passage is made up."""
    request = Request(
        instructions=_INSTRUCTIONS,
        messages=[Message("user", in_context(stored, stored.chunk.text))],
        schema=object_schema(question={"type": "string"}, answer={"type": "string"}),
        effort="none",
        local_only=local_only,
    )
    said = object_in(blocking(usage_tracker.reply)(model, request, "default").text)
    question, answer = (" ".join(str(said.get(name) or "").split()) for name in ("question", "answer"))
    sentence = next(
        (each for each in _sentences(stored) if surface(answer).strip() and surface(answer) in surface(each)), None
    )
    if (
        sentence
        and len(surface(question).split()) >= 3
        and surface(answer) not in surface(question)
        and not _NEEDS_ITS_PASSAGE.search(question)
    ):
        return question, answer, sentence
    log.debug("A draft was discarded: %s", said)
    return None


def _by_rule(stored: StoredChunk, chance: random.Random) -> tuple[str, None, str] | None:
    """Some of a sentence's words, as someone types who half remembers it. Its figures are what they have forgotten."""
    sentences = [each for each in _sentences(stored) if FEWEST_WORDS <= len(surface(each).split()) <= MOST_WORDS]
    if not sentences:
        return None
    sentence = chance.choice(sentences)
    words = _UNSPACED_RUN.findall(sentence) or regex.findall(r"\w[\w'’-]+", _FIGURE.sub(" ", sentence))
    telling = list(dict.fromkeys(each for each in words if fold(each) not in STOP_WORDS))
    if len(telling) < 4:
        return None
    kept = set(chance.sample(telling, min(KEYWORDS, len(telling) - 1)))
    return " ".join(each for each in telling if each in kept), None, sentence
