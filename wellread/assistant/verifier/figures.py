"""Numbers, dates and times: reading them in any spelling (the words come from CLDR), and computing with them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, pairwise, permutations

import regex

from wellread.retrieval.analyzer import STOP_WORDS

_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
_START, _END = r"(?<![\p{Lu}\p{Ll}])", r"(?![\p{Lu}\p{Ll}])"
_DAY, _YEAR = r"(?P<day>[0-3]?\d)(?!\d|[.,:]\d)(?:st|nd|rd|th)?", r"(?P<year>[12]\d{3})(?!\d)"
_MONTH = rf"{_START}(?P<month>\L<months>){_END}"
_DIGITS = r"\d{1,3}(?:,\d\d)*(?P<gap>[,.'’\p{Zs}])\d{3}(?:(?P=gap)\d{3}){0,5}(?!\d)|\d{1,30}"
_FIGURE = (
    rf"(?i)(?<!\d)(?:{_YEAR}-(?P<month>[01]\d)(?:-{_DAY}|(?!\d))|(?P<either>[0-3]?\d)[./](?P<day>[0-3]?\d)[./]{_YEAR}"
    rf"|(?:{_YEAR} ?年 ?)?(?P<month>1?\d) ?月(?: ?{_DAY})?"
    rf"|(?:{_DAY}\.?\s(?:of |de )?{_MONTH}|{_MONTH}\.?\s{_DAY}|{_MONTH}(?=,?\s{_YEAR}))(?:,?\s(?:de )?{_YEAR})?"
    rf"|(?P<hour>[012]?\d)(?:(?::(?P<minute>[0-5]\d))? ?(?P<half>[ap])\.?m{_END}|:(?P<minute>[0-5]\d)(?!\d))"
    r"|(?P<version>\d{1,4}(?:\.\d{1,4}){2,5})(?<!\.\d{3}(?:,\d+)?)|(?P<idiom>\d\d?/\d\d?(?!\d)|(?-i:(?<=\p{Lu}{2})\d\b))"
    r"|(?:(?<!\d\s?(?=.\s))(?P<currency>\p{Sc})\s?)?(?P<minus>(?<![\w%)]|\d )[-−])?"
    rf"(?:(?P<digits>(?:{_DIGITS})(?:[.,]\d{{1,12}})?)|{_START}(?P<spelt>\L<numbers>){_END})"
    rf"(?:\s?(?P<scale>\L<scales>|bn|mn|(?(currency)(?:mm|[kmbt])|(?<=\d)(?-i:[kMB]))){_END})?"
    r"(?=[*_)]{0,2}[\p{Zs}-]?(?P<unit>[%％\p{Sc}]|°\s?\p{L}|\p{Han}|\p{L}+)|))"
)
_THROUGH = regex.compile(r"\.? ?[-–] ?|\.? \p{Ll}{1,5} ")
_LOOSEST_ROUNDING, _MOST_OPERANDS = 0.05, 12
_MOST_CHANCE = 0.08  # that a wrong figure of the same size and precision would also be found
_CONVERSIONS = (7, 12, 24, 52, 60, 365)  # between units
CONSTANTS = (1, 2, 3, 4, 100, 1000, *_CONVERSIONS)  # a formula may use them without a source
_FORMULA = regex.compile(r"(?<![-+*/])((?:#|\((?1)\))(?:[-+*/](?1))?)(=#(?![-+*/]))?")
_OPERATORS = str.maketrans("×·÷−–[]≈", "**/--()=")


@dataclass(frozen=True)
class Figure:
    start: int
    end: int
    text: str
    kind: str  # number, spelt, year, date, time, name (8-K, 3.11.2) or idiom (24/7)
    values: tuple[float, ...]  # 1.850 has two readings; a date has its year
    step: float = 0  # the place of the last digit that matters; 0 if it cannot be a rounding
    scale: float = 1
    unit: str = ""  # its sign, or how the next word begins
    dates: tuple[tuple[int, ...], ...] = ()  # year, month and day, each 0 where it is not given

    @property
    def sign(self) -> str:
        return "" if self.unit.isalpha() else self.unit

    def rounds(self, exact: float) -> bool:
        """Whether the exact value may be written so. A minus is left to the words: "fell by 3" is -3."""
        is_near = abs(abs(self.values[0]) - abs(exact)) <= min(self.step * 0.5001, _LOOSEST_ROUNDING * abs(exact))
        return is_near or any(math.isclose(abs(value), abs(exact)) for value in self.values)

    def restates(self, source: "Figure") -> bool:
        if self.dates:
            pairs = (zip(date, known, strict=True) for date in self.dates for known in source.dates)
            return any(all(a == b or not (a and b) for a, b in pair) for pair in pairs)
        if source.dates:  # its year or its day alone
            return any(year in self.values or day in self.values for year, _, day in source.dates)
        if "time" in (self.kind, source.kind):
            return any(b in (a, a if self.kind == source.kind else a % 12) for a in self.values for b in source.values)
        scales = [1.0, 100] if self.sign == "%" and source.values[0] < 1 else [1.0]
        is_open = source.scale == 1 and source.step and not (source.unit.isalpha() and source.values[0] < 100)
        if is_open and (self.scale > 1 or self.values[0] >= 1e5):
            scales += _SCALES.values()  # a table states its scale once, far from its figures
        has_other_sign = self.sign and source.sign and self.sign != source.sign
        return not has_other_sign and any(self.rounds(value * by) for value in source.values for by in scales)

    def could_replace(self, other: "Figure") -> bool:
        has_one_kind = self.kind == other.kind or {self.kind, other.kind} == {"number", "spelt"}
        return has_one_kind and (self.unit in ("", other.unit) or self.kind == "year")


@cache
def _reader(languages: frozenset[str]) -> tuple[regex.Pattern[str], dict[str, float]]:
    from babel import Locale, UnknownLocaleError
    from unicode_rbnf import RbnfEngine

    months, numbers, scales = (dict[str, float]() for _ in range(3))
    for language in sorted(languages, key=lambda each: (each == "en", each)):
        with suppress(UnknownLocaleError, ValueError):  # digits are still read in a language that CLDR lacks
            locale = Locale.parse(language)
            for names in (forms[width] for forms in locale.months.values() for width in ("wide", "abbreviated")):
                months |= {name.lower().rstrip("."): month for month, name in names.items() if name[0].isalpha()}
            for forms in (each for length in locale.compact_decimal_formats.values() for each in length.values()):
                words = {" ".join(regex.sub("['.]", "", form.pattern).split()): size for size, form in forms.items()}
                named = (each for each in words if regex.match(r"0(?: \w\w|[^\0-~])", each))
                scales |= {each[1:].strip().lower(): float(words[each]) for each in named}
            speller = RbnfEngine.for_language(language)
            for n in (*range(1, 101), *range(200, 1000, 100)):
                numbers |= dict.fromkeys(map(str.lower, speller.format_number(n).text_by_ruleset.values()), n)
    pattern = regex.compile(_FIGURE, months=list(months), numbers=list(numbers), scales=list(scales))
    return pattern, months | numbers | scales


def figures_in(text: str, languages: frozenset[str]) -> list[Figure]:
    pattern, words = _reader(languages)
    figures = [_figure(found, words) for found in pattern.finditer(text)]
    for at, pair in enumerate(pairwise(figures)):  # the ends of "3 to 7 May" and "2-4 million" share a word
        for bare, full in (pair, pair[::-1]) if _THROUGH.fullmatch(text, pair[0].end, pair[1].start) else ():
            if bare.kind == "number" and bare.scale == 1 and (full.dates or full.scale > 1):
                dates = tuple((*date[:2], int(bare.values[0])) for date in full.dates if not bare.unit)
                values = (*bare.values, bare.values[0] * full.scale)
                figures[at + pair.index(bare)] = replace(bare, values=values, dates=dates if values[0] < 32 else ())
    return figures


def _figure(found: regex.Match[str], words: dict[str, float]) -> Figure:
    place = (*found.span(), found[0])
    if name := found["month"] or found["either"]:
        year, day = int(found["year"] or 0), int(found["day"] or 0)
        month = int(name if name.isdecimal() else words.get(name.lower(), 0))
        dates = ((year, month, day), (year, day, month))
        return Figure(*place, "date", (year,), dates=dates if found["either"] else dates[:1])
    if found["hour"]:
        hour, half = int(found["hour"]) + int(found["minute"] or 0) / 60, (found["half"] or "").lower()
        return Figure(*place, "time", (hour % 12 + 12 * (half == "p"),) if half else (hour, hour % 12 + 12))
    if found["version"] or found["idiom"]:
        code = float("".join(part.zfill(3) for part in regex.split(r"\D", found[0])))
        return Figure(*place, "idiom" if found["idiom"] else "name", (code,))
    word, following = (found["scale"] or "").lower(), (found["unit"] or "").replace(" ", "").lower()
    scale = words.get(word) or _SCALES.get(word[:1], 1)
    unit = "%" if regex.match("％|p[er]{2}cen|pro[cz]ent", following) else following[:3] * (following not in STOP_WORDS)
    if found["spelt"]:
        return Figure(*place, "spelt", (words.get(found["spelt"].lower(), 0) * scale,), 0, scale, unit)
    digits, gap = found["digits"], found["gap"]
    readings = [regex.sub(r",(?=\d\d,)", "", digits).replace(gap or "\0", "").replace(",", ".")]
    if regex.fullmatch(r"\d+[.,](?!000)\d{3}", digits):
        readings.insert(gap == "," and digits[0] != "0", digits.replace(",", "."))
    whole, _, decimals = readings[0].partition(".")
    step = scale * 10.0 ** (-len(decimals) or (len(whole) > 2) * (len(whole) - len(whole.rstrip("0") or "0")))
    values = tuple(float(each) * scale * (-1 if found["minus"] else 1) for each in readings)
    if regex.fullmatch(r"1\d{3}|20\d\d", found[0]) and (unit.isalpha() or not unit):
        return Figure(*place, "year", values, 0, 1, unit)
    if regex.match(r"(?<=[\p{Lu}\p{Ll}]|\p{Lu}-)\d|\d+-?\p{Lu}", found.string, pos=found.start()) and scale == 1:
        return Figure(*place, "name", values)
    return Figure(*place, "number", values, step, scale, found["currency"] or unit)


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
