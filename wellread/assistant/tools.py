"""The assistant's two tools, and search as a tool for any agent."""

from typing import Any

from wellread.agent.context import RunContext, step_of
from wellread.agent.middleware.budget import room_of
from wellread.agent.tools import AnyTool, Tool
from wellread.assistant import passages, prompts
from wellread.assistant.briefing import worth_reading
from wellread.assistant.scope import Scope, is_kept_local
from wellread.results import Passage
from wellread.retrieval.filters import Filter
from wellread.retrieval.retriever import Retriever

RESULT_SHARE = 0.25  # of the prompt's room
NEIGHBOURS = (1, -1, 2, -2)  # the nearest first, in case not all fit


def search(run: RunContext[Any], query: str) -> str:
    """Search the documents with other words."""
    found = Scope.of(run).find(query)
    step_of(run).notices += found.notices
    if not found.collection or not found.ranked:
        return prompts.NOTHING_FOUND
    return passages.written_out(passages.add(run, found.collection, worth_reading(found), RESULT_SHARE * room_of(run)))


def read_around(run: RunContext[Any], passage: int) -> str:
    """Read the text before and after a numbered passage."""
    scope, known = Scope.of(run), {each.n: each for each in passages.known(run)}
    if passage not in known:
        raise LookupError(f"there is no passage {passage}")
    if known[passage].chunk < 0:
        return "That is a memory, and there is no more of it."
    collection, _ = scope.retriever.look_up(scope.name)
    whole = scope.retriever.whole(collection, known[passage].document) if collection else []
    places = {stored.id: place for place, stored in enumerate(whole)}
    if not collection or (place := places.get(known[passage].chunk)) is None:
        return "That file has changed since. Search again."
    near = [whole[place + step] for step in NEIGHBOURS if 0 <= place + step < len(whole)]
    taken = passages.add(run, collection, near, RESULT_SHARE * room_of(run))
    return passages.written_out(sorted(taken, key=lambda each: places[each.chunk])) or "That is the whole file."


def own_tools() -> list[AnyTool]:
    """They run one at a time, because each numbers its passages after those of the one before."""
    tools: list[AnyTool] = [
        Tool(each, effects="none", untrusted=True, private=True, parallel=False) for each in (search, read_around)
    ]
    for each in tools:
        each.marks_by_source = lambda: True
    return tools


def search_tool(
    retriever: Retriever, collection: str, where: Filter, k: int, name: str, description: str | None
) -> AnyTool:
    def search_documents(run: RunContext[Any], query: str) -> str:
        """Search the user's documents, and get the best passages with their places.

        Args:
            query: A question, or some words.
        """
        found = retriever.find(query, k, "rerank", collection, where, local_only=is_kept_local(run))
        if found.collection:
            passages.draw_on(run, found.collection, (each.stored for each in found.ranked))
        notices = found.notices + passages.notices_on([each.stored for each in found.ranked])
        step_of(run).notices += notices
        hits = [f"{_place(hit)}\n{hit.text}" for hit in (each.hit() for each in found.ranked)]
        return "\n\n".join([*(hits or [prompts.NOTHING_FOUND]), *(f"Note: {notice}" for notice in notices)])

    vars(search_documents)["collection"] = collection  # so that the rules for that collection apply
    made = Tool(
        search_documents, name=name, description=description or "", effects="none", untrusted=True, private=True
    )
    made.marks_by_source = lambda: not getattr(retriever.look_up(collection)[0], "trusted", False)
    return made


def _place(passage: Passage) -> str:
    lines = f":{passage.lines[0]}-{passage.lines[1]}" if passage.lines else ""
    page = f", page {passage.page}" if passage.page else ""
    return " > ".join([f"{passage.path}{lines}{page}", *passage.heading])
