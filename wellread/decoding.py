"""Bytes to text, for every text file that Wellread reads."""

import codecs
import re
import unicodedata

from wellread.errors import UnreadableError

_MARKS = (  # UTF-32 first: its little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# What people's editors really save. The detector knows many more, and picks exotic ones for short files.
_LEGACY = (
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("iso8859_2", "koi8_r", "cp932", "euc_jp", "gb18030", "big5", "cp949"),
)
_CONTROL_BYTES = re.compile(rb"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_SYMBOL_IN_A_WORD = re.compile("[a-zA-Z][\xa1-\xac\xaf-\xb3\xb6\xb8-\xbf\xd7\xf7][a-z]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # in a saved log, it would stick to the next word
_SURROGATES = re.compile("[\ud800-\udfff]")
SNIFF_BYTES = 8192


def clean(text: str) -> str:
    """Text that every store and tokenizer accepts: composed accents, one line ending, no NUL."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").replace("\ufeff", "")
    return unicodedata.normalize("NFC", _SURROGATES.sub("\ufffd", _COLOUR_CODE.sub("", text)))


def is_binary(data: bytes) -> bool:
    head = data[:SNIFF_BYTES]
    return _unicode_form(head) is None and len(_CONTROL_BYTES.findall(head)) > max(1, len(head) // 50)


def decode(data: bytes, declared: str | None = None) -> tuple[str, list[str]]:
    """The text, and any doubts about it. `declared` is an encoding that the file names for itself."""
    if is_binary(data):
        raise UnreadableError("it holds binary data, not text; check that its extension is right")
    encoding = _unicode_form(data[:SNIFF_BYTES]) or "utf-8"
    try:
        return clean(data.decode(encoding)), []
    except UnicodeDecodeError:
        mended = data.decode(encoding, "replace")
    damaged = mended.count("\ufffd")
    if encoding != "utf-8" or len(re.findall("[^\x00-\x7f\ufffd]", mended)) > 2 * damaged:
        return clean(mended), [f"{damaged} damaged characters were read as \ufffd; save it again as UTF-8"]
    if declared and (text := _decode_declared(data, declared)) is not None:
        return clean(text), []
    guess = _guess(data)
    doubt = f"it is not UTF-8, and was read as {guess}; if letters look wrong, save it as UTF-8"
    return clean(data.decode(guess, "replace")), [doubt]


def _unicode_form(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # UTF-16 without a mark: spaces and Latin letters leave their NULs in every other byte.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(1, len(head) // 40) and min(even, odd) * 10 < max(even, odd):
        encoding = "utf-16-le" if odd > even else "utf-16-be"
        if "".join(head[: len(head) // 2 * 2].decode(encoding, "ignore").split()).isprintable():
            return encoding
    return None


def _decode_declared(data: bytes, label: str) -> str | None:
    try:
        name = codecs.lookup(label).name
        # Browsers read these labels as Windows-1252, and pages rely on that.
        return None if name.startswith("utf") else data.decode("cp1252" if name in ("ascii", "iso8859-1") else name)
    except (LookupError, UnicodeError):
        return None  # the label is wrong, so the caller guesses and says so


def _guess(data: bytes) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=list(_LEGACY), preemptive_behaviour=False)
    best = matches.best()
    if best is None:
        return "cp1252"
    # The Latin code pages often tie. A wrong one puts symbols inside words; failing that, take the commonest.
    oddities = [
        (len(_SYMBOL_IN_A_WORD.findall(str(each))), each) for each in matches if each.chaos <= best.chaos + 0.01
    ]
    fewest = min(count for count, _ in oddities)
    plausible = [match for count, match in oddities if count == fewest]
    tied = [match for match in plausible if match.coherence >= max(each.coherence for each in plausible) - 0.1]
    return min((name for match in tied for name in match.could_be_from_charset), key=_LEGACY.index)
