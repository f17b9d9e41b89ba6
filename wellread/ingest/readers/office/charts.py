"""An OOXML chart as its titles and a table of the data that it shows."""

import datetime
import re
from contextlib import suppress

from wellread.ingest.readers.office.content import Item, Paragraph, Table, seen
from wellread.ingest.readers.office.elements import Element, attribute, child, children, descendants, integer

_DAY_ZERO = datetime.datetime(1899, 12, 30)
_LITERALS = re.compile(r'"[^"]{0,99}"|\[[^\]]{0,99}\]|\\.')  # of a number format


def chart(space: Element) -> list[Item]:
    titles = dict.fromkeys(map(_label, descendants(space, "title")))
    items: list[Item] = [Paragraph(seen(title)) for title in titles if title]
    by_categories: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    for series in descendants(space, "ser", "series"):
        categories, values = _data(space, series)
        by_categories.setdefault(tuple(categories.items()), []).append((_label(child(series, "tx")), values))
    for shared, columns in by_categories.items():
        categories = dict(shared)
        places = sorted({at for _, values in columns for at in values})
        rows = ([categories.get(at, ""), *(values.get(at, "") for _, values in columns)] for at in places)
        items.append(Table.of_texts([["", *(name for name, _ in columns)], *rows]))
    return items


def _label(element: Element | None) -> str:
    lines = ["".join(text.text or "" for text in descendants(line, "t")) for line in descendants(element, "p")]
    return " ".join(lines).strip() or " ".join(text.text or "" for text in descendants(element, "v"))


def _data(space: Element, series: Element) -> tuple[dict[int, str], dict[int, str]]:
    if (reference := child(series, "dataId")) is not None:  # waterfalls and other newer charts keep their data apart
        wanted = attribute(reference, "val")
        data = next((each for each in descendants(space, "data") if attribute(each, "id") == wanted), None)
        return _points(child(data, "strDim")), _points(child(data, "numDim"))
    categories = _points(child(series, "cat")) or _points(child(series, "xVal"))
    return categories, _points(child(series, "val")) or _points(child(series, "yVal"))


def _points(data: Element | None) -> dict[int, str]:
    """An outer level of categories names only the first of its points."""
    points: dict[int, str] = {}
    for level in descendants(data, "lvl", "strCache", "numCache", "strLit", "numLit"):
        code = next((each.text or "" for each in children(level, "formatCode")), attribute(level, "formatCode"))
        named = {integer(each, "idx"): _shown("".join(each.itertext()).strip(), code) for each in children(level, "pt")}
        outer = ""
        for at in sorted(points):
            outer = named.get(at, outer)
            named[at] = f"{outer} {points[at]}".strip()
        points = named
    return points


def _shown(stored: str, code: str) -> str:
    """Dates are stored as counts of days, percentages as fractions, and 4.4 as 4.4000000000000004."""
    with suppress(ValueError, OverflowError):  # then it is a label
        if code:
            number, signs = float(stored), _LITERALS.sub("", code).lower()
            if "y" in signs or "d" in signs or "mmm" in signs:
                return (_DAY_ZERO + datetime.timedelta(number)).date().isoformat()
            return f"{number * 100:.12g}%" if "%" in signs else f"{number:.15g}"
    return stored
