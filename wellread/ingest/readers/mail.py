"""MIME mail: one message (EML), a mailbox of many (MBOX), or a web page saved in the same form (MHT)."""

import base64
import codecs
import datetime
import logging
import mimetypes
import quopri
import re
import struct
from dataclasses import dataclass, field, replace
from email.errors import CloseBoundaryNotFoundDefect, HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from email.utils import parsedate_tz

from wellread.decoding import clean, decode, decode_markup, is_binary
from wellread.errors import UnreadableError
from wellread.ingest import secrets
from wellread.ingest.blocks import Document, DocumentBlock, Lines
from wellread.ingest.readers.containers import DAMAGED, add_document, add_part, is_left_out, label_of, summarised, under
from wellread.ingest.readers.html import read_markup, read_page
from wellread.ingest.readers.source import ReadLimitError, Source
from wellread.ingest.readers.text import as_plain_text, paragraphs

_EMLX_LENGTH = re.compile(rb"(\d{1,12}) *\r?\n(?=[!-9;-~]+:)")


def read(source: Source) -> Document:
    data = source.data.removeprefix(codecs.BOM_UTF8)
    if is_binary(data[:200]):
        raise UnreadableError(DAMAGED)
    if b"\0" in data[:8]:  # an editor saved it as UTF-16
        data = decode(data)[0].encode()
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if _is_mailbox(data):
        return _read_mailbox(source, data)
    if length := _EMLX_LENGTH.match(data):  # Apple Mail puts the length before the message, and its flags after it
        flags = data.rfind(b"<?xml", length.end() + int(length[1]) * 9 // 10)
        data = data[length.end() : flags if flags > 0 and b"<plist" in data[flags:] else None]
    message = parse_message(data.lstrip())
    if _is_saved_page(message):
        return _read_saved_page(source, message)
    if not any(name in message for name in ("From", "To", "Subject", "Date", "Content-Type")):
        return as_plain_text(*decode(data))
    return _read_message(source, message)


# --- Parsing a message, and the text of its headers.

_WORD = r"=\?[!->@-~]+\?[bBqQ]\?[ ->@-~]*\?="
_ENCODED_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*")


class _LenientPolicy(Compat32):
    """The modern policy is several times slower, and raises on malformed addresses."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return _from_eight_bits(value, None, [])


def parse_message(data: bytes) -> Message:
    return BytesParser(policy=_LenientPolicy()).parsebytes(data)


def header(message: Message, name: str, warnings: list[str]) -> str:
    values = [value for key, value in message.raw_items() if key.lower() == name.lower()]
    if not values:
        return ""
    # Unencoded letters are usually in the text's own character set.
    label = None if all(map(str.isascii, values)) else next(filter(None, message.get_charsets()), None)
    return ", ".join(
        dict.fromkeys(_decoded_header(_from_eight_bits(value, label, warnings), warnings) for value in values)
    )


def _decoded_header(value: str, warnings: list[str]) -> str:
    def words(run: re.Match[str]) -> str:
        try:
            return "".join(_text(data, label, warnings) for data, label in decode_header(run[0]))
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


def _from_eight_bits(value: str, label: str | None, warnings: list[str]) -> str:
    return value if value.isascii() else _text(value.encode("utf-8", "surrogateescape"), label, warnings)


def _text(data: bytes | str, label: str | None, warnings: list[str]) -> str:
    if isinstance(data, str):
        return data
    try:
        text, found = decode(data, label and label.partition("*")[0])  # a language may follow the star
    except UnreadableError:
        text, found = data.decode(errors="replace"), ["one of its headers is damaged"]
    warnings += found
    return text


# --- From a message's parts to a document. The reader of Outlook's MSG files uses this too.

ENCRYPTED = "its text is encrypted, so only its headers were read; save a decrypted copy from your mail program"
_ARMOUR = re.compile(r"(?m)^-----BEGIN PGP (MESSAGE|SIGNATURE)-----\n(?:(?!-----).*\n)*-----END PGP \1-----$")
_SIGNED = re.compile(r"(?m)^-----BEGIN PGP SIGNED MESSAGE-----\n(?:Hash: .*\n)*")
_PICTURE_MARK = re.compile(r"\[cid:[^\]\s]{1,200}\]")
_ADDRESS = re.compile(r"\w{3,6}://\S+")


@dataclass
class MessageContent:
    blocks: list[DocumentBlock] = field(default_factory=list)
    files: list[tuple[str, bytes]] = field(default_factory=list)
    pictures: list[tuple[str, bytes]] = field(default_factory=list)  # those set in the text
    messages: list[Document] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_plain(self, text: str) -> None:
        if "-----BEGIN PGP " in text:
            self.warnings += [ENCRYPTED for armour in _ARMOUR.finditer(text) if armour[1] == "MESSAGE"]
            text = _SIGNED.sub("", _ARMOUR.sub("", text))
        found = paragraphs(_PICTURE_MARK.sub("", text).split("\n"))
        self.blocks += [DocumentBlock("text", "\n".join(line.rstrip() for line in lines)) for _, lines in found]

    def add_best(self, versions: list["MessageContent"]) -> None:
        """One of several forms of the same text: the last, which is the richest, unless it says much less."""
        sizes = [sum(len(_ADDRESS.sub("", block.full_text)) for block in each.blocks) for each in versions]
        for version, size in reversed(list(zip(versions, sizes, strict=True))):
            if size * 3 >= max(sizes):
                self.blocks += version.blocks
                self.warnings += version.warnings
                break
        for version in versions:
            self.files += version.files
            self.pictures += version.pictures
            self.messages += version.messages


def message_document(
    source: Source, fields: dict[str, str], date: datetime.date | None, content: MessageContent
) -> Document:
    """Everything stands under the subject. The headers come first, as a paragraph."""
    subject = fields.get("Subject") or None
    place = (subject,) if subject else ()
    attached = ", ".join(label_of(name) for name, _ in content.files if not is_left_out(name))
    heads = "\n".join(f"{name}: {value}" for name, value in (fields | {"Attachments": attached}).items() if value)
    whole = Document(
        [DocumentBlock("heading", subject, place)] if subject else [], subject, date, warnings=content.warnings
    )
    is_secret = source.leaves_out(f"the text of {subject or 'a message'}", secrets.reason_by_content(content.blocks))
    if heads:
        whole.blocks.append(DocumentBlock("text", heads, place))
    if not is_secret:
        whole.blocks += under(place, content.blocks)
    for name, data in [*content.files, *_without_logos(content.pictures)]:
        if data:
            add_part(whole, source, name, data, place)
        else:
            whole.warnings.append(f"{label_of(name)} in it was not read: it is empty, or was not saved with it")
    for message in content.messages:
        add_document(whole, "Attached message", message, place)
    whole.warnings = summarised(whole.warnings)
    return whole


def _without_logos(pictures: list[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
    """Pasted screenshots and scans are kept."""
    if not pictures:
        return []
    from wellread.ingest.readers.image import is_decoration

    return [(name, data) for name, data in pictures if not is_decoration(data)]


# --- A MIME message: its text once, and its attachments.

_CUT_SHORT = "it is cut short, so its end may be missing; save it again from the program that it came from"
_FIELDS = ("Subject", "From", "To", "Cc", "Bcc", "Date")
_NO_TEXT = re.compile(r".*/((x-)?(pkcs7|pgp)-signature|pgp-keys|applefile|css|x-amp-html|watch-html)")
_EVENT = {"SUMMARY": "Event", "DTSTART": "Starts", "DTEND": "Ends", "LOCATION": "Location", "DESCRIPTION": "Notes"}
_EVENT_LINE = re.compile(rf'(?m)^({"|".join(_EVENT)})((?:;(?:"[^"\n]*"|[^:;"\n])*)*):(.+)')


def _read_message(source: Source, message: Message) -> Document:
    content = MessageContent()
    fields = {name: header(message, name, content.warnings) for name in _FIELDS}
    _collect(source, message, content)
    return message_document(source, fields, date_of(fields["Date"]), content)


def _parts_of(message: Message) -> list[Message]:
    payload = message.get_payload() if message.is_multipart() else []
    return [part for part in payload if isinstance(part, Message)]


def _bytes_of(part: Message) -> bytes:
    if encoding := part.get("Content-Transfer-Encoding"):
        part.replace_header("Content-Transfer-Encoding", encoding.strip())  # or it is not recognised
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _is_cut_short(message: Message) -> bool:
    return any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in message.defects)


def _collect(source: Source, part: Message, content: MessageContent) -> None:
    kind = part.get_content_type()
    source.count_rows(1)
    if _is_cut_short(part):
        content.warnings.append(_CUT_SHORT)
    if kind == "multipart/encrypted":
        content.warnings.append(ENCRYPTED)
    elif kind == "multipart/alternative" and part.is_multipart():
        _collect_alternatives(source, part, content)
    elif kind == "message/delivery-status":
        content.add_plain(
            "\n".join(f"{k}: {_decoded_header(v, [])}" for each in _parts_of(part) for k, v in each.items())
        )
    elif kind.startswith("message/"):
        inner = source.inner(b"", ".eml")
        content.messages += [_read_message(inner, _unwrapped(part, each)) for each in _parts_of(part)]
    elif part.is_multipart():
        for each in _parts_of(part):
            _collect(source, each, content)
    elif not _NO_TEXT.fullmatch(kind):
        try:
            _collect_leaf(source, part, content)
        except ReadLimitError:
            raise
        except UnreadableError as error:
            content.warnings.append(f"a {kind} part in it was not read: {error}")


def _collect_alternatives(source: Source, whole: Message, content: MessageContent) -> None:
    versions, additions = [], []
    for part in sorted(_parts_of(whole), key=lambda each: each.get_content_type() != "text/plain"):
        if part.get_content_type() == "text/calendar":  # only this says when the meeting is
            additions.append(part)
        else:
            versions.append(MessageContent())
            _collect(source, part, versions[-1])
    content.add_best(versions)
    for part in additions:
        _collect(source, part, content)


def _unwrapped(holder: Message, message: Message) -> Message:
    """An attached message may not be encoded, so the parser does not decode it. Some programs encode it anyway."""
    encoding = holder.get("Content-Transfer-Encoding", "").strip().lower()
    if encoding == "base64" and not message.keys():
        letters = re.sub(rb"[^A-Za-z0-9+/]", b"", _bytes_of(message))
        return parse_message(base64.b64decode(letters[: len(letters) - (len(letters) % 4 == 1)] + b"=="))
    if encoding == "quoted-printable":
        return parse_message(quopri.decodestring(message.as_bytes(policy=message.policy.clone(max_line_length=None))))
    return message


def _collect_leaf(source: Source, part: Message, content: MessageContent) -> None:
    kind, data, label = part.get_content_type(), _bytes_of(part), part.get_content_charset()
    name, is_attached = _decoded_header(part.get_filename() or "", []), part.get_content_disposition() == "attachment"
    is_body = not is_attached and (not name or not content.blocks)
    if kind.endswith("pkcs7-mime") or name.lower() == "smime.p7m":
        collect_signed(source, signed_content(data), content)
    elif data.startswith(_TNEF):
        content.files += _tnef_files(data)
    elif kind == "text/calendar":
        content.blocks += _event(decode(data, label)[0], with_notes=is_attached or not content.blocks)
    elif kind == "text/html" and is_body:
        markup, warnings = decode_markup(data, label)
        content.blocks += read_markup(markup).blocks
        content.warnings += warnings
    elif is_body and (kind == "text/plain" or kind.startswith("multipart/")):  # the latter lacks its boundary
        text, warnings = decode(data, label)
        if str(part.get_param("format")).lower() == "flowed":
            text = _unflowed(text, drops_space=str(part.get_param("delsp")).lower() == "yes")
        content.add_plain(text)
        content.warnings += warnings
    else:
        if label and kind in ("text/plain", "text/csv"):  # the file itself would not tell its encoding
            text, warnings = decode(data, label)
            data = data if warnings else text.encode()
        is_in_the_text = kind.startswith("image/") and (not is_attached or "Content-ID" in part)
        named = name or f"attachment{mimetypes.guess_extension(kind) or ''}"
        (content.pictures if is_in_the_text else content.files).append((named, data))


def collect_signed(source: Source, entity: bytes | None, content: MessageContent) -> None:
    """`entity` is what a signature wraps, or None if it is encrypted."""
    if entity is None:
        content.warnings.append(ENCRYPTED)
    else:
        _collect(source.inner(b"", ".eml"), parse_message(entity), content)


def _unflowed(text: str, *, drops_space: bool) -> str:
    """A line that ends in a space goes on in the next, if that is quoted as deeply."""
    pieces, open_depth = [], None
    for line in text.split("\n"):
        unquoted = line.lstrip(">")
        depth, words = len(line) - len(unquoted), unquoted.removeprefix(" ")
        if depth != open_depth or not words:
            pieces.append(f"\n{'>' * depth} " if depth else "\n")
        open_depth = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if drops_space and open_depth is not None else words)
    return "".join(pieces)


def _event(calendar: str, *, with_notes: bool) -> list[DocumentBlock]:
    """An invitation's notes repeat the text of its message."""
    blocks = []
    for event in re.sub(r"\n[ \t]", "", calendar).split("BEGIN:VEVENT")[1:]:
        lines = []
        for name, options, value in _EVENT_LINE.findall(event.partition("END:VEVENT")[0].partition("BEGIN:")[0]):
            written = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nN" else escape[1], value)
            if name.startswith("DT"):
                zone = re.search(r'TZID="?([^;"]+)', options)
                written = re.sub(r"T(\d\d)(\d\d)\d\d", r" \1:\2", re.sub(r"^(\d{4})(\d\d)", r"\1-\2-", written))
                written = written.replace("Z", " UTC") + (f" {zone[1]}" if zone else "")
            if with_notes or name != "DESCRIPTION":
                lines.append(f"{_EVENT[name]}: {written}")
        blocks += [DocumentBlock("text", "\n".join(lines))] if lines else []
    return blocks


# --- Mailboxes: each message under its subject, cited by its lines in the file.

log = logging.getLogger(__name__)
# Not every program escapes a sentence that begins with "From", so a time and a header must follow.
_SEPARATOR = re.compile(rb"(?m)^From (?:.{0,200}\d:\d\d.{0,60}|\S*[ \r]*)\n(?=>?[!-9;-~]+:)")
_ESCAPED = re.compile(rb"(?m)^>(>*From )")


def _is_mailbox(data: bytes) -> bool:
    first = _SEPARATOR.search(data[:2000])
    return first is not None and not data[: first.start()].strip()


def _read_mailbox(source: Source, data: bytes) -> Document:
    separators = [found.span() for found in _SEPARATOR.finditer(data)]
    source.count_rows(len(separators))
    whole, line = Document([]), data.count(b"\n", 0, separators[0][0]) + 1
    for (start, body), end in zip(separators, [*(start for start, _ in separators[1:]), len(data)], strict=True):
        raw, label = data[body:end], f"the message at line {line}"
        lines = (line, line + 1 + raw.rstrip().count(b"\n"))
        line += data.count(b"\n", start, end)
        try:
            message = _read_message(source, parse_message(_ESCAPED.sub(rb"\1", raw)))
        except (ReadLimitError, MemoryError):
            raise
        except Exception as error:  # the parser can fail in any way, and the other messages must go on
            log.debug("A message could not be parsed", exc_info=True)
            whole.warnings.append(f"{label} in it was not read: it is malformed ({type(error).__name__})")
            continue
        if not message.title:
            message.blocks = under(("(no subject)",), message.blocks)
        whole.blocks += [_from_lines(block, lines) for block in message.blocks]
        whole.warnings += [f"{label} in it: {warning}" for warning in message.warnings]
        if len(separators) == 1:
            whole.title, whole.date = message.title, message.date
    whole.warnings = summarised(whole.warnings)
    if whole.warnings and not whole.blocks:
        raise UnreadableError(whole.warnings[0])
    return whole


def _from_lines(block: DocumentBlock, lines: Lines) -> DocumentBlock:
    """An attachment's own lines would be taken for the mailbox's. Its pages and a sheet's rows cannot be."""
    if block.page or block.sheet:
        return block
    return replace(block, line=None, origins=(lines,) * (block.text.count("\n") + 1))


# --- MHT: a page that a browser or Office saved with its pictures and styles, in the form of a message.


def _is_saved_page(message: Message) -> bool:
    is_sent = "To" in message or "@" in message.get("From", "")
    return not is_sent and any("Content-Location" in part for part in _pages(message))


def _read_saved_page(source: Source, message: Message) -> Document:
    whole = Document([], warnings=[_CUT_SHORT] if _is_cut_short(message) else [])
    for number, part in enumerate(_pages(message)):
        markup, warnings = decode_markup(_bytes_of(part), part.get_content_charset())
        page = read_page(source, markup)
        whole.blocks += page.blocks
        whole.warnings += warnings
        if number == 0:
            whole.title, whole.date = page.title or header(message, "Subject", []) or None, page.date
            if page.blocks and "<frameset" not in markup.lower():
                break  # the other pages are its advertisements and widgets
    return whole


def _pages(message: Message) -> list[Message]:
    return [part for part in message.walk() if part.get_content_type() == "text/html"]


# --- Binary envelopes in mail: S/MIME's signed data, and Outlook's winmail.dat.

_TNEF = b"\x78\x9f\x3e\x22"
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


def _tnef_files(data: bytes) -> list[tuple[str, bytes]]:
    """The attachments. The message's text also travels beside the envelope."""
    files, at, code_page = list[dict[int, bytes]](), len(_TNEF) + 2, None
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
        (decode(file.get(_FILE_NAME, b"").rstrip(b"\0"), code_page)[0], file.get(_FILE_DATA, b"")) for file in files
    ]
