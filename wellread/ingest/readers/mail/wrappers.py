"""Binary envelopes in mail: S/MIME's signed data, and Outlook's winmail.dat."""

import struct

from wellread.decoding.charsets import decode_labelled
from wellread.errors import UnreadableError
from wellread.ingest.readers.containers import DAMAGED

TNEF = b"\x78\x9f\x3e\x22"
_CODE_PAGE, _FILE_NAME, _FILE_DATA, _NEXT_FILE = 0x69007, 0x18010, 0x6800F, 0x69002
_PKCS7 = bytes.fromhex("06092a864886f70d0107")  # an object identifier but for its last number
_DATA, _SIGNED_DATA = _PKCS7 + b"\x01", _PKCS7 + b"\x02"
_OCTETS, _OPENING_TAGS = 0x04, (0xA0, 0x24)


def signed_content(data: bytes) -> bytes | None:
    """What is signed, unverified. None if the envelope is of another kind, which means encrypted."""
    if _SIGNED_DATA not in data[:32] or _DATA not in data:
        return None
    at, pieces = data.index(_DATA) + len(_DATA), []
    while at + 2 <= len(data) and data[at] in (_OCTETS, *_OPENING_TAGS):
        tag, size, at = data[at], data[at + 1], at + 2
        if size >= 0x80:  # the length is in so many further bytes
            size, at = int.from_bytes(data[at : at + size - 0x80]), at + size - 0x80
        if tag == _OCTETS:
            pieces.append(data[at : at + size])
            at += size
        elif size:
            data = data[: at + size]
    if not pieces or at > len(data):
        raise UnreadableError(DAMAGED)
    return b"".join(pieces)


def tnef_files(data: bytes) -> list[tuple[str, bytes]]:
    """The attachments. The message's text also travels beside the envelope."""
    files, at, code_page = list[dict[int, bytes]](), len(TNEF) + 2, None
    while at + 9 <= len(data):
        _, attribute, size = struct.unpack_from("<BII", data, at)
        value, at = data[at + 9 : at + 9 + size], at + 9 + size + 2
        if len(value) < size:
            raise UnreadableError(DAMAGED)
        if attribute == _CODE_PAGE:
            code_page = f"cp{int.from_bytes(value[:4], 'little')}"
        elif attribute == _NEXT_FILE:
            files.append({})
        elif files:
            files[-1][attribute] = value
    return [
        (decode_labelled(file.get(_FILE_NAME, b"").rstrip(b"\0"), code_page)[0], file.get(_FILE_DATA, b""))
        for file in files
    ]
