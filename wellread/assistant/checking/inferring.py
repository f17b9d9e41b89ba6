"""The entailment model's second opinion on English text. It judges wording, and never figures or names."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from wellread.assistant.checking.backing import Objection, fit, has_name
from wellread.assistant.checking.claims import Claim
from wellread.assistant.checking.conflicts import misplaced_figure
from wellread.assistant.checking.evidence import EvidencePassage, Statement
from wellread.errors import ModelError
from wellread.ingest.blocks import labelled_cells
from wellread.retrieval.analyzer import surface
from wellread.retrieval.encoders import Inference

Backing = list[tuple[int, Statement]]  # each with where its claim starts

# Probabilities of entailment.
CLEAR, CLEAR_DESPITE_CONFLICT, UNSUPPORTED = 0.8, 0.95, 0.01
LONGEST_PREMISE = 1500  # characters; the model's window would cut a longer one


class Infers(Protocol):
    def infer(self, premise: str, hypothesis: str) -> Inference: ...


class SecondOpinion:
    def __init__(self, entailer: Infers | None) -> None:
        self._entailer = entailer
        self.notice: str | None = None

    def overrule(
        self, sentence: str, claims: Sequence[Claim], passages: Sequence[EvidencePassage], objection: Objection
    ) -> Backing | None:
        """Backing in these passages for a sentence that the rules stopped, if it clearly follows from them."""
        statements = [statement for passage in passages if _is_readable(passage) for statement in passage.statements]
        if not self._entailer or not statements or objection.is_firm:
            return None
        whole = Claim([word for claim in claims for word in claim.words])
        backing = [(claim.words[0].start, _closest(claim, whole, statements)) for claim in claims]
        if not all(_keeps_to_facts(claim, statement) for claim, (_, statement) in zip(claims, backing, strict=True)):
            return None
        needed = CLEAR_DESPITE_CONFLICT if objection.contradicts else CLEAR
        return backing if any(each.entailment >= needed for each in self._inferences(sentence, backing)) else None

    def object_to(self, sentence: str, backing: Backing) -> Objection | None:
        """Stops a sentence that has the passages' words, but clearly does not follow from them."""
        passages = [statement.passage for _, statement in backing]
        is_prose = all(_is_readable(each) and each.source.kind == "text" for each in passages)
        if not is_prose or any(surface(sentence) in each.surface for each in passages):
            return None
        inferences = []
        for inference in self._inferences(sentence, backing):
            if inference.entailment >= UNSUPPORTED:
                return None
            inferences.append(inference)
        if not inferences:
            return None
        return Objection(f"This does not follow from passage [{passages[0].source.n}]: keep closer to its words.")

    def _inferences(self, sentence: str, backing: Backing) -> Iterator[Inference]:
        for premise in _premises([statement for _, statement in backing]):
            if not self._entailer:
                return
            try:
                inference = self._entailer.infer(premise, sentence)
            except ModelError as error:
                self._entailer = None
                self.notice = f"Sentences were checked by word rules alone, which stop more paraphrases. {error}"
            else:
                yield inference


def _is_readable(passage: EvidencePassage) -> bool:
    return passage.source.kind != "code" and passage.language == "en"


def _closest(claim: Claim, whole: Claim, statements: Sequence[Statement]) -> Statement:
    def closeness(statement: Statement) -> tuple[int, float]:
        return sum(map(statement.has, claim.figures)), fit(claim, statement) + 0.1 * fit(whole, statement)

    return max(statements, key=closeness)


def _keeps_to_facts(claim: Claim, statement: Statement) -> bool:
    return (
        all(statement.has(word) or statement.implies(word) for word in claim.figures)
        and all(has_name(statement, word) for word in claim.content if word.is_name)
        and not misplaced_figure(claim, statement)
    )


def _premises(statements: Sequence[Statement]) -> list[str]:
    """The statements alone, which a small model reads best, and then in their passages."""
    needed = {each for statement in statements for each in (statement, statement.leans_on) if each}
    ordered = sorted(needed, key=lambda each: (each.passage.source.n, each.start))
    passages = " ".join(dict.fromkeys(each.passage.source.text for each in ordered))
    alone = " ".join(map(_spelt_out, ordered))
    has_more = len(alone) < len(passages) <= LONGEST_PREMISE and not any(each.cells for each in ordered)
    return [alone, passages] if has_more else [alone]


def _spelt_out(statement: Statement) -> str:
    header = statement.passage.source.text.partition("\n")[0]
    return f"{labelled_cells(header, statement.text)}." if statement.cells else statement.text
