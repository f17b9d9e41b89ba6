"""Cuts a stream of text into sentences. A cut is made only once no later text could move it."""

import regex

from wellread.assistant.verifier.markers import MARKER
from wellread.splitting import sentence_spans

LONGEST_QUOTATION = 1000  # characters; beyond that an opening mark is taken for a stray one
_STOPS = ".!?…؟।。！？"
_CLOSERS = {'"': '"', "“": "”", "„": '“”"', "«": "»", "「": "」", "`": "`"}
_EVENT = regex.compile(rf'[{_STOPS}\n“„«「`]|(?<![\p{{Latin}}\d{_STOPS}])"')
_ENDING = rf"""[{_STOPS}"'”“’»)」』）*_]*+"""
_WIDE_ENDING = r"""[。！？"”’」』）*_]*+"""  # an opening mark may follow these with no space
_TRAILING_MARKERS = rf"(?:,?[ \t]*+{MARKER}|\s++(?:{MARKER} ?)++(?=\n|\Z))*+"
_TAIL = regex.compile(rf"(?:(?=[。！？」]){_WIDE_ENDING}|{_ENDING}){_TRAILING_MARKERS}(?:(?<=[\])】])[.。])?")
_AFTER_BLOCK = regex.compile(_TRAILING_MARKERS)
# What follows a stop is still open while it could grow into a marker, or is a word that may not be whole.
_OPEN = regex.compile(rf"(?:[\s,]|{MARKER})*+(?:[\[(（【［][^\n]{{0,100}}|[a-zA-Z]{{0,8}})\Z")
_NEXT_WORD = regex.compile(r"\s*+([a-zA-Z]{1,8}+[ ,]?|.?)")
_FENCE = regex.compile(r"`{3,}+|~{3,}+")
_WRAPPED = regex.compile(r"\n[ \t]*+(?![a-z][.)])\p{Ll}")
_NOT_YET_A_SENTENCE = regex.compile(r"(?i)\W*+(?:yes|no|tak|nie|ja|nein|так|ні|是的|不是|\d{1,2})")


class _Undecided(Exception):
    """More text is needed."""


class Splitter:
    """Each piece carries the white space before it, and the pieces join to exactly the input."""

    def __init__(self) -> None:
        self._text = ""
        self._scanned = 0  # no cut lies before this
        self._finished = False

    def feed(self, text: str) -> list[str]:
        self._text += text
        pieces = []
        while self._text:
            try:
                end = self._piece_end()
            except _Undecided:
                break
            pieces.append(self._text[:end])
            self._text, self._scanned = self._text[end:], 0
        return pieces

    def finish(self) -> list[str]:
        self._finished = True
        pieces = self.feed("")
        self._finished = False
        return pieces

    def _wait_if(self, is_open: object) -> None:
        if is_open and not self._finished:
            raise _Undecided

    def _piece_end(self) -> int:
        text = self._text
        start = len(text) - len(text.lstrip())
        self._wait_if(not text[start:].strip("`~"))
        if fence := _FENCE.match(text, start):
            closing = regex.compile(rf"\n[ \t]*+{fence[0]}{fence[0][0]}*+").search(text, fence.end())
            self._wait_if(not closing)
            return self._through(_AFTER_BLOCK, closing.end()) if closing else len(text)
        whole_line = text[start : start + 1] in ("|", "#", ">")
        while event := _EVENT.search(text, max(start, self._scanned)):
            at = self._scanned = event.start()
            if event[0] == "\n":
                end = self._through(_AFTER_BLOCK, len(text[:at].rstrip()))
                if whole_line or not _WRAPPED.match(text, at):
                    return end
            elif not whole_line:
                at = self._past_quotation(at) if event[0] in _CLOSERS else at
                if text[at] in _STOPS and self._ends_sentence(start, at, end := self._through(_TAIL, at)):
                    return end
                at += text[at] in _STOPS and text[at + 1 : at + 2] == "“"  # it closes „this“
            self._scanned = at + 1
        self._scanned = len(text)
        self._wait_if(True)
        return len(text)

    def _through(self, tail: regex.Pattern[str], at: int) -> int:
        found = tail.match(self._text, at)
        end = found.end() if found else at
        self._wait_if(_OPEN.match(self._text, end))
        return end

    def _past_quotation(self, at: int) -> int:
        """The closing mark, or the stop just inside it. For a mark that nothing closes, the mark itself."""
        text, opener = self._text, self._text[at]
        limit = r"\n" if opener == "`" else r"\n\n"
        found = regex.compile(rf"[{_CLOSERS[opener]}]|{limit}").search(text, at + 1, at + LONGEST_QUOTATION)
        self._wait_if(not found and len(text) < at + LONGEST_QUOTATION)
        if not found or found[0].isspace():
            return at
        return found.start() - (opener != "`" and text[found.start() - 1] in _STOPS)

    def _ends_sentence(self, start: int, stop: int, end: int) -> bool:
        text = self._text
        if not text[end:].strip() or (stop - start < 10 and _NOT_YET_A_SENTENCE.fullmatch(text, start, stop)):
            return False  # a bare "Yes." is judged with the sentence that gives its reason
        if text[stop] in "。！？":
            return True
        if not text[end].isspace():
            return False
        word = _NEXT_WORD.match(text, end)
        following = word[1] if word else ""
        if end > stop + 1 and not following[:1].islower():
            return True
        before = "so " + text[max(start, stop - 20) : stop + 1]
        return any(cut == len(before) for _, cut in sentence_spans(f"{before} {following}"))
