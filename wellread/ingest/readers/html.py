"""HTML: the text that a reader of the page would see, without its menus."""

import datetime
import re
from collections import Counter
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from wellread.decoding import clean, decode_markup
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document, Outline, table_text
from wellread.ingest.readers.html_boilerplate import remove_boilerplate
from wellread.ingest.readers.html_markup import write_out
from wellread.ingest.readers.office.styles import counter_text
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.table_heads import Rows, headed, with_header_of, without_header

_SELF_CLOSED = re.compile(r"""<(?!br\b)([a-zA-Z][\w:-]*+)((?:"[^"<]*"|'[^'<]*'|[^<>"'/]|/(?!>))*+)/>""")
_ROW = re.compile(r"(?i)<tr[\s>]")
_IS_XHTML = re.compile(r"\s*<\?xml|.{0,500}http://www.w3.org/1999/xhtml", re.DOTALL)
_UNSEEN = frozenset(
    "script style template head title svg iframe select datalist noscript noframes rt rp annotation".split()  # noqa: SIM905
)
_LAYOUT = "table, h1, h2, h3, pre"  # a table that holds these arranges the page, and is no table of data
_WIDEST_SPAN, _PLACES_PER_CELL, _LONGEST_REPEATED = 1000, 50, 300
_PICTURE_FILE = re.compile(r"(?i)\S*\.(png|jpe?g|gif|svg|webp)")  # converters give it as the description
_PUBLISHED = 'meta[property="article:published_time"], meta[itemprop="datePublished"], meta[name="date" i]'


def read(source: Source) -> Document:
    markup, warnings = decode_markup(source.data)
    document = read_page(source, markup)
    document.warnings += warnings
    return document


def read_page(source: Source, markup: str) -> Document:
    """A page of a site, without what surrounds its own text."""
    source.expect_rows(markup.count("<"), _ROW.finditer(markup))
    page = parse_html(closed_tags(markup) if _IS_XHTML.match(markup) else markup)
    source.count_rows(len(page.css("tr")))
    has_scripts = page.css_first("script") is not None
    if page.body:
        page.body.strip_tags(["script", "style"])
        # Some sites send their text for browsers without scripts, and build the visible page from it.
        spare = sum(len(node.text(strip=True)) for node in page.body.css("noscript"))
        if spare > 200 and spare * 2 > len(page.body.text(strip=True)):
            page.body.unwrap_tags(["noscript"])
        remove_boilerplate(page.body)
    document = _read_tree(page)
    document.date = _published(page)
    if has_scripts and all(block.text == document.title for block in document.blocks):
        document.warnings.append("it has no text but what its scripts would fetch; print it to PDF from a browser")
    return document


def read_markup(markup: str) -> Document:
    """All that is visible, for converted documents, books and mail."""
    return _read_tree(parse_html(markup))


def parse_html(markup: str) -> LexborHTMLParser:
    refuse_deep_nesting(markup)
    page = LexborHTMLParser(markup)
    write_out(page)
    return page


def closed_tags(xhtml: str) -> str:
    """To an HTML parser `<title/>` only opens, and swallows the rest."""
    return _SELF_CLOSED.sub(r"<\1\2></\1>", xhtml)


def _published(page: LexborHTMLParser) -> datetime.date | None:
    named = page.css_first(_PUBLISHED)
    try:
        return datetime.date.fromisoformat((named.attributes.get("content") or "")[:10]) if named else None
    except ValueError:
        return None  # other forms can be misread, and the file's own date serves


def _read_tree(page: LexborHTMLParser) -> Document:
    outline = Outline()
    add_page(outline, page)
    named = page.css_first("head > title")
    title = " ".join(clean(named.text()).split()) if named else None
    if title and not outline.blocks:
        outline.add("text", title)
    # A page's <title> is often its heading and the site's name; both would crowd each chunk.
    repeats_heading = outline.title is not None and outline.title in (title or outline.title)
    return Document(outline.blocks, outline.title if repeats_heading else title or None)


def add_page(outline: Outline, page: LexborHTMLParser) -> None:
    pending = list[str]()
    marker, numbers, styles = "", list[int | None](), list[str]()  # for each open list, its next number and its type

    def end_paragraph() -> None:
        nonlocal marker
        if text := _tidy(pending):
            outline.add("text", marker + text)
            marker = ""
        pending.clear()

    for node, entering in _walk(page.body, whole=True):
        if node.tag not in BLOCK_TAGS:
            pending.append(_inline_text(node, entering))
            continue
        end_paragraph()
        if node.tag in ("ol", "ul"):
            numbers = [*numbers, _first_number(node)] if entering else numbers[:-1]
            styles = [*styles, node.attributes.get("type") or "1"] if entering else styles[:-1]
        elif node.tag == "li":
            marker = "- " if entering else ""
            if entering and numbers and (number := numbers[-1]) is not None:
                marker, numbers[-1] = f"{counter_text(number, styles[-1])}. ", number + 1
        elif entering and _is_read_whole(node):
            _add_whole(outline, node)
    end_paragraph()


def _first_number(list_: LexborNode) -> int | None:
    if list_.tag == "ul":
        return None
    start = (list_.attributes.get("start") or "").strip()
    return int(start[:9]) if start.isdecimal() else 1


def _walk(top: LexborNode | None, *, whole: bool = False) -> Iterator[tuple[LexborNode, bool]]:
    """Enter and leave each visible node. With `whole`, headings, code and tables are not descended into."""
    stack = [(top, True)] if top is not None else []
    while stack:  # not recursion: pages nest deeper than Python does
        node, entering = stack.pop()
        if entering and _is_hidden(node):
            continue
        yield node, entering
        if entering and node.is_element_node:
            stack.append((node, False))
            if not (whole and _is_read_whole(node)):
                stack += [(child, True) for child in reversed(list(node.iter(include_text=True)))]


def _is_hidden(node: LexborNode) -> bool:
    if not node.is_element_node:
        return not node.is_text_node
    attributes = node.attributes
    if node.tag in _UNSEEN:
        return True
    is_undisplayed = "display:none" in (attributes.get("style") or "").replace(" ", "").lower()
    return node.tag != "body" and (is_undisplayed or attributes.get("hidden", "until-found") != "until-found")


def _is_read_whole(node: LexborNode) -> bool:
    if node.tag != "table":
        return node.tag in ("pre", "h1", "h2", "h3", "h4", "h5", "h6")
    rows = _rows(node)
    is_grid = len(rows) > 1 and any(len(_cells(row)) > 1 for row in rows)
    return is_grid and not any(row.css_first(_LAYOUT) for row in rows)


def _add_whole(outline: Outline, node: LexborNode) -> None:
    if node.tag == "pre":
        pieces = ("\n" if part.tag == "br" else part.text_content or "" for part, entering in _walk(node) if entering)
        outline.add("code", clean("".join(pieces)).strip("\n"))
    elif node.tag == "table":
        for caption in node.css("caption"):
            outline.add("text", _text_of(caption))
        grid = [row for row in _grid(node) if any(row)]
        while len(grid) > 1 and len(set(filter(None, grid[0]))) == 1 and all(grid[0]):  # a title across the top
            outline.add("text", grid.pop(0)[0])
        titles, grid = _headed(node, grid)
        for title in titles:
            outline.add("text", title)
        if grid:
            outline.add("table", table_text(grid))
    else:
        outline.heading(int(str(node.tag)[1]), _text_of(node).strip("¶\u200b "))


def _headed(table: LexborNode, grid: Rows) -> tuple[list[str], Rows]:
    """What the markup says of the header counts before what the cells suggest."""
    rows = [row for row in _rows(table) if row.text(strip=True)]
    rows = rows[max(len(rows) - len(grid), 0) :]  # without the titles
    tags = [[cell.tag for cell in _cells(row)] for row in rows[:5]]
    is_head = [set(each) == {"th"} or _is_in_head(row) for row, each in zip(rows, tags, strict=False)]
    if len(grid) > 1 and tags[:2] == [["th", "td"]] * 2 and not is_head[0] and grid[0][0]:
        return [], without_header(grid)
    depth = min(is_head.index(False), len(grid)) if False in is_head else 0
    # A row of one cell below the header opens a section.
    while depth > 1 and len(set(filter(None, grid[depth - 1]))) == 1:
        depth -= 1
    return ([], with_header_of(grid, depth)) if depth > 1 else headed(grid)


def _is_in_head(row: LexborNode) -> bool:
    return row.parent is not None and row.parent.tag == "thead"


def _rows(table: LexborNode) -> list[LexborNode]:
    return [row for part in table.iter() for row in part.iter() if row.tag == "tr" and not _is_hidden(row)]


def _cells(row: LexborNode) -> list[LexborNode]:
    return [cell for cell in row.iter() if cell.tag in ("td", "th")]


def _grid(table: LexborNode) -> list[list[str]]:
    """Rows of cell texts. A merged cell's text stands in each place that it covers, so columns stay true."""
    rows = _rows(table)
    places: list[dict[int, str]] = [{} for _ in rows]
    starts = set[int]()
    spare = _WIDEST_SPAN * 10 + _PLACES_PER_CELL * sum(len(_cells(row)) for row in rows)  # bounds what spans can cost
    for number, row in enumerate(rows):
        column = 0
        for cell in _cells(row):
            while column in places[number]:
                column += 1
            text = _text_of(cell)
            width, height = _span(cell, "colspan"), min(_span(cell, "rowspan"), len(rows) - number)
            if width * height > spare:
                width = height = 1
            spare -= width * height - 1
            repeated = text if len(text) <= _LONGEST_REPEATED else ""
            for covered in places[number : number + height]:
                covered.update(dict.fromkeys(range(column, column + width), repeated))
            places[number][column] = text
            starts.add(column)
    # A column in which no cell starts comes from a span that is wider than the table.
    columns = sorted(starts)
    return [[row.get(column, "") for column in columns] for row in places]


def _span(cell: LexborNode, name: str) -> int:
    written = (cell.attributes.get(name) or "").strip()
    return min(max(int(written[:6]), 1), _WIDEST_SPAN) if written.isdecimal() else 1


def _text_of(top: LexborNode) -> str:
    parts = ("\n" if node.tag in BLOCK_TAGS else _inline_text(node, entering) for node, entering in _walk(top))
    return _tidy(list(parts))


def _inline_text(node: LexborNode, entering: bool) -> str:
    if not entering:
        return ""
    if node.is_text_node:
        return re.sub(r"\s+", " ", node.text_content or "")
    if node.tag == "img":
        described = node.attributes.get("alt") or ""
        return " " if _PICTURE_FILE.fullmatch(described) else f" {described} "
    if node.tag == "sup" and node.text().lstrip("-−").isdecimal():
        return "^"  # or 10 to the 6th would read as 106
    return "\n" if node.tag == "br" else ""


def _tidy(parts: list[str]) -> str:
    lines = (" ".join(line.split()) for line in clean("".join(parts)).split("\n"))
    return "\n".join(line for line in lines if line)


# --- Refusing HTML that is nested too deep. Parsing costs the square of the depth, and the parser has no limit.

DEEPEST = 10_000
_TAG = re.compile(
    r"""(?isx) <!--.*?(?:-->|\Z) | <(script|style|textarea|title)\b.*?(?:</\1|\Z)
    | <(?P<end>/?)(?P<name>[a-z][^\s/<>]*+)(?P<rest>[^<>]*+)"""
)
_VOID = frozenset(
    "area base basefont body br col embed frame head hr html img input keygen link meta param source track wbr".split()  # noqa: SIM905
)
BLOCK_TAGS = frozenset(
    """address article aside blockquote body button caption center dd details dialog div dl dt fieldset figcaption
    figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol p pre section summary table tbody td tfoot
    th thead tr ul""".split()  # noqa: SIM905
)
_CELLS, _HEADINGS = {"p", "li", "td", "th"}, {"p", "h1", "h2", "h3", "h4", "h5", "h6"}
# What a start tag closes, since these need no end tag. Any other block closes a paragraph.
_CLOSES = {"li": {"p", "li"}, "td": _CELLS, "th": _CELLS, "tr": _CELLS | {"tr"}}
_CLOSES |= dict.fromkeys(("dd", "dt"), {"p", "dd", "dt"}) | dict.fromkeys(_HEADINGS - {"p"}, _HEADINGS)  # noqa: RUF024
_CLOSES |= dict.fromkeys(("tbody", "thead", "tfoot"), _CELLS | {"tr", "tbody", "thead", "tfoot"})
_NEVER_NESTED = {"a", "option", "optgroup", "rt", "rp", "nobr"}


def refuse_deep_nesting(markup: str) -> None:
    """One pass that follows the open blocks, and counts the inline elements that are open in each."""
    if markup.count("<") <= DEEPEST:
        return
    blocks, open_blocks, depth = [("", dict[str, int]())], Counter[str](), 0

    def close_block() -> str:
        nonlocal depth
        name, inline = blocks.pop()
        open_blocks[name] -= 1
        depth -= 1 + sum(inline.values())
        return name

    for tag in _TAG.finditer(markup):
        if not (name := (tag["name"] or "").lower()) or name in _VOID:
            continue
        if name not in BLOCK_TAGS:
            before = blocks[-1][1].get(name, 0)
            if tag["end"]:
                now = max(before - 1, 0)
            else:
                now = 1 if name in _NEVER_NESTED else before + (not tag["rest"].endswith("/"))
            blocks[-1][1][name], depth = now, depth + now - before
        elif tag["end"]:
            while open_blocks[name] and close_block() != name:
                pass
        else:
            while blocks[-1][0] in _CLOSES.get(name, ("p",)):
                close_block()
            blocks.append((name, {}))
            open_blocks[name] += 1
            depth += 1
        if depth > DEEPEST:
            raise UnreadableError(f"its HTML is nested more than {DEEPEST:,} deep; print it to PDF from a browser")
