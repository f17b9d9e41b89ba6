"""Where prose may be cut."""

import regex

Span = tuple[int, int]

_ABBREVIATIONS = frozenset(
    """mr mrs ms dr prof st jr sr vs cf al fig figs eq no nos vol pp approx ca inc ltd co corp dept gen gov sen rev
    mt ft jan feb apr aug sep sept oct nov dec np tzw tj ul art ust pkt nr godz tys mgr inż św im ok bzw
    вул див ім проф ст тис рис""".split()  # noqa: SIM905
)
_BREAK = regex.compile(
    r"""(?P<stop>(?<![.!?…])[.!?…؟।]++["'”’»)\]*_]*+(?:\[\w{1,3}\])*+)\s++|[。！？]++[」』”）]*+\s*+|\n\s*+"""
)
_LAST_WORD = regex.compile(r"(?r)[\w.°]*+$")
_ITEM = regex.compile(r"(?:[-*+•◦▪–|#]+|\(?\d{1,3}[.)]|\(?[a-z]\))\s")
_INITIALS = regex.compile(r"(?:\p{L}{1,2}\.)*\p{L}")
_OPENER = regex.compile(r"(?:The|This|These|That|There|It|They|We|He|She|In|If|But|However|An?)[ ,]")  # not a surname
_SHORT_LINE = 0.6  # of the paragraph's longest: such a line was ended by its writer, not by wrapping
_NARROWEST_WRAP = 50


def trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())


def sentence_spans(text: str) -> list[Span]:
    """Sentences, list items and lines that stand alone. Together they hold all but the white space."""
    spans, start = [], 0
    for paragraph_end in [*(gap.end() for gap in regex.finditer(r"\n[^\S\n]*\n", text)), len(text)]:
        paragraph = text[start:paragraph_end]
        width = max(_NARROWEST_WRAP, *(min(len(line), 100) for line in paragraph.split("\n")))
        cuts = [start + found.end() for found in _BREAK.finditer(paragraph) if _ends_sentence(paragraph, found, width)]
        spans += [trimmed(text, *span) for span in zip([start, *cuts], [*cuts, paragraph_end], strict=True)]
        start = paragraph_end
    return [(start, end) for start, end in spans if start < end]


def _ends_sentence(text: str, found: regex.Match[str], width: int) -> bool:
    at, following = found.start(), text[found.end() : found.end() + 1]
    if "\n" in found[0]:
        line_length = at - text.rfind("\n", 0, at) - 1
        if _ITEM.match(text, found.end()) or (line_length < _SHORT_LINE * width and not following.islower()):
            return True
    if not found["stop"]:
        return not found[0].startswith("\n")
    if text[at] != ".":
        return not following.islower()
    before = _LAST_WORD.search(text[max(0, at - 20) : at])
    word = before[0] if before else ""
    if not word:
        return True
    is_item_number = word.isdigit() and not text[max(0, at - 20) : at - len(word)].rpartition("\n")[2].strip()
    is_initial = _INITIALS.fullmatch(word) and not _OPENER.match(text, found.end())
    return not (following.islower() or is_item_number or is_initial or word.lower() in _ABBREVIATIONS)
