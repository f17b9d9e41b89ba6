"""Word 97 to 2003 documents, and the text of older ones. The layout is in Microsoft's [MS-DOC]."""

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.doc.older import read_older
from wellread.ingest.readers.doc.story import Stories
from wellread.ingest.readers.doc.structure import WordFile
from wellread.ingest.readers.office.compound import number, overruns_as_damage, pictures_in, streams
from wellread.ingest.readers.office.content import PASSWORD
from wellread.ingest.readers.office.writing import flowing_document
from wellread.ingest.readers.source import Source

_ENCRYPTED, _SECOND_TABLE = 0x100, 0x200
_LAST_OF_WORD_95 = 105
_BEFORE_WORD_6 = (b"\xdb\xa5", b"\x9b\xa5", b"\x31\xbe", b"\xfe\x37")


def read(source: Source) -> Document:
    if source.data.startswith(_BEFORE_WORD_6):
        raise UnreadableError("it is from Word 5 or earlier; open it in LibreOffice and save it as .docx")
    main, first_table, second_table, data = streams(source, "WordDocument", "0Table", "1Table", "Data")
    with overruns_as_damage():
        if (flags := number("H", main, 10)) & _ENCRYPTED:
            raise UnreadableError(PASSWORD)
        if number("H", main, 2) <= _LAST_OF_WORD_95:
            return read_older(source, main)
        if not (table := second_table if flags & _SECOND_TABLE else first_table):
            raise UnreadableError(DAMAGED)
        stories = Stories(source, WordFile(main, table, data))
        body, margins = stories.body(), stories.margins()
    body += pictures_in(main)  # those that float, which follow the text
    return flowing_document(source, body, margins)
