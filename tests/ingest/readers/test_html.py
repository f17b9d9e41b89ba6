from wellread.ingest.readers import READERS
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
