"""Blocks to chunks that the embedder reads whole. A chunk never crosses a heading, a page or a table's edge."""

import hashlib
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from wellread import splitting
from wellread.ingest.blocks import TABLE_HEADER_LINES, DocumentBlock, Lines, labelled_cells
from wellread.ingest.section_rows import in_sections
from wellread.ingest.struck import END, START, with_tildes
from wellread.retrieval.context import trail, with_context
from wellread.retrieval.encoders import Embedder
from wellread.splitting import TextSplitter
from wellread.store.chunks import Chunk

# Chunks fill the embedder's window. Ones of 128 or 90 tokens lost 0.04 to 0.06 on chunking-eval, and over 0.01 even
# when each hit was widened with the text around it.
VERSION = 2  # raise it when chunks would change: the next ingest cuts the stored blocks again
CONTEXT_SHARE = 0.3  # of the embedder's window, at most, goes to the title and headings
WIDEST_GAP = 5  # blocks further apart than this many lines do not share a chunk
SHOWN_TOKENS = 400
EMBEDDED_OF_A_TABLE = 40  # chunks; of the rest, only those that say something new in a phrase
SHORTEST_PHRASE = 4  # words of a cell
_CELL_END = re.compile(r"[|\n]|[:;] ")  # also in a row that names its columns
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{2}|(?<!\S)[^\W\d_]{2,}")  # a pair, where no space parts words
_OTHER_MARKS = str.maketrans(f"{START}{END}\ufdd4\ufdd5", f"\ufdd4\ufdd5{START}{END}")


@dataclass(frozen=True)
class ChunkDraft:
    chunk: Chunk
    embedded_text: str
    needs_vector: bool = True


def chunk_blocks(blocks: Sequence[DocumentBlock], title: str | None, embedder: Embedder) -> list[ChunkDraft]:
    in_force = [block for block in blocks if block.text]
    return list(_Chunker(title, embedder.count, embedder.capacity).drafts(list(in_sections(in_force))))


def draft_of(chunk: Chunk, title: str | None, embedder: Embedder) -> ChunkDraft:
    """A stored chunk, with the text to embed for it."""
    return ChunkDraft(chunk, _Chunker(title, embedder.count, embedder.capacity).embedded(chunk.heading, chunk.text))


def marked_chunks(blocks: Sequence[DocumentBlock], title: str | None) -> list[Chunk]:
    """For people to read, with struck text in its place. They are never stored, so no model measures them."""
    shown = [replace(block, text=_hidden_marks(block.marked or block.text)) for block in blocks]
    drafts = _Chunker(title, lambda text: len(text) // 4, SHOWN_TOKENS).drafts(list(in_sections(shown)))
    return [replace(draft.chunk, text=with_tildes(_hidden_marks(draft.chunk.text))) for draft in drafts]


def _hidden_marks(text: str) -> str:
    """Swaps the marks for two others, or back, since a block would take marked text out."""
    return text.translate(_OTHER_MARKS)


class _Chunker:
    def __init__(self, title: str | None, count: Callable[[str], int], capacity: int) -> None:
        self._title, self._count, self._capacity = title, count, capacity
        self._context = lru_cache(maxsize=64)(self._fit_context)

    def drafts(self, blocks: Sequence[DocumentBlock]) -> Iterator[ChunkDraft]:
        run: list[DocumentBlock] = []
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            if block.kind == "heading" and self._is_context(block, following):
                continue
            if run and not _continues(run[-1], block):
                yield from self._cut(run)
                run = []
            run.append(block)
        if run:
            yield from self._cut(run)

    def _is_context(self, heading: DocumentBlock, following: DocumentBlock | None) -> bool:
        """Whether later chunks carry this heading. If not, it is kept as text, so that nothing is lost."""
        if following is None or following.heading[: len(heading.heading)] != heading.heading:
            return False
        is_twin = following.kind == "heading" and following.heading == heading.heading
        return not is_twin and heading.text in self._context(following.heading)[0]

    def _fit_context(self, heading: tuple[str, ...]) -> tuple[list[str], int]:
        """As much context as fits its share, and the tokens left for text. The nearest heading counts most."""
        parts, kept, tokens = trail(self._title, heading), set[str](), 0
        for part in dict.fromkeys([*parts[-1:], *parts[:1], *reversed(parts)]):
            wider = self._count(with_context([each for each in parts if each in kept or each == part], ""))
            if wider <= self._capacity * CONTEXT_SHARE:
                kept, tokens = kept | {part}, wider
        return [part for part in parts if part in kept], self._capacity - tokens

    def _cut(self, run: list[DocumentBlock]) -> Iterator[ChunkDraft]:
        return _embedding_what_helps(self._cut_table(run[0])) if run[0].kind == "table" else self._cut_text(run)

    def _cut_text(self, run: list[DocumentBlock]) -> Iterator[ChunkDraft]:
        pieces, units, origins = [], [], list[Lines | None]()
        length = 0
        for previous, block in zip([None, *run], run, strict=False):
            # The file's own blank lines stay, so a place in the text gives its line by counting.
            gap = _gap(previous, block) if previous else 0
            pieces.append("\n" * gap + block.text)
            origins += [*[None] * (gap - 1), *_origins(block)]
            length += len(pieces[-1])
            units.append(
                ((length - len(block.text), length), splitting.CODE if block.kind == "code" else splitting.PROSE)
            )
        text, first = "".join(pieces), run[0]
        kind = "code" if all(block.kind == "code" for block in run) else "text"
        breaks = [end - 1 for _, end in splitting.lines(text)[:-1]]
        for start, end in TextSplitter(text, self._context(first.heading)[1], self._count).pack(units):
            above = bisect_left(breaks, start)
            indent = text[breaks[above - 1] + 1 if above else 0 : start][:81]
            kept_indent = indent if indent.isspace() and len(indent) <= 80 and not indent.strip(" \t") else ""
            lines = origins[above : bisect_left(breaks, end) + 1]
            yield self._draft(first, kind, kept_indent + text[start:end], lines)

    def _cut_table(self, table: DocumentBlock) -> Iterator[ChunkDraft]:
        lines, budget = table.text.split("\n"), self._context(table.heading)[1]
        header, rows = "\n".join(lines[:TABLE_HEADER_LINES]), lines[TABLE_HEADER_LINES:]
        room, header_shown, origins = budget - self._count(header), False, _origins(table)

        def as_text(text: str, line: int) -> Iterator[ChunkDraft]:
            place = tuple(filter(None, origins[line : line + 1]))
            return self._cut_text([replace(table, kind="text", text=text, line=None, origins=place)])

        fits = [
            room > 0 and len(row) <= room * splitting.CHARACTERS_PER_TOKEN and self._count(row) <= room for row in rows
        ]
        if not rows or not fits[0]:
            yield from as_text(lines[0], 0)
            header_shown = True
        start = 0
        for end in [*(number for number, fit in enumerate(fits) if not fit), len(rows)]:
            body, line = "\n".join(rows[start:end]), TABLE_HEADER_LINES + start
            for first, last in TextSplitter(body, room, self._count).pack([((0, len(body)), [splitting.lines])]):
                last_line = line + body.count("\n", first, last)
                places = origins[line if header_shown else 0 : last_line + 1]
                yield self._draft(table, "table", f"{header}\n{body[first:last]}", places)
                line, header_shown = last_line + 1, True
            if end < len(rows):  # too long to share a chunk with the header, so each value names its column
                yield from as_text(labelled_cells(lines[0], rows[end]), TABLE_HEADER_LINES + end)
            start = end + 1

    def embedded(self, heading: Sequence[str], text: str) -> str:
        return with_context(self._context(tuple(heading))[0], text.lstrip())

    def _draft(self, origin: DocumentBlock, kind: str, text: str, origins: Sequence[Lines | None]) -> ChunkDraft:
        embedded = self.embedded(origin.heading, text)
        known = [line for lines in origins if lines for line in lines]
        first_line, last_line = min(known, default=None), max(known, default=None)
        digest = hashlib.sha256(embedded.encode()).hexdigest()[:32]
        chunk = Chunk(kind, text, list(origin.heading), origin.page, origin.sheet, first_line, last_line, digest)
        return ChunkDraft(chunk, embedded)


def _embedding_what_helps(of_a_table: Iterable[ChunkDraft]) -> Iterator[ChunkDraft]:
    """Rows of names, codes and figures all have much the same vector, and words or SQL find them better."""
    seen = set[tuple[str, ...]]()
    for number, draft in enumerate(of_a_table):
        cells = _CELL_END.split(draft.chunk.text)
        phrases = {words for cell in cells if len(words := tuple(_WORD.findall(cell))) >= SHORTEST_PHRASE}
        yield draft if number < EMBEDDED_OF_A_TABLE or phrases - seen else replace(draft, needs_vector=False)
        seen |= phrases


def _origins(block: DocumentBlock) -> Sequence[Lines | None]:
    """The file's lines for each line of the block's text."""
    count = block.text.count("\n") + 1
    if block.origins:
        return block.origins
    return [(line, line) for line in range(block.line, block.line + count)] if block.line else [None] * count


def _continues(previous: DocumentBlock, block: DocumentBlock) -> bool:
    same_place = (previous.heading, previous.page, previous.sheet) == (block.heading, block.page, block.sheet)
    return same_place and "table" not in (previous.kind, block.kind) and 0 < _gap(previous, block) <= WIDEST_GAP


def _gap(previous: DocumentBlock, block: DocumentBlock) -> int:
    """The line breaks between two blocks."""
    if previous.line is None or block.line is None:
        return 2 if previous.line == block.line else 0
    return block.line - previous.line - previous.text.count("\n")
