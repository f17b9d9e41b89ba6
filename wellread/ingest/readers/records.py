"""Named values, as JSON and XML hold them, laid out as `name: value` lines. A small record stays in one block."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from wellread.decoding import clean
from wellread.ingest.blocks import Block, Lines

DEEPEST = 150
_RECORD = 900  # characters, about what a chunk holds
_LONGEST_LABEL = 100
_LABELS = ("title", "name", "subject", "label", "id", "key")
_ENCODED = re.compile(r"(?:data:[\w/+.=;-]+,)?(?=.{0,200}[a-z])(?=.{0,200}\d)(?:[A-Za-z0-9+/]{60,}+\s*){1,}+[\w+/]*=*")
_Line = tuple[str, Lines]


@dataclass(slots=True)
class Value:
    """An item of a list has no name. `lines` are those of the text, or of the name if there is none."""

    name: str
    lines: Lines
    text: str = ""
    children: list["Value"] = field(default_factory=list)
    size: int = 0

    def get(self, name: str) -> "Value | None":
        return next((child for child in self.children if child.name == name), None)

    def text_of(self, name: str) -> str:
        return child.text if (child := self.get(name)) else ""


def record_blocks(values: Sequence[Value]) -> list[Block]:
    for value in values:
        _measure(value)
    return list(_blocks(values, ()))


def label_of(record: Value, names: Sequence[str] = _LABELS) -> str:
    texts = {child.name.lower(): child.text for child in reversed(record.children) if child.text != "null"}
    fitting = (text for name in names if 0 < len(text := texts.get(name, "")) <= _LONGEST_LABEL)
    return _one_line(next(fitting, ""))


def _measure(value: Value) -> int:
    if len(value.text) > 1000 and _ENCODED.fullmatch(value.text):
        value.text = "(encoded data)"
    value.size = len(value.name) + len(value.text) + 3 + sum(map(_measure, value.children))
    return value.size


def _blocks(values: Sequence[Value], heading: tuple[str, ...]) -> Iterator[Block]:
    fields: list[_Line] = []  # plain values that follow each other
    for value in values:
        if not value.children or (value.name and not value.text and _is_flat_list(value)):
            fields += _lines(value)
            continue
        yield from _block(fields, heading)
        fields = []
        if value.size <= _RECORD or value.text or _is_flat_list(value):
            yield from _block(list(_lines(value)), heading)
            continue
        label = ": ".join(filter(None, [_one_line(value.name)[:_LONGEST_LABEL], label_of(value)]))
        if len(value.name) > _LONGEST_LABEL:
            yield from _block([(_one_line(value.name), value.lines)], heading)
        place = (*heading, label) if label else heading
        if label:
            yield Block("heading", label, place, origins=(value.lines,))
        yield from _blocks(value.children, place)
    yield from _block(fields, heading)


def _block(lines: Sequence[_Line], heading: tuple[str, ...]) -> Iterator[Block]:
    if lines:
        yield Block("text", "\n".join(text for text, _ in lines), heading, origins=tuple(at for _, at in lines))


def _is_flat_list(value: Value) -> bool:
    return all(not (each.name or each.children or "," in each.text or len(each.text) > 40) for each in value.children)


def _lines(value: Value, indent: str = "") -> Iterator[_Line]:
    name = f"{_one_line(value.name)}: " if value.name else ""
    if value.children and not value.text and _is_flat_list(value):
        for start in range(0, len(value.children), 20):
            items = value.children[start : start + 20]
            listed = ", ".join(_one_line(item.text) or '""' for item in items)
            yield indent + name + listed, ((items[0] if start else value).lines[0], items[-1].lines[1])
        return
    own = _text_lines(value) or [("", value.lines)] * bool(name)
    for number, (text, origin) in enumerate(own):
        yield (indent + (name if number == 0 else "") + text).rstrip(), origin
    inner = indent + "  " * bool(name)
    for child in value.children:
        if child.name:
            yield from _lines(child, inner)
            continue
        for number, (text, origin) in enumerate(_lines(child)):
            yield f"{indent}{'  ' if number else '- '}{text}", origin


def _text_lines(value: Value) -> list[_Line]:
    lines, (first, last) = clean(value.text).split("\n"), value.lines
    is_as_written = len(lines) == last - first + 1
    return [
        (line.rstrip(), (first + number,) * 2 if is_as_written else value.lines)
        for number, line in enumerate(lines)
        if line.strip()
    ]


def _one_line(text: str) -> str:
    return " ".join(clean(text).split())
