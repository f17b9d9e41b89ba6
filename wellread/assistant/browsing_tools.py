"""The collection as numbered passages: its documents, who mentions a word, an outline, a part. And tools for these."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any, TypeVar

from wellread.agent.hooks import RunContext
from wellread.agent.tools import AnyTool
from wellread.assistant.notes import PASSAGES, NumberedPassage, lines_of
from wellread.assistant.searching import (
    RESULT_SHARE,
    SearchScope,
    document_tool,
    format_passages,
    number_result,
    record_documents,
    record_sources,
)
from wellread.errors import UsageError
from wellread.llm.tokens import estimate
from wellread.paths import TEXT_PREFIX, UPLOADS
from wellread.retrieval import outlines
from wellread.retrieval.analyzer import surface
from wellread.retrieval.browsing import CollectionBrowser
from wellread.retrieval.filters import Filter, predicates_of
from wellread.retrieval.outlines import ChunkSpan
from wellread.retrieval.retriever import unfinished_notice
from wellread.store.documents import DocumentRow

T = TypeVar("T")
FRAME_TOKENS = 50  # a result's label, its total, and what it leaves out
LONGEST_LEAD = 160  # characters
MOST_SUGGESTED = 8  # names, in an error


def list_passages(
    run: RunContext[Any],
    tokens: float,
    *,
    named: str = "",
    folder: str = "",
    type: str = "",
    tag: str = "",
    since: str = "",
    until: str = "",
) -> list[NumberedPassage]:
    """How many documents there are, and their names."""
    browser, every = _open(run)
    tests = {"type": type, "tag": tag, "since": since, "until": until}
    found = browser.documents(named, folder=folder, where=Filter(**{k: v for k, v in tests.items() if v}))
    asked = ", ".join(f'{k} "{v[:80]}"' for k, v in ({"name": named, "folder": folder} | tests).items() if v)
    total = f"{_share(len(found), every, 'matches', 'match')} {asked}." if asked else _total(run, every)
    shown = _by_path(_fitting(((each, browser.name(each)) for each in _spread(found)), tokens - estimate(total)))
    return [_listing(run, browser, "list of documents", total, shown, len(found))]


def overview_passages(run: RunContext[Any], tokens: float) -> list[NumberedPassage]:
    """The count, and what each document is about. Where room is short, more titles come before longer lines."""
    browser, every = _open(run)
    titled = _fitting(((each, _titled(browser, each)) for each in _spread(every)), tokens)
    spare = tokens - FRAME_TOKENS - sum(estimate(line) for _, line in titled)
    shown = []
    for done, (document, line) in enumerate(titled):
        share = spare / (len(titled) - done)
        if share >= 6 and (about := _shortened(_about(browser, document), share - 1)):
            line, spare = f"{line}: {about}", spare - estimate(about) - 1
        shown.append((document, line))
    return [_listing(run, browser, "overview of the documents", _total(run, every), _by_path(shown), len(every))]


def mention_passages(run: RunContext[Any], tokens: float, words: str) -> list[NumberedPassage]:
    """The count and the names, and then each document's first sentence with the words."""
    browser, every = _open(run)
    mentions = browser.mentions(words)
    total = f"{_share(mentions.count, every, 'mentions', 'mention')} {mentions.words}."
    names = _fitting(
        ((each.document, browser.name(each.document)) for each in mentions.found), tokens - estimate(total)
    )
    room = tokens - estimate(total) - sum(estimate(name) for _, name in names)
    sentences = _fitting(((m.sentence, _draft(m.sentence)) for m in mentions.found), room, at_least=0)
    if len(sentences) < mentions.count:
        total += f" The sentences of {len(sentences)} of them follow, and a mention may be a denial."
    result = _listing(run, browser, f"documents that mention {mentions.words}", total, names, mentions.count)
    return [result, *(_number_excerpt(run, browser, each) for each, _ in sentences)]


def outline_passages(run: RunContext[Any], tokens: float, file: str) -> list[NumberedPassage]:
    """Where room is short, the leading sentences go first, and then the deepest headings."""
    browser, _ = _open(run, lists=False)
    files = _files(run, browser, file)
    if len(files) > MOST_SUGGESTED // 2:
        raise UsageError(f'{len(files)} documents fit "{file[:80]}". Name one: {_names(run, browser, files)}.')
    return [_outline(run, browser, each, tokens / len(files)) for each in files]


def part_passages(run: RunContext[Any], tokens: float, file: str, part: str) -> list[NumberedPassage]:
    """A page, sheet, section or clause. With no `file`, from each document that has it."""
    browser, _ = _open(run, lists=False)
    files = _files(run, browser, file) if file.strip() else browser.documents()
    if len(files) == 1:
        record_documents(run, browser.collection, files)  # an error names its sections
        found = [browser.locate(files[0], part)]
    elif not (found := browser.locate_in_each(files, part)):
        raise UsageError(f'There is no part "{part[:80]}" in {_names(run, browser, files) or "any document"}.')
    with_lead_ins = [[span for each in spans for span in (each.lead_in, each) if span] for spans in found]
    in_turn = list(filter(None, chain.from_iterable(zip_longest(*with_lead_ins))))
    taken = [
        each
        for each, _ in _fitting(
            ((each, _draft(each)) for each in in_turn), tokens, at_least=1 + bool(found[0][0].lead_in)
        )
    ]
    rest = [each.stored for each in in_turn[len(taken) :]]
    taken.sort(key=lambda each: (each.stored.document.path, each.stored.id, each.start))
    passages = [_number_excerpt(run, browser, each, is_part=bool(rest)) for each in taken]
    if not rest:
        return passages
    read = list({each.stored.document.id: each.stored.document for each in taken}.values())
    text = f"Only {len(taken)} of its {len(in_turn)} passages are shown"
    if len(found) > 1:
        text += f", from {len(read)} of the {len(found)} documents that have it"
    elif place := outlines.place_of(rest):
        text += f". The rest is at {place}"
    note = number_result(run, browser.collection, read, query=f"read {part[:80]}", text=f"{text}.", is_part=True)
    return [*passages, note]


def list_documents(run: RunContext[Any], named: str = "", since: str = "", until: str = "") -> str:
    """Count and list the files, or those with a name, folder or extension. Dates are YYYY-MM-DD."""
    return format_passages(list_passages(run, _room(run), named=named, since=since, until=until))


def find_mentions(run: RunContext[Any], words: str) -> str:
    """Find every file that has a word or exact phrase."""
    return format_passages(mention_passages(run, _room(run), words))


def get_outline(run: RunContext[Any], file: str = "") -> str:
    """A file's headings. With no file, what each file is about."""
    return format_passages(outline_passages(run, _room(run), file) if file else overview_passages(run, _room(run)))


def read_part(run: RunContext[Any], part: str, file: str = "") -> str:
    """Read a page, sheet, section or clause, such as "page 4" or "2.3"."""
    return format_passages(part_passages(run, _room(run), file, part))


def browsing_tools() -> list[AnyTool]:
    return [document_tool(each) for each in (list_documents, find_mentions, get_outline, read_part)]


def _room(run: RunContext[Any]) -> float:
    return RESULT_SHARE * run.prompt_budget()


def _open(run: RunContext[Any], *, lists: bool = True) -> tuple[CollectionBrowser, list[DocumentRow]]:
    """Even a count, or that a file is absent, is something of the collection's, so the run is marked at once."""
    scope = SearchScope.of(run)
    collection, absence = scope.retriever.to_search(scope.name)
    if not collection:
        raise UsageError(absence)
    browser = CollectionBrowser(scope.retriever, collection, scope.where)
    run.add_sources(f"collection:{collection.key}")
    if collection.local_only:
        run.keep_local()
    if not collection.trusted:
        run.mark_untrusted(f"the collection {collection.name}")
    every = browser.documents() if lists else []
    if any(each.path.startswith(TEXT_PREFIX + UPLOADS) for each in every):
        run.mark_untrusted(f"the uploads in the collection {collection.name}")
    return browser, every


def _files(run: RunContext[Any], browser: CollectionBrowser, file: str) -> list[DocumentRow]:
    if found := browser.resolve(file):
        return found
    from difflib import get_close_matches

    every = {browser.name(each): each for each in browser.documents()}
    alike = every if len(every) <= MOST_SUGGESTED else get_close_matches(file[:200], every, 3, 0.7)
    others = f" There is: {_names(run, browser, [every[name] for name in alike])}." if alike else ""
    raise UsageError(f'There is no file "{file[:200]}".{others}')


def _names(run: RunContext[Any], browser: CollectionBrowser, files: Sequence[DocumentRow]) -> str:
    record_documents(run, browser.collection, files[:MOST_SUGGESTED])
    more = f" and {len(files) - MOST_SUGGESTED} more" if len(files) > MOST_SUGGESTED else ""
    return ", ".join(map(browser.name, files[:MOST_SUGGESTED])) + more


def _total(run: RunContext[Any], every: Sequence[DocumentRow]) -> str:
    whole = "The chosen part of the collection" if predicates_of(SearchScope.of(run).where) else "The collection"
    return f"{whole} has {len(every)} document{'s' * (len(every) != 1)}."


def _share(count: int, every: Sequence[DocumentRow], singular: str, plural: str) -> str:
    return f"{count} of the {len(every)} document{'s' * (len(every) != 1)} {singular if count == 1 else plural}"


def _fitting(lines: Iterable[tuple[T, str]], tokens: float, *, at_least: int = 1) -> list[tuple[T, str]]:
    taken, room = list[tuple[T, str]](), tokens - FRAME_TOKENS
    for each in lines:
        room -= estimate(each[1])
        if room < 0 and len(taken) >= at_least:
            break
        taken.append(each)
    return taken


def _spread(some: Sequence[DocumentRow], depth: int = 0) -> Iterator[DocumentRow]:
    """One from each folder in turn, at every level, so that the first few stand for all."""
    folders = defaultdict(list)
    for each in some:
        parts = each.path.replace("\\", "/").split("/", depth + 1)
        folders[parts[depth] if len(parts) > depth + 1 else None].append(each)
    groups = [group if name is None else _spread(group, depth + 1) for name, group in folders.items()]
    return filter(None, chain.from_iterable(zip_longest(*groups)))


def _by_path(lines: Iterable[tuple[DocumentRow, str]]) -> list[tuple[DocumentRow, str]]:
    return sorted(lines, key=lambda each: each[0].path)


def _listing(
    run: RunContext[Any],
    browser: CollectionBrowser,
    query: str,
    total: str,
    shown: Sequence[tuple[DocumentRow, str]],
    count: int,
) -> NumberedPassage:
    notes = [f"Only {len(shown)} of {count} documents are listed."] if len(shown) < count else []
    if unfinished := unfinished_notice(SearchScope.of(run).retriever.database, browser.collection):
        run.notify(unfinished)
        notes.append("An ingest is unfinished, so there may be more.")
    text = "\n".join([" ".join([total, *notes]), *(line for _, line in shown)])
    return number_result(
        run, browser.collection, [each for each, _ in shown], query=query, text=text, is_part=bool(notes)
    )


def _titled(browser: CollectionBrowser, document: DocumentRow) -> str:
    name, title = browser.name(document), _shortened(document.title or "", 25)
    return name if surface(title).strip() in surface(name) else f"{name} ({title})"


def _about(browser: CollectionBrowser, document: DocumentRow) -> str:
    """Its main headings if it has several, or else its leading sentence."""
    whole = browser.whole(document)
    tops = ([each for each in stored.chunk.heading if each != document.title][:1] for stored in whole)
    if len(main := list(dict.fromkeys(chain.from_iterable(tops)))) > 2:
        return "; ".join(main)
    lead = outlines.lead_of(whole)
    return lead.text if lead else ""


def _shortened(text: str, tokens: float) -> str:
    whole = " ".join(text.split())
    short = whole[:LONGEST_LEAD]
    while short and estimate(short) + (short != whole) > tokens:
        short = short[: len(short) * 9 // 10]
    return short if short == whole or not short else f"{short.rpartition(' ')[0] or short}…"


def _outline(run: RunContext[Any], browser: CollectionBrowser, document: DocumentRow, tokens: float) -> NumberedPassage:
    sections = [each for each in browser.outline(document) if each.lead or each.heading != [document.title]]
    rows = []
    for each in sections:
        below = [heading for heading in each.heading if heading != document.title]
        label = f"{'#' * len(below)} {below[-1]}" if below else ""
        rows.append((len(below), f"{label} ({each.place})" if label and each.place else label or each.place, each.lead))
    name = _titled(browser, document)
    room = tokens - FRAME_TOKENS - 2 * estimate(name)
    # Outer headings come first, then numbered ones. Reversing the bits spreads the rest through the document.
    is_plain = [not any(map(str.isdigit, " ".join(each.heading[-1:])[:12])) for each in sections]
    order = sorted(range(len(rows)), key=lambda n: (rows[n][0], is_plain[n], f"{n:020b}"[::-1]))
    costs = ((n, rows[n][1] if rows[n][0] else f"{rows[n][1]} {_lead(rows[n][2], 25)}") for n in order)
    kept = sorted(n for n, _ in _fitting(costs, room + FRAME_TOKENS))
    spare, lines = room - sum(estimate(rows[n][1]) for n in kept), []
    for done, n in enumerate(kept):
        share = spare / (len(kept) - done)
        lead = _lead(rows[n][2], share - 1) if share >= 12 or not rows[n][0] else ""
        spare -= estimate(lead) if lead else 0
        lines.append(": ".join(filter(None, [rows[n][1], lead])))
    left = [f"Only {len(kept)} of its {len(rows)} sections are listed."] if len(kept) < len(rows) else []
    text = "\n".join([*left, *filter(None, lines)]) or "It has no text."
    return number_result(run, browser.collection, [document], query=f"outline of {name}", text=text, is_part=bool(left))


def _lead(lead: ChunkSpan | None, tokens: float) -> str:
    return _shortened(lead.text, tokens) if lead else ""


def _draft(excerpt: ChunkSpan) -> str:
    return str(_as_passage(99, excerpt))


def _as_passage(n: int, excerpt: ChunkSpan) -> NumberedPassage:
    """A row keeps its table's header, which tells what its cells are."""
    stored, chunk = excerpt.stored, excerpt.stored.chunk
    whole = NumberedPassage.of(n, stored)
    label = f"{whole.label} > {excerpt.clause}" if excerpt.clause else whole.label
    if excerpt.text.strip() == chunk.text.strip():
        return replace(whole, label=label)
    header = "".join(chunk.text.splitlines(keepends=True)[:2]) if chunk.kind == "table" else ""
    text = header + excerpt.text if excerpt.start >= len(header) else excerpt.text
    place = whole.place | {"text": text, "lines": lines_of(chunk.text, chunk.lines, excerpt.start, excerpt.end)}
    return replace(whole, chunk=-n, label=label, place=place, is_part=chunk.kind == "table")


def _number_excerpt(
    run: RunContext[Any], browser: CollectionBrowser, excerpt: ChunkSpan, *, is_part: bool = False
) -> NumberedPassage:
    """Some of a chunk has a number of its own, so that a search can still give the whole chunk."""
    known = PASSAGES.of(run)
    passage = _as_passage(len(known) + 1, excerpt)
    if is_part and passage.kind == "table":
        passage = replace(passage, is_part=True)
    same = passage.document, passage.label, passage.text
    for each in known:
        if each.chunk == passage.chunk or (each.document, each.label, each.text) == same:
            return each
    record_sources(run, browser.collection, [excerpt.stored])
    PASSAGES.add(run, passage)
    return passage
