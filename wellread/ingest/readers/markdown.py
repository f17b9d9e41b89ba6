"""Markdown. Blocks keep the file's own text, so a citation's lines show exactly what was quoted."""

import datetime
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from wellread.decoding import clean, decode
from wellread.ingest.blocks import Document, Kind, Outline, table_cells, table_text
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.text import paragraphs
from wellread.ingest.struck import START, in_force, struck

_BLOCKS = MarkdownIt("commonmark").enable("table").disable("inline")
_INLINE = MarkdownIt("commonmark")
_EMBEDDED_DATA = re.compile(r"(data:[\w/+.-]{1,100};base64,)[A-Za-z0-9+/=]{100,}")
_MAY_STRIKE = re.compile(r"(?i)~~|<(?:del|s|strike)[\s>]|line-through")
_LITERAL = re.compile(r"\\[^\n]|(?<!`)(`++)(?:(?!\n\s*\n).){1,2000}?(?<!`)\1(?!`)|\]\([^\s)]*+", re.DOTALL)
_STRIKE = re.compile(
    r"""(?isx) (?P<emphasis>[*_]{0,3}) (?:
      (?<!~)~~(?![\s~]) (?P<plain>(?:(?!~~|\n[ \t>]*(?:\n|[-*+\#]+\s|\||\d+[.)]\s)).)++) (?<!\s)~~(?!~)
    | <(?P<tag>del|s|strike|[a-z]++(?=\s[^<>]*line-through))(?:\s[^<>]*+)?>
      (?P<tagged>(?:(?!</?(?P=tag)[\s>]).|<(?P=tag)[\s>](?:(?!</?(?P=tag)[\s>]).)*+</(?P=tag)>)*+) </(?P=tag)>
    ) (?P=emphasis)"""
)
_KINDS: dict[str, Kind] = {"fence": "code", "code_block": "code", "table_open": "table", "heading_open": "heading"}


def read(source: Source) -> Document:
    text, warnings = decode(source.data)
    front, lines, outline = parse_front_matter(text), text.split("\n"), Outline()
    # Front matter stays searchable when it says more than the title, date and tags, or is all there is.
    if front.has_other_fields or not any(line.strip() for line in lines[front.lines :]):
        _add_paragraphs(outline, lines, 0, front.lines)
    add_markdown(outline, [""] * front.lines + lines[front.lines :])
    return Document(outline.blocks, front.title or outline.title, front.date, front.tags, warnings + front.warnings)


def add_markdown(outline: Outline, lines: Sequence[str]) -> None:
    lines = [_EMBEDDED_DATA.sub(r"\1…", line) for line in lines]  # editors export pictures so
    tokens, done = _BLOCKS.parse("\n".join(lines)), 0
    lines = _with_strikes(lines, tokens)
    for token, following, start, end in _outer_blocks(tokens):
        _add_paragraphs(outline, lines, done, start)  # link definitions, which the parser gives no token
        kind, done = _KINDS.get(token.type, "text"), end
        if kind == "heading":
            name = _plain("".join(_with_strikes([following.content], ())))
            is_struck = START in lines[start] and not in_force(lines[start])
            outline.heading(int(token.tag[1]), struck(name) if is_struck else name, line=start + 1)
        elif kind == "table":
            rows = [table_cells(row) for row in [lines[start], *lines[start + 2 : end]]]
            outline.add("table", table_text(rows), line=start + 1)
        elif token.type != "hr":
            outline.add(kind, "\n".join(lines[start:end]), line=start + 1)
    _add_paragraphs(outline, lines, done, len(lines))


def _with_strikes(lines: Sequence[str], tokens: Sequence[Token]) -> Sequence[str]:
    """The parser does not say where inline markup stands, so it is found in a copy whose code is blotted out."""
    if not _MAY_STRIKE.search(text := "\n".join(lines)):
        return lines
    code = {at for token in tokens if _KINDS.get(token.type) == "code" and token.map for at in range(*token.map)}
    copy = "\n".join(" " * len(line) if at in code else line for at, line in enumerate(lines))
    pieces, done = [], 0
    for found in _STRIKE.finditer(_LITERAL.sub(lambda literal: "x" * len(literal[0]), copy)):
        start, end = found.span("tagged" if found["tag"] else "plain")
        breaks = "\n" * text.count("\n", found.start(), start)  # inside the tag
        pieces += [text[done : found.start()], breaks, struck(text[start:end])]
        done = found.end()
    marked = "".join([*pieces, text[done:]])
    return marked.split("\n") if len(lines) > 1 else [marked]


def _outer_blocks(tokens: Sequence[Token]) -> Iterator[tuple[Token, Token, int, int]]:
    """Top-level blocks and the items of top-level lists, each with the token after it and its lines."""
    for token, following in zip(tokens, [*tokens[1:], *tokens[-1:]], strict=True):
        is_item = token.type == "list_item_open" and token.level == 1
        if token.map and (is_item or (token.level == 0 and not token.type.endswith("list_open"))):
            yield token, following, token.map[0], token.map[1]


def _add_paragraphs(outline: Outline, lines: Sequence[str], start: int, end: int) -> None:
    for number, paragraph in paragraphs(lines[start:end], start + 1):
        outline.add("text", "\n".join(paragraph), line=number)


def _plain(heading: str) -> str:
    """Without emphasis marks and link targets. `Vec<T>` and `__init__` only look like markup, so they stay."""
    parts = []
    for token in _INLINE.parseInline(heading)[0].children or []:
        if token.type.endswith("break"):
            parts.append(" ")
        elif token.type != "html_inline" or not token.content.startswith(("<a ", "</a>", "<img ", "<!--")):
            parts.append(token.markup if token.markup == "__" else token.content)
    return "".join(parts)


# --- Front matter: the YAML or TOML block that may open a Markdown file.

_BLOCK = re.compile(r"\s*(---|\+\+\+)[ \t]*\n((?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\n|\Z)")
_FIELD = re.compile(r"(?m)^[\w\"'-]+ *[:=]")
_USED = {"title", "date", "tags", "tag"}


@dataclass
class FrontMatter:
    lines: int = 0  # how many the block takes
    title: str | None = None
    date: datetime.date | None = None
    tags: list[str] = field(default_factory=list)
    has_other_fields: bool = False
    warnings: list[str] = field(default_factory=list)


def parse_front_matter(text: str) -> FrontMatter:
    block = _BLOCK.match(text)
    if not block or not _FIELD.search(block[2]):
        return FrontMatter()  # rules around ordinary text look the same
    found = FrontMatter(lines=block[0].rstrip("\n").count("\n") + 1, has_other_fields=True)
    try:
        # The base loader keeps every value as text: a tag named "no" must not become False.
        parsed = yaml.load(block[2], yaml.BaseLoader) if block[1] == "---" else tomllib.loads(block[2])
    except (yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError) as error:
        cause = getattr(error, "problem", None) or error
        found.warnings.append(f"its front matter is malformed ({cause}), so its title, date and tags are not used")
        return found
    if not isinstance(parsed, dict):
        return FrontMatter()
    fields = {name.lower(): value for name, value in parsed.items() if value}
    found.has_other_fields = bool(fields.keys() - _USED)
    found.title = _scalar(fields.get("title")) or None
    found.tags = _tags(fields.get("tags") or fields.get("tag") or [])
    if written := _scalar(fields.get("date")):
        found.date = _date(written)
        if not found.date:
            found.has_other_fields = True
            found.warnings.append(f"its date {written!r} is not written as YYYY-MM-DD, so the file's own date is used")
    return found


def _scalar(value: object) -> str:
    return "" if value is None or isinstance(value, list | dict) else " ".join(clean(str(value)).split())


def _tags(value: object) -> list[str]:
    written = _scalar(value)
    listed = value if isinstance(value, list) else written.split("," if "," in written else None)
    return list(dict.fromkeys(tag for each in listed if (tag := _scalar(each).lstrip("#"))))


def _date(written: str) -> datetime.date | None:
    """Only forms that cannot be misread: the year first, or the month by name."""
    day = re.sub(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d).*", r"\1 \2 \3", written).replace(",", "")
    for form in ("%Y %m %d", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y"):
        try:
            return datetime.datetime.strptime(day, form).date()
        except ValueError:
            continue
    return None
