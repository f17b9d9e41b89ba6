"""DrawingML, which Word and PowerPoint share: shapes' text, tables, charts, SmartArt, pictures and objects."""

import datetime
import posixpath
import re
from contextlib import suppress

from wellread.ingest.readers.office import model
from wellread.ingest.readers.office.equations import office_math
from wellread.ingest.readers.office.styles import ListCounters, ListLevel, TextStyle
from wellread.ingest.readers.office.xml import (
    TRUE,
    Element,
    PackagePart,
    attribute,
    child,
    children,
    descendants,
    integer,
    name_of,
)

_STYLES = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_PATTERNS = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}
_DAY_ZERO = datetime.datetime(1899, 12, 30)
_LITERALS = re.compile(r'"[^"]{0,99}"|\[[^\]]{0,99}\]|\\.')  # of a number format


def preferred(alternatives: Element) -> list[Element]:
    """The content of an `AlternateContent` element, which repeats it in a simpler form for older programs."""
    return next((list(each) for each in alternatives if len(each)), [])


def text_body(body: Element | None) -> list[model.Item]:
    items: list[model.Item] = []
    builder = model.ParagraphBuilder()
    counters = ListCounters()
    for paragraph in children(body, "p"):
        _add_runs(paragraph, builder)
        settings = child(paragraph, "pPr")
        depth, numbered = min(max(integer(settings, "lvl"), 0), 8), child(settings, "buAutoNum")
        has_text = any(text.text for text in descendants(paragraph, "t"))
        label = ""
        if has_text and numbered is not None:
            label = counters.next_label(None, {depth: _level(numbered, depth)}, depth)
        elif has_text and not depth:
            counters = ListCounters()
        items += builder.finish(label=label)
    return items


def _level(numbered: Element, depth: int) -> ListLevel:
    scheme = attribute(numbered, "type")
    pattern = next((pattern for end, pattern in _PATTERNS.items() if scheme.endswith(end)), "{}.")
    return ListLevel(_STYLES.get(scheme[:7], "1"), pattern.format(f"%{depth + 1}"), integer(numbered, "startAt", 1))


def _add_runs(parent: Element | list[Element], builder: model.ParagraphBuilder) -> None:
    for element in parent:
        name = name_of(element)
        if name == "fld" and attribute(element, "type") == "slidenum":
            builder.add_page_number()
        elif name in ("r", "fld"):
            settings, text = child(element, "rPr"), "".join(each.text or "" for each in children(element, "t"))
            font = attribute(child(settings, "sym" if re.search("[\uf020-\uf0ff]", text) else "latin"), "typeface")
            is_struck = attribute(settings, "strike", "noStrike") != "noStrike"
            style = TextStyle(is_raised=integer(settings, "baseline") > 0, is_struck=is_struck, font=font)
            builder.add(text.replace("\v", "\n"), style)
        elif name == "br":
            builder.add("\n")
        elif name == "m":
            builder.add(office_math(element))
        elif name == "AlternateContent":
            _add_runs(preferred(element), builder)


def graphic(part: PackagePart, data: Element | None) -> list[model.Item]:
    """What a `graphicData` element holds."""
    if (table := child(data, "tbl")) is not None:
        return [model.OfficeTable([_cells(row) for row in children(table, "tr")])]
    if drawn := part.named_by(child(data, "chart")):
        return _chart(drawn.root)
    if diagram := part.named_by(child(data, "relIds"), "dm"):
        return _smart_art(diagram.root)
    return [embedded(part, each) for each in list(descendants(data, "oleObj"))[:1]]


def embedded(part: PackagePart, reference: Element) -> model.EmbeddedObject:
    inner = part.named_by(reference)
    if inner and part.package.source.readers.has_reader(inner.path):
        return model.EmbeddedObject(posixpath.basename(inner.path), inner.read())
    return model.EmbeddedObject()


def picture(part: PackagePart, element: Element, described: Element | None) -> model.Picture:
    image = part.named_by(next(descendants(element, "blip"), None), "embed") or part.named_by(element)
    description = attribute(described, "descr") or attribute(described, "alt") or attribute(described, "title")
    return model.Picture(description, image.read, image.path) if image else model.Picture(description)


def _cells(row: Element) -> list[model.OfficeCell]:
    cells: list[model.OfficeCell] = []
    for column, cell in enumerate(children(row, "tc")):
        if cells and attribute(cell, "hMerge") in TRUE:
            cells[-1].right = column + 1
        else:
            is_covered = attribute(cell, "vMerge") in TRUE
            cells.append(
                model.OfficeCell([] if is_covered else text_body(child(cell, "txBody")), column, column + 1, is_covered)
            )
    return cells


def _smart_art(diagram: Element) -> list[model.Item]:
    """Each node before its children. The file lists them in the order in which they were made."""
    texts = {attribute(each, "modelId"): child(each, "t") for each in children(child(diagram, "ptLst"), "pt")}
    below: dict[str, list[str]] = {}
    for link in sorted(children(child(diagram, "cxnLst"), "cxn"), key=lambda link: integer(link, "srcOrd")):
        if attribute(link, "type", "parOf") == "parOf":
            below.setdefault(attribute(link, "srcId"), []).append(attribute(link, "destId"))
    inner = {node for nodes in below.values() for node in nodes}
    pending = sorted(texts, key=inner.__contains__)[::-1]
    items: list[model.Item] = []
    while pending:
        node = pending.pop()
        items += text_body(texts.pop(node, None))
        pending += reversed(below.pop(node, []))
    return items


def _chart(space: Element) -> list[model.Item]:
    """Its titles, and a table of the data that it shows."""
    titles = dict.fromkeys(map(_chart_text, descendants(space, "title")))
    items: list[model.Item] = [model.OfficeParagraph(model.visible_text(title)) for title in titles if title]
    by_categories: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    for series in descendants(space, "ser", "series"):
        categories, values = _series_data(space, series)
        by_categories.setdefault(tuple(categories.items()), []).append((_chart_text(child(series, "tx")), values))
    for shared, columns in by_categories.items():
        categories = dict(shared)
        places = sorted({at for _, values in columns for at in values})
        rows = ([categories.get(at, ""), *(values.get(at, "") for _, values in columns)] for at in places)
        items.append(model.OfficeTable([_text_row(["", *(name for name, _ in columns)]), *map(_text_row, rows)]))
    return items


def _text_row(texts: list[str]) -> list[model.OfficeCell]:
    return [
        model.OfficeCell([model.OfficeParagraph(model.visible_text(text))], at, at + 1) for at, text in enumerate(texts)
    ]


def _chart_text(element: Element | None) -> str:
    lines = ["".join(text.text or "" for text in descendants(line, "t")) for line in descendants(element, "p")]
    return " ".join(lines).strip() or " ".join(text.text or "" for text in descendants(element, "v"))


def _series_data(space: Element, series: Element) -> tuple[dict[int, str], dict[int, str]]:
    if (reference := child(series, "dataId")) is not None:  # waterfalls and other newer charts keep their data apart
        wanted = attribute(reference, "val")
        data = next((each for each in descendants(space, "data") if attribute(each, "id") == wanted), None)
        return _points(child(data, "strDim")), _points(child(data, "numDim"))
    categories = _points(child(series, "cat")) or _points(child(series, "xVal"))
    return categories, _points(child(series, "val")) or _points(child(series, "yVal"))


def _points(data: Element | None) -> dict[int, str]:
    """Values by their index. An outer category, such as a year, is stored only with the first of its points."""
    points: dict[int, str] = {}
    for level in descendants(data, "lvl", "strCache", "numCache", "strLit", "numLit"):
        code = next((each.text or "" for each in children(level, "formatCode")), attribute(level, "formatCode"))
        named = {
            integer(each, "idx"): _chart_value("".join(each.itertext()).strip(), code) for each in children(level, "pt")
        }
        outer = ""
        for at in sorted(points):
            outer = named.get(at, outer)
            named[at] = f"{outer} {points[at]}".strip()
        points = named
    return points


def _chart_value(stored: str, code: str) -> str:
    """Dates are stored as counts of days, percentages as fractions, and 4.4 as 4.4000000000000004."""
    with suppress(ValueError, OverflowError):  # then it is a label
        if code:
            number, signs = float(stored), _LITERALS.sub("", code).lower()
            if "y" in signs or "d" in signs or "mmm" in signs:
                return (_DAY_ZERO + datetime.timedelta(number)).date().isoformat()
            return f"{number * 100:.12g}%" if "%" in signs else f"{number:.15g}"
    return stored
