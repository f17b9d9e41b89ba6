"""XML: its text and attributes, under their elements' names."""

import re
import textwrap
from collections.abc import Iterator
from html.entities import html5

from lxml.etree import XMLSyntaxError, _Element

from wellread.decoding.charsets import decode_markup
from wellread.ingest.blocks import Document, Lines
from wellread.ingest.readers.containers import parse_xml
from wellread.ingest.readers.html import read_markup
from wellread.ingest.readers.records import DEEPEST, Value, label_of, record_blocks
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.text import as_plain_text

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


def read(source: Source) -> Document:
    text, warnings = decode_markup(source.data)
    if not text.strip():
        return Document([], warnings=warnings)
    source.expect_rows(text.count("</"), _END_OF_A_RECORD.finditer(text))
    markup = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text)
    try:
        root = parse_xml(_REFERENCE.sub(_by_number, markup).encode())
    except XMLSyntaxError as error:
        doubt = f"it is not well-formed XML at line {error.lineno}, so it was read as plain text"
        return as_plain_text(text, [*warnings, doubt])
    tree = _Tree(source, markup)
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


class _Tree:
    def __init__(self, source: Source, markup: str) -> None:
        self._source, self._lines = source, iter(_element_lines(markup))
        self.entities: dict[str, None] = {}

    def value(self, element: _Element, depth: int) -> Value:
        lines = next(self._lines)
        value = Value(_name(element.tag), lines)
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


def _attributes(element: _Element, lines: Lines, prefix: str = "") -> Iterator[Value]:
    for name, text in element.items():
        if not (name.startswith(_SCHEMA) and name.endswith("Location")):
            yield Value(prefix + _name(name), lines, text)


def _name(tag: object) -> str:
    return str(tag).rpartition("}")[2]


def _tidy(text: str) -> str:
    if _ESCAPED_HTML.search(text) and (blocks := read_markup(text).blocks):
        return "\n".join(block.text for block in blocks)
    first, newline, rest = text.partition("\n")
    return re.sub(r"(?<=\S) {2,}", " ", first.strip() + newline + textwrap.dedent(rest))
