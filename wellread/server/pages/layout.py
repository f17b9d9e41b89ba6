"""An answer's Markdown, as a tree for a template to draw. No markup is made here, so all text passes the autoescape.

Only lists, tables, headings, code and bold are known. A link, an image or HTML stays the text that it is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_BLOCKS = MarkdownIt("zero").enable(["list", "fence", "table", "heading"])
_QUOTATION = "“[^“”]*”"  # its marks are the document's own
_SPAN = re.compile(rf"{_QUOTATION}|(?<!`)`(?P<code>[^`\n]+)`(?!`)|(?<![\w*])\*\*(?=\w)(?P<strong>[^*\n“”]+)(?<!\s)\*\*")


@dataclass(frozen=True)
class Part:
    """`kind` is markdown-it's name for a block, or text, code or strong. A numbered item has its number as `text`."""

    kind: str
    text: str = ""
    parts: list["Part"] = field(default_factory=list)


def laid_out(answer: str) -> list[Part]:
    """It stays as it was written if a quotation would be split, or if Markdown would drop a word."""
    if not any("\n" in each or "|" in each for each in re.findall(_QUOTATION, answer)):
        parts = [_part(each) for each in SyntaxTreeNode(_BLOCKS.parse(answer)).children]
        if list(_words_of(parts)) == re.findall(r"\w+", answer):
            return parts
    return as_written(answer)


def as_written(answer: str) -> list[Part]:
    return [Part("paragraph", parts=[Part("text", answer)])]


def _part(node: SyntaxTreeNode) -> Part:
    if node.type == "inline":
        return Part("inline", parts=list(_spans(node.content)))
    if node.type == "fence":
        return Part("fence", node.info.strip(), [Part("code", node.content.removesuffix("\n"))])
    return Part(node.type, node.info, [_part(each) for each in node.children])


def _spans(text: str) -> Iterator[Part]:
    start = 0
    for found in _SPAN.finditer(text):
        if found.lastgroup:
            yield from (Part("text", text[start : found.start()]), Part(found.lastgroup, found[found.lastgroup]))
            start = found.end()
    yield Part("text", text[start:])


def _words_of(parts: list[Part]) -> Iterator[str]:
    for each in parts:
        yield from re.findall(r"\w+", each.text)
        yield from _words_of(each.parts)
