"""JSON and XML: both are parsed to a tree of named values, and laid out as `name: value` lines."""

import json
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from html.entities import html5

from lxml.etree import XMLSyntaxError, _Element

from wellread.decoding import clean, decode, decode_markup
from wellread.ingest.blocks import Document, DocumentBlock, Lines
from wellread.ingest.readers.containers import parse_xml
from wellread.ingest.readers.html import read_markup
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.text import as_plain_text

DEEPEST = 150
_RECORD_CHARACTERS = 900  # characters, about what a chunk holds
_LONGEST_LABEL = 100
_LABELS = ("title", "name", "subject", "label", "id", "key")
_ENCODED = re.compile(r"(?:data:[\w/+.=;-]+,)?(?=.{0,200}[a-z])(?=.{0,200}\d)(?:[A-Za-z0-9+/]{60,}+\s*){1,}+[\w+/]*=*")
_Line = tuple[str, Lines]


@dataclass(slots=True)
class NamedValue:
    """An item of a list has no name. `lines` are those of the text, or of the name if there is none."""

    name: str
    lines: Lines
    text: str = ""
    children: list["NamedValue"] = field(default_factory=list)
    size: int = 0

    def get(self, name: str) -> "NamedValue | None":
        return next((child for child in self.children if child.name == name), None)

    def text_of(self, name: str) -> str:
        return child.text if (child := self.get(name)) else ""


def record_blocks(values: Sequence[NamedValue]) -> list[DocumentBlock]:
    """A small record stays in one block, and a large one becomes a heading over its fields."""
    for value in values:
        _measure(value)
    return list(_blocks(values, ()))


def label_of(record: NamedValue, names: Sequence[str] = _LABELS) -> str:
    texts = {child.name.lower(): child.text for child in reversed(record.children) if child.text != "null"}
    fitting = (text for name in names if 0 < len(text := texts.get(name, "")) <= _LONGEST_LABEL)
    return _one_line(next(fitting, ""))


def _measure(value: NamedValue) -> int:
    if len(value.text) > 1000 and _ENCODED.fullmatch(value.text):
        value.text = "(encoded data)"
    value.size = len(value.name) + len(value.text) + 3 + sum(map(_measure, value.children))
    return value.size


def _blocks(values: Sequence[NamedValue], heading: tuple[str, ...]) -> Iterator[DocumentBlock]:
    fields: list[_Line] = []  # plain values that follow each other
    for value in values:
        if not value.children or (value.name and not value.text and _is_flat_list(value)):
            fields += _lines(value)
            continue
        yield from _block(fields, heading)
        fields = []
        if value.size <= _RECORD_CHARACTERS or value.text or _is_flat_list(value):
            yield from _block(list(_lines(value)), heading)
            continue
        label = ": ".join(filter(None, [_one_line(value.name)[:_LONGEST_LABEL], label_of(value)]))
        if len(value.name) > _LONGEST_LABEL:
            yield from _block([(_one_line(value.name), value.lines)], heading)
        place = (*heading, label) if label else heading
        if label:
            yield DocumentBlock("heading", label, place, origins=(value.lines,))
        yield from _blocks(value.children, place)
    yield from _block(fields, heading)


def _block(lines: Sequence[_Line], heading: tuple[str, ...]) -> Iterator[DocumentBlock]:
    if lines:
        yield DocumentBlock("text", "\n".join(text for text, _ in lines), heading, origins=tuple(at for _, at in lines))


def _is_flat_list(value: NamedValue) -> bool:
    return all(not (each.name or each.children or "," in each.text or len(each.text) > 40) for each in value.children)


def _lines(value: NamedValue, indent: str = "") -> Iterator[_Line]:
    name = f"{_one_line(value.name)}: " if value.name else ""
    if value.children and not value.text and _is_flat_list(value):
        for start in range(0, len(value.children), 20):
            items = value.children[start : start + 20]
            listed = ", ".join(_one_line(item.text) or '""' for item in items)
            yield indent + name + listed, ((items[0] if start else value).lines[0], items[-1].lines[1])
        return
    own = _text_lines(value)
    if name and not own:
        own = [("", value.lines)]
    for number, (text, origin) in enumerate(own):
        yield (indent + (name if number == 0 else "") + text).rstrip(), origin
    inner = indent + "  " if name else indent
    for child in value.children:
        if child.name:
            yield from _lines(child, inner)
            continue
        for number, (text, origin) in enumerate(_lines(child)):
            yield f"{indent}{'  ' if number else '- '}{text}", origin


def _text_lines(value: NamedValue) -> list[_Line]:
    lines, (first, last) = clean(value.text).split("\n"), value.lines
    is_as_written = len(lines) == last - first + 1
    return [
        (line.rstrip(), (first + number,) * 2 if is_as_written else value.lines)
        for number, line in enumerate(lines)
        if line.strip()
    ]


def _one_line(text: str) -> str:
    return " ".join(clean(text).split())


# --- JSON and JSON Lines. The standard parser forgets lines, repeated keys and how a number was written.

_JSON_TOKEN = re.compile(
    r"""(?x) [\s\x1e]*+ (?:
      (?P<string> "(?:[^"\\]++|\\.)*+" ) | (?P<mark> [{}\[\]:,] )
    | (?P<word> -?(?:\d++(?:\.\d++)?(?:[eE][-+]?\d++)?|Infinity)(?![\w.-]) | (?:true|false|null|NaN)\b )
    | (?P<comment> //.* | /\*(?s:.*?)\*/ ) | (?P<end> \Z ) | (?P<other> . ) )"""
)
_JSON_RECORD = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|(\}\s*+,?\s*+\{|\[\s*+\{)')  # an object in a list, or after another
_STRINGS = json.JSONDecoder(strict=False)
_CLOSING = {"{": "}", "[": "]"}


class MalformedJson(ValueError):
    def __init__(self, line: int) -> None:
        self.line = line


def read_json(source: Source, recognise: Callable[[list[NamedValue]], Document | None] = lambda _: None) -> Document:
    """`recognise` reads the values of a format that it knows, and gives None for others."""
    text, warnings = decode(source.data)
    source.expect_rows(text.count("{"), (each for each in _JSON_RECORD.finditer(text) if each[1]))
    try:
        values = parse_json(source, text)
    except MalformedJson as error:
        values, broken = _by_lines(source, text)
        if len(broken) >= len(values) - len(broken):
            warning = f"it is not valid JSON at line {error.line}, so it was read as plain text"
            return as_plain_text(text, [*warnings, warning])
        listed = ", ".join(map(str, broken[:5])) + (f" and {len(broken) - 5:,} more" if broken[5:] else "")
        warnings.append(f"it is not valid JSON at line {listed}, which was read as plain text")
    if known := recognise(values):
        return replace(known, warnings=warnings + known.warnings)
    records = [value for value in values if value.children]
    title = label_of(records[0], ["title"]) if len(records) == 1 else ""
    return Document(record_blocks(values), title or None, warnings=warnings)


def parse_json(source: Source, text: str, first_line: int = 1) -> list[NamedValue]:
    """Each value at the top. Comments and trailing commas are allowed, as in settings files."""
    return _JsonParser(source, text, first_line).values()


def _by_lines(source: Source, text: str) -> tuple[list[NamedValue], list[int]]:
    values, broken = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            if not line.startswith(("{", "[")):
                raise MalformedJson(number)
            values += parse_json(source, line, number)
        except MalformedJson:
            values.append(NamedValue("", (number, number), line))
            broken.append(number)
    return values, broken


class _JsonParser:
    def __init__(self, source: Source, text: str, first_line: int) -> None:
        self._source, self._text, self._tokens = source, text, _JSON_TOKEN.finditer(text)
        self._line, self._counted = first_line, 0
        self._kind, self._token = "", ""
        self._comments: list[NamedValue] = []

    def values(self) -> list[NamedValue]:
        found: list[NamedValue] = []
        self._advance()
        while self._kind != "end":
            self._take_comments(found)
            found.append(self._value("", self._line, 0))
            self._source.count_rows(1)
        self._take_comments(found)
        return found

    def _advance(self) -> None:
        for token in self._tokens:
            self._kind = token.lastgroup or ""
            self._token, start = token[self._kind], token.start(self._kind)
            if self._kind != "end":
                self._line += self._text.count("\n", self._counted, start)
            self._counted = start
            if self._kind != "comment":
                return
            self._comments.append(NamedValue("", (self._line, self._line + self._token.count("\n")), self._token))

    def _take_comments(self, values: list[NamedValue]) -> None:
        values += self._comments
        self._comments.clear()

    def _value(self, name: str, line: int, depth: int) -> NamedValue:
        if self._kind in ("string", "word"):
            value = NamedValue(name, (line, self._line + self._token.count("\n")), self._scalar())
        elif self._token in _CLOSING and depth < DEEPEST:
            value = NamedValue(name, (line, line), children=self._members(depth))
        else:
            raise MalformedJson(self._line)
        self._advance()
        return value

    def _members(self, depth: int) -> list[NamedValue]:
        closing, members = _CLOSING[self._token], list[NamedValue]()
        self._advance()
        while self._token != closing:
            self._take_comments(members)
            name, line = "", self._line
            if closing == "}":
                name = self._scalar() if self._kind == "string" else ""
                self._pass(self._kind == "string")
                self._pass(self._token == ":")
            elif self._token == "{":
                self._source.count_rows(1)
            members.append(self._value(name, line, depth + 1))
            if self._token != closing:
                self._pass(self._token == ",")
        self._take_comments(members)
        return members

    def _pass(self, is_expected: bool) -> None:
        if not is_expected:
            raise MalformedJson(self._line)
        self._advance()

    def _scalar(self) -> str:
        if self._kind == "word":
            return self._token
        try:
            return str(_STRINGS.decode(self._token)) if "\\" in self._token else self._token[1:-1]
        except ValueError as error:
            raise MalformedJson(self._line) from error


# --- XML: its text and attributes, under their elements' names.

_DECLARATION = re.compile(r"\A\s*<\?xml\s[^>]*>")
_MARKUP = re.compile(
    r"""(?sx) <!--.*?--> | <!\[CDATA\[.*?]]> | <\?.*?\?> | <!(?:"[^"]*"|'[^']*'|[^>\["'])*+[>\[]
    | (?P<tag> <(?:"[^"]*"|'[^']*'|[^>"'])*+> )"""
)
_END_OF_A_RECORD = re.compile(r"(?:</[^<>]*+>|/>)\s*+(?=</)")
_REFERENCE = re.compile(r"(?s)<!\[CDATA\[.*?(?:]]>|\Z)|&(\w+;)")
_ESCAPED_HTML = re.compile(r"(?i)</(p|div|a|li|b|i|em|strong|span|td|h\d)>|<br ?/?>")
_WITHIN_A_WORD = {"a", "b", "i", "u", "em", "strong", "span", "sub", "sup", "emphasis", "italic", "bold", "hi"}
_SCHEMA = "{http://www.w3.org/2001/XMLSchema-instance}"


def read_xml(source: Source) -> Document:
    text, warnings = decode_markup(source.data)
    if not text.strip():
        return Document([], warnings=warnings)
    source.expect_rows(text.count("</"), _END_OF_A_RECORD.finditer(text))
    markup = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text)
    try:
        root = parse_xml(_REFERENCE.sub(_by_number, markup).encode())
    except XMLSyntaxError as error:
        warning = f"it is not well-formed XML at line {error.lineno}, so it was read as plain text"
        return as_plain_text(text, [*warnings, warning])
    tree = _XmlTree(source, markup)
    top = tree.value(root, 0)
    if tree.entities:
        listed = ", ".join(list(tree.entities)[:5])
        warnings.append(f"its entities ({listed}) are not loaded, and stand as written; save a copy with them expanded")
    title = label_of(top.get("channel") or top, ["title"])
    return Document(record_blocks([top]), title or None, warnings=warnings)


def _by_number(reference: re.Match[str]) -> str:
    """Feeds use HTML's names for characters without declaring them."""
    letters = html5.get(reference[1] or "")
    return "".join(f"&#{ord(letter)};" for letter in letters) if letters else reference[0]


def _element_lines(markup: str) -> list[Lines]:
    """For each element in order. The parser knows only where a start tag ends, and loses count at 65,535."""
    found, unclosed, line, counted = list[Lines](), list[int](), 1, 0
    for token in _MARKUP.finditer(markup):
        if tag := token["tag"]:
            line, counted = line + markup.count("\n", counted, token.start()), token.start()
            if not tag.startswith("</"):
                unclosed.append(len(found))
                found.append((line, line))
            if tag.startswith("</") or tag.endswith("/>"):
                number = unclosed.pop()
                found[number] = (found[number][0], line + tag.count("\n"))
            else:
                found[-1] = (line, line + tag.count("\n"))
    return found


class _XmlTree:
    def __init__(self, source: Source, markup: str) -> None:
        self._source, self._lines = source, iter(_element_lines(markup))
        self.entities: dict[str, None] = {}

    def value(self, element: _Element, depth: int) -> NamedValue:
        lines = next(self._lines)
        value = NamedValue(_name(element.tag), lines)
        texts = [element.text, *(child.tail if isinstance(child.tag, str) else child.text for child in element)]
        if len(element) and depth < DEEPEST and not any(text and text.strip() for text in texts):
            self._source.count_rows(1)
            children = [self.value(child, depth + 1) for child in element]
            value.lines = (lines[0], max(lines[0], children[0].lines[0] - 1))
            opening = (lines[0], children[0].lines[0]) if element.attrib else value.lines
            value.children = [*_attributes(element, opening), *children]
            return value
        value.children = list(_attributes(element, lines))
        for inner in element.iterdescendants("*"):
            value.children += _attributes(inner, next(self._lines), f"{_name(inner.tag)} ")
        value.text = _tidy("".join(self._pieces(element)))
        return value

    def _pieces(self, top: _Element) -> Iterator[str]:
        """Running text, with the elements inside it."""
        stack, is_apart = list[_Element | str | None]([top]), False
        while stack:
            item = stack.pop()
            if item is None:
                is_apart = True
            elif isinstance(item, str):
                yield " " + item if is_apart and item[:1].isalnum() else item
                is_apart = is_apart and not item
            elif not isinstance(item.tag, str):
                self.entities[item.text or ""] = None
                stack.append(item.text or "")
            else:
                edge = "" if item is top or _name(item.tag) in _WITHIN_A_WORD else None
                inside = [each for child in item for each in (child, child.tail or "")]
                stack += [edge, *reversed(inside), item.text or "", edge]


def _attributes(element: _Element, lines: Lines, prefix: str = "") -> Iterator[NamedValue]:
    for name, text in element.items():
        if not (name.startswith(_SCHEMA) and name.endswith("Location")):
            yield NamedValue(prefix + _name(name), lines, text)


def _name(tag: object) -> str:
    return str(tag).rpartition("}")[2]


def _tidy(text: str) -> str:
    if _ESCAPED_HTML.search(text) and (blocks := read_markup(text).blocks):
        return "\n".join(block.text for block in blocks)
    first, newline, rest = text.partition("\n")
    return re.sub(r"(?<=\S) {2,}", " ", first.strip() + newline + textwrap.dedent(rest))
