"""Serial numbers as dates, times and durations. A token that begins with a quote is literal text."""

import datetime
import re
from collections.abc import Sequence

DAY = 86_400
_FIELD = re.compile(r"y+|m+|d+|h+|s+|e+|g+|b+[12]?|a{3,4}|am/pm|a/p|\[(h+|m+|s+)\]")
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_EPOCH, _EPOCH_1904 = datetime.datetime(1899, 12, 30), datetime.datetime(1904, 1, 1)
_FALSE_LEAP_DAY = 60  # Excel counts 29 February 1900
_LAST = 2_957_000  # in the year 9995
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}


def is_field(token: str) -> bool:
    return bool(_FIELD.fullmatch(token))


def serial(moment: datetime.datetime) -> float:
    days = (moment - _EPOCH).total_seconds() / DAY
    return days - 1 if 1 <= days <= _FALSE_LEAP_DAY + 1 else days


def written(value: float, tokens: Sequence[str], from_1904: bool) -> str | None:
    """None for a number that is no date."""
    fields = [token for token in tokens if is_field(token)]
    minutes = _minutes(fields)
    has_day = any(token[0] in "ymde" and at not in minutes for at, token in enumerate(fields))
    if abs(value) > 1e9 or (has_day and not -693_000 < value < (_LAST if from_1904 else _LAST + 1466)):
        return None
    places = min(tokens.count("0"), 6)
    seconds, part = divmod(round((value if has_day else abs(value)) * DAY * 10**places), 10**places)
    days = seconds // DAY if has_day or (value < _LAST and value >= 0) else 0
    epoch = _EPOCH_1904 if from_1904 else _EPOCH + datetime.timedelta(0 <= days < _FALSE_LEAP_DAY)
    moment = epoch + datetime.timedelta(min(days, (datetime.datetime.max - epoch).days), seconds % DAY)
    is_twelve_hour, decimals = "am/pm" in fields or "a/p" in fields, iter(str(part).zfill(places))
    texts = iter(
        f"{moment.minute:0{len(token)}}" if at in minutes else _field(token, moment, seconds, is_twelve_hour)
        for at, token in enumerate(fields)
    )
    text = "".join(
        next(texts) if is_field(token) else next(decimals, "0") if token == "0" else token.removeprefix('"')
        for token in tokens
    )
    return f"-{text}" if value < 0 and not has_day else text


def _minutes(fields: Sequence[str]) -> set[int]:
    """An m means minutes after hours or before seconds, and else the month."""
    units = ["", *(token.lstrip("[")[0] for token in fields), ""]
    return {
        at for at, token in enumerate(fields) if token in ("m", "mm") and (units[at] == "h" or units[at + 2] == "s")
    }


def _field(token: str, moment: datetime.datetime, seconds: int, is_twelve_hour: bool) -> str:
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
    return f"{ {'m': moment.month, 'd': moment.day, 'h': hour, 's': moment.second}[letter]:0{min(length, 2)}}"
