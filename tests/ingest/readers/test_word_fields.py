"""Fields and style chains, which the readers of Word's formats share."""

import struct
from pathlib import Path

from tests.ingest.readers.parts_support import texts, zipped
from tests.support import read_file

RUN = "<r><t>{}</t></r>".format


def field(instruction, result):
    mark = '<r><fldChar fldCharType="{}"/></r>'.format
    return f"{mark('begin')}{instruction}{mark('separate')}{result}{mark('end')}"


def code(text):
    return f"<r><instrText>{text}</instrText></r>"


def docx(paragraph, styles=""):
    link = '<Relationship Id="a" Type="styles" Target="styles.xml"/>'
    members = {
        "word/document.xml": f"<document><body><p>{paragraph}</p></body></document>",
        "word/_rels/document.xml.rels": f"<Relationships>{link}</Relationships>",
        "word/styles.xml": f"<styles>{styles}</styles>",
    }
    return read_file("a.docx", zipped(members))


def test_a_field_inside_an_instruction_is_not_shown():
    condition = field(code("IF ") + field(code("REF member"), RUN("yes")), RUN("Free"))
    assert texts(docx(condition + field(code("PAGE"), RUN("7")) + RUN(" entry"))) == ["Free entry"]


def test_a_symbol_field_gives_its_character():
    assert texts(docx(field(code('SYMBOL 109 \\f "Symbol"'), "") + RUN("g"))) == ["μg"]
    assert texts(read_file("a.rtf", r'{\rtf1{\field{\*\fldinst SYMBOL 109 \\f "Symbol"}}g}')) == ["μg"]


def test_styles_that_are_based_on_each_other_still_apply():
    styles = (
        '<style styleId="a"><basedOn val="b"/></style>'
        '<style styleId="b"><name val="heading 1"/><basedOn val="a"/></style>'
    )
    assert docx('<pPr><pStyle val="a"/></pPr>' + RUN("Leave"), styles).blocks[0].kind == "heading"


def test_word_95_gives_the_results_of_fields():
    text = b"See \x13REF a\x14the caf\xe9\x15.\r"
    data = bytearray((Path(__file__).parent / "samples" / "handbook.doc").read_bytes())
    header = data.index(b"\xec\xa5")
    struct.pack_into("<H2xH2xH", data, header + 2, 104, 0x409, 0)  # the version, the language and the flags
    struct.pack_into("<2I", data, header + 0x18, 0x100, 0x100 + len(text))  # where the text lies
    struct.pack_into("<I28x", data, header + 0x34, len(text))  # all of it is the body
    data[header + 0x100 : header + 0x100 + len(text)] = text
    document = read_file("a.doc", bytes(data))
    assert texts(document) == ["See the café."]
    assert "Word 6 or 95" in document.warnings[0]
