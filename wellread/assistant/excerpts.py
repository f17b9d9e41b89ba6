"""The parts of a passage that can be quoted whole: sentences, rows, lists, and lead-ins with what they introduce."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import regex

from wellread import splitting
from wellread.ingest.blocks import TABLE_HEADER_LINES, labelled_cells
from wellread.ingest.utterances import LABEL, attributed, utterance_spans
from wellread.splitting import Span, sentence_spans, trimmed
from wellread.store.chunks import Chunk, StoredChunk

CHUNKS_AROUND = 6  # on each side of a passage
LONGEST_LIST = 4000  # characters; a longer list is quoted only by its items
LONGEST_STEP = 1200  # characters from one numbered item to the next
LONGEST_INTRODUCED = 600  # characters; of a longer paragraph, a lead-in gets only the first sentence
SHORTEST_CUT_LINE = 30  # characters; a shorter last line of a page is a label, and no sentence that runs on
_FENCE = re.compile(r"(?ms)^ *(```|~~~).*?(?:^ *\1[`~]* *$|\Z)")
_BULLET = re.compile(r"(?:[-*+•◦▪>] +)+")
_ITEM = regex.compile(
    r"(?m)^(?P<indent>[ \t]*+)(?:[-*+•◦▪–] "
    r"|(?P<before>\(?|\p{Lu}\p{L}+ )(?P<count>\d{1,3}|[a-z])(?P<after>[.):](?=\s)|[、．]))"
)
_FINISHED = regex.compile(r"""[\p{Sentence_Terminal}:：;`|][\p{Pe}\p{Pf}"'*_]*(?:\[\w{1,3}\])*$""")
_PARTICULARS = regex.compile(r"(?:\p{Sc}? ?\d(?:[.,]?\d)*|(?<=\S) \p{Lu}[\p{L}-]*)+")
_PARAGRAPH = re.compile(r"\s*+.*+(?:\n[^\S\n]*+\S.*+)*+")
_INDENTED = re.compile(r"(?:\n(?:[^\S\n]*+\n)*+(?:\t|  )[ \t]*+\S.*+)*+")


@dataclass(frozen=True)
class Excerpt:
    """Characters of a `PassageWindow`'s text."""

    start: int
    end: int
    wording: str  # as an answer shows it
    is_list: bool = False
    is_numbered: bool = False

    @property
    def is_finished(self) -> bool:
        return bool(_FINISHED.search(self.wording[-50:]))

    def holds(self, other: "Excerpt") -> bool:
        return self.start <= other.start and other.end <= self.end


@dataclass
class _List:
    style: tuple[str | None, ...]
    count: int | None  # of its last item; None for bullets
    items: list[Span] = field(default_factory=list)


class PassageWindow:
    """A passage and the chunks around it in its section, as one text, since lists and sentences run over cuts."""

    def __init__(self, passage: StoredChunk, around: Sequence[StoredChunk] = ()) -> None:
        self.passage, self.text = passage, ""
        self._offsets: list[tuple[StoredChunk, int]] = []
        self._utterances = utterance_spans(passage.chunk.text) if passage.chunk.kind == "text" else []
        self.is_prose = passage.chunk.kind == "text" and not self._utterances
        for stored in _section(passage, around) if self.is_prose else [passage]:
            self.text += _joint(self._offsets[-1][0].chunk, stored.chunk) if self._offsets else ""
            self._offsets.append((stored, len(self.text)))
            self.text += stored.chunk.text
        self._fences = [trimmed(self.text, *found.span()) for found in _FENCE.finditer(self.text)]

    def excerpts(self) -> list[Excerpt]:
        """Those that lie in the passage, or run into it. A piece of code is one excerpt."""
        text, kind = self.text, self.passage.chunk.kind
        if kind == "code":
            return [Excerpt(0, len(text), text)]
        if kind == "table":
            header = text.partition("\n")[0]
            rows = [trimmed(text, *span) for span in splitting.lines(text)[TABLE_HEADER_LINES:]]
            labelled = (Excerpt(start, end, labelled_cells(header, text[start:end])) for start, end in rows)
            return [each for each in labelled if each.wording]  # a row that was struck out is blank
        if self._utterances:
            spans = map(self._without_new_question, self._utterances)
            return [Excerpt(*span, attributed(text, *span) or text[slice(*span)]) for span in spans]
        sentences = list(self._sentences())
        lists = [self._with_lead_in(each, sentences) for each in self._lists()]
        lists = [each for each in lists if each.end - each.start <= LONGEST_LIST]
        lead_ins = {each.start for each in lists}
        single = [
            self.excerpt(start, self._end_of_introduced(end, sentences) if self._introduces(end) else end)
            for start, end in sentences
            if not (start in lead_ins and self._introduces(end))
        ]
        first = next(offset for stored, offset in self._offsets if stored is self.passage)
        last = first + len(self.passage.chunk.text)
        inside = (each for each in [*single, *lists] if each.start < last and each.end > first)
        return [each for each in inside if any(map(str.isalnum, each.wording))]

    def excerpt(self, start: int, end: int, *, is_list: bool = False, is_numbered: bool = False) -> Excerpt:
        """Prose becomes one line. Lists, code and tables keep their lines."""
        text = self.text[start:end]
        if _FENCE.search(text) or "\n|" in text or "\n\n" in text or _ITEM.search(text, 1):
            return Excerpt(start, end, regex.sub(rf"\n\n+(?={_ITEM.pattern})", "\n", text), is_list, is_numbered)
        if mark := _BULLET.match(self.text, start, end):
            start = mark.end()
        return Excerpt(start, end, " ".join(self.text[start:end].split()))

    def with_what_follows(self, excerpt: Excerpt) -> Excerpt:
        """For a question or a heading, which tell nothing on their own."""
        end = self._end_of_introduced(excerpt.end, list(self._sentences()))
        lists = (each.end for each in self.excerpts() if each.start < end < each.end and each.start >= excerpt.start)
        return self.excerpt(excerpt.start, max(lists, default=end))

    def parts(self, excerpt: Excerpt) -> Iterator[tuple[StoredChunk, Span]]:
        """The chunks that an excerpt comes from, with its characters in each."""
        for stored, offset in self._offsets:
            start, end = max(excerpt.start - offset, 0), min(excerpt.end - offset, len(stored.chunk.text))
            if start < end:
                yield stored, (start, end)

    def _without_new_question(self, span: Span) -> Span:
        """A question is no reply to a statement. It would lend that its words and its speaker."""
        reply = LABEL.search(self.text, span[0] + 1, span[1])
        first = trimmed(self.text, span[0], reply.start()) if reply else span
        return first if is_question(self.text[slice(*span)]) and not is_question(self.text[slice(*first)]) else span

    def _sentences(self) -> Iterator[Span]:
        done = 0
        for fence in [*self._fences, None]:
            prose = self.text[done : fence[0] if fence else None]
            yield from ((done + start, done + end) for start, end in sentence_spans(prose))
            if fence:
                yield fence
                done = fence[1]

    def _introduces(self, end: int) -> bool:
        return self.text[max(end - 3, 0) : end].rstrip("*_").endswith((":", "："))

    def _end_of_block(self, at: int) -> int:
        """Of the paragraph or the fenced code that is next."""
        found = _PARAGRAPH.match(self.text, at)
        assert found
        return max([found.end(), *(end for start, end in self._fences if at <= start < found.end())])

    def _end_of_introduced(self, at: int, sentences: Sequence[Span]) -> int:
        """A sentence that ends in a colon says nothing without what follows it."""
        following, block = next((end for _, end in sentences if end > at), at), self._end_of_block(at)
        return max(following, block) if block - at <= LONGEST_INTRODUCED else following

    def _lists(self) -> list[_List]:
        """Bullets belong together while nothing stands between them. Numbered items do while they count up."""
        text, lists = self.text, list[_List]()
        marks = [each for each in _ITEM.finditer(text) if not any(a < each.end() <= b for a, b in self._fences)]
        for at, mark in enumerate(marks):
            depth, label = len(mark["indent"]), mark["count"]
            count = (int(label) if label.isdigit() else ord(label)) if label else None
            style = (mark["indent"], mark["before"], mark["after"], label and str(label.isdigit()))
            limit = next((each.start() for each in marks[at + 1 :] if len(each["indent"]) <= depth), len(text))
            item = trimmed(text, mark.start(), min(self._end_of_item(mark.start()), limit))
            known = next((each for each in reversed(lists) if each.style == style), None)
            if not (known and self._continues(known, count, item[0])):
                lists.append(known := _List(style, count))
            known.count = count
            known.items.append(item)
        return [each for each in lists if len(each.items) > 1 and not self._are_questions(each)]

    def _are_questions(self, found: _List) -> bool:
        """Numbered questions with their answers are no steps."""
        asked = sum(any(map(is_question, self.text[slice(*item)].split("\n")[:2])) for item in found.items)
        return found.count is not None and asked * 2 > len(found.items)

    def _continues(self, known: _List, count: int | None, start: int) -> bool:
        previous_start, previous_end = known.items[-1]
        if count is not None and known.count == count - 1:
            return start - previous_start <= LONGEST_STEP
        return known.count == count and not self.text[previous_end:start].strip()  # Markdown may number all items 1

    def _end_of_item(self, start: int) -> int:
        end = self._end_of_block(start)
        if self._introduces(end) or self.text[end:].lstrip().startswith(("```", "~~~")):
            end = self._end_of_block(end)
        indented = _INDENTED.match(self.text, end)
        return indented.end() if indented else end

    def _with_lead_in(self, found: _List, sentences: Sequence[Span]) -> Excerpt:
        start, end = found.items[0][0], found.items[-1][1]
        before = next((each for each in reversed(sentences) if each[1] <= start), None)
        if before and before not in self._fences and (self._introduces(before[1]) or found.count is not None):
            start = before[0]
        return self.excerpt(start, end, is_list=True, is_numbered=found.count is not None)


def speakers_in(text: str) -> set[str]:
    return {label["speaker"].rstrip(": ") for label in LABEL.finditer(text) if label["speaker"]}


def form_of(text: str) -> str:
    """Without its figures and names, so that the same line of two invoices is equal."""
    return _PARTICULARS.sub("#", text)


def is_question(text: str) -> bool:
    return text.rstrip(" *_").endswith(("?", "？", "؟"))


def _section(passage: StoredChunk, around: Sequence[StoredChunk]) -> list[StoredChunk]:
    """The unbroken run of chunks under the passage's heading. A document's chunks are numbered in order."""
    place = (passage.document.id, passage.chunk.heading, passage.chunk.sheet)
    alike = {each.id: each for each in around if (each.document.id, each.chunk.heading, each.chunk.sheet) == place}
    run = [passage]
    while run[0].id - 1 in alike:
        run.insert(0, alike[run[0].id - 1])
    while run[-1].id + 1 in alike:
        run.append(alike[run[-1].id + 1])
    return run


def _joint(before: Chunk, after: Chunk) -> str:
    """A space if a sentence runs over the cut."""
    last_line = before.text.rpartition("\n")[2]
    if "table" in (before.kind, after.kind) or _FINISHED.search(last_line) or _ITEM.match(after.text):
        return "\n\n"
    is_cut_by_page = before.page != after.page and len(last_line) >= SHORTEST_CUT_LINE and not _ITEM.match(last_line)
    return " " if after.text[:1].islower() or is_cut_by_page else "\n\n"
