"""PowerPoint presentations. What a slide takes from its layout or master is boilerplate, and is left out."""

from collections.abc import Iterable, Iterator

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office import drawingml
from wellread.ingest.readers.office.model import Item
from wellread.ingest.readers.office.render import Box, Slide, SlideShape, grouped, in_reading_order, render_slides
from wellread.ingest.readers.office.xml import (
    TRUE,
    Element,
    PackagePart,
    attribute,
    child,
    children,
    descendants,
    integer,
    main_part,
    name_of,
    open_package,
)
from wellread.ingest.readers.source import Source

_Places = dict[str, Box]  # where placeholders are, by their index and by their type


def read(source: Source) -> Document:
    with open_package(source) as package:
        main = main_part(package, "ppt/presentation.xml")
        if name_of(main.root) != "presentation":
            raise UnreadableError(DAMAGED)
        listed = list(children(child(main.root, "sldIdLst"), "sldId"))
        source.count_pages(len(listed))
        layouts: dict[str, _Places] = {}
        missing: list[str] = []

        def slides() -> Iterator[Slide]:
            for number, reference in enumerate(listed, 1):
                if not (part := main.named_by(reference)):
                    missing.append(str(number))
                yield _slide(part, layouts) if part else Slide()

        document = render_slides(source, slides())
        if missing:
            document.warnings.append(f"it is damaged, and these slides are missing from it: {', '.join(missing[:20])}")
        return document


def _slide(part: PackagePart, layouts: dict[str, _Places]) -> Slide:
    slide = Slide(is_hidden=attribute(part.root, "show", "1") not in TRUE)
    places = _places(part.of_kind("slideLayout"), layouts)
    slide.shapes += list(_shapes(part, _tree(part), places, slide))
    for background in descendants(child(part.root, "cSld", "bg"), "blipFill"):
        slide.shapes.append(SlideShape([drawingml.picture(part, background, None)]))
    if notes := part.of_kind("notesSlide"):
        slide.notes = in_reading_order(list(_shapes(notes, _tree(notes), {}, Slide())))
    return slide


def _tree(part: PackagePart) -> Iterable[Element]:
    tree = child(part.root, "cSld", "spTree")
    return () if tree is None else tree


def _shapes(part: PackagePart, elements: Iterable[Element], places: _Places, slide: Slide) -> Iterator[SlideShape]:
    """Titles and footers go to `slide` instead."""
    for element in elements:
        name, described = name_of(element), child(element, "*", "cNvPr") if len(element) else None
        if attribute(described, "hidden") in TRUE:
            continue
        if name == "AlternateContent":
            yield from _shapes(part, drawingml.preferred(element), places, slide)
        elif name == "grpSp":
            yield grouped(list(_shapes(part, element, places, slide)), _box(element, {}))
        elif name in ("sp", "pic", "graphicFrame"):
            shape = SlideShape(_content(part, element, described), _box(element, places))
            role = attribute(child(element, "*", "nvPr", "ph"), "type")
            if role in ("title", "ctrTitle"):
                slide.add_title(shape)
            elif role in ("ftr", "hdr", "dt"):
                slide.footers += shape.content
            elif role != "sldNum":
                yield shape


def _content(part: PackagePart, shape: Element, described: Element | None) -> list[Item]:
    if name_of(shape) == "graphicFrame":
        return drawingml.graphic(part, child(shape, "graphic", "graphicData"))
    text = drawingml.text_body(child(shape, "txBody"))
    is_picture = name_of(shape) == "pic" or child(shape, "spPr", "blipFill") is not None
    return [drawingml.picture(part, shape, described)] if is_picture and not text else text


def _box(shape: Element, places: _Places) -> Box | None:
    for path in (("spPr", "xfrm"), ("grpSpPr", "xfrm"), ("xfrm",)):
        corner, size = child(shape, *path, "off"), child(shape, *path, "ext")
        if integer(size, "cx") or integer(size, "cy"):
            left, top = integer(corner, "x"), integer(corner, "y")
            return left, top, left + integer(size, "cx"), top + integer(size, "cy")
    return next((places[key] for key in _keys(shape) if key in places), None)


def _keys(shape: Element) -> tuple[str, ...]:
    placeholder = child(shape, "*", "nvPr", "ph")
    return () if placeholder is None else (attribute(placeholder, "idx", "0"), attribute(placeholder, "type", "body"))


def _places(layout: PackagePart | None, known: dict[str, _Places]) -> _Places:
    """A placeholder that was never moved has its place in the layout, or else in the master."""
    if not layout:
        return {}
    if layout.path not in known:
        master = layout.of_kind("slideMaster")
        by_type = {key: box for each in (_tree(master) if master else ()) for key, box in _placed(each, {})[1:]}
        known[layout.path] = {key: box for each in _tree(layout) for key, box in _placed(each, by_type)}
    return known[layout.path]


def _placed(shape: Element, places: _Places) -> list[tuple[str, Box]]:
    box = _box(shape, places) if name_of(shape) else None
    return [(key, box) for key in _keys(shape)] if box else []
