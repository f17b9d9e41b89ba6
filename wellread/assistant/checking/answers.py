"""Answers that mean nothing without their question: "Six months.", "Warsaw.", "Yes."."""

from collections.abc import Sequence

from wellread.assistant.checking import conflicts
from wellread.assistant.checking.backing import Objection
from wellread.assistant.checking.claims import Claim, is_general
from wellread.assistant.checking.evidence import Passage, Statement
from wellread.assistant.checking.lexicon import grammar
from wellread.assistant.checking.words import DENYING, Word, content, wording_of
from wellread.retrieval.analyzer import surface

LONGEST_SHORT_ANSWER = 4  # content words
AS_RELEVANT = 0.7  # of the best statement's fit to the question
LEAST_RELEVANT = 0.25  # of the question's words


def is_short_answer(words: Sequence[Word], question: Sequence[Word]) -> bool:
    told = content(words)
    has_verb = any(word.plain in grammar.AUXILIARIES for word in words[2:]) or any(word.is_denied for word in words)
    echoes = any(word.matches(asked) for word in told if not word.figure for asked in content(question))
    return 0 < len(told) <= LONGEST_SHORT_ANSWER and not has_verb and not echoes and bool(content(question))


def back_short_answer(
    words: Sequence[Word], question: Sequence[Word], passages: Sequence[Passage], cited: Sequence[int]
) -> list[Statement] | Objection | None:
    """The answer must stand in a statement that fits the question about as well as any. None if it stands in none."""
    statements = [statement for passage in passages for statement in passage.statements]
    told = [word for word in content(words) if not is_general(word)] or content(words)
    asked = [word for word in content(question) if not is_general(word)]
    holding = [
        statement
        for statement in statements
        if all(map(statement.has, told))
        and (len(content(words)) < 3 or surface(wording_of(words)) in surface(statement.text))
    ]
    if not holding:
        return None
    weights = {word: 1 / max(1, sum(map(Statement.has, statements, [word] * len(statements)))) ** 0.5 for word in asked}

    def fit(statement: Statement) -> float:
        return sum(
            weight * (1 if statement.has(word) or statement.implies(word) else 0.4 * statement.passage.has(word))
            for word, weight in weights.items()
        )

    needed = max(AS_RELEVANT * max(map(fit, statements)), LEAST_RELEVANT * sum(weights.values()))
    claim = Claim(list(words), asked=content(question))
    objection = f"Passage [{holding[0].passage.source.n}] does not give this as the answer to the question."
    for statement in sorted(holding, key=lambda each: (each.passage.source.n not in cited, -fit(each))):
        is_other_row = statement.cells and conflicts.other_subject(claim, statement, statements)
        if conflicts.reversal(claim, statement) and not any(
            word.is_denied or word.stems & DENYING for word in question
        ):
            continue
        if fit(statement) >= needed and not (
            is_other_row or conflicts.misplaced_figure(claim, statement) or _has_nearer_name(told[0], asked, statement)
        ):
            return [statement]
    return Objection(objection)


def _has_nearer_name(answer: Word, asked: Sequence[Word], statement: Statement) -> bool:
    """Whether the answer's part of the statement has none of the question's words, and another name's part has."""
    homes = {word.part for word in statement.words if answer.matches(word) and word.is_name}
    fitting = {word.part for word in statement.words if not word.is_name and any(each.matches(word) for each in asked)}
    rivals = {word.part for word in statement.words if word.is_name and not any(each.matches(word) for each in asked)}
    is_near = any(abs(home - part) < 2 for home in homes for part in fitting)
    return bool(homes and fitting & rivals) and not is_near
