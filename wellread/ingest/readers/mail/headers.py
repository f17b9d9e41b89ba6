"""Parsing a message, and the text of its headers."""

import datetime
import re
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from email.utils import parsedate_tz

from wellread.decoding import clean
from wellread.decoding.charsets import decode_labelled
from wellread.errors import UnreadableError

_WORD = r"=\?[!->@-~]+\?[bBqQ]\?[ ->@-~]*\?="
_ENCODED_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*")


class _Policy(Compat32):
    """The modern policy is several times slower, and raises on malformed addresses."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return _from_eight_bits(value, None, [])


def parse(data: bytes) -> Message:
    return BytesParser(policy=_Policy()).parsebytes(data)


def header(message: Message, name: str, doubts: list[str]) -> str:
    values = [value for key, value in message.raw_items() if key.lower() == name.lower()]
    if not values:
        return ""
    # Unencoded letters are usually in the text's own character set.
    label = None if all(map(str.isascii, values)) else next(filter(None, message.get_charsets()), None)
    return ", ".join(dict.fromkeys(decoded(_from_eight_bits(value, label, doubts), doubts) for value in values))


def decoded(value: str, doubts: list[str]) -> str:
    def words(run: re.Match[str]) -> str:
        try:
            return "".join(_text(data, label, doubts) for data, label in decode_header(run[0]))
        except HeaderParseError:
            return run[0]  # as a mail program shows it

    return " ".join(clean(_ENCODED_WORDS.sub(words, " ".join(value.split()))).split())


def date_of(written: str) -> datetime.date | None:
    """The day on the sender's calendar."""
    try:
        parts = parsedate_tz(written)
        return datetime.date(*parts[:3]) if parts else datetime.date.fromisoformat(written[:10])
    except (ValueError, OverflowError):
        return None  # it stays in the text, as written


def _from_eight_bits(value: str, label: str | None, doubts: list[str]) -> str:
    return value if value.isascii() else _text(value.encode("utf-8", "surrogateescape"), label, doubts)


def _text(data: bytes | str, label: str | None, doubts: list[str]) -> str:
    if isinstance(data, str):
        return data
    try:
        text, found = decode_labelled(data, label)
    except UnreadableError:
        text, found = data.decode(errors="replace"), ["one of its headers is damaged"]
    doubts += found
    return text
