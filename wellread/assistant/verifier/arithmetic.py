"""Figures that follow from other figures, and comparisons that a table settles."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import regex

from wellread.assistant.verifier.figures import Figure
from wellread.assistant.verifier.statements import EvidenceTable, Statement

_MOST_OPERANDS = 12
_MOST_CHANCE = 0.08  # that a wrong figure of the same size and precision would also be found
_CONVERSIONS = (7, 12, 24, 52, 60, 365)  # between units
CONSTANTS = (1, 2, 3, 4, 100, 1000, *_CONVERSIONS)  # a formula may use them without a source
_FORMULA = regex.compile(r"(?<![-+*/])((?:#|\((?1)\))(?:[-+*/](?1))?)(=#(?![-+*/]))?")
_OPERATORS = str.maketrans("×·÷−–[]≈", "**/--()=")


def follows_from(figure: Figure, operands: Sequence[Figure], factors: set[float]) -> bool:
    """A product needs one of `factors`, or a slipped decimal point would pass as a product with any 10."""
    usable = [each for each in operands if each.kind != "name" and each.values[0]][-_MOST_OPERANDS:]
    signs = ("%",) if figure.sign == "%" else (figure.sign, "") if figure.sign else {f.sign for f in usable} - {"%"}
    addends = [abs(each.values[0]) for each in usable if (each.unit if figure.sign else each.sign) in signs]
    pairs = list(permutations({abs(each.values[0]) for each in usable}, 2))
    families = [[each for a, b in combinations(addends, 2) for each in (a + b, a - b)]]
    runs = [addends[at:] for at in range(len(addends) - 1)]
    families += [list(map(sum, runs)), [sum(each) / len(each) for each in runs]]
    if figure.sign == "%":
        families.append([100 * each for a, b in pairs for each in (a / b, (a - b) / b)])
        families.append([100 * a / (a + b) for a, b in pairs] + [100 - each for each in addends])
    else:
        rates = [each.values[0] / 100 for each in usable if each.sign == "%"]
        families.append([a * b for a, b in pairs if a in factors] + [a / b for a, b in pairs])
        families.append([a * factor for a in addends for rate in rates for factor in (rate, 1 + rate, 1 - rate)])
        families.append([each for a in addends for by in _CONVERSIONS for each in (a * by, a / by) if each % 0.25 == 0])
    return any(is_among(figure, results) for results in families)


def is_among(figure: Figure, results: Sequence[float]) -> bool:
    """Enough results hold any figure, so a match counts only where chance would seldom give one."""
    size, scales = abs(figure.values[0]), (1, 1e3, 1e6, 1e9) if figure.scale > 1 else (1,)
    near = {abs(each) * by for each in results for by in scales if size / 2 <= abs(each) * by <= size * 1.5}
    if any(math.isclose(each, size) for each in near):  # only whole numbers match exactly by chance
        return sum(each % 1 == 0 for each in near) <= max(2, _MOST_CHANCE * size)
    return any(map(figure.rounds, near)) and len(near) * figure.step <= max(figure.step, _MOST_CHANCE * size)


def calculations(text: str, figures: Sequence[Figure]) -> Iterator[tuple[Sequence[Figure], Figure, bool]]:
    """Each formula's operands, its result, and whether that is right. Without "=", only a right one is noticed."""
    text = text.replace("#", " ")
    for each in reversed(figures):
        text = f"{text[: each.start]}#{text[each.end :]}"
    bare = regex.sub(r"[^-+*/()=#,;:]", "", regex.sub(r"\bx\b", "*", text).translate(_OPERATORS))
    for found in _FORMULA.finditer(bare[:200]):
        first, count = bare.count("#", 0, found.start()), found[1].count("#")
        if sum(each.kind == "number" for each in figures[first : first + count]) and count > 1:
            operands = figures[first : first + count]
            readings = ([each.values[0] / (by if each.sign == "%" else 1) for each in operands] for by in (1, 100))
            values = [_evaluated(list(found[1]), reading) for reading in readings]
            for result in [figures[first + count]] if found[2] else [f for f in figures if f not in operands]:
                is_right = is_among(result, values) or (result.sign == "%" and result.rounds(100 * values[0]))
                if is_right or found[2]:
                    yield operands, result, is_right


def _evaluated(formula: list[str], values: list[float]) -> float:
    """Takes from both lists as it reads, up to a closing bracket."""
    terms, operator = list[float](), "+"
    while formula and (sign := formula.pop(0)) != ")":
        if sign in "+-*/":
            operator = sign
            continue
        value = values.pop(0) if sign == "#" else _evaluated(formula, values)
        if operator in "*/":
            value = terms.pop() * (value if operator == "*" else 1 / (value or math.nan))
        terms.append(-value if operator == "-" else value)
    return sum(terms)


def comparison(table: EvidenceTable, rows: Sequence[Statement], columns: Sequence[int]) -> str:
    """How one or two cells compare, as a premise, since the entailment model cannot compare figures itself."""
    cells = sorted((f.values[0], row.cells[0], at) for row in rows for at in columns for f in row.column(at)[:1])
    if len(cells) == 2 and cells[0][0] != cells[1][0]:
        low, high = (f"{table.header[at]} of {name}" for _, name, at in cells)
        return f"The {high} is higher than the {low}. The {low} is lower than the {high}."
    for own, name, at in cells if len(cells) == 1 else ():
        ends = {"highest": max(table.column(at)), "lowest": min(table.column(at))}
        column = table.header[at].partition("(")[0].strip().lower()
        return " ".join(f"{name} {'has' if own == ends[end] else 'does not have'} the {end} {column}." for end in ends)
    return ""
