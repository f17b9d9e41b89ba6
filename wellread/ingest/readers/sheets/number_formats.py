"""Applies a number format, such as `#,##0.00`, to give the text that a spreadsheet shows.

Separators are always the English ones. A date that the file leaves to the viewer's locale is given as in ISO 8601.
"""

import datetime
import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import takewhile

from xlrd.formatting import std_format_strings

from wellread.ingest.readers.grids import RoundedCell

ISO_DAY, ISO_MINUTE = "yyyy-mm-dd", "yyyy-mm-dd hh:mm"
LOCAL_FORMATS = {14: ISO_DAY, 22: ISO_MINUTE}
_ASIAN_DATES = (*range(27, 32), *range(34, 37), *range(50, 59), *range(71, 75), 81)
_BUILT_IN: dict[int, str] = std_format_strings | {32: "h:mm", 33: "h:mm:ss"}
_BUILT_IN |= dict.fromkeys(_ASIAN_DATES, ISO_DAY) | LOCAL_FORMATS
_TOKEN = re.compile(
    r'(?is)"[^"]*"?|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|e[-+]|y+|m+|d+|h+|s+|a{3,4}|g+|e+|b[12]|b+|.',
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?(?:\d+\.?\d*|\.\d+))\]")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_SYSTEM_DATE, _SYSTEM_TIME = re.compile(r"(?i)\[\$-(F800|x-sysdate)\]"), re.compile(r"(?i)\[\$-(F400|x-systime)\]")
_OTHER_CALENDAR = re.compile(r"g+|b+[12]?")
_FIGURE = re.compile(r"([^\d.,]*)([.,]?\d(?:[\d.,'’\s]*\d)?(?:E[-+]?\d+|/\d+)?)(\D*)")
_THOUSANDS = re.compile(r"(?<=[0#?]),++(?![0#?])")  # each such comma divides by a thousand
_LONGEST_CODE = 255  # as in Excel
_PLACEHOLDERS = ("0", "#", "?")
_NUMBER_SYMBOLS = (*_PLACEHOLDERS, ".", ",", "%", "/", "e+", "e-", "general")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)
_DAY = 86_400
_DATE_FIELD = re.compile(r"y+|m+|d+|h+|s+|e+|g+|b+[12]?|a{3,4}|am/pm|a/p|\[(h+|m+|s+)\]")
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_EPOCH, _EPOCH_1904 = datetime.datetime(1899, 12, 30), datetime.datetime(1904, 1, 1)
_FALSE_LEAP_DAY = 60  # Excel counts 29 February 1900
_LAST_DAY = 2_957_000  # in the year 9995
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class _FormatSection:
    """One of a format's parts between semicolons. A token that begins with a quote is literal text."""

    tokens: tuple[str, ...]
    condition: tuple[str, float] | None
    is_date: bool


def built_in_format(number: int) -> str:
    return _BUILT_IN.get(number, "General")


def format_number(value: float, code: str, from_1904: bool = False) -> str:
    if not math.isfinite(value):
        return "#NUM!"
    sections = [] if code == "General" else [each for each in _sections(code)[:3] if "@" not in each.tokens]
    section, is_signed = _choose(sections, value)
    if section is None:
        return _general(value)
    if section.is_date:
        if not (shown := _date_text(value, section.tokens, from_1904)):
            return _general(value)
        in_full = _iso_date(value, section.tokens, from_1904)
        return RoundedCell(shown, in_full) if in_full and not shown.startswith(in_full[:10]) else shown
    shown = " ".join(_number_text(value if is_signed else abs(value), section.tokens).split())
    thousands = len("".join(_THOUSANDS.findall("".join(token[0] for token in section.tokens))))
    return with_full_number(shown, Decimal(f"{value:.15g}").scaleb(2 * section.tokens.count("%") - 3 * thousands))


def with_full_number(shown: str, number: Decimal) -> str:
    """If `shown` is one figure, and not plainly that number, it carries the same text with the number in full."""
    if not (match := _FIGURE.fullmatch(shown)) or re.match(r"0\d", shown):
        return shown
    digits, plain = f"{abs(number).normalize():f}", match[2].replace(",", "")
    if digits == (plain.rstrip("0").rstrip(".") if "." in plain else plain):
        return shown
    before, after = (re.sub(r"[-−+()]", "", part) for part in (match[1], match[3]))
    return RoundedCell(shown, f"{'-' * (number < 0)}{before}{digits}{after}".strip())


def _iso_date(value: float, tokens: Sequence[str], from_1904: bool) -> str | None:
    """None for a time, and for a lone part of a date, such as a month's name."""
    letters = {token[0] for token in tokens}
    if len(letters & {"y", "m", "d"}) < 2:
        return None
    return _date_text(value, _sections(f"{ISO_MINUTE}:ss" if "h" in letters else ISO_DAY)[0].tokens, from_1904)


def format_text(text: str, code: str) -> str:
    if "@" not in code:
        return text
    tokens = next((each.tokens for each in _sections(code) if "@" in each.tokens), ("@",))
    return "".join(text if token == "@" else token.removeprefix('"') for token in tokens)


def format_iso_date(written: str, code: str) -> str:
    """For a date or a time that the file stores as ISO 8601 text, and not as a number."""
    try:
        is_time = ":" in written[:3]
        moment = datetime.datetime.fromisoformat(f"1899-12-31T{written}" if is_time else written.strip())
    except ValueError:
        return written
    moment = moment.replace(tzinfo=None)
    if any(section.is_date for section in _sections(code)) and (serial := _serial(moment)) >= 0:
        return format_number(serial, code)
    return written if is_time else moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")


def _choose(sections: list[_FormatSection], value: float) -> tuple[_FormatSection | None, bool]:
    """The section for this value, and whether a minus sign is still to be written."""
    if any(section.condition for section in sections):
        for number, section in enumerate(sections):
            if not section.condition:
                is_for_negatives = number == 1 and len(sections) > 2
                if not is_for_negatives or value < 0:
                    return section, not is_for_negatives
            elif _COMPARE[section.condition[0]](value, section.condition[1]):
                sign, bound = section.condition
                return section, not (sign in ("<", "<=", "=") and bound <= 0)
        return None, True
    if value < 0 and len(sections) > 1:
        return sections[1], sections[1].tokens == sections[0].tokens  # then only a colour marks it, and text has none
    return sections[2] if value == 0 and len(sections) > 2 else next(iter(sections), None), True


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[_FormatSection]:
    if _SYSTEM_DATE.search(code) or _SYSTEM_TIME.search(code):
        code = ISO_DAY if _SYSTEM_DATE.search(code) else "hh:mm:ss"
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code if 0 < len(code) <= _LONGEST_CODE else "General"):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    return [_section(part) for part in parts]


def _section(written: list[str]) -> _FormatSection:
    condition = next(((match[1], float(match[2])) for match in map(_CONDITION.fullmatch, written) if match), None)
    has_digits = any(token.lower() in ("#", "?", "general") for token in written) or _has_bare_zero(written)
    is_date = not has_digits and any(_is_date_field(token.lower()) for token in written)
    if is_date and any(_OTHER_CALENDAR.fullmatch(token.lower()) for token in written):
        return _FormatSection(_sections(ISO_DAY)[0].tokens, condition, is_date=True)
    tokens = tuple(filter(None, (_token(token, is_date=is_date) for token in written)))
    return _FormatSection(tokens or (("general",) if written and written[-1][0] == "[" else ()), condition, is_date)


def _has_bare_zero(written: list[str]) -> bool:
    """In a time, zeros stand only after the seconds' point."""
    return "0" in written and written[: written.index("0")][-1:] not in (["."], [","])


def _token(token: str, *, is_date: bool) -> str:
    lower = token.lower()
    if (_is_date_field(lower) or token in ".0") if is_date else lower in _NUMBER_SYMBOLS or token == "@":
        return lower
    if token[0] == '"':
        return '"' + token[1:].removesuffix('"')
    if token[0] == "[" and len(token) > 1:  # a currency, or else a colour, a condition or a locale
        return '"' + token[2:-1].partition("-")[0] if token[1] == "$" else ""
    if len(token) == 2 and token[0] in "\\_*":  # an escaped character, or padding
        return '"' + token[1] if token[0] == "\\" else ""
    return '"' + token


def _general(value: float) -> str:
    """With the fifteen digits that a spreadsheet keeps, or the eleven that it shows of a fraction."""
    if value == int(value) and abs(value) < 1e15:
        return str(int(value))
    rounded = f"{value:.{15 if abs(value) >= 1e6 else 11}g}"
    return f"{Decimal(rounded):f}" if 1e-9 <= abs(value) < 1 else rounded.upper()


def _number_text(value: float, tokens: Sequence[str]) -> str:
    """A number under the digit placeholders of a format."""
    if "general" in tokens:
        text = "".join(_general(abs(value)) if token == "general" else _literal(token) for token in tokens)
        return f"-{text}" if value < 0 else text
    number = Decimal(f"{abs(value):.15g}").scaleb(2 * tokens.count("%"))
    if not any(token in _PLACEHOLDERS for token in tokens):
        return "".join(map(_literal, tokens))
    if exponent := next((token for token in tokens if token in ("e+", "e-")), None):
        text = _scientific(number, tokens, tokens.index(exponent))
    elif "/" in tokens and tokens[: tokens.index("/")][-1:] in [(each,) for each in _PLACEHOLDERS]:
        text = _fraction(number, tokens, tokens.index("/"))
    else:
        text = _fixed(number, tokens)
    return f"-{text}" if value < 0 and re.search("[1-9]", text) else text


def _literal(token: str) -> str:
    return token.removeprefix('"')


def _places(tokens: Sequence[str]) -> int:
    return sum(token in _PLACEHOLDERS for token in tokens)


def _halves(tokens: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    return (tokens[: tokens.index(".")], tokens[tokens.index(".") + 1 :]) if "." in tokens else (tokens, ())


def _rounded(number: Decimal, places: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), context=_EXACT)


def _fixed(number: Decimal, tokens: Sequence[str]) -> str:
    """A comma between placeholders groups the digits, and one after them divides by a thousand."""
    kept: list[str] = []
    is_grouped = False
    for at, token in enumerate(tokens):
        if token != "," or not kept or kept[-1] not in _PLACEHOLDERS:
            kept.append(token)
        elif next((each for each in tokens[at:] if each != ","), "") in _PLACEHOLDERS:
            is_grouped = True
        else:
            number = number.scaleb(-3)
    before, after = _halves(kept)
    whole, _, part = f"{_rounded(number, _places(after)):f}".partition(".")
    text, decimals = _whole(whole.lstrip("0"), before, is_grouped=is_grouped), _decimals(part, after)
    return f"{text}.{decimals}" if "." in kept else text


def _whole(digits: str, tokens: Sequence[str], *, is_grouped: bool = False) -> str:
    """Digits fill the placeholders from the right, and the first takes all that are left."""
    slots = [at for at, token in enumerate(tokens) if token in _PLACEHOLDERS]
    pieces = ["" if token in _PLACEHOLDERS else _literal(token) for token in tokens]
    if not slots:
        return "".join(pieces) + digits
    least = len(slots) - next((place for place, at in enumerate(slots) if tokens[at] == "0"), len(slots))
    for place, digit in enumerate(reversed(digits.zfill(least))):
        at = slots[max(len(slots) - 1 - place, 0)]
        pieces[at] = digit + ("," if is_grouped and place and place % 3 == 0 else "") + pieces[at]
    return "".join(pieces)


def _decimals(digits: str, tokens: Sequence[str]) -> str:
    slots = [token for token in tokens if token in _PLACEHOLDERS]
    least = max((place + 1 for place, token in enumerate(slots) if token == "0"), default=0)
    left = iter(digits.rstrip("0").ljust(least, "0"))
    return "".join(next(left, "") if token in _PLACEHOLDERS else _literal(token) for token in tokens)


def _scientific(number: Decimal, tokens: Sequence[str], at: int) -> str:
    before, after = _halves(tokens[:at])
    width = max(_places(before), 1)

    def exponent_of(each: Decimal) -> int:
        if not each:
            return 0
        return each.adjusted() // width * width if "#" in before else each.adjusted() - width + 1

    exponent = exponent_of(number)
    exponent = exponent_of(_rounded(number.scaleb(-exponent), _places(after)).scaleb(exponent))  # 9.999 becomes 10
    plus = "+" if tokens[at] == "e+" else ""
    sign = "-" if exponent < 0 else plus
    return f"{_fixed(number.scaleb(-exponent), tokens[:at])}E{sign}{_whole(str(abs(exponent)), tokens[at + 1 :])}"


def _fraction(number: Decimal, tokens: Sequence[str], at: int) -> str:
    above = list(takewhile(_PLACEHOLDERS.__contains__, reversed(tokens[:at])))
    below = list(takewhile(lambda token: re.fullmatch('[0#?]|"[1-9]', token), tokens[at + 1 :]))
    before, after = tokens[: at - len(above)], "".join(map(_literal, tokens[at + 1 + len(below) :]))
    if (fixed := "".join(map(_literal, below))).isdecimal() and int(fixed):
        numerator, denominator = int(_rounded(number * int(fixed), 0)), int(fixed)
    else:
        numerator, denominator = Fraction(number).limit_denominator(10 ** max(len(below), 1) - 1).as_integer_ratio()
    if not _places(before):
        return f"{''.join(map(_literal, before))}{numerator}/{denominator}{after}"
    whole, numerator = divmod(numerator, denominator)
    digits = str(whole) if whole or not numerator else ""
    text = _whole(digits, [token for token in before if token != ","], is_grouped="," in before)
    return f"{text} {numerator}/{denominator}{after}" if numerator else text + after


def _is_date_field(token: str) -> bool:
    return bool(_DATE_FIELD.fullmatch(token))


def _serial(moment: datetime.datetime) -> float:
    days = (moment - _EPOCH).total_seconds() / _DAY
    return days - 1 if 1 <= days <= _FALSE_LEAP_DAY + 1 else days


def _date_text(value: float, tokens: Sequence[str], from_1904: bool) -> str | None:
    """A count of days as a date, a time or a duration. None if it is out of range."""
    fields = [token for token in tokens if _is_date_field(token)]
    minutes = _minutes(fields)
    has_day = any(token[0] in "ymde" and at not in minutes for at, token in enumerate(fields))
    if abs(value) > 1e9 or (has_day and not -693_000 < value < (_LAST_DAY if from_1904 else _LAST_DAY + 1466)):
        return None
    places = min(tokens.count("0"), 6)
    seconds, part = divmod(round((value if has_day else abs(value)) * _DAY * 10**places), 10**places)
    days = seconds // _DAY if has_day or (value < _LAST_DAY and value >= 0) else 0
    epoch = _EPOCH_1904 if from_1904 else _EPOCH + datetime.timedelta(0 <= days < _FALSE_LEAP_DAY)
    moment = epoch + datetime.timedelta(min(days, (datetime.datetime.max - epoch).days), seconds % _DAY)
    is_twelve_hour = "am/pm" in fields or "a/p" in fields
    decimals = iter(str(part).zfill(places))
    texts = (
        f"{moment.minute:0{len(token)}}" if at in minutes else _date_field(token, moment, seconds, is_twelve_hour)
        for at, token in enumerate(fields)
    )
    text = ""
    for token in tokens:
        if _is_date_field(token):
            text += next(texts)
        else:
            text += next(decimals, "0") if token == "0" else _literal(token)
    return f"-{text}" if value < 0 and not has_day else text


def _minutes(fields: Sequence[str]) -> set[int]:
    """An m means minutes after hours or before seconds, and else the month."""
    units = ["", *(token.lstrip("[")[0] for token in fields), ""]
    return {
        at for at, token in enumerate(fields) if token in ("m", "mm") and (units[at] == "h" or units[at + 2] == "s")
    }


def _date_field(token: str, moment: datetime.datetime, seconds: int, is_twelve_hour: bool) -> str:
    letter, length = token[0], len(token)
    if letter == "[":
        return f"{seconds // _SECONDS_IN[token[1]]:0{length - 2}}"
    if "/" in token:
        return ("AM" if moment.hour < 12 else "PM")[: length // 2]
    if letter in "ye":
        return f"{moment.year % 100:02}" if token in ("y", "yy") else str(moment.year)
    if letter in "mda" and length > 2:
        name = _MONTHS.split()[moment.month - 1] if letter == "m" else _WEEKDAYS.split()[moment.weekday()]
        return name[:3] if length == 3 or token == "mmmmm" else name
    hour = (moment.hour % 12 or 12) if is_twelve_hour else moment.hour
    number = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}[letter]
    return str(number).zfill(min(length, 2))
