"""Settles "A is higher than B" and "A is the highest" by the figures of a table or of two statements."""

from collections.abc import Sequence

from wellread.assistant.checking.arithmetic import affirms
from wellread.assistant.checking.backing import Objection
from wellread.assistant.checking.claims import is_general
from wellread.assistant.checking.evidence import Statement
from wellread.assistant.checking.lexicon import measures, sums
from wellread.assistant.checking.words import ContentWord, content, stems_of


def compare(words: Sequence[ContentWord], statements: Sequence[Statement]) -> list[Statement] | Objection | None:
    """The statements compared, or None if the sentence compares nothing that figures can settle."""
    word = next((word for word in reversed(words) if word.plain in sums.COMPARISONS), None)
    if not word or word.follows in ("at", "second", "next") or any(other.is_denied for other in words):
        return None
    direction, measured = sums.COMPARISONS[word.plain]
    direction *= -1 if word.follows in ("less", "least") else 1
    than = next((at for at, other in enumerate(words) if other.plain == "than"), len(words))
    first, second = (_named(side, statements) for side in (words[:than], words[than:]))
    is_superlative = word.plain.endswith("st") or word.follows in ("most", "least")
    if not first or first is second or not (second or (first.cells and is_superlative)):
        return None
    if is_superlative and word.follows == "#":  # "the third highest"
        return None
    others = [second] if second else _peers(first, words)
    verdicts = []
    for mine in _measures(first, words, measured):
        gaps = [
            (_value(mine) - _value(each)) * direction
            for other in others
            for each in _quantities(other)
            if (each.part == mine.part if first.cells else _unit(each) == _unit(mine))
        ]
        verdicts += [min(gaps) > 0 or (is_superlative and min(gaps) == 0)] if gaps else []
    if verdicts and not any(verdicts):
        return Objection(
            f"The figures in passage [{first.passage.source.n}] do not bear out “{word.text}”.", is_firm=True
        )
    return [first, *others] if verdicts else None


def _named(words: Sequence[ContentWord], statements: Sequence[Statement]) -> Statement | None:
    naming = [word for word in content(words) if not is_general(word) and word.plain not in sums.COMPARISONS]

    def fit(statement: Statement) -> int:
        return sum(word.matches(label) for word in naming for label in statement.subject)

    best = max((each for each in statements if each.figures), key=fit, default=None)
    return best if best and fit(best) else None


def _peers(row: Statement, words: Sequence[ContentWord]) -> list[Statement]:
    """The other rows, less those that "the cheapest hotel with breakfast" leaves out."""
    kinds = [word for word in content(words) if not word.figure and affirms(row, word)]
    kinds = [word for word in kinds if not any(map(word.matches, row.cells[0]))]
    return [each for each in row.passage.statements if each is not row and all(affirms(each, word) for word in kinds)]


def _measures(statement: Statement, words: Sequence[ContentWord], measured: str) -> list[ContentWord]:
    """The figures that are meant: by what the adjective measures, then by the sentence's own figure or noun."""
    figures, implied = _quantities(statement), stems_of(measured.split())
    beside = {each: [word for word in statement.words if word.part == each.part] for each in figures}
    if measured:
        figures = [each for each in figures if any(word.stems & implied for word in beside[each])] or [
            each for each in figures if measures.SIZES.get(_unit(each), ("",))[0] in measured.split()
        ]
    named = [each for each in figures if any(word.stems & other.stems for word in words for other in beside[each])]
    return named or [each for each in figures if any(word.matches(each) for word in words)] or figures


def _quantities(statement: Statement) -> list[ContentWord]:
    return [each for each in statement.figures if each.figure and each.figure.is_quantity and each.follows != "heading"]


def _value(word: ContentWord) -> float:
    return word.figure.values[0] if word.figure else 0


def _unit(word: ContentWord) -> str:
    return word.figure.unit if word.figure else ""
