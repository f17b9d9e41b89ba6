"""A run, as the text and the fields of one completion."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

from wellread import errors
from wellread.agent.results import Run
from wellread.agent.timeline import written
from wellread.agent.transcript import fitting
from wellread.llm.messages import Json
from wellread.results import Answer, Usage
from wellread.server import citations
from wellread.server.chat import recognition
from wellread.server.chat.recognition import FOOTER, Recognised
from wellread.server.chat.requests import ChatRequest
from wellread.server.citations import WithoutImages, as_text
from wellread.server.desk import Desk
from wellread.server.desk.runs import Target
from wellread.server.work import Job

BUSY_ELSEWHERE = 0.5  # seconds between looks at a run that another process is advancing
_OPENS_A_MARKER = re.compile(r"\[(?=\d+\])")


def usage_of(usage: Usage) -> Json:
    counts = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.tokens,
    }
    return counts | {"prompt_tokens_details": {"cached_tokens": usage.cached_tokens}}


class Canned:
    def __init__(self, text: str) -> None:
        self._text, self.finish, self.usage, self.extras = text, "stop", usage_of(Usage()), {"citations": list[Json]()}

    async def pieces(self) -> AsyncGenerator[str, None]:
        yield self._text


class Answering:
    """`finish`, `usage` and `extras` are set once `pieces` has ended."""

    def __init__(self, desk: Desk, target: Target, request: ChatRequest, recognised: Recognised) -> None:
        self._desk, self._target, self._request, self._recognised = desk, target, request, recognised
        self.finish, self.usage, self.extras = "stop", usage_of(Usage()), Json()
        self._sent, self._is_cut = "", False

    async def pieces(self) -> AsyncGenerator[str, None]:
        desk, safe = self._desk, WithoutImages()
        job = await desk.hub.work.advance(self._target.agent, self._recognised.run.name, needs_watcher=True)
        async with aclosing(job.watch()) as watched:
            async for piece in watched:
                yield safe.feed(self._with_own_markers(self._within_limits(piece)))
                if self._is_cut:
                    break
        run = await self._stopped(job)
        if run.status not in ("completed", "waiting", "limit") and not self._is_cut:
            raise await asyncio.to_thread(self._cause, run)
        rest = self._within_limits((run.answer or job.text).removeprefix(job.text)) or (
            "" if self._sent else _instead(run)
        )
        await asyncio.to_thread(recognition.note_reply, desk, self._recognised, self._sent or rest)
        yield safe.feed(self._with_own_markers(rest + await asyncio.to_thread(self._conclude, run)), is_last=True)

    def _with_own_markers(self, sentences: str) -> str:
        """Open WebUI would draw [1] as the name of an attached file. A zero-width space keeps it a number."""
        is_at_risk = self._request.has_own_sources and self._target.agent is self._desk.hub.assistant
        return _OPENS_A_MARKER.sub("[\u200b", sentences) if is_at_risk else sentences

    async def _stopped(self, job: Job) -> Run:
        run = await job.result()
        while run.status == "running":
            await asyncio.sleep(BUSY_ELSEWHERE)
            run = await (await self._desk.hub.work.advance(self._target.agent, run.id)).result()
        return run

    def _within_limits(self, piece: str) -> str:
        text, request = self._sent + piece, self._request
        end = min((at for stop in request.stop if (at := text.find(stop)) >= 0), default=len(text))
        if request.max_tokens and (room := fitting(text, request.max_tokens + 1)) < end:
            end, self.finish = room, "length"
        piece = "" if self._is_cut else text[len(self._sent) : end]
        self._sent, self._is_cut = self._sent + piece, self._is_cut or end < len(text)
        return piece

    def _cause(self, run: Run) -> Exception:
        end = self._desk.hub.record.read(run.id)[1].end
        name = end.envelope.get("error", "RunError") if end else "RunError"
        known = getattr(errors, name, None)
        cause = run.reason if known else "The agent failed."  # another kind of error may show the agent's internals
        has_acted = any(step.kind == "called" for step in self._desk.runs.timeline(run.id))
        return (known or errors.RunError)(f"{cause} {'A tool had already run. ' * has_acted}See {self._link(run)}")

    def _conclude(self, run: Run) -> str:
        """Set the fields, and give the footer for clients that show only text."""
        desk, cited = (
            self._desk,
            [each for each in citations.with_links(self._desk, run) if f"[{each['n']}]" in self._sent],
        )
        notices, reviews = [*self._recognised.notices, *run.notices], desk.reviews.count_waiting()
        self.finish, self.usage = "length" if run.status == "limit" else self.finish, usage_of(run.usage)
        self.extras = {"citations": cited, "run": run.id, "thread": run.thread, "status": run.status}
        self.extras |= {
            "waiting": run.waiting,
            "notices": [*self._request.notices, *notices],
            "waiting_reviews": reviews,
        }
        if isinstance(run.output, Answer):
            self.extras |= {"answered": run.output.answered, "method": run.output.method}
        lines = [f"- [{each['n']}] [{as_text(each['label'])}]({each['url']})" for each in cited]
        lines += [f"- {as_text(written(each.tool, each.arguments))}: {as_text(each.reason)}" for each in run.waiting]
        lines += [f"- [Decide here]({self._link(run)}), and then send another message."] if run.waiting else []
        if run.waiting and desk.caller.is_forwarded:  # they have signed in to the front end alone
            lines.append(f"- That page takes a key of the user {as_text(desk.caller.user)}. An admin can make one.")
        lines += [f"- {as_text(run.reason or '')} [See the run]({self._link(run)})"] if run.status == "limit" else []
        lines += [f"- Note: {as_text(each)}" for each in notices]
        lines += [f"- [Proposals that await review: {reviews}]({desk.address}/review)"] if reviews else []
        return FOOTER + "\n".join(lines) if lines and not self._is_cut else ""

    def _link(self, run: Run) -> str:
        return f"{self._desk.address}/runs/{quote(run.id, safe='')}"


def _instead(run: Run) -> str:
    if run.waiting and all(each.why == "approval" for each in run.waiting):
        return "This waits for your approval."
    return {"waiting": "This waits for your decision.", "limit": "A limit stopped this before it had an answer."}.get(
        run.status, ""
    )
