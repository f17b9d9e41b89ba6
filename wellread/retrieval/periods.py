"""The days that a text names, such as "last week" or "in May", in the machine's time zone."""

import calendar
import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

Days = tuple[date, date]  # the first, and the one after the last
YEARS_BACK = 30  # that a month with no year may lie

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_SMALL = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_NUMBERS = {"a": 1, "an": 1, "a couple of": 2, "a few": 3, "few": 3} | {word: n for n, word in enumerate(_SMALL, 1)}
_LENGTHS = {"day": 1, "week": 7, "month": 30, "year": 365}
_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?)"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19[7-9]|20\d)\d)"
_AMOUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(sorted(_NUMBERS, key=len, reverse=True))}) (?P<unit>{'|'.join(_LENGTHS)})s?"
_LEAD = r"(?i)\b(?:(?P<lead>in|on|during|over|since|after|before|until|from|of) )?(?:the )?"


@dataclass(frozen=True)
class Period:
    intervals: list[tuple[float, float]]  # the latest first; several if the year is not named
    start: int  # of its words in the text
    end: int
    lead: str


def period_in(text: str, now: float) -> Period | None:
    today = date.fromtimestamp(now)
    for pattern, reading in _READINGS:
        for found in pattern.finditer(text):
            try:
                days = reading(found, today)
            except ValueError:  # 31 February
                continue
            if days:
                lead = (found["lead"] or "").lower()
                return Period(_intervals(days, lead), found.start(), found.end(), lead)
    return None


def moment_of(day: date) -> float:
    return datetime.datetime.combine(max(day, date(1970, 1, 3)), datetime.time()).timestamp()


def _intervals(days: list[Days], lead: str) -> list[tuple[float, float]]:
    spans = [(moment_of(first), moment_of(end)) for first, end in days]
    (start, end), never = spans[0], moment_of(date(2999, 1, 1))
    return {"since": [(start, never)], "after": [(end, never)], "before": [(0.0, start)]}.get(lead, spans)


def _run(first: date, length: int = 1) -> list[Days]:
    return [(first, first + timedelta(length))]


def _month(year: int, month: int) -> Days:
    return date(year, month, 1), date(year, month, 1) + timedelta(calendar.monthrange(year, month)[1])


def _named(found: re.Match[str], today: date) -> list[Days]:
    parts = found.groupdict()
    if not parts.get("month"):
        return [(date(int(parts["year"]), 1, 1), date(int(parts["year"]) + 1, 1, 1))] if found["lead"] else []
    name = parts["month"].lower()
    month = int(name) if name.isdigit() else [each[:3] for each in MONTHS].index(name[:3]) + 1
    if not (parts.get("day") or parts.get("year") or parts.get("which") or found["lead"]):
        return []  # "may", "march" and "June" have other meanings
    years = [int(parts["year"])] if parts.get("year") else range(today.year, today.year - YEARS_BACK, -1)
    if day := int(parts.get("day") or 0):
        years = [year for year in years if (month, day) != (2, 29) or calendar.isleap(year)]
    days = [_run(date(year, month, day))[0] if day else _month(year, month) for year in years]
    past = days if parts.get("year") else [each for each in days if each[0] <= today]
    return past[:1] if parts.get("which") else past


def _ago(found: re.Match[str], today: date) -> list[Days]:
    unit = _LENGTHS[found["unit"].lower()]
    length = (_NUMBERS.get(found["count"].lower()) or int(found["count"])) * unit
    if not found[0].lower().endswith("ago"):
        return _run(today - timedelta(length), length + 1)
    return _run(today - timedelta(length + unit // 2), unit)


def _calendar_unit(found: re.Match[str], today: date) -> list[Days]:
    which, unit = found["which"].lower(), found["unit"].lower()
    monday, back = today - timedelta(today.weekday()), int(which != "this")
    if unit == "weekend":
        return _run(monday + timedelta(5 - 7 * (back or today.weekday() < 5)), 2)
    if which == "past" or (which == "last" and "the last" in found[0].lower()):
        return _run(today - timedelta(_LENGTHS[unit]), _LENGTHS[unit] + 1)
    if unit == "week":
        return _run(monday - timedelta(7 * back), 7)
    within = today.replace(day=1) - timedelta(back)
    year = today.year - back
    return [_month(within.year, within.month) if unit == "month" else (date(year, 1, 1), date(year + 1, 1, 1))]


def _weekday(found: re.Match[str], today: date) -> list[Days]:
    back = (today.weekday() - WEEKDAYS.index(found["weekday"].lower())) % 7
    return _run(today - timedelta(back or 7)) if found["which"] or (found["lead"] or "").lower() == "on" else []


def _near(found: re.Match[str], today: date) -> list[Days]:
    words = found["near"].lower()
    return _run(today - timedelta(2 if "before" in words else 1 if words in ("yesterday", "last night") else 0))


_PATTERNS: list[tuple[str, Callable[[re.Match[str], date], list[Days]]]] = [
    (rf"{_YEAR}-(?P<month>[01]\d)(?:-(?P<day>[0-3]\d))?", _named),
    (rf"{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?", _named),
    (rf"{_MONTH} {_DAY}\b(?:,? {_YEAR})?", _named),
    (rf"(?:(?P<which>last|this) |early |late |mid[ -])?{_MONTH}(?:(?:,| of)? {_YEAR})?", _named),
    (rf"{_AMOUNT} ago", _ago),
    (rf"(?:last|past) {_AMOUNT}", _ago),
    (r"(?P<which>last|this|past) (?P<unit>weekend|week|month|year)(?! of)", _calendar_unit),
    (rf"(?P<which>last )?(?P<weekday>{'|'.join(WEEKDAYS)})", _weekday),
    (r"(?P<near>day before yesterday|yesterday|last night|today|tonight|this (?:morning|afternoon|evening))", _near),
    (_YEAR, _named),
]
_READINGS = [(re.compile(rf"{_LEAD}{pattern}(?!\w)"), reading) for pattern, reading in _PATTERNS]
