"""Checks a sentence that works something out: a sum, a count, a conversion or a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from wellread.assistant.checking.arithmetic import MOST_OPERANDS, Operand, Outcome, counts, outcomes
from wellread.assistant.checking.backing import Objection
from wellread.assistant.checking.claims import is_general
from wellread.assistant.checking.conflicts import counted
from wellread.assistant.checking.evidence import Statement
from wellread.assistant.checking.lexicon import measures, sums
from wellread.assistant.checking.words import Word, content, keys_of, stems_of

_WORKING = stems_of(sums.WORKING)
LARGEST_COUNT = 50


@dataclass
class Working:
    statements: list[Statement] = field(default_factory=list)
    settled: list[Word] = field(default_factory=list)  # figures that need no passage of their own
    results: list[Operand] = field(default_factory=list)


def is_working_word(word: Word) -> bool:
    return not word.is_name and not word.stems.isdisjoint(_WORKING)


def recompute(
    words: Sequence[Word],
    question: Sequence[Word],
    wording: str,
    statements: Sequence[Statement],
    earlier: Sequence[Operand],
    suspect: Word | None = None,
) -> Working | Objection | None:
    """None if the sentence works nothing out. `suspect` may be a result although a passage happens to have it."""
    working, shown, unknown = Working(), [], []
    said = keys_of([*words, *question])
    for word in words:
        if not word.figure:
            continue
        homes = [each for each in statements if each.has(word) and word is not suspect]
        known = next((each for each in earlier if word.figure.restates(each.figure) and word is not suspect), None)
        if homes:
            shown.append(Operand(word.figure, (max(homes, key=lambda each: len(each.keys & said)),)))
        elif known or any(map(word.matches, question)) or _is_calendar_constant(word, words):
            shown.append(known or Operand(word.figure))
            working.settled.append(word)
        elif word.figure.is_quantity:
            unknown.append(word)
        else:
            return None
    if not unknown:
        return None
    given = [Operand(word.figure) for word in question if word.figure]
    units = {word.figure.unit for word in unknown if word.figure}
    fitting = {
        each.passage for each in statements for word in each.figures if word.figure and word.figure.unit in units
    }
    nearest = [each for each in statements if each.passage in fitting or each.passage is statements[0].passage]
    implied = _implied([*words, *question], nearest)
    for _ in range(len(unknown)):  # one result may be an operand of another, in either order
        for word in [word for word in unknown if word not in working.settled]:
            tried = _tried(word, [*shown, *working.results], given, [implied, earlier], wording, [*words, *question])
            if word.figure and counted(word, words) and word.figure.values[0] <= LARGEST_COUNT and not tried:
                tried = list(counts(words, statements))
            right = next((outcome for outcome in tried if word.figure and outcome.gives(word.figure)), None)
            if right and word.figure:
                working.settled.append(word)
                working.results.append(Operand(word.figure, right.statements))
                working.statements += right.statements
            elif len(unknown) == 1 and len({round(outcome.value, 2) for outcome in tried}) == 1:
                value = f"{tried[0].value:,.2f}".rstrip("0").rstrip(".")
                return Objection(f"The figure {word.text} is not in the passages, whose figures come to {value}.")
    return working if all(word in working.settled for word in unknown) else None


def _tried(
    result: Word,
    shown: Sequence[Operand],
    given: Sequence[Operand],
    pools: Sequence[Sequence[Operand]],
    wording: str,
    words: Sequence[Word],
) -> list[Outcome]:
    """The operands that the sentence shows are used alone if they come to anything."""
    assert result.figure
    tried = outcomes(result.figure, shown, wording, words)
    if len(shown) > 1 and tried:
        return tried
    for pool in pools:
        operands = list(shown)
        for each in [*given, *pool]:
            if not any(each.figure.restates(other.figure) for other in [*shown, *(given if each in pool else ())]):
                operands.append(each)
        tried += outcomes(result.figure, operands, wording, words)
    return tried


def _is_calendar_constant(word: Word, words: Sequence[Word]) -> bool:
    """The 12 of "1,850 × 12 months", which needs a result beside it."""
    assert word.figure
    is_constant = any(
        count in word.figure.values and word.figure.unit in ("", shorter)
        for (_, shorter), count in measures.PERIODS.items()
        if count > 7
    )
    return is_constant and sum(bool(other.figure) for other in words) > 2


def _implied(words: Sequence[Word], statements: Sequence[Statement]) -> list[Operand]:
    """The figures of the statements that the sentence and its question name."""
    telling = [word for word in content(words) if not is_general(word)]
    chosen: list[Statement] = []
    while len(chosen) < MOST_OPERANDS:
        best = max(
            (each for each in statements if each.figures), key=lambda each: sum(map(each.has, telling)), default=None
        )
        if not best or not any(map(best.has, telling)):
            break
        chosen.append(best)
        telling = [word for word in telling if not best.has(word)]
    if chosen and chosen[0].cells and not any(word.matches(label) for word in words for label in chosen[0].subject):
        chosen = chosen[0].passage.statements  # no row is named, so the whole column is meant
    elif not chosen:
        chosen = next((each.passage.statements for each in statements if any(map(each.implies, telling))), [])
    return [Operand(word.figure, (each,)) for each in chosen for word in _named_figures(each, words) if word.figure]


def _named_figures(statement: Statement, words: Sequence[Word]) -> list[Word]:
    """Of a row, the figures in the columns that are named, if any is. Of a sentence, likewise by its parts."""
    named = {
        other.part
        for other in content(statement.words)
        if (other.follows == "heading" or not statement.cells) and any(word.matches(other) for word in words)
    }
    figures = [word for word in statement.figures if word.follows != "heading"]
    return [word for word in figures if word.part in named] or figures


def compare(words: Sequence[Word], statements: Sequence[Statement]) -> Working | Objection | None:
    """Settles "A is higher than B" and "A is the highest" by the figures of two statements, or of a table."""
    word = next((word for word in words if word.plain in sums.COMPARISONS), None)
    if not word or any(other.is_denied for other in words):
        return None
    direction, measured = sums.COMPARISONS[word.plain]
    than = next((at for at, other in enumerate(words) if other.plain == "than"), len(words))
    first, second = (_named(side, statements) for side in (words[:than], words[than:]))
    if not first or first is second or not (second or (first.cells and word.plain.endswith("st"))):
        return None
    others = [second] if second else [row for row in first.passage.statements if row is not first]
    verdicts = []
    for mine in _named_figures(first, words):
        assert mine.figure
        kind = measures.SIZES.get(mine.figure.unit, ("",))[0]
        if not mine.figure.is_quantity or (measured and kind and kind not in measured.split()):
            continue
        theirs = [
            each.figure.values[0]
            for other in others
            for each in other.figures
            if each.figure and each.figure.values and each.figure.unit == mine.figure.unit and each.follows != "heading"
            if not first.cells or each.part == mine.part
        ]
        verdicts += [all((mine.figure.values[0] - value) * direction > 0 for value in theirs)] if theirs else []
    if not verdicts:
        return None
    if any(verdicts):
        return Working([first, *others])
    return Objection(f"The figures in passage [{first.passage.source.n}] do not bear out “{word.text}”.")


def _named(words: Sequence[Word], statements: Sequence[Statement]) -> Statement | None:
    def fit(statement: Statement) -> int:
        return sum(
            word.matches(label) for word in content(words) if not is_general(word) for label in statement.subject
        )

    best = max((each for each in statements if each.figures), key=fit, default=None)
    return best if best and fit(best) else None
