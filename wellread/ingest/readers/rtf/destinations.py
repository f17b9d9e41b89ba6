"""Groups whose text is not the body's: notes, text boxes, fields, pictures, equations and tables of settings."""

import re
from functools import partial

from lxml import etree

from wellread.ingest.readers.office.content import (
    Embedded,
    Item,
    Note,
    Picture,
    is_page_field,
    seen,
    symbol_of_field,
)
from wellread.ingest.readers.office.equations import office_math
from wellread.ingest.readers.office.headings import level_of_style
from wellread.ingest.readers.rtf.fonts import Fonts
from wellread.ingest.readers.rtf.story import Field, Group, Story

_MARGINS = {f"{part}{side}" for part in ("header", "footer") for side in ("", "l", "r", "f")}
_STORIES = {"footnote", "shptxt", "dptxbxtext", *_MARGINS}
_CONTAINERS = {"shpinst", "shppict", "do", "nesttableprops", "formfield", "picprop", "upr", "ud", "result", "object"}
_COLLECTED = {"listtext", "pntext", "fldinst", "ffl", "pict", "sn", "sv"}
READ = frozenset({*_STORIES, *_CONTAINERS, *_COLLECTED, "fonttbl", "stylesheet", "field", "fldrslt", "mmath", "moMath"})
# Any other group that begins with \* is skipped too.
SKIPPED = frozenset(
    """colortbl info nonshppict shprslt nonesttables listtable listoverridetable revtbl annotation xe tc tcn objdata
    ftnsep ftnsepc ftncn aftnsep aftnsepc aftncn pn pntxta pntxtb mmathPict filetbl template NeXTGraphic""".split()  # noqa: SIM905
)
_NOT_HEX = re.compile("[^0-9a-fA-F]+")
_NOT_XML = re.compile("[\r\ud800-\udfff\ufffe\uffff]")


def _discard(text: str) -> None:
    """For groups that hold only settings."""


class Destinations:
    def __init__(self, fonts: Fonts) -> None:
        self.margins: list[Item] = []
        self.style_levels: dict[int, int | None] = {}
        self._fonts, self._property, self._description = fonts, "", ""

    def enter(self, name: str, group: Group) -> None:
        group.destination = name
        if name in _STORIES:
            outer, group.story, group.take_text = group.story, Story(), None
            group.format("pard", None)
            group.is_raised = False
            group.on_close = partial(self._end_story, name, outer, group.story, not group.is_deleted)
        elif name in _COLLECTED:
            pieces = group.field.instruction if name == "fldinst" and group.field else []
            group.take_text, group.on_close = pieces.append, partial(self._collected, name, pieces, group)
        elif name == "field":
            group.field = Field()
            group.on_close = partial(_end_field, group, group.field) if group.take_text is None else None
        elif name == "fldrslt" and group.field and is_page_field("".join(group.field.instruction)):
            group.take_text = _discard
        elif name in ("mmath", "moMath") and group.equation is None:
            group.equation = equation = etree.Element("oMath")
            group.take_text = partial(_add_math_text, equation)
            group.on_close = lambda: group.story.runs.add("" if group.is_deleted else office_math(equation))
        elif name == "object" and not group.is_deleted:
            group.story.runs.anchor([Embedded()])
        elif name in ("fonttbl", "ud"):
            group.take_text = self._fonts.add_to_name if name == "fonttbl" else None
        elif name in ("stylesheet", "shpinst", "do", "formfield", "upr"):
            group.take_text = _discard

    def define_style(self, group: Group) -> None:
        name: list[str] = []

        def end() -> None:
            first = re.split("[;,]", "".join(name))[0].strip()
            self.style_levels[group.style] = level_of_style(first, group.outline_level)

        group.take_text, group.on_close = name.append, end

    def _end_story(self, name: str, outer: Story, story: Story, is_kept: bool) -> None:
        if name in _MARGINS:
            self.margins += story.finish()
        elif is_kept and name == "footnote":
            outer.runs.add_note(Note(story.finish(), story.is_endnote))
        elif is_kept:
            outer.runs.anchor(story.finish())

    def _collected(self, name: str, pieces: list[str], group: Group) -> None:
        text = "".join(pieces)
        if name in ("listtext", "pntext"):
            group.story.set_label(text)
        elif name == "ffl" and group.field:
            group.field.choices.append(text)
        elif name == "sn":
            self._property = text.strip()
        elif name == "sv" and self._property == "wzDescription":
            self._description = text
        elif name == "sv" and self._property == "gtextUNICODE":  # WordArt and watermarks
            (words := Story()).runs.add(text)
            group.story.runs.anchor(words.finish())
        elif name == "pict" and not group.is_deleted:
            group.story.runs.anchor([Picture(self._description, partial(_from_hex, text))])
            self._description = ""


def _from_hex(text: str) -> bytes:
    digits = _NOT_HEX.sub("", text)
    return bytes.fromhex(digits[: len(digits) // 2 * 2])


def _end_field(group: Group, field: Field) -> None:
    instruction = "".join(field.instruction)
    if is_page_field(instruction):
        group.story.runs.add_page_number()
    elif not (group.is_deleted or group.is_hidden):
        group.story.runs.add(field.form_value() or symbol_of_field(instruction))


def enter_math(name: str, group: Group) -> None:
    """An equation's groups are the elements that it has in a .docx file, each name after an "m"."""
    if group.equation is not None:
        group.equation = etree.SubElement(group.equation, name)
        group.take_text = partial(_add_math_text, group.equation)


def _add_math_text(element: etree._Element, text: str) -> None:
    text = _NOT_XML.sub("", seen(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")))
    element.set("val", text.strip())
    etree.SubElement(element, "t").text = text
