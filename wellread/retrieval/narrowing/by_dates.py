"""Narrowing by a date: to the documents and sections of that day, month or year, and the passages that mention it."""

import datetime
from collections import defaultdict
from collections.abc import Sequence

import regex

from wellread.retrieval import analyzer
from wellread.retrieval.context import trail
from wellread.retrieval.dates import NamedDate, dates_in
from wellread.retrieval.narrowing.narrower import LEADING, Narrower, share_of
from wellread.retrieval.narrowing.question_words import is_asked_about
from wellread.retrieval.narrowing.rivals import kin_keys, name_words
from wellread.store.chunks import StoredChunk

DIARY = 5  # documents with a day in their names, from which on they are a series whatever else their names say


def by_dates(narrower: Narrower, asked: Sequence[NamedDate]) -> None:
    dates, spans = _DateRule(narrower, asked), sorted({each.span for each in asked})
    kept, typed = narrower.chosen_candidates(), narrower.typed(spans)
    spelling = "" if dates.exact else next(filter(None, map(dates.mention, kept)), "")
    is_absent = not (dates.exact or spelling) and all(is_asked_about(narrower.question, start) for start, _ in spans)
    if is_absent and _only_another_date_answers(narrower, dates, kept[: 2 * LEADING]):
        narrower.result.missing.append(" ".join([*narrower.result.words, typed[0]]))
    elif dates.named and (dates.exact or not spelling):
        narrower.choose(set(dates.named), spans, dates.share)
    elif not all(map(dates.share, kept)):
        narrower.add(dates.share, typed if spelling else [])
    if len(asked) == 1 and asked[0].day:  # the reranker knows a date only if it is written the same way
        for id_, date in list(dates.exact.items())[:1]:
            spelling = narrower.names.name(id_)[slice(*date.span)].replace("_", " ")
        narrower.reworded |= {spans[0]: spelling} if dates.exact or spelling else {}
    elif dates.exact and dates.precision > 1:
        narrower.reworded |= dict.fromkeys(spans, "")


def _only_another_date_answers(narrower: Narrower, dates: "_DateRule", best: Sequence[StoredChunk]) -> bool:
    """The date's own figures lift any diary's pages, so the first must also have the most of the other words."""
    words = [set(analyzer.terms(each.text)) for each in narrower.free_words() if not each.is_stop_word]

    def coverage(stored: StoredChunk) -> int:
        has = set(analyzer.terms(narrower.text_of(stored)))
        return sum(not has.isdisjoint(each) for each in words)

    return bool(best) and not dates.share(max(best, key=coverage))


class _DateRule:
    def __init__(self, narrower: Narrower, asked: Sequence[NamedDate]) -> None:
        self._narrower, self._asked, self._any_language = narrower, asked, not narrower.is_english
        self.precision = max(each.precision for each in asked)
        self.named = {id_: own for date in asked for id_, own in self._documents_of(date).items()}
        self.exact = {id_: own for id_, own in self.named.items() if own.precision >= self.precision}
        figures = {f"0?{each.day}" if each.day else str(each.year or r"\d") for each in asked}
        self._has_a_figure = regex.compile(rf"(?<!\d)(?:{'|'.join(figures)})(?!\d)")
        self._of_headings: dict[str, list[NamedDate]] = {}
        self._series = self._in_a_series()

    def share(self, stored: StoredChunk) -> float:
        id_, own = stored.document.id, self._dates_of_passage(stored)
        is_otherwise = bool(own) and all(date.fit(each) is None for date in self._asked for each in own)
        is_rival = is_otherwise and (id_ in self._series or (self.precision > 1 and bool(self.exact)))
        if id_ in self.exact or not (is_rival or (self.exact and id_ not in self.named)):
            return 1
        mentions = bool(self.mention(stored))
        return share_of(is_rival=is_rival, mentions=mentions) if self.exact else mentions

    def mention(self, stored: StoredChunk) -> str:
        """The date as the passage writes it, if it does."""
        text = "\n".join([*trail(stored.document.title, stored.chunk.heading), stored.chunk.text])
        if not (figure := self._has_a_figure.search(text)) or self.precision == 1:
            return figure[0] if figure else ""
        for found in dates_in(text, any_language=self._any_language):
            if any(each.fit(found) == each.precision for each in self._asked):
                return text[slice(*found.span)]
        return ""

    def _documents_of(self, date: NamedDate) -> dict[int, NamedDate]:
        """Those whose dates fit it most exactly. With no year, it is the latest that has been."""
        names, year = self._narrower.names, str(date.year or "")
        own = names.labels.dates if date.month else ()
        likely, pool = self._narrower.in_scope({*names.containing(year), *own}), self._narrower.result.documents
        likely &= pool or likely
        dated = ((id_, each) for id_ in likely for each in self._dates_of(id_, with_own=date.precision > 1))
        fits = [(fit, id_, each) for id_, each in dated if (fit := date.fit(each))]
        best, today = max((fit for fit, *_ in fits), default=0), datetime.date.today()
        found = {id_: each for fit, id_, each in fits if fit == best}
        years = {(each.year or 0, each.month or 0) for each in found.values()}
        latest = None if date.year else max((y for y, m in years if (y, m) <= (today.year, today.month)), default=None)
        return {id_: each for id_, each in found.items() if not latest or each.year in (latest, None)}

    def _dates_of(self, id_: int, *, with_own: bool) -> Sequence[NamedDate]:
        """Those in its path or else, `with_own`, that of a mail or a note's front matter."""
        names = self._narrower.names
        in_path, day = names.dates_of(id_, any_language=self._any_language), names.labels.dates.get(id_)
        if with_own and day and not any(each.month for each in in_path):
            return [NamedDate(day.year, day.month, day.day)]
        return in_path

    def _dates_of_passage(self, stored: StoredChunk) -> Sequence[NamedDate]:
        """A diary in one file has its days as headings."""
        if (heading := "\n".join(stored.chunk.heading) if self.precision > 1 else "") not in self._of_headings:
            self._of_headings[heading] = [d for d in dates_in(heading, any_language=self._any_language) if d.month]
        with_own = self.precision > 1 and bool(self.exact)
        return self._of_headings[heading] or self._dates_of(stored.document.id, with_own=with_own)

    def _in_a_series(self) -> set[int]:
        """The documents that have a like one of another date. A lone date says when a document began to hold."""
        passages = ((each, self._dates_of_passage(each)) for each in self._narrower.candidates)
        dated = [(each, own[0]) for each, own in passages if own and own[0].precision >= self.precision]
        is_a_diary = len({date for _, date in dated if date.day}) >= DIARY
        dates, members = defaultdict[object, set[NamedDate]](set), defaultdict[object, set[int]](set)
        for stored, date in dated:
            is_only_a_date = not name_words(stored.document.path) or (is_a_diary and date.day)
            for key in (*kin_keys(stored), stored.document.id, *(["diary"] if is_only_a_date else [])):
                dates[key].add(date)
                members[key].add(stored.document.id)
        return {id_ for key, own in dates.items() if len(own) > 1 for id_ in members[key]}
