"""RTF keeps text as bytes, and each font says which code page they are in."""

import codecs
from dataclasses import dataclass

_CODE_PAGES = {0: 1252, 77: 10000, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253, 162: 1254}
_CODE_PAGES |= {163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250, 254: 437, 255: 850}
_CODE_PAGES |= {78: 932, 79: 949, 80: 936, 81: 950, 85: 10006, 86: 10081, 88: 10029, 89: 10007, 2: 28591}
_NAMES = {10000: "mac_roman", 10006: "mac_greek", 10007: "mac_cyrillic", 10029: "mac_latin2", 10081: "mac_turkish"}
_NAMES |= {936: "gb18030", 1361: "johab", 28591: "latin_1", 65001: "utf_8"}
_DOUBLE_BYTE = (932, 936, 949, 950, 1361)
_OF_DOCUMENTS = {"mac": 10000, "pc": 437, "pca": 850}


@dataclass
class Font:
    name: str = ""
    code_page: int | None = None


class Fonts:
    WORDS = frozenset({"ansicpg", "deff", "fcharset", "cpg", *_OF_DOCUMENTS})

    def __init__(self) -> None:
        self._fonts: dict[int | None, Font] = {}
        self._code_page, self._default, self._defining = 1252, 0, Font()
        self._unknown_pages, self._damaged = set[int](), 0

    def define(self, number: int) -> None:
        self._defining = self._fonts[number] = Font()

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
            self._code_page = _OF_DOCUMENTS.get(word, number) or 1252

    def name(self, number: int | None) -> str:
        return self._font(number).name.partition(";")[0].strip()

    def decode(self, data: bytes, number: int | None, east_asian: int | None) -> str:
        """`east_asian` is the font for double-byte text, where the file says that this is such text."""
        page = self._font(number).code_page or self._code_page
        if east_asian is not None and (own := self._font(east_asian).code_page) in _DOUBLE_BYTE:
            page = own or page
        try:
            encoding = codecs.lookup(_NAMES.get(page, f"cp{page}")).name
        except LookupError:
            self._unknown_pages.add(page)
            encoding = "cp1252"
        text = data.decode(encoding, "replace")
        self._damaged += text.count("\ufffd")
        return text

    def doubts(self) -> list[str]:
        remedy = "if letters look wrong, save it as .docx"
        doubts = [f"its code page {page} is unknown, and was read as cp1252" for page in sorted(self._unknown_pages)]
        if self._damaged:
            doubts.append(f"{self._damaged} damaged characters were read as \ufffd")
        return [f"{doubt}; {remedy}" for doubt in doubts[:3]]

    def _font(self, number: int | None) -> Font:
        return self._fonts.get(self._default if number is None else number) or Font()
