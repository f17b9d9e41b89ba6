"""Sources cut into sentences and rows, and the search for those that bear on a claim."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from wellread.assistant.verifier.figures import Figure, figures_in
from wellread.assistant.verifier.verdicts import SourceText
from wellread.ingest.blocks import labelled_cells, table_cells
from wellread.retrieval.analyzer import STOP_WORDS, light_stem, surface, terms
from wellread.splitting import sentence_spans

Stems = frozenset[str]
_NONE = Stems()
Contrast = tuple[Stems, Stems, bool]  # our subject, theirs, and whether both word the figure the same way
_SMALL_NUMBER = regex.compile(r"\b\d\d?\b")  # in a label, that of a page or a section
_TABLE = regex.compile(r"(?m)^[ \t]*+\|.*+\n[ \t]*+\|[ \t|:]*+-[ \t|:-]*+\r?$(?:\n[ \t]*+\|.*+)*+")
_CLAUSE_END = regex.compile(r"[,;]\s|[，；]")
_MOST_STATEMENTS, _LONGEST_STATEMENT = 4, 400  # that back one claim; characters of each in a premise


@lru_cache(maxsize=20_000)
def stems(text: str) -> Stems:
    """Of the content words and numbers. FY2023 gives two, and PDFs is PDF."""
    words = surface(regex.sub(r"['’]\p{L}{1,2}\b|(?<=\p{L}{2})(?=\d)|(?<=\p{Lu})s\b", " ", text)).split()
    content = (word for word in words if word not in STOP_WORDS)
    return frozenset(word if word[0].isdigit() else light_stem((terms(word) or [word])[0])[:5] for word in content)


def lexical(words: Stems) -> Stems:
    return frozenset(word for word in words if not word[0].isdigit())


def clause_of(figure: Figure, text: str) -> slice:
    start = max((cut.end() for cut in _CLAUSE_END.finditer(text, 0, figure.start)), default=0)
    return slice(start, cut.start() if (cut := _CLAUSE_END.search(text, figure.end)) else len(text))


def _best(shared: Sequence[Stems]) -> list[int]:
    """The places of the sets that are not empty, and that no other set exceeds."""
    distinct = set(shared)
    return [at for at, own in enumerate(shared) if own and not any(own < other for other in distinct)]


def named(mentions: Sequence["Datum"], words: Stems) -> list["Datum"]:
    return [mentions[at] for at in _best([each.words & words for each in mentions])]


def coverage(words: Stems, statements: Sequence["Statement"]) -> float:
    return len({word for each in statements for word in each.words & words}) / max(len(words), 1)


def premise(statements: Sequence["Statement"]) -> str:
    ordered = sorted(dict.fromkeys(statements), key=lambda each: (each.evidence.n or 0, not each.is_label, each.start))
    return " ".join(each.text[:_LONGEST_STATEMENT] for each in ordered)


@dataclass(eq=False)
class Statement:
    """A sentence, a row, or the label of a piece of evidence."""

    evidence: SourceText
    start: int
    end: int
    text: str  # a row's has each value after its column's name
    table: "EvidenceTable | None" = None
    cells: list[str] = field(default_factory=list)
    mentions: list["Datum"] = field(default_factory=list)
    is_label: bool = False

    @property
    def words(self) -> Stems:
        return stems(self.text)

    def column(self, at: int) -> list[Figure]:
        return [each.figure for each in self.mentions if each.column == at]


@dataclass(frozen=True)
class Datum:
    """A figure in the evidence."""

    figure: Figure
    statement: Statement
    clause: str  # what is said of it; for a cell, the names of its row and column
    column: int = -1

    @property
    def words(self) -> Stems:
        return stems(self.clause)


@dataclass(eq=False)
class EvidenceTable:
    header: list[str]
    rows: list[Statement] = field(default_factory=list)

    def named_rows(self, words: Stems, apart_from: int = -1) -> list[Statement]:
        """The rows that the words tell from the others by their cells, leaving out one column."""
        cells = (" ".join(cell for at, cell in enumerate(row.cells) if at != apart_from) for row in self.rows)
        shared = [stems(each) & words for each in cells]
        return [self.rows[at] for at in _best(shared)] if len(set(shared)) > 1 else []

    def named_columns(self, words: Stems) -> list[int]:
        return _best([stems(name * bool(self.column(at))) & words for at, name in enumerate(self.header)])

    def column(self, at: int) -> list[float]:
        return [figure.values[0] for row in self.rows for figure in row.column(at)[:1]]

    def summaries(self, figure: Figure, words: Stems) -> list[float]:
        """The number of rows, each column's sum and mean, and for a percentage the named rows' shares of those sums."""
        cells = (each for row in self.named_rows(words) for each in row.mentions if figure.sign == "%")
        shares = [100 * each.figure.values[0] / (sum(self.column(each.column)) or math.nan) for each in cells]
        columns = filter(None, map(self.column, range(len(self.header))))
        return [len(self.rows), *shares, *(sum(values) / by for values in columns for by in (1, len(values)))]

    def comparison(self, rows: Sequence[Statement], columns: Sequence[int]) -> str:
        """How one or two cells compare, as a premise, since the entailment model cannot compare figures itself."""
        cells = sorted((f.values[0], row.cells[0], at) for row in rows for at in columns for f in row.column(at)[:1])
        if len(cells) == 2 and cells[0][0] != cells[1][0]:
            low, high = (f"{self.header[at]} of {name}" for _, name, at in cells)
            return f"The {high} is higher than the {low}. The {low} is lower than the {high}."
        for own, name, at in cells if len(cells) == 1 else ():
            ends = {"highest": max(self.column(at)), "lowest": min(self.column(at))}
            column = self.header[at].partition("(")[0].strip().lower()
            return " ".join(f"{name} {'has' if own == ends[e] else 'does not have'} the {e} {column}." for e in ends)
        return ""


def _statements_of(evidence: SourceText, languages: frozenset[str]) -> Iterator[Statement]:
    def sentence(start: int, end: int, text: str, is_label: bool = False) -> Statement:
        own = Statement(evidence, start, end, " ".join(text.split()), is_label=is_label)
        own.mentions = [Datum(f, own, text[clause_of(f, text)]) for f in figures_in(text, languages)]
        return own

    text, done = evidence.text, 0
    for found in [*_TABLE.finditer(text), None]:
        spans: list[tuple[int, int]] = []
        for start, end in sentence_spans(text[done : found.start() if found else len(text)]):
            is_figures = spans and not regex.search(r"\p{L}", text[done + start : done + end])  # of a flattened table
            spans.append((spans.pop()[0] if is_figures else done + start, done + end))
        yield from (sentence(start, end, text[start:end]) for start, end in spans)
        if found:
            header, _, *lines = regex.finditer(r"\|.*", text, pos=found.start(), endpos=found.end())
            table, done = EvidenceTable(table_cells(header[0])), found.end()
            for line in lines:
                cells = table_cells(line[0])
                row = Statement(evidence, *line.span(), f"{labelled_cells(header[0], line[0])}.", table, cells)
                name = " ".join([cells[0], *(cell for cell in cells[1:] if not regex.search(r"\d", cell))])
                for at, (column, cell) in enumerate(zip(table.header, cells, strict=False)):
                    row.mentions += [Datum(f, row, f"{name} {column}: {cell}", at) for f in figures_in(cell, languages)]
                table.rows.append(row)
            yield from [*table.rows, sentence(*header.span(), header[0])]
    if evidence.label:
        yield sentence(0, len(text), evidence.label, is_label=True)


class StatementIndex:
    def __init__(self, evidence: Sequence[SourceText], languages: frozenset[str]) -> None:
        self.statements = [each for piece in evidence for each in _statements_of(piece, languages)]
        self.mentions = [mention for each in self.statements for mention in each.mentions]
        self._evidence, self.has_part = evidence, any(each.is_part for each in evidence)
        self.shown_counts = {(len(s.table.rows),) for s in self.statements if s.table and s.evidence.is_part}
        self._counts = Counter(word for each in self.statements for word in each.words)
        self.words, self.surface = Stems(self._counts), " ".join(surface(f"{s.label} {s.text}") for s in evidence)
        self._common = stems(" ".join(regex.findall(r"(?<!\S)\p{Ll}++", " ".join(each.text for each in evidence))))

    def contrasts(self, own: SourceText, alike: Sequence[Datum], twins: Sequence[Datum]) -> Iterator[Contrast]:
        """For each source with a like figure, or a path that differs in one word: what tells the two labels apart."""
        for other in (s for s in self._evidence if own.label and (s.kind == "result") == (own.kind == "result")):
            is_twin, is_alike = (any(m.statement.evidence is other for m in group) for group in (twins, alike))
            labels = (each.label if is_twin else each.label.partition(" > ")[0] for each in (own, other))
            ours, theirs = (stems(_SMALL_NUMBER.sub("", each)) for each in labels)
            if is_twin or is_alike or len(ours - theirs) == len(theirs - ours) == 1 < len(ours & theirs):
                yield ours - theirs, theirs - self._common - stems(f"{own.label} {own.text}"), is_twin

    def around(self, statement: Statement) -> list[Statement]:
        at = self.statements.index(statement) if statement in self.statements else 0
        return [each for each in self.statements[max(0, at - 1) : at + 2] if each.evidence is statement.evidence]

    def weight(self, words: Stems) -> float:
        return math.fsum(1 + 1 / self._counts[word] for word in words & self.words)  # rare words weigh more

    def covering(
        self, words: Stems, context: Stems = _NONE, holders: Sequence[list[Statement]] = (), cited: Sequence[int] = ()
    ) -> list[Statement]:
        """A few statements that together have the words and the figures, best first. `holders` has each figure's."""

        def gain(each: Statement) -> float:
            return self.weight(words & each.words) + 4 * sum(each in group for group in holders)

        def rank(each: Statement) -> float:
            piece, is_near = each.evidence, any(each.evidence is other.evidence for other in found)
            merits = (piece.n in cited) + (piece.n is not None) + (piece.kind == "result") + is_near
            return gain(each) + 0.3 * self.weight(context & each.words) + 0.6 * merits

        found: list[Statement] = []
        while len(found) < _MOST_STATEMENTS and (adding := [s for s in self.statements if gain(s) > 2 * bool(found)]):
            found.append(best := max(adding, key=rank))
            words, holders = words - best.words, [group for group in holders if best not in group]
        return found
