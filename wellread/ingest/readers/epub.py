"""EPUB: a book's chapters in reading order, under the names that its table of contents gives them."""

import datetime
import html
import posixpath
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from lxml.etree import XMLSyntaxError, _Element
from selectolax.lexbor import LexborNode

from wellread.decoding import clean, decode_markup
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers.containers import DAMAGED, open_zip, parse_xml, summarised
from wellread.ingest.readers.html import add_page, closed_tags, parse_html
from wellread.ingest.readers.source import Source

_DRM = "it is protected by DRM; use a copy without it"
_NO_TITLE = ("", "unknown", "unknown title", "untitled")  # as converters fill it in
_ANCHOR = re.compile(r"""<\w+\s[^<>]*?\b(?:id|name)=["']([^"'<>]+)["']""")
_HEADING = re.compile(r"(?i)<h[1-6][\s>]")


class _TocEntry(NamedTuple):
    """A line of the table of contents."""

    level: int
    name: str


class _Epub:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {_key(member.filename): member for member in archive.infolist()}

    def has(self, path: str) -> bool:
        return _key(path) in self._members

    def text(self, path: str) -> tuple[str, list[str]]:
        if not self.has(path):
            raise UnreadableError(DAMAGED)
        if self._members[_key(path)].flag_bits & 1:
            raise UnreadableError("it is password-protected; save a copy without the password")
        return decode_markup(self._archive.read(self._members[_key(path)]))

    def xml(self, path: str) -> _Element:
        text = re.sub(r"^\s*<\?xml[^>]*>", "", self.text(path)[0])
        # Hand-made books have bare ampersands and HTML's entities in their titles.
        mended = re.sub(r"&(?:#?\w+;)?", lambda found: html.escape(html.unescape(found[0])), text)
        try:
            return parse_xml(mended.encode())
        except XMLSyntaxError as error:
            raise UnreadableError(DAMAGED) from error


def read(source: Source) -> Document:
    with open_zip(source) as archive:
        book = _Epub(archive)
        root = book.xml("META-INF/container.xml").find(".//{*}rootfile")
        home = root.get("full-path", "") if root is not None else ""
        package = book.xml(home)
        items = {item.get("id"): item for item in package.iterfind(".//{*}item")}
        listed = [items[name] for ref in package.iterfind(".//{*}itemref") if (name := ref.get("idref")) in items]
        paths = [_resolved(home, item.get("href", "")) for item in listed if not _is_navigation(item)]
        if _encrypted(book) & set(map(_key, paths)):
            raise UnreadableError(_DRM)
        source.count_pages(len(paths))
        outline = Outline()
        title = _field(package, "title")
        whole = Document(
            outline.blocks, None if title.casefold() in _NO_TITLE else title, _date(_field(package, "date"))
        )
        contents = _contents(book, home, list(items.values()))
        for path in dict.fromkeys(paths):
            if not book.has(path):
                whole.warnings.append(f"{clean(path)} in it was not read: it is missing; download the book again")
            elif not path.lower().endswith((".jpg", ".jpeg", ".png", ".gif")):
                markup, warnings = book.text(path)
                whole.warnings += warnings
                _add_chapter(outline, markup, contents.get(_key(path), {}))
            source.progress()
    if not whole.blocks:
        raise UnreadableError(DAMAGED if whole.warnings or not paths else "it has only pictures; export it as PDF")
    whole.warnings = summarised(whole.warnings)
    return whole


def _add_chapter(outline: Outline, markup: str, entries: dict[str, _TocEntry]) -> None:
    """`entries` are this file's, by their anchors. A file with none goes on with the chapter before it."""
    markup, opening = closed_tags(markup), entries.get("")
    if not _HEADING.search(markup):  # its titles are only styled
        markup = _ANCHOR.sub(lambda anchor: _heading(entries.get(anchor[1])) + anchor[0], markup)
    page, own = parse_html(markup), Outline()
    if opening:
        add_page(own, page)
        if opening.level == 1:
            outline.close_headings()
        # A number or a motto may stand above the chapter's own heading.
        if own.blocks and not any(block.kind == "heading" for block in own.blocks[:3]):
            outline.heading(*opening)
    add_page(outline, page)


def _heading(entry: _TocEntry | None) -> str:
    return f"<h{entry.level}>{html.escape(entry.name)}</h{entry.level}>" if entry else ""


def _contents(book: _Epub, home: str, items: list[_Element]) -> dict[str, dict[str, _TocEntry]]:
    found: dict[str, dict[str, _TocEntry]] = {}
    older = [item for item in items if item.get("media-type") == "application/x-dtbncx+xml"]
    for item in [*filter(_is_navigation, items), *older]:
        if not found and book.has(path := _resolved(home, item.get("href", ""))):
            # Either kind is read as HTML, which forgives the mistakes that these files often have.
            page = parse_html(closed_tags(book.text(path)[0]))
            top = page.css_first(r'nav[epub\:type~="toc"], navmap') or page.css_first("nav")
            for target, entry in _entries(top, 1) if top else ():
                anchor = unquote(target.partition("#")[2])
                found.setdefault(_key(_resolved(path, target)), {}).setdefault(anchor, entry)
    return found


def _entries(parent: LexborNode, level: int) -> Iterator[tuple[str, _TocEntry]]:
    for node in parent.iter():
        is_entry = node.tag in ("li", "navpoint")
        if is_entry and (label := node.css_first("a, navlabel")) and (link := node.css_first("a, content")):
            target = link.attributes.get("href") or link.attributes.get("src") or ""
            yield target, _TocEntry(min(level, 6), clean(label.text()))
        yield from _entries(node, level + is_entry)


def _encrypted(book: _Epub) -> set[str]:
    """Obfuscated fonts are listed here too, so only a listed chapter means DRM."""
    if not book.has(listing := "META-INF/encryption.xml"):
        return set()
    return {_key(_resolved("", each.get("URI", ""))) for each in book.xml(listing).iterfind(".//{*}CipherReference")}


def _is_navigation(item: _Element) -> bool:
    return "nav" in item.get("properties", "").split()


def _resolved(base: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(base), unquote(link.partition("#")[0]))).lstrip("/")


def _key(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _field(package: _Element, name: str) -> str:
    return " ".join(clean(package.findtext(f".//{{*}}{name}") or "").split())


def _date(written: str) -> datetime.date | None:
    try:
        date = datetime.date.fromisoformat(written[:10])
    except ValueError:
        return None  # often only a year
    return date if date.year > 1000 else None  # Calibre writes the year 101 for none
