"""OpenDocument texts, presentations and drawings, zipped or flat."""

import re
from collections.abc import Iterable, Iterator

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.odf.story import SHAPES, Story
from wellread.ingest.readers.odf.styles import Styles
from wellread.ingest.readers.office.content import PASSWORD, Item, Paragraph, seen, without_headings
from wellread.ingest.readers.office.elements import Element, attribute, child, children, name_of, parse
from wellread.ingest.readers.office.package import Archive, open_archive
from wellread.ingest.readers.office.slides import Box, Shape, Slide, grouped, in_reading_order, slide_document
from wellread.ingest.readers.office.writing import flowing_document
from wellread.ingest.readers.source import Source

_MANIFEST = "META-INF/manifest.xml"
_LENGTH = re.compile(r"(-?[0-9]*\.?[0-9]+)(cm|mm|in|pt|pc|px)")
_POINTS = {"cm": 28.35, "mm": 2.835, "in": 72, "pt": 1, "pc": 12, "px": 0.75}


def read(source: Source) -> Document:
    if source.data and not source.data.startswith(b"PK"):
        whole = parse(source.data)
        return _read(source, None, whole, whole)
    with open_archive(source) as archive:
        if _MANIFEST in archive and b"encryption-data" in archive.read(_MANIFEST):
            raise UnreadableError(PASSWORD)
        content = parse(archive.read("content.xml"))
        return _read(source, archive, content, parse(archive.read("styles.xml")) if "styles.xml" in archive else None)


def _read(source: Source, archive: Archive | None, content: Element, common: Element | None) -> Document:
    if (body := child(content, "body", "*")) is None:
        raise UnreadableError(DAMAGED)
    styles = Styles(common, content)
    if name_of(body) in ("presentation", "drawing"):
        pages = list(children(body, "page"))
        source.count_pages(len(pages))
        footers = {attribute(each, "name"): each.text or "" for each in children(body, "footer-decl")}
        story = Story(source, archive, styles, has_bullets=False)
        return slide_document(source, (_slide(page, story, styles, footers) for page in pages))
    if name_of(body) != "text":
        raise UnreadableError(f"an OpenDocument {name_of(body)} is not supported; export it as PDF")
    items = Story(source, archive, styles).blocks(body)
    in_margins = Story(source, archive, Styles(common, common))
    margins = [item for each in styles.margins() for item in in_margins.blocks(each)]
    return flowing_document(source, items, margins)


def _slide(page: Element, story: Story, styles: Styles, footers: dict[str, str]) -> Slide:
    slide = Slide(is_hidden=styles.setting("drawing-page", attribute(page, "style-name"), "visibility") == "hidden")
    slide.shapes += list(_shapes(page, story, slide))
    if footer := footers.get(attribute(page, "use-footer-name")):
        slide.footers.append(Paragraph(seen(footer)))
    for notes in children(page, "notes"):
        slide.notes += in_reading_order(list(_shapes(notes, story, Slide())))
    return slide


def _shapes(elements: Iterable[Element], story: Story, slide: Slide) -> Iterator[Shape]:
    """Titles and footers go to `slide` instead."""
    for element in elements:
        name = name_of(element)
        if name in ("g", "a"):
            yield grouped(list(_shapes(element, story, slide)))
        elif name in SHAPES and attribute(element, "display") != "none":
            content: list[Item] = without_headings(story.drawn(element))
            if (role := attribute(element, "class")) == "title":
                slide.add_title(Shape(content, _box(element)))
            elif role in ("footer", "header", "date-time"):
                slide.footers += content
            elif role != "page-number":
                yield Shape(content, _box(element))


def _box(shape: Element) -> Box | None:
    """A rotated shape has its place in its transform."""
    corner = f"{attribute(shape, 'x')} {attribute(shape, 'y')}".strip() or attribute(shape, "transform")
    written = f"{corner[-200:]} {attribute(shape, 'width')[:50]} {attribute(shape, 'height')[:50]}"
    lengths = [float(amount) * _POINTS[unit] for amount, unit in _LENGTH.findall(written)]
    if len(lengths) != 4:
        return None
    left, top, width, height = lengths
    return left, top, left + width, top + height
