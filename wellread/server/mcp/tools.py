"""The six tools. Their docstrings are what the client's model reads. The SDK runs those that block in a thread."""

import asyncio
import inspect
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request

from wellread.agent.results import Run
from wellread.errors import WellreadError
from wellread.server import citations
from wellread.server.access import Caller, for_forwarded_user
from wellread.server.desk import Desk
from wellread.server.doors import unless_gone
from wellread.server.mcp.local_only import LEFT_OUT, Guard
from wellread.server.mcp.shapes import Answered, Found, Kept, Memories, Reading, escaped
from wellread.server.state import AppState
from wellread.server.work import Job

Call = Context[None, Request]
Collection = Annotated[str | None, Field(description="Default: the server's own. `search` lists the others.")]
Text = Annotated[str, Field(max_length=20_000)]
READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=False)


class Tools:
    """With no `caller`, each call is that of whoever the gate admitted for its own request."""

    def __init__(self, hub: AppState, caller: Caller | None = None, *, is_client_local: bool = False) -> None:
        self._hub, self._caller, self._guard = hub, caller, Guard(hub, is_client_local=is_client_local)

    def add_to(self, server: MCPServer[None]) -> None:
        tools: list[tuple[Any, str, ToolAnnotations]] = [
            (self.search, "Search the documents", READS),
            (self.read, "Read a document", READS),
            (self.ask, "Ask the documents", ADDS),  # its run is logged
            (self.remember, "Remember a fact", ADDS),
            (self.recall, "Recall memories", READS),
            (self.propose, "Propose a rule or a team fact", ADDS),
        ]
        for tool, title, annotations in tools:
            server.add_tool(tool, title=title, description=inspect.getdoc(tool), annotations=annotations)

    def search(
        self, call: Call, query: str, k: Annotated[int, Field(ge=1, le=50)] = 5, collection: Collection = None
    ) -> Found:
        """Find the `k` passages of the user's documents that best fit a question or some keywords."""
        with self._desk(call) as desk:
            name = self._guard.chosen(desk, collection)
            found = desk.documents.search(query, k, collection=name)
            return Found.model_validate(
                vars(found) | {"collection": name, "collections": self._guard.collections(desk)}
            )

    def read(
        self,
        call: Call,
        path: Annotated[str, Field(description="Exactly as `search` or `ask` gave it.")],
        offset: Annotated[int, Field(ge=0, description="Chunks to skip: the last call's `next_offset`.")] = 0,
        limit: Annotated[int, Field(ge=1, le=100, description="Chunks to give.")] = 20,
        collection: Collection = None,
    ) -> Reading:
        """Read an ingested document in order, some chunks at a time. It reaches no other file."""
        with self._desk(call) as desk:
            name = self._guard.chosen(desk, collection)
            if "\\udc" in path:  # as `escaped` wrote it
                path = next((each.path for each in desk.documents.every(name) if escaped(each.path) == path), path)
            document, chunks = desk.documents.read(desk.documents.id_of(path, name))
        end = offset + limit
        page = {"chunks": chunks[offset:end], "next_offset": end if end < len(chunks) else None}
        return Reading.model_validate(vars(document) | page | {"total_chunks": len(chunks)})

    async def ask(
        self,
        call: Call,
        question: str,
        thread: Annotated[str | None, Field(description="An earlier answer's `thread`, to follow it up.")] = None,
        collection: Collection = None,
    ) -> Answered:
        """Answer from the documents and the user's memory, with citations, or decline.

        Nothing in the question is remembered: use `remember` or `propose` for that.
        """
        with self._desk(call) as desk:
            self._hub.work.make_room()
            run = await asyncio.to_thread(self._begin, desk, question, thread, collection)
            watched = _watched(await self._hub.work.advance(self._hub.assistant, run, needs_watcher=True))
            request = call.request_context.request
            stopped = await (unless_gone(request, watched) if request is not None else watched)
            return await asyncio.to_thread(self._answered, desk, stopped)

    def remember(
        self,
        call: Call,
        text: Annotated[Text, Field(description="In the user's voice, as in: I live in Lisbon.")],
        kind: Annotated[Literal["fact", "episode"], Field(description="An episode is what happened once.")] = "fact",
    ) -> Kept:
        """Keep what the user has stated, in their own memory. A newer fact supersedes one that it contradicts.

        How to behave is a rule: use `propose` for that.
        """
        with self._desk(call) as desk:
            kept = desk.memory.add(text, "semantic" if kind == "fact" else "episodic")
        return Kept(id=kept.id, kind=kind, status=kept.status)

    def recall(self, call: Call, query: str, k: Annotated[int, Field(ge=1, le=20)] = 10) -> Memories:
        """Find the `k` nearest of the user's facts and statements and the team's facts. Some may be beside the point.

        It also gives the rules that a person has approved.
        """
        with self._desk(call) as desk:
            stated, approved = desk.statements(query), desk.rules()
            memories, rules = self._guard.memories(stated), self._guard.rules(approved)
        return Memories.model_validate(
            {
                "memories": [{"id": each.name, "source": each.label, "text": each.text} for each in memories[:k]],
                "rules": [{"id": each.name, "text": each.text} for each in rules],
                "notices": [LEFT_OUT] if len(memories) + len(rules) < len(stated) + len(approved) else [],
            }
        )

    def propose(self, call: Call, text: Text, kind: Literal["rule", "team_fact"] = "rule") -> Kept:
        """Propose a rule for how to behave, or a fact for the whole team. It has no effect until a person approves.

        If the same was proposed before, the result is that proposal, whatever has become of it.
        """
        with self._desk(call) as desk:
            kept = desk.memory.add(text, "procedural" if kind == "rule" else "semantic", team=kind == "team_fact")
        return Kept(id=kept.id, kind=kind, status=kept.status)

    @contextmanager
    def _desk(self, call: Call) -> Iterator[Desk]:
        """The SDK hides the message of any error but its own."""
        request = call.request_context.request
        try:
            if request is not None:
                caller = for_forwarded_user(request.state.caller, request.headers)
                yield Desk(self._hub, caller, f"{request.scope['scheme']}://{request.headers['host']}")
            else:
                assert self._caller
                yield Desk(self._hub, self._caller, "")
        except (WellreadError, HTTPException) as error:
            raise ToolError(escaped(str(error))) from error

    def _begin(self, desk: Desk, question: str, thread: str | None, collection: str | None) -> str:
        target = self._guard.target(desk, collection)
        self._guard.check_thread(desk, thread)
        return desk.runs.begin(target, question, thread)

    def _answered(self, desk: Desk, run: Run) -> Answered:
        self._guard.check_run(run.id)  # again, since a mark may have come meanwhile
        answer = self._hub.assistant.answer_of(run)
        unlinked = {"url": None} if self._caller else {}  # no server stands behind the standard streams
        cited = [each | unlinked for each in citations.with_links(desk, run)]
        return Answered.model_validate(vars(answer) | {"citations": cited})


async def _watched(job: Job) -> Run:
    """Cancelling this stops the run, and its spending."""
    async with aclosing(job.watch()) as pieces:
        async for _ in pieces:
            pass
    return await job.result()
