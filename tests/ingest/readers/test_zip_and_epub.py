import datetime
import io
import re
import zipfile

import pytest
from hypothesis import given

from tests.ingest.readers.parts_support import damaged, ends_clearly, placed, texts, zipped
from tests.support import read_file
from wellread.errors import UnreadableError


def with_first_entry_changed(archive, offset, value):
    at = archive.index(b"PK\1\2") + offset
    return archive[:at] + bytes([value]) + archive[at + 1 :]


def test_documents_stand_under_their_paths_and_litter_is_left_out():
    members = {"docs/": "", "docs\\a.md": "---\ntitle: Tides\n---\nHigh.", "in.zip": zipped({"b.txt": "Low."})}
    litter = dict.fromkeys(["__MACOSX/._a.md", ".env", "x/~$a.docx", "x/Thumbs.db", "a.mp3", "id_rsa"], "hidden")
    document = read_file("a.zip", zipped(members | litter | {"data.bin": bytes(99)}, zipfile.ZIP_DEFLATED))
    assert placed(document) == [(("docs/a.md", "Tides"), "High."), (("in.zip", "b.txt"), "Low.")]
    assert document.warnings == []


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Größe", "cp850"),
        ("Zażółć gęślą", "cp852"),
        ("Отчёт за май", "cp866"),
        ("会議の資料", "cp932"),
        ("年度预算总结", "gbk"),
        ("회의록", "cp949"),
        ("Größe", "utf-8"),
    ],
)
def test_names_in_old_code_pages_are_read(name, encoding):
    raw = name.encode(encoding)
    document = read_file("a.zip", zipped({"Q" * len(raw) + ".txt": "x"}).replace(b"Q" * len(raw), raw))
    assert (placed(document), len(document.warnings)) == ([((f"{name}.txt",), "x")], encoding != "utf-8")


@pytest.mark.parametrize(("offset", "value", "cause"), [(8, 1, "password"), (10, 9, "deflate64"), (16, 0, "damaged")])
def test_an_unreadable_member_is_a_warning_and_alone_a_problem(offset, value, cause):
    document = read_file("a.zip", with_first_entry_changed(zipped({"a.txt": "A", "b.txt": "B"}), offset, value))
    assert texts(document) == ["B"] and re.match(f"a.txt in it was not read: .*{cause}", document.warnings[0])
    with pytest.raises(UnreadableError, match=cause):
        read_file("a.zip", with_first_entry_changed(zipped({"a.txt": "A"}), offset, value))


def test_warnings_with_one_cause_are_one():
    document = read_file("a.zip", zipped({f"{n}.docx": b"PK\3\4" for n in range(50)} | {"a.txt": "A"}))
    assert [each.partition(":")[0] for each in document.warnings] == [
        "0.docx, 1.docx, 2.docx and 47 more in it were not read"
    ]


@pytest.mark.parametrize("limit", [{"max_nesting": 1}, {"max_unpacked_mb": 1}, {"max_rows": 1}])
def test_limits_count_what_is_inside(limit):
    with pytest.raises(UnreadableError, match=f"WELLREAD_{next(iter(limit)).upper()}"):
        read_file("a.zip", zipped({"in.zip": zipped({"a.txt": "a" * 2_000_000}, zipfile.ZIP_DEFLATED)}), **limit)


NAV = """<nav epub:type="landmarks"><ol><li><a href="z.html">Start</a></li></ol></nav><nav epub:type="toc"><ol>
    <li><a href="z.html">The pier</a></li><li><a href="t/b%20c.html">Second</a></li></ol></nav>"""
NCX = """<ncx><navMap><navPoint><navLabel><text>The pier</text></navLabel><content src="z.html#one"/></navPoint>
    <navPoint><navLabel><text>Second</text></navLabel><content src="t/b%20c.html"/></navPoint></navMap></ncx>"""


def book(contents=NAV, locked="font.otf", without=None):
    kind = 'properties="nav"' if contents == NAV else 'media-type="application/x-dtbncx+xml"'
    members = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfile full-path="O/book.opf"/></container>',
        "META-INF/encryption.xml": f'<encryption><CipherReference URI="O/{locked}"/></encryption>',
        "O/book.opf": f"""<package xmlns:dc="d"><dc:title>Salt &amp; Sea&nbsp;& Sky</dc:title>
            <dc:date>2020-05-06</dc:date><item id="b" href="t/b%20c.html"/><item id="z" href="z.html"/>
            <item id="y" href="y.html"/><item id="n" href="toc" {kind}/>
            <itemref idref="z"/><itemref idref="y"/><itemref idref="b"/></package>""",
        "O/toc": contents,
        "O/t/b c.html": "<h2>At sea</h2><p>Waves.</p>",
        "O/y.html": "<p>Still waiting.</p>",
        "O/z.html": '<html><head><title/><script src="a/b.js"/></head><body><p id="one">We wait.</p></body></html>',
    }
    return zipped({name: text for name, text in members.items() if name != without})


@pytest.mark.parametrize("contents", [NAV, NCX], ids=["EPUB 3", "EPUB 2"])
def test_a_book_is_read_in_order_under_its_chapters(contents):
    document = read_file("a.epub", book(contents))
    assert (document.title, document.date, document.warnings) == ("Salt & Sea & Sky", datetime.date(2020, 5, 6), [])
    assert placed(document) == [(("The pier",), "We wait."), (("The pier",), "Still waiting."), (("At sea",), "Waves.")]


def test_drm_is_refused_and_a_missing_chapter_is_named():
    with pytest.raises(UnreadableError, match="DRM"):
        read_file("a.epub", book(locked="t/b%20c.html"))
    assert read_file("a.epub", book(without="O/y.html")).warnings[0].startswith("O/y.html in it was not read")


@given(damaged(book()))
def test_a_damaged_archive_ends_clearly(data):
    assert ends_clearly("a.epub", data) and ends_clearly("a.zip", data.replace(b"META-INF", b"META-INK"))


def test_a_converters_placeholder_is_no_title():
    with zipfile.ZipFile(io.BytesIO(book())) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    members["O/book.opf"] = members["O/book.opf"].replace("Salt &amp; Sea&nbsp;& Sky", "Unknown Title")
    assert read_file("a.epub", zipped(members)).title is None
