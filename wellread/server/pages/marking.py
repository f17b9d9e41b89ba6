"""Text, split into the parts that a template marks. No markup is made here, so all of it passes the autoescape."""

import difflib
import json
import re
from collections.abc import Collection, Iterator

import regex

# Letters such as the Hangul filler, and variation selectors, count as printable and still show nothing.
_INVISIBLE = regex.compile(r"((?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])")
_MARKER = re.compile(r"“[^“”]*”|\[([0-9]{1,4})\]")  # within a quotation, [3] is the document's own


def with_escapes(text: str) -> Iterator[tuple[str, bool]]:
    """Each part, and whether it is the escape of a character that would not show."""
    for at, part in enumerate(_INVISIBLE.split(text)):
        if part:
            yield (ascii(part)[1:-1], True) if at % 2 else (part, False)


def exact_json(value: object) -> str:
    """It parses back to the same value, so it can be edited."""
    return _INVISIBLE.sub(_json_escape, json.dumps(value, ensure_ascii=False, indent=2))


def with_markers(answer: str, cited: Collection[int]) -> Iterator[tuple[str, int | None]]:
    """Each stretch of text, and the number of the citation that follows it."""
    start = 0
    for found in _MARKER.finditer(answer):
        if found[1] and int(found[1]) in cited:
            yield answer[start : found.start()], int(found[1])
            start = found.end()
    yield answer[start:], None


def word_changes(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Each stretch of words, and whether it is "same", "gone" or "new"."""
    before, after = (re.findall(r"\w+|\W", text) for text in (old, new))
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        gone, come = "".join(before[old_start:old_end]), "".join(after[new_start:new_end])
        if tag == "equal":
            yield gone, "same"
        else:
            yield from ((words, how) for words, how in ((gone, "gone"), (come, "new")) if words)


def _json_escape(found: regex.Match[str]) -> str:
    return json.dumps(found[0])[1:-1] if found[0] != "\x7f" else "\\u007f"
