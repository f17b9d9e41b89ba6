"""Mailboxes: each message under its subject, cited by its lines in the file."""

import logging
import re
from dataclasses import replace

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Block, Document, Lines
from wellread.ingest.readers.mail.headers import parse
from wellread.ingest.readers.mail.mime import read_message
from wellread.ingest.readers.parts import summarised, under
from wellread.ingest.readers.source import OverLimit, Source

log = logging.getLogger(__name__)
# Not every program escapes a sentence that begins with "From", so a time and a header must follow.
_SEPARATOR = re.compile(rb"(?m)^From (?:.{0,200}\d:\d\d.{0,60}|\S*[ \r]*)\n(?=>?[!-9;-~]+:)")
_ESCAPED = re.compile(rb"(?m)^>(>*From )")


def is_mailbox(data: bytes) -> bool:
    first = _SEPARATOR.search(data[:2000])
    return first is not None and not data[: first.start()].strip()


def read(source: Source, data: bytes) -> Document:
    separators = [found.span() for found in _SEPARATOR.finditer(data)]
    source.count_rows(len(separators))
    whole, line = Document([]), data.count(b"\n", 0, separators[0][0]) + 1
    for (start, body), end in zip(separators, [*(start for start, _ in separators[1:]), len(data)], strict=True):
        raw, label = data[body:end], f"the message at line {line}"
        lines = (line, line + 1 + raw.rstrip().count(b"\n"))
        line += data.count(b"\n", start, end)
        try:
            message = read_message(source, parse(_ESCAPED.sub(rb"\1", raw)))
        except (OverLimit, MemoryError):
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


def _from_lines(block: Block, lines: Lines) -> Block:
    """An attachment's own lines would be taken for the mailbox's. Its pages and a sheet's rows cannot be."""
    if block.page or block.sheet:
        return block
    return replace(block, line=None, origins=(lines,) * (block.text.count("\n") + 1))
