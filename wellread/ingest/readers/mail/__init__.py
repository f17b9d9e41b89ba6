"""Mail as the internet carries it: one message, a mailbox of many, or a web page saved in the same form."""

import codecs
import re

from wellread.decoding import decode, is_binary
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.mail import mbox, mime, saved_page
from wellread.ingest.readers.mail.headers import parse
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.text import as_plain_text

_EMLX_LENGTH = re.compile(rb"(\d{1,12}) *\r?\n(?=[!-9;-~]+:)")


def read(source: Source) -> Document:
    data = source.data.removeprefix(codecs.BOM_UTF8)
    if is_binary(data[:200]):
        raise UnreadableError(DAMAGED)
    if b"\0" in data[:8]:  # an editor saved it as UTF-16
        data = decode(data)[0].encode()
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if mbox.is_mailbox(data):
        return mbox.read(source, data)
    if length := _EMLX_LENGTH.match(data):  # Apple Mail puts the length before the message, and its flags after it
        flags = data.rfind(b"<?xml", length.end() + int(length[1]) * 9 // 10)
        data = data[length.end() : flags if flags > 0 and b"<plist" in data[flags:] else None]
    message = parse(data.lstrip())
    if saved_page.is_one(message):
        return saved_page.read(source, message)
    if not any(name in message for name in ("From", "To", "Subject", "Date", "Content-Type")):
        return as_plain_text(*decode(data))
    return mime.read_message(source, message)
