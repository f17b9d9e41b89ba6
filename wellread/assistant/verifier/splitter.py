"""Cuts a stream of text into sentences, rows and code blocks. A cut is made only once no later text could move it."""

import regex

from wellread.assistant.verifier.markers import MARKER
from wellread.splitting import sentence_spans

_MARKERS = rf"(?:,?[ \t]*+{MARKER}|\s++(?:{MARKER} ?)++(?=\n|\Z))*+"
_BLOCK = regex.compile(  # a fenced block; or a row, heading or block quotation, which is one line
    rf"\s*+(?:(?:(?:[-*+]|\d++[.)]) ++)?(`{{3,}}+|~{{3,}}+)(?s:.*?)(?:\n[ \t]*+\1[`~]*+|\Z)|[|#>].*\S){_MARKERS}"
)
# No cut falls inside a quotation, code, a link or emphasis. One that nothing closes ends with its line.
_INSIDE = r"""(?<![\p{Latin}\d])"(?! )[^"\n]*+"?|[“„«「][^“”"»」\n]*+.?|`[^`\n]*+`?|\[[^]\n]*+"""
_EVENT = regex.compile(
    rf"""(?:{_INSIDE}|\*\*[^*\n]*+\**+|(?P<stop>[.!?…؟।。！？]++["'”’»)」』）*_]*+)|(?P<line>(?<=\S)(?=[^\S\n]*+\n)))"""
    rf"(?P<markers>{_MARKERS}(?:(?<=[\])】])[.。])?)"
)
# What follows a stop is still open while it could grow into a marker, or is a word that may not be whole.
_OPEN = regex.compile(rf"(?:[\s,]|{MARKER})*+(?:[\[(（【［][^\n]{{0,100}}|[a-zA-Z]{{0,8}})\Z")
_WRAPPED = regex.compile(r"[^\S\n]*+\n[ \t]*+(?![a-z][.)])\p{Ll}")
_TOO_SHORT = regex.compile(r"\W*+(?:\p{L}{1,4}|\d{1,3})\W")  # "Yes." is judged with the sentence that gives its reason


class Splitter:
    """Each unit has the white space before it, and the units join to exactly the input."""

    def __init__(self) -> None:
        self._text = ""

    def feed(self, text: str) -> list[str]:
        self._text += text
        return self._units(is_finished=False)

    def finish(self) -> list[str]:
        return self._units(is_finished=True)

    def _units(self, is_finished: bool) -> list[str]:
        units = []
        while self._text and (end := _first_cut(self._text)) and (is_finished or not _OPEN.match(self._text, end)):
            units.append(self._text[:end])
            self._text = self._text[end:]
        return units


def _first_cut(text: str) -> int:
    if block := _BLOCK.match(text):
        return block.end()
    for found in _EVENT.finditer(text):
        if found["line"] is not None:
            if not _WRAPPED.match(text, found.start()):
                return found.end()
        elif _ends_sentence(text, found):
            return found.end()
    return len(text)


def _ends_sentence(text: str, found: regex.Match[str]) -> bool:
    stop = regex.search(r"""([.!?…؟।。！？])["'”“’»)」』）*_]*+$""", text[: found.start("markers")], pos=found.start())
    following = regex.match(r"\s++([a-zA-Z]{1,8}+[ ,]?|.)", text, pos=found.end())
    if not stop or _TOO_SHORT.fullmatch(text, 0, stop.end(1)) or text[: found.start()].rpartition("\n")[2].count("|"):
        return False
    if stop[1] in "。！？" or not following or (found.end() > stop.end(1) and not following[1][0].islower()):
        return bool(following) or stop[1] in "。！？"
    before = "so " + text[max(0, stop.start() - 20) : stop.end(1)].lstrip()
    return any(cut == len(before) for _, cut in sentence_spans(f"{before} {following[1]}"))
