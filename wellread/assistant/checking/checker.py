"""Judges one sentence at a time, and remembers those that passed."""

from collections.abc import Sequence

import regex

from wellread.assistant.checking import asides
from wellread.assistant.checking.backing import Objection
from wellread.assistant.checking.evidence import LIST_MARK, EvidencePassage, Statement, subject_of
from wellread.assistant.checking.grounding import Backed, Grounds
from wellread.assistant.checking.inferring import Infers, SecondOpinion
from wellread.assistant.checking.intents import intent_in
from wellread.assistant.checking.lexicon import replies
from wellread.assistant.checking.likeness import Likeness
from wellread.assistant.checking.markers import Places, closing_place, is_spoken, marked, parted
from wellread.assistant.checking.quotations import quotations_in
from wellread.assistant.checking.verdicts import Checked, Kind, SentenceSource, Support
from wellread.assistant.checking.words import ContentWord, content, language_of, read
from wellread.retrieval.encoders import Embedder

LONGEST_SENTENCE = 3000  # characters outside code; the work grows faster than the length
MOST_WORDS = 200
_HEADING = regex.compile(r"\s*+(?:#{1,6} .*|(?:\d{1,2}\. )?(\*\*|__)[^*_.!]++\1:?)\s*+")
_NOT_PLAIN = regex.compile(r"[*_`]")


class Checker:
    def __init__(
        self,
        sources: Sequence[SentenceSource],
        question: str,
        conversation: Sequence[tuple[str, str]] = (),
        embedder: Embedder | None = None,
        said: Sequence[str] = (),
        entailer: Infers | None = None,
    ) -> None:
        self._passages = {source.n: EvidencePassage(source) for source in sources}
        self._conversation, self._intent = conversation, intent_in(conversation, question)
        self._language = language_of(question)
        self._opinion, passages = SecondOpinion(entailer), list(self._passages.values())
        self._grounds = Grounds(passages, question, Likeness(embedder), self._opinion, self._intent == "summary")
        told = [question, *(text for role, text in conversation[-6:] if role == "user")]
        self._heard = [word for text in told for word in read(text[:LONGEST_SENTENCE], self._language)]
        self._is_in_table = self._has_declined = self._is_forbidding = False
        for sentence in said:
            self.check(sentence)

    @property
    def notice(self) -> str | None:
        """Why the entailment model could not be asked, if a sentence needed it."""
        return self._opinion.notice

    def check(self, sentence: str) -> Checked:
        bare, places = parted(sentence, lambda own: any(own in each.source.text for each in self._passages.values()))
        if self._intent in ("draft", "translation"):
            return self._unchecked(bare, places)
        found = self._judged(bare, [n for numbers in places.values() for n in numbers if n in self._passages])
        if isinstance(found, Objection):
            return Checked(bare, "cited", failure=found.reason)
        if bare.strip():
            self._is_in_table = bare.lstrip().startswith("|")
        if isinstance(found, str):
            return Checked(bare, found, mended=bool(places))
        return _cited(bare, places, found)

    def _judged(self, bare: str, cited: Sequence[int]) -> Backed | Kind | Objection:
        if len(bare) > LONGEST_SENTENCE and not bare.lstrip().startswith(("```", "~~~")):
            return Objection("The sentence is too long to check.")
        mark = LIST_MARK.match(bare)
        text = _blanked(bare, 0, mark.end() if mark else 0)
        if verdict := replies.VERDICT.match(text):
            text = _blanked(text, *verdict.span())
        quotations = list(quotations_in(text))
        for quotation in quotations:
            if quotation.is_code and "\n" in bare[quotation.start : quotation.end]:
                text = _blanked(text, quotation.start, quotation.end)
        text = _NOT_PLAIN.sub(" ", text)
        language = language_of(text, self._language)
        words = read(text, language)
        self._follow_list(bare, words, is_item=bool(mark) and not _HEADING.fullmatch(bare))
        if not words and not quotations and not verdict:
            return "layout"
        if len(words) > MOST_WORDS and not quotations:
            return Objection("The sentence is too long to check.")
        if self._is_recollection(text):
            if not (wrong := asides.misremembered(text, words, self._conversation)):
                return "conversation"
            if not cited:
                return Objection(wrong)
        kind, words = self._without_asides(text, words)
        for framing in replies.FRAMING.finditer(text):
            framed = [word for word in words if framing.start() <= word.start < framing.end()]
            if not any(word.is_name and not word.keys & self._grounds.keys for word in framed):
                words = [word for word in words if word not in framed]
        is_lead_in = text.rstrip().endswith((":", "："))
        quotations = [
            each for each in quotations if each.is_code or any(each.start < word.start < each.end for word in words)
        ]
        if not content(words) and not quotations and (kind or not verdict):
            return "layout" if is_lead_in or not kind else kind
        is_heading = bool(_HEADING.fullmatch(bare)) or (bare.lstrip().startswith("|") and not self._is_in_table)
        is_label = words and (is_lead_in or is_heading) and not cited
        if is_label and asides.is_label(words, self._heard, self._grounds.keys, is_lead_in and not is_heading):
            self._grounds.introduce(subject_of(words))
            return "layout"
        says_yes = bool(verdict["yes"]) if verdict else None
        return self._grounds.back(text, words, language, quotations, cited, says_yes, is_item=bool(mark))

    def _follow_list(self, bare: str, words: Sequence[ContentWord], is_item: bool) -> None:
        """The items under "Don't" or "You may not:" are denied."""
        if is_item and self._is_forbidding:
            for word in words:
                word.is_denied = True
        elif words:
            introduces = bool(_HEADING.fullmatch(bare)) or bare.rstrip(" *").endswith(":")
            self._is_forbidding = introduces and bool(replies.FORBIDS.search(bare))

    def _is_recollection(self, text: str) -> bool:
        if replies.DECLINE.search(text) and "ask" not in text:
            return False
        if text.rstrip().endswith("?") and replies.ASKS_THE_USER.match(text):
            return False
        is_about_talk = self._intent == "conversation" and not replies.OFFER.match(text) and "?" not in text[-2:]
        return bool(replies.RECOLLECTION.search(text)) or is_about_talk

    def _without_asides(self, text: str, words: list[ContentWord]) -> tuple[Kind | None, list[ContentWord]]:
        kinds: set[Kind] = set()
        claimed: list[ContentWord] = []
        for start, end in asides.stretches(text):
            stretch = [word for word in words if start <= word.start < end]
            if not stretch:
                continue
            kind = asides.aside(text[start:end], stretch, self._heard, self._grounds.keys)
            if not kind and self._intent == "social" and asides.is_small_talk(stretch, self._grounds.keys):
                kind = "social"
            if not kind and self._has_declined and asides.is_referral(text[start:end], stretch, self._grounds.keys):
                kind = "social"
            self._has_declined |= kind == "declined"
            if kind:
                kinds.add(kind)
            else:
                claimed += stretch
        return min(kinds, default=None), claimed

    def _unchecked(self, bare: str, places: Places) -> Checked:
        kept = {at: [n for n in numbers if n in self._passages] for at, numbers in places.items()}
        words = content(read(bare[:LONGEST_SENTENCE], language_of(bare)))
        supports = []
        for n in dict.fromkeys(n for numbers in kept.values() for n in numbers):
            best = max(self._passages[n].statements, key=lambda each: sum(map(each.has, words)), default=None)
            supports.append(Support(n, best.start, best.end) if best else Support(n, 0, 0))
        return Checked(marked(bare, kept), "unchecked", tuple(supports), mended=kept != places)


def _blanked(text: str, start: int, end: int) -> str:
    return text[:start] + " " * (end - start) + text[end:]


def _cited(bare: str, places: Places, backed: Backed) -> Checked:
    """Each marker keeps its place, and names the sources of the claims that lead up to it."""
    mended: Places = {}
    used: dict[int, list[Statement]] = {}
    spoken = max((at for at in places if is_spoken(bare, at)), default=0)
    for start, statement in sorted(backed.statements, key=lambda each: each[0]):
        n = statement.passage.source.n
        at = min((at for at in places if at > start), default=None)
        if at is None:
            at = max((at for at in places if n in mended.get(at, places[at])), default=spoken or closing_place(bare))
        mended.setdefault(at, []).append(n)
        used.setdefault(n, []).append(statement)
    for at, numbers in places.items():
        if at not in mended and is_spoken(bare, at) and bare[:at].strip():
            mended[at] = list(used)
        if at in mended:
            mended[at].sort(key=lambda n: numbers.index(n) if n in numbers else len(numbers))
    supports = (Support(n, min(each.start for each in run), max(each.end for each in run)) for n, run in used.items())
    is_mended = {at: set(numbers) for at, numbers in mended.items()} != {at: set(each) for at, each in places.items()}
    return Checked(marked(bare, mended), backed.kind, tuple(supports), mended=is_mended)
