"""Which stretches of a message are material that its sender hands over, such as a CV in a retrieval template.

Wording differs by client and language. Layout does not: material is enclosed, labelled, introduced, laid out as a
document, or set between a task and a question. A doubtful case counts as material, since a false fact supersedes
a true one, while a missed one is still found by search.
"""

import re
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from wellread.retrieval.periods import period_in
from wellread.splitting import Span

_FIRST_PERSON = re.compile(r"\bI\b|^i\b|(?i:\b(?:me|my|myself|we|our|ich|mich|mein\w*|je|yo|я)\b|\bj')|[我私]")
_POINTS = re.compile(r"(?i)\b(?:this|these|above|below|he|she|his|her)\b")
_OF_ONESELF = re.compile(r"(?i)\b(?:about|on) (?:me|us)$|\bmyself$|^(?:\w+(?:'s| is) )?my \w+$")
_TAG = re.compile(r"<(/?)[^\W\d][\w:-]{0,40}(?: [^<>\n]{0,300})?>")
_DIVIDER = re.compile(
    r"""(?m)^[ \t]*(?:[-=~<>─━═]{3}|[*_#+]{3,}[ \t]*$|\[[^\[\]\n]{1,80}\](?<!\[[ x]\])(?!\())|"{3}|'{3}|={3,} \w"""
)
_LABEL = re.compile(r"[#*]{0,4} ?([^\W\d][\w-]{0,24}(?: [\w-]{1,24}){0,2})\** ?(?::\**(?=\s|\Z)|：|[-=]>)")
_COLON = re.compile(r":\**(?=\s)|：")
_LINE = re.compile(r"(?m)^[^\S\n]*+\S.*")
_ITEM = re.compile(r"(?:[-*•]|\d+[.)])\s")
LONGEST_TITLE = 8  # words
LONGEST_QUESTION = 300  # characters, in a template's slot
MOST_LEADS = 20  # colons that are looked at


@dataclass(frozen=True)
class LayoutPart:
    """A sentence, as it reads on its own."""

    start: int
    end: int
    core: str  # without a greeting or the like
    mood: str
    is_to_be_kept: bool  # it asks to be remembered, or to hold from now on

    @property
    def is_task(self) -> bool:
        return self.mood in ("question", "request")

    @property
    def is_personal(self) -> bool:
        return self.is_to_be_kept or bool(_FIRST_PERSON.search(self.core))


def material_in(text: str, parts: Sequence[LayoutPart]) -> Span | None:
    """It includes a template's own instructions. What stands before and after it is the sender's."""
    if not (parts := [each for each in parts if each.core]):
        return None
    layout = _Layout(text, parts)
    slot = layout.question_slot()
    starts = [*layout.labelled(), *layout.enclosed(), *layout.titled(), *layout.introduced(), *layout.set_apart()]
    return (min(starts), slot or layout.after_the_tags()) if starts else None


def _points(words: str) -> bool:
    """At a text or a third person. "This week" points at neither."""
    if (found := _POINTS.search(words)) and (period := period_in(words, time.time())):
        found = _POINTS.search(words[: period.start] + words[period.end :])
    return bool(found)


class _Layout:
    """Each of the five tests gives the places at which material begins."""

    def __init__(self, text: str, parts: Sequence[LayoutPart]) -> None:
        self._text, self._parts, self._starts = text, parts, [each.start for each in parts]
        opening = replace(parts[0], core=_COLON.split(parts[0].core)[0])
        self._opens_personally = opening.is_to_be_kept or (opening.is_personal and not opening.is_task)
        self._lines = list(_LINE.finditer(text))
        places = {*(each.start for each in parts if not each.is_to_be_kept), *(each.start() for each in self._lines)}
        labels = (_LABEL.match(text, place) for place in sorted(places))
        self._labels = [each for each in labels if each and not _FIRST_PERSON.search(each[1])]
        self._awaits_an_answer = len(parts) > 2 and bool(self._labels) and not text[self._labels[-1].end() :].strip()
        tags = list(_TAG.finditer(text))
        closed = max((each.end() for each in tags if each[1]), default=0)
        self._tagged = (tags[0].start(), closed) if closed and len(text[tags[0].end() : closed].split()) > 2 else None

    def labelled(self) -> Iterator[int]:
        """Fields, as in a mail's header, or a template's slots."""
        labels, text = self._labels, self._text
        for label, end in zip(labels, [*(each.start() for each in labels[1:]), len(text)], strict=False):
            before = bisect_left(self._starts, label.start())
            if before and any(each.is_task for each in self._within(label.start(), end)[:3]):
                is_bare, opens_a_line = " " not in label[1], self._opens_a_line(label)
                if self._opens_personally and not (is_bare and opens_a_line and before > 1):
                    continue  # "I have moved. Quick question: …"
                if (is_bare or opens_a_line or label is not labels[0]) and self._tells(0, label.start()):
                    yield 0
                    return
        fields = [each.start() for each in labels if self._opens_a_line(each)]
        if self._awaits_an_answer:
            yield 0
        elif len(fields) > 1:
            yield fields[0] if self._opens_personally or self._parts[0].core.endswith(":") else 0

    def enclosed(self) -> Iterator[int]:
        if self._tagged:
            yield self._tagged[0] if self._opens_personally else 0
        if divider := _DIVIDER.search(self._text):
            yield self._with_its_frame(divider.start())

    def titled(self) -> Iterator[int]:
        """A document's title or heading, or the salutation of a letter to someone else."""
        names = (each for each in self._lines if len(each[0].split()) < 4 and each[0].rstrip()[-1].isalpha())
        signed = max((each.start() for each in names), default=0)
        for line, following in pairwise(self._lines):
            words, own = line[0].strip(" *\r").split(), self._within(line.start(), line.end())
            if not own or not 0 < len(words) <= LONGEST_TITLE or _ITEM.match(line[0].lstrip()):
                continue
            is_title = words[-1][-1].isalnum() and (len(words) > 1 or line[0].isupper()) and not own[0].is_task
            is_title &= line[0] != line[0].lower() and not any(each.islower() for each in words)
            greets = words[-1].endswith(",") and len(words) > 1 and (words[-1].istitle() or len(words) > 2)
            is_plain = not _FIRST_PERSON.search(line[0])
            if re.fullmatch("#{1,6}", words[0]) or (is_plain and (is_title or (greets and signed > line.start()))):
                if self._tells(following.start(), len(self._text)):
                    yield self._with_its_frame(line.start())
                return

    def introduced(self) -> Iterator[int]:
        """A colon hands over what follows, unless the speaker goes on about themselves."""
        for part in [each for each in self._parts if _COLON.search(f"{each.core} ")][:MOST_LEADS]:
            colon = _COLON.search(self._text, part.start, part.end + 1)
            if colon and not part.is_to_be_kept and self._hands_over(part, colon):
                yield colon.end()

    def _hands_over(self, part: LayoutPart, colon: re.Match[str]) -> bool:
        text = self._text
        lead, rest = _COLON.split(f"{part.core} ")[0], text[colon.end() :]
        tail, later = text[colon.end() : part.end].strip(), list(self._within(part.end, len(text)))
        if _FIRST_PERSON.match(tail) and not tail.endswith("?"):
            later.insert(0, LayoutPart(colon.end(), part.end, tail, "statement", is_to_be_kept=False))
        told = [each for each in later if not each.is_task]
        if not lead or not told or _OF_ONESELF.search(lead):
            return False
        is_block, is_personal = rest.lstrip(" \t\r").startswith("\n"), bool(_FIRST_PERSON.search(lead))
        asked = [each for each in self._parts if each.is_task and each is not part]
        if _points(lead) or (part.mood == "request" and (is_block or not is_personal)):
            return any(each.is_personal for each in told) or sum(each.mood == "statement" for each in told) > 1
        if is_block:
            is_own_list = _ITEM.match(rest.lstrip()) and (is_personal or not asked)
            return not (is_own_list or re.match(r"(?i)i\b", lead) or (len(told) < 3 and not asked))
        asked = [each for each in asked if each.start > part.start]
        if is_personal or not asked:
            return False
        stands_apart = part is self._parts[0] and text[asked[-1].start - 1] == "\n"
        return stands_apart or len(lead.split()) > 2 or (len(told) > 1 and _points(asked[-1].core))

    def set_apart(self) -> Iterator[int]:
        """Text between a frame and a task, or beside a task that points at it."""
        text, opening = self._text, self._parts[0]
        gaps = [each.end() for each in re.finditer(r"\n[^\S\n]*\n" if "\n\n" in text else r"\n", text)]
        blocks = [own for span in pairwise([0, *gaps, len(text)]) if (own := self._within(*span))]
        words = sum(len(each.core.split()) for each in blocks[0])
        if words < 4 and opening.core.isascii() and not opening.is_task and len(blocks) > 1:
            blocks = blocks[1:]  # a greeting
        first, last = blocks[0], blocks[-1]

        def told(some: Sequence[Sequence[LayoutPart]]) -> int:
            return sum(not each.is_task for block in some for each in block)

        def points(part: LayoutPart) -> bool:
            return part.is_task and not part.is_to_be_kept and _points(part.core)

        is_order = first[0].mood == "request" and not first[0].is_personal
        is_greeted = "\n" in text[: first[0].start].strip(" ")
        is_a_frame = not first[0].is_personal and (first[0].is_task or not is_greeted)
        between = told(blocks[1:-1])
        if is_a_frame and between > (not is_order) and any(each.is_task for each in (*first, *last)):
            yield 0
        elif points(first[0]) and (told(blocks[1:]) or (not first[0].is_personal and told(blocks) > 1)):
            yield first[0].end
        elif is_order and len(blocks) > 1 and told([last]) > 2:
            yield blocks[1][0].start
        elif points(last[0]) and told(blocks[:-1]) and not told([last]):
            yield 0

    def question_slot(self) -> int | None:
        """Where the sender's own question begins, if it is a template's last line, after longer material."""
        labels = self._labels[:-1] if self._awaits_an_answer else self._labels
        if not labels:
            return None
        end = self._labels[-1].start() if self._awaits_an_answer else len(self._text)
        slot, before = self._text[labels[-1].end() : end].strip(), labels[-2].end() if len(labels) > 1 else 0
        is_it = (
            slot.endswith(("?", "？"))
            and "\n" not in slot
            and len(slot) < min(labels[-1].start() - before, LONGEST_QUESTION)
        )
        return labels[-1].end() if is_it else None

    def after_the_tags(self) -> int:
        """A front end appends the sender's words to its template. More than a line, or an order, is the template's."""
        end = len(self._text)
        closed = self._tagged[1] if self._tagged else end
        is_own = "\n" not in self._text[closed:].strip() and not _COLON.search(self._text, closed)
        return closed if is_own and all(each.mood != "request" for each in self._within(closed, end)) else end

    def _with_its_frame(self, place: int) -> int:
        """What stands before a mark may be more material, unless the sender speaks there and hands it over."""
        hands_over = any(each.is_task or each.core.endswith(":") for each in self._within(0, place)[-1:])
        after = self._within(place, len(self._text))
        is_a_signature = len(after) < 3 and not any(each.is_task for each in after) and len(self._text) - place < 60
        follows = any(each.mood == "statement" for each in after)
        return place if is_a_signature or (self._opens_personally and hands_over and follows) else 0

    def _tells(self, start: int, end: int) -> bool:
        return any(not each.is_task or _COLON.search(each.core) for each in self._within(start, end))

    def _opens_a_line(self, label: re.Match[str]) -> bool:
        return not label.start() or self._text[label.start() - 1] == "\n"

    def _within(self, start: int, end: int) -> Sequence[LayoutPart]:
        return self._parts[bisect_left(self._starts, start) : bisect_left(self._starts, end)]
