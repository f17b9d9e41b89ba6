"""What a model is given to answer from: the best passages, a query's result, a listing, or a file in parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, zip_longest

from wellread.agent.hooks import RunContext
from wellread.assistant import browsing_tools as browsing
from wellread.assistant.direct_answers import LONGEST_REQUEST, MOST_WORDS, intents_of
from wellread.assistant.intents import IntentClassifier, Wording
from wellread.assistant.notes import IS_DRAFTING, PARTS, PASSAGES, REMARKS, FilePart, NumberedPassage
from wellread.assistant.planning import SearchPlan, plan_search, today, write_query
from wellread.assistant.quoting import quotes_for
from wellread.assistant.searching import (
    MOST_PASSAGES,
    NOTHING_FOUND,
    Question,
    SearchScope,
    catalog_of,
    coverage_of,
    format_passages,
    matching_hits,
    number_passages,
    record_documents,
    record_search,
    worth_reading,
)
from wellread.assistant.table_tools import run_query
from wellread.assistant.tables.catalog import Table
from wellread.blocking import off_the_loop
from wellread.errors import UsageError
from wellread.llm.messages import Json
from wellread.llm.tokens import estimate
from wellread.retrieval import analyzer
from wellread.retrieval.browsing import CollectionBrowser
from wellread.retrieval.context import in_context
from wellread.retrieval.filters import Filter
from wellread.retrieval.presets import on_this_machine, preset_of
from wellread.retrieval.retriever import Retrieval, checked_query
from wellread.store.collections import Collection, models_of
from wellread.store.documents import DocumentRow

FIRST_SHARE = 0.45  # of the prompt's room, which leaves some for the thread and for more searches
PART_SHARE = 0.7  # for one part of a file, which is read with nothing else
WHOLE_FILE_TOKENS = 6000  # a named file up to this size is given whole for any question
SURE_HIT, SHORT_WORD = -2.0, 4  # the reranker's logit; letters
MOST_TABLES = 4
BESIDE_A_RESULT = 2  # passages of prose, in case the question was not about the table after all


@dataclass(frozen=True)
class Lookup:
    """A plan, with the SQL that it needs."""

    plan: SearchPlan
    sql: str = ""
    is_remembered: bool = False


class Gatherer:
    """Serves one run. `understand` may call the model; `first_prompt` does not."""

    def __init__(self, run: RunContext[Json], question: Question) -> None:
        self._run, self._question = run, question
        self._text = checked_query(question.text)
        self._scope = SearchScope.of(run)
        self._collection, _ = self._scope.retriever.to_search(self._scope.name)
        self._tokens = FIRST_SHARE * run.prompt_budget() - estimate(self._text)
        self._found: dict[tuple[str, ...], Retrieval] = {}

    def has_a_match(self) -> bool:
        """A statement such as "My badge is lost" may be a question to the documents."""
        return bool(quotes_for(self._scope.retriever, self._find(self._text))[0])

    async def understand(self, *, is_remembered: bool = False) -> Lookup:
        run, plan = self._run, SearchPlan(self._question.query)
        if not self._collection:
            return Lookup(plan)
        if self._collection.local_only:  # or the question itself would go to a remote model
            run.keep_local()
        tables = await off_the_loop(self._tables_for, plan)
        if is_remembered and not tables and not await off_the_loop(self.has_a_match):
            # Passages that do not fit would only mislead a small model.
            return Lookup(replace(plan, action="chat"), is_remembered=True)
        if run.history or tables or not (is_remembered or _is_plainly_answered(self._find(plan.question))):
            plan = await plan_search(run, tables, plan)
            if plan.action == "search":
                plan = await off_the_loop(self._second_opinion, plan)
        if plan.action == "table" and (tables := await off_the_loop(self._tables_for, plan)):
            catalog = catalog_of(run)
            assert catalog
            return Lookup(plan, await write_query(run, catalog, tables, plan.question))
        return Lookup(plan)

    def first_prompt(self, lookup: Lookup, recipes: str) -> str:
        if lookup.plan.action == "draft":
            IS_DRAFTING.add(self._run, True)
        passages = self.passages_for(lookup)
        # Each part of a file gets a prompt of its own, in `AnswerWriter.before_model`.
        return self._text if PARTS.of(self._run) else f"{recipes}{passages}\n\nQuestion: {self._text}"

    def passages_for(self, lookup: Lookup) -> str:
        """With the memories that were recalled, and what the model cannot see."""
        run = self._run
        if not lookup.is_remembered:  # a small model would end each memory with "today"
            REMARKS.add(run, today(run))
        if lookup.plan.action != "chat":
            self._gather(lookup)
        elif not PASSAGES.of(run):
            return today(run)
        return f"Passages:\n\n{format_passages(PASSAGES.of(run)) or NOTHING_FOUND}\n\n{' '.join(REMARKS.of(run))}"

    def _second_opinion(self, plan: SearchPlan) -> SearchPlan:
        """A small model takes most requests for a search, also those that are plain to the embedder."""
        wording, embedder = Wording(self._text[:LONGEST_REQUEST]), self._scope.retriever.embedder(self._scope.name)
        if not (self._collection and embedder and 0 < len(wording.words) <= MOST_WORDS):
            return plan
        name = on_this_machine(models_of(self._collection)).embedder
        for intent in intents_of(wording, IntentClassifier("documents", embedder.embed_query, name))[:1]:
            if intent.is_sure and intent.kind in ("mentions", "list", "summary"):
                return replace(plan, action=intent.kind, targets=[intent.subject])
            if intent.is_sure and intent.kind == "part":
                return replace(plan, action="read", targets=[intent.part], file=intent.subject)
        return plan

    def _gather(self, lookup: Lookup) -> None:
        run, plan, tokens = self._run, lookup.plan, self._tokens
        if not (collection := self._collection):
            record_search(run, self._find(plan.question))
            return
        files = self._named_files(plan)
        if lookup.sql:
            run_query(run, lookup.sql)
            self._add_prose(collection, self._find(plan.question, files))
            return
        if files and plan.action == "summary" and self._read_in_parts(collection, files):
            return
        each_target = tokens / max(len(plan.targets), 1)
        readers: dict[str, Callable[[], Sequence[object]]] = {
            "list": lambda: browsing.list_passages(run, tokens),
            "overview": lambda: browsing.overview_passages(run, tokens),
            "mentions": lambda: [browsing.mention_passages(run, each_target, each) for each in plan.targets],
            "read": lambda: [
                browsing.part_passages(run, each_target, files[0].path if files else "", each) for each in plan.targets
            ],
        }
        try:
            if plan.action in readers and readers[plan.action]():
                record_search(run, replace(self._find(self._question.query), ranked=[]))
                return
        except UsageError as error:
            REMARKS.add(run, str(error))
        self._search(collection, plan, files)

    def _search(self, collection: Collection, plan: SearchPlan, files: Sequence[DocumentRow]) -> None:
        """Several subjects take turns, so that none crowds out another."""
        run, tokens = self._run, self._tokens
        whole = [stored for file in files for stored in self._scope.retriever.whole(collection, file.id)]
        if whole and sum(estimate(stored.chunk.text) + 20 for stored in whole) <= min(tokens, WHOLE_FILE_TOKENS):
            tokens -= estimate(format_passages(number_passages(run, collection, whole)))
            files = ()
        subjects = _one_for_each_subject(plan) if len(plan.targets) > 1 and plan.action == "search" else []
        # The question is also searched as it would be with no model, in case the rewrite has gone wrong.
        queries = dict.fromkeys([plan.question, *subjects, self._question.query, self._text])
        searches = [self._find(query, files) for query in queries]
        record_search(run, self._find(plan.question, files))
        in_turn = filter(None, chain.from_iterable(zip_longest(*map(worth_reading, searches))))
        best = list({stored.id: stored for stored in in_turn}.values())[: max(MOST_PASSAGES, 2 * len(subjects))]
        if taken := number_passages(run, collection, best, tokens):
            REMARKS.add(run, coverage_of(taken, searches))
        for name in dict.fromkeys(name for found in searches for name in found.missing if name in self._text):
            REMARKS.add(run, f"No document mentions {name}.")

    def _add_prose(self, collection: Collection, found: Retrieval) -> None:
        record_search(self._run, found)
        floor = preset_of(collection).answer_threshold
        fitting = (each.stored for each in found.ranked if each.logit is not None and each.logit >= floor)
        prose = [stored for stored in fitting if stored.chunk.kind != "table"][:BESIDE_A_RESULT]
        number_passages(self._run, collection, prose, self._tokens / 2)

    def _read_in_parts(self, collection: Collection, files: Sequence[DocumentRow]) -> bool:
        run = self._run
        if whole := [stored for file in files for stored in self._scope.retriever.whole(collection, file.id)]:
            record_search(run, Retrieval(self._text, collection, [], False, _several(files)))
            room = PART_SHARE * run.prompt_budget() - estimate(self._text)
            for part in _parts(number_passages(run, collection, whole), room):
                PARTS.add(run, part)
        return bool(whole)

    def _find(self, query: str, files: Sequence[DocumentRow] = ()) -> Retrieval:
        key = (query, *(file.path for file in files))
        if key not in self._found:
            self._found[key] = self._scope.find(query, Filter(path=key[1:]) if files else None)
        return self._found[key]

    def _named_files(self, plan: SearchPlan) -> list[DocumentRow]:
        """A small model makes up a file for many a question, so its word counts only where one file is the point."""
        assert self._collection
        browser = CollectionBrowser(self._scope.retriever, self._collection, self._scope.where)
        if named := browser.named_in(self._text) or browser.named_in(plan.question):
            return named
        if plan.action not in ("summary", "read"):
            return []
        names = filter(None, [plan.file, *plan.targets] if plan.action == "summary" else [plan.file])
        if found := next(filter(None, map(browser.resolve, names)), None):
            return found
        every = browser.documents()
        return every if len(every) == 1 else []

    def _tables_for(self, plan: SearchPlan) -> list[Table]:
        """Those of the files that are named, and those that the search meets."""
        catalog = catalog_of(self._run)
        assert catalog and self._collection
        named = [table for file in self._named_files(plan) for table in catalog.tables_of(file)]
        found = self._find(plan.question)
        hits = found.ranked if plan.action == "table" else matching_hits(found)
        met = (catalog.table_at(each.stored) for each in hits)
        tables = list({each.name: each for each in (*named, *filter(None, met))}.values())[:MOST_TABLES]
        record_documents(self._run, self._collection, (each.document for each in tables))
        return tables


def _is_plainly_answered(found: Retrieval) -> bool:
    """One passage is a sure hit and has each name and longer word of the question, so a plan would only cost time."""
    if not found.ranked or (found.ranked[0].logit or 0) <= SURE_HIT:
        return False
    best = found.ranked[0].stored
    words = [word for word in found.query.split()[1:] if len(word) > SHORT_WORD or not word.islower()]
    asked = analyzer.parse_query(" ".join([found.query.split()[0], *words])).terms
    return set(asked) <= set(analyzer.terms(in_context(best, best.chunk.text)))


def _one_for_each_subject(plan: SearchPlan) -> list[str]:
    """Where the targets are only the question's names, each search is the question without the other names."""
    if not all(target in plan.question for target in plan.targets):
        return [target for target in plan.targets if " " in target or not target.isascii()]  # one word is no search
    others = ([other for other in plan.targets if other not in target] for target in plan.targets)
    return [reduce(lambda text, other: text.replace(other, ""), each, plan.question) for each in others]


def _several(files: Sequence[DocumentRow]) -> list[str]:
    listed = ", ".join(file.path for file in files)
    return [f"Several files fit, and all were read: {listed}. To choose, name a folder too."] if len(files) > 1 else []


def _parts(whole: Sequence[NumberedPassage], tokens: float) -> Iterator[FilePart]:
    """A file that outgrows the window is summarised part by part, so that none of it goes unread."""
    part: list[NumberedPassage] = []
    used = 0
    for passage in whole:
        size = estimate(str(passage))
        if part and used + size > tokens:
            yield FilePart(part[0].n, part[-1].n)
            part, used = [], 0
        part.append(passage)
        used += size
    yield FilePart(part[0].n, part[-1].n)
