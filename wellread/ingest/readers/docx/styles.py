"""What styles and numbering rules make of a paragraph or a run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from wellread.ingest.readers.office.drawingml import TRUE
from wellread.ingest.readers.office.elements import Element, attribute, child, children, integer, name_of, value
from wellread.ingest.readers.office.headings import level_of_paragraph, level_of_style
from wellread.ingest.readers.office.numbering import BULLET, Counters, Level

_FORMATS = {"bullet": BULLET, "none": "", "lowerLetter": "a", "upperLetter": "A", "decimalZero": "01"}
_FORMATS |= {"lowerRoman": "i", "upperRoman": "I"}
_OF_RUNS = ("{*}vanish", "{*}vertAlign", "{*}rFonts", "{*}strike", "{*}dstrike")
_LONGEST_CHAIN = 20  # of styles based on one another; a damaged file's may be a loop


@dataclass(frozen=True)
class RunLook:
    is_hidden: bool = False
    is_raised: bool = False
    font: str = ""
    is_struck: bool = False


@dataclass(frozen=True)
class _ParagraphLook:
    level: int | None = None
    list_id: str = "0"
    depth: int = 0


def is_on(setting: Element | None) -> bool:
    return setting is not None and attribute(setting, "val", "1") in TRUE


class Styles:
    def __init__(self, styles: Element | None, numbering: Element | None) -> None:
        self._styles = {attribute(style, "styleId"): style for style in children(styles, "style")}
        self._lists = {attribute(each, "numId"): each for each in children(numbering, "num")}
        self._rules = {attribute(each, "abstractNumId"): each for each in children(numbering, "abstractNum")}
        self._paragraph_looks: dict[str, _ParagraphLook] = {}
        self._run_looks: dict[str, RunLook] = {}
        self._levels: dict[str, tuple[str, dict[int, Level]]] = {}
        self._counters, self._begun = Counters(), set[tuple[str, int]]()

    def run(self, settings: Element | None) -> RunLook:
        if settings is None:
            return RunLook()
        if (style := value(settings, "rStyle")) not in self._run_looks:
            look = RunLook()
            for _, each in self._chain(style):
                look = _run_look(look, child(each, "rPr"))
            self._run_looks[style] = look
        return _run_look(self._run_looks[style], settings)

    def paragraph(self, settings: Element | None) -> tuple[int | None, str]:
        """Its level as a heading, and its bullet or number. Call it once for each paragraph, in order."""
        if (style := value(settings, "pStyle")) not in self._paragraph_looks:
            look = _ParagraphLook()
            for identifier, each in self._chain(style):
                level = level_of_style(value(each, "name") or identifier, _outline(child(each, "pPr")), look.level)
                look = _listed(replace(look, level=level), child(each, "pPr"))
            self._paragraph_looks[style] = look
        look = _listed(self._paragraph_looks[style], settings)
        label = self._label(look.list_id, look.depth) if look.list_id in self._lists else ""
        return level_of_paragraph(_outline(settings), look.level), label

    def _chain(self, identifier: str) -> Iterator[tuple[str, Element | None]]:
        """A style and those that it is based on, the furthest first."""
        chain: list[tuple[str, Element | None]] = []
        while identifier and len(chain) < _LONGEST_CHAIN:
            chain.append((identifier, self._styles.get(identifier)))
            identifier = value(chain[-1][1], "basedOn")
        return reversed(chain)

    def _label(self, list_id: str, depth: int) -> str:
        """Lists that share a rule count on from one another, unless they say where to start."""
        overrides = {integer(each, "ilvl"): each for each in children(self._lists[list_id], "lvlOverride")}
        if list_id not in self._levels:
            rule = value(self._lists[list_id], "abstractNumId")
            if style := value(self._rules.get(rule), "numStyleLink"):
                linked = self._lists.get(value(self._styles.get(style), "pPr", "numPr", "numId"))
                rule = value(linked, "abstractNumId") or rule
            levels = {integer(each, "ilvl"): _level(each) for each in children(self._rules.get(rule), "lvl")}
            levels |= {at: _level(own) for at, each in overrides.items() for own in children(each, "lvl")}
            self._levels[list_id] = rule, levels
        rule, levels = self._levels[list_id]
        if (list_id, depth) not in self._begun and (start := child(overrides.get(depth), "startOverride")) is not None:
            self._counters.restart(rule, depth, integer(start, "val"))
        self._begun.add((list_id, depth))
        return self._counters.next_label(rule, levels, depth)


def _level(rule: Element) -> Level:
    style, start = _FORMATS.get(value(rule, "numFmt"), "1"), integer(child(rule, "start"), "val")
    return Level(style, value(rule, "lvlText"), start, is_on(child(rule, "isLgl")))


def _run_look(look: RunLook, settings: Element | None) -> RunLook:
    is_hidden, is_raised, font, struck = look.is_hidden, look.is_raised, look.font, list[bool]()
    for setting in () if settings is None else settings.iterchildren(*_OF_RUNS):
        if (name := name_of(setting)) == "vanish":
            is_hidden = is_on(setting)
        elif name == "vertAlign":
            is_raised = attribute(setting, "val") == "superscript"
        elif name == "rFonts":
            font = attribute(setting, "ascii", font)
        else:
            struck.append(is_on(setting))
    return RunLook(is_hidden, is_raised, font, any(struck) if struck else look.is_struck)


def _outline(settings: Element | None) -> int | None:
    outline = child(settings, "outlineLvl")
    return None if outline is None else integer(outline, "val", 9) + 1


def _listed(look: _ParagraphLook, settings: Element | None) -> _ParagraphLook:
    if (numbered := child(settings, "numPr")) is not None:
        depth = min(max(integer(child(numbered, "ilvl"), "val", look.depth), 0), 8)
        look = replace(look, list_id=value(numbered, "numId") or look.list_id, depth=depth)
    return look
