"""Answers that are no whole claim: "Six months.", "Warsaw.", or the topics that a document covers."""

from collections.abc import Sequence

from wellread.assistant.checking import conflicts
from wellread.assistant.checking.backing import Objection
from wellread.assistant.checking.claims import Claim, is_general
from wellread.assistant.checking.crossing import STATEMENTS_EMBEDDED
from wellread.assistant.checking.evidence import EvidencePassage, Statement
from wellread.assistant.checking.lexicon import grammar, replies
from wellread.assistant.checking.likeness import Likeness
from wellread.assistant.checking.words import DENYING, ContentWord, content, is_verb, parts_of, stems_of, wording_of
from wellread.retrieval.analyzer import surface

LONGEST_SHORT_ANSWER = 4  # content words
AS_RELEVANT = 0.7  # of the best statement's fit to the question
LEAST_RELEVANT = 0.25  # of the question's words
SAME_TOPIC = 0.3  # a cosine
_ABSTRACT = stems_of(replies.HEADINGS)


def is_short_answer(words: Sequence[ContentWord], question: Sequence[ContentWord]) -> bool:
    told = content(words)
    has_verb = any(word.plain in grammar.AUXILIARIES for word in words[2:]) or any(word.is_denied for word in words)
    has_verb |= len(told) > 2 and any(is_verb(word, words) for word in told[1:-1])
    echoes = any(word.matches(asked) for word in told if not word.figure for asked in content(question))
    return 0 < len(told) <= LONGEST_SHORT_ANSWER and not has_verb and not echoes and bool(content(question))


def back_short_answer(
    words: Sequence[ContentWord],
    question: Sequence[ContentWord],
    passages: Sequence[EvidencePassage],
    cited: Sequence[int],
    likeness: Likeness,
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
        if is_other_row or conflicts.misplaced_figure(claim, statement):
            continue
        if fit(statement) >= needed or _is_closest(statement, question, max(statements, key=fit), likeness):
            return [statement]
    return Objection(objection)


def _is_closest(statement: Statement, question: Sequence[ContentWord], rival: Statement, likeness: Likeness) -> bool:
    """A question in other words than the passage's is matched by its meaning."""
    texts = [each.text for each in dict.fromkeys([statement, rival, *statement.passage.statements])]
    own, *others = likeness.between(wording_of(question), texts)
    return own >= max([SAME_TOPIC, *others])


def _is_touched_on(topic: Sequence[ContentWord], statements: Sequence[Statement], likeness: Likeness) -> bool:
    """Such as "pets", where a passage speaks of cats and dogs."""
    cosines = likeness.between(wording_of(topic), [each.text for each in statements[:STATEMENTS_EMBEDDED]])
    return max(cosines, default=0) >= SAME_TOPIC


def back_topics(
    words: Sequence[ContentWord], passages: Sequence[EvidencePassage], likeness: Likeness
) -> list[tuple[int, Statement]]:
    """A statement for each topic, or none at all. At least half of a topic's words must be the passages' own."""
    statements, backing = [statement for passage in passages for statement in passage.statements], []
    for part in parts_of(words):
        topic = [word for word in content(part) if not is_general(word) and not word.stems & _ABSTRACT]
        new = [word for word in topic if not any(passage.has(word) for passage in passages)]
        if any(word.is_name or word.is_denied for word in new):
            return []
        if 2 * len(new) > len(topic) and not _is_touched_on(topic, statements, likeness):
            return []
        if any(word.figure and (word in new or not word.figure.is_year) for word in topic):
            return []
        if topic:
            best = max(statements, key=lambda each: sum(2 * each.has(word) + each.implies(word) for word in topic))
            backing.append((part[0].start, best))
    return backing
