"""Slides to blocks: each one's title, its shapes in reading order, and the speaker's notes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from wellread.ingest.blocks import Document
from wellread.ingest.readers.office.content import TITLE, Item, Paragraph
from wellread.ingest.readers.office.writing import Writer, has_text, pictures_of
from wellread.ingest.readers.source import Source

Box = tuple[float, float, float, float]  # left, top, right, bottom
_MOST_ARRANGED = 300  # shapes; more are a drawing, and are read from the top down
_OVERLAP = 0.1  # of a shape's size; frames are larger than their text, so neighbours often touch
_MOST_NAMED = 12


@dataclass
class Shape:
    content: list[Item]
    box: Box | None = None


@dataclass
class Slide:
    title: str = ""
    shapes: list[Shape] = field(default_factory=list)
    notes: list[Item] = field(default_factory=list)
    footers: list[Item] = field(default_factory=list)
    is_hidden: bool = False

    def add_title(self, shape: Shape) -> None:
        """A second title is an ordinary shape."""
        if self.title or not all(isinstance(item, Paragraph) for item in shape.content):
            self.shapes.append(shape)
        else:
            self.title = " ".join(item.text for item in shape.content if isinstance(item, Paragraph))


def slide_document(source: Source, slides: Iterable[Slide]) -> Document:
    writer, recognised, unread, title = Writer(source), list[int](), list[int](), None
    for number, slide in enumerate(slides, 1):
        writer.page = number
        writer.close_headings()
        content = [Paragraph(slide.title, TITLE), *in_reading_order(slide.shapes)]
        writer.reads_scans = has_text(content)
        writer.write(content[:1])
        if number == 1 and writer.document.blocks and writer.document.blocks[0].kind == "heading":
            title = writer.document.blocks[0].text
        if slide.is_hidden and has_text(content[1:]):
            writer.write([Paragraph("(Hidden slide)")])
        writer.write(content[1:])
        if not writer.reads_scans and (pictures := pictures_of(content)):
            (recognised if writer.recognise(pictures) else unread).append(number)
        writer.write_margins(slide.footers, slide.title)
        if has_text(slide.notes):
            writer.write([Paragraph("Speaker notes:"), *slide.notes])
    document = writer.finish()
    document.title = title
    for numbers, outcome in ((recognised, "read by OCR"), (unread, "and no text was read from them")):
        if numbers:
            named = ", ".join(map(str, numbers[:_MOST_NAMED])) + (" and more" if numbers[_MOST_NAMED:] else "")
            subject = f"slides {named} hold" if numbers[1:] else f"slide {named} holds"
            document.warnings.append(f"{subject} only pictures, {outcome}")
    return document


def in_reading_order(shapes: Sequence[Shape]) -> list[Item]:
    """Files list shapes from back to front. Parting them again and again at the widest gap keeps columns together."""
    pending = [[(shape.box, shape.content) for shape in shapes if shape.box and has_text(shape.content)]]
    ordered: list[Item] = []
    while pending:
        group = sorted(pending.pop(), key=lambda placed: (placed[0][1], placed[0][0]))
        cuts = [_widest_gap(group, axis) for axis in (1, 0)] if 1 < len(group) <= _MOST_ARRANGED else []
        gap, arranged, at = max(cuts, key=lambda cut: cut[0], default=(0, group, 0))
        if gap > 0:
            pending += [arranged[at:], arranged[:at]]
        else:
            ordered += [item for _, content in group for item in content]
    return ordered + [item for shape in shapes if not (shape.box and has_text(shape.content)) for item in shape.content]


def _widest_gap(group: list[tuple[Box, list[Item]]], axis: int) -> tuple[float, list[tuple[Box, list[Item]]], int]:
    """Its width, the shapes in order along the axis, and how many lie before it."""

    def extent(box: Box) -> tuple[float, float]:
        margin = (box[axis + 2] - box[axis]) * _OVERLAP
        return box[axis] + margin, box[axis + 2] - margin

    arranged = sorted(group, key=lambda placed: extent(placed[0]))
    widest, at, reach = 0.0, 0, extent(arranged[0][0])[1]
    for number, (box, _) in enumerate(arranged[1:], 1):
        start, end = extent(box)
        if start - reach > widest:
            widest, at = start - reach, number
        reach = max(reach, end)
    return widest, arranged, at


def grouped(shapes: Sequence[Shape], box: Box | None = None) -> Shape:
    """A group is read as one. Give `box` if its shapes have a scale of their own."""
    boxes = [shape.box for shape in shapes if shape.box]
    if boxes and not box:
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        box = min(lefts), min(tops), max(rights), max(bottoms)
    return Shape(in_reading_order(shapes), box)
