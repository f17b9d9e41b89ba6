"""Rich Text Format."""

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office.content import EMPTY
from wellread.ingest.readers.office.writing import flowing_document
from wellread.ingest.readers.rtf.parser import Parser
from wellread.ingest.readers.source import Source


def read(source: Source) -> Document:
    if (start := source.data.find(b"{\\rtf", 0, 8192)) < 0:
        raise UnreadableError(DAMAGED if source.data else EMPTY)
    parser = Parser(source)
    is_whole = parser.parse(start)
    document = flowing_document(source, parser.body.finish(), parser.margins)
    if not is_whole and not document.blocks:
        raise UnreadableError(DAMAGED)
    if not is_whole:
        document.warnings.append("it is cut short, and was read as far as it goes; download it again")
    document.warnings += parser.fonts.doubts()
    return document
