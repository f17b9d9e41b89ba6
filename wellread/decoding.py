"""Bytes to text, for every text file that Wellread reads. chardet detects encodings, and webencodings knows labels."""

import codecs
import re
import unicodedata
from collections.abc import Sequence

from wellread.errors import UnreadableError

SNIFF_BYTES = 8192
# What people's programs save. With all the encodings that chardet knows, it misreads more short files.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs", "euc_jis_2004", "iso2022_jp_2", "iso2022_jp_ext"),
    *("iso8859-2", "iso8859-7", "koi8-r", "cp866", "cp850", "mac-roman"),
)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_END_OF_DOS_FILE = "\x1a"
_CONTROL_BYTES = re.compile(rb"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_SHIFT_TO_JAPANESE = re.compile(rb"\x1b\$[B@]")
_ASCII_LINES = re.compile(rb"(?m)^(?:[\t\r -~]*+\n){8,}+")  # they would drown the few lines that show the encoding
_LABEL_IN_MARKUP = re.compile(rb"""(?i)<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=\s*["']?([\w-]+)""")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # in a saved log, it would stick to the next word
_SURROGATES = re.compile("[\ud800-\udfff]")


def decode(data: bytes, declared: str | None = None) -> tuple[str, list[str]]:
    """The text, and any warnings about it. `declared` is a charset label, as in mail. A wrong one counts as none."""
    if is_binary(data):
        raise UnreadableError("it holds binary data, not text; check that its extension is right")
    if declared and (text := _decode_labelled(data, declared)) is not None:
        return clean(text), []
    if _is_utf8(data):
        return clean(data.decode().removesuffix(_END_OF_DOS_FILE)), []
    encoding = detect_encoding(_ASCII_LINES.sub(b"", data)) or "cp1252"
    text = data.decode(encoding, "replace").removesuffix(_END_OF_DOS_FILE)
    warnings = []
    if not encoding.startswith(("utf", "iso2022")):
        warnings.append(f"it is not UTF-8, and was read as {encoding}; if letters look wrong, save it as UTF-8")
    if damaged := text.count("\ufffd"):
        warnings.append(f"{damaged} damaged characters were read as \ufffd; save it again as UTF-8")
    return clean(text), warnings


def decode_markup(data: bytes, declared: str | None = None) -> tuple[str, list[str]]:
    """HTML or XML. `declared` comes from outside, and counts before the markup's own label."""
    own = _LABEL_IN_MARKUP.search(data[:SNIFF_BYTES])
    return decode(data, declared or (own[1].decode() if own else None))


def detect_encoding(data: bytes, candidates: Sequence[str] = _ENCODINGS) -> str | None:
    """The likeliest of the candidates, or None if none fits, as with binary data."""
    import chardet  # with its models it takes 0.1 s to load, which UTF-8 files such as wellread.toml are spared

    found = chardet.detect(
        data, include_encodings=candidates, no_match_encoding=None, prefer_superset=True, compat_names=False
    )
    return found["encoding"]


def is_binary(data: bytes) -> bool:
    head = data[:SNIFF_BYTES]
    if not _has_many_control_bytes(head):
        return False
    encoding = detect_encoding(head)  # UTF-16 has many too, but none once it is decoded
    return encoding is None or _has_many_control_bytes(head.decode(encoding, "replace").encode())


def clean(text: str) -> str:
    """Text that every store and tokenizer accepts: composed accents, one line ending, no NUL."""
    if text.isascii() and text.isprintable():
        return text
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").replace("\ufeff", "")
    return unicodedata.normalize("NFC", _SURROGATES.sub("\ufffd", _COLOUR_CODE.sub("", text)))


def visible(text: str) -> str:
    """For what must be judged exactly: characters that do not show are written as escapes, not dropped."""
    import regex

    # Letters such as the Hangul filler, and variation selectors, count as printable and still show nothing.
    hidden = r"(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]"
    return regex.sub(hidden, lambda found: ascii(found[0])[1:-1], text)


def _has_many_control_bytes(data: bytes) -> bool:
    head = data[:SNIFF_BYTES]
    return len(_CONTROL_BYTES.findall(head)) > max(1, len(head) // 50)


def _is_utf8(data: bytes) -> bool:
    """UTF-16 without a mark and ISO-2022-JP can be valid UTF-8 too, but only as control characters."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return not _has_many_control_bytes(data) and not (data.isascii() and _SHIFT_TO_JAPANESE.search(data))


def _decode_labelled(data: bytes, label: str) -> str | None:
    """None if the label is unknown or wrong. Mail and pages are often labelled with what they were before UTF-8."""
    if data.startswith(_BYTE_ORDER_MARKS) or (not data.isascii() and _is_utf8(data)):
        return None
    import webencodings

    # Browsers read a label such as "iso-8859-1" as the Windows code page that extends it, and so do we.
    web = webencodings.lookup(label) or webencodings.lookup(label.replace("_", "-"))
    encoding = web.codec_info.name if web and web.name != "replacement" else label
    if encoding.startswith(("utf-8", "utf-16")) and b"\0" not in data:
        return None
    try:
        return data.decode("gb18030" if encoding == "gbk" else encoding)
    except (LookupError, ValueError):
        return None
