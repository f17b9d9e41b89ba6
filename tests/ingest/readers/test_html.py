import datetime

import pytest

from tests.ingest.readers.parts_support import texts
from tests.support import prose
from wellread.ingest.readers import READERS
from wellread.ingest.readers.html import read_markup
from wellread.ingest.readers.source import Source


def body(document):
    return [(block.kind, block.heading, block.text) for block in document.blocks if block.kind != "heading"]


def html(markup, encoding="utf-8"):
    return READERS["html"].read(Source(markup.encode(encoding), ".html"))


def test_html_gives_what_a_visitor_reads():
    document = html(
        """<title>Ferries | Harbour site</title><style>p {}</style><nav>Home</nav><script>track()</script>
        <h1>Ferries</h1><p>Leaves at <b>six</b>teen&nbsp;past,
        daily.<br>Costs 10<sup>3</sup> &amp; more.<!-- note --></p><p hidden>Draft</p>
        <h2>Rules</h2><ul><li><p>No bikes</p><li>No dogs<ol start=3><li>Big<li>Wet</ol></ul>
        loose text<pre>a\n  b</pre>"""
    )
    assert document.title == "Ferries"
    assert body(document) == [
        ("text", ("Ferries",), "Leaves at sixteen past, daily.\nCosts 10^3 & more."),
        ("text", ("Ferries", "Rules"), "- No bikes"),
        ("text", ("Ferries", "Rules"), "- No dogs"),
        ("text", ("Ferries", "Rules"), "3. Big"),
        ("text", ("Ferries", "Rules"), "4. Wet"),
        ("text", ("Ferries", "Rules"), "loose text"),
        ("code", ("Ferries", "Rules"), "a\n  b"),
    ]


def test_merged_cells_keep_their_columns():
    document = html(
        """<table><caption>Fares</caption><tr><th colspan=3>Summer<tr><th>Route<th>Class<th>Fare
        <tr><td rowspan=2>North<td>Deck<td>4<tr><td><p>Inner</p><p>cabin</p><td>9</table>"""
    )
    assert [block.text for block in document.blocks] == [
        "Fares",
        "Summer",
        "| Route | Class | Fare |\n| - | - | - |\n| North | Deck | 4 |\n| North | Inner cabin | 9 |",
    ]


def test_a_table_that_lays_out_the_page_is_read_as_the_page():
    document = html("<table><tr><td>Menu<td><h1>News</h1><p>Story.<tr><td>Foot<td>Note</table>")
    assert ("text", ("News",), "Story.") in body(document)


def test_deep_nesting_and_a_declared_code_page_are_read():
    document = html('<meta charset="windows-1250">' + "<div>" * 3000 + "Łódź", "cp1250")
    assert (body(document), document.warnings) == ([("text", (), "Łódź")], [])


STORY = prose(1, 8)
LINKS = "<ul>" + "".join(f"<li><a href=/{name}>{name}</a>" for name in ("Home", "Shop", "About", "Jobs")) + "</ul>"


@pytest.mark.parametrize(
    "layout",
    [
        "<header><h1>Site</h1>LINKS</header><main>TEXT</main><aside>Our other boats</aside><footer>Pier 4</footer>",
        "<div class=mainNav>LINKS</div><div>TEXT</div><div id=footer>© 2024 Harbour</div>",
        "<div role=navigation>Menu</div><article>TEXT<div class=share-buttons>LINKS</div></article>",
        "<div>LINKS</div><div>TEXT</div><div>LINKS</div>",
        "<table><tr><td>LINKS<td>TEXT</table>",
        "<div id=cookie-banner>We use cookies to learn which of our pages you like best.<button>OK</button></div>TEXT",
        "<div class='page has-sidebar'><div id=content>TEXT</div><div class=sidebar>About me</div></div>",
        "<nav>TEXT",
        "<div id=app></div><noscript>TEXT</noscript>",
    ],
)
def test_what_surrounds_the_text_is_left_out(layout):
    document = html(layout.replace("LINKS", LINKS).replace("TEXT", f"<h1>Tides</h1><p>{STORY}</p>"))
    assert [block.text for block in document.blocks] == ["Tides", STORY]


@pytest.mark.parametrize(
    "part",
    [
        "<div class=menu><p>Soup 4<p>Shop special 9</div>",
        "<section id=cookies><h2>Cookies</h2><p>The Shop sets one.<button>Copy</button></section>",
        "<aside class=sidebar>The Shop is shut on Sundays.</aside>",
        "<footer class=footnotes>1. Ask at the Shop. © Ann</footer>",
        "<header><h2><a href=/a>Shop news</a></h2><a href=/b>Ann</a> <a href=/c>May</a></header>",
        f"<h2>See also</h2>{LINKS}",
        "<table><tr><th>Page<th>Use<tr><td class=nav><a href=a>Shop</a> <a href=b>Jobs</a><td>Much</table>",
    ],
)
@pytest.mark.parametrize("around", ["{}", "<main>{}</main>"])
def test_real_text_stays_whatever_it_is_called(part, around):
    assert "Shop" in " ".join(block.text for block in html(around.format(f"<p>{STORY}</p>{part}")).blocks)


def test_a_page_of_links_and_a_converted_document_keep_everything():
    assert len(html(f"<nav>{LINKS}</nav>").blocks) == 4
    assert texts(read_markup(f"<nav>Contents</nav><p>{STORY}<footer>© Ann</footer>")) == ["Contents", STORY, "© Ann"]


def test_the_date_of_publication_is_used_and_an_empty_shell_is_named():
    dated = html('<meta property="article:published_time" content="2024-03-04T10:00Z"><p>Text')
    assert dated.date == datetime.date(2024, 3, 4)
    assert "scripts" in html("<title>App</title><div id=root></div><script src=a.js></script>").warnings[0]


def test_spans_add_no_columns_of_their_own():
    table = "<table><tr><th>a<th>b" + "<tr><td>1<td colspan=999>2" * 2
    assert texts(html(table)) == ["| a | b |\n| - | - |\n| 1 | 2 |\n| 1 | 2 |"]


@pytest.mark.parametrize(
    ("rows", "header"),
    [
        (
            "<tr><td rowspan=2>Port<td colspan=2>2024<tr><td>In<td>Out<tr><td>Oslo<td>1<td>2",
            "Port | 2024 In | 2024 Out",
        ),
        ("<thead><tr><td>Port<td>Dues<tr><td>name<td>EUR<tbody><tr><td>Oslo<td>1", "Port name | Dues EUR"),
        ("<tr><th>Port<th>Dues<tr><th colspan=2>Norway<tr><td>Oslo<td>1", "Port | Dues"),
        ("<tr><th>Born<td>1980<tr><th>Role<td>Pilot", " | "),
    ],
    ids=["merged", "two rows in its head", "above a section", "names beside values"],
)
def test_a_tables_header_is_whole_and_holds_no_values(rows, header):
    assert html(f"<table>{rows}</table>").blocks[0].text.split("\n")[0] == f"| {header} |"


def test_crossed_out_text_is_left_out_and_a_file_name_describes_nothing():
    assert texts(html('<p>Now <del>100</del> 80 euros<img alt="images/a01.png">')) == ["Now 80 euros"]
