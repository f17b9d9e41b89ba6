"""With no model, a total or count over a table is computed or declined. A few of its rows would pass for the answer."""

from collections.abc import Sequence
from decimal import Decimal

import regex

from wellread.agent.hooks import RunContext
from wellread.assistant.intents import OTHER, IntentClassifier, Wording
from wellread.assistant.notes import QUOTED, add_piece
from wellread.assistant.searching import SearchScope, number_result, record_documents
from wellread.assistant.table_tools import format_result
from wellread.assistant.tables.aggregates import AggregateQuery, NotUnderstoodError, TableQuestion, stems
from wellread.assistant.tables.catalog import GRIDS, QueryError, QueryResult, Table, TableCatalog
from wellread.assistant.tables.values import Value
from wellread.blocking import unlocked_property
from wellread.llm.messages import Json
from wellread.retrieval import outlines
from wellread.retrieval.analyzer import STOP_WORDS, fold, surface
from wellread.retrieval.browsing import CollectionBrowser
from wellread.retrieval.retriever import Ranked
from wellread.store.chunks import StoredChunk

HITS = 30  # by words alone, among which tables are looked for
MOST_FILES, MOST_ANSWERED = 12, 3  # that are opened, and tables that are each given a figure
MOST_ROWS, MOST_COLUMNS, RESULT_TOKENS = 20, 12, 2000
LIKELY, SURE = 0.0, 5.0  # the reranker's logits, for a passage outside the table


class TableAnswers:
    def __init__(
        self,
        run: RunContext[Json],
        browser: CollectionBrowser,
        catalog: TableCatalog,
        wording: Wording,
        classifier: IntentClassifier,
    ) -> None:
        self._run, self._browser, self._catalog, self._scope = run, browser, catalog, SearchScope.of(run)
        self._wording, self._classifier = wording, classifier
        self._is_english = catalog.collection.preset == "english"

    def answer(self) -> str | None:
        """None, with nothing recorded, if the question is about no table, or if a sentence or cell answers it."""
        tables = self._tables()
        read = [TableQuestion(self._wording, each, self._classifier, is_english=self._is_english) for each in tables]
        read = [each for each in read if each.is_linked] or self._unnamed(read)
        fewest = min(((len(each.unknown), -len(each.naming)) for each in read), default=None)
        read = [each for each in read if (len(each.unknown), -len(each.naming)) == fewest]
        if not read or any(each.kind == OTHER or each.is_lookup or self._is_stated(each) for each in read):
            return None
        try:
            if len(read) > MOST_ANSWERED:
                raise NotUnderstoodError(f"{len(read) - 1} other tables fit the question too. Name one")
            results = [(query, self._catalog.query(query.sql)) for query in (each.query() for each in read)]
        except (NotUnderstoodError, QueryError) as error:
            best = self._best
            if best and not self._is_in(best.stored, read) and (best.logit or 0) >= LIKELY:
                return None
            return self._decline(read[0].table, str(error).rstrip("."))
        return add_piece(self._run, "\n".join(self._said(*each) for each in results), "quoted")

    def _unnamed(self, read: Sequence[TableQuestion]) -> list[TableQuestion]:
        """A question may name nothing of its table: "How much did we spend in March?", or "…on taxis?"."""
        read = [each for each in read if each.kind != OTHER and (each.kind != "count" or not each.unknown)]
        if len(understood := [each for each in read if not each.unknown]) == 1:
            return understood
        if not read or not (best := self._best):
            return []
        said = self._stems(best.stored.chunk.text)
        return [
            each
            for each in read
            if self._is_in(best.stored, [each])
            and not any(said & self._stems(self._wording.words[at]) for at in each.unknown)
        ]

    def _tables(self) -> list[Table]:
        """A statement with a column for each year is left out. Its rows are unlike, and it has its own totals."""
        if not (files := self._browser.named_in(self._wording.text)):
            asked = self._stems(self._wording.text)
            grids = self._browser.read_by(GRIDS)
            files = [
                each for each in grids if len(grids) <= MOST_ANSWERED or asked & self._stems(self._browser.name(each))
            ]
            files += [each.document for each in self._hits if each.document.reader in GRIDS]
            met = [each for each in self._hits if each.chunk.kind == "table" and each.document.reader not in GRIDS]
            others = [self._catalog.table_at(each) for each in met[:MOST_ANSWERED] if _has_names(each.chunk.text)]
        else:
            others = []
        opened = list({each.id: each for each in files}.values())[:MOST_FILES]
        tables = [*(table for each in opened for table in self._catalog.tables_of(each)), *filter(None, others)]
        return [
            each
            for each in dict.fromkeys(tables)
            if (each.document.reader in GRIDS or _has_names(each.blocks[0].text)) and each.columns and each.row_count
        ]

    def _is_stated(self, read: TableQuestion) -> bool:
        """By a sentence or row with all of its words, "total" or "maximum" too, or by a passage that is sure to.

        A sentence of the table's own document need not repeat the words that only name that document.
        """
        every = {
            at: self._stems(word)
            for at, word in enumerate(self._wording.words)
            if (self._classifier.cues(word) or not self._classifier.meaning(word))
            and fold(word) not in STOP_WORDS
            and not word.isdecimal()
        }
        within = [each for at, each in every.items() if at not in read.naming or read.is_of_a_cell(at)]
        for stored in self._hits if read.kind != "count" or read.unknown else ():
            is_beside = stored.document.id == read.table.document.id and stored.chunk.kind == "text"
            asked = within if is_beside and len(within) > 1 else list(every.values())
            for sentence in outlines.sentences_of(stored)[stored.chunk.kind == "table" :] if len(asked) > 1 else ():
                if regex.search(r"\d", sentence.text) and all(each & self._stems(sentence.text) for each in asked):
                    return True
        best = self._best if read.kind in ("max", "min") else None  # a limit is a maximum too
        return bool(best and best.stored.chunk.kind == "text" and (best.logit or 0) >= SURE)

    def _said(self, query: AggregateQuery, result: QueryResult) -> str:
        table, text = result.tables[0], format_result(result, RESULT_TOKENS)[0]
        place, n = {"sheet": table.blocks[0].sheet, "page": table.blocks[0].page}, len(QUOTED.of(self._run)) + 1
        cited = number_result(
            self._run, self._catalog.collection, [table.document], query=query.sql, text=text, place=place
        )
        QUOTED.add(self._run, cited.citation(n, 0, len(text)))
        self._run.notify(*cited.notices)
        where = f"{self._name(table)}{f', where {query.where},' if query.where else ''}"
        measure, rows = query.measure, result.rows[:MOST_ROWS]
        unit, decimals = (f" {measure.unit}" if measure.unit else "", measure.decimals) if measure else ("", 0)
        if not rows or (not query.gives_rows and rows[0][len(query.groups)] is None):
            return f"{where} has no rows with a figure. [{n}]"
        if query.gives_rows and measure:
            best = _figure(rows[0][result.columns.index(measure.name)], decimals)
            lines = [f"{query.what} in {where} is {best}{unit}: [{n}]"]
            for row in rows:
                cells = [(each.header, cell) for each, cell in zip(table.columns, row, strict=True) if cell is not None]
                lines.append(
                    "- " + "; ".join(f"{header}: {cell!s:.100}".lstrip(": ") for header, cell in cells[:MOST_COLUMNS])
                )
        elif width := len(query.groups):
            lines = [
                f"{query.what} in {where} by {' and '.join(each.header or 'unit' for each in query.groups)}: [{n}]"
            ]
            for row in rows:
                label = ", ".join("(empty)" if cell is None else f"{cell!s:.100}" for cell in row[:width])
                lines.append(f"- {label}: {_figure(row[width], decimals)}{unit}")
        else:
            over = f", from {rows[0][1]:,} row{'s' * (rows[0][1] != 1)}" if measure else ""
            lines = [f"{query.what} in {where} is {_figure(rows[0][0], decimals)}{unit}{over}. [{n}]"]
        lines += [f"And {result.row_count - len(rows):,} more."] * (result.row_count > len(rows))
        caveats = [*(measure.notes if measure else ()), *["The table could not be read whole."] * result.is_part]
        return "\n".join([*lines, *caveats])

    def _decline(self, table: Table, reason: str) -> str:
        record_documents(self._run, self._catalog.collection, [table.document])
        columns = ", ".join([each.header for each in table.columns if each.header][:MOST_COLUMNS])
        text = f"That needs a calculation over {self._name(table)}, but {reason}. Its columns are: {columns}."
        return add_piece(self._run, text, "no quotation")

    def _name(self, table: Table) -> str:
        first, name = table.blocks[0], self._browser.name(table.document)
        is_alone = len(self._catalog.tables_of(table.document)) == 1
        part = first.sheet or table.title or (f"page {first.page}" if first.page else table.name)
        return name if is_alone else f"{name} ({part})"

    def _is_in(self, stored: StoredChunk, read: Sequence[TableQuestion]) -> bool:
        return self._catalog.table_at(stored) in [each.table for each in read]

    def _stems(self, text: str) -> set[str]:
        return {each for word in surface(text).split() for each in stems(word, self._is_english)}

    @unlocked_property
    def _hits(self) -> list[StoredChunk]:
        scope = self._scope
        return [
            each.stored
            for each in scope.retriever.find(self._wording.text, HITS, "bm25", scope.name, scope.where).ranked
        ]

    @unlocked_property
    def _best(self) -> Ranked | None:
        return next(iter(self._scope.find(self._wording.text).ranked), None)


def _has_names(table: str) -> bool:
    """Whether each column has a header, and none is a year."""
    return not regex.search(r"\|\s*\||\b(?:19|20)\d\d\b", table.partition("\n")[0])


def _figure(value: Value, decimals: int) -> str:
    if not isinstance(value, int | float):
        return "none"
    number = Decimal(str(value))
    return f"{number:,.{decimals}f}" if number == round(number, decimals) else f"{number:,f}"
