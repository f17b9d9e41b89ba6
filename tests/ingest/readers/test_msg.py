import datetime

import compressed_rtf
import pytest
from hypothesis import given

from tests.ingest.readers.msg_support import compound_file, message
from tests.ingest.readers.parts_support import damaged, ends_clearly, placed, texts
from tests.support import read_file
from wellread.errors import UnreadableError

MARCH_4_2024 = (1709546400 + 11644473600) * 10**7
FULL = compound_file(
    message(
        {0x37: "Łódź trip", 0x1000: "We leave\r\nat six.", 0x0C1A: "Ann", 0x0C1F: "/O=FIRM/CN=ANN"}
        | {0x5D01: "ann@example.org", 0x39: MARCH_4_2024},
        [{0x3001: "Bo", 0x39FE: "bo@example.org", 0x0C15: 1}, {0x3001: "Cy", 0x0C15: 2}],
        [
            {0x3707: "plan.md", 0x37010102: b"Bring boots."},
            {0x3701000D: message({0x3FFD: 1251, 0x37001E: "Да".encode("cp1251"), 0x1000: "Agreed."}, header=24)},
            {0x3707: "image001.png", 0x3712: "logo", 0x37010102: b"\x89PNG"},
        ],
    )
)


def test_an_outlook_message_gives_its_people_text_and_attachments():
    document = read_file("a.MSG", FULL)
    assert (document.title, document.date, document.warnings) == ("Łódź trip", datetime.date(2024, 3, 4), [])
    assert placed(document) == [
        (
            ("Łódź trip",),
            "Subject: Łódź trip\nFrom: Ann <ann@example.org>\nTo: Bo <bo@example.org>\nCc: Cy\n"
            "Date: Mon, 04 Mar 2024 10:00:00 +0000\nAttachments: plan.md",
        ),
        (("Łódź trip",), "We leave\nat six."),
        (("Łódź trip", "plan.md"), "Bring boots."),
        (("Łódź trip", "Attached message", "Да"), "Subject: Да"),
        (("Łódź trip", "Attached message", "Да"), "Agreed."),
    ]


RTF_AROUND_HTML = (
    rb"{\rtf1\ansi\ansicpg1250\fromhtml1{\*\htmltag19 <html>}{\*\htmltag241 p \{color:red\}}{\*\htmltag64 <p>}"
    rb"\htmlrtf {\htmlrtf0 \'a3\'f3d\'9f\htmlrtf\par}\htmlrtf0{\*\htmltag72 </p>}}"
)


@pytest.mark.parametrize(
    ("properties", "attachments"),
    [
        ({0x3FFD: 1250, 0x1000001E: "Łódź\0".encode("cp1250")}, []),
        ({0x3FDE: 28592, 0x10130102: "<p>Łódź</p>".encode("iso8859_2")}, []),
        ({0x10090102: compressed_rtf.compress(rb"{\rtf1\ansi\ansicpg1250 \'a3\'f3d\'9f\par}")}, []),
        ({0x10090102: compressed_rtf.compress(RTF_AROUND_HTML)}, []),
        ({0x1A: "IPM.Note.SMIME.MultipartSigned"}, [{0x37010102: "Content-Type: text/plain\n\nŁódź".encode()}]),
    ],
    ids=["code page", "HTML", "RTF", "HTML in RTF", "signed"],
)
def test_each_kind_of_body_is_read(properties, attachments):
    document = read_file("a.msg", compound_file(message(properties, attachments=attachments)))
    assert (texts(document), document.warnings) == (["Łódź"], [])


def test_a_cut_message_is_refused():
    with pytest.raises(UnreadableError, match="cut short"):
        read_file("a.msg", FULL[:2000])


@given(damaged(FULL))
def test_a_damaged_message_ends_clearly(data):
    assert ends_clearly("a.msg", data)
