"""Word documents, by way of mammoth's HTML."""

import io
import zipfile

import mammoth

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.html import read_markup
from wellread.ingest.readers.source import Source

_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"  # holds both .doc files and encrypted .docx files
# A title is the top of the outline, so the headings move down one level beneath it.
_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p.Heading{level} => h{level + 1}:fresh" for level in range(1, 6)),
        *(f"p[style-name='Heading {level}'] => h{level + 1}:fresh" for level in range(1, 6)),
    ]
)


def read(source: Source) -> Document:
    if source.data.startswith(_OLD_CONTAINER):
        raise UnreadableError("it is password-protected, or in the old .doc format; save a plain .docx copy")
    if not zipfile.is_zipfile(io.BytesIO(source.data)):
        raise UnreadableError("it is damaged, cut short, or not a Word document; open it in Word and save it again")
    converted = mammoth.convert_to_html(
        io.BytesIO(source.data),
        style_map=_STYLES,
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda image: {}),  # keeps the description, skips the pixels
    )
    document = read_markup(converted.value.replace(">↑</a>", "></a>"))  # the link back from each footnote
    if document.title is None and document.blocks and document.blocks[0].kind == "heading":
        document.title = document.blocks[0].text
    return document
