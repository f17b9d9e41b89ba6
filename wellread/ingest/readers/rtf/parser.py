"""RTF's groups, control words and escapes, in one pass."""

import re

from wellread.ingest.readers.office.headings import level_of_paragraph
from wellread.ingest.readers.rtf import destinations
from wellread.ingest.readers.rtf.fonts import Fonts
from wellread.ingest.readers.rtf.story import FORMAT_WORDS, Group, Story
from wellread.ingest.readers.source import Source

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


class Parser:
    def __init__(self, source: Source) -> None:
        self.body, self.fonts = Story(), Fonts()
        self._source, self._data, self._at = source, source.data, 0
        self._destinations = destinations.Destinations(self.fonts)
        self.margins = self._destinations.margins
        self._groups, self._too_deep = [Group(self.body)], 0
        self._bytes, self._characters = bytearray(), list[str]()
        self._to_skip, self._is_first, self._is_starred = 0, False, False
        self._is_utf8 = _is_utf8(source.data)  # against the rules, but scripts write it unescaped

    def parse(self, start: int) -> bool:
        """Whether the file was whole."""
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
        elif not (group.is_hidden or group.is_deleted):
            group.story.runs.add(text, raised=group.is_raised, font=self.fonts.name(group.font), struck=group.is_struck)

    def _control(self, word: str, number: int | None) -> None:
        group = self._groups[-1]
        is_first, is_starred = self._is_first, self._is_starred
        self._is_first, self._is_starred = is_first and word == "*", is_first and word == "*"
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
        elif word in destinations.READ and is_first:
            self._destinations.enter(word, group)
        elif is_first and (is_starred or word in destinations.SKIPPED):
            self._skip_group()
        elif is_first and group.equation is not None and word.startswith("m") and word[1:]:
            destinations.enter_math(word[1:], group)
        else:
            self._set(word, number, group)

    def _set(self, word: str, number: int | None, group: Group) -> None:
        if word in FORMAT_WORDS:
            self._flush()
            self._to_skip = 0
            if word == "f" and group.destination == "fonttbl":
                self.fonts.define(number or 0)
            group.format(word, number)
        elif word in _ENDS:
            self._flush()
            self._to_skip = 0
            self._end(word, group)
        elif word in Story.ROW_WORDS:
            group.story.shape_row(word, number or 0, is_nested=group.destination == "nesttableprops")
        elif word in Fonts.WORDS:
            self.fonts.control(word, number or 0)
        elif word == "chpgn":
            self._flush()
            group.story.runs.add_page_number()
        elif word == "ftnalt":
            group.story.is_endnote = True
        elif word in ("ffres", "ffdefres") and group.field:
            group.field.settings[word] = number or 0

    def _end(self, word: str, group: Group) -> None:
        if group.take_text:
            return
        level = level_of_paragraph(group.outline_level, self._destinations.style_levels.get(group.style))
        depth = max(group.depth, 2) if word.startswith("nest") else 1
        if word.endswith("cell"):
            group.story.end_cell(level, depth)
        elif word.endswith("row"):
            group.story.end_row(depth)
        elif not group.is_deleted:
            group.story.end_paragraph(level, group.depth)
        self._source.progress()


def _is_utf8(data: bytes) -> bool:
    return not data.isascii() and "\ufffd" not in data.decode(errors="replace")
