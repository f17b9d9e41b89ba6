import base64
import datetime
import io
import struct
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.ingest.readers.parts_support import damaged, ends_clearly, placed, texts
from tests.support import pdf, read_file
from wellread.errors import UnreadableError

HEAD = b"From: ann@example.org\nSubject: Ferry\n"


def mail(subject="Ferry", text="It leaves at six.\n"):
    message = EmailMessage()
    message["Subject"], message["From"] = subject, "Zoë Ray <zoe@example.org>"
    message["To"], message["Date"] = "bo@example.org", "Mon, 04 Mar 2024 23:30:00 -0800"
    message.set_content(text)
    return message


def png(width, height):
    buffer = io.BytesIO()
    Image.new("L", (width, height)).save(buffer, "PNG")
    return buffer.getvalue()


def full_mail():
    message = mail()
    message.add_alternative("<p>It leaves at <b>six</b>.<img src=cid:logo>", subtype="html")
    message.get_payload()[1].add_related(png(200, 60), "image", "png", cid="<logo>", filename="logo.png")
    message.add_attachment(pdf(["Fares are low."]), "application", "octet-stream", filename="Zażółć.pdf")
    message.add_attachment(b"%PDF-1.4 cut", "application", "pdf", filename="bad.pdf")
    message.add_attachment(mail("Old plan", "It left at five."))
    return message.as_bytes()


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_a_message_gives_its_headers_its_text_once_and_its_attachments(ending):
    document = read_file("a.eml", full_mail().replace(b"\n", ending), ocr=False)
    heads = "From: Zoë Ray <zoe@example.org>\nTo: bo@example.org\nDate: Mon, 04 Mar 2024 23:30:00 -0800"
    assert (document.title, document.date) == ("Ferry", datetime.date(2024, 3, 4))
    assert placed(document) == [
        (("Ferry",), f"Subject: Ferry\n{heads}\nAttachments: Zażółć.pdf, bad.pdf"),
        (("Ferry",), "It leaves at six."),
        (("Ferry", "Zażółć.pdf"), "Fares are low."),
        (("Ferry", "Attached message", "Old plan"), f"Subject: Old plan\n{heads}"),
        (("Ferry", "Attached message", "Old plan"), "It left at five."),
    ]
    assert [warning.partition(":")[0] for warning in document.warnings] == ["bad.pdf in it was not read"]


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("iso-2022-jp", "iso2022_jp", "会議は明日です"),
        ("gb2312", "gbk", "朱镕基"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("iso-8859-1", "cp1252", "“5 €”"),
        ("us-ascii", "utf-8", "Grüße"),
        ("nonsense", "utf-8", "Grüße"),
    ],
)
def test_character_sets_are_read_as_senders_mean_them(label, encoding, text):
    data = text.encode(encoding)
    halves = (base64.b64encode(half).decode() for half in (data[:3], data[3:]))  # split inside a character
    subject = "\n ".join(f"=?{label}?B?{half}?=" for half in halves)
    document = read_file("a.eml", f"Subject: {subject}\nContent-Type: text/plain; charset={label}\n\n".encode() + data)
    assert (document.title, texts(document)[-1], document.warnings) == (text, text, [])


def test_unencoded_headers_follow_the_text_and_a_guess_is_named():
    labelled = "Subject: Привет\nContent-Type: text/plain; charset=koi8-r\n\nда".encode("koi8_r")
    assert read_file("a.eml", labelled).title == "Привет"
    guessed = read_file("a.eml", HEAD + "\nSchöne Grüße aus München".encode("cp1252"))
    assert texts(guessed)[-1] == "Schöne Grüße aus München" and "cp1252" in guessed.warnings[0]


def test_flowed_lines_are_joined():
    data = HEAD + b"Content-Type: text/plain; format=flowed; delsp=yes\n\n> Old  \n> news\nA time \ntable\n-- \nAnn"
    assert texts(read_file("a.eml", data))[1:] == ["> Old news\nA timetable\n--\nAnn"]


def test_the_fuller_version_is_read_and_an_invitation_gives_its_time():
    message = mail(text="The whole story is told here.")
    message.add_alternative("<img src=a.png>", subtype="html")
    event = "BEGIN:VEVENT\nDTSTART;TZID=Europe/Oslo:20240305T093000\nLOCATION:Pier 4\\, Os\n lo\nEND:VEVENT"
    message.add_alternative(event, subtype="calendar")
    assert texts(read_file("a.eml", message.as_bytes()))[1:] == [
        "The whole story is told here.",
        "Starts: 2024-03-05 09:30 Europe/Oslo\nLocation: Pier 4, Oslo",
    ]


def test_a_pasted_screenshot_is_not_passed_over():
    message = mail()
    message.add_related(png(900, 600), "image", "png", cid="<a>", filename="shot.png")
    assert "shot.png in it was not read" in read_file("a.eml", message.as_bytes(), ocr=False).warnings[0]


def in_base64(kind, data):
    return HEAD + f"Content-Type: {kind}\nContent-Transfer-Encoding: base64 \n\n".encode() + base64.encodebytes(data)


def attribute(number, value):
    return struct.pack("<BII", 2, number, len(value)) + value + b"\0\0"


PKCS7 = bytes.fromhex("06092a864886f70d0107")
SIGNED = b"0\x80" + PKCS7 + b"\2" + PKCS7 + b"\1\xa0\x80\x24\x80\4\x08\nIt leav\4\x81\x0aes at six.\0\0"
WINMAIL = b"x\x9f>\x22\0\0" + b"".join(
    map(attribute, (0x69002, 0x18010, 0x6800F), (b"", b"a.txt\0", b"It leaves at six."))
)


@pytest.mark.parametrize(
    "data",
    [
        in_base64("application/pkcs7-mime", SIGNED),
        in_base64("application/ms-tnef", WINMAIL),
        in_base64("message/rfc822", mail().as_bytes()),
        HEAD + b"Content-Type: multipart/signed; boundary=b\n\n--b\n\nIt leaves at six.\n--b\n"
        b"Content-Type: application/pgp-signature\n\niQEz\n--b--\n",
        HEAD + b"\n-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\nIt leaves at six.\n"
        b"-----BEGIN PGP SIGNATURE-----\n\niQEz\n-----END PGP SIGNATURE-----\n",
        b"%d  \n%s<?xml version='1.0'?><plist/>" % (len(mail().as_bytes()), mail().as_bytes()),
        mail().as_string().encode("utf-16"),
    ],
    ids=["S/MIME", "winmail.dat", "encoded message", "PGP/MIME", "PGP", "emlx", "UTF-16"],
)
def test_wrappers_are_taken_off(data):
    document = read_file("a.eml", data)
    assert (texts(document)[-1], document.warnings) == ("It leaves at six.", [])


@pytest.mark.parametrize(
    "data",
    [
        in_base64("application/pkcs7-mime", b"0\x80" + PKCS7 + b"\3"),
        HEAD + b"Content-Type: multipart/encrypted; boundary=b\n\n--b\n\nhQEM\n--b--\n",
        HEAD + b"\n-----BEGIN PGP MESSAGE-----\n\nhQEM\n-----END PGP MESSAGE-----\n",
    ],
)
def test_an_encrypted_message_gives_its_headers_and_says_so(data):
    document = read_file("a.eml", data)
    assert texts(document) == ["Subject: Ferry\nFrom: ann@example.org"] and "encrypted" in document.warnings[0]


def test_a_cut_message_says_so_and_endless_forwarding_is_refused():
    assert any("is cut short" in warning for warning in read_file("a.eml", full_mail()[:-200]).warnings)
    with pytest.raises(UnreadableError, match="WELLREAD_MAX_NESTING"):
        read_file("a.eml", b"Content-Type: message/rfc822\n\n" * 10 + HEAD)


def test_a_saved_page_is_read_as_a_page():
    document = read_file(
        "a.mht",
        "From: <Saved by Blink>\nSubject: Tides\nContent-Type: multipart/related; boundary=b\n\n--b\n"
        "Content-Type: text/html\nContent-Location: https://example.org\nContent-Transfer-Encoding: quoted-printable\n"
        "\n<nav>Home</nav><p>High at n=\noon\n--b\nContent-Type: text/html\n\n<p>Buy now\n--b--\n",
    )
    assert (document.title, texts(document)) == ("Tides", ["High at noon"])


SEPARATOR = "From ann@example.org Mon Mar  4 10:00:00 2024\n"


def test_a_bad_message_costs_only_itself():
    nested = "".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(1100))
    document = read_file("Inbox", SEPARATOR + nested + SEPARATOR + "Subject: Good\n\nKept.\n")
    assert placed(document)[-1] == (("Good",), "Kept.")
    assert document.warnings == ["the message at line 1 in it was not read: it is malformed (RecursionError)"]


BODY_LINES = st.sampled_from(["From here on we walk", "Note: rain", ">From afar", "> quoted", "Grüße"])


@given(st.lists(st.lists(BODY_LINES, min_size=1, max_size=4), min_size=1, max_size=4), st.sampled_from(["\n", "\r\n"]))
def test_a_mailbox_keeps_each_message_with_its_lines(bodies, ending):
    text, expected = "", []
    for number, body in enumerate(bodies):
        first = text.count("\n") + 1
        escaped = "".join(f"{'>' * ('From ' in line)}{line}\n" for line in body)
        text += f"{SEPARATOR}Subject: Letter {number}\n\n{escaped}\n"
        expected.append(((f"Letter {number}",), "\n".join(body), {(first, first + 2 + len(body))}))
    blocks = read_file("a.mbox", text.replace("\n", ending)).blocks[2::3]
    assert [(block.heading, block.text, set(block.origins)) for block in blocks] == expected


@given(st.sampled_from([SIGNED, WINMAIL]).flatmap(damaged), damaged(mail("Grüße").as_bytes()))
def test_damaged_mail_ends_clearly(wrapped, plain):
    assert ends_clearly("a.eml", in_base64("application/pkcs7-mime", wrapped)) and ends_clearly("a.eml", plain)
