"""From a question to SQL with no model: one total, count, average, maximum or minimum, over rows that match simply.

Every word must be a column, a value, a month, a year, the table's name or a word of such requests. Any other word may
be a condition, so then nothing is computed.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from wellread.assistant.intents import OTHER, SUBJECT, IntentClassifier, Wording
from wellread.assistant.tables.table import Column, Table
from wellread.assistant.tables.values import CURRENCY
from wellread.retrieval.analyzer import STOP_WORDS, fold, light_stem, stem, surface
from wellread.retrieval.context import name_of
from wellread.retrieval.dates import dates_in
from wellread.retrieval.periods import MONTHS

LEAST_SCORE = 0.25  # of a kind. It can be low, since each word is accounted for.
CUE_WEIGHT = 0.3  # of a score, that a word such as "total" counts for
NEAR = 0.65  # a cosine between a word and a header or the file's name
LONGEST_NAME = 3  # words; a longer cell is a text, which may state the answer itself
FEW_ROWS = 3
MOST_UNKNOWN = 6  # words, where the table is named. With more, the question is about something else.
_NAMES = {"sum": "total", "avg": "average", "max": "highest", "min": "lowest"}
_RANKINGS = {"most": "max", "fewest": "min"}


class NotUnderstoodError(Exception):
    """Why no query is written."""


@dataclass(frozen=True)
class AggregateQuery:
    sql: str
    what: str  # such as "The total Amount"
    where: str  # such as "Category is Travel"
    measure: Column | None
    groups: Sequence[Column]  # the result's first columns
    gives_rows: bool = False  # the rows that have the maximum or minimum


class TableQuestion:
    """A question as it reads against one table."""

    def __init__(self, wording: Wording, table: Table, classifier: IntentClassifier, *, is_english: bool) -> None:
        self.table, self._wording, self._classifier, self._is_english = table, wording, classifier, is_english
        self._words, self._masks = wording.words, dict[int, str]()
        self._columns, self._values = dict[int, Column](), dict[Column, set[str]]()
        self._periods, self._problem = dict[str, int](), ""
        self._dates = [each for each in table.columns if each.type == "date"]
        self._amounts = list(filter(_is_amount, table.columns))
        self._texts = [each for each in table.columns if each.type == "text"]
        file = os.path.basename(table.document.path)
        names = surface(f"{file} {table.blocks[0].sheet or ''} {table.title}").split()
        self.naming = {
            at
            for at, word in enumerate(self._words)
            if fold(word).endswith(fold(file)) or (self._is_content(word) and any(self._same(word, n) for n in names))
        }
        self._read_names()
        self._read_periods()
        self._masks = dict.fromkeys(self.naming, SUBJECT) | self._masks
        self.is_linked = bool(self.naming or self._columns or self._values)
        self._read_parts()
        self.unknown = [at for at in self._free() if not classifier.meaning(self._words[at])]
        self._cues = [classifier.cues(word) for at, word in enumerate(self._words) if at not in self._masks]
        self.kind = self._kind()

    @property
    def is_lookup(self) -> bool:
        """Whether cells state the answer, as in "How many days does Ann have?" or a price list's "How much?"."""
        rows = len(self._rows()) if self._values else self.table.row_count
        measured = any(each in self._amounts for each in self._columns.values())
        if self.kind != "count":
            return rows == 1
        if measured:  # only a record of events adds up unasked
            return rows == 1 or not (self._dates or self._has_cue("sum"))
        return rows <= FEW_ROWS and not (self.naming or self._columns or self._has_cue("count"))

    def is_of_a_cell(self, at: int) -> bool:
        """Whether the word there is one of a header or a value that the question names."""
        headers = (each.header for each in self._columns.values())
        return any(self._stands_in(self._words[at], each) for each in chain(headers, *self._values.values()))

    def query(self) -> AggregateQuery:
        if self.unknown:
            words = ", ".join(f"“{self._words[at]}”" for at in self.unknown)
            raise NotUnderstoodError(f"I cannot tell which rows or column are meant by {words}")
        if self.kind == "unsupported":
            raise NotUnderstoodError("I compute only a total, a count, an average, a maximum or a minimum")
        if self._problem:
            raise NotUnderstoodError(self._problem)
        named = {at: each for at, each in self._columns.items() if each not in self._values}
        measures = list(dict.fromkeys(each for each in named.values() if each in self._amounts))
        others = {at: each for at, each in named.items() if each not in self._amounts and each not in self._dates}
        groups = [each for at, each in others.items() if self._divides(at, each)]
        if not self._periods and set(named.values()) & set(self._dates):
            raise NotUnderstoodError("I compute only with figures, and not with dates")
        function, order = self._function(groups, is_measured=bool(measures))
        measure = None if function == "count" else self._measure(measures, function)
        counted = None
        if self.kind == "count" and not measure:  # "How many customers?"
            counted = next((each for at, each in others.items() if self._is_counted(at, each)), None)
            groups = [each for each in groups if each is not counted]
        tests, where = self._conditions()
        groups = list(dict.fromkeys([*groups, *self._units(measure)]))
        source = f"FROM {self.table.name}"
        if measure and function in ("max", "min") and not groups:
            best = f"{measure.name} = (SELECT {function}({measure.name}) {source}{_where(tests)})"
            what = f"The {_NAMES[function]} {measure.header}"
            return AggregateQuery(f"SELECT * {source}{_where([*tests, best])}", what, where, measure, [], True)
        if measure:
            figure = f"{function}({measure.name})"
            figure = f"round({figure}, {measure.decimals + 2})" if function == "avg" else figure
            figures, what = (
                f"{figure} AS result, count({measure.name}) AS row_count",
                f"{_NAMES[function]} {measure.header}",
            )
        elif counted:
            figures, what = (
                f"count(DISTINCT {counted.name}) AS result",
                f"number of different values of {counted.header}",
            )
        else:
            figures, what = "count(*) AS result", "number of rows"
        by = ", ".join(each.name for each in groups)
        sql = f"SELECT {f'{by}, ' if by else ''}{figures} {source}{_where(tests)}"
        sql += f" GROUP BY {by} ORDER BY result {order} NULLS LAST" if by else ""
        return AggregateQuery(sql, f"The {what}", where, measure, groups)

    def _kind(self) -> str:
        """A word such as "total" goes with any kind. One such as "average" settles it."""
        if len(self.unknown) > (MOST_UNKNOWN if self.naming else 2 if self.is_linked else 1):
            return OTHER
        scores = self._classifier.scores(self._wording.masked(self._masks | dict.fromkeys(self.unknown, SUBJECT)))
        settling = [kinds for kinds in self._cues if kinds and not kinds & {"sum", "count"}]
        if settling:
            if not (allowed := set.intersection(*settling)):
                allowed, self._problem = settling[0], "I compute only one figure at a time"
            return next(each for each in scores if each in allowed)
        is_conditional = any(self._classifier.is_among(self._words[at], "conditions") for at in self.unknown)
        if self._has_cue("sum") and (is_conditional or not self.unknown):
            scores["sum"] += CUE_WEIGHT
        kind = max(
            ("sum", "count", OTHER, *(each for each in _NAMES if scores[each] > 2 * LEAST_SCORE)),
            key=scores.__getitem__,
        )
        adds_up = kind != "sum" or self._has_cue("sum") or self._dates
        return kind if scores[kind] >= LEAST_SCORE and adds_up else OTHER

    def _has_cue(self, kind: str) -> bool:
        return any(kind in each for each in self._cues)

    def _function(self, groups: Sequence[Column], *, is_measured: bool) -> tuple[str, str]:
        """The SQL function, and the order of its groups."""
        order = "ASC" if self.kind in ("min", "fewest") else "DESC"
        if self.kind in _RANKINGS and not groups:
            if not is_measured or self._has_cue("sum"):
                raise NotUnderstoodError("the question does not name the column whose values it compares")
            return _RANKINGS[self.kind], order
        if self.kind in _RANKINGS:
            if self._has_cue("sum") or (is_measured and self._dates):
                return "sum", order
            return _RANKINGS[self.kind] if is_measured else "count", order
        if self.kind == "count":
            return "sum" if is_measured else "count", order
        return "sum" if self.kind != "avg" and groups and self._has_cue("sum") else self.kind, order

    def _measure(self, named: Sequence[Column], function: str) -> Column:
        """A question that names none means the money."""
        if len(named) > 1:  # "total" may be a column too
            named = [each for each in named if not self._classifier.cues(each.header)] or named
        money = [
            each
            for each in self._amounts
            if CURRENCY.fullmatch(each.unit or "")
            or any(self._classifier.is_among(word, "money") for word in Wording(each.header).words)
        ]
        likely = named or money or (self._amounts if self.naming else [])
        if len(likely) != 1:
            raise NotUnderstoodError("the question does not name one column of figures")
        signs = {float(value) > 0 for at in self._rows() if (value := likely[0].values[at])}
        if not named and len(signs) > 1:
            raise NotUnderstoodError(f"{likely[0].header} has figures of both signs. Name it to have them all counted")
        if not named and signs == {False} and function in ("max", "min"):
            raise NotUnderstoodError(f"{likely[0].header} is negative. Ask for the lowest {likely[0].header}")
        return likely[0]

    def _units(self, measure: Column | None) -> Iterator[Column]:
        for each in self._texts if measure else ():
            cells = {str(each.values[at]) for at in self._rows() if each.values[at]}
            if measure and (
                each.name == measure.unit_column or (len(cells) > 1 and all(map(CURRENCY.fullmatch, cells)))
            ):
                yield each

    def _divides(self, at: int, column: Column) -> bool:
        """A column with another value in each row only names the rows."""
        return self._follows(at, "groups") or (at not in self.naming and len(set(column.values)) < len(column.values))

    def _is_counted(self, at: int, column: Column) -> bool:
        """Not so a column of yes and no, as in "How many are paid?"."""
        return not self._follows(at, "groups") and 2 < len(set(column.values) - {None}) < len(column.values)

    def _conditions(self) -> tuple[list[str], str]:
        tests, said = [], []
        for column, values in self._values.items():
            quoted = ["'" + each.replace("'", "''") + "'" for each in sorted(values)]
            tests.append(
                f"{column.name} = {quoted[0]}" if len(values) == 1 else f"{column.name} IN ({', '.join(quoted)})"
            )
            more = f" or {len(values) - 5} more" if len(values) > 5 else ""
            said.append(f"{column.header or 'the section'} is {' or '.join(sorted(values)[:5])}{more}")
        dates = [each for each in self._dates if each in self._columns.values()] or self._dates
        for unit, number in self._periods.items():
            if len(dates) > 1:
                raise NotUnderstoodError("the question does not name one column of dates")
            tests.append(f"{unit}({dates[0].name}) = {number}" if dates else f"{self._years()[0].name} = {number}")
            said.append(f"the {unit} is {number if unit == 'year' else MONTHS[number - 1].title()}")
        if set(self._periods) == {"month"}:
            months = {str(each)[:7] for each in dates[0].values if str(each)[5:7] == f"{self._periods['month']:02}"}
            if len(months) > 1:
                raise NotUnderstoodError("it has that month in several years, and the question names none")
        return tests, " and ".join(said)

    def _rows(self) -> list[int]:
        tests = self._values.items()
        return [at for at in range(self.table.row_count) if all(each.values[at] in own for each, own in tests)]

    def _read_names(self) -> None:
        """Headers and values that stand whole in the question, the longest first."""
        offered = [(each, each.header, False) for each in self.table.columns]
        offered += [(each, value, True) for each in self._texts for value in self._likely(each, self._words)]
        found = [(places, *each) for each in offered for places in self._places(each[1], is_value=each[2])]
        found.sort(key=lambda each: (-len(each[0]), each[3], fold(each[2]) != fold(self._wording.between(each[0]))))
        for places, column, text, is_value in found:
            if any(at in self._masks for at in places):
                continue
            if is_value:
                rivals = {each[1] for each in found if each[0] == places and each[3]}
                if len(rivals) > 1 and len(rivals := rivals & {*self._columns.values()}) != 1:
                    self._problem = f"“{text}” stands in several columns"
                column = rivals.pop() if len(rivals) == 1 else column
                spellings = (each[2] for each in found if each[:2] == (places, column) and fold(each[2]) == fold(text))
                self._values.setdefault(column, set()).update([text, *spellings])
            else:
                self._columns[places[0]] = column
            if is_value or len(places) > 1 or "sum" not in self._classifier.cues(text):
                self._masks |= dict.fromkeys(places, SUBJECT)

    def _read_periods(self) -> None:
        for at in self._free():
            word, unit, number = self._words[at], "", 0
            if word.isdecimal() and 1900 <= int(word) <= 2100 and (self._dates or len(self._years()) == 1):
                unit, number = "year", int(word)
            elif self._dates and word.isalpha():
                unit, number = "month", _month_of(word, is_english=self._is_english)
            is_plain = not at or at - 1 in self._masks or at - 1 in self.naming or self._follows(at, "periods")
            if number and unit not in self._periods and is_plain:
                self._periods[unit], self._masks[at] = number, "2020"

    def _read_parts(self) -> None:
        """A word of a header or of some values, as "price" is of "Unit price", or a word that means a header."""
        for at in self._free():
            word = self._words[at]
            if not self._is_content(word) or not word.isalpha() or self._classifier.cues(word):
                continue
            headed = [each for each in self.table.columns if self._stands_in(word, each.header)]
            if len(headed) == 1:
                self._columns[at], self._masks[at], self.is_linked = headed[0], SUBJECT, True
            elif not headed and not self._classifier.has(word) and not self._read_part_of_values(at):
                headers = {each.header: each for each in self._amounts if each.header}
                name = name_of(self.table.document.path)
                if not self._classifier.meaning(word) and (
                    like := self._classifier.nearest(word, [*headers, name], NEAR)
                ):
                    self._masks[at], self.is_linked = SUBJECT, True
                    if like in headers:
                        self._columns[at] = headers[like]
                    else:
                        self.naming.add(at)

    def _read_part_of_values(self, at: int) -> bool:
        word = self._words[at]
        having = {
            column: values
            for column in self._texts
            if (values := {each for each in self._likely(column, [word]) if self._stands_in(word, each)})
        }
        for column, values in having.items() if len(having) == 1 else ():
            values &= self._values.get(column, values)
            if values and all(len(each.split()) <= LONGEST_NAME for each in values):
                self._values[column], self._masks[at] = values, SUBJECT
        return bool(having)

    def _places(self, text: str, *, is_value: bool) -> Iterator[range]:
        """A value such as "A" or "IT" must be written as the table has it."""
        own = Wording(text).words
        is_small = not any(map(self._is_content, map(str.lower, own)))
        for start in range(is_small, len(self._words) - len(own) + 1) if own and (is_value or not is_small) else ():
            asked = self._words[start : start + len(own)]
            if asked == own if is_small else all(map(self._same, asked, own)):
                yield range(start, start + len(own))

    def _likely(self, column: Column, words: Sequence[str]) -> list[str]:
        """A quick look, which spares most cells the rest."""
        starts = {fold(word)[:3] for word in words}
        cells = (str(each) for each in set(column.values) if each)
        return sorted(
            each for each in cells if len(each) < 200 and any(word[:3] in starts for word in fold(each).split())
        )

    def _years(self) -> list[Column]:
        return [each for each in self.table.columns if _are_years(each)]

    def _free(self) -> list[int]:
        return [at for at in range(len(self._words)) if at not in self._masks]

    def _follows(self, at: int, words: str) -> bool:
        return at > 0 and self._classifier.is_among(self._words[at - 1], words)

    def _stands_in(self, word: str, text: str) -> bool:
        return any(self._same(word, each) for each in surface(text).split())

    def _same(self, word: str, other: str) -> bool:
        return not stems(word, self._is_english).isdisjoint(stems(other, self._is_english))

    @staticmethod
    def _is_content(word: str) -> bool:
        return fold(word) not in STOP_WORDS and (len(word) > 2 or not word.isalpha())


@lru_cache(maxsize=50_000)
def stems(word: str, is_english: bool) -> frozenset[str]:
    if not (word := fold(word)).isalpha():
        return frozenset([word])
    return frozenset([stem(word)] if is_english else [stem(word), stem(word, "de"), light_stem(word, len(word))])


def _where(tests: Sequence[str]) -> str:
    return f" WHERE {' AND '.join(tests)}" if tests else ""


def _are_years(column: Column) -> bool:
    filled = set(column.values) - {None}
    return column.type == "number" and all(isinstance(each, int) and 1900 <= each <= 2100 for each in filled)


def _is_amount(column: Column) -> bool:
    """Years and serial numbers are not."""
    if column.type != "number" or column.unit:
        return column.type == "number"
    whole = [each for each in column.values if isinstance(each, int)]
    is_serial = len(column.values) == len(whole) > FEW_ROWS and whole == list(range(whole[0], whole[0] + len(whole)))
    return not is_serial and not _are_years(column)


def _month_of(word: str, *, is_english: bool) -> int:
    """0 if it is none."""
    return next((each.month for each in dates_in(f"{word} 2000", any_language=not is_english) if each.month), 0)
