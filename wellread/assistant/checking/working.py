"""Checks a sentence that works something out: a sum, a count or a conversion."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from wellread.assistant.checking.arithmetic import (
    MOST_OPERANDS,
    ArithmeticOutcome,
    Operand,
    counts,
    outcomes,
    written_out,
)
from wellread.assistant.checking.backing import Objection
from wellread.assistant.checking.claims import is_general
from wellread.assistant.checking.conflicts import counted
from wellread.assistant.checking.evidence import Statement
from wellread.assistant.checking.lexicon import measures, sums
from wellread.assistant.checking.words import ContentWord, content, keys_of, stems_of, wording_of

_WORKING = stems_of(sums.WORKING)
LARGEST_COUNT, LARGEST_FACTOR = 50, 366


@dataclass
class Working:
    statements: list[Statement] = field(default_factory=list)
    settled: list[ContentWord] = field(default_factory=list)  # figures that need no passage of their own
    results: list[Operand] = field(default_factory=list)


def is_working_word(word: ContentWord) -> bool:
    return not word.is_name and (word.plain in sums.COMPARISONS or not word.stems.isdisjoint(_WORKING))


def recompute(
    words: Sequence[ContentWord],
    question: Sequence[ContentWord],
    text: str,
    statements: Sequence[Statement],
    earlier: Sequence[Operand],
    suspect: ContentWord | None = None,
) -> Working | Objection | None:
    """None if the sentence works nothing out. `suspect` may be a result although a passage happens to have it."""
    working, shown, unknown = Working(), [], []
    said, wording = keys_of([*words, *question]), f"{text} {wording_of(question)}"
    for word in words:
        if not word.figure:
            continue
        homes = [each for each in statements if each.has(word) and word is not suspect]
        if not word.figure.unit and word.figure.values[0] <= LARGEST_COUNT:  # such a number is anywhere by chance
            homes = [each for each in homes if each.keys & said]
        known = next((each for each in earlier if word.figure.restates(each.figure) and word is not suspect), None)
        if homes:
            shown.append(Operand(word.figure, (max(homes, key=lambda each: len(each.keys & said)),)))
        elif known or any(map(word.matches, question)):
            shown.append(known or Operand(word.figure))
            working.settled.append(word)
        elif word.figure.is_quantity:
            unknown.append(word)
        else:
            return None
    if not unknown:
        return None
    given = [Operand(word.figure) for word in question if word.figure]
    formulas = written_out(text, words)
    premises = {
        word: Operand(word.figure) for word in unknown if word.figure and _is_premise(word, words, bool(formulas))
    }
    for word in [*reversed(unknown), *unknown]:  # one result may be an operand of another, in either order
        if word in working.settled or not word.figure:
            continue
        pools = [*_implied(word.figure.unit, words, question, statements), earlier]
        own, context = [*shown, *working.results], [*words, *question]
        is_sourced = any(each.statements for each in own)
        tried = [ArithmeticOutcome(value, (*own, *premises.values())) for value in formulas if is_sourced]
        if supposed := [each for other, each in premises.items() if other.start < word.start]:
            tried += _tried(word, own, [*given, *supposed], pools, wording, context)
        tried += _tried(word, own, given, pools, wording, context)
        if counted(word, words) and word.figure.values[0] <= LARGEST_COUNT:
            tried += counts(words, statements)
        # A sum needs no word to announce it. It is only a guess, so no failure is explained by it.
        unannounced = _tried(word, own, given, pools, "total", context)
        if right := next((outcome for outcome in [*tried, *unannounced] if outcome.gives(word.figure)), None):
            working.settled += [word, *(other for other, each in premises.items() if each in right.operands)]
            working.settled += [other for other in unknown if _counts_operands(other, right)]
            working.results.append(Operand(word.figure, right.statements))
            working.statements += right.statements
        elif len(unknown) == 1 and tried and len(tried[0].operands) > 1:
            return _miscalculated(word, tried, [*shown, *earlier])
    return working if all(word in working.settled for word in unknown) else None


def _is_premise(word: ContentWord, words: Sequence[ContentWord], has_formula: bool) -> bool:
    """The case that is worked out, as in "Four nights would cost" or "for 3 people". It claims nothing itself."""
    assert word.figure
    is_count = word.figure.values[0] % 1 == 0 and measures.SIZES.get(word.figure.unit, ("",))[0] != "money"
    is_factor = has_formula and word.follows in ("#", "(", "x") and word.figure.values[0] <= LARGEST_FACTOR
    is_supposed = any(other.plain in ("would", "d", "if") for other in words) and word is not words[-1]
    return is_count and (is_factor or is_supposed or word.follows in ("", "for", "with", "over", "a"))


def _counts_operands(word: ContentWord, outcome: ArithmeticOutcome) -> bool:
    """As in "the two budgets"."""
    is_definite = word.follows in ("the", "all", "these")
    return is_definite and bool(word.figure and word.figure.values == (len(outcome.operands),))


def _miscalculated(word: ContentWord, tried: Sequence[ArithmeticOutcome], shown: Sequence[Operand]) -> Objection:
    """A value is suggested only from operands that the answer has shown, since others are a guess."""
    sure = [each for each in tried if all(operand in shown for operand in each.operands)]
    if len({round(each.value, 2) for each in sure}) != 1:
        return Objection(f"The figure {word.text} is not in the passages. If it is worked out, show from what.")
    values = [*(each.value for each in sure[0].operands), sure[0].value]
    *operands, value = (f"{each:,.2f}".rstrip("0").rstrip(".") for each in values)
    return Objection(f"The figure {word.text} is not in the passages: {' and '.join(operands)} come to {value}.")


def _tried(
    result: ContentWord,
    shown: Sequence[Operand],
    given: Sequence[Operand],
    pools: Sequence[Sequence[Operand]],
    wording: str,
    words: Sequence[ContentWord],
) -> list[ArithmeticOutcome]:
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


def _implied(
    unit: str, words: Sequence[ContentWord], question: Sequence[ContentWord], statements: Sequence[Statement]
) -> list[list[Operand]]:
    """The sets of operands that a sentence may mean without showing them."""
    figures = [(word, each) for each in statements for word in each.figures if word.follows != "heading"]
    alike = [(word, each) for word, each in figures if word.figure and word.figure.unit == unit] or figures
    telling = [word for word in content([*words, *question]) if not word.figure and not is_general(word)]
    own = [word for word in telling if word in words]
    pools = [_named([word for word in own if not is_working_word(word)], alike), _named(own, alike)]
    asked = _named(telling, alike)
    for first, home in asked[:1] or [each for each in alike if any(map(each[1].implies, telling))][:1]:
        if home.cells and not any(word.matches(label) for word in telling for label in home.subject):
            pools = [[(word, row) for word, row in alike if row.passage is home.passage and word.part == first.part]]
        elif len(pools[0]) < 2:
            pools += [asked, [(word, each) for word, each in figures if each is home]]
    nearest = [(word, each) for word, each in alike if each.passage is statements[0].passage and not each.cells]
    if all(len(pool) < 2 for pool in pools) and len(nearest) <= MOST_OPERANDS:
        pools.append(nearest)
    unlike = _named(telling, [each for each in figures if each not in alike])  # factors, or the terms of a ratio
    pools += [unlike[:1] + asked[:1], unlike[:2]]
    return [[Operand(word.figure, (each,)) for word, each in pool if word.figure] for pool in pools]


def _named(
    telling: Sequence[ContentWord], figures: Sequence[tuple[ContentWord, Statement]]
) -> list[tuple[ContentWord, Statement]]:
    """Picks figures by the words beside them, each word naming one figure at most."""
    labels = {
        (figure, home): [
            word for word in content(home.words) if word.part == figure.part or (home.cells and word in home.subject)
        ]
        for figure, home in figures
    }
    chosen: list[tuple[ContentWord, Statement]] = []
    left = list(telling)
    while labels and len(chosen) < MOST_OPERANDS:
        best = max(labels, key=lambda each: (_fit(left, labels[each]), _fit(telling, labels[each])))
        if not _fit(left, label := labels.pop(best)):
            break
        chosen.append(best)
        left = [word for word in left if not _fit([word], label)]
    return chosen


def _fit(words: Sequence[ContentWord], label: Sequence[ContentWord]) -> int:
    return sum(any(word.stems & other.stems for other in label) for word in words)
