"""The dates that a question, a path or a passage names, however they are written."""

import datetime
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import regex

from wellread.retrieval.analyzer import fold
from wellread.retrieval.periods import MONTHS, WEEKDAYS, period_in

LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "cs", "ru", "uk", "tr", "ro", "zh", "ja")
LONGEST_RUN = 62  # days; a longer period is a year, or too wide to narrow anything

_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>1[0-2]|0?[1-9])", r"(?P<day>3[01]|[12]\d|0?[1-9])"
_WORD, _NTH = r"(?<!\p{L})(?P<word>\p{L}{3,12})(?!\p{L})\.?", r"(?:st|nd|rd|th|er|\.)?"
_OF = r"(?: (?:of|de) |[ _-]?)"
_FORMS = (
    rf"{_YEAR}[-_./]{_MONTH}[-_./]{_DAY}",
    rf"{_YEAR}(?=\d{{4}}){_MONTH}(?=\d\d){_DAY}",
    rf"{_DAY}(?P<mark>[-_./]){_MONTH}(?P=mark){_YEAR}",
    rf"(?<!\d/){_MONTH}(?P<mark>[-/]){_DAY}(?P=mark){_YEAR}",
    rf"(?:{_YEAR}年)?{_MONTH}月(?:{_DAY}[日号])?",
    rf"{_DAY}{_NTH}{_OF}{_WORD}(?:,?{_OF}{_YEAR})?",
    rf"{_WORD}[ _-]{_DAY}{_NTH}(?!\p{{L}})(?:,?[ _-]{_YEAR})?",
    rf"{_WORD},?{_OF}{_YEAR}",
    rf"{_YEAR}[ _/-]{_WORD}",
    rf"{_YEAR}[-_./](?=\d\d(?![-_./]?\d|\p{{L}})){_MONTH}",
    rf"(?:(?<!\p{{L}})FY ?)?{_YEAR}",
)
_ENGLISH = {name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, 4, 9)}
_OPEN_ENDED = regex.compile(r"(?i)\b(?:since|after|before|until|till|by) (?:the )?$")
_UNITS = ("week", "month", "year")
_OTHER_MEANINGS = ("hier", "dun")  # "yesterday" in French and Turkish, but common words in German and Dutch
_NUMBER_BY_A_WORD = regex.compile(r"\d\.? ?\p{L}|\p{L} \d")


@dataclass(frozen=True)
class NamedDate:
    """A day, a month or a year. A day or a month may lack its year."""

    year: int | None
    month: int | None
    day: int | None
    span: tuple[int, int] = field(default=(0, 0), compare=False)  # of its words in the text

    @property
    def precision(self) -> int:
        return 3 if self.day else 2 if self.month else 1

    def fit(self, other: "NamedDate") -> int | None:
        """The finest part that both have: 1 for the year, 3 for the day, 0 for none. None if they disagree."""
        pairs = enumerate([(self.year, other.year), (self.month, other.month), (self.day, other.day)], 1)
        shared = {precision: mine == theirs for precision, (mine, theirs) in pairs if mine and theirs}
        return max(shared, default=0) if all(shared.values()) else None

    def spelled(self) -> str:
        """In figures and in words, for a search by words."""
        figures = [f"{part:02}" for part in (self.year, self.month, self.day) if part]
        return " ".join([*figures, *([MONTHS[self.month - 1]] if self.month else []), str(self.day or "")])


def dates_in(text: str, *, any_language: bool = False) -> list[NamedDate]:
    """Both readings of 03/04/2026 are given, with one span."""
    if not any(map(str.isdigit, text)):
        return []
    months = _vocabulary()[0] | _ENGLISH if any_language and _NUMBER_BY_A_WORD.search(text) else _ENGLISH
    found: list[NamedDate] = []
    taken = bytearray(len(text))
    for form in _compiled_forms():
        for match in form.finditer(text, overlapped=True):
            parts, (start, end) = match.groupdict(), match.span()
            month = months.get(fold(parts["word"])) if parts.get("word") else int(parts.get("month") or 0)
            is_free = not any(taken[start:end]) or (parts.get("mark") and found and found[-1].span == (start, end))
            if month is not None and is_free and parts.get("word") != "may":
                year, day = (int(parts.get(name) or 0) or None for name in ("year", "day"))
                found.append(NamedDate(year, month or None, day, (start, end)))
                taken[start:end] = b"\1" * (end - start)
    return sorted(found, key=lambda each: each.span)


@cache
def _compiled_forms() -> list[regex.Pattern[str]]:
    return [regex.compile(rf"(?i)(?<!\d[.,]?){form}(?![.,]?\d)") for form in _FORMS]


def dates_asked(question: str, *, any_language: bool) -> list[NamedDate]:
    """Also those that count from today, as each of their days. A date that only bounds a period is left out."""
    if not (found := dates_in(question, any_language=any_language)):
        found = list(_relative(question)) or (list(_in_other_languages(question)) if any_language else [])
    return [each for each in found if not _OPEN_ENDED.search(question, endpos=each.span[0])]


def is_calendar_word(word: str) -> bool:
    """An English month or weekday, which has a capital and is no name."""
    return word.lower() in _ENGLISH or word.lower().removesuffix("s") in WEEKDAYS


def _relative(question: str) -> Iterator[NamedDate]:
    period = period_in(question, time.time())
    if not period or period.lead in ("since", "after", "before", "until"):
        return
    span = (period.start + (len(period.lead) + 1 if period.lead else 0), period.end)
    first, end = map(datetime.date.fromtimestamp, period.intervals[0])
    length = (end - first).days
    if length >= 28 and first.day == end.day == 1:
        year = first.year if len(period.intervals) == 1 else None
        yield NamedDate(year, first.month if length <= LONGEST_RUN else None, None, span)
    elif length <= LONGEST_RUN:
        for day in (first + datetime.timedelta(n) for n in range(length)):
            yield NamedDate(day.year, day.month, day.day, span)


def _in_other_languages(question: str) -> Iterator[NamedDate]:
    folded = fold(question)
    if len(folded) == len(question) and (match := _vocabulary()[2].search(folded)):
        for each in _relative(_vocabulary()[1][match[0]]):
            yield NamedDate(each.year, each.month, each.day, match.span())


@cache
def _vocabulary() -> tuple[dict[str, int], dict[str, str], regex.Pattern[str]]:
    """Months by their names, and the English for words such as "gestern", with a pattern that finds those."""
    from dateparser.languages.loader import default_loader  # takes 60 ms, which English does without

    english = {"0 day ago": "today", "1 day ago": "yesterday", "2 day ago": "day before yesterday"}
    english |= {f"{n} {unit} ago": f"{word} {unit}" for n, word in enumerate(("this", "last")) for unit in _UNITS}
    months, relative = dict[str, int](), dict[str, str]()
    for locale in default_loader.get_locales(languages=list(LANGUAGES)):
        for number, month in enumerate(MONTHS, 1):
            # Three letters are an abbreviation, and often another word. Only May is that short.
            months |= {fold(name): number for name in locale.info[month] if len(name) > 3 or month == "may"}
        for key, words in english.items():
            relative |= {fold(each): words for each in locale.info["relative-type"].get(key, ())}
    relative = {words: meaning for words, meaning in relative.items() if words not in _OTHER_MEANINGS}
    return (
        months,
        relative,
        regex.compile(r"(?<![\p{Latin}\p{Cyrillic}])\L<all>(?![\p{Latin}\p{Cyrillic}])", all=relative),
    )
