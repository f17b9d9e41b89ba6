"""The structure of one document, from its chunks: its outline, and where a page, section or clause is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import regex

from wellread.errors import UsageError
from wellread.retrieval.analyzer import STOP_WORDS, fold, stem, surface
from wellread.splitting import sentence_spans, trimmed
from wellread.store.chunks import StoredChunk

MOST_NAMED = 12  # parts, in an error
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
    rf"(?:[\s,]*(?:\p{{L}}{{3,15}}\.? )?\(?(?P<label>{_LABEL})\b\)?\.?){{0,5}}"
    r"|第\s*(?P<label>[\d一二三四五六七八九十百]+)\s*(?P<word>[条條章节節])"
)
_CONTENTS_LINE = regex.compile(r"(?:\. ?){4}\s*\w+\W*$|\|\s*\d{1,3}\s*\|$")
_ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50}


@dataclass(frozen=True)
class ChunkSpan:
    """Some characters of a chunk."""

    stored: StoredChunk
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.stored.chunk.text[self.start : self.end]


@dataclass(frozen=True)
class OutlineSection:
    heading: list[str]  # outermost first. In a document with no headings, a section is a page or a chunk.
    chunks: Sequence[StoredChunk]  # without its subsections'; none if it only holds subsections
    lead: ChunkSpan | None  # the first sentence, or a table's header

    @property
    def place(self) -> str:
        """As `locate` takes it, such as "page 4" or "lines 3-9". Empty if the format has no places."""
        own = [each.chunk for each in self.chunks]
        if pages := [each.page for each in own if each.page]:
            return _range_name("page", pages)
        lines = [line for each in own for line in each.lines or ()]
        return _range_name("row" if own[0].sheet else "line", lines) if lines else ""


def outline_of(whole: Sequence[StoredChunk]) -> list[OutlineSection]:
    is_flat = len({(*each.chunk.heading, each.chunk.sheet) for each in whole}) == 1

    def section_of(stored: StoredChunk) -> tuple[list[str], int | None]:
        chunk = stored.chunk
        splits = is_flat and not chunk.sheet and whole[0].chunk.kind != "table"
        return _trail(stored), (chunk.page or stored.id) if splits else None

    sections, above = [], list[str]()
    for (heading, _), group in groupby(whole, section_of):
        sections += [OutlineSection(heading[:n], [], None) for n in range(1, len(heading)) if heading[:n] != above[:n]]
        own, above = list(group), heading
        sections.append(OutlineSection(heading, own, lead_of(own)))
    return sections


def lead_of(some: Sequence[StoredChunk]) -> ChunkSpan | None:
    """The first whole sentence near the start, or else the first line."""
    first = [each for stored in some[:1] for each in sentences_of(stored)[:4]]
    whole = (
        each for each in first if each.stored.chunk.kind == "text" and regex.search(r"[^.][.!?。！？:]\W?$", each.text)
    )
    return next(whole, first[0] if first else None)


def sentences_of(stored: StoredChunk) -> list[ChunkSpan]:
    """A table's rows, or the lines of code."""
    text = stored.chunk.text
    spans = sentence_spans(text) if stored.chunk.kind == "text" else [m.span() for m in regex.finditer(r"\S.*", text)]
    return [ChunkSpan(stored, *span) for span in spans]


def locate(whole: Sequence[StoredChunk], part: str) -> list[ChunkSpan]:
    """A page, a slide, some lines, a sheet, a section or a clause. Empty if the document has no such part."""
    part = " ".join(part.strip("\"'“”#* ").split())[:300]
    has_pages = any(each.chunk.page for each in whole)
    if (asked := _RANGE.fullmatch(part)) and (asked["page"] or asked["line"] or has_pages):
        first, last = int(asked["first"]), int(asked["last"] or asked["first"])
        found = _lines(whole, first, last) if asked["line"] else _pages(whole, first, last)
        return found or _by_heading(whole, part, exactly=True)
    exact = _by_heading(whole, part, exactly=True)
    if number := _ASKED.fullmatch(part):
        return (
            exact
            or _by_number(whole, _word_key(number["word"]), number.captures("label"))
            or (_by_heading(whole, part, exactly=False) if number["word"] else [])
        )
    return exact or _by_heading(whole, part, exactly=False)


def missing(whole: Sequence[StoredChunk], name: str, part: str) -> UsageError:
    """Says what the document has in place of `part`."""
    pages = [each.chunk.page for each in whole if each.chunk.page]
    lines = [line for each in whole if not each.chunk.sheet for line in each.chunk.lines or ()]
    trails = list(dict.fromkeys(tuple(_trail(each)[:n]) for n in (1, 2, 3) for each in whole))
    clauses = list(_clauses(whole))
    asked = _ASKED.fullmatch(part.strip())
    near = [each for each in clauses if asked and each.path[0] == _label_key(asked["label"].split(".")[0])]
    numbers = [each.name for each in near or clauses if not each.depth]
    has = [
        *([_range_name("page", pages)] if pages else [_range_name("line", lines)] if lines else []),
        *_some("sheets" if whole and whole[0].chunk.sheet else "sections", (each[-1] for each in trails if each)),
        *_some("clauses", numbers),
    ]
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
        asked = _stems(regex.sub(r"(?i)^(?:the )?(?:section|sheet|chapter) | (?:section|sheet|chapter)$", "", part))
        extra = {
            each: len(own - asked)
            for each in trails
            if (own := _stems(each[-1])) & asked and asked <= _stems(" ".join(each))
            if not any(word.isdigit() for word in asked - own)
        }
        fitting = {each for each, count in extra.items() if count == min(extra.values())}
    return [_all_of(each) for each in whole if any(tuple(_trail(each)[: len(one)]) == one for one in fitting)]


def _stems(text: str) -> set[str]:
    return {stem(word) for word in surface(text).split() if word not in STOP_WORDS or len(word) == 1}


@dataclass(frozen=True)
class _Clause:
    word: str  # such as "art" for Article, or none
    labels: tuple[str, ...]  # its own, as ("3", "2") for 3.2
    style: tuple[object, ...]  # what it shares with the items of its list
    depth: int  # of its heading; 0 for a paragraph
    start: Position
    end: Position = (0, 0)
    above: "_Clause | None" = None

    @property
    def path(self) -> tuple[str, ...]:
        return (*self.above.path, *self.labels) if self.above and len(self.labels) == 1 else self.labels

    @property
    def name(self) -> str:
        return "".join(f".{each}" if each[0].isdigit() else f"({each})" for each in self.path).lstrip(".")


def _by_number(whole: Sequence[StoredChunk], word: str, labels: Sequence[str]) -> list[ChunkSpan]:
    asked = tuple(_label_key(each) for label in labels for each in label.split("."))
    clauses = list(_clauses(whole))
    if not any(each.word == word for each in clauses):
        word = ""  # what a person calls a clause, the document may only number
    ranked = [(rank, each) for each in clauses if (rank := _rank(each, word, asked))]
    best = max((rank for rank, _ in ranked), default=None)
    if found := [part for rank, each in ranked if rank == best for part in _between(whole, each.start, each.end)]:
        return found
    return _inline(_by_number(whole, word, labels[:-1]), labels[-1]) if len(labels) > 1 else []


def _rank(clause: _Clause, word: str, asked: tuple[str, ...]) -> tuple[int, ...] | None:
    """How well it fits, if at all. "Section 2" may stand in an article, but 3 is not 2.3, nor 2.3 part of 1.2.3."""
    top, labels = clause, clause.labels
    while len(labels) < len(asked) and top.above and len(top.labels) == 1:
        top, labels = top.above, (*top.above.labels, *labels)
    is_same = labels == asked or tuple(map(_arabic, labels)) == tuple(map(_arabic, asked))
    is_implied = len(clause.labels) == len(asked) + 1 and clause.labels[:-1] == asked  # 3.1 and 3.2 with no 3
    if not (is_same or is_implied) or (word and top.word not in (word, "")):
        return None
    if top.above and not (top.word or top.depth or len(top.labels) > 1 or top.above.word):
        return None  # an item of a list within another clause
    if top.word != word and top.word and not top.depth and top.word != "§" and not top.style[-1]:
        return None
    is_nested = bool(top.above) and len(top.labels) == 1
    return 1, top.word == word != "", is_same, labels == asked, bool(top.depth), not is_nested, top.word == word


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
    return sorted([*done, *(replace(each, end=(len(whole), 0)) for each in open_)], key=lambda each: each.start)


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
    style = (word, True) if word else (kind, label[0].isupper(), len(labels), marker["close"] == ")", indent // 2)
    return _Clause(word, labels, style, depth, start)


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
    label, close, rest = marker["label"], marker["close"], line[marker.end() :].lstrip(" *_|")
    starts_anew = not rest[:1].islower() and not rest[:1].isdigit()
    if marker["word"]:
        return marker if not label.islower() and (is_heading or starts_anew) else None
    if line.lstrip().startswith("|"):
        return marker if "." in label and rest[:1].isupper() else None
    if close in (".", ")"):
        return marker if close == ")" or is_heading or starts_anew or not is_wrapped else None
    return (
        marker
        if (label[0].isdigit() and is_heading)
        or ("." in label and (rest[:1].isalpha() or rest[:1] in '("“') and starts_anew)
        else None
    )


def _word_key(word: str | None) -> str:
    """Short enough that "Art." is "Article", and "§§" is "§"."""
    return "§" if word and "§" in word else fold(word or "").rstrip(".")[:3]


def _label_key(label: str) -> str:
    return label.lower().lstrip("0") or "0"


def _arabic(label: str) -> str:
    if not set(label) <= _ROMAN.keys():
        return label
    values = [_ROMAN[each] for each in label]
    return str(sum(-each if each < after else each for each, after in zip(values, [*values[1:], 0], strict=True)))
