"""What the viewer shows of a document: one page, as an image or as formatted blocks, with a quotation marked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from wellread.errors import WellreadError
from wellread.ingest import originals
from wellread.ingest.blocks import TABLE_HEADER_LINES, DocumentBlock
from wellread.ingest.ingester import Ingester
from wellread.ingest.locating import QuotedWords
from wellread.ingest.page_images import PageLayout
from wellread.ingest.readers import reader_for_name
from wellread.results import Citation
from wellread.server.citations import CitedSource
from wellread.server.formatting import Element, Emphasis, element_of, mark, without_markup
from wellread.store import documents
from wellread.store.documents import DocumentRow

PAGE_CHARACTERS, MOST_LINES = 20_000, 200  # on a page of a document that has no pages of its own
_UNITS = {"pdf": "Page", "image": "Page", "pptx": "Slide", "ppt": "Slide", "odf": "Slide"}  # of readers that count them
Blocks = list[DocumentBlock]


@dataclass
class DocumentView:
    number: int = 1
    count: int = 1
    unit: str = "Part"
    elements: list[Element] = field(default_factory=list)
    layout: PageLayout | None = None  # if the page is shown as an image
    cited_number: int | None = None
    is_marked: bool = False  # in `elements`
    sheets: dict[str, int] = field(default_factory=dict)  # the first page of each
    sheet: str | None = None
    no_original: str | None = None  # why
    no_image: str | None = None


def view_of(ingester: Ingester, row: DocumentRow, number: int | None, cited: CitedSource | None = None) -> DocumentView:
    """With no number, the cited page or the first. One past the end gives the last."""
    with ingester.database.reading() as connection:
        stored = [] if ingester.screen.withholds(row) else documents.blocks_of(connection, row.id)
    blocks = [DocumentBlock.from_stored(each) for each in stored]
    own, rest = _split(row, blocks)
    view, data = DocumentView(unit=_UNITS[str(row.reader)] if own else "Part"), None
    is_on_a_page = not cited or _is_on_a_page(cited.citation, rest)
    is_limited = cited is not None and not cited.opens_document
    if row.reader in originals.WITH_IMAGES or not is_limited:
        try:
            data = originals.bytes_of(ingester, row)
        except WellreadError as error:
            view.no_original = str(error)
    cited_page = (cited.citation.page or 1) if cited and own and is_on_a_page else None
    may_draw = not (cited and is_limited) or (cited.is_a_whole_page and cited_page)
    if data and row.reader in originals.WITH_IMAGES and may_draw:
        wanted = (None if is_limited else number) or cited_page or 1
        quotation = quotation_of(cited) if cited and wanted == cited_page else None
        try:
            view.layout = originals.layout_of(ingester, row, data, wanted, quotation)
        except WellreadError as error:
            view.no_image = str(error)
    emphasis = Emphasis()
    if data and row.reader == "docx":
        try:
            emphasis = Emphasis(originals.emphasis_of(ingester, data))
        except WellreadError as error:
            view.no_image = str(error)
    if cited and is_limited:
        pages, number = [list(_as_blocks(cited))], 1
    else:
        last = max(view.layout.pages if view.layout else 0, *own, 0)
        pages = [*(own.get(each, []) for each in range(1, last + 1)), *_paged(rest)] or [[]]
    drawn: dict[int, Element] = {}
    if cited:
        near = [(at, each) for at, page in enumerate(pages, 1) for each in page if _may_hold(each, cited.citation)]
        near = [each for each in near if not own or is_limited or (each[0] == cited_page or not cited_page)]
        drawn = {id(each): _element(row, each, emphasis) for _, each in near}
        quotation = quotation_of(cited, is_markdown=_is_markdown(row, cited.citation.heading))
        first = mark(list(drawn.values()), quotation, cited.citation.lines)
        view.is_marked = first is not None
        view.cited_number = near[first or 0][0] if near else min(cited_page or 1, len(pages))
    view.count, view.number = len(pages), min(number or view.cited_number or 1, len(pages))
    shown = pages[view.number - 1]
    view.elements = [drawn.get(id(each)) or _element(row, each, emphasis) for each in shown]
    if view.layout and view.number > view.layout.pages:  # an attachment's text
        view.layout = None
    if row.reader == "sheets" and not is_limited:
        for at, page in enumerate(pages, 1):
            if page and page[0].sheet:
                view.sheets.setdefault(page[0].sheet, at)
        view.sheet = shown[0].sheet if shown else None
    return view


def has_image(ingester: Ingester, row: DocumentRow, citation: Citation) -> bool:
    """Whether the citation's page is one of the file's own, and not of a file inside it."""
    with ingester.database.reading() as connection:
        blocks = [DocumentBlock.from_stored(each) for each in documents.blocks_of(connection, row.id)]
    return row.reader in originals.WITH_IMAGES and _is_on_a_page(citation, _split(row, blocks)[1])


def quotation_of(cited: CitedSource, *, is_markdown: bool = False) -> QuotedWords:
    """Without a table's header, which each of its chunks repeats."""
    text, words = cited.citation.text, cited.citation.quote or cited.citation.text
    is_table = cited.kinds[cited.place] == "table"
    top = sum(len(line) + 1 for line in text.split("\n")[:TABLE_HEADER_LINES]) if is_table else 0
    start = text.index(words) if (start := text.find(words, top)) < 0 else start
    end = start + len(words)
    parts = text[max(start, top) : end], text[top:start], text[end:]
    is_prose = is_markdown and cited.kinds[cited.place] != "code"
    return QuotedWords(*(map(without_markup, parts) if is_prose else parts))


def _split(row: DocumentRow, blocks: Blocks) -> tuple[dict[int, Blocks], Blocks]:
    """The file's own pages, and what follows them. The pages of a file inside another are not the outer one's."""
    if row.reader == "image" and not any(each.page for each in blocks):
        return {1: blocks}, []
    pages: dict[int, Blocks] = {}
    own = list(takewhile(lambda each: each.page and row.reader in _UNITS, blocks))
    for each in own:
        pages.setdefault(each.page or 1, []).append(each)
    return pages, blocks[len(own) :]


def _is_on_a_page(citation: Citation, rest: Blocks) -> bool:
    return not any(each.heading[:1] == tuple(citation.heading[:1]) for each in rest)


def _paged(blocks: Blocks) -> Iterator[Blocks]:
    """A sheet starts a page, and so does each further part of a long table, under its header."""
    page, size = Blocks(), 0
    for block in blocks:
        for at, part in enumerate(_in_parts(block)):
            is_full = size + len(part.text) > PAGE_CHARACTERS and size > PAGE_CHARACTERS / 2
            if page and (at or part.sheet != page[-1].sheet or (is_full and page[-1].kind != "heading")):
                yield page
                page, size = [], 0
            page.append(part)
            size += len(part.text)
    if page:
        yield page


def _in_parts(block: DocumentBlock) -> Iterator[DocumentBlock]:
    lines, top = (block.marked or block.text).split("\n"), TABLE_HEADER_LINES if block.kind == "table" else 0
    if len(lines) <= top + MOST_LINES:
        yield block
        return
    for start in range(top, len(lines), MOST_LINES):
        end = start + MOST_LINES
        text, origins = "\n".join(lines[:top] + lines[start:end]), block.origins[:top] + block.origins[start:end]
        yield replace(block, text=text, marked="", origins=origins, line=block.line and block.line + start - top)


def _may_hold(block: DocumentBlock, citation: Citation) -> bool:
    """A chunk of a table may stand under further headings, from rows that name the rows below."""
    heading = tuple(citation.heading)
    if (block.page, block.sheet) != (citation.page, citation.sheet):
        return False
    if block.heading != (heading[: len(block.heading)] if block.kind == "table" else heading):
        return False
    body = block.origins[TABLE_HEADER_LINES if block.kind == "table" else 0 :] or block.origins
    ends = [line for lines in body for line in lines]
    ends = ends or ([block.line, block.line + block.text.count("\n")] if block.line else [])
    return not (ends and citation.lines) or (min(ends) <= citation.lines[1] and citation.lines[0] <= max(ends))


def _as_blocks(cited: CitedSource) -> Iterator[DocumentBlock]:
    """The passages that a link alone opens."""
    above: tuple[str, ...] = ()
    for passage, kind in zip(cited.passages, cited.kinds, strict=True):
        if (heading := tuple(passage.heading)) not in (above, ()):
            yield DocumentBlock("heading", heading[-1], heading)
        above = heading
        yield DocumentBlock.from_stored(
            {"kind": kind, "text": passage.text, "heading": heading, "page": passage.page, "sheet": passage.sheet}
        )


def _element(row: DocumentRow, block: DocumentBlock, emphasis: Emphasis) -> Element:
    is_sheet = bool(block.sheet) or row.reader == "csv"
    return element_of(block, emphasis, is_markdown=_is_markdown(row, block.heading), numbers_rows=is_sheet)


def _is_markdown(row: DocumentRow, heading: Sequence[str]) -> bool:
    """An archive's member stands under its name."""
    member = reader_for_name(heading[0]) if row.reader == "zip" and heading else None
    return (member.name if member else row.reader) in ("markdown", "notebook")
