"""What a document takes back reaches no chunk, heading or table, and `show` still has it."""

import lzma
from pathlib import Path

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from tests.ingest.readers.pdf_support import HEIGHT, grid, read, rule, text, widget, width, wrapped
from tests.support import read_file, saved, write
from wellread.assistant.tables.table import tables_in
from wellread.ingest import secrets
from wellread.ingest.boxes import read_boxes
from wellread.ingest.struck import with_tildes
from wellread.splitting import sentence_spans
from wellread.store.documents import DocumentRow

SAMPLES = Path(__file__).parent / "readers" / "samples"


def sample(name):
    return read_file(name, lzma.decompress((SAMPLES / f"{name}.xz").read_bytes()))


def kept(document):
    return [block.text for block in read_boxes(document.blocks) if block.text]


def shown(document):
    return [with_tildes(block.marked) or block.text for block in read_boxes(document.blocks)]


@pytest.mark.parametrize("suffix", ["docx", "doc", "rtf", "odt", "pdf"])
def test_strikes_styles_and_tracked_deletions_in_each_format(suffix):
    document = sample(f"struck.{suffix}")  # LibreOffice converted the DOCX to the others
    assert kept(document) == ["Terms", "Fee fifty, underlined", "Notice is 60 days.", "Meal: ☒ Beef"]
    assert shown(document)[1:] == [
        "~~Struck by its paragraph style.~~",
        "Fee ~~forty~~ fifty, ~~twice~~ underlined",
        "Notice is ~~30~~60 days.",
        "Meal: ~~☐ Fish~~ ☒ Beef",
    ]


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_struck_cells_are_in_no_table(suffix):
    [table] = tables_in(DocumentRow("a"), sample(f"struck.{suffix}").blocks, "a")
    assert [column.values for column in table.columns] == [["Aspen", "Cedar"], [12, 9]]


@pytest.mark.parametrize(
    ("written", "left"),
    [
        ("Pay ~~40~~ 75, or **~~less~~** <del>than</del> <S>that</S>.", ["Pay 75, or."]),
        ('A <span style="text-decoration: line-through">b <span>c</span></span> d', ["A d"]),
        ("One ~~two\nthree~~ four", ["One\nfour"]),
        ("1. ~~Gone.~~\n2. Here.", ["2. Here."]),
        ("<del>\n\n# Old\n\nGone.\n\n</del>\n\nHere.", ["Here."]),
        ("|a|b|\n|-|-|\n|~~1~~ 2|3|", ["| a | b |\n| - | - |\n| 2 | 3 |"]),
        ("|~~a~~|~~b~~|\n|-|-|\n|~~1~~|~~2~~|", []),
    ],
)
def test_markdown(written, left):
    assert kept(read_file("a.md", written)) == left


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("a.md", "Use `~~x~~` or \\~~y~~, about ~~5 to ~~6."),
        ("a.md", "~~~\n~~x~~ <del>y</del>\n~~~"),
        ("a.md", "- Run:\n\n      a = ~~b~~"),
        ("a.txt", "It is ~~not~~ struck."),
        ("a.js", "const n = ~~a + b~~;"),
    ],
)
def test_literal_tildes_stay(name, written):
    assert kept(read_file(name, written)) == [written]


def test_a_struck_heading_is_in_no_path_and_no_title():
    document = read_file("a.md", "# Fees ~~2025~~ 2026\n\n## Boats\n\nOne.\n\n## ~~Caravans~~\n\nTwo.")
    assert document.title == "Fees 2026"
    assert [each.heading for each in document.blocks if each.kind == "text"] == [("Fees 2026", "Boats"), ("Fees 2026",)]


def test_html_by_tag_style_and_style_sheet():
    sheet = ".old, tr.void {text-decoration: line-through} p {text-decoration: none} .old.new {text-decoration: none}"
    page = f"""<style>/* .a {{}} */ {sheet} a:hover, p::odd {{text-decoration: line-through}}</style>
    <p class=old>Gone<p class="old new">Kept <a href=x>link</a></p><del><p>Two<ul><li>Three</ul></del>
    <p style="TEXT-DECORATION: red line-through">Four</p>
    <table><tr><th>a<th>b<tr class=void><td>1<td>2<tr><td>3<td>4"""
    assert kept(read_file("a.html", page)) == ["Kept link", "| a | b |\n| - | - |\n| 3 | 4 |"]


def test_mail_does_not_fall_back_on_a_plain_part_that_lacks_the_strike():
    old = "We meet on Monday in the large room, and lunch is served there."
    mail = (
        "MIME-Version: 1.0\nContent-Type: multipart/alternative; boundary=b\n\n"
        f"--b\nContent-Type: text/plain\n\n{old} Off.\n--b\nContent-Type: text/html\n\n<s>{old}</s> Off.\n--b--\n"
    )
    assert kept(read_file("a.eml", mail)) == ["Off."]


def test_pdf_lines_and_annotations_but_no_underline_or_rule():
    start, end = 72 + width("Pay "), 72 + width("Pay forty")
    page = [*(text(72, y, "Pay forty, fifty") for y in (100, 140, 180, 220, 260)), *grid([60, 300], [245, 270])]
    page += [rule(start, 97, end, 97), rule(start, 141, end, 141), rule(20, 177, 500, 177)]
    corners = " ".join(f"{x} {HEIGHT - y}" for y in (211, 223) for x in (start, end))
    mark = f"<< /Type /Annot /Subtype /StrikeOut /Rect [0 0 600 700] /QuadPoints [{corners}] >>"
    lines = "\n".join(shown(read(page, annotations=[mark]))).split("\n")
    assert " ".join(lines).split("Pay ")[1:] == [
        "~~forty~~, fifty ",
        "forty, fifty ",
        "forty, fifty ",
        "~~forty~~, fifty ",
        "forty, fifty",
    ]


def test_a_pdf_from_chromium_in_hebrew_arabic_and_english():
    blocks = shown(sample("chromium.pdf"))
    for typed in (
        'דמי המנוי הם 1,250 ש"ח לשנה (כולל מע"מ), והנחה של 15% ניתנת לסטודנטים.',
        "رسوم الاشتراك 1,250 ريال في السنة (شاملة الضريبة)، ويحصل الطلاب على خصم 15% فقط.",
        "رقم الطلب هو INV-1187 وسعره ٣٥٠ درهمًا في الإمارات.",
        "יש להתקין את Windows 11 Pro לפני 12.03.2026 ולשלוח דואר אל help@example.org היום.",
    ):
        assert typed in blocks and f"{typed} {typed}" in blocks  # the second is wrapped in a column
    assert "שעות הפתיחה של הספרייה הן ~~07:15~~ 08:30 עד 17:00 בימים ראשון עד חמישי." in blocks
    assert "| Item | Price |\n| - | - |\n| ~~Rope~~ | ~~12~~ |\n| Oar | ~~30~~35 |\n| Sail | 90 |" in blocks


def test_no_footer_stands_inside_a_sentence():
    first = "The tenant keeps the garden tidy and cuts the hedge twice a year. " * 2 + "The deposit is paid back within"
    foot = [text(72, 760, "Harbour Lettings, Quay Street")]
    pages = [*wrapped(72, 600, first), *foot], [text(72, 150, "ten days of the end of the lease."), *foot]
    assert kept(read(*pages)) == ["Harbour Lettings, Quay Street", first, "ten days of the end of the lease."]


@pytest.mark.parametrize(
    ("written", "left"),
    [
        ("Size: ☐ Small ☒ Medium ☐ Very large", ["Size: ☒ Medium"]),
        ("Size: [ ] Small [x] Large", ["Size: [x] Large"]),
        ("Do you smoke? Yes ☐ No ☒", ["Do you smoke?: No ☒"]),
        (
            "Is it a shell company? Yes ☐ No ☒ As of May it had shares.",
            ["Is it a shell company?: No ☒ As of May it had shares."],
        ),
        ("Smoker: ☒ Yes ☐ No Driver: ☐ Yes ☒ No", ["Smoker: ☒ Yes Driver: ☒ No"]),
        ("Smoker: ☐ Yes ☐ No", ["Smoker: Not ticked: Yes Not ticked: No"]),
        ("Room?\n\n☐ Single\n\n☒ Twin\n\n☐ Suite", ["Room?: ☒ Twin"]),
        ("☐ I agree. Send me offers.", ["Not ticked: I agree. Not ticked: Send me offers."]),
        ("I own a boat ☐", ["Not ticked: I own a boat"]),
        (
            "To do:\n\n- [x] Buy rope\n- [ ] Oil the\n  winch",
            ["To do:", "- [x] Buy rope", "- Not ticked: Oil the\n  winch"],
        ),
        (
            "|Asked|Yes|No|\n|-|-|-|\n|Pets|☐|☒|",
            ["| Asked | Yes | No |\n| - | - | - |\n| Pets | Not ticked | Ticked |"],
        ),
        ("An empty list is [ ] or `☐ a`.", ["An empty list is [ ] or `☐ a`."]),
        ("```\n- [ ] a\n```", ["```\n- [ ] a\n```"]),
    ],
)
def test_boxes(written, left):
    assert kept(read_file("a.md", written)) == left


def test_a_pdf_form():
    box = "/AP << /N << /Yes 3 0 R >> >> /FT /Btn"
    labels = [
        text(72, 100, "Plan:"),
        text(170, 100, "Monthly"),
        text(270, 100, "Yearly"),
        text(90, 160, "I own a boat."),
    ]
    fields = [
        widget(150, 100, f"{box} /Ff 32768 /T (a) /V /Off /AS /Off", 12),
        widget(250, 100, f"{box} /Ff 32768 /T (b) /V /Yes /AS /Yes", 12),
        widget(72, 160, f"{box} /T (c) /V /Off /AS /Off", 12),
    ]
    assert "\n".join(kept(read(labels, annotations=fields))) == "Plan: ☒ Yearly\nNot ticked: I own a boat."


def test_an_html_form():
    page = """<form><div><label for=a>Holder</label></div>
    <div><input id=a value=Varga></div><input type=password value=x>
    <p>Port: <select><option>Oban<option selected>Bergen</select><fieldset><legend>Cause</legend>
    <label><input type=radio>Fire</label><br><label><input type=radio checked>Flood</label></fieldset>
    <p><input type=checkbox> The police know.</form>"""
    left = ["Holder: Varga", "Port: Bergen", "Cause: ☒ Flood", "Not ticked: The police know."]
    assert kept(read_file("a.html", page)) == left


def test_word_controls_give_their_values_and_not_their_prompts():
    source = docx.Document()
    for label, settings, value in (("", "<w:text/>", "Oban"), ("Date: ", "<w:showingPlcHdr/>", "Click to enter")):
        content = f"<w:sdtContent><w:r><w:t>{value}</w:t></w:r></w:sdtContent>"
        control = f'<w:sdt {nsdecls("w")}><w:sdtPr><w:alias w:val="Port"/>{settings}</w:sdtPr>{content}</w:sdt>'
        source.add_paragraph(label)._p.append(parse_xml(control))
    assert kept(read_file("a.docx", saved(source))) == ["Port: Oban", "Date:"]


def test_a_struck_secret_is_still_a_secret():
    document = read_file("a.md", "~~ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8bC0eF2hJ4" + "~~")
    assert kept(document) == [] and secrets.reason_by_content(document.blocks)


def test_search_never_meets_it_and_show_has_it(library, docs):
    path = write(
        docs / "hall.md", "# Hall\n\n~~The deposit is\n200 euros.~~\n\nPay ~~now~~ 350 euros.\n\n- [ ] Sweep\n"
    )
    void = write(docs / "void.md", "~~Nothing in here holds any longer.~~\n")
    report = library.ingest(docs)
    assert (report.added, report.problems, report.warnings) == (2, [], [])
    [hit] = library.search("deposit", 10, mode="dense")
    assert (hit.text, hit.lines) == ("Pay 350 euros.\n\n- Not ticked: Sweep", (6, 8))
    [passage] = library.show(path)
    assert passage.text.startswith("~~The deposit is~~\n~~200 euros.~~\n\nPay ~~now~~ 350") and passage.lines == (3, 8)
    assert [each.text for each in library.show(void)] == ["~~Nothing in here holds any longer.~~"]
    assert library.ingest(docs).unchanged == 2
    library.remove(void, purge=True)
    assert not [file for file in library.home.rglob("*") if file.is_file() and b"holds any longer" in file.read_bytes()]


def test_an_empty_box_is_a_sentence_of_its_own():
    [read] = kept(read_file("a.txt", "☒ I need water.\n☐ I keep hens.\n☒ I have a shed."))
    assert [read[start:end] for start, end in sentence_spans(read)][1] == "Not ticked: I keep hens."
