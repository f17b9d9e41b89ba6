"""Word documents, as they read with every tracked change accepted."""

from dataclasses import replace

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.docx.flat import packaged
from wellread.ingest.readers.docx.story import Story
from wellread.ingest.readers.docx.styles import Styles
from wellread.ingest.readers.office.content import Item
from wellread.ingest.readers.office.elements import attribute, child, descendants, name_of
from wellread.ingest.readers.office.package import Part, main_part, open_archive
from wellread.ingest.readers.office.writing import flowing_document
from wellread.ingest.readers.source import Source


def read(source: Source) -> Document:
    if source.data and not source.data.startswith(b"PK"):
        source = replace(source, data=packaged(source.data))
    with open_archive(source) as archive:
        main = main_part(archive, "word/document.xml")
        if (body := child(main.root, "body")) is None:
            raise UnreadableError(DAMAGED)
        styles = Styles(main.root_of("styles"), main.root_of("numbering"))
        content = Story(source, main, styles, _notes(source, main, styles)).blocks(body)
        named = (main.named_by(each) for each in descendants(body, "headerReference", "footerReference"))
        parts = {part.path: part for part in named if part}.values()
        margins = [item for part in parts for item in Story(source, part, styles, {}).blocks(part.root)]
        return flowing_document(source, content, margins)


def _notes(source: Source, main: Part, styles: Styles) -> dict[tuple[str, str], list[Item]]:
    return {
        (name_of(note), attribute(note, "id")): Story(source, part, styles, {}).blocks(note)
        for part in filter(None, map(main.of_kind, ("footnotes", "endnotes")))
        for note in part.root
    }
