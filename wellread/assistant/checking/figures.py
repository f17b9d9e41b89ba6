"""Numbers, amounts, times and dates, read from text so that two spellings of one figure compare equal."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import regex

from wellread.assistant.checking.lexicon import measures
from wellread.retrieval.analyzer import fold

Date = tuple[int, int, int]  # year, month, day; 0 where it is not given
LOOSEST_ROUNDING = 0.1


@dataclass(frozen=True)
class Figure:
    start: int
    end: int
    values: tuple[float, ...] = ()  # 1.850 has two readings
    unit: str = ""
    step: float = 1  # the place of its last digit that matters
    bound: int = 0  # 1 for "at least", -1 for "at most"
    is_rough: bool = False
    dates: tuple[Date, ...] = ()
    is_year: bool = False

    @property
    def is_quantity(self) -> bool:
        return self.unit not in ("date", "weekday", "clock", "ordinal", "label")

    def rounds(self, exact: float) -> bool:
        """Whether the exact value may be written as this figure."""
        for value in self.values:
            error = abs(value - exact)
            slack = min(self.step * (1 if self.bound else 0.5), LOOSEST_ROUNDING * abs(exact))
            if math.isclose(value, exact) or (self.is_rough and error <= slack and (exact - value) * self.bound >= 0):
                return True
        return False

    def restates(self, source: "Figure") -> bool:
        if self.dates:
            return any(
                all(part in (0, given) for part, given in zip(date, known, strict=True))
                for date in self.dates
                for known in source.dates
            )
        if source.dates:
            part = 2 if self.unit == "ordinal" else 0
            return self.unit in ("", "ordinal") and any(
                date[part] in self.values for date in source.dates if date[part]
            )
        units = {self.unit, source.unit}
        if units == {"clock", ""}:
            return any(value % 12 == other % 12 for value in self.values for other in source.values)
        if len(units) > 1 and ("" not in units or units & {"weekday", "label"}):
            return False
        return any(map(self.rounds, source.values))


def _any_of(spellings: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(regex.escape, sorted(spellings, key=len, reverse=True)))})"


_LETTER = r"[\p{Latin}\p{Cyrillic}]"
_START, _END = rf"(?<!{_LETTER})", rf"(?!{_LETTER})"
_MONTH = rf"{_START}(?P<month>\L<months>){_END}"
_DAY = r"(?P<day>[0-3]?\d)(?!\d|[.,:]\d)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>[12]\d{3})(?!\d)"
_CARDINAL, _SCALE = _any_of(measures.CARDINALS), _any_of(measures.SCALES)
_HAN_NUMERALS = "".join([*measures.HAN_DIGITS, *measures.HAN_SCALES])
_DIGITS = r"(?:\d{1,3}(?P<gap>[,. '])\d{3}(?!\d)(?:(?P=gap)\d{3}(?!\d)){0,5}|\d{1,18})(?:[.,]\d{1,9})?"
_DATE = regex.compile(
    rf"(?<![\d.,])(?:{_YEAR}-(?P<month>[01]\d)-{_DAY}"
    rf"|(?P<either>[0-3]?\d)[./](?P<day>[0-3]?\d)[./]{_YEAR}"
    rf"|(?:{_YEAR} ?年 ?)?(?P<month>1?\d) ?月(?: ?{_DAY} ?[日号])?"
    rf"|(?:{_DAY}\.? (?:of |de )?{_MONTH}|{_MONTH}(?:\.? (?:the )?{_DAY}(?! ?%))?)(?:,? (?:of |de )?{_YEAR})?)",
    months=list(measures.MONTHS),
)
_THROUGH = r"\.? ?(?:[-–]|to|until|through|and|bis|do) ?(?:the )?"
_FIRST_DAY = regex.compile(rf"(?<![\w.,:$€£-])(?P<whole>{_DAY}){_THROUGH}$")
_LAST_DAY = regex.compile(
    rf"{_THROUGH}(?P<whole>{_DAY}(?:,? {_YEAR})?)(?! ?%| \L<units>\b)", units=list(measures.UNITS)
)
_NUMBER = regex.compile(
    rf"{_START}(?:(?P<weekday>\L<weekdays>){_END}|(?P<named>\L<named>){_END}(?! an? (?:hour|year|day))"
    rf"|v?(?P<label>\d{{1,4}}(?:\.\d{{1,4}}){{2,5}})(?<!\.\d{{3}})"
    rf"|(?P<share>a|{_CARDINAL})[ -](?P<fraction>\L<fractions>)(?= of\b)"
    rf"|(?P<hour>[012]?\d):(?P<minute>[0-5]\d)(?!\d)"
    rf"|(?:(?P<tens>{_CARDINAL})-)?(?P<ordinal>\L<ordinals>){_END}|(?P<ordinal>\d{{1,4}})(?:st|nd|rd|th){_END}"
    rf"|(?P<spelt>(?:half an?(?= )|a(?= {_SCALE})|{_CARDINAL}{_END})"
    rf"(?:(?:[ -]|(?<=hundred|thousand) and )(?:{_CARDINAL}|{_SCALE}){_END}){{0,8}}(?: and a half)?)"
    rf"|(?:(?P<currency>[$€£]|usd|eur|gbp|pln|chf) ?)?(?<!\d|{_LETTER}[\d.]{{0,9}})(?P<minus>(?<![\w%)]|\d )[-−])?"
    rf"(?P<digits>{_DIGITS})(?:[ -]?(?P<scale>{_SCALE}{_END}|[万萬亿億])"
    rf"|(?(currency)(?P<scale>[kmb])|(?P<scale>k)){_END})?)"
    rf"|(?P<han>[{_HAN_NUMERALS}]{{1,12}})(?=[{measures.HAN_COUNTERS}])",
    weekdays=list(measures.WEEKDAYS),
    named=list(measures.NAMED_FIGURES),
    fractions=list(measures.FRACTIONS),
    ordinals=list(measures.ORDINALS),
)
_UNIT = regex.compile(
    rf"[*_]{{0,2}}[ -]?(?:(?:working|business|calendar|full|more|extra|us) |degrees? |° (?=[cf]))?"
    rf"(?P<unit>\L<units>|per cent)(?:(?<!{_LETTER})|{_END})",
    units=list(measures.UNITS),
)
_TIME_OF_DAY = regex.compile(
    r" ?(?:o'clock ?)?(?:(?P<early>a\.m\.|am\b|in the morning)"
    r"|(?P<late>p\.m\.|pm\b|in the (?:afternoon|evening)|at night))"
    r"| o'clock"
)
_QUALIFIER = regex.compile(
    rf"(?r){_START}(?:(?P<most>{measures.AT_MOST})|(?P<least>{measures.AT_LEAST})"
    rf"|{fold(measures.ROUGHLY)}) ?[*_]{{0,2}}$"
)
_DENIED = regex.compile(r"(?r)\b(?:no|not|cannot|never)(?: be)? $")
_RANGE = regex.compile(r" ?(?:[-–]|to|and|or) ?")
_AS_TYPED = {"’": "'", "ʼ": "'", "\n": " ", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "％": "%", "‑": "-"}


@lru_cache(maxsize=10_000)
def _plain_character(character: str) -> str:
    return _AS_TYPED.get(character) or fold(character)[:1] or character


def figures_in(text: str) -> list[Figure]:
    # One character for each, so that the offsets hold.
    plain = text.lower().replace("\n", " ") if text.isascii() else "".join(map(_plain_character, text))
    found = list(_dates(text, plain))
    for date in found:
        plain = plain[: date.start] + "\0" * (date.end - date.start) + plain[date.end :]
    numbers = [figure for match in _NUMBER.finditer(plain) if (figure := _number(match, plain))]
    for place, (first, last) in enumerate(pairwise(numbers)):
        if not first.unit and not first.is_year and last.is_quantity and _RANGE.fullmatch(plain, first.end, last.start):
            numbers[place] = replace(first, unit=last.unit)  # "5 to 10 days"
    return sorted((_qualified(figure, plain) for figure in found + numbers), key=lambda figure: figure.start)


def _dates(text: str, plain: str) -> Iterator[Figure]:
    for found in _DATE.finditer(plain):
        year, day, month = int(found["year"] or 0), int(found["day"] or 0), found["month"]
        if found["either"]:
            yield Figure(
                *found.span(), (), "date", dates=((year, day, int(found["either"])), (year, int(found["either"]), day))
            )
            continue
        if month in measures.DOUBTFUL_MONTHS:
            is_capital = text[found.start("month")].isupper()
            is_named = month in ("may", "march") and is_capital and not plain.startswith((" i ", " be "), found.end())
            if not (is_named or year or (day and month != "may")):
                continue
        days = [(*found.span(), day)]
        if day and found.start("day") == found.start():  # "12 to 14 September"
            other = _FIRST_DAY.search(plain, max(0, found.start() - 20), found.start())
            days += [(*other.span("whole"), int(other["day"]))] if other and int(other["day"]) < day else []
        elif day and (other := _LAST_DAY.match(plain, found.end())) and int(other["day"]) > day:
            year = year or int(other["year"] or 0)
            days.append((*other.span("whole"), int(other["day"])))
        for start, end, each in days:
            yield Figure(start, end, (), "date", dates=((year, measures.MONTHS.get(month) or int(month), each),))


def _number(found: regex.Match[str], plain: str) -> Figure | None:
    start, end = found.span()
    if found["weekday"]:
        return Figure(start, end, (measures.WEEKDAYS[found[0]],), "weekday")
    if found["named"]:
        value, unit = measures.NAMED_FIGURES[found[0]]
        return Figure(start, end, (value,), unit, step=10, is_rough=unit == "percent")
    if found["label"]:  # a version or a clause number: equal only to itself
        return Figure(start, end, (float("".join(part.zfill(3) for part in found["label"].split("."))),), "label")
    if found["fraction"]:
        share = 100 * measures.CARDINALS.get(found["share"], 1) / measures.FRACTIONS[found["fraction"]]
        return Figure(start, end, (share,), "percent", step=5, is_rough=True)
    if word := found["ordinal"]:
        place = measures.CARDINALS.get(found["tens"], 0) + (measures.ORDINALS.get(word) or int(word))
        return None if found[0] in ("first", "second") else Figure(start, end, (place,), "ordinal")
    values, step = _values(found)
    time_of_day = _TIME_OF_DAY.match(plain, end) if values[0] < 25 else None
    if time_of_day or found["hour"]:
        hours = (values[0] % 12, values[0] % 12 + 12) if 0 < values[0] < 13 else (values[0] % 24,)
        if time_of_day and time_of_day.lastgroup:
            hours = hours[:1] if time_of_day["early"] else hours[-1:]
        return Figure(start, time_of_day.end() if time_of_day else end, hours, "clock")
    unit = measures.UNITS.get(found["currency"], "")
    is_rough = bool(found["scale"]) or step < 1
    if named := _UNIT.match(plain, end):
        unit, end = measures.UNITS.get(named["unit"], "percent"), named.end()
    if unit == "year" and values[0] > 1000 and plain[end - 1] == "年":
        unit = ""
    if found[0] in ("one", "一") and not unit:
        return None  # more often "one of", "no one"
    is_year = not unit and found[0].isdigit() and 1000 <= values[0] <= 2100
    return Figure(start, end, values, unit, step, is_rough=is_rough, is_year=is_year)


def _values(found: regex.Match[str]) -> tuple[tuple[float, ...], float]:
    if found["hour"]:
        return (int(found["hour"]) + int(found["minute"]) / 60,), 1
    if found["spelt"]:
        half = 0.5 * ("half" in found[0])
        return (_composed(regex.split("[ -]", found[0]), measures.CARDINALS, measures.SCALES) + half,), 1
    if found["han"]:
        return (_composed(found[0], measures.HAN_DIGITS, measures.HAN_SCALES),), 1
    scale = (measures.SCALES | measures.SHORT_SCALES | measures.HAN_SCALES).get(found["scale"], 1)
    digits, gap = found["digits"], found["gap"]
    readings = [digits.replace(gap or "\0", "").replace(",", ".")]
    if gap in (".", ",") and len(digits) <= 7 and len(regex.findall(r"\D", digits)) == 1:
        decimal = digits.replace(",", ".")  # 1.850 is 1850 in German; 0,125 is never 125
        readings = [decimal] if digits[0] == "0" else [decimal, *readings] if gap == "." else readings
    whole, _, decimals = readings[0].partition(".")
    step = 10.0 ** (-len(decimals) or len(whole) - len(whole.rstrip("0") or "0"))
    return tuple(float(each) * scale * (-1 if found["minus"] else 1) for each in readings), step * scale


def _composed(parts: Iterable[str], digits: dict[str, int], scales: dict[str, int]) -> float:
    total, group, last = 0, 0, 0
    for part in parts:
        if part not in scales:
            last += digits.get(part, 0)
        elif scales[part] < 1000 or part == "千":
            group, last = group + (last or 1) * scales[part], 0
        else:
            total, group, last = total + (group + last or 1) * scales[part], 0, 0
    return total + group + last


def _qualified(figure: Figure, plain: str) -> Figure:
    found = _QUALIFIER.search(plain, max(0, figure.start - 30), figure.start)
    if not found:
        return figure
    bound, start = bool(found["least"]) - bool(found["most"]), found.start()
    if bound and (denied := _DENIED.search(plain, max(0, start - 12), start)):
        bound, start = -bound, denied.start()
    return replace(figure, start=start, bound=bound, is_rough=not figure.is_year)
