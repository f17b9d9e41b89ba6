"""MHT: a page that a browser or Office saved with its pictures and styles, in the form of a message."""

from email.message import Message

from wellread.decoding.charsets import decode_markup
from wellread.ingest.blocks import Document
from wellread.ingest.readers.html import read_page
from wellread.ingest.readers.mail.headers import header
from wellread.ingest.readers.mail.mime import CUT_SHORT, bytes_of, is_cut_short
from wellread.ingest.readers.source import Source


def is_one(message: Message) -> bool:
    is_sent = "To" in message or "@" in message.get("From", "")
    return not is_sent and any("Content-Location" in part for part in _pages(message))


def read(source: Source, message: Message) -> Document:
    whole = Document([], warnings=[CUT_SHORT] if is_cut_short(message) else [])
    for number, part in enumerate(_pages(message)):
        markup, doubts = decode_markup(bytes_of(part), part.get_content_charset())
        page = read_page(source, markup)
        whole.blocks += page.blocks
        whole.warnings += doubts
        if number == 0:
            whole.title, whole.date = page.title or header(message, "Subject", []) or None, page.date
            if page.blocks and "<frameset" not in markup.lower():
                break  # the other pages are its advertisements and widgets
    return whole


def _pages(message: Message) -> list[Message]:
    return [part for part in message.walk() if part.get_content_type() == "text/html"]
