"""Drafting questions from a collection's own passages, by a language model or by rule."""

import json
import logging
import os
import random
import re
from collections import Counter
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
from wellread.retrieval.analyzer import STOP_WORDS, fold, stem, surface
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
STARTERS, STARTER_TRIES = 3, 9
STARTER_DOCUMENTS, STARTER_PASSAGES = 40, 60  # that are looked at, and the first passages of each
_STATES_A_FIGURE = regex.compile(
    r"(?=\p{Lu})(?P<the>The )?(?P<subject>\p{L}[\w-]*(?: [\w-]+){0,6}?) (?P<verb>is|are|was|were) \**\p{Sc}?\d"
)
_DEFINES = regex.compile(r"(?P<article>An? |The )?\**(?P<subject>[\w -]{2,50}?)\** (?P<verb>is|are) (?:an?|the) ")
_FEW_WORDS = regex.compile(r"(?=.{3,60}$)\p{L}[\p{L}\p{M}'’-]*(?:[ ,&，、]+(?:[\p{L}\p{M}'’-]+|\d{4}))*")
_PLAIN_NAME = regex.compile(r"\w[\w-]*\.\w+")
_NAME = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}[\w'’-]*")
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
    """A few questions for an empty chat. Each was tried, and the section that it was made from answered it.

    They differ in kind and in document, as far as there is a choice. Requests for summaries make up the number.
    """
    collection, where, chance = retriever.existing(name), Filter(path=paths or None), random.Random(0)
    scope, every = SearchScope(retriever, as_context(name, where)), retriever.documents(collection, where)
    sampled = chance.sample(sorted(every, key=lambda each: each.path), min(len(every), STARTER_DOCUMENTS))
    wholes = (retriever.whole(collection, each.id)[:STARTER_PASSAGES] for each in sampled)
    prose = [each for whole in wholes for each in whole if each.chunk.kind == "text"]
    drafts = [
        _Starter(question, kind, stored)
        for kind, draft_from in enumerate((_asked_by_heading, _for_a_definition, _for_a_figure, _about_a_section))
        for stored in prose
        if (question := draft_from(stored))
    ]
    drafts = list({each.question: each for each in drafts[::-1]}.values())[::-1] or [
        _Starter(made[0], 0, stored)
        for stored in islice(_passages(retriever, collection, where, chance), STARTER_TRIES)
        if (made := _by_rule(stored, chance))
    ]
    good, tried = list[_Starter](), list[_Starter]()
    while drafts and len(good) < STARTERS and len(tried) < STARTER_TRIES:
        draft = min(drafts, key=lambda each: sum(map(each.likeness, tried)))
        drafts.remove(draft)
        tried.append(draft)
        quotes, _ = quotes_for(retriever, scope.find(draft.question))
        good += [draft] if quotes and draft.is_from_the_section_of(quotes[0].source) else []
    names = Counter(os.path.basename(each.path) for each in every)
    files = Counter(os.path.basename(each.document.path) for each in prose).most_common()
    summaries = (f"Summarize {file}" for file, _ in files if names[file] == 1 and _PLAIN_NAME.fullmatch(file))
    return [*(each.question for each in good), *summaries][:STARTERS]


@dataclass(frozen=True)
class _Starter:
    question: str
    kind: int
    source: StoredChunk

    def is_from_the_section_of(self, stored: StoredChunk) -> bool:
        return (stored.document.id, stored.chunk.heading) == (self.source.document.id, self.source.chunk.heading)

    def likeness(self, other: "_Starter") -> int:
        return (self.kind == other.kind) + 2 * (self.source.document.id == other.source.document.id)


def _topic(heading: str | None) -> str:
    """A heading or a title without its number. It is empty unless it is a few words, and no code or caption."""
    words = _NUMBERING.sub("", " ".join((heading or "").split())).strip(" .:*_`")
    return words if _FEW_WORDS.fullmatch(words) else ""


def _in_a_sentence(words: str, stored: StoredChunk) -> str:
    """Without the capitals of a heading. A name keeps them: the text has it so in mid-sentence, and never without."""
    plain = set(regex.findall(r"\w[\w'’-]*", stored.chunk.text))
    names = {each for each in _NAME.findall(stored.chunk.text) if each.lower() not in plain}
    is_shouted = words.isupper() and " " in words
    return " ".join(
        each.lower() if (is_shouted or each[1:].islower()) and each not in names else each for each in words.split()
    )


def _asked_by_heading(stored: StoredChunk) -> str | None:
    heading = (stored.chunk.heading or ("",))[-1].strip(" *_")
    return f"{topic}{heading[-1]}" if heading.endswith(("?", "？")) and (topic := _topic(heading[:-1])) else None


def _for_a_definition(stored: StoredChunk) -> str | None:
    """Only of what a heading or the title names, so that it is a subject of the document."""
    topics = {fold(_topic(each)) for each in (stored.document.title, *stored.chunk.heading)}
    for found in filter(None, map(_DEFINES.match, _sentences(stored))):
        article, subject = (found["article"] or "").lower(), found["subject"]
        if fold(subject) in topics and (article or _in_a_sentence(subject, stored) == subject):
            return f"What {found['verb']} {article}{subject}?"
    return None


def _for_a_figure(stored: StoredChunk) -> str | None:
    for found in filter(None, map(_STATES_A_FIGURE.match, _sentences(stored))):
        words = found["subject"].split()
        if fold(words[0]) not in STOP_WORDS and fold(words[-1]) not in STOP_WORDS and (found["the"] or len(words) > 1):
            subject = f"the {found['subject']}" if found["the"] else _in_a_sentence(found["subject"], stored)
            return f"What {found['verb']} {subject}?"
    return None


def _about_a_section(stored: StoredChunk) -> str | None:
    """A section speaks of its heading if that is a topic, and not if it is one such as "Introduction"."""
    title, heading = _topic(stored.document.title), _topic((stored.chunk.heading or ("",))[-1])
    words = {stem(each) for each in surface(heading).split() if each not in STOP_WORDS}
    said = surface(stored.chunk.text).split()
    if not words or fold(heading.split()[0]) in STOP_WORDS or not words <= set(map(stem, said)):
        return None
    topic = _in_a_sentence(heading, stored)
    if title and fold(title) != fold(heading):
        return f"What does “{title}” say about {topic}?"
    return f"Tell me about {topic}" if len(words) > 1 else None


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
