"""A MIME message: its text once, and its attachments."""

import base64
import mimetypes
import quopri
import re
from email.errors import CloseBoundaryNotFoundDefect
from email.message import Message

from wellread.decoding.charsets import decode_labelled, decode_markup
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Block, Document
from wellread.ingest.readers.html import read_markup
from wellread.ingest.readers.mail import wrappers
from wellread.ingest.readers.mail.headers import date_of, decoded, header, parse
from wellread.ingest.readers.mail.letter import ENCRYPTED, Content, letter
from wellread.ingest.readers.source import OverLimit, Source

CUT_SHORT = "it is cut short, so its end may be missing; save it again from the program that it came from"
_FIELDS = ("Subject", "From", "To", "Cc", "Bcc", "Date")
_NO_TEXT = re.compile(r".*/((x-)?(pkcs7|pgp)-signature|pgp-keys|applefile|css|x-amp-html|watch-html)")
_EVENT = {"SUMMARY": "Event", "DTSTART": "Starts", "DTEND": "Ends", "LOCATION": "Location", "DESCRIPTION": "Notes"}
_EVENT_LINE = re.compile(rf'(?m)^({"|".join(_EVENT)})((?:;(?:"[^"\n]*"|[^:;"\n])*)*):(.+)')


def read_message(source: Source, message: Message) -> Document:
    content = Content()
    fields = {name: header(message, name, content.warnings) for name in _FIELDS}
    _collect(source, message, content)
    return letter(source, fields, date_of(fields["Date"]), content)


def parts_of(message: Message) -> list[Message]:
    payload = message.get_payload() if message.is_multipart() else []
    return [part for part in payload if isinstance(part, Message)]


def bytes_of(part: Message) -> bytes:
    if encoding := part.get("Content-Transfer-Encoding"):
        part.replace_header("Content-Transfer-Encoding", encoding.strip())  # or it is not recognised
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def is_cut_short(message: Message) -> bool:
    return any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in message.defects)


def _collect(source: Source, part: Message, content: Content) -> None:
    kind = part.get_content_type()
    source.count_rows(1)
    if is_cut_short(part):
        content.warnings.append(CUT_SHORT)
    if kind == "multipart/encrypted":
        content.warnings.append(ENCRYPTED)
    elif kind == "multipart/alternative" and part.is_multipart():
        _collect_alternatives(source, part, content)
    elif kind == "message/delivery-status":
        content.add_plain("\n".join(f"{k}: {decoded(v, [])}" for each in parts_of(part) for k, v in each.items()))
    elif kind.startswith("message/"):
        inner = source.inner(b"", ".eml")
        content.messages += [read_message(inner, _unwrapped(part, each)) for each in parts_of(part)]
    elif part.is_multipart():
        for each in parts_of(part):
            _collect(source, each, content)
    elif not _NO_TEXT.fullmatch(kind):
        try:
            _collect_leaf(source, part, content)
        except OverLimit:
            raise
        except UnreadableError as error:
            content.warnings.append(f"a {kind} part in it was not read: {error}")


def _collect_alternatives(source: Source, whole: Message, content: Content) -> None:
    versions, additions = [], []
    for part in sorted(parts_of(whole), key=lambda each: each.get_content_type() != "text/plain"):
        if part.get_content_type() == "text/calendar":  # only this says when the meeting is
            additions.append(part)
        else:
            versions.append(Content())
            _collect(source, part, versions[-1])
    content.add_best(versions)
    for part in additions:
        _collect(source, part, content)


def _unwrapped(holder: Message, message: Message) -> Message:
    """An attached message may not be encoded, so the parser does not decode it. Some programs encode it anyway."""
    encoding = holder.get("Content-Transfer-Encoding", "").strip().lower()
    if encoding == "base64" and not message.keys():
        letters = re.sub(rb"[^A-Za-z0-9+/]", b"", bytes_of(message))
        return parse(base64.b64decode(letters[: len(letters) - (len(letters) % 4 == 1)] + b"=="))
    if encoding == "quoted-printable":
        return parse(quopri.decodestring(message.as_bytes(policy=message.policy.clone(max_line_length=None))))
    return message


def _collect_leaf(source: Source, part: Message, content: Content) -> None:
    kind, data, label = part.get_content_type(), bytes_of(part), part.get_content_charset()
    name, is_attached = decoded(part.get_filename() or "", []), part.get_content_disposition() == "attachment"
    is_body = not is_attached and (not name or not content.blocks)
    if kind.endswith("pkcs7-mime") or name.lower() == "smime.p7m":
        collect_signed(source, wrappers.signed_content(data), content)
    elif data.startswith(wrappers.TNEF):
        content.files += wrappers.tnef_files(data)
    elif kind == "text/calendar":
        content.blocks += _event(decode_labelled(data, label)[0], with_notes=is_attached or not content.blocks)
    elif kind == "text/html" and is_body:
        markup, doubts = decode_markup(data, label)
        content.blocks += read_markup(markup).blocks
        content.warnings += doubts
    elif is_body and (kind == "text/plain" or kind.startswith("multipart/")):  # the latter lacks its boundary
        text, doubts = decode_labelled(data, label)
        if str(part.get_param("format")).lower() == "flowed":
            text = _unflowed(text, drops_space=str(part.get_param("delsp")).lower() == "yes")
        content.add_plain(text)
        content.warnings += doubts
    else:
        if label and kind in ("text/plain", "text/csv"):  # the file itself would not tell its encoding
            text, doubts = decode_labelled(data, label)
            data = data if doubts else text.encode()
        is_in_the_text = kind.startswith("image/") and (not is_attached or "Content-ID" in part)
        named = name or f"attachment{mimetypes.guess_extension(kind) or ''}"
        (content.pictures if is_in_the_text else content.files).append((named, data))


def collect_signed(source: Source, entity: bytes | None, content: Content) -> None:
    """`entity` is what a signature wraps, or None if it is encrypted."""
    if entity is None:
        content.warnings.append(ENCRYPTED)
    else:
        _collect(source.inner(b"", ".eml"), parse(entity), content)


def _unflowed(text: str, *, drops_space: bool) -> str:
    """A line that ends in a space goes on in the next, if that is quoted as deeply."""
    pieces, open_depth = [], None
    for line in text.split("\n"):
        unquoted = line.lstrip(">")
        depth, words = len(line) - len(unquoted), unquoted.removeprefix(" ")
        if depth != open_depth or not words:
            pieces.append("\n" + ">" * depth + " " * bool(depth))
        open_depth = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if drops_space and open_depth is not None else words)
    return "".join(pieces)


def _event(calendar: str, *, with_notes: bool) -> list[Block]:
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
        blocks += [Block("text", "\n".join(lines))] if lines else []
    return blocks
