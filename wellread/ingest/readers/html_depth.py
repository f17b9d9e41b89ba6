"""Refusing HTML that is nested too deep. Parsing costs the square of the depth, and the parser has no limit."""

import re
from collections import Counter

from wellread.errors import UnreadableError

DEEPEST = 10_000
_TAG = re.compile(
    r"""(?isx) <!--.*?(?:-->|\Z) | <(script|style|textarea|title)\b.*?(?:</\1|\Z)
    | <(?P<end>/?)(?P<name>[a-z][^\s/<>]*+)(?P<rest>[^<>]*+)"""
)
_VOID = frozenset(
    "area base basefont body br col embed frame head hr html img input keygen link meta param source track wbr".split()  # noqa: SIM905
)
BLOCK_TAGS = frozenset(
    """address article aside blockquote body button caption center dd details dialog div dl dt fieldset figcaption
    figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol p pre section summary table tbody td tfoot
    th thead tr ul""".split()  # noqa: SIM905
)
_CELLS, _HEADINGS = {"p", "li", "td", "th"}, {"p", "h1", "h2", "h3", "h4", "h5", "h6"}
# What a start tag closes, since these need no end tag. Any other block closes a paragraph.
_CLOSES = {"li": {"p", "li"}, "td": _CELLS, "th": _CELLS, "tr": _CELLS | {"tr"}}
_CLOSES |= dict.fromkeys(("dd", "dt"), {"p", "dd", "dt"}) | dict.fromkeys(_HEADINGS - {"p"}, _HEADINGS)  # noqa: RUF024
_CLOSES |= dict.fromkeys(("tbody", "thead", "tfoot"), _CELLS | {"tr", "tbody", "thead", "tfoot"})
_NEVER_NESTED = {"a", "option", "optgroup", "rt", "rp", "nobr"}


def refuse_deep_nesting(markup: str) -> None:
    """One pass that follows the open blocks, and counts the inline elements that are open in each."""
    if markup.count("<") <= DEEPEST:
        return
    blocks, open_blocks, depth = [("", dict[str, int]())], Counter[str](), 0

    def close_block() -> str:
        nonlocal depth
        name, inline = blocks.pop()
        open_blocks[name] -= 1
        depth -= 1 + sum(inline.values())
        return name

    for tag in _TAG.finditer(markup):
        if not (name := (tag["name"] or "").lower()) or name in _VOID:
            continue
        if name not in BLOCK_TAGS:
            before = blocks[-1][1].get(name, 0)
            if tag["end"]:
                now = max(before - 1, 0)
            else:
                now = 1 if name in _NEVER_NESTED else before + (not tag["rest"].endswith("/"))
            blocks[-1][1][name], depth = now, depth + now - before
        elif tag["end"]:
            while open_blocks[name] and close_block() != name:
                pass
        else:
            while blocks[-1][0] in _CLOSES.get(name, ("p",)):
                close_block()
            blocks.append((name, {}))
            open_blocks[name] += 1
            depth += 1
        if depth > DEEPEST:
            raise UnreadableError(f"its HTML is nested more than {DEEPEST:,} deep; print it to PDF from a browser")
