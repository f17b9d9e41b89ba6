"""Outlook's messages, and its appointments, contacts and notes, which share the format."""

import datetime
import io
import struct
from collections.abc import Iterator
from email.utils import format_datetime

import olefile

from wellread.decoding import clean, decode, decode_markup
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.html import read_markup
from wellread.ingest.readers.mail import (
    ENCRYPTED,
    MessageContent,
    collect_signed,
    date_of,
    header,
    message_document,
    parse_message,
    signed_content,
)
from wellread.ingest.readers.source import ReadLimitError, Source

# MAPI's numbers for properties
_CLASS, _SUBJECT, _HEADERS, _BODY, _RTF, _HTML = 0x001A, 0x0037, 0x007D, 0x1000, 0x1009, 0x1013
_SENT, _DELIVERED, _STARTS, _ENDS = 0x0039, 0x0E06, 0x0060, 0x0061
_SENDER_NAMES, _SENDER_ADDRESSES = (0x0042, 0x0C1A), (0x5D02, 0x0065, 0x5D01, 0x0C1F)
_NAME, _ADDRESSES, _RECIPIENT_KIND = 0x3001, (0x39FE, 0x3003), 0x0C15
_RECIPIENTS = {"To": (1, 0x0E04), "Cc": (2, 0x0E03), "Bcc": (3, 0x0E02)}  # the kind, and the list of bare names
_CONTACT = {"Company": 0x3A16, "Job title": 0x3A17, "Phone": 0x3A08, "Home phone": 0x3A09, "Mobile": 0x3A1C}
_FILE_DATA, _FILE_NAMES, _CONTENT_ID = 0x3701, (0x3707, 0x3704, _NAME), 0x3712
_CODE_PAGE, _INTERNET_CODE_PAGE = 0x3FFD, 0x3FDE
_TOP_HEADER, _EMBEDDED_HEADER, _PART_HEADER = 32, 24, 8  # the bytes before a storage's fixed-size properties
_PROPERTIES, _EMBEDDED = "__properties_version1.0", "__substg1.0_3701000d"
_CODECS = {20127: "ascii", 20866: "koi8_r", 21866: "koi8_u", 50220: "iso2022_jp", 51932: "euc_jp", 51949: "cp949"}
_CODECS |= {54936: "gb18030"} | {28590 + part: f"iso8859_{part}" for part in range(1, 16)}
_Tree = dict[str, "_Tree"]


class _MsgStorage:
    """The properties of a message, a recipient or an attachment."""

    def __init__(
        self,
        file: "olefile.OleFileIO[str]",
        tree: _Tree,
        path: list[str],
        header: int,
        above: "_MsgStorage | None" = None,
    ) -> None:
        self._file, self._tree, self._path = file, tree, path
        table = self._stream(_PROPERTIES)[header:]
        entries = struct.iter_unpack("<HH4xQ", table[: len(table) // 16 * 16])
        self._numbers: dict[int, int] = {tag: value for _, tag, value in entries}
        self.warnings: list[str] = above.warnings if above else []
        own = self.codec(_CODE_PAGE) or self.codec(_INTERNET_CODE_PAGE)
        self.text_codec: str | None = own or (above.text_codec if above else None)

    def number(self, tag: int) -> int:
        return self._numbers.get(tag, 0) & 0xFFFFFFFF

    def codec(self, tag: int) -> str | None:
        return _CODECS.get(page, f"cp{page}") if (page := self.number(tag)) else None

    def time(self, tag: int) -> datetime.datetime | None:
        seconds = self._numbers.get(tag, 0) // 10**7
        start = datetime.datetime(1601, 1, 1, tzinfo=datetime.UTC)
        return start + datetime.timedelta(seconds=seconds) if 0 < seconds < 9e10 else None  # the year 4501 means none

    def binary(self, tag: int) -> bytes:
        return self._stream(f"__substg1.0_{tag:04x}0102")

    def text(self, tag: int) -> str:
        if wide := self._stream(f"__substg1.0_{tag:04x}001f"):
            return clean(wide.decode("utf-16-le", "replace"))
        text, warnings = decode(self._stream(f"__substg1.0_{tag:04x}001e").rstrip(b"\0"), self.text_codec)
        self.warnings += warnings
        return text

    def line(self, *tags: int) -> str:
        """The first of these that is set."""
        return " ".join(next(filter(None, map(self.text, tags)), "").split())

    def inner(self, prefix: str, header: int = _PART_HEADER) -> Iterator["_MsgStorage"]:
        for name in sorted(self._tree):
            if name.startswith(prefix):
                yield _MsgStorage(self._file, self._tree[name], [*self._path, name], header, self)

    def _stream(self, name: str) -> bytes:
        if name not in self._tree:
            return b""
        try:
            data = self._file.openstream([*self._path, name]).read()
        except OSError as error:
            raise UnreadableError(DAMAGED) from error
        if len(data) < self._file.get_size([*self._path, name]):
            raise UnreadableError(DAMAGED)
        return data


def read(source: Source) -> Document:
    if not source.data.startswith(olefile.MAGIC):
        raise UnreadableError(DAMAGED)
    with olefile.OleFileIO(io.BytesIO(source.data)) as file:
        tree: _Tree = {}
        for path in file.listdir():
            branch = tree
            for name in path:
                branch = branch.setdefault(name.lower(), {})
        return _read_message(source, _MsgStorage(file, tree, [], _TOP_HEADER))


def _read_message(source: Source, message: _MsgStorage) -> Document:
    content, kind = MessageContent(), message.line(_CLASS).lower()
    content.add_best(_bodies(source, message))
    for attachment in message.inner("__attach_version1.0_"):
        source.count_rows(1)
        _collect(source, attachment, content, is_wrapped=".smime" in kind)
    sent = message.time(_SENT) or message.time(_DELIVERED)
    # The internet header has the sender's time zone, and so the right day.
    date = header(parse_message(message.text(_HEADERS).encode()), "Date", []) or _written(sent)
    fields = {"Subject": message.line(_SUBJECT), "From": _person(message, _SENDER_NAMES, _SENDER_ADDRESSES)}
    recipients = [
        (each.number(_RECIPIENT_KIND) & 0xF, _person(each, (_NAME,), _ADDRESSES))
        for each in message.inner("__recip_version1.0_")
    ]
    for name, (wanted, listed) in _RECIPIENTS.items():
        fields[name] = ", ".join(person for role, person in recipients if role == wanted) or message.line(listed)
    fields["Date"] = date
    if kind.startswith(("ipm.appointment", "ipm.schedule")):
        fields |= {"Starts": _written(message.time(_STARTS)), "Ends": _written(message.time(_ENDS))}
    fields |= {name: message.line(tag) for name, tag in _CONTACT.items()}
    content.warnings += message.warnings
    return message_document(source, fields, date_of(date), content)


def _written(time: datetime.datetime | None) -> str:
    return format_datetime(time) if time else ""


def _person(storage: _MsgStorage, names: tuple[int, ...], addresses: tuple[int, ...]) -> str:
    name = storage.line(*names)
    address = next((each for each in map(storage.line, addresses) if "@" in each), "")  # not Exchange's own kind
    return f"{name} <{address}>" if name and address and address not in name else name or address


def _bodies(source: Source, message: _MsgStorage) -> list[MessageContent]:
    plain, rich = MessageContent(), MessageContent()
    plain.add_plain(message.text(_BODY))
    markup, rich.warnings = decode_markup(message.binary(_HTML).rstrip(b"\0"), message.codec(_INTERNET_CODE_PAGE))
    rich.blocks = read_markup(markup or message.text(_HTML)).blocks
    if not plain.blocks and not rich.blocks and (packed := message.binary(_RTF)):
        try:
            body = source.readers.read(source.inner(_unpacked(source, packed), ".rtf")) or Document([])
        except ReadLimitError:
            raise
        except UnreadableError as error:
            body = Document([], warnings=[f"its text was not read: {error}"])
        rich.blocks, rich.warnings = body.blocks, body.warnings
    return [plain, rich]


def _unpacked(source: Source, packed: bytes) -> bytes:
    import compressed_rtf

    source.count_unpacked(int.from_bytes(packed[4:8], "little"))
    try:
        rtf: bytes = compressed_rtf.decompress(packed)
    except Exception as error:  # the library raises nothing narrower
        raise UnreadableError(DAMAGED) from error
    return rtf


def _collect(source: Source, attachment: _MsgStorage, content: MessageContent, *, is_wrapped: bool) -> None:
    name, data = attachment.line(*_FILE_NAMES), attachment.binary(_FILE_DATA)
    embedded = next(attachment.inner(_EMBEDDED, _EMBEDDED_HEADER), None)
    if embedded and embedded.line(_CLASS, _SUBJECT, _BODY):
        content.messages.append(_read_message(source.inner(b"", ".msg"), embedded))
    elif embedded:
        if not name.startswith("Picture ("):
            content.warnings.append(f"{name or 'an object'} in it was not read: it is embedded; save it as a file")
    elif is_wrapped:  # a signed message keeps its whole MIME form as its one attachment
        content.blocks.clear()
        collect_signed(source, signed_content(data) if data[:1] == b"0" else data, content)
    elif name.lower().endswith(".rpmsg"):
        content.warnings.append(ENCRYPTED)
    elif attachment.line(_CONTENT_ID) and name.lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".bmp")):
        content.pictures.append((name, data))
    else:
        content.files.append((name, data))
