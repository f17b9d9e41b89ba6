"""DrawingML, which Word and PowerPoint share: shapes' text, tables, charts, SmartArt, pictures and objects."""

import posixpath
import re

from wellread.ingest.readers import reader_for_name
from wellread.ingest.readers.office.charts import chart
from wellread.ingest.readers.office.content import Cell, Embedded, Item, Picture, Runs, Table
from wellread.ingest.readers.office.elements import Element, attribute, child, children, descendants, integer, name_of
from wellread.ingest.readers.office.equations import office_math
from wellread.ingest.readers.office.numbering import Counters, Level
from wellread.ingest.readers.office.package import Part

TRUE = ("1", "true", "on")
_STYLES = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_PATTERNS = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def preferred(alternatives: Element) -> list[Element]:
    """Newer content is saved twice, the second time for older programs."""
    return next((list(each) for each in alternatives if len(each)), [])


def text_body(body: Element | None) -> list[Item]:
    items, runs, counters = list[Item](), Runs(), Counters()
    for paragraph in children(body, "p"):
        _add_runs(paragraph, runs)
        settings = child(paragraph, "pPr")
        depth, numbered = min(max(integer(settings, "lvl"), 0), 8), child(settings, "buAutoNum")
        has_text = any(text.text for text in descendants(paragraph, "t"))
        label = ""
        if has_text and numbered is not None:
            label = counters.next_label(None, {depth: _level(numbered, depth)}, depth)
        elif has_text and not depth:
            counters = Counters()
        items += runs.finish(label=label)
    return items


def _level(numbered: Element, depth: int) -> Level:
    scheme = attribute(numbered, "type")
    pattern = next((pattern for end, pattern in _PATTERNS.items() if scheme.endswith(end)), "{}.")
    return Level(_STYLES.get(scheme[:7], "1"), pattern.format(f"%{depth + 1}"), integer(numbered, "startAt", 1))


def _add_runs(parent: Element | list[Element], runs: Runs) -> None:
    for element in parent:
        name = name_of(element)
        if name == "fld" and attribute(element, "type") == "slidenum":
            runs.add_page_number()
        elif name in ("r", "fld"):
            settings, text = child(element, "rPr"), "".join(each.text or "" for each in children(element, "t"))
            font = attribute(child(settings, "sym" if re.search("[\uf020-\uf0ff]", text) else "latin"), "typeface")
            is_struck = attribute(settings, "strike", "noStrike") != "noStrike"
            runs.add(text.replace("\v", "\n"), raised=integer(settings, "baseline") > 0, font=font, struck=is_struck)
        elif name == "br":
            runs.add("\n")
        elif name == "m":
            runs.add(office_math(element))
        elif name == "AlternateContent":
            _add_runs(preferred(element), runs)


def graphic(part: Part, data: Element | None) -> list[Item]:
    """What a `graphicData` element holds."""
    if (table := child(data, "tbl")) is not None:
        return [Table([_cells(row) for row in children(table, "tr")])]
    if drawn := part.named_by(child(data, "chart")):
        return chart(drawn.root)
    if diagram := part.named_by(child(data, "relIds"), "dm"):
        return _smart_art(diagram.root)
    return [embedded(part, each) for each in list(descendants(data, "oleObj"))[:1]]


def embedded(part: Part, reference: Element) -> Embedded:
    inner = part.named_by(reference)
    if inner and reader_for_name(inner.path):
        return Embedded(posixpath.basename(inner.path), inner.read())
    return Embedded()


def picture(part: Part, element: Element, described: Element | None) -> Picture:
    image = part.named_by(next(descendants(element, "blip"), None), "embed") or part.named_by(element)
    description = attribute(described, "descr") or attribute(described, "alt") or attribute(described, "title")
    return Picture(description, image.read, image.path) if image else Picture(description)


def _cells(row: Element) -> list[Cell]:
    cells: list[Cell] = []
    for column, cell in enumerate(children(row, "tc")):
        if cells and attribute(cell, "hMerge") in TRUE:
            cells[-1].right = column + 1
        else:
            is_covered = attribute(cell, "vMerge") in TRUE
            cells.append(Cell([] if is_covered else text_body(child(cell, "txBody")), column, column + 1, is_covered))
    return cells


def _smart_art(model: Element) -> list[Item]:
    """Each node before its children. The file lists them in the order in which they were made."""
    texts = {attribute(each, "modelId"): child(each, "t") for each in children(child(model, "ptLst"), "pt")}
    below: dict[str, list[str]] = {}
    for link in sorted(children(child(model, "cxnLst"), "cxn"), key=lambda link: integer(link, "srcOrd")):
        if attribute(link, "type", "parOf") == "parOf":
            below.setdefault(attribute(link, "srcId"), []).append(attribute(link, "destId"))
    inner = {node for nodes in below.values() for node in nodes}
    pending, items = sorted(texts, key=inner.__contains__)[::-1], list[Item]()
    while pending:
        node = pending.pop()
        items += text_body(texts.pop(node, None))
        pending += reversed(below.pop(node, []))
    return items
