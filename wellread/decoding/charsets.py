"""Text whose encoding is named by a label, as in mail, HTML and XML."""

import codecs
import re

from wellread.decoding import SNIFF_BYTES, clean, decode

_DECLARED = re.compile(rb"""(?i)<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=\s*["']?([\w-]+)""")
# Programs write the standard's name, and use their maker's larger set.
_MEANT = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "big5": "cp950",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "iso2022_jp": "iso2022_jp_ext",
}
_NOT_TOLD_BY_ITS_BYTES = ("iso2022", "utf-7", "hz", "utf-16-")  # these can pass for UTF-8


def decode_labelled(data: bytes, label: str | None) -> tuple[str, list[str]]:
    """The text, and any doubts about it. A wrong or unknown label counts as none."""
    name = _codec(label or "")
    if name and name.startswith(_NOT_TOLD_BY_ITS_BYTES) and (b"\0" in data or not name.startswith("utf-16")):
        try:
            return clean(data.decode(name)), []
        except UnicodeError:
            name = None
    return decode(data, name)


def decode_markup(data: bytes, label: str | None = None) -> tuple[str, list[str]]:
    """`label` comes from outside, and counts before the markup's own."""
    declared = _DECLARED.search(data[:SNIFF_BYTES])
    return decode_labelled(data, label or (declared[1].decode() if declared else None))


def _codec(label: str) -> str | None:
    written = re.sub(r"^x-|-i$", "", label.strip("\"' ").lower().partition("*")[0])
    try:
        name = codecs.lookup(re.sub(r"^(?:windows|cp)-?(\d+).*", r"cp\1", written.replace("31j", "932"))).name
    except (LookupError, ValueError):
        return None
    return _MEANT.get(name, name)
