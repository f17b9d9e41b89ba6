"""Recomputes a figure that no passage gives. Only what the wording announces is tried, so that few wrong ones pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import combinations, pairwise, permutations

import regex

from wellread.assistant.checking.evidence import LIST_MARK, Statement
from wellread.assistant.checking.figures import Figure
from wellread.assistant.checking.lexicon import measures, sums
from wellread.assistant.checking.words import LONGEST_ITEM, ContentWord, content, keys_of, parts_of

MOST_OPERANDS = 4  # that a sentence may leave unsaid
_SIGN = regex.compile(r"[\p{L} ]{0,30}?(?:(?P<plus>\+)|(?P<minus> [-−] )|(?P<times>[×*]| x )|(?P<by>÷| / )) ?")


@dataclass(frozen=True)
class Operand:
    figure: Figure
    statements: tuple[Statement, ...] = ()  # none for a figure of the question

    @property
    def value(self) -> float:
        return self.figure.values[0]

    @property
    def unit(self) -> str:
        return self.figure.unit


@dataclass(frozen=True)
class ArithmeticOutcome:
    value: float
    operands: tuple[Operand, ...]

    @property
    def statements(self) -> tuple[Statement, ...]:
        return tuple(statement for operand in self.operands for statement in operand.statements)

    def gives(self, result: Figure) -> bool:
        rough = result if result.is_rough else replace(result, is_rough=True, step=min(result.step, 1))
        # A table "in thousands" gives each operand a second reading.
        scales = {each.figure.values[-1] / each.value for each in self.operands if any(each.figure.values[:1])}
        return rough.rounds(self.value) or (len(scales) == 1 and rough.rounds(self.value * scales.pop()))


def outcomes(
    result: Figure, operands: Sequence[Operand], wording: str, words: Sequence[ContentWord]
) -> list[ArithmeticOutcome]:
    """What the operands could come to. `wording` and `words` are those of the sentence and its question."""
    cues = {name for name, pattern in sums.CUES.items() if pattern.search(wording)}
    amounts = [each for each in operands if each.figure.is_quantity and not each.figure.is_year]
    found = [*_durations(result, operands), *_conversions(result, amounts)]
    if result.unit == "percent":
        found += _shares(amounts, cues)
    alike = [each for each in amounts if each.unit == result.unit or "" in (each.unit, result.unit)]
    found += _of_like_things(alike, cues)
    found += _priced(alike, amounts) if "sum" in cues else ()
    found += _products(alike, amounts, cues, words)
    if "quotient" in cues:
        found += (
            ArithmeticOutcome(a.value / b.value, (a, b))
            for a, b in permutations(amounts, 2)
            if b.value and a.value > b.value and (a.unit == b.unit) != (a.unit == result.unit)
        )
    return [outcome for outcome in found if outcome.statements]


def written_out(text: str, words: Sequence[ContentWord]) -> list[float]:
    """The value of each formula of several steps, such as "12 × £42 + £60"."""
    formulas: list[list[float]] = [[]]  # the terms of each
    figures = [word.figure for word in words if word.figure and word.figure.values]
    for left, right in pairwise(figures):
        sign, value = _SIGN.fullmatch(text, left.end, right.start), right.values[0]
        if not sign or not value:
            formulas.append([])
            continue
        terms = formulas[-1] = formulas[-1] or [left.values[0]]
        if sign["plus"] or sign["minus"]:
            terms.append(value if sign["plus"] else -value)
        else:
            terms[-1] *= value if sign["times"] else 1 / value
    return [sum(terms) for terms in formulas if terms]


def _of_like_things(alike: Sequence[Operand], cues: set[str]) -> Iterator[ArithmeticOutcome]:
    for unit in dict.fromkeys(each.unit for each in alike):
        same = tuple(each for each in alike if each.unit == unit)
        groups = [same] if len(same) > 1 else []
        if "sum" in cues:
            yield from (ArithmeticOutcome(sum(each.value for each in group), group) for group in groups)
        if "average" in cues:
            yield from (ArithmeticOutcome(sum(each.value for each in group) / len(group), group) for group in groups)
        if "difference" in cues and len(same) <= MOST_OPERANDS:
            yield from (ArithmeticOutcome(abs(a.value - b.value), (a, b)) for a, b in combinations(same, 2))


def _priced(alike: Sequence[Operand], amounts: Sequence[Operand]) -> Iterator[ArithmeticOutcome]:
    """Prices added up, where a count may stand before each: "two tickets at £12 and a programme at £5"."""
    prices = [each for each in alike if each.unit and each.statements]
    total, count = 0.0, 1.0
    for each in amounts:
        if each in prices:
            total, count = total + count * each.value, 1
        elif each.figure.is_quantity and each.value % 1 == 0:
            count = each.value
    if 1 < len(prices) < len(amounts) <= 2 * len(prices) and amounts[-1] in prices:
        yield ArithmeticOutcome(total, tuple(amounts))


def _products(
    alike: Sequence[Operand], amounts: Sequence[Operand], cues: set[str], words: Sequence[ContentWord]
) -> Iterator[ArithmeticOutcome]:
    named = {measures.PERIOD_WORDS.get(word.plain) for word in words} | {each.unit for each in amounts}
    for amount in alike:
        rates = {measures.PERIOD_WORDS.get(word.plain) for each in amount.statements for word in each.words}
        for (longer, shorter), count in measures.PERIODS.items():
            if longer in named and shorter in rates and amount.unit not in (longer, shorter):
                spans = [each for each in amounts if each.unit == longer]
                yield from (ArithmeticOutcome(amount.value * count * span.value, (amount, span)) for span in spans)
                yield ArithmeticOutcome(amount.value * count, (amount,))
            elif shorter in named and longer in rates and amount.unit not in (longer, shorter):
                yield ArithmeticOutcome(amount.value / count, (amount,))
        for factor in amounts:
            if factor is amount or (factor.unit and factor.unit == amount.unit):
                continue
            if factor.unit == "percent":
                part = amount.value * factor.value / 100
                yield from (
                    ArithmeticOutcome(value, (amount, factor))
                    for value in (part, amount.value - part, amount.value + part)
                )
            elif (
                "product" in cues
                or not factor.statements
                or ("sum" in cues and (not factor.unit or factor.unit in rates))
            ):
                yield ArithmeticOutcome(amount.value * factor.value, (amount, factor))


def _shares(amounts: Sequence[Operand], cues: set[str]) -> Iterator[ArithmeticOutcome]:
    for a, b in permutations(amounts, 2):
        if a.unit == b.unit != "percent" and b.value:
            if "difference" in cues:
                yield ArithmeticOutcome(abs(a.value - b.value) / b.value * 100, (a, b))
            elif a.value < b.value:
                yield ArithmeticOutcome(a.value / b.value * 100, (a, b))


def _conversions(result: Figure, amounts: Sequence[Operand]) -> Iterator[ArithmeticOutcome]:
    measured, size = measures.SIZES.get(result.unit, ("", 0))
    for each in amounts:
        other, other_size = measures.SIZES.get(each.unit, ("", 0))
        if (other, measured) == ("celsius", "fahrenheit"):
            yield ArithmeticOutcome(each.value * 1.8 + 32, (each,))
        elif (other, measured) == ("fahrenheit", "celsius"):
            yield ArithmeticOutcome((each.value - 32) / 1.8, (each,))
        elif size and other == measured and each.unit != result.unit:
            yield ArithmeticOutcome(each.value * other_size / size, (each,))


def _durations(result: Figure, operands: Sequence[Operand]) -> Iterator[ArithmeticOutcome]:
    if result.unit == "hour":
        times = [each for each in operands if each.unit == "clock"]
        yield from (ArithmeticOutcome((b.figure.values[-1] - a.value) % 24, (a, b)) for a, b in combinations(times, 2))
    days = {"day": 1, "week": 7, "month": 365.25 / 12, "year": 365.25}.get(result.unit)
    dated = [(each, day) for each in operands if (day := _day_of(each.figure))]
    for (a, first), (b, last) in combinations(dated, 2) if days else ():
        yield ArithmeticOutcome(abs(last - first) / (days or 1), (a, b))


def _day_of(figure: Figure) -> int:
    year, month, day = figure.dates[0] if figure.dates else (int(figure.values[0]) if figure.is_year else 0, 0, 0)
    return date(year, month or 1, 1).toordinal() + max(day - 1, 0) if year and month <= 12 else 0


def counts(words: Sequence[ContentWord], statements: Sequence[Statement]) -> Iterator[ArithmeticOutcome]:
    """How many items the sentence itself lists, or else the table, list or enumeration that it is about."""
    said = keys_of(words)
    best = max(statements, key=lambda each: (len(said & each.keys), len(said & each.setting_keys)), default=None)
    if not best or not said & (best.keys | best.setting_keys):
        return
    opening = next((word for word in words if word.follows in (":", "(", "—")), None)
    siblings = best.passage.statements
    if opening:
        items, count = [best], sum(bool(content(part)) for part in parts_of(words[words.index(opening) :]))
    elif best.passage.source.kind == "code":
        return  # its commas part no list
    elif best.cells:
        named = [word for word in content(words) if not word.figure]
        named = [word for word in named if 0 < sum(affirms(row, word) for row in siblings) < len(siblings)]
        items = [row for row in siblings if all(affirms(row, word) != word.is_denied for word in named)]
        count = len(items)
    elif items := [each for each in siblings if LIST_MARK.match(each.text) and each.leans_on in (best, best.leans_on)]:
        count = len(items)
    else:
        later = [part for part in parts_of(best.words) if content(part)][1:]
        items, count = [best], 1 + sum(len(content(part)) <= LONGEST_ITEM + 1 for part in later)
    yield ArithmeticOutcome(count, (Operand(Figure(0, 0, (count,)), tuple(items)),))


def affirms(row: Statement, word: ContentWord) -> bool:
    return any(word.matches(other) and not other.is_denied for other in row.words)
