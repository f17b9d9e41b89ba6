"""What all pages use: form fields, templates, links, pagination, and the templates' filters.

The filters make no markup, so all text passes Jinja's autoescape.
"""

import datetime
import difflib
import hashlib
import json
import math
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from importlib.resources import files
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import quote, urlencode

import jinja2
import regex
from fastapi import Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode
from pydantic import AfterValidator

from wellread.paths import TEXT_PREFIX, UPLOADS
from wellread.results import Passage, Usage
from wellread.server.access import Caller
from wellread.server.citations import NOT_FOUND, label_of
from wellread.server.pages.wording import reworded_fields
from wellread.server.user_services import UserServices

PAGE_USER = "page_user"  # the field in which each form names the user whom its page was drawn for
MOST_COUNTED = 100  # waiting runs, for the badge
# An address names what was done and never holds the words, so a link cannot put its own on a page.
_DONE = {
    "rights": "Saved. It counts from their next request.",
    "key_revoked": "The key is revoked.",
    "invited": "They can sign in now. No email was sent, so tell them this server's address.",
    "blocked": "Blocked.",
    "unblocked": "They can sign in again. Keys that were revoked stay so.",
    "approved": "Approved. It applies from the next answer.",
    "kept": "Approved.",
    "applied": "The rule is retired.",
    "erased": "Erased for everyone. The audit log keeps who decided.",
    "rejected": "Rejected.",
    "revoked": "Revoked. It no longer applies.",
    "edited": "This is the new version. It has no effect until it is approved.",
    "remembered": "Remembered.",
    "pinned": "It is in your profile.",
    "unpinned": "It is out of your profile, and is still recalled where it fits.",
    "proposed": "Proposed. It has no effect until a reviewer approves it.",
    "corrected": "Corrected. The earlier version stays in the history.",
    "removed": "The document is removed.",
    "all removed": "The documents are removed.",
    "purged": "Erased for good.",
    "brought back": "It answers again as soon as it has been read.",
    "decided": "Your decision is recorded.",
    "thread deleted": "The conversation is erased.",
    "resumed": "The run was resumed.",
    "rescoped": "Its scope is changed, from the next answer on.",
    "collection created": "The collection is created. Open it to add documents.",
    "collection renamed": "The collection is renamed.",
    "collection deleted": "The collection is deleted.",
}
# A browser reads a backslash as a slash and drops tabs, so either could turn a path into a host.
_LOCAL = re.compile(r"/(?!/)[!-\[\]-~]*")
ASSET_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
ASSETS = {each.name: each.read_bytes() for each in (files("wellread.server.pages") / "static").iterdir()}
_VERSION = hashlib.sha256(b"".join(ASSETS[name] for name in sorted(ASSETS))).hexdigest()[:12]
T = TypeVar("T")
PAGE_SIZE = 25
_QUOTATION = re.compile("“[^“”]*”")  # its marks are the document's own
_LINE_END = "\ufdd1"  # Unicode keeps this one for a program's own use
_CITED = re.compile(r"“([^“”]*)”(?=[ .,;:]*\[([0-9]{1,4})\])")
# What Markdown would take for markup, and so change a figure or a name: 2*3*4, __init__, \\host\share.
_LITERAL = re.compile(r"(?<=[0-9A-Za-z)%])\*+(?=[0-9A-Za-z(])|_{2,}|\\+(?![*_`$#])")
_GREATER_THAN = re.compile(r"(?m)^[ *+.\d-]*> *[\d=]")  # which Markdown would take for a block quote
# Letters such as the Hangul filler, and variation selectors, count as printable and still show nothing.
_INVISIBLE = regex.compile(r"((?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])")
_MARKER = re.compile(r"“[^“”]*”|\[([0-9]{1,4})\]")  # within a quotation, [3] is the document's own


# Kinds of field in forms and addresses


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n")


async def _names_sent(request: Request) -> set[str]:
    return set(await request.form())


SentFields = Annotated[set[str], Depends(_names_sent)]  # an emptied box gives the same value as one that is not there
ShortText = Annotated[str, Form(max_length=2000)]
NoteText = Annotated[str, Form(max_length=2000), AfterValidator(_with_plain_line_ends)]
MemoryText = Annotated[str, Form(max_length=20_000), AfterValidator(_with_plain_line_ends)]
LongText = Annotated[str, Form(), AfterValidator(_with_plain_line_ends)]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]


# Pages, links and pagination


def load_templates() -> None:
    """At the start, so that no request waits for a file."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def render_page(services: UserServices, template: str, status: int = 200, /, done: str = "", **values: Any) -> Response:
    """It reads the record, so call it off the event loop."""
    waiting = services.reviews.count_waiting() + len(services.runs.every(status="waiting", limit=MOST_COUNTED))
    frame = {"waiting_count": waiting, "has_new_key": services.has_new_key(), "done": _DONE.get(done)}
    return bare_page(template, status, services.caller, **frame, **values)


def bare_page(template: str, status: int = 200, caller: Caller | None = None, /, **values: Any) -> Response:
    usual = {"who": caller, "waiting_count": 0, "has_new_key": False, "done": None, "problems": (), "notes": ()}
    text = render_part(template, **usual | values)
    if caller:  # here, so that no form can lack it. Only a template can write the tag, since all text is escaped
        field = f'<input type="hidden" name="{PAGE_USER}" value="{escape(caller.user)}">'
        text = text.replace("</form>", f"{field}</form>")
    # A file name that is not UTF-8 holds lone surrogates.
    return Response(text.encode("utf-8", "backslashreplace"), status, media_type="text/html")


def render_part(template: str, /, **values: Any) -> str:
    is_admin = bool(values.get("who") and values["who"].has("admin"))
    return _TEMPLATES.get_template(f"{template}.html").render(reworded_fields(values, is_admin=is_admin))


def address(path: str, *parts: object, **query: object) -> str:
    """`parts` are escaped and appended. Empty values are left out of the query."""
    path = "/".join([path, *(quote(str(each), safe="") for each in parts)])
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def local(path: str) -> str:
    return path if _LOCAL.fullmatch(path) else "/"


def see_other(path: str) -> Response:
    return RedirectResponse(local(path), 303)


def asset(name: str) -> str:
    """The address changes with the content, so a browser may keep what it has fetched."""
    return f"/static/{name}?v={_VERSION}"


@dataclass(frozen=True)
class Pagination(Generic[T]):
    rows: Sequence[T]
    number: int
    first: int  # the place of its first row, counted from 1
    before: str | None
    after: str | None


def rows_needed(number: int) -> int:
    """One more than the pages up to this one hold, which tells whether another follows."""
    return number * PAGE_SIZE + 1


def paginate(rows: Sequence[T], number: int, path: str, **query: object) -> Pagination[T]:
    """A number past the end gives the last page, as after its only row was removed."""
    number = max(min(number, math.ceil(len(rows) / PAGE_SIZE)), 1)
    start, end = (number - 1) * PAGE_SIZE, number * PAGE_SIZE
    before = address(path, **query, page=number - 1) if number > 1 else None
    after = address(path, **query, page=number + 1) if end < len(rows) else None
    return Pagination(rows[start:end], number, start + 1, before, after)


# Filters of the templates


@dataclass(frozen=True)
class MarkdownNode:
    """`kind` is markdown-it's name for it. A numbered item has its number as `text`, and a fence its language."""

    kind: str
    text: str = ""
    parts: list["MarkdownNode"] = field(default_factory=list)
    is_right_aligned: bool = False


def _literal(state: StateInline, silent: bool) -> bool:
    """An inline rule that takes `_LITERAL`, and the rest of a quotation, as text."""
    quotation = _QUOTATION.match(state.src, max(state.src.rfind("“", 0, state.pos), 0))
    found = quotation if quotation and quotation.start() < state.pos < quotation.end() else None
    if not (found := found or _LITERAL.match(state.src, state.pos)):
        return False
    if not silent:
        state.pending += state.src[state.pos : found.end()]
    state.pos = found.end()
    return True


# Only these rules are on, so a link, an image or HTML stays text.
_ANSWERS = MarkdownIt("zero").enable(
    ["list", "fence", "table", "heading", "blockquote", "hr", "emphasis", "strikethrough", "backticks", "escape"]
)
_ANSWERS.inline.ruler.after("text", "literal", _literal)
_QUOTED = MarkdownIt("zero").enable(["emphasis", "strikethrough", "backticks", "escape"])
_QUOTED.inline.ruler.after("text", "literal", _literal)
_DATA = MarkdownIt("zero").enable("table")


def laid_out(answer: str) -> list[MarkdownNode]:
    """An answer's Markdown as a tree. A quotation's own lines begin no block."""

    def restored(node: MarkdownNode) -> MarkdownNode:
        return replace(node, text=node.text.replace(_LINE_END, "\n"), parts=list(map(restored, node.parts)))

    return list(map(restored, _blocks(_ANSWERS, _QUOTATION.sub(lambda it: it[0].replace("\n", _LINE_END), answer))))


def with_emphasis(quoted: str) -> list[MarkdownNode]:
    """Words of a Markdown file."""
    return [_part(each) for each in SyntaxTreeNode(_QUOTED.parseInline(quoted)).children]


def with_quotations(nodes: Sequence[MarkdownNode], in_markdown: Collection[int]) -> Iterator[MarkdownNode]:
    """Draws the emphasis within each quotation whose citation is one of those."""
    for node in nodes:
        if node.kind != "text":
            yield replace(node, parts=list(with_quotations(node.parts, in_markdown)))
            continue
        start = 0
        for found in (each for each in _CITED.finditer(node.text) if int(each[2]) in in_markdown):
            yield MarkdownNode("text", node.text[start : found.start()])
            yield MarkdownNode("quotation", parts=[*as_text("“"), *with_emphasis(found[1]), *as_text("”")])
            start = found.end()
        yield MarkdownNode("text", node.text[start:])


def as_text(text: str) -> list[MarkdownNode]:
    return [MarkdownNode("text", text)]


def as_data(result: str) -> list[MarkdownNode]:
    """Its tables are drawn. A * in a cell or in a file's name is no markup."""
    return list(_blocks(_DATA, result))


def as_written(answer: str) -> list[MarkdownNode]:
    return [MarkdownNode("paragraph", parts=as_text(answer))]


def _blocks(parser: MarkdownIt, text: str) -> Iterator[MarkdownNode]:
    """A block stays as it was written if Markdown would drop a word or a sign, as it drops a row's extra cell."""
    lines = re.split(r"\r\n?|\n", text)
    for node in SyntaxTreeNode(parser.parse(text)).children:
        block, source = _part(node), "\n".join(lines[slice(*node.map or (0, 0))])
        is_whole = _letters("".join(_texts_of(block))) == _letters(source)
        loses_sign = any(each.type == "blockquote" for each in node.walk()) and _GREATER_THAN.search(source)
        yield from [block] if is_whole and not loses_sign else as_written(source.rstrip())


def _part(node: SyntaxTreeNode) -> MarkdownNode:
    if node.type == "fence":
        return MarkdownNode("fence", node.info.strip(), [MarkdownNode("code_inline", node.content.removesuffix("\n"))])
    if node.type in ("text", "code_inline"):
        return MarkdownNode(node.type, node.content)
    parts = [_part(each) for each in node.children]
    return MarkdownNode(node.type, node.info, parts, node.attrs.get("style") == "text-align:right")


def _texts_of(node: MarkdownNode) -> Iterator[str]:
    yield node.text
    for each in node.parts:
        yield from _texts_of(each)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)


def with_escapes(text: str) -> Iterator[tuple[str, bool]]:
    """Each part, and whether it is the escape of a character that would not show."""
    for at, part in enumerate(_INVISIBLE.split(text)):
        if part:
            yield (ascii(part)[1:-1], True) if at % 2 else (part, False)


def exact_json(value: object) -> str:
    """It parses back to the same value, so it can be edited."""
    return _INVISIBLE.sub(_json_escape, json.dumps(value, ensure_ascii=False, indent=2))


def with_markers(answer: str, cited: Collection[int]) -> Iterator[tuple[str, int | None]]:
    """Each stretch of text, and the number of the citation that follows it."""
    start = 0
    for found in _MARKER.finditer(answer):
        if found[1] and int(found[1]) in cited:
            yield answer[start : found.start()], int(found[1])
            start = found.end()
    yield answer[start:], None


def word_changes(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Each stretch of words, and whether it is "same", "gone" or "new"."""
    before, after = (re.findall(r"\w+|\W", text) for text in (old, new))
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        gone, come = "".join(before[old_start:old_end]), "".join(after[new_start:new_end])
        if tag == "equal":
            yield gone, "same"
        else:
            yield from ((words, how) for words, how in ((gone, "gone"), (come, "new")) if words)


def _json_escape(found: regex.Match[str]) -> str:
    return json.dumps(found[0])[1:-1] if found[0] != "\x7f" else "\\u007f"


def count_of(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def in_utc(at: str) -> str:
    moment = datetime.datetime.fromisoformat(at).astimezone(datetime.UTC)
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else f"{int(seconds // 60)} min {int(seconds % 60)} s"


def dollars(cost: float) -> str:
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def cost_of(usage: Usage) -> str:
    """An unknown price must not read as free."""
    if usage.cost is None:
        return "no price known" if usage.tokens else "no model used"
    return ("about " if usage.estimated and usage.cost else "") + dollars(usage.cost)


def file_name(path: str) -> str:
    return os.path.basename(path.removeprefix(TEXT_PREFIX)) or path


def origin_of(path: str) -> str:
    if not path.startswith(TEXT_PREFIX):
        return os.path.dirname(path)
    return "Uploaded" if path.startswith(TEXT_PREFIX + UPLOADS) else "Added as text"


def place_of(passage: Passage) -> str:
    parts = [f"page {passage.page}"] if passage.page else []
    parts += [f"sheet {passage.sheet}"] if passage.sheet else []
    if passage.lines:
        first, last = passage.lines
        unit = "row" if passage.sheet else "line"
        parts.append(f"{unit} {first}" if first == last else f"{unit}s {first}–{last}")
    if passage.heading:
        parts.append(" › ".join(passage.heading))
    return " · ".join(parts)


def audience_of(scope: str) -> str:
    kind, _, name = scope.partition(":")
    return {"team": "the whole team", "user": f"{name} only"}.get(kind, f"the {kind} {name}")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("wellread.server.pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"address": address, "asset": asset, "NOT_FOUND": NOT_FOUND}
_TEXT_FILTERS = (as_data, as_written, exact_json, laid_out, with_escapes, with_markers, word_changes)
_QUOTE_FILTERS = (with_emphasis, with_quotations)
_LABEL_FILTERS = (audience_of, file_name, label_of, origin_of, place_of)
_NUMBER_FILTERS = (cost_of, count_of, dollars, duration, in_utc)
_TEMPLATES.filters |= {
    each.__name__: each for each in _TEXT_FILTERS + _QUOTE_FILTERS + _LABEL_FILTERS + _NUMBER_FILTERS
}
