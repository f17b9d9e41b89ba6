"""One page's paragraphs and tables, in reading order."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from statistics import median

from wellread.ingest.readers.pdf.model import (
    Box,
    Item,
    PdfParagraph,
    PdfTable,
    Row,
    Span,
    is_figure,
    letters,
    runs_leftwards,
)
from wellread.ingest.readers.pdf.pages import Page
from wellread.ingest.readers.pdf.ruled_tables import with_ruled_tables
from wellread.ingest.readers.pdf.tables import items_of
from wellread.ingest.readers.pdf.text import in_rows, joined, runs_on, whole
from wellread.ingest.readers.table_heads import Rows, has_amounts

log = logging.getLogger(__name__)


def lay_out(page: Page) -> list[Item]:
    items = _arranged(page)
    if _loses_text(page, items):
        log.debug("Page %d is read in the order of its content stream, since its layout lost text", page.number)
        items = [PdfParagraph(joined(line.strip() for line in page.text.splitlines()))]
    for item in items:
        if isinstance(item, PdfParagraph):
            item.is_plain = page.is_hidden
    _place_entries(items, page.entries)
    _drop_labels(items, page.entries)
    printed = letters(" ".join(map(text_of, items))) if page.recognised else ""
    scanned = [_scanned(each) for each in page.recognised]
    items += [each for each in scanned if not (own := letters(text_of(each))) or own not in printed]
    return [item for item in items if text_of(item).strip()]


def _scanned(found: str | Rows) -> Item:
    if isinstance(found, str):
        return PdfParagraph(joined(map(str.strip, found.splitlines())))
    header, *rows = found
    columns = [(float(at), at + 1.0) for at in range(len(header))]
    is_sure = any(header) and any(map(has_amounts, rows))
    return PdfTable(rows, Box(0, 0, 0, 0), columns, header if any(header) else None, is_sure)


def text_of(item: Item) -> str:
    if isinstance(item, PdfTable):
        return " ".join(cell for row in (item.header or [], *item.rows) for cell in row)
    return item.text


def _arranged(page: Page) -> list[Item]:
    set_aside = {id(span) for span in (*page.headers_footers, *page.repeated)}
    spans = [span for row in page.rows for span in row if id(span) not in set_aside]
    turned = [(turns, span) for turns, rows in page.turned.items() for row in rows for span in row]
    stand_ins = [_upright(span, turns) for turns, span in turned]
    spans, outside_tables = with_ruled_tables(spans, stand_ins, page.rules)
    is_right_to_left = runs_leftwards(page.text)
    items = _in_order(spans, is_right_to_left)
    left_over = {span.order for span in outside_tables}
    for direction in page.turned:
        beside = [span for turns, span in turned if turns == direction and span.order in left_over]
        items += map(_as_aside, _in_order(beside, is_right_to_left))
    for line in map(whole, in_rows({id(span): span for span in page.repeated}.values())):
        is_at_top = line.baseline < (page.box.top + page.box.bottom) / 2
        above = sum(item.box.bottom < line.baseline for item in items[:4])
        items.insert(above if is_at_top else len(items), PdfParagraph(line.text, line.box, is_header_or_footer=True))
    return [*items, PdfParagraph(page.slanted)] if page.slanted else items


def _upright(span: Span, turns: int) -> Span:
    """Where turned text lies among the rest, so that it can be found in a table's cell."""
    box = span.box.turned(-turns)
    return Span([], span.text, box.left, box.right, (box.top + box.bottom) / 2, span.style, span.order)


def _as_aside(item: Item) -> Item:
    return PdfParagraph(item.text) if isinstance(item, PdfParagraph) else item


def _in_order(spans: list[Span], is_right_to_left: bool) -> list[Item]:
    items: list[Item] = []
    for region in regions(spans, is_right_to_left):
        first, *rest = items_of(region)
        last = items[-1] if items else None
        if isinstance(last, PdfParagraph) and isinstance(first, PdfParagraph) and runs_on(last, first):
            last.text, last.lines = joined((last.text, first.text)), last.lines + first.lines
            items += rest
        else:
            items += (first, *rest)
    return items


def _loses_text(page: Page, items: list[Item]) -> bool:
    """By letters and digits, since words are rightly joined and parted."""
    kept = _characters([*map(text_of, items), *(span.text for span in page.headers_footers)])
    return bool(_characters([page.text]) - kept)


def _characters(texts: Iterable[str]) -> Counter[str]:
    return Counter(re.sub(r"[\W_]+", "", "".join(texts)))


def _place_entries(items: list[Item], entries: list[PdfParagraph]) -> None:
    """Each after the last printed text that begins above it, and so under the right heading."""
    tops = [(item.box.top, index) for index, item in enumerate(items, 1) if any(item.box)]
    after: dict[int, list[PdfParagraph]] = {}
    for entry in entries:
        after.setdefault(max((index for top, index in tops if top < entry.box.bottom), default=0), []).append(entry)
    for index in sorted(after, reverse=True):
        items.insert(index, PdfParagraph("\n".join(entry.text for entry in after[index])))


def _drop_labels(items: list[Item], entries: list[PdfParagraph]) -> None:
    """A label that stands alone would be quoted without its value, and its entry repeats it."""
    labels = {entry.text.partition(": ")[0] for entry in entries if ": " in entry.text}
    for item in items if labels else ():
        if isinstance(item, PdfParagraph) and item.style:
            item.text = "\n".join(line for line in item.text.split("\n") if line.rstrip(":_ ") not in labels)


# --- Reading order: a page's rows, cut at the gutters between columns of text and not at those of a table.

_NARROWEST_COLUMN = 6  # ems
_MOST_GUTTERS_TRIED, _DEEPEST_CUT = 12, 12


def regions(spans: Sequence[Span], is_right_to_left: bool, depth: int = 0) -> Iterator[list[Row]]:
    """Each is read from its top to its bottom."""
    rows = in_rows(spans)
    found = [(start, end, x) for x in _gutters(spans) for start, end in _in_columns(rows, x)] if rows else []
    if not found or depth > _DEEPEST_CUT:
        yield from [rows] if rows else []
        return
    start, end, x = max(found, key=lambda cut: (cut[1] - cut[0], -cut[2]))
    beside = [span for row in rows[start:end] for span in row]
    sides = [[span for span in beside if span.left < x], [span for span in beside if span.left >= x]]
    above, below = ([span for row in part for span in row] for part in (rows[:start], rows[end:]))
    for part in (above, *(sides[::-1] if is_right_to_left else sides), below):
        yield from regions(part, is_right_to_left, depth + 1)


def _is_wordy(span: Span) -> bool:
    is_wide = span.right - span.left > _NARROWEST_COLUMN * span.style.size
    return is_wide and (span.table is not None or 2 * sum(map(str.isalpha, span.text[:40])) > len(span.text[:40]))


def _gutters(spans: Sequence[Span]) -> list[float]:
    """Just before the places where lines of text begin."""
    margin = min(span.left for span in spans)
    later = (span for span in spans if span.left - margin > _NARROWEST_COLUMN * span.style.size)
    starts = Counter(span.left // 2 * 2 - 2 for span in later if _is_wordy(span))
    return [x for x, _ in starts.most_common(_MOST_GUTTERS_TRIED)]


def _in_columns(rows: list[Row], x: float) -> Iterator[tuple[int, int]]:
    """The runs of rows in which `x` lies between two columns."""
    start = 0
    for is_crossed, group in groupby(rows, lambda row: any(span.left < x < span.right for span in row)):
        run = list(group)
        if not is_crossed and _is_two_sided(run, x):
            parts = [(a, b) for a, b in _drawn_together(run) if b - a > 1 and _is_two_sided(run[a:b], x)]
            if _are_rows_of_a_table(run, parts, x):
                parts = []
            elif not (parts := [(a, b) for a, b in parts if _are_columns(run[a:b], x)]) and _are_columns(run, x):
                parts = [_without_strays(run, x)]
            for first, end in parts:
                while first and run[first - 1][-1].left < x:
                    first -= 1
                while end < len(run) and run[end][0].left >= x:
                    end += 1
                yield start + first, start + end
        start += len(run)


def _are_rows_of_a_table(rows: list[Row], parts: list[tuple[int, int]], x: float) -> bool:
    """Long cells wrap as columns do, but the stream draws them a few lines at a time."""
    level = sum(_is_two_sided([list(filter(_is_wordy, rows[start])) or rows[start][:1]], x) for start, _ in parts)
    return (level > 1 or len(parts) > 2) and all(end - start < 12 for start, end in parts)


def _is_two_sided(rows: list[Row], x: float) -> bool:
    return any(row[0].left < x for row in rows) and any(row[-1].left >= x for row in rows)


def _drawn_together(rows: list[Row]) -> Iterator[tuple[int, int]]:
    """The rows, cut wherever the stream has drawn all that is above before anything below."""
    latest = list(accumulate((max(span.order for span in row) for row in rows), max))
    earliest = list(accumulate((min(span.order for span in row) for row in reversed(rows)), min))[::-1]
    cuts = [index for index in range(1, len(rows)) if latest[index - 1] < earliest[index]]
    return pairwise([0, *cuts, len(rows)])


def _without_strays(rows: list[Row], x: float) -> tuple[int, int]:
    """A date above the columns, or a table below them, may leave the gutter free as well."""
    prose = [index for index, row in enumerate(rows) if 2 * sum(map(_is_wordy, row)) >= len(row)]
    first, end = (prose[0], prose[-1] + 1) if prose else (0, len(rows))
    while end < len(rows) and len(rows[end]) < 4 and _follows(rows[end - 1][0], rows[end][0]):
        end += 1
    return (first, end) if _is_two_sided(rows[first:end], x) else (0, len(rows))


def _are_columns(rows: list[Row], x: float) -> bool:
    left = [next(s for s in reversed(row) if s.left < x) for row in rows if row[0].left < x]
    right = [next(s for s in row if s.left >= x) for row in rows if row[-1].left >= x]
    flowing = _flows(left) + _flows(right)
    if flowing == 2:
        return True
    if min(len(left), len(right)) < 3 or all(span.style.is_bold for span in (*left, *right)):
        return False  # too little to tell from a table's header
    # With less to go by, the stream must agree: it draws one side, and then the other.
    sides = [span.left < x for span in sorted((span for row in rows for span in row), key=lambda span: span.order)]
    if sum(one != other for one, other in pairwise(sides)) > max(1, min(len(left), len(right)) // 4):
        return False
    shared = sum(row[0].left < x <= row[-1].left for row in rows)
    is_ragged = shared < 0.6 * min(len(left), len(right))
    if not (any(map(_is_wordy, left)) and any(map(_is_wordy, right))):
        return bool(flowing) and is_ragged
    if 3 * sum(is_figure(span.text) for row in rows for span in row) > len(sides):
        return bool(flowing)
    return bool(flowing) or is_ragged or (len(rows) < 8 and all(len(row) <= 2 for row in rows))


def _flows(lines: list[Span]) -> bool:
    """Whether sentences run on from line to line."""
    if not (widths := [line.right - line.left for line in lines if _is_wordy(line)]):
        return False
    full = 0.75 * median(widths)
    wraps = sum(
        above.right - above.left >= full
        and _is_wordy(above)
        and _follows(above, below)
        and below.text[:1].isalpha()
        and not below.text[0].isupper()
        for above, below in pairwise(lines)
    )
    return wraps >= max(2, 0.25 * len(lines))


def _follows(above: Span, below: Span) -> bool:
    return below.baseline - above.baseline < 2.4 * above.style.size
