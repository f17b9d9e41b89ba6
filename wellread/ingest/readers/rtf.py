"""Rich Text Format, read in one pass over its groups, control words and escapes."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from lxml import etree

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.office import model
from wellread.ingest.readers.office.equations import office_math
from wellread.ingest.readers.office.render import render_document
from wellread.ingest.readers.office.styles import BULLET, TextStyle, level_of_paragraph, level_of_style
from wellread.ingest.readers.office.xml import Element
from wellread.ingest.readers.source import Source

# By the number of a font's character set
_CODE_PAGES = {0: 1252, 77: 10000, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253, 162: 1254}
_CODE_PAGES |= {163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250, 254: 437, 255: 850}
_CODE_PAGES |= {78: 932, 79: 949, 80: 936, 81: 950, 85: 10006, 86: 10081, 88: 10029, 89: 10007, 2: 28591}
_CODECS = {10000: "mac_roman", 10006: "mac_greek", 10007: "mac_cyrillic", 10029: "mac_latin2", 10081: "mac_turkish"}
_CODECS |= {936: "gb18030", 1361: "johab", 28591: "latin_1", 65001: "utf_8"}
_DOUBLE_BYTE = (932, 936, 949, 950, 1361)
_DOCUMENT_PAGES = {"mac": 10000, "pc": 437, "pca": 850}
_FORMAT_WORDS = frozenset(
    """plain pard f af dbch loch hich rtlch v deleted mvf super up sub nosupersub s outlinelevel intbl itap
    uc strike striked""".split()  # noqa: SIM905
)
_MARGINS = {f"{part}{side}" for part in ("header", "footer") for side in ("", "l", "r", "f")}
_FLOWS = {"footnote", "shptxt", "dptxbxtext", *_MARGINS}
_CONTAINERS = {"shpinst", "shppict", "do", "nesttableprops", "formfield", "picprop", "upr", "ud", "result", "object"}
_COLLECTED = {"listtext", "pntext", "fldinst", "ffl", "pict", "sn", "sv"}
_READ = frozenset({*_FLOWS, *_CONTAINERS, *_COLLECTED, "fonttbl", "stylesheet", "field", "fldrslt", "mmath", "moMath"})
# Any other group that begins with \* is skipped too.
_SKIPPED = frozenset(
    """colortbl info nonshppict shprslt nonesttables listtable listoverridetable revtbl annotation xe tc tcn objdata
    ftnsep ftnsepc ftncn aftnsep aftnsepc aftncn pn pntxta pntxtb mmathPict filetbl template NeXTGraphic""".split()  # noqa: SIM905
)
_NOT_HEX = re.compile("[^0-9a-fA-F]+")
_NOT_XML = re.compile("[\r\ud800-\udfff\ufffe\uffff]")
_TOKEN = re.compile(
    rb"(?s)\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?[0-9]{1,10})? ?|\\'(?P<hex>[0-9a-fA-F]{2})|\\(?P<sign>.)"
    rb"|(?P<brace>[{}])|(?P<text>[^\\{}]+)"
)
_STRUCTURE = re.compile(rb"(?s)\\bin([0-9]{1,10}) ?|\\.|[{}]")
_CHARACTERS = {"tab": "\t", "line": "\n", "emdash": "—", "endash": "–", "bullet": "•", "lquote": "‘", "rquote": "’"}
_CHARACTERS |= {"ldblquote": "“", "rdblquote": "”", "emspace": " ", "enspace": " ", "qmspace": " ", "~": " ", "_": "-"}
_CHARACTERS |= {"page": "\n", "column": "\n", "zwnj": "\u200c", "zwj": "\u200d"}
_ENDS = {"par", "\n", "\r", "sect", "cell", "nestcell", "row", "nestrow"}
_DEEPEST = 500  # groups; deeper ones share the settings of this one


def read(source: Source) -> Document:
    if (start := source.data.find(b"{\\rtf", 0, 8192)) < 0:
        raise UnreadableError(DAMAGED if source.data else model.EMPTY)
    parser = _RtfParser(source)
    is_whole = parser.parse(start)
    document = render_document(source, parser.body.finish(), parser.margins)
    if not is_whole and not document.blocks:
        raise UnreadableError(DAMAGED)
    if not is_whole:
        document.warnings.append("it is cut short, and was read as far as it goes; download it again")
    document.warnings += parser.fonts.warnings()
    return document


@dataclass
class _RtfFont:
    name: str = ""
    code_page: int | None = None


class _FontTable:
    """RTF keeps text as bytes, and each font says which code page they are in."""

    WORDS = frozenset({"ansicpg", "deff", "fcharset", "cpg", *_DOCUMENT_PAGES})

    def __init__(self) -> None:
        self._fonts: dict[int | None, _RtfFont] = {}
        self._code_page = 1252
        self._default = 0
        self._defining = _RtfFont()
        self._unknown_pages: set[int] = set()
        self._damaged = 0

    def define(self, number: int) -> None:
        self._defining = self._fonts[number] = _RtfFont()

    def add_to_name(self, text: str) -> None:
        self._defining.name = (self._defining.name + text)[:100]

    def control(self, word: str, number: int) -> None:
        if word == "deff":
            self._default = number
        elif word == "fcharset":
            self._defining.code_page = _CODE_PAGES.get(number)
        elif word == "cpg":
            self._defining.code_page = number
        else:
            self._code_page = _DOCUMENT_PAGES.get(word, number) or 1252

    def name(self, number: int | None) -> str:
        return self._font(number).name.partition(";")[0].strip()

    def decode(self, data: bytes, number: int | None, east_asian: int | None) -> str:
        """`east_asian` is the font for double-byte text, where the file says that this is such text."""
        page = self._font(number).code_page or self._code_page
        if east_asian is not None and (own := self._font(east_asian).code_page) in _DOUBLE_BYTE:
            page = own or page
        try:
            encoding = codecs.lookup(_CODECS.get(page, f"cp{page}")).name
        except LookupError:
            self._unknown_pages.add(page)
            encoding = "cp1252"
        text = data.decode(encoding, "replace")
        self._damaged += text.count("\ufffd")
        return text

    def warnings(self) -> list[str]:
        remedy = "if letters look wrong, save it as .docx"
        warnings = [f"its code page {page} is unknown, and was read as cp1252" for page in sorted(self._unknown_pages)]
        if self._damaged:
            warnings.append(f"{self._damaged} damaged characters were read as \ufffd")
        return [f"{warning}; {remedy}" for warning in warnings[:3]]

    def _font(self, number: int | None) -> _RtfFont:
        return self._fonts.get(self._default if number is None else number) or _RtfFont()


@dataclass
class _RowDefinition:
    left: int = 0
    cells: list[model.CellDefinition] = field(default_factory=list)
    next: model.CellDefinition = field(default_factory=model.CellDefinition)


class _TextFlow:
    """The body, a note, a header or a text box."""

    ROW_WORDS = frozenset({"trowd", "trleft", "cellx", "clmrg", "clvmrg"})

    def __init__(self) -> None:
        self.builder = model.ParagraphBuilder()
        self.is_endnote = False
        self._tables = model.TableBuilder()
        self._label = ""
        self._rows = {
            False: _RowDefinition(),
            True: _RowDefinition(),
        }  # how a row of the outermost table is cut, and of a nested one

    def set_label(self, text: str) -> None:
        label = text.strip()
        is_number = re.search(r"\w", label) and (len(label) > 1 or label.isdecimal() or label.isupper())
        bullet = BULLET if text.strip("\t") else ""
        self._label = label if is_number else bullet

    def end_paragraph(self, level: int | None, depth: int) -> None:
        self._tables.add(self._paragraph(level), depth)

    def end_cell(self, level: int | None, depth: int) -> None:
        self._tables.end_cell(self._paragraph(level), depth)

    def end_row(self, depth: int) -> None:
        row = self._rows[depth > 1]
        self._tables.end_row(depth, row.left, row.cells)

    def define_row(self, word: str, number: int, *, is_nested: bool) -> None:
        row = self._rows[is_nested]
        if word == "trowd":
            self._rows[is_nested] = _RowDefinition()
        elif word == "trleft":
            row.left = number
        elif word == "cellx":
            row.cells.append(model.CellDefinition(number, row.next.continues_left, row.next.continues_above))
            row.next = model.CellDefinition()
        else:
            row.next.continues_left |= word == "clmrg"
            row.next.continues_above |= word == "clvmrg"

    def finish(self) -> list[model.Item]:
        self.end_paragraph(None, 0)
        return self._tables.finish()

    def _paragraph(self, level: int | None) -> list[model.Item]:
        label, self._label = self._label, ""
        return self.builder.finish(level, label)


@dataclass
class _RtfField:
    instruction: list[str] = field(default_factory=list)
    settings: dict[str, int] = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)

    def form_value(self) -> str:
        """Check boxes and drop-down lists keep their value in the field, and have no result."""
        chosen = self.settings.get("ffres", 25)
        chosen = self.settings.get("ffdefres", 0) if chosen == 25 else chosen  # 25 stands for "not set"
        if "FORMCHECKBOX" in "".join(self.instruction):
            return "☒" if chosen else "☐"
        return self.choices[chosen] if 0 <= chosen < len(self.choices) else ""


@dataclass
class _RtfGroup:
    """What holds between a pair of braces. An inner group starts with a copy."""

    flow: _TextFlow
    destination: str = ""
    take_text: Callable[[str], object] | None = None  # where text goes, if it is not the flow's
    on_close: Callable[[], object] | None = None
    field: _RtfField | None = None
    equation: Element | None = None
    fallback_length: int = 1  # of what follows a Unicode character, for programs that know none
    font: int | None = None
    east_asian_font: int | None = None
    is_double_byte: bool = False
    is_hidden: bool = False
    is_deleted: bool = False
    is_raised: bool = False
    is_struck: bool = False
    style: int = 0
    outline_level: int | None = None
    depth: int = 0  # in tables

    def inner(self) -> "_RtfGroup":
        return replace(self, on_close=None)

    def format(self, word: str, number: int | None) -> None:
        is_on = number != 0
        match word:
            case "plain":
                self.font = self.east_asian_font = None
                self.is_double_byte = self.is_hidden = self.is_deleted = self.is_raised = self.is_struck = False
            case "pard":
                self.style, self.outline_level, self.depth = 0, None, 0
            case "f" | "af":
                self.font = number if word == "f" else self.font
                self.east_asian_font = number if self.is_double_byte else self.east_asian_font
            case "dbch" | "loch" | "hich" | "rtlch":
                self.is_double_byte = word == "dbch"
            case "v":
                self.is_hidden = is_on
            case "deleted" | "mvf":
                self.is_deleted = is_on
            case "super" | "up" | "sub" | "nosupersub":
                self.is_raised = is_on and word in ("super", "up")
            case "strike" | "striked":
                self.is_struck = is_on
            case "s":
                self.style = number or 0
            case "outlinelevel":
                self.outline_level = (number or 0) + 1
            case "intbl":
                self.depth = max(self.depth, 1)
            case "itap":
                self.depth = number or 0
            case "uc":
                self.fallback_length = max(number or 0, 0)


def _discard(text: str) -> None:
    """For groups that hold only settings."""


class _Destinations:
    """Handles groups whose text is not the body's: notes, text boxes, fields, pictures, equations and settings."""

    def __init__(self, fonts: _FontTable) -> None:
        self.margins: list[model.Item] = []
        self.style_levels: dict[int, int | None] = {}
        self._fonts = fonts
        self._property = ""
        self._description = ""

    def enter(self, name: str, group: _RtfGroup) -> None:
        group.destination = name
        if name in _FLOWS:
            outer, group.flow, group.take_text = group.flow, _TextFlow(), None
            group.format("pard", None)
            group.is_raised = False
            group.on_close = partial(self._end_flow, name, outer, group.flow, not group.is_deleted)
        elif name in _COLLECTED:
            pieces = group.field.instruction if name == "fldinst" and group.field else []
            group.take_text, group.on_close = pieces.append, partial(self._collected, name, pieces, group)
        elif name == "field":
            group.field = _RtfField()
            group.on_close = partial(_end_field, group, group.field) if group.take_text is None else None
        elif name == "fldrslt" and group.field and model.is_page_field("".join(group.field.instruction)):
            group.take_text = _discard
        elif name in ("mmath", "moMath") and group.equation is None:
            group.equation = equation = etree.Element("oMath")
            group.take_text = partial(_add_math_text, equation)
            group.on_close = lambda: group.flow.builder.add("" if group.is_deleted else office_math(equation))
        elif name == "object" and not group.is_deleted:
            group.flow.builder.anchor([model.EmbeddedObject()])
        elif name in ("fonttbl", "ud"):
            group.take_text = self._fonts.add_to_name if name == "fonttbl" else None
        elif name in ("stylesheet", "shpinst", "do", "formfield", "upr"):
            group.take_text = _discard

    def define_style(self, group: _RtfGroup) -> None:
        name: list[str] = []

        def end() -> None:
            first = re.split("[;,]", "".join(name))[0].strip()
            self.style_levels[group.style] = level_of_style(first, group.outline_level)

        group.take_text, group.on_close = name.append, end

    def _end_flow(self, name: str, outer: _TextFlow, flow: _TextFlow, is_kept: bool) -> None:
        if name in _MARGINS:
            self.margins += flow.finish()
        elif is_kept and name == "footnote":
            outer.builder.add_note(model.Footnote(flow.finish(), flow.is_endnote))
        elif is_kept:
            outer.builder.anchor(flow.finish())

    def _collected(self, name: str, pieces: list[str], group: _RtfGroup) -> None:
        text = "".join(pieces)
        if name in ("listtext", "pntext"):
            group.flow.set_label(text)
        elif name == "ffl" and group.field:
            group.field.choices.append(text)
        elif name == "sn":
            self._property = text.strip()
        elif name == "sv" and self._property == "wzDescription":
            self._description = text
        elif name == "sv" and self._property == "gtextUNICODE":  # WordArt and watermarks
            group.flow.builder.anchor(model.paragraph_of(text))
        elif name == "pict" and not group.is_deleted:
            group.flow.builder.anchor([model.Picture(self._description, partial(_from_hex, text))])
            self._description = ""


def _from_hex(text: str) -> bytes:
    digits = _NOT_HEX.sub("", text)
    return bytes.fromhex(digits[: len(digits) // 2 * 2])


def _end_field(group: _RtfGroup, field: _RtfField) -> None:
    instruction = "".join(field.instruction)
    if model.is_page_field(instruction) or not (group.is_deleted or group.is_hidden):
        group.flow.builder.add_field(instruction, field.form_value())


def _enter_math(name: str, group: _RtfGroup) -> None:
    """An equation's groups are the elements that it has in a .docx file, each name after an "m"."""
    if group.equation is not None:
        group.equation = etree.SubElement(group.equation, name)
        group.take_text = partial(_add_math_text, group.equation)


def _add_math_text(element: Element, text: str) -> None:
    text = _NOT_XML.sub("", model.visible_text(model.join_surrogates(text)))
    element.set("val", text.strip())
    etree.SubElement(element, "t").text = text


class _RtfParser:
    def __init__(self, source: Source) -> None:
        self.body = _TextFlow()
        self.fonts = _FontTable()
        self._source = source
        self._data = source.data
        self._at = 0
        self._destinations = _Destinations(self.fonts)
        self.margins = self._destinations.margins
        self._groups = [_RtfGroup(self.body)]
        self._too_deep = 0
        self._bytes = bytearray()
        self._characters: list[str] = []
        self._to_skip = 0
        self._is_first = False
        self._is_starred = False
        self._is_utf8 = _is_utf8(source.data)  # against the rules, but scripts write it unescaped

    def parse(self, start: int) -> bool:
        """Returns whether the file was whole."""
        self._at, last_paragraph = start, self._data.rfind(b"\\par")
        while token := _TOKEN.match(self._data, self._at):
            self._at, kind = token.end(), token.lastgroup
            if kind == "text":
                self._plain(token[0].translate(None, b"\r\n"))
            elif kind == "hex":
                self._plain(bytes([int(token["hex"], 16)]), is_escaped=True)
            elif kind == "sign" and token["sign"] in b"\\{}":
                self._plain(token["sign"])
            elif kind != "brace":
                word = (token["word"] or token["sign"]).decode("latin-1")
                self._control(word, int(token["number"]) if token["number"] else None)
            elif token[0] == b"{":
                self._open()
            else:
                self._close()
                if len(self._groups) == 1 and self._at > last_paragraph:  # a stray brace does not end it
                    return True
        self._flush()
        is_whole = len(self._groups) == 1
        while len(self._groups) > 1:
            self._close()
        return is_whole

    def _open(self) -> None:
        self._flush()
        self._to_skip, self._is_first, self._is_starred = 0, True, False
        if len(self._groups) > _DEEPEST:
            self._too_deep += 1
            return
        outer = self._groups[-1]
        self._groups.append(group := outer.inner())
        if outer.destination == "stylesheet":
            group.destination = "style"
            self._destinations.define_style(group)

    def _close(self) -> None:
        self._flush()
        self._to_skip, self._is_first, self._is_starred = 0, False, False
        if self._too_deep:
            self._too_deep -= 1
        elif len(self._groups) > 1 and (on_close := self._groups.pop().on_close):
            on_close()

    def _skip_group(self) -> None:
        depth = 1
        while depth and (found := _STRUCTURE.search(self._data, self._at)):
            self._at = found.end() + int(found[1] or 0)
            depth += (found[0] == b"{") - (found[0] == b"}")
        if depth:
            self._at = len(self._data)
        else:
            self._groups[-1].on_close = None
            self._close()

    def _plain(self, data: bytes, *, is_escaped: bool = False) -> None:
        skipped = min(self._to_skip, len(data))
        data, self._to_skip = data[skipped:], self._to_skip - skipped
        if self._is_utf8 and not is_escaped and not data.isascii():
            self._add_characters(data.decode(errors="replace"))
        else:
            self._bytes += data

    def _add_characters(self, text: str) -> None:
        if self._bytes:
            group = self._groups[-1]
            east_asian = group.east_asian_font if group.is_double_byte else None
            self._characters.append(self.fonts.decode(bytes(self._bytes), group.font, east_asian))
            self._bytes.clear()
        self._characters.append(text)

    def _flush(self) -> None:
        if not (self._bytes or self._characters):
            return
        self._add_characters("")
        text, group = "".join(self._characters), self._groups[-1]
        self._characters.clear()
        if group.take_text:
            group.take_text(text)
        else:
            font = self.fonts.name(group.font)
            style = TextStyle(group.is_hidden, group.is_raised, group.is_struck, font, group.is_deleted)
            group.flow.builder.add(text, style)

    def _control(self, word: str, number: int | None) -> None:
        group = self._groups[-1]
        is_first, is_starred = self._is_first, self._is_starred
        self._is_first = self._is_starred = is_first and word == "*"
        if word == "u" and number is not None:
            self._add_characters(chr(number % 0x10000 if number <= 0xFFFF or number > 0x10FFFF else number))
            self._to_skip = group.fallback_length
        elif word in _CHARACTERS and self._to_skip:
            self._to_skip -= 1
        elif word in _CHARACTERS:
            self._add_characters(_CHARACTERS[word])
        elif word == "bin":
            start, self._at = self._at, self._at + max(number or 0, 0)
            self._add_characters(self._data[start : self._at].hex() if group.destination == "pict" else "")
        elif word in _READ and is_first:
            self._destinations.enter(word, group)
        elif is_first and (is_starred or word in _SKIPPED):
            self._skip_group()
        elif is_first and group.equation is not None and word.startswith("m") and word[1:]:
            _enter_math(word[1:], group)
        else:
            self._set(word, number, group)

    def _set(self, word: str, number: int | None, group: _RtfGroup) -> None:
        if word in _FORMAT_WORDS:
            self._flush()
            self._to_skip = 0
            if word == "f" and group.destination == "fonttbl":
                self.fonts.define(number or 0)
            group.format(word, number)
        elif word in _ENDS:
            self._flush()
            self._to_skip = 0
            self._end(word, group)
        elif word in _TextFlow.ROW_WORDS:
            group.flow.define_row(word, number or 0, is_nested=group.destination == "nesttableprops")
        elif word in _FontTable.WORDS:
            self.fonts.control(word, number or 0)
        elif word == "chpgn":
            self._flush()
            group.flow.builder.add_page_number()
        elif word == "ftnalt":
            group.flow.is_endnote = True
        elif word in ("ffres", "ffdefres") and group.field:
            group.field.settings[word] = number or 0

    def _end(self, word: str, group: _RtfGroup) -> None:
        if group.take_text:
            return
        level = level_of_paragraph(group.outline_level, self._destinations.style_levels.get(group.style))
        depth = max(group.depth, 2) if word.startswith("nest") else 1
        if word.endswith("cell"):
            group.flow.end_cell(level, depth)
        elif word.endswith("row"):
            group.flow.end_row(depth)
        elif not group.is_deleted:
            group.flow.end_paragraph(level, group.depth)
        self._source.progress()


def _is_utf8(data: bytes) -> bool:
    return not data.isascii() and "\ufffd" not in data.decode(errors="replace")
