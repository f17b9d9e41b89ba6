"""The likeliest encoding of bytes that are not UTF-8 and name none."""

import re
from itertools import islice

import chardet

from wellread.decoding.oddities import oddness

# What people's programs really save, with what it costs to suppose each and not a commoner one.
_COSTS = {
    "cp1252": 0.0,
    **dict.fromkeys(("cp1250", "cp1251", "cp932", "gb18030"), 0.3),
    **dict.fromkeys(("cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "cp949", "cp950"), 0.4),
    **dict.fromkeys(("iso8859-2", "iso8859-7", "koi8-r", "cp866", "euc_jp"), 0.5),
    **dict.fromkeys(("mac-roman", "cp850", "utf-16-le", "utf-16-be"), 0.9),
}
_DETECTOR_NAMES = {"cp950": "big5hkscs", "euc_jp": "euc_jis_2004"}
# No East Asian code page has these bytes inside a character, so a cut at one of them splits none.
_PASSAGE = re.compile(rb"[^\x00-\x2f]+(?:[ -/]+[^\x00-\x2f]+){0,7}[ -/]*")
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]")
SAMPLE_BYTES, SAMPLE_PASSAGES = 20_000, 300
TRUST = 1.4  # the oddities that the detector's favourite is forgiven, in a short text


def guess_encoding(data: bytes) -> str:
    sample = _sample(data)
    names = {_DETECTOR_NAMES.get(name, name): name for name in _COSTS}
    found = chardet.detect_all(sample, ignore_threshold=True, include_encodings=names, compat_names=False)
    confidence = {names.get(each["encoding"] or ""): each["confidence"] for each in reversed(found)}
    trust = TRUST * max(1, len(_BEYOND_ASCII.findall(sample)) / 20) / (max(confidence.values(), default=0) or 1)

    def cost(encoding: str) -> float:
        text = (data[:SAMPLE_BYTES] if encoding.startswith("utf") else sample).decode(encoding, "replace")
        return _COSTS[encoding] + oddness(text, encoding) - trust * confidence.get(encoding, 0)

    return min(_COSTS, key=cost)


def _sample(data: bytes) -> bytes:
    """The words around the bytes that tell, which may be few and far down."""
    if len(data) <= SAMPLE_BYTES:
        return data
    first = _BEYOND_ASCII.search(data)
    start = data.rfind(b"\n", 0, first.start()) + 1 if first else 0
    telling = (match[0] for match in _PASSAGE.finditer(data, start) if not match[0].isascii())
    return b"\n".join(islice(telling, SAMPLE_PASSAGES))[:SAMPLE_BYTES]
