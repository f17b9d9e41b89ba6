"""Archives, and looks at a document, for the tests of files that hold files."""

import io
import zipfile

from hypothesis import strategies as st

from tests.support import read_file
from wellread.errors import UnreadableError


def zipped(members, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def texts(document):
    return [block.text for block in document.blocks if block.kind != "heading"]


def placed(document):
    return [(block.heading, block.text) for block in document.blocks if block.kind != "heading"]


def lines_and_origins(document):
    return [
        pair
        for block in document.blocks
        if block.kind != "heading"
        for pair in zip(block.text.split("\n"), block.origins, strict=True)
    ]


@st.composite
def damaged(draw, data):
    start = draw(st.integers(0, len(data)))
    end = start + draw(st.sampled_from([0, 1, 4, 30, len(data)]))
    return data[:start] + draw(st.binary(max_size=4)) + data[end:]


def ends_clearly(name, data):
    """With text that can be stored, or with a cause and a remedy."""
    try:
        document = read_file(name, data)
    except UnreadableError as error:
        return "; " in str(error)
    return document is None or b"\0" not in "".join([*texts(document), *document.warnings]).encode()
