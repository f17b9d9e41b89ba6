"""JSON and JSON Lines. The standard parser forgets lines, repeated keys and how a number was written."""

import json
import re

from wellread.decoding import decode
from wellread.ingest.blocks import Document
from wellread.ingest.readers.records import DEEPEST, Value, label_of, record_blocks
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.text import as_plain_text

_TOKEN = re.compile(
    r"""(?x) [\s\x1e]*+ (?:
      (?P<string> "(?:[^"\\]++|\\.)*+" ) | (?P<mark> [{}\[\]:,] )
    | (?P<word> -?(?:\d++(?:\.\d++)?(?:[eE][-+]?\d++)?|Infinity)(?![\w.-]) | (?:true|false|null|NaN)\b )
    | (?P<comment> //.* | /\*(?s:.*?)\*/ ) | (?P<end> \Z ) | (?P<other> . ) )"""
)
_RECORD = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|(\}\s*+,?\s*+\{|\[\s*+\{)')  # an object in a list, or after another
_STRINGS = json.JSONDecoder(strict=False)
_CLOSING = {"{": "}", "[": "]"}


class Malformed(ValueError):
    def __init__(self, line: int) -> None:
        self.line = line


def read(source: Source) -> Document:
    text, warnings = decode(source.data)
    source.expect_rows(text.count("{"), (each for each in _RECORD.finditer(text) if each[1]))
    try:
        values = parse(source, text)
    except Malformed as error:
        values, broken = _by_lines(source, text)
        if len(broken) >= len(values) - len(broken):
            doubt = f"it is not valid JSON at line {error.line}, so it was read as plain text"
            return as_plain_text(text, [*warnings, doubt])
        listed = ", ".join(map(str, broken[:5])) + (f" and {len(broken) - 5:,} more" if broken[5:] else "")
        warnings.append(f"it is not valid JSON at line {listed}, which was read as plain text")
    records = [value for value in values if value.children]
    title = label_of(records[0], ["title"]) if len(records) == 1 else ""
    return Document(record_blocks(values), title or None, warnings=warnings)


def parse(source: Source, text: str, first_line: int = 1) -> list[Value]:
    """Each value at the top. Comments and trailing commas are allowed, as in settings files."""
    return _Parser(source, text, first_line).values()


def _by_lines(source: Source, text: str) -> tuple[list[Value], list[int]]:
    values, broken = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            if not line.startswith(("{", "[")):
                raise Malformed(number)
            values += parse(source, line, number)
        except Malformed:
            values.append(Value("", (number, number), line))
            broken.append(number)
    return values, broken


class _Parser:
    def __init__(self, source: Source, text: str, first_line: int) -> None:
        self._source, self._text, self._tokens = source, text, _TOKEN.finditer(text)
        self._line, self._counted = first_line, 0
        self._kind, self._token = "", ""
        self._comments: list[Value] = []

    def values(self) -> list[Value]:
        found: list[Value] = []
        self._advance()
        while self._kind != "end":
            self._take_comments(found)
            found.append(self._value("", self._line, 0))
            self._source.count_rows(1)
        self._take_comments(found)
        return found

    def _advance(self) -> None:
        for token in self._tokens:
            self._kind = token.lastgroup or ""
            self._token, start = token[self._kind], token.start(self._kind)
            self._line += self._text.count("\n", self._counted, start) * (self._kind != "end")
            self._counted = start
            if self._kind != "comment":
                return
            self._comments.append(Value("", (self._line, self._line + self._token.count("\n")), self._token))

    def _take_comments(self, values: list[Value]) -> None:
        values += self._comments
        self._comments.clear()

    def _value(self, name: str, line: int, depth: int) -> Value:
        if self._kind in ("string", "word"):
            value = Value(name, (line, self._line + self._token.count("\n")), self._scalar())
        elif self._token in _CLOSING and depth < DEEPEST:
            value = Value(name, (line, line), children=self._members(depth))
        else:
            raise Malformed(self._line)
        self._advance()
        return value

    def _members(self, depth: int) -> list[Value]:
        closing, members = _CLOSING[self._token], list[Value]()
        self._advance()
        while self._token != closing:
            self._take_comments(members)
            name, line = "", self._line
            if closing == "}":
                name = self._scalar() if self._kind == "string" else ""
                self._pass(self._kind == "string")
                self._pass(self._token == ":")
            elif self._token == "{":
                self._source.count_rows(1)
            members.append(self._value(name, line, depth + 1))
            if self._token != closing:
                self._pass(self._token == ",")
        self._take_comments(members)
        return members

    def _pass(self, is_expected: bool) -> None:
        if not is_expected:
            raise Malformed(self._line)
        self._advance()

    def _scalar(self) -> str:
        if self._kind == "word":
            return self._token
        try:
            return str(_STRINGS.decode(self._token)) if "\\" in self._token else self._token[1:-1]
        except ValueError as error:
            raise Malformed(self._line) from error
