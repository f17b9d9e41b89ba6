"""The viewer of sources, originals, and citations of renamed files."""

# ruff: noqa: F811  the fixtures are imported
import io
import os
import zipfile
from contextlib import closing
from urllib.parse import urlsplit

import docx
import openpyxl
import pypdfium2
import pytest
from fpdf import FPDF
from PIL import Image, ImageOps
from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser

from tests.server.browser import MARKUP, chromium, visit  # noqa: F401
from tests.server.support import Server, new_key, said
from tests.stores import fresh_store, only
from tests.support import pdf, prose, saved, write
from wellread import Library
from wellread.ingest.locating import QuotedWords, locate
from wellread.ingest.page_images import image_of, layout_of

RENT, RENT_ASKED = "The rent is 1,850 euros a month.", "How much is the rent?"
KILN = f"""# Kiln

{prose(1, 400)}

## Firing

The kiln is fired at **1,240 °C** for [nine hours](https://example.org/9), ~~not ten,~~ on Fridays.

{MARKUP} [x](javascript:alert(1))

{"*" * 900}Glaze{"*" * 900}
"""


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Remark"])
    sheet = book.create_sheet("Stock")
    sheet.append(["Article", "Shelf", "Price"])
    for n in range(2, 260):
        sheet.append(["Saffron" if n == 230 else f"Article {n}", "A", n])
    book.save(data := io.BytesIO())
    return data.getvalue()


def word():
    document = docx.Document()
    document.add_heading("Parking", 1)
    paragraph = document.add_paragraph("Visitors park in ", style="List Number")
    paragraph.add_run("bay 2*3*4").bold = True
    paragraph.add_run(" behind the ")
    paragraph.add_run("gate.", style="Emphasis")
    table = document.add_table(3, 2)
    for row, cells in zip(table.rows, [("Lot", "Free"), ("North", "Yes"), ("South", "Yes")], strict=True):
        for cell, text in zip(row.cells, cells, strict=True):
            cell.paragraphs[0].add_run(text).bold = cells[0] == "North"
    return saved(document)


def archive(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return data.getvalue()


class SourcesSite:
    """A server with no language model, and a folder of files of many kinds."""

    def __init__(self, folder):
        self.home, self.files = folder / "home", folder / "files"
        lease = pdf(["The tenant keeps bees."], [prose(2, 40), RENT], ["The notice period is long."])
        for name, content in {"lease.pdf": lease, "kiln.md": KILN, "stock.xlsx": workbook(), "a.docx": word()}.items():
            write(self.files / name, content)
        self.ingest()
        self.server = Server(home=self.home, rate_limit=10_000)
        self.url, self.close = self.server.url, self.server.close

    def ingest(self):
        with Library(self.home) as library:
            library.ingest(self.files)


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with fresh_store() as store:
        with only(store):
            started = SourcesSite(tmp_path_factory.mktemp("sources"))
        with closing(started):
            yield started, store


@pytest.fixture
def site(shared_site):
    with only(shared_site[1] | {"WELLREAD_HOME": shared_site[0].home}):
        yield shared_site[0]


@pytest.fixture
def ada(site):
    return site.server.http(new_key("ada"))


def link(client, question):
    reply = client.post("/v1/chat/completions", json={"model": "wellread", "messages": said(question)}).json()
    return urlsplit(reply["citations"][0]["url"]).path


def texts(response, selector):
    return [each.text().strip() for each in LexborHTMLParser(response.text).css(selector)]


def address_of(client, name):
    listed = client.get("/api/documents").json()["documents"]
    return next(f"/api/documents/{each['id']}" for each in listed if each["path"].endswith(name))


@pytest.mark.parametrize(
    ("quotation", "text", "marked"),
    [
        (QuotedWords("A final notice is $5."), "So. A ﬁnal no-\r\ntice is $5. No", ["A ﬁnal no-\r\ntice is $5."]),
        (QuotedWords("| Flour | 12 | kg |"), "kg\n12\nFlour\nSalt", ["kg", "12", "Flour"]),
        (QuotedWords("| May | June | May | Oslo |"), "May\nApril\nJune May Oslo", ["May", "June May Oslo"]),
        (QuotedWords("房租每月一千元"), "合同。房租每\n月一千元。", ["房租每\n月一千元"]),
        (QuotedWords("The roof is the landlord's duty."), "The garden is kept by the tenant.", []),
    ],
)
def test_words_are_found_whatever_their_layout(quotation, text, marked):
    assert [text[start:end] for start, end in locate(quotation, text)] == marked


def test_of_words_that_stand_twice_those_in_the_cited_passage_are_marked():
    assert locate(QuotedWords("It is free.", "Parking:"), "Water: It is free. Parking: It is free.") == [(28, 39)]


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_a_highlight_covers_its_words_on_a_rotated_and_cropped_page(turn):
    document = FPDF()
    document.add_page()
    document.set_font("helvetica", size=14)
    for down, colour, line in [(60, 0, "Other words."), (70, 255, "The rent is pay-"), (80, 255, "able in May.")]:
        document.set_text_color(colour, 0, 0)
        document.text(50, down, line)
    with closing(pypdfium2.PdfDocument(bytes(document.output()))) as changed:
        changed[0].set_cropbox(100, 500, 400, 750)
        changed[0].set_rotation(turn)
        changed.save(data := io.BytesIO())
    layout = layout_of("pdf", 1, QuotedWords("The rent is payable in May."), data.getvalue())
    image = Image.open(io.BytesIO(image_of("pdf", 1, data.getvalue()))).convert("RGB")
    assert image.size == pytest.approx((layout.width, layout.height), abs=1) and len(layout.highlights) == 2

    def inks():
        return {"red" if r > 200 else "black" for _, (r, g, _) in image.getcolors(10**7) if g < 30 and not 40 < r < 200}

    assert inks() == {"red", "black"}
    for box in layout.highlights:
        image.paste("white", box)
    assert inks() == {"black"}


def test_a_picture_is_shown_upright():
    (exif := Image.Exif())[ImageOps.ExifTags.Base.Orientation] = 6
    Image.new("RGB", (300, 200)).save(data := io.BytesIO(), "JPEG", exif=exif)
    assert Image.open(io.BytesIO(image_of("image", 1, data.getvalue()))).size == (200, 300)
    assert image_of("image", 2, data.getvalue()) is None


def test_each_format_is_drawn_as_what_it_is_with_the_quotation_marked(ada):
    sheet = ada.get(link(ada, "What is the price of Saffron?"))
    assert texts(sheet, "thead th") == ["1", "Article", "Shelf", "Price"]
    assert texts(sheet, "tr.quoted > *") == ["230", "Saffron", "A", "230"]
    assert texts(sheet, "[aria-label=Sheets] [aria-current]") == ["Stock"]

    markdown = ada.get(link(ada, "At what temperature is the kiln fired?"))
    assert "Firing" in texts(markdown, "h3") and texts(markdown, "strong mark") == ["1,240 °C"]
    assert texts(markdown, "#cited") == ["The kiln is fired at"] and texts(markdown, ".formatted s") == ["not ten,"]
    assert "on Fridays." in texts(markdown, "mark") and not texts(markdown, "s mark")
    assert "<script>" in texts(markdown, ".formatted")[0] and not texts(markdown, ".formatted :is(a, img, script)")

    written = ada.get(link(ada, "Where do visitors park?"))
    assert texts(written, ".formatted h2") == ["Parking"]
    assert " ".join(texts(written, "mark")).endswith("Visitors park in bay 2*3*4 behind the gate.")
    assert (texts(written, "strong"), texts(written, "em")) == (["bay 2*3*4", "North"], ["gate."])

    ada.post("/api/memories", json={"text": "I live in Berlin.", "kind": "semantic"}).raise_for_status()
    assert texts(ada.get(link(ada, "Where do I live?")), "h1, mark") == ["Your memory", "I live in Berlin."]


def test_a_link_alone_opens_the_cited_page_and_no_more(site, ada):
    front, anyone = site.server.http(new_key("webui", forwards=True), **{"x-wellread-user": "bob"}), site.server.http()
    held, own = link(front, RENT_ASKED), link(ada, RENT_ASKED)
    page = anyone.get(held, params={"page": 1})
    assert texts(page, "svg rect") and RENT in page.text and "bees" not in page.text and "Download" not in page.text
    wanted = ["/pages/2", "/pages/1", "/original"]
    assert [anyone.get(held + each).status_code for each in wanted] == [200, 403, 403]
    assert [ada.get(own + each).status_code for each in [*wanted, "/pages/4"]] == [200, 200, 200, 404]
    assert [anyone.get(own + each).status_code for each in wanted] == [303] * 3
    assert "bees" in ada.get(own, params={"page": 1}).text
    sheet = anyone.get(link(front, "What is the price of Saffron?"))
    assert texts(sheet, "tr.quoted > *") == ["Saffron", "A", "230"] and "Article 10" not in sheet.text

    run = ada.post("/api/runs", json={"task": RENT_ASKED}).json()["run"]
    place = ada.get(f"/api/runs/{run}/citations/1").json()
    assert (place["citation"]["page"], place["layout"]["pages"]) == (2, 3) and place["layout"]["highlights"]
    assert ada.get(f"/api/documents/{place['document']}/pages/2").headers["content-type"] == "image/webp"
    assert front.get(f"/api/runs/{run}/citations/1").status_code == 404
    outsider = site.server.http(new_key("eve", collections=["another"]))
    assert {outsider.get(f"/api/documents/{place['document']}{each}").status_code for each in wanted} == {404}


def test_a_file_attached_to_a_pdf_is_not_shown_as_the_outer_ones_page(site, ada):
    with closing(pypdfium2.PdfDocument(pdf(["The cover names the buyer."]))) as outer:
        outer.new_attachment("inner.pdf").set_data(pdf(["The ferry leaves at noon."]))
        outer.save(data := io.BytesIO())
    ada.post("/api/documents", files={"file": ("outer.pdf", data.getvalue())}).raise_for_status()
    page = ada.get(own := link(ada, "When does the ferry leave?"))
    assert texts(page, "mark, .sheet") == ["The ferry leaves at noon."]
    assert texts(ada.get(own, params={"page": 1}), ".sheet img, mark") == [""]
    front = site.server.http(new_key("webui", forwards=True), **{"x-wellread-user": "bob"})
    assert site.server.http().get(link(front, "When does the ferry leave?") + "/pages/1").status_code == 403


def test_an_upload_comes_back_as_a_download_that_cannot_run(ada):
    data = b"<html><body><p>The van is blue.</p><script>alert(1)</script></body></html>"
    added = ada.post("/api/documents", files={"file": ("żółw; 100%.html", data)}).json()
    reply = ada.get(f"/api/documents/{added['id']}/original")
    assert (reply.content, reply.headers["content-type"]) == (data, "application/octet-stream")
    assert reply.headers["content-disposition"] == (
        "attachment; filename=\"___w_ 100_.html\"; filename*=UTF-8''%C5%BC%C3%B3%C5%82w%3B%20100%25.html"
    )
    assert "sandbox" in reply.headers["content-security-policy"]


def test_only_the_bytes_that_were_read_and_screened_are_given(site, ada, tmp_path):
    plain = write(site.files / "more" / "plain.pdf", data := pdf(["The boiler is serviced in May."]))
    for name, member in {"env.zip": ".env", "built.zip": "node_modules/.env", "clean.zip": "b.txt"}.items():
        write(site.files / "more" / name, archive(**{"a.txt": "Tea is at four.", member: "A=b"}))
    site.ingest()
    with Library(site.home) as library:
        library.add_text("The mop is red.", "mop.md")
    codes = [ada.get(address_of(ada, each) + "/original").status_code for each in ("env.zip", "built.zip", "clean.zip")]
    assert codes == [409, 409, 200]
    assert "Only the text" in ada.get(address_of(ada, "mop.md") + "/original").text

    document = address_of(ada, "plain.pdf")
    assert ada.get(f"{document}/original").content == data
    plain.unlink()
    assert ada.get(f"{document}/original").status_code == 404
    plain.symlink_to(write(tmp_path / "private", b"x" * len(data)))
    assert [ada.get(document + each).status_code for each in ("/original", "/pages/1")] == [409, 409]
    page = ada.get(document.removeprefix("/api"))
    assert "has changed" in page.text and "The boiler" in page.text and str(site.files) not in page.text
    plain.unlink()
    os.mkfifo(plain)
    assert ada.get(f"{document}/original").status_code == 409
    plain.unlink()


def test_a_citation_follows_its_file_until_that_is_purged(site, ada):
    old = write(site.files / "roof.txt", text := "The landlord maintains the roof.")
    tips = write(site.files / "tips.csv", "Day,Amount\nMonday,3\nTuesday,4\n")
    site.ingest()
    cited, computed = link(ada, "Who maintains the roof?"), link(ada, "What is the total amount in tips.csv?")
    (site.files / "2026").mkdir()
    tips.rename(site.files / "2026" / "gifts.csv")
    new = old.rename(site.files / "2026" / "duties.txt")
    site.ingest()
    write(old, f"{text} The safe opens with 9999.")
    site.ingest()
    page = ada.get(cited)
    assert texts(page, "h1, mark") == ["duties.txt", text] and "cited as roof.txt" in page.text
    assert ada.get(f"{cited}/original").text == text
    assert texts(ada.get(computed), ".files a") == ["gifts.csv"]
    thread = ada.get("/api/threads").json()["threads"][0]["id"]
    assert texts(ada.get("/", params={"thread": thread}), "#latest .badge") == ["computed from the sources"]
    with Library(site.home) as library:
        library.remove(new, purge=True)
    assert [ada.get(cited + each).status_code for each in ("", "/original")] == [404, 404]


def test_a_citation_of_a_replaced_document_leads_to_the_closest_words_of_the_new_one(ada):
    def upload(hour, name="bus.txt", **query):
        text = f"Tickets are sold on board. The last bus leaves at {hour}. Dogs ride free."
        return ada.post("/api/documents", files={"file": (name, text.encode())}, params=query).json()["id"]

    first, cited = upload("nine"), link(ada, "When does the last bus leave?")
    assert not texts(ada.get(cited), ".changed")
    upload("ten")
    page = ada.get(cited)
    assert texts(page, "mark") == ["The last bus leaves at ten."]
    assert texts(page, ".changed") and "nine" not in page.text
    ada.delete(f"/api/documents/{first}")
    assert ada.get(cited).status_code == 404
    latest = upload("six")
    assert texts(ada.get(cited), "mark") == ["The last bus leaves at six."]
    for hour, name in [("one", "bus-2.txt"), ("two", "bus-3.txt")]:
        latest = upload(hour, name, replaces=latest)
        assert texts(ada.get(cited), "h1, mark") == [name, f"The last bus leaves at {hour}."]


def test_a_nearest_passage_opens_as_a_source_does(ada):
    run = ada.post("/api/runs", json={"task": "Which firm painted the parking gate?"}).json()
    nearest = LexborHTMLParser(ada.get(f"/?thread={run['thread']}").text).css_first(".near a")
    page = ada.get(nearest.attributes["href"])
    assert texts(page, "h1") == ["a.docx"] and texts(page, "mark")
    assert ada.get(f"/api/runs/{run['run']}/citations/-1").json()["citation"]["text"] == run["nearest"][0]["text"]


@pytest.mark.parametrize("width", [1280, 360])
def test_a_citation_opens_in_a_panel_and_escape_gives_the_focus_back(site, visit, width):
    page = visit(new_key(f"kim{width}"), viewport={"width": width, "height": 500})
    page.get_by_label("Your question").fill(RENT_ASKED)
    page.keyboard.press("Enter")
    expect(page.locator(".source")).to_be_visible()
    marker, panel, here = page.get_by_label("Source 1").first, page.get_by_role("dialog", name="Source"), page.url
    marker.press("Enter")
    expect(panel.locator("svg rect").first).to_be_in_viewport()
    expect(panel.get_by_role("heading", name="lease.pdf")).to_be_in_viewport()
    expect(panel.locator("img")).to_have_js_property("naturalWidth", 1700)
    box, answer = panel.bounding_box(), page.locator(".answer").bounding_box()
    assert box["width"] == width if width == 360 else box["x"] >= answer["x"] + answer["width"]
    panel.get_by_label("Previous page").click()
    expect(panel.get_by_role("spinbutton")).to_have_value("1")
    panel.get_by_role("spinbutton").fill("3")
    page.keyboard.press("Enter")
    expect(panel).to_contain_text("The notice period")
    with page.expect_download() as download:
        panel.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == (site.files / "lease.pdf").read_bytes()
    page.keyboard.press("Escape")
    expect(panel).to_be_hidden()
    expect(marker).to_be_focused()
    if width == 360:
        marker.click()
        page.go_back()
        expect(panel).to_be_hidden()
    assert page.url == here
    page.goto(marker.get_attribute("href"))
    expect(page.locator("svg rect").first).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == width
