"""A document's stored blocks as a tree of allowed elements, with a quotation marked. It makes no markup itself."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from wellread.ingest.blocks import TABLE_HEADER_LINES, DocumentBlock, Lines, table_cells
from wellread.ingest.locating import QuotedWords, locate
from wellread.ingest.struck import END, START
from wellread.splitting import Span

_ALLOWED = {"p", "ul", "ol", "li", "blockquote", "strong", "em", "hr", "table", "thead", "tbody", "tr", "th", "td"}
# HTML stays text, and so do the definitions of links, which would otherwise vanish.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("reference")
_DEEPEST = 20
_STRIKE_MARKS = re.compile(f"([{START}{END}])")
_BULLET = re.compile(r"(?m)^( *)- ")
_SHOWN = re.compile(r"\[\^\w+\]|(\w)")  # letters and digits, but not the mark of a footnote
_FIGURE = re.compile(r"[^\w|]*\d[\d\s.,]*[^\w|]*")


@dataclass(eq=False)
class Element:
    """With no tag it is text. `number` is a row's in its file, or a list's first."""

    tag: str = ""
    children: list["Element"] = field(default_factory=list)
    text: str = ""
    style: str = ""  # a class
    number: int | None = None
    title: str = ""
    is_marked: bool = False  # a row that is quoted
    is_first_mark: bool = False

    def walk(self, *skipped: str) -> Iterator["Element"]:
        yield self
        for each in self.children:
            if each.tag not in skipped:
                yield from each.walk(*skipped)


class Emphasis:
    """The bold and italics of an original, found again in the stored text by each paragraph's words."""

    def __init__(self, paragraphs: Iterable[Sequence[tuple[str, bool, bool]]] = ()) -> None:
        self._runs: dict[str, list[tuple[int, bool, bool]]] = {}
        for paragraph in paragraphs:
            runs = [("".join(_SHOWN.findall(text)), bold, italic) for text, bold, italic in paragraph]
            alike = groupby((each for each in runs if each[0]), key=lambda each: each[1:])
            own = [(sum(len(each[0]) for each in group), bold, italic) for (bold, italic), group in alike]
            if self._runs.setdefault(words := "".join(each[0] for each in runs), own) != own:
                self._runs[words] = []  # "Yes" may be bold in one row only, and which is not known

    def apply(self, root: Element) -> None:
        for leaf in [each for each in root.walk() if each.text and self._runs]:
            places = [each.start(1) for each in _SHOWN.finditer(leaf.text) if each[1]]
            for start in (0, leaf.text.find(" ")):  # a bullet or a number is not among the runs
                own = [at for at in places if at >= start]
                if (runs := self._runs.get("".join(leaf.text[at] for at in own))) is not None:
                    break
            if not runs or not any(bold or italic for _, bold, italic in runs):
                continue
            cuts = [*(own[at] for at in accumulate((each[0] for each in runs[:-1]), initial=0)), len(leaf.text)]
            leaf.children = [Element(text=leaf.text[: cuts[0]])]
            for (_, bold, italic), (start, end) in zip(runs, pairwise(cuts), strict=True):
                words = Element("em" * italic, [Element(text=leaf.text[start:end])])
                leaf.children.append(Element("strong" * bold, [words]))
            leaf.text = ""


def element_of(block: DocumentBlock, emphasis: Emphasis, *, is_markdown: bool, numbers_rows: bool) -> Element:
    text = block.marked or block.text
    if block.kind == "heading":
        drawn = Element(f"h{min(len(block.heading) + 1, 6)}", [Element(text=text)])
    elif block.kind == "table":
        drawn = _table(text.split("\n"), block.origins if numbers_rows else (), is_markdown)
    elif is_markdown and (block.kind == "text" or text.lstrip().startswith(("```", "~~~"))):
        drawn = _parsed(text)
    elif block.kind == "code":
        drawn = Element("pre", [Element(text=text)])
    else:
        drawn = Element("p", [Element(text=_BULLET.sub(r"\1• ", text))], style="text")
    if block.kind != "heading":
        emphasis.apply(drawn)
    _strike(drawn)
    return drawn


def _table(lines: Sequence[str], origins: Sequence[Lines], is_markdown: bool) -> Element:
    def row(at: int, tag: str) -> Element:
        cells = [
            Element(tag, [_parsed(each, is_inline=True) if is_markdown else Element(text=each)], style=_style_of(each))
            for each in table_cells(lines[at])
        ]
        return Element("tr", cells, number=origins[at][0] if at < len(origins) else None)

    body = [row(at, "td") for at in range(TABLE_HEADER_LINES, len(lines))]
    header = row(0, "th")
    for column, cell in enumerate(header.children):
        filled = [each for row in body for each in row.children[column : column + 1] if _text_of(each)]
        cell.style = "number" if filled and all(each.style for each in filled) else ""
    is_named = bool(_text_of(header))
    return Element("table", [Element("thead", [header] * is_named), Element("tbody", body)])


def _style_of(cell: str) -> str:
    return "number" if len(cell) < 30 and _FIGURE.fullmatch(cell) else ""


def _parsed(markdown: str, *, is_inline: bool = False) -> Element:
    """It stays as written if its emphasis nests too deep to be drawn, as in a long line of asterisks."""
    tokens = _MARKDOWN.parseInline(markdown) if is_inline else _MARKDOWN.parse(markdown)
    depths = accumulate(inner.nesting for each in tokens for inner in each.children or ())
    if max(depths, default=0) > _DEEPEST:
        return Element("p", [Element(text=markdown)], style="text")
    return _from_markdown(SyntaxTreeNode(tokens))


def _from_markdown(node: SyntaxTreeNode) -> Element:
    """A link or an image is its words, with its address as their title, so nothing is loaded or followed."""
    children = [_from_markdown(each) for each in node.children]
    if node.type in ("root", "inline"):
        return Element("", children)
    if node.type in ("text", "softbreak", "hardbreak"):
        return Element("br" if node.type == "hardbreak" else "", text=node.content if node.type == "text" else "\n")
    if node.type in ("code_inline", "fence", "code_block"):
        return Element("code" if node.type == "code_inline" else "pre", [Element(text=node.content.rstrip("\n"))])
    if node.type in ("link", "image"):
        return Element("span", children, style="link", title=str(node.attrs.get("href") or node.attrs.get("src", "")))
    tag = "h6" if node.type == "heading" else node.tag if node.tag in _ALLOWED else ""
    return Element(tag, children, number=int(node.attrs["start"]) if "start" in node.attrs else None)


def _strike(root: Element) -> None:
    is_struck = False
    for leaf in [each for each in root.walk() if each.text]:
        if not is_struck and START not in leaf.text and END not in leaf.text:
            continue
        for part in filter(None, _STRIKE_MARKS.split(leaf.text)):
            if part in (START, END):
                is_struck = part == START
            else:
                leaf.children.append(Element("s", [Element(text=part)]) if is_struck else Element(text=part))
        leaf.text = ""


def _text_of(element: Element) -> str:
    return "".join(each.text for each in element.walk()).strip()


def without_markup(markdown: str) -> str:
    return " ".join(each.text for each in _parsed(markdown).walk())


def mark(elements: Sequence[Element], quotation: QuotedWords, rows: Lines | None = None) -> int | None:
    """Marks the words, and the rows that they stand in. Gives the index of the element with the first mark.

    With `rows`, no other numbered row is looked at, since a table may have the same values twice.
    """
    others = {
        inner
        for element in elements
        for each in element.walk()
        if rows and each.tag == "tr" and each.number and not rows[0] <= each.number <= rows[1]
        for inner in each.walk()
    }
    leaves = [each for element in elements for each in element.walk("s", "thead") if each.text and each not in others]
    spans, start = locate(quotation, "\n".join(each.text for each in leaves)), 0
    for leaf in leaves:
        end = start + len(leaf.text)
        if own := [(max(a, start) - start, min(b, end) - start) for a, b in spans if a < end and b > start]:
            leaf.children, leaf.text = list(_with_marks(leaf.text, own)), ""
        start = end + 1
    first = None
    for at, element in enumerate(elements):
        for each in element.walk():
            each.is_marked = each.tag == "tr" and any(inner.tag == "mark" for inner in each.walk())
            if each.tag == "mark" and first is None:
                each.is_first_mark, first = True, at
    return first


def _with_marks(text: str, spans: Sequence[Span]) -> Iterator[Element]:
    done = 0
    for start, end in spans:
        yield Element(text=text[done:start])
        yield Element("mark", [Element(text=text[max(start, done) : end])])
        done = end
    yield Element(text=text[done:])
