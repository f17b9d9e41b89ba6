"""One page's paragraphs and tables, in reading order."""

import logging
import re
from collections import Counter
from collections.abc import Iterable

from wellread.ingest.readers.pdf import bidi
from wellread.ingest.readers.pdf.columns import regions
from wellread.ingest.readers.pdf.grids import with_ruled_tables
from wellread.ingest.readers.pdf.lines import in_rows, whole
from wellread.ingest.readers.pdf.pages import Page
from wellread.ingest.readers.pdf.paragraphs import joined, runs_on
from wellread.ingest.readers.pdf.shapes import Box, Item, Paragraph, Span, Table, letters
from wellread.ingest.readers.pdf.tables import items_of
from wellread.ingest.readers.table_heads import Rows, has_amounts

log = logging.getLogger(__name__)


def lay_out(page: Page) -> list[Item]:
    items = _arranged(page)
    if _loses_text(page, items):
        log.debug("Page %d is read in the order of its content stream, since its layout lost text", page.number)
        items = [Paragraph(joined(line.strip() for line in page.text.splitlines()))]
    for item in items:
        if isinstance(item, Paragraph):
            item.is_plain = page.is_hidden
    _place_entries(items, page.entries)
    printed = letters(" ".join(map(text_of, items))) if page.recognised else ""
    scanned = [_scanned(each) for each in page.recognised]
    items += [each for each in scanned if not (own := letters(text_of(each))) or own not in printed]
    return [item for item in items if text_of(item).strip()]


def _scanned(found: str | Rows) -> Item:
    if isinstance(found, str):
        return Paragraph(joined(map(str.strip, found.splitlines())))
    header, *rows = found
    columns = [(float(at), at + 1.0) for at in range(len(header))]
    is_sure = any(header) and any(map(has_amounts, rows))
    return Table(rows, Box(0, 0, 0, 0), columns, header if any(header) else None, is_sure)


def text_of(item: Item) -> str:
    if isinstance(item, Table):
        return " ".join(cell for row in (item.header or [], *item.rows) for cell in row)
    return item.text


def _arranged(page: Page) -> list[Item]:
    set_aside = {id(span) for span in (*page.furniture, *page.repeated)}
    spans = [span for row in page.rows for span in row if id(span) not in set_aside]
    turned = [(turns, span) for turns, rows in page.turned.items() for row in rows for span in row]
    stand_ins = [_upright(span, turns) for turns, span in turned]
    spans, outside_tables = with_ruled_tables(spans, stand_ins, page.rules)
    is_right_to_left = bidi.runs_leftwards(page.text)
    items = _in_order(spans, is_right_to_left)
    left_over = {span.order for span in outside_tables}
    for direction in page.turned:
        beside = [span for turns, span in turned if turns == direction and span.order in left_over]
        items += map(_as_aside, _in_order(beside, is_right_to_left))
    for line in map(whole, in_rows({id(span): span for span in page.repeated}.values())):
        is_at_top = line.baseline < (page.box.top + page.box.bottom) / 2
        above = sum(item.box.bottom < line.baseline for item in items[:4])
        items.insert(above if is_at_top else len(items), Paragraph(line.text, line.box, is_furniture=True))
    return [*items, Paragraph(page.slanted)] if page.slanted else items


def _upright(span: Span, turns: int) -> Span:
    """Where turned text lies among the rest, so that it can be found in a table's cell."""
    box = span.box.turned(-turns)
    return Span([], span.text, box.left, box.right, (box.top + box.bottom) / 2, span.style, span.order)


def _as_aside(item: Item) -> Item:
    return Paragraph(item.text) if isinstance(item, Paragraph) else item


def _in_order(spans: list[Span], is_right_to_left: bool) -> list[Item]:
    items: list[Item] = []
    for region in regions(spans, is_right_to_left):
        first, *rest = items_of(region)
        last = items[-1] if items else None
        if isinstance(last, Paragraph) and isinstance(first, Paragraph) and runs_on(last, first):
            last.text, last.lines = joined((last.text, first.text)), last.lines + first.lines
            items += rest
        else:
            items += (first, *rest)
    return items


def _loses_text(page: Page, items: list[Item]) -> bool:
    """By letters and digits, since words are rightly joined and parted."""
    kept = _characters([*map(text_of, items), *(span.text for span in page.furniture)])
    return bool(_characters([page.text]) - kept)


def _characters(texts: Iterable[str]) -> Counter[str]:
    return Counter(re.sub(r"[\W_]+", "", "".join(texts)))


def _place_entries(items: list[Item], entries: list[Paragraph]) -> None:
    """Each after the last printed text that begins above it, and so under the right heading."""
    tops = [(item.box.top, index) for index, item in enumerate(items, 1) if any(item.box)]
    after: dict[int, list[Paragraph]] = {}
    for entry in entries:
        after.setdefault(max((index for top, index in tops if top < entry.box.bottom), default=0), []).append(entry)
    for index in sorted(after, reverse=True):
        items.insert(index, Paragraph("\n".join(entry.text for entry in after[index])))
