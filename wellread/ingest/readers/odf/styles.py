"""What OpenDocument's styles make of a paragraph, a span or a list."""

import re
from collections.abc import Iterator

from wellread.ingest.readers.office.elements import Element, attribute, child, children, integer, name_of
from wellread.ingest.readers.office.headings import level_of_style
from wellread.ingest.readers.office.numbering import Level

OUTLINE = "\0"  # stands for the name of the list style that numbers headings
_LONGEST_CHAIN = 20  # of styles based on one another; a damaged file's may be a loop


class Styles:
    def __init__(self, common: Element | None, own: Element | None) -> None:
        sections = child(common, "styles"), child(own, "automatic-styles")
        self._masters = child(common, "master-styles")
        self._styles = {
            (attribute(style, "family"), attribute(style, "name")): style
            for section in sections
            for style in children(section, "style")
        }
        self._lists = {attribute(each, "name"): _levels(each) for at in sections for each in children(at, "list-style")}
        self._lists[OUTLINE] = _levels(child(sections[0], "outline-style"))
        self._settings: dict[tuple[str, str, str], str | None] = {}
        self._headings: dict[str, int | None] = {}

    def setting(self, family: str, style: str, name: str) -> str | None:
        if (key := (family, style, name)) not in self._settings:
            holders = (holder for each in self._chain(family, style) for holder in (each, *each))
            values = (value for holder in holders for key, value in holder.items() if key.endswith("}" + name))
            self._settings[key] = next(values, None)
        return self._settings[key]

    def level(self, style: str) -> int | None:
        if style not in self._headings:
            level = None
            for each in reversed(list(self._chain("paragraph", style))):
                if name_of(each.getparent()) == "styles":  # type: ignore[arg-type]  # not one paragraph's own changes
                    name = attribute(each, "name").replace("_20_", " ")
                    is_stated = attribute(each, "default-outline-level", "-") != "-"
                    level = level_of_style(name, integer(each, "default-outline-level") if is_stated else None, level)
            self._headings[style] = level
        return self._headings[style]

    def list_levels(self, name: str) -> dict[int, Level]:
        return self._lists.get(name, {})

    def margins(self) -> Iterator[Element]:
        """The headers and footers that are switched on."""
        for master in children(self._masters, "master-page"):
            for each in master:
                if name_of(each).startswith(("header", "footer")) and attribute(each, "display") != "false":
                    yield each

    def _chain(self, family: str, name: str) -> Iterator[Element]:
        for _ in range(_LONGEST_CHAIN):
            if (style := self._styles.get((family, name))) is None:
                return
            yield style
            name = attribute(style, "parent-style-name")


def _levels(style: Element | None) -> dict[int, Level]:
    levels = {}
    for rule in () if style is None else style:
        if name_of(rule) in ("list-level-style-number", "outline-level-style"):
            level = min(max(integer(rule, "level", 1), 1), 10)
            first = max(level - integer(rule, "display-levels", 1), 0) + 1
            counts = ".".join(f"%{at}" for at in range(first, min(level, 9) + 1))
            form = attribute(rule, "num-format")
            pattern = re.sub(r"(%\d)%", r"\1", attribute(rule, "num-list-format"))
            pattern = pattern or attribute(rule, "num-prefix") + counts * bool(form) + attribute(rule, "num-suffix")
            style_ = form.partition(",")[0] if form[:1] in "aAiI0" else "1"
            levels[level - 1] = Level(style_, pattern, integer(rule, "start-value", 1))
    return levels
