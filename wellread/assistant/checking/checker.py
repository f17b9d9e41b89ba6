"""Judges one sentence at a time."""

from collections.abc import Sequence

from wellread.assistant.checking.intents import intent_in
from wellread.assistant.checking.markers import closing_place, marked, parted
from wellread.assistant.checking.verdicts import Checked, Source, Support
from wellread.assistant.quoting import DECLINED
from wellread.ingest.sentences import sentence_spans
from wellread.retrieval.analyzer import parse_query, terms
from wellread.retrieval.encoders import Embedder


class Checker:
    def __init__(
        self,
        sources: Sequence[Source],
        question: str,
        conversation: Sequence[tuple[str, str]] = (),
        embedder: Embedder | None = None,
        said: Sequence[str] = (),
    ) -> None:
        self._sources, self._intent = sources, intent_in(conversation, question)

    def check(self, sentence: str) -> Checked:
        bare, places = parted(sentence)
        wanted = set(parse_query(bare).terms)
        if not wanted or bare.strip() == DECLINED:
            return Checked(bare, "declined" if wanted else "layout")
        if self._intent in ("social", "conversation"):
            return Checked(bare, "social" if self._intent == "social" else "conversation")
        if self._intent in ("draft", "translation"):
            return Checked(bare, "unchecked")
        for source in self._sources:
            missing = wanted - set(terms(f"{source.context} {source.text}"))
            if len(missing) <= len(wanted) / 3 and not any(term[0].isdigit() for term in missing):
                span = max(sentence_spans(source.text), key=lambda s: len(wanted & set(terms(source.text[slice(*s)]))))
                text = marked(bare, {closing_place(bare): [source.n]})
                return Checked(text, "cited", (Support(source.n, *span),), None, [*places.values()] != [[source.n]])
        return Checked(bare, "cited", failure="No passage says this.")
