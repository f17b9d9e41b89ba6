"""Narrowing by where a passage is: its file, the words of its path, its sheet and its page."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

import regex

from wellread.retrieval import analyzer
from wellread.retrieval.analyzer import STOP_WORDS, fold
from wellread.retrieval.context import source_of
from wellread.retrieval.dates import is_calendar_word
from wellread.retrieval.narrowing.document_names import WORD, words_of
from wellread.retrieval.narrowing.narrower import ELSEWHERE, LEADING, MOST_LOOKED_UP, Narrower, share_of
from wellread.retrieval.narrowing.question_words import (
    QuestionWord,
    capitalised_runs,
    identifiers_in,
    is_german,
    is_mentioned,
    meant_by,
    usual_case,
)
from wellread.retrieval.narrowing.rivals import copies_of, rivals_of
from wellread.splitting import Span
from wellread.store.chunks import StoredChunk

LONGEST_NAME = 4  # words
_USUAL_EXTENSIONS = {".pdf", ".docx", ".doc", ".xlsx", ".xls", ".pptx", ".csv", ".md", ".txt"}
_EXTENSION = regex.compile(r"(?i)(?<=\S)\.(?=\d*[a-z])[a-z\d]{1,10}(?![a-z\d_]|\.[a-z\d])")
_START_OF_A_NAME = regex.compile(r"(?V1)(?<![[\w.-]--[\p{Han}\p{Hiragana}\p{Katakana}]])[\w.]")
_PAGE = regex.compile(
    r"(?i)\b(?:pages?|pg|p(?=\.)|slide|seite|folie|stron\p{L}{1,2}|p[aá]gina|страниц\p{L}|сторін\p{L}{2})\.? ?(\d{1,4})"
    r"(?![\w-]|[.,]\d| \p{L}+ \d)|第\s?(\d{1,4})\s?[页頁]"
)
_SERIAL = regex.compile(r"(?<!\p{L})(?P<label>\p{L}{2,})[-_/ ]?#?(?P<number>\d{3,12})(?![\w%]|[-./,]\d)")
_ONE_NAME = regex.compile(r"[\w &-]+")
_IDEOGRAPHS = regex.compile(r"[\p{Han}\p{Katakana}]{2,8}")


def by_files(narrower: Narrower) -> None:
    """A file that is named with its extension is the only one searched."""
    question, named, spans = narrower.question, set[int](), list[Span]()
    for end in list(_EXTENSION.finditer(question))[:MOST_LOOKED_UP]:
        starts = [each.start() for each in _START_OF_A_NAME.finditer(question, endpos=end.start())] or [end.start()]
        fits = ((start, _files_called(narrower, question[start : end.end()])) for start in starts)
        start, files = next((each for each in fits if each[1]), (starts[-1], set[int]()))
        typed = question[start : end.end()]
        narrower.taken.append((start, end.end()))
        is_a_file = end[0].lower() in _USUAL_EXTENSIONS or narrower.names.has_extension(end[0].lower())
        if is_a_file and not files and not _is_in_a_text(narrower, typed):
            files = _files_called_nearly(narrower, typed)
            narrower.result.missing += [] if files else [typed]
        named |= files
        spans += [(start, end.end())] if files else []
    if named:
        names = [fold(question[start:end]) for start, end in spans]

        def rule(stored: StoredChunk) -> float:
            return stored.document.id in named or ELSEWHERE * any(each in stored.chunk.text.lower() for each in names)

        narrower.choose(named, spans, rule)
        narrower.reworded |= dict.fromkeys(spans, "")


def _files_called(narrower: Narrower, typed: str) -> set[int]:
    path, names = fold(typed).replace("\\", "/").removeprefix("./"), narrower.names
    files = narrower.in_scope(set(names.containing(path.rpartition("/")[2] + "\n")))
    paths = {id_: (names.labels.paths[id_].replace(os.sep, "/"), names.name(id_)) for id_ in files}
    return {id_ for id_, own in paths.items() if any(f"/{fold(each)}".endswith(f"/{path}") for each in own)}


def _files_called_nearly(narrower: Narrower, typed: str) -> set[int]:
    """With another extension, or other marks between the words."""

    def plain(path: str) -> list[str]:
        return words_of(fold(os.path.splitext(os.path.basename(path))[0]))

    words, names = words_of(os.path.splitext(typed)[0]), narrower.names
    alike = narrower.in_scope(names.with_words("whole", words) | names.with_words("words", words))
    return {id_ for id_ in alike if plain(names.name(id_)) == plain(typed)}


def _is_in_a_text(narrower: Narrower, typed: str) -> bool:
    found = narrower.evidence.with_terms(analyzer.parse_query(f'"{typed}"').required)
    return any(fold(typed) in fold(" ".join([*each.chunk.heading, each.chunk.text])) for each in found)


def absent_from_a_series(narrower: Narrower) -> None:
    """Among invoices/INV-2041 and its like, "invoice 2044" and "inv-2044" are no year, and no other invoice will do."""
    names = narrower.names
    for found in list(_SERIAL.finditer(narrower.question))[:MOST_LOOKED_UP]:
        label, number = found["label"], found["number"]
        if fold(label) in STOP_WORDS or is_calendar_word(label) or not narrower.is_free(found.span()):
            continue
        series = narrower.in_scope(names.with_words("words", [label]))
        numbers = {each for id_ in series for each in regex.findall(r"\d{3,}", names.name(id_))}
        is_of_it = sum(len(each.lstrip("0")) <= len(number) <= len(each) for each in numbers) > 1
        if not is_of_it or int(number) in map(int, numbers):
            continue
        if not (narrower.has_word(number) if " " in found[0] else _is_in_a_text(narrower, found[0])):
            narrower.result.missing.append(found[0])
            narrower.taken.append(found.span())


def by_words(narrower: Narrower) -> None:
    """Proper names choose first, then codes such as Q2. A common word only tells copies of one form apart."""
    kinds = defaultdict[str, list[tuple[list[Span], set[int]]]](list)
    for kind, spans, documents in _matches(narrower):
        if documents := narrower.in_scope(documents):
            kinds[kind].append((spans, documents))
    for kind in ("name", "code", "word"):
        pool, own = narrower.result.documents, defaultdict[int, set[Span]](set)
        for spans, documents in kinds[kind]:
            if any(map(narrower.is_free, spans)):
                for id_ in documents if pool is None else documents & pool:
                    own[id_].update(spans)
        if own:
            _choose(narrower, own, kind)


def _matches(narrower: Narrower) -> Iterator[tuple[str, list[Span], set[int]]]:
    words = narrower.free_words()
    runs = capitalised_runs(narrower.question, words)
    codes = [each.span for each in identifiers_in(narrower.question) if each.is_long and not each.label]
    for length in range(LONGEST_NAME, 0, -1):
        for some in (words[at : at + length] for at in range(len(words) - length + 1)):
            if any(start < edge < end for start, end in codes for edge in (some[0].span[0], some[-1].span[1])):
                continue  # the "INV" of INV-2044 names no file
            if match := _match(narrower, some, is_whole_name=some in runs):
                yield match[0], [each.span for each in some], match[1]
    for run in _IDEOGRAPHS.finditer(narrower.question, overlapped=True):  # which have no spaces between words
        for length in range(2, len(run[0]) + 1):
            yield "word", [(run.start(), run.start() + length)], narrower.names.with_words("words", [run[0][:length]])


def _match(narrower: Narrower, some: Sequence[QuestionWord], *, is_whole_name: bool) -> tuple[str, set[int]] | None:
    """What kind of thing these words are, and the documents whose paths or titles have them."""
    names, texts = narrower.names, [each.text for each in some]
    typed = narrower.question[some[0].span[0] : some[-1].span[1]]
    if some[0].is_stop_word or some[-1].is_stop_word or not _ONE_NAME.fullmatch(typed):
        return None
    whole = names.with_words("whole", texts) if len(some) > 1 else set()
    # A common word only tells the candidates apart, and thousands of other names may have it.
    among = narrower.documents_met if typed.islower() and not any(map(str.isdigit, typed)) else None
    in_paths = whole | names.with_words("words", texts, among)
    in_titles = set() if any(map(is_calendar_word, texts)) else names.with_words("title", texts, among)
    if not (in_paths or in_titles):
        return _mistyped(narrower, some[0]) if len(some) == 1 and some[0].is_capitalised else None
    if any(map(str.isdigit, typed)):
        leads = typed[0].isdigit() and in_paths and all(names.name(id_).startswith(typed) for id_ in in_paths)  # 3M
        return "name" if leads else "code", in_paths or in_titles
    case = usual_case(typed, narrower.prose)
    if all(each.is_capitalised or each.is_stop_word for each in some) and (is_whole_name or case != "word"):
        return "name", in_paths | in_titles
    if case == "name" and not is_german(narrower.prose):
        return "name", whole | names.with_words("words", texts)
    return ("code", whole) if whole else ("word", in_paths)


def _mistyped(narrower: Narrower, word: QuestionWord) -> tuple[str, set[int]] | None:
    sources = {source_of(each) for each in narrower.candidates}
    meant = meant_by(word.text, {each for source in sources for each in WORD.findall(source) if each.isalpha()})
    if not meant or narrower.has_word(word.text):
        return None
    narrower.reworded[word.span] = meant
    return "name", narrower.names.with_words("words", [meant])


def _choose(narrower: Narrower, own: dict[int, set[Span]], kind: str) -> None:
    """The documents for which no other has more of the words."""
    sets = set(map(frozenset, own.values()))
    best = {each for each in sets if not any(each < other for other in sets)}
    named, spans = {id_ for id_, has in own.items() if frozenset(has) in best}, sorted(frozenset[Span]().union(*best))
    words = {span: narrower.reworded.get(span) or narrower.question[slice(*span)] for span in spans}

    def mentions(stored: StoredChunk) -> bool:
        has, text = own.get(stored.document.id, ()), narrower.text_of(stored)
        return any(all(span in has or is_mentioned(words[span], text) for span in each) for each in best)

    if kind == "word":
        is_copy = copies_of(narrower.candidates, named, only_kin=True)

        def keeps(stored: StoredChunk) -> bool:
            return stored.document.id in named or not is_copy(stored) or mentions(stored)

        if not all(map(keeps, narrower.candidates)):
            narrower.add(keeps, narrower.typed(spans))
        return
    is_rival = rivals_of(narrower.candidates, named, list(words.values()) if kind == "name" else [])
    narrower.choose(
        named,
        spans,
        lambda each: each.document.id in named or share_of(is_rival=is_rival(each), mentions=mentions(each)),
    )
    narrower.taken += spans if kind == "name" else []


def by_sheets(narrower: Narrower) -> None:
    """Of a workbook's sheets with one header, those that are named stay."""
    sheets = {each.chunk.sheet for each in narrower.candidates if each.chunk.sheet}
    sheets = {each for each in sheets if not set(analyzer.surface(each).split()) <= STOP_WORDS}
    named = {each for each in sheets if is_mentioned(each, narrower.question)}

    def header(stored: StoredChunk) -> tuple[int, str]:
        return stored.document.id, stored.chunk.text.partition("\n")[0]

    def keeps(stored: StoredChunk) -> bool:
        is_rival = stored.chunk.sheet not in named and header(stored) in headers
        return not is_rival or any(is_mentioned(each, stored.chunk.text) for each in named)

    headers = {header(each) for each in narrower.candidates if each.chunk.sheet in named}
    if not all(map(keeps, narrower.candidates)):
        narrower.add(keeps, sorted(named))


def by_page(narrower: Narrower) -> None:
    if not (found := _PAGE.search(narrower.question)) or not narrower.is_free(found.span()):
        return
    if any(each.chunk.page for each in narrower.chosen_candidates()[:LEADING]):
        page = narrower.result.page = int(found[1] or found[2])
        narrower.add(lambda stored: stored.chunk.page == page, [found[0]])
        narrower.taken.append(found.span())
        narrower.choosing.append(found.span())
        narrower.reworded[found.span()] = ""
