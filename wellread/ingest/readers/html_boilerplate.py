"""Removing a web page's boilerplate: menus, the site's header and footer, sidebars and cookie notices.

A name or a role alone removes little, since a restaurant has a menu and a manual has a section on cookies. It must
agree with where the element stands, or with how much of it is links.
"""

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborNode

_CONTAINERS = {"div", "ul", "ol", "dl", "table", "td", "p", "center", "form", "section", "menu", "details"}
_LANDMARKS = {"nav": "navigation", "header": "banner", "footer": "contentinfo", "aside": "complementary"}
_MENU_ROLES = {"navigation", "search", "menu", "menubar", "toolbar"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_NO_TEXT = {"script", "style", "template", "svg", "select", "noscript"}
_PHRASES = {"a", "b", "i", "u", "em", "strong", "span", "font", "code", "small", "sup", "sub", "br", "abbr", "mark"}
_MENU_NAME = re.compile(
    r"""(?x) \b( \w*nav | navbar | navbox | navigation | \w*menu | menubar | \w*sidebar | side\ bar | breadcrumbs? | toc
    | pagination | pager | share | sharing | social | related | skip | topbar | toolbar | widget | masthead | header
    | footer | newsletter | subscribe | advert\w* | ads? | promo | popup )\b"""
)
_FOOTER_NAME = re.compile(r"\b(footer|copyright|colophon)\b")
_COOKIE_NAME = re.compile(r"cookie|consent|gdpr|onetrust|didomi|\bcc (window|banner)\b")
_NOTICE_NAME = re.compile(r"banner|notice|bar\b|popup|modal|dialog|overlay|window|cookie ?(consent|law)|sdk")
_NOTES_NAME = re.compile(r"(foot|end|side) ?note|bibliograph|\breference|abstract")
_MAIN_NAME = re.compile(r"(?i)main|content|main[-_]?content")
_RIGHTS = re.compile(r"(?i)©|\(c\) ?\d{4}|copyright|all rights reserved|powered by")
_CONTROLS = """.mw-editsection, .catlinks, .mw-portlet-lang, a.mw-jump-link, a.headerlink, a.hash-link, a.doc-anchor,
    a[href^="#"][class*="skip"], button.copybtn"""
_PARAGRAPH, _NOTICE = 80, 1500  # characters


@dataclass(slots=True)
class _ElementStats:
    node: LexborNode
    parent: "_ElementStats | None"
    previous: str | None  # the tag of the element before it
    order: int
    last: int = 0  # the order of its last descendant
    text: int = 0
    linked: int = 0
    links: int = 0
    loose: int = 0  # unlinked text that lies in no block below this one
    prose: int = 0
    top_heading: int = 9
    in_article: bool = False
    in_table: bool = False

    def holds(self, other: "_ElementStats") -> bool:
        return self.order <= other.order <= self.last


def remove_boilerplate(body: LexborNode) -> None:
    for control in reversed({node.mem_id: node for node in body.css(_CONTROLS)}.values()):  # each once, inner first
        control.decompose()
    boxes = _measure(body)
    page, found, done = _PageStats(boxes), [], 0
    for box in boxes[1:]:
        if box.order > done and page.is_boilerplate(box):
            found.append(box)
            done = box.last
    if sum(box.text for box in found) < boxes[0].text:  # or else the links are what the page is for
        for box in found:
            box.node.decompose()


def _measure(body: LexborNode) -> list[_ElementStats]:
    """Every element, in the page's order."""
    boxes: list[_ElementStats] = []
    stack: list[tuple[LexborNode, _ElementStats | None, str | None]] = [(body, None, None)]
    while stack:
        node, parent, previous = stack.pop()
        box = _ElementStats(node, parent, previous, len(boxes), len(boxes))
        boxes.append(box)
        if parent:
            box.in_article = parent.in_article or parent.node.tag == "article"
            box.in_table = parent.in_table or (parent.node.tag == "table" and _holds_data(parent.node))
        children = list[tuple[LexborNode, _ElementStats, str | None]]()
        for child in node.iter(include_text=True):
            if child.is_text_node:
                box.text += len(" ".join((child.text_content or "").split()))
            elif child.is_element_node and child.tag not in _NO_TEXT:
                children.append((child, box, children[-1][0].tag if children else None))
        box.loose = box.text
        stack += reversed(children)
    for box in reversed(boxes):
        _add_to_parent(box)
    return boxes


def _holds_data(table: LexborNode) -> bool:
    first_row = table.css_first("tr")
    return first_row is not None and any(cell.tag == "th" for cell in first_row.iter())


def _add_to_parent(box: _ElementStats) -> None:
    tag = box.node.tag or ""
    if tag == "a" and "href" in box.node.attributes:
        box.linked, box.links, box.loose, box.prose = box.text, 1, 0, 0
    if tag in _HEADINGS:
        box.top_heading = int(tag[1])
    if tag not in _PHRASES and box.loose >= _PARAGRAPH:
        box.prose += box.loose
    if parent := box.parent:
        parent.text += box.text
        parent.linked += box.linked
        parent.links += box.links
        parent.prose += box.prose
        parent.loose += box.loose if tag in _PHRASES else 0
        parent.last, parent.top_heading = max(parent.last, box.last), min(parent.top_heading, box.top_heading)


class _PageStats:
    def __init__(self, boxes: list[_ElementStats]) -> None:
        self._whole = whole = boxes[0]
        marked = [box for box in boxes if _is_marked_main(box.node) and box.text and box.prose * 2 >= whole.prose]
        self._main = next((box for box in marked if box.node.tag == "main"), marked[0] if marked else None)
        written = [
            box.order
            for box in boxes[1:]
            if box.node.tag == "h1" or (box.node.tag not in _PHRASES and box.loose >= _PARAGRAPH)
        ]
        self._first, self._last = (written[0], written[-1]) if written else (0, whole.last)

    def is_boilerplate(self, box: _ElementStats) -> bool:
        tag, main = box.node.tag or "", self._main
        if box.in_table or (tag not in _CONTAINERS and tag not in _LANDMARKS and tag != "dialog"):
            return False
        attributes = box.node.attributes
        role = attributes.get("role") or _LANDMARKS.get(tag, tag if tag == "dialog" else "")
        # Generators make a section's id from its heading.
        is_section = tag == "section" or "section" in (attributes.get("class") or "").split()
        name = _words(f"{attributes.get('class') or ''} {'' if is_section else attributes.get('id') or ''}")
        if (main and box.holds(main)) or _NOTES_NAME.search(name):
            return False
        is_inside = box.in_article or (main is not None and main.holds(box))
        if _is_cookie_notice(box, name, role, is_inside):
            return True
        holds_the_text = box.prose * 2 > self._whole.prose
        holds_the_title = box.top_heading == 1 and (is_inside or not main or main.top_heading > 1)
        if holds_the_title or (holds_the_text and not (role == "contentinfo" and _is_small_print(box))):
            return False
        if role in _MENU_ROLES:
            return True
        is_named = role in _LANDMARKS.values() or _MENU_NAME.search(name) is not None
        is_header = role == "banner" or "header" in name
        is_links = box.linked * 2 > box.text and box.links > 1 and not box.prose
        if is_inside:
            return is_named and is_links and not is_header
        if main:
            is_lead = is_header and main.top_heading > 1 and box.top_heading < 3
            return (is_named and not is_lead) or (is_links and box.links > 2 and box.top_heading > 2)
        if role == "contentinfo" or _FOOTER_NAME.search(name):
            return is_links or _is_small_print(box)
        if is_named:
            return is_links and not (is_header and box.top_heading < 4)
        return self._is_bare_menu(box)

    def _is_bare_menu(self, box: _ElementStats) -> bool:
        """Short links and little else, before or after all the text, and not introduced by it."""
        is_outside = box.last < self._first or (box.order > self._last and box.previous not in (*_HEADINGS, "p"))
        is_only_links = box.links > 2 and box.linked > 0.75 * box.text and box.linked < 25 * box.links
        is_introduced = box.parent is not None and box.parent is not self._whole and 1 < box.parent.top_heading < 9
        is_a_list_in_the_text = is_introduced and box.order > self._last and box.node.tag in ("ul", "ol", "p")
        is_cell = box.node.tag == "td" and box.parent is not None and not box.parent.prose
        is_apart = is_outside and box.top_heading == 9 and not is_a_list_in_the_text and not is_cell
        return is_apart and is_only_links and self._whole.prose > box.text


def _is_marked_main(node: LexborNode) -> bool:
    if node.tag in ("main", "article"):
        return True
    attributes = node.attributes if node.tag == "div" else {}
    return attributes.get("role") == "main" or _MAIN_NAME.fullmatch(attributes.get("id") or "") is not None


def _is_cookie_notice(box: _ElementStats, name: str, role: str, is_inside: bool) -> bool:
    if box.text > _NOTICE * 4 or box.top_heading == 1 or not (_COOKIE_NAME.search(name) or "dialog" in role):
        return False
    if "cookie" not in box.node.text().lower():
        return False
    has_button = box.node.css_first("button, input[type=button], input[type=submit], [role=button]") is not None
    is_named_a_notice = _NOTICE_NAME.search(name) is not None
    return (has_button and is_named_a_notice) if is_inside else (has_button or is_named_a_notice)


def _is_small_print(box: _ElementStats) -> bool:
    return box.text < _NOTICE / 3 and _RIGHTS.search(box.node.text()) is not None


def _words(names: str) -> str:
    """Without the classes that tell a state or a style, such as "has-sidebar"."""
    kept = (name for name in names.split() if not re.search(r"(?i)(^|[-_])(has|with|no|is)[-_]|[:\[]", name))
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", " ".join(kept)).lower()
