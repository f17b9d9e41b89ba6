"""Citation markers: finding them however a model spells them, and writing them one way."""

from collections.abc import Callable, Iterable, Mapping

import regex

_LABEL = r"(?:sources?|passages?|documents?|docs?|excerpts?|refs?\.?|citations?|źródło|quelle|джерело|来源)[ :#]{0,3}"
_NUMBERS = rf"\d{{1,3}}(?: ?(?:[-–,;，、&]|,? ?and) ?(?:{_LABEL})?\d{{1,3}}){{0,15}}"
MARKER = (
    rf"(?i:\[\[{_NUMBERS}\]\]|\[ ?(?:\^|#|{_LABEL})?{_NUMBERS} ?\](?:\((?:#|http)[^\s)]{{0,40}}\))?"
    rf"|[【［](?:{_LABEL})?{_NUMBERS}(?:†[^】\n]{{0,20}})?[】］]"
    rf"|[(（](?:see )?(?:{_LABEL}{_NUMBERS}|(?:{_LABEL})?(?:\[{_NUMBERS}\],? ?){{1,5}})[)）])"
)
CODE = r"(?s:```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z))|`[^`\n]++`"
QUOTATION = r"""(?<![\p{Latin}\d])"[^"]++"|“[^“”]++”|„[^„“”"]++[“”"]|«[^«»]++»|「[^「」]++」"""
_INDEX = r"(?<=\w)\[0\]|(?<=\b[a-z]|_\w{1,30})\[\d++\]"  # a[1] and my_list[1], even outside backticks
_GROUP = rf"(?P<group>{MARKER}(?:,? ?{MARKER})*+)"
_OUTSIDE_QUOTATIONS = regex.compile(rf"{CODE}|{QUOTATION}|{_INDEX}|{_GROUP}")
_ANYWHERE = regex.compile(rf"{CODE}|{_INDEX}|{_GROUP}")
_RANGE = regex.compile(r"(\d+)(?: ?[-–] ?(\d+))?")
_NOT_NUMBERS = regex.compile(r"†[^】]*|\]\([^)]*\)")
_CLOSING = regex.compile(r"(?r)(?:[.!?:;,。！？：]*|\s*\|)\s*$")
_NAMES_A_PASSAGE = regex.compile(rf"(?i)(?r)\b(?:{_LABEL}|according to |(?:see|in|per|from) )$")
LONGEST_RANGE = 20

Places = dict[int, list[int]]  # the numbers cited at each offset of a text without its markers


def parted(text: str, is_quoted: Callable[[str], bool] = lambda _: True) -> tuple[str, Places]:
    """The text without its markers, and where they stood.

    `is_quoted` says whether a bracket inside a quotation, with what precedes it, is the source's own. If not, it is
    a marker, and moves out of the quotation.
    """
    bare, done = "", 0
    places: Places = {}
    for found in _OUTSIDE_QUOTATIONS.finditer(text):
        bare += text[done : found.start()]
        done, numbers = found.end(), []
        if found["group"]:
            bare, numbers = _without_gap(bare, text[done : done + 1]), _numbers(found[0])
        else:
            kept = found[0]
            for inner in reversed(list(_ANYWHERE.finditer(kept))):
                if inner["group"] and not is_quoted(kept[max(1, inner.start() - 8) : inner.end()]):
                    kept, numbers = (
                        kept[: inner.start()].rstrip(" ") + kept[inner.end() :],
                        _numbers(inner[0]) + numbers,
                    )
            bare += kept
        if numbers:
            places.setdefault(len(bare), []).extend(numbers)
    return bare + text[done:], places


def marked(bare: str, places: Mapping[int, Iterable[int]]) -> str:
    for at in sorted(places, reverse=True):
        if group := "".join(f"[{n}]" for n in dict.fromkeys(places[at])):
            before, after = bare[:at], bare[at:]
            gap = "\n" if before.endswith(("```", "~~~")) else " " if before[-1:].strip() else ""
            bare = before + gap + group + (" " if not gap and after[:1].isalnum() else "") + after
    return bare


def closing_place(bare: str) -> int:
    """Where a marker goes that the model left out: before the full stop, or inside a row's last cell."""
    closing = _CLOSING.search(bare)
    return closing.start() if closing else len(bare)


def is_spoken(bare: str, at: int) -> bool:
    """Whether the marker at this place is a word of its sentence, as in "According to [2], ..."."""
    return bool(_NAMES_A_PASSAGE.search(bare[max(0, at - 20) : at].rstrip() + " ")) or not bare[:at].strip()


def renumbered(text: str, mapping: Callable[[int], int]) -> str:
    def rewritten(found: regex.Match[str]) -> str:
        if not found["group"]:
            return found[0]
        return "".join(f"[{n}]" for n in dict.fromkeys(map(mapping, _numbers(found[0]))))

    return _OUTSIDE_QUOTATIONS.sub(rewritten, text)


def without_markers(text: str) -> str:
    return parted(text)[0]


def _without_gap(before: str, following: str) -> str:
    """The space before a marker goes with it, unless that would join two words or two pieces."""
    if not before.strip() or following.isalnum():
        return before
    return before.rstrip() if before.rstrip().endswith(("```", "~~~")) or not following else before.rstrip(" \t")


def _numbers(group: str) -> list[int]:
    ranges = ((int(first), int(last or first)) for first, last in _RANGE.findall(_NOT_NUMBERS.sub("", group)))
    return [
        n for low, high in ranges for n in (range(low, high + 1) if 0 <= high - low < LONGEST_RANGE else (low, high))
    ]
