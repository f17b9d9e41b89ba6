"""What a page says by its look and not in its text: what it strikes out, and what its forms hold."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from wellread.ingest.boxes import TICKED, UNCHOSEN, UNTICKED
from wellread.ingest.struck import struck

_MARK = "data-wellread-struck"
_COMMENT = re.compile(r"(?s)/\*.*?(?:\*/|\Z)|<!--|-->")
_DECORATION = re.compile(r"(?i)(?<![\w-])text-decoration(?:-line)?\s*:([^;]*)")
_SELECTOR = re.compile(r"(?:\([^()]*\)|\[[^\[\]]*\]|[^,])+")
_NO_TEXT = ("script", "style")
_NO_VALUE = {"hidden", "password", "submit", "reset", "button", "image", "file", "search"}


def write_out(page: LexborHTMLParser) -> None:
    """Put both into the page's text."""
    found = _struck_elements(page)  # first, since a rule may ask whether a box is ticked
    for element in found:
        element.attrs[_MARK] = ""
    if controls := page.css("input, select, textarea"):
        labels = {label.attributes["for"]: label for label in reversed(page.css("label[for]"))}
        for control in controls:
            _write_value(control, labels.get(control.id) if control.id else None)
    if found and page.root:
        _mark_text(page.root)


def _struck_elements(page: LexborHTMLParser) -> list[LexborNode]:
    sheets = _COMMENT.sub("", "\n".join(style.text() for style in page.css("style")))
    settings: dict[int, tuple[LexborNode, bool]] = {}
    if "line-through" in sheets.lower():
        for selector, is_struck in sorted(_rules(sheets), key=lambda rule: _specificity(rule[0])):
            try:
                settings |= {node.mem_id: (node, is_struck) for node in page.css(selector)}
            except SelectolaxError:
                continue  # as a browser skips a selector that it does not know
    for node in page.css('[style*="text-decoration" i]'):
        if (own := _strikes(node.attributes.get("style") or "")) is not None:
            settings[node.mem_id] = node, own
    return [*page.css("s, strike, del"), *(node for node, is_struck in settings.values() if is_struck)]


def _rules(sheets: str) -> Iterator[tuple[str, bool]]:
    for rule in sheets.split("}"):
        before, _, declarations = rule.rpartition("{")
        if (is_struck := _strikes(declarations)) is not None:
            selectors = _SELECTOR.findall(before.rpartition("{")[2].rpartition(";")[2])
            yield from ((selector.strip(), is_struck) for selector in selectors if selector.strip())


def _strikes(declarations: str) -> bool | None:
    """None if they say nothing of it."""
    values = _DECORATION.findall(declarations)
    return "line-through" in values[-1].lower() if values else None


def _specificity(selector: str) -> tuple[int, int, int]:
    return selector.count("#"), sum(map(selector.count, ".[:")), len(re.findall(r"(?:^|[\s>+~])[a-zA-Z]", selector))


def _mark_text(root: LexborNode) -> None:
    stack = [(root, False)]
    while stack:
        node, is_struck = stack.pop()
        if node.is_text_node:
            if is_struck and (text := node.text_content or "").strip():
                node.replace_with(struck(text))
        elif node.is_element_node and node.tag not in (*_NO_TEXT, "head"):
            is_struck = is_struck or _MARK in node.attributes
            if is_struck and (described := node.attributes.get("alt")):
                node.attrs["alt"] = struck(described)
            stack += [(child, is_struck) for child in node.iter(include_text=True)]


def _write_value(control: LexborNode, label: LexborNode | None) -> None:
    """Beside its label, wherever that stands."""
    given = control.attributes
    kind = (given.get("type") or "text").lower() if control.tag == "input" else control.tag
    if kind in _NO_VALUE or given.get("role") == "button":
        return
    first = label.first_child if label and label.text(strip=True) else None
    if kind in ("checkbox", "radio"):
        # Sites build menus and tabs from boxes too. Those have no words beside them, or no value and no form.
        around = control.parent
        has_words = first is not None or (around is not None and around.tag != "body" and around.text(strip=True))
        is_a_tab = kind == "radio" and first is not None and "value" not in given and not _is_in_a_form(control)
        if (has_words or _is_in_a_form(control) or (around is not None and around.tag == "td")) and not is_a_tab:
            box = TICKED if "checked" in given else UNTICKED if kind == "checkbox" else UNCHOSEN
            (first or control).insert_before(f" {box} ")
        return
    value = control.text() if kind == "textarea" else given.get("value") or ""
    if kind == "select" and control.css_first("option[selected]"):
        options = sorted(control.css("option"), key=lambda option: "selected" not in option.attributes)
        chosen = ", ".join(each.text(strip=True) for each in options if "selected" in each.attributes)
        others = ", ".join(each.text(strip=True) for each in options if "selected" not in each.attributes)
        value = f"{chosen} {struck(others)}"
    if not value.strip() or (kind == "textarea" and not first):
        return
    if label and first and (last := label.last_child) and not _share_a_row(control, label):
        last.insert_after(f"{'' if label.text(strip=True).endswith((':', '?', '：')) else ':'} {value} ")
    else:
        control.insert_before(f" {value} ")
    control.attrs["hidden"] = ""


def _ancestors(node: LexborNode) -> Iterator[LexborNode]:
    for _ in range(12):  # pages nest deep, and a form's parts do not
        if (parent := node.parent) is None:
            return
        yield (node := parent)


def _is_in_a_form(control: LexborNode) -> bool:
    return any(each.tag in ("form", "fieldset") for each in _ancestors(control))


def _share_a_row(control: LexborNode, label: LexborNode) -> bool:
    one, other = (next((each.mem_id for each in _ancestors(node) if each.tag == "tr"), 0) for node in (control, label))
    return bool(one) and one == other
