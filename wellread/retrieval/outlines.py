"""The structure of one document, from its chunks: its outline, and where a page, section or clause is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

import regex

from wellread.errors import UsageError
from wellread.retrieval.analyzer import STOP_WORDS, fold, stem, surface
from wellread.splitting import sentence_spans, trimmed
from wellread.store.chunks import StoredChunk

MOST_NAMED = 8  # parts, in an error
SHORTEST_LEAD = 15  # characters; less is a label
Position = tuple[int, int]  # a chunk's index, and an offset in its text

_RANGE = regex.compile(
    r"(?i)(?:(?P<page>pages?|slides?|pp?\.?)|(?P<line>lines?|rows?))?\s*(?P<first>\d{1,9})"
    r"(?:\s*(?:-|–|to)\s*(?P<last>\d{1,9}))?"
)
_LABEL = r"(?:\d{1,3}[A-Za-z]?|[IVXL]{1,7}|[ivx]{1,5}|[A-Za-z])(?:\.\d{1,3}[a-z]?)*"
_MARKER = regex.compile(
    rf"(?P<indent>[ \t]*)(?:[-*+|#]+ +)?[*_]*(?:(?P<word>§+|\p{{Lu}}\p{{L}}{{1,14}}\.?(?= ))\s?)??"
    rf"(?P<open>\()?(?P<label>{_LABEL})(?P<close>[.):]?)[*_]*(?=\s|$|(?<=[.)])\p{{Lu}}\p{{Ll}})"
    r"|\s*第\s*(?P<label>[\d一二三四五六七八九十百]+)\s*(?P<word>[条條章节節])"
)
_ASKED = regex.compile(
    rf"(?:the )?(?:(?P<word>§+|\p{{L}}{{2,15}}(?:\.|(?= )))\s*)?\(?(?P<label>{_LABEL})\b\)?\.?"
    rf"(?:[\s,]*(?:(?P<inner>\p{{L}}{{3,15}})\.? )?\(?(?P<label>{_LABEL})\b\)?\.?){{0,5}}"
    r"|第\s*(?P<label>[\d一二三四五六七八九十百]+)\s*(?P<word>[条條章节節])"
)
_KIND = regex.compile(r"(?i)^(?:the )?(?:section|sheet|chapter|clause) | (?:section|sheet|chapter|clause)$")
_CONTENTS_LINE = regex.compile(r"(?:\. ?){4}\s*\w+\W*$|\|\s*\d{1,3}\s*\|$")
_SENTENCE_END = regex.compile(r"[^.][.!?。！？:]\W?$")
_ANY_CLAUSE = ("section", "clause", "article", "paragraph", "§")  # people say these whatever the document says
_ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50}


@dataclass(frozen=True)
class ChunkSpan:
    """Some characters of a chunk."""

    stored: StoredChunk
    start: int
    end: int
    clause: str = ""  # the full number of the paragraph or item that it is, such as "3.2(b)"
    lead_in: "ChunkSpan | None" = None  # the sentence that such an item completes

    @property
    def text(self) -> str:
        return self.stored.chunk.text[self.start : self.end]


@dataclass(frozen=True)
class OutlineSection:
    heading: list[str]  # outermost first. In a document with no headings, a section is a page or a chunk.
    chunks: Sequence[StoredChunk]  # with those of its subsections
    lead: ChunkSpan | None  # its first sentence, or a table's header. None if it opens with a subsection.

    @property
    def place(self) -> str:
        return place_of(self.chunks)


def place_of(some: Sequence[StoredChunk]) -> str:
    """As `locate` takes it, such as "page 4" or "lines 3-9". Empty if the format has no places."""
    if pages := [each.chunk.page for each in some if each.chunk.page]:
        return _range_name("page", pages)
    lines = [line for each in some for line in each.chunk.lines or ()]
    return _range_name("row" if some[0].chunk.sheet else "line", lines) if lines else ""


def outline_of(whole: Sequence[StoredChunk]) -> list[OutlineSection]:
    trails = {tuple(_trail(each)) for each in whole}
    if len(trails) == 1 and not whole[0].chunk.sheet and whole[0].chunk.kind != "table":
        pieces = [list(group) for _, group in groupby(whole, lambda each: each.chunk.page or each.id)]
        return [OutlineSection([] if n else _trail(own[0]), own, lead_of(own)) for n, own in enumerate(pieces)]
    return list(_sections(whole, 0))


def _sections(some: Sequence[StoredChunk], depth: int) -> Iterator[OutlineSection]:
    for heading, group in groupby(some, lambda each: _trail(each)[: depth + 1]):
        within = list(group)
        if len(heading) > depth or not depth:
            own = list(takewhile(lambda each: len(_trail(each)) <= depth + 1, within))
            yield OutlineSection(heading, within, lead_of(own))
        if len(heading) > depth:
            yield from _sections(within, depth + 1)


def lead_of(some: Sequence[StoredChunk]) -> ChunkSpan | None:
    """The first whole sentence near the start, or else the first line."""
    first = [each for stored in some[:3] for each in sentences_of(stored)]
    prose = (each for each in first if each.stored.chunk.kind == "text" and len(each.text.encode()) >= SHORTEST_LEAD)
    return next((each for each in prose if _SENTENCE_END.search(each.text)), first[0] if first else None)


def sentences_of(stored: StoredChunk) -> list[ChunkSpan]:
    """A table's rows, or the lines of code."""
    text = stored.chunk.text
    spans = sentence_spans(text) if stored.chunk.kind == "text" else [m.span() for m in regex.finditer(r"\S.*", text)]
    return [ChunkSpan(stored, *span) for span in spans]


def locate(whole: Sequence[StoredChunk], part: str) -> list[ChunkSpan]:
    """A page, a slide, some lines, a sheet, a section or a clause. Empty if the document has no such part."""
    part = _tidy(part)
    asked, number = _RANGE.fullmatch(part), _ASKED.fullmatch(part)
    if asked and (asked["page"] or asked["line"] or any(each.chunk.page for each in whole)):
        first, last = int(asked["first"]), int(asked["last"] or asked["first"])
        found = _lines(whole, first, last) if asked["line"] else _pages(whole, first, last)
        return found or _by_heading(whole, part, exactly=True)
    found = _by_heading(whole, part, exactly=True)
    if number and not found:
        found = _by_number(whole, number.captures("label"), _word_key(number["word"]), _word_key(number["inner"]))
    if not found and (not number or number["word"]):
        found = _by_heading(whole, part, exactly=False)
    return found or _nth_sheet(whole, part)


def words_of(part: str) -> str:
    """What a document with this part is likely to say, to choose among many."""
    number = _ASKED.fullmatch(part := _tidy(part))
    return number.captures("label")[0] if number else _KIND.sub("", part)


def _tidy(part: str) -> str:
    return " ".join(part.strip("\"'“”#* ").split())[:300]


def _nth_sheet(whole: Sequence[StoredChunk], part: str) -> list[ChunkSpan]:
    sheets = enumerate(dict.fromkeys(each.chunk.sheet for each in whole if each.chunk.sheet), 1)
    named = {sheet for n, sheet in sheets if part.lower() in (f"sheet {n}", f"sheet{n}")}
    return [_all_of(each) for each in whole if each.chunk.sheet in named]


def missing(whole: Sequence[StoredChunk], name: str, part: str) -> UsageError:
    """Says what the document has in place of `part`."""
    has = [place] if (place := place_of(whole)) else []
    asked, number = _RANGE.fullmatch(_tidy(part)), _ASKED.fullmatch(_tidy(part))
    if not (asked and asked["page"] and place.startswith("page")):
        clauses = [each for each in _clauses(whole) if each.word or len(each.labels) > 1 or not each.above]
        word, first = (_word_key(number["word"]), number.captures("label")[0].split(".")[0]) if number else ("", "")
        near = [each for each in clauses if word and each.word.startswith(word)]
        near = near or [each for each in clauses if each.labels[0] == _label_key(first)]
        headings = (trail[depth] for depth in range(3) for trail in map(_trail, whole) if len(trail) > depth)
        if not near:
            has += _some("sheets" if any(each.chunk.sheet for each in whole) else "sections", headings)
        has += _some("clauses", (each.written for each in near or clauses if near or not each.depth))
    there = f"It has {'; '.join(has)}." if has else "It has no pages, headings or numbered clauses."
    return UsageError(f'{name} has no part "{part[:80]}". {there}')


def _some(kind: str, names: Iterable[str]) -> list[str]:
    every = [f'"{name[:50]}"' for name in dict.fromkeys(names)]
    more = f" and {len(every) - MOST_NAMED} more" if len(every) > MOST_NAMED else ""
    return [f"the {kind} {', '.join(every[:MOST_NAMED])}{more}"] if every else []


def _range_name(unit: str, numbers: Sequence[int]) -> str:
    return f"{unit} {numbers[0]}" if min(numbers) == max(numbers) else f"{unit}s {min(numbers)}-{max(numbers)}"


def _trail(stored: StoredChunk) -> list[str]:
    sheet, heading = stored.chunk.sheet, stored.chunk.heading
    return [sheet, *heading] if sheet and sheet not in heading else heading


def _all_of(stored: StoredChunk) -> ChunkSpan:
    return ChunkSpan(stored, 0, len(stored.chunk.text))


def _pages(whole: Sequence[StoredChunk], first: int, last: int) -> list[ChunkSpan]:
    return [_all_of(each) for each in whole if each.chunk.page and first <= each.chunk.page <= last]


def _lines(whole: Sequence[StoredChunk], first: int, last: int) -> list[ChunkSpan]:
    return [_all_of(each) for each in whole if (lines := each.chunk.lines) and lines[0] <= last and first <= lines[1]]


def _by_heading(whole: Sequence[StoredChunk], part: str, *, exactly: bool) -> list[ChunkSpan]:
    """Loosely, a heading fits if it and those above it have all the words, or it is all that follows "section"."""
    trails = {tuple(trail[: n + 1]) for trail in map(_trail, whole) for n in range(len(trail))}
    if exactly:
        fitting = {each for each in trails if surface(each[-1]) == surface(part) != "  "}
    else:
        asked = _stems(_KIND.sub("", part))
        extra = {
            each: len(own - asked)
            for each in trails
            if (own := _stems(each[-1])) & asked and asked <= _stems(" ".join(each))
            if not any(word.isdigit() for word in asked - own)
        }
        fitting = {each for each, count in extra.items() if count == min(extra.values())}
    found = {n for n, each in enumerate(whole) if any(tuple(_trail(each)[: len(one)]) == one for one in fitting)}
    for each in _clauses(whole) if found and whole[0].chunk.page else ():
        if each.depth and tuple(whole[each.start[0]].chunk.heading[: each.depth]) in fitting:
            found.update(range(each.start[0], each.end[0]))
    return [_all_of(whole[n]) for n in sorted(found)]


def _stems(text: str) -> set[str]:
    return {stem(word) for word in surface(text).split() if word not in STOP_WORDS or len(word) == 1}


@dataclass(frozen=True)
class _Clause:
    word: str  # such as "article", or none
    written: str
    labels: tuple[str, ...]  # its own, as ("3", "2") for 3.2
    style: tuple[object, ...]  # what it shares with the items of its list
    depth: int  # of its heading; 0 for a paragraph
    start: Position
    end: Position = (0, 0)
    above: "_Clause | None" = None

    @property
    def name(self) -> str:
        """With the numbers of the clauses that it is an item of."""
        if not self.above or self.word or len(self.labels) > 1:
            return self.written
        return f"{self.above.name}({self.written})"


def _by_number(whole: Sequence[StoredChunk], labels: Sequence[str], word: str, inner: str = "") -> list[ChunkSpan]:
    """In "Part I, Item 2", the words are `word` and `inner`."""
    asked = tuple(_label_key(each) for label in labels for each in label.split("."))
    clauses = every = _clauses(whole)
    own, inner = _as_written(word, every), _as_written(inner, every)
    if word and not own and not any(each.startswith(word) for each in _ANY_CLAUSE):
        # "Note 4" may be the heading 4, but is not Item 4, nor the footnote (4).
        clauses = [each for each in every if not each.word and (each.depth or not each.above or len(asked) > 1)]
    elif own and len(asked) == 1 and any(each.word == own and (each.depth or not each.above) for each in every):
        clauses = [each for each in every if each.word or len(each.labels) > 1]  # "Appendix 2" is not section 2
    ranked = [((each.word == inner != "", *rank), each) for each in clauses if (rank := _rank(each, own, asked))]
    best = max((rank for rank, _ in ranked), default=None)
    if found := [span for rank, each in ranked if rank == best for span in _spans_of(whole, each, every)]:
        return found
    return _inline(_by_number(whole, labels[:-1], word), labels[-1]) if len(labels) > 1 else []


def _spans_of(whole: Sequence[StoredChunk], clause: _Clause, every: Sequence[_Clause]) -> list[ChunkSpan]:
    spans, lead_in = list(_between(whole, clause.start, clause.end)), None
    if clause.depth:
        return spans
    if clause.above:
        first = next(each for each in every if each.above == clause.above)
        for before in list(_between(whole, clause.above.start, first.start))[-1:]:
            last = [each for each in sentences_of(before.stored) if each.start < before.end][-1]
            lead_in = last if last.text.endswith((":", "：", "—")) else None
    return [replace(each, clause=clause.name, lead_in=None if n else lead_in) for n, each in enumerate(spans)]


def _rank(clause: _Clause, word: str, asked: tuple[str, ...]) -> tuple[int, ...] | None:
    """How well it fits, if at all. "Section 2" may stand in an article, but 3 is not 2.3, nor 2.3 part of 1.2.3."""
    top, labels = clause, clause.labels
    while len(labels) < len(asked) and top.above and len(top.labels) == 1:
        top = top.above
        labels = (*top.labels, *labels)
    is_same = labels == asked or tuple(map(_arabic, labels)) == tuple(map(_arabic, asked))
    is_implied = len(clause.labels) == len(asked) + 1 and clause.labels[:-1] == asked  # 3.1 and 3.2 with no 3
    if not (is_same or is_implied) or (word and top.word not in (word, "")):
        return None
    if top.above and not (top.word or top.depth or len(top.labels) > 1 or top.above.word):
        return None  # an item of a list within another clause
    is_nested = bool(top.above) and len(top.labels) == 1
    return top.word == word != "", is_same, labels == asked, bool(top.depth), not is_nested, top.word == word


def _inline(within: Sequence[ChunkSpan], label: str) -> list[ChunkSpan]:
    """An item that shares its paragraph, as in "if (a) this, or (b) that"."""
    item = regex.compile(rf"(?is)(?<!\w)\({regex.escape(label)}\).+?(?=\s\(\w{{1,3}}\)\s|\n\n|$)")
    found = ((each, item.search(each.stored.chunk.text, each.start, each.end)) for each in within)
    return [ChunkSpan(each.stored, *match.span()) for each, match in found if match][:1]


def _between(whole: Sequence[StoredChunk], start: Position, end: Position) -> Iterator[ChunkSpan]:
    for index, stored in enumerate(whole[start[0] : end[0] + 1], start[0]):
        text = stored.chunk.text
        first, last = trimmed(text, start[1] if index == start[0] else 0, end[1] if index == end[0] else len(text))
        if first < last:
            yield ChunkSpan(stored, first, last)


def _clauses(whole: Sequence[StoredChunk]) -> list[_Clause]:
    """Each numbered heading, paragraph and list item. It lasts until the next that is not within it."""
    done, open_ = list[_Clause](), list[_Clause]()
    for start, depth, marker in _markers(whole):
        clause = _clause_at(marker, depth, start, open_) if marker else None
        kept = _still_open(open_, clause, depth)
        done += [replace(each, end=start) for each in open_[kept:]]
        open_[kept:] = [replace(clause, above=open_[kept - 1] if kept else None)] if clause else []
    done += [replace(each, end=(len(whole), 0)) for each in open_]
    done.sort(key=lambda each: (each.start, each.depth or len(whole[each.start[0]].chunk.heading) + 1))
    return _up_to_successors(done) if whole and whole[0].chunk.page else done


def _up_to_successors(clauses: Sequence[_Clause]) -> list[_Clause]:
    """A PDF's heading levels are guessed from its fonts. Whatever stands between Item 2 and Item 3 is in Item 2."""
    following, longer = dict[tuple[object, ...], _Clause](), []
    for each in reversed(clauses):
        after = following.get(each.style) if each.word or each.depth else None
        longer.append(replace(each, end=max(each.end, after.start)) if after and _is_next(each, after) else each)
        if each.word or each.depth:
            following[each.style] = each
    return longer[::-1]


def _is_next(clause: _Clause, after: _Clause) -> bool:
    is_sibling = after.labels[:-1] == clause.labels[:-1] and after.labels != clause.labels
    return is_sibling and _number(after) - _number(clause) in (0, 1)  # 1B comes after 1A


def _number(clause: _Clause) -> int:
    label = _arabic(clause.labels[-1])
    return int(digits[0]) if (digits := regex.match(r"\d+", label)) else ord(label[0])


def _still_open(open_: Sequence[_Clause], new: _Clause | None, depth: int) -> int:
    """How many of the open clauses, outermost first, go on past a new one, or past a heading with no number."""
    for place, each in enumerate(open_):
        if new and len(each.labels) < len(new.labels) and new.labels[: len(each.labels)] == each.labels:
            continue  # a PDF's headings may all have one level
        if depth and (each.depth >= depth or not each.depth):
            return place
        if (
            new
            and not depth
            and not each.depth
            and (new.style == each.style or (len(new.labels) > 1 and not each.word))
        ):
            return place
    return len(open_)


def _clause_at(marker: regex.Match[str], depth: int, start: Position, open_: Sequence[_Clause]) -> _Clause:
    label, word = marker["label"], _word_key(marker["word"])
    labels = tuple(map(_label_key, label.split(".")))
    follows_a_letter = len(label) == 1 and any(
        each.labels == (chr(ord(labels[0][0]) - 1),) and "letter" in each.style for each in open_
    )
    is_roman = set(labels[0]) <= {*"ivx"} and not follows_a_letter
    kind = "digit" if label[0].isdigit() else "roman" if is_roman else "letter"
    indent = len(marker["indent"] or "")
    style = (
        (word, len(labels)) if word else (kind, label[0].isupper(), len(labels), marker["close"] == ")", indent // 2)
    )
    written = regex.sub(r"^[^\w§]+|\W+$", "", marker[0]) if word else label
    return _Clause(word, written, labels, style, depth, start)


def _markers(whole: Sequence[StoredChunk]) -> Iterator[tuple[Position, int, regex.Match[str] | None]]:
    """Every heading with its depth, and every line that begins with a number."""
    above = list[str]()
    for index, stored in enumerate(whole):
        chunk = stored.chunk
        for depth, heading in enumerate(chunk.heading, 1):
            if chunk.heading[:depth] != above[:depth]:
                yield (index, 0), depth, _marker_of(heading, is_heading=True)
        above, before = chunk.heading, ""
        for line in regex.finditer(r"(?m)^.*", chunk.text) if chunk.kind != "code" and not chunk.sheet else ():
            is_wrapped = bool(regex.search(r"\p{Ll}$", before))
            if line[0].strip() not in chunk.heading[-1:] and (marker := _marker_of(line[0], is_wrapped=is_wrapped)):
                yield (index, line.start()), 0, marker
            before = line[0].rstrip()


def _marker_of(line: str, *, is_heading: bool = False, is_wrapped: bool = False) -> regex.Match[str] | None:
    """Tells a clause's number from a figure, an initial or a reference that happens to begin a line."""
    if not (marker := _MARKER.match(line)) or _CONTENTS_LINE.search(line[-40:]):
        return None
    label, close, rest = marker["label"], marker["close"], line[marker.end() :].strip(" *_|")
    is_figure = label[0].isdigit()
    starts_anew = not rest[:1].islower() and not rest[:1].isdigit()
    if is_heading:
        fits = not label.islower() if marker["word"] else close or is_figure or "." in label
    elif marker["word"]:
        ends_on_a_page_number = rest.rpartition(" ")[2].isdigit()  # as in a running footer
        fits = starts_anew and not ends_on_a_page_number and not label.islower()
        fits = fits and (is_figure or close or len(label) > 1 or rest[:1] in "-–—")
    elif close in (".", ")") and not line.lstrip().startswith("|"):
        fits = close == ")" or starts_anew or not is_wrapped
    else:
        fits = (
            "." in label and starts_anew and (rest[:1].isalpha() or rest[:1] in '("“') and bool(rest or "|" not in line)
        )
    return marker if fits else None


def _word_key(word: str | None) -> str:
    return "§" if word and "§" in word else fold(word or "").rstrip(".")


def _as_written(word: str, clauses: Sequence[_Clause]) -> str:
    """The document's own word for it, as "article" is for "art". Empty if it has none."""
    own = (each.word for each in clauses if word and each.word)
    return next((each for each in own if each.startswith(word) or word.startswith(each)), "")


def _label_key(label: str) -> str:
    return label.lower().lstrip("0") or "0"


def _arabic(label: str) -> str:
    if not set(label) <= _ROMAN.keys():
        return label
    values = [_ROMAN[each] for each in label]
    return str(sum(-each if each < after else each for each, after in zip(values, [*values[1:], 0], strict=True)))
