"""Cells as numbers and dates. A whole column is read in one way, since "1.234" or "01/02/2026" alone is ambiguous."""

import datetime
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Value = int | float | str | None
ColumnType = Literal["number", "date", "text"]
_CODES = """AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW MXN MYR NGN
    NOK NZD PHP PKR PLN RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"""
_SIGNS = {"€": "EUR", "£": "GBP", "$": "USD", "US$": "USD", "zł": "PLN", "₹": "INR", "₴": "UAH", "₽": "RUB"}
CURRENCY = re.compile(rf"[A-Z]{{0,2}}[$£¥￥\u20a0-\u20c0]|{'|'.join(_CODES.split())}|kr\.?|zł|Kč|Fr\.|Rs\.?|[元円]")
_NUMBER = re.compile(
    rf"(?P<lead>[-+( ]*)(?P<before>{CURRENCY.pattern})?(?P<sign>[-+( ]*)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{0,40}[0-9])?)(?P<power>[eE][-+]?[0-9]{1,2})?(?P<close> ?[-)])?"
    rf"(?: ?(?P<after>{CURRENCY.pattern}|[%‰])|(?P<word> ?°?[^\W\d_]{{1,5}}))?(?P<end> ?\))?\**"
)
_DIGITS = {  # by the decimal mark. Groups of two are Indian.
    ".": re.compile(r"(?:[1-9]\d{0,2}(?:(?:,\d\d)*(?:[,' ]\d{3})+)|\d*)(?:\.\d+)?"),
    ",": re.compile(r"(?:[1-9]\d{0,2}(?:[.' ]\d{3})+|\d*)(?:,\d+)?"),
}
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.([0-9]{1,2}))?")  # most numbers, which need none of the above
_IDENTIFIER = re.compile(r"0\d+|\d{16,}|\+\d{9,}")
_TYPOGRAPHY = str.maketrans("−–’０１２３４５６７８９％．，－＋／（）", "--'0123456789%.,-+/()")
_EMPTY = re.compile(r"[-–—\s$€£]*")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: n for n, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_DATE = re.compile(
    r"(?i)(?:[a-z]{3,9},? )??(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/.年 ]+)"
    r"(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,月 ]+(\d{1,4})日?"
    r"(?:,?[ T](\d\d?):(\d\d)(:\d\d)?(?:\.\d+)? ?([ap]m)?(?:Z|UTC|[-+]\d\d:?\d\d)?)?"
)
_SAMPLE = 200  # distinct cells that show whether a column is worth reading as numbers or dates
_MOST_UNITS = 4  # with more words than this after its numbers, a column holds addresses or the like


@dataclass
class ColumnValues:
    """A column's cells in their type."""

    type: ColumnType
    values: list[Value]
    units: list[str | None] = field(default_factory=list)  # of each row, if they differ
    unit: str | None = None
    decimals: int = 0
    unread: list[str] = field(default_factory=list)  # the cells that are NULL, though they are not empty
    convention: str = ""  # the decimal mark, or "day" or "month" for what a date begins with, if the cells show it
    guess: str = ""  # how it was read, if the cells do not show it


def read_columns(columns: Sequence[Sequence[str]], *, is_sheet: bool = False) -> list[ColumnValues]:
    """A column that is ambiguous follows the others. A sheet's numbers are stored with a decimal point."""
    first = [_read_column(cells, {"."} if is_sheet else set()) for cells in columns]
    known = {each.convention for each in first}
    return [_read_column(cells, known) if each.guess else each for cells, each in zip(columns, first, strict=True)]


def _read_column(cells: Sequence[str], known: set[str]) -> ColumnValues:
    counts = Counter(cells)
    filled = {cell: count for cell, count in counts.items() if not _EMPTY.fullmatch(cell)}
    sample = list(filled)[:: len(filled) // _SAMPLE + 1]
    for pattern, read in ((_DATE, _dates), (_NUMBER, _numbers)):
        is_likely = 4 * sum(bool(pattern.fullmatch(cell.translate(_TYPOGRAPHY))) for cell in sample) >= len(sample) > 0
        if is_likely and (column := read(cells, filled, known)):
            return column
    column = ColumnValues("text", [cell or None for cell in cells])
    if 2 * sum(bool(_PLAIN.fullmatch(cell)) for cell in sample) > len(sample):
        column.guess = "figures are compared as text, since not all cells are plain numbers"
    return column


def _unread(filled: Mapping[str, int], read: Mapping[str, object]) -> list[str] | None:
    """The cells that did not parse, or None if they are too many. "n/a" may be frequent, but other figures not."""
    others = {cell: count for cell, count in filled.items() if cell not in read}
    total, figures = sum(filled.values()), sum(n for cell, n in others.items() if re.search(r"\d", cell))
    share = 0.5 if len(others) <= 3 else 0.2
    if not read or sum(others.values()) > share * total or figures > max(0.05 * total, total >= 5):
        return None
    return list(Counter(others).elements())


def _choose(options: tuple[str, str], votes: Counter[str], known: set[str]) -> str | None:
    if any(votes[each] for each in options):
        return max(options, key=votes.__getitem__)
    shown = known.intersection(options)
    return shown.pop() if len(shown) == 1 else None


def _numbers(cells: Sequence[str], filled: Mapping[str, int], known: set[str]) -> ColumnValues | None:
    read: dict[str, int | float] = {}
    matches, votes, decimals, unclear = dict[str, re.Match[str]](), Counter[str](), 0, ""
    for cell in filled:
        if plain := _PLAIN.fullmatch(cell):
            read[cell] = int(cell) if plain[1] is None else float(cell)
            if plain[1]:
                votes["."] += 1
                decimals = max(decimals, len(plain[1]))
        elif _IDENTIFIER.fullmatch(cell):
            return None
        elif match := _NUMBER.fullmatch(cell if cell.isascii() else cell.translate(_TYPOGRAPHY)):
            marks = [mark for mark, digits in _DIGITS.items() if digits.fullmatch(match["digits"])]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and re.search("[.,]", match["digits"]):
                unclear = cell
            if marks:
                matches[cell] = match
    mark = _choose((".", ","), votes, known)
    guess = bool(unclear) and not mark
    if not mark:  # money has no three decimals
        mark = "," if "." in unclear and CURRENCY.search(unclear) else "."
    words = Counter(match["word"] for match in matches.values() if match["word"])
    is_spaced = len(words) <= _MOST_UNITS and all(word[0] == " " for word in words)
    are_units = (is_spaced or len(words) == 1) and 2 * words.total() > len(filled)
    units: dict[str, str] = {}
    for cell, match in matches.items():
        if match["word"] and not are_units:
            continue
        own = mark if _DIGITS[mark].fullmatch(match["digits"]) else ".,".replace(mark, "")  # "12.50" among "12,50"
        whole, _, part = match["digits"].partition(own)
        digits = re.sub(r"\D", "", whole) or "0"
        number = (
            float(f"{digits}.{part}{match['power'] or ''}") if part or match["power"] or digits[15:] else int(digits)
        )
        marks_of_sign = f"{match['lead']}{match['sign']}{match['close'] or ''}"
        read[cell] = -number if "-" in marks_of_sign or "(" in marks_of_sign else number
        decimals = max(decimals, len(part))
        if unit := match["before"] or match["after"] or match["word"]:
            units[cell] = unit.strip()
    if (unread := _unread(filled, read)) is None:
        return None
    column = ColumnValues("number", list(map(read.get, cells)), decimals=decimals, unread=unread)
    column.convention = mark if votes else ""
    if guess and unclear in read and "." in unclear:  # "1,234" is nearly always a thousand and more
        column.guess = f'"{unclear}" is ambiguous, and was read with a decimal {"point" if mark == "." else "comma"}'
    names = {_SIGNS.get(unit, unit): unit for unit in units.values()}
    if len(names) > 1 or ("%" in names and any(number and cell not in units for cell, number in read.items())):
        column.units = [names[_SIGNS.get(units[cell], units[cell])] if cell in units else None for cell in cells]
    else:  # accounts show the currency in their first row only
        column.unit = next(iter(names.values()), None)
    return column


def _dates(cells: Sequence[str], filled: Mapping[str, int], known: set[str]) -> ColumnValues | None:
    matches = {cell: match for cell in filled if (match := _DATE.fullmatch(cell.translate(_TYPOGRAPHY)))}
    unclear = {cell: match for cell, match in matches.items() if match[1].isdecimal() and match[3].isdecimal()}
    unclear = {cell: match for cell, match in unclear.items() if len(match[1]) < 3}
    votes = Counter("day" for match in unclear.values() if int(match[1]) > 12 or "." in match[2])
    votes.update("month" for match in unclear.values() if int(match[3]) > 12)
    first = _choose(("day", "month"), votes, known)
    readings = {each: _read_all(matches, each) for each in ([first] if first else ["day", "month"])}
    read = min(readings.values(), key=_days_spanned)  # 03/01 to 03/12 are days of March rather than twelve thirds
    if (unread := _unread(filled, read)) is None:
        return None
    column = ColumnValues("date", list(map(read.get, cells)), unread=unread, convention=first or "" if votes else "")
    if example := next((cell for cell in read if len({each.get(cell) for each in readings.values()}) > 1), None):
        column.guess = f'"{example}" is ambiguous, and was read as {read[example]}'
    return column


def _read_all(matches: Mapping[str, re.Match[str]], first: str) -> dict[str, str]:
    return {cell: moment for cell, match in matches.items() if (moment := _iso(match, first))}


def _days_spanned(read: Mapping[str, str]) -> int:
    days = [datetime.date.fromisoformat(each[:10]).toordinal() for each in read.values()] or [0]
    return max(days) - min(days)


def _iso(match: re.Match[str], first: str) -> str | None:
    one, mark, two, three, hour, minute, seconds, half = match.groups()
    if len(one) == 4 and one.isdecimal():
        year, month, day = one, two, three
    elif one.isalpha() or (first == "month" and two.isdecimal()):
        year, month, day = three, one, two
    else:
        year, month, day = three, two, one
    is_version = mark == "." and len(year) == 2 and len(one + two) < 4
    if len(year) not in (2, 4) or is_version or (mark == " " and (one + two).isdecimal()):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        date = datetime.date(century + int(year), _MONTH_NUMBERS.get(month.lower()) or int(month), int(day))
    except ValueError:
        return None
    if not hour:
        return date.isoformat()
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return f"{date} {hours:02}:{minute}{seconds or ':00'}"
