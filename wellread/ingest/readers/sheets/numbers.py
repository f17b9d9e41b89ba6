"""Numbers under the digit placeholders of a format. A token that begins with a quote is literal text."""

import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from itertools import takewhile

PLACEHOLDERS = ("0", "#", "?")
SYMBOLS = (*PLACEHOLDERS, ".", ",", "%", "/", "e+", "e-", "general")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def general(value: float) -> str:
    """With the fifteen digits that a spreadsheet keeps, or the eleven that it shows of a fraction."""
    if value == int(value) and abs(value) < 1e15:
        return str(int(value))
    rounded = f"{value:.{15 if abs(value) >= 1e6 else 11}g}"
    return f"{Decimal(rounded):f}" if 1e-9 <= abs(value) < 1 else rounded.upper()


def written(value: float, tokens: Sequence[str]) -> str:
    if "general" in tokens:
        text = "".join(general(abs(value)) if token == "general" else _literal(token) for token in tokens)
        return f"-{text}" if value < 0 else text
    number = Decimal(f"{abs(value):.15g}").scaleb(2 * tokens.count("%"))
    if not any(token in PLACEHOLDERS for token in tokens):
        return "".join(map(_literal, tokens))
    if exponent := next((token for token in tokens if token in ("e+", "e-")), None):
        text = _scientific(number, tokens, tokens.index(exponent))
    elif "/" in tokens and tokens[: tokens.index("/")][-1:] in [(each,) for each in PLACEHOLDERS]:
        text = _fraction(number, tokens, tokens.index("/"))
    else:
        text = _fixed(number, tokens)
    return f"-{text}" if value < 0 and re.search("[1-9]", text) else text


def _literal(token: str) -> str:
    return token.removeprefix('"')


def _places(tokens: Sequence[str]) -> int:
    return sum(token in PLACEHOLDERS for token in tokens)


def _halves(tokens: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    return (tokens[: tokens.index(".")], tokens[tokens.index(".") + 1 :]) if "." in tokens else (tokens, ())


def _rounded(number: Decimal, places: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), context=_EXACT)


def _fixed(number: Decimal, tokens: Sequence[str]) -> str:
    """A comma between placeholders groups the digits, and one after them divides by a thousand."""
    kept, is_grouped = list[str](), False
    for at, token in enumerate(tokens):
        if token != "," or not kept or kept[-1] not in PLACEHOLDERS:
            kept.append(token)
        elif next((each for each in tokens[at:] if each != ","), "") in PLACEHOLDERS:
            is_grouped = True
        else:
            number = number.scaleb(-3)
    before, after = _halves(kept)
    whole, _, part = f"{_rounded(number, _places(after)):f}".partition(".")
    text, decimals = _whole(whole.lstrip("0"), before, is_grouped=is_grouped), _decimals(part, after)
    return f"{text}.{decimals}" if "." in kept else text


def _whole(digits: str, tokens: Sequence[str], *, is_grouped: bool = False) -> str:
    """Digits fill the placeholders from the right, and the first takes all that are left."""
    slots = [at for at, token in enumerate(tokens) if token in PLACEHOLDERS]
    pieces = ["" if token in PLACEHOLDERS else _literal(token) for token in tokens]
    if not slots:
        return "".join(pieces) + digits
    least = len(slots) - next((place for place, at in enumerate(slots) if tokens[at] == "0"), len(slots))
    for place, digit in enumerate(reversed(digits.zfill(least))):
        at = slots[max(len(slots) - 1 - place, 0)]
        pieces[at] = digit + ("," if is_grouped and place and place % 3 == 0 else "") + pieces[at]
    return "".join(pieces)


def _decimals(digits: str, tokens: Sequence[str]) -> str:
    slots = [token for token in tokens if token in PLACEHOLDERS]
    least = max((place + 1 for place, token in enumerate(slots) if token == "0"), default=0)
    left = iter(digits.rstrip("0").ljust(least, "0"))
    return "".join(next(left, "") if token in PLACEHOLDERS else _literal(token) for token in tokens)


def _scientific(number: Decimal, tokens: Sequence[str], at: int) -> str:
    before, after = _halves(tokens[:at])
    width = max(_places(before), 1)

    def exponent_of(each: Decimal) -> int:
        return 0 if not each else each.adjusted() // width * width if "#" in before else each.adjusted() - width + 1

    exponent = exponent_of(number)
    exponent = exponent_of(_rounded(number.scaleb(-exponent), _places(after)).scaleb(exponent))  # 9.999 becomes 10
    sign = "-" if exponent < 0 else "+" if tokens[at] == "e+" else ""
    return f"{_fixed(number.scaleb(-exponent), tokens[:at])}E{sign}{_whole(str(abs(exponent)), tokens[at + 1 :])}"


def _fraction(number: Decimal, tokens: Sequence[str], at: int) -> str:
    above = list(takewhile(PLACEHOLDERS.__contains__, reversed(tokens[:at])))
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
