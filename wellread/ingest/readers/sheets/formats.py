"""A value and its number format, to the text that a spreadsheet shows.

Separators are always the English ones. A date that the file leaves to the viewer's locale is given as in ISO 8601.
"""

import datetime
import math
import operator
import re
from dataclasses import dataclass
from functools import lru_cache

from wellread.ingest.readers.sheets import dates, numbers

ISO_DAY, ISO_MINUTE = "yyyy-mm-dd", "yyyy-mm-dd hh:mm"
LOCAL_FORMATS = {14: ISO_DAY, 22: ISO_MINUTE}
_ASIAN_DATES = (*range(27, 32), *range(34, 37), *range(50, 59), *range(71, 75), 81)
_BUILT_IN: dict[int, str] = dict.fromkeys(_ASIAN_DATES, ISO_DAY) | LOCAL_FORMATS
# Excel spells out its currency formats. Only libraries leave them to these numbers, and they mean dollars.
_BUILT_IN |= {5: "$#,##0;($#,##0)", 6: "$#,##0;($#,##0)", 7: "$#,##0.00;($#,##0.00)", 8: "$#,##0.00;($#,##0.00)"}
_BUILT_IN |= {42: '$#,##0;$(#,##0);$"-"', 44: '$#,##0.00;$(#,##0.00);$"-"'}
_BUILT_IN |= {37: "#,##0;(#,##0)", 38: "#,##0;(#,##0)", 39: "#,##0.00;(#,##0.00)", 40: "#,##0.00;(#,##0.00)"}
_BUILT_IN |= {41: '#,##0;(#,##0);"-"', 43: '#,##0.00;(#,##0.00);"-"'}
_BUILT_IN |= {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00"}
_BUILT_IN |= {12: "# ?/?", 13: "# ??/??", 48: "##0.0E+0"}
_BUILT_IN |= {15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM"}
_BUILT_IN |= {20: "h:mm", 21: "h:mm:ss", 32: "h:mm", 33: "h:mm:ss", 45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0"}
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
_LONGEST_CODE = 255  # as in Excel


@dataclass(frozen=True)
class _Section:
    """One of a format's parts between semicolons. A token that begins with a quote is literal text."""

    tokens: tuple[str, ...]
    condition: tuple[str, float] | None
    is_date: bool


def built_in(number: int) -> str:
    return _BUILT_IN.get(number, "General")


def shown(value: float, code: str, from_1904: bool = False) -> str:
    if not math.isfinite(value):
        return "#NUM!"
    sections = [] if code == "General" else [each for each in _sections(code)[:3] if "@" not in each.tokens]
    section, is_signed = _choose(sections, value)
    if section is None:
        return numbers.general(value)
    if section.is_date:
        return dates.written(value, section.tokens, from_1904) or numbers.general(value)
    return " ".join(numbers.written(value if is_signed else abs(value), section.tokens).split())


def shown_text(text: str, code: str) -> str:
    if "@" not in code:
        return text
    tokens = next((each.tokens for each in _sections(code) if "@" in each.tokens), ("@",))
    return "".join(text if token == "@" else token.removeprefix('"') for token in tokens)


def shown_moment(written: str, code: str) -> str:
    """For a date or a time that is saved as in ISO 8601."""
    try:
        is_time = ":" in written[:3]
        moment = datetime.datetime.fromisoformat(f"1899-12-31T{written}" if is_time else written.strip())
    except ValueError:
        return written
    moment = moment.replace(tzinfo=None)
    if any(section.is_date for section in _sections(code)) and (serial := dates.serial(moment)) >= 0:
        return shown(serial, code)
    return written if is_time else moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")


def _choose(sections: list[_Section], value: float) -> tuple[_Section | None, bool]:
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
def _sections(code: str) -> list[_Section]:
    if _SYSTEM_DATE.search(code) or _SYSTEM_TIME.search(code):
        code = ISO_DAY if _SYSTEM_DATE.search(code) else "hh:mm:ss"
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code if 0 < len(code) <= _LONGEST_CODE else "General"):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    return [_section(part) for part in parts]


def _section(written: list[str]) -> _Section:
    condition = next(((match[1], float(match[2])) for match in map(_CONDITION.fullmatch, written) if match), None)
    has_digits = any(token.lower() in ("#", "?", "general") for token in written) or _has_bare_zero(written)
    is_date = not has_digits and any(dates.is_field(token.lower()) for token in written)
    if is_date and any(_OTHER_CALENDAR.fullmatch(token.lower()) for token in written):
        return _Section(_sections(ISO_DAY)[0].tokens, condition, is_date=True)
    tokens = tuple(filter(None, (_token(token, is_date=is_date) for token in written)))
    return _Section(tokens or (("general",) if written and written[-1][0] == "[" else ()), condition, is_date)


def _has_bare_zero(written: list[str]) -> bool:
    """In a time, zeros stand only after the seconds' point."""
    return "0" in written and written[: written.index("0")][-1:] not in (["."], [","])


def _token(token: str, *, is_date: bool) -> str:
    lower = token.lower()
    if (dates.is_field(lower) or token in ".0") if is_date else lower in numbers.SYMBOLS or token == "@":
        return lower
    if token[0] == '"':
        return '"' + token[1:].removesuffix('"')
    if token[0] == "[" and len(token) > 1:  # a currency, or else a colour, a condition or a locale
        return '"' + token[2:-1].partition("-")[0] if token[1] == "$" else ""
    if len(token) == 2 and token[0] in "\\_*":  # an escaped character, or padding
        return '"' + token[1] if token[0] == "\\" else ""
    return '"' + token
