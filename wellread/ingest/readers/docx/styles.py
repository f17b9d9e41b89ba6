"""What styles and numbering rules make of a paragraph or a run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from wellread.ingest.readers.office.content import TITLE
from wellread.ingest.readers.office.drawingml import TRUE
from wellread.ingest.readers.office.elements import Element, attribute, child, children, integer, name_of, value
from wellread.ingest.readers.office.numbering import BULLET, Counters, Level

# Word saves built-in styles under their English names in every language. Other programs do not.
_HEADING = re.compile(
    r"(?i)(?:heading|überschrift|titre|t[ií]tulo|titolo|kop|rubrik|overskrift|otsikko|nagłówek|nadpis|заголовок"
    r"|标题|標題|見出し|제목) ?([1-9])"
)
_TITLE = re.compile("(?i)title|titel|titre|t[ií]tulo|titolo|tytuł|название|标题|表題")
_FORMATS = {"bullet": BULLET, "none": "", "lowerLetter": "a", "upperLetter": "A", "decimalZero": "01"}
_FORMATS |= {"lowerRoman": "i", "upperRoman": "I"}
_LONGEST_CHAIN = 20  # of styles based on one another; a damaged file's may be a loop


@dataclass(frozen=True)
class RunLook:
    is_hidden: bool = False
    is_raised: bool = False
    font: str = ""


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
                name = value(each, "name") or identifier
                if heading := _HEADING.fullmatch(name):
                    look = replace(look, level=int(heading[1]))
                elif _TITLE.fullmatch(name) or look.level == TITLE:  # a subtitle is often based on the title
                    look = replace(look, level=TITLE if _TITLE.fullmatch(name) else None)
                named, look = look.level, _paragraph_look(look, child(each, "pPr"))
                look = replace(look, level=TITLE) if named == TITLE else look
            self._paragraph_looks[style] = look
        look = _paragraph_look(self._paragraph_looks[style], settings)
        return look.level, self._label(look.list_id, look.depth) if look.list_id in self._lists else ""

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
    is_hidden, is_raised, font = look.is_hidden, look.is_raised, look.font
    for setting in () if settings is None else settings.iterchildren("{*}vanish", "{*}vertAlign", "{*}rFonts"):
        if (name := name_of(setting)) == "vanish":
            is_hidden = is_on(setting)
        elif name == "vertAlign":
            is_raised = attribute(setting, "val") == "superscript"
        else:
            font = attribute(setting, "ascii", font)
    return RunLook(is_hidden, is_raised, font)


def _paragraph_look(look: _ParagraphLook, settings: Element | None) -> _ParagraphLook:
    if (outline := child(settings, "outlineLvl")) is not None:
        level = integer(outline, "val", 9) + 1
        look = replace(look, level=level if 1 <= level <= 9 else None)
    if (numbered := child(settings, "numPr")) is not None:
        depth = min(max(integer(child(numbered, "ilvl"), "val", look.depth), 0), 8)
        look = replace(look, list_id=value(numbered, "numId") or look.list_id, depth=depth)
    return look
