"""Bytes to text, for every text file that Wellread reads."""

import codecs
import re
import unicodedata

from wellread.decoding.oddities import is_everyday
from wellread.errors import UnreadableError

_MARKS = (  # UTF-32 first: its little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# Programs write these labels for the Windows code page that extends them, and browsers read them so.
_MEANT = {"ascii": "cp1252", "iso8859-1": "cp1252", "iso8859-9": "cp1254", "tis-620": "cp874", "iso8859-11": "cp874"}
_MEANT |= {"gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949", "big5": "cp950"}
_LABELS = {"windows-874": "cp874", "windows-31j": "cp932", "windows-949": "cp949", "sjis": "cp932"}
_LABELS |= {"iso-8859-8-i": "iso8859-8"}
_SHIFT_TO_JAPANESE = re.compile(rb"\x1b\$[B@]")
_CONTROL_BYTES = re.compile(rb"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # in a saved log, it would stick to the next word
_SURROGATES = re.compile("[\ud800-\udfff]")
_INVISIBLE = dict.fromkeys([0xAD, 0xFEFF, *range(0x200B, 0x2010)])  # soft hyphens, joiners and direction marks
SNIFF_BYTES = 8192


def clean(text: str) -> str:
    """Text that every store and tokenizer accepts: composed accents, one line ending, no NUL."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").replace("\ufeff", "")
    return unicodedata.normalize("NFC", _SURROGATES.sub("\ufffd", _COLOUR_CODE.sub("", text)))


def visible(text: str) -> str:
    """For what must be judged exactly: characters that do not show are written as escapes, not dropped."""
    import regex

    # Letters such as the Hangul filler, and variation selectors, count as printable and still show nothing.
    hidden = r"(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]"
    return regex.sub(hidden, lambda found: ascii(found[0])[1:-1], text)


def is_binary(data: bytes) -> bool:
    head = data[:SNIFF_BYTES]
    return _unicode_form(head) is None and len(_CONTROL_BYTES.findall(head)) > max(1, len(head) // 50)


def decode(data: bytes, declared: str | None = None) -> tuple[str, list[str]]:
    """The text, and any doubts about it. `declared` is an encoding that the file names for itself."""
    if is_binary(data):
        raise UnreadableError("it holds binary data, not text; check that its extension is right")
    form = _unicode_form(data[:SNIFF_BYTES])
    encoding = form or ("iso2022_jp_ext" if _SHIFT_TO_JAPANESE.search(data) and data.isascii() else "utf-8")
    data = data if form else data.removesuffix(b"\x1a")  # DOS ends a file with it
    try:
        text = clean(data.decode(encoding))
    except UnicodeDecodeError:
        text = data.decode(encoding, "replace")
    else:
        return text, [_doubt(form)] if form and b"\0" not in data and form.endswith(("-le", "-be")) else []
    if encoding != "utf-8" or _is_mostly_whole(text):
        return clean(text), [_damage(text)]
    if declared and (named := _decode_declared(data, declared)) is not None:
        return clean(named), []

    from wellread.decoding.guessing import guess_encoding  # its detector is slow to import

    guess = guess_encoding(data)
    text = data.decode(guess, "replace")
    return clean(text), [_doubt(guess), *([_damage(text)] if "\ufffd" in text else [])]


def _doubt(guess: str) -> str:
    return f"it is not UTF-8, and was read as {guess}; if letters look wrong, save it as UTF-8"


def _damage(text: str) -> str:
    damaged = text.count("\ufffd")
    return f"{damaged} damaged characters were read as \ufffd; save it again as UTF-8"


def _is_mostly_whole(text: str) -> bool:
    """Whether it is UTF-8 with some damage, or cut short. Other encodings form a few of its sequences by chance."""
    damaged = text.count("\ufffd")
    whole = len(text) - len(text.encode("ascii", "ignore")) - damaged
    is_cut = damaged == 1 and text.endswith("\ufffd") and len(text) > 20
    return whole > 2 * damaged or (whole > 0 and is_cut)


def _unicode_form(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if not _CONTROL_BYTES.search(head):
        return None
    for encoding in ("utf-32-le", "utf-32-be"):
        if len(head) % 4 == 0 and _everyday_share(head, encoding) > 0.9:
            return encoding
    # UTF-16 without a mark: spaces and Latin letters leave their NULs in every other byte.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(1, len(head) // 40) and min(even, odd) * 10 < max(even, odd):
        encoding = "utf-16-le" if odd > even else "utf-16-be"
        if _is_printable(head[: len(head) // 2 * 2].decode(encoding, "ignore")):
            return encoding
    # Other scripts leave few, but only in the right order do their bytes pair up to everyday characters.
    encoding = max(("utf-16-le", "utf-16-be"), key=lambda each: _everyday_share(head, each))
    return encoding if len(head) % 2 == 0 and len(head) > 4 and _everyday_share(head, encoding) > 0.9 else None


def _is_printable(text: str) -> bool:
    return "".join(_COLOUR_CODE.sub("", text).split()).translate(_INVISIBLE).isprintable()


def _everyday_share(head: bytes, encoding: str) -> float:
    text = head[:1024].decode(encoding, "replace")
    return sum(map(is_everyday, text)) / len(text)


def _decode_declared(data: bytes, label: str) -> str | None:
    label = label.strip().lower().removeprefix("x-")
    try:
        name = codecs.lookup(_LABELS.get(label, label)).name
        return None if name.startswith("utf") else data.decode(_MEANT.get(name, name))
    except (LookupError, ValueError):
        return None  # the label is wrong, so the caller guesses and says so
