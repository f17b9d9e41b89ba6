"""Citation markers: finding them however a model spells them, and writing them one way."""

from collections.abc import Callable, Sequence

import regex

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
_CLOSING = regex.compile(r"(?r)(?:[ \t]*(?<!\\)\||[.!?:;,。！？：]*)\s*$")
Places = dict[int, list[int]]  # the numbers cited at each offset of a text without its markers


def parted(text: str) -> tuple[str, Places]:
    """The text without its markers, and where they stood. A bracket in a quotation is the source's own."""
    bare, done = "", 0
    places: Places = {}
    for found in _GROUPS.finditer(text):
        bare, done = bare + text[done : found.start()], found.end()
        if not regex.search(r"[^\s\d.)*+>#-]|\w\w", bare) or text[done : done + 1].isalnum():
            bare += found["gap"]  # it belongs to the Markdown, or parts two words
            done += text[done : done + 1] == " "
        places.setdefault(len(bare), []).extend(_numbers(found["group"]))
    return bare + text[done:], places


def mended(bare: str, places: Places, numbers: Sequence[int]) -> str:
    """With a marker for each number. Right ones stay where the model put them, and the rest take its last place."""
    left, groups = list(numbers), {}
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
