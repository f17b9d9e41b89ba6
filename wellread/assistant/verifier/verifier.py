"""Judges an answer one sentence at a time."""

from collections.abc import Sequence

import regex

from wellread.assistant.verifier.markers import closing_place, marked, parted
from wellread.assistant.verifier.verdicts import Checked, Evidence, Support
from wellread.retrieval.analyzer import STOP_WORDS, surface
from wellread.settings import Settings
from wellread.splitting import sentence_spans


def _words(text: str) -> set[str]:
    return {word[:5] for word in surface(text).split() if word not in STOP_WORDS and not word[0].isdigit()}


def _figures(text: str) -> set[str]:
    return {regex.sub(r"\D", "", each) for each in regex.findall(r"\d+(?:[.,]\d+)*", text)}


class AnswerVerifier:
    def __init__(
        self,
        evidence: Sequence[Evidence],
        question: str,
        history: Sequence[tuple[str, str]],
        settings: Settings,
        *,
        instructions: Sequence[str] = (),
        preset: str | None = None,
    ) -> None:
        self.notices: list[str] = []
        self._evidence = evidence
        given = [question, *instructions, *(text for _, text in history), *(f"{e.label} {e.text}" for e in evidence)]
        self._words, self._figures = _words(" ".join(given)), _figures(" ".join(given))

    def check(self, unit: str) -> Checked:
        bare, _ = parted(unit)
        claim = regex.sub(r"^\s*\d+[.)]\s", "", bare)
        words, figures = _words(claim), _figures(claim)
        if missing := figures - self._figures:
            return Checked(bare, "unsupported", reason=f"The figure {min(missing)} is not in the sources.")
        if not (words or figures) or claim.rstrip().endswith((":", "?")) or claim.lstrip().startswith(("#", "```")):
            return Checked(bare, "no_claim")
        if len(words - self._words) > max(2, 0.6 * len(words)):
            return Checked(bare, "unsupported", reason="The sources do not say this.")
        shared = {
            Support(each.n, start, end): len((words | figures) & (_words(text) | _figures(text)))
            for each in self._evidence
            if each.n is not None
            for start, end in sentence_spans(each.text)
            if (text := each.text[start:end])
        }
        if not any(shared.values()):
            return Checked(bare, "supported" if words <= self._words else "no_claim")
        best = max(shared, key=lambda support: shared[support])
        return Checked(marked(bare, {closing_place(bare): [best.n]}), "supported", (best,))
