"""Word 6 and Word 95: the text alone, whose code page is known only by the document's language."""

import re
import struct

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.doc.story import CHARACTERS
from wellread.ingest.readers.doc.structure import pieces, story_ranges
from wellread.ingest.readers.office.compound import number
from wellread.ingest.readers.office.content import Item, Paragraph, seen
from wellread.ingest.readers.office.writing import flowing_document
from wellread.ingest.readers.source import Source

_FAST_SAVED, _MACINTOSH = 0x4, 0x100
_LANGUAGES = {
    "cp1250": (0x05, 0x0E, 0x15, 0x18, 0x1A, 0x1B, 0x1C, 0x24),
    "cp1251": (0x02, 0x19, 0x22, 0x23, 0x2F),
    "cp1253": (0x08,),
    "cp1254": (0x1F,),
    "cp1255": (0x0D,),
    "cp1256": (0x01, 0x20, 0x29),
    "cp1257": (0x25, 0x26, 0x27),
    "cp874": (0x1E,),
    "cp932": (0x11,),
    "cp949": (0x12,),
    "gb18030": (0x04,),
}
_TAIWAN = 0x404


def read_older(source: Source, main: bytes) -> Document:
    stories, encoding = story_ranges(main, 0x34), _encoding(main)
    if number("H", main, 10) & _FAST_SAVED:
        start, size = struct.unpack_from("<2I", main, 0x160)
        listed = pieces(main[start : start + size], main, is_old=True)
        data = b"".join(main[piece.offset : piece.offset + piece.end - piece.start] for piece in listed)
    else:
        data = main[number("I", main, 0x18) : number("I", main, 0x1C)]
    if stories["body"][1] > len(data):
        raise UnreadableError(DAMAGED)

    def paragraphs(*names: str) -> list[Item]:
        text = "\r".join(data[slice(*stories[name])].decode(encoding, "replace") for name in names)
        text = _without_field_codes(text).replace("\x07\x07", "\r").replace("\x07", " | ").translate(CHARACTERS)
        return [Paragraph(seen(line)) for line in re.split("[\r\f]", text)]

    document = flowing_document(source, paragraphs("body", "boxes", "footnotes", "endnotes"), paragraphs("margins"))
    document.warnings.append(
        f"it is from Word 6 or 95, and was read as plain {encoding} text, with any tracked deletions; save it as .docx"
    )
    return document


def _encoding(main: bytes) -> str:
    language = number("H", main, 6)
    if number("H", main, 0x14) == _MACINTOSH:
        return "mac_roman"
    found = (encoding for encoding, languages in _LANGUAGES.items() if language & 0x3FF in languages)
    return "cp950" if language == _TAIWAN else next(found, "cp1252")


def _without_field_codes(text: str) -> str:
    kept, in_code = list[str](), list[bool]()
    for token in re.split("([\x13-\x15])", text):
        if token == "\x13":
            in_code.append(True)
        elif token == "\x14" and in_code:
            in_code[-1] = len(in_code) > 1 and in_code[-2]
        elif token == "\x15":
            del in_code[-1:]
        elif not (in_code and in_code[-1]):
            kept.append(token)
    return "".join(kept)
