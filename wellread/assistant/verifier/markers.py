"""Citation markers, however a model spells them, and the sentences, rows and code blocks that they belong to."""

from collections.abc import Callable, Sequence

import regex

from wellread.splitting import sentence_spans

_LABEL = r"(?:sources?|passages?|documents?|docs?|excerpts?|refs?\.?|citations?|źródło|quelle|джерело|来源)[ :#]{0,3}"
_NUMBERS = rf"\d{{1,3}}(?: ?(?:[-–,;，、&]|,? ?and) ?(?:{_LABEL})?\d{{1,3}}){{0,15}}"
MARKER = (
    rf"(?i:\[\[{_NUMBERS}\]\]|\[ ?(?:\^|#|{_LABEL})?{_NUMBERS} ?\](?!\(\S)"
    rf"|[【［](?:{_LABEL})?{_NUMBERS}(?:†[^】\n]{{0,20}})?[】］]"
    rf"|[(（](?:see )?(?:{_LABEL}{_NUMBERS}|(?:{_LABEL})?(?:\[{_NUMBERS}\],? ?){{1,5}})[)）])"
)
QUOTATION = r"""(?<![\p{Latin}\d])"[^"\n]++"|“[^“”]++”|„[^„“”"]++[“”"]|«[^«»]++»|「[^「」]++」"""
_CODE = r"(?s:(`{3,}+|~{3,}+).*?(?:\1|\Z))|`[^`\n]++`|(?<=\w)\[0\]|(?<=\b[a-z]|_\w+|\n {4}.*\w)\[\d++\]"
_GROUPS = regex.compile(rf"(?:{_CODE}|{QUOTATION})(*SKIP)(*FAIL)|(?P<gap>\s*+)(?P<group>{MARKER}(?:,? ?{MARKER})*+)")
_OPENING = regex.compile(r"(?:[\s*+>#-]|\d{1,3}[.)])*+")  # what stands before a line's first word
_CLOSING = regex.compile(r"(?r)(?:[ \t]*(?<!\\)\||[.!?:;,。！？：]*)\s*$")
_MARKERS = rf"(?:,?[ \t]*+{MARKER}|\s++(?:{MARKER} ?)++(?=\n|\Z))*+"
_BLOCK = regex.compile(  # a fenced block; or a row, heading or block quotation, which is one line
    rf"\s*+(?:(?:(?:[-*+]|\d++[.)]) ++)?(`{{3,}}+|~{{3,}}+)(?s:.*?)(?:\n[ \t]*+\1[`~]*+|\Z)|[|#>].*\S){_MARKERS}"
)
# No cut falls inside a quotation, code, a link or emphasis. One that nothing closes ends with its line.
_INSIDE = r"""(?<![\p{Latin}\d])"(?! )[^"\n]*+"?|[“„«「][^“”"»」\n]*+.?|`[^`\n]*+`?|\[[^]\n]*+"""
_BOLD = r"\*\*++(?:[^*\n]|\*(?!\*))*+\**+"
_EVENT = regex.compile(
    rf"""(?:{_INSIDE}|{_BOLD}|[.!?…؟।。！？]++["'”’»)」』）*_]*+|(?P<line>(?<=\S)(?=[^\S\n]*+\n)))"""
    rf"{_MARKERS}(?:(?<=[\])】])(?:[.。]|[*_]++(?!\S)))?"
)
_STOP = regex.compile(rf"""([.!?…؟।。！？])(?:["'”“’»)」』）*_]|,?\s*+{MARKER})*+ ?$""")
# What follows a stop is still open while it could grow into a marker, or is a word that may not be whole.
_OPEN = regex.compile(rf"(?:[\s,]|{MARKER})*+(?:[\[(（【［][^\n]{{0,100}}|[a-zA-Z]{{0,8}})\Z")
_WRAPPED = regex.compile(r"[^\S\n]*+\n[ \t]*+(?![a-z][.)])\p{Ll}")
_TOO_SHORT = regex.compile(r"\W*+(?:\p{L}{1,4}|\d{1,3})\W")  # "Yes." is judged with the sentence that gives its reason
Places = dict[int, list[int]]  # the numbers cited at each offset of a text without its markers


def parted(text: str) -> tuple[str, Places]:
    """The text without its markers, and where they stood. A bracket in a quotation is the source's own."""
    bare, done, places = "", 0, Places()
    for found in _GROUPS.finditer(text):
        bare, done = bare + text[done : found.start()], found.end()
        if _OPENING.fullmatch(bare) or text[done : done + 1].isalnum():
            bare += found["gap"]  # it belongs to the Markdown, or parts two words
            done = len(text) - len(text[done:].lstrip(" \t:"))
        places.setdefault(len(bare), []).extend(_numbers(found["group"]))
    return bare + text[done:], places


def mended(bare: str, places: Places, numbers: Sequence[int]) -> str:
    """With a marker for each number. Right ones stay where the model put them, and the rest take its last place."""
    left, groups = list(numbers), {}
    places = {at: cited for at, cited in places.items() if not _OPENING.fullmatch(bare, 0, at)}
    for at, cited in places.items():
        groups[at], left = [n for n in left if n in cited], [n for n in left if n not in cited]
    closing = next(_CLOSING.finditer(bare)).start()
    if places or not regex.search(r"```|~~~|\n(?: {4,}+|\t)(?![-*+\d])", bare):  # a code block has no place for one
        groups.setdefault(max(places, default=closing), []).extend(left)
    for at in sorted(filter(groups.get, groups), reverse=True):
        before, after = (bare[:closing], bare[closing:]) if at > closing and "|" in bare else (bare[:at], bare[at:])
        gap = "\n" if before.endswith(("```", "~~~")) else " " * bool(before[-1:].strip())
        bare = before + gap + "".join(f"[{n}]" for n in groups[at]) + " " * bool(regex.match(r"[\w(*`]", after)) + after
    return bare


def renumbered(text: str, mapping: Callable[[int], int]) -> str:
    def rewritten(found: regex.Match[str]) -> str:
        return found["gap"] + "".join(f"[{n}]" for n in dict.fromkeys(map(mapping, _numbers(found["group"]))))

    return _GROUPS.sub(rewritten, text)


def without_markers(text: str) -> str:
    return parted(text)[0]


def _numbers(group: str) -> list[int]:
    ranges = regex.findall(r"(\d+)(?: ?[-–] ?(\d+))?", regex.sub(r"†[^】]*", "", group))
    return [n for first, last in ranges for n in range(int(first), max(int(first), int(last or 0)) + 1)[:20]]


class Splitter:
    """Cuts a stream only once no later text could move the cut. The units, each led by its white space, join to it."""

    def __init__(self) -> None:
        self._text = ""

    def finish(self, text: str = "") -> list[str]:
        return self.feed(text, is_finished=True)

    def feed(self, text: str, is_finished: bool = False) -> list[str]:
        self._text += text
        units = []
        while self._text and (end := _first_cut(self._text)) and (is_finished or not _OPEN.match(self._text, end)):
            units.append(self._text[:end])
            self._text = self._text[end:]
        return units


def _first_cut(text: str) -> int:
    if block := _BLOCK.match(text):
        return block.end()
    return next((found.end() for found in _EVENT.finditer(text) if _ends_sentence(text, found)), len(text))


def _ends_sentence(text: str, found: regex.Match[str]) -> bool:
    if found["line"] is not None:
        return not _WRAPPED.match(text, found.start())
    stop = _STOP.search(text, *found.span())
    following = regex.match(r"\s++([a-zA-Z]{1,8}+[ ,]?|.)", text, pos=found.end())
    if not stop or _TOO_SHORT.fullmatch(text, 0, stop.end(1)) or text[: found.start()].rpartition("\n")[2].count("|"):
        return False
    if stop[1] in "。！？" or not following or (found.end() > stop.end(1) and not following[1][0].islower()):
        return bool(following) or stop[1] in "。！？"
    before = "so " + text[max(0, stop.start() - 20) : stop.end(1)].lstrip()
    return any(cut == len(before) for _, cut in sentence_spans(f"{before} {following[1]}"))
